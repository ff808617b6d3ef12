"""Designs against R's model.matrix."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import load, quietly, reference, refused

DATA = load("formula_data")
CASES = reference("formulas")


def model(formula, data=DATA, **options):
    return mn.MultinomialLogit.from_formula(formula, data, **options)


@pytest.mark.parametrize(
    "case", CASES["by_hand"] + CASES["random"], ids=lambda case: case["formula"]
)
def test_names_order_and_values(case):
    built = model(case["formula"])
    assert built.exog_names == case["names"]
    rows = np.arange(1, len(DATA) + 1)
    mixtures = np.array([np.sin(rows), np.cos(7 * rows)]) @ built.exog
    assert_allclose(mixtures, case["mixtures"], rtol=1e-9, atol=1e-9)


def test_there_are_enough_random_formulas():
    assert len({case["formula"] for case in CASES["random"]}) >= 300


def test_text_levels_are_in_rs_order():
    labels = reference("collation")
    data = pd.DataFrame({"g": sorted(labels) * 2, "y": [0, 1] * len(labels)})
    assert model("y ~ 0 + factor(g)", data).exog_names == [f"factor(g){label}" for label in labels]


@pytest.mark.parametrize(
    "term",
    [
        "C(x_size)",
        "C(g, Treatment('b'))",
        "C(g, Treatment(reference=2))",
        "C(g, Sum)",
        "C(g, Sum('b'))",
        "C(g, Helmert)",
        "C(g, Poly())",
        "C(g, Diff)",
        "C(g, levels=['d', 'a', 'b', 'c'])",
        "C(g, [[1, 0], [2, 1], [4, 0], [8, 1]])",
        "Q('my var')",
        "np.log(z)",
        "np.power(z, 2)",
        "center(x)",
        "standardize(z)",
        "I(x**2)",
        "bs(z, df=5, degree=2)",
        "np.where(x > 0, z, 1)",
    ],
)
def test_statsmodels_spellings_match_patsy(term):
    data = DATA.rename(columns={"x.size": "x_size"})
    assert_allclose(model(f"y ~ {term}", data).exog, patsy.dmatrix(term, data), atol=1e-12)


def test_contrasts_by_keyword_equal_those_in_the_formula():
    for name, inline in [
        ("sum", "Sum"),
        ("contr.helmert", "contr.helmert"),
        ("polynomial", "Poly"),
    ]:
        expected = model(f"y ~ C(g, {inline}) * x").exog
        assert_allclose(model("y ~ g * x", contrasts={"g": name}).exog, expected)
        assert_allclose(model("y ~ g * x", contrasts=name).exog, expected)
    matrix = pd.DataFrame({"_first": [0, 0, 1.0, -1]}, index=list("dcba"))
    built = model("y ~ g", contrasts={"g": matrix})
    assert built.exog_names == ["(Intercept)", "g_first"]
    assert_allclose(built.exog[:, 1], DATA.g.map(matrix["_first"]))
    with refused("gg", "Did you mean 'g'"):
        model("y ~ g", contrasts={"gg": "sum"})
    with refused("a row for each of its 4 levels"):
        model("y ~ g", contrasts={"g": np.eye(3)})


PIECES = (
    "x z a g l y . x.size `my|var` nope 0 1 2 3 2.5 1e308 'apple' '' TRUE NA NULL Inf "
    '( ( ) ) ) , , + + - * : / ^ ** %in% %% == < & ! ~ = [ ] ` " $ 中 \\ '
    "df= levels= labels= knots= breaks= Sum I( c( factor( ordered( relevel( as.numeric( "
    "interaction( cut( ifelse( log( round( pmin( mean( sd( scale( poly( ns( bs( offset( "
    "cbind( C( Q( Treatment( np.log( standardize( quantile( is.na( "
    "seq( as.character( Sum( base= na.rm="
).split()


def random_expression(generator, depth):
    if not depth or generator.random() < 0.25:
        return generator.choice(PIECES[:22])
    if generator.random() < 0.3:
        operator = generator.choice("+ - * : / ^ %in% %% == < &".split())
        return f" {operator} ".join(random_expression(generator, depth - 1) for _ in range(2))
    arguments = [
        generator.choice(["", "", "", "", "df=", "levels=", "knots=", "labels="])
        + random_expression(generator, depth - 1)
        for _ in range(generator.choice(4, p=[0.05, 0.45, 0.35, 0.15]))
    ]
    return (
        generator.choice([piece for piece in PIECES if piece.endswith("(")])
        + ", ".join(arguments)
        + ")"
    )


def random_strings(count, seed=0):
    generator = np.random.default_rng(seed)
    for _ in range(count):
        yield "y ~ " + " ".join(generator.choice(PIECES, generator.integers(1, 9)))
        yield f"y ~ {random_expression(generator, generator.integers(1, 4))}"
        yield f"{random_expression(generator, 2)} ~ x"
        yield "".join(map(chr, generator.integers(0, 300, 8)))


def test_any_string_gives_a_design_or_a_refusal():
    designs = 0
    for formula in random_strings(1500):
        try:
            with quietly():
                exog = model(formula).exog
        except mn.MultinomialError:
            continue
        assert np.isfinite(exog).all(), formula
        designs += 1
    assert designs > 200
