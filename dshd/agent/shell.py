"""`dshd shell` as a turn, whose changes are held."""

from dshd.agent.calls import run_calls
from dshd.agent.endings import ABORTED, COMPLETED
from dshd.agent.prepare import tell_model
from dshd.agent.turn import Turn
from dshd.tools.terminal import Terminal
from dshd.tools.toolbox import Toolbox
from dshd.wire.events.loop import EndReason
from dshd.wire.messages import Call


async def shell_loop(terminal: Terminal, turn: Turn) -> EndReason:
    turn.holds_all = "Changes from `dshd shell` wait for `dshd apply`."
    tell_model(turn.log, "The user opened a shell in your sandbox, and may have changed files.")
    with turn.open_step():
        call = Call(id=f"direct-{turn.number}", name=terminal.name, arguments="{}")
        await run_calls(turn, Toolbox([terminal]), [call])
    return ABORTED if turn.cancellation.requested else COMPLETED
