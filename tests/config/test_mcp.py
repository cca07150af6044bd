from pathlib import Path

import pytest

from dshd.config.settings import UserConfig
from dshd.config.toml import BadFile, parse_toml


def servers(text):
    return parse_toml(text.encode(), UserConfig, Path("config.toml")).mcp


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("[mcp.a]", "either `command` or `url`"),
        ('[mcp.a]\ncommand = "x"\nurl = "https://a.example"', "either `command` or `url`"),
        ('[mcp.a]\nurl = "a.example"', "with https://"),
        ('[mcp.a]\nurl = "https://a.example"\nhost = true', "go with `command`"),
        ('[mcp.a]\ncommand = "x"\nheaders.A = "b"', "goes with `url`"),
        ('[mcp.a]\ncomand = "x"', "Did you mean `command`?"),
        ('[mcp.a__b]\ncommand = "x"', "joined by single"),
        ('[mcp."a b"]\ncommand = "x"', "joined by single"),
        ('[mcp.a]\ncommand = "x"\nenv.GITHUB_TOKEN = "abcdefgh"', "`host = true`"),
        ('[mcp.a]\ncommand = "x"\nenv.PLAIN = "${ANYTHING}"', "`host = true`"),
        ('[mcp.a]\ncommand = "x"\nargs = ["postgres://me:abcdefgh@db/"]', "`host = true`"),
        ('[mcp.a]\ncommand = "x"\nargs = ["--api-key", "abcdefgh"]', "`host = true`"),
        ('[mcp.a]\ncommand = "x"\nargs = ["--token=abcdefgh"]', "`host = true`"),
    ],
)
def test_a_server_that_cannot_work_or_would_leak_is_refused_with_the_cure(text, cure):
    with pytest.raises(BadFile, match=r"config\.toml:\d") as refusal:
        servers(text)
    assert cure in str(refusal.value)
    assert "abcdefgh" not in str(refusal.value)


def test_secrets_are_what_is_filled_in_or_written_where_secrets_go():
    found = servers("""
        [mcp.web]
        url = "https://me:in-the-url@a.example/mcp?key=in-the-query"
        headers = { Authorization = "Bearer ${TOKEN}", X-Key = "written-out" }
        [mcp.local]
        command = "${HOME}/bin/server"
        env = { LOG_LEVEL = "verbose", DB_PASSWORD = 'hunter"two' }
        host = true
    """)
    env = {"TOKEN": "from-the-env\r\n", "HOME": "/home/someone"}
    assert {*found["web"].secrets(env)} == {
        "bWU6aW4tdGhlLXVybA",
        "from-the-env",
        "in-the-query",
        "in-the-url",
        "written-out",
    }
    assert found["web"].filled_in(env).headers["Authorization"] == "Bearer from-the-env"
    spellings = ["hunter&quot;two", "hunter%22two", 'hunter\\"two', 'hunter"two']
    assert found["local"].secrets(env) == spellings


@pytest.mark.parametrize("place", ['url = "{}"', 'command = "x"\nhost = true\nargs = ["--to={}"]'])
@pytest.mark.parametrize(
    ("url", "secrets"),
    [
        ("https://a.example/api/v1/streamable-http/", set()),
        ("https://a.example/s/k3yk3yk3y/mcp", {"k3yk3yk3y"}),
        ("HTTP://a.example:8080/QwErTyUiOpAsDfGh", {"QwErTyUiOpAsDfGh"}),
        ("https://a.example/mcp?open%2Bsesame", {"open%2Bsesame", "open%2bsesame", "open+sesame"}),
        ("https://a-token@a.example/mcp", {"a-token", "YS10b2tlbjo"}),
    ],
)
def test_a_key_is_a_secret_wherever_in_a_url_it_stands(place, url, secrets):
    found = servers("[mcp.a]\n" + place.format(url))["a"].secrets({})
    assert {each for each in found if "%25" not in each} == secrets


def test_a_server_in_the_sandbox_may_be_given_a_url_and_has_nothing_hidden():
    server = servers('[mcp.a]\ncommand = "x"\nargs = ["https://a.example/2025-06-18?q=searched"]')
    assert server["a"].secrets({}) == []


def test_variables_are_filled_in_as_other_clients_write_them():
    args = '["${A:-plain-default}", "${B:-x}", "${env:B}"]'
    server = servers(f'[mcp.a]\ncommand = "x"\nhost = true\nargs = {args}')["a"]
    assert server.filled_in({"B": "hidden"}).args == ("plain-default", "hidden", "hidden")
    assert server.secrets({"B": "hidden"}) == ["hidden"]
