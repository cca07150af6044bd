"""A command line, cut up as bash would cut it."""

from dataclasses import dataclass, field

from dshd.policy.effects import Unknown, Word

WORDS = "w"  # the text of a token that stands for a run of words and redirections


@dataclass(frozen=True, slots=True)
class Arithmetic:
    """Bash evaluates the values of its variables in turn, and those can hold commands."""

    expression: str


@dataclass(frozen=True, slots=True)
class Assigned:
    """A variable that an expansion sets, as `${name:=value}` does."""

    name: str


@dataclass(slots=True)
class Redirect:
    operator: str
    target: Word  # for a here-document, its body


@dataclass(slots=True)
class Token:
    text: str  # an operator, a keyword, or WORDS
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)  # also on a closing `)` or keyword
    inner: "list[Inner]" = field(default_factory=list)  # what expanding all of those does
    complete: bool = False  # no further word may follow


@dataclass(slots=True)
class Script:
    source: str = ""
    tokens: list[Token] = field(default_factory=list)
    negates: bool = False  # it has a `!`, which is not among the tokens
    flaw: str = ""  # why the rest of it could not be read


Inner = Script | Arithmetic | Assigned | Unknown
