"""The loops of turns that do a client's bidding, and leave the inbox alone."""

from dshd.agent.calls import run_calls
from dshd.agent.context.compaction import summarise
from dshd.agent.endings import ABORTED, COMPLETED
from dshd.agent.outcome.testing import Tests
from dshd.agent.prepare import tell_model
from dshd.agent.request import choose_endpoint
from dshd.agent.turn import Turn
from dshd.log.transcript import Transcript
from dshd.tools.base import Relay
from dshd.tools.terminal import Terminal
from dshd.tools.toolbox import Toolbox
from dshd.wire.events.loop import EndReason
from dshd.wire.messages import Call


async def one_call(name: str, arguments: str, relay: Relay | None, turn: Turn) -> EndReason:
    """`dshd exec`, or a call over MCP."""
    toolbox = Toolbox(turn.tools)
    with turn.open_step():
        call = Call(id=f"direct-{turn.number}", name=name, arguments=arguments)
        await run_calls(turn, toolbox, [call], relay, only_reads=toolbox.only_reads(name))
    return _ending(turn)


async def open_shell(terminal: Terminal, turn: Turn) -> EndReason:
    turn.holds_all = "Changes from `dshd shell` wait for `dshd apply`."
    turn.tools = [terminal]
    tell_model(turn.log, "The user opened a shell in your sandbox, and may have changed files.")
    return await one_call(terminal.name, "{}", None, turn)


async def run_host_tests(turn: Turn, *, fresh: bool) -> EndReason:
    """`dshd test`."""
    with turn.cancellation.interruptible():
        await Tests(turn).of_host(fresh=fresh)
    return _ending(turn)


async def compact_all(turn: Turn) -> EndReason:
    if count := len(turn.log.view(Transcript).messages):
        endpoint = await choose_endpoint(turn)
        await summarise(turn, endpoint, count, endpoint.route.context_window)
    return _ending(turn)


def _ending(turn: Turn) -> EndReason:
    return ABORTED if turn.cancellation.requested else COMPLETED
