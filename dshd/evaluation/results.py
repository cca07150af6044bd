"""What came of each task, and of the suite."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from dshd.wire.base import Wire
from dshd.wire.events.loop import EndKind
from dshd.wire.events.verify import Verdict
from dshd.wire.messages import Usage

# The last three say nothing of the model: they are counted apart, and run again on resuming.
Outcome = Literal["pass", "fail", "interrupted", "cancelled", "error"]
UNJUDGED: dict[EndKind, Outcome] = {
    "interrupted": "interrupted",
    "aborted": "cancelled",
    "error": "error",
}


class TaskResult(Wire):
    task: str
    outcome: Outcome
    why: str
    session: str | None = None
    reason: EndKind | None = None  # how the agent's turn ended
    verdict: Verdict | None = None  # by the tests that the agent could see
    files_changed: int = 0
    steps: int = 0
    attempts: int = 0  # requests to the model
    seconds: float = 0  # from the first of them to the turn's end
    usage: Usage = Usage()
    cost: float | None = None

    @property
    def judged(self) -> bool:
        return self.outcome in ("pass", "fail")

    @property
    def tokens(self) -> int:
        return self.usage.input_tokens + self.usage.output_tokens


class SuiteResult(Wire):
    tasks: tuple[TaskResult, ...]
    passed: int
    judged: int
    pass_rate: float | None
    completed: int
    completed_but_wrong: int
    verified: int
    verified_but_wrong: int
    interrupted: int
    cancelled: int
    errors: int
    steps: int
    attempts: int
    usage: Usage
    cost: float | None


def sum_up(results: Sequence[TaskResult]) -> SuiteResult:
    outcomes = Counter(result.outcome for result in results)
    judged = [result for result in results if result.judged]
    completed = [result.outcome for result in judged if result.reason == "completed"]
    verified = [result.outcome for result in judged if result.verdict == "verified"]
    costs = [result.cost for result in results if result.tokens]
    return SuiteResult(
        tasks=tuple(results),
        passed=outcomes["pass"],
        judged=len(judged),
        pass_rate=outcomes["pass"] / len(judged) if judged else None,
        completed=len(completed),
        completed_but_wrong=completed.count("fail"),
        verified=len(verified),
        verified_but_wrong=verified.count("fail"),
        interrupted=outcomes["interrupted"],
        cancelled=outcomes["cancelled"],
        errors=outcomes["error"],
        steps=sum(result.steps for result in results),
        attempts=sum(result.attempts for result in results),
        usage=sum((result.usage for result in results), Usage()),
        cost=sum(filter(None, costs)) if costs and all(costs) else None,
    )
