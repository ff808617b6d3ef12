"""Exact detection of separation, and the limiting model that remains (Geyer, 2009)."""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from multinomial.families.likelihood import Likelihood
from multinomial.families.softmax import Softmax
from multinomial.numerics import Array
from multinomial.numerics.newton import Optimum, maximise, restrict
from multinomial.numerics.rows import REMOVED, Block
from multinomial.numerics.solution import Limit, ThresholdLimit
from multinomial.separation.cone import widest_direction

_MOST_GUESSES = 4
# exp(-37) is below the rounding error of a probability.
_NEGLIGIBLE_LOG_ODDS = 37.0


def drift(likelihood: Likelihood, limit: Limit, coef: Array) -> Array:
    """Return a finite move along the separating direction that makes removed cells negligible."""

    def distance(block: Block) -> float:
        margins, behind = limit.margins(block.x), limit.behind(block.linear(coef), block.x)
        needed = (_NEGLIGIBLE_LOG_ODDS - behind[margins > 0.5]) / margins[margins > 0.5]
        return float(needed.max(initial=1))

    return likelihood.rows.sum(distance, max) * limit.direction


def explore(
    likelihood: Likelihood, start: Array, fixed: Array | None, most_steps: int = 40
) -> Optimum:
    """Take Newton steps until near the supremum, as `maximum_exists` needs."""
    enough = 1e-7 * likelihood.weight
    return maximise(likelihood, start, fixed=fixed, enough=enough, maxiter=most_steps)


def _falling(block: Block, trial: Optimum) -> tuple[Array, Array]:
    """Mark the unobserved cells with d log p <= -1/2 along the Newton step. Also return every p."""
    family = Softmax(block.linear(trial.point.coef))
    change = family.log_slopes(block.scores(trial.step))
    falling = (change <= -0.5) & (block.counts == 0)
    if block.offset is not None:
        falling &= block.offset > REMOVED
    return falling, family.probabilities


def maximum_exists(likelihood: Likelihood, trial: Optimum, fixed: Array | None) -> bool:
    """Try to prove, from one exact Newton step, that the data are not separated.

    The linearised probabilities p (1 + d log p) solve the score equations. If they are positive
    in every unobserved cell, the maximum exists, by Stiemke's lemma. False proves nothing.
    """
    information = restrict(trial.point.curvature, fixed)
    factor, failed = lapack.dpotrf(information)
    if failed or lapack.dpocon(factor, np.linalg.norm(information, 1))[0] < 1e-12:
        return False  # the step is too inexact to prove anything

    def falling(block: Block) -> int:
        # No log-probability changes by more than the linear predictors' range.
        changes = block.scores(trial.step)
        is_small = changes.max(initial=0) - changes.min(initial=0) < 0.5
        return 0 if is_small else int(_falling(block, trial)[0].sum())

    return not likelihood.rows.sum(falling)


def find_limit(
    likelihood: Likelihood, subsample: Likelihood, trial: Optimum, fixed: Array | None
) -> Limit | None:
    """Decide exactly whether the data are separated, after a trial fit to a subsample.

    If some cells have a maximum by themselves, every separating direction leaves their log-odds
    unchanged. So the trial only narrows the search, and can't change the answer.
    """
    space = _candidate_space(subsample, trial, fixed)
    likelihoods = [likelihood] if subsample is likelihood else [subsample, likelihood]
    found = widest_direction(likelihoods, space)
    return None if found is None else Limit(*found)


def find_threshold_limit(
    likelihood: Likelihood, subsample: Likelihood, fixed: Array | None
) -> Limit | None:
    """Decide the same for ordered classes. They have few free directions, so all are searched."""
    space = np.eye(likelihood.size) if fixed is None else linalg.null_space(fixed.T)
    likelihoods = [likelihood] if subsample is likelihood else [subsample, likelihood]
    found = widest_direction(likelihoods, space)
    return None if found is None else ThresholdLimit(*found)


def _candidate_space(subsample: Likelihood, trial: Optimum, fixed: Array | None) -> Array:
    """Return an orthonormal basis of a space that contains every separating direction.

    Remove the cells that seem to be going to 0. If the rest have a maximum, the space is their
    null space. After a few failed guesses, it is all the free directions.
    """
    for _ in range(_MOST_GUESSES):

        def vanishing(block: Block, trial: Optimum = trial) -> Array:
            falling, probs = _falling(block, trial)
            return falling | ((probs < 1e-9) & (block.counts == 0))

        subsample = subsample.without(vanishing)
        null = unmoved_space(subsample, fixed)
        held = both(fixed, null)
        trial = explore(subsample, trial.point.coef, held)
        if maximum_exists(subsample, trial, held):
            return null
    return np.eye(subsample.size) if fixed is None else linalg.null_space(fixed.T)


def both(fixed: Array | None, null: Array) -> Array:
    """Join two sets of directions that are orthogonal to each other."""
    return null if fixed is None else np.hstack([fixed, null])


def unmoved_space(likelihood: Likelihood, fixed: Array | None) -> Array:
    """Return an orthonormal basis of the free directions that leave the likelihood unchanged.

    It is the null space of the information. That is taken at equal weights and probabilities,
    so that a small probability can't pass for a loss of rank.
    """

    def evened(block: Block) -> Block:
        if likelihood.family.has_thresholds:
            equal = np.append(0, likelihood.family.linear_at(np.ones(len(block.counts))))
            offset = np.broadcast_to(equal[:, None], block.counts.shape)
            return replace(block, counts=1.0 * (block.counts > 0), offset=offset)
        plain = replace(block, offset=None, totals=np.ones_like(block.totals))
        return plain if block.offset is None else plain.without(block.offset <= REMOVED)

    even = replace(likelihood, rows=likelihood.rows.map(evened))
    gram = restrict(even.at(np.zeros(even.size), curvature=True).curvature, fixed)
    factor, order, rank, _ = lapack.dpstrf(gram, tol=1e-12 * gram.diagonal().max())
    null = np.zeros((len(gram), len(gram) - rank))
    null[order[rank:] - 1] = np.eye(len(gram) - rank)
    if rank:
        top = factor[:rank]
        null[order[:rank] - 1] = -linalg.solve_triangular(top[:, :rank], top[:, rank:])
    return linalg.qr(null, mode="economic")[0]
