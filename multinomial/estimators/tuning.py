"""Choosing the ridge penalty by stratified cross-validation."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.data.sample import Sample
from multinomial.errors import MultinomialError, quoted
from multinomial.estimators.maximum import null_start
from multinomial.estimators.ridge import newton_objective, ridge_basis, ridge_penalty
from multinomial.families.likelihood import Likelihood
from multinomial.numerics import Array
from multinomial.numerics.basis import Moments
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.folds import dealt_counts
from multinomial.numerics.newton import maximise
from multinomial.numerics.rows import Block

FOLDS = 5


def choose_ridge(sample: Sample, seed: int) -> pd.DataFrame:
    """Return the held-out log-loss of penalties half a decade apart, strongest first."""
    sample.require_local('ridge="cv"')
    rows = sample.blocks(collapse=False).cache()
    assert isinstance(rows, LocalBlocks)
    intercept, n_classes = sample.design.intercept, len(sample.classes)
    held_out = _deal(rows, sample.classes, seed, sample.distinct)
    squares = Moments.of(rows, intercept).gram.diagonal()[int(intercept) :]
    squares = squares[squares > 1e-20 * squares.max(initial=0)]
    if not len(squares):
        raise MultinomialError('ridge="cv" needs a predictor that varies.')
    # The grid runs from far above the largest sum of squares, where every slope is near 0, to far
    # below the smallest, where none is shrunk.
    top, bottom = np.ceil(np.log10(squares.max()) + 2), np.log10(np.median(squares))
    losses: dict[float, float] = {}
    slopes: Array | None = None
    for strength in 10 ** np.arange(top, min(bottom - 7, np.log10(squares.min()) - 2), -0.5):
        basis = ridge_basis(rows, sample.intercept_at, strength, sample.shape)
        whole = Likelihood.on(basis, rows, n_classes)
        starts = np.tile(null_start(whole, basis.constant), (FOLDS, 1))
        if slopes is not None:
            starts = linalg.lstsq(basis.transform, slopes.T)[0].T.reshape(FOLDS, -1)
        found, loss = [], 0.0
        for start, counts in zip(starts, held_out, strict=True):
            training, test = _split(whole, counts)
            penalised = ridge_penalty(training, basis, sample.intercept_at, strength)
            enough = 1e-10 * sample.nobs
            coef = (
                maximise(newton_objective(penalised, training), start, enough=enough).checked().coef
            )
            loss -= test.at(coef, curvature=False).value
            found.append(basis.to_raw(coef)[1:])
        slopes, losses[float(strength)] = np.vstack(found), loss / sample.nobs
        if loss / sample.nobs > 1.1 * min(losses.values()):
            break  # well past the minimum, and weaker penalties are slow to fit
    return pd.DataFrame({"log_loss": losses}).rename_axis("ridge")


def _deal(
    rows: LocalBlocks[Block], classes: tuple[object, ...], seed: int, distinct: Array | None = None
) -> list[Array]:
    """Return each fold's K x n counts, assigning a class's shuffled rows to the folds in turn.

    A whole-number weight is that many observations, which may fall in several folds.
    """
    counts = np.hstack([block.counts for block in rows.items])
    units = counts if (counts % 1 == 0).all() else (counts > 0).astype(float)
    if distinct is not None:
        units = (counts > 0) * distinct
    if rare := [c for c, size in zip(classes, units.sum(axis=1), strict=True) if size < 2]:
        raise MultinomialError(f'ridge="cv" needs two rows or more of class {quoted(rare)}.')
    return list(dealt_counts(counts, units, FOLDS, seed))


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
