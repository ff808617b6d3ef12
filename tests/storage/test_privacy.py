"""A stored fit holds no names that it doesn't need, and gives the same results without them."""

import gc
import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from storage.common import DATA, NEW, contents, pickled, saved

import multinomial as mn
from support import assert_same_fit, quietly, refused

TYPED = [f"patient-{number}" for number in range(0, 90, 3)]
OLDER = DATA[DATA.x > 1]


def names_in(content):
    return {name.decode() for name in re.findall(rb"(?:patient|clinic)-\d+", content)}


def odd(label):
    return label.astype(str).str[-1].astype(int) % 2


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize(
    ("term", "column", "typed"),
    [
        ("I(name %in% TYPED)", "name", TYPED),
        ("I(clinic == 'clinic-3')", "clinic", ["clinic-3"]),
        ("is.na(contact)", "contact", []),
        ("odd(name)", "name", []),
        ("odd(region)", "region", []),
    ],
)
def test_text_that_is_no_factor_is_stored_without_its_levels(
    term, column, typed, categorical, tmp_path
):
    data = DATA.assign(
        contact=DATA.name.mask(DATA.w == 1), region="clinic-" + (DATA.site % 10).astype(str)
    )
    data = data.astype({column: "category"}) if categorical else data
    fit = mn.multinom(f"y ~ x + {term}", data, subset="x < 1", cluster="region")
    in_json, in_pickle = map(names_in, contents(fit, tmp_path))
    assert in_json == set(typed)
    assert in_pickle == {*typed, *data[column][data.x < 1].dropna()}
    functions = {"odd": odd}
    for stored in (saved(fit, tmp_path, functions=functions), pickled(fit)):
        assert_frame_equal(stored.predict_interval(data), fit.predict_interval(data))
    with_rows = saved(fit, tmp_path, data=data, functions=functions)
    for stored in (with_rows, pickled(with_rows), pickled(pickled(fit)).with_data(data)):
        assert_frame_equal(stored.margins(), fit.margins())
        assert_same_fit(stored.update(), fit.update())
    assert names_in(contents(fit.with_data(data), tmp_path)[0]) == set(typed)


def test_a_column_without_levels_is_checked_and_has_marginal_effects(tmp_path):
    fit = mn.multinom("y ~ x + I(clinic == 'clinic-3')", DATA)
    lazy, at = dd.from_pandas(DATA, npartitions=2), {"clinic": ["clinic-4", "clinic-3"]}
    for stored in (saved(fit, tmp_path, data=DATA), saved(fit, tmp_path, data=lazy), pickled(fit)):
        assert_frame_equal(stored.marginal_effects(), fit.marginal_effects())
        assert_frame_equal(stored.margins(at), fit.margins(at))
    with refused("values of 'clinic' differ"):
        saved(fit, tmp_path, data=DATA.assign(clinic=DATA.clinic + "0"))


def test_levels_that_the_model_needs_are_kept(tmp_path):
    def code(clinic):
        return clinic.cat.codes

    data = DATA.astype({"clinic": "category"})
    fit = mn.multinom("y ~ code(clinic) + g", data, subset="g != 'c'")
    loaded = saved(fit, tmp_path, functions={"code": code})
    assert "for want of rows: c" in str(loaded.summary())
    new = DATA[DATA.g != "c"][:3]
    assert_frame_equal(loaded.predict(new), fit.predict(new))


@pytest.mark.parametrize(
    "held",
    [
        OLDER,
        OLDER.set_index("name").x,
        pd.Index(OLDER.name),
        tuple(DATA.name[:50]),
        set(DATA.name[:50]),
        DATA.name[:50].to_numpy(object).reshape(2, 25),
        DATA.name.astype("category").array,
        DATA.to_dict("list"),
        dict.fromkeys(DATA.name),
    ],
    ids=lambda held: type(held).__name__,
)
def test_a_function_that_mentions_other_data_is_left_out_of_a_pickle(held):
    def shifted(x):
        return x + len(held)

    with pytest.warns(mn.MultinomialWarning, match=r"shifted\(\) mentions data"):
        assert not names_in(pickle.dumps(mn.multinom("y ~ shifted(x)", DATA)))


def test_a_function_keeps_its_small_constants():
    rules = [("low", [0, 2]), ("high", [2, 5])]

    def high(z):
        return z > rules[0][1][1]

    fit = mn.multinom("y ~ high(z)", DATA)
    assert_frame_equal(pickled(fit).predict(NEW), fit.predict(NEW))


def test_a_frame_that_is_cut_down_forgets_the_labels_of_other_rows():
    data = DATA.astype({"name": "category"}).set_index(["h", DATA.name.rename("id")])

    def scaled(x):
        return x * data.index.nlevels

    fit = mn.multinom("y ~ scaled(x) + I(name %in% TYPED)", data, subset="x < 1")
    assert names_in(pickle.dumps(fit)) == {*TYPED, *DATA.name[DATA.x < 1]}
    assert_frame_equal(pickled(fit).predict(NEW), fit.predict(NEW))


@pytest.fixture
def parquet(tmp_path):
    DATA.drop(columns="band").to_parquet(tmp_path / "data.parquet")
    return tmp_path / "data.parquet"


def test_a_pickle_reads_dask_files_again_only_if_it_needs_no_filter(parquet):
    frame = dd.read_parquet(parquet)
    for plain in (frame, frame[["y", "x"]]):
        fit = mn.multinom("y ~ x", plain)
        assert_frame_equal(pickled(fit).margins(), fit.margins())
    for filtered in (
        frame[~frame.name.isin(TYPED)],
        dd.read_parquet(parquet, filters=[("name", "not in", TYPED)]),
    ):
        fit = mn.multinom("y ~ x", filtered)
        assert not names_in(pickle.dumps(fit))
        assert_frame_equal(pickled(fit).with_data(filtered).margins(), fit.margins())


@pytest.mark.parametrize("subset", ["!(name %in% TYPED)", "name != 'patient-3'", "odd(name) == 1"])
def test_a_dask_subset_of_names_is_not_stored(subset, parquet, tmp_path):
    frame = dd.read_parquet(parquet)
    fit = mn.multinom("y ~ x", frame, subset=subset, cluster="clinic")
    assert not any(map(names_in, contents(fit, tmp_path)))
    with refused("subset was not stored", "functions="):
        pickled(fit).margins()
    given = {"subset": subset, "TYPED": TYPED, "odd": odd}
    for data in (frame, DATA):
        again = saved(fit, tmp_path, data=data, functions=given)
        assert_frame_equal(again.margins(), fit.margins())
    assert not names_in(contents(again, tmp_path)[0])
    with refused("not the data of the fit"):
        saved(fit, tmp_path, data=frame, functions={"subset": "x > 0"})


@pytest.mark.parametrize("change", ["rewritten", "removed"])
def test_a_fit_whose_files_have_changed_is_stored_without_its_rows(change, parquet, tmp_path):
    fit = mn.multinom("y ~ x", dd.read_parquet(parquet), subset="name != 'patient-3'")
    if change == "removed":
        parquet.unlink()
    else:
        DATA.drop(columns="band").assign(x=np.cos(DATA.x)).to_parquet(parquet)
    for store in (lambda: saved(fit, tmp_path), lambda: pickled(fit)):
        with pytest.warns(mn.MultinomialWarning, match="without a record of its rows"):
            stored = store()
        assert str(stored.summary()) == str(fit.summary())
        assert_frame_equal(stored.predict_interval(NEW), fit.predict_interval(NEW))
        with refused("could not be read when it was stored"):
            stored.with_data(DATA)
    with quietly():
        assert not any(map(names_in, contents(fit, tmp_path)))


def test_a_pickle_does_not_rely_on_what_dask_has_cached(parquet):
    fit = mn.multinom("y ~ x", dd.read_parquet(parquet))
    content, expected = pickle.dumps(fit), fit.margins()
    del fit
    gc.collect()  # or else Dask would reuse the live frame
    from_other_dask = content.replace(b"\x04plan", b"\x04plax")  # a key that old versions lack
    assert_frame_equal(pickle.loads(from_other_dask).margins(), expected)


def test_a_dask_frame_that_cannot_be_unpickled_gets_a_clear_error(parquet):
    content = pickle.dumps(mn.multinom("y ~ x", dd.read_parquet(parquet)))
    from_other_dask = content.replace(b"ReadParquet", b"ReadParquex")
    with refused("Dask frame can't be opened", "data="):
        pickle.loads(from_other_dask).margins()


@pytest.mark.parametrize("term", ["I(g == 'b')", "I(g %in% c('a', 'b'))"])
def test_a_few_labels_are_kept_so_that_a_mistyped_one_is_refused(term, tmp_path):
    fit = mn.multinom(f"y ~ {term}", DATA)
    for stored in (fit, saved(fit, tmp_path), pickled(fit)):
        with refused("'B'"):
            stored.predict({"g": ["B"]})
