import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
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
        ("d.csv", lambda p: DATA.to_csv(p, index=False, sep=";", decimal=","), []),
        ("d.csv", lambda p: DATA.to_csv(p, index=False, sep=" "), ["--sep", " "]),
        ("d.csv", lambda p: p.write_text("A title\n" + DATA.to_csv(index=False), "utf-8"), []),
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
        ("d.csv", lambda p: DATA.to_csv(p, index=False, sep=":"), "--sep"),
        ("d.csv", lambda p: DATA.to_csv(p, index=False, encoding="cp1252"), "--encoding"),
        ("d.csv", lambda p: DATA.to_csv(p, index=False, decimal=","), "decimal mark"),
        ("d.csv", DATA.to_csv, "has no name"),
        (
            "d.csv",
            lambda p: DATA[["y", "x", "x", "w"]].to_csv(p, index=False),
            "2 columns named 'x'",
        ),
        ("d.csv", lambda p: p.write_text("A title\n1,2\n3,4\n"), "--skiprows"),
        ("d.csv", lambda p: p.write_text(""), "Can't read"),
        ("d.xlsx", lambda p: p.write_text("not a workbook"), "Can't read"),
        (
            "d.csv",
            lambda p: p.write_text(DATA.to_csv(index=False) + "Total,1,,9", "utf-8"),
            "'Total'",
        ),
        ("d.sav", lambda p: p.write_text(""), "Can't read"),
        ("d.rds", lambda p: p.write_text("not from R"), "Can't read"),
        ("d.json", lambda p: p.write_text(""), "must end in"),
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


@pytest.mark.parametrize("cell", ["#DIV/0!", "TRUE", "about 3"])
def test_a_bad_cell_stops_only_a_model_that_uses_it(cell, tmp_path, capsys):
    path = str(tmp_path / "d.csv")
    days = [cell if row == 10 else row % 8 for row in range(len(DATA))]
    DATA.assign(days=days).to_csv(path, index=False)
    assert main(["y ~ x", path]) == 0
    assert not capsys.readouterr().err
    for arguments in (["y ~ days"], ["y ~ ."], ["y ~ log(days + 1)"], ["y ~ x", "--weights=days"]):
        assert main([*arguments, path]) == 2
        assert f"{cell!r} in line 12" in capsys.readouterr().err


def test_codes_stay_apart_and_the_way_out_works(tmp_path, capsys):
    path = str(tmp_path / "d.csv")
    coded = DATA.assign(c=[("01", "1", "001")[row % 3] for row in range(len(DATA))])
    coded.to_csv(path, index=False)
    assert main(["y ~ c", path]) == 2
    assert "factor(c)" in capsys.readouterr().err
    assert main(["y ~ factor(c)", path]) == 0
    assert capsys.readouterr().out == f"{mn.multinom('y ~ factor(c)', coded).summary()}\n"


def test_whole_numbers_with_a_gap_name_the_classes(tmp_path, capsys):
    coded = DATA.assign(y=[None, *(row % 3 for row in range(1, len(DATA)))]).astype({"y": "Int64"})
    coded.astype({"y": float}).to_stata(tmp_path / "d.dta", write_index=False, version=118)
    assert main(["y ~ x", str(tmp_path / "d.dta"), "--baseline", "1"]) == 0
    assert capsys.readouterr().out == f"{mn.multinom('y ~ x', coded, baseline=1).summary()}\n"


def test_a_files_weights_are_used_or_declined(tmp_path, capsys):
    pyreadstat.write_sav(DATA[["w", "y", "x"]], path := str(tmp_path / "d.sav"))
    with open(path, "r+b") as file:
        file.seek(76)
        file.write((1).to_bytes(4, sys.byteorder))  # WEIGHT BY the first variable
    assert main(["y ~ x", path]) == 2
    assert "--no-weights" in capsys.readouterr().err
    for flags, weights in [(["--no-weights"], None), (["--weights", "w"], "w")]:
        assert main(["y ~ x", path, *flags]) == 0
        assert (
            capsys.readouterr().out == f"{mn.multinom('y ~ x', DATA, weights=weights).summary()}\n"
        )


def test_a_column_is_matched_in_another_case_where_only_one_fits(tmp_path, capsys):
    path = str(tmp_path / "d.csv")
    DATA.rename(columns=str.upper).to_csv(path, index=False)
    assert main(["y ~ g", path, "--weights", "w", "--subset", "x > 0"]) == 0
    fit = mn.multinom("y ~ g", DATA, weights="w", subset="x > 0")
    assert capsys.readouterr().out == f"{fit.summary()}\n"
    DATA.rename(columns={"x": "AGE", "w": "Age"}).to_csv(path, index=False)
    assert main(["y ~ age", path]) == 2
    assert "Unknown column 'age'" in capsys.readouterr().err


def test_a_closed_pipe_gives_no_traceback_and_the_table_is_saved(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    table = tmp_path / "t.md"
    command = [sys.executable, "-m", "multinomial", "party ~ age", "election", "--table", table]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr, table.exists()) == (0, b"", True)


def test_text_and_stata_need_no_extra(tmp_path):
    DATA.to_csv(tmp_path / "d.csv", index=False)
    DATA.to_stata(tmp_path / "d.dta", write_index=False, version=118)
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys('openpyxl pyarrow pyreadstat rdata xlrd'.split()))\n"
        "from multinomial.cli import main\n"
        "sys.exit(sum(main(['y ~ x', path]) for path in sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, tmp_path / "d.csv", tmp_path / "d.dta"]
    assert subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--cluster site --cov-type CR3", {"cluster": "site", "cov_type": "CR3"}),
        (
            "--cov-type bootstrap --replications 20 --seed 3",
            {"cov_type": "bootstrap", "replications": 20, "seed": 3},
        ),
        ("--cluster site --fpc size", {"cluster": "site", "fpc": "size"}),
        ("--imputations copy", {"imputations": "copy"}),
        (
            "--sampling-weights w --replicate-weights r[0-9] --replicate-type jk1",
            {"sampling_weights": "w", "replicate_weights": "r[0-9]", "replicate_type": "JK1"},
        ),
    ],
)
def test_kinds_of_standard_error(flags, options, tmp_path, capsys):
    one = simulate(150).round(6).assign(size=60, copy=1)
    one = one.assign(**{f"r{at}": one.w * (one.site % 5 != at) * 1.25 for at in range(5)})
    data = pd.concat([one, one.assign(copy=2, x=one.x.round())])
    data.to_csv(path := tmp_path / "data.csv", index=False)
    main(["y ~ x", str(path), *flags.split(), "--save", str(tmp_path / "fit.json")])
    expected = str(mn.multinom("y ~ x", data, **options).summary())
    assert capsys.readouterr().out.strip() == expected
    assert str(mn.load(tmp_path / "fit.json").summary()) == expected


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        (
            "--baseline bus --available chosen==1|time<900",
            {"baseline": "bus", "available": "chosen==1|time<900"},
        ),
        ("--nests ground=train,bus,car", {"nests": {"ground": ["train", "bus", "car"]}}),
        ("--random wait=-lognormal --draws 64", {"random": {"wait": "-lognormal"}, "draws": 64}),
    ],
)
def test_choice_models(typed, options, capsys, tmp_path):
    formula, trips = "chosen ~ cost + wait | income", mn.datasets.load("travel")
    given = [formula, "travel", "--case", "trip", "--alternative", "mode", *typed.split()]
    assert (
        main([*given, "--table", str(tmp_path / "t.md"), "--save", str(tmp_path / "f.json")]) == 0
    )
    fit = mn.choice(formula, trips, case="trip", alternative="mode", **options)
    assert capsys.readouterr().out == f"{fit.summary()}\n"
    assert mn.load(tmp_path / "f.json").llf == fit.llf


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("--alternative mode", "needs --case"),
        ("--case trip --alternative mode --nests bus,train", "public=bus,train"),
        ("--case trip --alternative mode --nests a=bus,boat", "boat"),
        ("--case trip --random wait=gamma", "gamma"),
        ("--case trip --ordinal", "choice model"),
    ],
)
def test_refusals_of_choice_models(typed, words, capsys):
    assert main(["chosen ~ cost + wait", "travel", *typed.split()]) == 2
    assert words in capsys.readouterr().err


def test_a_bad_cell_in_a_later_part_of_a_choice_formula(tmp_path, capsys):
    trips = mn.datasets.load("travel").astype({"income": object})
    trips.loc[5, "income"] = "#DIV/0!"
    trips.to_csv(path := tmp_path / "d.csv", index=False)
    given = [str(path), "--case", "Trip", "--alternative", "MODE"]
    assert main(["chosen ~ cost", *given]) == 0
    assert main(["chosen ~ cost | income", *given]) == 2 and "#DIV/0!" in capsys.readouterr().err


def test_latent_classes(tmp_path, capsys):
    generator, rows = np.random.default_rng(0), np.arange(1200)
    data = pd.DataFrame({"task": rows // 2, "id": rows // 20, "age": rows // 20 % 5})
    data["x"] = generator.normal(size=len(data)).round(3)
    utility = np.where(data.id % 2, 2, -1) * data.x + generator.gumbel(size=len(data))
    data["y"] = 1 * (utility == utility.groupby(data.task).transform("max"))
    data.to_csv(path := tmp_path / "d.csv", index=False)
    typed = "--case task --person id --latent-classes 2 --membership ~age --starts 2"
    assert main(["y ~ x", str(path), *typed.split()]) == 0
    options = {"person": "id", "latent_classes": 2, "membership": "~age", "starts": 2}
    assert (
        capsys.readouterr().out == f"{mn.choice('y ~ x', data, case='task', **options).summary()}\n"
    )
