"""A frame of joint tests, such as `anova` gives, as a table."""

from dataclasses import replace
from typing import Any

import pandas as pd

from multinomial.formula.labels import label_text
from multinomial.inference.model_tests import SCORE
from multinomial.output.descriptions import Description
from multinomial.output.names import Names
from multinomial.output.notes import MARKS
from multinomial.output.numbers import p_text, statistic_text
from multinomial.output.tables.estimates import checked_grid
from multinomial.output.writers.grid import Row
from multinomial.output.writers.table import Table

_TESTS = {"brant": "Brant", "lr": "Likelihood ratio", "score": "Score"}


def is_joint_tests(given: Any) -> bool:
    columns = set(given.columns) if isinstance(given, pd.DataFrame) else set()
    return {"statistic", "df", "p_value"} <= columns and "estimate" not in columns


def joint_tests_table(frame: pd.DataFrame, labels: Any, caption: Any, notes: Any) -> Table:
    names, description = Names.of([], labels, None), Description.read(frame)
    names = replace(names, labels=description.labels | names.labels)
    rows, said, few = [], dict.fromkeys([" ".join(description.notes)]), MARKS["few clusters"]
    for index, row in zip(frame.index, frame.to_dict("records"), strict=True):
        classes = [label_text(row[name]) for name in ("outcome", "baseline") if name in row]
        term = str(index) if frame.index.name else str(row.get("term", ""))
        label = " vs ".join(classes) or " × ".join(map(names.column, term.split(":")))
        label = f"{names.column(term)}: {label}" if classes and term else label
        df = [row[name] for name in ("df", "df_denom") if name in row and not pd.isna(row[name])]
        marked = row.get("status") == "few clusters"
        said |= dict.fromkeys([few.footnote * marked, str(row.get("note", ""))])
        cells = (
            statistic_text(row["statistic"]) or "–",
            ", ".join(f"{round(each, 1):.10g}" for each in df),
            (p_text(row["p_value"]) or "–") + few.cell * marked,
        )
        label = f"{_TESTS[row['test']]}: {label}" if row.get("test") in _TESTS else label
        label += (
            f" ({row['test']})"
            if " or " in str(frame.attrs.get("test")) and SCORE in row.get("test", "")
            else ""
        )
        rows.append(Row(row.get("model") or label or "Joint test", cells))
    columns: list[tuple[str, ...]] = [("F" if "df_denom" in frame else "χ²",), ("df",), ("p",)]
    corner = "Outcome" if "outcome" in frame else "Term" if frame.index.name == "term" else "Test"
    return Table(checked_grid(corner, columns, rows, caption, list(said), notes))
