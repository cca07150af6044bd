"""Reading a project's files. An absent one is empty, and so is a value of the wrong type."""

import configparser
import io
import json
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import json5
import yaml

from dshd.config.toml import BadFile, read_bytes

Document = dict[str, Any]


class _TextLoader(yaml.SafeLoader):
    """Keeps every scalar as text, so that Python 3.10 does not become 3.1, nor `on` true."""

    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}


_TextLoader.add_multi_constructor("!", lambda *_: None)  # such as Compose's `!reset`


def text_of(path: Path) -> str:
    content = (read_bytes(path) or b"") if path.is_file() else b""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), "replace").read()


def first_line_of(path: Path) -> str:
    """For a file that may be too large for `text_of`, as a lock file is."""
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.readline(200)
    return ""


def toml_of(path: Path) -> Document:
    return parsed(path, tomllib.loads)


def json_of(path: Path) -> Document:
    return parsed(path, json.loads)


def jsonc_of(path: Path) -> Document:
    return parsed(path, json5.loads)


def yaml_of(path: Path) -> Document:
    return parsed(path, lambda text: next(yaml.load_all(text, _TextLoader), None))


def ini_of(path: Path) -> Document:
    return parsed(path, ini_sections)


def ini_sections(text: str) -> Document:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def parsed(path: Path, parse: Callable[[str], Any]) -> Document:
    try:
        document = parse(text) if (text := text_of(path)).strip() else {}
    except (ValueError, SyntaxError, RecursionError, yaml.YAMLError, configparser.Error) as error:
        problem = f"The file cannot be understood ({' '.join(str(error).split())})."
        raise BadFile(path, None, problem, "Mend it, then run `dshd init` again.") from error
    return document if isinstance(document, dict) else {}


def table(document: Any, *keys: str) -> Document:
    """The table under these keys."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def items(value: Any) -> list[Any]:
    """A list's items. A lone value stands for a list of one."""
    return value if isinstance(value, list) else [value] if value else []


def strings(value: Any) -> list[str]:
    return [each for each in items(value) if isinstance(each, str)]


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def variables(value: Any) -> dict[str, str]:
    """Variables written as a table, or as a list of NAME=VALUE."""
    if isinstance(value, dict):
        return {name: text for name, text in value.items() if isinstance(text, str)}
    return dict(each.partition("=")[::2] for each in strings(value) if "=" in each)
