"""Tests of whole terms, of the whole model, and of whether two outcomes can be merged."""

from itertools import combinations

import numpy as np
import pandas as pd

from multinomial import progress
from multinomial.errors import check_choice
from multinomial.estimators.fit import Fit
from multinomial.formula.terms import Term
from multinomial.inference.likelihood_ratios import Submodels, contrasts_statistic
from multinomial.inference.wald import chi2_row, columns_statistic, joint_statistic, slope_contrasts
from multinomial.numerics import Array

TEST_COLUMNS = ["statistic", "df", "p_value"]


def _uses_likelihood(fitted: Fit, test: str | None, what: str) -> bool:
    check_choice("test", test, [None, "lr", "wald"])
    fitted.require_inference(what)
    if test == "lr":
        fitted.require_likelihood_ratios("A likelihood-ratio test")
    return test != "wald" and fitted.has_likelihood_ratios


def anova(fitted: Fit, test: str | None) -> pd.DataFrame:
    """Type II tests: each term after all others, apart from those that contain it."""
    by_likelihood = _uses_likelihood(fitted, test, "anova")
    design, submodels = fitted.sample.design, Submodels(fitted)
    spans = {term.variables: term.span for term in design.terms}

    def marked(terms: list[Term]) -> Array:
        columns = np.zeros(len(design.names), bool)
        for term in terms:
            columns[spans[term]] = True
        return columns

    rows = {}
    with progress.task("Testing terms", fitted.options.progress, "term", len(spans)):
        for term in design.terms:
            own = marked([term.variables])
            relatives = marked(fitted.sample.formula.relatives(term.variables))
            if by_likelihood:
                row = chi2_row(*submodels.statistic(~relatives, own))
            else:
                with_it, without = (
                    columns_statistic(fitted, c) for c in (own | relatives, relatives)
                )
                row = chi2_row(with_it[0] - without[0], with_it[1] - without[1])
            rows[design.names[term.start] if fitted.sample.from_arrays else term.label] = row
            progress.advance("term")
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), TEST_COLUMNS)


def against_null(fitted: Fit) -> dict[str, float]:
    """Test all slopes: by likelihood ratio where that is valid, and otherwise by Wald."""
    if fitted.penalised or not fitted.has_constant:  # without one, the null isn't nested
        return chi2_row(np.nan, np.nan)
    if fitted.has_likelihood_ratios and fitted.options.method != "firth":
        return chi2_row(2 * (fitted.estimate.llf - fitted.llnull), fitted.df_model)
    contrasts = slope_contrasts(fitted, [(k, 0) for k in range(1, fitted.n_classes)])
    if fitted.has_likelihood_ratios:
        return chi2_row(contrasts_statistic(fitted, fitted.likelihood(), contrasts), len(contrasts))
    return chi2_row(*joint_statistic(fitted, contrasts))


def merge_tests(fitted: Fit, test: str | None) -> pd.DataFrame:
    """For each pair of outcomes, test that no predictor tells them apart."""
    likelihood = fitted.likelihood() if _uses_likelihood(fitted, test, "merge_tests") else None
    pairs = list(combinations(range(fitted.n_classes), 2))
    rows = []
    with progress.task("Testing pairs", fitted.options.progress, "pair", len(pairs)):
        for first, second in pairs:
            contrasts = slope_contrasts(fitted, [(second, first)])
            if likelihood is None:
                rows.append(chi2_row(*joint_statistic(fitted, contrasts)))
            else:
                statistic = contrasts_statistic(fitted, likelihood, contrasts)
                rows.append(chi2_row(statistic, len(contrasts)))
            progress.advance("pair")
    frame = pd.DataFrame(rows)
    frame.insert(0, "outcome", fitted.labels[[second for _, second in pairs]])
    frame.insert(1, "baseline", fitted.labels[[first for first, _ in pairs]])
    return frame
