"""What a summary says about a fit: its facts, its equations and its notes."""

import numpy as np
import pandas as pd

from multinomial.checks.diagnostics import pseudo_r_squared
from multinomial.data.sample import Sample
from multinomial.errors import counted, listing
from multinomial.estimators.fit import Fit
from multinomial.formula.labels import label_text
from multinomial.inference.coefficients import Coefficients, coefficient_frame
from multinomial.nnet.audit import audit_notes
from multinomial.nnet.printout import RSummary, r_summary
from multinomial.output.numbers import count_text, p_text, statistic_text
from multinomial.output.printouts import Equation, Summary
from multinomial.separation.explanation import Separation

_METHODS = {"newton": "Newton", "firth": "Firth", "nnet": "as R's nnet", "gd": "gradient descent"}


def errors_text(fitted: Fit) -> str:
    """Name the kind of standard error."""
    sampling = fitted.sample.recipe.groups.sampling
    if fitted.covariance is None:
        return "none"
    if sampling is None:
        return "model-based" if fitted.cov_type == "nonrobust" else f"robust ({fitted.cov_type})"
    parts = []
    if sampling.stratum_of_cluster is not None:
        parts.append(counted(len(sampling.stratum_of_cluster), "cluster"))
    if (n_strata := np.count_nonzero(sampling.sizes)) > 1:
        parts.append(f"{n_strata:,} strata")
    kind = "design-based" if fitted.cov_type == "survey" else "clustered"
    return f"{kind} ({', '.join(parts)})" if parts else kind


def method_text(fitted: Fit) -> str:
    ridge = f", ridge {fitted.ridge:.4g}" if fitted.ridge else ""
    return _METHODS[fitted.options.method] + ridge


def title_formula(sample: Sample) -> str:
    text = sample.formula.text
    if sample.from_arrays:
        at = sample.intercept_at
        columns = [name for place, name in enumerate(sample.design.names) if place != at]
        text = f"{sample.recipe.outcome.text} ~ {' + '.join(columns) or 1}{' - 1' * (at is None)}"
    return text if len(text) <= 400 else f"{text[:400].rpartition(' + ')[0]} + ..."


def _facts(fitted: Fit, test: dict[str, float]) -> tuple[tuple[str, str], ...]:
    sample, llf = fitted.sample, fitted.estimate.llf
    kind = "LR" if fitted.has_likelihood_ratios else "Wald"
    kind = "Penalised LR" if kind == "LR" and fitted.options.method == "firth" else kind
    pseudo = "Pseudo-l" if fitted.cov_type == "survey" else "L"
    facts = {
        "Observations": count_text(sample.nobs),
        "Baseline": str(sample.classes[fitted.baseline]),
        "Method": method_text(fitted),
        "Std. errors": errors_text(fitted),
        "Effective df" if fitted.ridge else "Coefficients": count_text(fitted.n_params),
        "McFadden R²": statistic_text(pseudo_r_squared(fitted)["mcfadden"], 4),
        f"{pseudo}og-likelihood": statistic_text(llf, 3),
        "Deviance": statistic_text(-2 * llf, 3),
        "AIC": statistic_text(fitted.criterion("aic"), 3),
        "BIC": statistic_text(fitted.criterion("bic"), 3),
        f"{kind} χ²({test['df']:g}) vs null": statistic_text(test["statistic"], 3),
        "p-value": p_text(test["p_value"]),
    }
    return tuple((name, value) for name, value in facts.items() if value)


def equations(fitted: Fit, alpha: float, baseline: int | None = None) -> list[Equation]:
    baseline = fitted.baseline if baseline is None else baseline
    coefficients, classes = Coefficients.of(fitted, baseline), fitted.sample.classes
    frame = coefficient_frame(fitted, baseline, alpha)
    aliased = ~fitted.estimate.basis.kept if fitted.audit is None else fitted.unidentified_columns()
    reasons = np.where(aliased, "aliased", "not estimable")
    frame["mark"] = np.where(coefficients.estimable, "", reasons).ravel()
    if fitted.audit is not None:
        frame["estimate"], frame["std_error"] = (
            coefficients.values.ravel(),
            coefficients.errors.ravel(),
        )
    width = len(fitted.sample.design.names)
    others = [label for k, label in enumerate(classes) if k != baseline]
    return [
        Equation(f"{label} vs {classes[baseline]}", frame.iloc[place * width : (place + 1) * width])
        for place, label in enumerate(others)
    ]


def _other_comparisons(fitted: Fit, alpha: float) -> list[Equation]:
    """Return the comparisons that are estimable although neither is against the baseline."""
    if fitted.estimate.limit is None:
        return []
    lost, found = fitted.estimate.diverges(fitted.baseline), []
    for other in fitted.others:
        if not lost[other].any():
            continue
        rescued = lost & lost[other] & ~fitted.estimate.diverges(other)
        rescued[: other + 1] = False
        if rescued.any():
            for k, each in enumerate(equations(fitted, alpha, other)[other:], start=other + 1):
                if rescued[k].any():
                    found.append(Equation(each.heading, each.frame[rescued[k]]))
        lost &= ~rescued
    return found


def aliasing_note(fitted: Fit) -> str:
    names = np.array(fitted.sample.design.names)[~fitted.estimate.basis.kept]
    if not len(names):
        return ""
    start = f"Aliased, being determined by earlier columns: {listing(names, 12)}."
    shifted = np.array(fitted.sample.design.names)[
        fitted.unidentified_columns() & fitted.estimate.basis.kept
    ]
    if fitted.audit is None and len(shifted):
        return (
            f"{start} An interaction lacks the rows to estimate it, as when a cell is empty, so "
            f"the data don't determine {listing(shifted, 12)} either. Merge levels, or use "
            "margins()."
        )
    if fitted.audit is None:
        return f"{start} An aliased column has no estimate and no degree of freedom."
    return f"{start} R splits their effect arbitrarily among the collinear columns."


def data_notes(sample: Sample) -> list[str]:
    notes = [f"Dropped {reason}." for reason in sample.dropped.reasons()]
    notes += [
        f"Dropped from {text}, for want of rows: {listing(map(label_text, levels))}."
        for text, levels in sample.empty_levels.items()
    ]
    counted_rows = sample.recipe.selection.weights or sample.recipe.count_columns is not None
    if counted_rows and not sample.recipe.groups.sampling_weights:
        notes.append(
            f"The observations are the weighted counts of {counted(sample.dropped.kept, 'row')}."
        )
    return notes


def fit_notes(fitted: Fit, separation: Separation | None) -> list[str]:
    found = [str(separation or ""), aliasing_note(fitted), *audit_notes(fitted)]
    if not fitted.has_constant:
        found.append(
            "The model has no intercept. R² compares it with the model of intercepts alone, "
            "which is not nested in it, so there is no test against that null."
        )
    if fitted.ridge:
        chosen = " Cross-validation chose the penalty." if fitted.ridge_search is not None else ""
        found.append(f"Ridge shrinks the coefficients, so they have no ordinary p-values.{chosen}")
    if fitted.cov_type in ("cluster", "survey"):
        found.append("The rows are not independent, so there is no AIC or likelihood-ratio test.")
    if (sampling := fitted.sample.recipe.groups.sampling) is not None:
        free = sampling.sizes.sum() - np.count_nonzero(sampling.sizes)
        if free < fitted.n_params:
            found.append(
                "There are too few clusters for this many coefficients. The standard errors may "
                "be far too small, and one that the clusters can't estimate is left blank."
            )
    return [note for note in found if note]


def summary(fitted: Fit, test: dict[str, float], all_notes: list[str], alpha: float) -> Summary:
    others = _other_comparisons(fitted, alpha) if fitted.audit is None else []
    if others:
        shown = listing(equation.heading for equation in others)
        all_notes = [
            *all_notes,
            f"The baseline is affected, so the table also gives what is estimable of {shown}.",
        ]
    return Summary(
        f"Multinomial logit: {title_formula(fitted.sample)}",
        _facts(fitted, test),
        (*equations(fitted, alpha), *others),
        tuple(all_notes),
        alpha,
        has_tests=not fitted.ridge,
    )


def summary_like_r(fitted: Fit, all_notes: list[str]) -> RSummary:
    coefficients, sample = Coefficients.of(fitted, fitted.baseline), fitted.sample
    shown = coefficients.estimable | (fitted.audit is not None)
    labels = [label_text(sample.classes[k]) for k in fitted.others]
    values, errors = (
        pd.DataFrame(array, labels, list(sample.design.names))
        for array in (np.where(shown, coefficients.values, np.nan), coefficients.errors)
    )
    if fitted.options.method != "nnet":
        all_notes = [
            f"Method: {method_text(fitted)}. Standard errors: {errors_text(fitted)}.",
            *all_notes,
        ]
    two_levels = fitted.n_classes == 2 and sample.recipe.count_columns is None
    deviance, aic = -2 * fitted.estimate.llf, fitted.criterion("aic")
    return r_summary(
        title_formula(fitted.sample), values, errors, two_levels, deviance, aic, all_notes
    )
