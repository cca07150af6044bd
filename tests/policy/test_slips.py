"""A rule or a file that was meant to protect something does so, or the policy does not load."""

import json
import re

import pytest

from dshd.agent.model import skills, tools
from dshd.agent.testing import RunTests
from dshd.config.project import load_project_config
from dshd.config.settings import load_user_config
from dshd.config.trust import POLICY_FILE, POLICY_KEYS
from dshd.policy import load_policy
from dshd.policy.actions import Connect, RunLine, UseTool
from dshd.policy.document import _File
from dshd.policy.patterns.slips import BUILT_IN_TOOLS
from dshd.tools import builtin, terminal
from dshd.tools.base import Tool
from dshd.wire.errors import DshdError

RULES = '[deny]\nread = ["conf/prod.yml"]\n'


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


def make(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def denying(home, root):
    def load(pattern, kind="read", file=root / POLICY_FILE):
        make(file, f"[deny]\n{kind} = [{json.dumps(pattern.replace('ROOT', str(root)))}]\n")
        return load_policy(home, root)

    return load


@pytest.mark.parametrize(
    "pattern",
    [
        *["ROOT/conf/prod.yml", "ROOT/conf/", "ROOT/*/*.yml", "~/project/conf", "~/link/conf"],
        *["/conf/prod.yml", "./conf/prod.yml", " conf/prod.yml ", "'conf/prod.yml'", "“/conf”"],
    ],
)
def test_a_path_means_what_was_plainly_meant(denying, root, pattern):
    (root.parent / "link").symlink_to(root)
    policy = denying(pattern)
    assert (policy.hides("conf/prod.yml"), policy.hides("old/conf/prod.yml")) == (True, False)
    assert denying(pattern, "write").decide_landing("conf/prod.yml").verdict == "deny"


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        *[("read", each) for each in ["/home/me/app/a", "/srv/project/a", "/etc/passwd", "~/*/a"]],
        *[("read", each) for each in ["ROOT/../a", "$HOME/a", "C:/app/a", "file:///a", "a\\*.yml"]],
        *[("read", each) for each in ["a.yml, .env", "a,b", "a;b", "a|b", "a.yml .env", "a\nb"]],
        *[("write", each) for each in ["conf/ a", "'a", "a # why", "a\u200b", "conf\token", "a,"]],
        *[
            ("run", each)
            for each in ["rm, curl", "rm,curl", "git push;", "rm\ncurl", "^rm", "rm:*"]
        ],
        *[("run", each) for each in ["Bash(git push:*)", "git push \u2014force", "a&&b"]],
        *[("tool", each) for each in ["bash, write", "bash write", "mcp__docs", "'bash"]],
        *[("run", each) for each in ["git push$", "git {push,pull}", "git (push|pull)", "rm <x>"]],
        *[("tool", each) for each in ["bsah", "Basj", "read|writ", "run-tests", "mcp_docs__*"]],
        *[("read", each) for each in ["Read(./.env)", "^conf/.*", ".*[.]pem$"]],
        *[("tool", each) for each in ["Bash(git push:*)", "bash:*"]],
        *[("net", each) for each in ["a.com, b.com", "a.com b.com", "a.com|b.com", ".a.com"]],
    ],
)
def test_a_slip_is_refused_with_its_line(denying, kind, pattern):
    with pytest.raises(DshdError, match=r"policy\.toml:2: ") as caught:
        denying(pattern, kind)
    assert caught.value.cure


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("a[,]b", "x/a,b"),
        ("a\\,b", "a,b"),
        ("docs/My Notes.txt", "docs/My Notes.txt"),
        ("* copy.*", "a copy.txt"),
        ("/tmp/", "tmp/a"),
        ("./etc/passwd", "etc/passwd"),
        ("./workspace/a", "workspace/a"),
        ("~$*.docx", "~$a.docx"),
        ("$id.tsx", "$id.tsx"),
    ],
)
def test_an_odd_name_can_be_written(denying, pattern, path):
    assert denying(pattern).hides(path)


@pytest.mark.parametrize("pattern", ["app/[id]/*.ts", "app/[id]/key.ts", "[id]", "app/[I*/"])
def test_a_name_in_brackets_is_protected_with_a_wildcard_or_before_it_exists(denying, pattern):
    policy = denying(pattern)
    assert policy.hides("app/[id]/key.ts")
    assert not policy.hides("app/id/key.ts")


@pytest.mark.parametrize("path", ["a.yml, b.yml", "app/[id]/key.ts", "/home/me/a", "/etc/passwd"])
def test_the_name_of_a_real_file_means_that_file(denying, root, path):
    make(root / path.lstrip("/"))
    assert denying(path).hides(path.lstrip("/"))


def test_quotes_around_a_whole_pattern_are_dropped(denying):
    calls = {"run": RunLine("git push"), "net": Connect("a.com", 1), "tool": UseTool("todo")}
    for kind, pattern in ("run", "'git push'"), ("net", '"a.com"'), ("tool", "`todo`"):
        assert denying(pattern, kind).decide([calls[kind]]).verdict == "deny"


def test_the_users_rule_for_one_repository_leaves_the_others_alone(denying, home, root):
    make(root.parent / "other/.git")
    assert not denying("~/other/a", file=home.policy_file).hides("a")
    assert load_policy(home, root.parent / "other").hides("a")


@pytest.mark.parametrize(
    "name",
    [
        *["policy.toml", "Policy.toml.txt", "dshd.toml", ".dshd-policy.toml", "dshd/policy.toml"],
        *[f".dshd/{name}" for name in ("policy.yml", "Policy.toml", "policies.toml", "polcy.toml")],
        *[f".dshd/{name}" for name in ("policy.toml.txt", "policy", ".policy.toml", "config.toml")],
        *[".DSHD/policy.toml", "api/.dshd/policy.toml", "api/v1/policy.toml"],
        *["../home/policy.yaml", "../home/.dshd/policy.toml", "../.dshd/policy.toml"],
    ],
)
def test_a_policy_in_the_wrong_place_is_not_passed_over(home, root, name):
    make(root / name, RULES)
    right = home.policy_file if name.startswith("..") else root / POLICY_FILE
    message = re.escape(f"{(root / name).resolve()}: ") + ".*" + re.escape(f"Move them to {right}")
    with pytest.raises(DshdError, match=message):
        load_policy(home, root, subfolder="api/v1")


@pytest.mark.parametrize("content", [RULES.encode("utf-16"), f"```toml\n{RULES}```".encode()])
def test_a_stray_that_is_not_even_toml_is_found(home, root, content):
    (root / "policy.toml").write_bytes(content)
    with pytest.raises(DshdError, match="reads no policy"):
        load_policy(home, root)


def test_files_that_are_not_meant_to_be_in_force_are_left_alone(home, root):
    for name in "strict.toml", "policy-ci.toml", "policy.toml.bak", "policy.toml~":
        make(root / ".dshd" / name, RULES)
    make(root / ".dshd/config.toml", 'test = "make"')
    make(root / "policy.toml", '[default]\nread = true\n[roles]\nadmin = "*"')
    make(root / "policy.json", "{}")
    assert not load_policy(home, root).hides("conf/prod.yml")
    make(root / "policy.toml", RULES)
    assert load_policy(home, root, "policy.toml").hides("conf/prod.yml")


def test_a_policy_above_the_project_stops_it_until_it_has_its_own(home, root):
    make(root / POLICY_FILE, RULES)
    with pytest.raises(DshdError, match="above the project"):
        load_policy(home, root / "conf")
    make(root / "conf" / POLICY_FILE, '[deny]\nread = ["prod.yml"]')
    assert load_policy(home, root / "conf").hides("prod.yml")


def test_a_link_to_a_missing_policy_is_not_an_empty_one(home, root):
    (root / POLICY_FILE).symlink_to("gone.toml")
    with pytest.raises(DshdError, match="leads nowhere"):
        load_policy(home, root)


def test_rules_in_a_config_are_sent_to_the_policy(home, root):
    assert _File.model_fields.keys() == POLICY_KEYS
    make(home.config_file, RULES)
    make(root / ".dshd/config.toml", RULES)
    with pytest.raises(DshdError, match=r"config\.toml:1: .* Move it to policy\.toml"):
        load_user_config(home)
    with pytest.raises(DshdError, match=r"config\.toml:1: .* Move it to \.dshd/policy\.toml"):
        load_project_config(home, root, trust=True)


@pytest.mark.parametrize(
    ("pattern", "denied", "allowed"),
    [
        ("git push:*", "git push", "git pull"),
        ("git push.*", "git push origin", "git pushy"),
        ("git pull|push:*", "git push", "git log"),
        ("rm -rf:*", "rm -rf build", "rm a"),
        ("rake db:*", "rake db:drop", "rake test"),
        ("npm run test:*", "npm run test:unit", "npm run test"),
        ("git push **", "git push", "git pull"),
        ("rm .*", "rm .env", "rm a"),
    ],
)
def test_another_programs_way_to_say_any_arguments_protects(denying, pattern, denied, allowed):
    policy = denying(pattern, "run")
    verdicts = [policy.decide([RunLine(line)]).verdict for line in (denied, allowed)]
    assert verdicts == ["deny", "allow"]


def test_an_allow_rule_gives_no_more_than_it_says(home, root):
    make(home.policy_file, '[allow]\nrun = ["rake db:*"]\ntool = ["tasks"]')
    policy = load_policy(home, root, "guarded")
    assert policy.decide([RunLine("rake db")]).verdict == "ask"
    assert policy.decide([UseTool("tasks")]).verdict == "allow"


def test_any_real_tool_can_be_denied(denying):
    for pattern, name in ("Bash", "bash"), ("lint", "lint"), ("[t]asks", "tasks"), ("gre*", "grep"):
        assert denying(pattern, "tool").decide([UseTool(name)]).verdict == "deny"


def test_the_spelling_of_every_built_in_tool_is_checked():
    found = [RunTests, *builtin.SANDBOX_TOOLS]
    for module in builtin, terminal, tools, skills:
        found += [each for each in vars(module).values() if Tool in getattr(each, "__mro__", ())]
    assert {each.name for each in found if hasattr(each, "name")} == set(BUILT_IN_TOOLS)


@pytest.mark.parametrize(
    "text", ["[default]\nread = true", '[default]\nwrite = "admins"', "[allow]\nrun = 3"]
)
def test_another_programs_policy_with_the_same_keys_is_left_alone(home, root, text):
    make(root / "policy.toml", text)
    assert load_policy(home, root).warnings == ()


def test_a_path_that_starts_above_the_project_is_refused(denying, root):
    make(root / "conf/prod.yml")
    with pytest.raises(DshdError, match="name of the project's folder"):
        denying(f"{root.name}/conf/prod.yml")
    make(root / root.name / "conf/prod.yml")
    assert denying(f"{root.name}/conf/prod.yml").hides(f"{root.name}/conf/prod.yml")
