import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse

import multinomial as mn
from support import load, quiet_fit, quietly, refused, simulate, with_empty_cell


def by_linear_program(x, codes, n_classes):
    """Return the separable (row, class) cells, and the estimable coefficients."""
    cells = [(i, k) for i in range(len(x)) for k in range(n_classes) if k != codes[i]]
    identity = np.eye(n_classes)[:, 1:]
    a = np.array([np.kron(identity[codes[i]] - identity[k], x[i]) for i, k in cells])
    found = optimize.linprog(
        np.r_[np.zeros(a.shape[1]), -np.ones(len(a))],
        A_ub=sparse.hstack([sparse.csr_array(-a), sparse.eye_array(len(a))]),
        b_ub=np.zeros(len(a)),
        bounds=[(None, None)] * a.shape[1] + [(0, 1)] * len(a),
    )
    separable = found.x[a.shape[1] :] > 0.5
    null = linalg.null_space(np.vstack([a[~separable], np.zeros(a.shape[1])]))
    estimable = np.linalg.norm(null, axis=1) < 1e-8
    return [cell for cell, own in zip(cells, separable, strict=True) if own], estimable


def random_problem(seed):
    generator = np.random.default_rng(seed)
    n_rows, width, n_classes = (generator.integers(*ends) for ends in ((8, 60), (1, 5), (2, 5)))
    x = generator.normal(size=(n_rows, width))
    x = [x, x.round(), x > 0.5, np.where(np.arange(width) % 2, x, x > 0.8)][seed % 4]
    x = np.column_stack([np.ones(n_rows), x])
    scores = x @ generator.normal(0, generator.choice([0.5, 2, 6]), (width + 1, n_classes))
    chosen = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    return x, np.unique(chosen, return_inverse=True)[1]


def test_agrees_with_a_linear_program_on_random_problems():
    outcomes = []
    for seed in range(300):
        x, codes = random_problem(seed)
        if not codes.any() or np.linalg.matrix_rank(x) < x.shape[1]:
            continue
        cells, estimable = by_linear_program(x, codes, codes.max() + 1)
        with quietly():
            fit = mn.MultinomialLogit(codes, x).fit()
        assert (fit.separation is not None) == bool(cells), seed
        assert (fit.estimable.to_numpy().T.ravel() == estimable).all(), seed
        probs = fit.predict().to_numpy()
        assert all(probs[cell] < 1e-15 for cell in cells), seed
        # At the supremum the score equations hold, as at a maximum.
        assert_allclose(
            x.T @ probs, x.T @ np.eye(probs.shape[1])[codes], atol=1e-6, err_msg=str(seed)
        )
        outcomes.append(bool(cells))
    assert 50 < sum(outcomes) < len(outcomes) - 50


def test_iris():
    with pytest.warns(mn.SeparationWarning) as caught:
        fit = mn.multinom("Species ~ .", load("iris"))
    assert len(caught) == 1 and caught[0].filename == __file__
    for words in (
        "setosa is perfectly separated from versicolor and virginica",
        '"firth"',
        '"nnet"',
    ):
        assert words in str(caught[0].message)
    assert round(fit.deviance, 5) == 11.89855
    assert not fit.estimable.any(axis=None) and np.isinf(fit.bse).all(axis=None)
    assert fit.pvalues.isna().all(axis=None) and fit.odds_ratios()["estimate"].isna().all()
    assert (fit.conf_int() == [-np.inf, np.inf]).all(axis=None)
    assert fit.params.isna().all(axis=None) and fit.softmax_params.isna().all(axis=None)
    assert (fit.predict(which="class") == load("iris").Species).sum() == 148
    assert "virginica vs versicolor" in str(fit.summary())
    published = [42.638, 2.465, 6.681, -9.429, -18.286]
    assert fit.relevel("virginica").params["versicolor"].round(3).tolist() == published


def test_the_tutorials_split():
    fit = quiet_fit("Species ~ .", load("iris_train"), baseline="virginica")
    glm = [39.338581, 1.008479, 6.149529, -7.407074, -16.261212]
    assert_allclose(fit.params["versicolor"], glm, atol=1e-6, rtol=0)
    # These are from glm's last step but one, so they are good to four digits.
    assert_allclose(fit.bse["versicolor"], [26.4502, 2.5186, 4.2852, 4.7056, 9.8685], rtol=1e-4)
    test = load("iris_test")
    assert (fit.predict(test, "class") == test.Species).sum() == 29


def test_an_empty_cell_is_named_and_costs_one_coefficient():
    data = load("Womenlf").query("region != 'BC' or partic != 'parttime'")
    fit = quiet_fit("partic ~ hincome + region", data)
    assert fit.separation.causes == ("no row has region = BC and partic = parttime",)
    assert fit.separation.empty_cells == (({"region": "BC"}, "parttime"),)
    assert (~fit.estimable).to_numpy().sum() == 1 and not fit.estimable.loc["regionBC", "parttime"]
    # A very low offset removes the same cells, and with them the dummy's information.
    removed = "offset(cbind(0, 0, -60 * (region == 'BC')))"
    limit = quiet_fit(f"partic ~ hincome + region + {removed}", data)
    assert_allclose(fit.llf, limit.llf)


def test_an_empty_cell_of_an_interaction_or_a_dummy_is_named():
    data = with_empty_cell()
    assert "no row has d = 1 and y = C" in str(
        quiet_fit("y ~ d", data.assign(d=1 * (data.g == "c"))).separation
    )
    data = data[(data.g != "a") | (data.h != "v") | (data.y != "A")]
    assert quiet_fit("y ~ g * h", data).separation.causes == (
        "no row has g = c and y = C",
        "no row has g = a, h = v and y = A",
    )


def test_a_tie_on_the_boundary_is_quasi_separation():
    data = pd.DataFrame({"x": [1, 2, 3, 3, 4, 5], "y": list("aaabbb")})
    fit = quiet_fit("y ~ x", data)
    assert_allclose(fit.llf, 2 * np.log(0.5))
    assert "the values of x rule out" in str(fit.separation)
    assert_allclose(
        fit.t_test("b:(Intercept) + 3 * b:x")[["estimate", "std_error"]], [[0, 2**0.5]], atol=1e-9
    )


@pytest.mark.parametrize("gap", [1e-2, 1e-6])
def test_a_narrow_gap_or_overlap_is_told_apart(gap):
    def fit(step):
        return quiet_fit(
            "y ~ x", pd.DataFrame({"x": [1, 2, 3, 3 + step, 4, 5], "y": list("aaabbb")})
        )

    assert fit(gap).separation is not None and fit(gap).deviance < 1e-12
    assert fit(-gap).separation is None and np.isfinite(fit(-gap).bse).all(axis=None)


def test_an_outlier_is_not_taken_for_separation():
    data = simulate()
    fit = mn.multinom("y ~ x", data[1:])
    data.loc[0, "y"] = fit.softmax_params.loc["x"].idxmax()
    data.loc[0, "x"] = 1e6
    assert_allclose(mn.multinom("y ~ x", data).bse, fit.bse, rtol=1e-6)
    data.loc[0, "x"] = 99999999999
    with refused("x runs from", "code for missing"):
        mn.multinom("y ~ x", data)
