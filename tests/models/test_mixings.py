"""Nests, random coefficients, random slopes and latent classes, against likelihoods written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import multinomial as mn
from support import jacobian, refused

CASES = {"case": "case", "person": "person"}


def choices(slopes, n_choices, seed):
    """Each person, with a row of slopes, chooses among three alternatives."""
    generator, people = np.random.default_rng(seed), np.arange(len(slopes)).repeat(n_choices)
    x = generator.normal(size=(len(people), 3, slopes.shape[1]))
    best = (np.einsum("nkp,np->nk", x, slopes[people]) + generator.gumbel(size=x.shape[:2])).argmax(
        1
    )
    data = pd.DataFrame(x.reshape(-1, x.shape[2])).add_prefix("x")
    cases, options = np.divmod(data.index, 3)
    return data.assign(person=people[cases], case=cases, chosen=options == best[cases])


def normal_slopes(means, sds, n_people=60, seed=0):
    return means + np.random.default_rng(seed).normal(size=(n_people, len(means))) * sds


def grid(dimensions, count):
    """The trapezoid rule for a standard normal."""
    axes = np.meshgrid(*[np.linspace(-6, 6, count)] * dimensions)
    points = np.stack(axes, axis=-1).reshape(-1, dimensions)
    return points, special.softmax(-(points**2).sum(axis=1) / 2)


def shares_at(data, slopes):
    """Return cases x 3 x J probabilities, for J rows of slopes."""
    utilities = data.filter(regex=r"^x\d").to_numpy() @ slopes.T
    return special.softmax(utilities.reshape(-1, 3, len(slopes)), axis=1)


def by_person(data, slopes):
    """Return each person's likelihood at each row of slopes."""
    picked = shares_at(data, slopes).reshape(len(data), -1)[data.chosen]
    return picked.reshape(data.person.nunique(), -1, len(slopes)).prod(axis=1)


def assert_is_peak(log_likelihood, estimates, errors, llf, tolerance=5e-3):
    """The written-out likelihood has this value, no slope, and this curvature."""
    estimates, errors = np.asarray(estimates), np.asarray(errors)

    def slopes(at):
        return jacobian(log_likelihood, at, 1e-4)

    covariance = np.linalg.inv(-jacobian(slopes, estimates, 1e-3))
    assert log_likelihood(estimates) == pytest.approx(llf, abs=2 * tolerance)
    assert_allclose(covariance @ slopes(estimates) / errors, 0, atol=tolerance)
    assert_allclose(errors, np.sqrt(covariance.diagonal()), tolerance)


def test_the_nested_logit_of_travel_against_mlogit():
    """The errors are the observed information's, from a likelihood that was written out in R."""
    trips = mn.datasets.load("travel").assign(of_air=lambda d: d.income * (d["mode"] == "air"))
    options = {"case": "trip", "alternative": "mode", "baseline": "car"}
    plain = mn.choice("chosen ~ cost + wait + of_air", trips, **options)
    fit = plain.update(nests={"ground": ["train", "bus", "car"], "air": ["air"]})
    assert_allclose([plain.llf, fit.llf], [-199.128369, -194.943939], atol=1e-6)
    assert_allclose(fit.params[["cost", "lambda(ground)"]], [-0.01506, 0.51708], atol=5e-6)
    assert_allclose(fit.bse[["cost", "lambda(ground)"]], [0.00333, 0.12631], atol=5e-6)
    assert fit.tvalues["lambda(ground)"] == pytest.approx(
        np.log(0.51708) * 0.51708 / 0.12631, abs=1e-3
    )
    test = mn.compare(plain, fit).iloc[1]
    assert (test.df, test.statistic) == (1, pytest.approx(2 * (199.128369 - 194.943939)))
    assert "outside 0 to 1" not in str(fit.summary())
    assert "outside 0 to 1 for other" in str(
        plain.update(nests={"other": ["air", "car"]}).summary()
    )


def test_two_nests_with_absent_alternatives():
    trips = mn.datasets.load("travel")
    lacking = (trips.trip % 3 == 0) & trips["mode"].isin(["bus", "car"]) | (trips.index % 11 == 0)
    trips = trips[trips.chosen.astype(bool) | ~lacking]
    nests = {"cheap": ["bus", "car"], "other": ["air", "train"]}
    fit = mn.choice("chosen ~ cost + wait | 0", trips, case="trip", alternative="mode", nests=nests)
    other = trips["mode"].isin(nests["other"]).to_numpy()

    def probabilities(at):
        scales = np.where(other, at[3], at[2])
        powers = np.exp((trips.cost * at[0] + trips.wait * at[1]) / 100 / scales)
        sums = powers.groupby([trips.trip, other]).transform("sum")
        parts = powers * sums ** (scales - 1)
        return parts / parts.groupby(trips.trip).transform("sum")

    units = np.array([100, 100, 1, 1])
    picked = trips.chosen.astype(bool)
    assert_is_peak(
        lambda at: np.log(probabilities(at)[picked]).sum(),
        fit.params * units,
        fit.bse * units,
        fit.llf,
        1e-4,
    )
    found = fit.predict().stack().loc[list(zip(trips.trip, trips["mode"], strict=True))]
    assert_allclose(found, probabilities(fit.params.to_numpy() * units))


def test_a_lognormal_coefficient_against_a_brute_force_integral():
    slopes = normal_slopes([0, 0.8, 0.5], [0.7, 0.9, 0])
    slopes[:, 0] = -np.exp(slopes[:, 0])
    data, (points, weights) = choices(slopes, 6, 1), grid(2, 41)
    options = {"random": {"x0": "-lognormal", "x1": "normal"}, "re_covariance": "unstructured"}
    fit = mn.choice("chosen ~ x0 + x1 + x2", data, **CASES, **options)
    assert list(fit.params.index[3:]) == ["sdlog(x0)", "sd(x1)", "cor(x0, x1)"]

    def slopes_at(at):
        second = at[5] * points[:, 0] + np.sqrt(1 - at[5] ** 2) * points[:, 1]
        first = at[0] * np.exp(at[3] * points[:, 0])
        return np.column_stack([first, at[1] + at[4] * second, np.full(len(points), at[2])])

    def log_likelihood(at):
        return np.log(by_person(data, slopes_at(at)) @ weights).sum()

    assert_is_peak(log_likelihood, fit.params, fit.bse, fit.llf)
    every = slopes_at(fit.params.to_numpy())
    assert_allclose(
        fit.predict(), shares_at(data, every)[...].reshape(len(data), -1) @ weights, atol=1e-4
    )
    posterior = by_person(data, every) * weights
    means = posterior @ every[:, :2] / posterior.sum(axis=1, keepdims=True)
    assert_allclose(fit.person_coefficients().estimate, means.ravel(), atol=5e-3)
    with refused("favour the other"):
        fit.update(random={"x0": "lognormal"})


@pytest.mark.parametrize("n_choices", [1, 6])
def test_draws_keep_their_promise(n_choices):
    """Quadrature, which the test above checks, gives the converged fit."""
    data = choices(normal_slopes([-1.5, 1, 1], [1, 1.2, 1], 900 // n_choices), n_choices, 2)
    fit = mn.choice("chosen ~ x0 + x1 + x2", data, **CASES, random=["x0", "x1", "x2"])
    exact = fit.update(points=21)
    assert "adaptive draws" in str(fit.summary()) and "quadrature" in str(exact.summary())
    assert abs(fit.llf - exact.llf) < 0.2
    assert_allclose((fit.params - exact.params) / exact.bse, 0, atol=0.1)
    assert_allclose(fit.bse, exact.bse, 0.03)
    shuffled = mn.choice(
        fit.model.formula, data.sample(frac=1, random_state=0), **CASES, random=["x2", "x0", "x1"]
    )
    assert_allclose(shuffled.params, fit.params, 1e-4)
    assert fit.update().params.equals(fit.params) and fit.update(seed=1).llf != fit.llf


def test_single_choices_need_no_person():
    data = choices(normal_slopes([-1.5, 1], [0, 1.5], 500), 1, 3)
    fit = mn.choice("chosen ~ x0 + x1", data, case="case", random=["x1"])
    points, weights = grid(1, 101)

    def log_likelihood(at):
        return np.log(by_person(data, at[:2] + np.outer(points, [0, at[2]])) @ weights).sum()

    assert_is_peak(log_likelihood, fit.params, fit.bse, fit.llf)


@pytest.mark.parametrize("options", [{}, {"draws": 1024}], ids=str)
def test_an_sd_of_0_is_reported_as_that(options):
    """Everyone has the same choices, so nothing varies among people."""
    one = choices(np.array([[-1.0, 0.5]]), 12, 4)
    data = pd.concat(one.assign(person=n, case=one.case + 12 * n) for n in range(20))
    fit = mn.choice("chosen ~ x0 + x1", data, **CASES, random=["x0", "x1"], **options)
    plain, found = mn.choice("chosen ~ x0 + x1", data, case="case"), fit.tidy()
    assert list(found.status) == ["ok", "ok", "boundary", "boundary"]
    assert list(found.estimate[2:]) == [0, 0] and found.std_error[2:].isna().all()
    assert_allclose([fit.params[:2], fit.bse[:2]], [plain.params, plain.bse], 1e-3)
    assert fit.llf == pytest.approx(plain.llf, abs=0.02)


def test_too_few_draws_are_refused_with_what_to_ask_for(monkeypatch):
    monkeypatch.setattr("multinomial.limits.DRAWS", 128)
    data = choices(normal_slopes([-1, 1, 1], [2, 2, 2], 200), 5, 5)
    with refused("not accurate.*draws="):
        mn.choice("chosen ~ x0 + x1 + x2", data, **CASES, random=["x0", "x1", "x2"])


def grouped(n_classes, n_groups=30, size=12, ordered=False):
    generator, ids = np.random.default_rng(6), np.arange(n_groups).repeat(size)
    x = generator.normal(size=len(ids))
    effects = generator.normal(size=(2, n_groups, n_classes))[:, ids]
    scores = effects[0] + (effects[1] + np.arange(n_classes) / 2) * x[:, None]
    y = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    if ordered:
        y = np.digitize(scores[:, 1] + generator.logistic(size=len(ids)), [-1, 1])
    return pd.DataFrame({"y": y, "x": x + 3, "id": ids})


def test_a_random_slope_against_a_brute_force_integral():
    data, (points, weights) = grouped(3, ordered=True), grid(2, 45)
    fit = mn.ordinal("y ~ x + (1 + x | id)", data, cov_type="nonrobust")
    spreads = fit.variance_components()

    def shares(at):
        # The slope's own part comes first, and the grid is then fine enough for both.
        intercepts = at[3] * (at[5] * points[:, 0] + np.sqrt(1 - at[5] ** 2) * points[:, 1])
        eta = intercepts + np.outer(data.x, at[0] + at[4] * points[:, 0])
        return np.diff(
            special.expit(np.array([-np.inf, *at[1:3], np.inf])[:, None, None] - eta), axis=0
        )

    def log_likelihood(at):
        return np.log(
            shares(at)[data.y, data.index].reshape(30, 12, -1).prod(axis=1) @ weights
        ).sum()

    estimates, errors = (
        np.append(fit.params, spreads.estimate),
        np.append(fit.bse, spreads.std_error),
    )
    assert_is_peak(log_likelihood, estimates, errors, fit.llf)
    assert_allclose(fit.predict().T, shares(estimates) @ weights, atol=2e-3)


def test_random_slopes_follow_the_units_and_the_baseline():
    data = grouped(3)
    fit = mn.multinom("y ~ x + (x | id)", data)
    assert fit.model.formula == "y ~ x + (1 + x | id)" and fit.cov_re.shape == (4, 4)
    scaled = mn.multinom("y ~ x + (1 + x | id)", data.assign(x=1e6 * data.x + 2e9), baseline=2)
    assert scaled.llf == pytest.approx(fit.llf, abs=1e-2)
    assert_allclose(1e6 * scaled.relevel(0).params.loc["x"], fit.params.loc["x"], atol=1e-3)
    assert_allclose(1e12 * scaled.relevel(0).cov_re.iloc[2:, 2:], fit.cov_re.iloc[2:, 2:], 1e-2)
    assert fit.llf == pytest.approx(fit.update(points=11).llf, abs=0.2)


def test_intercepts_for_many_classes():
    fit = mn.multinom("y ~ x + (1 | id)", grouped(8, size=40), re_covariance="independent")
    converged = fit.update(draws=8192)
    assert fit.cov_re.shape == (7, 7) and abs(fit.llf - converged.llf) < 0.2
    assert_allclose((fit.params - converged.params) / fit.bse, 0, atol=0.1)


def test_latent_classes_against_a_likelihood_written_out():
    generator = np.random.default_rng(7)
    age = generator.normal(50, 10, 120)
    second = generator.random(120) < special.expit((age - 57) / 10)
    data = choices(np.array([[-2, 0.3], [0.2, 1.5]])[1 * second], 6, 8)
    data["age"] = age[data.person]
    fit = mn.choice("chosen ~ x0 + x1", data, **CASES, latent_classes=2, membership="~ age")
    names = ["class2:x1", "membership:class2:(Intercept)", "membership:class2:age"]
    assert list(fit.params.index[3:]) == names
    units = np.array([1, 1, 1, 1, 1, 50])

    def priors(at):
        return special.softmax(np.outer(at[4] + at[5] * age / 50, [0, 1]), axis=1)

    def joint(at):
        return by_person(data, at[:4].reshape(2, 2)) * priors(at)

    def log_likelihood(at):
        return np.log(joint(at).sum(axis=1)).sum()

    at = fit.params.to_numpy() * units
    assert_is_peak(log_likelihood, at, fit.bse * units, fit.llf, 1e-4)
    best = optimize.minimize(lambda t: -log_likelihood(t), [-2, 0.3, 0.2, 1.5, -5.7, 5])
    assert fit.llf == pytest.approx(-best.fun) and priors(at).mean(axis=0).argmax() == 0
    assert_allclose(fit.memberships(), joint(at) / joint(at).sum(axis=1, keepdims=True))
    shares = shares_at(data, at[:4].reshape(2, 2)).reshape(len(data), 2) * priors(at)[data.person]
    assert_allclose(fit.predict(), shares.sum(axis=1))
    assert_allclose(fit.update(seed=5, starts=3).params, fit.params, 1e-6)
    assert "of 30 starts reached the best" in str(fit.summary())
    test = mn.compare(fit.update(latent_classes=1), fit).iloc[1]
    assert np.isnan(test.p_value) and "not χ²" in test.note


def test_a_class_that_always_takes_the_cheapest_has_no_finite_slope():
    data = choices(np.array([[0.3, 1], [-1e4, 0]])[np.arange(60) % 3 // 2], 10, 9)
    data["x0"] = data.x0.round()
    cheapest = (data.x0 - data.x1 / 99).groupby(data.case).rank() == 1
    tied = (data.x0 - np.cos(data.index) / 9).groupby(data.case).rank() == 1
    data["chosen"] = np.where(
        data.person % 3 < 2, data.chosen, np.where(data.case % 2, cheapest, tied)
    )
    with pytest.warns(mn.SeparationWarning, match="a class rules out"):
        found = mn.choice("chosen ~ x0 + x1", data, **CASES, latent_classes=2).tidy()
    assert list(found.status) == ["ok", "ok", "separated", "ok", "ok"]
    assert found.estimate.isna().tolist() == [False, False, True, False, False]


@pytest.mark.parametrize("design", [{}, {"sampling_weights": "w"}, {"cluster": "site"}], ids=str)
def test_a_nested_and_a_conditional_fit_have_a_covariance(design):
    """With every case as its own cluster, the same two fits give it by another route."""
    trips = mn.datasets.load("travel").sample(frac=1, random_state=0)
    trips = trips.assign(w=1 + trips.trip % 3, site=trips.trip % 40)
    options = {"case": "trip", "alternative": "mode", "cov_type": "linearized" if design else None}

    def difference(**more):
        plain = mn.choice("chosen ~ cost + wait", trips, **options | design | more)
        nested = plain.update(
            nests={"ground": ["train", "bus", "car"]}, cov_type=(options | more)["cov_type"]
        )
        return mn.estimate(lambda a, b: a["wait"] - b["wait"], plain, nested).std_error

    assert_allclose(
        difference(), difference(cluster=design.get("cluster", "trip"), cov_type="linearized")
    )


def test_a_large_scale_is_found():
    """Choices within each nest are nearly random."""
    generator = np.random.default_rng(10)
    x = generator.normal(size=(3000, 2, 1)) + 60 * generator.normal(size=(3000, 2, 2)) * [1, 0]
    x -= 80 * special.logsumexp(x / 80, axis=2, keepdims=True) - generator.normal(size=(3000, 2, 1))
    among = special.softmax(80 * special.logsumexp(x / 80, axis=2), axis=1)
    picked = generator.multinomial(
        1, (special.softmax(x / 80, axis=2) * among[..., None]).reshape(-1, 4)
    )
    case, option = np.divmod(np.arange(12000), 4)
    data = pd.DataFrame({"x": x.ravel(), "y": picked.ravel(), "case": case, "option": option})
    fit = mn.choice(
        "y ~ x | 0", data, case="case", alternative="option", nests={"a": [0, 1], "b": [2, 3]}
    )
    assert_allclose((fit.params - [1, 80, 80]) / fit.bse, 0, atol=3)
