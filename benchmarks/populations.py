"""Seeded samples from a known model with three classes, and the truth to compare them with."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, special

# Intercept, x and the dummy d, for classes 1 and 2 against 0.
TRUTH = np.array([[0.0, 1.0, -1.0], [-0.5, -0.5, 1.5]])
# No predictor tells classes 1 and 2 apart.
MERGED = np.array([[0.0, 1.0, -1.0], [-0.5, 1.0, -1.0]])
SHARE_WITH_D = 0.3


def probabilities(x, d, truth=TRUTH):
    scores = np.column_stack([np.ones(len(x)), x, d]) @ truth.T
    return special.softmax(np.column_stack([np.zeros(len(x)), scores]), axis=1)


def average_effects(x, d, weights):
    """Return the true effects of x and then of d on each class, averaged over these rows."""
    slope = (probabilities(x + 1e-6, d) - probabilities(x - 1e-6, d)) / 2e-6
    change = probabilities(x, d | True) - probabilities(x, d & False)
    return np.average(np.hstack([slope, change]), axis=0, weights=weights)


def population_effects():
    """Integrate over the normal x by Gauss-Hermite quadrature, for each value of d."""
    x, weights = special.roots_hermitenorm(60)
    d = np.repeat([False, True], len(x))
    shares = np.where(d, SHARE_WITH_D, 1 - SHARE_WITH_D)
    return average_effects(np.tile(x, 2), d, np.tile(weights, 2) * shares)


@dataclass(frozen=True)
class Design:
    """A way to draw samples. The number z and the three-level factor f have no effect.

    Rows of a cluster share their predictors, unless `shared` is off, and half the time their
    luck. Each row's own distribution is still the model's, so the truth stays the same.

    A survey has two clusters in each stratum, and its strata are bands of the shared luck. Its
    rows respond at rates that depend on their class, which the weights w undo.
    """

    n_clusters: int
    cluster_size: int = 1
    lognormal: bool = False
    shared: bool = True
    survey: bool = False

    def draw(self, seed, truth=TRUTH):
        """Draw again in the rare case that a class or a value of d is absent."""
        generator = np.random.default_rng([self.n_clusters * self.cluster_size, seed])
        while True:
            data = self._rows(generator, truth)
            if data.y.nunique() == 3 and data.d.nunique() == 2:
                return data

    def _sizes(self, generator):
        if not self.lognormal:
            return self.cluster_size
        return np.ceil(self.cluster_size * generator.lognormal(-0.5, 1, self.n_clusters)).astype(
            int
        )

    def _rows(self, generator, truth):
        cluster = np.repeat(np.arange(self.n_clusters), self._sizes(generator))
        n_rows, stratum = len(cluster), cluster // 2
        owner = cluster if self.shared else np.arange(n_rows)
        x, d, common = generator.random((3, n_rows))
        x, d, common = special.ndtri(x[owner]), d[owner] < SHARE_WITH_D, common[cluster]
        if self.survey:
            common = (stratum + common) / (self.n_clusters // 2)
        luck = np.where(generator.random(n_rows) < 0.5, common, generator.random(n_rows))
        y = (luck[:, None] > probabilities(x, d, truth).cumsum(axis=1)[:, :2]).sum(axis=1)
        data = pd.DataFrame({"y": y, "x": x, "d": d, "cluster": cluster, "w": 1.0})
        noise = generator.spawn(1)[0]
        data["z"] = 0.5 * x + np.sqrt(0.75) * noise.standard_normal(n_rows)[owner]
        data["f"] = noise.choice(["a", "b", "c"], n_rows)[owner]
        if not self.survey:
            return data
        rates = np.array([0.4, 0.7, 1.0])[y]
        responded = generator.random(n_rows) < rates
        return data.assign(w=1 / rates, stratum=stratum)[responded].reset_index(drop=True)


def with_gaps(data, column, seed):
    """Blank 30% of a column at random, with chances that depend on y and d."""
    risk = 1 + 2 * (data.y == 1) + data.d
    missing = np.random.default_rng([1, seed]).random(len(data)) < 0.3 * risk / risk.mean()
    return data.assign(**{column: data[column].mask(missing)})


def imputed(data, column, seed):
    """Return ten completed copies. The imputer sees the outcome, but not the clusters."""
    from statsmodels.imputation.mice import MICEData

    known = data[["y", "x", "d", "z"]].astype({"y": "category", "d": float})
    imputer = MICEData(pd.get_dummies(known, drop_first=True, dtype=float), rng=seed)
    imputer.update_all(5)
    copies = []
    for _ in range(10):
        imputer.update_all(1)
        copies.append(data.assign(**{column: imputer.data[column].to_numpy(copy=True)}))
    return copies


def replicate_factors(kind, n_clusters, seed):
    """Return what each replicate (a column) multiplies each cluster's weights by.

    Clusters 2h and 2h + 1 make up stratum h. JK1 and SDR take no notice of that.
    """
    clusters, own = np.arange(n_clusters), np.eye(n_clusters)
    if kind == "JK1":
        return (1 - own) * n_clusters / (n_clusters - 1)
    if kind == "JKn":
        return 1 - own + own[clusters ^ 1]
    if kind == "SDR":
        signs = _balanced_signs(n_clusters)
        return 1 + (signs - np.roll(signs, -1, axis=0)) / 2**1.5
    if kind == "bootstrap":
        signs = np.random.default_rng([2, seed]).choice([-1, 1], (n_clusters // 2, 50))
    else:
        signs = _balanced_signs(n_clusters // 2)
    halves = signs[clusters // 2] * np.where(clusters % 2, -1, 1)[:, None]
    return 1 + halves * (0.5 if kind == "Fay" else 1)


def _balanced_signs(count):
    return linalg.hadamard(2 ** count.bit_length())[1 : count + 1]
