"""Seeded data for the benchmarks: correlated, unscaled columns and unbalanced classes."""

import time

import numpy as np
import pandas as pd


def draw_classes(scores, generator):
    """Draw a class for each row, from log-odds that make later classes rarer."""
    n_classes = scores.shape[1]
    noisy = scores - np.linspace(0, 2, n_classes) + generator.gumbel(size=scores.shape)
    return pd.Categorical.from_codes(noisy.argmax(axis=1), [f"c{k:02}" for k in range(n_classes)])


def numeric(n_rows, width, n_classes, seed=0):
    """Neighbouring columns correlate at 0.6, and their units run from 0.1 to 100."""
    truth, generator = np.random.default_rng(0), np.random.default_rng([1, seed])
    coef = truth.normal(0, 0.9 / np.sqrt(width), (width, n_classes))
    units, origins = np.logspace(-1, 2, width), truth.uniform(-2, 2, width)
    x = generator.standard_normal((width, n_rows))
    for j in range(1, width):
        x[j] = 0.6 * x[j - 1] + 0.8 * x[j]
    columns = {f"x{j}": (x[j] + origins[j]) * units[j] for j in range(width)}
    return pd.DataFrame(columns).assign(y=draw_classes(x.T @ coef, generator))


def categorical(n_rows, sizes, n_classes):
    """Factors that lean on one hidden trait, with levels of unequal size."""
    generator = np.random.default_rng(0)
    trait, scores, columns = generator.standard_normal(n_rows), 0, {}
    for j, size in enumerate(sizes):
        value = 0.6 * trait + 0.8 * generator.standard_normal(n_rows)
        shares = np.linspace(0, 1, size + 1)[1:-1] ** (1.3 if size < 50 else 1)
        codes = np.searchsorted(np.quantile(value, shares), value)
        scores = scores + generator.normal(0, 0.3, (size, n_classes))[codes]
        columns[f"f{j}"] = pd.Categorical.from_codes(codes, [f"l{i:03}" for i in range(size)])
    return pd.DataFrame(columns).assign(y=draw_classes(scores, generator))


def best_time(function, seconds=3.0, most=300):
    """Return the best time and the result, over as many runs as fit in `seconds`."""
    times = []
    while not times or (sum(times) < seconds and len(times) < most):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def in_turns(*functions, runs=5, seconds=0.5):
    """Return each function's times over some runs. In a run, each has the best that it reaches."""
    return np.array([[best_time(each, seconds)[0] for each in functions] for _ in range(runs)]).T


def spread(values):
    """Write the median and the range."""
    return f"{np.median(values):.3g} ({np.min(values):.3g} to {np.max(values):.3g})"
