"""Clustered errors, corrected for each cluster's pull on its own fit.

V = sum_g u_g u_g', with u_g = R A_g R' s_g for a cluster's score s_g. For CR2, A_g is
(I - L_g)^-1/2, which makes V unbiased if the model is right (Bell and McCaffrey, 2002). For CR3
it is (I - L_g)^-1, which approximates the jackknife. `leverages` defines R and L_g.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from multinomial.data.sample import RowsNotStored, Specification
from multinomial.fitting.unit_scores import total_score
from multinomial.inference.analysis import Analysis, Variance
from multinomial.inference.joint import Style
from multinomial.inference.quantities import Quantity, parameters_of
from multinomial.inference.variances.leverages import Leverages, cluster_leverages, wishart_df
from multinomial.inference.variances.sandwich import Sandwich, design_notes
from multinomial.inference.variances.scores import cluster_scores, units_of
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs
from multinomial.numerics.covariance import dense
from multinomial.numerics.threads import blas_threads_for, in_order

# With up to this many coefficients, the degrees of freedom come from `Leverages.quartic_form`.
_MOST_FOR_FORM = 30
_FLOATS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Corrected(Sandwich):
    """CR3, with t on G - 1. Of the clusters, `n_exact` have their own correction."""

    n_exact: int = 0

    def notes(self, spec: Specification) -> list[str]:
        return [*design_notes(self, spec), *self._size_notes()]

    def _size_notes(self) -> list[str]:
        if self.n_exact > self.df:
            return []
        return [
            f"To save time, the {self.n_exact:,} clusters with most leverage have their own "
            f"{self.cov_type} correction, and the others share that of their mean."
        ]


@dataclass(frozen=True)
class Satterthwaite(Corrected):
    """CR2. Each quantity has its own degrees of freedom: those of the χ² that its estimated
    variance is most like. Joint tests are Pustejovsky and Tipton's approximate Hotelling T².

    With many coefficients there is no `form`, and those need the rows. A saved fit then has
    them only for its parameters, in `parameter_df` under its baseline. `by_size` has E(V) and the
    form of `Leverages.by_size`.
    """

    root: Any = None
    form: Array | None = None
    parameter_df: dict[Any, Array] = field(default_factory=dict)
    by_size: tuple[Array, Array] | None = None

    @property
    def style(self) -> Style:  # type: ignore[override]
        return Style.HOTELLING

    def notes(self, spec: Specification) -> list[str]:
        method = (
            "Tests use t with Satterthwaite's degrees of freedom, and the approximate "
            "Hotelling F (HTZ)."
        )
        return [method, *self._size_notes()]

    def for_storage(self, analysis: Analysis) -> Variance:
        if self.form is not None or self.parameter_df:
            return self
        quantity = parameters_of(analysis.fit)
        return replace(self, parameter_df={quantity.keys: self.df_of(analysis, quantity)})

    def _expected(self, contrasts: Array) -> Array:
        """Return C' E(V) C under the model, for rows C over θ."""
        expected = self.root @ self.root.T - (0 if self.unestimable is None else self.unestimable)
        return contrasts @ expected

    def df_of(self, analysis: Analysis, quantity: Quantity) -> Array:
        """Return 2 E(v)² / Var(v) for the estimated variance v of each value."""
        if quantity.keys in self.parameter_df:
            return self.parameter_df[quantity.keys]
        working = dense(quantity.gradient)
        expected = np.einsum("qm,qm->q", self._expected(working), working)
        # Scaled to E(v) = 1. One with no variance keeps 0s, and gets NaN.
        contrasts = working @ self.root / np.sqrt(np.where(expected > 0, expected, np.inf))[:, None]
        if self.form is None:
            leverages = _leverages_from_rows(analysis)
            found = np.array(list(in_order(leverages.instability, contrasts[..., None])))
        else:
            first, second = pairs(contrasts.shape[1], diagonal=True)
            parts = np.array_split(contrasts, 1 + len(contrasts) * len(first) // _FLOATS_AT_ONCE)
            products = (part[:, first] * part[:, second] for part in parts)
            found = np.concatenate([np.einsum("qv,qv->q", v @ self.form, v) for v in products])
        return 2 / np.where(found > 0, found, np.nan)

    def joint_df(self, analysis: Analysis, quantity: Quantity) -> tuple[float, float]:
        working = dense(quantity.gradient)
        contrasts = (working @ self.root).T
        if self.form is None:
            with blas_threads_for(len(contrasts)):
                return _leverages_from_rows(analysis).joint_df(contrasts)

        def df(mean: Array, form: Array) -> float:
            def instability(scaled: Array) -> float:
                products = (scaled @ scaled.T)[pairs(len(scaled), diagonal=True)]
                return products @ form @ products

            return wishart_df(contrasts, mean, instability)

        plain = df(self._expected(working) @ working.T, self.form)
        if self.by_size is None:
            return plain, np.inf
        expected, form = self.by_size
        return plain, df(contrasts.T @ expected @ contrasts, form)


def _leverages_from_rows(analysis: Analysis) -> Leverages:
    try:
        return cluster_leverages(analysis)
    except RowsNotStored as error:
        raise RowsNotStored(
            f"With CR2 and over {_MOST_FOR_FORM} coefficients, these degrees of freedom need the "
            "fitted rows. Pass data= to mn.load, or use fit.with_data(data)."
        ) from error


def corrected(analysis: Analysis, kind: str) -> Corrected:
    found, power = cluster_leverages(analysis), -0.5 if kind == "CR2" else -1
    root, n_exact, n_clusters = found.root, len(found.clusters), found.counts.sum()
    exact, rest = np.zeros((n_exact, len(root))), np.zeros((len(root), len(root)))
    mean = total_score(analysis.fit, analysis.sample) / n_clusters
    for run, scores in cluster_scores(analysis.spec, units_of(analysis), len(root)):
        scores -= mean
        inside = (run.start <= found.clusters) & (found.clusters < run.stop)
        exact[inside] = scores[found.clusters[inside] - run.start]
        scores[found.clusters[inside] - run.start] = 0
        rest += scores.T @ scores
    corrections = found.function(lambda values: (1 - values) ** power)
    influences = root @ np.einsum("gij,gj->ig", corrections[:n_exact], exact @ root)
    matrix = influences @ influences.T
    if n_exact < n_clusters:
        shared = root @ corrections[-1] @ root.T
        matrix += shared @ rest @ shared
    parts = (kind, matrix, float(n_clusters - 1), found.unestimable, n_exact)
    if kind == "CR3":
        return Corrected(*parts)
    if root.shape[1] > _MOST_FOR_FORM:
        return Satterthwaite(*parts, root)
    scaled = found.by_size
    by_size = None if scaled is None else (scaled.expected, scaled.quartic_form())
    return Satterthwaite(*parts, root, found.quartic_form(), by_size=by_size)
