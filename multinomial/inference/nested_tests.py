"""The test of a smaller model within a larger one."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from multinomial.fitting.fit import Fit
from multinomial.fitting.nesting import as_restriction
from multinomial.fitting.refits import Maximum, Refits
from multinomial.fitting.score_test import is_inflated, may_be_sparse, score_test
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.statistics import (
    n_parameters,
)
from multinomial.inference.wald import restriction_test
from multinomial.models.mixing import Mixing
from multinomial.numerics.restriction import Restriction

SCORE = "Rao's score"


def ratio_test(refits: Refits, larger: Maximum, smaller: Maximum) -> Test:
    """The likelihood-ratio test between two maxima. For a Firth fit they are penalised."""
    if np.isnan(df := larger.n_free - smaller.n_free):
        return NO_TEST  # the constraints rule the smaller out
    return Test(refits.objective.ratio_name, 2 * (larger.value - smaller.value), df)


def unless_sparse(
    ratio: Test,
    refits: Refits,
    submodels: Callable[[], Iterable[Restriction | None]],
    always: bool = False,
) -> Test:
    """Keep the likelihood ratio of a larger submodel and a smaller or, if it is inflated, take the
    score test."""
    if not always and not may_be_sparse(refits, ratio.df):
        return ratio
    larger, smaller = submodels()
    if larger is None or smaller is None:
        return ratio
    if always or is_inflated(refits.sparseness.excess(larger, smaller), ratio.df):
        return Test(SCORE, *score_test(refits, larger, smaller))
    return ratio


def mixing_test(fit: Fit, smaller: Mixing, test: Test) -> Test:
    """Allow for a smaller model's random intercepts lying on the boundary of a fit's."""
    on_boundary, variances = fit.model.mixing.boundary(smaller, fit.parameters)
    return replace(test, on_boundary=on_boundary, variances=variances)


def nested_test(smaller: Analysis, larger: Analysis, by_ratio: bool = False) -> Test:
    """Test two fits that are known to be nested, by the larger's default test or `by_ratio`."""
    small, large, df = smaller.fit, larger.fit, n_parameters(larger) - n_parameters(smaller)

    def restriction() -> Restriction | None:
        one, other = smaller.copies[0], larger.copies[0]
        if small.model.family != large.model.family and small.n_classes > 2:
            return None
        return as_restriction(one.fit.exact, one.sample, other.fit.exact, other.sample)

    if not larger.variance.likelihood_ratios:
        same_mixing = small.model.mixing.n_estimated == large.model.mixing.n_estimated
        found = restriction() if same_mixing else None
        return Test("", np.nan, df) if found is None else restriction_test(larger, found)
    if small.crossing or large.crossing:
        return Test("", np.nan, df)
    refits = larger.refits()
    ratio = 2 * (large.maximised - refits.under_fit(small, smaller.sample))
    test = mixing_test(large, small.model.mixing, Test(refits.objective.ratio_name, ratio, df))
    if not by_ratio:
        test = unless_sparse(test, refits, lambda: (refits.unrestricted, restriction()))
    return larger.variance.ratio_test_against(test, smaller.variance)
