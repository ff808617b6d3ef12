"""Ridge: the most probable slopes under a Gaussian prior, and the choice of its strength."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.folds import held_out_counts
from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, quoted
from multinomial.fitting.conjugate import HessianFree
from multinomial.models.by_class import ByClass
from multinomial.models.likelihood import Likelihood
from multinomial.models.model import Model
from multinomial.models.parameters import Parameters
from multinomial.models.structures import Structure
from multinomial.numerics import Array
from multinomial.numerics.basis import column_squares
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.newton import Optimum, Penalised, maximise
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Solution

# With more coefficients than this, conjugate gradients are quicker than forming the Hessian.
_MOST_TO_FACTOR = 300
FOLDS = 5


def ridge_maximum(
    likelihood: Likelihood, strength: float, start: Array, **stopping: Any
) -> Optimum:
    penalised = Penalised(likelihood, likelihood.predictor.ridge(strength))
    is_large = likelihood.size > _MOST_TO_FACTOR and likelihood.n_local_rows
    plain = isinstance(likelihood.predictor, ByClass)
    objective = HessianFree(penalised, likelihood) if is_large and plain else penalised
    return maximise(objective, start, **stopping).checked()


def ridge_solution(optimum: Optimum, likelihood: Likelihood) -> Solution:
    """Describe a penalised optimum. It has no covariance."""
    llf = likelihood.at(optimum.coef, curvature=False).value
    return Solution(optimum.coef, llf, optimum.point.value, None, optimum.history)


def choose_ridge(sample: Sample, baseline: int, structure: Structure, seed: int) -> pd.DataFrame:
    """Return the held-out log-loss of penalties half a decade apart, strongest first."""
    sample.require_local('ridge="cv"')
    rows, design = sample.blocks(collapse=False).cache(), sample.design
    held_out = _held_out(sample, structure.parameters(sample, baseline), seed)
    columns = sample.chunks(collapse=False).map(
        lambda chunk: Block(design.matrix(chunk.table), chunk.counts, chunk.totals)
    )
    squares = column_squares(columns, design.intercept)[0][int(design.intercept) :]
    squares = squares[squares > 1e-20 * squares.max(initial=0)]
    if not len(squares):
        raise MultinomialError('ridge="cv" needs a predictor that varies.')
    # The grid runs from far above the largest sum of squares, where every slope is near 0, to far
    # below the smallest, where none is shrunk.
    top, bottom = np.ceil(np.log10(squares.max()) + 2), np.log10(np.median(squares))
    losses: dict[float, float] = {}
    found = None
    for strength in 10 ** np.arange(top, min(bottom - 7, np.log10(squares.min()) - 2), -0.5):
        predictor = structure.predictor(sample, baseline, rows, strength)
        whole = Model(predictor, structure.family).likelihood(rows)
        starts = (
            np.tile(whole.null_start(), (len(held_out), 1))
            if found is None
            else predictor.nearest(found)
        )
        found, loss = np.empty((len(held_out), len(predictor.parameters.column_of))), 0.0
        for fold, counts in enumerate(held_out):
            training, test = _split(whole, counts)
            theta = ridge_maximum(training, strength, starts[fold], enough=1e-10 * sample.nobs).coef
            loss -= test.at(theta, curvature=False).value
            found[fold] = predictor.reported(theta)
        losses[float(strength)] = loss / sample.nobs
        if loss / sample.nobs > 1.1 * min(losses.values()):
            break  # well past the minimum, and weaker penalties are slow to fit
    return pd.DataFrame({"log_loss": losses}).rename_axis("ridge")


def _held_out(sample: Sample, parameters: Parameters, seed: int) -> list[Array]:
    """Return each fold's K x n counts. A class with a constant must be left in every training
    set."""
    counts = sample.by_row(lambda chunk: chunk.counts, 'ridge="cv"')
    folds = list(held_out_counts(sample, counts, FOLDS, seed))
    lost = np.any([~(counts - each).any(axis=1) for each in folds], axis=0)
    if lost.any() and parameters.intercept_at is not None:
        raise MultinomialError(
            f'ridge="cv" needs two rows or more of class {quoted(sample.labels[lost])}, and two '
            "clusters if there are any."
        )
    return folds


def _split(whole: Likelihood, held_out: Array) -> tuple[Likelihood, Likelihood]:
    """Return the likelihoods of the training counts and of the held-out counts."""
    assert isinstance(whole.rows, LocalBlocks)
    sides: tuple[list[Block], list[Block]] = ([], [])
    start = 0
    for block in whole.rows.items:
        test = held_out[:, start : start + len(block.totals)]
        start += len(block.totals)
        for side, counts in zip(sides, (block.counts - test, test), strict=True):
            totals = counts.sum(axis=0)
            side.append(replace(block, counts=counts, totals=totals).take(np.flatnonzero(totals)))
    return replace(whole, rows=LocalBlocks(sides[0])), replace(whole, rows=LocalBlocks(sides[1]))
