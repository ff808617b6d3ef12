"""Reading the formats that store types and labels. The deviances are R's."""

import struct
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import multinomial as mn

FILES = Path(__file__).parent / "files"


@pytest.mark.parametrize(
    ("name", "formula", "deviance"),
    [
        ("rows.csv", "y ~ x + g", 210.591),
        ("rows.sav", "y ~ x + g", 210.591),
        ("rows.sas7bdat", "y ~ x + g", 210.591),
        ("rows.rds", "y ~ x + g", 210.591),
        ("end_labels.dta", "y ~ trust", 223.3483),
        ("repeated_labels.dta", "y ~ x", 218.3076),
    ],
)
def test_each_format_gives_rs_deviance(name, formula, deviance):
    fit = mn.multinom(formula, mn.read(FILES / name))
    assert fit.nobs == 120 and -2 * fit.llf == pytest.approx(deviance, abs=5e-4)


def test_sas_transport(tmp_path):
    frame = pd.DataFrame({"x": [0.0, 1.5, -2.0], "g": ["a", "b", "c"]})
    pyreadstat.write_xport(frame, str(tmp_path / "d.xpt"), column_labels=["Dose", None])
    found = mn.read(tmp_path / "d.xpt")
    assert found.to_dict("list") == frame.to_dict("list")
    assert found.attrs["labels"] == {"x": "Dose"}


def test_stata_labels(tmp_path):
    frame = pd.DataFrame({"x": [0, 5, 10, 5], "g": [3, 1, np.nan, 4], "r": [1, 2, 3, 1]})
    labels = {
        "x": {0: "none", 10: "all"},
        "g": {4: "always", 1: "never", 2: "rarely", 3: "often"},
        "r": {1: "other", 2: "city", 3: "other"},
    }
    path = tmp_path / "d.dta"
    frame.to_stata(path, write_index=False, value_labels=labels, variable_labels={"x": "Trust"})
    found = mn.read(path)
    assert found.x.tolist() == [0, 5, 10, 5]
    assert found.g.cat.categories.tolist() == ["never", "rarely", "often", "always"]
    assert found.g.cat.codes.tolist() == [2, 0, -1, 3]
    assert found.r.tolist() == ["other (1)", "city", "other (3)", "other (1)"]
    assert found.attrs["labels"] == {"x": "Trust"}


def test_spss_missing_codes_are_missing_if_declared_and_noticed_if_not(tmp_path):
    frame = pd.DataFrame({"g": [2.0, 9, 1], "age": [30.0, 98, 40], "hours": [5.0, 99, 7]})
    pyreadstat.write_sav(
        frame,
        str(tmp_path / "d.sav"),
        variable_value_labels={"g": {1: "yes", 2: "no", 9: "refused"}, "hours": {99: "refused"}},
        missing_ranges={"g": [9], "age": [{"lo": 97, "hi": 99}]},
    )
    with pytest.warns(mn.MultinomialWarning, match="'hours'.*99.*'refused'"):
        found = mn.read(tmp_path / "d.sav")
    assert found.g.cat.categories.tolist() == ["yes", "no"]
    assert found.g.cat.codes.tolist() == [1, -1, 0]
    assert found.age.isna().tolist() == [False, True, False]


def test_a_labelled_code_off_the_scale_is_no_amount(tmp_path):
    frame = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1, 88, 88], "y": list("aababbab")})
    frame.to_stata(tmp_path / "d.dta", value_labels={"x": {0: "none", 88: "refused"}})
    with pytest.warns(mn.MultinomialWarning, match="including 88"):
        found = mn.read(tmp_path / "d.dta")
    for formula in ("y ~ x", "y ~ scale(x)"):
        with pytest.raises(mn.MultinomialError, match="including 88"):
            mn.multinom(formula, found)
    slope = mn.multinom("y ~ x", found, subset="x < 88").params.loc["x"].item()
    assert slope == pytest.approx(np.log(4))
    assert {mn.multinom(f"y ~ {f}(x)", found).nobs for f in ("factor", "as.numeric")} == {8}


def test_a_code_with_no_label_among_categories_is_a_category(tmp_path):
    labels = {"x": {1: "north", 2: "east", 4: "west"}}
    pd.DataFrame({"x": [4, 3, 2, 1]}).to_stata(tmp_path / "d.dta", value_labels=labels)
    assert mn.read(tmp_path / "d.dta").x.cat.categories.tolist() == ["north", "east", "3", "west"]


def test_statas_small_types_neither_overflow_nor_pass_for_exact(tmp_path):
    ids = np.array([20200001, np.nan, 20200002], np.float32)
    pd.DataFrame({"age": np.array([30, 90, 41], np.int8), "id": ids}).to_stata(tmp_path / "d.dta")
    found = mn.read(tmp_path / "d.dta")
    assert (found.age**2).tolist() == [900, 8100, 1681]
    assert found.id.dtype == np.float32  # which is refused as codes


def test_rs_column_types():
    with pytest.warns(mn.MultinomialWarning, match="'nested'.*not a plain vector"):
        found = mn.read(FILES / "types.rds")  # from types.R
    assert found.f.cat.categories.tolist() == ["lo", "mid", "hi"]
    assert found.f.cat.codes.tolist() == [2, -1, 0]
    assert found.i.dropna().tolist() == [1, 3] and found.l.dropna().tolist() == [True, False]
    assert found.s.dropna().tolist() == ["é", "NA"] and found.n.tolist() == [1, 2, 3]
    assert found.id.dropna().tolist() == [110105199001010001, -5]
    assert found.day.dropna().tolist() == [pd.Timestamp("2020-01-31"), pd.Timestamp("2020-02-01")]
    assert found.vote.cat.categories.tolist() == ["yes", "no"]
    assert found.vote.cat.codes.tolist() == [1, -1, 0]
    assert found.attrs["labels"] == {"vote": "Voted"}


def test_parquet_from_pandas(tmp_path):
    frame = pd.DataFrame(
        {
            "dose": pd.Categorical([10, None, 2]),
            "g": pd.Categorical(["b", "a", "a"], categories=["b", "a"]),
            "x": [0.1, np.nan, 2.0],
        }
    )
    frame.set_index("x").to_parquet(tmp_path / "d.parquet")
    found = mn.read(tmp_path / "d.parquet")
    pd.testing.assert_frame_equal(found[list(frame)], frame)


def test_parquet_from_polars(tmp_path):
    pl.DataFrame(
        {
            "c": pl.Series(["z", "a"], dtype=pl.Categorical),
            "e": pl.Series(["z", "a"], dtype=pl.Enum(["z", "a"])),
            "id": [110105199001010001, None],
        }
    ).write_parquet(tmp_path / "d.parquet")
    found = mn.read(tmp_path / "d.parquet")
    assert found.c.dtype != "category" and found.c.tolist() == ["z", "a"]
    assert found.e.cat.categories.tolist() == ["z", "a"]
    assert found.id.dropna().tolist() == [110105199001010001]


@pytest.mark.parametrize("partition", [None, ["year"]])
def test_a_folder_of_parquet_files(partition, tmp_path):
    frame = pd.DataFrame({"n": [1, None, 3], "year": [2001, 2001, 2002]})
    if partition:
        frame.to_parquet(tmp_path, partition_cols=partition)
    else:
        pl.DataFrame({"n": [1, None], "year": [2001, 2001]}).write_parquet(tmp_path / "0.parquet")
        pl.DataFrame({"n": [3], "year": [2002]}).write_parquet(tmp_path / "1.parquet")
    pd.testing.assert_frame_equal(mn.read(tmp_path), frame)


def test_an_r_workspace():
    with pytest.raises(mn.MultinomialError, match="'codes' and 'other'.*sheet="):
        mn.read(FILES / "workspace.RData")
    found = mn.read(FILES / "workspace.RData", sheet="codes")  # from workspace.R
    assert found.site.fillna("?").tolist() == ["1", "?", "100000"]
    assert found.dose.fillna("?").tolist() == ["0.3", "?", "1e+05"]
    assert found.n.dtype == float and found.noon.dt.hour.tolist() == [12] * 3


def test_spss_declares_its_weights(tmp_path):
    # The text takes two records, so the counts have the fifth.
    frame = pd.DataFrame({"note": "twelve bytes", "y": [1, 2, 3] * 2, "g": [0] * 3 + [1] * 3})
    frame = frame.assign(count=[50, 30, 20, 10, 30, 60], last=0)
    path = tmp_path / "d.sav"
    pyreadstat.write_sav(frame, str(path), column_labels={"y": "Class"}, missing_ranges={"g": [9]})
    assert "weights" not in mn.read(path).attrs
    path.write_bytes(path.read_bytes()[:76] + struct.pack("i", 5) + path.read_bytes()[80:])
    with pytest.warns(mn.MultinomialWarning, match="weighted by 'count'"):
        found = mn.read(path)
    assert found.attrs["weights"] == "count"
    slopes = mn.multinom("y ~ g", found, weights="count").params.loc["g"]
    assert slopes.tolist() == pytest.approx(np.log([5, 15]))


def test_a_portable_spss_file(tmp_path):
    frame, path = pd.DataFrame({"G": ["a", "b"], "WT": [2.0, 3.0]}), tmp_path / "d.por"
    pyreadstat.write_por(frame, str(path))
    assert mn.read(path).to_dict("list") == frame.to_dict("list")
    assert "weights" not in mn.read(path).attrs
    text = "".join(path.read_text("latin-1").splitlines()).replace("/71/1/G", "/62/WT71/1/G")
    lines = (text[at : at + 80].ljust(80, "Z") for at in range(0, len(text), 80))
    path.write_text("\n".join(lines), "latin-1")
    with pytest.warns(mn.MultinomialWarning, match="weighted by 'WT'"):
        assert mn.read(path).attrs["weights"] == "WT"


def test_a_date_that_is_none_spoils_only_its_column(tmp_path):
    noon = (pd.Timestamp("2020-01-31").toordinal() - 577_735.5) * 86_400 + 86_400  # from 1582-10-14
    frame = pd.DataFrame({"days": [5, None], "asked": [noon, 99], "far": [noon, 6.3e12]})
    pyreadstat.write_sav(
        frame,
        str(tmp_path / "d.sav"),
        variable_format={"asked": "DATETIME20", "far": "DATE11"},
        missing_ranges={"asked": [99]},
        variable_value_labels={"asked": {99: "unknown"}},
    )
    with pytest.warns(mn.MultinomialWarning, match="'far'.*row 2"):
        found = mn.read(tmp_path / "d.sav")
    assert found.asked.tolist() == [pd.Timestamp("2020-01-31 12:00"), pd.NaT]
    assert found.days.dtype == float


def test_dates_and_years_follow_their_formats(tmp_path):
    times = pd.to_datetime(["2001-03-04 05:06:07", None])
    frame = pd.DataFrame({"yr": times, "day": times.normalize(), "time": times})
    frame.to_stata(tmp_path / "d.dta", convert_dates={"yr": "ty", "day": "td", "time": "tc"})
    found = mn.read(tmp_path / "d.dta")
    assert found.yr.dropna().tolist() == [2001]
    pyreadstat.write_xport(frame.assign(day=frame.day.dt.date), str(tmp_path / "d.xpt"))
    for each in (found, mn.read(tmp_path / "d.xpt")):
        assert each.day.tolist() == frame.day.tolist() and each.time.tolist() == list(times)


@pytest.mark.parametrize(("text", "encoding"), [("农业户", "gbk"), ("Don’t!", None)])
def test_old_stata_files_take_an_encoding(text, encoding, tmp_path):
    path = tmp_path / "d.dta"
    frame = pd.DataFrame({"y": [0], "s": ["QQQQQQ"]})
    frame.to_stata(path, version=117, value_labels={"y": {0: "QQQQQQ"}})
    path.write_bytes(path.read_bytes().replace(b"QQQQQQ", text.encode(encoding or "cp1252")))
    found = mn.read(path, encoding=encoding)
    assert found.y.tolist() == found.s.tolist() == [text]
