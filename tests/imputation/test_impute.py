"""What `mn.impute` keeps, shows and refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import multinomial as mn
from support import load, refused, simulate

WHOLE = simulate(200).astype({"y": pd.CategoricalDtype(ordered=True)})
FORMULA = "y ~ x + I(x^2) + z + g"


def holed(data, *names):
    gaps = np.random.default_rng(1).random((len(names), len(data))) < 0.25
    return data.assign(**{n: data[n].mask(own) for n, own in zip(names, gaps, strict=True)})


DATA = holed(WHOLE, "x", "g")


def impute(formula=FORMULA, data=DATA, **options):
    return mn.impute(formula, data, **{"m": 2, "rounds": 3} | options)


def assert_completes(copies, data, names):
    for copy in copies:
        assert_frame_equal(copy.drop(columns=names), data.drop(columns=names))
        for name in names:
            known = data[name].notna().to_numpy()
            pd.testing.assert_series_equal(copy[name][known], data[name][known])
            assert copy[name].isin(data[name].dropna()).all()


@pytest.mark.parametrize("as_auxiliary", [False, True])
@pytest.mark.parametrize(
    "column",
    [
        WHOLE.site.astype("Int64"),
        WHOLE.site.astype("int64[pyarrow]"),
        WHOLE.x.astype("float32"),
        WHOLE.w.astype(float),
        (WHOLE.x > 0).astype("boolean"),
        (WHOLE.x > 0).astype(object),
        WHOLE.g.astype("string"),
        WHOLE.g.astype(object),
        WHOLE.g.astype(pd.CategoricalDtype(["c", "unused", "a", "b"], ordered=True)),
    ],
    ids=lambda column: str(column.dtype),
)
def test_types_labels_index_and_observed_values_are_kept(column, as_auxiliary):
    data = holed(WHOLE.assign(v=column), "v", "h").set_axis([f"r{at // 2}" for at in range(200)])
    data.attrs["labels"] = {"v": "A label"}
    before = data.copy()
    copies = impute("y ~ z", data, auxiliary="v") if as_auxiliary else impute("y ~ z + v", data)
    assert_completes(copies, data, ["v"])
    assert copies[0].attrs == data.attrs and "A label" in str(copies.summary())
    assert_frame_equal(data, before)


def test_times_are_imputed():
    days = pd.Timestamp("2020", tz="Asia/Tokyo") + pd.to_timedelta(WHOLE.site, "D")
    data = holed(WHOLE.assign(day=days), "day")
    assert_completes(impute("y ~ z", data, auxiliary="day"), data, ["day"])


def test_the_seed_sets_the_copies_and_they_differ():
    one, again, other = impute(seed=4), impute(seed=4), impute(seed=5)
    assert all(a.equals(b) for a, b in zip(one, again, strict=True))
    assert not one[0].equals(other[0]) and not one[0].equals(one[1])
    assert impute()[0].equals(impute()[0])


def test_units_make_no_difference():
    scaled = impute(data=DATA.assign(x=DATA.x * 1024, z=DATA.z / 1024))
    assert scaled[0].x.equals(impute()[0].x * 1024)


def test_a_missing_outcome_stays_missing_and_its_predictors_are_imputed():
    data = holed(WHOLE, "x", "g", "y")
    copies = impute(data=data)
    assert_completes(copies, data, ["x", "g"])
    assert mn.multinom(FORMULA, copies).nobs == data.y.count()


def test_rows_outside_the_subset_or_without_weight_are_left_alone_and_give_no_value():
    inside = (DATA.h == "u") & (DATA.w > 1)
    data = DATA.assign(w=DATA.w - 1, x=DATA.x + 100 * ~inside)
    copy = impute(data=data, subset="h == 'u'", sampling_weights="w")[0]
    assert_frame_equal(copy[~inside], data[~inside])
    assert (copy.x[inside] < 50).all()


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("rcs(x, 4) + g * z", {}),
        ("poly(x, 2) + scale(z):g", {"cluster": "site", "strata": "h", "sampling_weights": "w"}),
        ("x + g + offset(cbind(0, x / 5, 0))", {}),
        ("x + g + (1 | site)", {}),
        ("x + g", {"link": "probit"}),
        ("x + g", {"nominal": "g"}),
        ("x + g", {"kind": "continuation"}),
    ],
)
def test_other_models(terms, options):
    assert_completes(impute(f"y ~ {terms}", **options), DATA, ["x", "g"])


def test_no_value_is_drawn_where_a_term_has_none():
    with pytest.warns(mn.MultinomialWarning, match="has no value"):
        copies = impute("y ~ log(x + 1)")
    assert (copies[0].x[DATA.x.isna()] > -1).all()


def test_separation_and_a_rare_level_do_not_stop_it():
    penguins = holed(load("penguins").assign(tag=["rare"] + ["a", "b"] * 171 + ["a"]), "island")
    penguins.loc[5:60, "tag"] = None
    for copy in impute("species ~ .", penguins, rounds=10):
        assert copy.notna().all(axis=None) and (copy.tag == "rare").sum() < 8
        # Every observed Gentoo is from Biscoe.
        assert (copy.island[copy.species == "Gentoo"] == "Biscoe").mean() > 0.95


def test_more_columns_than_rows():
    few = holed(load("penguins").iloc[::45], "sex", "body_mass_g")
    assert impute("species ~ .", few, rounds=30)[0].notna().all(axis=None)


def test_the_table_and_the_plot():
    copies = impute(auxiliary=["h", "h"])
    gaps = DATA[["y", "x", "z", "g", "h"]].isna().sum()
    assert copies.missing.missing.to_dict() == gaps.to_dict()
    cells = copies.summary(labels={"x": "Dose"}).to_frame().loc["Dose"].values[0].tolist()
    assert cells == [f"{200 - gaps.x}", f"{gaps.x} ({gaps.x / 2:.1f})", "Transformed linear model"]
    of_x, of_g = copies.plot().axes
    for copy, mean, share in zip(copies, of_x.lines, of_g.lines, strict=True):
        assert mean.get_ydata()[-1] == pytest.approx(copy.x[DATA.x.isna()].mean())
        assert share.get_ydata()[-1] == (copy.g[DATA.g.isna()] == DATA.g.mode()[0]).mean()
    assert str(pickle.loads(pickle.dumps(copies)).summary()) == str(copies.summary())


@pytest.mark.filterwarnings("ignore:.*(font|Glyph)")
def test_chinese():
    copies = impute()
    words = [str(copies.summary(language="zh")).replace("logit", "")]
    words += [e.get_xlabel() + e.get_ylabel() for e in copies.plot(language="zh").axes]
    assert not pd.Series(words).str.contains("[A-Za-z]{2}").any()


def test_complete_data_come_back_as_they_are():
    copies = impute(data=WHOLE)
    assert copies[1].equals(WHOLE) and "Nothing was imputed" in str(copies.summary())
    with refused("Nothing was imputed"):
        copies.plot()


@pytest.mark.parametrize("as_auxiliary", [False, True])
@pytest.mark.parametrize(
    ("column", "words"),
    [
        (np.nan, "no observed value"),
        (None, "no observed value"),
        (np.arange(200) + 1001, "identifier"),
        ([f"P{at}" for at in range(200)], "identifier"),
        ([f"note {at % 90}" if at % 5 else None for at in range(200)], "free text"),
        (WHOLE.z.mask(WHOLE.index == 3, np.inf), "infinite"),
    ],
)
def test_a_useless_column_is_named(column, words, as_auxiliary):
    data = DATA.assign(odd=column)
    with refused("odd", words):
        impute("y ~ x", data, auxiliary="odd") if as_auxiliary else impute("y ~ x + odd", data)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"m": 1}, "m must be"),
        ({"rounds": 0}, "rounds must be"),
        ({"auxiliary": "sight"}, "Unknown column 'sight'"),
        ({"auxiliary": "y"}, "gives the outcome"),
        ({"weights": "w"}, "Repeat each row"),
        ({"subset": "x > 0"}, "give the subset to the fit"),
        ({"subset": "z > 9"}, "no rows"),
        ({"data": [DATA, DATA]}, "one data frame"),
        ({"data": DATA.assign(y=np.nan)}, "no observed value"),
        ({"formula": "cbind(w, site) ~ x"}, "rows of counts"),
        (
            {"data": holed(WHOLE.assign(x=np.sin(WHOLE.site)), "x"), "cluster": "site"},
            "'x' is the same throughout each cluster",
        ),
    ],
)
def test_refusals(options, words):
    with refused(words):
        impute(**options)


@pytest.mark.parametrize(("noise", "least", "most"), [(1, 10, 10), (0.2, 40, 100), (0, 100, 100)])
def test_closely_correlated_columns_get_more_rounds(noise, least, most):
    """With r² = 1 / (1 + noise²), 3% of the start is left after 5 rounds, or after 89."""
    data = holed(WHOLE.assign(z=WHOLE.x + noise * WHOLE.z), "x", "z")
    assert least <= mn.impute("y ~ x + z", data, 2).trace["round"].max() <= most
