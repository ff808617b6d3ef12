"""What follows from acting on every risk at or above a threshold: accuracy, and net benefit."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from multinomial import limits, progress
from multinomial.effects.outcomes import Outcomes
from multinomial.errors import MultinomialError
from multinomial.numerics import Array
from multinomial.validation.scored import Scored
from multinomial.validation.shares import Shares, share_of, within_units

# A row's weight is in four cells: true and false positives, then false and true negatives.
_TP, _FP, _FN, _TN = range(4)
# The cells that a proportion counts, and the others in its denominator.
_Cells = tuple[list[int], list[int]]
_ACCURACY: dict[str, tuple[_Cells, str]] = {
    "sensitivity": (([_TP], [_FN]), "no row has the outcome"),
    "specificity": (([_TN], [_FP]), "every row has the outcome"),
    "ppv": (([_TP], [_FP]), "no risk reaches the threshold"),
    "npv": (([_TN], [_FN]), "every risk reaches the threshold"),
}
_TREATED: list[_Cells] = [
    ([_TP], [_FP, _FN, _TN]),
    ([_FP], [_TP, _FN, _TN]),
    ([_TP, _FP], [_FN, _TN]),
]
# Gives each term's columns for one outcome, from the copies, its classes, thresholds and alpha.
Terms = Callable[[Sequence[Scored], Array, Array, float], dict[str, dict[str, Any]]]


def checked_thresholds(given: Any) -> Array:
    """Return the distinct thresholds, from the lowest."""
    values = given if pd.api.types.is_list_like(given) else [given]
    if not 0 < len(values) <= limits.GRID_POINTS:
        raise MultinomialError(f"thresholds must have from 1 to {limits.GRID_POINTS:,} values.")
    for each in values:
        if not isinstance(each, Real) or not 0 <= float(each) < 1:
            raise MultinomialError(
                f"A threshold is a risk from 0 to below 1, such as 0.2 for 20%, not {each}."
            )
    return np.unique(np.array(list(values), float).round(12))


def checked_outcomes(outcomes: Outcomes) -> Outcomes:
    if not outcomes.are_probabilities:
        raise MultinomialError(
            "A threshold is for the risk of a class or of a sum of classes, not for a mean score."
        )
    return outcomes


def risks_of(rows: Scored, members: Array) -> tuple[Array, Array, Array]:
    """Return each row's risk of some classes, its weight in them, and its weight in the rest."""
    # A risk that equals a threshold must not miss it by rounding error.
    return (members @ rows.probs).round(12), members @ rows.counts, (1 - members) @ rows.counts


def _shares(
    copies: Sequence[Scored], members: Array, thresholds: Array, asked: list[_Cells]
) -> list[Shares]:
    """Estimate some proportions at each threshold."""
    found = np.empty((len(asked), len(copies), 4, len(thresholds)))
    for copy, rows in enumerate(copies):
        risks, cases, others = risks_of(rows, members)
        correlation = max(within_units(rows, each) for each in (risks, members[:, None]))
        for at, threshold in enumerate(thresholds):
            high = risks >= threshold
            cells = [cases * high, others * high, cases * ~high, others * ~high]
            for place, sides in enumerate(asked):
                hits, misses = (np.add.reduce([cells[k] for k in side]) for side in sides)
                found[place, copy, :, at] = share_of(rows, hits, misses, correlation)
    return [Shares.pooled([Shares(*copy) for copy in each]) for each in found]


def accuracy_terms(
    copies: Sequence[Scored], members: Array, thresholds: Array, alpha: float
) -> dict[str, dict[str, Any]]:
    found, asked = {}, [cells for cells, _ in _ACCURACY.values()]
    for term, shares in zip(_ACCURACY, _shares(copies, members, thresholds, asked), strict=True):
        low, high = shares.interval(alpha)
        found[term] = {
            "estimate": shares.values,
            "conf_low": low,
            "conf_high": high,
            "effective_n": shares.size,
            "note": np.where(np.isnan(shares.values), _ACCURACY[term][1], ""),
        }
    return found


def _net_benefit(treated: list[Shares], odds: Array, alpha: float) -> dict[str, Any]:
    """Return TP / n - odds FP / n. Its interval joins those of the two shares, given their
    correlation, by the method of variance estimates recovery (Zou and Donner, 2008)."""
    true, false, both = treated
    product = 2 * np.sqrt(true.variances * false.variances)
    excess = both.variances - true.variances - false.variances
    correlation = (excess / np.where(product > 0, product, np.inf)).clip(-1, 1)
    gains = abs(np.array(true.interval(alpha)) - true.values)
    harms = odds * abs(np.array(false.interval(alpha)) - false.values)[::-1]
    below, above = np.sqrt((gains**2 + harms**2 - 2 * correlation * gains * harms).clip(0))
    net = true.values - odds * false.values
    return {"estimate": net, "conf_low": net - below, "conf_high": net + above, "note": ""}


def benefit_terms(
    copies: Sequence[Scored], members: Array, thresholds: Array, alpha: float
) -> dict[str, dict[str, Any]]:
    odds = thresholds / (1 - thresholds)
    return {
        term: _net_benefit(_shares(copies, members, cuts, _TREATED), odds, alpha)
        for term, cuts in (("net_benefit", thresholds), ("treat_all", np.zeros(1)))
    }


def net_benefits(rows: Scored, members: Array, thresholds: Array) -> tuple[Array, Array]:
    """Return the net benefit of the model and of treating all, quickly, with no intervals."""
    risks, *sides = risks_of(rows, members)
    reached = np.searchsorted(thresholds, risks, side="right")
    true, false = (
        np.bincount(reached, side, len(thresholds) + 1)[::-1].cumsum()[::-1] / rows.counts.sum()
        for side in sides
    )
    odds = thresholds / (1 - thresholds)
    return true[1:] - odds * false[1:], true[0] - odds * false[0]


def threshold_frame(
    terms: Terms, copies: Sequence[Scored], outcomes: Outcomes, thresholds: Array, alpha: float
) -> pd.DataFrame:
    """List the terms for each outcome and threshold."""
    parts = []
    with progress.task("Scoring", unit=None):
        for label, members in zip(outcomes.labels, outcomes.weights, strict=True):
            keys = {"outcome": [label] * len(thresholds), "threshold": thresholds}
            found = terms(copies, members, thresholds, alpha)
            own = pd.concat(pd.DataFrame(keys | {"term": t} | each) for t, each in found.items())
            parts.append(own.sort_index(kind="stable"))
    frame = pd.concat(parts, ignore_index=True)
    if withheld := max(rows.withheld for rows in copies):
        frame["note"] = frame["note"].replace("", f"no interval: {withheld}")
    return frame.assign(conf_level=1 - alpha)
