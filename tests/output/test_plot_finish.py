"""What surrounds a figure: titles, fonts, languages, notebooks, and the boxes of a flow."""

import io
import pickle
import re
from itertools import combinations

import matplotlib.pyplot as plt
import pytest
from matplotlib import font_manager
from matplotlib.text import Text

import multinomial as mn
from multinomial.output.plots import fonts
from multinomial.output.plots.flow import draw_flow

needs_font = pytest.mark.skipif(not fonts.families_for("图", []), reason="no Chinese font")
PLOTS = {
    "forest": lambda fit, **more: mn.plot.forest({"1": fit, "2": fit}, **more),
    "effects": lambda fit, **more: mn.plot.marginal_effects(fit, "ideology", along="age", **more),
    "probabilities": lambda fit, **more: mn.plot.probabilities(fit, "age", **more),
    "odds_ratios": lambda fit, **more: mn.plot.odds_ratios(fit, change="sd", **more),
    "curve": lambda fit, **more: mn.plot.odds_ratio_curve(fit, "age", **more),
    "calibration": mn.plot.calibration,
    "confusion": mn.plot.confusion,
    "decision_curve": mn.plot.decision_curve,
    "roc": mn.plot.roc,
}


def apart(artists):
    boxes = [each.get_window_extent() for each in artists]
    return not any(a.overlaps(b) for a, b in combinations([box for box in boxes if box.width], 2))


@pytest.mark.parametrize("plot", ["forest", "effects", "probabilities"])
def test_a_title_is_clear_of_the_key(party, plot):
    figure = PLOTS[plot](party)
    figure.suptitle("Replaced")
    title = figure.suptitle("A title of\ntwo lines", fontsize=14)
    figure.axes[0].set_title("A")
    for each in (figure, pickle.loads(pickle.dumps(figure))):
        each.canvas.draw()
        assert apart([*each.texts, *each.legends, *each.axes, *(a.title for a in each.axes)])
    assert title.get_window_extent().y1 < figure.bbox.y1


def test_a_title_on_the_user_s_axes_is_clear_of_the_key(party):
    figure, axes = plt.subplots(layout="constrained")
    mn.plot.forest(party, ax=axes)
    axes.set_title("A title")
    figure.canvas.draw()
    assert apart([axes.title, axes.get_legend(), axes.xaxis.label])


@needs_font
@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_chinese_that_is_added_later_has_a_font(party, kind):
    figure = mn.plot.probabilities(party, "age")
    title = figure.suptitle("图一", fontfamily="DejaVu Serif")
    figure.axes[0].set_title("党派", loc="left")
    figure.axes[0].set_xlabel("年龄")
    figure.savefig(io.BytesIO(), format=kind)
    assert title.get_fontfamily()[0] == "DejaVu Serif"


@needs_font
def test_a_font_newer_than_matplotlib_s_list_is_found(monkeypatch):
    old = [font for font in font_manager.fontManager.ttflist if font.name.startswith("DejaVu")]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", old)
    fonts._add_new_fonts.cache_clear()
    assert fonts.families_for("图", [])


@needs_font
@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("plot", PLOTS)
def test_only_our_own_words_are_translated(party, plot):
    levels = {"party": {"Republican": "Sensitivity"}}
    figure = PLOTS[plot](party, language="zh", level_labels=levels)
    figure.savefig(io.BytesIO())
    shown = " ".join(text.get_text() for text in figure.findobj(Text))
    users = "party age income education ideology high school some college degree moderate liberal"
    users += " conservative Democrat Independent Sensitivity vs CI AUC"
    assert "Sensitivity" in shown
    assert set(re.findall("[A-Za-z]{2,}", shown)) <= set(users.split())


def test_a_notebook_shows_each_figure_once():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    start = (
        "import multinomial as mn\nfit = mn.multinom('party ~ age', mn.datasets.load('election'))"
    )
    cells = [
        f"{start}\nmn.plot.forest(fit)",
        "mn.plot.forest(fit);",
        "figure = mn.plot.forest(fit)",
        "figure",
        "import matplotlib.pyplot as plt\nmn.plot.roc(fit, ax=plt.gca())",
        "mn.plot.forest(fit)\nplt.show()",
    ]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(book)
    images = [sum("image/png" in out.get("data", {}) for out in c.outputs) for c in book.cells]
    assert images == [1] * len(cells)


def test_a_script_s_figure_stays_open_for_show(party):
    figure = mn.plot.forest(party)
    figure._repr_mimebundle_()
    assert plt.get_fignums() == [figure.number]


@pytest.mark.parametrize("count", [1, 2, 12])
@pytest.mark.parametrize("word", ["Missing income ", pytest.param("收入缺失", marks=needs_font)])
def test_a_flow_s_texts_stay_in_their_boxes(count, word):
    steps = [(f"{word * at}\nn = {at}", f"{word * 9}\nAge: 3" * (at % 3)) for at in range(1, count)]
    figure = draw_flow([*steps, ("Analysed\nn = 1", "")])
    figure.canvas.draw()
    (axes,) = figure.axes
    texts = [text for text in axes.texts if text.get_text()]
    assert len(texts) == count + sum(bool(exclusion) for _, exclusion in steps)
    assert apart(axes.patches) and figure.get_figwidth() <= 6.5
    for text, box in zip(texts, axes.patches, strict=True):
        assert all(
            box.get_window_extent().contains(*at) for at in text.get_window_extent().corners()
        )
