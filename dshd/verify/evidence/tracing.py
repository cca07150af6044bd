"""Watching a test run from inside: which lines ran, and what they did to the test runner.

The programs in `tracers/` append facts to `records/files/PATH`, one on each line:

    line N, call N     line N ran; a function that starts on line N was called
    loaded, unmapped   the file was loaded; it ran in a form that cannot be traced back to its lines
    whole              the project's own coverage tool measured it
    KIND N DETAIL      a `Sign`
    copies N           line N went through all environment variables, so it looked for none

A file in `records/gaps/` names a language in which some lines may have run unseen.
"""

import hashlib
import re
import secrets
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

import anyio

from dshd.config.limits import MIB
from dshd.sandbox import Refused, Sandbox
from dshd.wire.base import Wire

LANGUAGES = ("javascript", "python")

_LARGEST_RECORDS = 64 * MIB
_MOST_LINES = 20_000_000  # in all files that ran, up to the last line that did
_MOST_SIGNS = 20  # for each file
_FOLDER = "DSHD_TRACE"
_FACT = re.compile(r"([a-z]+)(?: ([1-9][0-9]{0,6}))?(?: (.{1,200}).*)?")
_COLLECT = 'cd "$0/records" && rg --no-config -uuu --text --null --no-line-number "" files gaps'


class Sign(Wire):
    """Something that a line did to the tests.

    It `reads` a variable of the runner's, or starts a function that `replaces` a part of the runner
    or `equals` anything. `name` is that of the variable, the part or the class.
    """

    kind: Literal["reads", "replaces", "equals"]
    line: int
    name: str


class FileTrace(Wire):
    """What ran of one file. `lines` and `calls` are hexadecimal, with bit N set for line N."""

    lines: str = "0"
    calls: str = "0"
    unmapped: bool = False
    whole: bool = False  # no line was missed, even if its language has a gap
    signs: tuple[Sign, ...] = ()

    def may_have_run(self, line: int) -> bool:
        return self.unmapped or bool(int(self.lines, 16) >> line & 1)


class Trace(Wire):
    """The project's files that a run loaded, and the languages whose lines it may have missed."""

    files: dict[str, FileTrace] = {}
    gaps: tuple[str, ...] = ()


@cache
def _tracers() -> dict[str, bytes]:
    files = sorted(Path(__file__).with_name("tracers").glob("*.*"))
    return {file.name: file.read_bytes() for file in files}


@cache
def version() -> str:
    """Changes whenever the same run might give another trace."""
    return hashlib.sha256(ascii((_tracers(), Path(__file__).read_bytes())).encode()).hexdigest()


async def start(sandbox: Sandbox) -> dict[str, str]:
    """Put the tracers outside the tree. Returns the variables that the test command needs."""
    folder = f"/tmp/dshd-{secrets.token_hex(12)}"
    for name, content in _tracers().items():
        await sandbox.write_file(f"{folder}/{name}", content)
    return {_FOLDER: folder, "PYTHONPATH": folder, "NODE_OPTIONS": f"--require={folder}/trace.cjs"}


async def collect(sandbox: Sandbox, env: Mapping[str, str]) -> Trace:
    """The trace of the run that had these variables. It is empty if there is too much of it."""
    argv = ["bash", "-c", _COLLECT, env[_FOLDER]]
    try:
        records = await sandbox.communicate(argv, timeout=60, max_bytes=_LARGEST_RECORDS)
    except Refused:
        return Trace()
    if records.exit.timed_out:
        return Trace()
    return await anyio.to_thread.run_sync(read_records, records.stdout)


def read_records(records: bytes) -> Trace:
    """Each line has a file's name, a NUL and a fact. The code under test could have written any."""
    facts: defaultdict[str, set[str]] = defaultdict(set)
    gaps = set()
    for record in records.decode(errors="surrogateescape").split("\n"):
        name, _, fact = record.partition("\0")
        if name.startswith("files/"):
            facts[name.removeprefix("files/")].add(fact)
        elif fact in LANGUAGES:
            gaps.add(fact)
    files, room = {}, _MOST_LINES
    for path, each in facts.items():
        files[path] = file = _file_trace(each)
        if (room := room - 4 * max(len(file.lines), len(file.calls))) < 0:
            return Trace()
    return Trace(files=files, gaps=tuple(sorted(gaps)))


def _file_trace(facts: set[str]) -> FileTrace:
    lines: defaultdict[str, set[int]] = defaultdict(set)
    signs = []
    for found in filter(None, map(_FACT.fullmatch, sorted(facts))):
        kind, line = found[1], int(found[2] or 0)
        lines[kind].add(line)
        if kind in ("reads", "replaces", "equals") and line and found[3]:
            signs.append((kind, line, found[3]))
    meant = {(k, n): name for k, n, name in signs if k != "reads" or n not in lines["copies"]}
    kept = [{"kind": k, "line": n, "name": name} for (k, n), name in meant.items()][:_MOST_SIGNS]
    return FileTrace(
        lines=_bits(lines["line"]),
        calls=_bits(lines["call"]),
        unmapped="unmapped" in facts,
        whole="whole" in facts,
        signs=tuple(map(Sign.model_validate, kept)),
    )


def _bits(lines: set[int]) -> str:
    bits = bytearray(max(lines, default=0) // 8 + 1)
    for line in lines - {0}:
        bits[line // 8] |= 1 << line % 8
    return bits[::-1].hex()
