"""The checks that every model must pass. `support.LACKS` says which apply to each.

To add a model, add a line to `MODELS`. In tests/, `python -m models.test_common_checks` writes
the manual's table of what each model does.
"""

import pickle
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import multinomial as mn
from multinomial.effects.margins import marginal_effects
from multinomial.fitting.unit_search import UnitSearch
from multinomial.fitting.units import UnitRows
from multinomial.models.predictions import Predictions
from multinomial.models.random_likelihood import Rule
from multinomial.models.support import FEATURES, LACKS, refusal
from multinomial.numerics.covariance import dense
from support import jacobian, quietly, refused, simulate

pytestmark = pytest.mark.filterwarnings("ignore::multinomial.MultinomialWarning")
PAGE = Path(__file__).resolve().parents[2] / "docs" / "models.md"
TABLE = re.compile(r"^\| Model \| Lacks \|.*?\n\n", re.MULTILINE | re.DOTALL)


def people(n_classes):
    """Classes that rise with x, and differ by site."""
    data, generator = simulate(240, seed=3), np.random.default_rng(4)
    latent = data.x + (data.g == "b") + generator.normal(size=25)[data.site]
    latent += generator.logistic(size=len(data))
    return data.assign(y=pd.qcut(latent, n_classes, labels=False), case=data.index)


def offers():
    """Each of those people's three options. Some lack one that they didn't choose."""
    data = people(3).merge(pd.DataFrame({"option": [0, 1, 2]}), how="cross")
    data["y"] = data.y == data.option
    data["x"] = np.random.default_rng(5).normal(size=len(data)) + data.y / 2
    return data[data.y | (data.index % 7 > 0)].assign(v=lambda d: np.cos(d.index))


def panel():
    """The same, but each site makes its choices by tastes of its own."""
    data, generator = offers(), np.random.default_rng(6)
    slopes = np.where(data.site % 3, 2.0, -0.4) + generator.normal(size=25)[data.site] / 4
    tastes = np.exp(generator.normal(size=25) * 0.7)[data.site]
    utility = slopes * data.x + tastes * data.v + generator.gumbel(size=len(data))
    return data.assign(y=utility == utility.groupby(data.case).transform("max"), u=data.site % 4)


ROWS, OFFERS, PANEL = people(3), offers(), panel()
SETS = OFFERS.assign(y=lambda d: d.y | (d.v > 0.6))[lambda d: ~d.groupby("case").y.transform("all")]
PEOPLE = {"case": "case", "alternative": "option", "person": "site"}
PLAIN, GROUPED, NAMED = "y ~ x + z + g", "y ~ x + z + (1 | site)", "y ~ x | z + g | v"
CASES = {"case": "case", "alternative": "option"}


def lasso(formula, data, **options):
    return mn.lasso(formula, data, cv=None, **options).at(0.02)


MODELS = {
    "multinomial": (mn.multinom, "y ~ x * h + z + g", ROWS, {}),
    "binary": (mn.multinom, PLAIN, people(2), {}),
    "separated": (mn.multinom, PLAIN, ROWS[(ROWS.g != "c") | (ROWS.y != 2)], {}),
    "firth": (mn.multinom, PLAIN, ROWS, {"method": "firth"}),
    "nnet": (mn.multinom, PLAIN, ROWS, {"method": "nnet", "reltol": 1e-16, "maxiter": 999}),
    "descent": (mn.multinom, PLAIN, ROWS, {"method": "gd"}),
    "ridge": (mn.multinom, PLAIN, ROWS, {"ridge": 2.0}),
    "lasso": (lasso, PLAIN, ROWS, {}),
    "constrained": (mn.multinom, PLAIN, ROWS, {"constraints": "1:z = 2:z, 1:gb = 0.3"}),
    "constrained firth": (
        mn.multinom,
        PLAIN,
        ROWS,
        {"constraints": "1:z = 2:z", "method": "firth"},
    ),
    "random intercepts": (mn.multinom, GROUPED, ROWS, {"re_covariance": "shared", "points": 25}),
    "cumulative": (mn.ordinal, "y ~ x + g + offset(z / 5) + z", people(6), {}),
    "nominal": (mn.ordinal, "y ~ x + z + g * h", ROWS, {"nominal": "~ g * h"}),
    "adjacent firth": (mn.ordinal, PLAIN, ROWS, {"kind": "adjacent", "method": "firth"}),
    "continuation": (mn.ordinal, PLAIN, people(4), {"kind": "continuation", "link": "cloglog"}),
    "probit": (mn.ordinal, PLAIN, people(5), {"link": "probit"}),
    "ordinal ridge": (mn.ordinal, PLAIN, people(5), {"link": "loglog", "ridge": 2.0}),
    "probit with groups": (mn.ordinal, GROUPED, ROWS, {"link": "probit", "points": 25}),
    "choice": (mn.choice, NAMED, OFFERS, CASES),
    "choice ridge": (mn.choice, NAMED, OFFERS, CASES | {"ridge": 2.0}),
    "choice constrained": (mn.choice, NAMED, OFFERS, CASES | {"constraints": "0:v = 1:v"}),
    "matched firth": (mn.choice, "y ~ x + x:z + v", OFFERS, {"case": "case", "method": "firth"}),
    "several cases": (mn.choice, "y ~ x + x:z + v", SETS, {"case": "case"}),
    "several cases firth": (
        mn.choice,
        "y ~ x + x:z + v",
        SETS,
        {"case": "case", "method": "firth"},
    ),
    "random slopes": (mn.ordinal, "y ~ x + z + (1 + z | site)", ROWS, {"points": 17}),
    "nested": (mn.choice, NAMED, OFFERS, CASES | {"nests": {"near": [1, 2]}}),
    "mixed": (
        mn.choice,
        "y ~ x + v | z",
        PANEL,
        PEOPLE
        | {
            "random": {"x": "normal", "v": "lognormal"},
            "re_covariance": "unstructured",
            "points": 35,
        },
    ),
    "latent": (
        mn.choice,
        "y ~ x + v | z",
        PANEL,
        PEOPLE | {"latent_classes": 2, "membership": "~ u", "starts": 4},
    ),
}
MIXED = ["random intercepts", "probit with groups", "random slopes", "nested", "mixed", "latent"]
# These stop near the maximum, and not at it.
TOLERANCE = {"nnet": 1e-4, "descent": 1e-4, "lasso": 1e-4, "random intercepts": 1e-4}
TOLERANCE |= dict.fromkeys(["probit with groups", "random slopes", "mixed"], 1e-4)
# In these, z has one slope for all the classes.
ONE_SLOPE = [n for n, (kind, *_) in MODELS.items() if kind is mn.ordinal] + ["matched firth"]
ONE_SLOPE += ["several cases", "several cases firth"]


def fitted(name, data=None, formula=None, **options):
    function, own_formula, own_data, own = MODELS[name]
    with quietly():
        return function(formula or own_formula, own_data if data is None else data, **own | options)


plain = cache(fitted)


def data_of(name):
    return MODELS[name][2]


def having(*features, but=()):
    """Run a check on each model that declares none of these features lacking."""
    names = [n for n in MODELS if all(map(plain(n)._analysis.fit.supports, features))]
    return pytest.mark.parametrize("name", [name for name in names if name not in but])


def assert_same(name, one, other):
    tolerance = TOLERANCE.get(name, 1e-7)
    assert_frame_equal(one, other, rtol=tolerance, atol=tolerance, check_dtype=False)


def repeated(data, counts):
    """Repeat each case, as a new one."""
    copies = data.loc[data.index.repeat(counts)]
    return copies.assign(case=copies.case * 10 + copies.groupby(level=0).cumcount())


def test_every_kind_of_model_is_checked():
    kinds = {kind for name in MODELS for kind in plain(name)._analysis.fit.kinds}
    no_new_models = {
        "decay",
        'ridge="cv"',
        "recalibrated",
        "sparse input",
        "weights with no person",
    }
    assert LACKS.keys() - kinds == no_new_models


@having()
def test_derivatives_against_differences(name):
    analysis = plain(name)._analysis
    fit, sample = analysis.fit.exact, analysis.sample
    likelihood, theta = fit.likelihood(sample), 0.9 * fit.solution.theta
    own = theta[: likelihood.size]
    point = likelihood.at(own, curvature=True)
    assert_allclose(
        point.gradient, jacobian(lambda t: likelihood.at(t, False).value, own), atol=1e-6
    )
    bending = jacobian(lambda t: likelihood.at(t, False).gradient, own)
    assert_allclose(point.curvature, -bending, atol=1e-6)
    if not fit.supports("predict"):
        return

    [block] = sample.blocks().sum(lambda block: [block.take(np.arange(4))])

    def predictions(at):
        return Predictions(fit.model, at, block.x, block.offset)

    found = dense(predictions(theta).gradient(np.ones(block.counts.shape)))
    assert_allclose(
        found, jacobian(lambda t: predictions(t).probabilities.ravel(), theta), atol=1e-6
    )


@pytest.mark.parametrize("name", MIXED)
def test_the_derivatives_of_units_against_differences(name):
    analysis = plain(name)._analysis
    fit, model = analysis.fit, analysis.fit.model
    if name == "mixed":  # the quadrature's own error must be smaller still
        model = replace(model, mixing=replace(model.mixing, rule=Rule(171)))
    batches = UnitRows(fit, analysis.sample).batches(model.mixing)
    search, theta = (
        UnitSearch(batches, model.family, np.eye(model.predictor.size)),
        fit.solution.theta,
    )
    found = search.height(model.mixing, theta := 0.9 * theta)
    slopes = jacobian(lambda t: search.height(model.mixing, t, False).value, theta)
    assert_allclose(found.gradient, slopes, atol=1e-5)
    bending = jacobian(lambda t: search.height(model.mixing, t).gradient, theta)
    assert_allclose(found.information, -bending, atol=1e-4)
    for batch in batches:
        each, whole = (
            model.mixing.part(batch, model.family, theta).derivatives(by) for by in (True, False)
        )
        assert_allclose(each.scores.sum(axis=0), whole.scores[0], atol=1e-9)
        assert_allclose(each.information.sum(axis=0), whole.information[0], atol=1e-9)


@having()
def test_row_order(name):
    other = fitted(name, data_of(name).sample(frac=1, random_state=1))
    assert_same(name, other.tidy(), plain(name).tidy())
    if hasattr(other, "predict"):
        assert_allclose(other.predict(data_of(name)), plain(name).predict(), atol=1e-5)


@having("tests", but=["nnet"])  # R's path depends on them
@pytest.mark.parametrize("unit", [1e-8, 1e9])
def test_units(name, unit):
    found = fitted(name, data_of(name).assign(x=lambda d: d.x * unit)).tidy()
    found.loc[
        found.term.str.match(r"x|sd\(x"), ["estimate", "std_error", "conf_low", "conf_high"]
    ] *= unit
    assert_same(name, found, plain(name).tidy())


@having()
@pytest.mark.parametrize("errors", [{}, {"cov_type": "HC1"}, {"cluster": "site"}], ids=str)
def test_weights_against_repeated_rows(name, errors):
    data, fit = data_of(name).assign(w=lambda d: d.w * (d.case % 17 > 0)), plain(name)
    if errors and not fit._analysis.fit.supports("robust errors"):
        errors = {}
    if name == "nested" and "cov_type" in errors:
        with refused("Repeat its rows"):
            fitted(name, data, weights="w", **errors)
        return
    weighted = fitted(name, data, weights="w", **errors)
    longer = fitted(name, repeated(data, data.w), **errors)
    for result in (each for each in ("tidy", "glance", "marginal_effects") if has(fit, each)):
        assert_same(name, getattr(weighted, result)(), getattr(longer, result)())


@having("relevel")
def test_the_baseline_changes_only_how_it_is_reported(name):
    fit = plain(name)
    other = fit.relevel(1)
    assert other.baseline == 1 and other.llf == pytest.approx(fit.llf)
    assert_allclose(other.predict(), fit.predict(), atol=1e-5)
    if "constraints" not in MODELS[name][3]:  # they are written against the baseline
        assert_same(name, other.tidy(), fitted(name, baseline=1).tidy())


@having("anova", "likelihood ratios in anova")
def test_submodels_against_fresh_fits(name):
    fit, term = (
        plain(name),
        "x:h" if name == "multinomial" else "x:z" if "x:z" in MODELS[name][1] else "x",
    )
    first, bar, rest = MODELS[name][1].partition(" | z")
    smaller = fitted(name, formula=f"{first} - {term}{bar}{rest}")
    assert_same(name, fit.update(f". ~ . - {term}").tidy(), smaller.tidy())
    found = [fit.anova().statistic[term], fit.drop1(term).statistic[term]]
    expected = smaller.deviance - fit.deviance
    if fit.method == "firth":  # the smaller keeps the larger's penalty
        expected = mn.compare(smaller, fit).statistic[1]
    assert_allclose(found, expected, 1e-5)


@having("robust errors", "resampling", but=["separated"])
def test_replicates_against_fresh_fits(name):
    data = data_of(name).assign(site=lambda d: d.site % 8)
    # Firth's penalty feels the weights, which a replicate scales up.
    scaled = {"weights": np.full(len(data), 8 / 7), "cov_type": "nonrobust"}
    draws = [
        fitted(name, data, subset=data.site != site, **scaled).tidy().estimate for site in range(8)
    ]
    fit = fitted(name, data, cluster="site", cov_type="jackknife")
    assert_allclose(fit.tidy().std_error.fillna(0), np.sqrt(7 * np.var(draws, axis=0)), 1e-4, 1e-9)


# These are infinite, inexact, or have a penalty that the sandwich leaves out.
NO_DERIVATIVE = ["separated", "descent", *(name for name in MODELS if "firth" in name)]


@having("robust errors", "resampling", but=NO_DERIVATIVE)
def test_a_clusters_influence_is_the_derivative_by_its_weight(name):
    data = data_of(name).assign(site=lambda d: d.site % 6)

    def estimates(weights):
        return fitted(name, data, weights=weights[data.site], cov_type="nonrobust").tidy().estimate

    influences = jacobian(estimates, np.ones(6), 1e-3)
    fit = fitted(name, data, cluster="site", cov_type="CR1")
    assert_allclose(fit.cov_params().fillna(0), influences @ influences.T * 6 / 5, 1e-4, 1e-7)


@having("robust errors", "imputations")
@pytest.mark.parametrize("errors", [{}, {"cluster": "site", "cov_type": "CR3"}], ids=str)
def test_imputations_against_rubins_rules(name, errors):
    copies = [data_of(name).assign(x=lambda d, m=m: d.x + np.sin(m * d.index) / 3) for m in (1, 2)]
    each = [fitted(name, copy, **errors).tidy() for copy in copies]
    estimates, variances = (np.array([f[c] for f in each]) for c in ("estimate", "std_error"))
    total = (variances**2).mean(axis=0) + 1.5 * estimates.var(axis=0, ddof=1)
    found, known = fitted(name, copies, **errors).tidy(), total > 1e-20
    assert_allclose(found.estimate, estimates.mean(axis=0), 1e-6)
    assert_allclose(found.std_error[known], np.sqrt(total[known]), 1e-6)


@having("robust errors")
@pytest.mark.parametrize(
    "errors",
    [{"cov_type": "HC1"}, {"cluster": "site"}, {"cov_type": "bootstrap", "replications": 30}],
    ids=str,
)
def test_every_kind_of_error_reaches_every_output(name, errors):
    if "replications" in errors and not plain(name)._analysis.fit.supports("resampling"):
        with refused("too slow"):
            fitted(name, **errors)
        return
    fit = fitted(name, **errors)
    own, usual = (each.tidy().query("term == 'x'").iloc[0] for each in (fit, plain(name)))
    assert own.estimate == pytest.approx(usual.estimate)
    assert 1e-4 < abs(np.log(own.std_error / usual.std_error)) < 0.7
    test = fit.t_test(label := "x" if own.outcome == "(all)" else f"{own.outcome}:x").iloc[0]
    assert_allclose([test.std_error, test.p_value], [own.std_error, own.p_value])
    assert fit.wald_test(label).p_value[0] == pytest.approx(own.p_value)
    assert f"{own.std_error:.4f}" in str(fit.summary())
    assert f"({own.std_error:.3f})" in str(mn.table(fit, "coef"))
    outputs = {"anova": lambda f: f.anova("wald").statistic}
    outputs["predict_interval"] = lambda f: f.predict_interval().std_error
    outputs["marginal_effects"] = lambda f: f.marginal_effects("x").std_error
    for output in (outputs[each] for each in outputs if has(fit, each)):
        assert np.nanmax(np.abs(np.log(output(fit) / output(plain(name))))) > 1e-4


ERRORS = [{}, {"cluster": "site"}, {"cov_type": "bootstrap", "replications": 20}]


def with_errors(name, errors):
    needs = ["robust errors"] * bool(errors) + ["resampling"] * ("replications" in errors)
    return fitted(name, **errors) if all(map(plain(name)._analysis.fit.supports, needs)) else None


def assert_same_figures(one, other):
    figures = ["estimate", "std_error", "conf_low", "conf_high"]
    assert_allclose(one[figures], other[figures], rtol=1e-7, atol=1e-10)


@having("shares of the fitted cases")
def test_measures_and_outcomes_against_differences(name):
    """A numerical gradient of each estimate, in the fit's own parameters."""
    analysis, classes = plain(name)._analysis, plain(name).classes
    fit, outcomes = analysis.fit, {"first": classes[:1], "rest": classes[1:]}
    for asked in (
        marginal_effects(analysis, "x", measure="odds ratio", outcomes=outcomes),
        marginal_effects(analysis, "z", by="h", measure="elasticity", outcomes=outcomes),
        marginal_effects(analysis, "x", measure="elasticity", outcomes="mean"),
        marginal_effects(analysis, "x", measure="elasticity", outcomes=[1], aggregate=False),
    ):

        def values(theta, asked=asked):
            moved = replace(fit, solution=replace(fit.solution, theta=theta))
            return asked(replace(analysis, fit=moved)).values

        expected = jacobian(values, fit.solution.theta, 5e-4)
        assert_allclose(dense(asked(analysis).gradient), expected, rtol=1e-5, atol=1e-7)


def whose(fit):
    """In a choice model, x changes for one alternative."""
    return {"alternative": 1} if isinstance(fit, mn.ChoiceResults) else {}


def has(fit, result):
    has_shares = fit._analysis.fit.supports("shares of the fitted cases")
    return hasattr(fit, result) and (has_shares or not result.startswith("margin"))


@having("shares of the fitted cases")
def test_measures_and_outcomes_against_predictions(name):
    fit, data = plain(name), data_of(name)
    rows = data.option == 1 if whose(fit) else 1
    now, moved = (fit.predict(data.assign(x=data.x + by * rows)).to_numpy() for by in (0, 1))
    ratios = fit.marginal_effects("x", measure="ratio", outcomes="cumulative", **whose(fit))
    assert_allclose(ratios.estimate, (moved.mean(0).cumsum() / now.mean(0).cumsum())[:-1], 1e-6)
    assert_allclose(fit.margins(outcomes="mean").estimate, now.mean(0) @ fit.classes)
    if hasattr(fit, "predict_interval"):
        means = fit.predict_interval(data[data.case.isin(data.case.unique()[:5])], outcomes="mean")
        assert_allclose(means.estimate, now[:5] @ fit.classes)
    up, down = (fit.predict(data.assign(z=data.z * np.exp(by))) for by in (1e-5, -1e-5))
    plainly = {"aggregate": False} if whose(fit) else {}
    slopes = fit.marginal_effects("z", measure="elasticity", outcomes=[0, 1], **plainly)
    assert_allclose(slopes.estimate, np.log(up[[0, 1]] / down[[0, 1]]).mean() / 2e-5, 1e-5, 1e-8)


@having()
@pytest.mark.parametrize("errors", ERRORS, ids=str)
def test_estimate_against_the_fits_own_results(name, errors):
    if (fit := with_errors(name, errors)) is None:
        return
    assert_same_figures(mn.estimate(lambda m: m["x"], fit), fit.tidy().query("term == 'x'"))
    if has(fit, "margins"):
        at, own = [{"x": 0}, {"x": 1}], whose(fit)
        found = mn.estimate(
            lambda m: m.margins(at[1], **own) / m.margins(at[0], **own), fit, scale="log"
        )
        assert_same_figures(found, fit.margins(at, compare="reference", measure="ratio", **own))


@having("robust errors", but=["separated"])
def test_two_fits_to_the_same_clusters(name):
    """Doubling x halves its slope in every sample, so the two are perfectly correlated."""
    data = data_of(name)
    fit, other = (fitted(name, each, cluster="site") for each in (data, data.assign(x=2 * data.x)))
    own = fit.tidy().query("term == 'x'")
    found = mn.estimate(lambda a, b: a["x"] - b["x"], fit, other)
    figures = ["estimate", "std_error"]
    assert_allclose(found[figures], own[figures] / 2, TOLERANCE.get(name, 1e-6) * 10)


@having()
@pytest.mark.parametrize("design", [{}, {"cluster": "site"}, {"weights": "w"}], ids=str)
def test_a_new_subset_and_design_against_a_fresh_fit(name, design):
    if "cluster" in design and not plain(name)._analysis.fit.supports("robust errors"):
        return
    fit, fresh = fitted(name, subset="site > 4"), fitted(name, subset="site < 20", **design)
    assert_same(name, fit.update(subset="site < 20", **design).tidy(), fresh.tidy())


@having("heterogeneity_test", but=["binary", "constrained", "constrained firth", *ONE_SLOPE])
@pytest.mark.parametrize("errors", ERRORS[:2], ids=str)
def test_heterogeneity_against_its_hypothesis(name, errors):
    if (fit := with_errors(name, errors)) is not None:
        assert_allclose(fit.heterogeneity_test("z").p_value, fit.wald_test("1:z = 2:z").p_value)


@having("tests")
@pytest.mark.parametrize("errors", ERRORS[:2], ids=str)
def test_a_block_of_terms_against_its_hypothesis(name, errors):
    if (fit := with_errors(name, errors)) is not None:
        rows = np.eye(len(fit.tidy()))[fit.tidy().term.str.match("x")]
        assert_allclose(fit.wald_test(terms="x").p_value, fit.wald_test(rows).p_value)


@having("influence", but=["separated"])
def test_residuals_and_influence(name):
    fit, data = plain(name), data_of(name)
    if hasattr(fit, "residuals"):
        chosen = data[data.y].option if data.y.dtype == bool else data.y
        observed = data.y if "matched" in name else np.eye(len(fit.classes))[chosen]
        assert_allclose(fit.residuals(), observed - fit.predict(), atol=1e-12)
    found = fit.influence()
    assert found.leverage.sum() == pytest.approx(fit.effective_df)
    # One Newton step comes near to the fit without the case.
    cases = data.case.unique()
    at = np.argsort(found.cooks_distance.fillna(0).to_numpy())[len(cases) * 3 // 4]
    move = (fitted(name, data[data.case != cases[at]]).tidy().estimate - fit.tidy().estimate).values
    exact = move @ np.linalg.pinv(fit.cov_params().fillna(0), 1e-10) @ move / fit.effective_df
    assert found.cooks_distance.iloc[at] == pytest.approx(exact, rel=0.15)


@having()
def test_saved_against_live(name, tmp_path):
    fit, data = plain(name), data_of(name)
    fit.save(path := tmp_path / "fit.json")
    for stored in (mn.load(path), mn.load(path, data), pickle.loads(pickle.dumps(fit))):
        assert type(stored) is type(fit) and str(stored.summary()) == str(fit.summary())
        if hasattr(fit, "predict"):
            assert_allclose(stored.predict(data[:9]), fit.predict(data[:9]), 1e-12)
    assert_same(name, mn.load(path, data).update().tidy(), fit.tidy())
    assert_same(name, fit.model.fit(**fit._analysis.fit.settings.keywords).tidy(), fit.tidy())


@having("recalibrate", but=["separated"])
@pytest.mark.parametrize("slopes", [False, True])
def test_recalibrated_on_other_rows(name, slopes, tmp_path):
    """The update is the maximum in its rows, so another one there changes nothing."""
    data = data_of(name).query("x > -0.5 or case % 2 == 0")
    fit = plain(name).recalibrate(data, slopes=slopes)
    fit.save(path := tmp_path / "fit.json")
    for other in (mn.load(path), pickle.loads(pickle.dumps(fit))):
        assert str(other.summary()) == str(fit.summary()) and fit.bse.isna().all(axis=None)
        assert_allclose(
            other.recalibrate(data, slopes=slopes).predict(data), fit.predict(data), 1e-6
        )
    assert fit.evaluate(data).log_loss < plain(name).evaluate(data).log_loss


CALLS = {
    "odds ratios": lambda fit: mn.table(fit, "or"),
    "profile intervals": lambda fit: fit.conf_int(method="profile"),
    "nnet's printout": lambda fit: fit.summary("r"),
    "table_one": mn.table_one,
    "subgroups": lambda fit: mn.subgroups(fit, "x", "case %% 2 == 0"),
    "plot.probabilities": lambda fit: mn.plot.probabilities(fit, "x", values=[0, 1], **whose(fit)),
    "plot.caterpillar": mn.plot.caterpillar,
    "evaluate": mn.plot.roc,
    "shares of the fitted cases": lambda fit: mn.table(fit, "effects"),
    "pred_table": mn.plot.confusion,
}
MEMBERS = {name for cls in (mn.MultinomialResults, mn.ChoiceResults) for name in dir(cls)}


@having()
def test_it_has_just_what_it_declares(name):
    fit = plain(name)
    kinds = fit._analysis.fit.kinds
    for feature in FEATURES & MEMBERS:
        assert (feature in dir(fit)) == hasattr(fit, feature) == (not refusal(kinds, feature))
        if reason := refusal(kinds, feature):
            with refused(re.escape(reason)):
                getattr(fit, feature)
    for feature, call in CALLS.items():
        if refusal(kinds, feature):
            with refused():
                call(fit)
        elif name != "multinomial":  # there x has no single odds ratio
            assert call(fit) is not None


def table_of_lacks():
    def written(features):
        return ", ".join(f"`{f}`" if f in MEMBERS or re.search("[_.=]", f) else f for f in features)

    lines = ["| Model | Lacks |", "|---|---|"]
    for kind, lacks in LACKS.items():
        features = [each for lack in lacks for each in lack.features.split(", ")]
        lines += [f"| {written([kind])} | {written(features)} |"] * bool(features)
    return "\n".join(lines) + "\n\n"


def test_the_manual_has_the_declaration():
    assert TABLE.search(PAGE.read_text(encoding="utf-8"))[0] == table_of_lacks()


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(table_of_lacks(), PAGE.read_text(encoding="utf-8")), encoding="utf-8")
