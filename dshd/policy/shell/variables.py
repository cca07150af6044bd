"""Variables through which a line can run code that it does not show."""

import re
from collections.abc import Iterator

from dshd.policy.effects import HOLE, Command, Effect, Unknown, Word

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[[0-9]+\])?\+?=", re.ASCII)

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_NUMBERS = re.compile(r"-?[0-9]+|\{[0-9.-]+\}|\$\(\([^()]*\)\)|\$[?#$]|\$\(seq( [0-9]+)+\)")
_IN_ARITHMETIC = re.compile(
    r"\$\{#\w+(?:\[[@*]\])?\}|\$[?#$]|[0-9][\w#]*|[^\w$`]"
    r"|\$?(?P<name>[A-Za-z_]\w*)(?P<set>\s*=(?!=))?|\$\{(?P<braced>[A-Za-z_]\w*)\}|(?P<other>.)",
    re.ASCII,
)
_SPLICED_NAME = re.compile(r"""[\w}]["'\\]*\$|\w["'\\]+\w|\}["'\\]*\w""")
_ALWAYS_NUMBERS = {"RANDOM", "SECONDS", "LINENO", "EPOCHSECONDS"}

# These choose the program behind a name, or have an innocent program load or start another.
_STEERING = re.compile(
    r"(LD|DYLD|BASH|GIT|SSH|SUDO|XDG|NPM_CONFIG|YARN|PIP|UV|CARGO|RUSTC|RUSTUP|LESS|PERL|RUBY).*"
    r"|.*(PATH|PAGER|EDITOR|VISUAL|BROWSER|SHELL|HOME|OPTS?|OPTIONS|FLAGS|COMMAND|CMD|PLUGINS"
    r"|ASKPASS|STARTUP|WRAPPER|PRELOAD|CONFIG|CONFIG_FILE|_RC)"
    r"|ENV|IFS|PS[0-4]|PWD|OLDPWD|ZDOTDIR|EXECIGNORE|GLOBIGNORE|POSIXLY_CORRECT|CC|CXX|LD|AR"
    r"|MAKE(FILES)?|GO(ROOT|TOOLCHAIN|ENV)|PYTHON(USERBASE|BREAKPOINT|WARNINGS|INSPECT)"
    r"|(?i:npm_config_.*)|(S?RANDOM|SECONDS|OPTIND|HISTCMD)"
)
_HARMLESS = re.compile(
    r"\w*PAGER=(cat)?|\w*EDITOR=true|(GIT_TRACE|GIT_TERMINAL_PROMPT|GIT_OPTIONAL_LOCKS)=[01]"
    r"|(GIT_(AUTHOR|COMMITTER)_\w+|CARGO_TERM_COLOR|IFS)=.*|NODE_OPTIONS=--max-old-space-size=\d+",
    re.DOTALL,
)


class Variables:
    """What a line does with its variables, in any order, since loops can reorder it."""

    def __init__(self) -> None:
        self._numbers = set(_ALWAYS_NUMBERS)
        self._texts = {"_", "REPLY", "OPTARG", "MAPFILE", "BASH_REMATCH"}  # bash sets these
        self._evaluated: list[tuple[str, set[str]]] = []

    def assign(self, word: Word) -> Iterator[Effect]:
        """Note `NAME=value`. One that steers programs is judged as a command of that one word."""
        target, _, value = word.shape.partition("=")
        if written := ASSIGNMENT.match(word.source):  # in the shape, an index looks like a glob
            target = written[0][:-1]
        name = target.rstrip("+").partition("[")[0]
        if not ASSIGNMENT.fullmatch(f"{target}="):
            yield Unknown("run", word.source, "A variable's name can run commands.")
            return
        is_number = _NUMBERS.fullmatch(word.source.partition("=")[2])
        (self._numbers if is_number else self._texts).add(name)
        if _STEERING.fullmatch(name) and not _HARMLESS.fullmatch(word.shape):
            yield Command((Word(word.source, f"{name}={value}"),))

    def assign_to(self, name: Word, value: Word | None = None) -> Iterator[Effect]:
        value = value or Word("…", HOLE)
        return self.assign(Word(f"{name.source}={value.source}", f"{name.shape}={value.shape}"))

    def evaluate(self, expression: str) -> None:
        pieces = list(_IN_ARITHMETIC.finditer(expression))
        names = {name for piece in pieces if (name := piece["name"] or piece["braced"])}
        self._numbers |= {piece["name"] for piece in pieces if piece["set"]}
        is_plain = not (
            any(piece["other"] for piece in pieces)
            or any(map(_STEERING.fullmatch, names - _ALWAYS_NUMBERS))
            or _SPLICED_NAME.search(expression)
        )
        self._evaluated.append((expression.strip(), names if is_plain else {HOLE}))

    def doubts(self) -> Iterator[Effect]:
        """Once the whole line is read: arithmetic on anything but plain numbers."""
        safe = self._numbers - self._texts
        for expression, names in self._evaluated:
            if not names <= safe:
                yield Unknown("run", expression, "Arithmetic on unknown text can run commands.")


def is_name(word: Word) -> bool:
    return bool(_NAME.fullmatch(word.shape))
