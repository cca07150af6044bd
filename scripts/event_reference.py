"""Writes docs/events.md from the event types. A test fails when the page is out of date."""

import inspect
import types
import typing
from pathlib import Path

from dshd.wire.base import Wire
from dshd.wire.events import PAYLOADS

PAGE = Path(__file__).parent.parent / "docs/events.md"
INTRO = """# Events

Generated from the types by `scripts/event_reference.py`. [The log](log.md) describes the envelope
around each `data`. A field marked `?` is absent when it has no value. Later releases may add event
types and fields, so ignore those that you do not know.
"""
SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", typing.Any: "any"}


def spell(annotation, parts):
    """A type in words. Adds the objects that it mentions to `parts`."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return spell(inner[0], parts)
    if origin is typing.Literal:
        return ", ".join(f"`{value}`" for value in inner)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(spell(each, parts) for each in inner if each is not types.NoneType)
    if origin in (tuple, list):
        return f"list of {spell(inner[0], parts)}"
    if origin is dict:
        return "object"
    if annotation in SCALARS:
        return SCALARS[annotation]
    assert issubclass(annotation, Wire), annotation
    if annotation not in parts:
        parts.append(annotation)
    return f"[{annotation.__name__}](#{annotation.__name__.lower()})"


def section(title, model, parts):
    lines = [f"### {title}", ""]
    if model.__doc__:
        lines += [inspect.cleandoc(model.__doc__), ""]
    if model.model_fields:
        lines += ["| Field | Type |", "|---|---|"]
        for field in model.model_fields.values():
            optional = "?" if types.NoneType in typing.get_args(field.annotation) else ""
            lines.append(f"| `{field.alias}`{optional} | {spell(field.annotation, parts)} |")
        lines.append("")
    return lines


def render():
    lines, parts = [INTRO, "## Types of event", ""], []
    for name in sorted(PAYLOADS):
        lines += section(f"`{name}`", PAYLOADS[name], parts)
    lines += ["## Their parts", ""]
    for part in parts:  # it grows meanwhile
        lines += section(part.__name__, part, parts)
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render())
