"""How often 95% intervals cover the truth and 5% tests reject it, in seeded simulations.

python benchmarks/intervals.py [SECTION ...] [--samples N]

A cell gives the mean rate over its quantities, such as the four slopes or six effects, and then
their range. No sample is dropped. A figure that the package withholds neither covers nor rejects,
and square brackets count the samples with one. Imputing needs statsmodels 0.15.
"""

import argparse
import warnings
from contextlib import suppress
from dataclasses import replace

import derived_trials
import numpy as np
import trials
from populations import MERGED, ORDERED, RARE, Design

import multinomial as mn

SURVEY = Design(60, 20, shared=False, per_stratum=2)
# The designs on which the default errors were chosen.
FIRST = {
    "30 unequal clusters that share their predictors": Design(30, 20, unequal=1),
    "100 such clusters": Design(100, 20, unequal=1),
    "20 clusters, predictors by row": Design(20, 20, shared=False),
    "4 treated clusters of 40": Design(40, 20, shared=False, treated=4),
    "8 treated clusters of 40, more tied than the rest": Design(
        40, 20, shared=False, luck=0.25, treated=8, more_luck=0.45
    ),
    "Survey of 15 strata × 2, shared predictors": Design(30, 30, per_stratum=2),
    "Survey with a rare class": Design(60, 20, shared=False, per_stratum=2, truth=RARE),
    "200 rows, lognormal weights with σ = 1.3": Design(200, skew=1.3),
    "200 rows, propensity weights": Design(200, propensity=1.2),
}
# These were drawn up after the method was fixed.
LATER = {
    "15 clusters of 60, shared predictors, weak ties": Design(15, 60, luck=0.25),
    "60 very unequal clusters, predictors by row": Design(60, 15, unequal=1.4, shared=False),
    "500 unequal clusters of 4, strong ties": Design(500, 4, unequal=1, luck=0.8),
    "6 treated clusters of 24, unequal": Design(24, 25, unequal=0.6, shared=False, treated=6),
    "40 clusters with weights of σ = 0.8": Design(40, 15, unequal=0.5, skew=0.8),
    "Survey of 8 strata × 4, shared predictors": Design(32, 30, unequal=0.5, per_stratum=4),
    "Survey of 150 strata × 2, skewed weights": Design(300, 6, per_stratum=2, skew=1),
    "3,000 rows, weights of σ = 1.6": Design(3000, skew=1.6),
    "600 rows, strong propensity weights": Design(600, propensity=1.8),
}
ORDINAL = {
    "600 independent rows": Design(600),
    "30 unequal clusters that share their predictors": Design(30, 20, unequal=1),
    "Survey of 15 strata × 2, shared predictors": Design(30, 30, per_stratum=2),
    "200 rows, lognormal weights with σ = 1.3": Design(200, skew=1.3),
    "6 treated clusters of 24, unequal": LATER["6 treated clusters of 24, unequal"],
}
# Here x confounds d, so that adjusting for it changes d's effect.
CONFOUNDED = {
    name: replace(each, confounding=0.8)
    for name, each in {
        "600 independent rows": Design(600),
        "40 unequal clusters, predictors by row": Design(40, 20, unequal=0.6, shared=False),
        "80 clusters that share their predictors": Design(80, 10),
        "Survey of 30 strata × 2": SURVEY,
        "800 rows, weights of σ = 0.8": Design(800, skew=0.8),
    }.items()
}
NAMED, PEOPLE = {"alternative": "option"}, {"alternative": "option", "cluster": "person"}
BOOTSTRAP, JACKKNIFE = {"cov_type": "bootstrap", "replications": 100}, {"cov_type": "jackknife"}
# Each section has a trial for each row.
SECTIONS = {
    "independent": {
        "Wald, 500 rows": trials.usual(Design(500)),
        "Profile, 500 rows": trials.slopes(Design(500), "profile"),
        "Wald, 40 rows": trials.slopes(Design(40)),
        "Profile, 40 rows": trials.slopes(Design(40), "profile"),
        "Firth, Wald, 40 rows": trials.slopes(Design(40), method="firth"),
        "Firth, profile, 40 rows": trials.slopes(Design(40), "profile", method="firth"),
    },
    "designs": {name: trials.usual(each) for name, each in FIRST.items()},
    "later-designs": {name: trials.usual(each) for name, each in LATER.items()},
    "nhanes": {
        "Noise by cluster, 16 coefficients": trials.noise_on_nhanes(9, by_cluster=True),
        "Noise by person, 8 coefficients": trials.noise_on_nhanes(5, by_cluster=False),
    },
    "other-errors": {
        f"{name}: {kind}": trials.usual(FIRST[name], cov_type=kind)
        for name, kinds in (
            ("30 unequal clusters that share their predictors", ["CR2", "CR3", "CR1"]),
            ("Survey of 15 strata × 2, shared predictors", ["linearized"]),
            ("200 rows, lognormal weights with σ = 1.3", ["linearized"]),
        )
        for kind in kinds
    },
    "ordinal": {name: trials.usual(replace(each, truth=ORDERED)) for name, each in ORDINAL.items()},
    "choice": {
        "300 choices among 4": trials.choice(300, 4, {}, **NAMED),
        "The same, with weights of σ = 1.3": trials.choice(
            300, 4, {"skew": 1.3}, sampling_weights="w", **NAMED
        ),
        "40 people, with unequal numbers of choices": trials.choice(
            240, 4, {"tastes": 0.6, "unequal": 1}, **PEOPLE
        ),
        "30 people in 15 strata, with weights": trials.choice(
            180, 3, {"tastes": 0.6}, strata="stratum", sampling_weights="w", **PEOPLE
        ),
        "100 matched pairs": trials.choice(100, 2, {}),
        "40 matched pairs, Firth": trials.choice(40, 2, {}, method="firth"),
    },
    "table-one": {
        name: trials.table_one((FIRST | LATER)[name])
        for name in (
            "30 unequal clusters that share their predictors",
            "Survey of 15 strata × 2, shared predictors",
            "200 rows, lognormal weights with σ = 1.3",
            "40 clusters with weights of σ = 0.8",
            "Survey of 150 strata × 2, skewed weights",
        )
    },
    "averages": {
        "An effect with an interaction, in a survey": trials.interaction(
            Design(30, 30, per_stratum=2)
        ),
        "The same in 50 unequal clusters": trials.interaction(Design(50, 20, unequal=0.7)),
        "A margin of 0.9%, in 150 rows": trials.rare_margin(150, -2.3),
        "A margin of 0.3%, in 400 rows": trials.rare_margin(400, -3.4),
    },
    "derived": {
        **{name: derived_trials.averages(each) for name, each in CONFOUNDED.items()},
        '600 independent rows, `predictors="sampled"`': derived_trials.averages(
            CONFOUNDED["600 independent rows"], predictors="sampled"
        ),
        "600 independent rows, no confounding": derived_trials.averages(Design(600)),
    },
    "across-fits": {name: derived_trials.across_fits(each) for name, each in CONFOUNDED.items()},
    "counts": {
        f"{rows} rows of {size}, {classes} classes, correlation {rho}": trials.counts(
            rows, size, rho, classes
        )
        for rows, size, rho, classes in [
            *((30, 50, rho, 3) for rho in (0, 0.01, 0.02, 0.1)),
            (15, 200, 0.03, 4),
            (200, 6, 0, 3),
            (200, 6, 0.15, 3),
            (60, 25, 0.05, 2),
        ]
    },
    "sparse": {
        "anova: 8 levels, 100 rows, 4 classes": trials.sparse_table(100, 8, [0.25] * 4),
        "anova: 10 levels, 200 rows, 5 classes": trials.sparse_table(200, 10, [0.2] * 5),
        "anova: 12 levels, 400 rows, a class of 5%": trials.sparse_table(
            400, 12, [0.6, 0.35, 0.05]
        ),
        "anova: 4 levels beside 6 numbers, 90 rows": trials.sparse_table(90, 4, [0.4, 0.3, 0.3], 6),
        "Deviance: 100 patterns of 10": trials.deviance(100, 10),
        "Deviance: 400 patterns of 6": trials.deviance(400, 6),
        "Deviance: 40 patterns of 15, 5 classes": trials.deviance(40, 15, 5),
        "Deviance: 200 patterns of 8, 2 classes": trials.deviance(200, 8, 2),
    },
    "rare-levels": {
        "100 rows: 7 levels of 12, 4 classes": trials.sparse_tests(100, 7, 12, [0.25] * 4),
        "5,000 rows: 20 levels of 6": trials.sparse_tests(5000, 20, 6, [0.45, 0.3, 0.25]),
        "2,000 rows: 15 levels of 20, a class of 8%": trials.sparse_tests(
            2000, 15, 20, [0.6, 0.32, 0.08]
        ),
        "Ordinal, 150 rows: 15 levels of 6": trials.sparse_tests(150, 15, 6, [0.4, 0.3, 0.3], True),
        "80 matched pairs, 15 levels": trials.sparse_choices(80, 2, 15),
        "60 choices among 5, 20 levels": trials.sparse_choices(60, 5, 20),
    },
    "few-groups": {
        "10 groups of 30": trials.few_groups(10, 30),
        "20 groups of 20": trials.few_groups(20, 20),
        "10 groups of 30, ordinal": trials.few_groups(10, 30, ordinal=True),
        "10 groups of 40, 3 classes": trials.few_groups(10, 40, 3),
        "14 unequal groups": trials.few_groups(14, 20, unequal=1),
        "8 unequal groups, ordinal": trials.few_groups(8, 50, unequal=0.6, ordinal=True),
        **{
            f"10 groups of 20, ordinal, with an SD of {sd} within them": trials.few_groups(
                10, 20, ordinal=True, drift=sd
            )
            for sd in (0.05, 0.3, 0.7)
        },
    },
    "no-intercepts": {
        "3 classes": trials.no_intercepts(60, 8, 3, "unstructured"),
        "3 classes, independent": trials.no_intercepts(60, 8, 3, "independent"),
        "2 classes": trials.no_intercepts(40, 10, 2, "unstructured"),
        "2 classes, 12 groups of 40": trials.no_intercepts(12, 40, 2, "unstructured"),
        "3 classes, 15 groups of 30": trials.no_intercepts(15, 30, 3, "unstructured"),
    },
    "specification": {
        name: trials.specification(replace(each, truth=MERGED))
        for name, each in {
            "500 rows": Design(500),
            "100 equal clusters": Design(100, 20),
            "30 unequal clusters": Design(30, 20, unequal=1),
            "Survey": SURVEY,
            "1,000 rows with weights": Design(1000, skew=0.7),
        }.items()
    },
    "imputations": {
        "500 rows": trials.pooled(Design(500), "x"),
        "Survey": trials.pooled(SURVEY, "x"),
    },
    "replicates": {
        "Bootstrap percentiles, 200 rows": trials.usual(Design(200), "percentile", **BOOTSTRAP),
        "Bootstrap, survey": trials.usual(SURVEY, **BOOTSTRAP),
        "Jackknife, 30 clusters": trials.usual(Design(30, 20), **JACKKNIFE),
        **{
            f"{kind} replicate weights": trials.replicate_weighted(SURVEY, kind)
            for kind in ["JKn", "BRR", "Fay", "bootstrap", "JK1", "SDR"]
        },
    },
}


def cell(results):
    """Describe a samples x quantities array of results, in percent."""
    rates = 100 * (results == 1).mean(axis=0)
    spread = f" ({rates.min():.1f}–{rates.max():.1f})" if rates.min() < rates.max() else ""
    gaps = np.isnan(results).any(axis=1).sum()
    return f"{rates.mean():.1f}{spread}" + (f" [{gaps}]" if gaps else "")


def row(trial, n_samples):
    samples = []
    for seed in range(n_samples):
        with suppress(mn.MultinomialError):
            samples.append(trial(seed))
    refused = [{name: own * np.nan for name, own in samples[0].items()}] * (
        n_samples - len(samples)
    )
    return {name: cell(np.array([each[name] for each in samples + refused])) for name in samples[0]}


def print_section(name, n_samples):
    """The first row has every column."""
    rows, columns = SECTIONS[name], None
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
    parser.add_argument("--samples", type=int, default=500, help="for each row")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    if arguments.samples < 1:
        parser.error("--samples must be at least 1")
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    for name in arguments.sections or SECTIONS:
        print_section(name, arguments.samples)


if __name__ == "__main__":
    main()
