"""Trials of intervals and tests. Each takes a seed, and returns a row's results by column.

A result holds 1 where an interval covers or a test rejects, 0 where not, and NaN where the
package gave no figure.
"""

from functools import cache

import numpy as np
import pandas as pd
from populations import ORDERED, imputed, replicate_factors, with_gaps
from scipy import special

import multinomial as mn


def covers(found, truth):
    low, high = found.conf_low.to_numpy(), found.conf_high.to_numpy()
    return np.where(np.isnan(low) | np.isnan(high), np.nan, (low <= truth) & (truth <= high))


def rejects(p_values):
    p_values = np.atleast_1d(p_values)
    return np.where(np.isnan(p_values), np.nan, p_values < 0.05)


def fitted(design, data, formula="y ~ x + d + z", **options):
    function = mn.ordinal if design.truth is ORDERED else mn.multinom
    return function(formula, data, progress=False, **design.keywords | options)


def slope_coverage(design, fit, method="wald"):
    found = fit.conf_int(method=method)
    found = found[found.index.get_level_values("term").isin(["x", "dTRUE"])]
    return {"Slopes": covers(found, design.truth[:, 1:].ravel()[: len(found)])}


def coverage_and_size(design, fit, method="wald"):
    """Averages are set against the population's. z has no effect, and d has one."""
    tests, (effects, margins) = fit.anova().p_value, design.averages
    asked = {"method": method, "predictors": "sampled"}
    return slope_coverage(design, fit, method) | {
        "Effects": covers(fit.marginal_effects(["x", "d"], **asked), effects),
        "Margins": covers(fit.margins({"d": [False, True]}, **asked), margins),
        "Size": rejects(tests["z"]),
        "Power": rejects(tests["d"]),
    }


def usual(design, method="wald", **options):
    def trial(seed):
        seeded = {"seed": seed} if options.get("cov_type") == "bootstrap" else {}
        return coverage_and_size(
            design, fitted(design, design.draw(seed), **options, **seeded), method
        )

    return trial


def slopes(design, kind="wald", **options):
    def trial(seed):
        return slope_coverage(
            design, fitted(design, design.draw(seed), "y ~ x + d", **options), kind
        )

    return trial


def replicate_weighted(design, kind):
    options = {"JKn": {"replicate_scales": 0.5}, "Fay": {"replicate_rho": 0.5}}.get(kind, {})

    def trial(seed):
        data = design.draw(seed)
        factors = replicate_factors(kind, design.n_clusters, seed)
        columns = pd.DataFrame(factors[data.cluster]).mul(data.w, axis=0).add_prefix("rep")
        given = {
            "sampling_weights": "w",
            "replicate_weights": list(columns),
            "replicate_type": kind,
        }
        return coverage_and_size(
            design, mn.multinom("y ~ x + d + z", data.join(columns), **given, **options)
        )

    return trial


def pooled(design, column):
    def trial(seed):
        copies = imputed(with_gaps(design.draw(seed), column, seed), column, seed)
        return coverage_and_size(design, fitted(design, copies))

    return trial


def specification(design):
    """The design's truth must be `MERGED`. For the power, x also acts by its square."""

    def trial(seed):
        data = design.draw(seed)
        fit, bent = (fitted(design, data, f"y ~ {x} + d") for x in ("x", "I(x + x * abs(x))"))
        return {
            "IIA": rejects(fit.iia_test().p_value),
            "Its power": rejects(bent.iia_test().p_value),
            "Merge": rejects(fit.merge_tests().p_value.iloc[-1]),
        }

    return trial


def table_one(design):
    """x differs between the groups of y. The other variables don't differ by d."""

    def trial(seed):
        data = design.draw(seed)
        data = data.assign(median=np.exp(data.z), flag=data.z > 0.5)

        def p_values(names, by, **options):
            table = mn.table_one(data, names, by=by, p_values=True, **options, **design.keywords)
            cells = [cell for cell in table.to_frame().iloc[:, -1] if cell]
            return pd.to_numeric([cell.lstrip("<") for cell in cells], errors="coerce")

        found = p_values(["z", "median", "f", "flag"], "d", median="median")
        sizes = dict(
            zip(["Mean", "Median", "Factor", "Indicator"], map(rejects, found), strict=True)
        )
        return sizes | {"Power": rejects(p_values(["x"], "y"))}

    return trial


def choices(generator, n_cases, size, slopes, tastes=0, skew=0.5, unequal=0):
    """Draw choices among `size` options. A person makes six on average, and may have `tastes`."""
    case, option = np.arange(n_cases).repeat(size), np.tile(np.arange(size), n_cases)
    shares = generator.lognormal(0, unequal, n_cases // 6).cumsum()
    person = np.searchsorted(shares, (np.arange(n_cases) + 0.5) * shares[-1] / n_cases)[case]
    # A person's options are alike, so that tastes tie their choices together.
    x = generator.normal(size=(len(case), len(slopes)))
    x += generator.normal(size=(person[-1] + 1, size, len(slopes)))[person, option]
    lasting = generator.gumbel(size=(person[-1] + 1, size))[person, option]
    # Either draw is Gumbel, so the logit holds for each choice by itself.
    noise = np.where(
        generator.random(n_cases)[case] < tastes, lasting, generator.gumbel(size=len(case))
    )
    utility = (x @ slopes + noise).reshape(n_cases, size)
    chosen = (utility == utility.max(axis=1, keepdims=True)).ravel().astype(int)
    columns = {"case": case, "person": person, "stratum": person // 2, "option": option}
    weights = generator.lognormal(0, skew, n_cases)[case]
    return pd.DataFrame(x).add_prefix("x").assign(**columns, chosen=chosen, w=weights)


def choice(n_cases, size, drawn, **options):
    truth = np.array([0.6, -0.4, 0])

    def trial(seed):
        data = choices(np.random.default_rng(seed), n_cases, size, truth, **drawn)
        fit = mn.choice("chosen ~ x0 + x1 + x2", data, case="case", **options)
        tests = fit.anova().p_value
        return {
            "Slopes": covers(fit.tidy()[:3], truth),
            "Size": rejects(tests["x2"]),
            "Power": rejects(tests["x1"]),
        }

    return trial


def drawn_classes(generator, scores):
    return (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)


def interaction(design):
    """x has the slope 2 d - 1, so its average effect rests on the share with d."""
    x, weights = special.roots_hermitenorm(60)
    slope = np.average(special.expit(x) * special.expit(-x), weights=weights) * (0.3 - 0.7)

    def trial(seed):
        data, generator = design.draw(seed), np.random.default_rng(seed)
        data["y"] = generator.random(len(data)) < special.expit(data.x * (2 * data.d - 1))
        return {
            "Covered": covers(fitted(design, data, "y ~ x * d").marginal_effects("x")[1:], slope)
        }

    return trial


def rare_margin(n_rows, origin):
    def trial(seed):
        generator = np.random.default_rng(seed)
        x = generator.normal(size=n_rows)
        fit = mn.multinom(
            "y ~ x", {"x": x, "y": generator.random(n_rows) < special.expit(origin + 1.2 * x)}
        )
        return {"Covered": covers(fit.margins({"x": -2})[1:], special.expit(origin - 2.4))}

    return trial


def counts(n_rows, size, correlation, n_classes=3):
    """Dirichlet-multinomial rows, whose totals vary about `size`."""
    slopes = np.linspace(0, 0.6, n_classes)

    def trial(seed):
        generator = np.random.default_rng(seed)
        x, z = generator.normal(size=(2, n_rows))
        probs = special.softmax(np.outer(x, slopes), axis=1)
        if correlation:
            probs = generator.gamma(probs * (1 / correlation - 1))
        drawn = generator.multinomial(
            1 + generator.poisson(size, n_rows), probs / probs.sum(axis=1, keepdims=True)
        )
        data = pd.DataFrame(drawn).add_prefix("n").assign(x=x, z=z)
        fit = mn.multinom(f"cbind({', '.join(data.columns[:-2])}) ~ x + z", data)
        tests = fit.anova().p_value
        found = covers(fit.tidy().query("term == 'x'"), slopes[1:])
        return {
            "Slopes": found,
            "Size": rejects(tests["z"]),
            "Power": rejects(tests["x"]),
            "`step` keeps z": np.array(["z" in fit.step().model.exog_names]),
        }

    return trial


def sparse_table(n_rows, n_levels, shares, n_numbers=0):
    """A factor with no effect, beside some numbers. For the power, a third of its levels have
    one."""

    def trial(seed):
        generator = np.random.default_rng(seed)
        levels, x = (
            generator.integers(n_levels, size=n_rows),
            generator.normal(size=(n_rows, n_numbers)),
        )
        scores = np.log(shares) + 0.5 * np.outer(x[:, :2].sum(axis=1), np.arange(len(shares)) == 1)
        moved = scores + 1.5 * np.outer(levels < n_levels / 3, np.arange(len(shares)) == 0)
        data = pd.DataFrame(x).add_prefix("x").assign(g=pd.Categorical(levels))
        found = (
            mn.multinom("y ~ .", data.assign(y=drawn_classes(generator, each))).anova()
            for each in (scores, moved)
        )
        return dict(
            zip(["Size", "Power"], (rejects(each.p_value["g"]) for each in found), strict=True)
        )

    return trial


def sparse_tests(n_rows, n_rare, size, shares, ordinal=False):
    """Every default test of a factor with one common level, and rare ones of `size` rows each."""
    function = mn.ordinal if ordinal else mn.multinom
    levels = pd.Categorical(np.minimum(np.arange(n_rows) // size, n_rare))

    def trial(seed):
        generator = np.random.default_rng(seed)
        data = pd.DataFrame({"g": levels, "x": generator.normal(size=n_rows)})
        data["y"] = generator.choice(len(shares), n_rows, p=shares)
        small, large = function("y ~ x", data), function("y ~ x + g", data)
        moved = np.where(levels.codes < n_rare / 5, 0, data.y)
        return {
            "Null": rejects(large.glance().p_value),
            "drop1": rejects(large.drop1().p_value["g"]),
            "compare": rejects(mn.compare(small, large).p_value[1]),
            "Power": rejects(function("y ~ x + g", data.assign(y=moved)).anova().p_value["g"]),
            "Likelihood ratio": rejects(large.anova("lr").p_value["g"]),
        }

    return trial


def sparse_choices(n_cases, size, n_levels):
    """The same for a factor of the options."""

    def trial(seed):
        generator = np.random.default_rng(seed)
        data = choices(generator, n_cases, size, np.array([0.5]))
        data["g"] = pd.Categorical(generator.integers(n_levels, size=len(data)))
        small, large = (mn.choice(f"chosen ~ {x}", data, case="case") for x in ("x0", "x0 + g"))
        return {
            "drop1": rejects(large.drop1().p_value["g"]),
            "compare": rejects(mn.compare(small, large).p_value[1]),
            "Likelihood ratio": rejects(large.anova("lr").p_value["g"]),
        }

    return trial


def deviance(n_patterns, size, n_classes=3):
    """For the power, x also acts by its square."""

    def trial(seed):
        generator, found = np.random.default_rng(seed), []
        x = generator.normal(size=n_patterns).repeat(size)
        for column in (x, x + 0.7 * x**2):
            y = drawn_classes(generator, np.outer(column, np.linspace(0, 0.8, n_classes)))
            found.append(
                rejects(
                    mn.multinom("y ~ x", {"x": x, "y": y}).goodness_of_fit().p_value["deviance"]
                )
            )
        return dict(zip(["Size", "Power"], found, strict=True))

    return trial


def few_groups(n_groups, size, n_classes=2, unequal=0, ordinal=False, drift=0):
    """u and z describe the groups, within which they may `drift`. Only u has an effect."""

    def trial(seed):
        generator = np.random.default_rng(seed)
        sizes = np.ceil(size * generator.lognormal(-(unequal**2) / 2, unequal, n_groups)).astype(
            int
        )
        ids = np.arange(n_groups).repeat(sizes + 1)
        x, (u, z) = generator.normal(size=len(ids)), generator.normal(size=(2, n_groups))[:, ids]
        effects = 0.8 * generator.normal(size=(n_groups, n_classes))[ids]
        if drift:
            u, z = generator.normal([u, z], drift)
        if ordinal:
            y = np.digitize(
                0.5 * x + 0.6 * u + effects[:, 0] + generator.logistic(size=len(ids)), [-1, 0, 1]
            )
        else:
            y = drawn_classes(
                generator,
                np.outer(0.5 * x + 0.6 * u, np.arange(n_classes) > 0) + effects / np.sqrt(2),
            )
        data = {"y": y, "x": x, "u": u, "z": z, "id": ids}
        fit = (mn.ordinal if ordinal else mn.multinom)("y ~ x + u + z + (1 | id)", data)
        found, tests = fit.tidy(), fit.anova().p_value
        return {
            "Between": covers(found[found.term == "u"], 0.6),
            "Within": covers(found[found.term == "x"], 0.5),
            "Size": rejects(tests["z"]),
            "Power": rejects(tests["u"]),
        }

    return trial


def no_intercepts(n_groups, size, n_classes, structure):
    def trial(seed):
        generator, ids, found = np.random.default_rng(seed), np.arange(n_groups).repeat(size), []
        x = generator.normal(size=len(ids))
        for sd in (0, 0.4):
            scores = (
                np.outer(x, np.linspace(0, 1, n_classes))
                + sd * generator.normal(size=(n_groups, n_classes))[ids]
            )
            data = {"y": drawn_classes(generator, scores), "x": x, "id": ids}
            found.append(
                rejects(
                    mn.multinom("y ~ x + (1 | id)", data, re_covariance=structure)
                    .random_effects_test()
                    .p_value
                )
            )
        return dict(zip(["Size", "Power"], found, strict=True))

    return trial


@cache
def nhanes():
    return mn.datasets.load("nhanes")


def noise_on_nhanes(n_levels, by_cluster):
    """Give each person, or each cluster, a level at random. Levels are equally common."""
    design = {"sampling_weights": "wt", "cluster": "SDMVPSU", "strata": "SDMVSTRA"}

    def trial(seed):
        data = nhanes()
        owner = data.groupby(["SDMVSTRA", "SDMVPSU"]).ngroup() if by_cluster else range(len(data))
        owner = np.asarray(owner)
        levels = np.random.default_rng([n_levels, seed]).permutation(owner.max() + 1) % n_levels
        data = data.assign(noise=pd.Categorical(levels[owner]))
        fit = mn.multinom("Depressed ~ Age + Gender + noise", data, subset="Age >= 20", **design)
        found, tests = fit.tidy(), fit.anova().p_value
        return {
            "Slopes": covers(found[found.term.str.match("noise")], 0),
            "Effects": covers(fit.marginal_effects("noise"), 0),
            "Size": rejects(tests["noise"]),
            "Power": rejects(tests["Age"]),
        }

    return trial
