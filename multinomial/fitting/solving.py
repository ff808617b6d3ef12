"""From a sample and its settings to a fit: build the model, and run its solver."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial.data.cases import CaseRecipe
from multinomial.data.matched_sets import check_not_matched
from multinomial.data.sample import Sample, Specification
from multinomial.fitting.descent import DescentSettings, descend
from multinomial.fitting.few_blocks import FewBlocks, with_head_start
from multinomial.fitting.fit import Fit
from multinomial.fitting.guards import check_identified, check_spread, checked_size
from multinomial.fitting.lasso.path import lasso_fit
from multinomial.fitting.maximum_likelihood import solution_at
from multinomial.fitting.mixings import with_mixing
from multinomial.fitting.nnet.following import follow_nnet
from multinomial.fitting.objectives import objective_of
from multinomial.fitting.ridge import choose_ridge, ridge_maximum, ridge_solution
from multinomial.fitting.settings import Settings
from multinomial.models.likelihood import Likelihood
from multinomial.models.model import Model
from multinomial.models.penalties import Firth, Penalty, Ridge
from multinomial.models.support import require_support
from multinomial.numerics.blocks import Blocks, LocalBlocks
from multinomial.numerics.newton import MAXITER, Penalised
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Solution
from multinomial.numerics.threads import blas_threads_for

# With fewer rows x coefficients than this, BLAS starts no threads, so none need holding back.
_TINY = 50_000


@dataclass
class SharedColumns:
    """Keeps the last fit's working columns, for fits that differ only in their two-class
    outcome."""

    _last: tuple[Sample, float, Likelihood] | None = None

    def likelihood(
        self, sample: Sample, baseline: int, settings: Settings, ridge: float
    ) -> Likelihood:
        structure, collapse = settings.structure, settings.solver.batch_size is None
        if self._last is not None and self._last[1] == ridge and _same_rows(sample, self._last[0]):
            last: Any = self._last[2]
            counts = sample.chunks(collapse).sum(lambda chunk: [chunk.counts])
            blocks = [replace(b, counts=c) for b, c in zip(last.rows.items, counts, strict=True)]
            predictor = replace(last.predictor, parameters=structure.parameters(sample, baseline))
            return Likelihood(LocalBlocks(blocks), predictor)
        self._last, rows = (
            None,
            sample.blocks(collapse),
        )  # frees the old columns before the new are built
        if isinstance(rows, LocalBlocks) and len(rows.items) == 1:
            rows = rows.cache()  # small enough to keep, and not to build twice
        predictor = structure.predictor(sample, baseline, rows, ridge)
        model = Model(predictor, structure.family_for(sample))
        self._last = sample, ridge, model.likelihood(rows)
        return self._last[2]


def _same_rows(sample: Sample, last: Sample) -> bool:
    if not sample.is_local or sample.recipe.count_columns is not None:
        return False
    if sample.rows is None or last.rows is None:
        return sample.rows is last.rows
    return np.array_equal(sample.rows, last.rows)


def check_supported(spec: Specification, settings: Settings) -> None:
    """Refuse a model whose parts rule each other out."""
    kinds = settings.kinds(spec)
    for kind in kinds + ["imputations"] * (spec.copies > 1):
        require_support(kinds, kind)


@contextmanager
def threads_for(sample: Sample, baseline: int, settings: Settings) -> Iterator[None]:
    """Check the model's size, and give BLAS the threads that suit it."""
    size = 0 if settings.model.lasso else checked_size(sample, settings, baseline)
    factored = len(sample.design.names) if settings.model.ridge else size
    with nullcontext() if sample.dropped.kept * size < _TINY else blas_threads_for(factored):
        yield


def fit_model(
    sample: Sample, baseline: int, settings: Settings, shared: SharedColumns | None
) -> Fit:
    """Fit one completed data set, which the structure has prepared."""
    if settings.model.lasso:
        return lasso_fit(sample, baseline, settings)
    penalty = _penalty(sample, baseline, settings)
    if not penalty.strength and settings.solver.name != "nnet":
        check_not_matched(sample, settings.model.firth)
    if (head := _head_start(sample, baseline, settings)) is None:
        columns = shared or SharedColumns()
        head = columns.likelihood(sample, baseline, settings, penalty.strength), None
    likelihood, few = head[0].with_known(sample.class_totals), head[1]
    if few and (optimum := few.maximum(settings.solver.maxiter or MAXITER)):
        solution = solution_at(optimum, likelihood, None)
    else:
        if not penalty.strength and isinstance(sample.recipe, CaseRecipe):
            check_identified(likelihood)
        solution = _solution(likelihood, penalty, settings)
    model = Model(likelihood.predictor, likelihood.family, penalty=penalty)
    fit = Fit(sample.specification(), settings, model, solution)
    if fit.is_separated:
        check_spread(sample, fit)
    if sample.formula.group is not None:
        fit = with_mixing(fit, sample, likelihood)
    if settings.structure.curves_may_cross:
        fit = replace(fit, crossing=likelihood.crossing(fit.solution.theta))
    return follow_nnet(fit, sample) if settings.solver.name == "nnet" else fit


def _head_start(
    sample: Sample, baseline: int, settings: Settings
) -> tuple[Likelihood, FewBlocks | None] | None:
    """On a cluster, let a few partitions start a plain fit."""
    if sample.is_local or settings.method != "newton" or settings.model.ridge:
        return None
    structure = settings.structure

    def model_on(rows: Blocks[Block]) -> Model:
        return Model(structure.predictor(sample, baseline, rows, 0.0), structure.family_for(sample))

    return with_head_start(model_on, sample.blocks(), sample.class_totals)


def _penalty(sample: Sample, baseline: int, settings: Settings) -> Penalty:
    ridge = settings.model.ridge
    if ridge == "cv":
        search = choose_ridge(sample, baseline, settings.structure, settings.seed or 0)
        return Ridge(float(search["log_loss"].idxmin()), search)
    return Ridge(float(ridge)) if ridge else Firth() if settings.model.firth else Penalty()


def _solution(likelihood: Likelihood, penalty: Penalty, settings: Settings) -> Solution:
    descends = settings.solver.name == "gd"
    # For nnet and descent, maxiter limits their own steps, not those of the exact fit.
    maxiter = (settings.solver.name == "newton" and settings.solver.maxiter) or MAXITER
    if penalty.strength and descends:
        penalised = Penalised(likelihood, likelihood.predictor.ridge(penalty.strength))
        return ridge_solution(
            descend(likelihood, penalised, settings.given(DescentSettings)), likelihood
        )
    if penalty.strength:
        optimum = ridge_maximum(
            likelihood, penalty.strength, likelihood.null_start(), maxiter=maxiter
        )
        return ridge_solution(optimum, likelihood)
    exact = objective_of(penalty).fit(likelihood, maxiter)
    if not descends:
        return exact
    # Descent can't tell separation from slow progress, so the exact fit decides that.
    optimum = descend(likelihood.limited(exact.limit), None, settings.given(DescentSettings))
    return solution_at(optimum, likelihood, exact.limit)
