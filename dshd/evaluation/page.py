"""A comparison as one HTML page, which has no script and loads nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape

from dshd.evaluation.comparison import (
    METHOD,
    Comparison,
    Entrant,
    Row,
    Score,
    findings,
    score_table,
    show_rate,
    summary_table,
)
from dshd.presentation.masking import Masker
from dshd.presentation.text import count, one_line, visible

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.1rem; margin-top: 2rem }
section { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .5rem; text-align: left; border-bottom: 1px solid #8884 }
td:has(.scale) { width: 55% }
.scale { position: relative; height: 1rem; min-width: 6rem; background: #8882 }
.scale * { position: absolute; height: 100%; background: #3b82f6 }
.interval { opacity: .35 } .rate { width: 4px; margin-left: -2px }
.all { background: #22c55e33 } .some { background: #eab30833 } .none { background: #ef444433 }
small { opacity: .75 } p { overflow-wrap: break-word }
"""
_WIDTH = 300


def html_page(suite: str, comparison: Comparison, masker: Masker) -> str:
    title = _text(f"Evaluation of {suite}")
    entrants, scores = comparison.entrants, score_table(comparison)
    names = [entrant.name for entrant in entrants]
    rates = (_cells([each.name, show_rate(each.rate)]) + _scale(each) for each in entrants)
    tasks = (_cells([task]) + "".join(map(_shaded, row)) for task, row in scores.items())
    heading, *summary = summary_table(comparison)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>{_STYLE}</style>
<h1>{title}</h1>
{"".join(f"<p>{_text(sentence)}</p>" for sentence in findings(comparison))}
{_table(("", "Pass rate", "From 0 to 100%"), rates)}
<p><small>{_text(METHOD)}</small></p>
<h2>In all</h2>{_table(heading, map(_cells, summary))}
<h2>Runs passed, on {count(len(scores), "task")}</h2>{_table(("Task", *names), tasks)}
{_not_passed(entrants, masker)}
"""


def _not_passed(entrants: Sequence[Entrant], masker: Masker) -> str:
    alike = Counter(
        (run.task, entrant.name, run.outcome, one_line(masker.mask(run.why), _WIDTH))
        for entrant in entrants
        for run in entrant.results.tasks
        if run.outcome != "pass"
    )
    rows = [_cells([*run[:2], str(times), *run[2:]]) for run, times in sorted(alike.items())]
    table = _table(("Task", "By", "Runs", "Outcome", "Why"), rows)
    return f"<h2>Runs that did not pass</h2>{table}" if rows else ""


def _scale(entrant: Entrant) -> str:
    if not (rate := entrant.rate):
        return "<td>No run was judged."
    interval = f"left: {rate.low:.1%}; width: {rate.high - rate.low:.1%}"
    return (
        f'<td><div class="scale"><div class="interval" style="{interval}"></div>'
        f'<div class="rate" style="left: {rate.value:.1%}"></div></div>'
    )


def _shaded(score: Score) -> str:
    share = "none" if not score.passed else "all" if score.passed == score.judged else "some"
    return f'<td class="{share}">{score}' if score.judged else f"<td>{score}"


def _table(heading: Row, rows: Iterable[str]) -> str:
    lines = "".join(f"<tr>{cells}" for cells in (_cells(heading, "th"), *rows))
    return f"<section><table>{lines}</table></section>"


def _cells(texts: Iterable[str], tag: str = "td") -> str:
    return "".join(f"<{tag}>{_text(text)}" for text in texts)


def _text(text: str) -> str:
    return escape(visible(text))
