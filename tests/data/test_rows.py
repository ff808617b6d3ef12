"""The outcome, weights, subsets, missing values, arrays and new data."""

import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import assert_same_fit, load, quiet_fit, refused, simulate

DATA = simulate()


@pytest.mark.parametrize(
    ("outcome", "classes"),
    [
        (DATA.w * 10, [10, 20, 30]),
        (DATA.w.astype("Int64").mask(DATA.x > 2), [1, 2, 3]),
        (DATA.w / 2, [0.5, 1.0, 1.5]),
        (DATA.x > 0, [False, True]),
        (DATA.y.replace("A", "None"), ["B", "C", "None"]),
    ],
)
def test_classes_keep_their_type(outcome, classes):
    fit = mn.multinom("o ~ z", DATA.assign(o=outcome), baseline=str(classes[1]))
    assert [(c, type(c)) for c in fit.classes] == [(c, type(c)) for c in classes]
    assert list(fit.params.columns) == classes[:1] + classes[2:]
    assert list(fit.predict().columns) == classes
    assert set(fit.predict(which="class")) <= set(classes)
    assert fit.baseline == classes[1]


def test_missing_rows_are_dropped_once_and_reported():
    chile = load("Chile")
    fit = mn.multinom("vote ~ sex + age + income", chile)
    complete = chile.dropna(subset=["vote", "age", "income"])
    assert_same_fit(fit, mn.multinom("vote ~ sex + age + income", complete))
    assert fit.predict().index.equals(complete.index)
    dropped = len(chile) - len(complete)
    assert (
        f"Dropped {dropped} rows with missing values (vote: 168, income: 98, age: 1)."
        in fit.summary().notes
    )
    with refused("missing values", r"income \(98\)"):
        mn.multinom("vote ~ income", chile, missing="raise")


@pytest.mark.parametrize(
    "subset", ["x > -1 & g != 'c'", "keep", lambda d: d.keep, lambda d: list(d.keep)]
)
def test_subsets(subset):
    data = DATA.assign(keep=(DATA.x > -1) & (DATA.g != "c"))
    fit = mn.multinom("y ~ x + g", data, subset=subset(data) if callable(subset) else subset)
    assert_same_fit(fit, mn.multinom("y ~ x + g", data[data.keep]))


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x", {"subset": "y == 'A'"}, "only one class, 'A'"),
        ("y ~ x", {"subset": "x > 99"}, "No rows are left"),
        ("y ~ I(x + NA)", {}, "No rows are left.*missing"),
        ("y ~ x", {"subset": DATA.x}, "True or False"),
        ("y ~ x", {"weights": "x"}, "negative values in weights 'x'"),
        ("y ~ x", {"weights": DATA.w.mask(DATA.index == 3)}, "1 missing value in weights"),
        ("y ~ x", {"weights": "g"}, "needs numbers"),
        ("y ~ x", {"weights": [1, 2]}, "2 values.*300 rows"),
        ("y ~ x", {"weights": DATA.w.sort_values()}, "another order"),
        ("y ~ x", {"weights": "ww"}, "Did you mean 'w'"),
        ("y ~ x", {"weights": "w", "sampling_weights": "w"}, "not both"),
        ("y ~ x", {"baseline": "b"}, "Did you mean 'B'"),
        ("y ~ x", {"method": "Newton"}, "Did you mean 'newton'"),
        ("y ~ x", {"missing": "none"}, "'drop' and 'raise'"),
        ("y ~ x", {"maxiter": 0}, "maxiter"),
        ("y ~ x", {"seed": 1}, "seed is only used"),
        ("y ~ x", {"method": "firth", "ridge": 1}, "ridge is an option"),
        ("x ~ z", {}, "looks continuous"),
        ("cbind(w, x) ~ z", {}, "negative values in the outcome's counts"),
    ],
)
def test_refusals(formula, options, words):
    with refused(words):
        quiet_fit(formula, DATA, **options)


def test_identifiers_and_oversized_models_are_refused():
    data = simulate(20_000, 8).assign(
        id=lambda d: "p" + d.index.astype(str), town=lambda d: d.index % 1900
    )
    for formula in ("y ~ .", "y ~ factor(id)"):
        with refused("id.? looks like an identifier"):
            mn.multinom(formula, data)
    with refused("limit is 1,000"):
        mn.multinom("id ~ x", data)
    with refused("13,300 coefficients", r"factor\(town\)"):
        mn.multinom("y ~ factor(town)", data)


def test_five_thousand_coefficients_fit():
    generator = np.random.default_rng(0)
    counts = pd.DataFrame(generator.integers(2, 9, (1250, 5)), columns=list("ABCDE"))
    fit = mn.multinom("cbind(A, B, C, D, E) ~ 0 + factor(town)", counts.assign(town=counts.index))
    others, first = counts.to_numpy()[:, 1:], counts.to_numpy()[:, :1]
    assert_allclose(fit.params, np.log(others / first), atol=1e-9)
    assert_allclose(fit.bse, np.sqrt(1 / others + 1 / first), rtol=1e-7)


@pytest.mark.parametrize(
    "build",
    [
        lambda formula: patsy.dmatrix(formula, DATA),
        lambda formula: patsy.dmatrix(formula, DATA, return_type="dataframe"),
        lambda formula: np.asarray(patsy.dmatrix(formula, DATA)),
        lambda formula: formulaic.model_matrix(formula, DATA),
        lambda formula: formulaic.model_matrix(formula, DATA, output="numpy"),
        lambda formula: formulaic.model_matrix(formula, DATA, output="sparse"),
    ],
)
def test_ready_made_designs(build):
    exog, expected = build("g + x"), mn.multinom("y ~ g + x", DATA, weights="w")
    fit = mn.MultinomialLogit(DATA.y, exog, weights=DATA.w).fit()
    assert_same_fit(fit, expected)
    assert fit.model.exog_names[-1] in ("x", "x3")
    assert_allclose(fit.predict(exog), expected.predict())


def test_an_outcome_of_dummies_keeps_its_labels():
    fit = mn.MultinomialLogit(*patsy.dmatrices("y ~ g * x", DATA)).fit()
    assert fit.classes == list("ABC")
    assert_same_fit(fit, mn.multinom("y ~ g * x", DATA))
    with refused("ready-made"):
        fit.marginal_effects()


def test_masked_values_are_missing():
    exog = np.ma.masked_greater(DATA[["z"]].to_numpy(), 4)
    assert mn.MultinomialLogit(DATA.y, exog).fit().nobs == (DATA.z <= 4).sum()


def test_bad_arrays():
    exog = np.column_stack([np.ones(len(DATA)), DATA.x])
    with refused("'const' of the new exog must be all 1s"):
        mn.MultinomialLogit(DATA.y, exog).fit().predict(exog[:, ::-1])
    with refused("300 rows"):
        mn.MultinomialLogit(DATA.y[:5], DATA[["x"]])
    with refused("'g' of exog is not numeric"):
        mn.MultinomialLogit(DATA.y, DATA[["x", "g"]])
    with refused("another order"):
        mn.MultinomialLogit(DATA.y.sort_values(), DATA[["x"]])


class TestNewData:
    data = DATA.assign(k=pd.Categorical(DATA.w))
    fit = mn.multinom("y ~ I(x - mean(x)) + cut(z, 3) + poly(z, 2) + g * h + k", data)

    @pytest.mark.parametrize("rows", [slice(0, 0), slice(5, 6), slice(None, None, -7)])
    def test_state_is_frozen_and_levels_go_by_label(self, rows):
        new = self.data[rows].astype({"k": int, "g": "category"}).drop(columns="y").iloc[:, ::-1]
        pd.testing.assert_frame_equal(self.fit.predict(new), self.fit.predict()[rows])
        assert len(self.fit.predict_interval(new)) == 3 * len(new)

    def test_a_missing_value_gives_a_row_of_nan(self):
        new = self.data[:3].assign(x=[np.nan, 0, 0], g=["a", None, "a"])
        assert self.fit.predict(new).isna().all(axis=1).tolist() == [True, True, False]
        assert self.fit.predict(new, "class").isna().tolist() == [True, True, False]

    @pytest.mark.parametrize(
        ("change", "words"),
        [
            ({"g": "d"}, "'g' has 'd', which the fit never saw"),
            ({"k": 7}, "'k' has 7"),
            ({"x": "tall"}, "'x' was numeric"),
            ({"x": np.inf}, "infinite"),
        ],
    )
    def test_refusals(self, change, words):
        with refused(words):
            self.fit.predict(self.data[:3].assign(**change))

    def test_a_missing_column_is_not_taken_from_the_caller(self):
        x = self.data.x  # noqa: F841
        with refused("no column 'x'"):
            self.fit.predict(self.data.drop(columns="x"))

    def test_a_level_that_was_dropped_is_unseen(self):
        with refused("g has 'c', which the fit never saw"):
            mn.multinom("y ~ g", DATA, subset="g != 'c'").predict(DATA)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "bool"])
def test_many_columns_of_one_type_give_the_design_of_each_alone(dtype):
    generator = np.random.default_rng(0)
    block = (generator.random((len(DATA), 12)) * 9 * (DATA[["x"]].to_numpy() > 0)).astype(dtype)
    data = pd.DataFrame(block).add_prefix("v").assign(y=DATA.y)
    data.insert(5, "g", DATA.g)
    names = [name for name in reversed(data.columns) if name not in ("y", "v3")]

    def design(terms):
        return mn.MultinomialLogit.from_formula("y ~ " + " + ".join(terms), data).exog[:, 1:]

    assert np.array_equal(design(names), np.hstack([design([name]) for name in names]))
