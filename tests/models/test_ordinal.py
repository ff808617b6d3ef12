"""Ordinal models, against clm, VGAM, svyolr and derivations."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.text import Text
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import linalg, optimize, special

import multinomial as mn
from multinomial.cli import main
from support import jacobian, load, quietly, reference, refused, simulate

R = reference("ordinal")
HOUSING, BEPS = load("housing"), load("BEPS").rename(columns={"economic.cond.national": "rating"})
KINDS = ["cumulative", "adjacent", "continuation"]


def ordered(n_rows=400, seed=0):
    data, generator = simulate(n_rows, seed=seed), np.random.default_rng(seed + 1)
    latent = 0.8 * data.x + 0.5 * (data.g == "b") + generator.logistic(size=n_rows)
    return data.assign(y=np.digitize(latent, [-1, 0, 1.2]))


DATA = ordered()


def assert_matches(fit, expected, rtol=1e-6):
    assert_allclose(fit.params, expected["coef"], rtol, 1e-8)
    assert_allclose(fit.bse, expected["se"], rtol)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_matches_r(kind):
    fit = mn.ordinal("rating ~ age + Blair + gender", BEPS, kind=kind)
    assert_allclose(fit.params, R[kind]["coef"], 1e-6)
    assert_allclose([fit.llf, fit.aic], [R[kind]["llf"], 14 - 2 * R[kind]["llf"]], 1e-10)
    assert_allclose(fit.predict(BEPS[:3]), R[kind]["probabilities"], 1e-6)
    if kind != "continuation":  # VGAM has the expected information, which differs there
        assert_allclose(fit.bse, R[kind]["se"], 1e-6)


@pytest.mark.parametrize("link", R["links"])
def test_each_link_and_an_offset_match_clm(link):
    expected = R["links"][link]
    fit = mn.ordinal("rating ~ Blair + gender + offset(age / 100)", BEPS, link=link)
    assert_matches(fit, expected)
    assert_allclose(fit.llf, expected["llf"], 1e-10)
    assert_allclose(fit.conf_int(method="profile")[:2], expected["profile"], atol=2e-5)
    partial = mn.ordinal("rating ~ Blair", BEPS, nominal="gender", link=link)
    assert_matches(partial, expected["partial"])


@pytest.mark.parametrize(
    ("link", "peer"), [("probit", "Probit"), ("cloglog", "CLogLog"), ("loglog", "LogLog")]
)
def test_a_continuation_model_with_a_link_is_a_glm_of_stopping(link, peer):
    steps = pd.concat([DATA[DATA.y >= k].assign(step=k, stop=DATA.y == k) for k in range(3)])
    x = np.column_stack([-steps.x, np.eye(3)[steps.step]])
    family = sm.families.Binomial(getattr(sm.families.links, peer)())
    found = sm.GLM(steps.stop.to_numpy(float), x, family).fit(tol=1e-13)
    fit = mn.ordinal("y ~ x", DATA, kind="continuation", link=link)
    assert_allclose(fit.params, found.params, 1e-6)


@pytest.mark.parametrize("link", ["probit", "cloglog", "loglog"])
def test_no_output_calls_another_links_coefficients_odds(link):
    fit = mn.ordinal("y ~ x + factor(w) + (1 | site)", DATA, link=link)
    shown = [fit.summary(), fit.summary().as_html(), mn.table(fit), mn.table(fit, "coef")]
    shown += map(mn.table, (fit.tidy(), fit.tidy(exponentiate=True), fit.trend_test("w")))
    for figure in (mn.plot.forest(fit), mn.plot.forest(fit.tidy()), mn.plot.caterpillar(fit)):
        shown += [text.get_text() for text in figure.findobj(Text)]
    assert not re.search(r"[Oo]dds|\bOR\b", " ".join(map(str, shown)))
    for call in (partial(mn.table, fit, "or"), partial(mn.plot.forest, fit, "rrr")):
        with refused("needs the logit link"):
            call()


def test_many_levels_agree_with_the_sums_over_all_thresholds(monkeypatch):
    data = DATA.assign(y=pd.qcut(DATA.x + DATA.z + DATA.index % 7, 40, labels=False))
    quick = mn.ordinal("y ~ x + g + offset(z)", data, weights="w")
    monkeypatch.setattr("multinomial.models.shared_slopes._MOST_CLASSES_WHOLE", 40)
    assert_frame_equal(quick.update().tidy(), quick.tidy(), rtol=1e-7)


def test_continuation_ratios_are_a_logit_of_the_steps_reached():
    steps = pd.concat([DATA[DATA.y >= k].assign(step=k, on=DATA.y > k) for k in range(3)])
    x = np.column_stack([steps.x, steps.z, -np.eye(3)[steps.step]])
    peer = sm.Logit(steps.on.to_numpy(float), x).fit(disp=0, tol=1e-12)
    fit = mn.ordinal("y ~ x + z", DATA, kind="continuation")
    assert_matches(fit, {"coef": peer.params, "se": peer.bse})


def test_weights_tests_and_profiles_match_clm():
    fit = mn.ordinal("Sat ~ Infl + Type + Cont", HOUSING, weights="Freq")
    assert_matches(fit, R["housing"])
    assert_allclose(fit.anova().statistic, R["housing_anova"], 1e-8)
    assert_allclose(fit.drop1().statistic[1:], R["housing_anova"], 1e-8)
    assert list(fit.anova().df) == list(fit.anova("wald").df) == [2, 3, 1]
    assert_allclose(fit.proportional_odds_test("lr").statistic[1:], R["housing_nominal"], 1e-7)
    # clm interpolates its profile with a spline.
    assert_allclose(fit.conf_int(method="profile")[:6], R["housing_profile"], atol=1e-5)
    assert list(fit.tidy().term[-2:]) == ["Low|Medium", "Medium|High"] and fit.df_model == 6


def test_partial_models_match_clm():
    fit = mn.ordinal("Sat ~ Infl + Type", HOUSING, weights="Freq", nominal="~ Cont")
    assert_matches(fit, R["housing_partial"])
    with quietly():
        assert_matches(
            mn.ordinal(
                "rating ~ .", BEPS[["rating", "Blair", "age", "gender"]], nominal=["age", "gender"]
            ),
            R["partial"],
        )


def test_a_survey_matches_svyolr():
    design = {"sampling_weights": "wt", "cluster": "SDMVPSU", "strata": "SDMVSTRA"}
    formula = "Depressed ~ I(Age / 10) + Gender + Poverty"
    fit = mn.ordinal(formula, load("nhanes"), subset="Age >= 20", cov_type="linearized", **design)
    assert_matches(fit, R["survey"], 1e-5)  # svyolr's Hessian is numerical
    assert set(fit.tidy().df) == {33}
    assert set(fit.proportional_odds_test().test) == {"brant"}


def brant(data, columns, cluster=None):
    """Brant's statistic, from statsmodels' separate logits."""
    x = sm.add_constant(data[["x", "z"]].to_numpy())
    fits = [sm.Logit(1.0 * (data.y > k), x).fit(disp=0, tol=1e-12) for k in range(3)]
    p, bread = [f.predict() for f in fits], linalg.block_diag(*(f.cov_params() for f in fits))
    weights = [[p[max(k, j)] - p[k] * p[j] for j in range(3)] for k in range(3)]
    meat = np.block([[x.T * w @ x for w in row] for row in weights])
    if cluster:
        scores = np.hstack([f.model.score_obs(f.params) for f in fits])
        totals = pd.DataFrame(scores).groupby(data[cluster]).sum().to_numpy()
        meat = totals.T @ totals * len(totals) / (len(totals) - 1)
    contrasts = np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(3)[columns])
    gaps = contrasts @ np.concatenate([f.params for f in fits])
    return gaps @ linalg.solve(contrasts @ bread @ meat @ bread @ contrasts.T, gaps)


@pytest.mark.parametrize("model", [mn.ordinal, mn.multinom])
@pytest.mark.parametrize("cluster", [None, "site"])
def test_brant(model, cluster):
    fit = model("y ~ x + z", DATA, cluster=cluster, cov_type=cluster and "CR1")
    found = fit.proportional_odds_test("brant")
    assert_allclose(found.statistic, [brant(DATA, at, cluster) for at in ([1, 2], [1], [2])], 1e-7)
    assert list(found.term) == ["(all)", "x", "z"] and list(found.df) == [4, 2, 2]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("nominal", [None, "~ g"])
def test_effects_have_the_delta_methods_errors(kind, nominal):
    fit = mn.ordinal("y ~ x + g", DATA, kind=kind, nominal=nominal)
    dummies = pd.get_dummies(DATA.g).to_numpy(float)[:, 1:]

    def probabilities(theta, x):
        by_level = theta[1:-3].reshape(-1, 2)
        eta = (theta[0] * x)[:, None] + dummies @ by_level.T - theta[-3:]
        s, ones = special.expit(eta), np.ones((len(x), 1))
        if kind == "adjacent":
            return special.softmax(np.hstack([0 * ones, eta.cumsum(axis=1)]), axis=1)
        above = s if kind == "cumulative" else s.cumprod(axis=1)
        return -np.diff(np.hstack([ones, above, 0 * ones]))

    def figures(theta):
        up, here, down = (probabilities(theta, DATA.x.to_numpy() + h) for h in (1e-4, 0, -1e-4))
        return np.concatenate([(up - down).mean(axis=0) / 2e-4, here.mean(axis=0), here[0]])

    theta, gradient = fit.params.to_numpy(), jacobian(figures, fit.params.to_numpy(), 1e-4)
    found = pd.concat([fit.marginal_effects("x"), fit.margins(), fit.predict_interval(DATA[:1])])
    assert_allclose(found.estimate, figures(theta), atol=1e-8)
    assert_allclose(found.std_error**2, np.diag(gradient @ fit.cov_params() @ gradient.T), 1e-4)


def test_the_order_is_never_guessed():
    names = ["low", "middle", "high", "top"]
    text = DATA.assign(y=np.array(names)[DATA.y])
    for formula in ("y ~ x", "factor(y) ~ x", "relevel(y, 'low') ~ x"):
        with refused("order is unknown"):
            mn.ordinal(formula, text)
    with refused("order is unknown"):
        mn.multinom("y ~ x", text).proportional_odds_test()
    with refused("order is unknown"):
        mn.ordinal("y ~ x", text.astype({"y": "category"}))
    expected, declared = mn.ordinal("y ~ x", DATA), text.assign(y=pd.Categorical(text.y, names))
    for fit in (
        mn.ordinal("y ~ x + z", text, order=names).update(". ~ . - z"),
        mn.ordinal("y ~ x", declared),
        mn.ordinal("relevel(y, 'top') ~ x", declared),
    ):
        assert_allclose(fit.params, expected.params)
        assert fit.classes == names and list(fit.predict(text).columns) == names
    assert_allclose(mn.ordinal("y ~ x", text, order=names[::-1]).params["x"], -expected.params["x"])
    found = mn.multinom("y ~ x", text).proportional_odds_test(order=names)
    assert_allclose(found.statistic, expected.proportional_odds_test().statistic)


def test_counts_and_two_classes():
    counts = pd.crosstab(DATA.g, DATA.y).add_prefix("n").reset_index()
    grouped = mn.ordinal("cbind(n0, n1, n2, n3) ~ g", counts)
    assert_allclose(grouped.bse, mn.ordinal("y ~ g", DATA).bse)
    two, binary = (model("I(y > 1) ~ x", DATA) for model in (mn.ordinal, mn.multinom))
    assert_allclose(two.params, binary.params.iloc[::-1, 0] * [1, -1])


@pytest.mark.parametrize("kind", KINDS)
def test_a_level_at_the_top_is_separated_and_the_rest_is_the_limit(kind):
    data = DATA.assign(y=DATA.y.mask(DATA.g == "c", 3))
    with pytest.warns(mn.SeparationWarning, match="no row has g = c and y = 0"):
        fit = mn.ordinal("y ~ x + g", data, kind=kind)
    rest = mn.ordinal("y ~ x + g", data[data.g != "c"], kind=kind)
    assert np.isnan(fit.params["gc"]) and ("firth" in fit.separation.text) == (kind == "adjacent")
    assert_matches(rest, {"coef": fit.params.drop("gc"), "se": fit.bse.drop("gc")})
    assert_allclose(fit.predict({"x": 0, "g": "c"}).iloc[0], [0, 0, 0, 1], atol=1e-12)
    low, high = fit.conf_int(method="profile").loc["(all)", "gc"]
    assert 2 < low * (3 if kind != "cumulative" else 1) < high == np.inf
    assert set(fit.margins(by="g").query("g == 'c'").status) == {"boundary"}


@pytest.mark.parametrize("seed", range(40))
def test_separation_agrees_with_a_linear_programme(seed):
    generator = np.random.default_rng(seed)
    x = generator.integers(-2, 3, (9, 2)).astype(float)
    y = (x.sum(axis=1) + generator.normal(size=9)).argsort().argsort() // 3
    rows = np.array(
        [
            sign * np.append(row, -np.eye(2)[at])
            for row, k in zip(x, y, strict=True)
            for sign, at in ((1, k - 1), (-1, k))
            if 0 <= at < 2
        ]
    )
    best = optimize.linprog(-rows.sum(axis=0), -rows, np.zeros(len(rows)), bounds=(-1, 1))
    with quietly():
        fit = mn.ordinal("y ~ a + b", {"a": x[:, 0], "b": x[:, 1], "y": y})
    assert (fit.separation is not None) == (best.fun < -1e-9)


def test_crossing_curves_give_no_negative_probability():
    fit = mn.ordinal("y ~ x", DATA, nominal="~ x")
    far = {"x": [0, 1e3, -1e3]}
    with pytest.warns(mn.MultinomialWarning, match="far outside"):
        with pytest.warns(mn.MultinomialWarning, match="curves cross"):
            found = fit.predict(far)
        intervals = fit.predict_interval(far)
    assert found.iloc[0].between(0, 1).all() and found.iloc[1:].isna().any(axis=None)
    assert not (found < 0).any(axis=None)
    for frame in (intervals, fit.margins(far)):
        assert "curves cross" in set(frame.status) and not (frame.estimate < 0).any()
    with refused("cross without end"):
        mn.ordinal("y ~ g", DATA.query("g != 'c' or y != 1"), nominal="~ g")


def test_crossing_in_the_fitted_rows_is_announced():
    data = pd.concat([DATA.query("y != 1 or x < 0"), DATA[:1].assign(x=6, y=3)])
    with pytest.warns(mn.MultinomialWarning, match="curves cross"):
        fit = mn.ordinal("y ~ x", data, nominal="~ x")
    assert "curves cross" in str(fit.summary()) and "curves cross" in " ".join(
        str(mn.table(fit)).split()
    )
    with refused("curves cross"):
        fit.pred_table()
    shared = mn.ordinal("y ~ x", data)
    assert "curves cross" in mn.compare(shared, fit).note[1] and np.isnan([fit.aic, fit.llr]).all()
    assert shared.proportional_odds_test("lr").p_value.isna().all()
    assert_frame_equal(fit.anova(), fit.anova("wald"))


def test_compare_tests_only_what_is_nested():
    def note(first, second):
        return mn.compare(first, second).note[1]

    free, odds = mn.multinom("y ~ x + g", DATA), mn.ordinal("y ~ x + g", DATA)
    adjacent = odds.update(kind="adjacent")
    assert note(odds, free) == note(odds, adjacent) == "not nested"
    assert note(odds.update(nominal="~ x"), odds.update(nominal="~ g")) == "not nested"
    assert note(mn.multinom("y ~ x", DATA), adjacent.update(". ~ . + z + h")) == "not nested"
    assert note(odds.update(". ~ 1"), free) == note(adjacent, free.relevel(2)) == ""
    assert note(odds.update(". ~ g"), free.update(". ~ g")) == ""
    assert note(adjacent.update(nominal="~ ."), free) == "the same model"
    found = mn.compare(odds, odds.update(nominal="~ g")).iloc[1]
    expected = odds.proportional_odds_test("lr").iloc[2]
    assert_allclose(found[["statistic", "df"]].astype(float), [expected.statistic, 4])


def test_the_jackknife_refits_the_ordinal_model():
    draws = [mn.ordinal("y ~ x + g", DATA[DATA.site != site]).params for site in range(25)]
    fit = mn.ordinal("y ~ x + g", DATA, cluster="site", cov_type="jackknife")
    assert_allclose(fit.bse, np.sqrt(24 * np.var(draws, axis=0)), 1e-6)


def test_tall_data_start_from_a_subsample_and_reach_the_same_maximum():
    tall = mn.ordinal("y ~ x + z", pd.concat([DATA] * 100), nominal="~ z")
    assert_allclose(tall.params, mn.ordinal("y ~ x + z", DATA, nominal="~ z").params, 1e-7)


def test_the_command(tmp_path, capsys):
    DATA.round(5).to_csv(path := tmp_path / "data.csv", index=False)
    main(["y ~ x", str(path), *"--ordinal adjacent --nominal g --order 3 2 1 0".split()])
    fit = mn.ordinal("y ~ x", DATA.round(5), kind="adjacent", nominal="g", order=[3, 2, 1, 0])
    assert capsys.readouterr().out.strip() == str(fit.summary())


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x + offset(cbind(x, z, x, z))", {}, "one number to every equation"),
        ("y ~ x", {"baseline": 1}, "no baseline"),
        ("y ~ x", {"method": "firth"}, "canonical link"),
        ("y ~ x", {"kind": "probit"}, "kind"),
        ("y ~ x", {"order": [0, 1, 2]}, "lacks 3"),
        ("y ~ x", {"order": "0123"}, "list"),
        ("y ~ x", {"nominal": "~ xx"}, "xx"),
        ("y ~ x", {"nominal": "~ I(2 * x)"}, "shared columns determine"),
    ],
)
def test_refusals(formula, options, words):
    with refused(words):
        mn.ordinal(formula, DATA, **options)


def test_adjacent_steps_are_not_closed_up():
    data = DATA.assign(y=DATA.y.mask((DATA.g == "c") & (DATA.y == 1), 2))
    found = mn.subgroups(mn.ordinal("y ~ x + g", data, kind="adjacent"), "x", "g")
    assert list(found.estimate.isna()) == [False, False, True] and "two steps" in found.note[2]


@pytest.mark.parametrize("cov_type", ["CR2", "CR3", "jackknife"])
def test_a_middle_class_in_one_cluster_leaves_the_slopes_error(cov_type):
    data = DATA[(DATA.y != 1) | (DATA.site == DATA.site[DATA.y == 1].mode()[0])]
    draws = [mn.ordinal("y ~ x", data[data.site != site]).params["x"] for site in range(25)]
    fit = mn.ordinal("y ~ x", data, cluster="site", cov_type=cov_type)
    assert_allclose(
        fit.bse["x"], np.sqrt(24 * np.var(draws)), 1e-6 if cov_type == "jackknife" else 0.06
    )
    assert fit.influence().leverage.max() < 0.1
