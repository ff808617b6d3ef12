"""Comparing whole fits."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from multinomial.data.sample import Sample
from multinomial.fitting.nesting import is_nested
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.model_tests import nested_test
from multinomial.inference.statistics import fit_statistics, n_parameters


def compare_analyses(analyses: Sequence[Analysis]) -> pd.DataFrame:
    """Return a row for each, with its test against the one before."""
    rows = []
    for previous, analysis in pairwise([None, *analyses]):
        assert analysis is not None
        analysis.sample.require_local("compare")
        if analysis.has_errors and not analysis.variance.likelihood_ratios:
            analysis.require_likelihood_ratios("compare")
        found = "" if previous is None else _test(previous, analysis)
        test, note = (NO_TEST, found) if isinstance(found, str) else (found, "")
        name = {"model": _title(analysis), "nobs": analysis.spec.nobs}
        rows.append({**name, **fit_statistics(analysis), **test.row, "note": note})
    # The last row has every column that its test needs, in order.
    frame = pd.DataFrame(rows)
    return frame[[*rows[-1], *frame.columns.difference(list(rows[-1]))]]


def _title(analysis: Analysis) -> str:
    parameters, model = analysis.fit.parameters, analysis.fit.settings.model
    parts = model.structure.describe(parameters.title, analysis.spec)
    parts += [each.text for each in parameters.constraints]
    return "; ".join(filter(None, [*parts, analysis.spec.formula.group and model.re_covariance]))


def _test(first: Analysis, second: Analysis) -> Test | str:
    """Return the likelihood-ratio test, or the reason why there is none."""
    if not _same_rows(first.sample, second.sample):
        return "different rows, outcome or weights, so AIC and BIC can't be compared either"
    if not first.has_errors or not second.has_errors:
        return "a penalised fit has no likelihood-ratio test"
    if not first.has_likelihood_ratios or not second.has_likelihood_ratios:
        return "a fit whose curves cross has no valid likelihood"
    if type(first.fit.model.penalty) is not type(second.fit.model.penalty):
        return "only one is a Firth fit"
    smaller, larger = sorted((first, second), key=n_parameters)
    if not is_nested(smaller.fit, smaller.sample, larger.fit, larger.sample):
        return "not nested"
    if n_parameters(smaller) == n_parameters(larger):
        return "the same model"
    return nested_test(smaller, larger)


def _same_rows(first: Sample, second: Sample) -> bool:
    """Compare the outcomes row by row. The test of nesting does so for the predictors."""
    if set(first.classes) != set(second.classes):
        return False
    a, b = (each.by_row(lambda chunk: chunk.counts, "compare") for each in (first, second))
    if not np.array_equal(a, b[[second.classes.index(each) for each in first.classes]]):
        return False
    if first.dropped.kept != second.dropped.kept:  # the same choices, among other alternatives
        return False
    # Data sorted by the outcome can lose different rows and keep the same sequence.
    same_frame = first.source.frame.index.equals(second.source.frame.index)
    return not same_frame or first.index.equals(second.index)
