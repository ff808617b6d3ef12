"""Nests, random coefficients, latent classes and random slopes, where they meet other features."""

import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import multinomial as mn
from support import quietly, refused


def panel(n_people=120):
    """Six choices by each person, who has a lognormal slope of price and a related one of time."""
    rng = np.random.default_rng(1)
    u, v = rng.normal(size=(2, n_people))
    people = pd.DataFrame({"id": [f"someone{at}" for at in range(n_people)], "u": u, "v": v})
    people = people.assign(age=45 + 8 * v + rng.normal(0, 8, n_people), town=people.index % 30)
    people["sex"] = rng.choice(["f", "m"], n_people)
    data = people.loc[people.index.repeat(6)].reset_index(drop=True).reset_index(names="task")
    data = data.merge(pd.DataFrame({"mode": ["bus", "car", "rail"]}), how="cross")
    data["price"], data["time"], data["room"] = rng.uniform(0, 3, (3, len(data)))
    data["seat"] = rng.choice(["hard", "soft"], len(data))
    utility = -np.exp(data.u / 2) * data.price + (0.8 * data.v + data.u / 2 - 1) * data.time
    utility += np.exp(data.v / 2 - 0.5) * data.room + rng.gumbel(size=len(data))
    return data.assign(chosen=utility == utility.groupby(data.task).transform("max"))


def visits():
    rng, group = np.random.default_rng(3), np.arange(40).repeat(15)
    data = pd.DataFrame({"id": [f"someone{at}" for at in group], "arm": group % 2})
    data["x"], data["z"] = rng.normal(size=(2, len(data)))
    data["dose"], data["sex"] = rng.integers(1, 4, len(data)), rng.choice(["f", "m"], len(data))
    u, v, w = rng.normal(size=(3, 40))[:, group]
    latent = u + (1 + v) * data.x + w * (data.dose - 2) + rng.logistic(size=len(data))
    return data.assign(y=pd.cut(latent, [-99, -1, 1, 99], labels=False), ill=latent > 0)


DATA, VISITS, FORMULA = panel(), visits(), "chosen ~ price + time + seat"
MIXINGS = {
    "conditional": {},
    "nested": {"nests": {"public": ["bus", "rail"]}},
    "mixed": {"person": "id", "random": {"time": "normal", "price": "-lognormal"}},
    "latent": {"person": "id", "latent_classes": 2, "membership": "~ age + sex", "starts": 3},
}
LABELS = {"labels": {"time": "Hours", "age": "Age"}, "level_labels": {"mode": {"car": "Auto"}}}


def choice(name, formula=FORMULA, data=DATA, **options):
    return mn.choice(formula, data, case="task", alternative="mode", **MIXINGS[name] | options)


plain = cache(choice)


@cache
def with_slopes():
    return mn.ordinal("y ~ x + z + arm + (1 + x | id)", VISITS)


def text(given, **options):
    return re.sub(r"\s+", " ", mn.table(given, **options).to_text(1000))


# Willingness to pay.


@pytest.mark.parametrize("kind", ["normal", "lognormal"])
def test_mean_willingness_is_that_of_draws_which_reproduce_the_fit(kind):
    random = {"room": kind, "price": "-lognormal"}
    fit = choice(
        "mixed", "chosen ~ time + price + room | 0", random=random, re_covariance="unstructured"
    )
    p, name = fit.params, "sd(room)" if kind == "normal" else "sdlog(room)"
    u, v = stats.norm.ppf(stats.qmc.Sobol(2, seed=0).random(2**16)).T
    rho = p["cor(price, room)"]
    shift = p[name] * (rho * u + np.sqrt(1 - rho**2) * v)
    price = p["price"] * np.exp(p["sdlog(price)"] * u)
    room = p["room"] + shift if kind == "normal" else p["room"] * np.exp(shift)
    slopes, case = np.array([np.full(len(u), p["time"]), price, room]), DATA[:3]
    shares = special.softmax(case[["time", "price", "room"]].to_numpy() @ slopes, axis=0)
    assert abs(rho) > 0.05
    assert_allclose(fit.predict(case).iloc[0], shares.mean(axis=1), atol=1e-4)
    expected = (slopes[[0, 2]] / -price).mean(axis=1)
    assert_allclose(fit.willingness_to_pay("price").estimate, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "options", "prefix"),
    [("nested", {}, ""), ("latent", {}, "class2:"), ("conditional", {"cov_type": "HC1"}, "")],
)
def test_fieller_s_ends_are_where_the_test_just_rejects(name, options, prefix):
    fit = plain(name, **options)
    row = fit.willingness_to_pay("price", "time", alpha=0.1).iloc[-1]
    for end in (row.conf_low, row.conf_high):
        weights = pd.Series({f"{prefix}time": 1, f"{prefix}price": end})
        test = fit.t_test(weights.reindex(fit.params.index, fill_value=0).to_numpy())
        assert_allclose(test.p_value, 0.1)


def test_willingness_at_a_constrained_price_still_varies():
    fit = choice("conditional", constraints="price = -2")
    row, slope = fit.willingness_to_pay("price").iloc[0], fit.tidy().iloc[1]
    names = ["estimate", "std_error", "conf_low", "conf_high"]
    assert_allclose(row[names].astype(float), slope[names].astype(float) / 2)
    tied = choice("conditional", constraints="time = 2 * price").willingness_to_pay("price")
    assert list(tied.status) == ["fixed", "ok"] and tied.estimate[0] == pytest.approx(-2)


@pytest.mark.parametrize("uncertainty", ["ci", "se"])
def test_a_table_says_that_an_interval_is_unbounded(uncertainty):
    found = text(plain("conditional").willingness_to_pay("seatsoft"), uncertainty=uncertainty)
    assert "(unbounded)" in found and "slope may be 0" in found and "inf" not in found


def test_tables_of_willingness():
    found = text(plain("latent").willingness_to_pay("price"), **LABELS)
    assert "Class 2" in found and "soft vs hard" in found and "djusted" not in found
    constants = plain("conditional").willingness_to_pay("price", "(Intercept)")
    assert list(constants.baseline) == ["bus", "bus"] and "Auto vs bus" in text(constants, **LABELS)
    with refused("normal slope of time"):
        plain("mixed").willingness_to_pay("time")


# Tables.


def test_a_frame_s_table_has_the_sections_and_classes_of_the_fit_s():
    assert "Standard deviations Hours" in text(plain("mixed").tidy(), **LABELS)
    assert "Nest scales public" in text(plain("nested").tidy())
    frame = plain("latent").tidy()
    assert list(frame.outcome[frame.baseline.notna()].str[7:]) == ["car", "rail"] * 2
    found = text(frame, **LABELS)
    assert "Class 2, Auto vs bus" in found and "Class 2: Membership vs class 1" in found


def test_a_frame_is_not_adjusted_for_its_own_term_in_backticks():
    fit = choice("nested", "chosen ~ price + `my time`", DATA.rename(columns={"time": "my time"}))
    assert "Adjusted" not in text(fit.tidy())


def test_a_factor_of_membership_has_no_rows_among_the_slopes():
    found = text(plain("latent"))
    assert "sex, m vs f" in found and found.count("Reference") == 2


def test_keep_and_drop_reach_the_sections():
    kept, dropped = (text(plain("mixed"), **{option: "time"}) for option in ("keep", "drop"))
    assert "Standard deviations" in kept and "SDs of logs" not in kept
    assert "Standard deviations" not in dropped and "SDs of logs" in dropped
    assert "Also adjusted for price and seat." in kept
    found = text(plain("latent"), keep=["time", "age"])
    assert "Membership vs class 1 Intercept" in found and ") age " in found
    assert "Also adjusted for price, seat and sex, m vs f." in found


def test_a_forest_draws_no_scale_against_0():
    pytest.importorskip("matplotlib")
    figure = mn.plot.forest({name: plain(name) for name in ("nested", "mixed")})
    rows = [each.get_text() for each in figure.axes[0].get_yticklabels()]
    assert "Standard deviations" in rows and "Nest scales" not in rows


def test_variances_of_intercepts_share_a_row_with_or_without_slopes():
    slopes = with_slopes()
    intercepts = slopes.update(". ~ . - (1 + x | id) + (1 | id)")
    found = text({"A": intercepts, "B": slopes})
    row = found.partition("Variance (SE), Intercept")[2].partition("Variance")[0]
    expected = [f"{each.cov_re.iloc[0, 0]:.2f}" for each in (intercepts, slopes)]
    assert re.findall(r" ([\d.]+) ", row) == expected


def test_tables_of_random_slopes():
    fit, labels = with_slopes(), {"x": "Dose"}
    assert "Dose and Intercept" in text(fit.variance_components(), labels=labels)
    assert "Intercept someone0" in text(fit.random_effects.head(4))
    # z varies within groups, so its test is χ², and x's is F.
    tests = fit.anova("wald")
    assert f"z {tests.statistic['z']:.2f} 1, ∞" in text(tests)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("nested", {"cov_type": "HC1"}, "robust."),
        ("nested", {"sampling_weights": DATA.town + 9}, "720 cases"),
        ("mixed", {"sampling_weights": DATA.town + 9, "strata": DATA.town % 2}, "120 people"),
        ("mixed", {"cluster": "town"}, "30 clusters"),
    ],
)
def test_errors_name_their_units(name, options, words):
    fit = choice(name, **options)
    assert words in text(fit, details=words != "robust.")
    assert words not in text(fit, details=True, language="zh")


# Changing and saving a model.


@pytest.mark.parametrize("name", ["nested", "mixed", "latent"])
def test_an_aliased_term_changes_nothing(name):
    with pytest.warns(mn.MultinomialWarning, match="earlier columns: minutes"):
        fit = choice(name, FORMULA + " + minutes", DATA.assign(minutes=DATA.time * 60))
    assert_allclose(fit.params.dropna(), plain(name).params, atol=1e-4)
    assert "aliased" in str(fit.summary()) and "Not estimable" in text(fit)
    found = fit.willingness_to_pay("price")
    assert list(found.estimate.isna()) == list(found.term == "minutes")


def test_a_separated_slope_can_t_be_random():
    data = DATA.assign(z=1.0 * (DATA.chosen & (DATA.task < 15)))
    with refused("'z' can't be random"), quietly():
        choice("mixed", FORMULA + " + z", data, random=["z"])
    visits = VISITS.assign(rare=1.0 * (VISITS.ill & (VISITS.index % 9 == 0)))
    with refused("'rare' can't be random"), quietly():
        mn.multinom("ill ~ x + rare + (1 + rare | id)", visits)


@pytest.mark.filterwarnings("ignore::multinomial.SeparationWarning")
def test_a_summary_says_why_a_class_has_no_estimate():
    shuns, noise = DATA.town < 12, np.random.default_rng(0).gumbel(size=len(DATA))
    utility = noise - DATA.price + np.where(shuns, -99, 2) * (DATA["mode"] == "rail")
    data = DATA.assign(chosen=utility == utility.groupby(DATA.task).transform("max"))
    fit = choice("latent", data=data, membership=None)
    assert list(fit.params.index[fit.params.isna()]) == ["class2:rail:(Intercept)"]
    assert "a class rules out" in " ".join(fit.summary().notes)
    assert "rules out" not in " ".join(plain("latent").summary().notes)


def test_a_dot_in_membership_is_its_present_terms():
    fit = plain("latent").update(membership="~ . - sex")
    assert_allclose(fit.params, choice("latent", membership="age").params)
    assert_allclose(fit.update(membership="~ . + sex").params, plain("latent").params)


@pytest.mark.parametrize("terms", ["0 + age", "age + offset(town)", "age + (1 | town)"])
def test_membership_ignores_nothing(terms):
    with refused("membership takes just terms"):
        choice("latent", membership=terms)


def test_a_random_interaction_in_either_order():
    fit = choice("mixed", FORMULA + " + time:sex", random=["sex:time"])
    assert fit.params.index[-1] == "sd(time:sexm)"
    assert_allclose(fit.update(". ~ . - time:sex").params, plain("conditional").params)


@pytest.mark.parametrize("name", ["nested", "mixed", "latent"])
def test_there_are_no_crude_models(name):
    with refused("crude_models rests on the conditional logit"):
        mn.crude_models(plain(name))


@pytest.mark.parametrize("cluster", [None, "town"])
@pytest.mark.parametrize("name", ["mixed", "latent"])
def test_a_saved_fit_names_nobody(name, cluster, tmp_path):
    fit, path = plain(name).update(cluster=cluster), tmp_path / "fit.json"
    fit.save(path)
    assert "someone" not in path.read_text("utf-8") and b"someone" not in pickle.dumps(fit)
    loaded, names = mn.load(path), ["estimate", "conf_low", "conf_high"]
    assert_allclose(*(each.willingness_to_pay("price")[names] for each in (loaded, fit)))
    with refused("with_data"):
        loaded.person_coefficients()
    pd.testing.assert_frame_equal(
        loaded.with_data(DATA).person_coefficients(), fit.person_coefficients()
    )


def test_a_case_with_no_person_is_left_out():
    with quietly():
        fit = choice("mixed", data=DATA.assign(id=DATA.id.mask(DATA.task < 8)))
    assert_allclose(fit.params, choice("mixed", data=DATA[DATA.task >= 8]).params)


# Random slopes.


def test_a_trend_keeps_its_random_slope():
    fit = mn.multinom("ill ~ x + factor(dose) + (1 + factor(dose) | id)", VISITS)
    expected = mn.multinom("ill ~ x + dose + (1 + dose | id)", VISITS).tidy().iloc[-1:]
    names = ["estimate", "std_error", "df"]
    assert_allclose(fit.trend_test("dose", scores=[1, 2, 3])[names], expected[names], rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "exposure", "by"),
    [("ill ~ x + arm + (1 + x | id)", "x", "arm"), ("ill ~ z + sex + (1 + sex | id)", "z", "sex")],
)
def test_subgroups_keep_their_random_slopes(formula, exposure, by):
    fit, product = mn.multinom(formula, VISITS), f"{exposure}:{by}"
    expected = fit.update(f". ~ . + {product}").anova().p_value[product]
    assert_allclose(mn.subgroups(fit, exposure, by).p_interaction, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("right", "reason"),
    [
        ("arm + (1 + arm | id)", "don't determine the covariance"),
        ("factor(arm) + x + (1 + x + factor(arm) | id)", "don't determine the covariance"),
        ("sex + (0 + sex | id)", "the bracket needs 1 too"),
        ("x * sex + (1 + x:sex | id)", "the bracket needs x too"),
        ("x + (1 + . | id)", "takes no offset or"),
        ("x + (1 + x || id)", 're_covariance="independent"'),
    ],
)
def test_brackets_that_can_t_be_fitted_as_written(right, reason):
    with refused(reason):
        mn.ordinal(f"y ~ {right}", VISITS)


def test_a_search_leaves_the_bracket_alone():
    with refused("while its random slope stays"):
        with_slopes().drop1("x")
    with refused("scope can't add random effects"):
        with_slopes().add1("~ x + z + x:z + (1 + z | id)")
