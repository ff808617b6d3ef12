"""Each format is read back, with a parser of its own where there is one."""

import csv
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import docx
import lxml.html
import openpyxl
import pytest
from markdown_it import MarkdownIt
from wcwidth import width

import multinomial as mn
from multinomial.cli import main

FORMATS = ["tex", "html", "md", "docx", "xlsx", "csv"]
AWKWARD = ["R&D_5%", "<b>", "a|b", "=1+1", "受教育程度", "$5 to $9", "*x* [y](z) `w`", r"\input{x}"]


def joined(panels):
    """Join panels, each a pair of flat headings and rows, into {(heading, label): cell}."""
    found = {}
    for headings, rows in panels:
        block = ""
        for label, *cells in rows:
            if " vs " in label and set(cells) <= {label, ""}:
                block = f"{label}: "
                continue
            for heading, cell in zip(headings[1:], cells, strict=True):
                key = (block + heading.replace("\n", " "), label.strip())
                found[key] = cell.replace("−", "-").replace("\n", " ")
    return found


def flat(heading_rows):
    return [": ".join(filter(None, column)) for column in zip(*heading_rows, strict=True)]


def from_html(text):
    def cells(row):
        return [cell.text_content() for cell in row for _ in range(int(cell.get("colspan", 1)))]

    page = lxml.html.fromstring(text.replace("<br>", "\n"))
    panels = [
        (flat(map(cells, table.findall("thead/tr"))), list(map(cells, table.findall("tbody/tr"))))
        for table in page.iter("table")
    ]
    return joined(panels), [each.text_content() for each in page.iter("p")]


def read_html(path):
    return from_html(path.read_text("utf-8"))


def read_md(path):
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return from_html(f"<div>{markdown.render(path.read_text('utf-8'))}</div>")


def read_docx(path):
    document, panels = docx.Document(path), []
    for table in document.tables:
        rows = [[cell.text for cell in row.cells] for row in table.rows]
        depth = len(table._tbl.xpath(".//w:tblHeader"))
        panels.append((flat(rows[:depth]), rows[depth:]))
    return joined(panels), [paragraph.text for paragraph in document.paragraphs]


def read_xlsx(path):
    sheet = openpyxl.load_workbook(path).active

    def shown(cell):
        assert cell.data_type in "sn"
        if isinstance(cell.value, int | float):
            return f"{cell.value:.{len(cell.number_format.partition('.')[2])}f}"
        return cell.value or ""

    rows, texts = [[shown(cell) for cell in row] for row in sheet.rows], {}
    for span in sheet.merged_cells.ranges:
        row = rows[span.min_row - 1]
        row[span.min_col : span.max_col] = [row[span.min_col - 1]] * (span.max_col - span.min_col)
        if span.min_col == 1:
            texts[span.min_row - 1] = row[0]
    rows = [row for at, row in enumerate(rows) if at not in texts]
    depth = 1 + next(at for at, row in enumerate(rows) if row[0])
    return joined([(flat(rows[:depth]), rows[depth:])]), list(texts.values())


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        found = list(csv.reader(file))
    for cell in (cell for row in found for cell in row):
        assert not cell.lstrip().startswith(tuple("=+-@")) or re.fullmatch(r"-[\d.]+", cell)
    headings, *rows = [[cell.removeprefix("'") for cell in row] for row in found]
    body = [[level or variable, *cells] for variable, level, *cells in rows if any(cells)]
    return joined([(headings[1:], body)]), [row[0] for row in rows]


def from_latex(text):
    """Undo the escapes, and fail on any character that TeX would act on."""
    text = re.sub(r"\\leftskip1em\\relax |\\allowbreak\{\}|\\kern0pt\{\}", "", text)
    words = {r"\textbackslash{}": "\\", r"\textbar{}": "|", r"\textasciigrave{}": "`"}
    words |= {r"{\textdagger}": "†", r"\par ": " ", r"\textsuperscript{2}": "²"}
    words |= {r"{\ensuremath{\chi}}": "χ"}
    words |= {f"${{{c}}}$": c for c in "<>-"} | {f"{{{c}}}": c for c in "[]*"}
    words |= {f"\\{c}": c for c in "&%$#_{}"}
    escape = re.compile("|".join(map(re.escape, words)))
    assert not re.search(r"[\\&%$#_{}^~<>|]", escape.sub("", text)), text
    return escape.sub(lambda match: words[match[0]], text).strip()


def read_tex(path):
    def cells(line):
        found = []
        for cell in re.split(r"(?<!\\)&", line):
            span = re.fullmatch(r"\s*\\multicolumn\{(\d+)\}.*?\\relax\}\}\{(.*)\}\s*", cell)
            found += [from_latex(span[2])] * int(span[1]) if span else [from_latex(cell)]
        return found

    text, panels = path.read_text("utf-8").replace("\n  &", " &"), []
    text = re.sub(r"\\rule\{0pt\}\{1.2em\}\\textbf\{(.*)\}\}", r"\1}", text)
    for table in re.findall(r"\\begin\{(?:tabular|longtable)\}(.*?)\\end\{", text, re.S):
        head, *_, body = table.partition(r"\toprule")[2].split(r"\midrule")
        head, body = (
            re.findall(r"^(.*&.*|\\multicolumn.*) \\\\\*?$", part, re.M) for part in (head, body)
        )
        panels.append((flat(map(cells, head)), list(map(cells, body))))
    texts = re.findall(r"^\\caption\{(.*)\}|^\\noindent (.*)\\par$", text, re.M)
    return joined(panels), [from_latex(caption or note) for caption, note in texts]


def round_trip(table, folder, kind):
    table.save(folder / f"table.{kind}")
    return globals()[f"read_{kind}"](folder / f"table.{kind}")


def agrees(cell, values):
    """Say whether a cell's numbers are the values, rounded to the digits shown."""
    shown = re.findall(r"-?\d+\.(?:\d+)", cell)
    return shown == [
        f"{value:.{len(text.partition('.')[2])}f}"
        for text, value in zip(shown, values, strict=True)
    ]


def label_of(term):
    return re.sub("^education|^ideology", "", term).replace("(Intercept)", "Intercept")


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("model", ["party", "identity"])
def test_odds_ratios_read_back(model, kind, tmp_path, request):
    fit = request.getfixturevalue(model)
    cells, texts = round_trip(
        mn.table(fit, intercept=True, layout="wide", details=True), tmp_path, kind
    )
    for row in fit.tidy(exponentiate=True).itertuples():
        heading, label = f"{row.outcome} vs {fit.baseline}", label_of(row.term)
        ratio, p = cells[f"{heading}: OR (95% CI)", label], cells[f"{heading}: p", label]
        assert agrees(ratio, [row.estimate, row.conf_low, row.conf_high])
        assert p == ("<0.001" if row.p_value < 0.001 else f"{row.p_value:.3f}")
        assert cells[f"{heading}: OR (95% CI)", "high school"] == "Reference"
    assert any("N = 944. " in text and f"AIC = {fit.aic:,.1f}" in text for text in texts)


@pytest.mark.parametrize("kind", FORMATS)
def test_coefficients_of_two_models_read_back(party, kind, tmp_path):
    fits = {"Small": party.update(". ~ age + education"), "Full": party}
    cells, _ = round_trip(mn.table(fits, "coef", layout="wide"), tmp_path, kind)
    for name, fit in fits.items():
        for row in fit.tidy().itertuples():
            cell = cells[f"{row.outcome} vs Democrat: {name}: Coef. (SE)", label_of(row.term)]
            assert agrees(cell, [row.estimate, row.std_error])
            assert cell.count("*") == sum(row.p_value < level for level in (0.1, 0.05, 0.01))
    assert cells["Republican vs Democrat: Small: Coef. (SE)", "income"] == ""


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("text", [*AWKWARD, "1. first", "- item", "# title", "#N/A", "@a -- b"])
def test_labels_stay_text(empty_cell, text, kind, tmp_path):
    table = mn.table(
        empty_cell,
        labels={"age": text},
        level_labels={"party": {"Independent": text}},
        caption=text,
        notes=text,
    )
    cells, texts = round_trip(table, tmp_path, kind)
    heading = f"{text} vs Democrat: OR (95% CI)"
    assert agrees(cells[heading, text], empty_cell.odds_ratios().loc["Independent", "age"][:3])
    assert cells[heading, "degree"] == "Not estimable†"
    assert texts.count(text) >= 2
    assert any(note.startswith("† No finite") and text in note for note in texts)


@pytest.mark.parametrize("kind", ["tex", "html", "md", "docx"])
@pytest.mark.parametrize("text", AWKWARD)
def test_stacked_models_read_back(party, text, kind, tmp_path):
    fits = {"Small": party.update(". ~ education"), "Full": party}
    table = mn.table(fits, level_labels={"party": {"Independent": text}})
    cells, _ = round_trip(table, tmp_path, kind)
    for name, fit in fits.items():
        for outcome, shown in (("Independent", text), ("Republican", "Republican")):
            cell = cells[f"{shown} vs Democrat: {name}: OR (95% CI)", "degree"]
            assert agrees(cell, fit.odds_ratios().loc[outcome, "educationdegree"][:3])


def labelled(fit, text):
    return mn.table(fit, labels={"age": text})


@pytest.mark.parametrize(
    ("text", "code"),
    [
        # Each was compiled by pdfLaTeX with the documented preamble, and read in the PDF.
        ("Dąbrowa", r"D\UseTextSymbol{T1}{{\k{a}}}browa"),
        ("Þór", r"\UseTextSymbol{T1}{{\TH}}{\'o}r"),
        ("«oui»", r"\UseTextSymbol{T1}{{\guillemotleft}}oui\UseTextSymbol{T1}{{\guillemotright}}"),
        ("Việt", r"Vi\d{\^{e}}t"),
        ("Nguyễn", r"Nguy$\tilde{\mbox{\^{e}}}$n"),
        ("m⁻¹", r"m\textsuperscript{${-}$1}"),
        ("5′", "5${'}$"),
        ("10\u202f000", r"10\,000"),
        ("cafe\u0301", r"caf{\'e}"),
        ("x\u0304", r"\={x}"),
        ("1⅓", r"1$\frac13$"),
    ],
)
def test_latex_has_commands_for_accents_and_symbols(party, text, code):
    latex = labelled(party, text).to_latex()
    assert f"\n{code} & " in latex and latex.isascii() and "XeLaTeX" not in latex


def test_latex_says_when_it_needs_another_engine(party):
    assert "XeLaTeX" in labelled(party, "Возраст").to_latex().splitlines()[1]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    ("text", "shown"),
    [("a\uffffb", r"a\uffffb"), ("a\udce9b", r"a\udce9b"), ("a\0b\x0bc\x9fd", "a b c d")],
    ids=["noncharacter", "surrogate", "controls"],
)
def test_what_a_file_cannot_hold_is_spelled_out(party, text, shown, kind, tmp_path):
    options = {"labels": {"age": text}, "level_labels": {"party": {"Republican": text}}}
    table = mn.table({text: party}, caption=text, notes=text, **options)
    cells, texts = round_trip(table, tmp_path, kind)
    assert (f"{shown} vs Democrat: {shown}: p", shown) in cells and texts.count(shown) >= 2


def test_a_summary_in_html_holds_no_forbidden_character(voters):
    fit = mn.multinom("party ~ age", voters.assign(party=voters.party.astype(str) + "\uffff"))
    html = fit.summary().as_html()
    assert r"Republican\uffff vs Democrat\uffff" in html and "\uffff" not in html


def test_excel_finds_no_character_code_in_a_label(party, tmp_path):
    cells, _ = round_trip(labelled(party, "a_x0020_b"), tmp_path, "xlsx")
    assert ("Republican vs Democrat: p", "a_x0020_b") in cells
    with zipfile.ZipFile(tmp_path / "table.xlsx") as book:
        assert not any(b"_x0020_" in book.read(name) for name in book.namelist())


CONVERTED = ["1/2/2020", "1:2", "007", "1.10", "1e5", "5%", "(5)", "65+", "Jan 2020", "SEPT2"]
CONVERTED += ["1 PM", "true", "#N/A", "1 1/2", "1234567890123456789", "'s", "18-29"]


@pytest.mark.parametrize("text", [*CONVERTED, "7", "0.5", "TRUE", "T1", "May", "<5", "2 years"])
def test_csv_marks_only_what_a_spreadsheet_would_change(party, text, tmp_path):
    labelled(party, text).save(tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1][0] == "'" * (text in CONVERTED) + text


@pytest.mark.parametrize(
    ("text", "markup"),
    [
        ("a:b:c", ":b:"),
        (":+1:", ":+1:"),
        ("www.a.org", "www."),
        ("http://a.org", "p://"),
        ("me@a.org", "@a"),
        ("a...b", "..."),
    ],
)
def test_markdown_makes_no_emoji_or_link(party, text, markup, tmp_path):
    table = labelled(party, text)
    assert markup not in table.to_markdown()
    assert ("Republican vs Democrat: p", text) in round_trip(table, tmp_path, "md")[0]


def test_huge_numbers_are_set_as_powers_of_ten(voters):
    fit = mn.multinom("party ~ I(income / 1000)", voters)
    mantissa, power = f"{fit.odds_ratios().estimate.iloc[1]:.1e}".split("e")
    table = mn.table(fit)
    assert f"{mantissa}×10<sup>{int(power)}</sup>" in table.to_html()
    assert rf"{mantissa}{{\texttimes}}10\textsuperscript{{{int(power)}}}" in table.to_latex()


@pytest.mark.parametrize("characters", [60, 80, 120])
def test_text_keeps_to_its_width_and_loses_no_cell(identity, characters):
    table = mn.table(identity, labels={"age": "A very long label " * 6, "income": "收入" * 40})
    text = table.to_text(characters)
    assert max(map(width, text.splitlines())) <= characters
    assert all(cell in text for cell in table.to_frame().to_numpy().ravel())


def test_latex_floats_a_short_table_and_breaks_a_long_one(party, identity):
    short = mn.table(party, caption="Party").to_latex(label="tab:party")
    assert r"\begin{table}" in short and r"\caption{Party}\label{tab:party}" in short
    long = mn.table(identity, "coef", caption="Identity").to_latex()
    assert r"\begin{table}" not in long
    assert long.count(r"\begin{longtable}") - long.count(r"\addtocounter{table}{-1}") == 1
    for columns in re.findall(r"\{%\n(.*?)\}\}\n", short + long, re.S):
        assert 0.99 < sum(map(float, re.findall(r"dimexpr([\d.]+)", columns))) <= 1


def test_a_wider_line_needs_fewer_panels(identity):
    table = mn.table(identity, layout="wide")
    assert table.to_latex().count(r"\endfirsthead") == 3
    assert table.to_latex(width=40).count(r"\toprule") == 1


@pytest.mark.parametrize("line", [16, 24])
def test_word_tables_fit_between_the_margins(identity, line, tmp_path):
    mn.table(identity, counts=True).save(tmp_path / "t.docx", width=line)
    document = docx.Document(tmp_path / "t.docx")
    page = document.sections[0]
    for table in document.tables:
        room = page.page_width - page.left_margin - page.right_margin
        assert round(sum(column.width.cm for column in table.columns), 1) <= round(room / 360000, 1)
        sides = {each.tag.rpartition("}")[2] for each in table._tbl.xpath(".//w:tcBorders/*")}
        assert sides == {"top", "bottom"}


def test_a_failed_save_leaves_the_file_whole(party, tmp_path, monkeypatch):
    def disk_fills(path, content):
        with path.open("wb") as file:
            file.write(content[:10])
        raise OSError(28, "No space left on device")

    path = tmp_path / "table.tex"
    path.write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", disk_fills)
    with pytest.raises(mn.MultinomialError, match="No space left"):
        mn.table(party).save(path)
    assert path.read_text() == "earlier"
    assert os.listdir(tmp_path) == ["table.tex"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.pdf", {}, "must end in .tex"),
        ("absent/t.tex", {}, "Can't write"),
        ("t.csv", {"width": 16}, "takes no width"),
        ("t.docx", {"label": "a"}, "label is for .tex"),
        ("t.tex", {"label": "a"}, "needs a caption"),
        ("t.tex", {"label": "a}"}, "only letters"),
        ("t.tex", {"width": 400}, "centimetres"),
    ],
)
def test_bad_saves_are_refused(party, tmp_path, name, options, message):
    with pytest.raises(mn.MultinomialError, match=message):
        mn.table(party).save(tmp_path / name, **options)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("module", "kind", "package"),
    [("docx", "docx", "python-docx"), ("openpyxl", "xlsx", "openpyxl")],
)
def test_a_missing_extra_gives_the_command(party, tmp_path, monkeypatch, module, kind, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(mn.MultinomialError, match=f"pip install {package}"):
        mn.table(party).save(tmp_path / f"t.{kind}")


def test_importing_loads_no_extra():
    code = "import sys, multinomial; print({'matplotlib', 'docx', 'openpyxl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_command_saves_a_table(voters, tmp_path, capsys):
    assert main(["party ~ age", "election", "--table", str(tmp_path / "t.md")]) == 0
    assert "Multinomial logit" in capsys.readouterr().out
    expected = mn.table(mn.multinom("party ~ age", voters)).to_markdown()
    assert (tmp_path / "t.md").read_text("utf-8") == expected


def test_the_command_never_overwrites_its_data(voters, tmp_path, capsys):
    path = tmp_path / "data.csv"
    voters.to_csv(path, index=False)
    before = path.read_bytes()
    assert main(["party ~ age", str(path), "--table", str(path)]) == 2
    assert "overwrite the data" in capsys.readouterr().err
    assert path.read_bytes() == before
