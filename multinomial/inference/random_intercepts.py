"""What a fit says of its random intercepts: their covariance, and each group's own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.survey import CLUSTER
from multinomial.errors import MultinomialError, unknown
from multinomial.estimators.fit import Fit
from multinomial.estimators.random_intercepts import grouped_likelihood
from multinomial.formula.labels import label_key, label_text
from multinomial.formula.values import as_factor
from multinomial.inference.analysis import Analysis, statistic
from multinomial.inference.distributions import Test, critical_value
from multinomial.inference.intervals import estimate
from multinomial.inference.quantities import Quantity, Status
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs
from multinomial.numerics.solution import RandomIntercepts

LOGISTIC_VARIANCE = np.pi**2 / 3
# A smaller variance is 0, and a correlation this near to 1 is 1.
_EDGE = 1e-6


def random_of(fit: Fit) -> RandomIntercepts:
    if fit.solution.random is None:
        raise MultinomialError("The model has no random intercept, such as (1 | id).")
    return fit.solution.random


def equations_of(fit: Fit) -> Array:
    """An ordinal model's equations share one random intercept."""
    return fit.parameters.on([]).equations


def covariance_of(fit: Fit) -> Array:
    """Return the covariance of the equations' intercepts, with a variance at the boundary as 0."""
    loadings = equations_of(fit) @ random_of(fit).loadings
    loadings[(loadings**2).sum(axis=1) < _EDGE] = 0
    return loadings @ loadings.T


def is_singular(fit: Fit) -> bool:
    """Say whether the covariance has lower rank than its structure allows."""
    rank = np.count_nonzero(np.linalg.eigvalsh(covariance_of(fit)) > _EDGE)
    return bool(rank < random_of(fit).loadings.shape[1])


def _components(analysis: Analysis) -> Quantity:
    """Return the logs of the SDs, then Fisher's z of the correlations."""
    fit, covariance = analysis.fit, covariance_of(analysis.fit)
    variances, (first, second) = covariance.diagonal(), pairs(len(covariance), diagonal=False)
    products = np.sqrt(variances[first] * variances[second])
    correlations = covariance[first, second] / np.where(products > 0, products, np.nan)
    at_edge = np.concatenate([variances == 0, ~(np.abs(correlations) < 1 - _EDGE)])
    correlations = np.where(at_edge[len(variances) :], correlations.round(), correlations)
    values = np.concatenate(
        [np.log(variances.clip(1e-300)) / 2, np.arctanh(correlations.clip(-1 + 1e-16, 1 - 1e-16))]
    )
    gradient = np.zeros((len(values), *fit.solution.coef.shape))
    return Quantity(values, gradient, at_edge * Status.BOUNDARY)


def variance_components(analysis: Analysis, alpha: float) -> pd.DataFrame:
    """Give the SDs, intraclass correlations and correlations, with intervals on stable scales."""
    fit, random = analysis.fit, random_of(analysis.fit)
    outcomes = fit.parameters.on([]).outcomes
    found = pd.DataFrame(estimate(analysis, _components, alpha)).drop(
        columns=["statistic", "p_value"]
    )
    if len(analysis.copies) > 1:  # a boundary in one copy would drag the mean of the logs away
        pooled = replace(analysis, fit=_with_mean_covariance(analysis))
        found["estimate"] = found["estimate"].where(
            found["status"] == "ok", _components(pooled).values
        )

    def transformed(rows: pd.DataFrame, term: Any, labels: Any, function: Any) -> pd.DataFrame:
        ends = {
            name: function(rows[name]).round(15) for name in ("estimate", "conf_low", "conf_high")
        }
        slope = (function(rows["estimate"] + 1e-6) - function(rows["estimate"] - 1e-6)) / 2e-6
        frame = rows.assign(**ends, std_error=rows["std_error"] * slope)
        frame.insert(0, "outcome", list(labels))
        frame.insert(1, "term", term)
        return frame

    sds, (first, second) = found[: len(outcomes)], pairs(len(outcomes), diagonal=False)
    parts = [
        transformed(sds, "SD", outcomes, np.exp),
        transformed(
            sds, "ICC", outcomes, lambda v: np.exp(2 * v) / (np.exp(2 * v) + LOGISTIC_VARIANCE)
        ),
    ]
    if random.structure != "independent" and len(first):
        terms = [f"Correlation with {label_text(outcomes[at])}" for at in first]
        parts.append(transformed(found[len(outcomes) :], terms, outcomes[second], np.tanh))
    return pd.concat(parts, ignore_index=True)


def _with_mean_covariance(analysis: Analysis) -> Fit:
    loadings = np.hstack([random_of(copy.fit).loadings for copy in analysis.copies])
    random = replace(random_of(analysis.fit), loadings=loadings / np.sqrt(len(analysis.copies)))
    return replace(analysis.fit, solution=replace(analysis.fit.solution, random=random))


def boundary_df(fit: Fit) -> int:
    """Count the variances and covariances that are 0 with no random intercepts.

    A shared factor is counted as unstructured, whose statistic is never smaller.
    """
    random, size = random_of(fit), len(equations_of(fit))
    return size * (size + 1) // 2 if random.structure == "shared" else len(random.directions)


def random_effects_test(analysis: Analysis) -> Test:
    random = random_of(analysis.fit)
    analysis.require_likelihood_ratios("random_effects_test")
    ratio = 2 * (analysis.fit.solution.llf - random.plain_llf)
    return Test("likelihood-ratio", ratio, boundary_df(analysis.fit), on_boundary=True)


@statistic
def group_effects(analysis: Analysis) -> tuple[Array, Array]:
    """Return each group's K posterior mean intercepts, and their K x K covariance."""
    if len(copies := analysis.copies) > 1:
        means, spreads = map(np.array, zip(*map(group_effects, copies), strict=True))
        gaps = means - means.mean(axis=0)
        between = np.einsum("mgk,mgl->gkl", gaps, gaps) / (len(copies) - 1)
        return means.mean(axis=0), spreads.mean(axis=0) + (1 + 1 / len(copies)) * between
    fit, random = analysis.fit, random_of(analysis.fit)
    loadings = random.loadings
    grouped = grouped_likelihood(analysis.sample, fit.solution, fit.family, loadings.shape[1])
    coef = np.hstack([fit.solution.working.reshape(len(loadings) - 1, -1), loadings[1:]])
    means, spreads = grouped.moments(coef, random.n_points)
    return means @ loadings.T, loadings @ spreads @ loadings.T


def group_labels(analysis: Analysis) -> pd.Index:
    random_of(analysis.fit)
    levels = as_factor(analysis.sample.source.template(CLUSTER)).levels
    if not levels:
        raise MultinomialError("A stored fit holds no labels of groups. Use fit.with_data(data).")
    return pd.Index(levels, tupleize_cols=False)[analysis.spec.recipe.groups.keys]


def group_numbers(analysis: Analysis, labels: Any) -> Array:
    known = group_labels(analysis)
    found = pd.Index(map(label_key, known)).get_indexer([label_key(each) for each in labels])
    if (found < 0).any():
        raise unknown(str(analysis.spec.formula.group), labels[found.argmin()], known[:1000])
    return found


def random_effects(analysis: Analysis, alpha: float = 0.05) -> pd.DataFrame:
    labels, equations = group_labels(analysis), equations_of(analysis.fit)
    (means, spreads), outcomes = group_effects(analysis), analysis.fit.parameters.on([]).outcomes
    values = (means @ equations.T).ravel()
    errors = np.sqrt(np.einsum("ek,gkl,el->ge", equations, spreads, equations).clip(0)).ravel()
    reach = critical_value(alpha) * errors
    return pd.DataFrame(
        {
            "outcome": outcomes[np.tile(np.arange(len(outcomes)), len(labels))],
            "group": labels.repeat(len(outcomes)),
            "estimate": values,
            "std_error": errors,
            "conf_low": values - reach,
            "conf_high": values + reach,
        }
    )


def conditional(analysis: Analysis, group: Any) -> Analysis:
    """Return the analysis with its random intercepts at 0, or at one group's."""
    random_of(analysis.fit)
    number = None if group is None else group_numbers(analysis, [group])[0]

    def shifted(copy: Analysis) -> Any:
        shift, root = np.zeros(copy.fit.n_classes), None
        if number is not None:
            shift, spread = (each[number] for each in group_effects(copy))
            sizes, axes = np.linalg.eigh(spread)
            root = axes * np.sqrt(sizes.clip(0))
        random = replace(random_of(copy.fit), shift=shift, shift_root=root)
        return replace(copy.fit.solution, random=random)

    solutions, variance = tuple(map(shifted, analysis.copies)), analysis.variance
    if len(solutions) > 1:
        variance = replace(variance, solutions=solutions)  # type: ignore[type-var]
    return replace(analysis, fit=replace(analysis.fit, solution=solutions[0]), variance=variance)
