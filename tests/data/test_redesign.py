"""`update` with another subset or design, against fresh fits."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import multinomial as mn
from support import refused, simulate

pytestmark = pytest.mark.filterwarnings("ignore::multinomial.MultinomialWarning")
FULL = simulate().assign(stratum=lambda d: d.site % 3, population=100)
FULL = FULL.assign(**{f"r{at}": FULL.w * (FULL.site % 8 != at) * 8 / 7 for at in range(8)})
DATA = FULL.assign(x=FULL.x.mask(FULL.index % 17 == 0))
OFFERS = FULL.reset_index().merge(pd.DataFrame({"option": list("ABC")}), how="cross")
OFFERS = OFFERS.assign(y=OFFERS.y == OFFERS.option, x=np.sin(OFFERS.index))
MODELS = {
    "multinomial": (mn.multinom, DATA, {}),
    "ordinal": (mn.ordinal, DATA.assign(y=pd.Categorical(DATA.y, ordered=True)), {}),
    "choice": (mn.choice, OFFERS, {"case": "index", "alternative": "option"}),
    "imputed": (mn.multinom, [DATA.fillna({"x": each}) for each in (-1, 1)], {}),
    "dask": (mn.multinom, dd.from_pandas(DATA, 2), {}),
}
SURVEY = {"sampling_weights": "w", "cluster": "site", "strata": "stratum"}
REPLICATES = {"sampling_weights": "w", "replicate_weights": r"r\d", "replicate_type": "JK1"}
CHANGES = [
    ({"subset": "z > 2"}, {"subset": None}),
    ({"subset": "z > 2"}, SURVEY),
    (SURVEY, {"cluster": None}),
    (SURVEY | {"subset": "z > 2"}, {"fpc": "population"}),
    (SURVEY | {"fpc": "population", "subset": "z > 2"}, {"subset": "stratum > 0"}),
    (REPLICATES, {"subset": "z > 2"}),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("before", "change"), CHANGES, ids=range(len(CHANGES)))
def test_against_a_fresh_fit(model, before, change, tmp_path):
    function, data, own = MODELS[model]
    fit, fresh = (function("y ~ x", data, **own | each) for each in (before, before | change))
    found = [fit.update(**change)]
    if model != "dask":
        fit.save(path := tmp_path / "fit.json")
        found.append(mn.load(path, data).update(**change))
        found.append(pickle.loads(pickle.dumps(fit)).update(data=data, **change))
    for each in found:
        assert_frame_equal(each.tidy(), fresh.tidy(), rtol=1e-6)
        assert str(each.summary()) == str(fresh.summary())


def test_an_error_that_no_longer_suits_gives_way_to_the_default():
    fit = mn.multinom("y ~ x", DATA, cov_type="HC1").update(cluster="site")
    assert (fit.cov_type, fit.update(cluster=None).cov_type) == ("BRL", "nonrobust")


def test_a_subset_keeps_the_knots_and_the_baseline():
    fit = mn.multinom("y ~ scale(z)", FULL, baseline="B").update(subset="z > 2")
    scaled = FULL.assign(z=(FULL.z - FULL.z.mean()) / FULL.z.std())[FULL.z > 2]
    assert fit.params.to_numpy() == pytest.approx(mn.multinom("y ~ z", scaled, baseline="B").params)


def test_a_pickle_lacks_the_rows_that_were_left_out():
    fit = mn.multinom("y ~ x", DATA, subset="z > 2", weights=DATA.w.to_numpy())
    stored = pickle.loads(pickle.dumps(fit))
    with refused("all the rows", "data="):
        stored.update(subset=None)
    with refused("needs weights for all the rows"):
        stored.update(data=DATA, subset=None)
