"""A refusal comes before the work, and its hint or advice leads to what was meant."""

import tracemalloc

import numpy as np
import pytest

import multinomial as mn
from multinomial.errors import unknown
from support import refused, simulate

DATA = simulate()
FIT = mn.multinom("y ~ x + g", DATA)
ORDER, HUGE = list("ABC"), 10**9


@pytest.mark.parametrize(
    "call",
    [
        lambda: FIT.update(cov_type="robust"),
        lambda: FIT.update(cov_type="HC3"),
        lambda: mn.table(FIT, "hr"),
        lambda: mn.lasso("y ~ x", DATA, strata="g"),
        lambda: mn.multinom("y ~ x", DATA, pweights="w"),
        lambda: mn.multinom("y ~ x", DATA, offset="w"),
        lambda: mn.ordinal("y ~ x", DATA, order=ORDER, lasso=1),
        lambda: mn.ordinal("y ~ x", DATA, order=ORDER, model="probit"),
    ],
)
def test_no_hint_leads_to_another_option(call):
    with refused() as caught:
        call()
    assert "Did you mean" not in str(caught.value) and "mn.lasso" not in str(caught.value)


@pytest.mark.parametrize(
    "pair",
    "female male, unemployed employed, atypical typical, height weight, age2 age, wave3 wave2, "
    "sbp dbp, groupC groupB, stageIII stageII, -1 1, 1.5 15, <5 >5".split(", "),
)
def test_a_name_that_is_merely_alike_gets_no_hint(pair):
    for typed, choice in (pair.split(), pair.split()[::-1]):
        assert "Did you mean" not in str(unknown("level", typed, [choice]))


@pytest.mark.parametrize("typed", ["tvnews", "TV.news", "tv_nesw", "tv_nws", "tv_newss", "tv_nwws"])
def test_a_slip_gets_a_hint(typed):
    assert "Did you mean 'tv_news'?" in str(unknown("column", typed, ["age", "tv_news"]))


def test_without_a_hint_the_likely_choices_are_in_view():
    message = str(unknown("column", "scor", [*(f"v{at}" for at in range(50)), "score", "scorn"]))
    assert "Did you mean" not in message and "'score', 'scorn' and 40 more" in message


@pytest.mark.parametrize(
    "call",
    [
        lambda: FIT.validate(bootstrap=HUGE),
        lambda: FIT.validate(cv=20_001),
        lambda: FIT.goodness_of_fit(HUGE),
        lambda: FIT.margins({"x": range(HUGE)}),
        lambda: FIT.margins({"x": np.linspace(0, 1, 10**7)}),
        lambda: FIT.odds_ratio_curve("x", values=range(HUGE)),
        lambda: mn.lasso("y ~ x", DATA, cv=HUGE, weights=DATA.w * HUGE),
        lambda: mn.multinom("h ~ x + (1 | site)", DATA, points=10**6),
        lambda: mn.table(FIT.validate(cv=2), digits=HUGE),
    ],
)
def test_sizes_past_a_limit(call):
    with refused("or fewer|limit"):
        call()


def test_a_grid_of_too_many_points():
    with refused("too many in 2 dimensions"):
        mn.multinom("y ~ x + (1 | site)", DATA, points=1700)


def test_folds_are_not_all_held_at_once():
    n_rows, folds = 20_000, 800
    fit = mn.multinom("h ~ g", simulate(n_rows))
    tracemalloc.start()
    try:
        fit.validate(cv=folds)
        assert tracemalloc.get_traced_memory()[1] < 8 * n_rows * folds
    finally:
        tracemalloc.stop()


def test_groups_that_differ_in_case():
    data = DATA.assign(id=DATA.site.map(lambda at: {0: "aB3", 1: "Ab3"}.get(at, f"p{at}")))
    with refused("letter case", r'astype\("category"\)'):
        mn.multinom("h ~ x + (1 | id)", data)
    fit = mn.multinom("h ~ x + (1 | id)", data.astype({"id": "category"}))
    assert len(fit.random_effects) == 25
    assert fit.llf == pytest.approx(mn.multinom("h ~ x + (1 | site)", data).llf)
