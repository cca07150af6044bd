"""Wiring, lifecycle and the HTTP API."""
