"""A table as a Word document: a native table with three rules."""

import io
from typing import Any

from multinomial.errors import require
from multinomial.output.writers.grid import FONT, Grid, typeset
from multinomial.output.writers.layout import FONT_POINTS, Page, Panel, panels

_MOST_LINES_KEPT_TOGETHER = 30
_MARGIN_CM, _HEAVY, _LIGHT = 2.5, 8, 4  # rules are in eighths of a point


def _element(tag: str, **attributes: object) -> Any:
    """Make XML for what python-docx has no property for."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(f"w:{tag}", {qn(f"w:{k}"): str(v) for k, v in attributes.items()})


def _rule(cell: Any, **sizes: int) -> None:
    borders = _element("tcBorders")
    for side, size in sizes.items():
        if size:
            borders.append(_element(side, val="single", sz=size, color="000000"))
    cell._tc.get_or_add_tcPr().append(borders)


def _write(cell: Any, runs: list[tuple[str, bool]], centred: bool, keep: bool) -> Any:
    from docx.enum.text import WD_ALIGN_PARAGRAPH

    paragraph = cell.paragraphs[0]
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if centred else WD_ALIGN_PARAGRAPH.LEFT
    paragraph.paragraph_format.keep_with_next = keep
    for text, raised in runs:
        paragraph.add_run(text).font.superscript = raised or None
    return paragraph


def _new_row(table: Any, repeats: bool) -> Any:
    row = table.add_row()
    for tag in ["cantSplit", "tblHeader"][: 1 + repeats]:
        row._tr.get_or_add_trPr().append(_element(tag))
    return row.cells


def _add_headings(table: Any, grid: Grid) -> None:
    from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT

    headings = grid.headings()
    for spans in headings:
        cells, last = _new_row(table, repeats=True), spans is headings[-1]
        merged = [(cells[1 + span.start].merge(cells[span.stop]), span.text) for span in spans]
        for place, (cell, text) in enumerate([(cells[0], grid.corner * last), *merged]):
            paragraph = _write(cell, [(text, False)], centred=place > 0, keep=True)
            _rule(cell, top=_HEAVY * (spans is headings[0]), bottom=_LIGHT * last)
            cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
            if text and not last:
                # Put the rule on the paragraph: rules on adjacent cells would join into one.
                under = _element("pBdr")
                under.append(_element("bottom", val="single", sz=_LIGHT, space=1, color="000000"))
                paragraph._p.pPr.keepNext.addnext(under)


def _set_margins(table: Any, page: Page) -> None:
    """Word's own take more than the gap that the layout allows, which would break a number."""
    margins, twentieths = _element("tblCellMar"), 50 if page.is_tight else 75  # of a point
    margins.extend(_element(side, w=twentieths, type="dxa") for side in ("left", "right"))
    table._tbl.tblPr.xpath("w:tblLayout")[0].addnext(margins)


def _add_panel(document: Any, panel: Panel, page: Page, centimetres: float) -> None:
    from docx.shared import Cm, Pt

    grid = panel.grid
    table = document.add_table(0, 1 + len(grid.columns))
    table.autofit = False
    _set_margins(table, page)
    for column, share in zip(table.columns, panel.shares(), strict=True):
        column.width = Cm(share * centimetres)
    _add_headings(table, grid)
    kept = grid.kept_with_next()
    whole = panel.height(page) <= _MOST_LINES_KEPT_TOGETHER
    for at, row in enumerate(grid.rows):
        cells, last = _new_row(table, repeats=False), at == len(grid.rows) - 1
        keep = not last and (whole or at in kept)
        if row.spans:
            heading = _write(cells[0].merge(cells[-1]), [(row.label, False)], False, keep)
            heading.runs[0].bold, heading.paragraph_format.space_before = True, Pt(4)
            continue
        reach = panel.reach(row, page)
        label = _write(cells[0].merge(cells[reach]), [(row.label, False)], centred=False, keep=keep)
        label.paragraph_format.left_indent = Pt(FONT_POINTS * (0.5 + row.indented))
        label.paragraph_format.first_line_indent = Pt(-FONT_POINTS / 2)
        for cell, text in zip(cells[1 + reach :], row.cells[reach:], strict=True):
            _write(cell, typeset(text), centred=True, keep=keep)
        for cell in (cells[0], *cells[1 + reach :]) if last or row.ruled else ():
            _rule(cell, top=_LIGHT * row.ruled, bottom=_HEAVY * last)


def _blank_document(centimetres: float, points: int) -> Any:
    docx = require("docx", "tables", "python-docx")
    from docx.enum.section import WD_ORIENT
    from docx.shared import Cm, Pt

    document = docx.Document()
    section, paper = document.sections[0], centimetres + 2 * _MARGIN_CM
    section.left_margin = section.right_margin = Cm(_MARGIN_CM)
    section.page_width, section.page_height = Cm(21), Cm(29.7)
    if paper > 21:
        section.orientation = WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = Cm(max(paper, 29.7)), Cm(21)
    style = document.styles["Normal"]
    style.font.name, style.font.size = FONT, Pt(points)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1.5)
    style.paragraph_format.line_spacing = 1
    # The template names its library as the author, which a blinded review doesn't want.
    document.core_properties.author = document.core_properties.comments = ""
    return document


def to_docx(grid: Grid, page: Page, centimetres: float) -> bytes:
    document = _blank_document(centimetres, page.points or FONT_POINTS)
    if grid.word(FONT) != FONT:
        from docx.oxml.ns import qn

        document.styles["Normal"].element.rPr.rFonts.set(qn("w:eastAsia"), grid.word(FONT))
    for place, panel in enumerate(panels(grid, page)):
        if title := grid.word("(continued)") if place else grid.caption:
            paragraph = document.add_paragraph()
            paragraph.add_run(title).bold = not place
            paragraph.paragraph_format.keep_with_next = True
            paragraph.paragraph_format.space_before = 2 * document.styles["Normal"].font.size
        _add_panel(document, panel, page, centimetres)
    for note in grid.notes:
        document.add_paragraph(note)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()
