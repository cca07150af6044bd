"""What the model is told about its files."""

from dshd.wire.events.workspace import BroughtIn


def describe_arrival(arrival: BroughtIn) -> str:
    """Host edits, clashes and what was left out. Empty if there is nothing to say."""
    raise NotImplementedError
