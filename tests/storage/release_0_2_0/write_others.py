"""Write others.zip: what else release 0.2.0 could pickle, and what each then showed.

Run it as write_0_2_0.py is run.
"""

import pickle
import warnings
import zipfile
from pathlib import Path

import pandas as pd

import multinomial as mn
from multinomial.sklearn import MultinomialClassifier

FOLDER = Path(__file__).parent
FIT = 'mn.multinom("y ~ x + rare", d)'
OBJECTS = {
    "evaluation": (f"{FIT}.evaluate()", "it.tidy().estimate.round(5).tolist()"),
    "separation": (f"{FIT}.separation", "it.text"),
    "summary": (f"{FIT}.summary()", "str(it)"),
    "R's summary": (f'{FIT}.summary("r")', "str(it)"),
    "table": (f"mn.table({FIT})", "str(it)"),
    "estimator": (
        'MultinomialClassifier(ridge=1).fit(d[["x", "z"]], d.y)',
        'it.predict_proba(d[["x", "z"]][:2]).round(8).tolist()',
    ),
}
NAMES = {"mn": mn, "MultinomialClassifier": MultinomialClassifier}
NAMES["d"] = pd.read_csv(FOLDER / "data.csv")


def shown(name, it):
    return str(eval(OBJECTS[name][1], NAMES | {"it": it}))


if __name__ == "__main__":
    warnings.simplefilter("ignore", mn.MultinomialWarning)
    with zipfile.ZipFile(FOLDER / "others.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (code, _) in OBJECTS.items():
            made = eval(code, NAMES)
            archive.writestr(f"{name}.pkl", pickle.dumps(made))
            archive.writestr(f"{name}.txt", shown(name, made))
