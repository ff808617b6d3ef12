"""Time a conditional logit beside R's clogit, and simulate its intervals and tests.

python benchmarks/choice.py speed | coverage [SAMPLES]
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from trials import covers
from workloads import best_time

import multinomial as mn

R_SCRIPT = """
library(survival)
data <- read.csv(commandArgs(TRUE)[1])
formula <- reformulate(c(paste0("x", 0:9), "strata(case)"), "chosen")
seconds <- system.time(fit <- clogit(formula, data, method = "breslow"))[["elapsed"]]
cat(seconds, sprintf("%.6f", logLik(fit)))
"""


def choices(generator, n_cases, size, slopes, tastes=0):
    """Draw choices among `size` options. Each person makes six, and may have `tastes`."""
    case = np.arange(n_cases).repeat(size)
    # A person's options are alike, so that tastes tie their choices together.
    person, option = case // 6, np.tile(np.arange(size), n_cases)
    x = generator.normal(size=(len(case), len(slopes)))
    x += generator.normal(size=(person[-1] + 1, size, len(slopes)))[person, option]
    lasting = generator.gumbel(size=(person[-1] + 1, size))[person, option]
    noise = generator.gumbel(size=len(case))
    # Either draw is Gumbel, so the logit holds for each choice by itself.
    noise = np.where(generator.random(n_cases)[case] < tastes, lasting, noise)
    utility = (x @ slopes + noise).reshape(n_cases, size)
    chosen = (utility == utility.max(axis=1, keepdims=True)).ravel().astype(int)
    weights = generator.lognormal(0, 0.5, n_cases)[case]
    columns = {"case": case, "person": person, "option": option, "chosen": chosen, "w": weights}
    return pd.DataFrame(x).add_prefix("x").assign(**columns)


def speed():
    generator = np.random.default_rng(0)
    formula = "chosen ~ " + " + ".join(f"x{at}" for at in range(10))
    for n_cases in (2000, 200_000):
        data = choices(generator, n_cases, 5, generator.normal(0, 0.3, 10))
        seconds, found = best_time(lambda d=data: mn.choice(formula, d, case="case").tidy())
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder) / "data.csv", index=False)
            printed = subprocess.check_output(["Rscript", "-e", R_SCRIPT, str(path)])
        theirs, llf = map(float, printed.split())
        gap = mn.choice(formula, data, case="case").llf - llf
        print(
            f"{n_cases:,} cases, {len(found)} slopes: {seconds:.3f} s; clogit {theirs:.2f} s, "
            f"{theirs / seconds:.0f}x; log-likelihood gap {gap:.1e}"
        )


def coverage(n_samples=500):
    slopes, named = np.array([0.6, -0.4, 0]), {"alternative": "option"}
    designs = {
        "300 choices among 4": (300, 4, 0, named),
        "the same, with sampling weights": (300, 4, 0, named | {"sampling_weights": "w"}),
        "40 people with 6 choices each, clustered": (240, 4, 0.6, named | {"cluster": "person"}),
        "100 matched pairs": (100, 2, 0, {}),
        "40 matched pairs, Firth": (40, 2, 0, {"method": "firth"}),
    }
    print("| Design | Coverage | Size of `anova` |\n|---|---:|---:|")
    for name, (n_cases, size, tastes, options) in designs.items():
        found = []
        for seed in range(int(n_samples)):
            data = choices(np.random.default_rng(seed), n_cases, size, slopes, tastes)
            fit = mn.choice("chosen ~ x0 + x1 + x2", data, case="case", **options)
            found.append([covers(fit.tidy()[:3], slopes).mean(), fit.anova().p_value["x2"] < 0.05])
        print(f"| {name} | {' | '.join(f'{100 * rate:.1f}' for rate in np.nanmean(found, 0))} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    {"speed": speed, "coverage": coverage}[sys.argv[1]](*sys.argv[2:])
