import random
from math import comb

import pytest

from dshd.evaluation import intervals
from dshd.evaluation.comparison import compare, findings, score_table, summary_table
from dshd.evaluation.page import html_page
from dshd.evaluation.results import TaskResult
from dshd.presentation.masking import Masker

OUTCOMES = {"+": "pass", "-": "fail", "?": "error"}


def runs(why="", **tasks):
    return [
        TaskResult(task=task, outcome=OUTCOMES[sign], why=why, steps=1 if sign == "?" else 8)
        for task, signs in tasks.items()
        for sign in signs
    ]


def test_single_runs_give_the_textbook_intervals():
    rate = intervals.pass_rate([1] * 8 + [0] * 2)  # 10/14 ± 1.96 √(10/14 · 4/14 / 14)
    assert [figure for _, figure in rate] == pytest.approx([0.8, 0.4776, 0.9509], abs=1e-4)
    gain = intervals.difference([1] * 26 + [-1] * 4 + [0] * 18)  # 22/50 ± 1.96 √(32 - 22²/50) / 50
    assert [figure for _, figure in gain] == pytest.approx([22 / 48, 0.2548, 0.6252], abs=1e-4)


@pytest.mark.parametrize("tasks", [3, 5, 10, 20])
def test_an_interval_holds_the_true_difference_even_on_a_small_suite(tasks):
    suites = {
        (won, lost): intervals.difference([1] * won + [-1] * lost + [0] * (tasks - won - lost))
        for won in range(tasks + 1)
        for lost in range(tasks + 1 - won)
    }
    for win, loss in [(w / 10, n / 10) for w in range(7) for n in range(min(w, 7 - w) + 1)]:
        held = sum(
            comb(tasks, won)
            * comb(tasks - won, lost)
            * win**won
            * loss**lost
            * (1 - win - loss) ** (tasks - won - lost)
            for (won, lost), gain in suites.items()
            if gain.low <= win - loss <= gain.high
        )
        assert held >= 0.92, (win, loss)


@pytest.mark.parametrize(
    ("tasks", "said"), [(3, "These runs do not show whether new"), (9, "new does worse than old.")]
)
def test_a_difference_is_claimed_only_if_its_interval_shows_it(tasks, said):
    names = "abcdefghi"[:tasks]
    old, new = (runs(**dict.fromkeys(names, sign * 5)) for sign in "+-")
    [finding] = findings(compare({"old": old, "new": new}))
    assert finding.startswith(said)


@pytest.mark.parametrize(("tasks", "repeats"), [(5, 1), (8, 10), (40, 3)])
def test_an_interval_holds_the_true_rate_however_alike_a_tasks_runs_are(tasks, repeats):
    chance, held = random.Random(0), 0
    for _ in range(400):
        odds = [chance.betavariate(0.6, 0.2) for _ in range(tasks)]  # most always or never pass
        rate = intervals.pass_rate(
            [sum(chance.random() < p for _ in range(repeats)) / repeats for p in odds]
        )
        held += rate.low <= 0.75 <= rate.high
    assert held >= 0.93 * 400


def test_runs_that_were_not_judged_count_for_nobody():
    comparison = compare({"old": runs(a="+-", b="--", c="??"), "new": runs(a="+?", b="+-", c="--")})
    old, new = comparison.entrants
    assert (old.rate.value, old.against_first) == (0.25, None)
    assert (new.rate.value, new.against_first.value) == (0.5, 0.5)
    shown = {task: " ".join(map(str, row)) for task, row in score_table(comparison).items()}
    assert shown == {"a": "1/2 1/1", "b": "0/2 1/2", "c": "- 0/2"}
    assert "different tasks" in [*findings(comparison)][-1]
    assert set(summary_table(comparison)) > {
        ("Tasks judged", "2 of 3", "3 of 3"),
        ("Runs not judged", "2", "1"),
        ("Steps a run", "8.0", "8.0"),
    }


def test_names_and_reasons_stay_text_on_the_page_and_keys_stay_out():
    odd, key = "<img src=x onerror=alert(1)>", "k3y-0f-the-user"
    comparison = compare({odd: runs(f"{odd} {key}", **{odd: "-"})})
    page = html_page(odd, comparison, Masker({"SOME_API_KEY": key}))
    assert "<img" not in page
    assert key not in page
    assert page.count("&lt;img") == 9
