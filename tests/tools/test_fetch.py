import gzip

import pytest

from dshd.llm.scripted import Reply
from dshd.tools.guest.markup import as_markdown
from dshd.wire.errors import DshdError
from dshd.wire.events.loop import ToolResult
from dshd.wire.events.net import NetConnect
from dshd.wire.events.policy import ApprovalAsked
from tests.support.servers import FakeResolver, Site, serving
from tests.support.tools import call, pdf

HTML = """<title>T</title><nav>Menu</nav><h1>Café</h1><script>code()</script>
<p>See <a href="next">a_b</a>.</p><pre>if x:\n    y</pre>"""
PAGES = {
    "/docs/page": ({"Content-Type": "text/html; charset=latin-1"}, HTML.encode("latin-1")),
    "/long": ({"Content-Encoding": "gzip"}, gzip.compress(b"line\n" * 2000 + b"x" * 2001)),
    "/paper": ({"Content-Type": "application/pdf"}, pdf("Abstract")),
    "/moved": ({"Location": "/docs/page"}, b""),
    "/away": ({"Location": "http://other.test/"}, b""),
}


class Pages(Site):
    def do_GET(self):  # noqa: N802
        self.server.seen.append(self.path)
        headers, body = PAGES.get(self.path, ({}, b""))
        self.send_response(302 if "Location" in headers else 200 if headers else 404)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def site(monkeypatch, harness):
    FakeResolver(monkeypatch)["site.test"] = ["127.0.0.1"]
    harness.env["no_proxy"] = harness.env["NO_PROXY"] = "*"
    with serving(Pages) as server:
        server.url = f"http://site.test:{server.port}"
        yield server


def fetch(url, **more):
    return Reply(calls=[("fetch", {"url": url, **more})])


async def test_pages_are_shown_as_text_under_the_net_rules(harness, site):
    names = "moved", "long", "paper", "none", "away"
    steps = [fetch(f"{site.url}/{name}") for name in names]
    harness.model.script = [*steps, fetch(f"{site.url}/long", offset=2001)]
    await harness.run(allow_net=[f"site.test:{site.port}"], ask="deny")
    page, long, paper, none, away, rest = (each.content for each in harness.logged(ToolResult))
    assert page.startswith(f"[{site.url}/docs/page, saved as /tmp/")
    assert [line.partition("\t")[2] for line in page.splitlines()[1:]] == [
        *("# Café", "", f"See [a_b]({site.url}/docs/next).", "", "```", "if x:", "    y", "```")
    ]
    assert long.endswith("offset=2001.]")
    assert rest.endswith(f"2001\t{'x' * 2000}\n2002\tx\n")
    assert site.seen.count("/long") == 1
    assert paper.endswith("[Page 1 of 1]\nAbstract\n")
    assert "answered 404" in none
    assert "--allow-net other.test:80" in away
    assert {each.host for each in harness.logged(NetConnect)} == {"site.test"}


async def test_a_new_host_takes_one_approval(harness, site):
    harness.model.script = [fetch(f"{site.url}/moved")]
    await harness.send("go", ask="wait", allow_net=[f"127.0.0.1:{site.port}"])
    await harness.answer(approve=True)
    await harness.idle()
    assert [ask.kind for ask in harness.logged(ApprovalAsked)] == ["net"]
    assert "# Café" in harness.logged(ToolResult)[0].content


@pytest.mark.parametrize("url", ["file:///etc/passwd", "data:text/html,x", "http://", "http://["])
async def test_only_the_web_is_fetched(url):
    with pytest.raises(DshdError, match="not an http or https URL"):
        await call(None, "fetch", url=url)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>a" * 600, "\n\n".join("a" * 600)),
        ("<font>a" * 600, "a" * 600),
        (
            "<ol start=3><li>a<ul><li>b<li>c</ul><li><p>d<li>e</ol>",
            "3. a\n   * b\n   * c\n4. d\n5. e",
        ),
        ("<table><tr><th>a<th>b<tr><td>1<td>2</table>", "| a | b |\n| --- | --- |\n| 1 | 2 |"),
    ],
    ids=["paragraphs", "fonts", "lists", "table"],
)
def test_end_tags_may_be_left_out(html, text):
    assert as_markdown(html.encode(), "utf-8", "https://a.test/") == f"{text}\n"
