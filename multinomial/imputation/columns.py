"""A column as the imputer sees it: codes of its observed values, and what they predict with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from multinomial import limits
from multinomial.errors import MultinomialError, counted
from multinomial.formula.values import (
    Factor,
    Logical,
    Matrix,
    Value,
    as_factor,
    is_missing,
    is_time,
    take,
)
from multinomial.numerics import Array

# A number with no more values than this is imputed as a factor, which assumes least.
_FEW_VALUES = 5
# Labels are taken for identifiers or free text if they are this many, with so few rows each.
_MANY_LABELS, _FEW_ROWS = 20, 3


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """Every imputed value is an observed one, so it keeps the column's type, bounds and steps.

    `codes` numbers each row's value, with -1 for missing, and `donors` has a row with each value.
    `features` has a column for each value: a factor's dummies, or a number standardised.
    """

    name: str
    value: Value
    codes: Array
    donors: Array
    features: Array
    is_number: bool

    @classmethod
    def of(cls, name: str, value: Value, as_levels: int = 0) -> "CodedColumn":
        """A number is a factor if the model reads it as all of `as_levels` levels."""
        if isinstance(value, Matrix):
            raise MultinomialError(f"{name} has several columns, so it can't be imputed.")
        if (missing := is_missing(value)).all():
            raise MultinomialError(
                f"{name!r} has no observed value to impute it from. Leave it out."
            )
        is_factor = isinstance(value, Factor | Logical)
        plain: Any = as_factor(value).codes if is_factor else value
        plain = plain.view(np.int64) if is_time(plain) else plain
        observed, codes = np.flatnonzero(~missing), np.full(len(missing), -1)
        distinct, first, codes[observed], counts = np.unique(plain[observed], True, True, True)
        distinct, size = distinct.astype(float), len(distinct)
        if not is_factor and not np.isfinite(distinct).all():
            raise MultinomialError(
                f"{name!r} has infinite values. Correct them, or make them missing."
            )
        _check_informative(name, distinct, len(observed), is_factor)
        if not is_factor and size > max(_FEW_VALUES, as_levels):
            return cls(name, value, codes, observed[first], _of_number(distinct, counts), True)
        if size > limits.IMPUTED_LEVELS:
            raise MultinomialError(
                f"{name!r} has {size:,} levels, and the limit for imputing is "
                f"{limits.IMPUTED_LEVELS}. Merge some, or pass it as cluster=."
            )
        dummies = np.delete(np.eye(size), counts.argmax(), axis=0)
        return cls(name, value, codes, observed[first], dummies, False)

    @cached_property
    def missing(self) -> Array:
        return np.flatnonzero(self.codes < 0)

    def values(self, codes: Array) -> Value:
        return take(self.value, self.donors[codes])

    def check_varies_within(self, clusters: Array) -> None:
        """Refuse a trait of whole clusters, whose rows would each get a value of their own."""
        codes, clusters = self.codes[self.codes >= 0], clusters[self.codes >= 0]
        n_clusters, shares = len(np.unique(clusters)), np.bincount(codes) / len(codes)
        # By chance, so many rows would differ from the first of their cluster.
        expected = (len(codes) - n_clusters) * (1 - shares @ shares)
        if expected > 10 and len(np.unique(clusters * len(shares) + codes)) == n_clusters:
            raise MultinomialError(
                f"{self.name!r} is the same throughout each cluster, so it can't be imputed row by "
                "row. Fill it in from the cluster's other rows, or leave out clusters that lack it."
            )

    def means_of_others(self, groups: Array) -> Array:
        """Return, for each row, the mean features of the other observed rows in its group."""
        known = self.codes >= 0
        own = self.features[:, self.codes] - self.features[:, self.codes[known]].mean(1)[:, None]
        own, others = own * known, np.bincount(groups, known)[groups] - known
        totals = np.array([np.bincount(groups, each)[groups] for each in own]).reshape(own.shape)
        return (totals - own) / others.clip(1)


def _check_informative(name: str, distinct: Array, n_observed: int, is_factor: bool) -> None:
    size = len(distinct)
    is_text = is_factor and n_observed < _FEW_ROWS * size
    numbers_rows = size == n_observed and not (distinct % 1).any() and np.ptp(distinct) < 2 * size
    if size > _MANY_LABELS and (is_text or numbers_rows):
        raise MultinomialError(
            f"{name!r} looks like an identifier or free text: it has {size:,} different values in "
            f"{counted(n_observed, 'row')}. Leave it out of the formula and of auxiliary."
        )


def _of_number(distinct: Array, counts: Array) -> Array:
    """Return it standardised and, if it is far from normal, its normal scores too."""
    scores = special.ndtri((counts.cumsum() - counts / 2) / counts.sum())
    centred = distinct - np.average(distinct, weights=counts)
    centred /= np.abs(centred).max()  # so that its square can't overflow
    plain = centred / np.sqrt(np.average(centred**2, weights=counts))
    is_alike = np.average(plain * scores, weights=counts) > 0.98 * np.sqrt(
        np.average(scores**2, weights=counts)
    )
    return np.array([plain] if is_alike else [plain, scores])
