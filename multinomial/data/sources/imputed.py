"""Imputed copies of the data, stacked so that one design serves them all."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Sample, Specification
from multinomial.data.sources.memory import LocalSource
from multinomial.errors import MultinomialError, counted, quoted, unknown
from multinomial.formula.frames import as_frame, column_labels, is_dask, only_place
from multinomial.formula.labels import label_key
from multinomial.formula.tree import Name
from multinomial.formula.values import Value, as_factor, length, take
from multinomial.numerics import Array

# The columns that number the copies in a long frame from mice, Stata, SPSS and SAS, in any case,
# and with the X that R puts before an underscore. Without its mark, "imp" may be anything else.
_COPY_COLUMN = re.compile(r"x?(\.imp|_mi_m|_mj|_?imputation_|_mult_)", re.IGNORECASE)
_PLAIN_COPY_COLUMN = re.compile(r"(?i)x?_?(imp(utations?|licate)?|mi_m)[_. ]?(no?|num(ber)?|id)?")
_ROW_COLUMNS = (".id", "_mi_id", "_mi")


class ImputedSource(LocalSource):
    """Copies with the same rows, one after another.

    `places_given` has each row's place in the long frame that it came from, if it did.
    """

    def __init__(
        self, frames: Sequence[pd.DataFrame], places_given: Array | None = None, n_given: int = 0
    ) -> None:
        super().__init__(_stacked(frames))
        self.copies, self._places_given, self._n_given = len(frames), places_given, n_given

    def _keep(self, name: str, given: Any, value: Value) -> None:
        """Also take a value for each row of one copy, or of the long frame."""
        size = len(self.frame) // self.copies
        if (
            self._places_given is not None
            and length(value) == self._n_given
            and not isinstance(given, str)
        ):
            value, given = take(value, self._places_given), None
        elif length(value) == size:
            self.imputation(0)._keep(name, given, value)  # checks the index
            value, given = take(value, np.tile(np.arange(size), self.copies)), None
        super()._keep(name, given, value)


def is_imputed(data: Any, imputations: Any) -> bool:
    frames = (
        isinstance(data, list | tuple) and data and all(hasattr(each, "columns") for each in data)
    )
    return bool(frames) or (imputations is not None and imputations is not False)


def imputed_source(data: Any, imputations: Any) -> ImputedSource:
    listed = isinstance(data, list | tuple)
    if any(map(is_dask, data if listed else [data])):
        raise MultinomialError("Imputed data must be in memory, not Dask frames.")
    if listed and imputations:
        raise MultinomialError(
            "imputations names a column of one long frame. With a list, leave it out."
        )
    frames, places = (
        ([as_frame(each) for each in data], None)
        if listed
        else _copies_of(as_frame(data), imputations)
    )
    if len(frames) < 2:
        raise MultinomialError(f"Pooling needs two imputations or more, not {len(frames)}.")
    for number, frame in enumerate(frames[1:], start=2):
        if set(frame.columns) != set(frames[0].columns):
            odd = set(frame.columns) ^ set(frames[0].columns)
            raise MultinomialError(
                f"Imputations 1 and {number} differ in their columns: "
                f"{quoted(sorted(map(str, odd)))}."
            )
        if len(frame) != len(frames[0]):
            raise MultinomialError(
                f"Imputation {number} has {counted(len(frame), 'row')}, and the first has "
                f"{len(frames[0]):,}. Each must be a whole copy of the data."
            )
    return ImputedSource(_in_one_order(frames), places, 0 if listed else len(as_frame(data)))


def _in_one_order(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Match the copies' rows by their index, unless the copies have indexes of their own."""
    first, ordered = frames[0].index, []
    for number, frame in enumerate(frames, start=1):
        shared = frame.index.isin(first)
        if frame.index.equals(first) or not shared.any():
            ordered.append(frame.set_axis(first))
        elif shared.all() and first.is_unique and frame.index.is_unique:
            ordered.append(frame.loc[first])
        else:
            raise MultinomialError(
                f"Imputations 1 and {number} have different rows, by their index."
            )
    return ordered


def _copies_of(long: pd.DataFrame, column: Any) -> tuple[list[pd.DataFrame], Array]:
    """Split a long frame, leaving out copy 0 if it is the incomplete original."""
    names = column_labels(long := _with_copy_column(long))
    if str(column) not in names:
        raise unknown("column for imputations", column, names)
    numbers_given = long.iloc[:, only_place(names, str(column))]
    if numbers_given.isna().any():
        raise MultinomialError(
            f"Column {column!r}, which numbers the imputations, has missing values."
        )
    labels = np.array([label_key(each).lower() for each in numbers_given.tolist()])
    original = np.isin(labels, ["0", "original data"])
    if (labels == "0").any() and _is_completed(long, labels):
        original[:] = False
    rows = [np.flatnonzero(labels == label) for label in pd.unique(labels[~original])]
    identifier = next((name for name in _ROW_COLUMNS if name in long), None)
    if identifier is not None:
        long = long.set_index(identifier).rename_axis(None)
        if identifier == "_mi_id" and rows:
            # In Stata's mlong style, the copies hold only the rows that were incomplete.
            complete = np.flatnonzero(original & ~long.index.isin(long.index[~original]))
            rows = [np.concatenate([complete, each]) for each in rows]
        rows = [each[np.argsort(long.index[each], kind="stable")] for each in rows]
        for number, each in enumerate(rows, start=1):
            if len(each) == len(rows[0]) and not long.index[each].equals(long.index[rows[0]]):
                raise MultinomialError(
                    f"Imputations 1 and {number} have different rows, by {identifier}."
                )
    _check_whole_copies(original, rows)
    kept = long.drop(columns=[numbers_given.name, "_mi_miss"], errors="ignore")
    frames = [
        kept.iloc[each] if identifier else kept.iloc[each].reset_index(drop=True) for each in rows
    ]
    return frames, np.concatenate([np.empty(0, int), *rows])


def _is_completed(long: pd.DataFrame, labels: Array) -> bool:
    """Say whether copy 0 is one of the imputations: as large as the next, and no emptier."""
    first, others = labels == "0", labels[labels != "0"]
    if not len(others) or first.sum() != (second := labels == others[0]).sum():
        return False
    gaps = [
        (part.isna() | part.isin([""])).sum().to_numpy() for part in (long[first], long[second])
    ]
    return bool((gaps[0] <= gaps[1]).all())


def _check_whole_copies(original: Array, rows: list[Array]) -> None:
    if rows and original.any() and original.sum() != len(rows[0]):
        raise MultinomialError(
            f"Imputation 1 has {counted(len(rows[0]), 'row')}, and the original data, copy 0, "
            f"have {original.sum():,}. Each must be a whole copy."
        )


def _stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    stacked = pd.concat(frames)
    stacked.attrs = frames[0].attrs
    for name, dtype in frames[0].dtypes.items():
        lost = isinstance(dtype, pd.CategoricalDtype) and stacked[name].dtype != "category"
        if lost:  # the copies list different categories
            longest = max(
                (frame[name].astype("category").cat.categories for frame in frames), key=len
            )
            levels = dict.fromkeys([*longest, *stacked[name].dropna().unique()])
            stacked[name] = pd.Categorical(stacked[name], list(levels))
    return stacked


def _with_copy_column(frame: Any) -> Any:
    """Make a column of any level of the index that is named as the copies' numbers are."""
    for name in () if is_dask(frame) else filter(None, frame.index.names):
        named = _COPY_COLUMN.fullmatch(str(name)) or _PLAIN_COPY_COLUMN.fullmatch(str(name))
        frame = frame.reset_index(name) if named and name not in frame else frame
    return frame


def _repeats_its_rows(frame: pd.DataFrame, numbers: pd.Series) -> bool:
    """Say whether `numbers` cut a frame into parts that have the same people, by some column."""
    parts = list(frame.groupby(numbers.to_numpy()).indices.values())
    sizes = [len(part) for part in parts]
    for _, column in frame.items() if 2 <= len(parts) <= max(sizes, default=0) else ():
        codes, values = pd.factorize(column.astype(str), use_na_sentinel=False)
        # A few values are alike in any parts, unless their order is compared too.
        own = [np.sort(codes[part]) if len(values) > 10 else codes[part] for part in parts]
        if np.ptp(own[0]) and all(np.array_equal(each, own[0]) for each in own):
            return True
        # An identifier occurs once in a part, and in most parts, whatever rows were dropped.
        once = sum(len(set(each)) for each in own) > 0.95 * len(frame)
        if once and 10 < len(values) < min(1.5 * max(sizes), len(frame) / 1.5):
            return True
    return False


def _copy_columns(frame: Any, modelled: Collection[str]) -> Iterator[str]:
    """Yield the columns that seem to number imputed copies. `modelled` are those in the formula."""
    for name, places in column_labels(frame).items():
        marked = bool(_COPY_COLUMN.fullmatch(name))
        if (marked or _PLAIN_COPY_COLUMN.fullmatch(name)) and not is_dask(frame):
            numbers = frame.iloc[:, places[0]]
            marked &= not numbers.isin([0, 1]).all()  # it may only flag the imputed rows
            marked = marked or (name not in modelled and _repeats_its_rows(frame, numbers))
        if marked:
            yield name


def copy_column(frame: pd.DataFrame, modelled: Collection[str] = (), named: Any = None) -> Any:
    """Return the column that numbers several copies in a frame, or None."""
    places = column_labels(frame := _with_copy_column(frame))
    found = [str(named)] if named is not None and str(named) in places else []
    found += _copy_columns(frame, modelled)
    return next((name for name in found if frame.iloc[:, places[name][0]].nunique() > 1), None)


def _numbers_in(name: str, chunk: Chunk) -> set[Any]:
    factor = as_factor(chunk.table.columns[name])
    return {factor.levels[code] for code in np.unique(factor.codes) if code >= 0}


def check_not_stacked(sample: Sample) -> None:
    """Refuse imputations that would be fitted as one large sample, or be passed over."""
    if sample.copies > 1:
        return
    places, frame = sample.source.places, _with_copy_column(sample.source.frame)
    rows = slice(None) if sample.rows is None else sample.rows
    # The names that `.` stands for are quoted ones.
    dotted = {v.name for v in sample.formula.variables.values() if isinstance(v, Name) and v.quoted}
    for name in _copy_columns(frame, sample.templates.keys() - dotted):
        if sample.is_local:
            found = set(frame[name].iloc[rows].dropna())
        else:
            found = sample.chunks(False, (name,)).sum(partial(_numbers_in, name), set.union)
        if len(found) > 1:
            raise MultinomialError(
                f'Column {name!r} numbers imputed copies of the data. Pass imputations="{name}" to '
                "pool them, or imputations=False if they are separate rows."
            )
    for name, mark in product(sample.dropped.by_variable and sample.templates, ("_", "X_")):
        if {f"{mark}1_{name}", f"{mark}2_{name}"} <= places.keys():
            raise MultinomialError(
                f"The imputations of {name!r} are in the columns {mark}1_{name}, {mark}2_{name} "
                'and so on, Stata\'s wide style. Run "mi convert flong" there and pass '
                'imputations="_mi_m", or pass imputations=False for the complete cases alone.'
            )


def copies_in(data: Any, spec: Specification) -> list[Any]:
    """Split test data into their imputed copies, if they have any."""
    if is_imputed(data, None):
        column = None
    elif data is None or is_dask(data) or spec.from_arrays or spec.imputations is False:
        return [data]
    elif (column := copy_column(as_frame(data), spec.templates, spec.imputations)) is None:
        return [as_frame(data)]
    source = imputed_source(data, column)
    return [source.imputation(number).frame for number in range(source.copies)]
