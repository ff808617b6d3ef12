"""Every kind of variance survives storage, with no rows or cluster labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from storage.common import DATA, NEW, contents, pickled, saved

import multinomial as mn
from support import quietly, refused

_generator = np.random.default_rng(1)
SURVEY = DATA.assign(
    region="region-" + (DATA.site // 6).astype(str),  # the last has one clinic
    population=40 + DATA.site // 6,
    **{f"rep{at}": DATA.w * _generator.uniform(0.5, 1.5, len(DATA)) for at in range(12)},
)
COPIES = [
    SURVEY.assign(z=SURVEY.z.fillna(pd.Series(_generator.uniform(1, 5, len(DATA)))))
    for _ in range(3)
]
LONG = pd.concat([each.assign(copy=at) for at, each in enumerate([SURVEY, *COPIES])])
DESIGN = {"cluster": "clinic", "strata": "region", "sampling_weights": "w"}
REPLICATES = {"sampling_weights": "w", "replicate_weights": r"rep\d+"}
WIDE = "y ~ (x + z) * g * h"
FITS = {
    "CR2": (SURVEY, {"cluster": "clinic", "cov_type": "CR2"}),
    "CR2, wide": (SURVEY, {"cluster": "clinic", "cov_type": "CR2", "formula": WIDE}),
    "CR3": (SURVEY, {"cluster": "clinic", "cov_type": "CR3"}),
    "fpc": (SURVEY, DESIGN | {"fpc": "population", "lone_cluster": "adjust"}),
    "one fpc": (SURVEY, DESIGN | {"fpc": 50, "lone_cluster": "average", "subset": "x > -1"}),
    "Fay": (SURVEY, REPLICATES | {"replicate_type": "Fay", "replicate_rho": 0.5}),
    "JK1": (SURVEY, REPLICATES | {"replicate_type": "JK1", "subset": "x > -1"}),
    "bootstrap": (SURVEY, {"cov_type": "bootstrap", "replications": 20}),
    "cluster bootstrap": (
        SURVEY,
        {"cov_type": "bootstrap", "replications": 20, "cluster": "clinic"},
    ),
    "cluster jackknife": (SURVEY, {"cov_type": "jackknife", "cluster": "clinic"}),
    "jackknife": (SURVEY[:90], {"cov_type": "jackknife"}),
    "imputations": (COPIES, {"subset": "x > -1"}),
    "long": (LONG, {"imputations": "copy", "cluster": "clinic"}),
    "imputed survey": (COPIES, DESIGN | {"lone_cluster": "certainty"}),
    "imputed, wide": (COPIES, {"cluster": "clinic", "formula": WIDE}),
    "pool": (COPIES, {"cluster": "clinic", "subset": "x > -1"}),
}
RESULTS = {
    "tidy": lambda fit: fit.tidy(),
    "glance": lambda fit: pd.DataFrame(fit.glance()),
    "anova": lambda fit: fit.anova(test="wald"),
    "intervals": lambda fit: fit.predict_interval(NEW),
    "pairwise": lambda fit: fit.pairwise(),
    "relevel": lambda fit: fit.relevel("B").tidy(),
}
# What a file alone can't repeat, because it would have to show single clusters or rows.
NOT_FROM_THE_FILE = {
    "CR2, wide": ("intervals", "pairwise", "relevel"),
    "imputed, wide": ("intervals", "pairwise", "relevel"),
    "jackknife": ("intervals",),
}


def fitted(name):
    data, options = FITS[name]
    options = {"formula": "y ~ x + z + g"} | options
    if name == "pool":
        return mn.pool([mn.multinom(data=each, **options) for each in data])
    with quietly():
        return mn.multinom(data=data, **options)


def assert_same_results(stored, fit, without=()):
    assert str(stored.summary()) == str(fit.summary())
    assert str(mn.table(stored)) == str(mn.table(fit))
    for what in RESULTS.keys() - without:
        assert_frame_equal(RESULTS[what](stored), RESULTS[what](fit), rtol=1e-9, obj=what)


@pytest.mark.parametrize("name", FITS)
def test_a_variance_survives_storage(name, tmp_path):
    fit, data = fitted(name), FITS[name][0]
    in_json, in_pickle = contents(fit, tmp_path)
    for label in (b"patient-", b"clinic-", b"region-"):
        assert label not in in_json + in_pickle
    assert not any(repr(value).encode() in in_json for value in [*SURVEY.x, *SURVEY.rep0])
    bare = saved(saved(fit, tmp_path), tmp_path)
    with quietly():
        assert_same_results(bare, fit, without=NOT_FROM_THE_FILE.get(name, ()))
        with_rows = [pickled(fit), pickled(fit).with_data(data)]
        if name != "jackknife":
            with_rows += [saved(fit, tmp_path, data=data), pickled(bare).with_data(data)]
        for stored in with_rows:
            assert_same_results(stored, fit)
            assert_frame_equal(stored.margins(), fit.margins(), rtol=1e-9)
            assert_frame_equal(stored.update(". ~ x").tidy(), fit.update(". ~ x").tidy())


def test_cr2_with_many_coefficients_says_what_needs_the_rows(tmp_path):
    with refused("CR2 and over 30 coefficients", "data="):
        saved(fitted("CR2, wide"), tmp_path).predict_interval(NEW)


def test_a_saved_jackknife_of_rows_uses_its_covariance_until_it_is_refitted(tmp_path):
    data = SURVEY[:90]
    fit = mn.multinom("h ~ x", data, cov_type="jackknife")
    loaded = saved(fit, tmp_path, data=data)
    x, p = np.column_stack([np.ones(len(NEW)), NEW.x]), fit.predict(NEW).v
    by_delta_method = p * (1 - p) * np.sqrt(np.diag(x @ fit.cov_params().to_numpy() @ x.T))
    assert_allclose(loaded.predict_interval(NEW).std_error[1::2], by_delta_method)
    assert_frame_equal(loaded.update().predict_interval(NEW), fit.predict_interval(NEW))


def test_pooled_pickles_remember_the_rows_that_they_left_out():
    fits = [mn.multinom("y ~ x + z", each, subset="x > -1") for each in COPIES]
    pooled, change = mn.pool(map(pickled, fits)), ". ~ scale(x)"
    with refused("all the rows", "data="):
        pooled.update(change)
    expected = mn.pool(fits).update(change).tidy()
    assert_frame_equal(pooled.update(change, data=COPIES).tidy(), expected)
