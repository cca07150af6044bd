"""For testing plugins and loops: a real dshd in the test's own process, with a scripted model."""

from dshd.testing.harness import Harness, open_harness

__all__ = ["Harness", "open_harness"]
