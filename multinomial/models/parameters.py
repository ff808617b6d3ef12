"""The parameters that a fit reports: their names, their headings and their places."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import linalg

from multinomial.data.prediction_rows import threshold_names
from multinomial.errors import MultinomialError, listing
from multinomial.formula.design import told_apart
from multinomial.formula.frames import index_of
from multinomial.formula.labels import label_text
from multinomial.models.links import LOGIT, Link
from multinomial.numerics import Array
from multinomial.numerics.rows import REMOVED
from multinomial.text import Note

# The outcome of a parameter that all equations share.
ALL = "(all)"


def spread_of_classes(n_classes: int) -> Array:
    """Return the Q with b' Q b = sum_k (b_k - mean(b))², for K - 1 slopes against a class whose
    own is 0. With two classes it gives b², as in scikit-learn."""
    return np.eye(n_classes - 1) - (1 / n_classes if n_classes > 2 else 0)


class Extra(NamedTuple):
    """A parameter of a mixing. A table has it in the `section`'s `row`, under any `heading`.

    It may belong to a `column` of the design. One that `is_ratio` is tested against 1. Any other's
    interval stays within the `bounds`.
    """

    outcome: Any
    term: str
    section: str
    row: tuple[str, ...]
    heading: str | None = None
    column: int = -1
    is_ratio: bool = False
    bounds: tuple[float, float] = (-np.inf, np.inf)


@dataclass(frozen=True)
class Parameters:
    """A multinomial model's: an equation for each class against the baseline, one after another.

    `columns` names the design's. The other models' parameters refine these.
    """

    classes: tuple[Any, ...]
    columns: tuple[str, ...]
    baseline: int
    intercept_at: int | None
    constraints: tuple[Any, ...] = ()

    # What a table calls the row of the intercept's column.
    constants_title: ClassVar[str] = "Intercept"
    # And the outcome `ALL` of a frame.
    shared_title: ClassVar[str] = "All outcomes"
    # Whether the model itself takes the classes in their order.
    is_ordered: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return "Multinomial logit"

    def against(self, baseline: int) -> Self:
        return replace(self, baseline=baseline)

    @property
    def others(self) -> list[int]:
        """The classes that have an equation."""
        return [k for k in range(len(self.classes)) if k != self.baseline]

    @property
    def equations(self) -> Array:
        """The weights that each equation gives the K classes' linear predictors."""
        identity = np.eye(len(self.classes))
        return identity[self.others] - identity[self.baseline]

    @property
    def outcomes(self) -> pd.Index:
        """Each equation's label in a frame."""
        return index_of([self.classes[k] for k in self.others])

    def headings(self, labels: Sequence[Any]) -> list[str]:
        """Head each equation, given what to call each class."""
        return [f"{labels[k]} vs {labels[self.baseline]}" for k in self.others]

    @property
    def compared_with(self) -> Any:
        """The class that every equation is against, if there is one."""
        return self.classes[self.baseline]

    def baselines(self, terms: Iterable[Any]) -> list[Any]:
        """Return the class that the parameters of each of some columns are against, or None."""
        return [self.compared_with for _ in terms]

    def on(self, columns: Any) -> Self:
        """Return them with just the equations that differ in some columns."""
        return self

    @property
    def places(self) -> Array:
        """The number of the parameter in each equation and column."""
        return np.arange(len(self.column_of)).reshape(-1, len(self.columns))

    @cached_property
    def column_of(self) -> Array:
        """Each parameter's column of the design."""
        return np.arange(len(self.columns) * (len(self.classes) - 1)) % len(self.columns)

    @property
    def signs(self) -> Array:
        """1 for each parameter that is a coefficient, and -1 for a threshold."""
        return np.ones(len(self.column_of))

    @property
    def is_log_ratio(self) -> Array:
        """Mark the parameters whose exponential is an odds ratio."""
        return self.signs > 0

    @property
    def extras(self) -> list[tuple[int, Extra]]:
        """The parameters that belong under no term, each with its number."""
        return []

    @property
    def owners(self) -> dict[str, tuple[str, Any]]:
        """For each outcome in `keys` that is our own coinage: its heading, and any class in it."""
        return {}

    def parts(self, name: str) -> tuple[Any, str]:
        """Split a parameter's name into its outcome and its term. A column's is of `ALL`."""
        keys = zip(*self.keys.values(), strict=True)
        return dict(zip(self.names, keys, strict=True)).get(name, (ALL, name))

    @property
    def keys(self) -> dict[str, Any]:
        """The outcome and the term of each parameter."""
        terms = self.columns * len(self.others)
        return {"outcome": self.outcomes.repeat(len(self.columns)), "term": terms}

    @property
    def names(self) -> list[str]:
        """Each parameter's name in a hypothesis: "outcome:term", as in R's vcov."""
        names = [f"{self.classes[k]}:{term}" for k in self.others for term in self.columns]
        return list(told_apart(names))

    def naming(self, marked: Array) -> list[str]:
        """Name some parameters for a reader: by their column, if they are all that it has."""
        columns = self.column_of
        return list(
            dict.fromkeys(
                self.columns[columns[at]]
                if columns[at] >= 0 and marked[columns == columns[at]].all()
                else self.names[at]
                for at in np.flatnonzero(marked)
            )
        )

    def labelled(self, values: Array) -> Any:
        """Return a value for each parameter as `params` has them."""
        by_term = values.reshape(-1, len(self.columns)).T
        return pd.DataFrame(by_term, index_of(self.columns), self.outcomes, copy=True)

    def linear_predictors(self, linear: Array) -> Array:
        """Turn K x n linear predictors into those that `predict` reports."""
        return linear - linear[self.baseline]

    def blocks(self, labels: Sequence[Any]) -> list[tuple[str, Array]]:
        """Group the parameters' numbers under the headings of a summary."""
        return list(zip(self.headings(labels), self.places, strict=True))

    def cells(self, column: int, labels: Sequence[Any]) -> list[tuple[str, str | None, int]]:
        """Place a column's parameters in a table: each one's heading, the title of its row if it
        needs a row to itself, and its number."""
        places = self.places[:, column].tolist()
        return [(each, None, at) for each, at in zip(self.headings(labels), places, strict=True)]

    def counted(self, n_rows: int) -> list[Note]:
        """Say what N counts, if that is not the rows."""
        return []

    def beside(self, others: Sequence["Parameters"]) -> Self:
        """Return them as a table shows them next to other models'."""
        return self

    def setting(self, labels: Sequence[Any]) -> tuple[str, str]:
        """Say how the classes are compared, as ("Baseline", "A")."""
        return "Baseline", str(labels[self.baseline])

    @property
    def notes(self) -> list[Note]:
        if not self.constraints:
            return []
        texts = "; ".join(each.text for each in self.constraints)
        return [Note.everywhere(f"Constraints, against {self.constraints[0].baseline}: {texts}.")]

    # Combinations of the parameters, each a row of P weights.

    def in_equations(self, rows: Array, equations: Any = slice(None)) -> Array:
        """Turn rows over the design's columns into combinations, equation by equation."""
        places = self.places[equations]
        found = np.zeros((len(places), len(rows), len(self.column_of)))
        for own, numbers in zip(found, places, strict=True):
            own[:, numbers[numbers >= 0]] = (rows * self.signs[numbers])[:, numbers >= 0]
        return found.reshape(-1, found.shape[2])

    def weights_of(self, row: Array) -> list[tuple[Any, int, float]]:
        """List a combination as (class, column, weight). The baseline has its weight too, so the
        meaning holds against any other."""
        contrast = self.contrasts(row[None])[0]
        return [
            (self.classes[k], j, float(contrast[k, j])) for k, j in np.argwhere(contrast).tolist()
        ]

    def row_of(self, weights: Sequence[tuple[Any, str, float]]) -> Array:
        """Undo `weights_of`, for columns that are given by name."""
        keys = zip(*self.keys.values(), strict=True)
        given = {(outcome, column): weight for outcome, column, weight in weights}
        return np.array([given.get(key, 0.0) for key in keys])

    def slopes_to_shrink(self) -> Array:
        """Return the combinations whose squares ridge adds up, whatever the baseline."""
        slopes = np.eye(len(self.columns))[np.arange(len(self.columns)) != self.intercept_at]
        return np.kron(linalg.cholesky(spread_of_classes(len(self.classes))), slopes)

    # Their tie to K x p coefficients, for a predictor that has those.

    def among(self, coefficients: Array) -> Array:
        return (self.equations @ coefficients).ravel()

    def contrasts(self, matrix: Array) -> Array:
        """Turn q combinations into q x K x p contrasts of the coefficients."""
        return self.equations.T @ matrix.reshape(len(matrix), len(self.others), len(self.columns))


class _InOneSeries(Parameters):
    """Parameters of which some are shared, so that they make no table of terms by outcomes."""

    @property
    def names(self) -> list[str]:
        """Such as "x" if it is shared, "bus:x" or "a|b:x" if not, and "a|b" for a threshold."""
        keys = zip(*self.keys.values(), self.signs, strict=True)
        return list(told_apart([t if o is ALL or sign < 0 else f"{o}:{t}" for o, t, sign in keys]))

    def labelled(self, values: Array) -> Any:
        return pd.Series(values, index_of(self.names), copy=True)

    @property
    def notes(self) -> list[Note]:
        return [Note("", f"{self.title}."), *super().notes]


class _Wording(NamedTuple):
    """A kind of ordinal model's name, and what it compares: at all thresholds, and at one."""

    title: str
    shared: str
    single: str


_WORDING = {
    "cumulative": _Wording("Cumulative", "Higher vs lower", "≥ {high} vs ≤ {low}"),
    "adjacent": _Wording("Adjacent-category", "Next class up vs each", "{high} vs {low}"),
    "continuation": _Wording("Continuation-ratio", "Going on vs stopping", "> {low} vs {low}"),
}


@dataclass(frozen=True)
class OrdinalParameters(_InOneSeries):
    """Equation k is x'b_k - threshold_k, and only the `nominal` columns' b differ with k.

    The parameters are the shared slopes, each equation's nominal ones, and the thresholds.
    With `shared_only`, the equations are shown as one.
    """

    kind: str = "cumulative"
    link: Link = LOGIT
    nominal: tuple[int, ...] = ()
    shared_only: bool = False

    constants_title: ClassVar[str] = "Thresholds"
    shared_title: ClassVar[str] = "All thresholds"
    is_ordered: ClassVar[bool] = True
    compared_with = None

    @property
    def title(self) -> str:
        return f"{_WORDING[self.kind].title} {self.link.title}"

    @property
    def by_threshold(self) -> list[int]:
        """The columns that have a coefficient at each threshold."""
        return [self.intercept_at or 0, *self.nominal]

    @property
    def _shared(self) -> list[int]:
        return sorted(set(range(len(self.columns))) - set(self.by_threshold))

    @property
    def shared_move(self) -> Array:
        """The change in the K linear predictors that adds 1 to every equation."""
        steps = np.arange(len(self.classes), dtype=float)
        return steps if self.kind == "adjacent" else steps.clip(max=1)

    @property
    def equations(self) -> Array:
        identity = np.eye(len(self.classes))
        below = identity[:-1] if self.kind == "adjacent" else identity[0]
        return (identity[1:] - below)[: 1 if self.shared_only else None]

    @property
    def outcomes(self) -> pd.Index:
        return pd.Index([ALL] if self.shared_only else threshold_names(self.classes))

    def headings(self, labels: Sequence[Any]) -> list[str]:
        wording = _WORDING[self.kind]
        singles = [wording.single.format(low=low, high=high) for low, high in pairwise(labels)]
        return [wording.shared] if self.shared_only else singles

    def on(self, columns: Any) -> Self:
        wanted = np.arange(len(self.columns))[columns]
        return replace(self, shared_only=not np.isin(wanted, self.nominal).any())

    @cached_property
    def _sources(self) -> Array:
        """Each parameter's equation, its column, and the sign that it gives that coefficient."""
        steps = range(len(self.classes) - 1)
        found = [(0, column, 1) for column in self._shared]
        found += [(k, column, 1) for k in steps for column in self.nominal]
        return np.array(found + [(k, self.by_threshold[0], -1) for k in steps]).T

    column_of = property(lambda self: self._sources[1])
    signs = property(lambda self: self._sources[2])

    @property
    def is_log_ratio(self) -> Array:
        return (self.signs > 0) & (self.link is LOGIT)

    @property
    def places(self) -> Array:
        equations, columns, _ = self._sources
        places = np.zeros((len(self.classes) - 1, len(self.columns)), int)
        places[equations, columns] = np.arange(len(columns))
        places[:, self._shared] = places[0, self._shared]
        return places[: 1 if self.shared_only else None]

    @property
    def keys(self) -> dict[str, Any]:
        names, shared, sources = threshold_names(self.classes), set(self._shared), self._sources.T
        return {
            "outcome": [ALL if at in shared else names[k] for k, at, _ in sources],
            "term": [self.columns[at] if sign > 0 else names[k] for k, at, sign in sources],
        }

    def linear_predictors(self, linear: Array) -> Array:
        return self.equations @ linear

    def blocks(self, labels: Sequence[Any]) -> list[tuple[str, Array]]:
        places = self.places
        blocks = [(_WORDING[self.kind].shared, places[0, self._shared])]
        blocks += zip(self.headings(labels), places[:, list(self.nominal)], strict=True)
        blocks.append(("Thresholds", places[:, self.intercept_at]))
        return [(heading, numbers) for heading, numbers in blocks if len(numbers)]

    def cells(self, column: int, labels: Sequence[Any]) -> list[tuple[str, str | None, int]]:
        if column != self.intercept_at:
            return super().cells(column, labels)
        numbers = np.flatnonzero(self.signs < 0).tolist()
        return list(zip(cycle(self.headings(labels)), threshold_names(labels), numbers))

    def beside(self, others: Sequence[Parameters]) -> Self:
        """Ordinal models have one block, unless some of them have slopes that differ."""
        return replace(self, shared_only=not any(getattr(each, "nominal", ()) for each in others))

    def setting(self, labels: Sequence[Any]) -> tuple[str, str]:
        shown = labels if len(labels) <= 8 else [*labels[:3], "...", *labels[-2:]]
        return "Order", " < ".join(map(label_text, shown))

    def slopes_to_shrink(self) -> Array:
        return np.eye(len(self.signs))[self.signs > 0]

    def among(self, coefficients: Array) -> Array:
        equations, columns, signs = self._sources
        return (self.equations @ coefficients)[equations, columns] * signs

    def contrasts(self, matrix: Array) -> Array:
        equations, columns, signs = self._sources
        by_equation = np.zeros((len(matrix), len(self.classes) - 1, len(self.columns)))
        by_equation[:, equations, columns] = matrix * signs
        return self.equations.T @ by_equation


@dataclass(frozen=True)
class ChoiceParameters(_InOneSeries):
    """A slope for each `shared` column; each alternative's against the baseline for the columns
    `by_case`, which include any constant; and each one's own for the columns `by_alternative`.

    If the alternatives are not `named`, the classes are just the places within a case.
    """

    shared: tuple[int, ...] = ()
    by_case: tuple[int, ...] = ()
    by_alternative: tuple[int, ...] = ()
    named: bool = True
    # Which of those three kinds of column the equations are of.
    part: int = 0
    several: bool = False

    constants_title: ClassVar[str] = "Constants"
    shared_title: ClassVar[str] = "All alternatives"

    @property
    def title(self) -> str:
        return "Conditional logit"

    @cached_property
    def _sources(self) -> Array:
        """Each parameter's class, or -1 if it is shared, and its column."""
        found = [(-1, at) for at in self.shared]
        found += [(k, at) for k in self.others for at in self.by_case]
        found += [(k, at) for k in range(len(self.classes)) for at in self.by_alternative]
        return np.array(found, int).reshape(-1, 2).T

    column_of = property(lambda self: self._sources[1])

    @property
    def numbers(self) -> tuple[Array, Array, Array]:
        """The numbers of the three kinds of parameter, the last two with a row for each class."""
        size, ends = len(self.classes), (len(self.shared), len(self.others) * len(self.by_case))
        shared, by_case, own = np.split(np.arange(self._sources.shape[1]), np.cumsum(ends))
        return (
            shared,
            by_case.reshape(size - 1, len(self.by_case)),
            own.reshape(size, len(self.by_alternative)),
        )

    @property
    def compared_with(self) -> Any:
        return None

    def baselines(self, terms: Iterable[Any]) -> list[Any]:
        by_case = {self.columns[at] for at in self.by_case}
        return [self.classes[self.baseline] if term in by_case else None for term in terms]

    @property
    def outcomes(self) -> pd.Index:
        return pd.Index(self.headings(self.classes) if self.part else [ALL])

    def headings(self, labels: Sequence[Any]) -> list[str]:
        return [["chosen vs not chosen"], super().headings(labels), list(map(str, labels))][
            self.part
        ]

    def on(self, columns: Any) -> Self:
        wanted = set(np.arange(len(self.columns))[columns].tolist())
        for part, own in enumerate((self.shared, self.by_case, self.by_alternative)):
            if wanted <= set(own):
                return replace(self, part=part)
        raise MultinomialError(
            f"{listing(self.columns[at] for at in sorted(wanted))} are in different parts of the "
            "formula, so they make no single curve."
        )

    @property
    def places(self) -> Array:
        """The equations of one part, with -1 for the other parts' columns."""
        own = (self.shared, self.by_case, self.by_alternative)[self.part]
        numbers = np.atleast_2d(self.numbers[self.part])
        places = np.full((len(numbers), len(self.columns)), -1)
        places[:, list(own)] = numbers
        return places

    @property
    def keys(self) -> dict[str, Any]:
        return {
            "outcome": [ALL if k < 0 else self.classes[k] for k in self._sources[0]],
            "term": [self.columns[at] for at in self.column_of],
        }

    def linear_predictors(self, linear: Array) -> Array:
        return np.where(linear > REMOVED / 2, linear - self._origin(linear), -np.inf)

    def _origin(self, linear: Array) -> Array:
        """Return the baseline's linear predictor or, in a case without it, the first one's."""
        present = linear > REMOVED / 2
        origin = np.where(present[self.baseline], self.baseline, present.argmax(axis=0))
        return np.take_along_axis(linear, origin[None], 0)

    def _titles(self, labels: Sequence[Any]) -> list[str]:
        """Say whose each parameter is. A shared one gets ""."""
        return [
            "" if k < 0 else f"{labels[k]}" + f" vs {labels[self.baseline]}" * (at in self.by_case)
            for k, at in self._sources.T
        ]

    def blocks(self, labels: Sequence[Any]) -> list[tuple[str, Array]]:
        titles = np.array(self._titles(labels), object)
        return [
            (
                title or ("All alternatives" if self.named else "Within sets"),
                np.flatnonzero(titles == title),
            )
            for title in dict.fromkeys(titles)
        ]

    def cells(self, column: int, labels: Sequence[Any]) -> list[tuple[str, str | None, int]]:
        titles, (heading,) = self._titles(labels), self.headings(labels)
        numbers = np.flatnonzero(self.column_of == column).tolist()
        return [(heading, titles[at] or None, at) for at in numbers]

    def setting(self, labels: Sequence[Any]) -> tuple[str, str]:
        if self.by_case:
            return super().setting(labels)
        if self.named:
            return "Alternatives", listing(labels, 6)
        return "Size of sets", f"up to {len(labels)}"

    def counted(self, n_rows: int) -> list[Note]:
        units = "choices" if self.named else "sets"
        notes = [f"The observations are {units}, with {n_rows:,} rows in all."]
        notes += [
            "Some sets have several cases: the likelihood is the exact conditional one."
        ] * self.several
        return list(map(Note.everywhere, notes))

    def weights_of(self, row: Array) -> list[tuple[Any, int, float]]:
        keys = zip(self.keys["outcome"], self.column_of, row.tolist(), strict=True)
        found = [(outcome, at, weight) for outcome, at, weight in keys if weight]
        for at, total in zip(self.by_case, row[self.numbers[1]].sum(axis=0).tolist(), strict=True):
            found += [(self.classes[self.baseline], at, -total)] * (total != 0)
        return found

    def slopes_to_shrink(self) -> Array:
        (shared, by_case, own), identity = self.numbers, np.eye(len(self.column_of))
        root = linalg.cholesky(spread_of_classes(len(self.classes)))
        slopes = (
            each
            for at, each in zip(self.by_case, by_case.T, strict=True)
            if at != self.intercept_at
        )
        return np.vstack(
            [identity[shared], identity[own.ravel()], *(root @ identity[each] for each in slopes)]
        )
