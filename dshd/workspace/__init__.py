"""Snapshots, transfer, landing and undo."""
