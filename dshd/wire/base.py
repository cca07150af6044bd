"""How wire types are declared and turned into JSON."""

import json

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Wire(BaseModel):
    """An immutable value: snake_case in Python, camelCase in JSON."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,  # a process pays only for the types that it uses
    )


def _fields(value: Wire) -> object:
    return value.model_dump(exclude_none=True)


# Not pydantic's encoder, which refuses the lone surrogates that models and file names bring.
to_json = json.JSONEncoder(separators=(",", ":"), default=_fields).encode
