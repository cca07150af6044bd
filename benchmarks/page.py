"""How long the page takes to open a 5,000-step session, beside a 50-step one, and a long diff.

Each time is from following a link to the frame that shows the session's end, in a new tab of
headless Chromium. The logs are written directly, and the daemon has opened neither session.
"""

import json
import shutil
import statistics
import subprocess
from contextlib import closing

import anyio
from playwright.sync_api import BrowserContext, sync_playwright
from rig import DSHD, open_rig

from dshd.config.paths import Home
from dshd.log.session import SessionLog
from dshd.log.store import Store
from dshd.wire.chunks import TextDelta
from dshd.wire.events import loop, policy, session
from dshd.wire.messages import Call
from dshd.wire.options import Options

SIZES = (50, 5000)
ROUNDS = 9
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
SAID = "That is not the cause, so I will run the next group of tests."
OUTPUT = "".join(f"tests/test_orders.py::test_case_{n} PASSED\n" for n in range(40))
DIFF_LINES = 100_000
WHEN_DRAWN = """(selector) => new Promise(function look(done) {
    requestAnimationFrame(() => document.querySelector(selector)
        ? setTimeout(() => done(performance.now())) : look(done));
})"""


def append_step(log: SessionLog, step: int) -> None:
    at = {"turn": 1, "step": step}
    call = Call(id=f"c{step}", name="bash", arguments=json.dumps({"command": f"pytest -k {step}"}))
    log.append(loop.StepStart(**at))
    log.append(loop.RequestStart(**at, attempt=1, digest="0" * 64))
    words = SAID.split()
    chunks = [log.append(loop.AssistantChunk(**at, chunks=(TextDelta(text=w),))) for w in words]
    reply = loop.AssistantMessage(**at, text=SAID, calls=(call,))
    log.append(reply, [chunk.seq for chunk in chunks])
    made = log.append(loop.ToolCall(**at, call_id=call.id, name="bash", arguments=call.arguments))
    log.append(policy.PolicyDecision(verdict="allow", rulings=(), policy=""), [made.seq])
    log.append(loop.ToolResult(**at, call_id=call.id, content=OUTPUT, duration_ms=9), [made.seq])
    log.append(loop.StepEnd(**at))


async def write_logs(home: Home) -> None:
    with closing(Store(home.database)) as store:
        for steps in SIZES:
            log = SessionLog(store, f"{steps:012}")
            log.append(session.SessionStart(project=str(home.state)))
            log.append(loop.TurnStart(turn=1, options=Options()))
            for step in range(1, steps + 1):
                append_step(log, step)
            log.append(loop.TurnEnd(turn=1, reason=loop.EndReason(kind="completed")))
            await log.sync()


def time_to_open(context: BrowserContext, address: str) -> float:
    with context.new_page() as page:
        page.goto(address, wait_until="commit")
        return page.evaluate(WHEN_DRAWN, ".ending")


def time_to_review(context: BrowserContext, address: str) -> float:
    """A long file is folded, so this includes a click on it."""
    with context.new_page() as page:
        page.goto(address, wait_until="commit")
        page.evaluate(WHEN_DRAWN, ".file summary")
        page.evaluate('document.querySelector(".file summary").click()')
        return page.evaluate(WHEN_DRAWN, ".row")


def measure(link: str, long_diff: str) -> tuple[dict[int, float], float]:
    origin = link.partition("#")[0]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        context = browser.new_context()
        with context.new_page() as page:
            page.goto(link)
            page.wait_for_selector("#sessions a")
        rounds = [
            [time_to_open(context, f"{origin}#{steps:012}") for steps in SIZES]
            for _ in range(ROUNDS)
        ]
        review = statistics.median(
            time_to_review(context, f"{origin}#{long_diff}") for _ in range(3)
        )
    medians = map(statistics.median, zip(*rounds, strict=True))
    return dict(zip(SIZES, medians, strict=True)), review


def main() -> None:
    with open_rig() as rig:
        anyio.run(write_logs, rig.home)
        rig.run(DSHD, "exec", "--apply", "never", f"seq -f 'line %g' {DIFF_LINES} > long")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([DSHD, "ui", "--no-open"], env=rig.env, **pipes) as ui:
            try:
                times, review = measure(ui.stdout.readline().strip(), rig.client().session().id)
            finally:
                ui.terminate()
    for steps, milliseconds in times.items():
        print(f"{steps:>5,} steps: {milliseconds:.0f} ms (median of {ROUNDS})")
    print(f"ratio: {times[SIZES[1]] / times[SIZES[0]]:.2f} (the goal is at most 3)")
    print(f"the first rows of a {DIFF_LINES:,}-line diff: {review:.0f} ms (median of 3)")


if __name__ == "__main__":
    main()
