import pytest

import multinomial as mn
from multinomial.cli import main
from support import simulate

DATA = simulate()[["y", "x", "g", "w"]].round(4).replace({"a": "None", "b": "café"})
EXPECTED = f"{mn.multinom('y ~ .', DATA, weights='w', baseline='B').summary()}\n"


def run(path, *options):
    return main(["y ~ .", str(path), "--weights", "w", "--baseline", "B", *options])


@pytest.mark.parametrize(
    ("name", "write", "options"),
    [
        ("d.csv", lambda p: DATA.to_csv(p, index=False), []),
        (
            "d.csv",
            lambda p: p.write_text(
                DATA.to_csv(index=False, lineterminator="\n").replace("\n", ",,\n"),
                "utf-8-sig",
                newline="\r\n",
            ),
            [],
        ),
        (
            "d.csv",
            lambda p: DATA.to_csv(p, index=False, sep=";", decimal=","),
            ["--sep", ";", "--decimal", ","],
        ),
        (
            "d.csv",
            lambda p: DATA.to_csv(p, index=False, encoding="cp1252"),
            ["--encoding", "cp1252"],
        ),
        ("d.tsv", lambda p: DATA.to_csv(p, index=False, sep="\t"), []),
        ("d.xlsx", lambda p: DATA.to_excel(p, index=False, startrow=2), ["--skiprows", "2"]),
        ("d.csv", lambda p: p.write_text(DATA.to_csv(index=False).replace(",", ", "), "utf-8"), []),
        ("d.xlsx", lambda p: DATA.to_excel(p, index=False, sheet_name="Data"), ["--sheet", "Data"]),
        ("d.parquet", DATA.to_parquet, []),
        ("d.dta", lambda p: DATA.to_stata(p, write_index=False, version=118), []),
    ],
)
def test_each_format_gives_the_same_fit(name, write, options, tmp_path, capsys):
    write(tmp_path / name)
    assert run(tmp_path / name, *options) == 0
    assert capsys.readouterr().out == EXPECTED


@pytest.mark.parametrize(
    ("name", "write", "words"),
    [
        ("d.csv", lambda p: DATA.to_csv(p, index=False, sep=";"), "--sep"),
        ("d.csv", lambda p: DATA.to_csv(p, index=False, encoding="cp1252"), "--encoding"),
        ("d.csv", lambda p: DATA.to_csv(p, index=False, decimal=","), "decimal mark"),
        ("d.csv", DATA.to_csv, "has no name"),
        (
            "d.csv",
            lambda p: DATA[["y", "x", "x", "w"]].to_csv(p, index=False),
            "2 columns named 'x'",
        ),
        (
            "d.csv",
            lambda p: p.write_text("A title\n" + DATA[["y", "w"]].to_csv(index=False)),
            "--skiprows",
        ),
        ("d.csv", lambda p: p.write_text(""), "Can't read"),
        ("d.xlsx", lambda p: p.write_text("not a workbook"), "Can't read"),
        (
            "d.csv",
            lambda p: p.write_text(DATA.to_csv(index=False) + "Total,1,,9", "utf-8"),
            "'Total'",
        ),
        (
            "d.dta",
            lambda p: DATA.assign(n=DATA.index % 50).to_stata(
                p, write_index=False, version=118, value_labels={"n": {49: "more"}}
            ),
            "mixes numbers",
        ),
        ("d.sav", lambda p: p.write_text(""), "must end in"),
        ("d.csv", lambda p: None, "no file"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(name, write, words, tmp_path, capsys):
    write(tmp_path / name)
    assert run(tmp_path / name) == 2
    captured = capsys.readouterr()
    assert words in captured.err and not captured.out


def test_bundled_data_and_rs_printout(capsys):
    assert main(["Species ~ .", "iris", "--method", "nnet", "--style", "r"]) == 0
    assert "versicolor    18.69037    -5.458424" in capsys.readouterr().out
