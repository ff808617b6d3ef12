"""Simulate and time models with random intercepts.

python benchmarks/random_intercepts.py coverage [SAMPLES] | robust [SAMPLES] |
speed | scale | large
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from trials import covers
from workloads import best_time, draw_classes, in_turns, spread

import multinomial as mn

FORMULA = "y ~ x + z + (1 | id)"
# By equation: the intercept, a predictor of the row, and one of the group.
TRUTH = np.array([[-0.3, 0.8, -0.6], [0.2, -0.5, 1.0]])
COVARIANCE = np.array([[1.5, 0.6], [0.6, 1.0]])
R_SCRIPT = """
data <- transform(read.csv(commandArgs(TRUE)[1]), y = factor(y), id = factor(id))
cat(system.time(summary(mclogit::mblogit(
  y ~ x + z, data, random = ~ 1 | id, control = mclogit::mmclogit.control(trace = FALSE)
)))[["elapsed"]])
"""


def sample(n_groups, seed):
    generator, ids = np.random.default_rng(seed), np.arange(n_groups).repeat(4)
    x, z = generator.normal(size=len(ids)), generator.integers(2, size=n_groups)[ids]
    effects = generator.multivariate_normal([0, 0], COVARIANCE, n_groups)[ids]
    scores = np.column_stack([np.ones(len(ids)), x, z]) @ TRUTH.T + effects
    scores = np.pad(scores, [(0, 0), (1, 0)]) + generator.gumbel(size=(len(ids), 3))
    return pd.DataFrame({"y": scores.argmax(axis=1), "x": x, "z": z, "id": ids})


def coverage(n_samples=500):
    sds = np.sqrt(COVARIANCE.diagonal())
    truth = np.concatenate([TRUTH.ravel(), sds, [COVARIANCE[0, 1] / sds.prod()]])
    estimates, covered = [], []
    for seed in range(int(n_samples)):
        fit = mn.multinom(FORMULA, sample(500, seed))
        found = pd.concat([fit.tidy(), fit.variance_components().query("term != 'ICC'")])
        estimates.append(found.estimate.to_numpy())
        covered.append(((found.conf_low < truth) & (truth < found.conf_high)).to_numpy())
    bias, cover = 100 * (np.mean(estimates, axis=0) / truth - 1), 100 * np.mean(covered, axis=0)
    print(found[["outcome", "term"]].assign(bias=bias, coverage=cover).round(1))


def robust(n_samples=500):
    """120 groups of 6 in 30 towns. Each town has its own intercept, and its own slope of x."""
    ids = np.arange(720) // 6
    towns = ids // 4
    choices = {"model-based": {}, "HC1": {"cov_type": "HC1"}, "clustered": {"cluster": "town"}}

    def draw(generator, ids, towns):
        x, z = generator.normal(size=len(ids)), generator.normal(size=towns[-1] + 1)[towns]
        level, slope = generator.normal(0, 0.5, (2, towns[-1] + 1))[:, towns]
        latent = (0.6 + slope) * x + 0.5 * z + level + generator.normal(size=ids[-1] + 1)[ids]
        y = latent + generator.logistic(size=len(ids)) > 0
        return pd.DataFrame({"y": y, "x": x, "z": z, "id": ids, "town": towns})

    # The model is wrong, so the truth is its own limit, from 50,000 groups in as many towns.
    many = np.arange(300_000) // 6
    truth = mn.multinom(FORMULA, draw(np.random.default_rng(10**6), many, many)).tidy().estimate
    for own, name in ((ids, "their own"), (towns, "30")):
        covered = []
        for seed in range(int(n_samples)):
            data = draw(np.random.default_rng(seed), ids, own)
            fits = (mn.multinom(FORMULA, data, **options) for options in choices.values())
            covered.append([covers(fit.tidy(), truth.to_numpy())[1:] for fit in fits])
        print(f"In {name} towns:", pd.DataFrame(100 * np.mean(covered, 0), choices, ["x", "z"]))


def speed():
    data = sample(1000, 0)
    seconds = best_time(lambda: mn.multinom(FORMULA, data).bse)[0]
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        theirs = float(subprocess.check_output(["Rscript", "-e", R_SCRIPT, str(path)]).split()[-1])
    print(f"multinomial {seconds:.3f} s; mblogit {theirs:.1f} s, {theirs / seconds:.0f}x")


def scale():
    for n_rows in (10**4, 10**5, 10**6):
        data, start = sample(n_rows // 4, 0), time.process_time()
        fit = mn.multinom(FORMULA, data)
        seconds = time.process_time() - start
        tracemalloc.start()
        mn.multinom(FORMULA, data)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        points = fit._analysis.fit.model.mixing.rule.count
        print(
            f"{n_rows:,} rows: {seconds:.1f} s of CPU, {peak:.0f} MB, {points} points", flush=True
        )


def large():
    """60 groups in 100,000 rows of 5 columns, in plain fits."""
    generator, plain = np.random.default_rng(3), "y ~ x0 + x1 + x2 + x3 + x4"
    x, ids = generator.normal(size=(100_000, 5)), generator.integers(60, size=100_000)
    for n_classes in (2, 3, 4, 5):
        scores = x @ generator.normal(0, 0.4, (5, n_classes))
        y = draw_classes(scores + generator.normal(0, 0.7, (60, n_classes))[ids], generator)
        data = pd.DataFrame(x).add_prefix("x").assign(id=ids, y=y)
        formulas = f"{plain} + (1 | id)", plain
        own, units = in_turns(*(partial(mn.multinom, each, data) for each in formulas))
        print(f"{n_classes} classes: {np.median(own):.2f} s, {spread(own / units)} plain fits")


if __name__ == "__main__":
    cases = {each.__name__: each for each in (coverage, robust, speed, scale, large)}
    cases[sys.argv[1]](*sys.argv[2:])
