"""Fits that are refused: too large, or beyond what float64 can decide."""

import numpy as np

from multinomial import limits
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError
from multinomial.estimators.options import FitOptions
from multinomial.numerics import Array
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Solution
from multinomial.separation.cone import TIE


def checked_size(sample: Sample, options: FitOptions) -> int:
    """Return the number of coefficients, if it is within the limit."""
    width, equations = len(sample.design.names), len(sample.classes) - 1
    widest = max(sample.design.terms, key=lambda term: term.stop - term.start, default=None)
    hint = f"The widest term is {widest.label}. " if widest else ""
    check_shape(sample.dropped.kept, width, equations, bool(options.ridge), hint)
    return width * equations


def check_shape(n_rows: int, width: int, equations: int, ridge: bool, hint: str = "") -> None:
    most = limits.RIDGE_COEFFICIENTS if ridge else limits.COEFFICIENTS
    if width * equations > most:
        raise MultinomialError(
            f"The model has {width * equations:,} coefficients ({width:,} columns for each of "
            f"{equations:,} equations), and the limit is {most:,}. {hint}"
            "Use fewer terms, levels or classes."
        )
    if ridge and min(width, n_rows) > limits.COEFFICIENTS:
        raise MultinomialError(
            f"With ridge, the rows or the columns must number {limits.COEFFICIENTS:,} at most."
        )


def check_spread(sample: Sample, solution: Solution) -> None:
    """Refuse a separating column whose range is over 1e7 times its median absolute deviation.

    Its outliers set the scale, so its ordinary values would count as tied.
    """

    def spreads(block: Block) -> Array:
        found, x = np.zeros((3, block.x.width)), block.x.dense
        subsample = x[:, :: 1 + x.shape[1] // 200]
        typical = np.median(np.abs(subsample - np.median(subsample, axis=1, keepdims=True)), axis=1)
        dense = slice(None) if block.x.sparse is None else ~block.x.is_sparse
        found[:, dense] = typical, -x.min(axis=1), x.max(axis=1)
        return found

    separating = solution.separating_columns
    typical, below, above = sample.blocks().sum(spreads, lambda a, b: np.maximum(a, b))
    extreme = np.flatnonzero(separating & (typical > 0) & (below + above > typical / (10 * TIE)))
    if len(extreme):
        column = extreme[0]
        raise MultinomialError(
            f"{sample.design.names[column]} runs from {-below[column]:g} to {above[column]:g}, "
            f"but most of its values are within about {typical[column]:.2g} of each other. That "
            "is too wide to tell whether the data are separated. Is one a code for missing?"
        )
