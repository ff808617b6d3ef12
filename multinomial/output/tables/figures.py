"""Frames that describe whole fits, as tables: their statistics, scores, tests and diagnostics."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from multinomial.errors import MultinomialError, quoted
from multinomial.formula.labels import label_text
from multinomial.inference.model_tests import SCORE
from multinomial.models.parameters import ALL
from multinomial.output.descriptions import Description
from multinomial.output.entries import ShownModel, heading_text
from multinomial.output.footnotes import model_notes
from multinomial.output.language import say
from multinomial.output.names import Names
from multinomial.output.notes import MARKS
from multinomial.output.numbers import count_text, interval_name, p_text, statistic_text
from multinomial.output.tables.estimates import checked_grid
from multinomial.output.tables.styles import check_digits
from multinomial.output.writers.grid import MINUS, Row
from multinomial.output.writers.table import Table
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
_COLUMNS = {
    **{name: name.capitalize() for name in "apparent optimism corrected precision recall".split()},
    **{"f1": "F1", "support": "n", "vif": "GVIF", "df": "df", "se_factor": "SE factor"},
}
_TESTS = {
    **{"brant": "Brant", "lr": "Likelihood ratio", "score": "Score"},
    **{"pearson": "Pearson", "deviance": "Deviance", "hosmer_lemeshow": "Hosmer–Lemeshow"},
}
_OF_TESTS = {"statistic", "df", "df_denom", "p_value"}
# The corner, the headings, the rows and the notes.
_Parts = tuple[str, list[str], list[Row], list[str]]


def as_frames(given: Any) -> Any:
    """Take an evaluation for its scores."""
    if isinstance(given, Mapping) and any(isinstance(each, Evaluation) for each in given.values()):
        return {name: as_frames(each) for name, each in given.items()}
    return given.tidy() if isinstance(given, Evaluation) else given


def reader_of(given: Any) -> Callable[[pd.DataFrame, Names, int | None], _Parts] | None:
    """Return the function that lays out a frame, or a dict of one kind of frame, or None."""
    if isinstance(given, Mapping):
        readers = {reader_of(each) for each in given.values()}
        return readers.pop() if len(readers) == 1 else None
    if not isinstance(given, pd.DataFrame) or given.empty:
        return None
    columns = set(given.columns)
    if given.index.name == "observed" and given.columns.name == "predicted":
        return _confusion
    if columns <= _COLUMNS.keys():
        return _numbers
    if "estimate" in columns:
        named = "term" in columns and given["term"].isin(list(_SCORES)).all()
        # A predictor may have a score's name, but its frame says what it measures.
        of_predictors = columns & {"p_value", "measure"}
        return _scores if named and ("versus" in columns or not of_predictors) else None
    if columns & (_STATISTICS.keys() - _OF_TESTS):
        return _statistics
    return _tests if columns >= _OF_TESTS - {"df_denom"} else None


def figures_table(
    given: Any, names: Names, digits: int | None, caption: Any, notes: Any, details: bool
) -> Table:
    """Lay out a frame, or several side by side under their names."""
    if digits is not None:
        check_digits(digits, 0)
    reader, frames = reader_of(given), given if isinstance(given, Mapping) else {"": given}
    assert reader is not None
    columns: list[tuple[str, ...]] = []
    cells: dict[tuple[str, str], dict[int, str]] = {}
    models = []
    for name, frame in frames.items():
        said, name = Description.read(frame), one_line(str(name))
        own_names = replace(names, labels=said.labels | names.labels)
        corner, titles, rows, own = reader(frame, own_names, digits)
        own = [*frame.attrs.get("notes", ()), *(said.details if details else said.notes), *own]
        own = [f"Outcome: {own_names.column(said.outcome)}."] * bool(said.outcome) + own
        models.append(ShownModel(name, notes=own, details=own))
        head, keys = "", []
        for row in rows:
            head = head if row.indented else row.label
            keys.append((head, row.label * row.indented))
            cells.setdefault(keys[-1], {}).update(enumerate(row.cells, len(columns)))
        check_distinct([", ".join(filter(None, key)) for key in keys])
        is_lone = name and titles == [say("Value")]
        columns += [(name,)] if is_lone else [(name, each) if name else (each,) for each in titles]
    heads = list(dict.fromkeys(head for head, _ in cells))
    rows = [
        Row(
            key[1] or key[0],
            tuple(cells[key].get(at, "") for at in range(len(columns))),
            bool(key[1]),
        )
        for key in sorted(cells, key=lambda key: heads.index(key[0]))
    ]
    own_notes = model_notes(models, names, [], details)
    return Table(checked_grid(say(corner), columns, rows, caption, own_notes, notes))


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


def _numbers(frame: pd.DataFrame, names: Names, digits: int | None) -> _Parts:
    """Lay out the optimism of some scores, the terms' collinearity, or the classes' recall."""
    corner, label = {
        "vif": ("Term", lambda term: names.term(str(term))),
        "precision": ("Class", lambda each: names.level("", each)),
    }.get(str(frame.columns[0]), ("Measure", lambda name: _score_name(str(name))))
    rows = [
        Row(
            label(name),
            tuple(
                count_text(x) if n in ("df", "support") else _score_text(x, digits)
                for n, x in row.items()
            ),
        )
        for name, row in frame.iterrows()
    ]
    return corner, [say(_COLUMNS[name]) for name in frame], rows, []


def _score_name(term: str) -> str:
    return say(_SCORES[term]) if term in _SCORES else one_line(term)


def _confusion(frame: pd.DataFrame, names: Names, digits: int | None) -> _Parts:
    def label(each: Any) -> str:
        return names.level(Description.read(frame).outcome, each)

    rows = [Row(label(name), tuple(map(count_text, row))) for name, row in frame.iterrows()]
    return "Observed", [say(f"Predicted: {label(each)}") for each in frame], rows, []


def _tests(frame: pd.DataFrame, names: Names, digits: int | None) -> _Parts:
    check_one_statistic(frame)
    said, few, rows, notes = Description.read(frame), MARKS["few clusters"], [], []
    for index, row in zip(frame.index, frame.to_dict("records"), strict=True):
        classes = [
            say(said.shared_title)
            if str(row[name]) == ALL
            else names.level(said.outcome, row[name])
            for name in ("outcome", "baseline")
            if name in row
        ]
        term = str(index) if frame.index.name == "term" else str(row.get("term", ""))
        kind = str(index) if frame.index.name == "test" else row.get("test", "")
        parts = [
            say(_TESTS.get(kind, "")),
            say("All terms") if term == ALL else term and names.term(term),
            heading_text(" vs ".join(classes)),
        ]
        label = say(": ").join(filter(None, parts)) or say("Joint test")
        label += f" ({say(kind)})" * (SCORE in kind and " or " in str(frame.attrs.get("test")))
        df = [row[name] for name in ("df", "df_denom") if name in row and not pd.isna(row[name])]
        marked = row.get("status") == "few clusters"
        cells = (
            statistic_text(row["statistic"], 2 if digits is None else digits) or "–",
            ", ".join(f"{round(each, 1):.10g}".replace("inf", "∞") for each in df),
            (p_text(row["p_value"]) or "–") + few.cell * marked,
        )
        rows.append(Row(label, cells))
        notes += [few.footnote] * marked
    notes += _notes(dict(zip((row.label for row in rows), frame.get("note", ()), strict=False)))
    corner = "Outcome" if "outcome" in frame else "Term" if frame.index.name == "term" else "Test"
    return corner, ["F" if "df_denom" in frame else "χ²", say("df"), say("p")], rows, notes


def _scores(frame: pd.DataFrame, names: Names, digits: int | None) -> _Parts:
    rows, labels, reasons, said = [], [], {}, Description.read(frame)
    for term, own in frame.groupby("term", sort=False):
        for at, row in enumerate(own.to_dict("records")):
            sides = [row.get(side, "") for side in ("outcome", "versus")]
            classes = heading_text(
                " vs ".join(
                    names.level(said.outcome, side)
                    for side in sides
                    if side != "" and not pd.isna(side)
                )
            )
            cell, title = _score_text(row["estimate"], digits), _score_name(str(term))
            if not pd.isna(row.get("conf_low")) and "conf_high" in row:
                low, high = (_score_text(row[end], digits) for end in ("conf_low", "conf_high"))
                cell += f" ({low}, {high})"
            rows += [Row(title, ("",))] * bool(classes and at == 0)
            rows.append(Row(classes or title, (cell,), bool(classes)))
            labels.append(f"{title}, {classes}" if classes else title)
            reasons[labels[-1]] = row.get("note", "")
    heading = say("Estimate") + f" ({say(interval_name(said.alpha))})" * ("conf_low" in frame)
    return "Measure", [heading], rows, _notes(reasons)


def _notes(reasons: dict[str, Any]) -> list[str]:
    """Give each reason once, after the rows that it is about."""
    about: dict[str, list[str]] = {}
    for label, reason in reasons.items():
        if isinstance(reason, str) and reason:
            about.setdefault(reason, []).append(label)
    return [
        say(f"{say('; ').join(labels)}: ") + say(reason) + say(".") * (not reason.endswith("."))
        for reason, labels in about.items()
    ]


def _statistics(frame: pd.DataFrame, names: Names, digits: int | None) -> _Parts:
    """Give each model a row; or a column, for `glance`, which has more than a line can hold."""
    shown = [name for name in _STATISTICS if name in frame and frame[name].notna().any()]
    is_f = "df_denom" in shown
    check_one_statistic(frame)
    titles = ["F" if is_f and name == "statistic" else say(_STATISTICS[name][0]) for name in shown]
    cells = [tuple(_cell(n, row[n], digits) for n in shown) for row in frame.to_dict("records")]
    corner = next((name for name in ("model", "step", "term") if name in frame), None)
    index = frame.index.get_level_values(0)  # the keys of `pd.concat`, if it had any
    labels = [label_text(each) for each in (frame[corner] if corner else index)]
    corner = corner or index.name
    labels = (
        _models(labels, names) if corner == "model" else [_change(e, names, corner) for e in labels]
    )
    if corner == "model" and len(set(labels)) < len(labels):  # one formula, fitted in two ways
        labels = [f"({at}) {label}" for at, label in enumerate(labels, 1)]
    said = _notes(dict(zip(labels, frame.get("note", ()), strict=False)))
    if "converged" in frame and not frame["converged"].all():
        said.append("A fit did not converge.")
    if corner:
        return str(corner).capitalize(), titles, list(map(Row, labels, cells)), said
    said += ["The test is against the null model."] * ("statistic" in shown)
    rows = list(map(Row, titles, zip(*cells, strict=True)))
    return "Statistic", labels if len(labels) > 1 else [say("Value")], rows, said


def _models(titles: list[str], names: Names) -> list[str]:
    """Write each formula's terms, and what comes before them if the models differ in that."""
    parts = [title.partition(" ~ ") for title in titles]
    differ, found = len({before for before, *_ in parts}) > 1, []
    for before, tilde, after in parts:
        terms, *rest = after.split("; ")
        terms = "; ".join(
            say("Intercept only") if e == "1" else names.term(e)
            for e in terms.split(" | " if "(1 | " not in terms else "\n")
        )
        kind, _, outcome = before.rpartition(": ")
        head = (
            say(": ").join(filter(None, [say(kind), names.term(outcome)])) + " ~ " if differ else ""
        )
        found.append("; ".join([head + terms, *map(say, rest)]) if tilde else one_line(before))
    return found


def _change(text: str, names: Names, corner: Any) -> str:
    """Label a step such as "+ x", or a term that is dropped or added."""
    if corner not in ("step", "term"):
        return names.column(text)
    if text in ("", "<none>"):
        return say("Present model" if text else "Start")
    return (
        text[:2].replace("-", MINUS) + names.term(text[2:])
        if corner == "step"
        else names.term(text)
    )


def _cell(name: str, value: float, digits: int | None) -> str:
    decimals = _STATISTICS[name][1]
    if pd.isna(value):
        return "–"
    if name == "p_value":
        return p_text(value)
    if decimals is None:
        return count_text(value)
    return f"{value:z,.{decimals if digits is None else digits}f}"
