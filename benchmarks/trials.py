"""Trials of intervals and tests. Each takes a seed, and returns a row's results by column.

A result holds 1 where an interval covers or a test rejects, 0 where not, and NaN where the
package gave no figure.
"""

from functools import cache

import numpy as np
import pandas as pd
from populations import (
    MERGED,
    TRUTH,
    average_effects,
    imputed,
    population_effects,
    replicate_factors,
    with_gaps,
)

import multinomial as mn

POPULATION_EFFECTS = population_effects()


def covers(found, truth):
    low, high = found.conf_low.to_numpy(), found.conf_high.to_numpy()
    return np.where(np.isnan(low) | np.isnan(high), np.nan, (low <= truth) & (truth <= high))


def rejects(p_values):
    p_values = np.atleast_1d(p_values)
    return np.where(np.isnan(p_values), np.nan, p_values < 0.05)


def slope_coverage(fit, method="wald"):
    found = fit.conf_int(method=method)
    found = found[found.index.get_level_values("term").isin(["x", "dTRUE"])]
    return {
        "Slopes": covers(found, TRUTH[:, 1:].ravel()),
        "Unbounded": np.isinf(found.conf_high - found.conf_low).to_numpy(float),
    }


def coverage(fit, data, method="wald"):
    """Effects have two truths: their average over the sample's own predictors, which the errors
    take as fixed, and their average over the population."""
    found = fit.marginal_effects(["x", "d"], method=method)
    own = average_effects(data.x.to_numpy(), data.d.to_numpy(), data.w.to_numpy())
    return slope_coverage(fit, method) | {
        "Effects, sample": covers(found, own),
        "Effects, population": covers(found, POPULATION_EFFECTS),
    }


def slopes(design, kind="wald", **options):
    def trial(seed):
        return slope_coverage(mn.multinom("y ~ x + d", design.draw(seed), **options), kind)

    return trial


def slopes_and_effects(design):
    def trial(seed):
        data = design.draw(seed)
        return coverage(mn.multinom("y ~ x + d", data), data)

    return trial


def clustered(design, **options):
    """Intervals come from the true model, and tests from a second fit with the null terms."""

    def trial(seed):
        data = design.draw(seed)
        tests = mn.multinom("y ~ x + d + z + f", data, **options).anova().p_value
        return coverage(mn.multinom("y ~ x + d", data, **options), data) | {
            "Null z (2)": rejects(tests["z"]),
            "Null f (4)": rejects(tests["f"]),
        }

    return trial


def joint_tests(design):
    """Test null terms by the default test, and by HTZ with no cap."""

    def trial(seed):
        fit = mn.multinom("y ~ x + d + z + f", design.draw(seed), cluster="cluster")
        tests = {"default": fit.anova().p_value, "HTZ": fit.anova("wald").p_value}
        return {f"{term}, {name}": rejects(p[term]) for name, p in tests.items() for term in "zf"}

    return trial


def coverage_and_size(fit, data):
    return coverage(fit, data) | {"Null z (2)": rejects(fit.anova().p_value["z"])}


def resampled(design, **options):
    def trial(seed):
        data = design.draw(seed)
        seeded = {"seed": seed} if options.get("cov_type") == "bootstrap" else {}
        fit = mn.multinom("y ~ x + d + z", data, progress=False, **options, **seeded)
        found = coverage_and_size(fit, data)
        if seeded:
            percentiles = coverage(fit, data, "percentile")
            found |= {f"{name}, percentile": each for name, each in percentiles.items()}
        return found

    return trial


def replicate_weighted(design, kind):
    options = {"JKn": {"replicate_scales": 0.5}, "Fay": {"replicate_rho": 0.5}}.get(kind, {})

    def trial(seed):
        data = design.draw(seed)
        factors = replicate_factors(kind, design.n_clusters, seed)
        columns = pd.DataFrame(factors[data.cluster]).mul(data.w, axis=0).add_prefix("rep")
        fit = mn.multinom(
            "y ~ x + d + z",
            data.join(columns),
            sampling_weights="w",
            replicate_weights=list(columns),
            replicate_type=kind,
            progress=False,
            **options,
        )
        return coverage_and_size(fit, data)

    return trial


def pooled(design, column, **options):
    """The sample's effects are averaged over its predictors before any went missing."""

    def trial(seed):
        data = design.draw(seed)
        copies = imputed(with_gaps(data, column, seed), column, seed)
        fit = mn.multinom("y ~ x + d + z", copies, progress=False, **options)
        return coverage_and_size(fit, data)

    return trial


def specification(design, **options):
    def trial(seed):
        fit = mn.multinom("y ~ x + d", design.draw(seed, MERGED), **options)
        return {
            "IIA": rejects(fit.iia_test().p_value),
            "Merge": rejects(fit.merge_tests().p_value.iloc[-1]),
        }

    return trial


@cache
def nhanes():
    return mn.datasets.load("nhanes")


def noise_on_nhanes(n_levels, by_cluster=False):
    """Give each person, or each cluster, a level at random. Levels are equally common."""

    def trial(seed):
        data = nhanes()
        owner = data.groupby(["SDMVSTRA", "SDMVPSU"]).ngroup() if by_cluster else range(len(data))
        owner = np.asarray(owner)
        levels = np.random.default_rng([n_levels, seed]).permutation(owner.max() + 1) % n_levels
        fit = mn.multinom(
            "Depressed ~ Age + Gender + Poverty + noise",
            data.assign(noise=pd.Categorical(levels[owner])),
            sampling_weights="wt",
            cluster="SDMVPSU",
            strata="SDMVSTRA",
            subset="Age >= 20",
        )
        coefficients = fit.tidy()
        return {
            "Rao–Scott": rejects(fit.anova().p_value["noise"]),
            "Adjusted Wald": rejects(fit.anova("wald").p_value["noise"]),
            "t, coefficients": rejects(coefficients.p_value[coefficients.term.str.match("noise")]),
            "t, effects": rejects(fit.marginal_effects("noise").p_value),
        }

    return trial
