"""The way out of a sandbox: an HTTP proxy whose every connection passes policy."""
