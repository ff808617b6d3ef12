"""Reference files, data and checks that the tests share."""

import json
import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import multinomial as mn

REFERENCE = Path(__file__).parent / "reference"
# The rows, counted from 1, that the iris tutorial holds out.
HELD_OUT = [5, 6, 10, 12, 16, 17, 33, 34, 37, 50, 59, 64, 65, 67, 73]
HELD_OUT += [76, 78, 82, 91, 95, 101, 109, 111, 124, 130, 131, 135, 137, 145, 148]


@cache
def reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text(encoding="utf-8"))


def load(name):
    """Load a data set as the R scripts have it."""
    if name in mn.datasets.names():
        return mn.datasets.load(name)
    if (path := REFERENCE.parent / "data" / "inputs" / f"{name}.csv").exists():
        return mn.read(path)
    if name in ("iris_train", "iris_test"):
        iris = load("iris")
        return iris[np.isin(iris.index + 1, HELD_OUT) == (name == "iris_test")]
    if name == "housing_counts":
        wide = load("housing").pivot(index=["Infl", "Type", "Cont"], columns="Sat", values="Freq")
        return wide.set_axis(list(wide.columns), axis=1).sort_index(level=[2, 1, 0]).reset_index()
    levels = reference("levels").get(name, {})
    types = {column: pd.CategoricalDtype(own) for column, own in levels.items()}
    return pd.read_csv(REFERENCE / "data" / f"{name}.csv", dtype=types)


def simulate(n_rows=300, n_classes=3, seed=0):
    """Well-posed data: y from numbers x and z and factors g and h."""
    generator = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": generator.normal(size=n_rows),
            "z": generator.uniform(1, 5, n_rows),
            "g": generator.choice(["a", "b", "c"], n_rows),
            "h": generator.choice(["u", "v"], n_rows),
            "w": generator.integers(1, 4, n_rows),
            "site": generator.integers(25, size=n_rows),
        }
    )
    design = np.column_stack([data.x, data.z - 3, data.g == "b", data.h == "v"])
    scores = design @ generator.normal(0, 0.4, (4, n_classes))
    chosen = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    return data.assign(y=np.array(list("ABCDEFGHIJKL"))[chosen])


def with_empty_cell(n_rows=300, seed=0):
    data = simulate(n_rows, seed=seed)
    return data[(data.g != "c") | (data.y != "C")].reset_index(drop=True)


@contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mn.MultinomialWarning)
        yield


def quiet_fit(formula, data, **options):
    with quietly():
        return mn.multinom(formula, data, **options)


def refused(*words):
    """Expect a MultinomialError whose message has each of these patterns."""
    return pytest.raises(mn.MultinomialError, match="(?s)" + "".join(f"(?=.*{w})" for w in words))


def assert_same_fit(one, other, rtol=1e-7):
    known = one.estimable.to_numpy()
    assert (known == other.estimable.to_numpy()).all()
    assert_allclose(one.params.to_numpy()[known], other.params.to_numpy()[known], rtol, rtol)
    assert_allclose(one.bse, other.bse, rtol)
    assert_allclose(
        [one.llf, one.llnull, one.aic], [other.llf, other.llnull, other.aic], 1e-9, 1e-9
    )


def plain_probabilities(x, flat):
    """The textbook formula, for coefficients listed equation by equation."""
    scores = x @ flat.reshape(-1, x.shape[1]).T
    return special.softmax(np.column_stack([np.zeros(len(x)), scores]), axis=1)


def plain_information(x, flat):
    probs = plain_probabilities(x, flat)[:, 1:]
    return sum(
        np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row))
        for p, row in zip(probs, x, strict=True)
    )


def plain_loglik(x, codes, flat):
    scores = np.column_stack([np.zeros(len(x)), x @ flat.reshape(-1, x.shape[1]).T])
    return special.log_softmax(scores, axis=1)[np.arange(len(x)), codes].sum()


def flat_params(fit):
    return fit.params.to_numpy().T.ravel()


def jacobian(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in steps]).T / (2 * step)


def load_dependent(name):
    """Load a data set with the columns that dependent.R adds."""
    data = load(name)
    if name == "rows":
        return data.assign(
            lone=np.array([1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 3, 4])[data.psu - 1],
            stratum=(data.psu - 1) // 4,
            two=np.where(data.y == "a", "no", "yes"),
        )
    if name == "imputed":
        rows = load_dependent("rows")[["psu", "stratum", "w", "two"]]
        return data.join(rows.set_axis(np.arange(len(rows)) + 1), on=".id")
    if name == "nhanes":
        return data.assign(
            dep=data.Depressed.map({"No days": "no", "Several days": "yes", "Most days": "yes"})
        )
    return data


def assert_coefficients(found, expected):
    """Compare a frame of estimates with R's `coef`, `se` and `df`, and what follows from them."""
    coef, se, df = (np.atleast_1d(expected[key]) for key in ("coef", "se", "df"))
    assert_allclose(found.estimate, coef, rtol=1e-6, atol=1e-9)
    assert_allclose(found.std_error, se, rtol=1e-6)
    assert_allclose(found.df, np.broadcast_to(df, coef.shape), rtol=1e-6)
    assert_allclose(found.p_value, 2 * stats.t.sf(abs(coef / se), df), rtol=1e-4)
    assert_allclose(found.conf_high - found.estimate, stats.t.ppf(0.975, df) * se, rtol=1e-5)


def assert_f_test(row, expected):
    for column in ("statistic", "df", "df_denom"):
        assert_allclose(row[column], expected[column], rtol=1e-6, err_msg=column)
    assert_allclose(row["p_value"], expected["p_value"], rtol=1e-4)
