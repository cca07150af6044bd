"""The loop: inbox, driver, turn, step and scheduler."""
