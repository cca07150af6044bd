import json
import re
from types import SimpleNamespace

from dshd.web.export import export_html
from dshd.wire.api import Review, SessionInfo
from dshd.wire.events import Event
from dshd.wire.events.evidence import Evidence, Suspicion
from dshd.wire.events.policy import PolicyDecision, Ruling
from dshd.wire.events.verify import Judged


def shared_words(*facts):
    """What the shared file says of each fact."""
    counts = dict.fromkeys(("created", "updated", "turns", "turn_seq"), 0)
    info = SessionInfo(id="a", project="/p", subfolder="", title="", status="idle", **counts)
    daemon = SimpleNamespace(
        env={},
        call=lambda _, path: (Review() if path.endswith("/review") else info).model_dump(),
        stream=lambda *_: [("", Event(n, 0, fact).to_json()) for n, fact in enumerate(facts)],
    )
    log = re.search('id="log">(.*?)</script>', export_html(daemon, "a")[0].decode())[1]
    return [[text for text, _ in e["words"]["lines"]] for e in json.loads(log)["events"]]


def test_a_suspect_line_is_shared_with_its_place_and_a_rule_without():
    found = Suspicion(kind="always-equal", path="fee.py", line=7, text="x", why="It cheats.")
    evidence = Evidence(suspicions=(found,))
    rule = Ruling(kind="run", target="rm", verdict="deny", rule="rm", file="/me/p.toml", line=2)
    verdict, denial = shared_words(
        Judged(verdict="suspect", why="", baseline="", tree="", evidence=evidence),
        PolicyDecision(verdict="deny", rulings=(rule,), policy=""),
    )
    assert "  fee.py:7: It cheats." in verdict
    assert denial[1] == "  run `rm`: deny by the rule `rm`"
