"""Labelled estimates that take arithmetic: what the function of `mn.estimate` works with."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

from multinomial.errors import MultinomialError, listing, quoted, unknown
from multinomial.formula.labels import label_text
from multinomial.inference.intervals import with_meaning
from multinomial.inference.quantities import DERIVATIVES, Quantity, applied
from multinomial.numerics import Array


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(NDArrayOperatorsMixin):
    """Some estimates, with a row of `labels` for each. `scale` suits their intervals.

    `levels` has the factor's level in a label such as "educationdegree" or "degree vs school".
    `as_observed` says of each average that they are made from whether it is of unchanged rows.
    """

    quantity: Quantity
    labels: pd.DataFrame
    scale: str = "identity"
    levels: Mapping[str, str] = field(default_factory=dict)
    as_observed: frozenset[bool] = frozenset()

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return repr(self.labels.assign(estimate=self.quantity.values))

    def __getitem__(self, key: Any) -> "Estimates":
        """Choose by a label, a tuple of them, a list of alternatives, or a dict by column."""
        own = self.labels.get("contrast", self.labels.get("term", ()))
        levels = [self.levels.get(each, "") for each in own]
        whole = (
            replace(self, labels=with_meaning(self.labels, level=levels)) if any(levels) else self
        )
        rows = whole._rows_with(key)
        labels = self.labels.iloc[rows].reset_index(drop=True)
        return replace(self, quantity=self.quantity.take(rows), labels=labels)

    def _rows_with(self, key: Any) -> Array:
        if isinstance(key, Mapping):
            wanted = [(str(column), label) for column, label in key.items()]
        else:
            keys = key if isinstance(key, tuple) else (key,)
            wanted = [(self._column_with(each), each) for each in keys]
        chosen = np.ones(len(self), bool)
        for column, label in wanted:
            if column not in self.labels:
                raise unknown("column", column, self.labels.columns)
            for each in _listed(label):
                if label_text(each) not in self._texts(column):
                    raise unknown(column, each, dict.fromkeys(self.labels[column]))
            chosen &= np.isin(self._texts(column), [label_text(each) for each in _listed(label)])
        if not chosen.any():
            raise MultinomialError(f"No estimate has all the labels {key!r}.")
        return np.flatnonzero(chosen)

    @property
    def loc(self) -> "Estimates":
        return self

    def _texts(self, column: str) -> Array:
        return np.array([label_text(each) for each in self.labels[column]], object)

    @property
    def _varying(self) -> list[str]:
        return [name for name in self.labels if len(set(self._texts(name))) > 1]

    def _column_with(self, key: Any) -> str:
        texts = {label_text(each) for each in _listed(key)}
        having = [name for name in self.labels if texts & set(self._texts(name))]
        having = [name for name in having if name in self._varying] or having[:1]
        if not having:
            raise unknown("label", key, dict.fromkeys(self.labels.to_numpy(object).T.ravel()))
        if len(having) > 1:
            raise MultinomialError(
                f"{key!r} is a label in {quoted(having)}. Say which, as in "
                f"[{{{having[0]!r}: {key!r}}}]."
            )
        return having[0]

    def sum(self, *_: Any, **__: Any) -> "Estimates":
        """Add up all the estimates."""
        whole = applied(np.positive, self.quantity).combined(np.ones((1, len(self))))
        labels = self.labels.drop(columns=self._varying).iloc[:1]
        return replace(self, quantity=whole, labels=labels, scale="identity")

    def mean(self, *_: Any, **__: Any) -> "Estimates":
        """Average all the estimates."""
        return self.sum() / len(self)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if function not in DERIVATIVES or method != "__call__" or options.keys() - {"out"}:
            _refuse(function.__name__)
        ours = [each for each in inputs if isinstance(each, Estimates)]
        labels, rows = (self.labels, [np.arange(len(self))]) if len(ours) == 1 else _aligned(*ours)
        taken = (each.quantity.take(own) for each, own in zip(ours, rows, strict=True))
        arguments = [
            next(taken) if isinstance(each, Estimates) else _numbers(each, len(labels))
            for each in inputs
        ]
        levels = {label: level for each in ours for label, level in each.levels.items()}
        as_observed = frozenset(kind for each in ours for kind in each.as_observed)
        return Estimates(applied(function, *arguments), labels, "identity", levels, as_observed)

    def __float__(self) -> NoReturn:
        _refuse("A plain number, as the math module needs,")

    def __bool__(self) -> NoReturn:
        _refuse("A condition")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("An array or a frame")

    def __iter__(self) -> Any:
        for at in range(len(self)):
            labels = self.labels.iloc[[at]].reset_index(drop=True)
            yield replace(self, quantity=self.quantity.take(np.array([at])), labels=labels)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"Estimates have no {name!r}. Use them as they are, and choose among them by label, as "
            'in m.margins()["yes"].'
        )


def _refuse(what: str) -> NoReturn:
    raise MultinomialError(
        f"{what} would lose the estimates' errors. They take + - * / **, np.log, np.exp, np.sqrt, "
        "np.abs, np.maximum, np.minimum, .sum() and .mean()."
    )


def _listed(key: Any) -> list[Any]:
    return key if isinstance(key, list) else [key]


def _numbers(given: Any, count: int) -> Array:
    values = np.asarray(given)
    if values.dtype.kind not in "biuf" or isinstance(given, pd.Series | pd.DataFrame):
        raise MultinomialError(
            f"Estimates combine with each other, a number or a list of numbers, not with a "
            f"{type(given).__name__}. For a fit's own figures, use the function's argument."
        )
    if values.shape not in ((), (count,)):
        raise MultinomialError(f"{values.size} numbers don't match {count} estimates.")
    return np.broadcast_to(values.astype(float), count)


def _aligned(left: Estimates, right: Estimates) -> tuple[pd.DataFrame, list[Array]]:
    """Pair rows by the labels that vary on both sides. One side may vary in more of them."""
    is_swapped = not set(right._varying) <= set(left._varying)
    wide, narrow = (right, left) if is_swapped else (left, right)
    shared = [name for name in narrow._varying if name in wide._varying]
    keys, others = (
        [tuple(own) for own in np.array([each._texts(n) for n in shared]).reshape(-1, len(each)).T]
        for each in (wide, narrow)
    )
    places = {key: at for at, key in enumerate(others)}
    if len(places) < len(others) or set(keys) != set(others):
        described = (
            "; ".join(f"{n}: {listing(dict.fromkeys(each._texts(n)))}" for n in each._varying)
            for each in (left, right)
        )
        raise MultinomialError(
            f"The labels of {len(left)} estimates ({next(described)}) don't match those of "
            f'{len(right)} ({next(described)}). Choose the same rows from each, as in ["yes"].'
        )
    rows = [np.arange(len(wide)), np.array([places[key] for key in keys])]
    alike = [
        name
        for name in wide.labels
        if name in wide._varying
        or (name in narrow.labels and narrow._texts(name)[0] == wide._texts(name)[0])
    ]
    return wide.labels[alike], rows[::-1] if is_swapped else rows
