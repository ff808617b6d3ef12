"""Trials of ratios, functions of estimates and comparisons between fits, as in `trials.py`."""

from dataclasses import replace

import numpy as np
from populations import MERGED, ORDERED, TRUTH, probabilities
from scipy import special
from trials import covers, fitted, rejects

import multinomial as mn

# An elasticity needs a positive number, so the fits have x plus this.
ORIGIN = 6


def true_averages(design):
    """Integrate over the normal x, by Gauss-Hermite quadrature, and over d given x."""
    x, weights = special.roots_hermitenorm(60)
    weights, chance = weights / weights.sum(), design.chance_of_d(x)
    shares = np.array([1 - chance, chance]) * weights

    def at(x, truth=TRUTH):
        return np.array([probabilities(x, np.full(len(x), d), truth) for d in (0, 1)])

    adjusted, joint = weights @ at(x), np.einsum("dx,dxk->dk", shares, at(x))
    crude = joint / shares.sum(axis=1, keepdims=True)
    log_slopes = np.log(at(x + 1e-6) / at(x - 1e-6)) / 2e-6
    return {
        "Risk ratio": adjusted[1] / adjusted[0],
        "Attributable fraction": 1 - adjusted[0] / joint.sum(axis=0),
        "Nested difference": (adjusted[1] - adjusted[0]) - (crude[1] - crude[0]),
        "Elasticity": np.einsum("dx,dxk->k", shares * (x + ORIGIN), log_slopes),
        "Mean class": weights @ at(x, ORDERED) @ np.arange(3),
    }


def averages(design, **asked):
    """The nested difference is d's average effect with x in the model, less that without."""
    truths, ordered = true_averages(design), replace(design, truth=ORDERED)

    def attributable(m):
        return 1 - m.margins({"d": False}, **asked) / m.margins(**asked)

    def change(a, b):
        return b.marginal_effects("d", **asked) - a.marginal_effects("d", **asked)

    def trial(seed):
        data = design.draw(seed).eval(f"x = x + {ORIGIN}")
        small, large = (fitted(design, data, formula) for formula in ("y ~ d", "y ~ x + d"))
        ordinal = fitted(ordered, ordered.draw(seed), "y ~ x + d")
        found = {
            "Risk ratio": large.marginal_effects("d", measure="ratio", **asked),
            "Attributable fraction": mn.estimate(attributable, large),
            "Nested difference": mn.estimate(change, small, large),
            "Elasticity": large.marginal_effects("x", measure="elasticity", **asked),
            "Mean class": ordinal.margins({"d": [False, True]}, outcomes="mean", **asked),
        }
        return {name: covers(each, truths[name]) for name, each in found.items()}

    return trial


def across_fits(design):
    """Two subsets that share a third of the rows have the same coefficients. The groups with and
    without d differ in their intercepts alone."""
    merged = replace(design, truth=MERGED)

    def differences(a, b):
        return {name: b[name] - a[name] for name in ("(Intercept)", "x")}

    def trial(seed):
        data = design.draw(seed)

        def between(formula, *subsets):
            fits = (fitted(design, data, formula, subset=each) for each in subsets)
            return mn.estimate(differences, *fits)

        fits = [fitted(design, data, f"y ~ {x}") for x in ("d", "x + d", "x + d + z + f")]
        tests = mn.compare(*fits).p_value
        alike = fitted(merged, merged.draw(seed), "y ~ x + d")
        return {
            "Overlapping subsets": covers(between("y ~ x + d", "f != 'a'", "f != 'c'"), 0),
            "Two groups": covers(between("y ~ x", "d == 0", "d == 1"), [*TRUTH[:, 2], 0, 0]),
            "Heterogeneity: size": rejects(alike.heterogeneity_test().p_value),
            "Its power": rejects(fits[1].heterogeneity_test().p_value["d"]),
            "`compare`: size": rejects(tests[2]),
            "Power": rejects(tests[1]),
        }

    return trial
