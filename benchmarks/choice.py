"""The conditional logit: `speed` beside xlogit and R's clogit, `scale`, and the test of `iia`.

Times are CPU times, from a long frame to standard errors. Run it on one thread.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from trials import choices

import multinomial as mn

NAMES = [f"x{at}" for at in range(10)]
R_SCRIPT = """
library(survival)
data <- read.csv(commandArgs(TRUE)[1])
formula <- reformulate(c(paste0("x", 0:9), "strata(case)"), "chosen")
seconds <- sum(system.time(fit <- clogit(formula, data, method = "breslow"))[1:2])
cat(seconds, sprintf("%.6f", logLik(fit)))
"""


def drawn(n_cases):
    generator = np.random.default_rng(0)
    return choices(generator, n_cases, 5, generator.normal(0, 0.3, len(NAMES)))


def ours(data):
    fit = mn.choice(f"chosen ~ {' + '.join(NAMES)} | 0", data, case="case", alternative="option")
    return fit.llf, fit.bse


def of_xlogit(data):
    from xlogit import MultinomialLogit

    model = MultinomialLogit()
    model.fit(data[NAMES], data.chosen, NAMES, alts=data.option, ids=data.case, verbose=0)
    return model.loglikelihood, model.stderr


def timed(function, data, runs=3):
    """Return the least CPU time, and the log-likelihood."""
    times = []
    for _ in range(runs):
        start, llf = time.process_time(), function(data)[0]
        times.append(time.process_time() - start)
    return min(times), llf


def memory(data):
    """Return the peak beyond the frame, over the size of the design."""
    tracemalloc.start()
    ours(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (8 * len(data) * len(NAMES))


def speed():
    for n_cases in (2000, 200_000):
        data = drawn(n_cases)
        seconds, llf = timed(ours, data)
        print(f"{n_cases:,} cases: {seconds:.3f} s, {memory(data):.2f} times the design")
        peers = {"xlogit": timed(of_xlogit, data)}
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder) / "data.csv", index=False, float_format="%.9f")
            printed = subprocess.check_output(["Rscript", "-e", R_SCRIPT, str(path)])
        peers["clogit"] = tuple(map(float, printed.split()))
        for name, (theirs, their_llf) in peers.items():
            print(f"  {name}: {theirs:.3f} s, {theirs / seconds:.1f}x; gap {llf - their_llf:.1e}")


def scale():
    for n_cases in (200_000, 2_000_000):
        data = drawn(n_cases)
        seconds = timed(ours, data)[0]
        print(f"{n_cases:,} cases: {seconds:.2f} s, {memory(data):.2f} times the design")


def nested_choices(generator, n_cases, nest_scale):
    """Draw choices among four, of which the last two share a nest."""
    x = generator.normal(size=(n_cases, 4, 2))
    eta = x @ [1, -0.5] + [0, 0.3, 0.2, 0]
    inclusive = np.logaddexp(*(eta[:, 2:] / nest_scale).T)[:, None]
    eta[:, 2:] = eta[:, 2:] / nest_scale + (nest_scale - 1) * inclusive
    picks = (eta + generator.gumbel(size=eta.shape)).argmax(axis=1)
    case, option = np.divmod(np.arange(4 * n_cases), 4)
    data = pd.DataFrame(x.reshape(-1, 2), columns=["a", "b"])
    return data.assign(case=case, option=option, chosen=option == picks[case])


def iia():
    """Print the share of p < 0.05, with each alternative left out."""
    generator = np.random.default_rng(0)
    for n_cases, nest_scale, trials in ((200, 1, 500), (1000, 1, 500), (1000, 0.5, 100)):
        found = []
        for _ in range(trials):
            data = nested_choices(generator, n_cases, nest_scale)
            fit = mn.choice("chosen ~ a + b", data, case="case", alternative="option")
            found.append([fit.iia_test(test).p_value < 0.05 for test in ("score", "suest")])
        score, suest = (100 * np.mean(found, axis=0)).round(1)
        print(f"{n_cases} cases, scale {nest_scale}: score {score}, suest {suest}")


if __name__ == "__main__":
    for section in sys.argv[1:] or ["speed"]:
        {"speed": speed, "scale": scale, "iia": iia}[section]()
