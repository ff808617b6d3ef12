"""Which variance a fit gets: the table of `cov_type`, and the designs that each one suits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, check_choice, quoted
from multinomial.estimators.maximum import maximum_likelihood
from multinomial.estimators.options import FitOptions
from multinomial.inference.analysis import Analysis, Variance
from multinomial.inference.variances.clusters import corrected
from multinomial.inference.variances.mixed import Mixed
from multinomial.inference.variances.reweighting import from_replicate_weights, resampled
from multinomial.inference.variances.sandwich import model_based, sandwich

Build = Callable[[Analysis, str], Variance]
_RESAMPLING: dict[str, Build] = {"bootstrap": resampled, "jackknife": resampled}
# For each design, its kinds of standard error. The first is the default.
VARIANCES: dict[str, dict[str, Build]] = {
    "independent rows": {
        "nonrobust": model_based,
        "HC0": sandwich,
        "HC1": sandwich,
        **_RESAMPLING,
    },
    "cluster": {"CR2": corrected, "CR3": corrected, "CR1": sandwich, **_RESAMPLING},
    "sampling_weights, strata or fpc": {"survey": sandwich, **_RESAMPLING},
    "replicate_weights": {"survey": from_replicate_weights},
}
COV_TYPES = list(dict.fromkeys(kind for kinds in VARIANCES.values() for kind in kinds))


def variance_for(spec: Specification, options: FitOptions) -> Callable[[Analysis], Analysis]:
    """Return the function that adds the variance, or refuse one that the model rules out."""
    if spec.formula.group is not None:
        if options.cov_type not in (None, "nonrobust"):
            raise MultinomialError("Random intercepts have only model-based standard errors.")
        return lambda analysis: replace(analysis, variance=Mixed())
    groups, (plain, clustered, survey, replicated) = spec.recipe.groups, VARIANCES
    design = (
        replicated
        if groups.replicates
        else survey
        if groups.survey
        else clustered
        if groups.clustered
        else plain
    )
    kinds, asked = VARIANCES[design], options.cov_type
    check_choice("cov_type", asked, [None, *COV_TYPES, "cluster"])
    kind = next(iter(kinds)) if asked is None or asked == design else asked
    if kind not in kinds:
        raise MultinomialError(
            f"cov_type={kind!r} needs cluster= or sampling_weights=."
            if design == plain
            else f"With {design}, the standard errors follow the design: leave cov_type out, or "
            f"choose {quoted(kinds, last='or')}."
        )
    if options.ridge or options.method == "nnet":
        if kind != "nonrobust" or spec.copies > 1:
            reason = "A ridge fit has no" if options.ridge else 'method="nnet" gives only R\'s'
            what = (
                "imputations" if kind == "nonrobust" else "cov_type" if design == plain else design
            )
            raise MultinomialError(f"{reason} standard errors, so it can't honour {what}.")
    elif spec.fractional_weights and asked not in ("nonrobust", "CR1", "CR2", "CR3"):
        raise MultinomialError(
            "weights counts how many times each row occurred, but some are fractions. If they are "
            "survey or propensity weights, pass them as sampling_weights=. If they are counts "
            'all the same, add cov_type="nonrobust".'
        )
    return lambda analysis: _widened(replace(analysis, variance=kinds[kind](analysis, kind)))


def _widened(analysis: Analysis) -> Analysis:
    """Add the model-based variance where only Firth's penalty keeps the estimates finite.

    Along such directions N no row varies, so scores and replicates show far too little.
    With I the information, that variance is N (N' I N)^-1 N'.
    """
    fit = analysis.fit
    if not fit.objective.keeps_penalty or analysis.variance.likelihood_ratios:
        return analysis
    if (limit := maximum_likelihood(analysis.likelihood(), fit.solution.working)[1]) is None:
        return analysis
    information = limit.null.T @ np.linalg.solve(analysis.model_covariance.matrix, limit.null)
    variance = analysis.variance.widened(limit.null @ np.linalg.solve(information, limit.null.T))
    note = (
        "Where the data are separated, standard errors include the model-based variance, which "
        "robust ones would miss."
    )
    return replace(analysis, fit=replace(fit, notes=(*fit.notes, note)), variance=variance)
