"""Pickles that release 0.1.0 wrote open whole, with the figures that it gave."""

import json
import pickle
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from storage.common import asked_today, keeps_summary, with_logit_intervals
from storage.pickles_0_1_0 import write
from storage.pickles_0_1_0.other_forms.write_other_forms import DATA

import multinomial as mn
from multinomial.storage.migrations import release_0_1_0
from multinomial.storage.migrations.release_0_1_0 import is_native
from support import quietly, refused

FOLDER = Path(__file__).parent / "pickles_0_1_0"
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))["pickles"]
# Results that CHANGELOG.md lists as changed, by pickle.
CHANGED = {
    "separated_.*": r"\.params",
    "separated_class": r"\.margin(s|al_effects)\(\)",
    "survey": r"anova|margin|interval|text\(\)",
    "clusters|pandas3_text": r"cov_type|text\(\)",
    "sklearn": "get_params",
    "arrays": "summary",
    "firth|scale_poly|.*splines|interaction|conversions|function_.*": r"mn\.table",
    "table|table_one": "to_latex",
}


def opened(name):
    if name.startswith("pandas3_") and not write.PANDAS_3:
        pytest.skip("written by pandas 3")
    if "dask" in name:
        pytest.importorskip("dask._collections", reason="holds the graph of a newer Dask")
    # These hold the bytecode of Python 3.11.
    again = name.startswith("function_") and sys.version_info[:2] != (3, 11)
    return mn.load(
        FOLDER / f"{name}.pkl", functions=functions() if again else None, allow_pickle=True
    )


def functions():
    scope = {"data": write.frame()}
    exec(write.USER_CODE.replace("import dask.dataframe as dd", ""), scope)
    return {name: scope[name] for name in ("decades", "band", "from_typical")}


def with_old_columns(found, expected):
    if not isinstance(expected, dict) or "columns" not in expected:
        return found
    frame = pd.DataFrame(found["data"], columns=range(len(found["columns"])), dtype=object)
    kept = [at for at, name in enumerate(found["columns"]) if name in expected["columns"]]
    data = frame[kept].to_numpy().tolist()
    return found | {"columns": [found["columns"][at] for at in kept], "data": data}


def answer(expression, found):
    """Ask for likelihood-ratio tests by name, since a sparse term now gets a score test."""
    if expression == "obj.anova()" and "test" in found.anova():
        expression = 'obj.anova("lr")'
    return write.result(asked_today(expression), found)


def figures_of(table):
    """Return the numbers and marks in a table's cells."""
    body = table.rpartition("--\n")[0]
    return re.findall(r"<?\d+\.\d{2,}\S*|Reference|Not estimable.", body)


@pytest.mark.parametrize("name", EXPECTED)
def test_results_are_those_that_were_stored(name):
    changed = "|".join(what for which, what in CHANGED.items() if re.fullmatch(which, name))
    with quietly():
        found = opened(name)
        for expression, expected in EXPECTED[name]["results"].items():
            if not changed or not re.search(changed, expression):
                if expression == "obj.margins()" and "conf_low" in expected.get("columns", ()):
                    expected = write.plain(
                        pd.DataFrame(with_logit_intervals(pd.DataFrame(**expected)))
                    )
                result = with_old_columns(answer(expression, found), expected)
                if isinstance(expected, str) and re.search(
                    "summary|^separation", name + expression
                ):
                    assert keeps_summary(result, expected), (expression, result, expected)
                    continue
                if expression == "mn.table(obj).to_text()":  # its notes and labels are reworded
                    result, expected = figures_of(result), figures_of(expected)
                elif isinstance(expected, str):  # notes wrap at other places
                    result, expected = result.split(), expected.split()
                assert write.same(result, expected), (expression, result, expected)


@pytest.mark.parametrize(
    "name", [name for name, own in EXPECTED.items() if own["kind"] in ("fit", "set")]
)
def test_an_old_fit_can_be_stored_again_without_its_other_columns(name, tmp_path):
    with quietly():
        fit = opened(name)
        fit.save(tmp_path / "fit.json")
        content = pickle.dumps(fit)
        for again in (mn.load(tmp_path / "fit.json"), pickle.loads(content)):
            assert str(again.summary()) == str(fit.summary())
    assert b"record-00" not in content + (tmp_path / "fit.json").read_bytes()


def test_a_function_that_another_python_compiled_is_asked_for(monkeypatch):
    if sys.version_info[:2] == (3, 11):
        monkeypatch.setattr(release_0_1_0, "is_native", lambda _: False)
    fit = mn.load(FOLDER / "function_by_row.pkl", allow_pickle=True)
    expected = EXPECTED["function_by_row"]["results"]
    assert write.same(write.result("obj.params", fit), expected["obj.params"])
    with refused('functions={"decades"'):
        fit.predict()
    found = write.result("obj.predict(new)", fit.with_data(functions=functions()))
    assert write.same(found, expected["obj.predict(new)"])


def test_this_pythons_own_bytecode_is_known():
    assert all(is_native(each.__code__.co_code) for each in functions().values())


def test_a_pickle_is_opened_only_on_request():
    with refused("allow_pickle=True"):
        mn.load(FOLDER / "newton.pkl")


@pytest.mark.parametrize("name", ["protocol_0.pkl", "plain.joblib", "compressed.joblib"])
def test_other_forms_of_pickle_open(name):
    with quietly():
        fit, classifier = mn.load(FOLDER / "other_forms" / name, allow_pickle=True)
    fresh = mn.multinom("y ~ x + g", DATA.replace({"a ": "a2"}))
    assert_frame_equal(fit.predict(), fresh.predict())
    refitted = type(classifier)(**classifier.get_params()).fit(DATA[["x"]], DATA.y)
    assert classifier.coef_ == pytest.approx(refitted.coef_)


def test_labels_that_differ_only_in_spaces_stay_apart(tmp_path):
    with quietly():
        fit = mn.load(FOLDER / "other_forms/protocol_0.pkl", allow_pickle=True)[0]
    assert_frame_equal(fit.predict(DATA), fit.predict())
    fit.save(tmp_path / "fit.json")
    assert_frame_equal(mn.load(tmp_path / "fit.json", data=DATA).predict(), fit.predict())


def test_a_dask_fit_remembers_the_column_of_its_clusters(tmp_path):
    fit = opened("other_forms/dask_clusters")
    fit.save(tmp_path / "fit.json")
    assert_frame_equal(mn.load(tmp_path / "fit.json", data=DATA).margins(), fit.margins())
