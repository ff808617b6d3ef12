"""Comparing whole fits."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.formula.terms import label
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import NO_TEST, Test
from multinomial.inference.likelihood_ratios import nested_test, nesting
from multinomial.inference.random_intercepts import boundary_df, random_of
from multinomial.inference.statistics import fit_statistics, n_parameters
from multinomial.numerics import Array


def compare_analyses(analyses: Sequence[Analysis]) -> pd.DataFrame:
    """Return a row for each, with its test against the one before."""
    rows = []
    for previous, analysis in pairwise([None, *analyses]):
        assert analysis is not None
        analysis.sample.require_local("compare")
        if analysis.has_errors and not analysis.fit.crossing:
            analysis.require_likelihood_ratios("compare")
        found = "" if previous is None else _test(previous, analysis)
        test, note = (NO_TEST, found) if isinstance(found, str) else (found, "")
        name = {"model": _title(analysis), "nobs": analysis.spec.nobs}
        rows.append({**name, **fit_statistics(analysis), **test.row, "note": note})
    return pd.DataFrame(rows)


def _title(analysis: Analysis) -> str:
    parameters, options = analysis.fit.parameters, analysis.fit.options
    parts = [f"{parameters.title}: " * parameters.is_ordered + analysis.spec.title]
    parts += [f"nominal {' + '.join(map(label, options.nominal))}"] if options.nominal else []
    parts += [each.text for each in parameters.constraints]
    parts += [options.re_covariance] if analysis.fit.n_random and options.re_covariance else []
    return "; ".join(parts)


def _test(first: Analysis, second: Analysis) -> Test | str:
    """Return the likelihood-ratio test, or the reason why there is none."""
    if not _same_rows(first.sample, second.sample):
        return "different rows, outcome or weights, so AIC and BIC can't be compared either"
    if first.fit.crossing or second.fit.crossing:
        return "a fit whose curves cross has no valid likelihood"
    if not first.has_errors or not second.has_errors:
        return "a penalised fit has no likelihood-ratio test"
    if first.fit.objective.keeps_penalty != second.fit.objective.keeps_penalty:
        return "only one is a Firth fit"
    smaller, larger = sorted((first, second), key=n_parameters)
    combinations = nesting(smaller, larger)
    if not _structure_nested(smaller, larger, combinations is not None):
        return "not nested"
    small, large = (each.fit.solution.random for each in (smaller, larger))
    if small is not None and (large is None or not _random_nested(smaller, larger)):
        return "not nested"
    if n_parameters(smaller) == n_parameters(larger):
        return "the same model"
    test = nested_test(smaller, larger, combinations)
    if large is not None and small is None:
        df = test.df - larger.fit.n_random + boundary_df(larger.fit)
        return replace(test, df=df, on_boundary=True)
    lower_rank = small and large and small.loadings.shape != large.loadings.shape
    return replace(test, on_boundary=bool(lower_rank))


def _random_nested(smaller: Analysis, larger: Analysis) -> bool:
    """Say whether two fits have the same groups, and the larger allows the smaller's covariance."""
    ours, theirs = (
        each.sample.by_row(lambda chunk: np.asarray(chunk.units.clusters), "compare")
        for each in (smaller, larger)
    )
    if not np.array_equal(pd.factorize(ours)[0], pd.factorize(theirs)[0]):
        return False
    small, large = smaller.fit, larger.fit
    kinds = [
        "shared" if f.parameters.is_ordered else random_of(f).structure for f in (small, large)
    ]
    if small.n_classes == 2 or (kinds[1] == "unstructured"):
        return True
    if kinds == ["independent"] * 2:
        return small.spec.classes[small.baseline] == large.spec.classes[large.baseline]
    return kinds == ["shared"] * 2 and small.parameters.is_ordered >= large.parameters.is_ordered


def _is_saturated(analysis: Analysis) -> bool:
    """Say whether every pattern of predictors has free probabilities, so that links are alike."""
    if analysis.fit.restriction or analysis.fit.n_random or analysis.spec.recipe.offset.nodes:
        return False
    design = analysis.spec.design
    x = analysis.sample.by_row(lambda chunk: design.matrix(chunk.table).to_array(), "compare")
    return len(pd.DataFrame(x.T).drop_duplicates()) == analysis.fit.solution.basis.width


def _structure_nested(smaller: Analysis, larger: Analysis, columns_nested: bool) -> bool:
    """Say whether the larger model's family and constraints allow all of the smaller's fits."""
    small, large = smaller.fit, larger.fit
    if not columns_nested and small.restriction is None:
        return False
    same_order = small.spec.classes == large.spec.classes
    softmax = not small.family.has_thresholds and not large.family.has_thresholds
    same_link = softmax or small.n_classes == 2 or (small.family is large.family and same_order)
    if not same_link and not _is_saturated(smaller) and not _is_saturated(larger):
        return False
    if columns_nested and large.restriction is None:
        return True
    # Any point of the smaller model will do, if it is drawn at random.
    point = np.random.default_rng(0).normal(size=len(small.solution.working))
    point = point if small.restriction is None else small.restriction.nearest(point)
    z, offset = _working_rows(smaller)
    linear = offset + np.vstack([np.zeros(z.shape[1]), point.reshape(-1, len(z)) @ z])
    z, offset = _working_rows(larger)
    wanted = linear[[small.spec.classes.index(each) for each in large.spec.classes]] - offset
    wanted = wanted[1:] - wanted[0]
    working = np.linalg.lstsq(z.T, wanted.T, rcond=None)[0].T
    if not columns_nested and not np.allclose(working @ z, wanted, 0, 1e-6):
        return False
    flat = working.ravel()
    return large.restriction is None or np.allclose(large.restriction.nearest(flat), flat, 0, 1e-6)


def _working_rows(analysis: Analysis) -> list[Array]:
    """Return the working columns of the fitted rows, and their K x n offsets."""
    recipe, basis = analysis.spec.recipe, analysis.fit.solution.basis

    def of_chunk(chunk: Chunk) -> Array:
        block = recipe.block(chunk)
        offset = np.zeros_like(block.counts) if block.offset is None else block.offset
        return np.vstack([basis.apply(block.x).to_array(), offset])

    return np.split(analysis.sample.by_row(of_chunk, "compare"), [basis.width])


def _same_rows(first: Sample, second: Sample) -> bool:
    """Compare the outcomes row by row. The test of nesting does so for the predictors."""
    if set(first.classes) != set(second.classes):
        return False
    a, b = (each.by_row(lambda chunk: chunk.counts, "compare") for each in (first, second))
    if not np.array_equal(a, b[[second.classes.index(each) for each in first.classes]]):
        return False
    # Data sorted by the outcome can lose different rows and keep the same sequence.
    same_frame = first.source.frame.index.equals(second.source.frame.index)
    return not same_frame or first.index.equals(second.index)
