"""Tests of whole terms, of the whole model, and of whether two outcomes can be merged."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.errors import check_choice
from multinomial.formula.terms import Term
from multinomial.inference.analysis import Analysis, statistic
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.joint import common_name
from multinomial.inference.likelihood_ratios import contrasts_test
from multinomial.inference.statistics import df_model, null_log_likelihood
from multinomial.inference.submodels import Submodels
from multinomial.inference.wald import joint_test, slope_contrasts, term_test
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs


def _uses_likelihood(analysis: Analysis, test: str | None, what: str) -> bool:
    check_choice("test", test, [None, "lr", "wald"])
    analysis.require_errors(what)
    if test == "lr":
        analysis.require_likelihood_ratios("A likelihood-ratio test")
    return test != "wald" and analysis.has_likelihood_ratios


def term_tests(
    analysis: Analysis, test: str | None, type_three: bool = False, only: Term | None = None
) -> dict[str, Test]:
    """Test each term after all others: apart from those that contain it, unless `type_three`."""
    by_likelihood = _uses_likelihood(analysis, test, "anova")
    # These are saved where they would need the rows.
    if test in analysis.statistics.get("term_tests", ()) and not type_three and only is None:
        return analysis.statistics["term_tests"][test]
    spec, design = analysis.spec, analysis.spec.design
    spans = {term.variables: term.span for term in design.terms}

    def marked(terms: list[Term]) -> Array:
        columns = np.zeros(len(design.names), bool)
        for term in terms:
            columns[spans[term]] = True
        return columns

    tests, wanted = {}, {}
    aliased = analysis.mean(lambda copy: 1 - copy.fit.solution.basis.kept)
    for term in design.terms:
        if only is not None and set(only) != set(term.variables):
            continue
        columns = marked([term.variables])
        relatives = marked(spec.formula.relatives(term.variables))
        name = design.names[term.start] if spec.from_arrays else term.label
        tests[name] = NO_TEST
        # With an empty cell, there is no mean over the levels.
        if not (type_three and relatives.any() and aliased[relatives | columns].any()):
            wanted[name] = columns, relatives & (not type_three)
    if by_likelihood:
        nested = [(~relatives, ~relatives & ~columns) for columns, relatives in wanted.values()]
        found = Submodels(analysis).tests(nested)
    else:
        found = (term_test(analysis, *masks, test == "wald") for masks in wanted.values())
    with progress.task("Testing terms", analysis.fit.options.progress, "term", len(wanted)):
        for name, each in zip(wanted, found, strict=True):
            tests[name] = each
            progress.advance("term")
    return tests


def frame_of(tests: Iterable[Test], index: pd.Index | None = None) -> pd.DataFrame:
    tests = list(tests)
    rows = [test.row for test in tests]
    df = ["df", "df_denom"] if any("df_denom" in row for row in rows) else ["df"]
    status = ["status"] * any("status" in row for row in rows)
    frame = pd.DataFrame(
        [{"status": "ok"} | row for row in rows], index, ["statistic", *df, "p_value", *status]
    )
    frame.attrs["test"] = common_name(test.name for test in tests)
    return frame


def anova(analysis: Analysis, test: str | None, type_three: bool = False) -> pd.DataFrame:
    tests = term_tests(analysis, test, type_three)
    return frame_of(tests.values(), pd.Index(list(tests), name="term"))


@statistic
def null_test(analysis: Analysis) -> Test:
    """Test all slopes: by likelihood ratio where that is valid, and otherwise by the variance."""
    fit = analysis.fit
    if not analysis.has_errors or not fit.contains_null:
        return NO_TEST
    if fit.n_random:  # a likelihood ratio would take another slow fit
        return joint_test(analysis, slope_contrasts(fit, fit.parameters.equations), wald=False)
    if analysis.has_likelihood_ratios and not fit.objective.keeps_penalty:
        ratio = 2 * (fit.solution.llf - null_log_likelihood(analysis))
        return Test(fit.objective.ratio_name, ratio, df_model(analysis))
    contrasts = slope_contrasts(fit, fit.parameters.equations)
    if analysis.has_likelihood_ratios:
        return contrasts_test(analysis, analysis.likelihood(), contrasts)
    return joint_test(analysis, contrasts, wald=False)


def merge_tests(analysis: Analysis, test: str | None) -> pd.DataFrame:
    """For each pair of outcomes, test that no predictor tells them apart."""
    analysis.fit.require_unordered("merge_tests")
    by_likelihood = _uses_likelihood(analysis, test, "merge_tests") and test == "lr"
    fit, likelihood = analysis.fit, analysis.likelihood() if by_likelihood else None
    baselines, outcomes = pairs(fit.n_classes, diagonal=False)
    classes, tests = np.eye(fit.n_classes), []
    with progress.task("Testing pairs", fit.options.progress, "pair", len(outcomes)):
        for outcome, baseline in zip(outcomes, baselines, strict=True):
            contrasts = slope_contrasts(fit, classes[[outcome]] - classes[baseline])
            if likelihood is None:
                tests.append(joint_test(analysis, contrasts, test == "wald"))
            else:
                tests.append(contrasts_test(analysis, likelihood, contrasts))
            progress.advance("pair")
    frame = frame_of(tests)
    frame.insert(0, "outcome", fit.spec.labels[outcomes])
    frame.insert(1, "baseline", fit.spec.labels[baselines])
    return frame
