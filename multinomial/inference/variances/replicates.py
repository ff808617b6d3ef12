"""Variances from replicates: the same model, fitted again with other weights."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from multinomial import limits, progress
from multinomial.data.recipe import Chunk
from multinomial.data.sample import Specification
from multinomial.data.survey import FEW_DF
from multinomial.errors import MultinomialError, counted
from multinomial.families.likelihood import Likelihood
from multinomial.formula.values import numbers
from multinomial.inference.analysis import Analysis, Estimand, Spread, Variance
from multinomial.inference.joint import VANISHING, Style
from multinomial.inference.quantities import Quantity, Status
from multinomial.inference.variances.delta import ModelBased, with_status
from multinomial.inference.variances.resampling import REPLICATIONS, SamplingUnits
from multinomial.inference.variances.sandwich import (
    MOST_BLIND,
    Sandwich,
    described,
    design_notes,
    joint_style,
)
from multinomial.inference.variances.scores import working_rows
from multinomial.numerics import Array
from multinomial.numerics.rows import Block
from multinomial.numerics.solution import Limit
from multinomial.numerics.threads import one_blas_thread

# Gives what a replicate multiplies the weights of a chunk's rows by.
Reweighting = Callable[[Chunk], Array]
_MOST_DRAWS_KEPT = 5 * 10**7
_DETERMINED = 1e-7
# The scores of a smaller cluster would tell too much of its rows to be saved.
_LEAST_ROWS_SAVED = 5


@dataclass(frozen=True)
class Replicates(Variance):
    """The variance is sum_r scales[r] (q_r - centre)², with q_r the quantity in replicate r.

    `coefs` has each replicate's working coefficients. `limits` has, for those that are separated
    or lack a level or class, the directions in which they are not determined. The centre is the
    replicates' mean under `centre_weights`, or the estimate if there are none.
    """

    cov_type: str
    method: str
    coefs: Array
    limits: dict[int, Limit]
    scales: Array
    centre_weights: Array | None
    df: float = math.inf
    survey: bool = False
    extra: Array | None = None

    @property
    def style(self) -> Style:  # type: ignore[override]
        return joint_style(self.survey, self.df)

    def widened(self, extra: Array) -> Variance:
        return replace(self, extra=extra)

    def describe(self, spec: Specification) -> str:
        parts = [counted(len(self.coefs), "replicate")]
        return described(self.method, parts, spec.recipe.groups)

    def warning(self) -> str:
        if not self.limits:
            return ""
        then = ' Use conf_int(method="percentile").' * (self.cov_type == "bootstrap")
        return (
            f"Of {len(self.coefs):,} replicates, {len(self.limits):,} were separated, or lacked a "
            "level or class. What is infinite or unknown in any of them has no standard "
            f"error.{then}"
        )

    def notes(self, spec: Specification) -> list[str]:
        return [*design_notes(self, spec), *filter(None, [self.warning()])]

    def for_storage(self, analysis: Analysis) -> Variance:
        """Keep only the covariance of a jackknife whose replicates would each show a row."""
        few_rows = analysis.spec.dropped.kept < _LEAST_ROWS_SAVED * len(self.coefs)
        if not few_rows or not self.method.lower().startswith(("jackknife", "jk")):
            return self
        centre = self._centre(self.coefs, analysis.fit.solution.working)
        root = (self.coefs - centre) * np.sqrt(self.scales)[:, None]
        lost = [limit.null for limit in self.limits.values()]
        blind = None if not lost else 1e12 * np.hstack(lost) @ np.hstack(lost).T
        return SavedJackknife(
            self.cov_type,
            root.T @ root + (0 if self.extra is None else self.extra),
            self.df,
            blind,
            self.describe(analysis.spec),
            tuple(self.notes(analysis.spec)),
            self.survey,
        )

    def _centre(self, draws: Array, estimate: Array) -> Array:
        return (
            estimate if self.centre_weights is None else np.average(draws, 0, self.centre_weights)
        )

    def _draws(self, analysis: Analysis, of: Estimand, full: Quantity) -> Iterator[Array]:
        """Yield the values in each replicate: infinite or NaN where it doesn't determine them."""
        fit, model = analysis.fit, analysis.model_covariance
        lengths = np.linalg.norm(model.working(full.gradient), axis=1) if self.limits else 0
        with progress.task("Averaging", fit.options.progress, "replicate", len(self.coefs)):
            for number, coef in enumerate(self.coefs):
                solution = replace(
                    fit.solution, coef=fit.solution.basis.to_raw(coef), drift=0.0, limit=None
                )
                replicate = replace(fit, solution=solution)
                vars(replicate)["restriction"] = fit.restriction  # it has the same basis
                quantity = of(Analysis(replicate, ModelBased(), analysis.rows))
                values = quantity.values
                if (limit := self.limits.get(number)) is not None:
                    working, least = model.working(quantity.gradient), _DETERMINED * lengths
                    along = working @ limit.direction / max(np.linalg.norm(limit.direction), 1e-300)
                    lost = np.where(
                        along > least, np.inf, np.where(along < -least, -np.inf, np.nan)
                    )
                    values = np.where(
                        np.linalg.norm(working @ limit.null, axis=1) > least, lost, values
                    )
                yield values
                progress.advance("replicate")

    def spread(self, analysis: Analysis, of: Estimand) -> Spread:
        quantity, kept = of(analysis), []
        keeps = (
            self.cov_type == "bootstrap"
            and len(quantity.values) * len(self.coefs) <= _MOST_DRAWS_KEPT
        )
        weights = (
            0 * self.scales
            if self.centre_weights is None
            else self.centre_weights / self.centre_weights.sum()
        )
        # Running sums of the deviations from the estimate, so that memory is that of one replicate.
        shift, first, second = np.zeros((3, len(quantity.values)))
        for draw, scale, weight in zip(
            self._draws(analysis, of, quantity), self.scales, weights, strict=True
        ):
            deviation = np.where(np.isfinite(draw), draw - quantity.values, np.nan)
            shift, first, second = (
                shift + weight * deviation,
                first + scale * deviation,
                second + scale * deviation**2,
            )
            kept += [draw] * keeps
        variances = (second - 2 * shift * first + self.scales.sum() * shift**2).clip(0)
        draws = np.array(kept) if keeps else None
        if self.extra is not None:
            more = replace(analysis.model_covariance, matrix=self.extra).variances(
                quantity.gradient
            )
            draws = (
                None if draws is None else np.where(more > MOST_BLIND * variances, np.nan, draws)
            )
            variances += more
        return Spread(self._marked(analysis, quantity, variances), variances, self.df, draws)

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity = of(analysis)
        draws = np.array(list(self._draws(analysis, of, quantity)))
        draws[np.isinf(draws)] = np.nan
        deviations = draws - self._centre(draws, quantity.values)
        covariance = deviations.T @ (deviations * self.scales[:, None])
        if self.extra is not None:
            covariance += replace(analysis.model_covariance, matrix=self.extra).of(
                quantity.gradient
            )
        return self._marked(analysis, quantity, covariance.diagonal()), covariance

    def _marked(self, analysis: Analysis, quantity: Quantity, variances: Array) -> Quantity:
        vanishes = variances < VANISHING * analysis.model_covariance.variances(quantity.gradient)
        few = self.df < FEW_DF or analysis.spec.recipe.groups.too_few
        quantity = with_status(quantity, np.asarray(few), Status.FEW_CLUSTERS)
        return with_status(
            with_status(quantity, vanishes, Status.UNSUPPORTED),
            np.isnan(variances),
            Status.UNSTABLE,
        )


@dataclass(frozen=True)
class SavedJackknife(Sandwich):
    """A jackknife's covariance and its words, without its replicates."""

    description: str = ""
    kept_notes: tuple[str, ...] = ()
    survey: bool = False

    @property
    def style(self) -> Style:  # type: ignore[override]
        return joint_style(self.survey, self.df)

    def describe(self, spec: Specification) -> str:
        return self.description

    def notes(self, spec: Specification) -> list[str]:
        return list(self.kept_notes)


def _refitted(
    analysis: Analysis, reweightings: Iterable[Reweighting], count: int, what: str
) -> tuple[Array, dict[int, Limit]]:
    """Fit each replicate, from the full fit and on its working columns."""
    fit, solution = analysis.fit, analysis.fit.solution
    if count > limits.REPLICATES:
        raise MultinomialError(
            f"The {what} would take {count:,} fits, and the limit is {limits.REPLICATES:,}. Use "
            "fewer replications, a bootstrap, or the default standard errors."
        )
    # Cells that separation removes from the full fit are put back: each replicate finds its own.
    whole = replace(analysis, fit=replace(fit, solution=replace(solution, limit=None)))
    rows = working_rows(whole).cache()
    coefs, found = np.empty((count, len(solution.working))), {}
    with progress.task("Replicating", fit.options.progress, "replicate", count), one_blas_thread():
        for number, factors in enumerate(reweightings):
            blocks = rows.map(partial(_reweighted, factors=factors)).cache()
            likelihood = Likelihood(
                blocks, fit.n_classes, solution.basis.width, fit.family, None, fit.restriction
            )
            coefs[number], limit = fit.objective.refit(likelihood, solution.working)
            if limit is not None:
                found[number] = limit
            progress.advance("replicate")
    return coefs, found


def _reweighted(item: tuple[Block, Chunk], factors: Reweighting) -> Block:
    block, by_row = item[0], factors(item[1])
    return replace(block, counts=block.counts * by_row, totals=block.totals * by_row).take(
        np.flatnonzero(by_row)
    )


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
