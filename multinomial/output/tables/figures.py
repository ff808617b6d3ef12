"""Frames that describe whole fits, as tables: their statistics, their scores and their optimism."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import pandas as pd

from multinomial.errors import MultinomialError, quoted
from multinomial.formula.labels import label_text
from multinomial.output.descriptions import Description
from multinomial.output.names import Names
from multinomial.output.numbers import count_text, interval_name, p_text, statistic_text
from multinomial.output.tables.estimates import checked_grid
from multinomial.output.tables.styles import check_digits
from multinomial.output.writers.grid import Row
from multinomial.output.writers.table import Table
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
}
# Each column's title and decimals. With None, a whole number has none.
_STATISTICS = {
    "nobs": ("N", None),
    "n_params": ("Parameters", None),
    "df_model": ("Model df", None),
    "df_resid": ("Residual df", None),
    "llf": ("Log-likelihood", 1),
    "llnull": ("Null log-likelihood", 1),
    "deviance": ("Deviance", 1),
    "aic": ("AIC", 1),
    "bic": ("BIC", 1),
    "statistic": ("χ²", 2),
    "df": ("df", None),
    "df_denom": ("Denominator df", None),
    "p_value": ("p", 3),
    "r2_mcfadden": ("McFadden's R²", 3),
    "r2_cox_snell": ("Cox and Snell's R²", 3),
    "r2_nagelkerke": ("Nagelkerke's R²", 3),
}
_OF_TESTS = {"statistic", "df", "df_denom", "p_value"}
# The corner, the headings, the rows and the notes.
_Parts = tuple[str, list[str], list[Row], list[str]]


def reader_of(given: Any) -> Callable[[pd.DataFrame, Names, int | None], _Parts] | None:
    """Return the function that lays out a frame, or None if it isn't of these kinds."""
    if not isinstance(given, pd.DataFrame) or given.empty:
        return None
    columns = set(given.columns)
    if columns <= {"apparent", "optimism", "corrected"}:
        return _optimism
    if "estimate" in columns:
        named = "term" in columns and given["term"].isin(list(_SCORES)).all()
        # A predictor may have a score's name, but its frame says what it measures.
        of_predictors = "p_value" in columns or Description.read(given).measure != "estimate"
        return _scores if named and ("versus" in columns or not of_predictors) else None
    return _statistics if columns & (_STATISTICS.keys() - _OF_TESTS) else None


def figures_table(
    frame: pd.DataFrame, names: Names, digits: int | None, caption: Any, notes: Any
) -> Table:
    if digits is not None:
        check_digits(digits, 0)
    reader = reader_of(frame)
    assert reader is not None
    corner, titles, rows, said = reader(frame, names, digits)
    said = [" ".join([*frame.attrs.get("notes", ()), *Description.read(frame).notes]), *said]
    return Table(checked_grid(corner, [(title,) for title in titles], rows, caption, said, notes))


def check_distinct(labels: list[str]) -> None:
    """Refuse rows that a reader couldn't tell apart, as after `pd.concat`."""
    if twice := [label for label, count in Counter(labels).items() if count > 1]:
        raise MultinomialError(
            f"The frame has two rows for {quoted(twice)}. Make a table of each of its parts."
        )


def check_one_statistic(frame: pd.DataFrame) -> None:
    tests = frame.reindex(columns=["statistic", "df_denom"]).dropna(subset="statistic")
    if tests["df_denom"].isna().nunique() > 1:
        raise MultinomialError("The frame mixes F and χ² tests. Make a table of each kind.")


def _score_text(value: float, digits: int | None) -> str:
    return statistic_text(value, 3 if digits is None else digits) or "–"


def _optimism(frame: pd.DataFrame, names: Names, digits: int | None) -> _Parts:
    rows = [
        Row(_SCORES.get(str(name), one_line(str(name))), tuple(_score_text(x, digits) for x in row))
        for name, row in frame.iterrows()
    ]
    check_distinct([row.label for row in rows])
    return "Measure", [name.capitalize() for name in frame], rows, []


def _scores(frame: pd.DataFrame, names: Names, digits: int | None) -> _Parts:
    rows, labels, reasons, said = [], [], {}, Description.read(frame)
    for term, own in frame.groupby("term", sort=False):
        for at, row in enumerate(own.to_dict("records")):
            sides = [row.get(side, "") for side in ("outcome", "versus")]
            classes = " vs ".join(names.level(said.outcome, side) for side in sides if side != "")
            cell, title = _score_text(row["estimate"], digits), _SCORES[str(term)]
            if not pd.isna(row.get("conf_low")) and "conf_high" in row:
                low, high = (_score_text(row[end], digits) for end in ("conf_low", "conf_high"))
                cell += f" ({low}, {high})"
            rows += [Row(title, ("",))] * bool(classes and at == 0)
            rows.append(Row(classes or title, (cell,), bool(classes)))
            labels.append(f"{title}, {classes}" if classes else title)
            reasons[labels[-1]] = row.get("note", "")
    check_distinct(labels)
    heading = "Estimate" + f" ({interval_name(said.alpha)})" * ("conf_low" in frame)
    return "Measure", [heading], rows, _notes(reasons)


def _notes(reasons: dict[str, Any]) -> list[str]:
    """Give each reason once, after the rows that it is about."""
    about: dict[str, list[str]] = {}
    for label, reason in reasons.items():
        if isinstance(reason, str) and reason:
            about.setdefault(reason, []).append(label)
    return [f"{'; '.join(labels)}: {reason}." for reason, labels in about.items()]


def _statistics(frame: pd.DataFrame, names: Names, digits: int | None) -> _Parts:
    """Give each model a row; or a column, for `glance`, which has more than a line can hold."""
    shown = [name for name in _STATISTICS if name in frame and frame[name].notna().any()]
    is_f = "df_denom" in shown
    check_one_statistic(frame)
    titles = ["F" if is_f and name == "statistic" else _STATISTICS[name][0] for name in shown]
    cells = [tuple(_cell(n, row[n], digits) for n in shown) for row in frame.to_dict("records")]
    corner = next((name for name in ("model", "step", "term") if name in frame), None)
    index = frame.index.get_level_values(0)  # the keys of `pd.concat`, if it had any
    labels = [names.column(label_text(each)) for each in (frame[corner] if corner else index)]
    corner = corner or index.name
    if corner == "model" and len(set(labels)) < len(labels):  # one formula, fitted in two ways
        labels = [f"({at}) {label}" for at, label in enumerate(labels, 1)]
    check_distinct(labels)
    said = _notes(dict(zip(labels, frame.get("note", ()), strict=False)))
    if "converged" in frame and not frame["converged"].all():
        said.append("A fit did not converge.")
    if corner:
        return str(corner).capitalize(), titles, list(map(Row, labels, cells)), said
    said += ["The test is against the null model."] * ("statistic" in shown)
    rows = list(map(Row, titles, zip(*cells, strict=True)))
    return "Statistic", labels if len(labels) > 1 else ["Value"], rows, said


def _cell(name: str, value: float, digits: int | None) -> str:
    decimals = _STATISTICS[name][1]
    if pd.isna(value):
        return "–"
    if name == "p_value":
        return p_text(value)
    if decimals is None:
        return count_text(value)
    return f"{value:z,.{decimals if digits is None else digits}f}"
