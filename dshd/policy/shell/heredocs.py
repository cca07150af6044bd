"""Where the body of a here-document ends."""

import re
from typing import NamedTuple

from dshd.policy.shell.limits import NotUnderstood
from dshd.policy.shell.tokens import Redirect, Token

_LINE = re.compile(r"([^\n]*)\n?")
_CONTINUED_LINE = re.compile(r"((?:[^\n\\]++|\\.?)*+)\n?", re.DOTALL)
_CLEAR_DELIMITER = re.compile(r"""[\w.+!@%:,=/ \\'"-]+|'[!-&(-~]+'|"[!#%-\[\]-_a-~]+["]""")


class Heredoc(NamedTuple):
    """One whose body starts on the next line."""

    owner: Token
    redirect: Redirect

    @property
    def is_quoted(self) -> bool:
        return any(mark in self.redirect.target.source for mark in "\\'\"")

    def read_body(self, text: str, at: int, in_substitution: bool) -> tuple[str, int]:
        """The body that starts at `at`, and the place after its closing line."""
        delimiter = self.redirect.target
        if not _CLEAR_DELIMITER.fullmatch(delimiter.source):
            raise NotUnderstood("A here-document has an unusual delimiter.")
        lines: list[str] = []
        for found in (_LINE if self.is_quoted else _CONTINUED_LINE).finditer(text, at):
            if not found[0]:
                break
            line = found[1].replace("\\\n", "")
            if self.redirect.operator == "<<-":
                line = line.lstrip("\t")
            if line == delimiter.shape:
                return "".join(lines), found.end()
            if in_substitution and line.startswith(delimiter.shape) and ")" in line:
                break  # some versions of bash end the body here
            lines.append(f"{line}\n")
        raise NotUnderstood("A here-document is not closed.")
