"""Files of format version 1 open, with the results that they gave when they were written."""

import json
import pickle

import pytest
from numpy.testing import assert_allclose
from storage.format_1.write_format_1 import FITS, FOLDER, results

import multinomial as mn

EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", FITS)
def test_a_frozen_file_gives_its_results(name):
    data, unpickled = FITS[name][1], pickle.loads((FOLDER / f"{name}.pkl").read_bytes())
    alone = mn.load(FOLDER / f"{name}.json")
    for what in ("tidy", "anova", "intervals"):
        assert_allclose(results(alone)[what](), EXPECTED[name][what], rtol=1e-9)
    for fit in (unpickled, unpickled.with_data(data), alone.with_data(data)):
        for what, result in results(fit).items():
            assert_allclose(result(), EXPECTED[name][what], rtol=1e-9)
