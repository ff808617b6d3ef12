import pickle
import warnings

import numpy as np
import pytest

import multinomial as mn
from multinomial.effects.ranges import fitted_ranges
from support import simulate

DATA = simulate().assign(albumin=np.linspace(1.96, 4.64, 300))


def warnings_of(predict, data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        predict(data)
    return [str(each.message) for each in caught]


def test_one_warning_names_each_far_column_also_after_storage(tmp_path):
    fit = mn.multinom("y ~ ns(albumin, 2) + x + g", DATA)
    fit.save(tmp_path / "fit.json")
    new = DATA[:3].assign(albumin=[35, 20, np.nan], x=[0, -99, 0])
    for each in (fit, mn.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        for predict in (each.predict, each.predict_interval):
            (text,) = warnings_of(predict, new)
            assert "albumin reaches 35 (fitted within 1 to 5; 2 rows) and x reaches -99" in text


def test_far_is_over_three_widths_beyond_the_fitted_rows():
    data = DATA.assign(albumin=DATA.albumin.mask(DATA.index == 100, 500))
    fit = mn.multinom("y ~ albumin", data, subset="albumin < 100")
    found = [len(warnings_of(fit.predict, {"albumin": [x]})) for x in (-11.1, -11, 17, 17.1)]
    assert found == [1, 0, 0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_ranges_hold_the_rows_show_none_and_pass_held_out_ones(seed):
    data = simulate(seed=seed)
    data = data.assign(z=data.z * 10.0 ** (seed - 2), income=np.exp(3 * data.x))
    train, test = data[:100], data[100:]
    fit = mn.multinom("y ~ z + log(income) + factor(w)", train)
    ranges = fitted_ranges(fit._analysis)
    assert list(ranges) == ["z", "log(income)"]
    assert ranges["z"][0] < train.z.min() and train.z.max() < ranges["z"][1]
    assert warnings_of(fit.predict, test) == []
