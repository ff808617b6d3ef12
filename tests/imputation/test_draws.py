"""Imputed values against the distributions that made the data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import multinomial as mn

N = 20_000
SQUARE = "y ~ x + I(x^2) + z"


def classes(generator, *scores):
    return (np.column_stack([0 * scores[0], *scores]) + generator.gumbel(size=(N, 3))).argmax(1)


def curved(shape, generator):
    z, noise = generator.normal(size=(2, N))
    x = 0.6 * z + 0.8 * noise
    if shape == "bimodal":
        z = 1.0 * (z > 0.4)
        x = 1.8 * z - 0.6 + 0.5 * noise
    elif shape == "skewed":
        x = 1.6 * np.exp(x / 2) - 1.8
    y = classes(generator, 0.4 * x**2 - 0.7 * x + z / 2, 0.8 * x - 0.5 * x**2 - z / 2)
    return pd.DataFrame({"y": y, "x": x, "z": z})


def assert_recovers(formula, whole, chances, generator, function=mn.multinom, **options):
    """The pooled slopes are those of the whole data, to within the error that the gaps add."""
    data = whole.assign(x=whole.x.mask(generator.random(N) < chances))
    copies = mn.impute(formula, data, 3, ordinal=function is mn.ordinal, **options)
    found, expected = function(formula, copies).tidy(), function(formula, whole).tidy()
    # With half the information missing, the two differ by about one standard error.
    assert ((found.estimate - expected.estimate).abs() < 2.5 * expected.std_error).all()


@pytest.mark.parametrize("shape", ["normal", "bimodal", "skewed"])
def test_a_square_is_not_shrunk(shape):
    whole = curved(shape, generator := np.random.default_rng(0))
    assert_recovers(SQUARE, whole, special.expit(1.2 * (whole.y == 2) + whole.z - 1.5), generator)


def test_an_ordinal_interaction_is_not_shrunk():
    generator = np.random.default_rng(1)
    x, z = generator.normal(size=(2, N))
    y = np.digitize(x * z + x / 2 + generator.logistic(size=N), [-1, 0, 1])
    whole = pd.DataFrame({"y": y, "x": x, "z": z})
    assert_recovers("y ~ x * z", whole, 0.15 + 0.1 * y, generator, mn.ordinal)


@pytest.mark.parametrize("is_factor", [False, True])
def test_an_auxiliary_variable_that_follows_the_outcome_and_says_who_is_missing(is_factor):
    generator = np.random.default_rng(2)
    x = generator.normal(size=N)
    y = classes(generator, 0.3 * x**2 - 0.7 * x, 0.8 * x - 0.35 * x**2)
    a = x + y + generator.normal(size=N)
    whole = pd.DataFrame({"y": y, "x": x, "a": a > 1.5 if is_factor else a})
    assert_recovers("y ~ x + I(x^2)", whole, 0.15 + 0.5 * (a > 1.5), generator, auxiliary="a")


def test_a_factor_is_drawn_by_bayes_rule():
    generator, prior = np.random.default_rng(3), np.array([0.5, 0.3, 0.2])
    g, scores = generator.choice(3, N, p=prior), np.array([[0, 1, -1], [0, -1, 0], [0, 0, 1.5]])
    y = classes(generator, *scores[g, 1:].T)
    gaps = generator.random(N) < 0.15 + 0.15 * y
    copies = mn.impute(
        "y ~ g",
        pd.DataFrame({"y": y, "g": pd.Categorical(g)}).assign(g=lambda data: data.g.mask(gaps)),
        3,
    )
    drawn = pd.concat([copy[gaps] for copy in copies], ignore_index=True)
    joint = prior[:, None] * special.softmax(scores, axis=1)
    assert_allclose(
        pd.crosstab(drawn.g, drawn.y, normalize="columns"), joint / joint.sum(0), 0, 0.03
    )


def test_the_copies_vary_as_much_as_the_gaps_warrant():
    """With nothing to predict x, Rubin's variance of its mean is that of the observed values'."""
    generator = np.random.default_rng(4)
    x = pd.Series(generator.gamma(2, size=400)).mask(np.arange(400) < 200)
    copies = mn.impute("y ~ x", pd.DataFrame({"y": np.arange(400) % 2, "x": x}), 200, rounds=5)
    means = [copy.x.mean() for copy in copies]
    # Draws that took the model as known would give half of this.
    assert np.var(means) == pytest.approx(x.var() / 200 - x.var() / 400, rel=0.25)


@pytest.mark.parametrize("keyword", ["cluster", "strata", "sampling_weights"])
def test_the_design_informs_it(keyword):
    generator, group = np.random.default_rng(5), np.arange(1000) % 40
    effects = generator.normal(size=40)[group]
    x = pd.Series(effects + 0.5 * generator.normal(size=1000))
    gaps = generator.random(1000) < 0.3
    data = pd.DataFrame({"y": generator.integers(3, size=1000), "x": x.mask(gaps)})
    design = {keyword: np.exp(effects / 3) if keyword == "sampling_weights" else group}
    # Two values from one group have a correlation of 0.8.
    assert mn.impute("y ~ x", data, 2, **design)[0].x[gaps].corr(x[gaps]) > 0.7
    assert abs(mn.impute("y ~ x", data, 2)[0].x[gaps].corr(x[gaps])) < 0.2
