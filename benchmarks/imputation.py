"""`mn.impute` beside R's mice: the bias and coverage of pooled slopes, and the CPU time.

python benchmarks/imputation.py coverage [DESIGN ...] [--samples N] [--mice | --whole]
python benchmarks/imputation.py speed

A number x and a factor g are each missing in 30% of the rows, at random given the class and z.
mice runs with its defaults, and sees the outcome. It needs Rscript. --whole fits the same samples
before any value goes missing.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import multinomial as mn

COPIES = 10
SURVEY = {"sampling_weights": "w", "cluster": "cluster", "strata": "stratum"}


class Design(NamedTuple):
    """`slopes` has those of x's terms for two classes. z and g have theirs in every design."""

    terms: str
    slopes: dict[str, tuple[float, float]]
    skewed: bool = False
    survey: bool = False
    ordinal: bool = False
    auxiliary: bool = False


SQUARE = "x + I(x^2)", {"x": (0.6, -0.5), "I(x^2)": (-0.4, 0.5)}
SPLINE = "rcs(x, c(-1.3, 0, 1.3))"
DESIGNS = {
    "square": Design(*SQUARE),
    "spline": Design(SPLINE, {f"{SPLINE}x": (1.0, -0.9), f"{SPLINE}x'": (-1.1, 1.3)}),
    "interaction": Design("g * x", {"x": (0.6, -0.5), "gb:x": (-0.9, 0.8), "gc:x": (0.7, 0.9)}),
    "skewed": Design("x + I(x^2)", {"x": (0.9, -0.8), "I(x^2)": (-0.12, 0.15)}, skewed=True),
    "survey": Design(*SQUARE, survey=True),
    "ordinal": Design("x + I(x^2)", {"x": (0.6, 0.6), "I(x^2)": (-0.4, -0.4)}, ordinal=True),
    "auxiliary": Design(*SQUARE, auxiliary=True),
}
OTHERS = {"(Intercept)": (0.0, -0.5), "z": (0.5, -0.5), "gb": (0.6, -0.6), "gc": (-0.6, 0.7)}


def formula_of(design):
    return f"y ~ z + g + {design.terms}"


def truth_of(design):
    names = [*OTHERS, *design.slopes]
    return pd.DataFrame(OTHERS | design.slopes, [1, 2]).T.loc[names]


def drawn(design, seed, n_rows=1000, share=0.3):
    """A survey has 60 clusters in 30 strata. Its classes respond at rates that w undoes."""
    generator = np.random.default_rng([n_rows, seed])
    n_rows = n_rows * 3 // 2 if design.survey else n_rows
    cluster = np.arange(n_rows) % 60
    z, noise = generator.normal(size=(2, n_rows))
    if design.survey:
        noise = 0.9 * noise + np.sqrt(1 - 0.81) * generator.normal(size=60)[cluster]
    g = (np.outer(z, [0, 0.5, -0.5]) + generator.gumbel(size=(n_rows, 3))).argmax(axis=1)
    x = 0.4 * z + 0.4 * (g == 1) - 0.15 + 0.85 * noise
    # A gamma variable, whose skewness is 1.4.
    x = special.gammaincinv(2, special.ndtr(x)) if design.skewed else x
    data = pd.DataFrame({"y": cluster % 3, "x": x, "z": z, "g": np.array(list("abc"))[g]})
    model = mn.MultinomialLogit.from_formula(formula_of(design), data)
    scores = model.exog @ truth_of(design).loc[model.exog_names].to_numpy()
    if design.ordinal:
        y = np.digitize(scores[:, 0] + generator.logistic(size=n_rows), [-1.2, -0.2, 0.8])
    else:
        y = (np.insert(scores, 0, 0, axis=1) + generator.gumbel(size=(n_rows, 3))).argmax(axis=1)
    data["y"], risk = y, 0.9 * (y == 1) - 0.5 * (y == 2) + 0.5 * z
    if design.auxiliary:  # it follows both x and the class, and says who is missing
        data["a"] = x + y + 0.7 * generator.normal(size=n_rows)
        risk = 0.6 * (data["a"] - 1)
    for name in "xg":
        chances = special.expit(risk - 1)
        data[name] = data[name].mask(generator.random(n_rows) < share * chances / chances.mean())
    if not design.survey:
        return data
    rates = np.array([0.5, 0.75, 1.0])[y] * generator.uniform(0.7, 1, n_rows)
    data = data.assign(cluster=cluster, stratum=cluster // 2, w=1 / rates)
    return data[generator.random(n_rows) < rates].reset_index(drop=True)


def keywords(design):
    return SURVEY if design.survey else {}


def ours(design, samples):
    options = keywords(design) | {"auxiliary": "a" if design.auxiliary else None}
    for seed, data in enumerate(samples):
        yield mn.impute(
            formula_of(design), data, COPIES, seed=seed, ordinal=design.ordinal, **options
        )


MICE = """
suppressMessages(library(mice)); given <- commandArgs(TRUE); set.seed(1)
for (path in given[-1]) {
  data <- read.csv(path, stringsAsFactors = TRUE, na.strings = ""); data$y <- factor(data$y)
  took <- system.time(found <- mice(data, m = as.integer(given[1]), printFlag = FALSE))
  write.csv(complete(found, "long"), path, row.names = FALSE); cat(sum(took[1:2]), "\\n")
}
"""


def by_mice(samples, copies):
    """Return each sample's completed copies, and mice's CPU time for each."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{at}.csv") for at in range(len(samples))]
        for path, data in zip(paths, samples, strict=True):
            data.drop(columns=["cluster", "stratum"], errors="ignore").to_csv(path, index=False)
        command = ["Rscript", "-e", MICE, str(copies), *map(str, paths)]
        times = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        longs = [pd.read_csv(path) for path in paths]
    completed = [
        [
            data.assign(**{n: own[n].to_numpy() for n in data if n in own})
            for _, own in long.groupby(".imp")
        ]
        for data, long in zip(samples, longs, strict=True)
    ]
    return completed, [float(each) for each in times]


def results(design, every):
    """Give the worst bias with its simulation error, and the slopes' mean coverage and range."""
    function, truth = mn.ordinal if design.ordinal else mn.multinom, truth_of(design)
    frames = [function(formula_of(design), copies, **keywords(design)).tidy() for copies in every]
    found = pd.concat(frames)
    found = found[found.term.isin(truth.index[1:])]
    found["truth"] = [
        truth.at[t, 1 if design.ordinal else k]
        for k, t in zip(found.outcome, found.term, strict=True)
    ]
    found["bias"] = 100 * (found.estimate / found.truth - 1)
    found["covered"] = 100 * found.truth.between(found.conf_low, found.conf_high)
    slopes = found.groupby(["outcome", "term"])
    bias, covered = slopes.bias.mean(), slopes.covered.mean()
    worst = bias.abs().idxmax()
    return (
        f"{bias[worst]:.1f} ± {slopes.bias.sem()[worst]:.1f} | {worst[1]} | "
        f"{covered.mean():.1f} ({covered.min():.1f}–{covered.max():.1f})"
    )


def coverage(names, n_samples, method):
    print(f"| {method}, {n_samples} samples | Worst bias, % | Of | Coverage |")
    for name in names or DESIGNS:
        design, share = DESIGNS[name], 0 if method == "whole" else 0.3
        every = [drawn(design, seed, share=share) for seed in range(n_samples)]
        if method != "whole":
            every = by_mice(every, COPIES)[0] if method == "mice" else ours(design, every)
        print(f"| {name} | {results(design, every)} |", flush=True)


def speed():
    """20 copies of 10,000 rows of 12 variables, in mice's default of 5 rounds."""
    generator, n_rows = np.random.default_rng(0), 10_000
    x = generator.normal(size=(n_rows, 11)) + 0.6 * generator.normal(size=(n_rows, 1))
    data = pd.DataFrame(x).add_prefix("x")
    for name, size in zip(["x7", "x8", "x9", "x10"], [3, 4, 2, 5], strict=True):
        data[name] = pd.qcut(data[name], size, labels=list("abcde")[:size])
    data["y"] = (
        np.outer(x[:, [0, 1, 7]].sum(axis=1), [0, 0.3, -0.3]) + generator.gumbel(size=(n_rows, 3))
    ).argmax(axis=1)
    for name in ["x0", "x1", "x7", "x8"]:
        data[name] = data[name].mask(generator.random(n_rows) < 0.3)
    start = time.process_time()
    mn.impute("y ~ .", data, 20, rounds=5)
    own, (theirs,) = time.process_time() - start, by_mice([data], 20)[1]
    print(f"mn.impute {own:.1f} s, mice {theirs:.1f} s: {theirs / own:.1f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["coverage", "speed"])
    parser.add_argument("designs", nargs="*", help=f"{', '.join(DESIGNS)}; all by default")
    parser.add_argument("--samples", type=int, default=400)
    for each in ("mice", "whole"):
        parser.add_argument(f"--{each}", dest="method", action="store_const", const=each)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    if arguments.what == "speed":
        speed()
    else:
        coverage(arguments.designs, arguments.samples, arguments.method or "mn.impute")
