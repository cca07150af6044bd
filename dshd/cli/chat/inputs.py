"""The two places to type. A message is never an answer: only Tab leads to the answer's box."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from anyio.abc import TaskGroup
from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from dshd.cli.chat.completer import ChatCompleter
from dshd.cli.chat.conversation import Conversation
from dshd.cli.chat.slash import Leave, obey
from dshd.cli.prompt import read_answer
from dshd.client.threads import in_thread
from dshd.config.socket import open_state_file
from dshd.wire.errors import DshdError
from dshd.wire.events.policy import ApprovalAsked

_SETTLE_SECONDS = 0.7  # keys that were already on their way were not meant for a new ask


class Inputs:
    def __init__(self, chat: Conversation, tasks: TaskGroup) -> None:
        with open_state_file(chat.client.home, "chat-history") as private:
            history = FileHistory(private.name)
        completer = ThreadedCompleter(ChatCompleter(chat.client.cwd))
        self.message = Buffer(history=history, completer=completer, complete_while_typing=True)
        self.answer = Buffer()
        self.hint = ""  # shown until the text next changes
        self.message.on_text_changed += self._drop_hint
        self.answer.on_text_changed += self._drop_hint
        self._chat = chat
        self._tasks = tasks
        self._ask: ApprovalAsked | None = None
        self._asked_at = 0.0

    @property
    def ask(self) -> ApprovalAsked | None:
        """The ask that can be answered now."""
        return self._ask if time.monotonic() - self._asked_at > _SETTLE_SECONDS else None

    @property
    def answering(self) -> bool:
        return get_app().layout.has_focus(self.answer)

    def follow_asks(self) -> None:
        """Whoever closed the ask, what was being typed for it must not answer the next."""
        if (first := self._chat.first_ask) is not self._ask:
            self._ask, self._asked_at, self.hint = first, time.monotonic(), ""
            self.message.insert_text(self.answer.text)
            self.answer.reset()
            if self.answering:
                self.switch()

    def switch(self) -> None:
        self.hint = ""
        get_app().layout.focus(self.message if self.answering else self.answer)

    def submit_answer(self) -> None:
        if not (self.ask and (answer := read_answer(self.ask, self.answer.text.strip()))):
            self.hint = "That is none of the choices. Esc goes back to your message."
            return
        self.start(partial(in_thread, self._chat.client.answer, self.ask.id, **dict(answer)))
        self.answer.reset()
        self.switch()

    def submit_message(self) -> None:
        typed = self.message.text
        if self._ask and typed.strip().lower() in ("y", "yes", "n", "no", "s", "p"):
            self.message.reset()
            self.hint = "Nothing was sent. To answer, press Tab first."
        elif typed.strip():
            self.message.reset(append_to_history=True)
            self.start(partial(obey, self._chat, typed), "" if typed[0] == "/" else typed)

    def start(self, action: Callable[[], Awaitable[object]], typed: str = "") -> None:
        """If the action fails, `typed` comes back to be sent again."""

        async def act() -> None:
            try:
                await action()
            except DshdError as error:
                self._chat.scrollback.note(str(error), "red")
                if not self.message.text:
                    self.message.document = Document(typed)
            except Leave:
                if not app.is_done:
                    app.exit()
            self._chat.on_change()

        app = get_app()
        self._tasks.start_soon(act)

    def _drop_hint(self, _: Buffer) -> None:
        self.hint = ""
