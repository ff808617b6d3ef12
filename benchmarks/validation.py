"""The coverage of `evaluate`'s intervals, and what `validate` reports on pure noise.

python benchmarks/validation.py coverage [trials] [imputed]
python benchmarks/validation.py thresholds [trials] [design ...]
python benchmarks/validation.py noise [trials] [procedure ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import multinomial as mn
from multinomial.validation.calibration import smooth_curve
from multinomial.validation.evaluation import scored_rows

SLOPES = np.array([[0, 0.9, -0.4], [0, 0.3, 0.8]])
# Rows, rows in a cluster, and the keywords of the fit.
DESIGNS = {
    "100 rows": (100, 1, {}),
    "500 rows": (500, 1, {}),
    "500 weighted rows": (500, 1, {"sampling_weights": "w"}),
    "50 clusters of 10": (500, 10, {"cluster": "site"}),
    "10 clusters of 50": (500, 50, {"cluster": "site"}),
}
# The same, and the last class's intercept. At -4 it has 3% of the rows.
THRESHOLD_DESIGNS = {
    **{name: (*design, -0.7) for name, design in DESIGNS.items() if name != "500 rows"},
    "rare": (300, 1, {}, -4),
    "rare, weighted": (300, 1, {"sampling_weights": "w"}, -4),
    "rare, 30 clusters": (300, 10, {"cluster": "site"}, -4),
    "imputed": (200, 1, {}, -0.7),
}
NOISE_ROWS, NOISE_COLUMNS, BOOTSTRAP = 150, [f"x{j}" for j in range(10)], 20


def draw(generator, n_rows, size, last=-0.7):
    """Draw three classes. Clusters share part of the predictors and of the log-odds."""
    site = np.arange(n_rows) // size

    def shared(width):
        return generator.normal(0, 0.5, (site[-1] + 1, width))[site]

    x = generator.normal(0, 0.85, (n_rows, 2)) + shared(2)
    scores = x @ SLOPES + [0, -0.3, last] + shared(3) + generator.gumbel(size=(n_rows, 3))
    y = np.array(list("abc"))[scores.argmax(axis=1)]
    w = generator.uniform(0.3, 3, n_rows) * np.where(y == "b", 2, 1)
    return pd.DataFrame({"x": x[:, 0], "z": x[:, 1], "y": y, "site": site, "w": w})


def coverage(trials=1000, *names):
    """Hold a model fixed. Its true scores are those on a million rows."""
    generator, found = np.random.default_rng(1), {}
    train, population = draw(generator, 200, 10), draw(generator, 10**6, 1)
    for name in names or DESIGNS:
        n_rows, size, options = (DESIGNS | {"imputed": (200, 1, {})})[name]
        fit = mn.multinom("y ~ x + z", train, **options)
        truth = fit.evaluate(population).tidy()
        true_curve = smooth_curve(scored_rows(fit._analysis, population[:300_000]), 0, 0.05)[:2]
        hits, band = [], []
        for _ in range(trials):
            test = draw(generator, n_rows, size)
            test = imputed(generator, test) if name == "imputed" else test
            scores = fit.evaluate(test).tidy()
            hits.append(truth.estimate.between(scores.conf_low, scores.conf_high))
            grid, _, low, high = smooth_curve(scored_rows(fit._analysis, test), 0, 0.05)
            curve = np.interp(grid, *true_curve)
            band.append(np.mean((low <= curve) & (curve <= high)))
        found[name] = pd.DataFrame(hits).mean().groupby(truth.term, sort=False).mean()
        found[name]["smooth curve"] = np.mean(band)
    print((100 * pd.DataFrame(found)).drop("oe_ratio").round(1).to_string())


def of_last_class(scores, cuts):
    parts = [scores.tidy().query("term == 'oe_ratio' and outcome == 'c'")]
    parts += [scores.at_thresholds(cuts, ["c"]), scores.decision_curve(cuts, ["c"])]
    return pd.concat(parts, ignore_index=True)


def imputed(generator, test):
    """Hide 30% of z, more often where x is high, and impute it 5 times."""
    hidden = generator.random(len(test)) < np.where(test.x > 0, 0.45, 0.15)
    seed = int(generator.integers(10**6))
    return mn.impute("y ~ x + z", test.assign(z=test.z.mask(hidden)), m=5, seed=seed)


def thresholds(trials=1000, *names):
    """Give each term's mean and least coverage over 5 thresholds, at centiles of the risk."""
    for name in names or THRESHOLD_DESIGNS:
        n_rows, size, options, last = THRESHOLD_DESIGNS[name]
        generator, hits = np.random.default_rng(3), []
        fit = mn.multinom("y ~ x + z", draw(generator, 1000, 10, last), **options)
        population = draw(generator, 500_000, 1, last)
        cuts = fit.predict(population)["c"].quantile([0.1, 0.3, 0.5, 0.7, 0.9])
        truth = of_last_class(fit.evaluate(population), cuts)
        for _ in range(trials):
            test = draw(generator, n_rows, size, last)
            test = imputed(generator, test) if name == "imputed" else test
            found = of_last_class(fit.evaluate(test), cuts)
            covered = truth.estimate.between(found.conf_low, found.conf_high)
            hits.append(100.0 * covered[found.estimate.notna()])
        by_term = pd.DataFrame(hits).mean().groupby(truth.term, sort=False)
        cells = (f"{term} {own.mean():.1f} ({own.min():.1f})" for term, own in by_term)
        print(f"{name}: {', '.join(cells)}", flush=True)


def stepwise(data, criterion):
    return mn.multinom("y ~ 1", data).step(NOISE_COLUMNS, criterion=criterion)


# Each takes the data and returns a fit. Add a row here to try another procedure.
PROCEDURES = {
    "all": lambda data: mn.multinom("y ~ .", data),
    "aic": lambda data: stepwise(data, "aic"),
    "p": lambda data: stepwise(data, "p"),
    "ridge": lambda data: mn.multinom("y ~ .", data, ridge="cv"),
    "lasso": lambda data: mn.lasso("y ~ .", data).best("min"),
}


def noise(trials=100, *names):
    """Average the AUCs of models whose true AUC is 0.5."""
    for name in names or PROCEDURES:
        generator, found = np.random.default_rng(2), []
        for seed in range(trials):
            values = generator.normal(size=(NOISE_ROWS, len(NOISE_COLUMNS)))
            data = pd.DataFrame(values, columns=NOISE_COLUMNS)
            fit = PROCEDURES[name](data.assign(y=generator.choice(list("abc"), NOISE_ROWS)))
            crossed = fit.validate(cv=10, seed=seed).loc["auc"]
            boot = fit.validate(BOOTSTRAP, seed=seed).loc["auc"]
            found.append([crossed.apparent, crossed.corrected, boot.corrected])
        frame = pd.DataFrame(found, columns=["apparent", "cv=10", "bootstrap"])
        cells = (f"{label} {own.mean():.3f} (SE {own.sem():.3f})" for label, own in frame.items())
        print(f"{name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    job, *arguments = sys.argv[1:] or ["coverage"]
    jobs = {"coverage": coverage, "thresholds": thresholds, "noise": noise}
    jobs[job](*map(int, arguments[:1]), *arguments[1:])
