"""A rough reading of shell scripts: which commands they hold, whatever their conditions."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

UNKNOWN = "\ufffd"  # stands for text that only running something would tell
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
LONGEST = 20_000  # of an expanded text, since variables can double each other

_VARIABLE = re.compile(
    r"'[^'\n]*'|\"\$[@*]\"|\$([A-Za-z_]\w*|[\d@*])|\$\{(\w+|@)(?::?[-=](.*?))?\}"
)
_COMPUTED = re.compile(r"\$\{[^}]*\}|\$\([^()]*\)|`[^`]*`")
_KEYWORDS = {"if", "then", "else", "elif", "do", "!", "{", "exec", "time"}
_PYTHON = re.compile(r"(python|pypy)[\d.]*")
# Programs that run the command which follows their options, and the options that take a value.
_LAUNCHERS = {
    ("uv", "run"): "--group --only-group --no-group --extra --with --with-requirements --python -p"
    " --package --project --directory --env-file --resolution",
    ("uvx",): "--with --from --python -p",
    ("pipx", "run"): "--spec --python",
    ("poetry", "run"): "",
    ("pdm", "run"): "",
    ("pipenv", "run"): "",
    ("coverage", "run"): "--source --include --omit --rcfile --data-file --context --concurrency",
    ("npx",): "--package -p",
    ("pnpm", "exec"): "",
    ("npm", "exec"): "--package",
    ("env",): "-u",
    ("cross-env",): "",
    ("xvfb-run",): "-s --server-args",
    ("compose", "run"): "-e --env -u --user -w --workdir -v --volume --name",
    ("compose", "exec"): "-e --env -u --user -w --workdir",
}


def substitute(text: str, known: Mapping[str, str]) -> str:
    """The text with its variables filled in. As in a shell, one that is not set is empty."""

    def value(found: re.Match[str]) -> str:
        if found[0].startswith("'"):
            return found[0]
        return known.get(found[1] or found[2]) or found[3] or ""

    return _COMPUTED.sub(UNKNOWN, _VARIABLE.sub(value, text[:LONGEST])[:LONGEST])


def lines(script: str) -> list[str]:
    return script.replace("\\\n", " ").splitlines()


def split(line: str) -> Iterator[list[str]]:
    """The words of each command on a line, without redirections. A bracket comes by itself."""
    lexer = shlex.shlex(
        re.sub(r"(^|\s)#.*|\b\d(?=[<>])", "", line), posix=True, punctuation_chars=True
    )
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    with suppress(ValueError):  # a quote that ends on another line
        for token in lexer:
            if re.fullmatch(r"&?[<>]+&?", token):
                next(lexer, None)
            elif re.fullmatch(r"[;&|()]+", token):
                yield words
                yield from ([each] for each in token if each in "()")
                words = []
            elif token and (words or token not in _KEYWORDS):
                words.append(token)
        yield words


def options(words: Sequence[str], *names: str) -> list[str]:
    """The values given to these options."""
    pairs = zip(words, [*words[1:], ""], strict=False)
    split_up = (word.partition("=")[::2] if "=" in word else (word, after) for word, after in pairs)
    return [value for name, value in split_up if name in names]


def operands(words: Sequence[str], with_value: str = "") -> list[str]:
    """What follows the leading options. `with_value` names those that take the next word."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in with_value.split() else 1
    return list(words[at:])


def program(words: Sequence[str]) -> str:
    return posixpath.basename(words[0]) if words else ""


def launched(words: Sequence[str]) -> list[str] | None:
    """The command inside one like `uv run pytest`, `python -m pytest` or `docker compose run`."""
    name, rest = program(words), list(words[1:])
    if _PYTHON.fullmatch(name):
        return operands(rest, "-W -X -c") or None
    if name == "docker-compose" or [name, *rest[:1]] == ["docker", "compose"]:
        name, rest = "compose", operands(rest[name == "docker" :], "-f --file -p --profile")
    for launcher, with_value in _LAUNCHERS.items():
        if (name, *rest[: len(launcher) - 1]) == launcher:
            inner = operands(rest[len(launcher) - 1 :], with_value)
            return inner[1:] if name == "compose" else inner  # the first names a service
    return None
