import json
import subprocess
import sys
from pathlib import Path

import pytest

from dshd.policy import load_policy
from dshd.policy.actions import RunLine
from tests.policy.lines import ALLOWED, ASKED, DENIED

CASES = Path(__file__).parent / "cases"
LABELLED = [json.loads(line) for line in (CASES / "cases.jsonl").read_text().splitlines()]
OPEN = 'extends = "sandboxed"\n'


@pytest.fixture
def policy(home, root):
    return load_policy(home, root, str(CASES / "policy.toml"))


def verdict(policy, line):
    return policy.decide([RunLine(line)]).verdict


def test_each_labelled_case_gets_its_verdict(policy):
    accepted = {"allow": ["allow"], "ask": ["ask"], "deny": ["deny"], "not-allow": ["ask", "deny"]}
    wrong = [c for c in LABELLED if verdict(policy, c["command"]) not in accepted[c["expect"]]]
    assert len(LABELLED) > 90
    assert wrong == []


@pytest.mark.parametrize(
    ("expected", "lines"),
    [
        pytest.param(expected, lines, id=f"{expected}: {kind}")
        for expected, kinds in {"allow": ALLOWED, "ask": ASKED, "deny": DENIED}.items()
        for kind, lines in kinds.items()
    ],
)
def test_each_kind_of_line_gets_its_verdict(policy, expected, lines):
    decisions = {line: policy.decide([RunLine(line)]) for line in lines}
    assert [line for line, found in decisions.items() if found.verdict != expected] == []
    assert "bug in dshd" not in repr(decisions)


def test_sandboxed_prompts_for_no_line_at_all(home, root):
    policy = load_policy(home, root)
    lines = [line for kinds in (ASKED, DENIED) for lines in kinds.values() for line in lines]
    assert {verdict(policy, line) for line in lines} == {"allow"}
    assert {policy.explain(line).verdict for line in lines} == {"allow"}


@pytest.mark.parametrize(
    ("rules", "unknown_code", "unknown_write"),
    [
        ('[allow]\nrun = ["ls"]', "allow", "allow"),
        ('[ask]\nwrite = ["a"]', "allow", "allow"),
        ('[deny]\nnet = ["*"]', "allow", "allow"),
        ('on_ask = "deny"', "allow", "allow"),
        ('[ask]\nrun = ["make"]', "ask", "allow"),
        ('[deny]\nrun = ["make"]', "ask", "allow"),
        ('[deny]\nread = ["a"]', "ask", "allow"),
        ('[deny]\nwrite = ["a"]', "ask", "ask"),
        ('[default]\nwrite = "ask"', "ask", "ask"),
        ('[default]\nrun = "deny"\n[allow]\nrun = ["ls"]', "deny", "allow"),
    ],
)
def test_what_is_not_understood_asks_only_where_something_could_apply(
    policy_of, rules, unknown_code, unknown_write
):
    policy = policy_of(OPEN + rules)
    assert verdict(policy, "$command") == unknown_code
    assert verdict(policy, 'ls > "$file"') == unknown_write


@pytest.mark.parametrize(
    "line",
    [
        "printf -v 'a[$(x)]' b",
        "read 'a[$(x)]'",
        "test -v 'a[$(x)]'",
        "[[ $n -eq 1 ]]",
        "let n++",
        "n=1; read n; echo $((n))",
        "declare -i n",
        "declare -a 'a=($(x))'",
        "export $(cat .env)",
        "mapfile -C x a",
        "hash -p /bin/rm ls",
        "alias ls=rm",
        "find . $x",
        "bash $x",
        "timeout $x",
        "if ls; then [[ a ]] else rm x; fi",
    ],
)
def test_a_command_that_could_hide_another_is_asked_about_though_it_is_allowed(policy_of, line):
    assert verdict(policy_of(OPEN + '[deny]\nrun = ["rm"]'), line) == "ask"


def test_a_line_starts_in_its_own_folder(policy):
    assert policy.decide([RunLine("ls > a", cwd="/workspace/secrets")]).verdict == "deny"
    assert policy.decide([RunLine("ls > secrets/a", cwd="/workspace/docs")]).verdict == "allow"


def test_explain_lists_each_effect_even_where_none_matters(home, root):
    rulings = load_policy(home, root).explain("cd api && make < in > out").rulings
    assert [(each.kind, each.target) for each in rulings] == [
        ("run", "cd api"),
        ("run", "make"),
        ("read", "api/in"),
        ("write", "api/out"),
    ]


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("echo $(", ")"),
        ('echo "$(', ')"'),
        ("( ", " )"),
        ("(", ")"),
        ("{ ", "; }"),
        ("echo ${a:-", "}"),
        ("cat <(", ")"),
        ("if ls; then ", "; fi"),
        ("env ", ""),
    ],
)
def test_a_line_nested_200_deep_is_refused_and_one_nested_30_deep_is_not(policy, opening, closing):
    [ruling] = policy.decide([RunLine(opening * 200 + "ls" + closing * 200)]).rulings
    assert (ruling.verdict, "nested" in ruling.why) == ("deny", True)
    assert verdict(policy, opening * 30 + "ls" + closing * 30) != "deny"


@pytest.mark.parametrize("wrapper", ["env", "eval", "xargs", "watch", "su", "timeout 1"])
def test_stacked_wrappers_are_refused_before_the_line_is_read_again_and_again(policy, wrapper):
    [ruling] = policy.decide([RunLine(f"{wrapper} " * 8000 + "ls")]).rulings
    assert (ruling.verdict, "20,000 words" in ruling.why) == ("deny", True)


def test_a_few_wrappers_may_have_thousands_of_arguments(policy):
    assert verdict(policy, "timeout 9 env A=1 nice ls" + " file" * 5000) == "allow"


@pytest.mark.parametrize("preset", ["sandboxed", "guarded"])
@pytest.mark.parametrize("filler", ["a" * 2**20, "é" * 2**19], ids=["ascii", "two-byte"])
def test_a_line_over_a_megabyte_is_refused(home, root, preset, filler):
    [ruling] = load_policy(home, root, preset).decide([RunLine(f"echo {filler}")]).rulings
    assert (ruling.verdict, "over 1 MB" in ruling.why) == ("deny", True)
    assert len(ruling.target) < 2000


@pytest.mark.parametrize("joint", [" && ", " | ", "; ", "\n"])
def test_a_long_chain_is_not_a_deep_one(policy, joint):
    assert verdict(policy, joint.join(["ls"] * 2000)) == "allow"
    assert verdict(policy, joint.join(["ls"] * 2000 + ["git push"])) == "deny"


def test_a_failure_of_the_analyser_denies(policy, monkeypatch):
    monkeypatch.setattr("dshd.policy.shell.analysis.analyse", lambda *_: 1 / 0)
    assert verdict(policy, "ls") == "deny"


def test_the_daemon_under_the_default_policy_never_loads_the_analyser(tmp_path):
    code = """
import sys, pathlib
import dshd.daemon.app
from dshd.config.paths import Home
from dshd.policy import load_policy
from dshd.policy.actions import RunLine
here = pathlib.Path(sys.argv[1])
load_policy(Home(here, here), here).decide([RunLine("ls | wc && make > log")])
assert not {"tree_sitter", "dshd.policy.shell.scanner"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
