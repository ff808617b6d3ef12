"""Write the files in this folder. Run it with release 0.1.0 and pandas 2.2.2 on the path."""

import pickle
from pathlib import Path

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd

import multinomial as mn
from multinomial.sklearn import MultinomialClassifier

FOLDER = Path(__file__).parent
_ROWS = np.arange(60)
DATA = pd.DataFrame(
    {
        "y": np.array(["A", "B"])[_ROWS**2 % 7 % 2],
        "x": _ROWS % 11 / 4,
        "g": np.array(["a", "a ", "b"])[_ROWS % 3],
        "clinic": _ROWS // 6,
    }
)

if __name__ == "__main__":
    assert not hasattr(mn, "load"), "This is not release 0.1.0."
    fit = mn.multinom("y ~ x + factor(g)", DATA)
    both = [fit, MultinomialClassifier().fit(DATA[["x"]], DATA.y)]
    (FOLDER / "protocol_0.pkl").write_bytes(pickle.dumps(both, 0))
    joblib.dump(both, FOLDER / "plain.joblib")
    joblib.dump(both, FOLDER / "compressed.joblib", compress=3)
    lazy = mn.multinom("y ~ x", dd.from_pandas(DATA, npartitions=2), cluster="clinic")
    (FOLDER / "dask_clusters.pkl").write_bytes(pickle.dumps(lazy))
