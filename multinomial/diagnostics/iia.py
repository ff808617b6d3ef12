"""Independence of irrelevant alternatives: a Hausman-type test with a joint covariance."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial import limits, progress
from multinomial.errors import MultinomialError, check_choice
from multinomial.fitting.maximum_likelihood import maximum_likelihood
from multinomial.fitting.separation.detection import both, unmoved_space
from multinomial.fitting.unit_scores import RowContributions, row_contributions
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import Test
from multinomial.inference.joint import JointEstimate
from multinomial.inference.model_tests import frame_of
from multinomial.inference.variances.sandwich import n_units
from multinomial.inference.variances.scores import score_spread
from multinomial.models.by_class import ByClass
from multinomial.models.likelihood import Likelihood, limited_block
from multinomial.models.predictor import Predictor
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.covariance import dense, invert
from multinomial.numerics.newton import project
from multinomial.numerics.rows import Block
from multinomial.numerics.threads import blas_threads_for

_NOTES = {
    "partial": "A partial test compares only the coefficients that both fits can estimate.",
    "separated": "There is no test where separation leaves no coefficient to compare.",
    "saturated": "There is no test where leaving out the outcome can't change the other equations.",
    "unsupported": "There is no test where the clusters are too few for the coefficients.",
}


def iia_test(analysis: Analysis, test: str) -> pd.DataFrame:
    """Leave out each outcome in turn, and test that the other equations don't change."""
    check_choice("test", test, ["score", "suest"])
    fit, by_score = analysis.fit, test == "score"
    if fit.n_classes < 3:
        raise MultinomialError("iia_test needs three classes or more: it leaves one out.")
    if fit.n_classes > limits.IIA_CLASSES:
        raise MultinomialError(
            f"iia_test takes up to {limits.IIA_CLASSES} classes, and the outcome has "
            f"{fit.n_classes}: it fits the model again for each. Merge classes, or test a subset."
        )
    tests = []
    bar = progress.task("Leaving out", fit.settings.progress, "outcome", fit.n_classes)
    with bar, blas_threads_for(fit.exact.model.size):
        likelihood = fit.exact.likelihood(analysis.sample) if len(analysis.copies) == 1 else None
        for omitted in range(fit.n_classes):
            changes = [
                _change(
                    each, likelihood or each.fit.exact.likelihood(each.sample), omitted, by_score
                )
                for each in analysis.copies
            ]
            tests.append(_test(analysis, changes, by_score))
            progress.advance("outcome")
    frame = frame_of(each for each, _ in tests)
    frame.insert(0, "outcome", fit.spec.labels)
    status = pd.Series([status for _, status in tests])
    if status.any():
        # Keep any status other than "ok" that the frame already has.
        rough = frame.get("status", "ok")
        frame["status"] = status.mask((status == "") | (rough != "ok"), rough)
        frame["note"] = status.map(_NOTES).fillna("")
    return frame


class _Change(NamedTuple):
    """With the restricted fit's own covariance, and the directions that it can't estimate, which
    include those that the full fit can't. It is `partial` if empty cells add to those."""

    estimate: JointEstimate
    bread: Array
    unknown: Array
    partial: bool


@dataclass(frozen=True)
class _TwoFits:
    """Takes two fits' stacked scores in the linear predictors to their scores in θ, side by
    side."""

    predictor: Predictor

    def row_gradients(self, z: Any, d: Array) -> Array:
        return np.hstack([self.predictor.row_gradients(z, own) for own in np.split(d, 2)])

    def pull_back(self, z: Any, d: Array) -> Array:
        return np.hstack([self.predictor.pull_back(z, own) for own in np.split(d, 2)])

    gradients_by, squares = Predictor.gradients_by, Predictor.squares


def _without(likelihood: Likelihood, omitted: int) -> tuple[Any, Predictor, Array, Any]:
    """Return the function that takes an outcome out of a block; the predictor of what is left; the
    map to its θ; and a predictor for both fits' scores.

    A multinomial model loses an equation. A choice model keeps θ, but the rest can't determine the
    alternative's own parameters.
    """
    predictor = likelihood.predictor
    n_classes = predictor.n_classes
    if not isinstance(predictor, ByClass):

        def withdrawn(block: Block) -> Block:
            gone = np.broadcast_to(np.arange(n_classes)[:, None] == omitted, block.counts.shape)
            counts = block.counts * ~gone
            return replace(block.without(gone), counts=counts, totals=counts.sum(axis=0))

        return withdrawn, predictor, np.eye(predictor.size), _TwoFits(predictor)
    width, kept = predictor.size // (n_classes - 1), np.delete(np.arange(n_classes), omitted)

    def deleted(block: Block) -> Block:
        counts = block.counts[kept]
        offset = None if block.offset is None else block.offset[kept]
        return Block(block.x, counts, counts.sum(axis=0), offset)

    differences = np.eye(n_classes)[kept[1:]] - np.eye(n_classes)[kept[0]]
    fewer, both_fits = (ByClass.unlabelled(k, width) for k in (n_classes - 1, 2 * n_classes - 2))
    return deleted, fewer, np.kron(differences[:, 1:], np.eye(width)), both_fits


def _change(analysis: Analysis, likelihood: Likelihood, omitted: int, by_score: bool) -> _Change:
    """Return the change in the other equations.

    As in `suest`, the change is to the restricted fit's maximum, and its covariance a sandwich. Or,
    `by_score`, it is one step of Fisher's scoring, whose covariance under the model is exact.
    """
    fit, theta = analysis.fit.exact, analysis.fit.exact.solution.theta
    restricted, predictor, shared, stacked = _without(likelihood, omitted)

    def of_the_rest(whole: Likelihood) -> Likelihood:
        rows = whole.rows.map(restricted).map(lambda b: b.take(np.flatnonzero(b.totals)))
        return Likelihood(rows.cache(), predictor)

    def as_expected(block: Block) -> Block:
        expected = likelihood.fitted(block, theta).probabilities * block.totals
        return restricted(replace(block, counts=expected))

    keeps_theta = predictor is likelihood.predictor
    n_own = unmoved_space(of_the_rest(likelihood), None).shape[1] if keeps_theta else 0
    likelihood = likelihood.limited(fit.solution.limit if by_score else None)
    fewer = of_the_rest(likelihood)
    unknown, coef, limit = unmoved_space(fewer, None), shared @ theta, None
    fixed = unknown if unknown.size else None
    if by_score:
        information = replace(fewer, rows=likelihood.rows.map(as_expected)).at(coef, True).curvature
        bread = invert(information, fixed)
        change = bread @ fewer.at(coef, curvature=False).gradient
    else:
        optimum, limit = maximum_likelihood(fewer, project(coef, fixed), fixed)
        if limit is not None:
            unknown = fixed = both(fixed, limit.null)
        bread, change, coef = (
            invert(optimum.point.curvature, fixed),
            optimum.coef - coef,
            optimum.coef,
        )
    model, variance = bread - shared @ fit.covariance @ shared.T, analysis.variance
    if by_score and variance.likelihood_ratios:
        estimate = JointEstimate(change, variance.dispersion * model, variance.df, model)
        return _Change(estimate, bread, unknown, unknown.shape[1] > n_own)

    def with_both_scores(full: RowContributions) -> RowContributions:
        part = limited_block(fewer.predictor, SOFTMAX, limit, restricted(full.block))
        scores = fewer.fitted(part, coef).scores(part.counts, part.totals)
        return replace(full, predictor=stacked, stacked_scores=np.vstack([full.scores, scores]))

    def units(clusters: Array | None, by_count: bool) -> Blocks[RowContributions]:
        return row_contributions(fit, analysis.sample, clusters, by_count).map(with_both_scores)

    by_count = analysis.variance.likelihood_ratios
    spread = score_spread(analysis.spec, units, sum(shared.shape), by_count)
    if analysis.spec.recipe.groups.sampling is None:
        count = analysis.spec.nobs if by_count else n_units(analysis.sample)
        spread *= count / (count - 1)
    influence = np.hstack([-shared @ fit.covariance, bread])
    covariance = influence @ spread @ influence.T
    estimate = JointEstimate(change, covariance, variance.df, model if by_score else None)
    return _Change(estimate, bread, unknown, unknown.shape[1] > n_own)


def _test(analysis: Analysis, changes: list[_Change], by_score: bool) -> tuple[Test, str]:
    """Return the test, and a key of `_NOTES` if it is missing or partial."""
    copies = [each.fit.exact.model.predictor for each in analysis.copies]
    first, bread, unknown, partial = changes[0]
    size = len(first.values)
    known = linalg.null_space(unknown.T) if unknown.size else np.eye(size)
    if not known.size:
        return Test("", np.nan, 0), "separated"
    # Variances relative to the restricted fit's own. Those near 0 are changes that can't arise,
    # as in a saturated model, and cost a degree of freedom.
    spread = first.covariance if first.model is None else first.model
    variances, axes = linalg.eigh(known.T @ spread @ known, known.T @ bread @ known)
    axes, free = known @ axes, variances > 1e-11
    if np.abs(first.values @ axes[:, ~free]).max(initial=0) > 1e-4:
        return Test("", np.nan, len(variances)), "unsupported"
    if not free.any():
        return Test("", np.nan, 0), "saturated"
    estimates = []
    for (change, _, own_unknown, _), other in zip(changes, copies, strict=True):
        rows = (axes[:, free] / np.sqrt(variances[free])).T @ _to_first(copies[0], other, size)
        if np.linalg.norm(rows @ own_unknown) > 1e-7 * np.linalg.norm(rows):
            return Test("", np.nan, len(rows)), "separated"
        covariance, model = (
            None if m is None else rows @ m @ rows.T for m in (change.covariance, change.model)
        )
        estimates.append(
            JointEstimate(rows @ change.values, np.asarray(covariance), change.df, model)
        )
    few = analysis.spec.recipe.groups.too_few
    test = replace(analysis.variance.test(estimates, wald=not by_score), few_clusters=few)
    if by_score:
        test = replace(test, name=test.name.replace("Wald", "score"))
    return test, "unsupported" if np.isnan(test.p_value) else "partial" * partial


def _to_first(first: Predictor, other: Predictor, size: int) -> Array:
    """Each imputation has working columns of its own. Map a restricted fit's θ to the first's."""
    if not isinstance(first, ByClass):
        ours, theirs = (dense(each.reported_gradient)[~first.aliased] for each in (first, other))
        scales = np.linalg.norm(ours, axis=1, keepdims=True)
        return linalg.lstsq(ours / scales, theirs / scales)[0]
    basis, theirs = first.bases[0][0], other.bases[0][0].transform
    each = linalg.solve_triangular(basis.transform[basis.kept], theirs[basis.kept])
    return np.kron(np.eye(size // basis.width), each)
