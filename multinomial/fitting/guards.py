"""Fits that are refused: too large, or beyond what float64 can decide."""

import numpy as np

from multinomial import limits
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, listing
from multinomial.fitting.fit import Fit
from multinomial.fitting.separation.cone import TIE
from multinomial.fitting.separation.detection import unmoved_space
from multinomial.fitting.separation.explanation import separating_columns
from multinomial.fitting.settings import Settings
from multinomial.models.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.solution import Limit


def checked_size(sample: Sample, settings: Settings, baseline: int) -> int:
    """Return the number of coefficients, if it is within the limit."""
    width, equations = len(sample.design.names), len(sample.classes) - 1
    widest = max(sample.design.terms, key=lambda term: term.stop - term.start, default=None)
    hint = f"The widest term is {widest.label}. " if widest else ""
    if sample.is_sparse:
        hint = "" if settings.takes_sparse else "ridge and lasso can take more. "
    size = len(settings.structure.parameters(sample, baseline).column_of)
    # Only the plain multinomial logit's ridge does without the information matrix.
    plain, most = settings.structure.kinds == ["multinomial"], limits.COEFFICIENTS
    stays_sparse = sample.is_sparse and settings.takes_sparse
    if plain and settings.model.ridge:
        most = limits.SPARSE_COEFFICIENTS if stays_sparse else limits.RIDGE_COEFFICIENTS
    if size > most:
        each = f" ({width:,} columns for each of {equations:,} equations)"
        raise MultinomialError(
            f"The model has {size:,} coefficients{each * (plain and equations > 1)}, and the limit "
            f"is {most:,}. {hint}Use fewer terms, levels or classes."
        )
    if plain and not stays_sparse and min(sample.shape) > limits.COEFFICIENTS:
        raise MultinomialError(
            f"With ridge, the rows or the columns must number {limits.COEFFICIENTS:,} at most, "
            "unless exog is a sparse matrix."
        )
    return size


def check_spread(sample: Sample, fit: Fit) -> None:
    """Refuse a separating column whose range is over 1e7 times its median absolute deviation.

    Its outliers set the scale, so its ordinary values would count as tied.
    """

    def spreads(chunk: Chunk) -> Array:
        columns = design.matrix(chunk.table)
        found, x = np.zeros((3, columns.width)), columns.dense
        subsample = x[:, :: 1 + x.shape[1] // 200]
        typical = np.median(np.abs(subsample - np.median(subsample, axis=1, keepdims=True)), axis=1)
        dense = slice(None) if columns.sparse is None else ~columns.is_sparse
        found[:, dense] = typical, -x.min(axis=1), x.max(axis=1)
        return found

    design, separating = sample.design, separating_columns(fit)
    typical, below, above = sample.chunks().sum(spreads, lambda a, b: np.maximum(a, b))
    extreme = np.flatnonzero(separating & (typical > 0) & (below + above > typical / (10 * TIE)))
    if len(extreme):
        column = extreme[0]
        raise MultinomialError(
            f"{sample.design.names[column]} runs from {-below[column]:g} to {above[column]:g}, "
            f"but most of its values are within about {typical[column]:.2g} of each other. That "
            "is too wide to tell whether the data are separated. Is one a code for missing?"
        )


def check_identified(likelihood: Likelihood) -> None:
    """Refuse a choice model whose parts overlap, which no single part's aliasing shows."""
    predictor = likelihood.predictor
    if not likelihood.size:
        raise MultinomialError(
            "There is nothing to fit: no term of the formula varies within cases, or is left free."
        )
    if (few := likelihood.thinned()) is not likelihood and not unmoved_space(few, None).size:
        return
    if (null := unmoved_space(likelihood, None)).size:
        moved = Limit(null[:, 0], null).diverges(predictor.reported_gradient)
        raise MultinomialError(
            f"The data don't determine {listing(np.array(predictor.parameters.names)[moved])}: "
            "some mixture of them changes no case's probabilities. Take out a term that the "
            "constants or the other parts imply, or merge levels where an alternative is absent."
        )
