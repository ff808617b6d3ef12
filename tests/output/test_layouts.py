"""Stacked tables, rows of statistics, short labels, and tables of entries that have no fit."""

import csv
import re

import docx
import openpyxl
import pandas as pd
import pytest

import multinomial as mn
from multinomial.output.entries import ShownModel, TextColumn
from multinomial.output.tables.cells import CellStyle, Entry
from multinomial.output.tables.estimates import estimates_table
from multinomial.output.terms import Group

OR, REPUBLICAN = "OR (95% CI)", "Republican vs Democrat"


@pytest.fixture(scope="module")
def nested(party):
    return {"A": party.update(". ~ education"), "B": party}


@pytest.mark.parametrize("outcome", ["Depressed", "weight"])
@pytest.mark.parametrize("extras", [False, True])
def test_three_models_are_one_table_on_a_portrait_page(outcome, extras, tmp_path):
    data = mn.datasets.load("nhanes").dropna().iloc[:3000]
    data = data.assign(
        weight=pd.qcut(data.BMI, 4, ["Lean", "Normal", "Overweight", "Obese"]),
        income=pd.cut(data.Poverty, [-1, 1, 2, 4, 5], labels=["Poor", "Low", "Middle", "High"]),
    )
    fits = {
        f"Model {number}": mn.multinom(f"{outcome} ~ income{rest}", data)
        for number, rest in enumerate(["", " + Age", " + Age + Gender"], 1)
    }
    table = mn.table(fits, keep="income", counts=extras, overall_p=extras)
    latex = table.to_latex()
    assert latex.count(r"\toprule") == 1 and r"\begin{table}" in latex
    table.save(tmp_path / "t.docx")
    document = docx.Document(tmp_path / "t.docx")
    assert len(document.tables) == 1
    assert document.sections[0].page_width < document.sections[0].page_height
    assert [cell.text for cell in document.tables[0].rows[1].cells].count("p") == 3


def test_stacking_moves_the_cells_and_changes_none(nested):
    wide, stacked = (mn.table(nested, layout=name).to_frame() for name in ("wide", "stacked"))
    assert stacked.index.names == ["comparison", "variable", "level"]
    for comparison in wide.columns.unique(0):
        assert stacked.xs(comparison).to_dict() == wide[comparison].to_dict()


def test_by_default_only_pages_are_stacked(nested, party, identity):
    table = mn.table(nested)
    assert table.to_text() == mn.table(nested, layout="stacked").to_text()
    assert table.to_frame().equals(mn.table(nested, layout="wide").to_frame())
    assert mn.table(party).to_latex() == mn.table(party, layout="wide").to_latex()
    assert mn.table(identity).to_latex() == mn.table(identity, layout="stacked").to_latex()
    assert mn.table(identity).to_latex(40) == mn.table(identity, layout="wide").to_latex(40)


def test_too_many_models_go_on_in_panels(party):
    table = mn.table({f"Model {number}": party for number in range(9)}, keep="education")
    for text in (table.to_latex(), table.to_text(), table.to_html()):
        assert all(f"Model {number}" in text for number in range(9))
    assert table.to_latex().count(r"\toprule") > 1
    assert max(map(len, table.to_text().splitlines())) <= 100


def test_stacked_counts_and_overall_p(nested, voters):
    frame = mn.table(nested, keep="education", counts=True, overall_p=True, layout="stacked")
    frame, counts = frame.to_frame(), pd.crosstab(voters.education, voters.party).loc["degree"]
    cell = frame.at[(REPUBLICAN, "education", "degree"), ("n", "")]
    assert cell == f"{counts.Republican}/{counts.Democrat}"
    p = nested["A"].anova().p_value["education"]
    assert frame.at[("", "Overall p", ""), ("A", "p")] == ("<0.001" if p < 0.001 else f"{p:.3f}")


def test_stacked_models_on_other_rows_get_their_own_counts(party, voters):
    fits = {"All": party, "Old": mn.multinom("party ~ education", voters, subset="age > 50")}
    frame = mn.table(fits, "effects", counts=True, layout="stacked").to_frame()
    rows = voters.query("age > 50 and party == 'Democrat' and education == 'degree'")
    assert frame.at[("Democrat", "education", "degree"), ("Old", "n")] == str(len(rows))


def test_stacked_sheets_keep_their_blocks_and_make_no_dates(nested, tmp_path):
    table = mn.table(nested, keep="education", counts=True, statistics="n", layout="stacked")
    table.save(tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[6][:4] == [REPUBLICAN, "education", "degree", "'165/160"]
    assert rows[7][:5] == ["", "N", "", "", "944"] and len(set(map(len, rows))) == 1
    table.save(tmp_path / "t.xlsx")
    assert REPUBLICAN in [
        cell.value for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    ]


def test_statistics_move_from_the_notes_to_rows(party):
    table = mn.table(party, statistics=True, details=True)
    foot = table.to_frame().iloc[-5:, 0].droplevel("level").to_dict()
    assert foot == {
        "N": "944",
        "Log-likelihood": f"{party.llf:,.1f}",
        "AIC": f"{party.aic:,.1f}",
        "BIC": f"{party.bic:,.1f}",
        "McFadden's R²": f"{party.prsquared:.3f}",
    }
    assert not re.search("(N|likelihood|IC|R²) =", table.to_text())
    some = " ".join(mn.table(party, statistics=["AIC", "n"], details=True).to_text().split())
    assert "BIC =" in some and "AIC =" not in some


def test_a_statistic_that_is_not_valid_is_blank(party, voters):
    clustered = mn.multinom("party ~ education", voters, cluster="age")
    fits = {"Plain": party, "Clustered": clustered, "Crude": mn.crude_models(party)}
    frame = mn.table(fits, statistics=True, p_values=False, layout="stacked").to_frame()
    assert frame.xs(("", "AIC", "")).tolist() == [f"{party.aic:,.1f}", "", ""]
    assert frame.xs(("", "N", "")).tolist() == ["944"] * 3
    assert "AIC" not in mn.table(clustered, statistics=True).to_text()


@pytest.mark.parametrize(
    "options",
    [{"layout": "long"}, {"statistics": ["aicc"]}, {"statistics": 3}, {"statistics": [1]}],
)
def test_bad_options_are_refused(party, options):
    with pytest.raises(mn.MultinomialError, match="layout|statistic"):
        mn.table(party, **options)


@pytest.mark.parametrize(
    ("term", "label", "note"),
    [
        ("ns(age, knots = c(40, 60))", "Age (spline)", "knots at 19, 40, 60 and 91"),
        ("rcs(age, c(30, 45, 70))", "Age (spline)", "knots at 30, 45 and 70"),
        ("bs(df = 3, x = age)", "Age (spline)", "B-spline of degree 3"),
        ("poly(log(age), 2)", "log(Age) (polynomial)", "orthogonal, of degree 2"),
        ("poly(age, 2, raw = TRUE)", "Age (polynomial)", "powers up to 2"),
    ],
)
def test_a_curve_has_a_short_label_and_a_note(voters, term, label, note):
    table = mn.table(mn.multinom(f"party ~ {term}", voters), labels={"age": "Age"}, details=True)
    assert list(table.to_frame().index.unique("variable")) == [label]
    assert note in " ".join(table.to_text().split())


def test_only_the_same_spline_shares_its_rows(voters):
    fit = mn.multinom("party ~ ns(age, 3)", voters)
    fits = {
        "A": fit,
        "B": fit.update(". ~ . + income"),
        "C": fit.update(". ~ ns(age, 2)"),
        "D": mn.multinom("party ~ ns(age, 3)", voters[voters.age > 30]),
    }
    frame = mn.table(fits, p_values=False).to_frame()[REPUBLICAN]
    filled = [frame.xs((f"age (spline {n})", "Term 1")).astype(bool).tolist() for n in (1, 2, 3)]
    assert filled == [[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


def test_a_table_of_entries_needs_no_fit():
    group = Group("sex", "Sex", set(), {0: "Women", "trend": "p for trend"})
    own = {("sex", 0): Entry(1.5, 0.1, 1.2, 1.9, 0.02), ("sex", "trend"): Entry(p_value=0.3)}
    table = estimates_table(
        [ShownModel("", entries={"B vs A": own, "C vs A": own}, measure="or")],
        [group],
        {"or": CellStyle(True, True, 2, ())},
        before=[TextColumn(("n",), {("sex", 0): "40"})],
        after=[TextColumn(("p for interaction",), {("sex", None): "0.500"}, "C vs A")],
        layout="stacked",
    )
    assert table.to_frame().xs("C vs A").to_numpy().tolist() == [
        ["", "", "", "0.500"],
        ["40", "1.50 (1.20, 1.90)", "0.020", ""],
        ["", "", "0.300", ""],
    ]
    assert table.to_text().count("0.500") == 1
