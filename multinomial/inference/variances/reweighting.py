"""Fitting the replicates of a bootstrap, a jackknife or a survey's replicate weights."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import numpy as np

from multinomial import limits, progress
from multinomial.data.recipe import Chunk
from multinomial.errors import MultinomialError
from multinomial.estimators.refits import Refits
from multinomial.families.likelihood import Likelihood
from multinomial.formula.values import numbers
from multinomial.inference.analysis import Analysis
from multinomial.inference.variances.replicates import Replicates
from multinomial.inference.variances.resampling import REPLICATIONS, SamplingUnits
from multinomial.inference.variances.scores import working_rows
from multinomial.numerics import Array
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Limit
from multinomial.numerics.threads import in_order, one_blas_thread

T = TypeVar("T")
# Gives what a replicate multiplies the weights of a chunk's rows by.
Reweighting: TypeAlias = Callable[[Chunk], Array]
_MOST_ROWS_ON_ONE_THREAD = 20_000


class ReplicateFits:
    """A fit's rows on its working columns, ready to be weighted again."""

    def __init__(self, analysis: Analysis) -> None:
        fit, solution = analysis.fit, analysis.fit.solution
        # Cells that separation removes from the full fit are put back: each replicate finds its
        # own.
        whole = replace(analysis, fit=replace(fit, solution=replace(solution, limit=None)))
        self._rows = working_rows(whole).cache()
        blocks, shape = (
            self._rows.map(lambda item: item[0]).cache(),
            (fit.n_classes, solution.basis.width),
        )
        self.plain = Likelihood(blocks, *shape, fit.family, None, fit.restriction)
        self._refits = Refits(fit.objective, self.plain, solution)

    def batches(self, replicates: Iterable[T], count: int) -> Iterator[list[T]]:
        source = iter(replicates)
        return (
            list(islice(source, b.stop - b.start)) for b in self._refits.replicate_batches(count)
        )

    def together(self, batch: list[Reweighting]) -> tuple[Array, Blocks[Block]]:
        """Return the replicates' working coefficients, or NaN for any that must be fitted `alone`,
        and the rows for that."""
        rows = self._rows.map(partial(_with_factors, batch)).cache()
        return self._refits.replicates(replace(self.plain, rows=rows), len(batch)), rows

    def probabilities(self, coef: Array) -> Array:
        """Return the K x n probabilities of all the fitted rows."""
        family = self.plain.family
        return np.hstack(self.plain.rows.sum(lambda block: [family(block.linear(coef)).predicted]))

    def alone(self, rows: Blocks[Block], number: int) -> tuple[Array, Limit | None]:
        """Return one replicate's finite coefficients, and the directions that it leaves free."""
        own = replace(self.plain, rows=rows.map(partial(Block.replicate, number=number)).cache())
        return self._refits.objective.refit(own, self._refits.solution.working)


def _with_factors(batch: list[Reweighting], item: tuple[Block, Chunk]) -> Block:
    return replace(item[0], factors=np.array([each(item[1]) for each in batch]))


def _refitted(
    analysis: Analysis, reweightings: Iterable[Reweighting], count: int, what: str
) -> tuple[Array, dict[int, Limit]]:
    if count > limits.REPLICATES:
        raise MultinomialError(
            f"The {what} would take {count:,} fits, and the limit is {limits.REPLICATES:,}. Use "
            "fewer replications, a bootstrap, or the default standard errors."
        )
    fits, coefs, found = ReplicateFits(analysis), list[Array](), {}
    # Threads take batches where the rows are too few to share among them.
    is_small = 0 < fits.plain.n_local_rows <= _MOST_ROWS_ON_ONE_THREAD
    batches = fits.batches(reweightings, count)
    results: Any = (
        in_order(fits.together, batches) if is_small else (fits.together(each) for each in batches)
    )
    bar = progress.task("Replicating", analysis.fit.options.progress, "replicate", count)
    with bar, one_blas_thread(), closing(results):
        for batch, rows in results:
            for number, coef in enumerate(batch):
                coef, limit = fits.alone(rows, number) if np.isnan(coef[0]) else (coef, None)
                if limit is not None:
                    found[len(coefs)] = limit
                coefs.append(coef)
                progress.advance("replicate")
    return np.array(coefs), found


def from_replicate_weights(analysis: Analysis, kind: str) -> Replicates:
    design, scale = analysis.spec.recipe.groups.replicates, analysis.spec.recipe.weight_scale
    assert design is not None

    def column(name: str) -> Reweighting:
        return lambda chunk: numbers(chunk.table.columns[name]) * scale * design.unit / chunk.totals

    found = _refitted(
        analysis, map(column, design.columns), len(design.columns), "replicate weights"
    )
    centre = None if design.about_estimate else 1.0 * (design.scales > 0)
    return Replicates(
        kind, f"{design.kind} replicate weights", *found, design.scales, centre, design.df, True
    )


def resampled(analysis: Analysis, kind: str) -> Replicates:
    sample, options = analysis.sample, analysis.fit.options
    groups, units = sample.recipe.groups, SamplingUnits.of(sample)
    designed = groups.sampling is not None
    if kind == "bootstrap":
        count = options.replications or REPLICATIONS
        factors = units.bootstrap(count, options.seed or 0, designed)
        scales, centre = np.full(min(count, limits.REPLICATES), 1 / (count - 1)), None
    else:
        factors, scales, centre = (
            units.jackknife(),
            units.jackknife_scales,
            units.counts[units.deleted],
        )
        count = len(scales)
    coefs, lost = _refitted(analysis, (partial(_of_units, each) for each in factors), count, kind)
    if kind == "bootstrap":
        # In their first order, the seed would tell which rows each had, and so the rows' scores.
        order = np.argsort(coefs[:, -1], kind="stable")
        coefs, lost, centre = (
            coefs[order],
            {new: lost[old] for new, old in enumerate(order.tolist()) if old in lost},
            scales,
        )
    # A covariance from B draws has at most B - 1 degrees of freedom.
    df = min(units.sampling.df, count - 1 if kind == "bootstrap" else math.inf)
    return Replicates(kind, kind, coefs, lost, scales, centre, df, groups.survey)


def _of_units(factors: Array, chunk: Chunk) -> Array:
    return factors[chunk.rows if chunk.units.clusters is None else chunk.units.clusters]
