"""The statistics of whole models: `glance`, comparisons, and terms dropped or added."""

import re
from typing import Any

import pandas as pd

from multinomial.formula.labels import label_text
from multinomial.output.language import listed, say
from multinomial.output.names import Names
from multinomial.output.numbers import count_text, p_text
from multinomial.output.tables.reports.parts import (
    Report,
    check_distinct,
    headed,
    reason_notes,
    with_one_statistic,
)
from multinomial.output.writers.grid import MINUS, Row
from multinomial.text import one_line

# Each column's title and decimals. With None, a whole number has none.
STATISTICS = {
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


def statistics(frame: pd.DataFrame, names: Names, digits: int | None) -> Report:
    """Give each model a row; or a column, for `glance`, which has more than a line can hold."""
    frame = with_one_statistic(frame)
    shown = [name for name in STATISTICS if name in frame and frame[name].notna().any()]
    titles = ["F" if n == "statistic" and "df_denom" in shown else STATISTICS[n][0] for n in shown]
    cells = [tuple(_cell(n, row[n], digits) for n in shown) for row in frame.to_dict("records")]
    corner = next((name for name in ("model", "step", "term") if name in frame), None)
    index = frame.index.get_level_values(0)  # the keys of `pd.concat`, if it had any
    labels = [label_text(each) for each in (frame[corner] if corner else index)]
    corner = corner or index.name
    if corner == "model":
        labels = _formulas(labels, names)
    else:
        labels = [_change(each, names, corner) for each in labels]
    notes = reason_notes(labels, frame)
    if "converged" in frame and not frame["converged"].all():
        notes.append("A fit did not converge.")
    if corner:
        rows = list(map(Row, labels, cells))
        return Report(str(corner).capitalize(), headed(*titles), rows, notes)
    check_distinct(labels)
    notes += ["The test is against the null model."] * ("statistic" in shown)
    rows = list(map(Row, map(say, titles), zip(*cells, strict=True)))
    return Report(
        "Statistic", [(e,) for e in labels] if labels[1:] else headed("Value"), rows, notes
    )


def _formulas(titles: list[str], names: Names) -> list[str]:
    """Write titles such as "Cumulative logit: y ~ x + z; nominal z". What comes before the terms
    is left out, unless the models differ in it."""
    parts = [title.partition(" ~ ") for title in titles]
    differ, found = len({before for before, *_ in parts}) > 1, []
    for before, tilde, after in parts:
        terms, *settings = after.split("; ")
        # A bar parts a choice model's kinds of term, unless it is a random effect's.
        sums = [terms] if re.search(r"\([01]( \+ .+)? \| ", terms) else terms.split(" | ")
        texts = [say("Intercept only") if each == "1" else names.term(each) for each in sums]
        texts += [_setting(each, names) for each in settings]
        kind, _, outcome = before.rpartition(": ")
        head = say(": ").join(filter(None, [say(kind), names.term(outcome)])) + " ~ "
        found.append(head * differ + say("; ").join(texts) if tilde else one_line(before))
    if len(set(found)) < len(found):  # one formula, fitted in two ways
        return [f"({at}) {label}" for at, label in enumerate(found, 1)]
    return found


def _setting(text: str, names: Names) -> str:
    word, _, terms = text.partition(" ")
    if word in ("random:", "membership:"):
        own = (re.sub(r"(.+):\(Intercept\)$", r"`\1`", each) for each in terms.split(", "))
        return say(f"{word} {listed(map(names.term, own))}")
    return say(f"nominal {names.term(terms)}" if word == "nominal" else text)


def _change(text: str, names: Names, corner: Any) -> str:
    """Label a step such as "+ x", or a term that is dropped or added."""
    if corner not in ("step", "term"):
        return names.column(text)
    if text in ("", "<none>"):
        return say("Present model" if text else "Start")
    sign = text[:2] if corner == "step" else ""
    return sign.replace("-", MINUS) + names.term(text.removeprefix(sign))


def _cell(name: str, value: float, digits: int | None) -> str:
    decimals = STATISTICS[name][1]
    if pd.isna(value):
        return "–"
    if name == "p_value":
        return p_text(value)
    if decimals is None:
        return "∞" if value == float("inf") else count_text(value)
    return f"{value:z,.{decimals if digits is None else digits}f}"
