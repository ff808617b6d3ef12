"""Exact detection of separation, and the limiting model that remains (Geyer, 2009)."""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from multinomial.fitting.separation.cone import widest_direction
from multinomial.models.likelihood import Likelihood
from multinomial.models.softmax import Softmax
from multinomial.numerics import Array
from multinomial.numerics.newton import Optimum, maximise, restrict
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Limit

_MOST_GUESSES = 4
# exp(-37) is below the rounding error of a probability.
_NEGLIGIBLE_LOG_ODDS = 37.0


def drift(likelihood: Likelihood, limit: Limit, coef: Array) -> Array:
    """Return a finite move along the separating direction that makes removed cells negligible."""
    predictor, family = likelihood.predictor, likelihood.family

    def distance(block: Block) -> float:
        along = predictor.change(block.x, limit.direction)
        return family.distance(block, predictor.linear(block, coef), along, _NEGLIGIBLE_LOG_ODDS)

    return likelihood.rows.sum(distance, max) * limit.direction


def explore(
    likelihood: Likelihood, start: Array, fixed: Array | None, most_steps: int = 40
) -> Optimum:
    """Take Newton steps until near the supremum, as `maximum_exists` needs."""
    enough = 1e-7 * likelihood.weight
    return maximise(likelihood, start, fixed=fixed, enough=enough, maxiter=most_steps)


def maximum_exists(likelihood: Likelihood, trial: Optimum, fixed: Array | None) -> bool:
    """Try to prove, from one exact Newton step, that the data are not separated.

    The score is a sum of the cells' vectors, with positive weights. Their linearised values after
    the step solve the score equations. If those are still positive, the maximum exists, by
    Stiemke's lemma. False proves nothing.
    """
    information = restrict(trial.point.curvature, fixed)
    factor, failed = lapack.dpotrf(information)
    if failed or lapack.dpocon(factor, np.linalg.norm(information, 1))[0] < 1e-12:
        return False  # the step is too inexact to prove anything

    family, (predictor, rows) = likelihood.family, likelihood.summed

    def falling(block: Block) -> int:
        step = predictor.change(block.x, trial.step)
        # No softmax probability changes by more than the linear predictors' range, on the log
        # scale.
        if isinstance(family, Softmax) and step.max(initial=0) - step.min(initial=0) < 0.5:
            return 0
        return int(family(predictor.linear(block, trial.point.coef)).falling(block, step).sum())

    return not rows.sum(falling)


def find_limit(
    likelihood: Likelihood, subsample: Likelihood, trial: Optimum, fixed: Array | None
) -> Limit | None:
    """Decide exactly whether the data are separated, after a trial fit to a subsample.

    If some cells have a maximum by themselves, every separating direction leaves their log-odds
    unchanged. So the trial only narrows the search, and can't change the answer.
    """
    space = (
        _candidate_space(subsample, trial, fixed)
        if isinstance(likelihood.family, Softmax)
        else None
    )
    if space is None:
        space = np.eye(likelihood.size) if fixed is None else linalg.null_space(fixed.T)
    likelihoods = [likelihood] if subsample is likelihood else [subsample, likelihood]
    found = widest_direction(likelihoods, space)
    return None if found is None else Limit(*found)


def _candidate_space(subsample: Likelihood, trial: Optimum, fixed: Array | None) -> Array | None:
    """Return an orthonormal basis of a space that contains every separating direction.

    Remove the cells that seem to be going to 0. If the rest have a maximum, the space is their
    null space. After a few failed guesses, return None.
    """
    predictor, family = subsample.predictor, subsample.family
    for _ in range(_MOST_GUESSES):

        def vanishing(block: Block, trial: Optimum = trial) -> Array:
            fitted = family(predictor.linear(block, trial.point.coef))
            falling = fitted.falling(block, predictor.change(block.x, trial.step))
            return falling | ((fitted.probabilities < 1e-9) & (block.counts == 0))

        subsample = subsample.without(vanishing)
        null = unmoved_space(subsample, fixed)
        held = both(fixed, null)
        trial = explore(subsample, trial.point.coef, held)
        if maximum_exists(subsample, trial, held):
            return null
    return None


def both(fixed: Array | None, null: Array) -> Array:
    """Join two sets of directions that are orthogonal to each other."""
    return null if fixed is None else np.hstack([fixed, null])


def unmoved_space(likelihood: Likelihood, fixed: Array | None) -> Array:
    """Return an orthonormal basis of the free directions that leave the likelihood unchanged.

    It is the null space of the information. That is taken at equal weights and probabilities,
    so that a small probability can't pass for a loss of rank.
    """
    even = replace(likelihood, rows=likelihood.rows.map(likelihood.family.with_equal_weights))
    gram = restrict(even.at(np.zeros(even.size), curvature=True).curvature, fixed)
    factor, order, rank, _ = lapack.dpstrf(gram, tol=1e-12 * gram.diagonal().max())
    null = np.zeros((len(gram), len(gram) - rank))
    null[order[rank:] - 1] = np.eye(len(gram) - rank)
    if rank:
        top = factor[:rank]
        null[order[:rank] - 1] = -linalg.solve_triangular(top[:, :rank], top[:, rank:])
    return linalg.qr(null, mode="economic")[0]
