"""Scores of predictions: an evaluation, its optimism, and the counts of right and wrong."""

from typing import Any

import pandas as pd

from multinomial.output.descriptions import Description
from multinomial.output.entries import heading_text, outcome_text
from multinomial.output.language import say
from multinomial.output.names import Names
from multinomial.output.numbers import count_text, interval_name
from multinomial.output.tables.reports.parts import (
    Report,
    check_distinct,
    figure_text,
    grouped,
    reason_notes,
)
from multinomial.output.writers.grid import Row
from multinomial.text import one_line
from multinomial.validation.evaluation import Evaluation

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
_AT_THRESHOLDS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "net_benefit": "Net benefit",
    "treat_all": "Treat all",
}
# Any other first column has the groups of `by=`.
_OWN = "index term outcome versus threshold estimate std_error df nobs conf_low conf_high".split()
_COLUMNS = {
    **{name: name.capitalize() for name in "apparent optimism corrected precision recall".split()},
    **{"f1": "F1", "support": "n"},
}


def has_scores(frame: pd.DataFrame) -> bool:
    named = "term" in frame and frame["term"].isin(list(_SCORES)).all()
    # A predictor may have a score's name, but its frame says what it measures.
    return named and ("versus" in frame or not {"p_value", "measure"} & {*frame})


def has_thresholds(frame: pd.DataFrame) -> bool:
    has_columns = {"outcome", "threshold", "term", "estimate"} <= {*frame}
    return has_columns and "measure" not in frame and frame["term"].isin([*_AT_THRESHOLDS]).all()


def has_plain_scores(frame: pd.DataFrame) -> bool:
    """The columns of the groups that `validate` left out are such as "site=A"."""
    return all(
        name in _COLUMNS or (frame.index.name == "score" and "=" in str(name)) for name in frame
    )


def frame_of(evaluation: Evaluation) -> pd.DataFrame:
    """List its scores. With groups, the overall ones come first, and have no label."""
    frame = evaluation.tidy()
    if not evaluation.groups:
        return frame
    parts = [evaluation.overall._with_intervals(0.05), frame.astype({frame.columns[0]: object})]
    whole = pd.concat(parts, ignore_index=True)[frame.columns]
    whole.attrs = frame.attrs
    return whole


def _name(term: str) -> str:
    return say(_SCORES[term]) if term in _SCORES else one_line(term)


def _legend(terms: pd.Index | pd.Series, intervals: bool = False) -> list[str]:
    has_auc = any(str(each).startswith("auc") for each in terms)
    parts = ["AUC, area under the ROC curve"] * has_auc + ["CI, confidence interval"] * intervals
    return [say("; ").join(map(say, parts)) + say(".")] if parts else []


def _cell(row: Any, digits: int | None) -> str:
    cell = figure_text(row["estimate"], digits)
    if pd.isna(row.get("conf_low")) or pd.isna(row.get("conf_high")):
        return cell
    low, high = (figure_text(row[end], digits) for end in ("conf_low", "conf_high"))
    return f"{cell} ({low}, {high})"


def _group_column(frame: pd.DataFrame) -> str | None:
    return None if frame.columns[0] in _OWN else frame.columns[0]


def _group_text(names: Names, by: str | None, row: Any) -> str:
    return "" if by is None else say("Overall") if pd.isna(row[by]) else names.level(by, row[by])


def _in_columns(
    cells: list[tuple[tuple[str, str], str, str]],
) -> tuple[list[str], list[tuple[str, str, tuple[str, ...]]]]:
    """Arrange (row, column, text) as a grid. Return its columns, and rows for `grouped`."""
    check_distinct([", ".join(filter(None, [*row, column])) for row, column, _ in cells])
    columns = list(dict.fromkeys(column for _, column, _ in cells))
    rows: dict[str, dict[str, dict[str, str]]] = {}
    for (heading, label), column, text in cells:
        rows.setdefault(heading, {}).setdefault(label, {})[column] = text
    return columns, [
        (heading, label, tuple(texts.get(each, "") for each in columns))
        for heading, own in rows.items()
        for label, texts in own.items()
    ]


def scores(frame: pd.DataFrame, names: Names, digits: int | None) -> Report:
    said, has_intervals = Description.read(frame), {"conf_low", "conf_high"} <= {*frame}
    by, cells, sizes, labels = _group_column(frame), [], {}, []
    for row in frame.to_dict("records"):
        sides = (row.get(side) for side in ("outcome", "versus"))
        classes = [names.level(said.outcome, e) for e in sides if not pd.isna(e) and e != ""]
        title, label = _name(row["term"]), heading_text(" vs ".join(classes))
        group = _group_text(names, by, row)
        cells.append(((title, label), group, _cell(row, digits)))
        inside = ", ".join(filter(None, [label, group]))
        labels.append(title + f" ({inside})" * bool(inside))
        if by is not None and "nobs" in row:
            sizes[group] = ("N", ""), group, count_text(round(row["nobs"]))
    groups, rows = _in_columns([*sizes.values(), *cells])
    heading = say("Estimate") + f" ({say(interval_name(said.alpha))})" * has_intervals
    columns = [(each,) * (by is not None) + (heading,) for each in groups]
    notes = [f"By {names.column(by)}."] if by is not None else []
    notes += reason_notes(labels, frame) + _legend(frame["term"], has_intervals)
    return Report("Measure", columns, grouped(rows), notes)


def at_thresholds(frame: pd.DataFrame, names: Names, digits: int | None) -> Report:
    """Give each outcome and threshold a row, and each measure a column."""
    said, has_intervals = Description.read(frame), {"conf_low", "conf_high"} <= {*frame}
    by, cells, labels = _group_column(frame), [], []
    for row in frame.to_dict("records"):
        parts = outcome_text(names, said.outcome, row["outcome"]), _group_text(names, by, row)
        heading, risk = say(", ").join(filter(None, parts)), f"≥ {100 * row['threshold']:.6g}%"
        title = say(_AT_THRESHOLDS[row["term"]])
        cells.append(((heading, risk), title, _cell(row, digits)))
        labels.append(f"{title} ({heading} {risk})")
    titles, rows = _in_columns(cells)
    columns = [(each, *[f"({say(interval_name(said.alpha))})"] * has_intervals) for each in titles]
    notes = [f"By {names.column(by)}."] if by is not None else []
    notes += reason_notes(labels, frame) + _legend(frame["term"], has_intervals)
    return Report("Predicted risk", columns, grouped(rows), notes)


def _left_out(title: str, names: Names) -> tuple[str, ...]:
    by, _, label = title.partition("=")
    return say(f"Left out: {names.column(by)}"), names.level(by, label)


def plain_scores(frame: pd.DataFrame, names: Names, digits: int | None) -> Report:
    """Lay out the optimism of some scores, or each class's precision and recall."""
    of_classes = {*frame} <= {"precision", "recall", "f1", "support"}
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
    columns = [(say(_COLUMNS[n]),) if n in _COLUMNS else _left_out(n, names) for n in frame]
    if sizes := frame.attrs.get("nobs"):
        counts = (count_text(round(sizes[name])) if name in sizes else "" for name in frame)
        rows.insert(0, Row("N", tuple(counts)))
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
