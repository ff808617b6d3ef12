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
from multinomial.inference.quantities import Quantity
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


def _entries(analysis: Analysis) -> Quantity:
    """Return the covariance's entries, which are what imputations pool."""
    values = covariance_of(analysis.fit).ravel()
    gradient = np.zeros((len(values), *analysis.fit.solution.coef.shape))
    return Quantity(values, gradient, np.zeros(len(values), int))


def variance_components(analysis: Analysis, alpha: float) -> pd.DataFrame:
    """Give the SDs and intraclass correlations, with intervals made on the log of the variance,
    and the correlations, with intervals made on Fisher's z."""
    structure, outcomes = random_of(analysis.fit).structure, analysis.fit.parameters.on([]).outcomes
    quantity, spread = analysis.variance.covariance(analysis, _entries)
    size, reach, rows = len(outcomes), critical_value(alpha) * np.array([-1, 1]), []
    matrix, places = quantity.values.reshape(size, size), np.arange(size**2).reshape(size, size)
    for at, variance in enumerate(matrix.diagonal()):
        error = np.sqrt(spread[places[at, at], places[at, at]]) / variance if variance else np.nan
        ends, icc = (
            variance * np.exp((reach * error).clip(max=700)),
            variance / (variance + LOGISTIC_VARIANCE),
        )
        rows.append((outcomes[at], "SD", variance**0.5, variance**0.5 * error / 2, *ends**0.5))
        rows.append(
            (outcomes[at], "ICC", icc, icc * (1 - icc) * error, *ends / (ends + LOGISTIC_VARIANCE))
        )
    for a, b in (
        zip(*pairs(size, diagonal=False), strict=True) if structure != "independent" else ()
    ):
        scale = np.sqrt(matrix[a, a] * matrix[b, b]) or np.nan
        rho, figures = matrix[a, b] / scale, [np.nan] * 3
        if structure == "shared" or not abs(rho) < 1 - _EDGE:
            rho = np.sign(rho)
        else:
            used = places[[a, a, b], [b, a, b]]
            slopes = np.array([1 / scale, -rho / 2 / matrix[a, a], -rho / 2 / matrix[b, b]])
            error = np.sqrt(slopes @ spread[np.ix_(used, used)] @ slopes)
            figures = [error, *np.tanh(np.arctanh(rho) + reach * error / (1 - rho**2))]
        rows.append((outcomes[b], f"Correlation with {label_text(outcomes[a])}", rho, *figures))
    columns = ["outcome", "term", "estimate", "std_error", "conf_low", "conf_high"]
    frame = pd.DataFrame(rows, columns=columns)
    frame.insert(4, "df", np.where(frame["std_error"].isna(), np.nan, np.inf))
    return frame.assign(status=np.where(frame["std_error"].isna(), "boundary", "ok"))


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
    equations = (
        equations * (analysis.mean(lambda copy: covariance_of(copy.fit)).diagonal() > 0)[:, None]
    )
    values = (means @ equations.T).ravel() + 0.0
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
