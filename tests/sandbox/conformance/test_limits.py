import re

import anyio
import pytest
from pydantic import ValidationError

from dshd.sandbox import Limits, Refused
from tests.support.engine import bash, sleepers, until


@pytest.fixture
async def small(start_sandbox):
    return await start_sandbox(memory="128MiB", processes=128, disk="32MiB", cpus=1)


@pytest.fixture
def confined(small):
    """With no limits, these tests would take the machine with them."""
    if small.unenforced:
        pytest.skip(f"this back end does not enforce {small.unenforced}, and says so")


async def test_the_worker_knows_whether_memory_is_really_limited(small):
    survived = (await small.run(["python", "-c", "b'x' * 200_000_000"])).exit_code == 0
    assert ("memory" in small.unenforced) == survived


@pytest.mark.usefixtures("confined")
async def test_a_memory_hog_is_killed_and_named(small):
    result = await small.run(["python", "-c", "b'x' * 10**9"])
    assert (result.memory_killed, result.signal, result.timed_out) == (True, 9, False)
    assert not (await bash(small, "kill -9 $$")).memory_killed


@pytest.mark.usefixtures("confined")
async def test_a_fork_bomb_is_killed_and_other_jobs_go_on(small):
    await small.start_job(["sleep", "800"])
    bomb = "import os\nwhile True:\n try: os.fork()\n except OSError: pass"
    assert (await bash(small, f"python -S -c '{bomb}'")).over_limit == "processes"
    assert await sleepers(small) == ["800"]


@pytest.mark.usefixtures("confined")
async def test_a_fork_bomb_left_in_the_background_is_killed_too(small):
    await bash(small, ":(){ :|:& };: ; sleep 1")
    assert (await bash(small, "echo well")).output == "well\n"
    await until(small, "[ $(pgrep -c bash) -lt 3 ]")


async def test_one_huge_file_meets_the_disk_limit(small):
    result = await bash(small, "cat /dev/zero >big")
    assert (result.over_limit, result.timed_out) == ("disk", False)
    with pytest.raises(Refused, match="File too large"):
        await small.write_file("/workspace/big", bytes(33 << 20))
    assert (await bash(small, "ls -A")).output == "big\n"


@pytest.mark.parametrize(
    "step", ["head -c 4M /dev/zero >$n", "exec {f}>x; rm x; head -c 4M /dev/zero >&$f"]
)
async def test_many_files_meet_the_disk_limit_and_can_be_cleared(small, step):
    result = await bash(small, f"for n in $(seq 200); do {step}; sleep 0.05; done")
    assert result.over_limit == "disk"
    assert (await bash(small, "rm -f *; sleep 0.6")).exit_code == 0


async def test_a_late_measurement_spares_the_next_command(start_sandbox, backend, monkeypatch):
    measure, is_over, has_begun = backend.disk_used, anyio.Event(), anyio.Event()

    async def late(container):
        if (size := await measure(container)) > 32 << 20:
            is_over.set()
            await has_begun.wait()
        return size

    monkeypatch.setattr(backend, "disk_used", late)
    small = await start_sandbox(disk="32MiB")
    await bash(small, "fallocate -l 30M one; fallocate -l 30M two")
    await is_over.wait()
    result = await small.run(["sh", "-c", "echo; sleep 1"], preview=lambda _: has_begun.set())
    assert (result.exit_code, result.over_limit) == (0, None)


async def test_endless_output_fills_neither_memory_nor_disk(small):
    result = await small.run(["yes"], timeout=1)
    assert result.timed_out
    assert len(result.output) < 31_000
    path = re.search(r"room for only its first .* in (\S+)\]", result.output)[1]
    assert 0 < (await small.read_part(path, 1))[1] <= 8 << 20
    assert "The whole output is in" in (await bash(small, "seq 300000")).output


async def test_one_commands_saved_output_has_a_limit(sandbox):
    result = await bash(sandbox, "yes | head -c 80M; echo last")
    assert result.output.endswith("y\nlast\n")
    path = re.search(r"room for only its first .* in (\S+)\]", result.output)[1]
    assert 64 << 20 <= (await sandbox.read_part(path, 1))[1] <= 65 << 20


@pytest.mark.parametrize("bad", [{"memory": "1MB"}, {"cpus": 0}, {"disk": "lots"}, {"ram": 1}])
def test_unusable_limits_are_refused(bad):
    with pytest.raises(ValidationError):
        Limits(**bad)


async def test_commands_may_open_as_many_files_on_any_engine(sandbox):
    soft, hard = map(int, (await bash(sandbox, "ulimit -Sn; ulimit -Hn")).output.split())
    assert soft == min(hard, 65_536)
