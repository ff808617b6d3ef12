"""The scores of discrimination and calibration as one long frame, with intervals."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from multinomial.inference.distributions import critical_value
from multinomial.validation import calibration
from multinomial.validation.discrimination import Discrimination, Metric
from multinomial.validation.scored import Scored, pooled

# The upper limits of the bounded scores, whose intervals are made on the logit scale.
_LIMITS = {"auc": 1, "pdi": 1, "auc_pair": 1, "auc_class": 1, "brier": 2}


def _metrics(rows: Scored, labels: pd.Index) -> Iterator[tuple[str, Any, Any, Metric, Any]]:
    """Yield each score's term, its one or two classes, itself, and the sides that it compares."""
    counts, probs = rows.counts, rows.probs
    ranks = Discrimination(counts, probs)
    yield "auc", "", "", ranks.auc(), [[k] for k in ranks.present]
    yield "pdi", "", "", ranks.pdi(), [[k] for k in ranks.present]
    yield "brier", "", "", calibration.brier(counts, probs), None
    yield "calibration_slope", "", "", calibration.common_slope(counts, probs), None
    for j, k in combinations(range(len(labels)), 2):
        yield "auc_pair", labels[k], labels[j], ranks.pair(j, k), [[j], [k]]
    for k, label in enumerate(labels):
        rest = [j for j in range(len(labels)) if j != k]
        yield "auc_class", label, "", ranks.against_rest(k), [[k], rest]
    for k, label in enumerate(labels):
        yield "class_intercept", label, "", calibration.class_intercept(counts, probs, k), None
    for k, label in enumerate(labels):
        yield "class_slope", label, "", calibration.class_slope(counts, probs, k), None
    for k, label in enumerate(labels):
        yield "oe_ratio", label, "", calibration.observed_to_expected(counts, probs, k), None


def _of_copy(rows: Scored, labels: pd.Index) -> pd.DataFrame:
    """Estimate every score, with its standard error or the reason that it has none."""
    found, absent = [], set(labels[~rows.counts.any(axis=1)])
    for term, outcome, versus, (estimate, influence), sides in _metrics(rows, labels):
        error = rows.std_error(influence, sides)
        if np.isnan(estimate) or outcome in absent and term == "oe_ratio":
            lacking = absent & {outcome, versus} or len(labels) - len(absent) < 2
            note = (
                "a class has no observations"
                if lacking
                else "the predictions are constant, or separate the classes"
            )
        elif rows.withheld:
            note = f"no interval: {rows.withheld}"
        elif not error > 1e-12:
            note = "no interval: too few observations differ"
        else:
            note = ""
        found.append((term, outcome, versus, estimate, np.nan if note else error, rows.df, note))
    columns = ["term", "outcome", "versus", "estimate", "std_error", "df", "note"]
    return pd.DataFrame(found, columns=columns)


def metric_frame(copies: Sequence[Scored], labels: pd.Index) -> pd.DataFrame:
    """Estimate every score in each imputed copy, and pool them."""
    frames = [_of_copy(rows, labels) for rows in copies]
    values, errors, df = (
        np.array([frame[name] for frame in frames]) for name in ("estimate", "std_error", "df")
    )
    estimate, error, df = pooled(values, errors, df.min(axis=0))
    # The reason for a missing estimate comes before one for a missing interval.
    notes = [
        max(each, key=lambda note: (bool(note), not note.startswith("no interval")))
        for each in zip(*(frame["note"] for frame in frames), strict=True)
    ]
    nobs = np.mean([rows.nobs for rows in copies])
    return frames[0].assign(estimate=estimate, std_error=error, df=df, note=notes, nobs=nobs)


def with_intervals(frame: pd.DataFrame, alpha: float) -> pd.DataFrame:
    estimate, limit = frame["estimate"], frame["term"].map(_LIMITS)
    reach = critical_value(alpha, frame["df"].to_numpy()) * frame["std_error"]
    share, is_ratio, ends = estimate / limit, frame["term"] == "oe_ratio", {}
    for name, sign in (("conf_low", -1), ("conf_high", 1)):
        logit = special.logit(share) + sign * reach / (estimate * (1 - share))
        ends[name] = (limit * special.expit(logit)).where(limit.notna(), estimate + sign * reach)
        ends[name] = ends[name].mask(
            is_ratio, estimate * np.exp(sign * (reach / estimate)[is_ratio])
        )
    return frame.drop(columns="note").assign(**ends, note=frame["note"], conf_level=1 - alpha)
