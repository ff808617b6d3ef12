"""Independence of irrelevant alternatives: a Hausman-type test with a joint covariance."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.errors import MultinomialError
from multinomial.estimators.fit import Fit
from multinomial.estimators.maximum import maximum_likelihood
from multinomial.families.likelihood import Block, Likelihood
from multinomial.inference.likelihood_ratios import exact_estimate
from multinomial.inference.sandwich import rows_with_units
from multinomial.inference.scores import Sampling, own_residuals, score_spread
from multinomial.inference.wald import chi2_row
from multinomial.numerics import Array
from multinomial.numerics.covariance import invert
from multinomial.separation.detection import unmoved_space


def iia_test(fitted: Fit) -> pd.DataFrame:
    """Leave out each outcome in turn, and test that the other equations don't change."""
    fitted.require_inference("iia_test")
    if fitted.n_classes < 3:
        raise MultinomialError("iia_test needs three classes or more: it leaves one out.")
    if fitted.options.method == "firth":
        raise MultinomialError('iia_test compares maximum-likelihood fits; refit without "firth".')
    exact = replace(fitted, estimate=exact_estimate(fitted))
    likelihood = exact.likelihood()
    rows = [chi2_row(*_without(exact, likelihood, k)) for k in range(fitted.n_classes)]
    frame = pd.DataFrame(rows)
    frame.insert(0, "outcome", fitted.labels)
    return frame


def _without(fitted: Fit, likelihood: Likelihood, omitted: int) -> tuple[float, float]:
    estimate, n_classes = fitted.estimate, fitted.n_classes
    assert estimate.covariance is not None
    kept = np.delete(np.arange(n_classes), omitted)

    def restricted(block: Block) -> Block:
        counts = block.counts[kept]
        offset = None if block.offset is None else block.offset[kept]
        return Block(block.x, counts, counts.sum(axis=0), offset)

    rows = likelihood.rows.map(restricted).map(lambda b: b.take(np.flatnonzero(b.totals)))
    fewer = Likelihood(rows.cache(), n_classes - 1, likelihood.width)
    differences = np.eye(n_classes)[kept[1:]] - np.eye(n_classes)[kept[0]]
    shared = np.kron(differences[:, 1:], np.eye(likelihood.width))
    if estimate.limit is not None or unmoved_space(fewer, None).size:
        return np.nan, fewer.size
    optimum, limit = maximum_likelihood(fewer, shared @ estimate.working)
    if limit is not None:
        return np.nan, fewer.size

    def both_residuals(block: Block, classes: Array) -> Array:
        own = (classes == kept[:, None]) - restricted(block).probabilities(optimum.coef)
        full = own_residuals(estimate.working)(block, classes)
        return np.vstack([full, own[1:] * (classes != omitted)])

    sampling = fitted.sample.recipe.groups.sampling or Sampling(np.array([fitted.sample.nobs]))
    spread = score_spread(rows_with_units(fitted), both_residuals, sampling)
    bread = invert(optimum.point.curvature, None)
    influence = np.hstack([-shared @ estimate.covariance.matrix, bread])
    # Variances relative to the restricted fit's own. Those near 0 are differences that
    # can't arise, as in a saturated model, and cost a degree of freedom.
    variances, axes = linalg.eigh(influence @ spread @ influence.T, bread)
    distance = axes.T @ (optimum.coef - shared @ estimate.working)
    free = variances > 1e-11
    if np.abs(distance[~free]).max(initial=0) > 1e-4:
        return np.nan, fewer.size  # too few clusters
    return float(distance[free] ** 2 @ (1 / variances[free])), int(free.sum())
