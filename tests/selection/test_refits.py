import numpy as np
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import assert_same_fit, load, quiet_fit, reference, refused, simulate

BEPS, DATA = load("BEPS"), simulate()
HOLED = DATA.assign(z=DATA.z.mask(DATA.index % 9 == 0))


def test_update_keeps_rows_and_options():
    options = {"weights": "w", "baseline": "B", "method": "firth", "contrasts": {"g": "sum"}}
    smaller = mn.multinom("y ~ x + z + g", HOLED, **options).update(". ~ . - z")
    assert smaller.model.formula == "y ~ x + g"
    assert_same_fit(smaller, mn.multinom("y ~ x + g", HOLED.dropna(), **options))
    power = 2  # noqa: F841
    other = smaller.update("h ~ . + I(x^power)", method="newton")
    assert (other.classes, other.method, other.nobs) == (["u", "v"], "newton", smaller.nobs)


def test_a_refit_never_loses_rows_in_silence():
    fit = mn.multinom("y ~ x", HOLED)
    for refit in (lambda: fit.update("~ . + z"), lambda: fit.add1("z"), lambda: fit.step("x + z")):
        with refused("z is missing in 34 rows of the first fit"):
            refit()
    assert mn.multinom("y ~ x", HOLED, subset="!is.na(z)").update("~ . + z").nobs == 266


def test_drop1_and_add1_match_glm():
    columns = ["df", "deviance", "aic", "statistic", "p_value"]
    dropped = mn.multinom("gender ~ age + vote * Europe", BEPS).drop1()
    assert list(dropped.index) == ["<none>", "age", "vote:Europe"]
    assert_allclose(dropped[columns], np.array(reference("inference")["drop1"], float), rtol=1e-6)
    added = mn.multinom("gender ~ age + vote + Europe + Blair", BEPS).add1(
        "~ . + vote:Europe + Hague"
    )
    assert_allclose(added[columns], np.array(reference("inference")["add1"], float), rtol=1e-6)


def test_marginality():
    assert list(mn.multinom("y ~ x", DATA).add1("x * g * h").index) == ["<none>", "g", "h"]
    with refused("x can't be dropped while x:g stays"):
        mn.multinom("y ~ x * g", DATA).drop1("x")


@pytest.mark.parametrize(
    ("name", "start", "options"),
    [
        ("backward", "(gender + Blair + Europe + economic.cond.household)^2", {}),
        ("bic", "(gender + Blair + Europe + economic.cond.household)^2", {"criterion": "bic"}),
        ("both", "gender", {"scope": "~ (gender + Blair + Hague + Europe)^2"}),
    ],
)
def test_step_chooses_what_r_does(name, start, options):
    expected, fit = reference("step")[name], mn.multinom(f"vote ~ {start}", BEPS).step(**options)
    assert list(fit.anova().index) == expected["terms"]
    assert_allclose(fit.deviance, expected["deviance"], rtol=1e-9)
    assert fit.step_history[options.get("criterion", "aic")].is_monotonic_decreasing


def test_step_keeps_what_it_is_told_to_and_drops_aliased_terms():
    fit = quiet_fit("y ~ x + I(2 * x) + site + w", DATA).step(keep="site", criterion="BIC")
    assert "site" in fit.params.index and fit.estimable.all(axis=None)


def test_compare():
    fits = [mn.multinom(f"y ~ {right}", DATA) for right in ("1", "x", "poly(x, 2) + g")]
    fits[1] = fits[1].relevel("C")
    table = mn.compare(*fits)
    assert_allclose(
        table.loc[1, ["statistic", "df", "p_value"]].astype(float),
        [fits[1].llr, 2, fits[1].llr_pvalue],
    )
    assert_allclose(table.statistic[2], fits[1].deviance - fits[2].deviance)
    assert_allclose(table.bic, [fit.bic for fit in fits])
    assert_allclose(mn.compare(fits[2], fits[1]).p_value[1], table.p_value[2])


@pytest.mark.parametrize(
    ("smaller", "note"),
    [
        (lambda: mn.multinom("y ~ x", HOLED), "different rows"),
        (lambda: mn.multinom("y ~ x", HOLED.dropna(), weights="w"), "different rows"),
        (lambda: mn.multinom("h ~ x", HOLED.dropna()), "different rows"),
        (lambda: mn.multinom("y ~ site", HOLED.dropna()), "not nested"),
        (lambda: mn.multinom("y ~ x", HOLED.dropna().assign(x=lambda d: d.x**3)), "not nested"),
        (lambda: mn.multinom("y ~ x + offset(cbind(0, w, 0))", HOLED.dropna()), "not nested"),
        (lambda: mn.multinom("y ~ x", HOLED.dropna(), method="firth"), "Firth"),
        (lambda: mn.multinom("y ~ x", HOLED.dropna(), ridge=1), "penalised"),
        (lambda: mn.multinom("y ~ x + offset(cbind(0, z, 0))", HOLED.dropna()), ""),
    ],
)
def test_no_p_value_without_nesting_on_the_same_rows(smaller, note):
    row = mn.compare(smaller(), mn.multinom("y ~ x + z", HOLED)).iloc[1]
    assert note in row.note and np.isnan(row.p_value) == bool(note)


def test_update_follows_a_new_outcome_and_refuses_an_idle_removal():
    fit = mn.multinom("y ~ x + log(z)", DATA, baseline="C")
    assert fit.update("relevel(., 'B') ~ .").baseline == "B"
    with refused("Unknown term 'z'", r"log\(z\)"):
        fit.update(". ~ . - z")
