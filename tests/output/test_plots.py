"""The drawn points, lines and texts are read from the figure and compared with the fit."""

import io
import sys
from itertools import combinations

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.stats.proportion import proportion_confint

import multinomial as mn
from support import jacobian, load, plain_probabilities, reference

PLOTS = {
    "forest": mn.plot.forest,
    "marginal_effects": mn.plot.marginal_effects,
    "probabilities": lambda fit, **options: mn.plot.probabilities(fit, "age", **options),
    "by": lambda fit, **options: mn.plot.probabilities(
        fit, "education", {"age": [30, 60]}, **options
    ),
    "confusion": mn.plot.confusion,
    "calibration": mn.plot.calibration,
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def dots(axes):
    return [
        line
        for line in axes.lines
        if line.get_marker() != "None" and line.get_markerfacecolor() != "white"
    ]


def intervals(axes, series=0):
    """Return {row label: (estimate, low, high)}."""
    ticks, labels = (
        axes.get_yticks(),
        axes.yaxis.get_major_formatter().format_ticks(axes.get_yticks()),
    )
    bars = axes.collections[series].get_segments()
    return {
        labels[np.abs(ticks - y).argmin()]: (x, *bar[:, 0])
        for (x, y), bar in zip(dots(axes)[series].get_xydata(), bars, strict=True)
    }


def title(axes):
    return axes.get_title().replace("\n", " ")


def test_forest_draws_the_odds_ratios(identity):
    figure = mn.plot.forest(identity, alpha=0.1)
    ratios = identity.odds_ratios(0.1).drop("(Intercept)", level="term")
    for axes, outcome in zip(figure.axes, identity.params, strict=True):
        assert (title(axes), axes.get_xscale()) == (f"{outcome} vs Strong Democrat", "log")
        drawn = intervals(axes)
        assert list(drawn) == ["age", "income", "some college", "degree", "liberal", "conservative"]
        assert_allclose(list(drawn.values()), ratios.loc[outcome].iloc[:, :3])
        ticks = [float(label.get_text()) for label in axes.get_xticklabels()]
        assert_allclose(ticks, axes.get_xticks())


def test_forest_sets_models_side_by_side(party):
    crude = mn.crude_models(party)
    figure = mn.plot.forest({"Crude": crude, "Adjusted": party})
    key = figure.legends[0]
    assert [text.get_text() for text in key.get_texts()] == ["Crude", "Adjusted"]
    for series, fit in enumerate([crude["education"], party]):
        expected = fit.odds_ratios().loc["Republican", "educationdegree"].iloc[:3]
        assert_allclose(intervals(figure.axes[1], series)["degree"], expected)
        assert key.legend_handles[series].get_color() == dots(figure.axes[1])[series].get_color()


def test_forest_writes_a_separated_cell_out(empty_cell):
    separated, whole = mn.plot.forest(empty_cell).axes
    assert [text.get_text() for text in separated.texts] == ["not estimable"]
    assert "degree" not in intervals(separated) and "degree" in intervals(whole)


def test_marginal_effects_are_those_of_the_fit(party):
    effects = party.marginal_effects()
    for axes, outcome in zip(mn.plot.marginal_effects(party).axes, party.classes, strict=True):
        expected = effects.loc[effects.outcome == outcome, ["estimate", "conf_low", "conf_high"]]
        assert title(axes) == outcome
        assert_allclose(list(intervals(axes).values()), expected)


def test_probabilities_span_the_variable_within_each_group(party, voters):
    figure = mn.plot.probabilities(party, "age", by="ideology")
    groups = [text.get_text() for text in figure.legends[0].get_texts()]
    for axes in figure.axes:
        for group, line, band in zip(groups, axes.lines, axes.collections, strict=True):
            ages = line.get_xdata()
            assert (ages[0], ages[-1]) == tuple(voters.age.quantile([0.01, 0.99]))
            rows = voters[voters.ideology == group].assign(age=ages[7])
            assert_allclose(line.get_ydata()[7], party.predict(rows)[title(axes)].mean())
            margins = party.margins({"age": ages[7]}, "ideology").set_index(["outcome", "ideology"])
            corners = band.get_paths()[0].vertices
            ends = np.sort(corners[corners[:, 0] == ages[7], 1])
            assert_allclose(ends, margins.loc[(title(axes), group), ["conf_low", "conf_high"]])


@pytest.mark.parametrize("name", ["education", "tv_news"])
def test_probabilities_at_the_levels_of_a_factor(voters, name):
    fit = mn.multinom(f"party ~ factor({name})", voters)
    (axes,) = mn.plot.probabilities(fit, name).axes
    shares = pd.crosstab(voters[name], voters.party, normalize="index")
    assert [text.get_text() for text in axes.get_xticklabels()] == list(map(str, shares.index))
    assert_allclose([line.get_ydata() for line in dots(axes)], shares.T)


def test_confusion_shows_counts_or_row_percentages(party, voters):
    (axes,) = mn.plot.confusion(party).axes
    drawn = {text.get_position(): text.get_text() for text in axes.texts}
    assert drawn == {(x, y): str(n) for (y, x), n in np.ndenumerate(party.pred_table())}
    test = voters.iloc[::3]
    shares = pd.crosstab(test.party, party.predict(test, "class"), normalize="index")
    (axes,) = mn.plot.confusion(party, test, percent=True).axes
    assert [text.get_text() for text in axes.texts] == [f"{s:.1%}" for s in shares.stack()]


def test_calibration_bins_the_rows(party, voters):
    for axes in mn.plot.calibration(party, bins=1000).axes:
        probs, hits = party.predict()[title(axes)], voters.party == title(axes)
        groups = hits.groupby(probs.round(12))
        assert_allclose(dots(axes)[0].get_xydata(), groups.mean().reset_index(), atol=1e-11)
        wilson = proportion_confint(groups.sum(), groups.size(), method="wilson")
        bars = np.array(axes.collections[0].get_segments())[:, :, 1]
        assert_allclose(bars.T, wilson, atol=1e-12)
    assert len(dots(mn.plot.calibration(party, bins=4).axes[0])[0].get_xdata()) == 4


def test_calibration_counts_weights_as_repeats(voters):
    weighted = mn.multinom("party ~ age + income", voters, weights="tv_news")
    repeated = mn.multinom("party ~ age + income", voters.loc[voters.index.repeat(voters.tv_news)])
    a, b = (mn.plot.calibration(fit).axes[2] for fit in (weighted, repeated))
    assert_allclose(dots(a)[0].get_xydata(), dots(b)[0].get_xydata())


@pytest.mark.parametrize("plot", PLOTS)
def test_it_draws_on_the_given_axes_and_keeps_labels_as_text(party, plot):
    figure, (used, spare) = plt.subplots(1, 2)
    label = r"_$\oops$"
    assert PLOTS[plot](party, ax=used, level_labels={"party": {"Republican": label}}) is figure
    figure.canvas.draw()  # as mathematics, the label would raise an error here
    assert any(label in text.get_text() for text in figure.findobj(Text))
    assert used.has_data() and not spare.has_data() and plt.get_fignums() == [figure.number]


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("model", ["empty_cell", "identity"])
def test_labels_stay_inside_the_figure_and_apart(model, plot, request):
    levels = {"degree": "A bachelor's degree or any higher qualification"}
    figure = PLOTS[plot](request.getfixturevalue(model), level_labels={"education": levels})
    figure.canvas.draw()
    drawn = figure.get_tightbbox()
    assert min(drawn.p0) >= 0 and (drawn.p1 <= figure.get_size_inches()).all()
    texts = [*figure.legends, *figure.texts]
    for axes in figure.axes:
        low, high = sorted(axes.get_ylim())
        texts += [axes.title, *axes.texts]
        texts += [t for t in axes.get_yticklabels() if low <= t.get_position()[1] <= high]
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in combinations([box for box in boxes if box.width], 2))


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize(
    "options", [{"ridge": 1}, {"sampling_weights": "income"}, {"method": "firth"}]
)
def test_other_kinds_of_fit_are_drawn(voters, options, plot):
    figure = PLOTS[plot](mn.multinom("vote ~ age + education", voters, **options))
    words = words_of(figure)
    lacking = {"confusion", *(["calibration"] if "sampling_weights" in options else [])}
    if "ridge" in options:
        lacking = set(PLOTS) - {"calibration"}
    assert ("95% CI" in words) == (plot not in lacking)


SCHOOLS = load("apiclus1").assign(
    w=lambda d: d.pw * (1 + d.mobility / 20), half=lambda d: d.dnum % 2
)
R_SURVEY = {name: np.array(own) for name, own in reference("inference")["errors"]["survey"].items()}
CRITICAL = stats.t.ppf(0.975, 15 - 2)  # clusters less strata


@pytest.fixture(scope="module")
def survey():
    design = {"sampling_weights": "w", "cluster": "dnum", "strata": "half"}
    return mn.multinom("stype ~ meals + ell", SCHOOLS, cov_type="linearized", **design)


def school_design(**changes):
    return SCHOOLS.assign(one=1, **changes)[["one", "meals", "ell"]].to_numpy(float)


def school_probabilities(coef, **changes):
    return plain_probabilities(school_design(**changes), coef)


@pytest.fixture(scope="module")
def delta_method():
    """Give (estimate, low, high) of a mean that depends on R's coefficients, by linearisation."""
    x, coef, w = school_design(), R_SURVEY["coef"], SCHOOLS.w.to_numpy()
    observed = pd.get_dummies(SCHOOLS.stype).to_numpy(float)

    def scores(at):
        residuals = w[:, None] * (observed - plain_probabilities(x, at))[:, 1:]
        return (residuals[:, :, None] * x[:, None]).reshape(len(x), -1)

    def errors(influences):
        totals = pd.DataFrame(influences).groupby([SCHOOLS.half, SCHOOLS.dnum]).sum()
        return np.sqrt(sum(len(own) * own.var().to_numpy() for _, own in totals.groupby(level=0)))

    bread = np.linalg.inv(-jacobian(lambda at: scores(at).sum(axis=0), coef, 1e-6))
    influences, shares = scores(coef) @ bread.T, w / w.sum()
    assert_allclose(errors(influences), R_SURVEY["se"], rtol=1e-5)

    def interval(by_row):
        mean, slopes = shares @ by_row(coef), jacobian(lambda at: shares @ by_row(at), coef)
        reach = CRITICAL * errors(influences @ slopes.T + shares[:, None] * (by_row(coef) - mean))
        return mean[:, None] + np.outer(reach, [0, -1, 1])

    return interval


def test_a_survey_forest_has_the_intervals_of_r(survey):
    ends = R_SURVEY["coef"][:, None] + np.outer(CRITICAL * R_SURVEY["se"], [0, -1, 1])
    drawn = [list(intervals(axes).values()) for axes in mn.plot.forest(survey).axes]
    assert_allclose(np.log(drawn), ends.reshape(2, 3, 3)[:, 1:], atol=1e-6)


def test_survey_marginal_effects_are_weighted_with_design_errors(survey, delta_method):
    def slope(coef):
        up, down = (school_probabilities(coef, ell=SCHOOLS.ell + step) for step in (0.01, -0.01))
        return (up - down) / 0.02

    drawn = [intervals(axes)["ell"] for axes in mn.plot.marginal_effects(survey).axes]
    assert_allclose(drawn, delta_method(slope), atol=1e-7)


def test_survey_probabilities_are_weighted_with_design_errors(survey, delta_method):
    (axes,) = mn.plot.probabilities(survey, "meals", values=[20, 60], ax=plt.gca()).axes
    drawn = []
    for line, band in zip(axes.lines, axes.collections, strict=True):
        corners = band.get_paths()[0].vertices
        drawn.append([line.get_ydata()[1], *np.unique(corners[corners[:, 0] == 60, 1])])
    ends = delta_method(lambda coef: school_probabilities(coef, meals=60))
    p = ends[:, :1]
    assert_allclose(drawn, special.expit(special.logit(p) + (ends - p) / (p * (1 - p))), atol=1e-6)


def test_survey_confusion_and_calibration_are_weighted(survey):
    probs, w = plain_probabilities(school_design(), R_SURVEY["coef"]), SCHOOLS.w.to_numpy()
    observed = pd.get_dummies(SCHOOLS.stype).to_numpy(float)
    counts = (observed.T * w / w.mean()) @ np.eye(3)[probs.argmax(axis=1)]
    (axes,) = mn.plot.confusion(survey).axes
    assert_allclose([float(text.get_text()) for text in axes.texts], counts.ravel(), atol=0.005)
    assert "weighted" in axes.get_ylabel()
    for k, axes in enumerate(mn.plot.calibration(survey, bins=1000).axes):
        rows = pd.DataFrame({"hits": w * observed[:, k], "w": w}).groupby(probs[:, k]).sum()
        expected = np.column_stack([rows.index, rows.hits / rows.w])
        assert_allclose(dots(axes)[0].get_xydata(), expected, atol=1e-6)
        assert not any(len(bar) for bar in axes.collections[0].get_segments())


def words_of(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")


@pytest.mark.parametrize("plot", ["confusion", "calibration"])
def test_a_figure_of_the_fitted_rows_says_so(party, voters, plot):
    assert "in-sample" in words_of(PLOTS[plot](party))
    assert "in-sample" not in words_of(PLOTS[plot](party, data=voters.iloc[::2]))


@pytest.mark.parametrize("plot", PLOTS)
def test_the_labels_of_the_data_reach_every_figure(voters, plot):
    data = voters.copy()
    data.attrs["labels"] = {"age": "Years\udce9", "party": "Years\udce9\uffff\0"}
    fit = mn.multinom("party ~ age + education", data)
    figure = PLOTS[plot](fit)
    figure.savefig(io.BytesIO(), format="svg")
    assert r"Years\udce9" in words_of(figure)
    words = words_of(PLOTS[plot](fit, labels={"age": "Typed", "party": "Typed too"}))
    assert "Typed" in words and "Years" not in words


def test_a_dask_fit_is_drawn_like_a_local_one(voters):
    frames = (voters, dd.from_pandas(voters, npartitions=2))
    local, spread = (mn.multinom("party ~ age + education", frame) for frame in frames)
    for plot in ("forest", "marginal_effects", "probabilities", "by"):
        whole = {"values": np.linspace(19, 91, 50)} if plot == "probabilities" else {}
        a, b = PLOTS[plot](local, **whole).axes[0], PLOTS[plot](spread).axes[0]
        for ours, theirs in zip(a.lines, b.lines, strict=True):
            assert_allclose(ours.get_xydata(), theirs.get_xydata())
    with pytest.raises(mn.MultinomialError, match="Dask"):
        mn.plot.calibration(spread)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: mn.plot.probabilities(fit, "vote"), "Unknown predictor"),
        (lambda fit: mn.plot.probabilities(fit, "age", by="income"), "at most 8"),
        (lambda fit: mn.plot.probabilities(fit, "age", by=["vote"]), "one other column"),
        (lambda fit: mn.plot.probabilities(fit, "age", values=40), "list of two"),
        (lambda fit: mn.plot.forest(fit, ax="left"), "ax must be"),
        (lambda fit: mn.plot.calibration(fit, bins=1), "bins"),
        (lambda fit: mn.plot.confusion({"A": fit}), "needs a fit"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_figure(party, call, message):
    with pytest.raises(mn.MultinomialError, match=message):
        call(party)
    assert not plt.get_fignums()


def test_a_missing_extra_gives_the_command(party, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(mn.MultinomialError, match="pip install matplotlib"):
        mn.plot.forest(party)
