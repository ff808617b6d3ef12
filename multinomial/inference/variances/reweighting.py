"""Fitting the replicates of a bootstrap, a jackknife or a survey's replicate weights."""

import math
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from multinomial import limits, progress
from multinomial.data.recipe import Chunk
from multinomial.errors import MultinomialError
from multinomial.fitting.refits import Reweighting
from multinomial.formula.values import numbers
from multinomial.inference.analysis import Analysis
from multinomial.inference.variances.bootstrap_jackknife import REPLICATIONS, SamplingUnits
from multinomial.inference.variances.replicates import Replicates
from multinomial.numerics import Array
from multinomial.numerics.solution import Limit
from multinomial.numerics.threads import in_order, one_blas_thread

_MOST_ROWS_ON_ONE_THREAD = 20_000


def _refitted(
    analysis: Analysis, reweightings: Iterable[Reweighting], count: int, what: str
) -> tuple[Array, dict[int, Limit]]:
    if count > limits.REPLICATES:
        raise MultinomialError(
            f"The {what} would take {count:,} fits, and the limit is {limits.REPLICATES:,}. Use "
            "fewer replications, a bootstrap, or the default standard errors."
        )
    fits, coefs, found = analysis.refits(), list[Array](), {}
    # Threads take batches where the rows are too few to share among them.
    is_small = 0 < fits.unweighted.n_local_rows <= _MOST_ROWS_ON_ONE_THREAD
    batches = fits.replicate_batches(reweightings, count)
    results: Any = (
        in_order(fits.replicates, batches)
        if is_small
        else (fits.replicates(each) for each in batches)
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
    sample, settings = analysis.sample, analysis.fit.settings
    groups, units = sample.recipe.groups, SamplingUnits.of(sample)
    designed = groups.sampling is not None
    if kind == "bootstrap":
        count = settings.variance.replications or REPLICATIONS
        factors = units.bootstrap(count, settings.seed or 0, designed)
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
        # Sort for privacy. In the order drawn, the seed would give each replicate's rows, and
        # each row's score could be worked out from a saved fit.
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
