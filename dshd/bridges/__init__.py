"""Other protocols in front of the daemon, built on its client."""
