"""Fits near a full one, on its own columns: with some parameters held, or the rows weighted again.

They start from the full fit, are preconditioned by its information, and run many at once. One that
fails that way, or that may be separated in a new way, is fitted alone.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from scipy import special
from scipy.linalg import lapack

from multinomial.data.cases import CaseRecipe
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample
from multinomial.fitting.fit import Fit
from multinomial.fitting.maximum_likelihood import maximum_likelihood
from multinomial.fitting.mixings import with_mixing
from multinomial.fitting.nesting import as_restriction
from multinomial.fitting.objectives import objective_of
from multinomial.fitting.separation.detection import unmoved_space
from multinomial.fitting.sparseness import Sparseness
from multinomial.models.by_class import ByClass
from multinomial.models.hypotheses import zero_unless
from multinomial.models.likelihood import Likelihood
from multinomial.models.model import Model
from multinomial.models.softmax import SOFTMAX
from multinomial.numerics import Array
from multinomial.numerics.basis import whiten
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.columns import Columns
from multinomial.numerics.restriction import DEPENDENT, Restriction
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Limit
from multinomial.numerics.threads import blas_threads_for
from multinomial.numerics.together import (
    Climbs,
    Points,
    Preconditioner,
    batches,
    climb_together,
    padded,
)

# A replicate must keep this share of the information, in every direction.
_LEAST_INFORMATION = 1e-3

# Stop at a step this small. Newton's method is quadratic, so the error left is about 1e-12.
_LAST_STEP = 1e-6

# With more coefficients than this, a submodel that lacks most of them is quicker on its own.
_MOST_TO_HOLD = 300

T = TypeVar("T")
# Gives what a replicate multiplies the weights of a chunk's observations by.
Reweighting: TypeAlias = Callable[[Chunk], Array]


class Maximum(NamedTuple):
    """An objective's highest value, and the number of the predictor's free parameters. Both are NaN
    if the constraints rule the submodel out."""

    value: float
    n_free: float


class Refits:
    """Every refit of one model to its own rows."""

    def __init__(self, fit: Fit, sample: Sample) -> None:
        self.fit, self.sample, self.objective = fit.exact, sample, objective_of(fit.model.penalty)
        self.predictor, self.solution = self.fit.model.predictor, self.fit.solution
        self.top = Maximum(self.solution.objective, self.predictor.size)
        self._submodels = {np.ones(len(sample.design.names), bool).tobytes(): self.top}

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.fit.likelihood(self.sample)

    @cached_property
    def _limiting(self) -> Likelihood:
        return self.likelihood.limited(self.solution.limit)

    @cached_property
    def fourth_powers(self) -> float:
        """The weighted sum of ‖z‖⁴ over the rows, which is large if some have much leverage."""
        return self.likelihood.rows.sum(lambda block: float(block.x.norms() ** 4 @ block.totals))

    def expected_information(self, theta: Array) -> Array:
        predictor, family = self.predictor, self.fit.model.family
        rows = self.likelihood.rows.map(
            lambda block: family.expected(block, predictor.linear(block, theta))
        )
        return replace(self.likelihood, rows=rows).at(theta, curvature=True).curvature

    @cached_property
    def sparseness(self) -> Sparseness:
        information = self.expected_information(self.likelihood.null_start())
        n_rows = self.sample.dropped.kept
        return Sparseness.of(self.likelihood, information, n_rows, self.fourth_powers)

    @property
    def unrestricted(self) -> Restriction:
        return Restriction(np.empty((self.predictor.size, 0)), np.zeros(self.predictor.size))

    def _preconditioner(self, held: Array | None) -> Preconditioner:
        return Preconditioner(None if self.objective.keeps_penalty else self.fit.covariance, held)

    def batches(self, count: int, n_held: int) -> list[slice]:
        """Cut refits into batches that are small in memory, and short enough to show progress."""
        size = self.likelihood.size
        n_columns = size if self.objective.keeps_penalty else n_held
        return batches(count, size * max(n_columns, self.likelihood.n_local_rows // 128))

    def holding(self, held: Array, starts: Array) -> Climbs:
        """Climb from each start, without moving along its own of the B x m x q `held`.

        Those must be free directions that the full fit determines. Then the maximum exists, in the
        full fit's limiting model.
        """
        evaluate = self.objective.evaluator(self._limiting)
        enough = max(1e-12, 1e-15 * self.likelihood.weight)
        with blas_threads_for(self.likelihood.size):
            return climb_together(evaluate, starts, self._preconditioner(held), enough)

    # Hypotheses and submodels.

    def under(self, restriction: Restriction | None) -> Maximum:
        """Return the maximum under a restriction. None stands for one that can't hold."""
        return next(self._maxima([restriction], [None]))

    def under_zero(self, matrix: Array) -> Maximum:
        """Return the maximum where some combinations of the parameters are 0."""
        found = self.predictor.restriction(matrix)
        return self.under(found and found[1])

    def under_fit(self, smaller: Fit, its: Sample) -> float:
        """Return the maximum in a nested fit's model, which Firth's takes with this penalty."""
        if not self.objective.keeps_penalty:
            return smaller.solution.llf
        return self.under(as_restriction(smaller, its, self.fit, self.sample)).value

    def without(self, mask: Array) -> Restriction | None:
        free = mask[self.predictor.parameters.column_of]
        found = self.predictor.restriction(zero_unless(self.predictor, free))
        return found and found[1]

    @property
    def gives_fresh_fits(self) -> bool:
        """Whether a quick refit with other weights can stand in for a whole new fit."""
        settings = self.fit.settings
        plain = settings.method == "newton" and not self.fit.model.mixing.size
        return plain and not settings.structure.curves_may_cross

    @property
    def gives_fresh_submodels(self) -> bool:
        """Whether a submodel's maximum equals a new fit's, which may drop some constraints."""
        return self.gives_fresh_fits and not self.fit.parameters.constraints

    @property
    def _is_plain(self) -> bool:
        """Whether a submodel can be fitted on working columns of its own."""
        return isinstance(self.predictor, ByClass) and not self.fit.model.mixing.size

    def submodels(self, masks: Sequence[Array]) -> Iterator[Maximum]:
        """Yield the maximum with only the marked columns of the design. Each is found once."""
        new = {key: mask for mask in masks if (key := mask.tobytes()) not in self._submodels}
        own_columns = self._is_plain and not self.objective.keeps_penalty
        is_large = own_columns and self.predictor.size > _MOST_TO_HOLD
        restrictions = [
            None if is_large and 0 < mask.mean() <= 0.5 else self.without(mask)
            for mask in new.values()
        ]
        found = self._maxima(
            restrictions, [m if own_columns and m.any() else None for m in new.values()]
        )
        for mask in masks:
            if (key := mask.tobytes()) not in self._submodels:
                self._submodels[key] = next(found)
            yield self._submodels[key]

    def nested(self, pairs: Sequence[tuple[Array, Array]]) -> Iterator[tuple[Maximum, Maximum]]:
        """Yield the maxima that test each pair of a larger submodel and a smaller."""
        if not self.objective.keeps_penalty:
            found = self.submodels([mask for pair in pairs for mask in pair])
            yield from zip(found, found, strict=True)
            return
        for larger, smaller in pairs:  # both take the larger's penalty
            restriction = self.without(larger)
            host = (
                self
                if not restriction or not restriction.count
                else Refits(self.fit_within(restriction), self.sample)
            )
            yield (
                host.top,
                host.under(host.without(smaller)) if restriction else Maximum(np.nan, np.nan),
            )

    def _maxima(
        self, restrictions: Sequence[Restriction | None], masks: Sequence[Array | None]
    ) -> Iterator[Maximum]:
        """Yield each restricted maximum. If the batch fails, refit on any mask's columns."""
        quick = self._together(restrictions)
        for restriction, mask, value in zip(restrictions, masks, quick, strict=True):
            if restriction is not None and not restriction.count:
                yield self.top
            elif mask is not None and np.isnan(value):
                yield self._on_columns(mask)
            elif restriction is None:
                yield Maximum(np.nan, np.nan)
            else:
                value = self._alone(restriction) if np.isnan(value) else value
                yield Maximum(value, self.predictor.size - restriction.count)

    def _together(self, restrictions: Sequence[Restriction | None]) -> Iterator[float]:
        """Yield each maximum, or NaN for one that must be found alone."""
        limit, theta = self.solution.limit, self.solution.theta
        possible = not self.fit.model.mixing.size and not self.objective.keeps_penalty

        def is_determined(each: Restriction) -> bool:
            return limit is None or np.abs(limit.null.T @ each.fixed).max() < DEPENDENT

        most = max((each.count for each in restrictions if each), default=0)
        for part in self.batches(len(restrictions), most):
            found = np.full(len(restrictions[part]), np.nan)
            usable = {
                at: each
                for at, each in enumerate(restrictions[part])
                if possible and each and each.count and is_determined(each)
            }
            if usable:
                held = padded([each.fixed for each in usable.values()])
                gaps = np.array([each.origin - theta for each in usable.values()])[..., None]
                moves = Preconditioner.pulls(self.fit.covariance, held) @ (held.mT @ gaps)
                moves += held @ (held.mT @ (gaps - moves))  # for rounding
                found[list(usable)] = self.holding(held, theta + moves[..., 0]).values
            yield from found

    def _on_columns(self, mask: Array) -> Maximum:
        rows = self.sample.blocks().map(lambda block: replace(block, x=block.x.select(mask)))
        basis = whiten(rows, self.sample.design.intercept and bool(mask[0]))
        predictor = replace(ByClass.unlabelled(self.fit.n_classes, 0), basis=basis)
        return Maximum(
            self.objective.fit(Model(predictor, SOFTMAX).likelihood(rows)).llf, predictor.size
        )

    def _alone(self, restriction: Restriction) -> float:
        if not self.objective.keeps_penalty:
            return self.fit_within(restriction).solution.llf
        start, fixed = restriction.nearest(self.likelihood.null_start()), restriction.fixed
        peak = self.objective.climb(self.likelihood, start, fixed)
        return self.objective.highest(self.likelihood, [peak], fixed[None])[0].value

    def fit_within(self, restriction: Restriction) -> Fit:
        likelihood, model = self.likelihood.within(restriction), self.fit.model
        plain = Model(likelihood.predictor, model.family, penalty=model.penalty)
        fit = replace(self.fit, model=plain, solution=self.objective.fit(likelihood))
        return with_mixing(fit, self.sample, likelihood, self.fit) if model.mixing.size else fit

    # Replicates.

    @cached_property
    def _weighable(self) -> Blocks[tuple[Block, Chunk]]:
        """Each working block with its chunk. A replicate finds its own separation, if it has
        any."""
        predictor, recipe = self.predictor, self.sample.recipe
        chunks = self.sample.observations(collapse=False)
        return chunks.map(lambda chunk: (predictor.working(recipe.block(chunk)), chunk)).cache()

    @cached_property
    def unweighted(self) -> Likelihood:
        rows = self._weighable.map(lambda item: item[0]).cache()
        return Likelihood(rows, self.predictor, self.fit.model.family)

    def replicate_batches(self, replicates: Iterable[T], count: int) -> Iterator[list[T]]:
        source, n_rows = (
            iter(replicates),
            self.unweighted.n_local_rows or 8192,
        )  # about a Dask block's
        parts = batches(count, max(8 * self.predictor.size**2, 4 * n_rows))
        return (list(islice(source, part.stop - part.start)) for part in parts)

    @cached_property
    def _least_information(self) -> Array:
        return (
            _LEAST_INFORMATION * self.unweighted.at(self.solution.theta, curvature=True).curvature
        )

    def replicates(self, batch: list[Reweighting]) -> tuple[Array, Likelihood]:
        """Return each replicate's θ, or NaN if it needs `replicate_alone`, and their likelihood.

        Where the information has full rank and Newton's step is tiny, the maximum exists and is
        unique. So the last step is Newton's, except in Firth's fit, which always exists.
        """
        rows = self._weighable.map(partial(_with_factors, batch)).cache()
        likelihood, count = replace(self.unweighted, rows=rows), len(batch)
        thetas = np.full((count, likelihood.size), np.nan)
        if self.solution.limit is not None:
            return thetas, likelihood
        firth, starts = self.objective.keeps_penalty, np.tile(self.solution.theta, (count, 1))
        enough = 1e-16 if firth else _LAST_STEP**2 * self.unweighted.weight
        climbs = climb_together(
            self.objective.evaluator(likelihood), starts, self._preconditioner(None), enough
        )
        usable = climbs.converged
        if (
            likelihood.family.can_cross
        ):  # a replicate with an empty class can converge with its thresholds out of order
            totals = rows.sum(lambda block: np.inner(block.counts, np.asarray(block.factors)))
            usable = usable & totals.all(axis=0)
        sets = np.flatnonzero(usable)
        near = (climbs.points.coef + climbs.steps)[sets]
        for _ in range(3):
            if not len(sets):
                break
            steps = self._newton_steps(likelihood.at_each(near, sets, curvature=True))
            if firth:  # these steps ignore the penalty, so keep only their NaNs
                steps[~np.isnan(steps)] = 0
            near, sizes = near + steps, np.abs(steps).max(axis=1)
            thetas[sets[sizes <= _LAST_STEP]] = near[sizes <= _LAST_STEP]
            sets, near = sets[sizes > _LAST_STEP], near[sizes > _LAST_STEP]
        return thetas, likelihood

    def _newton_steps(self, points: Points) -> Array:
        """Return each point's step, or NaN if it has lost nearly all of some information."""
        steps, spare = (
            np.full(points.coef.shape, np.nan),
            points.curvature - self._least_information,
        )
        for at, gradient in enumerate(points.gradient):
            if not lapack.dpotrf(spare[at])[1]:
                steps[at] = lapack.dposv(points.curvature[at], gradient)[1]
        return steps

    def replicate_alone(self, likelihood: Likelihood, number: int) -> tuple[Array, Limit | None]:
        """Return one replicate's finite θ, and the directions that it leaves free."""
        rows = likelihood.rows.map(partial(Block.replicate, number=number)).cache()
        return self.objective.refit(replace(likelihood, rows=rows), self.solution.theta)

    def probabilities(self, theta: Array) -> Array:
        """Return the K x n probabilities of all the fitted rows at a replicate's θ."""
        likelihood = self.unweighted
        return np.hstack(
            likelihood.rows.sum(lambda block: [likelihood.fitted(block, theta).predicted])
        )


def _with_factors(batch: list[Reweighting], item: tuple[Block, Chunk]) -> Block:
    return replace(item[0], factors=np.array([each(item[1]) for each in batch]))


def null_maximum(fit: Fit, sample: Callable[[], Sample]) -> float:
    """Return the log-likelihood with only the constants and the offsets.

    A multinomial model with no intercept is still set against one with. A choice model with no
    constants is set against equal shares.
    """
    totals = fit.spec.class_totals
    if not fit.spec.recipe.offset.nodes and not isinstance(fit.spec.recipe, CaseRecipe):
        return float(special.xlogy(totals, totals / totals.sum()).sum())

    def constant_only(block: Block) -> Block:
        return replace(block, x=Columns(np.ones((1, len(block.totals)))))

    predictor = ByClass.unlabelled(len(totals), 1)
    predictor = replace(predictor, basis=replace(predictor.basis, constant=np.ones(1)))
    null = Likelihood(
        sample().blocks().map(constant_only).cache(), predictor, fit.exact.model.family
    )
    if isinstance(fit.spec.recipe, CaseRecipe) and fit.parameters.intercept_at is None:
        return null.at(np.zeros(null.size), curvature=False).value
    return maximum_likelihood(null, null.null_start(), _idle(null))[0].point.value


def _idle(likelihood: Likelihood) -> Array | None:
    """Alternatives that never meet have no common scale, which leaves some constants free."""
    null = unmoved_space(likelihood, None)
    return null if null.size else None
