"""Which variance a fit gets: the table of `cov_type`, and the designs that each one suits."""

from collections.abc import Callable
from dataclasses import replace

from multinomial.data.sample import Specification
from multinomial.data.survey import GROUP
from multinomial.errors import MultinomialError, check_choice, quoted
from multinomial.fitting.settings import Settings
from multinomial.fitting.unit_scores import held_by_penalty
from multinomial.inference.analysis import Analysis, Variance
from multinomial.inference.variances.bias_reduced import corrected
from multinomial.inference.variances.delta import ModelBased
from multinomial.inference.variances.replicates import bootstrap, from_replicate_weights, jackknife
from multinomial.inference.variances.sandwich import LINEARISED, sandwich
from multinomial.inference.variances.scaled import between_within, overdispersed
from multinomial.models.support import refusal, require_support

Build = Callable[[Analysis, str], Variance]


def _model_based(analysis: Analysis, kind: str) -> Variance:
    return analysis.variance


_RESAMPLING: dict[str, Build] = {"bootstrap": bootstrap, "jackknife": jackknife}
_PLAIN: dict[str, Build] = {"nonrobust": _model_based, "HC0": sandwich, "HC1": sandwich}
_CLUSTERED: dict[str, Build] = {**dict.fromkeys(["BRL", "CR2", "CR3"], corrected), "CR1": sandwich}
_LINEARISED: dict[str, Build] = dict.fromkeys(LINEARISED, sandwich)
# For each design, its kinds of standard error. The first is the default.
VARIANCES: dict[str, dict[str, Build]] = {
    "independent rows": _PLAIN | _RESAMPLING,
    "rows of counts": {"quasi": overdispersed, **_PLAIN, **_RESAMPLING},
    # The groups are the independent units.
    "random intercepts": {"between-within": between_within, **_PLAIN, **_CLUSTERED, **_RESAMPLING},
    "cluster": {**_CLUSTERED, "linearized": sandwich, **_RESAMPLING},
    "sampling_weights, strata or fpc": {"BRL": corrected, **_LINEARISED, **_RESAMPLING},
    "replicate_weights": {"survey": from_replicate_weights},
}
_NEEDS = {"quasi": "rows of counts", "between-within": "a random intercept"}
_MODEL_BASED = ("nonrobust", "quasi", "between-within")
COV_TYPES = list(dict.fromkeys(kind for kinds in VARIANCES.values() for kind in kinds))


def _design_of(spec: Specification) -> str:
    groups, (plain, counts, grouped, clustered, survey, replicated) = spec.recipe.groups, VARIANCES
    if groups.replicates or groups.survey:
        return replicated if groups.replicates else survey
    if not groups.clustered:
        return plain if spec.recipe.count_columns is None else counts
    return clustered if spec.formula.group is None or GROUP in groups.inner else grouped


def suits(spec: Specification, cov_type: str | None) -> bool:
    return cov_type in VARIANCES[_design_of(spec)]


def variance_for(
    spec: Specification, settings: Settings, model_based: Build | None = None
) -> Callable[[Analysis], Analysis]:
    """Return the function that adds the variance, or refuse one that the model rules out."""
    design, asked, kinds = _design_of(spec), settings.variance.cov_type, settings.kinds(spec)
    check_choice("cov_type", asked, [None, *COV_TYPES, "cluster"])
    if asked in (None, "nonrobust") and refusal(kinds, "standard errors"):
        return lambda analysis: analysis  # its weights count, and its clusters keep folds whole
    offered = VARIANCES[design]
    if refusal(kinds, "between-within errors"):
        offered = {name: build for name, build in offered.items() if name != "between-within"}
    if model_based:
        offered = offered | dict.fromkeys(offered.keys() & _MODEL_BASED, model_based)
    kind = next(iter(offered)) if asked is None or asked == design else asked
    if asked is None and "nonrobust" in offered and refusal(kinds, "robust errors"):
        kind = "nonrobust"
    if kind not in offered:
        raise MultinomialError(
            f"cov_type={kind!r} needs {_NEEDS.get(kind, 'cluster= or sampling_weights=')}."
            if "nonrobust" in offered
            else f"With {design}, the standard errors follow the design: leave cov_type out, or "
            f"choose {quoted(offered, last='or')}."
        )
    if kind != "nonrobust":
        require_support(kinds, "robust errors", "cov_type" if "nonrobust" in offered else design)
    if kind in _RESAMPLING:
        require_support(kinds, "resampling", f"The {kind}")
    is_free = not refusal(kinds, "robust errors")
    if spec.fractional_weights and is_free and asked not in ("nonrobust", "CR1", "CR2", "CR3"):
        raise MultinomialError(
            "weights counts how many times each row occurred, but some are fractions. If they are "
            "survey or propensity weights, pass them as sampling_weights=. If they are counts "
            'all the same, add cov_type="nonrobust".'
        )
    return lambda analysis: _widened(replace(analysis, variance=offered[kind](analysis, kind)))


def _widened(analysis: Analysis) -> Analysis:
    """Add the model-based variance where only Firth's penalty keeps the estimates finite.

    Along such directions no row varies, so scores and replicates show far too little.
    """
    fit, variance = analysis.fit, analysis.variance
    if isinstance(variance, ModelBased) or (extra := held_by_penalty(fit, analysis.sample)) is None:
        return analysis
    note = (
        "Where the data are separated, standard errors include the model-based variance, which "
        "robust ones would miss."
    )
    return replace(
        analysis, fit=replace(fit, notes=(*fit.notes, note)), variance=variance.widened(extra)
    )
