"""Walks a script and gathers its effects. Every branch counts, whether or not it would run."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property

from dshd.policy.effects import HOLE, Command, Effect, Spread, Unknown, Word
from dshd.policy.programs import program_name
from dshd.policy.shell.builtins import builtin_effects
from dshd.policy.shell.folders import (
    LOST,
    MOVERS,
    Folders,
    Outcome,
    after_move,
    join,
    path_effects,
    redirect_effects,
)
from dshd.policy.shell.grammar import Part, parse
from dshd.policy.shell.limits import TOO_DEEP, TOO_LONG, Budget, NotUnderstood, TooBig, is_too_long
from dshd.policy.shell.scanner import scan
from dshd.policy.shell.tokens import Arithmetic, Assigned, Script, Token
from dshd.policy.shell.variables import ASSIGNMENT, Variables
from dshd.policy.shell.wrappers import WRAPPERS, Wrapped

_IN_THIS_SHELL = {"builtin", "command", "eval", "trap"}
_INDEXED = re.compile(r"\w+\[")


def analyse(line: str, cwd: str) -> list[Effect]:
    """All that the line may do when bash runs it in `cwd`. It may raise TooBig."""
    if is_too_long(line):
        raise TooBig(TOO_LONG)
    analysis = _Analysis()
    try:
        analysis.code(Word(line, line), frozenset({cwd}))
    except RecursionError:
        raise TooBig(TOO_DEEP) from None
    analysis.add(analysis.variables.doubts())
    return list(analysis.effects)


class _Analysis:
    """What one line does, in all the shells that it starts."""

    def __init__(self) -> None:
        self.effects: dict[Effect, None] = {}
        self.variables = Variables()
        self.budget = Budget()
        self.adrift: Folders = frozenset()  # LOST, once code is set aside that changes folder

    def add(self, effects: Iterable[Effect]) -> None:
        for effect in effects:
            self.effects[effect] = None

    def doubt(self, source: str, reason: object) -> None:
        self.add([Unknown("run", source, str(reason))])

    def code(self, code: Word, folders: Folders) -> Outcome:
        """Text that a shell runs. Its known parts are read even so, since they can deny it."""
        if not code.known:
            self.doubt(code.source, "The code is known only when the line runs.")
        try:
            return self.script(scan(code.shape, self.budget), folders)
        except NotUnderstood as error:
            self.doubt(code.source, error)
            return Outcome.of(folders)

    def script(self, script: Script, folders: Folders) -> Outcome:
        try:
            tree = parse(script)
        except NotUnderstood as error:
            self.doubt(script.source, error)
            return Outcome.of(folders)
        return _Walk(self, script).part(tree, folders)

    def expand(self, token: Token, folders: Folders) -> None:
        for inner in token.inner:
            match inner:
                case Script():
                    self.script(inner, folders)
                case Arithmetic(expression):
                    self.variables.evaluate(expression)
                case Assigned(name):
                    self.add(self.variables.assign_to(Word(name, name)))
                case Unknown():
                    self.add([inner])
        for redirect in token.redirects:
            self.add(redirect_effects(redirect, folders | self.adrift))

    def simple_command(self, token: Token, folders: Folders) -> Outcome:
        words = token.words
        count = next((n for n, w in enumerate(words) if not ASSIGNMENT.match(w.source)), len(words))
        for word in words[:count]:
            self.add(self.variables.assign(word))
        inputs = [each for each in token.redirects if each.operator.startswith("<")]
        stdin = inputs[0].target if [each.operator[:2] for each in inputs] == ["<<"] else None
        outcome = self.command(words[count:], folders, stdin) if words[count:] else None
        self.expand(token, folders)
        return outcome or Outcome.of(folders)

    def command(
        self, words: Sequence[Word], folders: Folders, stdin: Word | None, needs_allow: bool = True
    ) -> Outcome:
        command, first = Command(tuple(words), needs_allow), words[0]
        name = posixpath.basename(first.shape)
        if HOLE in name or name.startswith("-") or _INDEXED.match(first.source):
            self.doubt(command.source, "The program is known only when the line runs.")
            return Outcome.of(folders)
        if first.spread is not Spread.ONE:
            self.doubt(command.source, "The program is known only when the line runs.")
        try:
            wrapped = WRAPPERS[name](words[1:], stdin) if name in WRAPPERS else None
            self.add(builtin_effects(first.shape, words[1:], self.variables))
        except NotUnderstood as error:
            self.doubt(command.source, error)
            wrapped = None
        if wrapped:
            return self._wrapper(name, command, wrapped, folders, stdin)
        self.add([command])
        if name == "tee":
            for word in words[1:]:
                if not word.shape.startswith("-"):
                    self.add(path_effects("write", word, folders | self.adrift))
        return (
            after_move(name, words[1:], folders) if first.shape in MOVERS else Outcome.of(folders)
        )

    def _wrapper(
        self, name: str, outer: Command, wrapped: Wrapped, folders: Folders, stdin: Word | None
    ) -> Outcome:
        is_genuine = program_name(outer.words[0].shape) == name  # `./timeout` could be anything
        needs_allow = outer.needs_allow and (wrapped.outer_needs_allow or not is_genuine)
        self.add([Command(outer.words, needs_allow)])
        if wrapped.doubt:
            self.doubt(outer.source, wrapped.doubt)
        for setting in wrapped.settings:
            self.add(self.variables.assign(setting))
        start = LOST if wrapped.moves else folders
        outcome = Outcome.of(start)
        with self.budget.deeper():
            for words in wrapped.commands:
                self.budget.spend(words)
                inner_needs_allow = outer.needs_allow and wrapped.inner_needs_allow
                outcome = self.command(words, start, stdin, inner_needs_allow)
            if wrapped.code:
                outcome = self.code(wrapped.code, start)
        return outcome if name in _IN_THIS_SHELL and not wrapped.moves else Outcome.of(folders)


class _Walk:
    """Follows one script's tree, and the working folder through it."""

    def __init__(self, analysis: _Analysis, script: Script) -> None:
        self._analysis = analysis
        self._tokens = script.tokens
        self._negates = script.negates

    def part(self, part: Part, folders: Folders) -> Outcome:
        match part.kind:
            case "command":
                outcome = self._analysis.simple_command(self._tokens[part.first], folders)
                return Outcome.of(outcome.either) if self._negates else outcome
            case "list":
                return self._list(part, folders)
            case "pipeline":
                for each in part.parts:
                    self.part(each, folders)
                return Outcome.of(folders)
            case "variable":
                self._loop_variable(part.first)
            case "words":
                self._analysis.expand(self._tokens[part.first], folders)
            case "sequence" | "subshell" | "loop" | "function":
                return Outcome.of(self._block(part, folders))
        return Outcome.of(folders)

    def _block(self, block: Part, start: Folders) -> Folders:
        folders = start
        if block.kind == "loop" and self._moves(block.first, block.last):
            folders = join(start, LOST)  # a later round starts where the last one ended
        elif block.kind == "function" and self._moves(0, len(self._tokens)):
            folders = join(start, LOST)  # it runs wherever it is called
            if self._moves(block.first, block.last):
                self._analysis.adrift = LOST
        for part in block.parts:
            if part.kind != "mark":
                folders = join(folders, self.part(part, folders).either)
            elif self._tokens[part.first].redirects:  # they are opened before the block runs
                self._analysis.expand(self._tokens[part.first], start)
        return start if block.kind in ("subshell", "function") else folders

    def _list(self, chain: Part, folders: Folders) -> Outcome:
        outcome = self.part(chain.parts[0], folders)
        for operator, part in zip(chain.parts[1::2], chain.parts[2::2], strict=True):
            if self._tokens[operator.first].text == "&&":
                success, failure = self.part(part, outcome.success)
                outcome = Outcome(success, join(failure, outcome.failure))
            else:
                success, failure = self.part(part, outcome.failure)
                outcome = Outcome(join(success, outcome.success), failure)
        return outcome

    def _loop_variable(self, number: int) -> None:
        name, after = self._tokens[number], self._tokens[number + 1 : number + 3]
        values: Sequence[Word | None] = after[1].words if after[0].text == "in" else ()
        for word in name.words:
            for value in values or [None]:
                self._analysis.add(self._analysis.variables.assign_to(word, value))

    def _moves(self, first: int, last: int) -> bool:
        place = bisect_left(self._movers, first)
        return place < len(self._movers) and self._movers[place] <= last

    @cached_property
    def _movers(self) -> list[int]:
        """The tokens that may change the folder."""
        return [
            number
            for number, token in enumerate(self._tokens)
            if any(word.shape in MOVERS or word.shape == "eval" for word in token.words)
        ]
