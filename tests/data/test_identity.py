"""A value keeps its identity by every route into a model."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import assert_same_fit, load, quiet_fit, refused, simulate

VOTERS, DATA = load("election"), simulate()
FIRST_ID = 110105199001010000


def parquet(columns, folder):
    pl.DataFrame(columns).write_parquet(folder / "data.parquet")
    return folder / "data.parquet"


def csv(columns, folder):
    pl.DataFrame(columns).write_csv(folder / "data.csv")
    return folder / "data.csv"


def objects(columns):
    return pd.DataFrame(columns, dtype=object)


ROUTES = {
    "dict": lambda columns, folder: columns,
    "records": lambda columns, folder: pl.DataFrame(columns).to_dicts(),
    "objects": lambda columns, folder: objects(columns),
    "nullable": lambda columns, folder: pd.DataFrame({k: pd.array(v) for k, v in columns.items()}),
    "arrow types": lambda c, folder: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda columns, folder: pl.DataFrame(columns),
    "polars columns": lambda columns, folder: pl.DataFrame(columns).to_dict(),
    "polars categories": lambda c, folder: pl.DataFrame(c).cast({"g": pl.Categorical}),
    "arrow": lambda columns, folder: pa.table(columns),
    "arrow views": lambda c, folder: pa.table(c | {"g": pa.array(c["g"], pa.string_view())}),
    "arrow from parquet": lambda columns, folder: pq.read_table(parquet(columns, folder)),
    "dask": lambda columns, folder: dd.from_pandas(objects(columns), npartitions=3),
    "parquet file": lambda columns, folder: mn.read(parquet(columns, folder)),
    "csv file": lambda columns, folder: mn.read(csv(columns, folder)),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("seed", range(2))
def test_every_route_gives_the_model_of_clean_data(route, seed, tmp_path):
    clean, generator = simulate(200, seed=seed), np.random.default_rng(seed)
    spellings = {"a": ["a", "a ", "\u00a0a"], "b": ["bé", "be\u0301"], "c": ["c d", "c\u00a0d"]}
    columns = {
        "y": [label + " " * generator.integers(2) for label in clean.y],
        "x": clean.x.tolist(),
        "w": clean.w.tolist(),
        "g": [str(generator.choice(spellings[label])) for label in clean.g],
        "h": [FIRST_ID + (label == "v") for label in clean.h],
        "site": [FIRST_ID + site for site in clean.site.tolist()],
    }
    with_empty_row = {name: [*values, None] for name, values in columns.items()}
    formula = "y ~ x + w + g + factor(h)"
    fit = mn.multinom(formula, ROUTES[route](with_empty_row, tmp_path), cluster="site")
    assert_same_fit(fit, mn.multinom(formula, clean, cluster="site"))
    assert fit.model.exog_names[3:] == ["gbé", "gc d", f"factor(h){FIRST_ID + 1}"]
    assert fit.classes == list("ABC")


def test_a_long_identifier_is_compared_and_divided_exactly():
    ids = pd.array([FIRST_ID + row // 4 for row in range(len(DATA) - 1)] + [None])
    data = DATA.assign(id=ids)
    assert mn.multinom("y ~ x", data, subset=f"id != {FIRST_ID + 1}").nobs == 295
    assert (
        mn.multinom("y ~ x", data, subset=f"!(id %in% c({FIRST_ID}, {FIRST_ID + 2}))").nobs == 291
    )
    exog = mn.MultinomialLogit.from_formula("y ~ 0 + I(id %% 10)", data).exog
    assert exog[:, 0].tolist() == [row // 4 % 10 for row in range(299)]


@pytest.mark.parametrize("options", [{"cluster": "id"}, {"strata": "id"}, {}])
def test_an_identifier_that_has_been_a_float_is_refused(options):
    with refused("id", "lost their last digits"):
        mn.multinom(
            "y ~ x" if options else "y ~ factor(id)", DATA.assign(id=DATA.site + 1.1e17), **options
        )


@pytest.mark.parametrize("source", [lambda d: d, lambda d: dd.from_pandas(d, npartitions=4)])
@pytest.mark.parametrize("role", ["cluster", "strata"])
def test_clusters_and_strata_follow_the_rule_for_labels(role, source):
    odd, expected = DATA.index % 2 == 1, mn.multinom("y ~ x", DATA, **{role: "site"})
    text = "A" + DATA.site.astype(str)
    for labels in (
        text.mask(odd, text + " "),
        DATA.site.astype(object).mask(odd, DATA.site.astype(str)),
    ):
        assert_same_fit(
            mn.multinom("y ~ x", source(DATA.assign(k=labels)), **{role: "k"}), expected
        )
    with refused(f"{role} is missing in"):
        mn.multinom("y ~ x", source(DATA.assign(k=text.mask(odd, " "))), **{role: "k"})
    cased = DATA.assign(k=DATA.g.mask(odd, DATA.g.str.upper()), both=DATA.g + odd.astype(str))
    with refused("letter case", r"factor\(k\)"):
        mn.multinom("y ~ x", source(cased), **{role: "k"})
    assert_same_fit(
        mn.multinom("y ~ x", source(cased), **{role: "factor(k)"}),
        mn.multinom("y ~ x", cased, **{role: "both"}),
    )


def test_new_data_and_options_follow_the_rule_for_labels():
    fit = mn.multinom("y ~ g", DATA.assign(g=pd.Categorical(DATA.g + " ")), baseline="B ")
    assert fit.baseline == "B"
    assert_allclose(
        fit.predict({"g": ["a", " b", "ｃ"]}), pd.crosstab(DATA.g, DATA.y, normalize="index")
    )


def test_a_polars_enum_keeps_its_order():
    party = pl.Series(VOTERS.party.tolist()).cast(
        pl.Enum(["Republican", "Independent", "Democrat"])
    )
    for fit in (
        mn.MultinomialLogit(party, VOTERS[["age"]]).fit(),
        mn.multinom("party ~ age", {"party": party, "age": VOTERS.age}),
        mn.multinom("party ~ age", VOTERS[["age"]]),
    ):
        assert fit.baseline == "Republican"


def test_decimals_are_numbers_on_dask_too():
    data = DATA.assign(x=DATA.x.map(Decimal), w=DATA.w.astype(object))
    lazy = dd.from_pandas(data, npartitions=2)
    assert_same_fit(mn.multinom("y ~ x + w", lazy[lazy.z > 0]), mn.multinom("y ~ x + w", DATA))
    with refused("'w' is text in this Dask frame"):
        mn.multinom("y ~ w", lazy.persist())


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("factor(g)", [1, 2, 3]),
        ("droplevels(g)", [1, 2, 3]),
        ("ordered(g)", [1, 2, 3]),
        ("relevel(factor(g), 2)", [2, 1, 3]),
        ("interaction(g, drop = TRUE)", [1, 2, 3]),
        ("as.factor(g)", [1, 3, 4]),
        ("interaction(g)", [1, 3, 4]),
        ("g", [1, 3, 4]),
    ],
)
def test_levels_with_no_rows_are_numbered_as_in_r(term, values):
    levels = pd.Categorical(["lo", "mid", "top"] * 100, ["lo", "none", "mid", "top"])
    model = mn.MultinomialLogit.from_formula(f"y ~ 0 + as.numeric({term})", DATA.assign(g=levels))
    assert model.exog[:3, 0].tolist() == values


def test_a_labelled_hypothesis_goes_by_label():
    fit = mn.multinom("party ~ age + income", VOTERS)
    row = pd.Series(0.0, fit.cov_params().index)
    row["Republican", "income"] = 1
    expected = fit.tvalues.loc["income", "Republican"]
    for given in (row[::-1], row[::-1].to_frame().T, pd.Series({"Republican:income": 1})):
        assert_allclose(fit.wald_test(given).statistic, expected**2)
        assert_allclose(fit.t_test((given, [0])).statistic, expected)
    assert round(expected**2, 1) == 44.9
    with refused("Did you mean 'Republican:income'"):
        fit.wald_test(pd.Series({"Republican:incom": 1}))


def test_an_offset_named_after_the_classes_must_be_in_their_order():
    with refused("order A, B and C"):
        mn.multinom("y ~ x + offset(cbind(A = 0, C = z, B = w))", DATA)


def test_a_spreadsheets_error_is_no_level():
    with refused("'v'", "#DIV/0!"):
        mn.multinom("y ~ v", DATA.assign(v=["0", "1", "7", "#DIV/0!"] * 75))


def test_constant_text_is_aliased_as_a_constant_number_is():
    with pytest.warns(mn.MultinomialWarning, match="Aliased.*waveone"):
        fit = mn.multinom("y ~ .", DATA[["y", "x"]].assign(wave="one"))
    assert_allclose(fit.params[:2], mn.multinom("y ~ x", DATA).params)
    assert "Not estimable" in str(mn.table(fit))
    assert fit.marginal_effects().term.unique().tolist() == ["x"]


def test_labels_that_no_file_can_hold():
    labels = pd.Series(["a\udc80", "a\udc81", "b\uffff"] * 100, dtype=object)
    fit = quiet_fit("y ~ g", DATA.assign(g=labels))
    assert_same_fit(fit, quiet_fit("y ~ g", DATA.assign(g=list("abc") * 100)))
    assert "a\\udc81" in str(mn.table(fit, "effects"))


def test_a_float32_is_compared_and_named_as_it_prints():
    data = DATA.assign(s=(DATA.w / 10).astype("float32"))
    for subset in ("s <= 0.2", "s %in% c(0.1, 0.2)", "cut(s, c(0, 0.2, 1)) == '(0,0.2]'"):
        assert mn.multinom("y ~ x", data, subset=subset).nobs == (DATA.w <= 2).sum()
    assert mn.multinom("s ~ x", data).classes == [0.1, 0.2, 0.3]


def test_a_date_is_the_day_on_its_own_clock():
    times = pd.date_range("2022-04-01", periods=300, freq="h", tz="Europe/Berlin")
    data = DATA.assign(t=times, text=times.strftime("%d/%m/%Y"))
    for day in ("as.Date(t)", "as.Date(text, '%d/%m/%Y')"):
        assert mn.multinom("y ~ x", data, subset=f"{day} <= '2022-04-05'").nobs == 120


def test_categories_from_parquet_have_one_order_on_dask(tmp_path):
    columns = {"y": ["c", "a", "b"] * 100, "x": DATA.x.tolist()}
    pl.DataFrame(columns).cast({"y": pl.Categorical}).write_parquet(tmp_path / "polars.parquet")
    assert mn.multinom("y ~ x", dd.read_parquet(tmp_path / "polars.parquet")).baseline == "a"
    chosen = pd.Categorical(columns["y"], list("bca"))
    DATA.assign(y=chosen, k=pd.Categorical([2, 3, 1] * 100)).to_parquet(tmp_path / "pandas.parquet")
    lazy = dd.read_parquet(tmp_path / "pandas.parquet")
    assert mn.multinom("y ~ x", lazy).baseline == "b"
    assert mn.multinom("k ~ x", lazy).baseline == 1
