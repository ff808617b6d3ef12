"""Comparing whole fits."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from multinomial.data.sample import Sample
from multinomial.fitting.nesting import is_nested
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.model_tests import frame_of, with_names
from multinomial.inference.nested_tests import nested_test
from multinomial.inference.statistics import fit_statistics, n_parameters


def compare_analyses(analyses: Sequence[Analysis]) -> pd.DataFrame:
    """Return a row for each, with its test against the one before."""
    rows, tests = [], []
    for previous, analysis in pairwise([None, *analyses]):
        assert analysis is not None
        analysis.sample.require_local("compare")
        found = "" if previous is None else _test(previous, analysis)
        test, note = (NO_TEST, found) if isinstance(found, str) else (found, "")
        tests.append(test)
        name = {"model": _title(analysis), "nobs": analysis.spec.nobs}
        rows.append({**name, **fit_statistics(analysis), "note": note})
    frame, tested = pd.DataFrame(rows), frame_of(tests)
    frame = with_names(frame.drop(columns="note").join(tested), tests).assign(note=frame["note"])
    frame.attrs["test"] = tested.attrs["test"]
    frame.attrs["notes"] = [f"Test: {tested.attrs['test']}."] * bool(tested.attrs["test"])
    return frame


def _title(analysis: Analysis) -> str:
    parameters, model = analysis.fit.parameters, analysis.fit.settings.model
    parts = model.structure.describe(parameters.title, analysis.spec)
    parts += [each.text for each in parameters.constraints]
    return "; ".join(filter(None, [*parts, analysis.spec.formula.group and model.re_covariance]))


def _test(first: Analysis, second: Analysis) -> Test | str:
    """Return the larger's default test, or the reason why there is none."""
    pairs = list(zip(first.copies, second.copies, strict=False))
    if len(first.copies) != len(second.copies) or not all(
        _same_rows(one.sample, other.sample) for one, other in pairs
    ):
        return "different rows, outcome or weights, so AIC and BIC can't be compared either"
    if not first.has_errors or not second.has_errors:
        return "a penalised fit has no likelihood-ratio test"
    if first.fit.crossing or second.fit.crossing:
        return "a fit whose curves cross has no valid likelihood"
    if type(first.fit.model.penalty) is not type(second.fit.model.penalty):
        return "only one is a Firth fit"
    if first.variance.likelihood_ratios != second.variance.likelihood_ratios:
        return "only one has model-based errors"
    smaller, larger = sorted((first, second), key=n_parameters)
    if reason := larger.fit.model.mixing.why_apart(smaller.fit.model.mixing):
        return reason
    if not all(
        is_nested(small.fit, small.sample, large.fit, large.sample)
        for small, large in zip(smaller.copies, larger.copies, strict=True)
    ):
        return "not nested"
    if n_parameters(smaller) == n_parameters(larger):
        return "the same model"
    test = nested_test(smaller, larger)
    return (
        test if test.name else "these errors test only hypotheses about the larger's coefficients"
    )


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
