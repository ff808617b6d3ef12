"""Which rows a fit used: recording that, and finding them again in the user's data."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from multinomial.data.arrays import exog_frame, outcome_of_arrays
from multinomial.data.assembly import columns_described
from multinomial.data.build import source_for
from multinomial.data.recipe import Chunk
from multinomial.data.sample import FITTED, Rows, Sample, Specification
from multinomial.data.sources.memory import LocalSource
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.compiler import Compiler
from multinomial.formula.digests import digest
from multinomial.formula.source import Source, tables
from multinomial.formula.tree import Call, names_in, parts_of, text_of
from multinomial.formula.values import (
    ColumnValues,
    Factor,
    Logical,
    Matrix,
    Value,
    as_factor,
    is_time,
    numbers,
    scattered,
)
from multinomial.numerics import Array


@dataclass(frozen=True)
class RecordOfRows:
    """The fitted rows' places among the data's `total`, and checksums of their values.

    `marks` has a bit for each row, or is None if all were fitted or the data were on Dask.
    `digests` has one checksum for each column, and under "" one for whole rows. Only a pickle
    has `values` and `index`, or the pickled recipe of a Dask frame that reads `files`.
    """

    total: int
    marks: Array | None
    digests: dict[str, str]
    values: ColumnValues | None = None
    index: pd.Index | None = None
    files: bytes | None = None

    @property
    def positions(self) -> Array | None:
        return None if self.marks is None else np.flatnonzero(np.unpackbits(self.marks))


def _rounded(value: Value) -> Any:
    """Drop a float's last 22 bits, which a round trip through text can change."""
    if isinstance(value, Factor) or is_time(value):
        return value
    x = (
        np.nan_to_num(value.values if isinstance(value, Matrix) else numbers(value), nan=np.pi)
        + 0.0
    )
    return ((x.view(np.uint64) + np.uint64(2**21)) >> np.uint64(22)).astype(float)


def _digests(sample: Sample) -> dict[str, str]:
    recipe = sample.recipe
    names = sorted({*sample.templates, *recipe.groups.columns})

    def of_chunk(chunk: Chunk) -> Array:
        columns = [_rounded(chunk.table.columns[name]) for name in names]
        parts = [*([each] for each in columns), columns]
        return np.array([digest(part, chunk.table.n_rows) for part in parts], np.uint64)

    found = sample.chunks(collapse=False).sum(of_chunk)
    return {name: f"{value:016x}" for name, value in zip([*names, ""], found.tolist(), strict=True)}


def snapshot(rows: Rows, with_values: bool) -> tuple[Specification, RecordOfRows]:
    """Return the specification to store, and the record of its rows."""
    record = rows.record
    if record is not None and not (with_values and rows.has_data):
        return rows.spec, record if with_values else replace(
            record, values=None, index=None, files=None
        )
    sample = rows()
    if with_values and not sample.is_local:
        source: Any = sample.source
        if source.origin == "pandas":
            sample = _collected(sample)
    sample = sample.on_fixed_rows()
    labels = {
        name: text for name, text in sample.variable_labels.items() if name in sample.templates
    }
    spec = replace(sample.specification(), data_columns=None, variable_labels=labels)
    if not sample.is_local:
        files = (
            cloudpickle.dumps(source.frame) if with_values and source.origin == "files" else None
        )
        return spec, RecordOfRows(spec.dropped.total, None, _digests(sample), files=files)
    total, places = sample.source.origin or (len(sample.source.frame), None)
    if sample.rows is not None:
        places = sample.rows if places is None else places[sample.rows]
    marks = None if places is None else np.packbits(np.bincount(places, None, total) > 0)
    record = RecordOfRows(total, marks, _digests(sample))
    if not with_values:
        return spec, record
    table = sample.table("pickle")
    # Clusters and strata are kept as numbers, without their labels.
    groups = {
        name: Factor(as_factor(table.columns[name]).codes, ())
        for name in spec.recipe.groups.label_columns
    }
    return spec, replace(
        record, values=replace(table, columns=table.columns | groups), index=sample.index
    )


def _collected(sample: Sample) -> Sample:
    """Bring into memory a Dask frame that was made from a pandas one."""
    lazy: Any = sample.source
    frame = lazy.frame.compute()
    source, table = LocalSource(frame), lazy.reader(sample.recipe.columns)(frame)
    for name, value in table.columns.items():
        source.keep_as(name, value)
    return Sample.of(sample, source, sample.recipe.selection.apply(table)[0])


def reopened(
    spec: Specification, record: RecordOfRows, data: Any, names: Mapping[str, Any]
) -> Rows:
    """Return the rows of a stored fit: from `data`, or else from what was stored with it."""

    def from_record() -> Sample:
        if record.files is not None:
            return _found_in(pickle.loads(record.files), spec, record, names)
        if record.values is None:
            raise MultinomialError(
                "This needs the fitted rows, which a stored fit doesn't hold. Pass data= to "
                'mn.load, or use fit.with_data(data). Wald tests, such as anova(test="wald"), '
                "need no rows."
            )
        source = LocalSource.of_values(record.values, record.index, [*spec.outside, FITTED])
        source.origin, source.copies = (record.total, record.positions), spec.copies
        return Sample.of(spec, source, None)

    if data is None:
        return Rows(spec, from_record, record)
    return Rows(spec, lambda: _found_in(data, spec, record, names), record, has_data=True)


def _other_rows(reason: str) -> MultinomialError:
    return MultinomialError(f"These are not the data of the fit: {reason}. Pass the same data.")


def _found_in(
    data: Any, spec: Specification, record: RecordOfRows, names: Mapping[str, Any]
) -> Sample:
    if spec.from_arrays and isinstance(data, tuple) and len(data) == 2:
        frame = exog_frame(data[1], spec.design.names)
        data, names = frame, {**outcome_of_arrays(data[0], frame)[1], **names}
    source, rows = (
        source_for(data, spec.imputations if not isinstance(data, list | tuple) else None),
        record.positions,
    )
    if rows is not None and source.origin == "pandas":
        source = LocalSource(source.frame.compute())
    if source.copies != spec.copies:
        raise _other_rows(
            f"it had {spec.copies} imputed copies, not {source.copies}"
            if spec.copies > 1
            else "they are imputed"
        )
    if source.in_memory and len(source.frame) != record.total:
        if len(source.frame) != spec.dropped.kept * spec.copies:
            raise _other_rows(f"they have {len(source.frame):,} rows, not {record.total:,}")
        rows = None  # the fitted rows alone
    if FITTED in spec.recipe.columns:
        if not source.in_memory:
            raise MultinomialError("This fit left out rows of a frame in memory: pass that frame.")
        marks = (
            np.ones(len(source.frame)) if rows is None else np.bincount(rows, None, record.total)
        )
        source.keep_as(FITTED, Logical(marks * 1.0))
    for name in (name for name in spec.recipe.columns if name != FITTED):
        if name in spec.outside:
            _restore_outside(source, name, spec, record, rows, names)
        elif name not in source.places:
            raise _other_rows(f"they have no column {name!r}")
        elif name in spec.templates:
            source.read_as(name, spec.templates[name])
    if source.in_memory and rows is None:
        rows = spec.recipe.selection.apply(
            tables(source, spec.recipe.selection.columns).sum(lambda t: t)
        )[0]
    described = columns_described(source, spec.recipe)
    labels = described["variable_labels"] | spec.variable_labels
    sample = Sample.of(
        replace(spec, data_columns=tuple(source.places), variable_labels=labels), source, rows
    )
    found = _digests(sample)
    if differing := [name for name, value in record.digests.items() if found[name] != value]:
        columns = [spec.outside.get(name, name) for name in differing if name]
        raise _other_rows(
            f"the values of {quoted(columns)} differ"
            if columns
            else "their rows are paired differently"
        )
    return sample


def _restore_outside(
    source: Source,
    name: str,
    spec: Specification,
    record: RecordOfRows,
    rows: Array | None,
    names: Mapping[str, Any],
) -> None:
    """Restore a column that came from beside the data, or that stands for clusters or strata."""
    given_as, is_group = spec.outside[name], name in spec.recipe.groups.label_columns
    if record.values is not None:
        value = record.values.columns[name]
        source.keep_as(name, value if rows is None else scattered(value, rows, record.total))
    elif is_group and (given_as in source.places or given_as in names):
        source.adopt_groups(name, given_as if given_as in source.places else names[given_as])
    elif given_as in source.places or given_as in names:
        source.adopt(
            name, source.series(given_as) if given_as in source.places else names[given_as]
        )
    else:
        # A function of all the rows, or a pick such as X[, -1], is worked out again.
        parts = (
            part
            for each in (spec.formula.response, *spec.formula.expressions.values())
            for part in parts_of(each)
        )
        call = next(
            (part for part in parts if isinstance(part, Call) and text_of(part) == name), None
        )
        if call is None or names.keys().isdisjoint(names_in(call, functions=True)):
            raise MultinomialError(
                f"{given_as} came from beside the data. Add it as a column of that name, or pass "
                "it, or the function that made it, in functions=."
            )
        Compiler(source, names).variable(call)
