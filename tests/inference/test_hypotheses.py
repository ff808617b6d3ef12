import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg
from statsmodels.stats.multitest import multipletests

import multinomial as mn
from support import (
    load,
    plain_information,
    plain_probabilities,
    quiet_fit,
    reference,
    refused,
    simulate,
    with_empty_cell,
)

R, BEPS = reference("inference"), load("BEPS")
FIT = mn.multinom("vote ~ gender + Blair + Europe * political.knowledge", BEPS)


@pytest.mark.parametrize("test", ["lr", "wald"])
def test_anova_matches_car_for_two_classes(test):
    table = mn.multinom("gender ~ age + vote * Europe", BEPS).anova(test)
    assert list(table.index) == ["age", "vote", "Europe", "vote:Europe"]
    assert_allclose(table, R[f"anova_{test}"], rtol=1e-6)


def test_anova_matches_car_for_three_classes():
    # car refits at nnet's default tolerance.
    assert_allclose(
        FIT.anova()[["statistic", "df"]], np.array(R["anova_multinom"])[:, :2], atol=0.003
    )


def test_anova_counts_only_what_a_term_adds():
    table = quiet_fit("y ~ x + g + I(g == 'b')", simulate()).anova()
    assert table.df.tolist() == [2, 2, 0] and np.isnan(table.p_value.iloc[-1])


def test_wald_test_matches_car():
    found = FIT.wald_test("Labour:Blair = Liberal Democrat:Blair, Labour:gendermale = 0.1")
    assert_allclose(found[["df", "statistic", "p_value"]].iloc[0], R["wald_test"], rtol=1e-6)


def test_strings_and_matrices_agree():
    matrix = np.zeros(12)
    matrix[[3, 5]] = 1, -2
    text = FIT.t_test("Labour:Europe - 2 * Labour:Europe:political.knowledge = 0.5", alpha=0.1)
    assert text.equals(FIT.t_test((matrix, 0.5), alpha=0.1))
    estimate, error = matrix @ FIT.tidy().estimate, np.sqrt(matrix @ FIT.cov_params() @ matrix)
    assert_allclose(
        text[["estimate", "std_error", "statistic"]], [[estimate, error, (estimate - 0.5) / error]]
    )
    assert FIT.wald_test([matrix, 2 * matrix]).df[0] == 1


def test_numbers_as_classes_and_awkward_terms():
    fit = mn.multinom("w ~ I(x - 1) + poly(z, 2)", simulate())
    found = fit.t_test(["2:I(x - 1) - 3:poly(z, 2)1 = 1e-1", "3:(Intercept)"])
    expected = [fit.params.iloc[1, 0] - fit.params.iloc[2, 1], fit.params.iloc[0, 1]]
    assert_allclose(found.estimate, expected)


@pytest.mark.parametrize(
    ("hypothesis", "words"),
    [
        ("Labour:Blaire = 0", "Did you mean 'Labour:Blair'"),
        ("Labour:Blair * Labour:Europe", "Can't read"),
        (np.ones(5), "12 columns"),
        ("Labour:Blair = 0, Labour:Blair = 1", "contradict"),
    ],
)
def test_bad_hypotheses(hypothesis, words):
    with refused(words):
        FIT.wald_test(hypothesis)


def test_only_what_the_data_determine_is_tested():
    iris = quiet_fit("Species ~ .", load("iris"))
    found = iris.t_test(
        ["versicolor:Petal.Width", "versicolor:Petal.Width = virginica:Petal.Width"]
    )
    assert np.isnan(found.p_value[0]) and np.isinf(found.std_error[0])
    assert_allclose(
        found.p_value[1], iris.relevel("virginica").pvalues.loc["Petal.Width", "versicolor"]
    )
    assert iris.anova("wald").p_value.isna().all() and iris.iia_test().p_value.isna().all()
    assert iris.merge_tests().p_value.notna().tolist() == [False, False, True]
    aliased = quiet_fit("y ~ x + I(2 * x)", simulate())
    found = aliased.t_test(["B:I(2 * x)", "B:x + 2 * B:I(2 * x)"])
    assert np.isnan(found.estimate[0]) and found.p_value[1] == pytest.approx(
        aliased.pvalues.loc["x", "B"]
    )


@pytest.mark.parametrize("adjust", ["holm", "bonferroni"])
def test_pairwise_is_every_baseline_adjusted_by_term(adjust):
    fit = mn.multinom("y ~ x + g", simulate(n_classes=4))
    plain, adjusted = fit.pairwise(alpha=0.1), fit.pairwise(adjust, alpha=0.1)
    assert len(plain) == 6 * 4
    rows = plain.query("outcome == 'D' and baseline == 'B'").loc[:, "estimate":"conf_high"]
    assert_allclose(rows, fit.relevel("B").tidy(0.1).query("outcome == 'D'")[rows.columns])
    for term, own in plain.groupby("term"):
        assert_allclose(
            adjusted.p_value[adjusted.term == term], multipletests(own.p_value, method=adjust)[1]
        )
    changed = ["p_value", "conf_low", "conf_high"]
    assert adjusted.drop(columns=changed).equals(plain.drop(columns=changed))
    assert_allclose(adjusted[changed[1:]], fit.pairwise(alpha=0.1 / 6)[changed[1:]])


def test_merge_tests():
    data = simulate()
    fit = mn.multinom("y ~ x + g", data)
    wald = fit.wald_test("B:x = C:x, B:gb = C:gb, B:gc = C:gc")
    assert_allclose(fit.merge_tests().iloc[2, 2:].astype(float), wald.iloc[0])
    # Cramer and Ridder (1991): the merged model, with the merged class split in fixed shares.
    merged, sizes = mn.multinom("y == 'A' ~ x + g", data), data.y.value_counts()[["B", "C"]]
    restricted = merged.llf + (sizes * np.log(sizes / sizes.sum())).sum()
    assert_allclose(fit.merge_tests("lr").statistic[2], 2 * (fit.llf - restricted))


@pytest.mark.parametrize("cluster", [None, "site"])
def test_iia_against_statsmodels_scores(cluster):
    data = simulate(400, 4)
    fit = mn.multinom("y ~ x + z", data, cluster=cluster, cov_type=cluster and "CR1")
    x, kept = fit.model.exog, (data.y != "B").to_numpy()
    influences, coefs = [], []
    for rows in (np.ones(400, bool), kept):
        peer = sm.MNLogit(data.y[rows].to_numpy(str), x[rows]).fit(disp=0, tol=1e-12)
        flat = np.asarray(peer.params).T.ravel()
        influence = np.zeros((400, len(flat)))
        influence[rows] = peer.model.score_obs(flat) @ linalg.inv(-peer.model.hessian(flat))
        influences.append(influence[:, -6:])
        coefs.append(flat[-6:])
    groups = np.eye(400) if cluster is None else np.eye(25)[data.site]
    spread, gap = groups.T @ (influences[1] - influences[0]), coefs[1] - coefs[0]
    expected = gap @ linalg.solve(spread.T @ spread * len(spread) / (len(spread) - 1), gap)
    found = fit.iia_test("suest").set_index("outcome")
    assert_allclose(found.loc["B", ["statistic", "df"]].astype(float), [expected, 6], rtol=1e-6)
    assert_allclose(fit.relevel("D").iia_test("suest").statistic, found.statistic)


def test_iia_beside_an_empty_cell_tests_the_coefficients_that_exist():
    data = load("election").query("party != 'Republican' or ideology != 'liberal'")
    fit = quiet_fit("party ~ age + ideology", data)
    found, x = fit.iia_test("suest"), fit.model.exog
    assert found.status.tolist() == ["partial", "partial", "ok"] and found.df.tolist() == [3, 3, 4]
    liberal = fit.model.exog_names.index("ideologyliberal")

    def influence(classes):
        """Newton's method, with the last class's coefficient of liberal held at -40."""
        y = pd.get_dummies(data.party)[classes].to_numpy(float)
        coef, free = np.zeros((len(classes), 4)), np.ones((len(classes), 4), bool)
        free[0] = False
        if "Republican" in classes:
            coef[-1, liberal], free[-1, liberal] = -40, False
        for _ in range(20):
            probs = plain_probabilities(x, coef[1:].ravel())
            scores = ((y - probs * y.sum(1)[:, None])[:, :, None] * x[:, None])[:, free]
            information = plain_information(x[y.any(1)], coef[1:].ravel())
            each = np.zeros((len(x), *coef.shape))
            each[:, free] = scores @ linalg.inv(information[np.ix_(*[free[1:].ravel()] * 2)])
            coef += each.sum(0)
        return coef, each, free[-1]

    whole, own, _ = influence(fit.classes)
    for omitted, (a, b) in enumerate([(1, 2), (0, 2), (0, 1)]):
        coef, each, kept = influence([fit.classes[a], fit.classes[b]])
        gap = (coef[1] - whole[b] + whole[a])[kept]
        spread = (each[:, 1] - own[:, b] + own[:, a])[:, kept]
        expected = gap @ linalg.solve(spread.T @ spread * len(x) / (len(x) - 1), gap)
        assert_allclose(found.statistic[omitted], expected, 1e-5)
    twice = quiet_fit("party ~ age + ideology", [data, data]).iia_test("suest")
    assert_allclose(twice.statistic * twice.df, found.statistic)
    assert "A partial test" in " ".join(str(mn.table(found)).split())


def test_compare_nests_offsets_and_constraints():
    data = simulate().assign(a=lambda d: d.x, b=lambda d: d.z / 4)
    offset = mn.multinom("y ~ offset(cbind(0, a, b))", data)
    own = mn.multinom("y ~ a + b", data, constraints="B:b = 0, C:a = 0")
    found = mn.compare(offset, own).iloc[1]
    assert_allclose([found.statistic, found.df], [2 * (own.llf - offset.llf), 2])
    for constraints, note in [
        ("B:a = 0, C:b = 0", "not nested"),
        ("B:b = 0, C:a = 0, B:a = 2", "not nested"),
        ("B:b = 0, C:a = 0, B:a = C:b", ""),
        ("B:b = 0, C:a = 0, B:a = 1, C:b = 1", "the same model"),
    ]:
        other = mn.multinom("y ~ a + b", data, constraints=constraints)
        assert mn.compare(offset, other).note[1] == mn.compare(other, offset).note[1] == note
    # The smaller model may have a column that the larger lacks, if its coefficients are fixed.
    larger = mn.multinom("y ~ b + offset(cbind(0, a, 0))", data)
    for value, note in [(1, ""), (2, "not nested")]:
        fixed = mn.multinom("y ~ a + b", data, constraints=f"B:a = {value}, C:a = 0, B:b = 0")
        assert mn.compare(fixed, larger).note[1] == note


def test_iia_has_nothing_to_test_in_a_saturated_or_binary_model():
    found = mn.multinom("y ~ g", simulate()).iia_test()
    assert found.p_value.isna().all() and set(found.status) == {"saturated"}
    with refused("three classes"):
        mn.multinom("h ~ x", with_empty_cell()).iia_test()


@pytest.mark.parametrize("formula", ["y ~ town + region", "y ~ region + town"])
def test_wald_anova_of_nested_factors_does_not_depend_on_their_order(formula):
    data = simulate(600).assign(town=lambda d: d.g + d.h, region=lambda d: d.g)
    table = quiet_fit(formula, data).anova("wald")
    within = mn.multinom("y ~ g / h", data).anova("wald").loc["g:h"]
    assert_allclose(table.loc["town"], within)
    assert table.df["region"] == 0
