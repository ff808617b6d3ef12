"""Check and time nested, mixed and latent-class logits, and random slopes.

python benchmarks/mixed_logit.py accuracy [SEEDS] | coverage [SAMPLES] [DESIGN ...] | scale
python benchmarks/mixed_logit.py speed ELECTRICITY.csv

The last needs xlogit, and Train's electricity data in long form, with the columns person, case,
alt, chosen and the six attributes. Times are CPU times: run with OMP_NUM_THREADS=1.
"""

import sys
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from trials import covers

import multinomial as mn


class Tastes(NamedTuple):
    """x0 is the price. A lognormal one's mean is its median, and its SD that of its logarithm."""

    n_people: int
    n_choices: int
    means: list[float]
    sds: dict[int, float]
    correlation: float = 0.0
    logged: bool = False
    unit: float = 1.0

    @property
    def covariance(self):
        sds = np.array(list(self.sds.values()))
        return np.outer(sds, sds) * np.where(np.eye(len(sds)), 1, self.correlation)

    def draw(self, generator):
        slopes = np.tile(self.means, (self.n_people, 1)).astype(float)
        own = generator.multivariate_normal(np.zeros(len(self.sds)), self.covariance, len(slopes))
        slopes[:, list(self.sds)] += own
        if self.logged:
            slopes[:, 0] = self.means[0] * np.exp(own[:, 0])
        data = choices(generator, slopes, self.n_choices)
        return data.assign(x1=data.x1 * self.unit)

    def fit(self, data, **options):
        random = {f"x{at}": "-lognormal" if self.logged and not at else "normal" for at in self.sds}
        structure = "unstructured" if self.correlation else None
        given = {"person": "person", "random": random, "re_covariance": structure}
        return mn.choice(formula_of(data), data, case="case", **given, **options)

    def trial(self, generator):
        fit, means = self.fit(self.draw(generator)), np.array(self.means)
        pairs = len(self.sds) * (len(self.sds) - 1) // 2 * bool(self.correlation)
        truth = np.array([*means, *self.sds.values(), *[self.correlation] * pairs])
        found = np.split(covers(fit.tidy(), truth), np.cumsum([len(means), len(self.sds)]))
        paid = -means[1:] / means[0]
        if self.logged:
            shared = np.zeros(len(means))
            shared[list(self.sds)] = self.covariance[0]
            paid = -(means - shared)[1:] / means[0] * np.exp(shared[0] / 2)
        return dict(zip(["Slopes", "SDs", "Correlations"], found, strict=True)) | {
            "WTP": covers(fit.willingness_to_pay("x0"), paid)
        }


def formula_of(data):
    return "chosen ~ " + " + ".join(data.filter(regex=r"^x\d"))


def choices(generator, slopes, n_choices, probabilities=lambda v: special.softmax(v, axis=1)):
    """Each person, with a row of slopes, chooses among four alternatives."""
    people = np.arange(len(slopes)).repeat(n_choices)
    x = generator.normal(size=(len(people), 4, slopes.shape[1]))
    shares = probabilities(np.einsum("nkp,np->nk", x, slopes[people]))
    picked = generator.multinomial(1, shares)
    data = pd.DataFrame(x.reshape(-1, x.shape[2])).add_prefix("x")
    cases, options = np.divmod(data.index, 4)
    return data.assign(person=people[cases], case=cases, option=options, chosen=picked.ravel())


def nested(generator, **design):
    slopes, scales = np.array([-1, 0.6, 0.4]), np.array([0.5, 0.75])

    def probabilities(utilities):
        scaled = utilities.reshape(-1, 2, 2) / scales[:, None]
        among = special.softmax(scales * special.logsumexp(scaled, axis=2), axis=1)
        return (special.softmax(scaled, axis=2) * among[..., None]).reshape(-1, 4)

    data = choices(generator, np.tile(slopes, (800, 1)), 1, probabilities)
    data["w"] = generator.lognormal(0, 0.6, 800)[data.case]
    options = {"case": "case", "alternative": "option", "nests": {"a": [0, 1], "b": [2, 3]}}
    fit = mn.choice(f"{formula_of(data)} | 0", data, **options, **design)
    found = covers(fit.tidy(), np.append(slopes, scales))
    paid = covers(fit.willingness_to_pay("x0"), slopes[1:])
    return {"Slopes": found[:3], "Scales or membership": found[3:], "WTP": paid}


def latent(generator):
    slopes, age = np.array([[-1.5, 0.3, 0.5], [-0.5, 1.2, -0.4]]), generator.normal(size=400)
    second = generator.random(400) < special.expit(-0.7 + 0.6 * age)
    data = choices(generator, slopes[1 * second], 6).assign(age=lambda d: age[d.person])
    options = {"person": "person", "latent_classes": 2, "membership": "~ age", "starts": 5}
    fit = mn.choice(formula_of(data), data, case="case", **options)
    found = covers(fit.tidy(), np.append(slopes, [-0.7, 0.6]))
    paid = covers(fit.willingness_to_pay("x0"), (-slopes[:, 1:] / slopes[:, :1]).ravel())
    return {"Slopes": found[:6], "Scales or membership": found[6:], "WTP": paid}


def random_slopes(generator, n_groups, size, n_equations, ordinal=False):
    """x has a random slope, z is fixed within a group, and v varies with a fixed slope."""
    ids, sds = np.arange(n_groups).repeat(size), np.array([1, 0.7])
    x, v, z = *generator.normal(size=(2, len(ids))), generator.normal(size=n_groups)[ids]
    slopes = np.array([[0.8, 0.4, -0.5], [-0.5, 0.3, 0.6]])[:n_equations]
    effects = (generator.normal(size=(n_groups, n_equations, 2)) * sds)[ids]
    eta = np.c_[x, v, z] @ slopes.T + effects[..., 0] + effects[..., 1] * x[:, None]
    if ordinal:
        y = np.digitize(eta[:, 0] + generator.logistic(size=len(ids)), [-1, 0, 1.5])
    else:
        y = (np.c_[0 * x, eta] + generator.gumbel(size=(len(ids), n_equations + 1))).argmax(axis=1)
    data = pd.DataFrame({"y": y, "x": x, "v": v, "z": z, "id": ids})
    fit = (mn.ordinal if ordinal else mn.multinom)("y ~ x + v + z + (1 + x | id)", data)
    spreads = fit.variance_components()
    return {
        "Slopes": covers(fit.tidy().query("term in ['x', 'v', 'z']"), slopes.ravel()),
        "SDs": covers(spreads[spreads.term.str.match("SD")], sds.repeat(n_equations)),
    }


MIXED = {
    "three normal, a fixed price": Tastes(300, 8, [-1, 0.8, 0.5, -0.6], {1: 0.8, 2: 0.6, 3: 1}),
    "correlated": Tastes(300, 8, [-1, 0.8, 0.5, -0.6], {1: 0.8, 2: 0.6, 3: 1}, 0.4),
    "a lognormal price": Tastes(300, 8, [-1, 0.8, 0.5], {0: 0.6, 1: 0.8, 2: 0.7}, 0.3, True),
    "one choice each": Tastes(2000, 1, [-1.2, 1, 0.6], {1: 1.2, 2: 1}),
}
HARD = {
    "an SD of 0": Tastes(300, 8, [-1, 0.8, 0.5, -0.6], {1: 0.8, 2: 0, 3: 1}),
    "one choice each, three random": Tastes(2000, 1, [-1.2, 1, 0.6, 0.4], {1: 1.2, 2: 1, 3: 0.8}),
    "ten dimensions": Tastes(150, 10, [-1, 0.5] * 5, dict.fromkeys(range(10), 0.7)),
    "60 choices by 30 people": Tastes(30, 60, [-1, 0.8, 0.5, -0.6], {1: 1.5, 2: 1, 3: 1}),
    "large SDs, in odd units": Tastes(200, 5, [-2, 1, 1, 0], {1: 3, 2: 2, 3: 2}, 0.5, unit=1e-7),
    "a wide lognormal": Tastes(300, 6, [-1, 0.8, 0.5], {0: 1.5, 1: 0.8, 2: 0.7}, logged=True),
}
TRIALS = {name: each.trial for name, each in MIXED.items()} | {
    "nested": nested,
    "nested, weighted": lambda generator: nested(generator, sampling_weights="w"),
    "latent": latent,
    "ordinal slopes": lambda generator: random_slopes(generator, 40, 20, 1, ordinal=True),
    "multinomial slopes": lambda generator: random_slopes(generator, 60, 20, 2),
}


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def accuracy(n_seeds=8):
    """Set default fits with several seeds against one with 32,768 draws."""
    for name, design in (MIXED | HARD).items():
        data = design.draw(np.random.default_rng(1))
        if len(design.sds) < 3:
            continue  # quadrature serves
        exact, gaps = design.fit(data, draws=2**15, seed=99), []
        for seed in range(int(n_seeds)):
            fit, seconds = timed(lambda d=design, x=data, s=seed: d.fit(x, seed=s))
            moved, changed = (fit.params - exact.params) / exact.bse, fit.bse / exact.bse - 1
            gaps.append([fit.llf - exact.llf, moved.abs().max(), changed.abs().max(), seconds])
        value, estimate, error, seconds = np.abs(gaps).max(axis=0)
        print(
            f"{name}: log-likelihood {value:.2f}, estimates {estimate:.3f} SE, errors {error:.1%}, "
            f"{seconds:.1f} s",
            flush=True,
        )


def coverage(n_samples=500, *names):
    """A figure that the fit doesn't give is left out, and counted."""
    for name in names or TRIALS:
        trials = [TRIALS[name](np.random.default_rng([7, n])) for n in range(int(n_samples))]
        found = {key: np.array([each[key] for each in trials]) for key in trials[0]}
        texts = (
            f"{key} {100 * np.nanmean(own):.1f} ({100 * np.nanmean(own, axis=0).min():.1f} to "
            f"{100 * np.nanmean(own, axis=0).max():.1f}; {np.isnan(own).sum()} lacking)"
            for key, own in found.items()
            if own.size
        )
        print(f"{name}: {', '.join(texts)}", flush=True)


def speed(path):
    from xlogit import MixedLogit

    data, names = pd.read_csv(path), "pf cl loc wk tod seas".split()
    options = {"case": "case", "person": "person", "random": names}
    theirs, given = MixedLogit(), (data[names], data.chosen, names, data.alt, data.case)
    for _ in range(3):
        fit, ours = timed(lambda: mn.choice(f"chosen ~ {' + '.join(names)}", data, **options))
        random = dict.fromkeys(names, "n")
        _, seconds = timed(
            lambda r=random: theirs.fit(*given, randvars=r, panels=data.person, verbose=0)
        )
        print(
            f"multinomial {ours:.2f} s, {fit.llf:.2f}; xlogit {seconds:.1f} s, "
            f"{theirs.loglikelihood:.2f}; {seconds / ours:.0f}x"
        )


def scale():
    for n_people in (361, 3610):
        design = Tastes(n_people, 12, [-1, 0.5] * 3, dict.fromkeys(range(6), 0.7))
        data = design.draw(np.random.default_rng(0))
        fit, seconds = timed(lambda d=design, x=data: d.fit(x))
        fixed = timed(lambda d=design, x=data: d.fit(x, draws=512))[1]
        count = fit._analysis.fit.model.mixing.rule.count
        print(f"{n_people:,} people: {seconds:.1f} s, {count:,} draws; {fixed:.1f} s with 512")


if __name__ == "__main__":
    {"accuracy": accuracy, "coverage": coverage, "speed": speed, "scale": scale}[sys.argv[1]](
        *sys.argv[2:]
    )
