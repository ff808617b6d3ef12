"""Columns as people really have them, and where we depart from R."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import multinomial as mn
from support import assert_same_fit, refused, simulate

DATA = simulate()


def model(formula, data=DATA, **options):
    return mn.MultinomialLogit.from_formula(formula, data, **options)


def test_small_integers_are_computed_in_float64():
    data = DATA.assign(i=np.uint8(200), j=(DATA.site + 210).astype("uint8"))
    exog = model("y ~ 0 + I(j^2) + I(i - j) + i:j", data).exog
    j = data.j.astype(float)
    assert_array_equal(exog, np.column_stack([j**2, 200 - j, 200 * j]))


@pytest.mark.parametrize(
    "term", ["I(x > 0)", "scale(x)", "poly(x, 2)", "bs(x, 4)", "ifelse(x > 0, 1, 2)"]
)
def test_a_missing_value_drops_only_its_row(term):
    holed = DATA.assign(x=DATA.x.mask(DATA.index < 9))
    assert_allclose(model(f"y ~ {term}", holed).exog, model(f"y ~ {term}", DATA[9:]).exog)


def test_state_comes_from_every_row_that_has_the_variable():
    exog = model("y ~ scale(x) + z", DATA.assign(z=DATA.z.mask(DATA.x > 1))).exog
    assert_allclose(exog[:, 1], ((DATA.x - DATA.x.mean()) / DATA.x.std())[DATA.x <= 1])


def test_the_dot_leaves_out_the_outcome_and_named_roles():
    assert model("factor(y) ~ . - g - h", weights="w", cluster="site").exog_names == [
        "(Intercept)",
        "x",
        "z",
    ]


def test_a_removed_variable_drops_no_rows():
    assert len(model("y ~ . - notes", DATA.assign(notes=np.nan)).exog) == len(DATA)


def test_names_are_only_ever_names(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    names = [code, "a + b", "class", "I", "log", "Intercept", "年龄", "आयु", "x`y", "TRUE", ".", "1"]
    values = np.random.default_rng(0).normal(size=(len(DATA), len(names)))
    data = pd.DataFrame(values, columns=names).assign(y=DATA.y)
    fit = mn.multinom("y ~ .", data)
    assert_array_equal(fit.model.exog[:, 1:], values)
    assert_array_equal(model(fit.model.formula, data).exog, fit.model.exog)
    assert_allclose(
        model("y ~ 0 + class + I(I + log) + 年龄 + आयु", data).exog[:, 1], data.I + data.log
    )
    for formula in (f"y ~ {code}", "y ~ eval('1')", "y ~ np.load('f')", "y ~ pd.read_csv('f')"):
        with refused("Unknown function"):
            model(formula, data)
    assert not (tmp_path / "ran").exists()


def test_two_columns_with_one_name_are_told_apart():
    assert model("y ~ g + gb", DATA.assign(gb=DATA.x)).exog_names == [
        "(Intercept)",
        "gb",
        "gc",
        "gb.1",
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.astype({"g": object, "y": object}),
        lambda d: d.astype({"g": "string", "y": "string[pyarrow]"}),
        lambda d: d.astype(
            {"g": pd.ArrowDtype(pa.string()), "x": "float64[pyarrow]", "w": "int8[pyarrow]"}
        ),
        lambda d: d.assign(
            g=pd.arrays.ArrowExtensionArray(pa.array(list(d.g)).dictionary_encode())
        ),
        lambda d: d.assign(g=pd.Categorical(d.g, ordered=True)),
        lambda d: d.astype({"x": object, "w": "Int64"}),
        lambda d: d.assign(x=d.x.map(Decimal), w=d.w.astype(object)),
        lambda d: d.set_axis([0] * len(d)),
        lambda d: d.to_dict("list"),
        lambda d: pa.table(d.to_dict("list")),
        lambda d: pa.table(d.to_dict("list") | {"g": pa.array(list(d.g)).dictionary_encode()}),
        lambda d: pl.DataFrame(d.to_dict("list")),
        lambda d: pl.DataFrame(d.to_dict("list")).cast({"g": pl.Categorical}),
    ],
)
def test_every_kind_of_column_gives_the_same_fit(change):
    fit, expected = (mn.multinom("y ~ x + w + g", data) for data in (change(DATA), DATA))
    assert fit.model.exog_names == expected.model.exog_names
    assert_same_fit(fit, expected)
    assert_allclose(expected.predict(change(DATA)), expected.predict())


def test_integer_column_labels():
    data = DATA[["y", "x", "g"]].set_axis([0, 1, 2], axis=1)
    assert model("`0` ~ .", data).exog_names == ["(Intercept)", "`1`", "`2`b", "`2`c"]


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_logical_columns_are_factors(dtype):
    assert model("y ~ 0 + b", DATA.assign(b=(DATA.x > 0).astype(dtype))).exog_names == [
        "bFALSE",
        "bTRUE",
    ]


def test_a_categorical_keeps_its_order_and_loses_empty_levels():
    data = DATA.assign(
        g=pd.Categorical(DATA.g, list("ecba")), y=pd.Categorical(DATA.y, list("CZBA"))
    )
    fit = mn.multinom("y ~ g", data)
    assert (fit.classes, fit.model.exog_names[1:]) == (list("CBA"), ["gb", "ga"])
    assert "Dropped from y, for want of rows: Z." in fit.summary().notes
    assert "Dropped from g, for want of rows: e." in fit.summary().notes


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([1.5, "two", 3], "mixes numbers and text"),
        ([f"{n}.5" for n in range(29)] + ["unknown"], "mixes numbers and text.*'unknown'"),
        (["0", "1", "n/a"], "mixes numbers and text.*'n/a'"),
        (["5,1", "4,9", "4,7"], "numbers stored as text"),
        (["Male", "male", "female"], "'male' and 'Male'"),
        (["yes", "yes.", "no"], "'yes' and 'yes.'"),
        (["10²", "102", "no"], "'102' and '10²'"),
        (["0", "7", "TRUE"], "mixes numbers and text.*'TRUE'"),
    ],
)
def test_mistyped_text_is_refused_unless_declared(values, words):
    data = DATA.assign(v=pd.Series(values * (len(DATA) // len(values)), dtype=object))
    with refused("'v'", words, r"factor\(v\)"):
        model("y ~ v", data)
    assert len(model("y ~ factor(v)", data).exog_names) == len(values)
    assert len(model("y ~ v", data.astype({"v": "category"})).exog_names) == len(values)


def test_a_few_numbers_with_a_word_are_levels():
    assert len(model("y ~ v", DATA.assign(v=["0", "1", "2", "3+"] * 75)).exog_names) == 4


def test_the_callers_names_are_kept_as_they_were():
    power, extra, cuts = 2, DATA.z.to_numpy().copy(), [-9, 0, 9]  # noqa: F841

    def shifted(values, by):
        return (values + by) ** power

    fit = mn.multinom("y ~ shifted(x, by = 1) + I(z^power) + extra + cut(x, cuts)", DATA)
    expected = np.column_stack([(DATA.x + 1) ** 2, DATA.z**2, DATA.z, DATA.x > 0])
    power, extra[:] = 3, 0
    fit = pickle.loads(pickle.dumps(fit))
    assert_allclose(fit.model.exog[:, 1:], expected)
    assert_allclose(fit.predict(DATA.assign(extra=DATA.z)[:3]), fit.predict()[:3])
    with refused("no column 'extra'"):
        fit.predict(DATA)


def test_a_function_of_all_rows_fits_but_is_never_recomputed():
    def demeaned(values):
        return values - values.mean()

    fit = mn.multinom("y ~ demeaned(x)", DATA)
    assert_same_fit(fit, mn.multinom("y ~ center(x)", DATA))
    with refused("demeaned", "all the rows"):
        fit.predict(DATA[:5])
    with refused("demeaned", "row by row"):
        fit.marginal_effects()


def test_a_transform_without_a_value_warns():
    with pytest.warns(
        mn.MultinomialWarning, match=f"sqrt.x. has no value for {(DATA.x < 0).sum()} rows"
    ):
        model("y ~ sqrt(x)")


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ x + * z", r"character 9.*\n  y ~ x \+ \* z\n {10}\^"),
        ("y ~ (x + z", r"ends where '\)'"),
        ("y ~ my var", "backticks"),
        ("y ~ d$x", "no such frame"),
        ("y x", "character 3"),
        ("y", "no ~"),
        ("~ x", "no outcome"),
        ("y ~ x + y", "also among the predictors"),
        ("y ~ sitee", "Did you mean 'site'"),
        ("y ~ . - sitee", "Did you mean 'site'"),
        ("y ~ polly(x, 2)", "Did you mean 'poly'"),
        ("y ~ 1 + (x | site)", "random slope"),
        ("y ~ x / 10", r"I\(x/10\)"),
        ("y ~ log(g)", r"log\(g\).*text such as 'a'"),
        ("y ~ I(g == 'A')", "Unknown level 'A'"),
        ("y ~ log(site)", r"log\(site\) is infinite"),
        ("y ~ relevel(factor(site), 3)", "in quotes"),
        ("y ~ x + offset(z)", "each of the 3 classes"),
        ("y ~ I(0 < x < 1)", "can't be chained"),
        ("y ~ I(x > 0 and z > 3)", "Write &"),
        ("y ~ I(g %in% c('a', 'bb'))", "Unknown level 'bb'"),
        ("y ~ I(z - max(z, 20))", "too many positional"),
        ("y ~ 0", "no terms"),
        ("y ~ when", "'when' holds dates"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nests deeper"),
        ("y ~ I(" + "-" * 5000 + "x)", "nests deeper"),
        ("y ~ " + "*".join(f"I(x + {n})" for n in range(40)), "limit of 50,000 terms"),
        ("y ~ (" + "+".join(f"I(x + {n})" for n in range(200)) + ")^200", "limit of 50,000 terms"),
        ("y ~ factor(site) * cut(x, 30) * cut(z, 30) * g * h", "limit of 50,000 columns"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(formula, words):
    with refused(words):
        model(formula, DATA.assign(when=pd.Timestamp("2020-01-01"))).fit()


def test_a_duplicate_column_is_refused_only_if_used():
    data = pd.concat([DATA, DATA.z], axis=1)
    assert model("y ~ x", data).exog_names == ["(Intercept)", "x"]
    with refused("2 columns named 'z'"):
        model("y ~ .", data)


def test_a_sum_of_thousands_of_terms():
    names = [f"v{number}" for number in range(5000)]
    data = pd.DataFrame(np.ones((4, 5000)), columns=names).assign(y=list("abab"))
    total = " + ".join(names)
    assert model(f"y ~ {total}", data).exog_names[1:] == names
    assert (model(f"y ~ I({total})", data).exog[:, 1] == 5000).all()


def test_a_reference_level_without_rows_is_refused():
    with refused("level 1 has no fitted rows"):
        model("y ~ C(w, Treatment(1))", subset="w > 1")


def test_the_callers_function_leaves_a_missing_value_missing():
    def high(values):
        return values > 3

    assert mn.multinom("y ~ high(z)", DATA.assign(z=DATA.z.mask(DATA.index < 9))).nobs == 291


@pytest.mark.parametrize(
    "contrast",
    [
        patsy.Treatment("b"),
        patsy.Sum(0),
        patsy.Helmert,
        patsy.ContrastMatrix(np.eye(3)[:, :2], ["p", "q"]),
    ],
)
def test_patsys_contrast_objects_work_and_pickle(contrast):
    for built in (
        model("y ~ g", contrasts={"g": contrast}),
        mn.MultinomialLogit.from_formula("y ~ C(g, contrast)", DATA),
    ):
        assert_allclose(
            pickle.loads(pickle.dumps(built)).exog, patsy.dmatrix("C(g, contrast)", DATA)
        )


def test_intervals_are_labels_in_new_data():
    data = DATA.assign(band=pd.qcut(DATA.z, 3))
    fit, bands = mn.multinom("y ~ band", data), list(data.band.cat.categories)
    shares = pd.crosstab(data.band, data.y, normalize="index").to_numpy()
    assert_allclose(fit.predict({"band": bands}), shares)
    assert_allclose(fit.margins({"band": bands}).estimate, shares.ravel())


@pytest.mark.parametrize("test", ["day >= 2002", "2002 < day", "day == x", "day %in% c(2002)"])
def test_a_date_is_not_compared_with_a_number(test):
    data = DATA.assign(day=pd.Timestamp("2001-12-01") + pd.to_timedelta(DATA.index, "D"))
    with refused("a date with a number"):
        mn.multinom("y ~ x", data, subset=test)
    with refused("a date with a number"):
        mn.multinom(f"y ~ I({test})", data)
    assert mn.multinom("y ~ x", data, subset='day >= "2002-01-01"').nobs == len(data) - 31
    assert mn.multinom("y ~ x", data, subset='day - as.Date("2001-12-01") < 99').nobs == 99


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ～ x", "~ in place of the full-width ～"),
        ("y~factor（g）", "in place of the full-width （"),
        ("y ~ I(g == “a”)", '" in place of the typographic “'),
        ("y ~ I(x ≥ 1)", ">= in place of"),
        ("y ~ I(x > ３)", "3 in place of the full-width ３"),
    ],
)
def test_a_look_alike_character_is_named(formula, words):
    with refused(words):
        mn.multinom(formula, DATA)


def test_look_alikes_are_text_in_names_and_strings():
    data = DATA.assign(**{"Ｑ１": DATA.w, "收入（元）": DATA.x, "g": DATA.g + "～"})
    assert len(mn.multinom('y ~ Ｑ１ + `收入（元）` + I(g == "a～")', data).params) == 4
