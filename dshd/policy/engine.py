"""Decisions: a call gets the strictest ruling of its effects."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dshd.policy import shell
from dshd.policy.actions import WORKSPACE, Action, Connect, ReadPath, RunLine, UseTool, WritePath
from dshd.policy.decision import Decision, Grant
from dshd.policy.effects import HOLE, Command, Effect, FileUse, Unknown
from dshd.policy.files import file_use, in_project, is_scratch, normal_path
from dshd.policy.layers import strictness
from dshd.policy.patterns import Subject
from dshd.policy.patterns.commands import Invocation
from dshd.policy.patterns.hosts import PORTS, Address, HostPattern, normal_host
from dshd.policy.patterns.paths import ProjectPath
from dshd.policy.patterns.tools import ToolName
from dshd.policy.rulebook import Finding, Rulebook
from dshd.wire.events.policy import Kind, Ruling

_LONGEST_TARGET = 1000  # the call itself is in the log, whole


class _Judged(NamedTuple):
    kind: Kind
    target: str
    finding: Finding
    subject: Subject | None = None


@dataclass(frozen=True, eq=False)
class Policy:
    """The rules in force."""

    # An untrusted file gets a second rulebook, and each effect gets the stricter ruling of the
    # two. So whatever that file says, it cannot loosen anything.
    rulebooks: tuple[Rulebook, ...] = field(repr=False)
    hash: str = ""
    files: tuple[Path, ...] = ()  # all that is or could come to be in force, absent or not
    warnings: tuple[str, ...] = ()

    def decide(self, actions: Iterable[Action], grants: Iterable[Grant] = ()) -> Decision:
        """Judge a call. This never raises: what cannot be judged is denied."""
        return _decision(self._judge_all(actions, _Judge(self.rulebooks, tuple(grants))))

    def explain(self, line: str, cwd: str = WORKSPACE, grants: Iterable[Grant] = ()) -> Decision:
        """As `decide`, but with every effect listed, even where none could matter."""
        judge = _Judge(self.rulebooks, tuple(grants), thorough=True)
        return _decision(self._judge_all([RunLine(line, cwd)], judge))

    def decide_landing(self, path: str, grants: Iterable[Grant] = ()) -> Decision:
        """Judge a change to a project-relative path, whatever made it.

        Under an `ask` default this asks too: pass the grants of writes approved at the call.
        """
        judge = _Judge(self.rulebooks, tuple(grants), landing=True)
        return _decision([judge.by_rules("write", path, ProjectPath(path))])

    def hides(self, path: str) -> bool:
        """Whether a project-relative file must stay out of the sandbox."""
        for book in self._hiding:
            verdict = book.find("read", ProjectPath(path)).verdict
            if verdict == "deny" or (verdict == "ask" and not book.prompts):
                return True
        return False

    def names_host(self, host: str, port: int, grants: Iterable[Grant] = ()) -> bool:
        """Whether the connection is allowed, and by a trusted rule that names this exact host.

        Only then may the host be a private address. A grant counts for an address or for
        `localhost`, but not for a name, which may have come to mean another address since.
        """
        name, grants = normal_host(host), tuple(grants)
        if name is None or self.decide([Connect(host, port)], grants).verdict != "allow":
            return False
        address = Address(name, port)
        if address.is_literal and any(grant.covers("net", address) for grant in grants):
            return True
        return any(
            isinstance(rule.pattern, HostPattern) and rule.pattern.host == name
            for rule in self.rulebooks[0].rules["net", "allow"].candidates(address)
            if rule.match(address)
        )

    @cached_property
    def local_ports(self) -> tuple[int, ...]:
        """The ports of the `localhost:PORT` rules that are allowed."""
        patterns = [rule.pattern for rule in self.rulebooks[0].rules["net", "allow"].rules]
        ports = {p.port for p in patterns if isinstance(p, HostPattern) and p.host == "localhost"}
        return tuple(sorted(port for port in ports if port and self.names_host("localhost", port)))

    @cached_property
    def _hiding(self) -> list[Rulebook]:
        return [book for book in self.rulebooks if book.can_hide]

    @staticmethod
    def _judge_all(actions: Iterable[Action], judge: "_Judge") -> list[_Judged]:
        try:
            return [judged for action in actions for judged in judge.action(action)]
        except Exception as error:
            logging.getLogger(__name__).exception("Policy failed, so the call is denied.")
            note = f"Policy failed with {type(error).__name__}, which is a bug in dshd."
            return [_Judged("tool", "this call", Finding("deny", note=note))]


@dataclass(frozen=True)
class _Judge:
    books: Sequence[Rulebook]
    grants: Sequence[Grant]
    thorough: bool = False
    landing: bool = False

    def action(self, action: Action) -> Iterator[_Judged]:
        match action:
            case RunLine():
                yield from self._line(action)
            case ReadPath(path):
                yield self._effect(file_use("read", path, WORKSPACE))
            case WritePath(path):
                yield self._effect(file_use("write", path, WORKSPACE))
            case _:
                yield self._effect(action)

    def _line(self, run: RunLine) -> Iterable[_Judged]:
        cannot_matter = all(book.allows_every_line for book in self.books)
        if cannot_matter and not self.thorough and shell.is_small(run.line):
            return [_Judged("run", run.line, Finding("allow"))]
        try:
            return map(self._effect, shell.analyse(run.line, normal_path(run.cwd)))
        except shell.TooBig as error:
            return [_Judged("run", run.line, Finding("deny", note=str(error)))]

    def _effect(self, effect: Effect) -> _Judged:
        match effect:
            case Command():
                return self.by_rules("run", effect.source, Invocation(effect), effect.needs_allow)
            case FileUse(kind, path):
                if (relative := in_project(path)) is not None:
                    return self.by_rules(kind, relative or ".", ProjectPath(relative))
                if is_scratch(path):
                    return _Judged(kind, path, Finding("allow", note="This is scratch space."))
                note = "The path is outside the project, where no rule reaches."
                found = [Finding(book.default(kind), note=note) for book in self.books]
                return self._strictest(kind, path, found)
            case Connect(host, port):
                if (name := normal_host(host)) and port in PORTS:
                    return self.by_rules("net", str(Address(name, port)), Address(name, port))
                note = "This is not a valid host and port."
                return _Judged("net", f"{host}:{port}", Finding("deny", note=note))
            case UseTool(name):
                return self.by_rules("tool", name, ToolName(name))
            case Unknown(kind, source, reason):
                found = [Finding(book.find_unknown(kind), note=reason) for book in self.books]
                return self._strictest(kind, source, found)

    def by_rules(
        self, kind: Kind, target: str, subject: Subject, needs_allow: bool = True
    ) -> _Judged:
        findings = [book.find(kind, subject, needs_allow) for book in self.books]
        return self._strictest(kind, target, findings, subject)

    def _strictest(
        self, kind: Kind, target: str, findings: list[Finding], subject: Subject | None = None
    ) -> _Judged:
        settled = [
            self._settle(kind, subject, finding, book) if finding.verdict == "ask" else finding
            for finding, book in zip(findings, self.books, strict=True)
        ]
        worst = max(settled, key=lambda f: (strictness(f.verdict), not f.certain, bool(f.rule)))
        return _Judged(kind, target, worst, subject)

    def _settle(self, kind: Kind, subject: Subject | None, ask: Finding, book: Rulebook) -> Finding:
        """What becomes of an ask before anyone is asked."""
        if not book.prompts:
            return ask._replace(verdict="deny", note=f"{ask.note} This policy never prompts.")
        if subject and ask.certain:
            for grant in self.grants:
                if grant.covers(kind, subject):
                    return Finding("allow", note=f"The grant `{grant.pattern}` covers it.")
        if kind == "write" and ask.rule and not self.landing:
            return ask._replace(verdict="allow", note="A person is asked before it lands.")
        return ask


def _decision(all_judged: Sequence[_Judged]) -> Decision:
    rulings = tuple(map(_ruling, all_judged))
    return Decision(
        max((ruling.verdict for ruling in rulings), key=strictness, default="allow"),
        rulings,
        tuple(_grant(judged) for judged in all_judged if judged.finding.verdict == "ask"),
    )


def _ruling(judged: _Judged) -> Ruling:
    verdict, rule, note, _ = judged.finding
    target = judged.target.replace(HOLE, "…")
    return Ruling(
        kind=judged.kind,
        target=target if len(target) <= _LONGEST_TARGET else f"{target[:_LONGEST_TARGET]}…",
        verdict=verdict,
        rule=rule.text if rule else None,
        file=rule.file if rule else None,
        line=rule.line if rule else None,
        why=f"{rule.why or '' if rule else ''} {note.strip()}".strip() or None,
    )


def _grant(judged: _Judged) -> Grant | None:
    pattern = judged.subject.exact_pattern() if judged.subject and judged.finding.certain else None
    return Grant(judged.kind, pattern) if pattern else None
