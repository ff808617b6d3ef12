"""Goodness of fit, residuals, collinearity and influence."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from multinomial.data.recipe import Chunk
from multinomial.effects.predictions import Predictor
from multinomial.errors import MultinomialError, check_choice, check_whole
from multinomial.estimators.fit import Fit
from multinomial.inference.likelihood_ratios import exact_estimate
from multinomial.inference.wald import chi2_row
from multinomial.numerics import Array
from multinomial.numerics.basis import Moments, whiten
from multinomial.separation.estimability import VANISHED


def pseudo_r_squared(fitted: Fit) -> dict[str, float]:
    llf, llnull, nobs = fitted.estimate.llf, fitted.llnull, fitted.sample.nobs
    cox_snell = float(-np.expm1(2 * (llnull - llf) / nobs))
    return {
        "mcfadden": 1 - llf / llnull,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / float(-np.expm1(2 * llnull / nobs)),
    }


def counts_and_probabilities(fitted: Fit, what: str) -> Array:
    """Return both, each K x n, for the fitted rows."""
    recipe, predictor = fitted.sample.recipe, Predictor.of(fitted)

    def both(chunk: Chunk) -> Array:
        block = recipe.block(chunk)
        return np.array([block.counts, predictor.probabilities(block.x, block.offset)])

    return fitted.sample.by_row(both, what)


def residuals(fitted: Fit, kind: str) -> pd.DataFrame:
    check_choice("kind", kind, ["response", "pearson"])
    counts, probs = counts_and_probabilities(fitted, "residuals")
    totals = counts.sum(axis=0)
    values = counts / totals - probs
    if kind == "pearson":
        values *= np.sqrt(totals / probs.clip(1e-300))
    return pd.DataFrame(values.T, fitted.sample.index, fitted.labels)


def _by_pattern(fitted: Fit) -> tuple[Array, Array]:
    """Return the counts and probabilities of each distinct row of the design."""
    recipe = fitted.sample.recipe
    counts, probs = counts_and_probabilities(fitted, "goodness_of_fit")

    def hashed(chunk: Chunk) -> Array:
        offset = recipe.offset.values(chunk.table)
        parts = [chunk.totals * 0, *recipe.design.values(chunk.table).values()]
        rows = np.vstack(parts if offset is None else [*parts, offset]) + 0.0
        return pd.util.hash_pandas_object(pd.DataFrame(rows.T), index=False).to_numpy()

    keys = fitted.sample.by_row(hashed, "goodness_of_fit")
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    return np.array([np.bincount(pattern, own) for own in counts]), probs[:, first]


def _pearson(observed: Array, expected: Array) -> float:
    return float(((observed - expected) ** 2 / expected.clip(1e-300)).sum())


def goodness_of_fit(fitted: Fit, groups: int) -> pd.DataFrame:
    fitted.require_inference("goodness_of_fit")
    check_whole("groups", groups, 3)
    observed, probs = _by_pattern(fitted)
    totals, limit = observed.sum(axis=0), fitted.estimate.limit
    expected = probs * totals
    # Cells and coefficients that separation removes carry no degrees of freedom.
    possible = (probs > VANISHED) | (observed > 0) | (limit is None)
    n_params = fitted.n_params - (0 if limit is None else limit.null.shape[1])
    df = int(possible.sum() - len(totals) - n_params)
    deviance = 2 * special.rel_entr(observed, expected).sum()
    rows: dict[str, dict[str, Any]] = {
        "pearson": chi2_row(_pearson(observed, expected), df),
        "deviance": chi2_row(float(deviance), df),
        "hosmer_lemeshow": _hosmer_lemeshow(observed, probs, fitted.baseline, groups),
    }
    too_sparse = totals.mean() < 5 or (expected[possible] < 1).mean() > 0.2
    for name, row in rows.items():
        row["note"] = ""
        if fitted.cov_type in ("cluster", "survey"):
            row.update(p_value=np.nan, note="rows are not independent")
        elif not row["df"] > 0:
            row.update(note="no degrees of freedom are left")
        elif name == "hosmer_lemeshow" and limit is not None:
            row.update(p_value=np.nan, note="the data are separated")
        elif name != "hosmer_lemeshow" and too_sparse:
            row.update(p_value=np.nan, note=f"{len(totals):,} covariate patterns are too sparse")
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="test"))


def _hosmer_lemeshow(observed: Array, probs: Array, baseline: int, groups: int) -> dict[str, float]:
    """Group on quantiles of 1 - P(baseline) (Fagerland, Hosmer and Bofin, 2008)."""
    totals, risk = observed.sum(axis=0), 1 - probs[baseline]
    order = np.argsort(risk)
    reached = totals[order].cumsum()
    # A group ends at the observation on or before each of R's default quantiles.
    places = np.floor((reached[-1] - 1) * np.arange(1, groups) / groups + 1e-9)
    ends = risk[order][np.searchsorted(reached, places, side="right").clip(max=len(risk) - 1)]
    group = np.unique(np.searchsorted(np.unique(ends), risk), return_inverse=True)[1]
    sums = [
        np.array([np.bincount(group, own) for own in each]) for each in (observed, probs * totals)
    ]
    return chi2_row(_pearson(*sums), max(int(group.max()) - 1, 0) * (len(probs) - 1))


def variance_inflation(fitted: Fit) -> pd.DataFrame:
    """Generalised variance inflation of each term (Fox and Monette, 1992)."""
    design, rows = fitted.sample.design, fitted.sample.blocks()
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
    collinear = replace(fitted.estimate, basis=basis).outside_span(np.eye(len(means)))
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


def influence(fitted: Fit) -> pd.DataFrame:
    """Leverage, and Cook's distance from one Newton step without the row."""
    fitted.require_inference("influence")
    estimate, recipe = exact_estimate(fitted), fitted.sample.recipe
    covariance, predictor = estimate.covariance, Predictor(estimate, 0, False)
    assert covariance is not None
    identity = np.eye(fitted.n_classes)
    n_params = fitted.n_params - (0 if estimate.limit is None else estimate.limit.null.shape[1])

    def measures(chunk: Chunk) -> Array:
        block = recipe.block(chunk)
        probs = predictor.probabilities(block.x, block.offset).T[:, :, None]
        totals = block.totals[:, None, None]
        spread = covariance.of_linear_predictors(block.x.to_array()).transpose(2, 0, 1)
        hat = totals * probs * (identity - probs.transpose(0, 2, 1)) @ spread
        # A row that alone determines a coefficient can't be left out.
        alone = np.linalg.det(identity - hat) < 1e-9
        rest = np.where(alone[:, None, None], identity, identity - hat)
        shift = np.linalg.solve(rest, block.counts.T[:, :, None] - totals * probs)
        distance = (shift * (spread @ shift)).sum(axis=(1, 2)) / max(n_params, 1)
        return np.array([np.einsum("nkk->n", hat), np.where(alone, np.nan, distance)])

    values = fitted.sample.by_row(measures, "influence")
    return pd.DataFrame(values.T, fitted.sample.index, ["leverage", "cooks_distance"])
