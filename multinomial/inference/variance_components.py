"""What a fit says of its random effects: their covariance, and each group's own."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from multinomial.errors import MultinomialError, unknown
from multinomial.fitting.fit import Fit
from multinomial.fitting.units import by_unit, group_codes
from multinomial.formula.labels import label_key, label_text
from multinomial.formula.values import as_factor
from multinomial.inference.analysis import Analysis, statistic
from multinomial.inference.distributions import Test, critical_value
from multinomial.inference.nested_tests import mixing_test
from multinomial.inference.quantities import Quantity
from multinomial.inference.variances.delta import ModelBased
from multinomial.inference.variances.rubin import Rubin
from multinomial.models.effects import CONSTANT
from multinomial.models.mixing import Mixing
from multinomial.models.normal_effects import BOUNDARY, NormalEffects
from multinomial.models.parameters import ALL
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs


def random_of(fit: Fit) -> NormalEffects:
    fit.require("random_effects", "This")
    return cast(NormalEffects, fit.model.mixing)


def effect_labels(fit: Fit) -> pd.DataFrame:
    """Return each random effect's outcome and, if there are slopes, its column of the design."""
    outcomes, terms = fit.parameters.on([]).outcomes, random_of(fit).terms
    labels = pd.DataFrame({"outcome": outcomes[np.tile(np.arange(len(outcomes)), len(terms))]})
    if terms != [CONSTANT]:
        names = ["(Intercept)" if at == CONSTANT else fit.parameters.columns[at] for at in terms]
        labels["term"] = np.repeat(names, len(outcomes))
    return labels


def _titles(labels: pd.DataFrame) -> list[str]:
    """Tell the effects apart: by their outcome, their term or both."""
    outcomes, terms = list(map(label_text, labels["outcome"])), list(labels.get("term", []))
    if terms and len(set(outcomes)) > 1:
        return list(map("{}:{}".format, outcomes, terms))
    return terms or outcomes


def component_parts(fit: Fit) -> dict[str, list[Any]]:
    """With slopes, give each component's section, and the outcomes and columns that it is of."""
    labels, found = effect_labels(fit), {}
    for term in labels.get("term", ()):
        found[f"SD of {term}"] = ["Standard deviations", [ALL, term]]
        for title, outcome, other in zip(_titles(labels), *labels.T.to_numpy(), strict=True):
            about = [ALL, term], [label_text(outcome), other]
            found[f"Correlation of {term} with {title}"] = ["Correlations", *about]
    return found


def covariance_of(fit: Fit) -> Array:
    """Return the covariance of the equations' intercepts, with a variance at the boundary as 0."""
    return random_of(fit).covariance(fit.parameters, fit.solution.theta)[0]


def _entries(analysis: Analysis) -> Quantity:
    """Return the covariance's entries, which are what imputations pool."""
    fit = analysis.fit
    matrix, gradient = random_of(fit).covariance(fit.parameters, fit.solution.theta)
    return Quantity(matrix.ravel(), gradient, np.zeros(matrix.size, int))


def covariance_entries(analysis: Analysis) -> Array:
    """Return the covariance, with each entry's standard error beside it along a last axis."""
    quantity, spread = analysis.variance.covariance(analysis, _entries)
    size = math.isqrt(len(quantity.values))
    return np.stack([quantity.values, np.sqrt(spread.diagonal().clip(0))], 1).reshape(size, size, 2)


def variance_components(analysis: Analysis, alpha: float) -> pd.DataFrame:
    """Give the SDs and intraclass correlations, with intervals made on the log of the variance,
    and the correlations, with intervals made on Fisher's z."""
    structure, labels = random_of(analysis.fit).structure, effect_labels(analysis.fit)
    outcomes, terms = labels["outcome"].array, list(labels.get("term", []))
    titles = _titles(labels)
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
        title = f"SD of {terms[at]}" if terms else "SD"
        rows.append((outcomes[at], title, variance**0.5, variance**0.5 * error / 2, *ends**0.5))
        if not terms:
            rows.append(
                (outcomes[at], "ICC", icc, icc * (1 - icc) * error, *ends / (ends + latent))
            )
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
        own = f" of {terms[b]}" if terms else ""
        rows.append((outcomes[b], f"Correlation{own} with {titles[a]}", rho, *figures))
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
    """Return the posterior means of each group's effects, and their covariance."""
    if len(copies := analysis.copies) > 1:
        # Each copy standardises its effects in its own way, so they are put in the first one's.
        first, *_ = maps = [random_of(c.fit).to_reported(c.fit.parameters) for c in copies]
        into = np.linalg.pinv(first) @ np.array(maps)
        means, spreads = map(np.array, zip(*map(group_effects, copies), strict=True))
        means, spreads = means @ into.mT, into[:, None] @ spreads @ into.mT[:, None]
        gaps = means - means.mean(axis=0)
        between = np.einsum("mgk,mgl->gkl", gaps, gaps) / (len(copies) - 1)
        return means.mean(axis=0), spreads.mean(axis=0) + (1 + 1 / len(copies)) * between
    means, spreads = by_unit(analysis.fit, analysis.sample, lambda groups: groups.moments())
    return means, spreads


def group_labels(analysis: Analysis) -> pd.Index:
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
    fit, labels, (means, spreads) = analysis.fit, group_labels(analysis), group_effects(analysis)
    varies = analysis.mean(lambda copy: covariance_of(copy.fit)).diagonal() > 0
    equations, effects = (
        random_of(fit).to_reported(fit.parameters) * varies[:, None],
        effect_labels(fit),
    )
    values = (means @ equations.T).ravel() + 0.0
    errors = np.sqrt(np.einsum("ek,gkl,el->ge", equations, spreads, equations).clip(0)).ravel()
    reach = critical_value(alpha) * errors
    return pd.DataFrame(
        {
            **effects.iloc[np.tile(effects.index, len(labels))].reset_index(drop=True),
            "group": labels.repeat(len(effects)),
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
            "One group's own effects have only model-based errors. Fit again without cluster= or "
            "cov_type=."
        )

    def shifted(copy: Analysis) -> Fit:
        fit, random = copy.fit, random_of(copy.fit)
        shift, root, count = np.zeros(len(random.effects.columns)), None, 0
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
