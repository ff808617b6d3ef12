"""Short notes, the compact form, counts, the user's rows, percentages and heterogeneity."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from output.test_table_formats import FORMATS, round_trip
from scipy import stats

import multinomial as mn
from support import load, refused

OR, REPUBLICAN = "OR (95% CI)", "Republican vs Democrat"
VOTERS = load("election").assign(
    old=lambda d: 1 * (d.age > 60), news=lambda d: d.tv_news > 3, site=lambda d: d.index % 40
)
FIT = mn.multinom("party ~ income + education + vote + news + old", VOTERS)
SMALL = FIT.update(". ~ education + old")


def notes(table):
    return " ".join(table.to_text().rsplit("--\n", 1)[1].split())


def test_the_default_notes_are_short():
    assert notes(mn.table(FIT.update(cluster="site"), keep="vote")) == (
        "Outcome: party. N = 944. Standard errors: clustered by site. Also adjusted for income, "
        "education, news and old. OR, odds ratio; CI, confidence interval."
    )


@pytest.mark.parametrize(
    ("options", "plain", "detail"),
    [
        ({}, "model-based", "AIC = "),
        ({"cov_type": "HC1"}, "robust", "HC1"),
        ({"cluster": "site", "cov_type": "CR2"}, "clustered by site", "HTZ"),
        ({"cluster": "site", "sampling_weights": "age"}, "design-based", "40 clusters"),
        ({"cluster": "site", "cov_type": "jackknife"}, "jackknife, clustered by site", "40"),
    ],
)
def test_details_say_the_rest(options, plain, detail):
    fit = SMALL.update(**options)
    for given in (fit, *[fit.tidy()] * bool(options)):
        short = notes(mn.table(given))
        assert f"Standard errors: {plain}." in short and detail not in short
        assert detail in notes(mn.table(given, details=True))


def test_what_models_share_is_said_once():
    said = notes(mn.table({"A": SMALL, "B": FIT, "C": FIT.update(subset="age > 30")}))
    assert said.startswith("Outcome: party. Standard errors: model-based. A and B: N = 944. ")
    assert f"C: N = {sum(VOTERS.age > 30)}." in said and said.count("N =") == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: mn.table(FIT, counts=True, **options),
        lambda **options: mn.table(FIT.margins(), **options),
        lambda **options: mn.table(FIT.anova(), **options),
        lambda **options: mn.table_one(FIT, smd=True, **options),
    ],
)
def test_no_notes(make):
    assert make(notes=False).to_text().endswith("--")
    assert notes(make(notes="Mine.")) == notes(make(notes=True)) + " Mine."


@pytest.mark.parametrize("kind", ["or", "coef", "effects", "rr"])
def test_a_compact_table_has_the_numbers_of_the_full_one(kind):
    full, short = (
        mn.table({"A": SMALL, "B": FIT}, kind, counts=True, compact=each).to_frame()
        for each in (False, True)
    )
    moved = {
        ("education (vs high school)", "some college"): ("education", "some college"),
        ("education (vs high school)", "degree"): ("education", "degree"),
        ("education (vs high school)", ""): ("education", ""),
        ("vote: Dole vs Clinton", ""): ("vote", "Dole"),
        ("news", ""): ("news", "Yes"),
    }
    assert len(short) == len(full) - 5 and moved.keys() <= set(short.index)
    assert short.to_numpy().tolist() == [full.loc[moved.get(e, e)].tolist() for e in short.index]


def test_a_compact_row_keeps_its_test_and_says_when_no_is_the_level():
    fit = FIT.update('. ~ vote + relevel(factor(news), "TRUE")')
    found = mn.table(fit, compact=True, overall_p=True).to_frame()["Overall p"].droplevel(1)
    assert found["news: No vs Yes"] == f"{fit.anova().p_value.iloc[1]:.3f}"


@pytest.mark.parametrize(("name", "level"), [("education", "degree"), ("vote", "Dole")])
def test_models_that_differ_in_their_reference_keep_those_rows(name, level):
    terms = {"A": name, "B": f'relevel({name}, "{level}")'}
    fits = {key: FIT.update(f". ~ {term}") for key, term in terms.items()}
    assert mn.table(fits, compact=True).to_frame().equals(mn.table(fits).to_frame())


@pytest.fixture(scope="module")
def depression():
    formula = "Depressed ~ Age + Gender + Race1 + Education + Poverty + PhysActive + Diabetes"
    return mn.multinom(formula, load("nhanes").iloc[:4000], subset="Age >= 20")


@pytest.mark.parametrize("counts", [False, True])
def test_three_compact_models_fit_one_page(depression, counts):
    complete = depression.update(subset="Age >= 20 & !is.na(BMI)")
    fits = {"Crude": mn.crude_models(depression), "Adjusted": depression, "Complete": complete}
    table = mn.table(fits, compact=True, counts=counts)
    latex = table.to_latex()
    assert r"\begin{table}" in latex and latex.count(r"\toprule") == 1
    # The p-values give way on the page alone, and only if they weren't asked for.
    assert "{p}" not in latex and "p" in table.to_frame().columns.unique(2)
    assert "{p}" in mn.table(fits, compact=True, counts=counts, p_values=True).to_latex()
    assert latex.count("{n}") == counts
    assert ("Counts are for Crude and Adjusted." in notes(table)) == counts


def test_a_long_heading_runs_across_its_empty_cells(tmp_path):
    label = "The highest level of education completed"
    table = mn.table({"A": SMALL, "B": FIT}, labels={"education": label}, layout="stacked")
    [line] = {line for line in table.to_latex().splitlines() if label in line}
    assert line.startswith(r"\multicolumn{5}") and "&" not in line


def test_counts_are_printed_once_and_count_the_ones_of_a_number():
    fits = {"Crude": mn.crude_models(FIT), "A": SMALL, "B": FIT}
    found = mn.table(fits, counts=True).to_frame()["Observations"]
    assert found.loc["old", ""].tolist() == list(map(str, VOTERS.groupby("party").old.sum()))
    assert found.loc["news", "Yes"].tolist() == list(map(str, VOTERS.groupby("party").news.sum()))
    assert set(found.loc["income", ""]) == {""}


def test_a_number_with_other_values_has_no_count():
    data = VOTERS.assign(old=VOTERS.old.mask(VOTERS.index == 900, 2))
    found = mn.table(mn.multinom("party ~ old", data), counts=True).to_frame()["Observations"]
    assert set(found.loc["old", ""]) == {""}


def test_models_on_other_rows_keep_their_counts_in_a_compact_table():
    subsets = {"Young": "age < 45", "Rich": "income > 40"}
    fits = {name: mn.multinom("party ~ education", VOTERS, subset=e) for name, e in subsets.items()}
    found = mn.table(fits, counts=True, compact=True).to_frame()["Observations"]
    assert list(found.columns.unique(0)) == ["Young", "Rich"]


def test_subgroups_count_their_events():
    frame = mn.subgroups(SMALL, "old", "education")
    found = mn.table({"A": frame, "B": frame}, counts=True).to_frame().loc["education"].iloc[1:]
    counts = pd.crosstab(VOTERS.education, VOTERS.party).astype(int)
    assert found["n"].squeeze().tolist() == list(map(str, counts.sum(axis=1)))
    assert found[REPUBLICAN, "Events"].squeeze().tolist() == list(map(str, counts.Republican))


def test_the_users_own_rows():
    rows = {
        "Listed": [False, np.True_],
        "By name": {"B": 0.25},
        "Series": pd.Series({"B": "b", "A": "a"}),
        "For all": 2020,
        "Missing": [np.nan, pd.NA],
    }
    found = mn.table({"A": SMALL, "B": FIT}, rows=rows, layout="stacked").to_frame()
    found = found.xs(OR, axis=1, level=1).iloc[-5:].droplevel([0, 2])
    assert found.T.to_dict("list") == {
        "Listed": ["No", "Yes"],
        "By name": ["", "0.250"],
        "Series": ["a", "b"],
        "For all": ["2020", "2020"],
        "Missing": ["", ""],
    }


@pytest.mark.parametrize("kind", FORMATS)
def test_the_users_rows_stay_text(kind, tmp_path):
    texts = ["a-b", "1e5", "inf", "=1+1", "007", "R&D_5%", "<b>x</b>", "a|b", "1/2"]
    rows = {f"Row {at}": text for at, text in enumerate(texts)}
    cells, _ = round_trip(mn.table(FIT.update("vote ~ old"), rows=rows), tmp_path, kind)
    found = [cells[f"Dole vs Clinton: {OR}", label] for label in rows]
    assert found == texts
    if kind == "csv":
        content = (tmp_path / "table.csv").read_text("utf-8")
        assert all(f",'{text}," in content for text in ("1e5", "=1+1", "007", "1/2"))
    if kind == "xlsx":
        sheet = openpyxl.load_workbook(tmp_path / "table.xlsx").active
        assert [cell.data_type for cell in sheet["B"] if cell.value in texts] == ["s"] * len(texts)


def test_each_variance_is_under_its_comparison():
    fit = mn.multinom("party ~ age + (1 | income)", VOTERS, points=3)
    wide, stacked = (mn.table(fit, layout=each).to_frame() for each in ("wide", "stacked"))
    for name in ("Independent", "Republican"):
        heading = f"{name} vs Democrat"
        cell = wide.loc[("Random intercepts", "Variance (SE)"), (heading, OR)]
        assert cell.startswith(f"{fit.cov_re.loc[name, name]:.2f} (")
        assert stacked.loc[("", "Random intercepts", f"Variance (SE), {heading}")].iloc[0] == cell


def test_percentages():
    share = 100 * (VOTERS.party == "Republican").mean()
    cell = mn.table(FIT.margins(), percent=True).to_frame()["Republican"].iloc[0]
    assert cell["Probability, % (95% CI)"].startswith(f"{share:.1f} (")
    row = FIT.marginal_effects("old").set_index("outcome").loc["Republican"]
    found = mn.table(FIT, "effects", percent=True, uncertainty="se", stars=False).to_frame()
    expected = f"{100 * row.estimate:.1f} ({100 * row.std_error:.1f})"
    assert found.loc[("old", ""), ("Republican", "AME, % points (SE)")] == expected


def test_heterogeneity_is_the_wald_test_of_equal_slopes():
    fit = mn.multinom("party ~ age + education", VOTERS)
    names = [("Independent", "age"), ("Republican", "age")]
    weights = np.array([1, -1])
    gap = weights @ fit.params.loc["age"]
    variance = weights @ fit.cov_params().loc[names, names].to_numpy() @ weights
    expected = f"{stats.chi2.sf(gap**2 / variance, 1):.3f}"
    table = mn.table(fit, heterogeneity=True, layout="stacked", details=True)
    column = table.to_frame()["p for heterogeneity"].squeeze()
    assert column.xs("age", level="variable").tolist() == [expected, ""]
    assert "p for heterogeneity: Wald test" in notes(table)


def test_risk_ratios_of_a_saturated_model_are_those_of_the_counts():
    table = mn.table(mn.multinom("party ~ education", VOTERS), "rr", digits=4)
    shares = pd.crosstab(VOTERS.education, VOTERS.party, normalize="index")
    for name, own in shares.items():
        column = table.to_frame()[name, "RR (95% CI)"]["education"]
        assert column["high school"] == "Reference"
        assert column["degree"].startswith(f"{own['degree'] / own['high school']:.4f} (")
    assert "not Stata's RRR" in notes(table)


@pytest.mark.parametrize(
    ("term", "label", "level"),
    [
        ("I(age^2)", "Age²", ""),
        ("I((age - 40)^3)", "(Age - 40)³", ""),
        ("I(age >= 65 & income < 20)", "Age ≥ 65 and income < 20", "Yes"),
        ("relevel(cut(age, c(-Inf, 30, 60, Inf)), 2)", "Age", "≤ 30"),
        ("cut(age, c(0, 60, Inf), right = FALSE)", "Age", "≥ 60"),
        ("scale(age)", "Age (standardised)", ""),
    ],
)
def test_code_is_written_for_a_reader(term, label, level):
    table = mn.table(mn.multinom(f"party ~ {term}", VOTERS), labels={"age": "Age"})
    assert (label, level) in table.to_frame().index


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (FIT, {"rows": ["a"]}, "rows must be a dict"),
        (FIT, {"rows": {"a": [1, 2]}}, "2 values for 1 model"),
        ({"A": FIT}, {"rows": {"a": {"B": 1}}}, "Unknown model in rows"),
        (FIT, {"percent": True}, "percent is for probabilities"),
        (FIT, {"compact": "yes"}, "True or False"),
        (FIT, {"notes": 3}, "notes"),
        (FIT, {"kind": "rr", "heterogeneity": True}, "about coefficients"),
        (FIT.update("vote ~ old"), {"heterogeneity": True}, "only one"),
        (FIT.anova(), {"compact": True}, "compact needs"),
    ],
)
def test_refusals(given, options, message):
    with refused(message):
        mn.table(given, **options)
