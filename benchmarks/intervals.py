"""How often 95% intervals cover the truth, in seeded simulations.

python benchmarks/intervals.py [REPLICATES]
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import multinomial as mn

# Intercept, x and the dummy d, for classes 1 and 2 against 0.
TRUTH = np.array([[0.0, 1.0, -1.0], [-0.5, -0.5, 1.5]])
SLOPES = np.tile([False, True, True], 2)


def probabilities(x, d):
    scores = np.column_stack([np.ones(len(x)), x, d]) @ TRUTH.T
    return special.softmax(np.column_stack([np.zeros(len(x)), scores]), axis=1)


def draw(generator, n_rows, cluster_size=1):
    """Rows of a cluster share their predictors and, half the time, their luck.

    Each row's own distribution is still the model's, so the truth stays the same.
    """
    cluster = np.arange(n_rows) // cluster_size
    x, d, shared = (v[cluster] for v in generator.random((3, n_rows)))
    x, d = special.ndtri(x), d < 0.3
    luck = np.where(generator.random(n_rows) < 0.5, shared, generator.random(n_rows))
    y = (luck[:, None] > probabilities(x, d).cumsum(axis=1)[:, :2]).sum(axis=1)
    data = pd.DataFrame({"y": y, "x": x, "d": d, "cluster": cluster})
    return (
        data
        if data.y.nunique() == 3 and data.d.nunique() == 2
        else draw(generator, n_rows, cluster_size)
    )


def slopes(kind="wald", **options):
    def intervals(data):
        found = mn.multinom("y ~ x + d", data, **options).conf_int(method=kind)
        return found[SLOPES], TRUTH.ravel()[SLOPES]

    return intervals


def effects(data):
    """The truth is the average over the sample's own predictors, which the errors take as fixed."""
    x, d = data.x.to_numpy(), data.d.to_numpy()
    slope = (probabilities(x + 1e-6, d) - probabilities(x - 1e-6, d)) / 2e-6
    change = probabilities(x, d | True) - probabilities(x, d & False)
    return mn.multinom("y ~ x + d", data).marginal_effects(), np.r_[slope.mean(0), change.mean(0)]


SETTINGS = [
    ("Wald", 500, 1, slopes()),
    ("Profile", 500, 1, slopes("profile")),
    ("Marginal effects", 500, 1, effects),
    ("Wald", 40, 1, slopes()),
    ("Profile", 40, 1, slopes("profile")),
    ("Firth, Wald", 40, 1, slopes(method="firth")),
    ("Firth, profile", 40, 1, slopes("profile", method="firth")),
    ("Clusters ignored", 2000, 20, slopes()),
    ("Clustered, 100 clusters", 2000, 20, slopes(cluster="cluster")),
    ("Clustered, 30 clusters", 600, 20, slopes(cluster="cluster")),
]


def replicate(setting, seed):
    _, n_rows, cluster_size, intervals = SETTINGS[setting]
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    found, truth = intervals(draw(np.random.default_rng([n_rows, seed]), n_rows, cluster_size))
    covered = (found.conf_low <= truth) & (truth <= found.conf_high)
    return covered.mean(), np.isinf(found.conf_high - found.conf_low).mean()


def main(replicates):
    print("| Interval | Rows | Coverage | Unbounded on a side |\n|---|---:|---:|---:|")
    with ProcessPoolExecutor() as pool:
        for setting, (name, n_rows, *_) in enumerate(SETTINGS):
            found = pool.map(partial(replicate, setting), range(replicates), chunksize=10)
            covered, unbounded = np.mean(list(found), axis=0)
            print(f"| {name} | {n_rows:,} | {covered:.1%} | {unbounded:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
