"""Limits that the commands check before they load any wire type."""

MOST_ATTEMPTS = 32
KEPT_DAYS = 30  # how long sessions stay by default, and how long undo data is guarded
