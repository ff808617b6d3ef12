"""Variable labels: typed, or carried by the data in `attrs`."""

import pytest

import multinomial as mn
from support import refused


def fit_with(voters, labels, formula="party ~ age + income"):
    data = voters.copy()
    data.attrs["labels"] = labels
    return mn.multinom(formula, data)


def rows(table):
    return list(table.to_frame().index.unique("variable"))


def test_the_labels_of_the_data_reach_tables_crude_models_and_refits(voters):
    stored = {"age": "Age", "income": None, "tv_news": "News", "party": "Party", "gone": "Age"}
    fit = fit_with(voters, stored)
    assert rows(mn.table(fit)) == rows(mn.table(mn.crude_models(fit))) == ["Age", "income"]
    assert rows(mn.table(fit.update(". ~ log(age) + tv_news"))) == ["log(Age)", "News"]
    assert rows(mn.table_one(fit, "tv_news")) == ["News, mean (SD)"]
    assert "Outcome: Party." in mn.table(fit).to_text()


@pytest.mark.parametrize(("given", "shown"), [("Years", "Years"), (None, "age"), (" ", "age")])
def test_a_typed_label_overrides_only_its_own_column(voters, given, shown):
    fit = fit_with(voters, {"age": "Age", "income": "Pay"})
    assert rows(mn.table(fit, labels={"age": given})) == [shown, "Pay"]


def test_a_level_labelled_none_keeps_its_name(party):
    table = mn.table(party, level_labels={"education": {"degree": None}})
    assert ("education", "degree") in table.to_frame().index


def test_a_bad_label_is_refused_by_its_key(party):
    with refused("'income'", "text or None"):
        mn.table(party, labels={"age": None, "income": 3})


def test_shown_columns_that_share_a_label_get_their_names(voters):
    fit = fit_with(voters, {"age": "Q", "income": "Pay", "tv_news": "Q"})
    assert rows(mn.table(fit)) == ["Q", "Pay"]
    both = {"A": fit, "B": fit.update(". ~ tv_news")}
    assert rows(mn.table(both)) == rows(mn.table(both, "effects"))
    assert rows(mn.table(both)) == ["Q (age)", "Pay", "Q (tv_news)"]
    described = rows(mn.table_one(fit, ["age", "tv_news"]))
    assert described == ["Q (age), mean (SD)", "Q (tv_news), mean (SD)"]
    assert rows(mn.table(fit_with(voters, {"age": "income"}))) == ["income (age)", "income"]


def test_a_label_on_which_the_models_disagree_is_not_used(voters):
    fits = {unit: fit_with(voters, {"age": "Age", "income": unit}) for unit in ("USD", "EUR")}
    assert rows(mn.table(fits)) == ["Age", "income"]


def test_attrs_of_another_shape_are_ignored(voters):
    assert rows(mn.table(fit_with(voters, ["a", "b"]))) == ["age", "income"]
