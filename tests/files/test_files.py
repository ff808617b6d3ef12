"""Reading delimited text and workbooks."""

import warnings
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import multinomial as mn
from multinomial.files import bulk, delimited

FILES = Path(__file__).parent / "files"
ROWS = pd.read_csv(FILES / "rows.csv")[["y", "x", "g"]]
CSV = ROWS.to_csv(index=False, lineterminator="\n")
SEMICOLONS = ROWS.to_csv(index=False, lineterminator="\n", sep=";", decimal=",")


@pytest.fixture
def read(tmp_path):
    def read(text, name="d.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return mn.read(tmp_path / name, **options)

    return read


@pytest.fixture
def read_sheets(tmp_path):
    def read_sheets(*sheets, **options):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for number, rows in enumerate(sheets, 1):
            sheet = book.create_sheet(f"S{number}")
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "d.xlsx")
        return mn.read(tmp_path / "d.xlsx", **options)

    return read_sheets


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        CSV.replace(",", "\t"),
        CSV.replace(",", "|"),
        CSV.replace(",", ", "),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", "\r\n", 50),
        "\ufeffsep=;\n" + SEMICOLONS,
        "Survey, wave 2\n\n" + SEMICOLONS,
        "Survey,,\n,,\n" + CSV + ",,\n  \n",
        "Exported,2024-01-01\n" + CSV,
        "# by A, B, C, D\n# 2024\n" + CSV.replace("\na,", "\n# checked\na,", 1),
        "Person,Measures,\n" + CSV,
        CSV + "Source: Smith, 2020\n",
        CSV + "\nAll figures are provisional\n",
        f"```csv\n{CSV}```\n",
        CSV + "Notes\n,checked twice\n,see,page 2\n",
        "Survey, wave 2\nBy Ann, Bo\n" + SEMICOLONS,
    ],
    ids=range(17),
)
def test_ordinary_files_need_no_options(text, read):
    pd.testing.assert_frame_equal(read(text), ROWS)


def test_a_last_row_with_one_value_is_data(read):
    assert read(CSV + "a,,\n").y.tolist() == [*ROWS.y, "a"]


def test_a_label_of_the_data_is_no_note(read):
    assert read("y,x\nnote,1\nletter,2\nnote,\n").y.tolist() == ["note", "letter", "note"]


def test_a_last_row_that_starts_like_a_footnote_is_data(read):
    assert read(CSV + "*a,3,\n").y.tolist() == [*ROWS.y, "*a"]


@pytest.mark.parametrize(
    "rows", ["y;x;z\n" + "a;1,5\nb;2,5;3\n" * 9, "y,x,z\n" + "a,1.5\nb,2.5,p;q\n" * 9]
)
def test_rows_may_leave_out_their_last_cells(rows, read):
    frame = read(rows)
    assert frame.x.tolist() == [1.5, 2.5] * 9 and frame.z.isna().tolist() == [True, False] * 9


def test_skiprows_names_the_header(read):
    assert list(read("a,b\nc,d\n1,2\n", skiprows=1)) == ["c", "d"]


def test_only_empty_cells_and_na_are_missing_and_labels_are_untouched(read):
    frame = read("g,x\nNone,1\nNA,NA\n,3\n a ,\ne\u0301,5\n")
    assert frame.g.fillna("?").tolist() == ["None", "?", "?", " a ", "e\u0301"]
    assert frame.x.fillna(0).tolist() == [1, 0, 3, 0, 5]


@pytest.mark.parametrize("n", [500, 6000])
def test_floats_come_back_exactly(n, read):
    random = np.random.default_rng(1)
    x = random.normal(size=n) * 10.0 ** random.integers(-30, 30, n)
    frame = pd.DataFrame({"x": x, "rounded": (random.normal(size=n) / 10).round(1)})
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False)), frame, check_exact=True)


@pytest.mark.parametrize("last", [",", ",a"])
def test_long_identifiers_stay_exact(last, read):
    ids = [110105199001010000 + row // 4 for row in range(944)]
    frame = read("hh,g\n" + "".join(f"{each},a\n" for each in ids) + last)
    assert frame.hh.dropna().tolist() == ids and frame.hh.nunique() == 236


@pytest.mark.parametrize(
    "codes", [["1.1", "1.10", "2.1"], ["01", "1", "001"], [str(10**25 + k) for k in range(3)]]
)
def test_codes_that_would_merge_stay_text(codes, read, read_sheets):
    assert read("c,g\n" + "".join(f"{code},a\n" for code in codes)).c.tolist() == codes
    assert read_sheets([["c", "g"], *([code, "a"] for code in codes)]).c.tolist() == codes


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x;z\n950;0,5\n1.100;2\n", {}, [950, 1100]),
        ("x;z\n950;0.5\n1.100;2\n", {}, [950, 1.1]),
        ("x;z\n950;1\n1.100;2\n", {"decimal": ","}, [950, 1100]),
        ("x;z\n950;1\n1.100;2\n", {"decimal": "."}, [950, 1.1]),
        ("x,z\n950,1\n1.100,2\n", {}, [950, 1.1]),
        ('x,z\n"1,234.5",1\n−2,2\n', {}, [1234.5, -2]),
        ("x;z\n1\u00a0234,5;1\n2;2\n", {}, [1234.5, 2]),
        ('x,z\n"1,2",1\n3,2\n', {}, ["1,2", "3"]),
    ],
)
def test_the_decimal_mark(text, options, expected, read):
    assert read(text, **options).x.tolist() == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x;z\n950;1\n1.100;2\n", "'1.100' in line 3.*decimal="),
        ('x,z\n950,1\n"1,100",2\n', "'1,100' in line 3.*decimal="),
        ("g,n\na,10\nb,25\nTotal,35\nSource: census\n", "'Total', line 4"),
        (CSV + "a,1,5,p\n", "4 cells in line 122"),
        (CSV + CSV, "header is repeated in line 122"),
        (CSV + 'a,1,"p\nb,2,q\n', "quote.*line 122"),
        (CSV + 'a,"1,"p\nb,2,q\n', "quote.*line 122"),
        ("\n \n", "no table"),
        ("g,x\na,1\nb,3\nc,8\nMean,4\nSD,3.6\nN,3\n", "'Mean', line 5"),
    ],
    ids=range(9),
)
def test_a_refusal_names_the_line(text, words, read):
    with pytest.raises(mn.MultinomialError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y,x\na,1\nNULL,2\nb,2\n", "'NULL' in line 3"),
        ("y,x\na,1\n.,2\nb,2\n", r"'\.' in line 3"),
        ("y,id\na,1.10105E+11\nb,1.10106E+11\n", "line 2.*Excel shortens"),
    ],
    ids=range(3),
)
def test_a_doubtful_value_is_kept_with_a_warning(text, words, read):
    with pytest.warns(mn.MultinomialWarning, match=words):
        assert len(read(text)) == text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    ["r,g,n\nN,m,1\nN,f,3\nN,Total,4\nS,m,5\nS,f,2\nS,Total,7\n", "g,n\na,10\nb,25\nAll,35\n"],
)
def test_subtotals_are_read_only_on_request(text, read):
    with pytest.raises(mn.MultinomialError, match="as in line 4.*skipfooter="):
        read(text)
    with pytest.warns(mn.MultinomialWarning, match="as in line 4"):
        assert len(read(text, skipfooter=0)) == text.count("\n") - 1


@pytest.mark.filterwarnings("ignore:Column 'y' has")
def test_a_mark_for_missing_is_no_class_unless_it_is_meant(read):
    frame = read(CSV + f".,{ROWS.x[0]},p\n.,{ROWS.x[1]},q\n")
    with pytest.raises(mn.MultinomialError, match=r"line 122.*factor\(y\)"):
        mn.multinom("y ~ x", frame)
    assert mn.multinom("y ~ x", frame, subset="y != '.'").nobs == 120
    assert mn.multinom("y ~ x", frame.replace(".", np.nan)).nobs == 120
    assert mn.multinom("factor(y) ~ x", frame).nobs == mn.multinom("g ~ x", frame).nobs == 122


@pytest.mark.filterwarnings("ignore:Column 'id' has")
def test_shortened_numbers_are_amounts_but_no_identifiers(read):
    frame = read(ROWS.assign(id=[f"1.101{at % 4}5E+11" for at in range(120)]).to_csv(index=False))
    for more, options in [("", {"cluster": "id"}), ("+ (1 | id)", {}), ("+ factor(id)", {})]:
        with pytest.raises(mn.MultinomialError, match="Excel shortens"):
            mn.multinom(f"y ~ x {more}", frame, **options)
    assert mn.multinom("y ~ scale(id)", frame).nobs == 120
    assert mn.multinom("y ~ factor(id)", frame.astype({"id": str})).nobs == 120


@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize("second", ["Response,,Response", "Mode,How far?,Shift"])
def test_a_second_header_row_is_no_respondent(second, copies, read):
    head, rows = CSV.split("\n", 1)
    text = f"{head}\n{second}\n{rows * copies}"
    with pytest.raises(mn.MultinomialError, match="line 2 .*header_rows="):
        read(text)
    with pytest.warns(mn.MultinomialWarning, match="line 2 .*header_rows="):
        read(text.replace("How far?", ""), skiprows=0)
    pd.testing.assert_frame_equal(read(text, header_rows=2), read(CSV + rows * (copies - 1)))
    assert len(read(text.replace("How far?", ""), header_rows=1)) == 120 * copies + 1


@pytest.mark.parametrize("copies", [1, 30])
def test_a_table_with_no_header_loses_no_row(copies, read, read_sheets):
    rows = ROWS.to_numpy().tolist() * copies
    for reader, table in [(read, CSV.split("\n", 1)[1] * copies), (read_sheets, rows)]:
        with pytest.raises(mn.MultinomialError, match="looks like data.*header_rows="):
            reader(table)
        frame = reader(table, header_rows=0)
        assert list(frame) == ["V1", "V2", "V3"] and frame.to_numpy().tolist() == rows
    with pytest.raises(mn.MultinomialError, match="looks like data"):
        read("5.1,3.5,1\n4.9,3.0,2\n")


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n2,1,2\n1,1,2\n",
        "country,2019,2020\nPeru,1,2\nChad,3,4\n",
        "y,x\ny,1\nn,2\ny,3\n",
        CSV.replace("\n", "\nrare,1.5,odd\n", 1),
    ],
    ids=range(4),
)
def test_an_unusual_header_or_first_row_needs_no_option(text, read):
    assert len(read(text)) == text.count("\n") - 1


def test_a_row_with_only_its_label_is_no_comment_or_note(read):
    frame = read("c,x,z\n#ff0000,1,2\n# checked\n#ff0000,,\n#00ff00,3,5\n")
    assert frame.c.tolist() == ["#ff0000", "#ff0000", "#00ff00"]
    assert read(CSV + "\nunseen,,\n").y.tolist() == [*ROWS.y, "unseen"]


def test_total_may_be_an_ordinary_label(read):
    assert len(read("surgery,visit\n" + "Total,1\nTotal,2\nPartial,1\nPartial,2\n" * 5)) == 20


def test_whole_numbers_that_passed_through_floats_are_the_same_numbers(read):
    assert read("c,g\n1,a\n2,a\n1.0,b\n2.0,b\n").c.tolist() == [1, 2, 1, 2]


@pytest.mark.filterwarnings("ignore:Column 'x' has 'k.A.'")
@pytest.mark.parametrize("odd", ["k.A.", "9,60"])
def test_numbers_kept_as_text_keep_their_amounts(odd, read):
    frame = read(f"x;z\n950;0,5\n1.100;2\n9,6;1\n{odd};1\n")
    assert frame.x.tolist()[:3] == ["950", "1100", "9.6"]


def test_a_sum_by_chance_is_data(read, read_sheets):
    """The deviances are those of the saturated tables: -2 * sum(n * log(n / row total))."""
    assert read("dose\n1\n2\n3\n").dose.tolist() == [1, 2, 3]
    chance = read("sex,y,n\nF,a,50\nF,b,12\nF,c,8\nM,a,15\nM,b,10\nM,c,5\n")
    rows = chance.assign(n=[20, 12, 8, 15, 10, 5]).to_numpy().tolist()
    total = read_sheets([list(chance), *rows, [None, None, 70]])
    for frame, deviance in [(chance, 171.3625), (total, 143.0565)]:
        fit = mn.multinom("y ~ sex", frame, weights="n")
        assert -2 * fit.llf == pytest.approx(deviance, abs=1e-4)


def test_each_refusal_names_a_way_on_that_works(read):
    def way_on(text, words, **options):
        with pytest.raises(mn.MultinomialError, match=words):
            read(text)
        return read(text, **options)

    total = "g,n\na,10\nb,25\nTotal,30\n\nSource: census\n"
    assert way_on(total, "skipfooter=.* to 2 ", skipfooter=2).n.tolist() == [10, 25]
    assert way_on("g,n\na,10\nTotal,3\n", "0 to keep it", skipfooter=0).n.tolist() == [10, 3]
    ditto = 'g,note,n\na,",1\nb,",2\n'
    assert way_on(ditto, "quote=", quote="").note.tolist() == ['"', '"']
    assert way_on(ditto, "quote=", quote='"').note.tolist() == [",1\nb,"]
    assert list(way_on("a;b\nx\ny\n", "sep=|skiprows=", sep=",")) == ["a;b"]
    with pytest.warns(mn.MultinomialWarning, match="repeated in line 3"):
        assert len(way_on("a,b\nb,b\na,b\n", "skiprows=.* to 0", skiprows=0)) == 2


@pytest.mark.parametrize("options", [{}, {"skiprows": 0}])
def test_qualtrics_questions_are_labels(options, read, read_sheets):
    ids = ",".join(f'"{{""ImportId"":""QID{at}""}}"' for at in range(3))
    frame = read(CSV.replace("\n", f'\nMode,"How far,\nin km?",Shift\n{ids}\n', 1), **options)
    pd.testing.assert_frame_equal(frame, ROWS)
    assert frame.attrs["labels"] == {"y": "Mode", "x": "How far, in km?", "g": "Shift"}
    sheet = read_sheets([["ResponseId", "Q1"], ["Response ID", "Age"], ["R_1", 40]], **options)
    assert sheet.Q1.tolist() == [40] and sheet.attrs["labels"]["Q1"] == "Age"


def test_a_header_may_span_lines(read):
    text = 'Q1,Q2,Q3\n"Your mode,\nmost days","Your shift,\nmost weeks",Score\na,p,1\nb,q,2\n'
    assert read(text, skiprows=1).Score.tolist() == [1, 2]


@pytest.mark.parametrize("title", ["", "Survey\n"])
def test_columns_may_be_set_apart_by_spaces(title, read):
    text = title + ROWS.to_string(index=False).replace("\nb ", "\nb\t\t", 1)
    pd.testing.assert_frame_equal(read(text, "d.txt"), ROWS)
    with pytest.raises(mn.MultinomialError, match="2 cells in line"):
        read(text + "\na      q", "d.txt")
    assert read("y x g\na  p\nb 2 q\n", sep=" ").x.isna().tolist() == [True, False]
    assert read("answer\ngood\nvery good\nbad\n", "d.txt").shape == (3, 1)


@pytest.mark.parametrize("sep", [" ", "\t", ","])
def test_rs_row_names_are_the_index(sep, read):
    frame = read(
        '"y" "x"\n"p" "a" 1.5\n"q" "b" NA\n"r" "a" 2\n"s" "b" 3\n'.replace(" ", sep), "d.txt"
    )
    assert frame.index.tolist() == list("pqrs") and frame.x.fillna(0).tolist() == [1.5, 0, 2, 3]
    with pytest.raises(mn.MultinomialError, match="3 cells in line 2"):
        read("id,x\n1,0,5\n2,1,5\n")  # decimal commas, not row names


def test_whole_numbers_with_a_gap_are_floats(read):
    frame = read("days,g\n5,a\n0,a\n,a\n")
    assert len(frame[~(frame.days <= 0)]) == 2 and frame.days.dtype == float


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ('t="str"><f>1</f>', "><v>2</v>", None),  # as R's openxlsx saves a formula
        ("><f>1</f><v>0</v>", "><v>2</v>", None),  # and as XlsxWriter does
        ("><f>0</f><v>0</v>", "><f>2</f><v>2</v>", [0, 2]),
        ('t="str"><f>""</f><v></v>', "><v>2</v>", [2]),
    ],
)
def test_a_formula_counts_only_with_its_result(first, second, expected, read_sheets, tmp_path):
    read_sheets([["g", "x"], ["a", 111], ["b", 222]])
    with (
        zipfile.ZipFile(tmp_path / "d.xlsx") as old,
        zipfile.ZipFile(tmp_path / "e.xlsx", "w") as new,
    ):
        for name in old.namelist():
            text = old.read(name).decode().replace('t="n"><v>111</v>', first)
            new.writestr(name, text.replace('t="n"><v>222</v>', second))
    if expected:
        assert mn.read(tmp_path / "e.xlsx").x.dropna().tolist() == expected
    else:
        with pytest.warns(mn.MultinomialWarning, match="cell B2.*no saved result"):
            mn.read(tmp_path / "e.xlsx")


def test_a_workbooks_line_break_is_unescaped(read_sheets):
    assert read_sheets([["g", "n"], ["one_x000D_\ntwo", 1]]).g.tolist() == ["one\r\ntwo"]


@pytest.mark.parametrize("cell", ['"big', '"'])
def test_stray_quotes_drop_no_rows(cell, read):
    lines = [f"{row % 3}\t{cell if row in (100, 600) else 'ok'}\t{row % 7}" for row in range(944)]
    with pytest.raises(mn.MultinomialError, match="quote.*line 102 "):
        read("\n".join(["y\tnote\tx", *lines]), "d.tsv")


def test_a_quoted_cell_may_span_lines(read):
    with pytest.warns(mn.MultinomialWarning, match="line 4"):
        frame = read('x,note,z\n1,"one, two\nthree, four, five",2\n#N/A,b,3\n')
    assert frame.note.tolist() == ["one, two\nthree, four, five", "b"]


@pytest.mark.parametrize(
    ("cell", "words"),
    [("#DIV/0!", "spreadsheet error"), (True, "'TRUE'"), ("=1+1", "no saved"), ("n/a", "among")],
)
def test_a_bad_cell_is_named_and_is_neither_missing_nor_a_number(cell, words, read_sheets):
    with pytest.warns(mn.MultinomialWarning, match="cell B3 of sheet 'S1'") as caught:
        frame = read_sheets([["g", "age"], ["a", 1], ["b", cell], ["a", 40]])
    assert words in str(caught[0].message)
    assert frame.age[[0, 2]].tolist() == ["1", "40"] and frame.age.notna().all()


def test_an_old_workbook():
    with pytest.warns(mn.MultinomialWarning, match="'#DIV/0!' in cell D3"):
        frame = mn.read(FILES / "cells.xls")
    assert frame.x.tolist() == [1.5, 2] and frame.ok.tolist() == [True, False]
    assert frame.day.tolist() == [pd.Timestamp("2020-01-31"), pd.Timestamp("2020-02-01")]


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Visits"], ["site", "x", "ward"], ["north", 0.5, 7], [None, 1.5], [None, 4.5]]
    for row in [*rows, ["south", 9.5, 8], [None, 16.5], [], ["A note"]]:
        book.active.append(row)
    for cells in ["A1:C1", "A3:A5", "A6:A8", "C3:C4", "A9:C11"]:
        book.active.merge_cells(cells)
    book.save(tmp_path / "d.xlsx")
    frame = mn.read(tmp_path / "d.xlsx")
    assert frame.ward.fillna(-1).tolist() == [7, 7, -1, 8, -1]
    for each in (frame, mn.read(FILES / "merged.xls")):
        assert each.site.tolist() == ["north"] * 3 + ["south"] * 2


@pytest.mark.parametrize(
    ("head", "merged", "names"),
    [
        ([["y", "income", "age"], [None, 2020]], ["A1:A2"], ["y", "income", "age"]),
        (
            [["y", "Visit", None, "n"], [None, 1, 2]],
            ["A1:A2", "B1:C1"],
            ["y", "Visit 1", "Visit 2", "n"],
        ),
        (
            [["y", "Pressure"], [None, "sys", "dia"]],
            ["A1:A2", "B1:C1"],
            ["y", "Pressure sys", "Pressure dia"],
        ),
    ],
)
def test_a_merged_header_is_no_row_of_data(head, merged, names, tmp_path):
    book, width = openpyxl.Workbook(), len(names)
    for row in head + [[label, *range(at, at + width - 1)] for at, label in enumerate("abab", 5)]:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(tmp_path / "d.xlsx")
    frame = mn.read(tmp_path / "d.xlsx")
    assert frame.y.tolist() == list("abab") and list(frame) == names


def test_numbers_stored_as_text_are_numbers(read_sheets):
    frame = read_sheets([["x", "id"], ["2.5", "110105199001010001"], [2.5, None], ["3", "7"]])
    assert frame.x.tolist() == [2.5, 2.5, 3] and frame.id[0] == 110105199001010001


def test_a_table_is_found_in_a_workbook(read_sheets):
    table = [[None, *row] for row in [list(ROWS), *ROWS.to_numpy().tolist()]]
    notes = [["Notes"], ["Collected in May"]]
    pd.testing.assert_frame_equal(read_sheets(notes, [["Title"], [], *table]), ROWS)
    pd.testing.assert_frame_equal(read_sheets(table[:5], table, sheet="S2"), ROWS)
    with pytest.raises(mn.MultinomialError, match="'S2' and 'S3'.*sheet="):
        read_sheets(notes, table, table)
    with pytest.raises(mn.MultinomialError, match="Unknown sheet"):
        read_sheets(table, sheet="Data")


@pytest.mark.parametrize(
    "options", [{"sep": ";;"}, {"decimal": "x"}, {"skiprows": -1}, {"sheet": "a"}, {"quote": "ab"}]
)
def test_a_bad_option_is_named(options, read):
    with pytest.raises(mn.MultinomialError, match=next(iter(options))):
        read(CSV, **options)


@pytest.mark.parametrize("form", [",.", ";,"])
@pytest.mark.parametrize(
    "line",
    [
        *("", ",,,", "  ", "# note", "Source: A, B", "id,x,k,g", "6000,0.75", "1,2,3,a,b", "Total"),
        *("007,0.75,1,a", ",0.75,,a", "6000,3.250,1,a", "6000,nan,1,a", "6000,#N/A,01,a"),
        *('6000,0.75,1,"a', '6000,"0.75,"1,a', '6000,0.75,1,"a\nb"', '6000,0.75,1,"a,b"'),
        *(
            f"{2**63},NA,NA,NA",
            "6000,inf,1, a ",
            "6000,1_0,1,a",
            "6000,0.75,1,a,",
            "6000,1.1E+11,1,a",
        ),
        *("1.100,0.75,1,a", "6000,0.75,1,a\n6001,1,1", "# a,b,c,d,e", "Total,1,1,a"),
        *("+07,0.75,1,a", "6000,0.75,1,a 05", f"{-(2**63)},0.75,1,a", '6000,0.75,01,"a\r\n#b"'),
    ],
)
def test_long_files_are_read_as_short_ones_are(line, form, read, monkeypatch):
    rows = [f"{row + 1},{row}.25,{row % 5},{'ab'[row % 2]}" for row in range(2500)]

    def outcome(lines):
        text = "\r\n".join(["Title", "id,x,k,g", *lines, ""]).translate(str.maketrans(",.", form))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                frame = read(text)
            except mn.MultinomialError as error:
                return str(error)
        return frame.to_csv(), list(map(str, frame.dtypes)), [str(w.message) for w in caught]

    for lines in ([*rows, line], [*rows[:2250], line, *rows[2250:]]):
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_HEAD_LINES", 10_000)
            expected = outcome(lines)
        assert outcome(lines) == expected


@pytest.mark.parametrize(
    ("cell", "line_end"), [("two\nlines", "\n"), ("two\n\nparts", "\n"), ("short", "\r\r\n")]
)
def test_pandas_parses_a_long_file_between_its_title_and_notes(cell, line_end, read, monkeypatch):
    results = []

    def spy(*arguments):
        results.append(bulk.read_in_bulk(*arguments))
        return results[-1]

    monkeypatch.setattr(delimited, "read_in_bulk", spy)
    frame = pd.DataFrame({"id": range(3000), "x": np.arange(3000) / 8, "g": ["a;b", np.nan] * 1500})
    frame["text"] = [cell, "at 05:00", "one"] * 1000
    text = frame.to_csv(index=False, sep=";", decimal=",", lineterminator=line_end)
    pd.testing.assert_frame_equal(read(f"Title\n{text}\nSource: census\n"), frame)
    assert results[0] is not None


def test_empty_lines_of_a_long_column_are_no_rows(read):
    assert read("x\n" + "1\n" * 2200 + "\n" + "2\n" * 200).x.tolist() == [1] * 2200 + [2] * 200
    assert read("x\n" + "\n" * 2200 + "1\n" + "\n" * 200 + "2\n").x.tolist() == [1, 2]
