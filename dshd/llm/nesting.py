"""JSON can be read to a greater depth than it can be written again, to the log or to a server."""

_DEEPEST = 100


def is_shallow(value: object, levels: int = _DEEPEST) -> bool:
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(is_shallow(each, levels - 1) for each in inner)
