"""Hands a task to dshd from Python, follows it, and lands the work if the turn went well.

Run it in a project: python client.py "fix the free-shipping boundary"
"""

import sys

from dshd.client import Client
from dshd.wire.errors import DshdError
from dshd.wire.events import Event
from dshd.wire.events.loop import ToolCall
from dshd.wire.events.policy import ApprovalAsked
from dshd.wire.options import Options


def main(task: str) -> int:
    client = Client()  # this folder and this environment; the daemon starts on demand
    accepted = client.send(task, options=Options(apply="never", ask="wait"))

    # `!r` throughout, so that nothing a model wrote reaches the terminal as escape codes.
    for item in client.turn_events(accepted):
        match item:
            case Event(data=ToolCall(name=name, arguments=arguments)):
                print(f"call {name!r}: {arguments!r}")
            case Event(data=ApprovalAsked(id=ask, subject=subject)):
                print(f"denying {subject!r}")
                client.answer(ask, approve=False, why="Find a way that needs no approval.")

    report = client.report(accepted.session)
    print(f"{report.reason}, {report.verdict}: {report.text!r}")
    if report.exit_code:
        return report.exit_code

    applied = client.apply(accepted.session)
    for change in applied.changes:
        print(f"{change.status} {change.path!r}")
    return 4 if applied.conflicts or applied.kept else 0


if __name__ == "__main__":
    try:
        sys.exit(main(" ".join(sys.argv[1:])))
    except DshdError as error:
        sys.exit(f"{error.cause} {error.cure}")
