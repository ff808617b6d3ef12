"""Shares and elasticities of choice models, against `predict` and written-out formulas."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import roots_hermitenorm, softmax

import multinomial as mn
from multinomial.effects.margins import marginal_effects, margins
from multinomial.numerics.covariance import dense
from support import jacobian, quietly, refused

MODES, CASES = ["a", "b", "c", "d"], {"case": "case", "alternative": "mode"}
FIGURES = ["estimate", "std_error"]


def journeys(n=240):
    """People make four choices each. A third lack a, and a fifth lack d."""
    generator = np.random.default_rng(1)
    data = pd.DataFrame({"case": np.arange(n).repeat(4), "mode": MODES * n})
    data["person"], data["w"], data["g"] = data.case // 4, 1 + data.case % 3, data.case % 2
    data["income"] = generator.uniform(1, 3, n)[data.person]
    data["cost"], data["time"] = generator.uniform(1, 3, (2, 4 * n))
    data["seat"] = generator.choice(["hard", "soft"], 4 * n)
    lacking = (data["mode"] == "a") & (data.case % 3 == 0)
    data = data[~(lacking | (data["mode"] == "d") & (data.case % 5 == 0))]
    utility = -np.where(data.person % 3, 0.5, 3) * data.cost - data.time / 2
    utility += (data["mode"] == "b") * 1.5 * generator.normal(size=n)[data.person]
    utility += generator.gumbel(size=len(data))
    data = data.assign(y=utility == utility.groupby(data.case).transform("max"))
    return data.sample(frac=1, random_state=2)


DATA = journeys()
WHOLE, SHORT = "y ~ cost + seat | income | time", "y ~ cost + time | income"
MODELS = {
    "conditional": (WHOLE, {}),
    "transformed": ("y ~ log(cost) + cost:income + offset(-time / 2) + time:mode", {}),
    "constrained": (WHOLE, {"constraints": "a:time = -0.4"}),
    "nested": (WHOLE, {"nests": {"public": ["b", "c"]}}),
    "mixed": (SHORT, {"person": "person", "random": ["cost", "b:(Intercept)"]}),
    "latent": (
        "y ~ cost + time | 0",
        {"person": "person", "latent_classes": 2, "membership": "~ income", "starts": 3},
    ),
}
every_model = pytest.mark.parametrize("name", MODELS)
DEARER = {"cost": lambda x: 1.1 * x}
# A fifth mode, like b but quicker, for half of the cases.
LARGER = pd.concat(
    [DATA, DATA.query("mode == 'b' and g == 1").assign(mode="e", time=1.0)], ignore_index=True
)


def choice(formula=WHOLE, data=DATA, **options):
    with quietly():
        return mn.choice(formula, data, **CASES | options)


@cache
def fitted(name):
    return choice(MODELS[name][0], **MODELS[name][1])


def scaled(name, factor, mode=None, data=DATA):
    return data.assign(
        **{name: data[name].mask(data["mode"].eq(mode or data["mode"]), lambda x: x * factor)}
    )


@every_model
def test_shares_against_predictions(name):
    fit = fitted(name)
    now, dearer = fit.predict().mean(), fit.predict(scaled("cost", 1.1, "c")).mean()
    assert_allclose(fit.margins().estimate, now)
    found = fit.margins(DEARER, alternative="c", compare="reference")
    assert_allclose(found.estimate, dearer - now)
    assert set(found.alternative) == {"c"}
    assert_allclose(fit.margins({"cost": scaled("cost", 1.1, "c").cost}).estimate, dearer)
    fewer = fit.predict(DATA[DATA["mode"] != "a"])
    found = fit.margins(without="a", by="g")
    assert_allclose(found.estimate, fewer.groupby(fewer.index % 2).mean().stack())
    found = fit.margins(without="a", compare="reference", outcomes={"bc": ["b", "c"]})
    assert_allclose(found.estimate, (fewer.mean() - now)[["b", "c"]].sum())
    both = DATA.assign(cost=DATA.cost.mask(DATA["mode"].isin(["a", "d"]), 2), income=1.5)
    found = fit.margins({"cost": 2, "income": 1.5}, alternative=["a", "d"])
    assert_allclose(found.estimate, fit.predict(both).mean())


@every_model
@pytest.mark.parametrize("variable", ["cost", "time", "income"])
def test_elasticities_against_predictions(name, variable):
    fit, modes = fitted(name), [None] if variable == "income" else MODES
    up, down = (
        np.array([fit.predict(scaled(variable, np.exp(by), mode)) for mode in modes])
        for by in (1e-5, -1e-5)
    )
    found = fit.marginal_effects(variable, measure="elasticity")
    assert_allclose(found.estimate, np.log(up.mean(1) / down.mean(1)).ravel() / 2e-5, 1e-5, 1e-8)
    assert ("alternative" in found) == (variable != "income")
    with np.errstate(invalid="ignore"):  # where the outcome isn't on offer
        expected = np.nanmean(np.log(up / down), axis=1).ravel() / 2e-5
    found = fit.marginal_effects(variable, measure="elasticity", aggregate=False)
    assert_allclose(found.estimate, expected, 1e-5, 1e-8)


def test_the_logits_closed_forms():
    """dP_j / dx_k = b P_j ([j = k] - P_k)."""
    fit = fitted("conditional")
    p, slope = fit.predict().to_numpy(), fit.params["cost"]
    cost = DATA.pivot(index="case", columns="mode", values="cost").fillna(0).to_numpy()
    slopes = slope * p[:, None] * (np.eye(4) - p[:, :, None])
    assert_allclose(fit.marginal_effects("cost").estimate, slopes.mean(0).ravel(), 1e-7)
    found = fit.marginal_effects("cost", measure="elasticity")
    assert_allclose(found.estimate, ((slopes * cost[..., None]).sum(0) / p.sum(0)).ravel(), 1e-7)
    assert list(found.alternative) == np.repeat(MODES, 4).tolist()


def test_against_mlogit():
    """From mlogit 1.1.3: effects(type="rr"), and the mean of a nested fit's predictions."""
    trips = mn.datasets.load("travel").astype({"mode": str})
    fit = mn.choice("chosen ~ cost + wait | income", trips, case="trip", alternative="mode")
    means = trips.groupby("mode", as_index=False).mean().assign(trip=1)
    own, cross = (
        [-0.81804471, -1.11180151, -0.69309902, -1.02885690],
        [0.30361814, 0.14764955, 0.34952292, 0.39387948],
    )
    found = fit.marginal_effects("cost", data=means, measure="elasticity")
    assert_allclose(found.estimate, np.where(np.eye(4), own, np.c_[cross]).ravel(), 1e-5)
    nested = fit.update(nests={"public": ["bus", "train"], "other": ["air", "car"]})
    found = nested.margins(DEARER, alternative="bus")
    assert_allclose(found.estimate, [0.27644586, 0.12657087, 0.29005781, 0.30692546], 1e-5)


def test_dask_against_memory():
    frames = pytest.importorskip("dask.dataframe")
    data = DATA.sort_values("case").set_index("case", drop=False).rename_axis(None)
    lazy, fit = (choice(data=e, cov_type="HC1") for e in (frames.from_pandas(data, 2), data))
    options = {"by": "g", "without": "a", "measure": "elasticity", "outcomes": ["b", "c"]}
    found, expected = (each.marginal_effects("cost", **options) for each in (lazy, fit))
    assert_allclose(found[FIGURES], expected[FIGURES], 1e-6)
    with refused("no alternative left"):
        lazy.margins(without=["b", "c"])


def test_steps_change_one_alternative():
    fit, is_c = fitted("conditional"), DATA["mode"] == "c"
    hard, soft = (fit.predict(DATA.assign(seat=DATA.seat.mask(is_c, e))) for e in ("hard", "soft"))
    assert_allclose(fit.marginal_effects("seat", alternative="c").estimate, (soft - hard).mean())
    more = fit.predict(DATA.assign(cost=DATA.cost + is_c * DATA.cost.std())) - fit.predict()
    assert_allclose(
        fit.marginal_effects("cost", alternative="c", change="sd").estimate, more.mean()
    )
    spread = DATA.groupby("case").income.first().std()
    more = fit.predict(DATA.assign(income=DATA.income + spread)) - fit.predict()
    assert_allclose(fit.marginal_effects("income", change="sd").estimate, more.mean())


def written_out(name):
    """The probabilities of the five modes, where e has the parameters of b."""
    b, like = fitted(name).params, LARGER["mode"].replace("e", "b")

    def own(term, prefix=""):
        return like.map(lambda mode: b.get(f"{prefix}{mode}:{term}", 0.0))

    def wide(values, absent=-np.inf):
        table = LARGER.assign(v=values).pivot(index="case", columns="mode", values="v")
        return table.fillna(absent).to_numpy()

    utility = own("(Intercept)") + own("income") * LARGER.income + b["cost"] * LARGER.cost
    utility += (own("time") + b.get("time", 0)) * LARGER.time
    utility = wide(utility + b.get("seatsoft", 0) * (LARGER.seat == "soft"))
    if name == "nested":
        inner = np.exp(utility[:, [1, 2, 4]] / b["lambda(public)"])
        terms = np.exp(utility)
        terms[:, [1, 2, 4]] = inner * inner.sum(1, keepdims=True) ** (b["lambda(public)"] - 1)
        return terms / terms.sum(1, keepdims=True)
    if name != "mixed":
        return softmax(utility, axis=1)
    points, weights = roots_hermitenorm(40)
    cost, constant = (
        b["sd(cost)"] * wide(LARGER.cost, 0),
        b["sd(b:(Intercept))"] * wide(1.0 * (like == "b"), 0),
    )
    moved = utility + points[:, None, None, None] * cost + points[:, None, None] * constant
    return np.einsum("i,j,ijnk->nk", weights, weights, softmax(moved, axis=3)) / (2 * np.pi)


@pytest.mark.parametrize("name", ["conditional", "constrained", "nested", "mixed"])
def test_an_added_alternative_against_the_formula(name):
    fit, expected = fitted(name), written_out(name).mean(0)
    found = fit.margins(data=LARGER.drop(columns="y"), like={"e": "b"})
    assert list(found.outcome) == [*MODES, "e"]
    assert_allclose(found.estimate, expected, 1e-5)
    found = fit.margins(data=LARGER, like={"e": "b"}, compare="reference")
    assert_allclose(found.estimate, expected - [*fit.predict().mean(), 0], atol=1e-6)


@every_model
def test_a_new_alternative_in_place_of_its_model(name):
    """In a third of the cases it comes first."""
    fit, data = fitted(name), DATA.assign(mode=DATA["mode"].replace("b", "e"))
    found = fit.margins(data=data, like={"e": "b"}).set_index("outcome")
    assert_allclose(found.loc[list("aecd"), FIGURES], fit.margins()[FIGURES], 1e-7)


@every_model
def test_gradients_against_differences(name):
    analysis, new = fitted(name)._analysis, {"data": LARGER[LARGER.case < 12], "like": {"e": "b"}}
    fit = analysis.fit
    for asked in (
        margins(analysis, without="a", **new),
        marginal_effects(analysis, "time", measure="elasticity", alternative="e", **new),
    ):

        def values(theta, asked=asked):
            moved = replace(fit, solution=replace(fit.solution, theta=theta))
            return asked(replace(analysis, fit=moved)).values

        expected = jacobian(values, fit.solution.theta, 5e-4)
        assert_allclose(dense(asked(analysis).gradient), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "errors",
    [{}, {"cov_type": "HC1"}, {"cluster": "person"}, {"sampling_weights": "w", "strata": "g"}]
    + [{"cov_type": "bootstrap", "replications": 20}, {"weights": "w"}],
    ids=str,
)
def test_variables_of_the_case_alone_against_multinom(errors):
    data = DATA[DATA.groupby("case").y.transform("size") == 4].sort_values("case")
    fit = choice("y ~ 1 | income", data, **errors)
    with quietly():
        plain = mn.multinom("mode ~ income", data[data.y], **errors)
    for ask in (
        lambda f: f.margins({"income": lambda x: x + 1}, "g", predictors="sampled"),
        lambda f: f.marginal_effects(change="sd"),
    ):
        assert_allclose(ask(fit)[[*FIGURES, "df"]], ask(plain)[[*FIGURES, "df"]], 1e-6)
    found = fit.marginal_effects(measure="elasticity", aggregate=False)
    assert_allclose(found[FIGURES], plain.marginal_effects(measure="elasticity")[FIGURES], 1e-6)


@pytest.mark.parametrize("aggregate", [True, False])
def test_a_clusters_influence_is_the_derivative_by_its_weight(aggregate):
    data = DATA.assign(site=DATA.person % 6)

    def results(fit):
        options = {"alternative": "a", "measure": "elasticity", "aggregate": aggregate}
        found = fit.marginal_effects("cost", **options)
        return pd.concat([found, fit.margins(DEARER, alternative="c", without="d")[:3]])

    def estimates(weights):
        return results(
            choice(SHORT, data, weights=weights[data.site], cov_type="nonrobust")
        ).estimate

    influences = jacobian(estimates, np.ones(6), 1e-3)
    found = results(choice(SHORT, data, cluster="site", cov_type="CR1"))
    assert_allclose(found.std_error, np.sqrt((influences**2).sum(1) * 6 / 5), 1e-4)


@every_model
def test_sampled_predictors_and_two_fits(name):
    fit = fitted(name)
    fixed, sampled = (fit.margins(without="d", predictors=each) for each in ("fixed", "sampled"))
    assert (sampled.std_error > fixed.std_error)[:3].all() and sampled.std_error[3] == 0
    other = choice(MODELS[name][0], cluster="person", **MODELS[name][1])
    found = mn.estimate(lambda a, b: a.margins(DEARER) + b.margins(DEARER), other, other.update())
    assert_allclose(found[FIGURES], 2 * other.margins(DEARER)[FIGURES], 1e-4)


@pytest.mark.parametrize("new", [{}, {"data": LARGER, "like": {"e": "b"}}], ids=["fitted", "new"])
def test_imputations_against_rubins_rules(new):
    copies = [DATA.assign(cost=DATA.cost + np.sin(m * DATA.index) / 5) for m in (1, 2)]
    *each, found = (
        choice(data=data, cluster="person").margins(DEARER, alternative="c", **new)
        for data in (*copies, copies)
    )
    estimates, errors = (np.array([f[column] for f in each]) for column in FIGURES)
    assert_allclose(found.estimate, estimates.mean(0))
    assert_allclose(found.std_error**2, (errors**2).mean(0) + 1.5 * estimates.var(0, ddof=1))


def test_new_data_keep_their_weights_and_what_is_available(tmp_path):
    data = DATA.assign(open=DATA.y | (DATA.cost < 2.8))
    fit = choice(data=data, weights="w", available="open")
    assert_allclose(fit.margins(data=data)[FIGURES], fit.margins()[FIGURES])
    assert_allclose(fit.margins(data=data.drop(columns="w")).estimate, fit.predict().mean())
    fit.save(tmp_path / "fit.json")
    found, expected = (
        each.margins({"seat": "soft"} | DEARER, "g", alternative="b", data=data)
        for each in (mn.load(tmp_path / "fit.json"), fit)
    )
    assert_allclose(found[FIGURES], expected[FIGURES])


def test_replicates_leave_new_cases_as_they_are():
    fit, one = choice(cov_type="jackknife", cluster="person"), DATA[DATA.case == 1]
    assert_allclose(fit.margins(data=one).std_error, fit.predict_interval(one).std_error, 0.03)


@pytest.mark.parametrize("mixing", [{}, {"person": "person", "random": ["cost"]}], ids=str)
def test_unnamed_alternatives_are_named_by_new_data(mixing):
    fit = choice("y ~ cost + time", alternative=None, **mixing)
    expected = fit.predict(LARGER).groupby(LARGER["mode"]).sum() / 240
    assert_allclose(fit.margins(data=LARGER, named_by="mode").estimate, expected)
    found = fit.marginal_effects("cost", data=LARGER, named_by="mode", measure="elasticity")
    assert len(found) == 25 and "e " in str(mn.table(found))
    for ask in (fit.margins, fit.marginal_effects, lambda: fit.margins(data=LARGER)):
        with refused("needs named alternatives"):
            ask()


def test_separation():
    """No one chooses d, so its share is 0, and the others' are as if it weren't there."""
    data = DATA[~DATA.case.isin(DATA.case[DATA.y & (DATA["mode"] == "d")])]
    fit, fewer = choice(SHORT, data), choice(SHORT, data[data["mode"] != "d"])
    for ask in (
        lambda f: f.margins(DEARER, alternative="c"),
        lambda f: f.margins(without="b"),
        lambda f: f.marginal_effects("cost", alternative="b", measure="elasticity"),
    ):
        assert_allclose(ask(fit)[FIGURES][::2], ask(fewer)[FIGURES][::2], 1e-5)
    assert ask(fit).status[3] == "undefined"


def test_tables_and_plots():
    fit, names = fitted("nested"), {"level_labels": {"mode": {"a": "Air"}}}
    found = fit.marginal_effects("cost", measure="elasticity")
    cells = mn.table(found, **names).to_frame()
    assert cells.shape[1] == 4 and cells.columns[0][0] == "Air"
    assert cells.loc[("cost", "Air")].iloc[1].startswith(f"{found.estimate[1]:.3f} (")
    cells, found = mn.table(fit, "effects", **names).to_frame(), fit.marginal_effects("seat")
    assert cells.loc[("seat", "b, soft vs hard")].iloc[2].startswith(f"{found.estimate[6]:.3f} (")
    found = fit.margins(DEARER, alternative="c", without="a", data=LARGER, like={"e": "b"})
    assert "(, )" not in str(mn.table(found))
    assert not re.search("set|Added|Removed|Averages", str(mn.table(found, language="zh")))
    figure = mn.plot.probabilities(fit, "cost", alternative="c", values=[1, 2, 3])
    expected = fit.margins({"cost": [1, 2, 3]}, alternative="c", outcomes="a").estimate
    assert_allclose(figure.axes[0].lines[0].get_ydata(), expected)
    assert mn.plot.marginal_effects(fit, "cost", {"income": [1, 2]}).axes
    assert mn.plot.marginal_effects(fit).axes
    with refused("Say whose is to change"):
        mn.plot.probabilities(fit, "cost")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alternative": "c"}, "use outcomes="),
        ({"at": {"income": 1}, "alternative": "c"}, "varies by alternative"),
        ({"at": DEARER, "alternative": "z"}, "alternative 'z'"),
        ({"at": DEARER, "alternative": "c", "without": "c"}, "in both"),
        ({"at": {"mode": "a"}}, "names the alternatives"),
        ({"at": {"income": DATA.cost}}, "describes the case"),
        ({"by": "seat"}, "varies within cases"),
        ({"at_means": True}, "typical one"),
        ({"without": ["b", "c"]}, "no alternative left"),
        ({"like": {"e": "b"}}, "new alternatives of data="),
        ({"data": LARGER}, "say which of those it is like"),
        ({"data": DATA, "like": {"e": "b"}}, "no row for it"),
        ({"data": DATA, "like": {"c": "b"}}, "a fitted one"),
        ({"data": DATA, "named_by": "mode"}, "without alternative="),
        ({"data": DATA, "predictors": "sampled"}, "taken as given"),
        ({"data": DATA.assign(cost=np.nan)}, "cost is missing"),
        ({"data": DATA.assign(income=DATA.cost)}, "describes the case"),
        ({"data": DATA.drop(columns="case")}, "no column 'case'"),
        ({"data": pd.concat([DATA, DATA])}, "more than once"),
        ({"data": DATA[:0]}, "no rows"),
    ],
)
def test_refusals(options, message):
    with refused(message):
        fitted("conditional").margins(**options)


def test_other_models_have_no_alternatives():
    fit = mn.multinom("mode ~ income", DATA[DATA.y])
    with refused("from mn.choice"):
        mn.plot.probabilities(fit, "income", alternative="a")
