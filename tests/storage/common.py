"""Data with names in it, and the two ways to store a fit and open it again."""

import pickle

import pandas as pd

import multinomial as mn
from support import simulate

DATA = simulate().assign(
    name=lambda d: "patient-" + d.index.astype(str),
    clinic=lambda d: "clinic-" + d.site.astype(str),
    z=lambda d: d.z.mask(d.index % 17 == 0),
    band=lambda d: pd.qcut(d.x, 3),
    day=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.site, "D"),
)
NEW = DATA[1:4]


def saved(fit, folder, **options):
    fit.save(folder / "fit.json")
    return mn.load(folder / "fit.json", **options)


def pickled(fit):
    return pickle.loads(pickle.dumps(fit))


def contents(fit, folder):
    """The bytes of a fit's JSON file, and of its pickle."""
    fit.save(folder / "fit.json")
    return (folder / "fit.json").read_bytes(), pickle.dumps(fit)
