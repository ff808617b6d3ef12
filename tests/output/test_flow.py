"""The flow of participants, against counts made by pandas."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from storage.pickles_0_1_0 import write
from storage.test_release_0_1_0 import FOLDER

import multinomial as mn
from support import load, quietly, refused

PEOPLE = load("nhanes").iloc[:2500]
FORMULA, ADULTS = "Depressed ~ Poverty + log(BMI) + Age + Education", "Age >= 20"


def fitted(data=PEOPLE, formula=FORMULA, **options):
    with quietly():
        return mn.multinom(formula, data, subset=ADULTS, **options)


def steps(fit, **options):
    """Return each row's label, the rows that it excludes and those that remain."""
    frame = mn.flow(fit, **options).to_frame()
    return [
        (level or name, *(int(cell.replace(",", "") or 0) for cell in row))
        for (name, level), row in zip(frame.index, frame.to_numpy(), strict=True)
    ]


def by_pandas(data, columns):
    left = data.query(ADULTS)
    found = [("Rows in the data", 0, len(data))]
    found.append(("Outside the subset", len(data) - len(left), len(left)))
    for label, column in columns.items():
        if missing := left[column].isna().sum():
            left = left.dropna(subset=column)
            found.append((f"Missing {label}", missing, len(left)))
    return [*found, ("Analysed", 0, len(left))]


COLUMNS = {
    "Depressed": "Depressed",
    "Poverty": "Poverty",
    "log(BMI)": "BMI",
    "Education": "Education",
}
EXPECTED = by_pandas(PEOPLE, COLUMNS)


def test_each_row_is_counted_under_its_first_reason():
    assert steps(fitted()) == EXPECTED and len(EXPECTED) > 5
    other = fitted(formula="Depressed ~ BMI + Poverty")
    assert steps(other) == by_pandas(PEOPLE, {e: e for e in ("Depressed", "BMI", "Poverty")})


def test_dask():
    assert steps(fitted(dd.from_pandas(PEOPLE, npartitions=3))) == EXPECTED


def test_stored_fits(tmp_path):
    fit = fitted()
    fit.save(path := tmp_path / "fit.json")
    for stored in (mn.load(path), mn.load(path, PEOPLE), pickle.loads(pickle.dumps(fit))):
        assert steps(stored) == EXPECTED


def test_a_fit_from_an_older_release_has_its_missing_rows_in_one_step():
    with quietly():
        fit = mn.load(FOLDER / "newton.pkl", allow_pickle=True)
    data = write.frame()
    inside = data.query("age > 24")
    complete = inside.dropna(subset=["y_gaps", "x", "z", "g"])
    assert steps(fit)[1:] == [
        ("Outside the subset", len(data) - len(inside), len(inside)),
        ("With missing values", len(inside) - len(complete), len(complete)),
        ("Analysed", 0, len(complete)),
    ]


def test_a_refit_keeps_the_exclusions_that_chose_its_rows():
    with quietly():
        smaller = fitted().update(". ~ Age")
        larger = fitted().update(". ~ . + Gender")
        men = fitted().update(subset="Age >= 20 & Gender == 'male'")
    assert steps(smaller) == steps(larger) == EXPECTED
    assert steps(men)[2:] == by_pandas(PEOPLE[PEOPLE.Gender == "male"], COLUMNS)[2:]


def test_weights_of_zero_and_the_observations_that_rows_hold():
    data = PEOPLE.assign(n=PEOPLE.index % 3)
    complete = data.query(ADULTS).dropna(subset=list(COLUMNS.values()))
    fit = fitted(data, weights="n")
    zero, left = sum(complete.n == 0), sum(complete.n > 0)
    assert steps(fit)[-2:] == [("With a weight or count of 0", zero, left), ("Analysed", 0, left)]
    assert f"hold {complete.n.sum():,} observations" in str(mn.flow(fit))


def test_imputed_rows_are_counted_once():
    generator = np.random.default_rng(0)
    copies = [
        PEOPLE.assign(BMI=PEOPLE.BMI.fillna(pd.Series(generator.uniform(20, 35, len(PEOPLE)))))
        for _ in range(3)
    ]
    fit = fitted(copies)
    assert steps(fit) == by_pandas(copies[0], COLUMNS)
    assert "imputed 3 times" in str(mn.flow(fit))


def test_a_choice_model():
    trips = load("travel")
    trips = trips.assign(open=trips.chosen.astype(bool) | (trips.index % 7 > 0))
    trips["cost"] = trips.cost.mask(trips.index % 50 == 3)
    with quietly():
        fit = mn.choice("chosen ~ cost", trips, case="trip", alternative="mode", available="open")
    offered = trips[trips.open]
    complete = offered.dropna(subset="cost")
    kept = complete[complete.groupby("trip").chosen.transform("any")]
    assert [(label, left) for label, _, left in steps(fit)] == [
        ("Rows in the data", len(trips)),
        ("Not available", len(offered)),
        ("Missing cost", len(complete)),
        ("In cases whose choice was left out", len(kept)),
        ("Analysed", len(kept)),
    ]


def test_labels_and_the_diagram():
    options = {"subset": "Under 20", "labels": {"Poverty": "income"}}
    assert [label for label, *_ in steps(fitted(), **options)][1:4] == [
        "Under 20",
        "Missing Depressed",
        "Missing income",
    ]
    [axes] = mn.plot.flow(fitted(), **options).axes
    drawn = " ".join(" ".join(text.get_text().split()) for text in axes.texts)
    assert f"Under 20: {EXPECTED[1][1]:,}" in drawn and f"Analysed n = {EXPECTED[-1][2]:,}" in drawn


@pytest.mark.parametrize("given", [PEOPLE, {"A": None}])
def test_only_a_fit_has_one(given):
    with refused("flow"):
        mn.flow(given)
