"""Refits that run together must give what each gives alone, and must not all fall back on that."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import multinomial as mn
from multinomial.fitting import refits
from multinomial.numerics.together import Climbs
from multinomial.selection import neighbours
from support import quietly, simulate

DATA = simulate(240).assign(town=lambda d: "t" + (d.index % 41).astype(str))
DATA = DATA.assign(grade=DATA.y.astype(pd.CategoricalDtype(list("ABC"), ordered=True)))
FORMULA = "y ~ x + z + g + h"
RARE = DATA.assign(g=DATA.g.astype(str).mask(DATA.index < 9, "d"), y=[*"ABCABCABC", *DATA.y[9:]])
MODELS = {
    "plain": lambda **o: mn.multinom(FORMULA, DATA, **o),
    "interactions": lambda **o: mn.multinom("y ~ x * g + z:h + h", DATA, weights="w", **o),
    "no intercept": lambda **o: mn.multinom("y ~ 0 + g + h + x", DATA, **o),
    "offset": lambda **o: mn.multinom("y ~ x + g + offset(cbind(0, z, -z))", DATA, **o),
    "far origin": lambda **o: mn.multinom("y ~ I(x + 1e7) + I(z * 1e-8) + h", DATA, **o),
    "aliased": lambda **o: mn.multinom("y ~ x + z + I(x + z) + h", DATA, **o),
    "rare level": lambda **o: mn.multinom(FORMULA, RARE, **o),
    "separated": lambda **o: mn.multinom(FORMULA, DATA[(DATA.g != "c") | (DATA.y != "C")], **o),
    "constrained": lambda **o: mn.multinom(
        FORMULA, DATA, constraints="B:x = C:x, B:(Intercept) = 0.2", **o
    ),
    "cumulative": lambda **o: mn.ordinal("grade ~ x + z + g", DATA, **o),
    "nominal": lambda **o: mn.ordinal("grade ~ x + z + h", DATA, nominal="~ h", **o),
    "adjacent": lambda **o: mn.ordinal("grade ~ x + z + g", DATA, kind="adjacent", **o),
    "firth": lambda **o: mn.multinom("y ~ x + h", DATA, method="firth", **o),
}
WORK = {
    "anova": lambda model: model().anova(),
    "drop1": lambda model: model().drop1(),
    "step": lambda model: model().step(criterion="bic").step_history,
    "profile": lambda model: model().conf_int(method="profile"),
    "bootstrap": lambda model: model(cov_type="bootstrap", replications=41).tidy(
        method="percentile"
    ),
    "jackknife": lambda model: model(cov_type="jackknife", cluster="site").marginal_effects("x"),
    "validate": lambda model: model().validate(bootstrap=5),
}
# These are always fitted alone.
ALONE = {
    "aliased": "anova drop1",
    "separated": "bootstrap jackknife validate",
    "constrained": "drop1 step",
    "nominal": "drop1 step validate",
    "firth": "anova drop1 step validate",
}


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("name", MODELS)
def test_together_and_alone(name, work, monkeypatch):
    climb, converged = refits.climb_together, []

    def counting(*given):
        converged.extend((climbs := climb(*given)).converged)
        return climbs

    def failing(*given):
        climbs = climb(*given, 0)
        return Climbs(climbs.points, climbs.steps, np.zeros_like(climbs.converged))

    with quietly():
        monkeypatch.setattr(refits, "climb_together", counting)
        together = WORK[work](MODELS[name])
        monkeypatch.setattr(refits, "climb_together", failing)
        monkeypatch.setattr(neighbours, "_columns_in", lambda *_: None)
        alone = WORK[work](MODELS[name])
    assert_frame_equal(together, alone, rtol=2e-7, atol=2e-8)
    assert work in ALONE.get(name, "") or np.mean(converged) > 0.7


def test_sparse_columns():
    data = pd.concat([DATA, DATA.assign(y=np.roll(DATA.y, 41)), DATA.assign(y=np.roll(DATA.y, 1))])
    with quietly():
        fit, smaller = (mn.multinom(each, data) for each in ("y ~ x + town", "y ~ town"))
    assert fit._analysis.spec.design.terms[1].is_sparse
    assert_allclose(fit.anova("lr").statistic["x"], smaller.deviance - fit.deviance, atol=1e-8)


def test_dropping_a_term_may_change_the_coding_of_another():
    """Without x:g, x:h gets a column for every level, so the model is no subset of the columns."""
    found = mn.multinom("y ~ x:g + x:h", DATA).drop1()
    assert_allclose(found.deviance["x:g"], mn.multinom("y ~ x:h", DATA).deviance)


def test_firths_profile_against_a_grid():
    generator = np.random.default_rng(5)
    x = np.append(generator.normal(size=14), [9, -12])
    y = (x + generator.normal(size=16) > 0) * 1
    fit = mn.multinom("y ~ x", pd.DataFrame({"x": x, "y": y}), method="firth")
    intercepts, slopes = np.linspace(-6, 6, 241)[:, None, None], np.linspace(-1, 11, 1201)[:, None]
    eta = intercepts + slopes * x
    w = 0.25 / np.cosh(eta / 2) ** 2
    determinant = w.sum(-1) * (w @ x**2) - (w @ x) ** 2
    profile = ((y * eta - np.logaddexp(0, eta)).sum(-1) + np.log(determinant) / 2).max(axis=0)
    inside = slopes[profile >= profile.max() - 1.959964**2 / 2]
    assert_allclose(
        fit.conf_int(method="profile").iloc[1], [inside.min(), inside.max()], atol=0.011
    )
