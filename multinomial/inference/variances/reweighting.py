"""Fitting the replicates of a bootstrap, a jackknife or a survey's replicate weights."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from multinomial import limits, progress
from multinomial.data.recipe import Chunk
from multinomial.errors import MultinomialError
from multinomial.fitting.refits import Reweighting
from multinomial.formula.values import numbers
from multinomial.inference.analysis import Analysis, statistic
from multinomial.inference.variances.bootstrap_jackknife import REPLICATIONS, SamplingUnits
from multinomial.numerics import Array
from multinomial.numerics.solution import Limit
from multinomial.numerics.threads import in_order, one_blas_thread

_MOST_ROWS_ON_ONE_THREAD = 20_000


def refitted(
    analysis: Analysis, each: Iterable[Reweighting], count: int, what: str
) -> tuple[Array, dict[int, Limit]]:
    if count > limits.REPLICATES:
        raise MultinomialError(
            f"The {what} would take {count:,} fits, and the limit is {limits.REPLICATES:,}. Use "
            "fewer replications, a bootstrap, or the default standard errors."
        )
    fits, coefs, found = analysis.refits(), list[Array](), {}
    # Threads take batches where the rows are too few to share among them.
    is_small = 0 < fits.unweighted.n_local_rows <= _MOST_ROWS_ON_ONE_THREAD
    batches = fits.replicate_batches(each, count)
    results: Any = (
        in_order(fits.replicates, batches)
        if is_small
        else (fits.replicates(batch) for batch in batches)
    )
    bar = progress.task("Replicating", analysis.fit.settings.progress, "replicate", count)
    with bar, one_blas_thread(), closing(results):
        for batch, rows in results:
            for number, coef in enumerate(batch):
                coef, limit = (
                    fits.replicate_alone(rows, number) if np.isnan(coef[0]) else (coef, None)
                )
                if limit is not None:
                    found[len(coefs)] = limit
                coefs.append(coef)
                progress.advance("replicate")
    return np.array(coefs), found


def reweightings(analysis: Analysis, kind: str) -> Iterator[Reweighting]:
    """Yield each replicate's factors: for a "bootstrap", a "jackknife" or the design's own."""
    recipe, settings = analysis.spec.recipe, analysis.fit.settings
    if (design := recipe.groups.replicates) is not None:
        scale = recipe.weight_scale * design.unit
        return (partial(_of_column, name, scale) for name in design.columns)
    units, count = SamplingUnits.of(analysis.sample), settings.variance.replications or REPLICATIONS
    drawn = units.bootstrap(count, settings.seed or 0, recipe.groups.sampling is not None)
    return (
        partial(_of_units, each) for each in (drawn if kind == "bootstrap" else units.jackknife())
    )


def bootstrapped(analysis: Analysis) -> tuple[Array, dict[int, Limit]]:
    count = analysis.fit.settings.variance.replications or REPLICATIONS
    return refitted(analysis, reweightings(analysis, "bootstrap"), count, "bootstrap")


def ranks_of(coefs: Array) -> Array:
    """Return the places at which a bootstrap's replicates are kept.

    They are sorted for privacy. In the order drawn, the seed would give each replicate's rows, and
    each row's score could be worked out from a saved fit.
    """
    return np.argsort(np.argsort(coefs[:, -1], kind="stable"))


@statistic
def bootstrap_places(analysis: Analysis) -> Array:
    """A stored fit has to draw its replicates again for these."""
    return ranks_of(bootstrapped(analysis)[0])


def _of_column(name: str, scale: float, chunk: Chunk) -> Array:
    return numbers(chunk.table.columns[name]) * scale / chunk.totals


def _of_units(factors: Array, chunk: Chunk) -> Array:
    return factors[chunk.rows if chunk.units.clusters is None else chunk.units.clusters]
