"""The columns of text beside a forest."""

from itertools import combinations

import matplotlib.pyplot as plt
import pytest

import multinomial as mn
from multinomial.output.entries import ShownModel, TextColumn
from multinomial.output.measures import MEASURES
from multinomial.output.plots.forests import estimates_forest
from multinomial.output.tables.cells import Entry
from multinomial.output.terms import Group


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def assert_clear(figure):
    """No text meets another or a plot, or leaves the figure."""
    figure.canvas.draw()
    texts = [text for axes in figure.axes for text in (*axes.texts, *axes.get_yticklabels())]
    keys = [axes.get_legend() for axes in figure.axes if axes.get_legend()]
    boxes = [each.get_window_extent() for each in (*texts, *keys)]
    boxes += [axes.bbox for axes in figure.axes]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize(("plot", "kind"), [("forest", "or"), ("marginal_effects", "effects")])
def test_the_numbers_are_those_of_the_table_and_level_with_their_points(party, plot, kind):
    fits = {"Crude": mn.crude_models(party), "Adjusted": party}
    figure = getattr(mn.plot, plot)(fits, numbers=True)
    frame = mn.table(fits, kind, p_values=False).to_frame()
    for axes, heading in zip(figure.axes, frame.columns.unique(0), strict=True):
        title, *texts = axes.texts
        assert title.get_text() == frame.columns[0][-1]
        expected = [cell.replace("-", "−") for cell in frame[heading].to_numpy().T.ravel() if cell]
        assert [text.get_text() for text in texts] == expected
        points = [y for line in axes.lines if line.get_marker() != "None" for y in line.get_ydata()]
        assert sorted(text.xy[1] for text in texts) == sorted(points)
    assert_clear(figure)


@pytest.mark.parametrize("n_axes", [1, 2])
def test_numbers_on_your_own_axes(party, n_axes):
    figure, axes = plt.subplots(1, n_axes, figsize=(9, 7), layout="constrained")
    mn.plot.forest({"A": party, "B": party}, keep="education", numbers=True, digits=3, ax=axes)
    expected = party.odds_ratios().estimate["Republican", "educationdegree"]
    assert figure.axes[-1].texts[-1].get_text().startswith(f"{expected:.3f} (")
    assert_clear(figure)


@pytest.mark.parametrize("options", [{"numbers": "yes"}, {"digits": 3}])
def test_bad_options_are_refused(party, options):
    with pytest.raises(mn.MultinomialError, match="numbers"):
        mn.plot.forest(party, **options)


def test_a_forest_of_entries_needs_no_fit():
    own = {("sex", 0): Entry(1.5, 0.1, 1.2, 1.9, 0.02), ("sex", "trend"): Entry(p_value=0.3)}
    figure = estimates_forest(
        [ShownModel("", entries={"B vs A": own, "C vs A": own})],
        [Group("sex", "Sex", set(), {0: "Women", "trend": "p for trend"})],
        MEASURES["or"],
        numbers=True,
        before=[TextColumn(("n",), {("sex", 0): "$4,000$"})],
        after=[TextColumn(("p for", "interaction"), {("sex", None): "0.500"}, "C vs A")],
    )
    first, second = ([text.get_text() for text in axes.texts] for axes in figure.axes)
    assert first == ["n", "$4,000$", "OR (95% CI)", "1.50 (1.20, 1.90)", "p = 0.300"]
    assert second == [*first, "p for\ninteraction", "0.500"]
    assert_clear(figure)
