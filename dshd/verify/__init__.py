"""Isolated test runs, their reports, and verdicts. Nothing here is imported until tests run."""
