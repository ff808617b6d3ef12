"""What a summary says about a fit: its facts, its equations and its notes."""

import numpy as np
import pandas as pd

from multinomial.errors import listing
from multinomial.formula.labels import label_text
from multinomial.inference import variance_components
from multinomial.inference.analysis import Analysis
from multinomial.inference.coefficients import coefficient_frame, shown_figures
from multinomial.inference.model_tests import null_test
from multinomial.inference.statistics import (
    log_likelihood,
    pseudo_r_squared,
    unasked_statistics,
)
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.output.notes import MARKS, Marks, data_notes, fit_notes, in_full, likelihood_name
from multinomial.output.numbers import count_text, p_text, statistic_text
from multinomial.output.printouts import Equation, Summary
from multinomial.output.r_summary import RSummary, r_summary

# A longer list of classes goes in the notes.
_WIDEST_FACT = 40
_SHORT_NAMES = {
    "Rao's score": "Score",
    "corrected Rao–Scott": "Rao–Scott",
    "likelihood-ratio": "LR",
    "penalised likelihood-ratio": "Penalised LR",
}


def _facts(analysis: Analysis) -> tuple[tuple[str, str], ...]:
    fit, spec, test = analysis.fit, analysis.spec, null_test(analysis)
    llf, numbers = log_likelihood(analysis), unasked_statistics(analysis)
    how, classes = fit.parameters.setting(spec.classes)
    facts = {
        "Observations": count_text(spec.nobs),
        how: classes * (len(classes) <= _WIDEST_FACT),
        "Method": fit.method_text,
        "Std. errors": analysis.variance.describe(spec),
        fit.model.count_name: count_text(numbers["n_params"]),
        "McFadden R²": statistic_text(pseudo_r_squared(analysis)["mcfadden"], 4),
        likelihood_name(spec).capitalize(): statistic_text(llf, 3),
        "Deviance": statistic_text(numbers["deviance"], 3),
        "AIC": statistic_text(numbers["aic"], 3),
        "BIC": statistic_text(numbers["bic"], 3),
        f"{_SHORT_NAMES.get(test.name, test.name)} {test.symbol} vs null": statistic_text(
            test.row["statistic"], 3
        ),
        "p-value": p_text(test.p_value),
    }
    return tuple((name, value) for name, value in facts.items() if value)


def equations(analysis: Analysis, alpha: float, baseline: int | None = None) -> list[Equation]:
    fit = analysis.fit if baseline is None else analysis.fit.against(baseline)
    frame = coefficient_frame(analysis, alpha, fit.baseline)
    frame["mark"] = [MARKS.get(status, Marks()).summary for status in frame["status"]]
    frame.loc[frame["status"] == "not selected", "estimate"] = np.nan
    if fit.approximate:
        frame["estimate"], frame["std_error"] = shown_figures(analysis)
    frame["is_ratio"] = fit.parameters.is_log_ratio
    blocks = fit.parameters.blocks(fit.spec.classes)
    return [Equation(heading, frame.iloc[places]) for heading, places in blocks]


def _other_comparisons(analysis: Analysis, alpha: float) -> list[Equation]:
    """Return the comparisons that are estimable although neither is against the baseline."""
    fit = analysis.fit
    if not fit.is_separated or fit.approximate or not fit.supports("pairwise"):
        return []

    def diverges(baseline: int) -> Array:
        by_equation = fit.against(baseline).status.reshape(fit.n_classes - 1, -1)
        return np.insert(by_equation == Status.SEPARATED, baseline, False, axis=0)

    lost, found = diverges(fit.baseline), []
    for other in (k for k in fit.parameters.others if lost[k].any()):
        rescued = lost & lost[other] & ~diverges(other)
        rescued[: other + 1] = False
        if rescued.any():
            for k, each in enumerate(equations(analysis, alpha, other)[other:], start=other + 1):
                if rescued[k].any():
                    found.append(Equation(each.heading, each.frame[rescued[k]]))
        lost &= ~rescued
    return found


def summary(analysis: Analysis, alpha: float) -> Summary:
    notes = in_full([*data_notes(analysis.spec), *fit_notes(analysis)])
    how, classes = analysis.fit.parameters.setting(analysis.spec.classes)
    notes[:0] = [f"{how}: {classes}."] * (len(classes) > _WIDEST_FACT)
    notes += detail_notes(analysis, alpha)
    if others := _other_comparisons(analysis, alpha):
        shown = listing(equation.heading for equation in others)
        notes.append(
            f"The baseline is affected, so the table also gives what is estimable of {shown}."
        )
    title = f"{analysis.fit.parameters.title}: {analysis.spec.title}"
    shown_equations = (*equations(analysis, alpha), *others)
    statuses = {status for each in shown_equations for status in each.frame["status"]}
    notes += [MARKS[name].footnote for name in ("few clusters", "unsupported") if name in statuses]
    has_tests = analysis.fit.model.penalty.has_tests and not analysis.fit.recalibrated
    columns = has_tests, analysis.fit.supports("odds ratios")
    return Summary(title, _facts(analysis), shown_equations, tuple(notes), alpha, *columns)


def summary_like_r(analysis: Analysis) -> RSummary:
    fit, spec = analysis.fit, analysis.spec
    fit.require("nnet's printout")
    labels = [label_text(spec.classes[k]) for k in fit.parameters.others]
    values, errors = (
        pd.DataFrame(array.reshape(len(labels), -1), labels, list(spec.design.names))
        for array in shown_figures(analysis)
    )
    notes = in_full([*data_notes(spec), *fit_notes(analysis)])
    if not fit.approximate:
        notes.insert(
            0, f"Method: {fit.method_text}. Standard errors: {analysis.variance.describe(spec)}."
        )
    two_levels, numbers = (
        fit.n_classes == 2 and spec.recipe.count_columns is None,
        unasked_statistics(analysis),
    )
    return r_summary(
        spec.title, values, errors, two_levels, numbers["deviance"], numbers["aic"], notes
    )


def detail_notes(analysis: Analysis, alpha: float) -> list[str]:
    """Give a summary's lines: each variance component, the test, and the quadrature."""
    fit, lines = analysis.fit, []
    if not fit.supports("random_effects"):
        return []
    shown = fit.parameters.on([])
    headings = dict(
        zip(shown.outcomes, shown.headings(list(map(label_text, fit.spec.classes))), strict=True)
    )
    components = variance_components.variance_components(analysis, alpha)
    for row in components.dropna(subset="estimate").itertuples():
        ends = f"({row.conf_low:.4f}, {row.conf_high:.4f})" * analysis.has_errors
        ends = ends if row.status == "ok" else "(boundary)"
        lines.append(f"  {headings[row.outcome]}, {row.term}: {row.estimate:.4f} {ends}")
    if analysis.has_likelihood_ratios:
        test = variance_components.random_effects_test(analysis)
        p = p_text(test.p_value)
        p = f"< {p[1:]}" if p.startswith("<") else f"= {p}"
        lines.append(
            f"Against no random {'effects' if fit.spec.formula.slopes else 'intercepts'}: "
            f"likelihood ratio {test.row['statistic']:.2f}, p {p}, "
            "allowing for the boundary."
        )
    return [*lines, variance_components.random_of(fit).integration]
