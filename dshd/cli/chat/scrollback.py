"""What has happened, as lines that are printed once and never drawn again."""

import shutil
from collections import deque
from collections.abc import Iterable, Sequence

from dshd.cli.chat.wrapping import wrapped
from dshd.cli.markdown import Block, Blocks, markdown_lines
from dshd.cli.terminal import styled
from dshd.cli.timeline import message_lines
from dshd.presentation.asks import ask_lines, grounds
from dshd.presentation.calls import display_lines, kind_of, last_lines, outcome_label, title_of
from dshd.presentation.events import Narrator
from dshd.presentation.text import Line, count, diff_lines, is_diff, lines_of, one_line, visible
from dshd.presentation.verdicts import closing_line, verdict_style
from dshd.slash.wording import with_slashes
from dshd.wire.api import TurnReport
from dshd.wire.chunks import ReasoningDelta, TextDelta
from dshd.wire.events import Payload, loop
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided

_KEPT_FOLDS = 50
_SLOW_MS = 1000
_WIDEST_TERM = 27  # of a table's first column
_EMPTY_SCREEN = "\x1b[H\x1b[2J"


def width() -> int:
    return max(shutil.get_terminal_size().columns - 1, 20)


def fitted(lines: Iterable[Line]) -> list[str]:
    """The lines in their styles, broken between words where the terminal is too narrow."""
    most = width()
    return [styled(row, style) for text, style in lines for row in wrapped(visible(text), most)]


class Scrollback:
    def __init__(self) -> None:
        self.waiting: list[str] = []  # for the next frame to print
        self._kind = ""  # of the last lines; a blank line goes between two kinds
        self._folds: deque[tuple[str, str]] = deque(maxlen=_KEPT_FOLDS)  # title and text
        self.begin("")

    def begin(self, session: str) -> None:
        self.reply = Blocks()
        self.thoughts: list[str] = []
        self._session = session
        self._narrator = Narrator(session)
        self._calls: dict[str, loop.ToolCall] = {}
        self._last_reply = ""
        self._direct = False  # the turn is a person's own command

    def tell(self, lines: Iterable[Line], kind: str = "", *, exactly: bool = False) -> None:
        """Lines of one `kind` stay together. With none, they are set apart.

        Those told `exactly`, such as a diff, get no line break that they did not have.
        """
        if exactly:
            self._print([styled(text, style) for text, style in lines], kind)
        else:
            self._print(fitted(lines), kind)

    def table(self, rows: Sequence[tuple[str, str]]) -> None:
        """Terms with their meanings, which go below them where there is no room beside."""
        fitting = (len(term) for term, _ in rows if len(term) <= _WIDEST_TERM)
        margin, lines = max(fitting, default=2) + 2, []
        if margin > width() // 3:
            margin = 4
        for term, meaning in rows:
            beside = [" " * margin + row for row in wrapped(visible(meaning), width() - margin)]
            if len(term) < margin - 1:
                lines += [styled(term, "cyan") + beside[0][len(term) :], *beside[1:]]
            else:
                lines += [*fitted([(term, "cyan")]), *beside]
        self._print(lines, "")

    def clear(self) -> None:
        self.waiting[:] = [_EMPTY_SCREEN]
        self._folds.clear()

    def take_waiting(self) -> str:
        text = "".join(f"{line}\n" for line in self.waiting)
        self.waiting.clear()
        return text

    def note(self, text: str, style: str = "dim") -> None:
        self.tell([(text, style)])

    def unfold(self) -> None:
        """Show all of the latest reasoning or output that has not been shown yet."""
        if not self._folds:
            self.note("Nothing more is folded.")
            return
        title, text = self._folds.pop()
        lines = diff_lines(lines_of(text))
        body = ((f"  {line}", style if is_diff(text) else "dim") for line, style in lines)
        self.tell([(f"▾ {title}", "bold"), *body], exactly=True)

    def report(self, report: TurnReport) -> None:
        style = verdict_style(report)
        line = closing_line(report).removesuffix(f" · session {report.session}")
        said = report.message, "" if self._direct else line
        self.tell(self.in_chat((text, style) for text in said if text), "dshd")

    def in_chat(self, lines: Iterable[Line]) -> list[Line]:
        """dshd's own words, naming the chat's commands in place of the shell's."""
        return [(with_slashes(text, self._session), style) for text, style in lines]

    def show(self, data: Payload) -> None:
        match data:
            case loop.TurnStart():
                self._direct = bool(data.direct)
            case loop.AssistantChunk():
                self._stream(data)
            case loop.AssistantMessage():
                self._last_reply = data.text.strip()
                self.end_reply()
            case loop.RequestError() | loop.StepEnd():
                self.end_reply()
            case loop.UserMessage(origin="user"):
                self.tell(message_lines(data))
            case loop.ToolCall():
                self._calls[data.call_id] = data
            case loop.ToolResult() if data.call_id in self._calls:
                self._show_result(self._calls.pop(data.call_id), data)
            case ApprovalAsked():
                self._show_ask(data)
        said = self.in_chat(self._narrator.lines(data))
        self.tell(said, "ask" if isinstance(data, ApprovalDecided) else "dshd")

    def end_reply(self) -> None:
        self._end_thoughts()
        self._show_block(self.reply.unfinished)
        self.reply = Blocks()

    def _stream(self, run: loop.AssistantChunk) -> None:
        for chunk in run.chunks:
            if isinstance(chunk, ReasoningDelta) and chunk.text:
                self.thoughts.append(chunk.text)
            elif isinstance(chunk, TextDelta) and chunk.text:
                self._end_thoughts()
                for block in self.reply.feed(chunk.text):
                    self._show_block(block)

    def _end_thoughts(self) -> None:
        if text := "".join(self.thoughts).strip():
            self._folds.append(("Reasoning", text))
            self.note(f"▸ Reasoning, {count(len(text.split()), 'word')} (Ctrl-O unfolds)")
        self.thoughts.clear()

    def _show_block(self, block: Block) -> None:
        if not block.continues and block.text.strip():
            self._kind = ""
        self._print(markdown_lines(block.text, width()), "reply")

    def _show_ask(self, ask: ApprovalAsked) -> None:
        lines = list(ask_lines(ask))
        if ask.kind == "plan" and ask.subject == self._last_reply and not grounds(ask):
            del lines[1:]  # it stands just above
        self._kind = ""
        self.tell(lines, "ask", exactly=ask.kind not in ("question", "plan"))

    def _show_result(self, call: loop.ToolCall, result: loop.ToolResult) -> None:
        if result.concluded:
            self._print(markdown_lines(result.content, width()), "")
            return
        if kind_of(call) == "question" and result.outcome == "ok":
            return  # its question and answer were shown
        output = lines_of(result.content)
        failed = outcome_label(result)[1] != "green"
        facts = _facts(result, len(output))
        title = one_line(title_of(call), max(width() - len(facts) - 2, 20))
        mark = styled("✗", "red") if failed else styled("✓", "green")
        self._print([f"{mark} {styled(title, 'cyan')}{styled(facts, 'dim')}"], "call")
        if self._direct and kind_of(call) == "execute":
            self.tell(((f"  {line}", None) for line in output), "call", exactly=True)
            return
        shown = last_lines(output) if failed else display_lines(result.display)
        is_code = bool(result.display and result.display.diff)
        self.tell(((f"  {text}", style) for text, style in shown), "call", exactly=is_code)
        if whole := result.display.diff if result.display else result.content:
            self._folds.append((title, whole))

    def _print(self, lines: Iterable[str], kind: str) -> None:
        if lines := list(lines):
            self.waiting += lines if kind and kind == self._kind else ["", *lines]
            self._kind = kind


def _facts(result: loop.ToolResult, lines: int) -> str:
    outcome, style = outcome_label(result)
    facts = [
        outcome if style != "green" else "",
        count(lines, "line") if lines > 1 and not result.display else "",
        f"{ms / 1000:.1f} s" if (ms := result.duration_ms or 0) >= _SLOW_MS else "",
    ]
    return "".join(f" · {fact}" for fact in facts if fact)
