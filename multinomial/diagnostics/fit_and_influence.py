"""Goodness of fit, residuals, collinearity and influence."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from multinomial import limits
from multinomial.data.prediction_rows import layout_of
from multinomial.data.recipe import Chunk
from multinomial.errors import MultinomialError, check_choice, check_whole
from multinomial.fitting.fit import Fit
from multinomial.fitting.score_test import is_inflated
from multinomial.fitting.separation.estimability import VANISHED
from multinomial.fitting.unit_scores import (
    RowContributions,
    expected_covariance,
    row_contributions,
)
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import Test
from multinomial.inference.statistics import n_parameters
from multinomial.numerics import Array
from multinomial.numerics.basis import Moments, whiten


def _chi_squared(statistic: float, df: int) -> dict[str, Any]:
    return Test("", statistic, df).row


def counts_and_probabilities(analysis: Analysis, what: str) -> Array:
    """Return both, each K x n, for the fitted rows."""
    recipe, fit = analysis.spec.recipe, analysis.fit

    def both(chunk: Chunk) -> Array:
        block = recipe.block(chunk)
        return np.array([block.counts, fit.at(block.x, block.offset).predicted])

    return analysis.sample.by_row(both, what)


def residuals(analysis: Analysis, kind: str) -> pd.DataFrame:
    check_choice("kind", kind, ["response", "pearson"])
    counts, probs = counts_and_probabilities(analysis, "residuals")
    totals = counts.sum(axis=0)
    values = counts / totals - probs
    if kind == "pearson":
        values *= np.sqrt(totals / probs.clip(1e-300))
    return layout_of(analysis.rows, None, "residuals").wide(values)


def _by_pattern(analysis: Analysis) -> tuple[Array, Array]:
    """Return the counts and probabilities of each distinct row of the design."""
    recipe = analysis.sample.recipe
    counts, probs = counts_and_probabilities(analysis, "goodness_of_fit")

    def hashed(chunk: Chunk) -> Array:
        offset = recipe.offset.values(chunk.table)
        parts = [chunk.totals * 0, *recipe.design.values(chunk.table).values()]
        rows = np.vstack(parts if offset is None else [*parts, offset]) + 0.0
        return pd.util.hash_pandas_object(pd.DataFrame(rows.T), index=False).to_numpy()

    keys = analysis.sample.by_row(hashed, "goodness_of_fit")
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    return np.array([np.bincount(pattern, own) for own in counts]), probs[:, first]


def _pearson(observed: Array, expected: Array) -> float:
    return float(((observed - expected) ** 2 / expected.clip(1e-300)).sum())


def _expected_deviance(totals: Array, probs: Array) -> float:
    """Add up E(2 y log(y / μ)) over the binomial cells. For a large μ, it is 1 - p + (1 - p²) /
    6μ."""
    sizes, means = np.broadcast_to(totals, probs.shape), totals * probs
    is_large = means > 30
    found = (1 - probs[is_large] + (1 - probs[is_large] ** 2) / (6 * means[is_large])).sum()
    n, p = (each[~is_large & (means > 0)] for each in (sizes, probs))
    for y in range(1, 100):
        n, p = n[n >= y], p[n >= y]
        ways = special.gammaln(n + 1) - special.gammaln(y + 1) - special.gammaln(n - y + 1)
        chances = np.exp(ways + y * np.log(p) + special.xlog1py(n - y, -p.clip(max=1)))
        found += 2 * y * chances @ np.log(y / (n * p))
    return float(found)


def goodness_of_fit(analysis: Analysis, groups: int) -> pd.DataFrame:
    check_whole("groups", groups, 3, limits.GRID_POINTS)
    analysis.fit.require_valid_likelihood("goodness_of_fit")
    observed, probs = _by_pattern(analysis)
    totals, limit = observed.sum(axis=0), analysis.fit.solution.limit
    expected = probs * totals
    # Cells and coefficients that separation removes carry no degrees of freedom.
    possible = (probs > VANISHED) | (observed > 0) | (limit is None)
    n_params = n_parameters(analysis) - analysis.fit.solution.n_undetermined
    df = int(possible.sum() - len(totals) - n_params)
    deviance = 2 * special.rel_entr(observed, expected).sum()
    rows: dict[str, dict[str, Any]] = {
        "pearson": _chi_squared(_pearson(observed, expected), df),
        "deviance": _chi_squared(float(deviance), df),
        "hosmer_lemeshow": _hosmer_lemeshow(observed, probs, analysis.fit, groups),
    }
    too_sparse = totals.mean() < 5 or (expected[possible] < 1).mean() > 0.2
    for name, row in rows.items():
        row["note"] = ""
        if not analysis.variance.information_criteria:
            row.update(p_value=np.nan, note="rows are not independent")
        elif not row["df"] > 0:
            row.update(note="no degrees of freedom are left")
        elif name == "hosmer_lemeshow" and limit is not None:
            row.update(p_value=np.nan, note="the data are separated")
        elif name != "hosmer_lemeshow" and too_sparse:
            row.update(p_value=np.nan, note=f"{len(totals):,} covariate patterns are too sparse")
    if not rows["deviance"]["note"]:
        mean = _expected_deviance(totals, probs) - n_params
        if is_inflated(mean - df, df):
            p_value = _chi_squared(float(deviance) * df / mean, df)["p_value"]
            rows["deviance"].update(
                p_value=p_value,
                note=f"p is of the deviance times {df / mean:.3g}, for small counts",
            )
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="test"))


def _hosmer_lemeshow(observed: Array, probs: Array, fit: Fit, groups: int) -> dict[str, float]:
    """Group on quantiles of 1 - P(baseline) (Fagerland, Hosmer and Bofin, 2008).

    Ordered classes are grouped on the expected class, and have K - 2 more degrees of freedom
    (Fagerland and Hosmer, 2016).
    """
    totals, ordered = observed.sum(axis=0), fit.parameters.compared_with is None
    risk = np.arange(len(probs)) @ probs if ordered else 1 - probs[fit.baseline]
    order = np.argsort(risk)
    reached = totals[order].cumsum()
    # A group ends at the observation on or before each of R's default quantiles.
    places = np.floor((reached[-1] - 1) * np.arange(1, groups) / groups + 1e-9)
    ends = risk[order][np.searchsorted(reached, places, side="right").clip(max=len(risk) - 1)]
    group = np.unique(np.searchsorted(np.unique(ends), risk), return_inverse=True)[1]
    sums = [
        np.array([np.bincount(group, own) for own in each]) for each in (observed, probs * totals)
    ]
    return _chi_squared(
        _pearson(*sums),
        max(int(group.max()) - 1, 0) * (len(probs) - 1) + ordered * (len(probs) - 2),
    )


def variance_inflation(analysis: Analysis) -> pd.DataFrame:
    """Generalised variance inflation of each term (Fox and Monette, 1992)."""
    design, rows = analysis.sample.design, analysis.sample.blocks()
    if not design.intercept:
        raise MultinomialError("vif needs a model whose first column is an intercept.")
    basis = whiten(rows, intercept=True)
    moments = Moments.of(rows, intercept=True)
    means = moments.sums / moments.weight
    covariance = moments.gram / moments.weight - np.outer(means, means)
    if basis.is_sparse is None:
        inverse = basis.centred @ basis.centred.T
    else:
        inverse, kept = np.zeros_like(covariance), np.ix_(basis.kept, basis.kept)
        inverse[kept] = linalg.inv(moments.gram[kept] / moments.weight)
    collinear = basis.outside_span(np.eye(len(means)))
    found = {}
    for term in design.terms:
        own, df = (term.span, term.span), term.stop - term.start
        log_vif = np.inf
        if not collinear[term.span].any():
            log_vif = np.linalg.slogdet(covariance[own])[1] + np.linalg.slogdet(inverse[own])[1]
        found[term.label] = {
            "vif": np.exp(log_vif),
            "df": df,
            "se_factor": np.exp(log_vif / 2 / df),
        }
    return pd.DataFrame(
        list(found.values()), pd.Index(list(found), name="term"), ["vif", "df", "se_factor"]
    )


def influence(analysis: Analysis) -> pd.DataFrame:
    """Leverage, and Cook's distance from one Newton step without the row.

    With Q the covariance of a row's linear predictors, W its information and s its score, the
    leverage is tr(W Q), and the step moves the predictors by Q (I - W Q)^-1 s.
    """
    fit, sample = analysis.fit.exact, analysis.sample
    index = layout_of(analysis.rows, None, "influence").index
    covariance, identity = expected_covariance(fit, sample), np.eye(fit.n_classes - 1)
    n_params = n_parameters(analysis) - fit.solution.n_undetermined

    def measures(rows: RowContributions) -> list[Array]:
        spread = rows.predictor.linear_covariance(
            rows.block.x, len(rows.sizes), covariance
        ).transpose(2, 0, 1)
        hat = rows.row_information() @ spread
        # A row that alone determines a coefficient can't be left out.
        alone = np.linalg.det(identity - hat) < 1e-9
        rest = np.where(alone[:, None, None], identity, identity - hat)
        shift = np.linalg.solve(rest, rows.scores.T[:, :, None])
        distance = (shift * (spread @ shift)).sum(axis=(1, 2)) / max(n_params, 1)
        return [np.column_stack([np.einsum("nkk->n", hat), np.where(alone, np.nan, distance)])]

    values = np.vstack(row_contributions(fit, sample).sum(measures))
    return pd.DataFrame(values, index, ["leverage", "cooks_distance"])
