"""What a reader makes of one frame, and the checks and notes that the readers share."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from multinomial.errors import MultinomialError, quoted
from multinomial.output.language import listed, say
from multinomial.output.numbers import statistic_text
from multinomial.output.writers.grid import Row


class Report(NamedTuple):
    """The `corner` is in English, and each column is its headings from the top down."""

    corner: str
    columns: list[tuple[str, ...]]
    rows: list[Row]
    notes: list[str]


def headed(*titles: str) -> list[tuple[str, ...]]:
    return [(say(each),) for each in titles]


def figure_text(value: float, digits: int | None, default: int = 3) -> str:
    return statistic_text(value, default if digits is None else digits) or "–"


def grouped(rows: Iterable[tuple[str, str, tuple[str, ...]]]) -> list[Row]:
    """Set each (heading, label, cells) under its heading, if it has both that and a label."""
    found, above = [], ""
    for heading, label, cells in rows:
        is_inner = bool(heading and label)
        found += [Row(heading, ("",) * len(cells))] * (is_inner and heading != above)
        found.append(Row(label or heading, cells, is_inner))
        above = heading
    return found


def reason_notes(labels: Iterable[str], frame: pd.DataFrame) -> list[str]:
    """Give each reason in the column `note` once, after the rows that it is about."""
    about: dict[Any, list[str]] = {}
    for label, reason in zip(labels, frame.get("note", ()), strict=False):
        if isinstance(reason, str) and reason:
            about.setdefault(reason, []).append(label)
    return [
        listed(own) + say(": ") + say(reason) + say(".") * (not reason.endswith("."))
        for reason, own in about.items()
    ]


def check_distinct(labels: list[str]) -> None:
    """Refuse rows that a reader couldn't tell apart, as after `pd.concat`."""
    if twice := [label for label, count in Counter(labels).items() if count > 1]:
        raise MultinomialError(
            f"The frame has two rows for {quoted(twice)}. Make a table of each of its parts."
        )


def with_one_statistic(frame: pd.DataFrame) -> pd.DataFrame:
    """Where one fit's tests are of both kinds, write χ² as F on infinite degrees of freedom."""
    tests = frame.reindex(columns=["statistic", "df_denom"]).dropna(subset="statistic")
    if tests["df_denom"].isna().nunique() < 2:
        return frame
    if not frame.attrs.get("test"):  # as after `pd.concat`
        raise MultinomialError("The frame mixes F and χ² tests. Make a table of each kind.")
    plain = frame["statistic"].notna() & frame["df_denom"].isna()
    return frame.assign(
        statistic=frame["statistic"].mask(plain, frame["statistic"] / frame["df"]),
        df_denom=frame["df_denom"].mask(plain, float("inf")),
    )
