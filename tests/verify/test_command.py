"""`dshd test`, and what `dshd run` says of a verdict."""

from tests.verify.shop import BOUNDARY, DONE, FILES, FIXED, SMALL, edit


def test_dshd_test_gives_each_result_and_a_later_run_reuses_it_as_its_baseline(dshd, model):
    dshd.write(FILES)
    model.script = [edit({"shop.py": FIXED}), DONE]

    tested = dshd.json("test", "--test", "make test", code=3)
    shown = dshd("run", "--test", "make test", "fix it").stdout
    again = dshd("test", "--test", "make test").stdout

    assert tested["counts"] == {"passed": 1, "failed": 1, "skipped": 0}
    assert {case["id"]: case["status"] for case in tested["cases"]} == {
        SMALL: "passed",
        BOUNDARY: "failed",
    }
    assert not dshd.data("workspace/loaded", tested["session"])
    assert f"Verdict: verified. All tests pass.\n  fixed: {BOUNDARY}\n" in shown
    assert shown.splitlines()[-1].startswith("completed · verified · 2 steps")
    assert [started["role"] for started in dshd.data("test/started")] == ["final", "varied"]
    assert again.startswith("2 passed in ")
    assert "tested before" in again
    dshd("undo")  # the latest session is still the one that did the work
    assert dshd.read("shop.py") == FILES["shop.py"]


def test_code_is_not_altered_where_it_could_use_a_secret(own_dshd, model):
    (own_dshd.home / "config.toml").write_text('[secrets.TOKEN]\nhosts = ["shop.example"]\n')
    own_dshd.write(FILES)
    model.script = [edit({"shop.py": FIXED}), DONE]

    words = "run", "--trust", "--test", "make test", "fix it"
    assert own_dshd.json(*words, env={"TOKEN": "a-long-enough-token"})["verdict"] == "verified"
    assert {started["role"] for started in own_dshd.data("test/started")} == {"baseline", "final"}


def test_with_no_test_command_it_says_how_to_set_one(dshd, model):
    model.script = [edit({"a": "1"}), DONE]

    assert "--test CMD" in dshd("test", code=2).stderr
    *_, hint, closing = dshd("run", "do it").stdout.splitlines()

    assert "--test CMD" in hint
    assert closing.startswith("completed · untested")
    assert "run_tests" not in str(model.requests[0]["tools"])


def test_exec_runs_no_tests_of_its_own_but_does_not_land_a_models_failed_work(dshd, model):
    test = ("--test", "grep -q good state")
    model.script = [edit({"state": "bad"}), DONE]

    dshd("exec", *test, "--", "echo good >state")
    assert not dshd.data("test/started")
    assert dshd.json("run", *test, "--repair", "0", "do it", code=3)["verdict"] == "failed"
    dshd("exec", "-c", "--", "true")

    assert dshd.read("state") == "good\n"
