"""Table 1's p-values and standardised differences, against R, SciPy and themselves."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import multinomial as mn
from multinomial.describe.fisher import SIMULATED_TABLES, fisher_test
from multinomial.output.tables import comparisons
from support import load, reference, refused, simulate

R = reference("table_one")
SURVEY = {"sampling_weights": "w", "cluster": "psu", "strata": "stratum"}
DESIGNS = [{}, {"cluster": "psu"}, {"sampling_weights": "w"}, SURVEY]


@pytest.fixture(autouse=True)
def all_digits(monkeypatch):
    monkeypatch.setattr(comparisons, "p_text", str)
    monkeypatch.setattr(comparisons, "smd_text", str)


@pytest.fixture(scope="module")
def sites():
    data = load("sites")
    jackknife = {f"rw{psu}": data.w * (data.psu != psu) * 32 / 31 for psu in range(1, 33)}
    return data.assign(ranked=data.x, **jackknife)


def compared(data, variables=("x", "ranked", "group"), **options):
    """Return the p-values and the standardised differences."""
    median = [name for name in variables if name == "ranked"]
    table = mn.table_one(data, variables, median=median, p_values=True, smd=True, **options)
    cells = table.to_frame().iloc[:, -2:].to_numpy()
    return np.where(cells == "–", "nan", cells)[cells[:, 0] != ""].astype(float).T


def notes(data, *arguments, **options):
    table = mn.table_one(data, *arguments, p_values=True, smd=True, **options)
    return " ".join(table.to_text().split())


def random_rows(seed, n_rows=90):
    generator, data = np.random.default_rng(seed), simulate(n_rows, 2 + seed % 2, seed)
    psu = generator.permutation(np.arange(n_rows) % 12)
    return data.assign(
        ranked=data.z.round(1).mask(generator.random(n_rows) < 0.1),
        group=data.g,
        psu=psu,
        stratum=psu % 3,
        w=generator.uniform(1, 5, n_rows),
        count=generator.integers(0, 4, n_rows),
    )


@pytest.mark.parametrize("case", R["independent"], ids=lambda case: f"{case['by']}-{case['n']}")
def test_independent_rows_agree_with_r(sites, case):
    p_values, differences = compared(sites.head(case["n"]), by=case["by"])
    assert_allclose(p_values, case["p"], rtol=1e-9)
    assert_allclose(differences[1:], case["smd"], rtol=1e-9)


@pytest.mark.parametrize("case", R["surveys"], ids=lambda case: str(list(case["options"])))
def test_surveys_agree_with_r(sites, case):
    p_values, differences = compared(sites, by=case["by"], cov_type="linearized", **case["options"])
    assert_allclose(p_values, case["p"], rtol=1e-8)
    if case["smd"]:
        assert_allclose(differences[1:], case["smd"], rtol=1e-9)


def test_the_rank_test_has_one_more_degree_of_freedom_than_svyranktest(sites):
    t = stats.t.isf(R["untied"] / 2, 24)
    untied = sites.assign(ranked=sites.x + np.arange(len(sites)) / 1e6)
    found = compared(untied, by="two", cov_type="linearized", **SURVEY)
    assert_allclose(found[0, 1], 2 * stats.t.sf(t, 25), rtol=1e-8)


def test_an_empty_cell_agrees_with_svychisq(sites):
    subset = 'y != "a" | group != "p"'
    found = compared(sites, ["group"], by="y", subset=subset, cov_type="linearized", **SURVEY)
    assert_allclose(found[0], R["empty_cell"], rtol=1e-8)


@pytest.mark.parametrize("by", ["two", "y"])
def test_clusters_agree_with_clubsandwich(sites, by):
    found = compared(sites, by=by, cluster="psu", cov_type="CR2")
    assert_allclose(found[0, :2], R["clusters"][by], rtol=1e-8)


def test_imputed_means_agree_with_mitml():
    found = compared(load("imputed"), list(R["imputations"]), by="y", imputations=".imp")
    assert_allclose(found[0], list(R["imputations"].values()), rtol=1e-6)


def test_fishers_test_is_simulated_for_a_large_table():
    name, found = fisher_test(np.array(R["large"]["table"]))
    exact = R["large"]["p"]
    assert "simulated" in name
    assert abs(found - exact) < 3 * np.sqrt(exact * (1 - exact) / SIMULATED_TABLES)


@pytest.mark.parametrize("seed", range(10))
def test_fishers_test_agrees_with_scipy(seed):
    table = np.random.default_rng(seed).integers(1, 9, (2, 2))
    assert_allclose(fisher_test(table)[1], stats.fisher_exact(table).pvalue, rtol=1e-10)


@pytest.mark.parametrize("n_rows", [20, 200])
def test_wilcoxons_test_is_exact_for_small_groups(n_rows):
    data = simulate(n_rows, 2).assign(ranked=lambda rows: rows.x)
    method = "exact" if n_rows == 20 else "asymptotic"
    expected = stats.mannwhitneyu(*(own.x for _, own in data.groupby("y")), method=method)
    assert_allclose(compared(data, ["ranked"], by="y")[0], expected.pvalue, rtol=1e-10)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("design", [{}, {"cluster": "psu"}, {"strata": "stratum"}], ids=str)
def test_frequency_weights_are_repeated_rows(seed, design):
    data = random_rows(seed, 36 if seed < 2 else 90)
    repeated = data.loc[data.index.repeat(data["count"])]
    found = compared(data, by="y", weights="count", **design)
    assert_allclose(found, compared(repeated, by="y", **design), rtol=1e-9, equal_nan=False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_the_same_rows_give_the_same_figures_however_they_come(seed, design):
    data = random_rows(seed)
    expected = compared(data, by="y", **design)
    for found in (
        compared(data.sample(frac=1, random_state=seed), by="y", **design),
        compared(data.assign(w=data.w * 1e6, x=data.x * 1e-9), by="y", **design),
        compared(mn.multinom("y ~ x", data, **design)),
        compared(mn.multinom("h ~ x", data, **design), by="y"),
    ):
        assert_allclose(found, expected, rtol=1e-9, equal_nan=False)
    assert_allclose(compared([data] * 3, by="y", **design), expected, rtol=1e-9, equal_nan=False)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_imputations_are_pooled_in_any_order_and_as_in_a_fit(design):
    data = random_rows(1, 200).dropna()
    copies = [
        data.assign(
            **{
                name: data[name].mask(data.index < 40, np.roll(data[name], shift))
                for name in ("x", "ranked", "group")
            }
        )
        for shift in range(1, 5)
    ]
    found = compared(copies, by="y", **design)
    assert_allclose(found, compared(copies[::-1], by="y", **design), rtol=1e-9, equal_nan=False)
    assert_allclose(found, compared(mn.multinom("y ~ x", copies, **design)), rtol=1e-9)
    assert "pooled over the imputations" in notes(copies, "group", by="y", **design)
    assert "exact tests can't be pooled" in notes([c.head(20) for c in copies], "group", by="y")


def test_a_count_matrix_is_tested_by_its_counts(voters):
    wide = pd.crosstab(voters.age, voters.vote).reset_index().assign(ranked=lambda rows: rows.age)
    found = compared(mn.multinom("cbind(Clinton, Dole) ~ age", wide), ["age", "ranked"])
    expected = compared(voters.assign(ranked=voters.age), ["age", "ranked"], by="vote")
    assert_allclose(found, expected, rtol=1e-9, equal_nan=False)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_rows_left_out_are_compared_within_the_subset(design):
    data = random_rows(2, 200)
    data = data.assign(gap=data.ranked.isna(), group=data.group.astype(str))
    data.loc[data.gap & (data.index % 2 == 0), "group"] = "only where left out"
    fit = mn.multinom("y ~ ranked + group", data, subset="x > -1", **design)
    found = compared(fit, ["x", "group"], by="(fitted)")
    expected = compared(data, ["x", "group"], by="gap", subset="x > -1", **design)
    assert_allclose(found, expected, rtol=1e-9, equal_nan=False)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_a_meaningless_row_is_marked_and_spoils_no_other(design):
    data = random_rows(1)
    data = data.assign(
        same=0.1,
        word="a",
        empty=np.nan,
        gap=data.x.mask(data.y == "A"),
        lone=data.x.mask((data.y == "A") & data.y.duplicated()),
    )
    variables = ["x", "same", "word", "empty", "gap", "lone", "y"]
    found = compared(data, variables, by="y", **design)
    assert_allclose(found[:, :1], compared(data, ["x"], by="y", **design), equal_nan=False)
    assert np.isnan(found[:, 1:]).all()
    text = notes(data, variables, by="y", **design)
    for what in ("p-value", "SMD"):
        assert f"No {what} for same and word: constant." in text
        assert f"No {what} for empty: all missing." in text
        assert f"No {what} for gap: a group has no values." in text
        assert f"No {what} for lone: a group " in text
        assert f"No {what} for y: it defines the groups." in text


def test_groups_with_no_level_in_common_have_no_finite_difference(voters):
    text = notes(voters, "identity", by="party")
    assert "No SMD for identity: two groups have no value in common." in text


def test_a_small_group_in_a_survey_gets_a_caution(sites):
    for size, cautioned in ((8, True), (80, False)):
        data = sites.assign(first=sites.index < size)
        text = notes(data, "x", by="first", sampling_weights="w", cov_type="linearized")
        assert ("a group has under 30 effective rows" in text) == cautioned


def test_the_note_names_each_test(voters):
    data = voters.assign(rare=1 * (voters.index < 6))
    text = notes(data, ["age", "income", "education", "ideology", "rare"], by="vote", median="age")
    assert (
        "p-values: for means, Welch's t test; for medians, the Wilcoxon rank-sum test; for rare, "
        "Fisher's exact test; for other percentages, Pearson's χ² test."
    ) in text


def test_dask_gives_the_tests_that_need_only_sums(sites):
    spread = dd.from_pandas(sites, npartitions=3)
    found, expected = (compared(each, ["x", "group"], by="y") for each in (spread, sites))
    assert_allclose(found, expected, rtol=1e-9, equal_nan=False)
    with refused("p-value for ranks, a survey or clusters", "Dask"):
        compared(spread, ["x"], by="y", **SURVEY)


def test_fractional_counts_have_no_p_values(sites):
    with refused("whole", "sampling_weights"):
        compared(mn.multinom("y ~ x", sites, weights="w", cov_type="nonrobust"))
