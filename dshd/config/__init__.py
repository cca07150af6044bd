"""Settings, paths and trust."""
