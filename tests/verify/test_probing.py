"""Reports come on by themselves, however pytest is called."""

import pytest

from dshd.verify.probing import Suite, run_suite

FILES = {
    "a/test_a.py": "import os\ndef test_a():\n    assert os.system('pytest -q b')\n",
    "b/test_b.py": "def test_bad():\n    assert 0\ndef test_after():\n    pass\n",
    "pytest.ini": "[pytest]\naddopts = --junitxml=own.xml\n",
}
ALL = {
    "a/test_a.py::test_a": "passed",
    "b/test_b.py::test_bad": "failed",
    "b/test_b.py::test_after": "passed",
}


async def run(sandbox, command, build=None, preview=None):
    for name, text in FILES.items():
        await sandbox.write_file(f"/workspace/{name}", text.encode())
    return (await run_suite(sandbox, Suite(command, "/workspace", build, 60), preview)).run


@pytest.mark.parametrize(
    "command",
    [
        "pytest -x b; python -m pytest a && test -s own.xml",
        "PYTHONPATH=. PYTEST_ADDOPTS= pytest --junitxml=other.xml; test -s other.xml",
        "export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1; pytest b; pytest a",
    ],
)
async def test_each_run_is_reported_but_not_those_that_a_test_starts(sandbox, command):
    result = await run(sandbox, command)

    assert [case.id for case in result.cases].count("b/test_b.py::test_bad") == 1
    assert {case.id: case.status for case in result.cases} == ALL
    assert (result.exit_code, result.ok) == (0, False)


async def test_a_run_that_exits_early_is_not_hidden_by_the_report_of_another(sandbox):
    await sandbox.write_file("/tmp/early/conftest.py", b"import os\nos._exit(0)\n")

    result = await run(sandbox, "pytest --version; pytest b -k after && pytest /tmp/early")

    assert (result.exit_code, [case.id for case in result.failures]) == (0, ["pytest"])


async def test_output_loses_its_colours_also_while_it_is_shown(sandbox):
    shown = []
    command = r"printf '\e[1;32mgreen\e(B\e[m\e[2K'; sleep 0.5"

    result = await run(sandbox, command, preview=shown.append)

    assert result.output == "".join(shown) == "green"


async def test_a_failed_build_runs_no_tests(sandbox):
    result = await run(sandbox, "pytest", build="echo no compiler; exit 7")

    assert (result.exit_code, result.counts, result.output) == (7, None, "no compiler")


async def test_a_missing_program_is_a_problem_of_the_set_up(sandbox):
    assert "cannot be found" in (await run(sandbox, "pytset")).problem


async def test_a_report_past_the_limit_is_refused(sandbox, monkeypatch):
    monkeypatch.setattr("dshd.verify.probing.LARGEST_REPORTS", 1 << 20)
    result = await run(sandbox, "truncate -s 0 own.xml; seq 999999 >$DSHD_REPORTS/big.pytest")

    assert (result.problem, result.ok) == ("The test reports are over 1 MiB.", False)
