"""Time the analyses that rest on many fits, in multiples of one fit.

python benchmarks/refits.py [bootstrap effects terms firth profile iia ridge validate]
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
import statsmodels.api as sm
from workloads import in_turns, numeric, spread

import multinomial as mn


def plain_fit(data, **options):
    """Return the work of one fit, and the fit."""
    work = partial(mn.multinom, "y ~ .", data, **options)
    return work, work()


def report(name, function, unit, rounds=1):
    times, units = in_turns(function, unit)
    own = times / rounds
    print(f"  {name:28}{np.median(own):.3g} s, {spread(own / units)} fits", flush=True)


def bootstrap():
    """2,000 bootstrap fits of 1,500 x 10, 3 classes"""
    data, generator = numeric(1500, 10, 3), np.random.default_rng(0)
    x, codes = sm.add_constant(data.iloc[:, :-1].to_numpy()), data.y.cat.codes.to_numpy()
    options = {"cov_type": "bootstrap", "replications": 2000}

    def loop():
        for rows in generator.integers(len(x), size=(2000, len(x))):
            sm.MNLogit(codes[rows], x[rows]).fit(disp=0)

    own, theirs = in_turns(lambda: mn.multinom("y ~ .", data, **options).bse, loop)
    print(f"  {np.median(own):.3g} s, lead over a statsmodels loop {spread(theirs / own)}")


def effects():
    """Marginal effects under a bootstrap of 200, in whole bootstraps, on 30,000 x 12, 4 classes"""
    unit, fit = plain_fit(numeric(30_000, 12, 4), cov_type="bootstrap", replications=200)
    report("marginal_effects", fit.marginal_effects, unit)


def terms():
    """20 terms on 200,000 rows, 5 classes"""
    data = numeric(200_000, 20, 5)
    unit, fit = plain_fit(data)
    report("anova", fit.anova, unit)
    report("drop1", fit.drop1, unit)
    noisy = data.assign(**{f"x{j}": data[f"x{j}"].to_numpy()[::-1] for j in range(0, 20, 4)})
    full, empty = mn.multinom("y ~ .", noisy), mn.multinom("y ~ 1", noisy)
    searches = {
        "a round of step": full.step,
        "a round of forward step": lambda: empty.step(list(data.columns[:-1]), direction="forward"),
    }
    for name, search in searches.items():
        report(name, search, unit, len(search().step_history))


def firth():
    """Firth's fit of 2,000 rows and 54 coefficients"""
    data = numeric(2000, 17, 4)
    report("Firth's fit", plain_fit(data, method="firth")[0], plain_fit(data)[0])


def profile():
    """Profile intervals, 200 rows and 16 coefficients"""
    data = numeric(200, 7, 3)
    unit, fit = plain_fit(data)
    report("plain profile", lambda: fit.conf_int(method="profile"), unit)
    fit = mn.multinom("y ~ .", data, method="firth")
    report("Firth's profile", lambda: fit.conf_int(method="profile"), unit)


def iia():
    """iia_test on 10,000 x 5"""
    for n_classes in (10, 50):
        unit, fit = plain_fit(numeric(10_000, 5, n_classes))
        report(f"{n_classes} classes", fit.iia_test, unit)


def ridge():
    """The summary of a ridge fit, 5,000 x 100, 100 classes"""
    data = numeric(5000, 100, 100)
    unit = plain_fit(data, ridge=1)[0]
    report("fit and summary", lambda: str(mn.multinom("y ~ .", data, ridge=1).summary()), unit)
    tracemalloc.start()
    fit = mn.multinom("y ~ .", data, ridge=1)
    fitting = tracemalloc.get_traced_memory()[1]
    tracemalloc.reset_peak()
    str(fit.summary())
    print(
        f"  peaks: fit {fitting / 1e6:.0f} MB, summary "
        f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
    )
    tracemalloc.stop()


def validate():
    """validate with 200 bootstrap samples, 1,500 x 10, 3 classes"""
    unit, fit = plain_fit(numeric(1500, 10, 3))
    report("validate", fit.validate, unit)


if __name__ == "__main__":
    functions = bootstrap, effects, terms, firth, profile, iia, ridge, validate
    cases = {each.__name__: each for each in functions}
    for name in sys.argv[1:] or cases:
        print(cases[name].__doc__, flush=True)
        cases[name]()
