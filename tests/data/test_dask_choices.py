"""Conditional logits on Dask frames, against the same rows in memory."""

import pickle

import dask.dataframe as dd
import pytest
from pandas.testing import assert_frame_equal

import multinomial as mn
from support import load, refused

TRIPS = load("travel").assign(w=lambda d: 1 + d.trip % 3, site=lambda d: d.trip % 30)
GAPS = TRIPS.assign(cost=TRIPS.cost.mask(TRIPS.index % 37 == 0))


def choice(data, formula="chosen ~ cost + wait | income", **options):
    return mn.choice(formula, data, **{"case": "trip", "alternative": "mode"} | options)


def lazy(data=GAPS, rows=280):
    return dd.from_pandas(data, chunksize=rows)


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "site"},
        {"sampling_weights": "w"},
        {"weights": "w", "cov_type": "HC1", "subset": "mode != 'bus' & trip > 70"},
        {"formula": "chosen ~ cost", "alternative": None, "subset": "trip > 70 | mode != 'bus'"},
        {"formula": "I(time > 400) ~ cost", "alternative": None},
    ],
    ids=str,
)
def test_it_is_the_fit_in_memory(options):
    found, expected = choice(lazy(), **options), choice(GAPS, **options)
    assert str(found.summary()) == str(expected.summary())
    assert_frame_equal(found.tidy(), expected.tidy(), rtol=1e-9)


def test_refits_and_stored_fits(tmp_path):
    fit, expected = choice(lazy()), choice(GAPS)
    fit.save(path := tmp_path / "fit.json")
    for stored in (mn.load(path, lazy()), mn.load(path, GAPS), pickle.loads(pickle.dumps(fit))):
        assert_frame_equal(stored.drop1("wait"), expected.drop1("wait"))
    assert_frame_equal(stored.predict(), expected.predict())
    assert_frame_equal(*(each.update(subset="trip > 9").tidy() for each in (fit, expected)))


def test_cases_must_not_cross_partitions():
    with refused(r"Case 71 and 141: .*several partitions.*shuffle\('trip'\)"):
        choice(lazy(rows=281))
    assert choice(lazy(rows=281).shuffle("trip")).llf == pytest.approx(choice(GAPS).llf)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"nests": {"public": ["bus", "train"]}}, "in memory"),
        ({"random": ["cost"]}, "in memory"),
        ({"latent_classes": 2}, "in memory"),
        ({"formula": "chosen ~ cost | wait"}, r"wait varies within case \d"),
        ({"alternative": "w"}, r"Case \d+ has the alternative"),
    ],
)
def test_refusals(options, words):
    with refused(words):
        choice(lazy(TRIPS), **options)
