"""What a fit says of its random intercepts: their covariance, and each group's own."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, unknown
from multinomial.fitting.fit import Fit
from multinomial.fitting.random_intercepts import group_codes, grouped_likelihood
from multinomial.formula.labels import label_key, label_text
from multinomial.formula.values import as_factor
from multinomial.inference.analysis import Analysis, statistic
from multinomial.inference.distributions import Test, critical_value
from multinomial.inference.nested_tests import mixing_test
from multinomial.inference.quantities import Quantity
from multinomial.inference.variances.delta import ModelBased
from multinomial.inference.variances.rubin import Rubin
from multinomial.models.mixing import BOUNDARY, Mixing, RandomIntercepts
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs


def random_of(fit: Fit) -> RandomIntercepts:
    fit.require("random_effects", "This")
    return cast(RandomIntercepts, fit.model.mixing)


def covariance_of(fit: Fit) -> Array:
    """Return the covariance of the equations' intercepts, with a variance at the boundary as 0."""
    return random_of(fit).covariance(fit.parameters, fit.model.of_mixing(fit.solution.theta))[0]


def _entries(analysis: Analysis) -> Quantity:
    """Return the covariance's entries, which are what imputations pool."""
    fit, model = analysis.fit, analysis.fit.model
    matrix, own = random_of(fit).covariance(fit.parameters, model.of_mixing(fit.solution.theta))
    gradient = np.pad(own, [(0, 0), (model.predictor.size, model.mixing.size - own.shape[1])])
    return Quantity(matrix.ravel(), gradient, np.zeros(matrix.size, int))


def covariance_entries(analysis: Analysis) -> Array:
    """Return the covariance, with each entry's standard error beside it along a last axis."""
    quantity, spread = analysis.variance.covariance(analysis, _entries)
    size = math.isqrt(len(quantity.values))
    return np.stack([quantity.values, np.sqrt(spread.diagonal().clip(0))], 1).reshape(size, size, 2)


def variance_components(analysis: Analysis, alpha: float) -> pd.DataFrame:
    """Give the SDs and intraclass correlations, with intervals made on the log of the variance,
    and the correlations, with intervals made on Fisher's z."""
    structure, outcomes = random_of(analysis.fit).structure, analysis.fit.parameters.on([]).outcomes
    quantity, spread = analysis.variance.covariance(analysis, _entries)
    size, latent, rows = len(outcomes), analysis.fit.model.family.link.variance, []
    # A variance between clusters is known to about as many degrees of freedom as they have.
    df = analysis.copies[0].variance.df
    reach = critical_value(alpha, df) * np.array([-1, 1])
    matrix, places = quantity.values.reshape(size, size), np.arange(size**2).reshape(size, size)
    for at, variance in enumerate(matrix.diagonal()):
        error = np.sqrt(spread[places[at, at], places[at, at]]) / variance if variance else np.nan
        ends, icc = (
            variance * np.exp((reach * error).clip(max=700)),
            variance / (variance + latent),
        )
        rows.append((outcomes[at], "SD", variance**0.5, variance**0.5 * error / 2, *ends**0.5))
        rows.append((outcomes[at], "ICC", icc, icc * (1 - icc) * error, *ends / (ends + latent)))
    for a, b in (
        zip(*pairs(size, diagonal=False), strict=True) if structure != "independent" else ()
    ):
        scale = np.sqrt(matrix[a, a] * matrix[b, b]) or np.nan
        rho, figures = matrix[a, b] / scale, [np.nan] * 3
        if structure == "shared" or not abs(rho) < 1 - BOUNDARY:
            rho = np.sign(rho)
        else:
            used = places[[a, a, b], [b, a, b]]
            slopes = np.array([1 / scale, -rho / 2 / matrix[a, a], -rho / 2 / matrix[b, b]])
            error = np.sqrt(slopes @ spread[np.ix_(used, used)] @ slopes)
            figures = [error, *np.tanh(np.arctanh(rho) + reach * error / (1 - rho**2))]
        rows.append((outcomes[b], f"Correlation with {label_text(outcomes[a])}", rho, *figures))
    columns = ["outcome", "term", "estimate", "std_error", "conf_low", "conf_high"]
    frame = pd.DataFrame(rows, columns=columns)
    frame.insert(4, "df", np.where(frame["std_error"].isna(), np.nan, df))
    return frame.assign(
        status=np.where(frame["std_error"].isna() & analysis.has_errors, "boundary", "ok")
    )


def random_effects_test(analysis: Analysis) -> Test:
    random = random_of(analysis.fit)
    analysis.require_likelihood_ratios("random_effects_test")
    ratio = 2 * (analysis.fit.solution.llf - random.plain_llf)
    test = mixing_test(analysis.fit, Mixing(), Test("likelihood-ratio", ratio, random.n_estimated))
    return analysis.variance.ratio_test_against(test, ModelBased())


@statistic
def group_effects(analysis: Analysis) -> tuple[Array, Array]:
    """Return each group's K posterior mean intercepts, and their K x K covariance."""
    if len(copies := analysis.copies) > 1:
        means, spreads = map(np.array, zip(*map(group_effects, copies), strict=True))
        gaps = means - means.mean(axis=0)
        between = np.einsum("mgk,mgl->gkl", gaps, gaps) / (len(copies) - 1)
        return means.mean(axis=0), spreads.mean(axis=0) + (1 + 1 / len(copies)) * between
    fit, random = analysis.fit, random_of(analysis.fit)
    loadings = random.loadings(fit.model.of_mixing(fit.solution.theta))
    grouped, coef = grouped_likelihood(fit, analysis.sample)
    means, spreads = grouped.moments(coef, random.n_points)
    return means @ loadings.T, loadings @ spreads @ loadings.T


def group_labels(analysis: Analysis) -> pd.Index:
    random_of(analysis.fit)
    sample = analysis.copies[0].sample
    levels = as_factor(sample.source.template(sample.recipe.groups.group_column)).levels
    if not levels:
        raise MultinomialError("A stored fit holds no labels of groups. Use fit.with_data(data).")
    return pd.Index([levels[code] for code in group_codes(sample)[0]], tupleize_cols=False)


def group_numbers(analysis: Analysis, labels: Any) -> Array:
    known = group_labels(analysis)
    found = pd.Index(map(label_key, known)).get_indexer([label_key(each) for each in labels])
    if (found < 0).any():
        raise unknown(str(analysis.spec.formula.group), labels[found.argmin()], known[:1000])
    return found


def random_effects(analysis: Analysis, alpha: float = 0.05) -> pd.DataFrame:
    labels, equations = group_labels(analysis), analysis.fit.parameters.on([]).equations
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
    if number is not None and not analysis.copies[0].variance.likelihood_ratios:
        raise MultinomialError(
            "One group's intercepts have only model-based errors. Fit again without cluster= or "
            "cov_type=."
        )

    def shifted(copy: Analysis) -> Fit:
        fit, random = copy.fit, random_of(copy.fit)
        shift, root, count = np.zeros(fit.n_classes), None, 0
        if number is not None:
            shift, spread = (each[number] for each in group_effects(copy))
            sizes, axes = np.linalg.eigh(spread)
            root, count = axes * np.sqrt(sizes.clip(0)), len(sizes)
        model = replace(fit.model, mixing=replace(random, shift=shift, shift_root=root))
        return replace(
            fit, model=model, solution=fit.solution.with_known(model.size - count, count)
        )

    fits, variance = [shifted(copy) for copy in analysis.copies], analysis.variance
    if isinstance(variance, Rubin):
        models, solutions = zip(*((fit.model, fit.solution) for fit in fits), strict=True)
        variance = replace(variance, models=models, solutions=solutions)
    fit = replace(analysis.fit, model=fits[0].model, solution=fits[0].solution)
    return replace(analysis, fit=fit, variance=variance)
