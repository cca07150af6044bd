"""`--attempts` beside the rest of dshd: earlier turns, other input, other sessions, branches."""

from functools import partial

import pytest

from dshd.agent import rivals
from dshd.agent.history.report import turn_report
from dshd.llm.scripted import Reply
from dshd.maintenance.cleaning import remove
from dshd.wire.api import Apply, Remove
from dshd.wire.errors import Conflict
from dshd.wire.events.agent import AgentStarted
from dshd.wire.events.attempts import AttemptEnded, AttemptsRanked, AttemptsStarted
from dshd.wire.events.loop import ContextCompacted, TaskStarted
from dshd.wire.events.policy import ApprovalAsked
from dshd.wire.events.sandbox import Queued
from dshd.wire.events.session import InboxQueued, SessionStart
from dshd.wire.events.verify import SuiteStarted
from dshd.wire.events.workspace import Loaded
from dshd.wire.options import Settings
from dshd.wire.views import Inbox
from dshd.workspace.state import State
from tests.agent.external.test_tiny_agent import TINY
from tests.agent.test_attempts import by_model
from tests.agent.test_long_turns import OVERFLOW
from tests.egress.conftest import resolver  # noqa: F401
from tests.support import trees
from tests.support.harness import alone, bash, texts
from tests.support.servers import Site, serving


def doing(*commands):
    return [Reply(calls=[bash(command) for command in commands])]


def attempts_of(harness):
    started = harness.logged(AttemptsStarted)[-1]
    return [harness.sessions.alive[each.session] for each in started.attempts]


async def apply(harness, session, **request):
    request = Apply(settings=Settings(env=harness.env), **request)
    return await rivals.apply(harness.sessions, session, request, harness.project)


def configure(harness, line):
    file = harness.sessions.services.home.config_file
    file.write_text(f"{file.read_text()}{line}\n")


def policy(harness, text):
    (file := harness.project.parent / "asking.toml").write_text(f'extends = "sandboxed"\n{text}')
    return {"policy": str(file), "ask": "wait"}


async def test_held_work_of_an_earlier_turn_counts_for_no_attempt(harness):
    harness.model.script = by_model(scripted=doing("touch first"), idle=[], busy=doing("date >b"))
    await harness.run("TASK one", apply="never")
    report = await harness.run("TASK two", attempts=2, models=("idle", "busy"))
    assert report.held == ("b", "first")
    assert harness.logged(AttemptsRanked)[0].places[1].why == "It changed nothing."
    assert "The sandbox was replaced" in str(texts(harness.model.requests[-1]))


async def test_the_container_of_an_attempt_that_ran_nothing_has_an_owner(harness):
    harness.model.script = by_model(scripted=[])
    await harness.run("TASK", attempts=2)
    family = [harness.session, *attempts_of(harness)]
    for session in family:
        await session.rest()
    owned = {each.container for s in family if (each := s.log.view(State).container)}
    backend = harness.sessions.services.backends.named_by(harness.env)
    assert {each.id for each in await backend.containers()} == owned


async def test_until_the_ranking_all_input_is_the_sessions(harness, gates):
    gated = [Reply(calls=[alone("gate")])]
    harness.model.script = by_model(slow=gated, quick=doing("date >>made"))
    await harness.send("TASK one", attempts=2, models=("slow", "quick"))
    await harness.until(lambda: gates.started and harness.logged(AttemptEnded))
    (slow, quick), settings = attempts_of(harness), Settings(env=harness.env)
    info = await harness.sessions.find(quick.log.id, harness.project)
    for meddling in (
        partial(slow.submit, InboxQueued(lane="followup", text="TASK more"), settings),
        partial(apply, harness, quick, paths=("made",)),
        partial(remove, harness.sessions, info, Remove(force=True, settings=settings)),
    ):
        with pytest.raises(Conflict, match=harness.session.log.id):
            await meddling()

    await harness.send("TASK two")
    gates.open("gate")
    assert (await harness.idle()).text == "quick is done."
    assert (harness.project / "made").read_text().count("\n") == 2


async def test_a_steer_that_the_attempts_have_cannot_be_taken_back(harness, gates):
    harness.model.script = by_model(scripted=[Reply(calls=[alone("gate")])])
    await harness.send("TASK", attempts=2)
    await harness.until(lambda: gates.started)
    await harness.send("Be brief.", "steer")
    await harness.send("TASK later")
    inbox = harness.session.log.view(Inbox)
    assert list(map(inbox.began_the_turn, inbox.for_next_turn())) == [True, True, False]


async def test_a_cancel_does_not_wait_for_another_sessions_slot(harness, gates):
    configure(harness, "max_sandboxes = 1")
    harness.model.script = lambda _, request: (
        Reply("Done.")
        if request["messages"][-1]["role"] == "tool"
        else Reply(calls=[alone(request["messages"][-1]["content"])])
    )
    await harness.send("ours", attempts=2)
    await harness.until(lambda: gates.started)
    other = harness.sessions.create(SessionStart(project=str(harness.project)))
    await other.submit(InboxQueued(lane="followup", text="theirs"), Settings(env=harness.env))
    gates.open("ours")
    await harness.until(lambda: harness.logged(Queued))
    harness.session.cancel()
    await harness.idle()
    assert other.busy


async def test_work_that_only_the_container_has_is_not_given_up(harness):
    configure(harness, "workspace.max_files = 5")
    harness.model.script = by_model(scripted=doing("touch 1 2 3 4 5 6"), idle=[])
    await harness.run("TASK one")
    report = await harness.run("TASK two", attempts=2, model="idle")
    assert harness.session.log.view(State).opened
    assert "without --attempts" in report.message


async def test_an_approved_write_counts_for_the_attempt_that_made_it(harness):
    write = Reply(calls=[("write", {"path": "made", "content": "approved\n" * 2})])
    harness.model.script = by_model(
        open=[write], sly=doing("python -m zipfile -c made"), fails=[write, Reply(status=400)]
    )
    asking = policy(harness, 'default.write = "ask"')
    await harness.send("TASK", attempts=2, models=("sly", "open"), **asking)
    await harness.answer(approve=True)
    report = await harness.idle()
    assert (report.text, report.landed) == ("open is done.", ("made",))
    assert [ask.kind for ask in harness.logged(ApprovalAsked)] == ["call"]

    await harness.send("TASK", attempts=2, models=("sly", "fails"), **asking)
    await harness.answer(approve=True)
    await harness.until(lambda: harness.logged(AttemptsRanked)[1:])
    await harness.until(lambda: harness.logged(ApprovalAsked)[2:] or not harness.session.busy)
    assert [ask.kind for ask in harness.logged(ApprovalAsked)] == ["call", "call", "landing"]


async def test_an_attempt_is_judged_without_what_could_not_land(harness):
    harness.model.script = by_model(
        denied=doing("date >a.txt; python -m zipfile -c b.lock"),
        unanswered=doing("python -m zipfile -c b.yml"),
        plain=doing("seq 9 >b.txt"),
    )
    rules = policy(harness, 'deny.write = ["*.lock"]\nask.write = ["*.yml"]') | {"ask": "deny"}
    test = "test ! -e a.txt || ls b.*"
    models = ("denied", "unanswered", "plain")
    report = await harness.run("TASK", attempts=3, models=models, test=test, repair=0, **rules)
    assert report.landed == ("b.txt",)
    places = harness.logged(AttemptsRanked)[0].places
    assert places[1].why == "None of its change could land."
    assert [(place.model, place.verdict, place.files) for place in places] == [
        ("plain", "exit-ok", 1),
        ("unanswered", "untested", 0),
        ("denied", "failed", 1),
    ]


async def test_the_baseline_and_the_attempts_share_a_yes_to_a_host(harness):
    harness.model.script = by_model(scripted=doing("touch made"))
    asking = policy(harness, 'ask.net = ["site.test"]')
    with serving(Site) as site:
        await harness.send("TASK", attempts=2, test=f"curl -f site.test:{site.port}", **asking)
        await harness.answer(approve=True)
        await harness.answer(approve=True)  # to its private address
        await harness.until(lambda: harness.logged(ApprovalAsked)[2:] or not harness.session.busy)
    assert len(harness.logged(ApprovalAsked)) == 2
    assert turn_report(harness.session.log).verdict == "exit-ok"


async def test_the_best_and_another_take_each_others_place(harness):
    harness.model.script = by_model(short=doing("date >a"), long=doing("seq 3 >b"))
    await harness.run("TASK", attempts=2, models=("short", "long"), apply="never")
    for session, file in [(attempts_of(harness)[1], "b"), (harness.session, "a")] * 2:
        await apply(harness, session)
        assert [path.name for path in harness.project.iterdir()] == [file]


async def test_a_branch_gets_the_commits_of_one_attempt_alone(harness):
    trees.repository(harness.project, {"README": "Hello.\n"})
    commit = "{} >>{name}; git add {name}; git commit -qm 'Add to {name}'".format
    harness.model.script = by_model(
        short=doing(commit("date", name="a")), long=doing(commit("seq 3", name="b"))
    )
    subjects = partial(trees.git, harness.project, "log", "--format=%s")
    for _ in range(2):
        await harness.run("TASK", attempts=2, models=("long", "short"), branch="best")
    other = attempts_of(harness)[0]
    with pytest.raises(Conflict, match="--branch NAME"):
        await apply(harness, other)
    await apply(harness, other, branch="other")
    assert subjects("best").splitlines()[:-1] == ["Add to a", "Add to a"]
    assert subjects("other").splitlines()[:-1] == ["Add to b", "Add to a"]


async def test_a_summary_a_subtask_and_a_repair_are_taken_over(harness):
    replies = [
        Reply("A long talk. " * 9000, calls=[("task", {"prompt": "Look."}), bash("touch made")]),
        *(Reply("Seen."), OVERFLOW, Reply("A summary."), Reply("Done.")),
        *doing("mv made mended"),
    ]
    harness.model.script = lambda _, request: (
        replies.pop(0) if replies and request["model"] == "busy" else Reply("Done.")
    )
    await harness.run("Hello.", model="idle")
    report = await harness.run(attempts=2, models=("idle", "busy"), test="test ! -e made")
    assert report.landed == ("mended",)
    assert harness.logged(ContextCompacted)[-1].summary == "A summary."
    assert harness.logged(TaskStarted)
    harness.session = await harness.sessions.fork(harness.session, None)
    assert (await harness.run("Thanks.")).reason == "completed"


@pytest.mark.slow
async def test_another_agent_can_win_and_goes_on_with_its_own_conversation(harness):
    configure(harness, TINY.replace('"python3"', '"/usr/bin/python3"\ninstall = "true"'))
    harness.model.script = by_model(idle=[], busy=doing("date >>made"))
    options = {"attempts": 2, "agents": ("dshd", "tiny"), "models": ("idle", "busy")}
    report = await harness.run("TASK one", test="test -e made", **options)
    assert (report.verdict, report.landed, report.text) == ("exit-ok", ("made",), "busy is done.")
    events = [e.data for s in (harness.session, *attempts_of(harness)) for e in s.log.recent]
    assert len({each.image for each in events if isinstance(each, Loaded)}) == 2
    assert [each.role for each in events if isinstance(each, SuiteStarted)].count("baseline") == 1
    assert (await harness.run("TASK two")).landed == ("made",)
    assert [started.resumed for started in harness.logged(AgentStarted)] == [False, True]
