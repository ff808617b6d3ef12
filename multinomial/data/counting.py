"""One pass over the data that finds the fitted rows and counts their classes and levels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.data.selection import Dropped, Selection, check_finite
from multinomial.errors import MultinomialError, counted, listing
from multinomial.formula.compiler import naming
from multinomial.formula.nodes import DataSummaries, Node, columns_of, evaluate
from multinomial.formula.source import Source, tables
from multinomial.formula.values import ColumnValues, Matrix, as_factor, is_missing, numbers, take
from multinomial.numerics import Array


@dataclass
class RowCounts:
    """`rows` is kept only for a local frame, and is None if all rows are fitted."""

    rows: Array | None
    dropped: Dropped
    class_totals: Array
    level_counts: dict[str, Array]
    fractional_weights: bool

    def __iadd__(self, other: "RowCounts") -> "RowCounts":
        self.dropped += other.dropped
        self.class_totals += other.class_totals
        self.fractional_weights |= other.fractional_weights
        for text, counts in other.level_counts.items():
            self.level_counts[text] += counts
        return self


def count_rows(
    source: Source, selection: Selection, response: str, nodes: dict[str, Node], factors: set[str]
) -> RowCounts:
    """Count. `nodes` has the outcome, under `response`, and every variable."""
    local = source.in_memory

    def count(table: ColumnValues) -> RowCounts:
        rows, dropped = selection.apply(table)

        def fitted(text: str, node: Node) -> Any:
            with naming(text):
                value = evaluate(node, table)
            return value if rows is None else take(value, rows)

        for text, node in nodes.items():
            if node is not selection.required.get(text):
                _check_complete(text, fitted(text, node))
        weights = None
        if selection.weights is not None:
            weights = numbers(fitted(selection.weights_name, selection.weights))
        return RowCounts(
            rows if local else None,
            dropped,
            _totals(fitted(response, nodes[response]), weights),
            {text: _totals(fitted(text, nodes[text]), None) for text in factors},
            weights is not None and not np.allclose(weights, weights.round(), 1e-12, 0),
        )

    counts = tables(source, selection.columns + columns_of(*nodes.values())).sum(count)
    if not counts.dropped.kept:
        raise MultinomialError(
            f"No rows are left after dropping {listing(counts.dropped.reasons())}."
        )
    return counts if source.copies == 1 else _per_imputation(counts, source, selection)


def _per_imputation(counts: RowCounts, source: Source, selection: Selection) -> RowCounts:
    """Give the counts of an average copy. Only a subset may make the copies' rows differ."""
    dropped, copies, by_copy = counts.dropped, source.copies, []
    if counts.rows is not None:
        marks = np.bincount(counts.rows, minlength=dropped.total).reshape(copies, -1)
        inside = np.ones(marks.shape, bool)
        if selection.subset is not None and np.ptp(marks, axis=0).any():
            by_copy = marks.sum(axis=1).tolist()
            inside = (
                DataSummaries(source).summarise(selection.subset, numbers).reshape(copies, -1) == 1
            )
        if len(empty := np.flatnonzero(~marks.any(axis=1))):
            raise MultinomialError(f"No rows are left in imputation {empty[0] + 1}.")
        if len(odd := np.argwhere(inside & (marks == 0) & marks.any(axis=0))):
            one, other = sorted([odd[0, 0] + 1, marks[:, odd[0, 1]].argmax() + 1])
            raise MultinomialError(
                f"Imputations {one} and {other} would be fitted to different rows, after dropping "
                f"{listing(dropped.reasons())} in all. What is still missing must be the same "
                "in each."
            )
    dropped = replace(dropped.divided(copies), kept_by_copy=tuple(by_copy))
    return replace(counts, dropped=dropped, class_totals=counts.class_totals / copies)


def _totals(value: Any, weights: Array | None) -> Array:
    if isinstance(value, Matrix):
        return value.values.sum(axis=1) if weights is None else value.values @ weights
    factor = as_factor(value)
    return np.bincount(factor.codes, weights, len(factor.levels)).astype(float)


def _check_complete(text: str, value: Any) -> None:
    if missing := int(is_missing(value).sum()):
        raise MultinomialError(
            f"{text} is missing in {counted(missing, 'row')} of the first fit, whose rows a "
            f'refit keeps. Fit the first model with subset="!is.na({text})".'
        )
    check_finite(text, value, slice(None))
