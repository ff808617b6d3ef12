"""How often 95% intervals cover the truth and 5% tests reject it, in seeded simulations.

python benchmarks/intervals.py [SECTION ...] [--samples N]

A cell gives the mean rate over its quantities, such as the four slopes or six effects, and then
their range. No sample is dropped. A figure that the package withholds neither covers nor rejects,
and square brackets count the samples with one. Imputing needs statsmodels 0.15.
"""

import argparse
import warnings

import numpy as np
import trials
from populations import Design

import multinomial as mn

CLUSTER = {"cluster": "cluster"}
# Now and then nobody in a cluster responds, which leaves its stratum with one.
SURVEY = CLUSTER | {"strata": "stratum", "sampling_weights": "w", "lone_cluster": "adjust"}
BOOTSTRAP = {"cov_type": "bootstrap", "replications": 200}
JACKKNIFE = {"cov_type": "jackknife"}

CLUSTERED = {
    "30 equal clusters": Design(30, 20),
    "100 equal clusters": Design(100, 20),
    "30 lognormal clusters": Design(30, 20, lognormal=True),
    "100 lognormal clusters": Design(100, 20, lognormal=True),
}
SURVEYED = Design(60, 20, shared=False, survey=True)
SURVEYED_SHARING = Design(60, 20, survey=True)

# Each section has its usual number of samples, and a trial for each row.
SECTIONS = {
    "independent": (
        1000,
        {
            "Wald, 500 rows": trials.slopes_and_effects(Design(500)),
            "Profile, 500 rows": trials.slopes(Design(500), "profile"),
            "Wald, 40 rows": trials.slopes(Design(40)),
            "Profile, 40 rows": trials.slopes(Design(40), "profile"),
            "Firth, Wald, 40 rows": trials.slopes(Design(40), method="firth"),
            "Firth, profile, 40 rows": trials.slopes(Design(40), "profile", method="firth"),
            "100 clusters, ignored": trials.slopes(Design(100, 20)),
        },
    ),
    "clusters": (
        1000,
        {
            f"{name}, {kind or 'default (CR2)'}": trials.clustered(design, cov_type=kind, **CLUSTER)
            for kind in [None, "CR3", "CR1"]
            for name, design in CLUSTERED.items()
        },
    ),
    "unequal-clusters": (
        2000,
        {
            f"{count} clusters, predictors by {by}": trials.joint_tests(
                Design(count, 20, lognormal=True, shared=by == "cluster")
            )
            for count, by in [(50, "cluster"), (100, "cluster"), (200, "cluster"), (100, "row")]
        },
    ),
    "nhanes": (600, {f"{2 * n - 2} coefficients": trials.noise_on_nhanes(n) for n in [2, 5, 9]}),
    "nhanes-by-cluster": (
        300,
        {f"{2 * n - 2} coefficients": trials.noise_on_nhanes(n, True) for n in [2, 5, 9]},
    ),
    "imputations": (1000, {"500 rows, x missing": trials.pooled(Design(500), "x")}),
    "imputed-designs": (
        200,
        {
            "500 rows, z missing": trials.pooled(Design(500), "z"),
            "30 clusters, predictors by row, x missing": trials.pooled(
                Design(30, 20, shared=False), "x", **CLUSTER
            ),
            "Survey, x missing": trials.pooled(SURVEYED, "x", **SURVEY),
        },
    ),
    "resampling": (
        200,
        {
            "Bootstrap, 200 rows": trials.resampled(Design(200), **BOOTSTRAP),
            "Bootstrap, 30 clusters": trials.resampled(Design(30, 20), **BOOTSTRAP, **CLUSTER),
            "Bootstrap, survey": trials.resampled(SURVEYED, **BOOTSTRAP, **SURVEY),
            "Jackknife, 200 rows": trials.resampled(Design(200), **JACKKNIFE),
            "Jackknife, 30 clusters": trials.resampled(Design(30, 20), **JACKKNIFE, **CLUSTER),
            "Jackknife, survey": trials.resampled(SURVEYED, **JACKKNIFE, **SURVEY),
        },
    ),
    "surveys": (
        200,
        {
            "Linearised": trials.resampled(SURVEYED, **SURVEY),
            "Linearised, shared predictors": trials.resampled(SURVEYED_SHARING, **SURVEY),
            **{
                f"Replicate weights, {kind}": trials.replicate_weighted(SURVEYED, kind)
                for kind in ["JKn", "BRR", "Fay", "bootstrap", "JK1", "SDR"]
            },
        },
    ),
    "specification": (
        400,
        {
            "500 rows": trials.specification(Design(500)),
            **{name: trials.specification(each, **CLUSTER) for name, each in CLUSTERED.items()},
            "Survey": trials.specification(SURVEYED, **SURVEY),
            "Survey, shared predictors": trials.specification(SURVEYED_SHARING, **SURVEY),
        },
    ),
}


def cell(results):
    """Describe a samples x quantities array of results, in percent."""
    rates = 100 * (results == 1).mean(axis=0)
    spread = f" ({rates.min():.1f}–{rates.max():.1f})" if rates.min() < rates.max() else ""
    gaps = np.isnan(results).any(axis=1).sum()
    return f"{rates.mean():.1f}{spread}" + (f" [{gaps}]" if gaps else "")


def row(trial, n_samples):
    samples = [trial(seed) for seed in range(n_samples)]
    return {name: cell(np.array([each[name] for each in samples])) for name in samples[0]}


def print_section(name, n_samples):
    """The first row has every column."""
    usual, rows = SECTIONS[name]
    n_samples, columns = n_samples or usual, None
    print(f"\n## {name}: percentages of {n_samples:,} samples a row\n")
    for label, trial in rows.items():
        cells = row(trial, n_samples)
        if columns is None:
            columns = list(cells)
            print(f"| | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
        print(f"| {label} | {' | '.join(cells.get(each, '') for each in columns)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"{', '.join(SECTIONS)}; all by default")
    parser.add_argument("--samples", type=int, help="for each row; 200 to 1,000 by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    if arguments.samples is not None and arguments.samples < 1:
        parser.error("--samples must be at least 1")
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    for name in arguments.sections or SECTIONS:
        print_section(name, arguments.samples)


if __name__ == "__main__":
    main()
