"""Time a cumulative logit beside its peers, and simulate its intervals and tests.

python benchmarks/ordinal.py speed | levels | coverage [SAMPLES] | links [SAMPLES]
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from trials import covers
from workloads import best_time

import multinomial as mn

R_SCRIPT = """
data <- transform(read.csv(commandArgs(TRUE)[1]), y = ordered(y))
run <- function() system.time(summary(fit <<- ordinal::clm(y ~ ., data = data)))[["elapsed"]]
cat(min(replicate(3, run())), sprintf("%.6f", logLik(fit)))
"""


def speed():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(100_000, 10))
    latent = x @ generator.normal(0, 0.3, 10) + generator.logistic(size=len(x))
    data = pd.DataFrame(x).add_prefix("x").assign(y=np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]))

    def ours():
        fit = mn.ordinal("y ~ .", data)
        assert np.isfinite(fit.bse).all()
        return fit

    seconds, fit = best_time(ours)
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        printed = subprocess.check_output(["Rscript", "-e", R_SCRIPT, str(path)])
    theirs, peer = best_time(
        lambda: OrderedModel(data.y, x, distr="logit").fit(method="bfgs", disp=0)
    )
    peers = {"clm": tuple(map(float, printed.split())), "statsmodels": (theirs, peer.llf)}
    print(f"multinomial {seconds:.3f} s")
    for name, (theirs, llf) in peers.items():
        print(
            f"{name} {theirs:.2f} s, {theirs / seconds:.0f}x; log-likelihood gap "
            f"{fit.llf - llf:.1e}"
        )


def levels():
    generator = np.random.default_rng(0)
    data = pd.DataFrame(generator.normal(size=(20_000, 30))).add_prefix("x")
    latent = 0.2 * data.sum(axis=1) + generator.logistic(size=len(data))
    cut = (data.assign(y=pd.qcut(latent, count, labels=False)) for count in (5, 80))
    few, many = (best_time(lambda d=each: mn.ordinal("y ~ .", d).bse)[0] for each in cut)
    print(f"5 levels {few:.3f} s; 80 levels {many:.3f} s, {many / few:.1f}x")


def links(n_samples=500):
    truth = np.array([0.5, -0.5, -1, 0, 1])
    errors = {"probit": stats.norm, "cloglog": stats.gumbel_l, "loglog": stats.gumbel_r}
    for link, law in errors.items():
        covered = []
        for seed in range(int(n_samples)):
            generator = np.random.default_rng(seed)
            x, z, exposure = generator.normal(size=(3, 200))
            latent = 0.5 * x - 0.5 * z + exposure / 2 + law.rvs(size=200, random_state=generator)
            data = {"x": x, "z": z, "e": exposure, "y": np.digitize(latent, truth[2:])}
            found = mn.ordinal("y ~ x + z + offset(e / 2)", data, link=link).tidy()
            covered.append(covers(found, truth))
        print(link, (100 * np.mean(covered, axis=0)).round(1))


def sample(seed, clustered):
    """Draw 600 rows. A normal copula ties a cluster's rows together, and keeps them logistic."""
    generator, site = np.random.default_rng(seed), np.arange(600) // 15
    shared = np.sqrt(0.15 * clustered)
    noise = shared * generator.normal(size=40)[site] + np.sqrt(1 - shared**2) * generator.normal(
        size=600
    )
    x, z = generator.normal(size=600), generator.integers(2, size=600)
    latent = 0.5 * x - 0.5 * z + special.logit(special.ndtr(noise))
    weights = generator.lognormal(0, 0.4, 600)
    return pd.DataFrame(
        {"x": x, "z": z, "site": site, "w": weights, "y": np.digitize(latent, [-1, 0, 1])}
    )


def coverage(n_samples=500):
    truth = np.array([0.5, -0.5, -1, 0, 1])
    designs = {
        "independent": {},
        "40 clusters": {"cluster": "site"},
        "survey": {"cluster": "site", "sampling_weights": "w"},
    }
    print("| Design | Coverage | Brant's test | Likelihood ratio |\n|---|---:|---:|---:|")
    for name, design in designs.items():
        found = []
        for seed in range(int(n_samples)):
            fit = mn.ordinal("y ~ x + z", sample(seed, bool(design)), **design)
            (low, high), tests = fit.conf_int().to_numpy().T, fit.proportional_odds_test()
            rejected = tests.p_value[tests.term == "(all)"] < 0.05
            found.append([((low < truth) & (truth < high)).mean(), *rejected])
        print(
            f"| {name} | "
            + " | ".join(f"{100 * rate:.1f}" for rate in np.mean(found, axis=0))
            + " |"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    {"speed": speed, "levels": levels, "coverage": coverage, "links": links}[sys.argv[1]](
        *sys.argv[2:]
    )
