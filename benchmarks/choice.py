"""Time a conditional logit beside R's clogit."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from trials import choices
from workloads import best_time

import multinomial as mn

R_SCRIPT = """
library(survival)
data <- read.csv(commandArgs(TRUE)[1])
formula <- reformulate(c(paste0("x", 0:9), "strata(case)"), "chosen")
seconds <- system.time(fit <- clogit(formula, data, method = "breslow"))[["elapsed"]]
cat(seconds, sprintf("%.6f", logLik(fit)))
"""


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


if __name__ == "__main__":
    speed()
