"""Write the files in this folder, which show that later releases still open format version 1.

Run it from the repository's root, with the oldest supported pandas. Don't write them again
once a release has this format: add a folder for the next version.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import multinomial as mn

FOLDER = Path(__file__).parent
_ROWS = np.arange(72)
DATA = pd.DataFrame(
    {
        "y": np.array(["A", "B", "C"])[_ROWS**3 % 13 % 3],
        "x": _ROWS * 7 % 23 / 10,
        "g": np.array(["a", "b"])[_ROWS // 2 % 2],
        "code": 10**12 + _ROWS % 5,
        "clinic": [f"clinic-{number}" for number in _ROWS // 6],
        "region": _ROWS // 24,
        "w": 1 + _ROWS % 4,
    }
)
COPIES = [DATA, DATA.assign(x=DATA.x.mask(_ROWS % 9 == 0, 1))]
FITS = {
    "transforms": ("y ~ ns(x, 2) + I(g == 'b') + log(1 + code %% 5)", DATA, {"subset": "x > 0"}),
    "survey": ("y ~ g", DATA, {"cluster": "clinic", "strata": "region", "sampling_weights": "w"}),
    "bootstrap": ("y ~ x", DATA, {"cov_type": "bootstrap", "replications": 10}),
    "imputed_clusters": ("y ~ x", COPIES, {"cluster": "clinic"}),
}
FIGURES = ["estimate", "std_error", "conf_low"]


def results(fit):
    """What a fit gives without its rows, and last its margins, which need them."""
    return {
        "tidy": lambda: fit.tidy()[FIGURES],
        "anova": lambda: fit.anova(test="wald")[["statistic", "p_value"]],
        "intervals": lambda: fit.predict_interval(DATA[1:3])[FIGURES],
        "margins": lambda: fit.margins()[FIGURES],
    }


if __name__ == "__main__":
    expected = {}
    for name, (formula, data, options) in FITS.items():
        fit = mn.multinom(formula, data, **options)
        fit.save(FOLDER / f"{name}.json")
        (FOLDER / f"{name}.pkl").write_bytes(pickle.dumps(fit))
        expected[name] = {what: get().to_numpy().tolist() for what, get in results(fit).items()}
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
