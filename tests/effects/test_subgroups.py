"""Subgroups, against the same fits written out."""

import dask.dataframe as dd
import numpy as np
import patsy
import pytest
import statsmodels.api as sm
from matplotlib.text import Text
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import multinomial as mn
from support import load, quiet_fit, refused, simulate

DATA = simulate(600).assign(
    stratum=lambda d: d.site % 4, site=lambda d: d.site.mask(d.h == "u", d.site % 12)
)
DATA = DATA.assign(**{f"r{at}": DATA.w * (DATA.site % 8 != at) * 8 / 7 for at in range(8)})
FIGURES = ["estimate", "std_error", "df", "p_value", "conf_low", "conf_high"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "baseline": "B"},
        {"cluster": "site"},
        {"sampling_weights": "w", "cluster": "site", "strata": "stratum"},
        {"sampling_weights": "w", "replicate_weights": r"r\d", "replicate_type": "JK1"},
        {"data": [DATA, DATA.assign(x=DATA.x + np.sin(DATA.index))], "cluster": "site"},
        {"data": dd.from_pandas(DATA, 2), "sampling_weights": "w", "cluster": "site"},
        {"method": "firth"},
    ],
)
def test_each_subgroup_is_a_fit_without_its_variable(options):
    def fit(formula, subset="z > 1.5"):
        return mn.multinom(formula, **{"data": DATA} | options, subset=subset)

    found = mn.subgroups(fit("y ~ g + x + h + x:h"), "g", by="h")
    for level, rows in found.groupby("level"):
        alone = fit("y ~ g + x", f"z > 1.5 & h == '{level}'")
        expected = alone.tidy(exponentiate=True).query("term in ['gb', 'gc']")
        assert_allclose(rows[FIGURES], expected[FIGURES], rtol=1e-6)
        assert list(rows.term) == list(expected.term) and set(rows.n) == {alone.nobs}
    assert_allclose(found.p_joint.dropna(), [fit("y ~ g * h + x * h").anova().p_value["g:h"]], 1e-6)


def test_each_outcome_has_its_own_test_and_the_joint_one_is_given_once():
    voters = load("election")
    found = mn.subgroups(mn.multinom("party ~ income + ideology", voters), "income", "ideology")
    x = patsy.dmatrix("income * ideology", voters)
    peer = sm.MNLogit(voters.party.cat.codes.to_numpy(), np.asarray(x)).fit(disp=0, tol=1e-12)
    for k, (_, rows) in enumerate(found.groupby("outcome", sort=False, observed=True)):
        at = 6 * k + np.array([4, 5])
        b, covariance = peer.params.T.ravel()[at], peer.cov_params()[np.ix_(at, at)]
        assert_allclose(rows.p_interaction, stats.chi2.sf(b @ np.linalg.solve(covariance, b), 2))
    figure = mn.plot.forest(found)
    panels = [" ".join(text.get_text() for text in axes.texts) for axes in figure.axes]
    assert [("0.244" in text, "0.105" in text) for text in panels] == [(True, False), (False, True)]
    drawn = " ".join(text.get_text() for text in figure.findobj(Text))
    for text in (drawn, *(str(mn.table(found, layout=each)) for each in ("wide", "stacked"))):
        assert [text.count(p) for p in ("0.244", "0.105", "0.203")] == [1, 1, 1]


def test_one_equation_has_one_test():
    found = mn.subgroups(mn.multinom("y == 'A' ~ x", DATA), "x", "g")
    assert found.events.tolist() == (DATA.y == "A").groupby(DATA.g).sum().tolist()
    assert "p_joint" not in found
    assert_allclose(
        found.p_interaction, mn.multinom("y == 'A' ~ x * g", DATA).anova().p_value["x:g"]
    )


def test_an_expression_keeps_its_number_in_the_model_and_missing_levels_are_counted():
    data = DATA.assign(h=DATA.h.mask(DATA.index < 10))
    found = mn.subgroups(mn.multinom("y ~ x + z", data), "x", by=["z >= 3", "h"])
    expected = mn.multinom("y ~ x + z", data[data.z >= 3]).odds_ratios().xs("x", level="term")
    assert_allclose(found.estimate[2:4], expected.estimate)
    assert found[found.by == "h"].n.sum() == 2 * 590
    assert "h is missing for 10" in " ".join(str(mn.table(found)).split())


def test_an_imputed_variable_makes_subgroups_in_each_copy():
    copies = [DATA, DATA.assign(h=DATA.h.mask(DATA.index % 7 == 0, "u"))]
    found = mn.subgroups(mn.multinom("y ~ x + h", copies), "x", by="h").query("level == 'u'")
    fits = [mn.multinom("y ~ x", each[each.h == "u"]) for each in copies]
    values, errors = (np.array([getattr(f, n).loc["x"] for f in fits]) for n in ("params", "bse"))
    assert_allclose(np.log(found.estimate), values.mean(0))
    assert_allclose(found.std_error**2, (errors**2).mean(0) + 1.5 * values.var(0, ddof=1))


@pytest.mark.parametrize(
    ("gone", "words", "n_lost"),
    [
        ("y != 'A'", "class", 4),
        ("y == 'A'", "baseline", 4),
        ("y == 'C'", "A class", 2),
        ("g == 'a'", "reference level", 4),
        ("g == 'c'", "level of the exposure", 2),
    ],
)
def test_a_subgroup_that_lacks_something_spoils_no_other(gone, words, n_lost):
    data = DATA.query(f"not (h == 'v' and {gone})")
    found = mn.subgroups(quiet_fit("y ~ g + x", data), "g", by="h")
    lost = found[found.estimate.isna()]
    assert len(lost) == n_lost and set(lost.level) == {"v"} and lost.note.str.contains(words).all()
    whole = mn.subgroups(mn.multinom("y ~ g + x", DATA), "g", by="h")
    assert_frame_equal(found[FIGURES][:4], whole[FIGURES][:4])
    assert words in " ".join(str(mn.table(found)).split())


@pytest.mark.parametrize(
    ("formula", "exposure", "by", "words"),
    [
        ("y ~ ns(x, 3)", "x", "h", "no single odds ratio"),
        ("y ~ x * g", "x", "h", "x:g"),
        ("y ~ x + g", "g", "g", "is the exposure"),
        ("y ~ x + g", "g", "y", "outcome"),
        ("y ~ x + g", "w", "h", "exposure"),
        ("y ~ x + g", "g", "x", "limit"),
        ("y ~ x + g", "g", "hh", "hh"),
    ],
)
def test_refusals(formula, exposure, by, words):
    with refused(words):
        mn.subgroups(mn.multinom(formula, DATA), exposure, by)
