"""Firth's (1993) fit: maximise log L + log det(I) / 2, where I is the information."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from multinomial.models.likelihood import Likelihood
from multinomial.models.predictor import Predictor, sets_in_cache
from multinomial.models.several_cases import SEVERAL_CASES
from multinomial.models.softmax import softmax
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.newton import Point, maximise, project
from multinomial.numerics.rows import Block
from multinomial.numerics.threads import one_blas_thread
from multinomial.numerics.together import Points, Preconditioner, batches, climb_together

# Random starts: about this many in all, at least this many for each maximum, and this many for
# each once a second local maximum is found.
_STARTS, _STARTS_EACH, _STARTS_IF_RUGGED = 64, 24, 192
_MOST_OBSERVATIONS_EACH = 100
_MOST_COEFFICIENTS = 60
# A second peak needs a row whose log-odds are poorly known. In simulated hard cases, some row's
# variance was always above 5.
_LEAST_VARIANCE = 2


@dataclass(frozen=True)
class FirthObjective:
    """The penalised likelihood. Its curvature is approximated by I, without the penalty's part."""

    likelihood: Likelihood
    # Steps that use only I converge slowly in small samples. BFGS estimates the rest.
    patience = 25

    def at(self, coef: Array, curvature: bool) -> Point:
        return self.at_each(coef[None], np.zeros(1, int)).one(0)

    def at_each(self, coefs: Array, sets: Array) -> Points:
        points = self.likelihood.at_each(coefs, sets, curvature=True)
        predictor = self.likelihood.predictor
        inverse, penalty = _inverses_and_penalties(points.curvature)
        of_family = _of_sets if self.likelihood.family == SEVERAL_CASES else _penalty_gradients

        def gradients(block: Block) -> Array:
            found = np.empty(coefs.shape)
            for part in sets_in_cache(len(coefs), len(block.totals) * coefs.shape[1] // 2):
                found[part] = of_family(
                    predictor, block.of_sets(sets[part]), coefs[part], inverse[part]
                )
            return found

        # The error of log det I grows with I's condition number, which the traces bound.
        condition = np.einsum("bii->b", points.curvature) * np.einsum("bii->b", inverse)
        return replace(
            points,
            value=points.value + penalty,
            rounding=points.rounding + 1e-15 * condition * np.isfinite(penalty),
            gradient=points.gradient + self.likelihood.rows.sum(gradients),
            inverse=inverse,
        )


def _inverses_and_penalties(information: Array) -> tuple[Array, Array]:
    """Return each I^-1 and log det(I) / 2, or the identity and -inf where I is singular."""
    roots = np.zeros(information.shape)
    for matrix, root in zip(information, roots, strict=True):
        factor, singular = lapack.dpotrf(matrix)
        if not singular:
            root[:] = lapack.dtrtri(factor)[0]
    diagonals = np.einsum("bii->bi", roots)
    usable = ((diagonals > 0) & (diagonals < 1e50)).all(axis=1)
    roots[~usable] = np.eye(information.shape[1])
    return roots @ roots.mT, np.where(usable, -np.log(diagonals).sum(axis=1), -np.inf)


def _penalty_gradients(predictor: Predictor, block: Block, coefs: Array, inverse: Array) -> Array:
    """With Q the covariance of a row's linear predictors, the penalty's derivative in eta_k is
    n p_k (a_k - p'a) / 2, where a = diag(Q) - 2 Q p."""
    with np.errstate(invalid="ignore", over="ignore"):  # where a trial step went far astray
        probs = softmax(predictor.linear_each(block, coefs))[1:].swapaxes(0, 1)
        q = predictor.linear_covariance(block.x, len(block.totals), inverse)
        a = np.einsum("bkkn->bkn", q) - 2 * np.einsum("bkln,bln->bkn", q, probs)
        a -= np.einsum("bkn,bkn->bn", probs, a)[:, None]
        a *= probs * (block.totals / 2)
        if block.factors is not None:
            a *= block.factors[:, None]
        return predictor.pull_back(block.x, a.swapaxes(0, 1))


def _of_sets(predictor: Predictor, block: Block, coefs: Array, inverse: Array) -> Array:
    """With I^-1 = R R', the penalty's derivative in eta is half the sum of the second derivatives
    of E(y) along the columns of R."""
    (count, size), (counts, totals) = coefs.shape, block.side_by_side(len(coefs))
    variances, axes = np.linalg.eigh(inverse)
    roots = (axes * np.sqrt(variances.clip(0))[:, None]).transpose(2, 0, 1).reshape(-1, size)
    along = predictor.changes(block.x, roots)[1:].reshape(len(counts) - 1, size, len(totals))
    fitted = SEVERAL_CASES(predictor.linear_each(block, coefs).reshape(counts.shape))
    bends = fitted.derivatives(counts, along.swapaxes(0, 1), twice=True).sum(axis=0)[1:]
    return predictor.pull_back(block.x, (bends * totals / 2).reshape(len(bends), count, -1))


def highest_peaks(
    objective: FirthObjective, found: Sequence[Point], held: Array | None
) -> list[Point]:
    """Climb from seeded starts around some local maxima, and return the highest found for each.

    Each keeps still along its own of the B x m x q `held`. The penalty is not concave, so a small
    sample, or one with outliers, can have several maxima. The search is skipped for large samples,
    for large models, on Dask, and where every row's log-odds are well known.
    """
    likelihood, best = objective.likelihood, list(found)
    small = likelihood.weight <= _MOST_OBSERVATIONS_EACH * likelihood.size
    if not small or likelihood.size > _MOST_COEFFICIENTS or not likelihood.n_local_rows:
        return best
    if max(_largest_variance(likelihood, each) for each in best) < _LEAST_VARIANCE:
        return best
    generator, searched = np.random.default_rng(0), list(range(len(best)))
    fixed = [None] * len(best) if held is None else list(held)
    count = max(_STARTS // len(best), _STARTS_EACH)
    while searched:
        shares, noise = _disturbances(generator, count, likelihood.size)
        moves = (project((shares * best[at].coef + noise).T, fixed[at]).T for at in searched)
        owners = np.repeat(searched, count)
        starts = np.array([best[at].coef for at in owners]) + np.vstack(list(moves))
        values, coefs, at_peak = _climbed(objective, starts, None if held is None else held[owners])
        gains, searched = values - [best[at].value for at in owners], []
        for place in np.flatnonzero(gains > 1e-5):
            if values[place] > best[at := int(owners[place])].value + 1e-5:
                peak = maximise(objective, coefs[place], fixed=fixed[at], enough=1e-12)
                if peak.converged and peak.point.value > best[at].value + 1e-6:
                    best[at], searched = peak.point, sorted({*searched, at})
        if count < _STARTS_IF_RUGGED and (searched or (at_peak & (gains < -1e-3)).any()):
            count, searched = _STARTS_IF_RUGGED, list(range(len(best)))
    return best


def _largest_variance(likelihood: Likelihood, peak: Point) -> float:
    information = (
        likelihood.at(peak.coef, True).curvature if peak.curvature is None else peak.curvature
    )
    inverse, penalty = _inverses_and_penalties(information[None])

    def largest(block: Block) -> float:
        found = likelihood.predictor.linear_covariance(block.x, len(block.totals), inverse[0])
        return float(np.einsum("kkn->kn", found).max(initial=0))

    return likelihood.rows.sum(largest, max) if np.isfinite(penalty[0]) else np.inf


def _disturbances(generator: np.random.Generator, count: int, size: int) -> tuple[Array, Array]:
    """Draw the shares of a peak's own coefficients, and the noise, that are added to make
    starts."""
    shares, noise = np.empty((count, 1)), np.empty((count, size))
    for at in range(count):
        noise[at] = generator.normal(0, generator.choice([1, 4]), size)
        shares[at] = generator.uniform(-1, 0.5)
    return shares, noise


def _climbed(objective: FirthObjective, starts: Array, held: Array | None) -> Iterator[Array]:
    """Return the values and the coefficients that the climbs reach, and which are at a peak."""

    def ends(part: slice) -> list[tuple[Array, ...]]:
        metric = Preconditioner(None, None if held is None else held[part])
        climbs = climb_together(objective.at_each, starts[part], metric, 1e-6, 200)
        return [(climbs.points.value, climbs.points.coef, climbs.converged)]

    with one_blas_thread():
        found = LocalBlocks(batches(len(starts), 4 * starts.shape[1] ** 2)).sum(ends)
    return map(np.concatenate, zip(*found, strict=True))
