"""Seeded samples from a known model with three classes, and the truth to compare them with."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, special

# Intercept, x and the dummy d, for classes 1 and 2 against 0.
TRUTH = np.array([[0.0, 1.0, -1.0], [-0.5, -0.5, 1.5]])
# No predictor tells classes 1 and 2 apart.
MERGED = np.array([[0.0, 1.0, -1.0], [-0.5, 1.0, -1.0]])
RARE = np.array([[0.0, 1.0, -1.0], [-3.5, -0.5, 1.0]])
# A cumulative logit: its equations are the log-odds of passing each threshold.
ORDERED = np.array([[0.7, 0.8, -1.0], [-0.7, 0.8, -1.0]])


def probabilities(x, d, truth=TRUTH):
    scores = np.column_stack([np.ones(len(x)), x, d]) @ truth.T
    if truth is ORDERED:
        return -np.diff(special.expit(scores), prepend=1, append=0)
    return special.softmax(np.column_stack([np.zeros(len(x)), scores]), axis=1)


def population_averages(truth, share_with_d):
    """Return the effects of x and d on each class, and the probabilities at each d.

    They are integrals over the normal x, by Gauss-Hermite quadrature.
    """
    x, weights = special.roots_hermitenorm(60)

    def mean(shift, d):
        return np.average(probabilities(x + shift, np.full(len(x), d), truth), 0, weights)

    slopes = [(mean(1e-6, d) - mean(-1e-6, d)) / 2e-6 for d in (0, 1)]
    slope = np.average(slopes, 0, [1 - share_with_d, share_with_d])
    return np.append(slope, mean(0, 1) - mean(0, 0)), np.append(mean(0, 0), mean(0, 1))


@dataclass(frozen=True, eq=False)
class Design:
    """A way to draw samples. The number z and the three-level factor f have no effect.

    Clusters' sizes are lognormal with the SD `unequal`. Their rows share their predictors, unless
    `shared` is off, and their luck with the chance `luck`. Each row's own distribution is still
    the model's, so the truth stays the same. If some clusters are `treated`, d and z each mark that
    many, whose rows share their luck with a chance that is `more_luck` higher.

    A survey has `per_stratum` clusters in each stratum, and its strata are bands of the shared
    luck. Its rows respond at rates that depend on their class, which the weights w undo. Other
    weights are lognormal with the SD `skew`, or undo a `propensity` for d that rises with x. With
    `confounding`, d's chance rises with x too, and no weights undo it.
    """

    n_clusters: int
    cluster_size: int = 1
    unequal: float = 0
    shared: bool = True
    luck: float = 0.5
    treated: int = 0
    more_luck: float = 0
    per_stratum: int = 0
    skew: float = 0
    propensity: float = 0
    confounding: float = 0
    truth: np.ndarray = field(default_factory=lambda: TRUTH)

    @property
    def keywords(self):
        """Now and then nobody in a cluster responds, which leaves its stratum with one."""
        found = {"cluster": "cluster"} if self.cluster_size > 1 else {}
        found |= {"strata": "stratum", "lone_cluster": "adjust"} if self.per_stratum else {}
        is_weighted = self.per_stratum or self.skew or self.propensity
        return found | ({"sampling_weights": "w"} if is_weighted else {})

    @cached_property
    def averages(self):
        share = 0.5 if self.propensity else self.treated / self.n_clusters or 0.3
        return population_averages(self.truth, share)

    def chance_of_d(self, x):
        if self.propensity:
            return special.expit(self.propensity * x)
        return special.expit(special.logit(0.3) + self.confounding * x)

    def draw(self, seed):
        """Draw again if a class or a value of d is absent, or if d and z look like one factor."""
        generator = np.random.default_rng([self.n_clusters * self.cluster_size, seed])
        while True:
            data = self._rows(generator)
            if data.y.nunique() == 3 and data.d.nunique() == 2 and (data.d * data.z).any():
                return data

    def _rows(self, generator):
        sizes = generator.lognormal(-(self.unequal**2) / 2, self.unequal, self.n_clusters)
        cluster = np.arange(self.n_clusters).repeat(np.ceil(self.cluster_size * sizes).astype(int))
        n_rows, stratum = len(cluster), cluster // (self.per_stratum or 1)
        owner = cluster if self.shared else np.arange(n_rows)
        x, noise = generator.normal(size=(2, n_rows))[:, owner]
        chance = self.chance_of_d(x)
        d, z = generator.random(n_rows)[owner] < chance, 0.5 * x + np.sqrt(0.75) * noise
        if self.treated:
            d, z = (generator.permutation(self.n_clusters)[cluster] < self.treated for _ in "dz")
        common = generator.random(self.n_clusters)[cluster]
        if self.per_stratum:
            common = (stratum + common) / (self.n_clusters // self.per_stratum)
        tied = generator.random(n_rows) < self.luck + self.more_luck * (d | (z > 0))
        luck = np.where(tied, common, generator.random(n_rows))
        y = (luck[:, None] > probabilities(x, d, self.truth).cumsum(axis=1)[:, :2]).sum(axis=1)
        weights = generator.lognormal(0, self.skew, n_rows)
        weights /= np.where(d, chance, 1 - chance) if self.propensity else 1
        rates = np.array([0.4, 0.7, 1.0])[y] if self.per_stratum else np.ones(n_rows)
        columns = {"y": y, "x": x, "d": d, "z": z, "cluster": cluster, "stratum": stratum}
        f = generator.choice(["a", "b", "c"], n_rows)[owner]
        data = pd.DataFrame(columns | {"f": f, "w": weights / rates})
        return data[generator.random(n_rows) < rates].reset_index(drop=True)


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
