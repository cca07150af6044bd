"""Open asks, their answers, and grants."""
