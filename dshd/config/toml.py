"""The one way that a TOML file becomes a model. Every error names its file and line."""

import difflib
import os
import re
import stat
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from dshd.config.toml_lines import KeyPath, key_lines
from dshd.wire.errors import DshdError

MAX_BYTES = 4 * 1024 * 1024

M = TypeVar("M", bound=BaseModel)

_POSITION = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
_TOML_TYPES = {
    "model_type": "a table",
    "dict_type": "a table",
    "list_type": "a list, in [square brackets]",
    "tuple_type": "a list, in [square brackets]",
    "string_type": 'a string, in "quotes"',
    "bool_type": "true or false",
}


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    ELSEWHERE: ClassVar[Mapping[str, str]] = {}  # keys that belong in another file, and which


class BadFile(DshdError):
    """A file has a fault that the user must correct."""

    def __init__(self, path: Path | str, line: int | None, problem: str, cure: str = "") -> None:
        where = f"{path}:{line}" if line else path
        super().__init__(f"{where}: {problem}", cure)


def matching(pattern: str, rule: str) -> AfterValidator:
    """Refuses a string that does not match, with `rule` as the cure."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def read_toml(path: Path, model: type[M]) -> M:
    """The file as a model. An absent file reads as an empty one."""
    return parse_toml(read_bytes(path) or b"", model, path)


def read_bytes(path: Path) -> bytes | None:
    """The file's content, or None if it is absent."""
    try:
        # A project can put anything at this name, and opening a pipe would wait for ever.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise BadFile(path, None, "This is not a regular file.", "Replace it with one.")
            _check_size(status.st_size, path)
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        problem = f"The file cannot be read ({error.strerror})."
        raise BadFile(path, None, problem, "Make it a file that you can read.") from error


def parse_toml(content: bytes, model: type[M], path: Path) -> M:
    """Bytes already read from `path`, as a model. A key that the model lacks is an error."""
    _check_size(len(content), path)
    text = _decode(content, path)
    try:
        return model.model_validate(_load(text, path), extra="forbid")
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and the spelling is the better clue.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        lines = key_lines(text)
        key = _written_part(first["loc"], lines)
        raise BadFile(path, lines.get(key), *_explain(first, key, model)) from error


def nearest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the right name for a wrong one."""
    names = sorted(choices)
    if close := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Use one of: {', '.join(names)}." if names else "Remove it."


def is_misspelling(word: str, name: str) -> bool:
    """Whether `word` is plainly a typo for `name`. `llama3` and `codellama` are not `ollama`."""
    one_letter_off = len(word) == len(name) and sum(map(str.__ne__, word, name)) == 1
    close = one_letter_off or difflib.SequenceMatcher(None, word, name).ratio() > 0.82
    return sorted(word) == sorted(name) or (close and not re.search("[0-9]", word))


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise BadFile(path, None, f"The file is over {MAX_BYTES >> 20} MB.", "Make it smaller.")


def _decode(content: bytes, path: Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadFile(path, line, "The text is not UTF-8.", "Save the file as UTF-8.") from error


def _load(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise BadFile(path, None, "The values are nested too deeply.", "Flatten them.") from None
    except ValueError as error:
        found = _POSITION.search(str(error))
        line = int(found[1] or text.rstrip().count("\n") + 1) if found else None
        reason = _POSITION.sub("", str(error))
        if found and line and found[2]:  # shown, because it may be a curly quote, or invisible
            culprit = text.split("\n")[line - 1][int(found[2]) - 1 :][:1]
            reason += f", at {culprit!r}" if culprit else ""
            if not culprit.isascii() and (name := unicodedata.name(culprit, "")):
                reason += f" ({name.lower()})"
        problem = f"This is not valid TOML: {reason}."
        raise BadFile(path, line, problem, "Correct that line.") from error


def _written_part(location: KeyPath, lines: dict[KeyPath, int]) -> KeyPath:
    """An error's location without what the file lacks: a missing key, or a union's label."""
    key: KeyPath = ()
    for part in location:
        if (*key, part) in lines:
            key = (*key, part)
    return key


def _explain(error: ErrorDetails, key: KeyPath, model: type[BaseModel]) -> tuple[str, str]:
    name = ".".join(part for part in key if isinstance(part, str))
    match error["type"]:
        case "extra_forbidden":
            return f"`{name}` is not a known key.", _right_key(key, model)
        case "missing":
            return f"The key `{error['loc'][-1]}` is missing.", "Add it."
        case "literal_error":
            choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            given = error["input"]
            if error["loc"][-1] == "[key]":
                return f"`{name}` is not a known key.", _right_key(key, model, choices)
            return f"`{name}` cannot be {given!r}.", nearest(str(given), choices)
        case kind if kind in _TOML_TYPES:
            return f"`{name}` has the wrong type.", f"Make it {_TOML_TYPES[kind]}."
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    return f"`{name}` is not valid." if name else "The file is not valid.", f"{message}."


def _right_key(key: KeyPath, model: type[BaseModel], choices: Iterable[str] = ()) -> str:
    if len(key) == 1 and issubclass(model, Table) and (file := model.ELSEWHERE.get(str(key[0]))):
        return f"Move it to {file}."
    names = list(choices) or _keys(model, key[:-1])
    if len(key) > 1 and key[-1] in _keys(model, ()):
        return "Move it to the top of the file, above every [table]."
    return nearest(str(key[-1]), names)


def _keys(model: type[BaseModel], table: KeyPath) -> list[str]:
    """The keys that the table at this place may have."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for depth, part in enumerate(table, 1):
        if part in fields:
            inner = _models_in(fields[str(part)].annotation)
            return [name for each in inner for name in _keys(each, table[depth:])]
    return list(fields)


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
