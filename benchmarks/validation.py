"""The coverage of `evaluate`'s intervals, and what `validate` reports on pure noise.

python benchmarks/validation.py coverage [trials]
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
NOISE_ROWS, NOISE_COLUMNS, BOOTSTRAP = 150, [f"x{j}" for j in range(10)], 20


def draw(generator, n_rows, size):
    """Draw three classes. Clusters share part of the predictors and of the log-odds."""
    site = np.arange(n_rows) // size

    def shared(width):
        return generator.normal(0, 0.5, (site[-1] + 1, width))[site]

    x = generator.normal(0, 0.85, (n_rows, 2)) + shared(2)
    scores = x @ SLOPES + [0, -0.3, -0.7] + shared(3) + generator.gumbel(size=(n_rows, 3))
    y = np.array(list("abc"))[scores.argmax(axis=1)]
    w = generator.uniform(0.3, 3, n_rows) * np.where(y == "b", 2, 1)
    return pd.DataFrame({"x": x[:, 0], "z": x[:, 1], "y": y, "site": site, "w": w})


def coverage(trials=1000):
    """Hold a model fixed. Its true scores are those on a million rows."""
    generator, found = np.random.default_rng(1), {}
    train, population = draw(generator, 200, 10), draw(generator, 10**6, 1)
    for name, (n_rows, size, options) in DESIGNS.items():
        fit = mn.multinom("y ~ x + z", train, **options)
        truth = fit.evaluate(population).tidy()
        true_curve = smooth_curve(scored_rows(fit._analysis, population[:300_000]), 0, 0.05)[:2]
        hits, band = [], []
        for _ in range(trials):
            test = draw(generator, n_rows, size)
            scores = fit.evaluate(test).tidy()
            hits.append(truth.estimate.between(scores.conf_low, scores.conf_high))
            grid, _, low, high = smooth_curve(scored_rows(fit._analysis, test), 0, 0.05)
            curve = np.interp(grid, *true_curve)
            band.append(np.mean((low <= curve) & (curve <= high)))
        found[name] = pd.DataFrame(hits).mean().groupby(truth.term, sort=False).mean()
        found[name]["smooth curve"] = np.mean(band)
    print((100 * pd.DataFrame(found)).round(1).to_string())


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
    {"coverage": coverage, "noise": noise}[job](*map(int, arguments[:1]), *arguments[1:])
