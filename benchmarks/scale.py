"""Time and memory on hard and on very large data.

python benchmarks/scale.py
"""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
from workloads import best_time, categorical, numeric

import multinomial as mn


def peak_megabytes(function):
    """NumPy reports its arrays to tracemalloc, from every thread."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(title, function, against=None, design_size=None):
    seconds, result = best_time(function)
    line = f"{title:44}{seconds:7.3f} s" + (f" ({seconds / against:.1f}x clean)" if against else "")
    if design_size:
        peak = peak_megabytes(function)
        line += f", peak {peak:,.0f} MB = {peak * 1e6 / 8 / design_size:.2f} dense designs"
    print(line, flush=True)
    return seconds, result


def fitter(data, **options):
    def run():
        fit = mn.multinom("y ~ .", data, **options)
        assert fit.bse is not None
        return fit

    return run


def information_rate(fit):
    likelihood, coef = fit._analysis.likelihood(), fit._analysis.fit.solution.working
    whole, gradient = (best_time(lambda c=c: likelihood.at(coef, c))[0] for c in (True, False))
    width, n_classes = likelihood.width, likelihood.n_classes
    # A multiplication and an addition for each pair of classes and pair of columns.
    flops = fit.nobs * n_classes * (n_classes - 1) / 2 * width * (width + 1)
    square = np.random.default_rng(0).random((2000, 2000))
    peak = 2 * 2000**3 / best_time(lambda: square @ square)[0] / 1e9
    rate = flops / (whole - gradient) / 1e9
    print(f"  information pass: {rate:.0f} GFLOP/s, {rate / peak:.0%} of dgemm's {peak:.0f}")


def main():
    data = numeric(1_000_000, 20, 5)
    clean, fit = measure("1,000,000 x 20, 5 classes", fitter(data), design_size=21e6)
    information_rate(fit)
    measure("  marginal effects of all 20", fit.marginal_effects, design_size=21e6)
    measure("  with 10,000 clusters", fitter(data, cluster=data.index % 10_000), clean)

    group = np.where(data.index % 10 == 0, "b", "a")
    empty = data.assign(
        x0=pd.Categorical(group), y=data.y.mask((group == "b") & (data.y == "c03"), "c00")
    )
    assert measure("  one empty cell", fitter(empty), clean)[1].separation
    beyond = data.x1 / data.x1.std() + data.x9 / data.x9.std()
    apart = data.assign(
        y=data.y.mask(data.y == "c04", "c00").mask(beyond > beyond.quantile(0.9), "c04")
    )
    assert measure("  one separated class", fitter(apart), clean)[1].separation
    five = data.groupby("y", observed=True).head(1).index
    level = data.assign(x0=data.index.isin(five))
    assert not measure("  a level with five rows", fitter(level), clean)[1].separation
    label = data.assign(y=data.y.cat.add_categories("rare").mask(data.index % 200_000 == 7, "rare"))
    assert not measure("  a sixth class with five rows", fitter(label), clean)[1].separation

    information_rate(measure("60,000 x 30, 12 classes", fitter(numeric(60_000, 30, 12)))[1])
    towns = categorical(200_000, [500], 4).join(numeric(200_000, 5, 4).drop(columns="y"))
    measure("200,000 x (500 levels + 5), 4 classes", fitter(towns), design_size=200_000 * 505)
    measure("10,000 x 100, 51 classes: 5,050 coefficients", fitter(numeric(10_000, 100, 51)))

    del data, empty, apart, level, label, fit
    seconds = measure(
        "10,000,000 x 20, 5 classes", fitter(numeric(10_000_000, 20, 5)), design_size=21e7
    )[0]
    print(f"  time per row: {seconds / 10 / clean:.2f} of that at 1,000,000")


if __name__ == "__main__":
    warnings.simplefilter("ignore", mn.SeparationWarning)
    main()
