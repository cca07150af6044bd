"""A typed client for the daemon."""
