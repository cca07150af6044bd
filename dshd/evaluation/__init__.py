"""`dshd eval`: runs a suite of tasks, and judges each by tests that the agent never saw."""
