"""Comparing whole fits."""

import numpy as np
import pandas as pd

from multinomial.checks.stepwise import fit_statistics
from multinomial.errors import MultinomialError
from multinomial.estimators.fit import Fit
from multinomial.inference.likelihood_ratios import nested_statistic, nesting
from multinomial.inference.wald import chi2_row
from multinomial.output.summary import title_formula
from multinomial.results import MultinomialResults


def compare(*fits: MultinomialResults) -> pd.DataFrame:
    """Set fits side by side, and test each against the one before it.

    Parameters
    ----------
    *fits : MultinomialResults
        Two or more. Of each neighbouring pair, either may be the larger.

    Returns
    -------
    DataFrame
        A row per fit with its deviance, AIC and BIC, and the likelihood-ratio test.
        Fits on different rows, or that aren't nested, get no test, and `note` says why.
    """
    if len(fits) < 2 or not all(isinstance(fit, MultinomialResults) for fit in fits):
        raise MultinomialError("compare needs two fits or more, as in compare(fit0, fit1).")
    rows, previous = [], None
    for fitted in (fit._fitted for fit in fits):
        fitted.sample.require_local("compare")
        if fitted.cov_type != "nonrobust":
            fitted.require_likelihood_ratios("compare")
        found = "" if previous is None else _test(previous, fitted)
        test = chi2_row(np.nan, np.nan) if isinstance(found, str) else found
        note = found if isinstance(found, str) else ""
        name = {"model": title_formula(fitted.sample), "nobs": fitted.sample.nobs}
        rows.append({**name, **fit_statistics(fitted), **test, "note": note})
        previous = fitted
    return pd.DataFrame(rows)


def _test(first: Fit, second: Fit) -> dict[str, float] | str:
    """Return the likelihood-ratio test, or the reason why there is none."""
    if not _same_rows(first, second):
        return "different rows, outcome or weights, so AIC and BIC can't be compared either"
    if first.penalised or second.penalised:
        return "a penalised fit has no likelihood-ratio test"
    if (first.options.method == "firth") != (second.options.method == "firth"):
        return "only one is a Firth fit"
    smaller, larger = sorted((first, second), key=lambda fitted: fitted.n_params)
    combinations = nesting(smaller, larger)
    if combinations is None:
        return "not nested"
    if smaller.n_params == larger.n_params:
        return "the same model"
    statistic = nested_statistic(smaller, larger, combinations)
    return chi2_row(statistic, larger.n_params - smaller.n_params)


def _same_rows(first: Fit, second: Fit) -> bool:
    """Compare the outcomes row by row. The test of nesting does so for the predictors."""
    ours, theirs = first.sample.classes, second.sample.classes
    if set(ours) != set(theirs):
        return False
    a, b = (each.sample.by_row(lambda chunk: chunk.counts, "compare") for each in (first, second))
    if not np.array_equal(a, b[[theirs.index(label) for label in ours]]):
        return False
    # Data sorted by the outcome can lose different rows and keep the same sequence.
    whole = [each.sample.source.frame.index for each in (first, second)]
    return not whole[0].equals(whole[1]) or first.sample.index.equals(second.sample.index)
