"""Describing a separation in words: which classes, levels or terms cause it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.data.cases import CaseRecipe
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.errors import counted, listing
from multinomial.fitting.fit import Fit
from multinomial.formula.design import Design
from multinomial.numerics import Array
from multinomial.numerics.rows import Block
from multinomial.text import printable

_MOST_CELLS_NAMED = 6
_FIRTH = 'For finite estimates use method="firth".'
_SIMPLIFY = "Merge sparse levels or classes, or drop the term."
_LIKE_R = 'The figures that R prints for them, as method="nnet" does, are arbitrary.'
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
    advice: str = _FIRTH

    def __repr__(self) -> str:
        return printable(self.text)

    @property
    def text(self) -> str:
        return (
            f"The data are separated: {'; '.join(self.causes)}. This means that the predictors "
            "rule out an outcome completely for some rows, so some coefficients are infinite and "
            "have no standard error or p-value. " + self.advice
        )


def describe_separation(fit: Fit, sample: Sample) -> Separation:
    """Say what causes a fit's separation, and what can be done."""
    found = (_among_alternatives if isinstance(sample.recipe, CaseRecipe) else _among_classes)(
        fit, sample
    )
    # Firth's own fit is never separated.
    remedy = _FIRTH if fit.supports('method="firth"') else _SIMPLIFY
    differs_from_r = fit.supports('method="nnet"') and not fit.approximate
    return replace(found, advice=f"{_LIKE_R} {remedy}" if differs_from_r else remedy)


def _along(fit: Fit, x: Any) -> Array:
    model, limit = fit.exact.model, fit.exact.solution.limit
    assert limit is not None
    return model.predictor.change(model.predictor.working_columns(x), limit.direction)


def _among_alternatives(fit: Fit, sample: Sample) -> Separation:
    """Explain the removed cells by alternatives that nobody chose, or else by terms."""
    unchosen = (sample.class_totals == 0) & (fit.parameters.intercept_at is not None)

    def n_cases(block: Block) -> float:
        settled = fit.exact.model.family.settled(block, _along(fit, block.x))
        return float(settled[~unchosen].any(axis=0) @ block.totals)

    causes = [f"no case chose {listing(sample.labels[unchosen])}"] * bool(unchosen.any())
    if count := sample.blocks().sum(n_cases):
        named = getattr(fit.parameters, "named", True)
        what = "rule out alternatives" if named else "tell cases from controls"
        where = counted(round(count, 1), "case" if named else "set")
        causes.append(f"the values of {_separating_terms(fit)} {what} in {where}")
    return Separation(tuple(causes), (), ())


def _among_classes(fit: Fit, sample: Sample) -> Separation:
    """Explain the removed cells by separated pairs of classes, by empty cells, or else by terms."""
    design, classes = sample.design, sample.classes
    chunks = sample.chunks()
    levels = _levels_by_variable(design, chunks)
    groupings = _groupings(design, levels)

    def read(chunk: Chunk) -> tuple[Array, list[Array]]:
        values = design.values(chunk.table)
        x = design.matrix_from(values, chunk.table.n_rows)
        codes = [
            np.ravel_multi_index(
                [values[text].ravel().astype(int) for text in grouping],
                [len(levels[text]) for text in grouping],
            )
            for grouping in groupings
        ]
        return ~fit.exact.model.family.removed(_along(fit, x), None), codes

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
        causes.append(_leftover_clause(fit, sample, leftover))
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


def separating_columns(fit: Fit) -> Array:
    """Mark the columns whose coefficient has no finite estimate in some equation."""
    limit, columns = fit.exact.solution.limit, fit.parameters.column_of
    assert limit is not None
    return np.isin(
        np.arange(len(fit.parameters.columns)), columns[limit.diverges(fit.exact.gradient)]
    )


def _separating_terms(fit: Fit) -> str:
    free = separating_columns(fit)
    terms = [term.label for term in fit.spec.design.terms if free[term.span].any()]
    return listing(terms or ["the predictors"])


def _leftover_clause(fit: Fit, sample: Sample, leftover: Array) -> str:
    ruled_out = (
        f"{sample.classes[k]} in {counted(round(leftover[k], 1), 'row')}"
        for k in np.flatnonzero(leftover)
    )
    return f"the values of {_separating_terms(fit)} rule out {listing(ruled_out)}"
