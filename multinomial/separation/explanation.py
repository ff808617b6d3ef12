"""Describing a separation in words: which classes, levels or terms cause it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.errors import counted, listing
from multinomial.formula.design import Design
from multinomial.numerics import Array
from multinomial.numerics.solution import Solution
from multinomial.text import printable

_MOST_CELLS_NAMED = 6
_Grouping = tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Separation:
    """Why some coefficients have no finite estimate. It prints as a description.

    Attributes
    ----------
    causes : tuple of str
        One clause for each cause.
    pairs : tuple
        The pairs of classes that the predictors tell apart without error.
    empty_cells : tuple
        For each combination of levels in which a class never occurs, a dict from
        variable to level, and the class.
    advice : str
        What to do about it.
    """

    causes: tuple[str, ...]
    pairs: tuple[tuple[Any, Any], ...]
    empty_cells: tuple[tuple[dict[str, Any], Any], ...]
    advice: str = (
        'For finite estimates use method="firth"; for the figures at which R stops, method="nnet".'
    )

    def __repr__(self) -> str:
        return printable(self.text)

    @property
    def text(self) -> str:
        return (
            f"The data are separated: {'; '.join(self.causes)}. Some coefficients have no finite "
            "estimate, so they get no standard error or p-value. " + self.advice
        )


def describe_separation(solution: Solution, sample: Sample) -> Separation:
    """Explain the removed cells by separated pairs of classes, by empty cells, or else by terms."""
    limit, design, classes = solution.limit, sample.design, sample.classes
    assert limit is not None
    chunks = sample.chunks()
    levels = _levels_by_variable(design, chunks)
    groupings = _groupings(design, levels)

    def read(chunk: Chunk) -> tuple[Array, list[Array]]:
        values = design.values(chunk.table)
        z = solution.basis.apply(design.matrix_from(values, chunk.table.n_rows))
        codes = [
            np.ravel_multi_index(
                [values[text].ravel().astype(int) for text in grouping],
                [len(levels[text]) for text in grouping],
            )
            for grouping in groupings
        ]
        return ~limit.removed_from(z), codes

    sizes = [int(np.prod([len(levels[text]) for text in grouping])) for grouping in groupings]

    def tally(chunk: Chunk) -> tuple[Array, ...]:
        possible, codes = read(chunk)
        tables = (
            np.array([np.bincount(code, row, size) for row in possible])
            for code, size in zip(codes, sizes, strict=True)
        )
        return chunk.counts @ possible.T, *tables

    overlap, *tables = chunks.sum(tally)
    apart = (overlap == 0) & (overlap.T == 0)
    empty = [(table == 0) & table.any(axis=0) for table in tables]

    def unexplained(chunk: Chunk) -> Array:
        possible, codes = read(chunk)
        explained = possible | (apart @ (chunk.counts > 0))
        for cells, code in zip(empty, codes, strict=True):
            explained |= cells[:, code]
        return ~explained @ chunk.totals

    cells = _named_cells(groupings, levels, empty)
    outcome = sample.recipe.outcome.text
    causes = _pair_clauses(apart, classes) + [
        "no row has " + listing(f"{v} = {x}" for v, x in (cell | {outcome: classes[k]}).items())
        for cell, k in cells[:_MOST_CELLS_NAMED]
    ]
    if len(cells) > _MOST_CELLS_NAMED:
        causes.append(f"and so for {counted(len(cells) - _MOST_CELLS_NAMED, 'more empty cell')}")
    leftover = chunks.sum(unexplained)
    if leftover.any():
        causes.append(_leftover_clause(solution, sample, leftover))
    return Separation(
        tuple(causes),
        tuple((classes[a], classes[b]) for a, b in np.argwhere(np.triu(apart))),
        tuple((cell, classes[k]) for cell, k in cells),
    )


def _levels_by_variable(design: Design, chunks: Any) -> dict[str, tuple[Any, ...]]:
    """Return the levels of each factor, and of each number that is only ever 0 or 1."""

    def binary(chunk: Chunk) -> set[str]:
        return {
            text
            for text, values in design.values(chunk.table).items()
            if values.shape[:-1] == (1,)
            and values[0, 0] in (0, 1)
            and np.isin(values, (0, 1)).all()
        }

    dummies = chunks.sum(binary, set.intersection)
    return {
        text: variable.levels or (0, 1)
        for text, variable in design.variables.items()
        if variable.levels or text in dummies
    }


def _groupings(design: Design, levels: dict[str, tuple[Any, ...]]) -> list[_Grouping]:
    """List each factor and each set of factors that a term crosses, the smallest sets first."""
    crossed = [tuple(text for text in term.variables if text in levels) for term in design.terms]
    small = [
        each for each in crossed if each and np.prod([float(len(levels[t])) for t in each]) < 1e6
    ]
    return sorted(dict.fromkeys([*((text,) for text in levels), *small]), key=len)


def _named_cells(
    groupings: list[_Grouping], levels: dict[str, tuple[Any, ...]], empty: list[Array]
) -> list[tuple[dict[str, Any], int]]:
    """List the empty cells, less those that a simpler statement covers."""
    found: list[tuple[dict[str, Any], int]] = []
    for grouping, table in zip(groupings, empty, strict=True):
        simpler = [(cell, k) for cell, k in found if len(cell) < len(grouping)]
        for code, k in np.argwhere(table.T):
            places = np.unravel_index(code, [len(levels[text]) for text in grouping])
            cell = {text: levels[text][at] for text, at in zip(grouping, places, strict=True)}
            if not any(k == other and wider.items() <= cell.items() for wider, other in simpler):
                found.append((cell, int(k)))
    return found


def _pair_clauses(apart: Array, classes: tuple[Any, ...]) -> list[str]:
    remaining, clauses = apart.copy(), []
    while remaining.any():
        k = remaining.sum(axis=1).argmax()
        others = listing(classes[j] for j in np.flatnonzero(remaining[k]))
        clauses.append(f"{classes[k]} is perfectly separated from {others}")
        remaining[k] = remaining[:, k] = False
    return clauses if len(clauses) <= 6 else [*clauses[:5], "and so are more classes"]


def _leftover_clause(solution: Solution, sample: Sample, leftover: Array) -> str:
    free = solution.separating_columns
    terms = [term.label for term in sample.design.terms if free[term.span].any()]
    ruled_out = (
        f"{sample.classes[k]} in {counted(round(leftover[k], 1), 'row')}"
        for k in np.flatnonzero(leftover)
    )
    return f"the values of {listing(terms or ['the predictors'])} rule out {listing(ruled_out)}"
