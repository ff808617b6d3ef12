"""Fitting on a cluster, where every pass reads the data: a few partitions do most of the work."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import linalg

from multinomial.errors import MultinomialError
from multinomial.fitting.separation.detection import explore, maximum_exists
from multinomial.models.likelihood import Likelihood
from multinomial.models.model import Model
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks, LocalBlocks, add
from multinomial.numerics.newton import Optimum, Point, keeps_rows, maximise, restrict, solver
from multinomial.numerics.rows import Block

R = TypeVar("R")
# The relative error that the information may keep. The estimates' error is about its square.
_TOLERANCE = 1e-7
_MOST_CORRECTIONS = 3
# Past this step in the log-odds, the blocks are unlike the whole, as in sorted data.
_LONGEST_STEP = 0.25
# The mismatch of their information stands for that of their higher derivatives. It may be 0 by
# design, so it counts as the first at least. Past the second, Newton's own steps are as good.
_LEAST_MISMATCH, _MOST_MISMATCH = 0.01, 0.5


@dataclass(frozen=True)
class _Corrected:
    """The likelihood of a few blocks, times `scale`, plus the quadratic that gives it the value,
    gradient and information of the `whole` at one point. `own` is theirs at that point."""

    few: Likelihood
    scale: float
    own: Point
    whole: Point
    patience = 0

    def at(self, coef: Array, curvature: bool) -> Point:
        point, own, whole, scale = self.few.at(coef, True), self.own, self.whole, self.scale
        move, bend = coef - whole.coef, whole.curvature - scale * own.curvature
        slope = whole.gradient - scale * own.gradient
        gain = scale * (point.value - own.value) + (slope - bend @ move / 2) @ move
        return replace(
            whole,
            coef=coef,
            value=whole.value + gain,
            gradient=scale * point.gradient + slope - bend @ move,
            curvature=scale * point.curvature + bend,
        )

    def mismatch(self, fixed: Array | None) -> float:
        """Return the largest relative error of their information, in any direction."""
        pair = (restrict(point.curvature, fixed) for point in (self.whole, self.own))
        return max(np.abs(linalg.eigvalsh(*pair) / self.scale - 1).max(), _LEAST_MISMATCH)


@dataclass(frozen=True)
class FewBlocks:
    """Some blocks that have a maximum of their own, which proves that the `whole` has one.

    `own` is their likelihood at the point to go on from.
    """

    whole: Likelihood
    few: Likelihood
    own: Point
    fixed: Array | None = None

    @classmethod
    def of(cls, whole: Likelihood, start: Array, fixed: Array | None) -> "FewBlocks | None":
        if (rows := whole.rows.few()) is None:
            return None
        few = replace(whole, rows=rows)
        try:
            trial = explore(few, start, fixed, most_steps=10)
        except MultinomialError:  # they may be empty; the full fit raises any other error
            return None
        proven = trial.converged and maximum_exists(few, trial, fixed)
        return cls(whole, few, trial.point, fixed) if proven else None

    def is_near(self, first: Optimum) -> bool:
        """Say whether the whole's Newton step from their point is short."""
        return bool(np.abs(first.step).max() < _LONGEST_STEP and keeps_rows(self.own, first.point))

    def corrected(self, first: Optimum) -> tuple[Optimum, float] | None:
        """Given the whole at their point, return the corrected maximum and its relative error."""
        objective = _Corrected(self.few, self.whole.weight / self.few.weight, self.own, first.point)
        if (mismatch := objective.mismatch(self.fixed)) > _MOST_MISMATCH:
            return None
        found = maximise(objective, first, fixed=self.fixed, maxiter=5)
        return (found, mismatch * np.abs(first.step).max()) if found.converged else None

    def maximum(self, maxiter: int) -> Optimum | None:
        """Go on to the whole's maximum, unless that is far away.

        Each pass over the whole corrects their likelihood, whose maximum is the next point. That
        leaves about the mismatch times the error of a Newton step, so two passes usually do.
        """
        blocks = self
        for _ in range(_MOST_CORRECTIONS):
            last = maximise(self.whole, blocks.own.coef, fixed=self.fixed, maxiter=0)
            if not blocks.is_near(last):
                return None
            if (found := blocks.corrected(last)) is None:
                break
            if found[1] < _TOLERANCE:
                return found[0]
            blocks = replace(self, own=self.few.at(found[0].coef, curvature=True))
        return newton_on_cluster(self.whole, last, self.fixed, maxiter)


def newton_on_cluster(
    likelihood: Likelihood, start: Array | Optimum, fixed: Array | None, maxiter: int
) -> Optimum:
    """Maximise a likelihood that is known to have a maximum, to steps of the tolerance."""
    enough = _TOLERANCE**2 / 10 * likelihood.weight
    return maximise(likelihood, start, fixed=fixed, enough=enough, maxiter=maxiter).checked()


@dataclass(frozen=True)
class _Alongside(Blocks[Any]):
    """A `view` of some blocks, whose first sum also finds a `point` of theirs in the same pass."""

    rows: Blocks[Block]
    point: Callable[[Block], Point]
    view: Callable[[Block], Any] = lambda block: block
    found: list[Point] = field(default_factory=list)

    def map(self, function: Callable[[Any], R]) -> "_Alongside":
        view = self.view
        return replace(self, view=lambda block: function(view(block)))

    def cache(self) -> "_Alongside":
        return self

    def sum(self, function: Callable[[Any], R], combine: Callable[[R, R], R] = add) -> R:
        view, point = self.view, self.point
        if self.found:
            return self.rows.map(view).sum(function, combine)
        total, found = self.rows.sum(
            lambda block: (function(view(block)), point(block)),
            lambda left, right: (combine(left[0], right[0]), _joined(left[1], right[1])),
        )
        self.found.append(found)
        return total


def _point_of(model: Model, coef: Array, block: Block) -> Point:
    return model.likelihood(LocalBlocks([block])).at(coef, curvature=True)


def _joined(left: Point, right: Point) -> Point:
    names = "value", "gradient", "rounding", "curvature"
    sums = {name: getattr(left, name) + getattr(right, name) for name in names}
    return replace(left, worst=min(left.worst, right.worst), **sums)


def with_head_start(
    model_on: Callable[[Blocks[Block]], Model], rows: Blocks[Block], class_totals: Array
) -> tuple[Likelihood, FewBlocks | None] | None:
    """Make the first correction in the pass that finds the working columns, and so save a pass.

    Until then, a few blocks' own working columns serve. Return the likelihood on the whole's, with
    those blocks at the corrected point if there is one. Return None if they have no fit.
    """
    if (some := rows.few()) is None:
        return None
    try:
        rough = model_on(some)
    except MultinomialError:  # they may be empty; the full fit raises any other error
        return None
    if not rough.size or rough.predictor.aliased.any():
        return None
    whole = rough.likelihood(rows).with_known(class_totals)
    if (blocks := FewBlocks.of(whole, whole.null_start(), None)) is None:
        return None
    shared = _Alongside(rows, partial(_point_of, rough, blocks.own.coef))
    model = model_on(shared)
    likelihood = model.likelihood(rows).with_known(class_totals)
    [point] = shared.found
    first = Optimum(point, solver(point.curvature, None)(point.gradient), False, 0, ())
    is_alike = model.size == rough.size and blocks.is_near(first)
    if not is_alike or (found := blocks.corrected(first)) is None:
        return likelihood, None
    start = model.predictor.nearest(rough.predictor.reported(found[0].coef)[None])[0]
    few = model.likelihood(some).with_known(blocks.few.class_totals)
    return likelihood, FewBlocks(likelihood, few, few.at(start, curvature=True))
