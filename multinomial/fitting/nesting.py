"""Whether one fit's model is a special case of another's, on the same observations."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.data.sample import Sample
from multinomial.fitting.fit import Fit
from multinomial.fitting.units import group_codes
from multinomial.models.likelihood import Likelihood
from multinomial.models.links import LOGIT
from multinomial.models.ordinal_parameters import OrdinalParameters
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics import Array
from multinomial.numerics.blocks import LocalBlocks
from multinomial.numerics.newton import solver
from multinomial.numerics.restriction import Restriction
from multinomial.numerics.rows import REMOVED, Block, join, offset_of, possible_cells


def _all_rows(fit: Fit, sample: Sample) -> Block:
    sample.require_local("compare")
    rows = sample.blocks(collapse=False).map(fit.model.predictor.working)
    return join(rows.sum(lambda block: [block]))


def embedded(small: Fit, its: Sample, large: Fit, theirs: Sample, thetas: Array) -> Array | None:
    """Return the larger model's θ that give the same linear predictors as some of the smaller's,
    or None if there are none. Each is a least-squares fit to the differences between classes."""
    order = [small.spec.classes.index(label) for label in large.spec.classes]
    inner, outer = _all_rows(small, its), _all_rows(large, theirs)
    predictor, even = large.model.predictor, SOFTMAX.with_equal_weights(outer)
    equal = SOFTMAX(np.zeros(outer.counts.shape) + offset_of(even))
    centred = partial(equal.information_times, even.counts, even.totals)
    gram = Likelihood(LocalBlocks([even]), predictor).at(np.zeros(predictor.size), True).curvature
    solve, found = solver(gram, None), []
    for theta in thetas:
        linear = small.model.predictor.linear(inner, theta)[order]
        if ((linear > REMOVED / 2) != possible_cells(outer.offset)).any():
            return None
        wanted = np.where(linear > REMOVED / 2, linear - offset_of(outer), 0)
        wanted = wanted[1:] - wanted[0]
        found.append(solve(predictor.pull_back(outer.x, centred(wanted)[:, None])[0]))
        if np.abs(centred(predictor.change(outer.x, found[-1])[1:] - wanted)).max() > 1e-7:
            return None
    return np.array(found)


def as_restriction(small: Fit, its: Sample, large: Fit, theirs: Sample) -> Restriction | None:
    """Return the restriction on the larger model that gives the smaller, if there is one."""
    size = small.model.predictor.size
    if (found := embedded(small, its, large, theirs, np.eye(size + 1, size, -1))) is None:
        return None
    fixed = linalg.null_space(found[1:] - found[0], rcond=1e-9) if size else np.eye(found.shape[1])
    return Restriction(fixed, fixed @ (found[0] @ fixed))


def _is_saturated(fit: Fit, sample: Sample) -> bool:
    """Say whether every pattern of predictors has free probabilities, so that links are alike."""
    if fit.model.mixing.size or fit.spec.recipe.offset.nodes:
        return False
    x = sample.by_row(lambda chunk: sample.design.matrix(chunk.table).to_array(), "compare")
    return (
        len(pd.DataFrame(x.T).drop_duplicates()) * (fit.n_classes - 1) == fit.model.predictor.size
    )


def _same_groups(small: Fit, its: Sample, large: Fit, theirs: Sample) -> bool:
    """Say whether two fits have the same units, and the larger allows the smaller's mixing."""
    if large.model.mixing.why_apart(small.model.mixing) or not np.array_equal(
        *(pd.factorize(group_codes(each)[1])[0] for each in (its, theirs))
    ):
        return False
    if not large.supports("random_effects"):
        return True
    inner, outer = (
        {*map(frozenset, formula.slopes), *[None] * formula.random_intercept}
        for formula in (its.formula, theirs.formula)
    )
    ordered = [isinstance(fit.parameters, OrdinalParameters) for fit in (small, large)]
    mixings: Any = small.model.mixing, large.model.mixing
    kinds = [each.structure for each in mixings]
    if not inner <= outer or (ordered[1] > ordered[0] and small.n_classes > 2):
        return False
    if kinds[1] == "unstructured":
        return True
    if ordered[0] == ordered[1] and len(mixings[0].effects.columns) == 1:
        return True
    if kinds == ["independent"] * 2 and ordered[0] == ordered[1]:
        baselines = [fit.spec.classes[fit.baseline] for fit in (small, large)]
        return small.n_classes == 2 or baselines[0] == baselines[1]
    return len(outer) == 1 and (
        small.n_classes == 2 or (kinds[1] == "shared" and (ordered[0] or kinds[0] == "shared"))
    )


def is_nested(small: Fit, its: Sample, large: Fit, theirs: Sample) -> bool:
    small, large = small.exact, large.exact
    ours, other = small.model.family, large.model.family
    alike = ours == other and (ours == SOFTMAX or small.spec.classes == large.spec.classes)
    same_order = ours.link is LOGIT or small.spec.classes == large.spec.classes
    same_binary = small.n_classes == 2 and ours.link is other.link and same_order
    if not (alike or same_binary or _is_saturated(small, its) or _is_saturated(large, theirs)):
        return False
    if small.model.mixing.size and not _same_groups(small, its, large, theirs):
        return False
    # Both are affine spaces, so one random point tests containment with probability 1.
    point = np.random.default_rng(0).normal(size=(1, small.model.predictor.size))
    return embedded(small, its, large, theirs, point) is not None
