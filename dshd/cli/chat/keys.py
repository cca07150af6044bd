"""What the keys do, beyond the usual line editing."""

from prompt_toolkit.filters import Condition, has_completions, has_focus, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from dshd.cli.chat.completer import COMPLETABLE
from dshd.cli.chat.conversation import Conversation
from dshd.cli.chat.inputs import Inputs

_AGAIN_TO_LEAVE = "Press Ctrl-C again to leave."


class Keys:
    def __init__(self, chat: Conversation, inputs: Inputs) -> None:
        self._chat = chat
        self._inputs = inputs
        self.bindings = KeyBindings()
        add = self.bindings.add
        writing, answering = has_focus(inputs.message), has_focus(inputs.answer)
        empty = Condition(lambda: not inputs.message.text)
        add("enter", filter=writing)(self._enter)
        add("enter", filter=answering)(lambda _: inputs.submit_answer())
        add("escape", "enter", filter=~is_searching)(lambda e: e.current_buffer.insert_text("\n"))
        add("tab", filter=~is_searching)(self._tab)
        add("escape", filter=writing)(lambda _: inputs.start(chat.cancel))
        add("escape", filter=has_completions)(lambda _: inputs.message.cancel_completion())
        add("escape", filter=answering)(lambda _: inputs.switch())
        add("c-c", filter=~is_searching)(self._interrupt)
        add("c-d", filter=writing & empty)(lambda event: event.app.exit())
        add("c-o")(lambda _: chat.scrollback.unfold())
        add("c-z")(lambda event: event.app.suspend_to_background())

    def _enter(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        picked = buffer.complete_state and buffer.complete_state.current_completion
        if picked and picked.text.startswith("@"):
            buffer.apply_completion(picked)
        elif buffer.document.char_before_cursor == "\\":
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            self._inputs.submit_message()

    def _tab(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state:
            buffer.complete_next()
        elif buffer.completer and COMPLETABLE.search(buffer.document.text_before_cursor):
            buffer.start_completion(select_first=True)
        elif self._inputs.ask:
            self._inputs.switch()

    def _interrupt(self, event: KeyPressEvent) -> None:
        if event.current_buffer.text:
            event.current_buffer.reset()
        elif self._inputs.hint == _AGAIN_TO_LEAVE:
            event.app.exit()
        else:
            self._inputs.start(self._chat.cancel)
            self._inputs.hint = _AGAIN_TO_LEAVE
