"""Files of format version 1 open, with the results that they gave when they were written."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from storage.common import with_logit_intervals
from storage.format_1.write_format_1 import FIGURES, FITS, FOLDER, results

import multinomial as mn

EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", FITS)
def test_a_frozen_file_gives_its_results(name):
    data, unpickled = FITS[name][1], pickle.loads((FOLDER / f"{name}.pkl").read_bytes())
    alone = mn.load(FOLDER / f"{name}.json")
    fits = unpickled, unpickled.with_data(data), alone.with_data(data)
    for fit in (alone, *fits):
        for what in ("tidy", "anova", "intervals"):
            assert_allclose(results(fit)[what](), EXPECTED[name][what], rtol=1e-9)
    stored = dict(zip(FIGURES, np.transpose(EXPECTED[name]["margins"]), strict=True))
    expected = with_logit_intervals(
        stored | {"conf_high": 2 * stored["estimate"] - stored["conf_low"]}
    )
    for fit in fits:
        found = fit.margins(predictors="fixed")
        for column in FIGURES:
            assert_allclose(found[column], expected[column], rtol=1e-9)
