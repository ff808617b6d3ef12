"""Saved and pickled fits give the same results, and hold nothing that they shouldn't."""

import copy
import json
import os
import pickle
import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from storage.common import DATA, NEW, pickled, saved

import multinomial as mn
from multinomial.sklearn import MultinomialClassifier
from multinomial.storage.schema import RECORDS
from support import assert_same_fit, load, quiet_fit, quietly, refused, with_empty_cell

FITS = {
    "subset": ("y ~ x * g + log(z)", {"subset": "name != 'patient-7' & x < 1", "baseline": "B"}),
    "transforms": ("y ~ poly(x, 2) + ns(z, 3) + cut(site, 3) + pmin(w, 2) + C(g, Sum)", {}),
    "labels": ("y ~ band + as.numeric(day) + I(h == 'u')", {"contrasts": {"band": "helmert"}}),
    "counts": ("cbind(w, site) ~ x + offset(z)", {}),
    "firth": ("y ~ x + h", {"method": "firth", "weights": DATA.w}),
    "nnet": ("h ~ x + g", {"method": "nnet"}),
    "descent": ("y ~ x", {"method": "gd", "subset": (DATA.x > -1).to_numpy()}),
    "robust": ("y ~ x + I(2 * x)", {"cov_type": "HC1"}),
    "clusters": ("y ~ x + g", {"cluster": "clinic"}),
    "survey": (
        "y ~ x + z",
        {"cluster": "clinic", "strata": "h", "sampling_weights": "w", "subset": "x > -1"},
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_a_saved_fit_needs_no_rows_for_most_things(name, tmp_path):
    fit = quiet_fit(FITS[name][0], DATA, **FITS[name][1])
    loaded = saved(saved(fit, tmp_path), tmp_path)
    assert str(loaded.summary()) == str(fit.summary())
    assert str(mn.table(loaded, labels={"name": "Name"})) == str(mn.table(fit))
    assert len(mn.plot.forest(loaded).axes) == len(fit.classes) - 1
    for result in (
        lambda each: each.predict_interval(NEW),
        lambda each: each.anova("wald"),
        lambda each: each.pairwise(),
        lambda each: each.merge_tests(),
        lambda each: each.cov_params(),
    ):
        assert_frame_equal(result(loaded), result(fit), rtol=1e-9)
    with refused("needs the fitted rows", "data="):
        loaded.margins()
    text = (tmp_path / "fit.json").read_text()
    assert "patient-" not in text and "clinic-" not in text
    assert sum(repr(value) in text for value in DATA.x.tolist()) <= 2  # a spline's or cut's ends


@pytest.mark.parametrize("name", FITS)
def test_with_its_rows_a_stored_fit_does_everything(name, tmp_path):
    fit = quiet_fit(FITS[name][0], DATA, **FITS[name][1])
    for stored in (saved(fit, tmp_path, data=DATA), pickled(fit), pickled(pickled(fit))):
        with quietly():
            assert_frame_equal(stored.marginal_effects(), fit.marginal_effects())
            assert_frame_equal(stored.anova(), fit.anova())
            assert_frame_equal(stored.predict(), fit.predict())
            assert str(stored.update().summary()) == str(fit.update().summary())
            assert_same_fit(
                stored.update(". ~ . + sqrt(site)", data=DATA), fit.update(". ~ . + sqrt(site)")
            )


def test_a_pickle_holds_only_the_rows_and_columns_of_the_fit():
    fit = mn.multinom("y ~ x", DATA, subset="x < 1 & name != 'patient-7'", cluster="clinic")
    content = pickle.dumps(fit)
    assert b"patient-" not in content and b"clinic-" not in content
    held = [value.tobytes() in content for value in DATA.x.to_numpy()]
    assert held == ((DATA.x < 1) & (DATA.index != 7)).tolist()
    assert content.count(b"multinomial.") == 1  # the one function that restores it
    with refused("Unknown column 'w'", "data="):
        pickled(fit).update(". ~ . + w")
    smaller = pickled(fit).update(". ~ 1")
    assert_same_fit(smaller.update(". ~ w", data=DATA), fit.update(". ~ w"))
    assert copy.deepcopy(fit).update(". ~ . + w").nobs == fit.nobs


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (DATA[1:], "299 rows, not 300"),
        (DATA.assign(x=DATA.x.mask(DATA.index == 5, 0)), "values of 'x' differ"),
        (DATA.assign(x=DATA.x.to_numpy()[::-1]), "paired differently"),
        (DATA.assign(clinic=DATA.g), "values of 'clinic' differ"),
        (DATA.drop(columns="g"), "no column 'g'"),
    ],
)
def test_other_rows_are_refused(data, words, tmp_path):
    with refused(words):
        saved(mn.multinom("y ~ x + g", DATA, cluster="clinic"), tmp_path, data=data)


def test_the_same_rows_are_known_by_any_route(tmp_path):
    fit = mn.multinom("y ~ x + g", DATA)
    DATA.to_csv(tmp_path / "data.csv")
    for data in (
        pd.read_csv(tmp_path / "data.csv"),
        DATA[::-1],
        dd.from_pandas(DATA, npartitions=2),
    ):
        assert_frame_equal(saved(fit, tmp_path, data=data).margins(), fit.margins())


def test_a_users_function_comes_back_by_name(tmp_path):
    def squared(x):
        return x**2

    def ranked(x):
        return x.rank()

    fit = mn.multinom("y ~ squared(x)", DATA)
    assert "squared(x)" in str(saved(fit, tmp_path).summary())
    with refused("functions=", "squared"):
        saved(fit, tmp_path).predict(NEW)
    assert_frame_equal(
        saved(fit, tmp_path, functions={"squared": squared}).predict(NEW), fit.predict(NEW)
    )
    with refused("doesn't return what it did"):
        saved(fit, tmp_path, functions={"squared": abs})
    fit = mn.multinom("y ~ ranked(x)", DATA)
    assert_frame_equal(
        saved(fit, tmp_path, data=DATA, functions={"ranked": ranked}).anova(), fit.anova()
    )


def test_a_function_that_mentions_the_frame_takes_none_of_it_into_a_pickle():
    def centred(x):
        return x - DATA.x.mean()

    fit = mn.multinom("y ~ centred(x)", DATA)
    assert b"patient-" not in pickle.dumps(fit)
    assert_frame_equal(pickled(fit).predict(NEW), fit.predict(NEW))
    fit = mn.multinom("y ~ centred(x)", DATA, subset="x > 0")
    with pytest.warns(mn.MultinomialWarning, match=r"centred\(\) mentions data"):
        content = pickle.dumps(fit)
    assert b"patient-" not in content and DATA.x.min().tobytes() not in content
    restored = pickle.loads(content).with_data(functions={"centred": centred})
    assert_frame_equal(restored.margins(), fit.margins())


def test_a_dask_fit_pickles_without_its_other_columns(tmp_path):
    expected = mn.multinom("y ~ x + g", DATA, subset="x < 1")
    DATA.drop(columns="band").to_parquet(tmp_path / "data.parquet")
    in_memory = dd.from_pandas(DATA, npartitions=2)
    for data in (in_memory, dd.read_parquet(tmp_path / "data.parquet"), in_memory.persist()):
        fit = mn.multinom("y ~ x + g", data, subset="x < 1")
        assert b"patient-" not in pickle.dumps(fit)
        assert_frame_equal(pickled(fit).with_data(data).margins(), expected.margins())
        assert_frame_equal(saved(fit, tmp_path, data=DATA).anova(), expected.anova())


def test_separation_is_saved_without_the_rows_at_the_boundary(tmp_path):
    fit = quiet_fit("y ~ x + g", with_empty_cell())
    assert_frame_equal(
        saved(fit, tmp_path).predict_interval(DATA[:9]), fit.predict_interval(DATA[:9])
    )
    iris = load("iris")
    fit = quiet_fit("Species ~ .", iris)
    assert saved(fit, tmp_path).separation == fit.separation
    assert "separating_cells" not in (tmp_path / "fit.json").read_text()
    assert_frame_equal(
        saved(fit, tmp_path, data=iris).predict_interval(iris), fit.predict_interval(iris)
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda: mn.multinom("y ~ x + g", DATA, ridge="cv"),
        lambda: mn.multinom("y ~ x + g + h", DATA).step(),
        lambda: mn.one_vs_one("y ~ x + z", DATA, combine="votes"),
        lambda: mn.output_codes("y ~ x + g", DATA),
        lambda: mn.multilabel("cbind(u = h == 'u', a = g == 'a') ~ x + z", DATA),
    ],
)
def test_every_kind_of_fit(build, tmp_path):
    fit = build()
    for stored in (saved(fit, tmp_path, data=DATA), pickled(fit)):
        assert type(stored) is type(fit) and str(stored.summary()) == str(fit.summary())
        assert_frame_equal(stored.predict(), fit.predict())
    assert str(saved(fit, tmp_path).evaluate(NEW)) == str(fit.evaluate(NEW))


def test_a_fit_from_arrays(tmp_path):
    exog = np.column_stack([np.ones(len(DATA)), DATA.x])
    fit = mn.MultinomialLogit(DATA.y, exog).fit()
    assert_frame_equal(saved(fit, tmp_path, data=(DATA.y, exog)).anova(), fit.anova())
    classifier = MultinomialClassifier().fit(exog[:, 1:], DATA.y)
    assert_allclose(pickled(classifier).results_.params, fit.params)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "fit.json").write_text("old")

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    with refused("No space left"):
        mn.multinom("y ~ x", DATA).save(tmp_path / "fit.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"objective": -', '"objective": -1'), "damaged.*checksum"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[1, 2]", "not a fit"),
        (lambda text: json.dumps(json.loads(text) | {"version": 99}), "version 99, from a newer"),
        (lambda text: json.dumps(json.loads(text) | {"version": "one"}), "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error(change, words, tmp_path):
    mn.multinom("y ~ x", DATA).save(path := tmp_path / "fit.json")
    path.write_text(change(path.read_text()))
    with refused(words):
        mn.load(path)


@pytest.mark.parametrize("name", ["load", "system", "__builtins__"])
def test_a_file_can_name_no_function_but_ours(name, tmp_path):
    from multinomial.storage.files import _checksum

    mn.multinom("y ~ log(w)", DATA).save(path := tmp_path / "fit.json")
    for old in ('"log"', '"elementwise"'):
        envelope = json.loads(path.read_text().replace(old, f'"{name}"'))
        (tmp_path / "bad.json").write_text(
            json.dumps(envelope | {"sha256": _checksum(envelope["content"])})
        )
        with refused("damaged"):
            mn.load(tmp_path / "bad.json")


def ranked(x):
    return x.rank()


@pytest.mark.parametrize(
    "term",
    ["scale(x)", "ns(x, 2)", "cut(x, 3)", "I(x > median(x))", "ranked(x)", "as.numeric(factor(w))"],
)
def test_the_fitted_rows_alone_teach_no_new_transform(term, tmp_path):
    fit, change = mn.multinom("y ~ x + w", DATA, subset="x < 1"), f". ~ {term}"
    for stored in (pickled(fit), saved(fit, tmp_path, data=DATA[DATA.x < 1])):
        with refused("all the rows", "data="):
            stored.update(change)
        assert_same_fit(pickled(stored).update(change, data=DATA), fit.update(change))
    whole = mn.multinom("y ~ x + w", DATA)
    assert_same_fit(pickled(whole).update(change), whole.update(change))


def test_the_fitted_rows_are_enough_for_terms_that_go_row_by_row():
    fit = mn.multinom("y ~ scale(x) + w", DATA, subset="x < 1")
    change = ". ~ . - w + factor(w) + I(x^2)"
    assert_same_fit(pickled(fit).update(change), fit.update(change))
    assert_frame_equal(pickled(fit).margins(by="w"), fit.margins(by="w"))
    with refused("Unknown column 'h'", "data="):
        pickled(fit).margins(by="h")


@pytest.mark.parametrize("subset", [None, "x < 1"])
def test_a_stored_survey_learns_from_its_subpopulation(subset, tmp_path):
    fit = mn.multinom("y ~ z", DATA, sampling_weights="w", subset=subset)  # z has missing values
    for stored in (saved(fit, tmp_path), pickled(fit).update(". ~ 1")):
        assert_same_fit(stored.update(". ~ scale(x)", data=DATA), fit.update(". ~ scale(x)"))


@pytest.mark.parametrize("start", [10**12, 1e12, 2**60])
def test_a_small_change_to_a_long_whole_number_is_noticed(start, tmp_path):
    data = DATA.assign(code=start + DATA.site)
    fit = mn.multinom("y ~ I(code %% 5)", data)
    assert_frame_equal(saved(fit, tmp_path, data=data).anova(), fit.anova())
    with refused("values of 'code' differ"):
        saved(fit, tmp_path, data=data.assign(code=data.code + (data.index == 3)))


def test_counts_that_are_the_only_columns_to_choose_rows(tmp_path):
    fit = mn.multinom("cbind(w, site) ~ x", DATA)
    assert_frame_equal(saved(fit, tmp_path, data=DATA).margins(), fit.margins())


def test_an_error_in_the_data_is_not_blamed_on_the_file(tmp_path):
    class Unreadable(dict):
        def __iter__(self):
            raise LookupError("from the data")

        keys = values = items = __iter__

    with pytest.raises((LookupError, mn.MultinomialError), match="from the data") as caught:
        saved(mn.multinom("y ~ x", DATA), tmp_path, data=Unreadable(x=[1]))
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize(
    "labels",
    [pd.to_timedelta([-1.5, 2, 30], "h"), pd.period_range("2020-01", periods=3, freq="Q-NOV")],
)
def test_durations_and_periods_stay_labels_of_their_type(labels, tmp_path):
    data = DATA.assign(y=pd.Categorical.from_codes(DATA.y.factorize()[0], labels))
    fit = mn.multinom("y ~ x", data)
    for stored in (saved(fit, tmp_path, data=data), pickled(fit)):
        assert list(stored.classes) == list(labels)
        assert_frame_equal(stored.predict(), fit.predict())


def test_a_separated_fit_gives_the_intervals_that_need_no_rows(tmp_path):
    fit = quiet_fit("y ~ x * g", with_empty_cell())
    loaded, inside = saved(fit, tmp_path), DATA[DATA.g != "c"]
    assert_frame_equal(loaded.predict_interval(inside), fit.predict_interval(inside))
    with refused("separation", "data="):
        loaded.predict_interval(DATA)


def test_crude_models_are_saved_together(tmp_path):
    crude = mn.crude_models(mn.multinom("y ~ x + g", DATA))
    for stored in (saved(crude, tmp_path, data=DATA), pickled(crude), copy.copy(crude)):
        assert type(stored) is type(crude) and stored is not crude
        assert str(mn.table(stored)) == str(mn.table(crude))
        assert_frame_equal(stored["g"].margins(), crude["g"].margins())


@pytest.mark.parametrize("protocol", [0, 1, 5])
def test_a_pickle_of_any_protocol_opens(protocol, tmp_path):
    fit = mn.multinom("y ~ x", DATA)
    for held in (fit, [fit]):
        (path := tmp_path / "fit.pkl").write_bytes(pickle.dumps(held, protocol))
        found = mn.load(path, allow_pickle=True)
        assert_same_fit(found if held is fit else found[0], fit)
        with refused("allow_pickle=True"):
            mn.load(path)


def test_the_manual_lists_every_record_with_its_fields():
    page = (Path(__file__).parents[2] / "docs" / "format.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(.*?)` \| (.*?) \| .* \|$", page.partition("## Records")[2], re.M)
    assert dict(listed) == {name: ", ".join(record.fields) for name, record in RECORDS.items()}
