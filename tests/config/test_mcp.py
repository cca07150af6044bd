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
        "from-the-env",
        "in-the-query",
        "in-the-url",
        "written-out",
    }
    assert found["web"].filled_in(env).headers["Authorization"] == "Bearer from-the-env"
    assert found["local"].secrets(env) == ["hunter%22two", 'hunter\\"two', 'hunter"two']
