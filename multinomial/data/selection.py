"""Which rows are fitted, decided once for a model, its null and all its refits."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from multinomial.errors import MultinomialError, counted
from multinomial.formula.compiler import naming
from multinomial.formula.design import Variable
from multinomial.formula.nodes import Node, columns_of, evaluate
from multinomial.formula.values import (
    ColumnValues,
    Factor,
    Logical,
    Matrix,
    Value,
    is_complete,
    is_missing,
    numbers,
    row_sizes,
)
from multinomial.numerics import Array


@dataclass
class Dropped:
    """How many rows there were, and why some were left out."""

    total: int = 0
    outside_subset: int = 0
    missing: int = 0
    weightless: int = 0
    # In a choice model: alternatives that were not on offer, and rows whose case lost its choice.
    unavailable: int = 0
    without_choice: int = 0
    # Rows of matched sets that have no case or no control, beside sets with several cases.
    uninformative: int = 0
    by_variable: Counter[str] = field(default_factory=Counter)
    # Rows where a transform, such as log, had no value although its columns did.
    undefined: Counter[str] = field(default_factory=Counter)
    # The same rows as `missing`, each under the first variable that it lacks.
    in_turn: Counter[str] = field(default_factory=Counter)
    # The rows kept in each imputed copy, if a subset makes them differ. The rest are then means.
    kept_by_copy: tuple[int, ...] = ()

    def __iadd__(self, other: "Dropped") -> "Dropped":
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)
        return self

    def divided(self, copies: int) -> "Dropped":
        found: dict[str, Any] = {
            name: Counter({k: v // copies for k, v in own.items()})
            if isinstance(own, Counter)
            else round(own / copies)
            for name, own in vars(self).items()
            if name != "kept_by_copy"
        }
        return Dropped(**found)

    def keeping(self, n_rows: int) -> "Dropped":
        """Return the counts of one imputed copy, whose own subset leaves so many rows."""
        outside = self.outside_subset + self.kept - n_rows
        return replace(self, outside_subset=outside, kept_by_copy=())

    @property
    def kept(self) -> int:
        left_out = self.outside_subset + self.missing + self.weightless + self.uninformative
        return self.total - left_out - self.unavailable - self.without_choice

    def reasons(self) -> list[str]:
        """Say, in a clause each, why rows were left out."""
        shown = [f"{name}: {count:,}" for name, count in self.by_variable.most_common(12)]
        where = ", ".join(shown + ["..."] * (len(self.by_variable) > len(shown)))
        clauses = [
            (self.outside_subset, "outside the subset"),
            (self.missing, f"with missing values ({where})"),
            (self.weightless, "with a weight or total count of 0"),
            (self.unavailable, "that were not available"),
            (self.without_choice, "of cases whose chosen row was left out"),
            (self.uninformative, "of sets with no case or no control"),
        ]
        return [f"{counted(count, 'row')} {why}" for count, why in clauses if count]


@dataclass(frozen=True)
class Selection:
    """Rows are fitted if they are in the subset, have all `required` values, and have
    weight.

    On Dask, where rows have no marks, `cases` and `chosen` leave out the cases that then have no
    chosen row or, if they may have `several`, no other.
    """

    required: dict[str, Node]
    counts: Node | None
    subset: Node | None
    weights: Node | None
    weights_name: str
    cases: Node | None = None
    chosen: Variable | None = None
    several: bool = False

    @property
    def columns(self) -> list[str]:
        chosen = None if self.chosen is None else self.chosen.node
        optional = self.counts, self.subset, self.weights, self.cases, chosen
        return columns_of(*self.required.values(), *(n for n in optional if n is not None))

    def apply(self, table: ColumnValues) -> tuple[Array | None, Dropped]:
        """Return the positions of the fitted rows, or None for all."""
        dropped = Dropped(table.n_rows)
        keep = np.ones(table.n_rows, bool)
        if self.subset is not None:
            keep &= truth_of(evaluate(self.subset, table), "subset")
            dropped.outside_subset = table.n_rows - int(keep.sum())
        wanted, incomplete = keep.copy(), {}
        for text, node in self.required.items():
            with naming(text):
                value = evaluate(node, table)
            if not is_complete(value):
                incomplete[text] = value
                missing = is_missing(value) & wanted
                dropped.in_turn += Counter({text: int((missing & keep).sum())})
                keep &= ~missing
                dropped.by_variable += Counter({text: int(missing.sum())})
                dropped.undefined += Counter({text: count_undefined(node, table, missing)})
        dropped.missing = int(np.count_nonzero(wanted) - np.count_nonzero(keep))
        weighed = self._with_weight(table, keep)
        dropped.weightless = int(np.count_nonzero(keep) - np.count_nonzero(weighed))
        for text, value in incomplete.items():
            check_finite(text, value, weighed)
        whole = self._in_whole_cases(table, weighed)
        dropped.without_choice = int(np.count_nonzero(weighed) - np.count_nonzero(whole))
        return None if dropped.kept == table.n_rows else np.flatnonzero(whole), dropped

    def _in_whole_cases(self, table: ColumnValues, keep: Array) -> Array:
        if self.cases is None or self.chosen is None:
            return keep
        codes, picked = evaluate(self.cases, table).codes, self.chosen.values(table) == 1
        keep = keep & np.isin(codes, codes[keep & picked])
        return keep & np.isin(codes, codes[keep & ~picked]) if self.several else keep

    def _with_weight(self, table: ColumnValues, keep: Array) -> Array:
        if self.weights is not None:
            with naming(self.weights_name):
                weights = numbers(evaluate(self.weights, table))
            check_amounts(self.weights_name, weights[keep])
            keep = keep & (weights > 0)
        if self.counts is not None:
            counts = evaluate(self.counts, table).values
            check_amounts("the outcome's counts", counts[:, keep])
            keep = keep & (counts.sum(axis=0) > 0)
        return keep


def truth_of(value: Any, name: str) -> Array:
    with naming(name):
        truth = numbers(value)
    if not np.isin(truth[~np.isnan(truth)], (0, 1)).all():
        raise MultinomialError(
            f"{name} must be True or False for each row, or a condition such as "
            '"age > 30", or a list of row positions.'
        )
    return truth == 1


def count_undefined(node: Node, table: ColumnValues, missing: Array) -> int:
    """Count the missing rows of a node whose columns are not missing there."""
    for name in columns_of(node):
        missing = missing & ~is_missing(table.columns[name])
    return int(missing.sum())


def check_finite(text: str, value: Value, rows: Array | slice) -> None:
    if isinstance(value, Factor):
        return
    values = row_sizes(value.values) if isinstance(value, Matrix) else numbers(value)[None]
    infinite = int(np.isinf(values[:, rows]).any(axis=0).sum())
    if infinite:
        raise MultinomialError(
            f"{text} is infinite in {counted(infinite, 'row')}. Correct those values, make "
            "them missing, or use another transform."
        )


def check_amounts(name: str, amounts: Array) -> None:
    problems = {
        "missing": np.isnan(amounts),
        "negative": amounts < 0,
        "infinite": amounts > 1e300,
    }
    for problem, found in problems.items():
        if count := int(found.sum()):
            raise MultinomialError(
                f"Found {counted(count, f'{problem} value')} in {name}. Every fitted row "
                "needs a finite value of 0 or more: correct those rows or leave them out."
            )


def both_true(first: Value, second: Value) -> Logical:
    return Logical(numbers(first) * numbers(second))
