"""Tables of scores, fit statistics and joined frames: their own figures, or a refusal."""

import subprocess
import sys

import pandas as pd
import pytest

import multinomial as mn
from support import refused, simulate

DATA = simulate()
FIT = mn.multinom("y ~ x + g", DATA)


def cells(frame, **options):
    return mn.table(frame, **options).to_frame()


def test_scores():
    scores = FIT.evaluate(DATA).tidy()
    shown = cells(scores).iloc[:, 0]
    assert [cell for cell in shown if cell] == [
        f"{row.estimate:z.3f} ({row.conf_low:z.3f}, {row.conf_high:z.3f})"
        for row in scores.itertuples()
    ]
    assert list(shown["AUC of a pair"].index) == ["", "B vs A", "C vs A", "C vs B"]
    assert "a class has no" in mn.table(FIT.evaluate(DATA[DATA.y != "C"]).tidy()).to_text(500)
    with refused("scores"):
        mn.plot.forest(scores)


def test_a_predictor_with_a_score_s_name():
    fit = mn.multinom("y ~ auc", DATA.rename(columns={"x": "auc"}))
    assert "Hand" not in str(mn.table(fit.tidy().query("term == 'auc'").drop(columns="p_value")))


def test_glance():
    other = FIT.update(". ~ z")
    shown = cells(pd.concat({"One": FIT.glance(), "Two": other.glance()})).droplevel(1)
    assert list(shown.loc["AIC"]) == [f"{FIT.aic:.1f}", f"{other.aic:.1f}"]
    assert cells(FIT.glance()).loc[("χ²", "")].item() == f"{FIT.llr:.2f}"
    clustered = cells(mn.multinom("y ~ x", DATA, cluster="site").glance()).droplevel(1)
    assert "F" in clustered.index and "AIC" not in clustered.index


def test_models_that_are_not_nested():
    fits = FIT, FIT.update(". ~ z")
    table = mn.table(mn.compare(*fits))
    assert list(table.to_frame()["AIC"].squeeze()) == [f"{fit.aic:.1f}" for fit in fits]
    assert "\nz: not nested" in str(table) and "χ²" not in table.to_text()


def test_effects_and_their_differences():
    frames = [FIT.marginal_effects("x", by="g", compare=each) for each in (None, "pairwise")]
    apart = pd.concat([cells(frame).set_axis(range(6), axis=1) for frame in frames])
    together = cells(pd.concat(frames))
    assert together.to_numpy()[1:].tolist() == [r for r in apart.to_numpy().tolist() if any(r)]
    mixed = pd.concat([FIT.margins(by="g"), FIT.margins(by="g", compare="pairwise"), frames[0]])
    assert "nan" not in str(mn.table(mixed))


@pytest.mark.parametrize(
    "frames",
    [
        lambda: [FIT.tidy(), FIT.pairwise()],
        lambda: [FIT.anova(), FIT.wald_test("B:x = 0")],
        lambda: [FIT.anova(), mn.multinom("y ~ z", DATA, cluster="site").anova()],
        lambda: [FIT.evaluate().tidy()] * 2,
        lambda: [FIT.glance()] * 2,
    ],
)
def test_rows_that_would_be_confused(frames):
    with refused("two rows|mixes F"):
        mn.table(pd.concat(frames()))


def test_an_option_that_tests_can_t_honour():
    with refused("keep needs"):
        mn.table(FIT.anova(), keep="x")


def test_one_dict_of_labels_serves_every_table():
    labels = {"x": "Dose", "g:x": "Dose by arm", "log(z)": "Log size"}
    assert "Dose" in str(mn.table_one(DATA, ["x", "g"], labels=labels))
    assert "Dose" in str(mn.table(FIT, labels=labels))
    assert "Dose by arm" in str(mn.table(FIT.update(". ~ x * g"), labels=labels))
    for typo in ("xx", "x:gg", "log(zz)", "x +"):
        with refused("Unknown variable in labels"):
            mn.table_one(DATA, ["x"], labels={typo: "?"})


FULL_DISK = """
import pathlib, resource, sys
import multinomial as mn, openpyxl

fit = mn.multinom("identity ~ age + education", mn.datasets.load("election"))
table, folder = mn.table(fit), pathlib.Path(sys.argv[1])
for size in (300, 6000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, 6000))
    for path in folder.iterdir():
        old = path.read_bytes()
        try:
            (fit if path.suffix == ".json" else table).save(path)
        except mn.MultinomialError:
            assert path.read_bytes() == old
        else:
            assert size > 300
            if path.suffix == ".xlsx":  # its sheet is larger before it is zipped
                openpyxl.load_workbook(path)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_loses_no_file(tmp_path):
    paths = {tmp_path / f"old.{kind}" for kind in "tex html md docx xlsx csv json".split()}
    for path in paths:
        path.write_text("old")
    done = subprocess.run([sys.executable, "-Bc", FULL_DISK, tmp_path], capture_output=True)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode()
    assert set(tmp_path.iterdir()) == paths
