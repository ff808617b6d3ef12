"""Telling which kind of frame was given, and setting several of one kind side by side."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from multinomial.output.descriptions import Description
from multinomial.output.entries import ShownModel
from multinomial.output.footnotes import model_notes
from multinomial.output.language import say
from multinomial.output.names import Names
from multinomial.output.tables.estimates import checked_grid
from multinomial.output.tables.reports import diagnostics, models, scores
from multinomial.output.tables.reports.parts import Report, check_distinct, headed
from multinomial.output.tables.styles import check_digits
from multinomial.output.writers.grid import Row
from multinomial.output.writers.table import Table
from multinomial.text import one_line
from multinomial.validation.evaluation import Evaluation


def as_frames(given: Any) -> Any:
    """Take an evaluation for its scores."""
    if isinstance(given, Mapping) and any(isinstance(each, Evaluation) for each in given.values()):
        return {name: as_frames(each) for name, each in given.items()}
    return scores.frame_of(given) if isinstance(given, Evaluation) else given


def reader_of(given: Any) -> Callable[[pd.DataFrame, Names, int | None], Report] | None:
    """Return the function that lays out a frame, or a dict of one kind of frame, or None."""
    if isinstance(given, Mapping):
        readers = {reader_of(each) for each in given.values()}
        return readers.pop() if len(readers) == 1 else None
    if not isinstance(given, pd.DataFrame) or given.empty:
        return None
    columns = set(given.columns)
    if given.index.name == "observed" and given.columns.name == "predicted":
        return scores.confusion
    if scores.has_plain_scores(given):
        return scores.plain_scores
    if columns <= diagnostics.OF_COLLINEARITY.keys():
        return diagnostics.collinearity
    if scores.has_thresholds(given):
        return scores.at_thresholds
    if "estimate" in columns:
        return scores.scores if scores.has_scores(given) else None
    if columns & (models.STATISTICS.keys() - diagnostics.OF_TESTS):
        return models.statistics
    return diagnostics.tests if columns >= diagnostics.OF_TESTS - {"df_denom"} else None


def report_table(
    given: Any, names: Names, digits: int | None, caption: Any, notes: Any, details: bool
) -> Table:
    """Lay out a frame, or several side by side under their names."""
    if digits is not None:
        check_digits(digits, 0)
    reader, frames = reader_of(given), given if isinstance(given, Mapping) else {"": given}
    assert reader is not None
    columns: list[tuple[str, ...]] = []
    # By a row's heading, and its own label if it is indented.
    cells: dict[str, dict[str, dict[int, str]]] = {}
    shown = []
    for name, frame in frames.items():
        said, name = Description.read(frame), one_line(str(name))
        own_names = replace(names, labels=said.labels | names.labels)
        report = reader(frame, own_names, digits)
        own = [f"Outcome: {own_names.column(said.outcome)}."] * bool(said.outcome)
        own += [*frame.attrs.get("notes", ()), *(said.details if details else said.notes)]
        shown.append(ShownModel(name, notes=own + report.notes, details=own + report.notes))
        head, labels = "", []
        for row in report.rows:
            head, inner = (head, row.label) if row.indented else (row.label, "")
            labels.append(", ".join(filter(None, [head, inner])))
            own_cells = cells.setdefault(head, {}).setdefault(inner, {})
            own_cells.update(enumerate(row.cells, len(columns)))
        check_distinct(labels)
        is_lone = name and report.columns == headed("Value")
        columns += [(name,)] if is_lone else [(name,) * bool(name) + e for e in report.columns]
    rows = [
        Row(inner or head, tuple(texts.get(at, "") for at in range(len(columns))), bool(inner))
        for head, members in cells.items()
        for inner, texts in members.items()
    ]
    own_notes = model_notes(shown, names, [], details)
    return Table(checked_grid(say(report.corner), columns, rows, caption, own_notes, notes))
