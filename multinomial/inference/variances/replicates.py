"""Variances from replicates: the same model, fitted again with other weights."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multinomial import progress
from multinomial.data.sample import Specification
from multinomial.data.survey import FEW_DF
from multinomial.errors import counted
from multinomial.fitting.refits import Reweighting
from multinomial.inference.analysis import Analysis, Estimand, Linear, Spread, Variance
from multinomial.inference.joint import VANISHING, Style
from multinomial.inference.quantities import Quantity
from multinomial.inference.variances.bootstrap_jackknife import SamplingUnits
from multinomial.inference.variances.delta import ModelBased, with_status
from multinomial.inference.variances.reweighting import (
    bootstrap_places,
    bootstrapped,
    ranks_of,
    refitted,
    reweightings,
)
from multinomial.inference.variances.sandwich import (
    MOST_UNESTIMABLE,
    Sandwich,
    described,
    design_notes,
    joint_style,
)
from multinomial.models.status import Status
from multinomial.numerics import Array
from multinomial.numerics.covariance import delta_covariance, delta_variances, dense
from multinomial.numerics.solution import Limit
from multinomial.numerics.together import batches

_MOST_DRAWS_KEPT = 5 * 10**7
_DETERMINED = 1e-7
# The scores of a smaller cluster would tell too much of its rows to be saved.
_LEAST_ROWS_SAVED = 5


@dataclass(frozen=True)
class Replicates(Variance):
    """The variance is sum_r scales[r] (q_r - centre)², with q_r the quantity in replicate r.

    `coefs` has each replicate's θ. `limits` has, for those that are separated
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
        return described(self.method, parts, spec)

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

    def for_storage(self, analysis: Analysis, with_rows: bool) -> Variance:
        """Keep only the covariance of a jackknife whose replicates would each show a row."""
        few_rows = analysis.spec.dropped.kept < _LEAST_ROWS_SAVED * len(self.coefs)
        if with_rows or not few_rows or not self.method.lower().startswith(("jackknife", "jk")):
            return self
        centre = self._centre(self.coefs, analysis.fit.solution.theta)
        root = (self.coefs - centre) * np.sqrt(self.scales)[:, None]
        lost = [limit.null for limit in self.limits.values()]
        unestimable = None if not lost else 1e12 * np.hstack(lost) @ np.hstack(lost).T
        return SavedJackknife(
            self.cov_type,
            root.T @ root + (0 if self.extra is None else self.extra),
            self.df,
            unestimable,
            self.describe(analysis.spec),
            tuple(self.notes(analysis.spec)),
            self.survey,
        )

    def _centre(self, draws: Array, estimate: Array) -> Array:
        return (
            estimate if self.centre_weights is None else np.average(draws, 0, self.centre_weights)
        )

    def _draws(
        self, analysis: Analysis, of: Estimand, full: Quantity
    ) -> Iterator[tuple[slice, Array]]:
        """Yield runs of replicates, with their values: infinite or NaN where not determined."""
        fit = analysis.fit
        if isinstance(of, Linear):
            working = dense(full.gradient)
            for run in batches(len(self.coefs), len(working)):
                values = full.values + (self.coefs[run] - fit.solution.theta) @ working.T
                for number in self.limits.keys() & range(run.start, run.stop):
                    at = number - run.start
                    values[at] = _at_limit(values[at], working, working, self.limits[number])
                yield run, values
            return
        at_full = dense(full.gradient) if self.limits else None
        with progress.task("Averaging", fit.settings.progress, "replicate", len(self.coefs)):
            for number, reweighting in self._reweighted(analysis, full):
                replicate = at_replicate(analysis, self.coefs[number], reweighting)
                quantity = of(replace(replicate, needs_gradients=number in self.limits))
                values = quantity.values
                if (limit := self.limits.get(number)) is not None:
                    values = _at_limit(values, dense(quantity.gradient), at_full, limit)
                yield slice(number, number + 1), values[None]
                progress.advance("replicate")

    def _reweighted(self, analysis: Analysis, full: Quantity) -> Iterable[tuple[int, Any]]:
        """Pair each replicate's place with its weights, if it averages over its own rows."""
        places: Any = range(len(self.coefs))
        if not full.by_row:
            return ((number, None) for number in places)
        places = bootstrap_places(analysis).tolist() if self.cov_type == "bootstrap" else places
        return zip(places, reweightings(analysis, self.cov_type), strict=True)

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
        # Running sums of the deviations from the estimate, so that memory is that of one run.
        shift, first, second = np.zeros((3, len(quantity.values)))
        for run, values in self._draws(analysis, of, quantity):
            deviations = np.where(np.isfinite(values), values - quantity.values, np.nan)
            shift += np.einsum("b,bq->q", weights[run], deviations)
            first += np.einsum("b,bq->q", self.scales[run], deviations)
            second += np.einsum("b,bq->q", self.scales[run], deviations**2)
            kept += [values] * keeps
        variances = (second - 2 * shift * first + self.scales.sum() * shift**2).clip(0)
        draws = np.vstack(kept) if keeps else None
        if self.extra is not None:
            more = delta_variances(quantity.gradient, self.extra)
            draws = (
                None
                if draws is None
                else np.where(more > MOST_UNESTIMABLE * variances, np.nan, draws)
            )
            variances += more
        return Spread(self._marked(analysis, quantity, variances), variances, self.df, draws)

    def deviations(self, analysis: Analysis, of: Estimand, quantity: Quantity) -> Array:
        """Return how far the quantity is from its centre in each replicate."""
        draws = np.vstack([values for _, values in self._draws(analysis, of, quantity)])
        draws[np.isinf(draws)] = np.nan
        return draws - self._centre(draws, quantity.values)

    def covariance(self, analysis: Analysis, of: Estimand) -> tuple[Quantity, Array]:
        quantity = of(analysis)
        deviations = self.deviations(analysis, of, quantity)
        covariance = deviations.T @ (deviations * self.scales[:, None])
        if self.extra is not None:
            covariance += delta_covariance(quantity.gradient, self.extra)
        return self._marked(analysis, quantity, covariance.diagonal()), covariance

    def _marked(self, analysis: Analysis, quantity: Quantity, variances: Array) -> Quantity:
        vanishes = variances < VANISHING * delta_variances(
            quantity.gradient, analysis.fit.covariance
        )
        few = self.df < FEW_DF or analysis.spec.recipe.groups.too_few
        quantity = with_status(quantity, np.asarray(few), Status.FEW_CLUSTERS)
        return with_status(
            with_status(quantity, vanishes, Status.UNSUPPORTED),
            np.isnan(variances),
            Status.UNSTABLE,
        )


def at_replicate(analysis: Analysis, theta: Array, reweighting: Reweighting | None) -> Analysis:
    solution = replace(analysis.fit.solution, theta=theta, drift=0.0, limit=None)
    return Analysis(
        replace(analysis.fit, solution=solution), ModelBased(), analysis.rows, {}, reweighting
    )


def _at_limit(values: Array, gradients: Array, at_full: Any, limit: Limit) -> Array:
    """Make infinite what a replicate's separation moves, and NaN what else it leaves free."""
    least = _DETERMINED * np.linalg.norm(at_full, axis=1)
    along = gradients @ limit.direction / max(np.linalg.norm(limit.direction), 1e-300)
    lost = np.where(along > least, np.inf, np.where(along < -least, -np.inf, np.nan))
    return np.where(np.linalg.norm(gradients @ limit.null, axis=1) > least, lost, values)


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


def from_replicate_weights(analysis: Analysis, kind: str) -> Replicates:
    design: Any = analysis.spec.recipe.groups.replicates
    found = refitted(
        analysis, reweightings(analysis, kind), len(design.columns), "replicate weights"
    )
    centre = None if design.about_estimate else 1.0 * (design.scales > 0)
    return Replicates(
        kind, f"{design.kind} replicate weights", *found, design.scales, centre, design.df, True
    )


def jackknife(analysis: Analysis, kind: str) -> Replicates:
    units, survey = SamplingUnits.of(analysis.sample), analysis.spec.recipe.groups.survey
    found = refitted(analysis, reweightings(analysis, kind), len(units.deleted), kind)
    scales, centre = units.jackknife_scales, units.counts[units.deleted]
    return Replicates(kind, kind, *found, scales, centre, units.sampling.df, survey)


def bootstrap(analysis: Analysis, kind: str) -> Replicates:
    coefs, lost = bootstrapped(analysis)
    places = analysis.statistics[bootstrap_places.__name__] = ranks_of(coefs)
    found = coefs[np.argsort(places)], {int(places[old]): limit for old, limit in lost.items()}
    # A covariance from B draws has at most B - 1 degrees of freedom.
    df = min(SamplingUnits.of(analysis.sample).sampling.df, len(coefs) - 1)
    scales = np.full(len(coefs), 1 / (len(coefs) - 1))
    return Replicates(kind, kind, *found, scales, scales, df, analysis.spec.recipe.groups.survey)
