"""Rao's score test, for terms whose likelihood ratio is too large in sparse data."""

import math
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from multinomial.fitting.refits import Refits
from multinomial.numerics.covariance import dense, lengths_of
from multinomial.numerics.restriction import DEPENDENT, Restriction
from multinomial.numerics.rows import Block

# A χ² approximation stands while it makes a 5% test reject at most this often: the 7% that the
# manual allows, less a margin for the error of the estimate.
_LARGEST_SIZE = 0.065
# A row of `excess` costs K³. Past this much in all, a sample of the rows stands for them.
_MOST_WORK, _FEWEST_ROWS = 2**28, 100


def is_inflated(excess: float, df: float) -> bool:
    """Say whether a statistic whose mean is `excess` above its df would reject too often."""
    if not (df > 0 and excess > 0):
        return False
    return bool(special.chdtrc(df, special.chdtri(df, 0.05) * df / (df + excess)) > _LARGEST_SIZE)


def may_be_sparse(refits: Refits, df: float) -> bool:
    """Rule out, in one cheap pass, that a likelihood ratio on so many df is inflated.

    A multinomial model's `excess` is mean ‖z‖⁴ (Σ 1 / c - 1) / 6 n, for orthonormal columns z and
    class shares c. A slope that the equations share acts as in the most even split of the classes.
    """
    fit, parameters = refits.fit, refits.fit.parameters
    if not fit.supports("score tests"):
        return False
    totals = fit.spec.class_totals[fit.spec.class_totals > 0]
    shares, slopes = totals / totals.sum(), parameters.column_of != parameters.intercept_at
    if np.bincount(parameters.column_of[slopes], minlength=1).max() > 1:
        classes = (1 / shares).sum() - 1
    else:
        classes = 1 / np.clip(1 - shares.max(), 1e-9, 0.25) + 1
    return is_inflated(classes * refits.fourth_powers / (6 * totals.sum() ** 2), df)


def excess(refits: Refits, larger: Restriction, smaller: Restriction) -> float:
    """Estimate how far the mean of the likelihood ratio between two submodels is above its df.

    At the null model, let a row's classes have probabilities p and scores s, and let G_kl be
    s_k' I^-1 s_l. A model adds (Σ p_k G_kk² + 2 Σ p_k p_l G_kl²) / 6 for each observation. For a
    factor in a multinomial model, that is Williams' (1976) correction.
    """
    predictor, family = refits.predictor, refits.fit.model.family
    theta, information = refits.at_null
    covariances = np.array(
        [
            free @ linalg.pinvh(free.T @ information @ free) @ free.T
            for free in (larger.free, smaller.free)
        ]
    )

    wanted = max(_MOST_WORK / refits.fit.n_classes**3, _FEWEST_ROWS)
    spacing = refits.fourth_powers / wanted if refits.sample.dropped.kept > wanted else 0

    def of_block(block: Block) -> float:
        block = _thinned(block, spacing) if spacing else block
        fitted, ones = family(predictor.linear(block, theta)), np.ones(len(block.totals))
        probs = fitted.probabilities
        classes = np.eye(len(probs))[:, :, None] * ones
        scores = np.array([fitted.scores(own, ones) for own in classes]).transpose(2, 0, 1)
        spreads = np.moveaxis(predictor.linear_covariance(block.x, len(ones), covariances), -1, 1)
        change = np.subtract(*(scores @ spreads @ scores.mT) ** 2)
        by_row = np.einsum("nkk,kn->n", change, probs)
        return float((by_row + 2 * np.einsum("nkl,kn,ln->n", change, probs, probs)) @ block.totals)

    return refits.likelihood.rows.sum(of_block) / 6


def _thinned(block: Block, spacing: float) -> Block:
    """Take rows at even steps along the running sum of ‖z‖⁴. Each stands for its step."""
    sizes = block.x.norms() ** 4 * block.totals
    if not 0 < (count := math.ceil(sizes.sum() / spacing)) < len(sizes):
        return block
    step = sizes.sum() / count
    rows = np.searchsorted(sizes.cumsum(), (np.arange(count) + 0.5) * step)
    return replace(block.take(rows), totals=block.totals[rows] * step / sizes[rows])


def score_test(refits: Refits, larger: Restriction, smaller: Restriction) -> tuple[float, float]:
    """Return the statistic and its df, from the score at the smaller model's maximum.

    Fitting that model's p columns shrinks the information, which the factor (n - p) / n allows
    for. With no other term, this is the "N - 1" χ² test of a table.
    """
    theta = smaller.origin + smaller.free @ refits.fit_within(smaller).solution.finite
    score, found = refits.likelihood.at(theta, curvature=False).gradient, []
    information = refits.expected_information(theta)
    for free in (larger.free, smaller.free):
        # Directions that separation has emptied carry no information, and no degree of freedom.
        sizes, axes = linalg.eigh(free.T @ information @ free)
        kept = sizes > 1e-9 * np.abs(information).max()
        found.append([((score @ free @ axes[:, kept]) ** 2 / sizes[kept]).sum(), kept.sum()])
    statistic, df = np.subtract(*found)
    gradient = dense(refits.predictor.reported_gradient)
    moves = lengths_of(gradient @ smaller.free) > DEPENDENT * lengths_of(gradient)
    n_columns = len(set(refits.fit.parameters.column_of[moves]))
    return float(statistic * (1 - n_columns / refits.sample.nobs)), int(df)
