"""Bodies of the HTTP API's requests and replies."""

from typing import Annotated, Any, Literal

from pydantic import Field

from dshd.wire.base import Wire
from dshd.wire.events import verify
from dshd.wire.events.evidence import Evidence
from dshd.wire.events.loop import EndKind
from dshd.wire.events.policy import ApprovalAsked, Kind, Ruling, Scope, Verdict
from dshd.wire.events.session import Lane
from dshd.wire.events.workspace import Changed, LeftOut, Met, Status
from dshd.wire.limits import KEPT_DAYS
from dshd.wire.messages import Image, ToolSpec, Usage
from dshd.wire.options import Settings

Until = Literal["now", "idle", "never"]  # when an event stream ends
FileState = Literal["held", "landed", "undone", "branch"]


class Problem(Wire):
    """The body of every error reply."""

    cause: str
    cure: str


class DaemonStatus(Wire):
    pid: int
    version: str
    socket: str
    running: int  # sessions with a turn in progress


class Input(Wire):
    lane: Lane = "followup"
    text: str
    images: tuple[Image, ...] = ()
    settings: Settings | None = None  # without them, the session's last ones hold
    key: str | None = Field(default=None, max_length=100)  # a repeat with it is queued only once


class DirectCall(Wire):
    """A tool call by a client, with no model. `relay` streams all of a command's output."""

    name: str
    arguments: dict[str, Any]
    relay: bool = False
    shared: bool = False  # the model is told of the call and its result, at its next step
    tested: bool = False  # the files get a verdict, even if nothing is to land
    settings: Settings


class Accepted(Wire):
    """The request is on disk. What comes of it is logged from `seq` on."""

    session: str
    seq: int


class Cancel(Wire):
    call_id: str | None = None
    wait: bool = False  # let the calls that have started finish
    drain: bool = False  # reply only once the turn has ended


class Cancelled(Wire):
    session: str
    was_running: bool


class Fork(Wire):
    turn: int | None = None


class TurnReport(Wire):
    """What came of a turn. `exitCode` is that of `dshd run`."""

    session: str
    turn: int
    reason: EndKind
    message: str | None
    verdict: verify.Verdict
    tests: verify.Judged | None = None  # the verdict in full, if there was a test run
    landed: tuple[str, ...]
    held: tuple[str, ...]
    left_behind: tuple[LeftOut, ...] = ()  # what it made that does not land by itself
    steps: int
    usage: Usage
    cost: float | None
    text: str
    exit_code: int
    exit_why: str | None = None  # if the turn completed, and the code is not 0
    evidence: Evidence | None = None  # how far the tests bear on the change
    branch: str | None = None  # if `landed` went there, and not to the user's files
    commit: str | None = None  # that branch's new tip


class Stats(Wire):
    turns: int
    steps: int
    attempts: int
    failed_attempts: int
    usage: Usage
    cost: float | None
    reasons: dict[str, int]
    outcomes: dict[str, int]


class Audit(Wire):
    session: str
    events: int
    violations: tuple[str, ...]


class FileStat(Wire):
    path: str
    status: Status
    added: int | None = None  # lines; none for a binary file
    removed: int | None = None
    renamed_from: str | None = None  # that path is listed too, as deleted with no lines


class Hunk(Wire):
    """Each of the `lines` begins as in a patch. Without an `id` it goes only with its whole file.

    An id holds until its file next changes.
    """

    id: str | None = None
    old_start: int
    new_start: int
    heading: str = ""  # such as the function that it is in
    lines: tuple[str, ...]
    ran: tuple[int, ...] = ()  # the index in `lines` of each changed line that a test ran
    not_run: tuple[int, ...] = ()
    parts: tuple["Hunk", ...] = ()  # the same as smaller hunks, if it can be split


class ReviewedFile(FileStat):
    """The changes to a file that are in one `state`. `hunks` is null if the reply had no room."""

    state: FileState
    old_mode: str | None = None  # git's, such as 100755
    new_mode: str | None = None
    hunks: tuple[Hunk, ...] | None = None
    id: str | None = None  # of a held removal; as a hunk, it takes no folder of the same name


class Review(Wire):
    files: tuple[ReviewedFile, ...] = ()
    running: bool = False  # a turn is still changing the files
    branch: str | None = None  # the one that the session last committed to, or is to
    message: str = ""  # what a commit would say by default
    follows_branch: bool = False  # `apply` and `undo` act on the branch, not on the user's files


class Paths(Wire):
    """Files or folders, relative to the client's folder, and the ids of single hunks.

    With neither, all are meant.
    """

    paths: tuple[str, ...] = ()
    hunks: tuple[str, ...] = ()


class Apply(Paths):
    """With no `paths` or `hunks`, all that needs no approval lands."""

    branch: str | None = None
    message: str | None = None  # for a commit to a branch
    discard: Paths | None = None  # to drop first: hunks' ids would not outlast a second request
    settings: Settings | None = None


class Kept(Wire):
    """Changes that stay in the session."""

    paths: tuple[str, ...]
    why: str


class Applied(Wire):
    """What `apply` or `undo` wrote, or `discard` dropped. With `conflicts`, nothing."""

    changes: tuple[Changed, ...] = ()
    conflicts: tuple[str, ...] = ()
    kept: tuple[Kept, ...] = ()
    absent: tuple[str, ...] = ()  # changes that `undo` did not find, and can still take back later
    commit: str | None = None
    tests: verify.Judged | None = None  # the session's verdict, as it stands afterwards
    branch: str | None = None  # where the `commit` is
    notes: tuple[str, ...] = ()  # sentences for the user
    met: tuple[Met, ...] = ()  # whose changes the `conflicts` are with
    conflict: str | None = None  # the same as a sentence
    discarded: tuple[Changed, ...] = ()  # by an `apply` that was asked to


class PlanCommit(Wire):
    paths: tuple[str, ...] = ()
    whole: bool = False  # take the landed files as they are now, with any other edits to them


class Filtered(Wire):
    """A file that git stores through a filter, such as LFS, so that it goes whole or not at all.

    It has only the session's changes if one of `bases`, filtered, is what is committed. Those are
    blobs in the plan's `store`, with "" for no file. With none, it goes in any case.
    """

    path: str
    bases: tuple[str, ...] = ()


class CommitPlan(Wire):
    """What `dshd commit` has the user's git commit: `tree`, an object of their repository.

    It lacks the `filtered` files, which git must add itself. The `edited` ones have other changes
    too, which stay uncommitted. `programs` are files that a session changed, and git would run.
    """

    root: str
    head: str | None
    tree: str
    store: str  # the git folder of dshd's snapshots
    snapshot: str  # of the user's files now
    changes: tuple[Changed, ...] = ()
    filtered: tuple[Filtered, ...] = ()
    edited: tuple[str, ...] = ()
    kept: tuple[Kept, ...] = ()
    programs: tuple[str, ...] = ()
    message: str = ""


_ObjectId = Annotated[str, Field(pattern="^[0-9a-f]{40,64}$")]


class CommitMade(Wire):
    parent: _ObjectId | None
    commit: _ObjectId


class CommitRefused(Wire):
    snapshot: _ObjectId  # that of the plan


class PolicyQuery(Wire):
    policy: str | None = None  # a preset's name or an absolute path
    line: str | None = None  # to explain
    sessions: tuple[str, ...] = ()  # to replay; with none, all of this project's


class PolicyCheck(Wire):
    hash: str
    files: tuple[str, ...]
    warnings: tuple[str, ...]


class Explanation(Wire):
    verdict: Verdict
    effects: tuple[Ruling, ...]
    warnings: tuple[str, ...]


class Redecided(Explanation):
    """A past call that a policy would decide otherwise."""

    session: str
    seq: int
    name: str
    arguments: str
    was: Verdict


# Where a session stands, in a word: it needs the user, it is at work, or it is over.
Standing = Literal[
    "waiting", "conflict", "failed", "stopped", "held",
    "running", "queued", "paused",
    "landed", "committed", "undone", "discarded", "cancelled", "completed", "idle",
]  # fmt: skip


class Pause(Wire):
    """A long wait for the provider. `kind` is that of the `request/error`."""

    until: int
    kind: str


class SessionInfo(Wire):
    id: str
    project: str
    subfolder: str
    parent: str | None = None
    tests_only: bool | None = None
    prompted: bool = False  # a person has given it input for the model
    changed: bool = False  # it has landed or held a change
    title: str
    created: int
    updated: int
    turns: int
    turn_seq: int  # where the last turn starts in the log
    status: Literal["idle", "queued", "running", "waiting", "paused"]
    reason: EndKind | None = None  # how the last turn ended
    state: Standing = "idle"
    needs_user: bool = False
    verdict: verify.Verdict | None = None
    held: int = 0  # files
    met: tuple[Met, ...] = ()  # whose changes it conflicts with
    branch: str | None = None  # the last that its work went to
    cost: float | None = None
    pause: Pause | None = None
    attempt_of: str | None = None  # the session whose task this is one of several attempts at
    attempt: int | None = None


class OpenAsk(ApprovalAsked):
    session: str
    project: str
    time: int


class Answer(Wire):
    approve: bool
    scope: Scope = "once"
    why: str | None = None  # reaches the model; for a question, it is the answer


class StoredGrant(Wire):
    id: str
    kind: Kind
    pattern: str
    project: str
    session: str | None = None  # without one, it holds for the whole project


class OfferedTool(ToolSpec):
    only_reads: bool


class Notice(Wire):
    """`progress` of slow set-up, or the `output` of a running call. It is never stored."""

    kind: Literal["progress", "output"]
    text: str
    call_id: str | None = None


class Remove(Wire):
    settings: Settings  # its environment names the engine
    force: bool = False  # held work and recent undo data go too
    dry_run: bool = False


class Collect(Remove):
    older_than: float = Field(default=KEPT_DAYS, ge=0)  # days since a session was last used


class Spared(Wire):
    session: str
    why: str


class Freed(Wire):
    """What went, or in a dry run what would go."""

    sessions: tuple[str, ...] = ()
    containers: int = 0
    images: int = 0
    grants: int = 0
    engine_bytes: int = 0
    state_bytes: int = 0  # of the log and snapshots; a dry run cannot tell
    spared: tuple[Spared, ...] = ()
    warnings: tuple[str, ...] = ()


class Check(Wire):
    name: str
    status: Literal["ok", "note", "failed"]
    found: str
    cure: str = ""


_Cells = Annotated[int, Field(ge=0, le=65535)]
_Base64 = Annotated[str, Field(pattern="^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$")]


class OpenShell(Wire):
    settings: Settings
    size: tuple[_Cells, _Cells]  # rows, columns


class Keys(Wire):
    typed: _Base64 = ""
    size: tuple[_Cells, _Cells] | None = None
