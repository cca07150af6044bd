"""The Docker engine, the channel, the worker and images."""
