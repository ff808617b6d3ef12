"""A column is never moved while one that was computed from it stays still."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import load, quiet_fit, refused, simulate

VOTERS = load("election")
VOTERS = VOTERS.assign(
    x=np.random.default_rng(0).normal(size=len(VOTERS)),
    size=np.random.default_rng(1).lognormal(3, 1, len(VOTERS)),
    year=1990 + VOTERS.index % 25,
    old=1 * (VOTERS.index % 3 == 0),
    rich=1 * (VOTERS.income > 50),
    scale=1 + VOTERS.index % 5,
    three=1 + VOTERS.index % 3,
)
SQUARED = VOTERS.assign(age2=VOTERS.age**2 / 100)
PRODUCT = r"I\(a \* b\) or I\(a / b\)"
STORED = {
    "exact": lambda x: x,
    "float32": lambda x: x.astype("float32"),
    "3 decimals": lambda x: x.round(3),
    "4 digits": lambda x: x.map(lambda value: float(f"{value:.4g}")),
}


def centred(x):
    return x - x.mean()


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize(
    ("terms", "make", "advice"),
    [
        ("age", lambda d: d.age**2 / 100, r"I\(age\^2\)"),
        ("age", lambda d: centred(d.age) ** 2, r"I\(age\^2\)"),
        ("age", lambda d: centred(d.age) ** 3 / 1000, r"I\(\(age - centre\)\^3\)"),
        ("x", lambda d: d.x**2, r"I\(x\^2\)"),
        ("size", lambda d: d["size"] ** 2 / 1000, r"I\(size\^2\)"),
        ("size", lambda d: np.log10(d["size"]), r"log\(size\)"),
        ("year", lambda d: (d.year - 2000) ** 2, r"I\(year\^2\)"),
        ("three", lambda d: d.three**2, r"I\(three\^2\)"),
        ("scale", lambda d: (d.scale - 3) ** 2, "scale"),
        ("income", lambda d: np.log(d.income), r"log\(income\)"),
        ("tv_news", lambda d: np.log1p(d.tv_news), r"log\(tv_news \+ 1\)"),
        ("age", lambda d: np.sqrt(d.age), r"sqrt\(age\)"),
        ("age", lambda d: 100 / d.age, r"I\(1 / age\)"),
        ("age", lambda d: np.maximum(d.age - 50, 0), "spline"),
        ("x", lambda d: np.exp(d.x), r"exp\(x\)"),
        ("x", lambda d: d.x.abs(), "spline"),
        ("age + income", lambda d: d.age * d.income / 100, PRODUCT),
        ("age + x", lambda d: centred(d.age) * centred(d.x), PRODUCT),
        ("age + old", lambda d: d.age * d.old, PRODUCT),
        ("rich + old", lambda d: d.rich * d.old, PRODUCT),
        ("age + ideology", lambda d: d.age * (d.ideology == "liberal"), PRODUCT),
        ("age + factor(three)", lambda d: d.age * (d.three == 2), PRODUCT),
        ("old + log(income)", lambda d: d.old * np.log(d.income), PRODUCT),
        ("age + income", lambda d: 100 * d.income / d.age, PRODUCT),
    ],
)
def test_each_kind_is_found_however_it_was_stored(terms, make, advice, stored):
    data = VOTERS.assign(computed=make(VOTERS))
    data = data.assign(**{n: STORED[stored](data[n]) for n in ("computed", "x", "size")})
    fit = mn.multinom(f"party ~ {terms} + computed + vote", data)
    with refused("is a function of", advice):
        fit.marginal_effects(terms.split()[0])
    with refused("is a function of", "Whichever"):
        fit.marginal_effects("computed")
    assert fit.marginal_effects("vote").std_error.notna().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.marginal_effects(),
        lambda fit: fit.marginal_effects("age", change=10),
        lambda fit: fit.marginal_effects("income", at={"age": 30}),
        lambda fit: fit.margins({"age": [30, 60]}),
        lambda fit: fit.margins({"age": SQUARED.age + 10}),
        lambda fit: fit.margins([{"age": 30, "age2": 9}, {"age": 60}]),
        lambda fit: fit.margins(at_means=True),
        lambda fit: fit.marginal_effects("income", at_means=True),
        lambda fit: fit.odds_ratio_curve("age"),
        lambda fit: fit.nonlinearity_test("age"),
        lambda fit: mn.subgroups(fit, "age", "vote"),
        lambda fit: mn.table(fit, "effects"),
        lambda fit: mn.plot.probabilities(fit, "age"),
        lambda fit: mn.plot.marginal_effects(fit),
        lambda fit: mn.plot.odds_ratio_curve(fit, "age"),
    ],
)
def test_every_call_that_moves_the_column_is_refused(call):
    with refused(r"I\(age\^2\) in place of age2"):
        call(mn.multinom("party ~ age + age2 + income", SQUARED))


def test_columns_that_move_together_give_the_formulas_margins():
    fit = mn.multinom("party ~ age + age2", SQUARED)
    written = mn.multinom("party ~ age + I(age^2)", VOTERS)
    assert_allclose(written.marginal_effects().estimate[0], -0.000045, atol=5e-7)
    assert_allclose(
        fit.margins({"age": 30, "age2": 9}).estimate, written.margins({"age": 30}).estimate
    )
    later = VOTERS.age + 10
    assert_allclose(
        fit.margins({"age": later, "age2": later**2 / 100}).estimate,
        written.margins({"age": later}).estimate,
    )


def test_every_route_to_a_fit_is_checked():
    noise = np.random.default_rng(2).normal(size=(2, len(VOTERS))) * (VOTERS.index % 4 == 0)
    fits = [
        mn.multinom("party ~ age + age2", data)
        for data in (
            dd.from_pandas(SQUARED, 2),
            pd.concat([SQUARED] * 8),
            [SQUARED.assign(age2=SQUARED.age2 + each) for each in noise],
        )
    ]
    fits.append(pickle.loads(pickle.dumps(fits[1])))
    fits.append(mn.MultinomialLogit(VOTERS.party, SQUARED[["age", "age2"]].assign(one=1)).fit())
    for fit in fits:
        with refused("'age2' is a function of 'age'"):
            fit.marginal_effects("age")


def test_a_saved_fit_remembers_without_its_rows(tmp_path):
    mn.multinom("party ~ age + age2 + income", SQUARED).save(tmp_path / "fit.json")
    fit = mn.load(tmp_path / "fit.json")
    with refused(r"I\(age\^2\)"):
        fit.odds_ratio_curve("age", reference=40, values=[60])
    assert len(fit.odds_ratio_curve("income", reference=40, values=[60])) == 2


def test_a_trend_is_refused_beside_a_product_with_its_groups():
    data = VOTERS.assign(product=VOTERS.age * (VOTERS.education == "degree"))
    with refused(PRODUCT):
        mn.multinom("party ~ age + education + product", data).trend_test("education")


@pytest.mark.parametrize("group", [1 * (VOTERS.age >= 65), pd.cut(VOTERS.age, 3).astype(str)])
def test_a_step_keeps_its_own_effect_and_the_slope_but_is_never_crossed(group):
    fit = mn.multinom("party ~ age + group", VOTERS.assign(group=group))
    assert fit.marginal_effects().std_error.notna().all()
    for call in (lambda: fit.margins({"age": 70}), lambda: fit.marginal_effects("age", change=5)):
        with refused(r"cut\(age"):
            call()


@pytest.mark.parametrize("seed", range(10))
def test_honest_columns_are_left_alone(seed):
    generator, data = np.random.default_rng(seed), simulate(400, seed=seed)
    year, area = data.site, data.site % (4 + seed)
    columns = {
        "twin": data.x + generator.normal(0, 0.01, 400),
        "near_square": data.z**2 + generator.normal(0, 0.1, 400),
        "year": year,
        "prices": (100 * np.cumprod(generator.uniform(1.01, 1.04, 25))).round(1)[year],
        "area_size": generator.integers(1, 100, 14)[area],
        "area_income": generator.normal(size=14)[area],
        "smokes": 1 * (data.h == "u"),
        "packs": (data.h == "u") * generator.integers(1, 9, 400),
        **{f"rare{at}": 1 * (generator.random(400) < 0.02) for at in range(10)},
    }
    data = data.assign(**columns)
    fit = mn.multinom(f"y ~ x + z + g + {' + '.join(columns)}", data, ridge=1)
    assert fit.marginal_effects(change=1).estimate.notna().all()


@pytest.mark.parametrize(
    ("name", "outcome"),
    [("iris", "Species"), ("penguins", "species"), ("election", "party"), ("BEPS", "vote")],
)
def test_real_data_are_left_alone(name, outcome):
    fit = quiet_fit(f"{outcome} ~ .", load(name), ridge=1)
    assert fit.marginal_effects(change="sd").estimate.notna().all()


@pytest.mark.parametrize(
    ("terms", "asked", "advice"),
    [
        ("age + a2", "age", r"I\(age\^2\) in place of a2"),
        ("age2 + age", "age", r"I\(age\^2\) in place of age2"),
        ("income + linc", "income", r"log\(income\) in place of linc"),
        ("a2 + age", "age", "such as I.abs"),
        ("age + income + ratio", "age", PRODUCT),
        ("degree + liberal + both", "degree", PRODUCT),
        ("degree + liberal + either", "degree", PRODUCT),
    ],
)
def test_the_advice_never_replaces_the_source(terms, asked, advice):
    degree, liberal = VOTERS.education == "degree", VOTERS.ideology == "liberal"
    data = SQUARED.assign(a2=VOTERS.age**2, linc=np.log(VOTERS.income), degree=degree)
    data = data.assign(ratio=data.income / data.age, liberal=liberal)
    data = data.assign(both=degree & liberal, either=degree | liberal)
    with refused(advice):
        mn.multinom(f"party ~ {terms}", data).marginal_effects(asked)


def test_tied_columns_are_set_together_and_never_crossed():
    fit = mn.multinom("party ~ age + age2 + income", SQUARED)
    with refused("can't be crossed", "profiles"):
        fit.margins({"age": [30, 60], "age2": [9, 36]})
    with refused("can't be crossed"):
        mn.plot.probabilities(fit, "age", by={"age2": [9]})
    written = mn.multinom("party ~ age + I(age^2) + income", VOTERS)
    for at_means in (False, True):
        assert_allclose(
            fit.margins(
                [{"age": 30, "age2": 9}, {"age": 60, "age2": 36}], at_means=at_means
            ).estimate,
            written.margins({"age": [30, 60]}, at_means=at_means).estimate,
        )
    fit = mn.multinom("party ~ age + income + both", VOTERS.assign(both=VOTERS.age * VOTERS.income))
    with refused("is a function of"):
        fit.margins({"age": 30, "both": 900})
    fit.margins({"age": VOTERS.age + 1, "both": (VOTERS.age + 1) * VOTERS.income})


@pytest.mark.parametrize("dtype", [bool, int])
def test_the_dummies_of_one_factor_move_together(dtype):
    data = VOTERS.join(pd.get_dummies(VOTERS.ideology, dtype=dtype))
    fit = mn.multinom("party ~ liberal + age + conservative", data)
    for call in (fit.marginal_effects, lambda: fit.margins({"liberal": dtype(1)})):
        with refused("'liberal' and 'conservative'", "one factor"):
            call()
    whole = mn.multinom("party ~ ideology + age", data)
    assert_allclose(
        fit.margins({"liberal": dtype(1), "conservative": dtype(0)}).estimate,
        whole.margins({"ideology": "liberal"}).estimate,
    )
    assert_allclose(fit.margins(at_means=True).estimate, whole.margins(at_means=True).estimate)


def test_many_small_dummies_are_found_together():
    dummies = pd.get_dummies(VOTERS.index % 40, prefix="state", drop_first=True)
    fit = mn.multinom("party ~ .", dummies.assign(party=VOTERS.party), ridge=1)
    with refused("one factor"):
        fit.marginal_effects("state_39")


def test_a_table_of_effects_computes_only_those_that_it_shows():
    voters = mn.datasets.load("election").assign(age2=lambda d: d.age**2)
    fit = mn.multinom("party ~ age + age2 + income", voters)
    cell = mn.table(fit, "effects", keep="income", digits=5).to_frame().iloc[0, 0]
    assert cell.startswith(f"{fit.marginal_effects('income').estimate[0]:.5f}")
