"""Random intercepts, against glmer, clmm and integration on a fine grid."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats

import multinomial as mn
from multinomial.fitting import integration
from multinomial.models import normal_effects
from multinomial.models.by_class import ByClass
from multinomial.models.effects import CONSTANT, Effects
from multinomial.models.normal_effects import NormalEffects
from multinomial.models.random_likelihood import Posterior, Rule
from multinomial.models.softmax import SOFTMAX
from support import jacobian, load, quiet_fit, reference, refused

R, SITES = reference("mixed"), load("sites")
FORMULA = "y ~ x + (1 | id)"


def grouped(n_groups=60, size=5, n_classes=3, sd=1.2, seed=0):
    generator = np.random.default_rng(seed)
    ids = np.arange(n_groups).repeat(size)
    x, z = generator.normal(size=(2, len(ids)))
    effects = sd * generator.normal(size=(n_groups, n_classes))[ids] / np.sqrt(2)
    scores = np.outer(x, np.linspace(0, 1, n_classes)) + effects
    chosen = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    return pd.DataFrame({"y": chosen, "x": x, "z": z, "id": [f"p{at}" for at in ids]})


DATA = grouped()
FIT = mn.multinom(FORMULA, DATA)
NONROBUST = mn.multinom(FORMULA, DATA, cov_type="nonrobust")
AXIS = np.linspace(-6, 6, 31)
GRID = np.stack(np.meshgrid(AXIS, AXIS), axis=-1).reshape(-1, 2)
DENSITY = stats.norm.pdf(GRID).prod(axis=1) * (AXIS[1] - AXIS[0]) ** 2


def conditional_probabilities(theta, x):
    """Points by rows by classes. theta has the coefficients, the log SDs and Fisher's z."""
    sds, rho = np.exp(theta[4:6]), np.tanh(theta[6])
    effects = GRID @ (np.array([[1, rho], [0, np.sqrt(1 - rho**2)]]) * sds)
    eta = (theta[[0, 2]] + np.outer(x, theta[[1, 3]]))[None] + effects[:, None]
    return special.softmax(np.pad(eta, [(0, 0), (0, 0), (1, 0)]), axis=2), effects


def by_group(theta):
    logs = np.log(conditional_probabilities(theta, DATA.x)[0][:, np.arange(len(DATA)), DATA.y])
    return np.exp(logs.reshape(len(GRID), 60, 5).sum(axis=2)) * DENSITY[:, None]


def integrated(theta):
    return np.log(by_group(theta).sum(axis=0)).sum()


@pytest.fixture(scope="module")
def brute_force():
    """Give the fit's parameters, and their covariance from differences of the integral."""
    sds = np.sqrt(np.diag(FIT.cov_re))
    correlation = FIT.cov_re.iloc[0, 1] / sds.prod()
    theta = np.concatenate([FIT.params.T.stack(), np.log(sds), [np.arctanh(correlation)]])
    steps, hessian = 1e-3 * np.eye(7), np.zeros((7, 7))
    for i, j in zip(*np.triu_indices(7), strict=True):
        corners = [
            a * b * integrated(theta + a * steps[i] + b * steps[j])
            for a in (1, -1)
            for b in (1, -1)
        ]
        hessian[i, j] = hessian[j, i] = sum(corners) / 4e-6
    return theta, np.linalg.inv(-hessian)


def test_the_fit_is_the_peak_of_the_integral(brute_force):
    theta, covariance = brute_force
    errors = np.sqrt(np.diag(covariance))
    assert abs(-2 * integrated(theta) - FIT.deviance) < 0.01
    assert (np.abs(covariance @ jacobian(integrated, theta)) < 0.005 * errors).all()
    assert_allclose(NONROBUST.tidy().std_error, errors[:4], 1e-3)
    found = FIT.variance_components().set_index("term")
    ends = theta[4:, None] + np.outer(errors[4:], [-1.959964, 1.959964])
    assert_allclose(found.loc["SD", ["conf_low", "conf_high"]], np.exp(ends[:2]), 2e-3)
    assert_allclose(
        found.iloc[-1][["conf_low", "conf_high"]].astype(float), np.tanh(ends[2]), atol=2e-3
    )
    assert_allclose(FIT.icc, found.loc["ICC", "estimate"])
    assert FIT.aic == pytest.approx(FIT.deviance + 14) and FIT.df_model == 2


def test_probabilities_and_effects_average_over_groups(brute_force):
    theta, covariance = brute_force

    def figures(at):
        up, here, down = (
            DENSITY @ conditional_probabilities(at, [1 + h])[0][:, 0] for h in (1e-3, 0, -1e-3)
        )
        return np.concatenate([here, (up - down) / 2e-3])

    gradient = jacobian(figures, theta)
    found = pd.concat([NONROBUST.margins({"x": 1}), NONROBUST.marginal_effects(at={"x": 1})])
    assert_allclose(found.estimate, figures(theta), atol=1e-6)
    assert_allclose(found.std_error**2, np.diag(gradient @ covariance @ gradient.T), 3e-3)
    assert_allclose(FIT.predict({"x": 1}).iloc[0], found.estimate[:3])
    assert_allclose(NONROBUST.predict_interval({"x": 1}).std_error, found.std_error[:3], 1e-4)


def test_each_groups_own_intercepts(brute_force):
    posterior, effects = by_group(brute_force[0]), conditional_probabilities(brute_force[0], [0])[1]
    posterior /= posterior.sum(axis=0)
    means = posterior.T @ effects
    found = FIT.random_effects.set_index("group").loc[DATA.id.unique()]
    assert_allclose(found.estimate, means.ravel(), atol=1e-3)
    assert_allclose(
        found.std_error, np.sqrt(posterior.T @ effects**2 - means**2).ravel(), atol=1e-3
    )
    fixed = FIT.predict(DATA, "linear").to_numpy()
    own = special.softmax(fixed + np.pad(means.repeat(5, axis=0), [(0, 0), (1, 0)]), axis=1)
    for data in (None, DATA):
        assert_allclose(FIT.predict(data, own_group=True), own, atol=3e-4)
    assert_allclose(FIT.conditional("p7").predict(DATA[35:40]), own[35:40], atol=3e-4)
    assert_allclose(FIT.conditional().predict(DATA), special.softmax(fixed, axis=1))
    widths = [fit.margins().std_error for fit in (FIT.conditional("p7"), FIT.conditional())]
    assert (widths[0] > 2 * widths[1]).all()
    with refused("nobody"):
        FIT.predict({"x": 0, "id": "nobody"}, own_group=True)


@pytest.mark.parametrize("case", ["binary", "ordinal"])
def test_matches_glmer_and_clmm(case):
    if case == "binary":
        fit = mn.multinom("two ~ x + group + (1 | psu)", SITES, cov_type="nonrobust")
    else:
        fit = mn.ordinal(
            "y ~ x + group + (1 | psu)", SITES, order=["a", "b", "c"], cov_type="nonrobust"
        )
    assert_allclose(fit.update(points=25).tidy().estimate, R[case]["coef"], atol=1e-5)
    assert_allclose(fit.tidy().estimate, R[case]["coef"], atol=1e-4)
    assert_allclose(fit.tidy().std_error, R[case]["se"], 1e-3)
    assert_allclose(
        [fit.llf, fit.cov_re.iloc[0, 0] ** 0.5], [R[case]["llf"], R[case]["sd"]], atol=1e-4
    )
    test = fit.random_effects_test().iloc[0]
    assert_allclose(test.p_value, stats.chi2.sf(test.statistic, 1) / 2)
    assert_allclose(mn.compare(fit.update(". ~ . - (1 | psu)"), fit).p_value[1], test.p_value)


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ({}, grouped(80, 3, sd=4)),
        ({}, grouped(6, 400)),
        ({}, grouped(40, 8, 4, seed=2)),
        ({"re_covariance": "shared"}, grouped(80, 4, 5, sd=3)),
    ],
)
def test_the_chosen_points_are_enough(options, data):
    fit = mn.multinom(FORMULA, data, **options)
    more = 2 * fit._analysis.fit.model.mixing.rule.count + 1
    assert abs(fit.update(points=more).deviance - fit.deviance) < 0.01


def test_many_groups_take_more_points_for_the_deviance_alone(monkeypatch):
    data = grouped(80, 3, sd=2)
    exact = mn.multinom(FORMULA, data, points=45)
    # The search sees these 80 groups as it would see a million.
    monkeypatch.setattr("multinomial.fitting.integration._GROUPS_TO_AGREE", 0.8)
    fit = mn.multinom(FORMULA, data)
    assert abs(fit.deviance - exact.deviance) < 0.01
    assert_allclose(fit.params, exact.params, atol=0.02 * exact.bse.min(axis=None))


def test_the_last_number_of_points_can_serve_many_groups_too(monkeypatch):
    data = grouped(80, 3, sd=2)
    plain = mn.multinom(FORMULA, data)
    search, used = "multinomial.fitting.integration", plain._analysis.fit.model.mixing
    last = integration.POINTS.index(used.rule.count) + 2
    monkeypatch.setattr(f"{search}.POINTS", integration.POINTS[:last])
    monkeypatch.setattr(f"{search}._GROUPS_TO_AGREE", 79)
    assert abs(mn.multinom(FORMULA, data).deviance - plain.deviance) < 0.01


@pytest.mark.parametrize(("size", "n_classes"), [(10_000, 2), (3000, 3), (1500, 4)])
def test_the_errors_of_large_groups_are_accurate(size, n_classes):
    data = grouped(15, size, n_classes)
    chosen, many = (mn.multinom(FORMULA, data, points=count) for count in (None, 13))
    assert_allclose(chosen.bse, many.bse, rtol=1e-3)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (mn.multinom, {"weights": 1 + DATA.index % 3}),
        (mn.multinom, {"cov_type": "CR2", "constraints": "1:x = 2:x"}),
        (mn.multinom, {"re_covariance": "shared"}),
        (mn.multinom, {"re_covariance": "independent", "draws": 256}),
        (mn.ordinal, {"kind": "adjacent"}),
    ],
)
def test_the_quick_route_for_intercepts_gives_the_general_one(model, options, monkeypatch):
    quick = model(FORMULA, DATA, **options)
    monkeypatch.setattr(normal_effects, "InterceptsPosterior", Posterior)
    general = model(FORMULA, DATA, **options)
    tolerance = 1e-4 if "draws" in options else 1e-8  # draws are in single precision
    assert_allclose(quick.llf, general.llf, rtol=tolerance)
    assert_allclose(quick.params, general.params, rtol=tolerance)
    assert_allclose(quick.bse, general.bse, rtol=tolerance)


def test_six_classes():
    data = grouped(25, 12, 6, sd=0.8)
    fit = mn.multinom(FORMULA, data)
    assert fit.llf > fit.update(re_covariance="shared").llf and fit.cov_re.shape == (5, 5)
    assert_allclose(fit.predict(data[:3]).sum(axis=1), 1)


def test_the_covariance_follows_the_baseline():
    found = mn.multinom("y ~ . - z + (1 | id)", DATA, baseline=2)
    assert_allclose(found.relevel(0).cov_re, FIT.cov_re, 1e-5)
    assert found.cov_re.loc[0, 0] == pytest.approx(FIT.cov_re.loc[2, 2], 1e-5)


def test_robust_errors_are_the_sandwich_of_the_groups_scores(brute_force):
    theta, bread = brute_force
    scores = jacobian(lambda at: np.log(by_group(at).sum(axis=0)), theta)
    totals, data = scores.reshape(20, 3, 7).sum(axis=1), DATA.assign(town=DATA.index // 15)
    for options, meat in [
        ({"cov_type": "HC0"}, scores.T @ scores),
        ({"cov_type": "CR1", "cluster": "town"}, totals.T @ totals * 20 / 19),
    ]:
        fit, errors = mn.multinom(FORMULA, data, **options), np.diag(bread @ meat @ bread) ** 0.5
        assert_allclose(fit.tidy().std_error, errors[:4], 2e-3)
        sds = fit.variance_components().set_index("term").loc["SD"]
        assert_allclose(sds.std_error / sds.estimate, errors[4:6], 5e-3)
    with refused("in more than one cluster"):
        mn.multinom(FORMULA, DATA, cluster=DATA.index % 20)


def test_ridge_is_the_peak_of_the_penalised_integral(brute_force):
    fit = FIT.update(ridge=20)
    sds = np.sqrt(np.diag(fit.cov_re))
    rho = fit.cov_re.iloc[0, 1] / sds.prod()
    theta = np.concatenate([fit.params.T.stack(), np.log(sds), [np.arctanh(rho)]])
    slopes = jacobian(lambda at: integrated(at) - 10 * 3 * np.var([0, at[1], at[3]]), theta)
    assert np.abs(brute_force[1] @ slopes).max() < 5e-3 < np.abs(theta - brute_force[0]).max()


def test_structures_are_nested_and_terms_are_tested_with_the_intercepts_in():
    independent = FIT.update(re_covariance="independent")
    assert independent.cov_re.iloc[0, 1] == 0 and mn.compare(independent, FIT).df[1] == 1
    assert (
        mn.compare(independent, FIT.update(". ~ . + z", re_covariance="shared")).note[1]
        == "not nested"
    )
    assert mn.compare(FIT, mn.multinom("y ~ poly(x, 4)", DATA)).note[1] == "not nested"
    larger = FIT.update(". ~ . + z")
    assert_allclose(larger.anova().statistic, larger.drop1().statistic[1:], atol=0.01)
    assert mn.multinom("y ~ x", DATA).update(". ~ . + (1 | id)").llf == pytest.approx(FIT.llf)


def test_a_variance_of_zero_leaves_the_plain_fit():
    data = DATA.assign(y=np.tile([0, 1, 2, 0, 1], 60))
    fit, plain = mn.multinom(FORMULA, data, cov_type="nonrobust"), mn.multinom("y ~ x", data)
    assert not fit.cov_re.any(axis=None) and fit.random_effects_test().p_value[0] == 1
    assert_frame_equal(fit.tidy(), plain.tidy(), rtol=1e-4)
    assert set(fit.variance_components().status) == {"boundary"} and "boundary" in str(
        fit.summary()
    )


def test_a_correlation_of_one_is_the_shared_factor():
    data = grouped(n_classes=2, sd=2).assign(y=lambda d: d.y * (1 + d.y.cumsum() % 2))
    fit, shared = (mn.multinom(FORMULA, data, re_covariance=each) for each in (None, "shared"))
    last = fit.variance_components().iloc[-1]
    assert (last.estimate, last.status) == (1, "boundary")
    assert_frame_equal(fit.tidy(), shared.tidy(), rtol=2e-3)


def test_an_empty_cell_is_named_and_the_rest_is_fitted():
    data = DATA.assign(g=DATA.z > 1).query("not (g and y == 2)")
    with pytest.warns(mn.SeparationWarning, match="g = True and y = 2"):
        fit = mn.multinom("y ~ x + g + (1 | id)", data)
    far = mn.multinom("y ~ x + g + (1 | id)", data, constraints="2:gTRUE = -30")
    assert np.isnan(fit.params.loc["gTRUE", 2]) and fit.deviance == pytest.approx(
        far.deviance, abs=0.01
    )
    assert_allclose(fit.bse.loc["x"], far.bse.loc["x"], 1e-3)


def test_missing_rows_imputations_and_storage(tmp_path):
    gaps = DATA.assign(id=DATA.id.mask(DATA.index < 3))
    assert mn.multinom(FORMULA, gaps).llf == pytest.approx(mn.multinom(FORMULA, DATA[3:]).llf)
    pooled = mn.multinom(FORMULA, [DATA, DATA.assign(x=DATA.x.round())])
    assert_allclose(pooled.cov_re, sum(each.cov_re for each in pooled.imputations) / 2)
    assert_allclose(
        pooled.variance_components().query("term == 'SD'").estimate ** 2, np.diag(pooled.cov_re)
    )
    assert len(pooled.random_effects) == 120
    for fit in (FIT, pooled):
        fit.save(path := tmp_path / "fit.json")
        assert "p17" not in path.read_text()
        for stored in (mn.load(path), pickle.loads(pickle.dumps(fit))):
            assert str(stored.summary()) == str(fit.summary())
            assert_frame_equal(stored.predict_interval(DATA[:2]), fit.predict_interval(DATA[:2]))
            with refused("data"):
                _ = stored.random_effects
    FIT.save(path)
    for stored in (mn.load(path, DATA), pickle.loads(pickle.dumps(FIT)).with_data(DATA)):
        assert_frame_equal(stored.random_effects, FIT.random_effects)


def test_tables_and_the_plot_show_the_groups():
    text = " ".join(str(mn.table(FIT)).split())
    assert f"Variance (SE) {FIT.cov_re.iloc[0, 0]:.2f} (" in text
    assert "Groups 60" in text and "within-group" in text
    drawn = mn.plot.caterpillar(FIT).axes[1].lines[1].get_xdata()
    assert_allclose(drawn, np.sort(FIT.random_effects.query("outcome == 2").estimate))


@pytest.mark.parametrize(
    ("formula", "data", "options", "words"),
    [
        ("y ~ 1 + (x | id)", DATA, {}, "x must also be a term"),
        ("y ~ x + (1 | id / z)", DATA, {}, "crossed or nested"),
        ("y ~ (1 | id) + (1 | z)", DATA, {}, "one grouping"),
        ("y ~ x * (1 | id)", DATA, {}, "interaction"),
        ("y ~ x + (1 | idd)", DATA, {}, "idd"),
        ("y ~ x + (1 | z)", DATA, {}, "one row"),
        ("y ~ x", DATA, {"re_covariance": "shared"}, "random effects"),
        (FORMULA, DATA, {"sampling_weights": np.ones(300)}, "sampling_weights.*cluster="),
        (FORMULA, DATA, {"cov_type": "bootstrap"}, "too slow"),
        (FORMULA, DATA, {"method": "firth"}, "maximum likelihood"),
        (FORMULA, dd.from_pandas(DATA, 2), {}, "Dask"),
        (FORMULA, grouped(200, n_classes=22), {}, "21 random effects.*shared"),
        (FORMULA, DATA.assign(y=DATA.index // 5 % 3), {}, "separated by id"),
        (FORMULA, DATA.assign(y=np.digitize(DATA.x, [0, 1])), {}, "separated"),
        (FORMULA, DATA.assign(y=DATA.x > DATA.groupby("id").z.transform("first")), {}, "separated"),
    ],
)
def test_refusals(formula, data, options, words):
    with refused(words):
        quiet_fit(formula, data, **options)


def test_validation_and_the_lasso_refuse_them():
    with refused("random effects"):
        FIT.validate(cv=3)
    with refused("random intercept"):
        mn.lasso(FORMULA, DATA)
    with refused("random intercept"):
        mn.lasso("y ~ x + z", DATA, cv=None).at(0.01).update(". ~ . + (1 | id)")


@pytest.mark.parametrize(("seed", "n_classes"), [(0, 3), (28, 3), (31, 3), (37, 3), (1, 4), (2, 4)])
def test_a_shared_factor_does_not_depend_on_the_order_of_the_classes(seed, n_classes):
    generator, ids = np.random.default_rng(seed), np.arange(50).repeat(6)
    x = generator.normal(size=300)
    y = (
        generator.normal(size=(50, n_classes))[ids] + generator.gumbel(size=(300, n_classes))
    ).argmax(1)
    fits = [
        mn.multinom(
            FORMULA, {"id": ids, "x": x, "y": (y + turn) % n_classes}, re_covariance="shared"
        )
        for turn in range(n_classes)
    ]
    assert np.ptp([fit.deviance for fit in fits]) < 0.01


def test_independent_intercepts_are_so_against_the_new_baseline():
    moved = FIT.update(re_covariance="independent").relevel(2)
    assert moved.cov_re.iloc[0, 1] == 0 and moved.update().llf == pytest.approx(moved.llf)


def test_a_scope_cannot_add_them():
    with refused("scope can't add"):
        mn.multinom("y ~ x", DATA).step("~ x + z + (1 | id)")


@pytest.mark.parametrize(("sd", "mean"), [(9, 4), (15, 0)])
def test_a_large_sd_is_fitted(sd, mean):
    generator, ids = np.random.default_rng(4), np.arange(500).repeat(6)
    x = generator.normal(size=3000)
    y = mean + x + sd * generator.normal(size=500)[ids] + generator.logistic(size=3000) > 0
    fit = mn.multinom(FORMULA, {"y": y, "x": x, "id": ids})
    u, step = np.linspace(-7, 7, 701, retstep=True)

    def integral(theta):
        eta = (theta[0] + theta[1] * x)[:, None] + theta[2] * u
        logs = special.log_expit(np.where(y[:, None], eta, -eta)).reshape(500, 6, -1).sum(axis=1)
        return np.log(np.exp(logs) @ stats.norm.pdf(u) * step).sum()

    theta = np.append(fit.params, np.sqrt(fit.cov_re))
    assert fit.llf == pytest.approx(integral(theta), abs=0.005)
    nudges = np.eye(3) / 1000
    slopes = [500 * (integral(theta + each) - integral(theta - each)) for each in nudges]
    assert_allclose(slopes, 0, atol=0.01)


@pytest.mark.parametrize("sd", [0.1, 1, 3, 10, 20])
@pytest.mark.parametrize(("dimensions", "tolerance"), [(1, 1e-4), (2, 1e-4), (3, 3e-3)])
def test_averages_at_any_sd(sd, dimensions, tolerance):
    """With independent intercepts, a class wins if its normal plus Gumbel noise is the largest."""
    eta = np.array([0, 0.3, -0.5, 0.8])[: dimensions + 1] * max(sd, 1)
    direction, loadings = np.linspace(0, 1, len(eta)), sd * np.eye(len(eta))[:, 1:]
    t, step = np.linspace(-15 - 7 * sd, 25 + 8 * sd, 1501, retstep=True)
    u = np.linspace(-8, 8, 1201)
    weights = stats.norm.pdf(u) / stats.norm.pdf(u).sum()

    def shares(at):
        gaps = (t[:, None] - at[k] - sd * (k > 0) * u for k in range(len(at)))
        tails = [np.exp(-each.clip(-30)) for each in gaps]
        below = np.array([np.exp(-each) @ weights for each in tails])
        density = np.array([(each * np.exp(-each)) @ weights for each in tails])
        others = [np.delete(below, k, axis=0).prod(axis=0) for k in range(len(at))]
        return (density * others).sum(axis=1) * step

    effects = Effects.of(np.full(len(eta) - 1, CONSTANT), np.eye(len(eta))[1:])
    mixing = NormalEffects("id", 2, "shared", effects, loadings[None, 1:], Rule(1), 0.0)
    predictor = ByClass.unlabelled(len(eta), 0)
    found = mixing.mixture(predictor, SOFTMAX, None, eta[:, None], np.ones(1))
    up, down = shares(eta + direction / 1000), shares(eta - direction / 1000)
    assert_allclose(found.probabilities.ravel(), (up + down) / 2, atol=tolerance / 10)
    slopes = 500 * (up - down)
    assert_allclose(
        found.slopes().in_linear[..., 0] @ direction, slopes, atol=tolerance * np.abs(slopes).max()
    )
