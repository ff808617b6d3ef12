"""Printing to a stream that isn't UTF-8, as redirected output on Windows is."""

import io
from contextlib import redirect_stdout

import pytest

import multinomial as mn
from support import load, quiet_fit


def printed(shown, encoding):
    with io.TextIOWrapper(io.BytesIO(), encoding) as stream, redirect_stdout(stream):
        print(shown)
        stream.seek(0)
        return stream.read()


@pytest.mark.parametrize(("encoding", "test"), [("ascii", "chi^2(4)"), ("cp1252", "chi²(4)")])
def test_a_summary_spells_its_symbols_out_and_stays_aligned(encoding, test):
    summary = mn.multinom("party ~ age + income", load("election")).summary()
    text = printed(summary, encoding)
    assert test in text and "\\" not in text
    assert list(map(len, text.splitlines())) == list(map(len, summary.as_text().splitlines()))
    assert printed(summary, "utf-8") == summary.as_text() + "\n"


def test_a_table_keeps_its_signs_and_marks_in_ascii():
    voters = load("election").query("party != 'Independent' or education != 'degree'")
    fit = quiet_fit("party ~ age * income + education", voters)
    text = printed(mn.table(fit, details=True), "ascii")
    for words in ("age x income", "Not estimable+", "+ No finite", "Log-likelihood = -", "R^2"):
        assert words in text
    assert "\\" not in text


@pytest.mark.parametrize(("encoding", "cafe"), [("ascii", r"caf\xe9"), ("cp1252", "café")])
def test_labels_stay_distinct(encoding, cafe):
    names = {"Democrat": "café", "Independent": "中", "Republican": "右"}
    voters = load("election").assign(party=lambda d: d.party.map(names))
    fit = mn.multinom("party ~ age", voters, baseline="中")
    for shown in (fit.summary(), fit.summary(style="r"), mn.table(fit), mn.table_one(fit)):
        text = printed(shown, encoding)
        assert cafe in text and r"\u53f3" in text
