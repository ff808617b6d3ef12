"""The conditional logit's test of IIA, against its definition and the multinomial logit's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import multinomial as mn
from support import load, quietly, simulate, with_empty_cell

TRIPS = load("travel")


def long(data):
    rows = data.reset_index().merge(pd.DataFrame({"option": list("ABC")}), how="cross")
    return rows.assign(chosen=rows.y == rows.option)


@pytest.mark.parametrize("test", ["score", "suest"])
@pytest.mark.parametrize(
    ("copies", "options"),
    [
        ([simulate()], {}),
        ([simulate()], {"weights": "w"}),
        ([simulate()], {"cluster": "site"}),
        ([simulate()], {"sampling_weights": "w"}),
        ([simulate().assign(x=lambda d, m=m: d.x + np.sin(m * d.index) / 9) for m in (1, 2)], {}),
        ([with_empty_cell()], {}),
    ],
)
def test_with_only_the_cases_variables_it_is_the_multinomial_logits(copies, options, test):
    wide, rows = (each if len(each) > 1 else each[0] for each in (copies, list(map(long, copies))))
    with quietly():
        fit = mn.choice("chosen ~ 1 | x + g", rows, case="index", alternative="option", **options)
        expected = mn.multinom("y ~ x + g", wide, **options).iia_test(test)
    assert_frame_equal(fit.iia_test(test), expected, rtol=1e-4)


def test_it_is_the_score_test_of_mcfaddens_added_variables():
    """They are the columns less their mean over the kept alternatives, and 0 for the other."""
    data = TRIPS[(TRIPS.chosen == 1) | (TRIPS.index % 7 > 0)]
    fit = mn.choice("chosen ~ cost + wait", data, case="trip", alternative="mode")
    p, found = (
        fit.predict().stack()[list(zip(data.trip, data["mode"], strict=True))].to_numpy(),
        fit.iia_test(),
    )
    x = data[["cost", "wait"]].join(pd.get_dummies(data["mode"])).astype(float)

    def centred(columns, weights):
        sums = (
            columns.mul(weights, axis=0).assign(total=weights).groupby(data.trip).transform("sum")
        )
        return (columns - sums[list(columns)].div(sums.total, axis=0)).fillna(0)

    for mode, statistic, df in found[["outcome", "statistic", "df"]].to_numpy():
        kept = (data["mode"] != mode).to_numpy()
        z = np.hstack([centred(x, p), centred(x, p * kept).mul(kept, axis=0)])
        score = z.T @ (data.chosen - p)
        assert_allclose(statistic, score @ np.linalg.pinv(z.T * p @ z, 1e-11) @ score, 1e-6)
        assert df == 4 and "status" not in found
