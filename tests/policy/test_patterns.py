import json
import subprocess

import pytest

from dshd.policy.actions import Connect, ReadPath, RunLine, UseTool, WritePath
from dshd.wire.errors import DshdError


@pytest.fixture
def with_rule(policy_of):
    """A policy of one rule, against a default that shows whether it matched."""

    def load(verdict, kind, match, exceptions=()):
        default = "ask" if verdict == "allow" else "allow"
        rule = f"{{match = {json.dumps(match)}, except = {json.dumps(list(exceptions))}}}"
        head = f'extends = "sandboxed"\n[default]\n{kind} = "{default}"'
        return policy_of(f"{head}\n[{verdict}]\n{kind} = [{rule}]")

    return load


@pytest.mark.parametrize(
    ("pattern", "line", "expected"),
    [
        ("git reset ... --hard", "git reset --hard", "deny"),
        ("git reset ... --hard", "git -C a reset -q HEAD~1 --hard", "deny"),
        ("git reset ... --hard", "git reset --soft", "allow"),
        ("git reset ... --hard", 'git reset "$x"', "ask"),
        ("git reset ... --hard", 'git reset src/*.py "a/$x"', "allow"),
        ("git reset ... --hard", "git $x", "ask"),
        ("git push --force*|-f", "git push -v --force-with-lease", "deny"),
        ("git push *", "git push", "deny"),
        ("git push $", "git push origin", "allow"),
        ("git push $", "git push $x", "ask"),
        ("npm publish", "npm --silent run publish", "allow"),
        ("kubectl delete", "kubectl -n prod delete pod", "deny"),
        ("docker compose down", "docker compose -f a.yml down", "ask"),
        ("cargo publish", "cargo +nightly publish", "deny"),
        ("tool drop", "tool --url=x -v drop", "deny"),
        ("pip* install", "/opt/venv/bin/pip3.11 install x", "deny"),
        ("pip install", "python -m pip install x", "deny"),
        ("scripts/deploy.sh", "cd scripts && ./deploy.sh", "deny"),
        ("scripts/*", "./scripts/a", "deny"),
        ("scripts/*", "ls", "allow"),
        ("xargs", "ls | xargs ls", "deny"),
        ("echo 'a b' '*'", 'echo "a b" \\*', "deny"),
        ("echo 'a b' '*'", 'echo "a b" c', "allow"),
        ("go", "PATH=/usr/local/go ls", "allow"),
    ],
)
def test_a_run_denial_is_matched_widely(with_rule, pattern, line, expected):
    assert with_rule("deny", "run", pattern).decide([RunLine(line)]).verdict == expected


@pytest.mark.parametrize(
    ("pattern", "line", "expected"),
    [
        ("./gradlew test", "./a/../gradlew test", "allow"),
        ("./gradlew test", "gradlew test", "ask"),
        ("scripts/*", "scripts/../../bin/x", "ask"),
        ("make test", "make -f other test", "ask"),
        ("make test $", "make test $x", "ask"),
        ("npm run test:*", 'npm run "test:$x"', "allow"),
        ("npm run test:*", "npm run test:$x", "ask"),
        ("uv run pytest", "uv run pytest -q", "allow"),
        ("PATH=*", "PATH=bin:$PATH", "allow"),
        ("*", "anything at all", "allow"),
    ],
)
def test_a_run_allowance_is_matched_narrowly(with_rule, pattern, line, expected):
    assert with_rule("allow", "run", pattern).decide([RunLine(line)]).verdict == expected


def test_doubt_about_an_exception_never_loosens(with_rule):
    lines = ["git push -n", "git push", "git push $x"]
    denying = with_rule("deny", "run", "git push", ["git push -n"])
    assert [denying.decide([RunLine(x)]).verdict for x in lines] == ["allow", "deny", "deny"]
    allowing = with_rule("allow", "run", "git push", ["git push -n"])
    assert [allowing.decide([RunLine(x)]).verdict for x in lines] == ["ask", "allow", "ask"]


PATHS = [
    "a",
    "b/a",
    "a/b",
    "a/b/c",
    "x/a/b",
    "a/x/y/b",
    "k.key",
    "a/k.key",
    "a/b/k.key",
    "k.key/x",
    ".key",
    "a.tar.gz",
    ".env.local",
    "ab",
    "[a]",
    "1.c",
]


@pytest.mark.parametrize(
    "pattern",
    [
        r"a",
        r"/a",
        r"a/",
        r"a/b",
        r"/a/b/",
        r"a/*",
        r"a/**",
        r"**/a",
        r"**/a/b",
        r"a/**/b",
        r"**",
        r"*",
        r"*.key",
        r"/*.key",
        r"a/*.key",
        r"*.tar.gz",
        r".env*",
        r"?b",
        r"[ab]",
        r"[^a]",
        r"[!a]/a",
        r"\[a\]",
        r"[0-9].c",
        r"**/",
        r"a/**/",
        r"*.k*",
    ],
)
def test_a_path_pattern_matches_what_git_would_ignore(with_rule, tmp_path, pattern):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text(pattern)
    command = ["git", "check-ignore", "--no-index", *PATHS]
    ignored = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.split()
    assert ignored
    assert list(filter(with_rule("deny", "read", pattern).hides, PATHS)) == ignored


def test_paths_that_tighten_match_in_any_case_and_unicode_form(with_rule):
    policy = with_rule("deny", "read", "Clés/*.key", ["Clés/test.key"])
    assert policy.hides("CLE\u0301S/a.KEY")
    assert policy.hides("Clés/TEST.key")
    assert not policy.hides("Clés/test.key")
    assert policy.decide([ReadPath("/workspace/a/../clés//b.key")]).verdict == "deny"


def test_paths_that_loosen_match_only_as_written(with_rule):
    policy = with_rule("allow", "write", "./src/", ["*.lock"])
    paths = ["src/a", "SRC/a", "src/a.LOCK", "lib/src/a"]
    found = [policy.decide([WritePath(f"/workspace/{path}")]).verdict for path in paths]
    assert found == ["allow", "ask", "ask", "ask"]


def test_a_pattern_full_of_stars_does_not_hang(with_rule):
    policy = with_rule("deny", "read", "**/".join(["*a" * 20 + "/"] * 20) + "*b")
    assert not policy.hides("/".join(["a" * 100] * 40))


@pytest.mark.parametrize(
    ("pattern", "host", "port", "matches"),
    [
        ("Example.COM.", "eXample.com", 80, True),
        ("example.com", "example.com.", 443, True),
        ("example.com", "a.example.com", 443, False),
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "badexample.com", 443, False),
        ("example.com:443", "example.com", 444, False),
        ("*:22", "example.com", 22, True),
        ("bücher.example", "xn--bcher-kva.example", 443, True),
        ("192.0.2.1", "0xc0.0.513", 80, True),
        ("192.0.2.1", "::ffff:192.0.2.1", 80, True),
        ("[2001:DB8::1]:80", "2001:db8:0::1", 80, True),
        ("2001:db8::1", "[2001:db8::1]", 80, True),
    ],
)
def test_a_host_matches_in_any_spelling(with_rule, pattern, host, port, matches):
    decision = with_rule("allow", "net", pattern).decide([Connect(host, port)])
    assert decision.verdict == ("allow" if matches else "ask")


@pytest.mark.parametrize(
    "host", ["", "a b", "x/.example.com", "x\0.example.com", "a..b", "a\n", "\ud800", "a" * 300]
)
def test_what_is_not_a_host_is_denied(with_rule, host):
    assert with_rule("allow", "net", "*").decide([Connect(host, 443)]).verdict == "deny"


def test_tool_patterns_take_stars_and_choices(with_rule):
    policy = with_rule("allow", "tool", "docs_*|search")
    found = [policy.decide([UseTool(name)]).verdict for name in ("docs_a", "search", "searches")]
    assert found == ["allow", "allow", "ask"]


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        *[("run", each) for each in ["", "curl | sh", "a && b", "echo 'a", "... -f", "a|"]],
        *[("read", each) for each in ["!a", "#a", "~/.ssh", "../a", "/workspace/a", "a\\b", "."]],
        ("write", "*.{pem,key}"),
        *[("net", each) for each in ["https://a.com", "a.com/x", "a*.com", "a:0", "10.0.0.0/8"]],
    ],
)
def test_a_pattern_that_would_never_match_is_refused(with_rule, kind, pattern):
    with pytest.raises(DshdError, match=r"chosen\.toml:5: "):
        with_rule("deny", kind, pattern)
