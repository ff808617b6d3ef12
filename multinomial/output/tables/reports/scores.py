"""Scores of predictions: an evaluation, its optimism, and the counts of right and wrong."""

import pandas as pd

from multinomial.output.descriptions import Description
from multinomial.output.entries import heading_text
from multinomial.output.language import say
from multinomial.output.names import Names
from multinomial.output.numbers import count_text, interval_name
from multinomial.output.tables.reports.parts import (
    Report,
    figure_text,
    grouped,
    headed,
    reason_notes,
)
from multinomial.output.writers.grid import Row
from multinomial.text import one_line

_SCORES = {
    "auc": "AUC (Hand and Till)",
    "pdi": "Polytomous discrimination index",
    "brier": "Brier score",
    "log_loss": "Log-loss",
    "accuracy": "Accuracy",
    "calibration_slope": "Calibration slope",
    "auc_pair": "AUC of a pair",
    "auc_class": "AUC against the rest",
    "class_intercept": "Calibration intercept by class",
    "class_slope": "Calibration slope by class",
    "oe_ratio": "Observed over expected",
}
_COLUMNS = {
    **{name: name.capitalize() for name in "apparent optimism corrected precision recall".split()},
    **{"f1": "F1", "support": "n"},
}


def has_scores(frame: pd.DataFrame) -> bool:
    named = "term" in frame and frame["term"].isin(list(_SCORES)).all()
    # A predictor may have a score's name, but its frame says what it measures.
    return named and ("versus" in frame or not {"p_value", "measure"} & {*frame})


def has_plain_scores(frame: pd.DataFrame) -> bool:
    return {*frame} <= _COLUMNS.keys()


def _name(term: str) -> str:
    return say(_SCORES[term]) if term in _SCORES else one_line(term)


def _legend(terms: pd.Index | pd.Series, intervals: bool = False) -> list[str]:
    has_auc = any(str(each).startswith("auc") for each in terms)
    parts = ["AUC, area under the ROC curve"] * has_auc + ["CI, confidence interval"] * intervals
    return [say("; ").join(map(say, parts)) + say(".")] if parts else []


def scores(frame: pd.DataFrame, names: Names, digits: int | None) -> Report:
    said, has_intervals = Description.read(frame), {"conf_low", "conf_high"} <= {*frame}
    frame = pd.concat(own for _, own in frame.groupby("term", sort=False))
    rows = []
    for row in frame.to_dict("records"):
        sides = (row.get(side) for side in ("outcome", "versus"))
        classes = [names.level(said.outcome, e) for e in sides if not pd.isna(e) and e != ""]
        cell = figure_text(row["estimate"], digits)
        if has_intervals and not pd.isna(row["conf_low"]):
            low, high = (figure_text(row[end], digits) for end in ("conf_low", "conf_high"))
            cell += f" ({low}, {high})"
        rows.append((_name(row["term"]), heading_text(" vs ".join(classes)), (cell,)))
    labels = [title + f" ({classes})" * bool(classes) for title, classes, _ in rows]
    heading = say("Estimate") + f" ({say(interval_name(said.alpha))})" * has_intervals
    notes = reason_notes(labels, frame) + _legend(frame["term"], has_intervals)
    return Report("Measure", [(heading,)], grouped(rows), notes)


def plain_scores(frame: pd.DataFrame, names: Names, digits: int | None) -> Report:
    """Lay out the optimism of some scores, or each class's precision and recall."""
    of_classes = not {"apparent", "optimism", "corrected"} & {*frame}
    outcome = Description.read(frame).outcome
    rows = [
        Row(
            names.level(outcome, name) if of_classes else _name(str(name)),
            tuple(
                count_text(x) if n == "support" else figure_text(x, digits) for n, x in row.items()
            ),
        )
        for name, row in frame.iterrows()
    ]
    columns = headed(*(_COLUMNS[name] for name in frame))
    if of_classes:
        return Report("Class", columns, rows, [])
    return Report("Measure", columns, rows, _legend(frame.index))


def confusion(frame: pd.DataFrame, names: Names, digits: int | None) -> Report:
    outcome = Description.read(frame).outcome
    rows = [
        Row(names.level(outcome, name), tuple(map(count_text, row)))
        for name, row in frame.iterrows()
    ]
    return Report(
        "Observed", [(say("Predicted"), names.level(outcome, e)) for e in frame], rows, []
    )
