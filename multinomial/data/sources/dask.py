"""Dask frames. Workers read their own partitions, and send back only sums."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import cloudpickle
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed

from multinomial import progress
from multinomial.errors import MultinomialError
from multinomial.formula.digests import MODULUS, data_changed, digest
from multinomial.formula.frames import column_labels, only_place
from multinomial.formula.labels import distinct_labels, in_r_order, label_key
from multinomial.formula.reading import common_template, read_column, read_identifiers, read_like
from multinomial.formula.values import ColumnValues, Factor, Value, is_missing, take
from multinomial.numerics.blocks import Blocks, LocalBlocks, add
from multinomial.numerics.threads import one_blas_thread

T = TypeVar("T")
R = TypeVar("R")
_FAN_IN, _ONE_PARTITION_IN = 8, 32


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except MultinomialError:
        raise
    except Exception as error:  # from the user's files, their graph or their cluster
        raise MultinomialError(
            f"Dask could not read the data. {type(error).__name__}: {str(error).strip()[:2000]}"
        ) from error


def _sum_partition(job: bytes, partition: pd.DataFrame) -> tuple[list[int], Any] | None:
    """Return a partition's digests, and its sum or None if it has no rows to fit."""
    if not len(partition):
        return None
    read, watched, split, function, combine = cloudpickle.loads(job)
    table = read(partition)
    digests = [digest(map(table.columns.get, names), table.n_rows) for names in watched]
    blocks, total = split(table), None
    # Dask's own threads fill the cores, so blocks and BLAS each take one.
    with one_blas_thread():
        for item in blocks.items:
            result = function(blocks.make(item))
            total = result if total is None else combine(total, result)
    return digests, total


def _combine_parts(job: bytes, *parts: Any) -> tuple[list[int], Any] | None:
    combine, total = cloudpickle.loads(job)[-1], None
    if not (filled := [part for part in parts if part is not None]):
        return None
    for _, part in filled:
        if part is not None:
            # `combine` may write into its left side, and a task can run twice.
            total = deepcopy(part) if total is None else combine(total, part)
    return [sum(each) % MODULUS for each in zip(*(own for own, _ in filled), strict=True)], total


@dataclass(frozen=True)
class DaskBlocks(Blocks[T]):
    """Blocks that are made again from their partitions for every sum.

    `digests` remembers what each set of columns held, and `names` is the set that is read.
    """

    partitions: list[Any]
    read: Callable[[pd.DataFrame], Any]
    split: Callable[[Any], LocalBlocks[T]]
    names: tuple[str, ...] = ()
    digests: dict[tuple[str, ...], int] = field(default_factory=dict)

    def map(self, function: Callable[[T], R]) -> "DaskBlocks[R]":
        split: Any = self.split
        mapped: Any = replace(self, split=lambda table: split(table).map(function))
        return mapped

    def _watched(self) -> list[tuple[str, ...]]:
        """List the sets of columns to check: this one and, if it is new, those within it."""
        if not self.names or self.names in self.digests:
            return [self.names] * bool(self.names)
        return [self.names, *(known for known in self.digests if set(known) < set(self.names))]

    def few(self) -> "DaskBlocks[T] | None":
        step = min(len(self.partitions) // 2, _ONE_PARTITION_IN)
        chosen = self.partitions[step // 2 :: step] if step >= 4 else []
        return replace(self, partitions=chosen, digests={}) if chosen else None

    def cache(self) -> "DaskBlocks[T]":
        return self  # the data may not fit in the workers' memory

    def sum(self, function: Callable[[T], R], combine: Callable[[R, R], R] = add) -> R:
        watched = self._watched()
        work = (self.read, watched, self.split, function, combine)
        job = delayed(cloudpickle.dumps(work), traverse=False)
        parts = [delayed(_sum_partition)(job, partition) for partition in self.partitions]
        while len(parts) > 1:
            groups = [parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN)]
            parts = [delayed(_combine_parts)(job, *group) for group in groups]
        with _reading():
            digests, total = compute(parts[0])[0] or ([0] * len(watched), None)
        progress.advance()
        for names, found in zip(watched, digests, strict=True):
            if self.digests.setdefault(names, found) != found:
                raise data_changed()
        if total is None:
            raise MultinomialError("The data have no rows.")
        return total


def _read_groups(keys: pd.Index, name: str, column: pd.Series) -> Factor:
    own = read_identifiers(column, name)
    return own.recoded(keys.get_indexer([label_key(level) for level in own.levels]), ())


def _as_given(frame: Any) -> Any:
    """Undo `dd.from_pandas`' conversion of object columns, such as Decimals, to text."""
    from dask.dataframe.dask_expr import new_collection

    expression, setting = frame.expr, "pyarrow_strings_enabled"
    for step in frame.expr.walk():
        if type(step).__name__ == "FromPandas" and step.operand(setting):
            expression = expression.substitute(step, step.substitute_parameters({setting: False}))
    return new_collection(expression)


class DaskSource:
    """A Dask frame, with each column's type and levels taken from all its partitions."""

    in_memory = False
    copies = 1

    def __init__(self, frame: Any) -> None:
        if not hasattr(frame, "columns") or not hasattr(frame, "to_delayed"):
            raise MultinomialError(f"The data must be a data frame, not {type(frame).__name__}.")
        self.frame = _as_given(frame)
        self._digests: dict[tuple[str, ...], int] = {}
        self.places = column_labels(frame)
        self._templates: dict[str, Value] = {}
        self._readers: dict[str, tuple[Any, Callable[[pd.Series], Value]]] = {}

    def _label(self, name: str) -> Any:
        return self.frame.columns[only_place(self.places, name)]

    def _partitions(self, labels: Iterable[Any]) -> list[Any]:
        columns = self.frame.columns
        with _reading():
            try:
                # In any other order than the frame's, each partition would be copied.
                return self.frame[list(columns[columns.isin(list(labels))])].to_delayed()
            except (KeyError, ValueError):
                # Dask's optimiser fails to push a choice of columns through categorize().
                return self.frame.to_delayed()

    def _series(self, label: Any) -> DaskBlocks[pd.Series]:
        def read(part: pd.DataFrame) -> ColumnValues:
            return ColumnValues({"": part[label]}, len(part))

        return DaskBlocks(self._partitions([label]), read, lambda t: LocalBlocks([t.columns[""]]))

    def series(self, name: str) -> Any:
        return self.frame[self._label(name)]

    def imputation(self, number: int) -> Self:
        return self

    def forked(self) -> Self:
        fork = copy(self)
        fork._templates, fork._readers = dict(self._templates), dict(self._readers)
        return fork

    def check_unchanged(self) -> None:
        """Do nothing: every pass over the partitions checks what it reads."""

    def template(self, name: str) -> Value:
        if name not in self._templates:
            self.read_as(name, self._find_template(name, self._label(name)))
        return self._templates[name]

    def read_as(self, name: str, template: Value) -> None:
        self._templates[name] = template
        self._readers[name] = self._label(name), partial(read_like, template=template, name=name)

    @cached_property
    def origin(self) -> str:
        """Say whether the frame comes from "pandas", from "files" alone, or from elsewhere."""
        steps = list(self.frame.expr.walk())
        starts = {type(step).__name__ for step in steps if not step.dependencies()}
        if starts == {"FromPandas"}:
            return "pandas"
        # Any other step, even a filter, could hold identifiers or other data.
        plain = all(
            type(step).__name__ == "Projection"
            or (type(step).__name__.startswith("ReadParquet") and step.operand("filters") is None)
            for step in steps
        )
        return "files" if plain else "elsewhere"

    def _in_order_of_appearance(self, label: Any) -> bool:
        """Say whether categories come from Parquet, which keeps only the order of pandas' text."""
        dtype = self.frame.dtypes[label]
        if not isinstance(dtype, pd.CategoricalDtype) or dtype.ordered:
            return False
        for step in self.frame.expr.walk():
            schema: Any = (
                getattr(step, "_dataset_info", {}).get("schema")
                if not step.dependencies()
                else None
            )
            if (
                schema is not None
                and label in schema.names
                and step._meta.dtypes.get(label) == "category"
            ):
                kept = "string" in str(getattr(schema.field(label).type, "value_type", ""))
                return not (kept and schema.pandas_metadata)
        return False

    def _find_template(self, name: str, label: Any) -> Value:
        dtype = self.frame.dtypes[label]
        if dtype.kind in "biuf":
            return read_column(pd.Series([], dtype=dtype), name)

        def found(column: pd.Series) -> list[Value]:
            value = read_column(column, name)
            return [] if is_missing(value).all() else [take(value, np.empty(0, int))]

        def merge(left: list[Value], right: list[Value]) -> list[Value]:
            return [common_template(left[0], right[0], name)] if left and right else left + right

        template = next(iter(self._series(label).sum(found, merge)), np.empty(0))
        if (
            isinstance(template, Factor)
            and template.declared
            and self._in_order_of_appearance(label)
        ):
            text = all(isinstance(level, str) for level in template.levels)
            template = Factor(template.codes, tuple(in_r_order(template.levels)), not text)
        # Past these steps, there is no telling whether Dask made the text out of numbers.
        steps = {type(step).__name__ for step in self.frame.expr.walk()}
        doubtful = steps & {"FromGraph", "ArrowStringConversion"} and dtype == "string"
        labels = template.levels if doubtful and isinstance(template, Factor) else ()
        if len(labels) > 1 and all(re.fullmatch(r"-?(0|[1-9]\d{0,14})", own) for own in labels):
            raise MultinomialError(
                f"Column {name!r} is text in this Dask frame, but all its labels are numbers, and "
                "Dask turns a column of objects into text. Give it a numeric type, or make it a "
                "category."
            )
        return template

    def adopt(self, name: str, value: Any) -> None:
        raise MultinomialError(
            f"With a Dask frame, {name.strip('()')} must be the name of one of its columns."
        )

    keep_as = adopt

    def adopt_groups(self, name: str, groups: Any) -> None:
        if not isinstance(groups, str):
            self.adopt(name, groups)
        label = self._label(groups)
        found = self._series(label).sum(
            lambda column: set(read_identifiers(column, name).levels), lambda a, b: a | b
        )
        labels = distinct_labels(found)
        keys = sorted(labels, key=labels.get if self.frame.dtypes[label].kind in "iuf" else None)  # type: ignore[arg-type]
        declared = isinstance(self.frame.dtypes[label], pd.CategoricalDtype)
        self._templates[name] = Factor(np.empty(0, int), tuple(map(labels.get, keys)), declared)
        self._readers[name] = label, partial(_read_groups, pd.Index(keys), name)

    def reader(self, names: Iterable[str]) -> Callable[[pd.DataFrame], ColumnValues]:
        """Return the function that reads some columns from a partition."""
        readers = {}
        for name in names:
            self.template(name)
            readers[name] = self._readers[name]
        return lambda part: ColumnValues(
            {name: read(part[label]) for name, (label, read) in readers.items()}, len(part)
        )

    def split(
        self, names: Iterable[str], into: Callable[[ColumnValues], LocalBlocks[T]]
    ) -> DaskBlocks[T]:
        names = list(names)
        read = self.reader(names)
        partitions = self._partitions(self._readers[name][0] for name in names)
        return DaskBlocks(partitions, read, into, tuple(sorted(set(names))), self._digests)
