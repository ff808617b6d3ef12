"""Comparing whole fits."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from multinomial.data.sample import Sample
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.likelihood_ratios import nested_test, nesting
from multinomial.inference.statistics import fit_statistics, n_parameters
from multinomial.numerics import Array


def compare_analyses(analyses: Sequence[Analysis]) -> pd.DataFrame:
    """Return a row for each, with its test against the one before."""
    rows = []
    for previous, analysis in pairwise([None, *analyses]):
        assert analysis is not None
        analysis.sample.require_local("compare")
        if analysis.has_errors:
            analysis.require_likelihood_ratios("compare")
        found = "" if previous is None else _test(previous, analysis)
        test, note = (NO_TEST, found) if isinstance(found, str) else (found, "")
        parameters = analysis.fit.parameters
        title = f"{parameters.title}: " * parameters.is_ordered + analysis.spec.title
        name = {"model": title, "nobs": analysis.spec.nobs}
        rows.append({**name, **fit_statistics(analysis), **test.row, "note": note})
    return pd.DataFrame(rows)


def _test(first: Analysis, second: Analysis) -> Test | str:
    """Return the likelihood-ratio test, or the reason why there is none."""
    if not _same_rows(first.sample, second.sample):
        return "different rows, outcome or weights, so AIC and BIC can't be compared either"
    if not first.has_errors or not second.has_errors:
        return "a penalised fit has no likelihood-ratio test"
    if first.fit.objective.keeps_penalty != second.fit.objective.keeps_penalty:
        return "only one is a Firth fit"
    smaller, larger = sorted((first, second), key=n_parameters)
    combinations = nesting(smaller, larger)
    if combinations is None or not _structure_nested(smaller, larger, combinations):
        return "not nested"
    if n_parameters(smaller) == n_parameters(larger):
        return "the same model"
    return nested_test(smaller, larger, combinations)


def _is_saturated(analysis: Analysis) -> bool:
    """Say whether every pattern of predictors has free probabilities, so that links are alike."""
    if analysis.fit.restriction is not None or analysis.spec.recipe.offset.nodes:
        return False
    design = analysis.spec.design
    x = analysis.sample.by_row(lambda chunk: design.matrix(chunk.table).to_array(), "compare")
    return len(pd.DataFrame(x.T).drop_duplicates()) == analysis.fit.solution.basis.width


def _structure_nested(smaller: Analysis, larger: Analysis, combinations: Array) -> bool:
    """Say whether the larger model's family and constraints allow all of the smaller's fits."""
    small, large = smaller.fit, larger.fit
    same_order = small.spec.classes == large.spec.classes
    softmax = not small.family.has_thresholds and not large.family.has_thresholds
    same_link = softmax or small.n_classes == 2 or (small.family is large.family and same_order)
    if not same_link and not _is_saturated(smaller):
        return _is_saturated(larger)
    if large.restriction is None:
        return True
    if small.spec.recipe.offset.nodes or large.spec.recipe.offset.nodes:
        offsets = (each.spec.formula.offsets for each in (small, large))
        if len(set(offsets)) > 1:
            return False
    # Any point of the smaller model will do, if it is drawn at random.
    basis, size = small.solution.basis, len(small.solution.working)
    point = np.random.default_rng(0).normal(size=size)
    raw = basis.to_raw(point if small.restriction is None else small.restriction.nearest(point))
    raw = raw[[small.spec.classes.index(label) for label in large.spec.classes]]
    working = large.solution.basis.to_working((raw - raw[0]) @ combinations.T)
    return np.allclose(large.restriction.nearest(working), working, 0, 1e-6)


def _same_rows(first: Sample, second: Sample) -> bool:
    """Compare the outcomes row by row. The test of nesting does so for the predictors."""
    if set(first.classes) != set(second.classes):
        return False
    a, b = (each.by_row(lambda chunk: chunk.counts, "compare") for each in (first, second))
    if not np.array_equal(a, b[[second.classes.index(label) for label in first.classes]]):
        return False
    # Data sorted by the outcome can lose different rows and keep the same sequence.
    same_frame = first.source.frame.index.equals(second.source.frame.index)
    return not same_frame or first.index.equals(second.index)
