"""The design: how variables become R's model matrix, on the fitted rows or on new ones."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from multinomial import limits
from multinomial.errors import MultinomialError
from multinomial.formula.compiler import naming
from multinomial.formula.contrasts import Coding, dummies
from multinomial.formula.nodes import Column, Node, columns_of, evaluate
from multinomial.formula.terms import Formula, Term, label
from multinomial.formula.values import ColumnValues, Matrix, as_factor, numbers, unseen_levels
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns

INTERCEPT = "(Intercept)"
# The one variable, and column of the data, that holds all of a sparse `exog`.
SPARSE_EXOG = "(sparse exog)"
# A term with this many dummies is stored sparse, and so is a sparse `exog` of this many columns.
SPARSE_FROM = 40


@dataclass(frozen=True)
class Variable:
    """A compiled variable. For a factor, `levels` has those that occur in the fitted rows."""

    text: str
    node: Node
    coding: Coding
    levels: tuple[Any, ...] | None = None
    # The code among `levels` of each of the node's levels, or None if all are kept.
    recode: Array | None = None

    def values(self, table: ColumnValues) -> Array:
        """Return a factor's codes (-1 if missing), or numbers as columns x rows."""
        if isinstance(self.node, Column):  # the usual case, in which nothing can fail
            value = table.columns[self.node.name]
        else:
            with naming(self.text):
                value = evaluate(self.node, table)
        if self.levels is None:
            return value.values if isinstance(value, Matrix) else numbers(value)[None]
        factor = as_factor(value)
        if self.recode is None:
            return factor.codes
        codes = factor.recoded(self.recode, self.levels).codes
        strays = np.unique(factor.codes[(codes < 0) & (factor.codes >= 0)])
        if len(strays):
            raise unseen_levels(self.text, [factor.levels[code] for code in strays], self.levels)
        return codes


@dataclass(frozen=True)
class TermColumns:
    """A term, the coding of each of its variables, and its place in the design."""

    variables: Term
    codings: tuple[Coding, ...]
    start: int
    stop: int
    is_sparse: bool

    @property
    def label(self) -> str:
        return label(self.variables)

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)

    def parts(self) -> list[tuple[str, ...]]:
        """For each column, the suffix of each variable. The first varies fastest."""
        parts: list[tuple[str, ...]] = [()]
        for coding in self.codings:
            parts = [(*part, suffix) for suffix in coding.suffixes for part in parts]
        return parts


@dataclass(frozen=True)
class Design:
    """Everything needed to build the design matrix for any rows."""

    variables: dict[str, Variable]
    terms: tuple[TermColumns, ...]
    intercept: bool
    names: tuple[str, ...]

    @classmethod
    def of(cls, formula: Formula, variables: dict[str, Variable]) -> "Design":
        terms = _lay_out(formula, variables)
        names = [INTERCEPT] * formula.intercept + [
            ":".join(v + suffix for v, suffix in zip(term.variables, part, strict=True))
            for term in terms
            for part in term.parts()
        ]
        if not names:
            raise MultinomialError("The formula has no intercept and no terms.")
        return cls(variables, terms, formula.intercept, told_apart(names))

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the data that the design reads."""
        return columns_of(*(variable.node for variable in self.variables.values()))

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        """For each column of the data, the variables that read it."""
        readers: dict[str, list[str]] = {}
        for text, variable in self.variables.items():
            for name in columns_of(variable.node):
                readers.setdefault(name, []).append(text)
        return readers

    def values(self, table: ColumnValues) -> dict[str, Array]:
        return {text: variable.values(table) for text, variable in self.variables.items()}

    def matrix(self, table: ColumnValues) -> Columns:
        return self.matrix_from(self.values(table), table.n_rows)

    def matrix_from(self, values: Mapping[str, Array], n_rows: int) -> Columns:
        """Build the design from the variables' values, none of them missing."""
        is_sparse = np.zeros(len(self.names), bool)
        for term in self.terms:
            is_sparse[term.span] = term.is_sparse
        # A column that no term fills is 0.
        dense = np.zeros((len(is_sparse) - is_sparse.sum(), n_rows))
        dense[: int(self.intercept)] = 1
        n_sparse, wide = 0, []
        for term in self.terms:
            if term.is_sparse:
                wide.append(self._sparse_columns(term, values, n_rows))
                n_sparse += term.stop - term.start
            else:
                dense[term.start - n_sparse : term.stop - n_sparse] = self.term_columns(
                    term, values
                )
        if not wide:
            return Columns(dense)
        return Columns(dense, sparse.hstack(wide, "csr") if wide[1:] else wide[0], is_sparse)

    def term_columns(self, term: TermColumns, values: Mapping[str, Array]) -> Array:
        """Build one term, densely. A factor may be given as levels x rows of shares."""
        columns = None
        for text, coding in zip(term.variables, term.codings, strict=True):
            part = values[text]
            if self.variables[text].levels is not None:
                part = _coded(part, coding)
            if columns is not None:
                part = (part[:, None] * columns).reshape(len(part) * len(columns), part.shape[1])
            columns = part
        assert columns is not None
        return columns

    def _sparse_columns(self, term: TermColumns, values: Mapping[str, Array], n_rows: int) -> Any:
        """Build a sparse `exog`, or a term with at most one entry in each row, as n x width."""
        if term.variables == (SPARSE_EXOG,):
            return values[SPARSE_EXOG].T
        place, entry = np.zeros(n_rows, int), np.ones(n_rows)
        filled, stride = np.ones(n_rows, bool), 1
        for text, coding in zip(term.variables, term.codings, strict=True):
            value = values[text]
            if self.variables[text].levels is None:
                entry *= value[0]
                continue
            codes = value.astype(int)
            if coding.reference is not None:
                filled &= codes != coding.reference
                codes -= codes > coding.reference
            place += stride * codes
            stride *= len(coding.suffixes)
        starts = np.concatenate([[0], np.cumsum(filled)])
        return sparse.csr_array((entry[filled], place[filled], starts), (n_rows, stride))

    def renamed(self, names: Sequence[str]) -> "Design":
        return replace(self, names=told_apart(names))


def _coded(values: Array, coding: Coding) -> Array:
    if coding.matrix is not None:
        return coding.matrix.T @ values if values.ndim == 2 else coding.matrix.T[:, values]
    kept = np.arange(len(coding.suffixes), dtype=np.int16)
    if coding.reference is not None:
        kept[coding.reference :] += 1
    return values[kept] if values.ndim == 2 else kept[:, None] == values


def told_apart(names: Sequence[str]) -> tuple[str, ...]:
    """Number the repeats of a name, as R's make.unique does."""
    taken = set(names)
    result: dict[str, None] = {}
    for name in names:
        unique, count = name, 0
        while unique in result or (count and unique in taken):
            count += 1
            unique = f"{name}.{count}"
        result[unique] = None
    return tuple(result)


def _lay_out(formula: Formula, variables: dict[str, Variable]) -> tuple[TermColumns, ...]:
    """Choose each factor's coding in each term, and each term's place, by R's rule.

    A factor gets contrasts if the rest of its term is empty or is within an earlier term, and
    otherwise a dummy for every level. With no intercept, the first factor gets every dummy.
    """
    terms, start = [], int(formula.intercept)
    needs_constant = not formula.intercept
    earlier: dict[str, set[int]] = defaultdict(set)
    has_interactions = any(len(term) > 1 for term in formula.terms)
    for number, term in enumerate(formula.terms):
        codings = []
        for text in term:
            variable = variables[text]
            coding = variable.coding
            if variable.levels is not None:
                rest = [earlier[other] for other in term if other != text]
                if needs_constant or (rest and not set.intersection(*rest)):
                    coding = dummies(variable.levels, None)
                needs_constant = False
            codings.append(coding)
        for text in term if has_interactions else ():
            earlier[text].add(number)
        width = math.prod(len(coding.suffixes) for coding in codings)
        if start + width > limits.COLUMNS:
            raise MultinomialError(
                f"With {label(term)}, the design passes the limit of {limits.COLUMNS:,} "
                "columns. Use fewer levels or lower-order interactions."
            )
        # Dummies, times single columns or other dummies, have one entry in each row.
        is_wide_dummies = width >= SPARSE_FROM and all(
            len(coding.suffixes) == 1 if variables[text].levels is None else coding.matrix is None
            for text, coding in zip(term, codings, strict=True)
        )
        is_sparse = term == (SPARSE_EXOG,) or is_wide_dummies
        terms.append(TermColumns(term, tuple(codings), start, start + width, is_sparse))
        start += width
    return tuple(terms)
