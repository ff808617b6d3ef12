"""Clustered errors against clubSandwich, and robust errors on counts against sandwich."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import multinomial as mn
from support import (
    assert_coefficients,
    assert_f_test,
    flat_params,
    load_dependent,
    plain_information,
    plain_probabilities,
    reference,
)

R = reference("dependent")
each_case = pytest.mark.parametrize("case", R["clusters"].values(), ids=list(R["clusters"]))


def fit_case(case, cov_type="CR2"):
    data = load_dependent(case["data"])
    return mn.multinom(case["formula"], data, **case["options"], cov_type=cov_type)


@each_case
def test_cr2_has_satterthwaite_df(case):
    assert_coefficients(fit_case(case).tidy(), case)


@pytest.mark.parametrize(
    ("name", "rtol"), [("shared", 1e-6), ("equal", 0.01), ("unequal", 0.01), ("wide", 0.01)]
)
def test_clubsandwich_on_the_glm_itself_is_equal_only_with_shared_predictors(name, rtol):
    """The other tests take clubSandwich on rows scaled to unit variance; see dependent.R."""
    case = R["clusters"][name]
    found = fit_case(case).tidy()
    assert_allclose(found.std_error, case["on_glm"]["se"], rtol)
    assert_allclose(found.df, case["on_glm"]["df"], rtol)


@each_case
def test_a_linear_contrast(case):
    contrast = case["contrast"]
    found = fit_case(case).t_test(np.array([contrast["weights"]]))
    assert_coefficients(found, contrast | {"coef": contrast["estimate"]})


@each_case
def test_joint_tests_are_htz(case):
    fit, joint = fit_case(case), case["joint"]
    assert_f_test(fit.wald_test(np.array(joint["matrix"])).iloc[0], joint["test"])
    found = fit.anova()
    for term, test in case["anova"].items():
        assert_f_test(found.loc[term], test)


@each_case
def test_cr3_has_t_on_one_less_than_the_clusters(case):
    df = load_dependent(case["data"]).psu.nunique() - 1
    assert_coefficients(fit_case(case, cov_type="CR3").tidy(), case | {"se": case["CR3"], "df": df})


@each_case
def test_cr1(case):
    assert_allclose(fit_case(case, cov_type="CR1").tidy().std_error, case["CR1"], rtol=1e-6)


@pytest.mark.parametrize("cov_type", ["HC0", "HC1"])
def test_a_row_of_counts_is_one_unit(cov_type):
    case = R["counts"]
    found = mn.multinom("cbind(no, yes) ~ z", pd.DataFrame(case["data"]), cov_type=cov_type).tidy()
    assert_allclose(found.estimate, case["coef"], rtol=1e-6)
    assert_allclose(found.std_error, case[cov_type], rtol=1e-6)


def inverse_root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors / np.sqrt(values) @ vectors.T


def cluster_terms(x, codes, clusters, flat):
    """Each cluster's u, a and b, with every matrix written out."""
    probs = plain_probabilities(x, flat)
    residuals = (np.eye(probs.shape[1])[codes] - probs)[:, 1:]
    root = inverse_root(plain_information(x, flat))
    u, a, b = [], [], []
    for rows in (clusters == label for label in np.unique(clusters)):
        leverage = root @ plain_information(x[rows], flat) @ root
        adjustment = inverse_root(np.eye(len(flat)) - leverage)
        u.append(root @ adjustment @ root @ (residuals[rows].T @ x[rows]).ravel())
        a.append(adjustment @ root)  # a column for each coefficient
        b.append(leverage @ a[-1])
    return np.array(u), np.array(a), np.array(b)


def plain_cr2(x, codes, clusters, flat):
    """CR2 errors and Satterthwaite df."""
    u, a, b = cluster_terms(x, codes, clusters, flat)
    df = []
    for own_a, own_b in zip(np.moveaxis(a, 2, 0), np.moveaxis(b, 2, 0), strict=True):
        p = np.diag((own_a * own_b).sum(axis=1)) - own_b @ own_b.T
        df.append(np.trace(p) ** 2 / np.trace(p @ p))
    return {"coef": flat, "se": np.linalg.norm(u, axis=0), "df": df}


def derived(outcome):
    data = load_dependent("sites")
    x = np.column_stack([np.ones(len(data)), data.x, data.z, *(data.group == g for g in "qrs")])
    flat = flat_params(mn.multinom(f"{outcome} ~ x + z + group", data))
    return plain_cr2(x, pd.Categorical(data[outcome]).codes, data.psu.to_numpy(), flat)


def test_the_derivation_is_clubsandwich_with_two_classes():
    for key, values in derived("two").items():
        assert_allclose(values, R["clusters"]["unequal"][key], rtol=1e-6)


def test_three_classes_follow_the_derivation():
    fit = mn.multinom("y ~ x + z + group", load_dependent("sites"), cluster="psu", cov_type="CR2")
    assert_coefficients(fit.tidy(), derived("y"))


def unequal_clusters():
    """80 clusters of lognormal size, which share their predictors and their luck."""
    generator = np.random.default_rng(3)
    ids = np.repeat(np.arange(80), np.ceil(generator.lognormal(2.5, 1, 80)).astype(int))
    x, z, luck = generator.normal(size=(3, 80))[:, ids]
    y = np.digitize(x + 2 * luck + generator.logistic(size=len(ids)), [-1, 1])
    return pd.DataFrame({"y": y, "x": x, "z": z, "id": ids})


def hotelling_df(a, b):
    """Pustejovsky and Tipton's df from P[g, h, s, t]."""
    p = np.einsum("gh,gis,git->ghst", np.eye(len(a)), a, b) - np.einsum("gis,hit->ghst", b, b)
    root = inverse_root(np.einsum("ggst->st", p))
    p = root @ p @ root
    spread = np.einsum("ghst,hgst->", p, p) + np.einsum("ghss,hgtt->", p, p)
    return len(root) * (len(root) + 1) / spread


@pytest.mark.parametrize("most_for_form", [30, 0])
def test_htz_with_three_classes_follows_the_derivation(most_for_form, monkeypatch):
    monkeypatch.setattr(
        "multinomial.inference.variances.bias_reduced._MOST_FOR_FORM", most_for_form
    )
    data, tested = unequal_clusters(), [2, 5]
    fit = mn.multinom("y ~ x + z", data, cluster="id", cov_type="CR2")
    flat, x = flat_params(fit), np.c_[np.ones(len(data)), data.x, data.z]
    u, a, b = (each[..., tested] for each in cluster_terms(x, data.y, data.id.to_numpy(), flat))
    df = hotelling_df(a, b)
    wald = flat[tested] @ np.linalg.solve(u.T @ u, flat[tested])
    for test in (None, "wald"):
        found = fit.anova(test)
        assert found.attrs["test"] == "HTZ"
        expected = [wald * (df - 1) / (2 * df), df - 1]
        assert_allclose(found.loc["z", ["statistic", "df_denom"]].astype(float), expected, 1e-6)


def test_htz_is_kept_in_a_file_and_by_pooling_and_frequency_weights(tmp_path):
    data, options = unequal_clusters(), {"cluster": "id", "cov_type": "CR2"}
    fit = mn.multinom("y ~ x + z", data, **options)
    fit.save(tmp_path / "fit.json")
    counted = data.value_counts().reset_index()
    for same in (
        mn.load(tmp_path / "fit.json"),
        mn.multinom("y ~ x + z", [data, data], **options),
        mn.multinom("y ~ x + z", counted, weights="count", **options),
    ):
        assert_allclose(same.anova().p_value, fit.anova().p_value, 1e-6)
