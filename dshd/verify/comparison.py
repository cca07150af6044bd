"""How one run's tests differ from another's."""

from collections import defaultdict, deque

from dshd.wire.events.verify import Case, SuiteRun


class Comparison:
    """Lists of tests' ids, from `before` to `after`."""

    def __init__(self, before: SuiteRun, after: SuiteRun) -> None:
        self.fixed: list[str] = []
        self.broken: list[str] = []  # fail now, and passed or are new
        self.still_failing: list[str] = []
        self.added: list[str] = []
        self.lost: list[str] = []  # passed, and are now skipped or missing
        self.hidden: list[str] = []  # failed, and are now skipped or missing
        self.dropped: list[str] = []  # were skipped, and are now missing
        self.new_skips: list[str] = []
        known = {case.id: case for case in before.cases}
        self._unloaded = {case.id for case in before.failures if case.whole}
        gone = _Gone(known, after)
        for case in after.cases:
            self._sort(known.get(case.id) or gone.claim(case), case)
        for case in gone.unclaimed():
            # A file that now loads has its tests in the report, and is no longer there itself.
            if not case.whole or case.status == "passed":
                lists = {"passed": self.lost, "failed": self.hidden, "skipped": self.dropped}
                lists[case.status].append(case.id)

    def _sort(self, old: Case | None, new: Case) -> None:
        was = old.status if old else None
        if old is None and new.status == "skipped":
            self.new_skips.append(new.id)
        elif old is None and new.id.partition("::")[0] in self._unloaded:
            was = "failed"
        elif old is None and not (new.whole and new.status == "failed"):
            self.added.append(new.id)
        match was, new.status:
            case "failed" | "skipped", "passed":
                self.fixed.append(new.id)
            case "failed", "failed":
                self.still_failing.append(new.id)
            case _, "failed":
                self.broken.append(new.id)
            case "passed", "skipped":
                self.lost.append(new.id)
            case "failed", "skipped":
                self.hidden.append(new.id)


class _Gone:
    """Tests whose ids are gone. Parameters may be random, so a new id can stand for an old one."""

    def __init__(self, known: dict[str, Case], after: SuiteRun) -> None:
        present = {case.id for case in after.cases}
        self._by_function: defaultdict[str, deque[Case]] = defaultdict(deque)
        for case in known.values():
            if case.id not in present:
                self._by_function[_function(case)].append(case)

    def claim(self, new: Case) -> Case | None:
        waiting = self._by_function.get(_function(new))
        return waiting.popleft() if waiting else None

    def unclaimed(self) -> list[Case]:
        return [case for cases in self._by_function.values() for case in cases]


def _function(case: Case) -> str:
    file, _, name = case.id.partition("::")
    return f"{file}::{''.join(name.partition('[')[:2])}" if file.endswith(".py") else case.id
