"""Every kind of fit and variance that release 0.2.0 stored opens, with the results that it gave."""

import gzip
import json
import zipfile

import pytest
from numpy.testing import assert_allclose
from storage.common import asked_today, keeps_summary, with_logit_intervals
from storage.release_0_2_0.write_0_2_0 import FITS, FOLDER, data, figures, routes
from storage.release_0_2_0.write_others import OBJECTS, shown

import multinomial as mn
from support import quietly

EXPECTED = json.loads(gzip.decompress((FOLDER / "expected.json.gz").read_bytes()))


@pytest.mark.parametrize("name", FITS)
def test_a_stored_object_gives_its_results(name, tmp_path):
    names = data()
    with zipfile.ZipFile(FOLDER / "stored.zip") as archive, quietly():
        for route, it in routes(archive, name, names, tmp_path).items():
            assert EXPECTED[name][route] or (name, route) == ("unfitted", "alone")
            for question, columns in EXPECTED[name][route].items():
                # An unfitted model stored no errors, and CR2 was then the default for its clusters.
                asked = asked_today(question).replace("it.fit()", 'it.fit(cov_type="CR2")')
                found = figures(eval(asked, names | {"it": it}))
                if question == "it.margins()" and "conf_low" in columns:
                    columns = with_logit_intervals(columns)
                # 0.2.0 took derivatives in the variances by differences, and its searches for them
                # stopped within about 1e-4.
                tolerance = 1e-4 if "(1 | id)" in FITS[name] else 1e-6
                for column, values in columns.items():
                    where = f"{route}: {question}: {column}"
                    assert_allclose(
                        found[column], values, tolerance, tolerance / 100, err_msg=where
                    )


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("name", OBJECTS)
def test_any_other_pickle_shows_what_it_did(name, tmp_path):
    with zipfile.ZipFile(FOLDER / "others.zip") as archive:
        it = mn.load(archive.extract(f"{name}.pkl", tmp_path), allow_pickle=True)
        found, stored = shown(name, it), archive.read(f"{name}.txt").decode()
        assert (
            keeps_summary(found, stored) if name in ("summary", "separation") else found == stored
        )
