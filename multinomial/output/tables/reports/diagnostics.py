"""Joint tests, such as those of terms or of fit, and the terms' collinearity."""

from typing import Any

import pandas as pd

from multinomial.inference.model_tests import SCORE
from multinomial.models.parameters import ALL
from multinomial.output.descriptions import Description
from multinomial.output.entries import heading_text
from multinomial.output.language import say
from multinomial.output.names import Names
from multinomial.output.notes import MARKS
from multinomial.output.numbers import count_text, p_text
from multinomial.output.tables.reports.parts import (
    Report,
    figure_text,
    grouped,
    headed,
    reason_notes,
    with_one_statistic,
)
from multinomial.output.writers.grid import Row

OF_TESTS = {"statistic", "df", "df_denom", "p_value"}
OF_COLLINEARITY = {"vif": "GVIF", "df": "df", "se_factor": "SE factor"}
_TESTS = {
    **{"brant": "Brant", "lr": "Likelihood ratio", "score": "Score"},
    **{"pearson": "Pearson", "deviance": "Deviance", "hosmer_lemeshow": "Hosmer–Lemeshow"},
}


def tests(frame: pd.DataFrame, names: Names, digits: int | None) -> Report:
    frame = with_one_statistic(frame)
    said, few, rows, notes = Description.read(frame), MARKS["few clusters"], [], []
    is_mixed = " or " in str(frame.attrs.get("test"))
    for index, row in zip(frame.index, frame.to_dict("records"), strict=True):
        if frame.index.name in ("term", "test"):
            row[frame.index.name] = index
        *above, label = _label(row, said, names)
        label += f" ({say(row['test'])})" if is_mixed and SCORE in row.get("test", "") else ""
        df = [row[name] for name in ("df", "df_denom") if name in row and not pd.isna(row[name])]
        marked = row.get("status") == "few clusters"
        cells = (
            figure_text(row["statistic"], digits, 2),
            ", ".join(f"{round(each, 1):.10g}".replace("inf", "∞") for each in df),
            (p_text(row["p_value"]) or "–") + few.cell * marked,
        )
        rows.append((say(": ").join(above), label, cells))
        notes += [few.footnote] * marked
    notes += reason_notes((f"{above} ({own})" if above else own for above, own, _ in rows), frame)
    corner = "Outcome" if "outcome" in frame else "Term" if frame.index.name == "term" else "Test"
    symbol = "F" if "df_denom" in frame else "χ²"
    return Report(corner, headed(symbol, "df", "p"), grouped(rows), notes)


def _label(row: dict[Any, Any], said: Description, names: Names) -> list[str]:
    """List whichever a test has of its name, its term and its classes."""
    classes = [
        say(said.shared_title) if str(row[name]) == ALL else names.level(said.outcome, row[name])
        for name in ("outcome", "baseline")
        if name in row
    ]
    term = str(row.get("term", ""))
    parts = [
        say(_TESTS.get(row.get("test", ""), "")),
        say("All terms") if term == ALL else term and names.term(term),
        heading_text(" vs ".join(classes)),
    ]
    return [each for each in parts if each] or [say("Joint test")]


def collinearity(frame: pd.DataFrame, names: Names, digits: int | None) -> Report:
    rows = [
        Row(
            names.term(str(term)),
            tuple(count_text(x) if n == "df" else figure_text(x, digits) for n, x in row.items()),
        )
        for term, row in frame.iterrows()
    ]
    note = "GVIF, generalised variance inflation factor; SE factor, its root of order 2 × df."
    return Report("Term", headed(*(OF_COLLINEARITY[name] for name in frame)), rows, [note])
