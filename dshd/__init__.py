"""A local daemon that runs a coding agent and stands between it and your machine."""

__version__ = "0.2.0"
