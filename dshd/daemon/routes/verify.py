"""Isolated test runs of a working tree."""

from functools import partial

from dshd.agent.direct import run_host_tests
from dshd.agent.outcome.testing import NO_COMMAND
from dshd.agent.terms import Terms
from dshd.daemon.http import AllSessions, Cwd, EventStream, new_router
from dshd.daemon.routes.drive import stream_turn
from dshd.wire.errors import UsageError
from dshd.wire.events.session import SessionStart
from dshd.wire.options import Options, Settings
from dshd.workspace import locate

router = new_router()


@router.post("/tests")
async def run_tests(
    settings: Settings, sessions: AllSessions, cwd: Cwd, fresh: bool = False
) -> EventStream:
    """Test the files in the client's project, in a session made for that. Hanging up cancels it.

    With `fresh`, the tests run even if these files were tested before.
    """
    root, subfolder = (location := await locate(cwd)).root, location.subfolder
    options = settings.options or Options()
    terms = await Terms.read(sessions.services.home, root, options, settings.env)
    if not (options.test or terms.project.test):
        raise UsageError(*NO_COMMAND)
    session = sessions.create(SessionStart(project=str(root), subfolder=subfolder, tests_only=True))
    loop = partial(run_host_tests, fresh=fresh)
    return EventStream(partial(stream_turn, session, loop, settings))
