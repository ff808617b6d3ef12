"""Catalogues of our words. `models/test_common_tables.py` checks that the Chinese one is whole."""

import csv
import re

import docx
import pytest

import multinomial as mn
from support import load, refused

VOTERS = load("election")
FIT = mn.multinom("party ~ age + income + education", VOTERS)


def test_chinese_changes_the_words_and_no_number():
    english, chinese = (mn.table(FIT, language=each) for each in ("en", "zh"))
    assert (
        english.to_frame().replace("Reference", "参照").values == chinese.to_frame().values
    ).all()
    assert "结局：party。N = 944。标准误：基于模型。" in chinese.to_text()
    assert "Reference" in str(mn.table(FIT))


def test_writers_add_their_words_in_the_language(tmp_path):
    table = mn.table({f"M{at}": FIT for at in range(9)}, language="zh")
    assert "（续）" in table.to_latex() and "xeCJK" in table.to_latex()
    table.save(tmp_path / "t.docx")
    assert 'w:eastAsia="SimSun"' in docx.Document(tmp_path / "t.docx").styles["Normal"].element.xml
    table.save(path := tmp_path / "t.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.reader(file))[:2] == ["变量", "水平"]


def test_a_dict_overrides_some_words():
    words = {"Reference": "1 (ref.)", "Outcome: {name}.": "Response: {name}."}
    text = mn.table(FIT, language=words).to_text()
    assert "1 (ref.)" in text and "Response: party. N = 944." in text
    chinese = mn.table(FIT, language=mn.languages["zh"] | {"Reference": "对照"}).to_text()
    assert "对照" in chinese and "变量" in chinese


def test_an_added_catalogue(monkeypatch):
    german = {"Also adjusted for {names}.": "Adjustiert für {names}.", " and ": " und "}
    monkeypatch.setitem(mn.languages, "de", german | {"Overall": "Gesamt"})
    assert "Adjustiert für age und income." in mn.table(
        FIT, drop=["age", "income"], language="de"
    ).to_text(200).replace("\n", " ")
    assert "Gesamt" in str(mn.table_one(FIT, language="de"))


@pytest.mark.parametrize("label", ["Reference", "Income and wealth", "Yes", "Overall", "A vs B, C"])
def test_the_users_words_are_never_translated(label):
    def count(table):
        return re.sub(r"\s", "", table.to_text(1000)).count(label.replace(" ", ""))

    named = {"labels": {"income": label}, "language": "zh"}
    assert count(mn.table(FIT, **named)) == count(mn.table(FIT.anova(), **named)) == 1
    assert count(mn.table(FIT, drop="income", **named)) == count(mn.table(FIT.tidy(), **named)) == 1
    assert count(mn.table(FIT.margins(by="education"), **named)) == 1
    assert count(mn.table_one(FIT, **named)) == 1
    levels = {"education": {"degree": label}, "party": {"Republican": label}}
    assert count(mn.table(FIT, level_labels=levels, layout="wide", language="zh")) == 2
    assert count(mn.table(FIT, "effects", level_labels=levels, layout="wide", language="zh")) == 2
    own = {"rows": {label: label}, "caption": label, "notes": label}
    assert count(mn.table(FIT, language="zh", **own)) == 4
    fits = {label: FIT, "Other": FIT.update(subset="age > 30")}
    assert count(mn.table(fits, language="zh")) == 2


@pytest.mark.parametrize(
    ("language", "message"),
    [
        ("fr", "Unknown language"),
        (3, "language must be"),
        ({"Reference": 1}, "maps text to text"),
        ({"Outcome: {name}.": "Response: {other}."}, "lacks"),
    ],
)
def test_refusals(language, message):
    with refused(message):
        mn.table(FIT, language=language)
