"""How often Table 1's tests reject at 5% when the groups don't differ."""

from functools import partial

import numpy as np
import pandas as pd

import multinomial as mn

SAMPLES = 1000
VARIABLES = ["mean", "median", "factor", "indicator"]
NHANES = mn.datasets.load("nhanes").query("Age >= 20 and wt > 0").dropna(subset="Depressed")[::4]


def noise(draw):
    return {
        "mean": draw(),
        "median": np.exp(draw()),
        "factor": pd.Categorical(np.digitize(draw(), [-0.6, 0, 0.7])),
        "indicator": 1 * (draw() > 0.5),
    }


def plain(rng, sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return pd.DataFrame({"group": groups, **noise(lambda: rng.normal(size=len(groups)))}), {}


def weighted(rng, sizes):
    data = plain(rng, sizes)[0]
    return data.assign(w=rng.lognormal(0, 0.7, len(data))), {"sampling_weights": "w"}


def clustered(rng, n_groups, count, spread):
    """Whole clusters are in one group. Their sizes are lognormal, and their correlation 0.2."""
    ids = np.repeat(np.arange(count), rng.lognormal(2.5, spread, count).round().astype(int).clip(2))
    values = noise(lambda: 0.45 * rng.normal(size=count)[ids] + 0.9 * rng.normal(size=len(ids)))
    return pd.DataFrame({"id": ids, "group": ids % n_groups, **values}), {"cluster": "id"}


def surveyed(rng, by):
    ids = pd.factorize(NHANES.SDMVSTRA * 10 + NHANES.SDMVPSU)[0]
    values = noise(lambda: 0.2 * rng.normal(size=62)[ids] + rng.normal(size=len(ids)))
    design = {"sampling_weights": "wt", "cluster": "SDMVPSU", "strata": "SDMVSTRA"}
    return NHANES.assign(group=NHANES[by], **values), design


def imputed(rng, make):
    """Impute 30% of the rows five times, by the approximate Bayesian bootstrap in each group."""
    data, design = make(rng, [75, 75, 150])
    gaps, copies = rng.random(len(data)) < 0.3, []
    for _ in range(5):
        rows = np.arange(len(data))
        for group in range(3):
            own = data.group.to_numpy() == group
            donors = np.flatnonzero(own & ~gaps)
            rows[own & gaps] = rng.choice(rng.choice(donors, len(donors)), (own & gaps).sum())
        copies.append(data.assign(**{name: data[name].array[rows] for name in VARIABLES}))
    return copies, design


CASES = {
    "Independent rows, groups of 10 and 20": partial(plain, sizes=[10, 20]),
    "Independent rows, 50, 50 and 100": partial(plain, sizes=[50, 50, 100]),
    "Sampling weights, 75, 75 and 150": partial(weighted, sizes=[75, 75, 150]),
    "Sampling weights, 25 and 275 (cautioned)": partial(weighted, sizes=[25, 275]),
    "Sampling weights, 8 and 292 (cautioned)": partial(weighted, sizes=[8, 292]),
    "NHANES design, 2 groups": partial(surveyed, by="Gender"),
    "NHANES design, 5 groups": partial(surveyed, by="Race1"),
    "10 equal clusters, 2 groups": partial(clustered, n_groups=2, count=10, spread=0),
    "30 unequal clusters, 3 groups": partial(clustered, n_groups=3, count=30, spread=0.8),
    "100 very unequal clusters, 3 groups": partial(clustered, n_groups=3, count=100, spread=1.2),
    "Imputations": partial(imputed, make=plain),
    "Imputations and sampling weights": partial(imputed, make=weighted),
}


def rejections(data, design):
    table = mn.table_one(data, VARIABLES, by="group", median="median", p_values=True, **design)
    cells = [cell for cell in table.to_frame().iloc[:, -1] if cell]
    return [cell != "–" and float(cell.lstrip("<")) < 0.05 for cell in cells]


if __name__ == "__main__":
    for name, make in CASES.items():
        rng = np.random.default_rng(1)
        rates = np.mean([rejections(*make(rng)) for _ in range(SAMPLES)], axis=0)
        print(f"| {name} | {' | '.join(f'{100 * rate:.1f}' for rate in rates)} |", flush=True)
