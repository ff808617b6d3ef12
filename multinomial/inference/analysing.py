"""From a sample and its settings to an analysis: fit the model, then add the variance."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from multinomial import progress
from multinomial.data.arrays import dense_sample
from multinomial.data.rebuild import kept_baseline, rebuild_sample
from multinomial.data.redesign import redesigned
from multinomial.data.sample import Rows, Sample
from multinomial.errors import MultinomialError
from multinomial.fitting.guards import checked_size
from multinomial.fitting.settings import Settings
from multinomial.fitting.solving import SharedColumns, check_supported, fit_model, threads_for
from multinomial.formula.nodes import Node
from multinomial.formula.terms import Formula
from multinomial.inference.analysis import Analysis
from multinomial.inference.variances.choosing import Build, variance_for
from multinomial.inference.variances.delta import plain_variance
from multinomial.inference.variances.rubin import pooled
from multinomial.inference.variances.stacked import Stacked
from multinomial.models.structures import Structure


def analyse(
    sample: Sample,
    baseline: int,
    settings: Settings,
    shared: SharedColumns | None = None,
    model_based: Build | None = None,
) -> Analysis:
    """Fit, in silence: warning the user is the caller's job.

    `model_based` stands in for the inverse of the information, where that is no covariance.
    """
    check_supported(sample, settings)
    if sample.is_sparse and not settings.takes_sparse:
        checked_size(sample, settings, baseline)
        sample = dense_sample(sample)
    sample = settings.structure.prepared(sample)
    variance_of = variance_for(sample, settings, model_based)

    def of_copy(copy: Sample) -> Analysis:
        with progress.task("Fitting", settings.progress), threads_for(copy, baseline, settings):
            fit = fit_model(copy, baseline, settings, shared)
            return variance_of(Analysis(fit, plain_variance(fit), Rows.of(copy)))

    if sample.copies == 1:
        return of_copy(sample)
    if settings.model.lasso:  # each copy by itself would select other columns
        return replace(of_copy(sample), variance=Stacked("none", False))
    analyses = []
    with progress.task("Fitting", settings.progress, "imputation", sample.copies):
        for number in range(sample.copies):
            copy, shared = sample.imputation(number), None
            if len(absent := sample.labels[(copy.class_totals == 0) & (sample.class_totals > 0)]):
                raise MultinomialError(
                    f"Imputation {number + 1} has no row of class {absent[0]!r}."
                )
            analyses.append(of_copy(copy))
            progress.advance("imputation")
    return pooled(analyses, Rows.of(sample))


def rebuilt(
    analysis: Analysis,
    formula: Formula,
    structure: Structure,
    names: Mapping[str, Any],
    nested: bool = True,
    earlier: Mapping[str, Node] | None = None,
    design: Mapping[str, Any] | None = None,
) -> tuple[Sample, int]:
    """Return the sample and the baseline for another formula on the same rows.

    If it must be `nested` with the first, shared variables may not have changed. `design`
    has any new keywords for the rows.
    """
    if analysis.spec.from_arrays:
        raise MultinomialError("Changing a model's terms needs a fit made from a formula.")
    first = redesigned(analysis.sample, design, names) if design else analysis.sample
    sample = structure.gathered(rebuild_sample(first, formula, names, nested, earlier))
    return sample, kept_baseline(analysis.sample, analysis.fit.baseline, sample)


def refit(
    analysis: Analysis,
    formula: Formula,
    names: Mapping[str, Any],
    earlier: Mapping[str, Node] | None = None,
    structure: Structure | None = None,
) -> Analysis:
    """Fit another formula to the same rows in the same way, to compare it with the first."""
    settings = analysis.fit.settings.for_refits
    settings = settings.with_structure(structure or settings.structure)
    return analyse(*rebuilt(analysis, formula, settings.structure, names, True, earlier), settings)
