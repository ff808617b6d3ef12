"""Data with names in it, and the two ways to store a fit and open it again."""

import pickle
import re

import numpy as np
import pandas as pd
from scipy import special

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


def asked_today(question):
    """An earlier release's question: its margins and effects took the predictors as fixed."""
    question = question.replace(".margins()", '.margins(predictors="fixed")')
    question = question.replace("_effects()", '_effects(predictors="fixed")')
    return question.replace('_effects("x")', '_effects("x", predictors="fixed")')


def keeps_summary(found, stored):
    """Say whether a summary has a stored one's words and figures, in order. Its rules, odds ratios
    and advice on separation are now written otherwise."""
    stored = re.sub(r"<tr><td", "\n  <td", stored).replace("</tr>", "\n")
    found, stored = (re.sub(r"</?[a-z]+\b[^>]*>", " ", text) for text in (found, stored))
    stored = re.sub(r"(?m)^[-=]+$|odds ratio|(?<=\d) +[\d.e+-]+ *$", "", stored)
    stored = re.sub(r'(?s)Some\s+coefficients.*?p-value\.(\s+For\s+finite.*?"nnet"\.)?', "", stored)
    words = iter(found.split())
    return all(word in words for word in stored.split())


def with_logit_intervals(margins):
    """Move stored intervals, p ± t·se cut at 0 and 1, to the logit scale."""
    p, low, high = (
        np.array(margins[name], float) for name in ("estimate", "conf_low", "conf_high")
    )
    with np.errstate(all="ignore"):
        reach = np.maximum(p - low, high - p) / (p * (1 - p))
        low, high = special.expit([special.logit(p) - reach, special.logit(p) + reach])
    return {**margins, "conf_low": low, "conf_high": high}


def saved(fit, folder, **options):
    fit.save(folder / "fit.json")
    return mn.load(folder / "fit.json", **options)


def pickled(fit):
    return pickle.loads(pickle.dumps(fit))


def contents(fit, folder):
    """The bytes of a fit's JSON file, and of its pickle."""
    fit.save(folder / "fit.json")
    return (folder / "fit.json").read_bytes(), pickle.dumps(fit)
