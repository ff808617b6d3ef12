"""Independence of irrelevant alternatives: a Hausman-type test with a joint covariance."""

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.data.survey import Sampling
from multinomial.errors import MultinomialError
from multinomial.estimators.maximum import maximum_likelihood
from multinomial.families.likelihood import Likelihood
from multinomial.families.softmax import Softmax, softmax
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import Test
from multinomial.inference.model_tests import frame_of
from multinomial.inference.variances.sandwich import rows_with_units
from multinomial.inference.variances.scores import model_scores, score_spread
from multinomial.numerics import Array
from multinomial.numerics.covariance import invert
from multinomial.numerics.rows import Block
from multinomial.separation.detection import unmoved_space


def iia_test(analysis: Analysis) -> pd.DataFrame:
    """Leave out each outcome in turn, and test that the other equations don't change."""
    analysis.require_errors("iia_test")
    fit = analysis.fit
    if fit.n_classes < 3:
        raise MultinomialError("iia_test needs three classes or more: it leaves one out.")
    if fit.objective.keeps_penalty:
        raise MultinomialError("iia_test compares maximum-likelihood fits; refit with no penalty.")
    likelihood = analysis.likelihood()
    frame = frame_of(Test("", *_without(analysis, likelihood, k)) for k in range(fit.n_classes))
    frame.insert(0, "outcome", fit.spec.labels)
    return frame


def _without(analysis: Analysis, likelihood: Likelihood, omitted: int) -> tuple[float, float]:
    estimate, n_classes = analysis.fit.exact, analysis.fit.n_classes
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
        own = (classes == kept[:, None]) - softmax(restricted(block).linear(optimum.coef))
        full = model_scores(Softmax, estimate.working)(block, classes)
        return np.vstack([full, own[1:] * (classes != omitted)])

    sampling = analysis.spec.recipe.groups.sampling or Sampling(np.array([analysis.spec.nobs]))
    spread = score_spread(rows_with_units(analysis), both_residuals, sampling)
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
