SECONDS = {"s": 1, "m": 60, "h": 3600}


def parse_duration(text):
    """The seconds in a duration such as "90s"."""
    if text[-1:] not in SECONDS or not text[:-1].isdigit():
        raise ValueError(f"not a duration: {text!r}")
    return int(text[:-1]) * SECONDS[text[-1]]
