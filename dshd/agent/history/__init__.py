"""Reading a stored session again: reports, audits and replays."""
