"""Recording which rows a fit used."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from scipy import sparse

from multinomial.data.recipe import Chunk
from multinomial.data.sample import Rows, Sample, Specification
from multinomial.data.selection import Selection
from multinomial.data.sources.memory import LocalSource
from multinomial.data.survey import CASE
from multinomial.errors import MultinomialError, warn
from multinomial.formula.digests import digest, row_hashes
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import Column, Constant, DataSummaries, Node
from multinomial.formula.operators import is_in
from multinomial.formula.source import Source
from multinomial.formula.values import (
    LONG,
    ColumnValues,
    Factor,
    Matrix,
    Value,
    as_factor,
    is_long,
    is_time,
    marked,
    numbers,
)
from multinomial.numerics import Array

# A column with more labels than this may be an identifier.
FEW_LABELS = 20


@dataclass(frozen=True)
class RecordOfRows:
    """The fitted rows' places among the data's `total`, and checksums of their values.

    `marks` has a bit for each row, or is None if all were fitted or the data were on Dask.
    `digests` has one checksum for each column, and under "" one for whole rows. It is empty if
    the data could not be read. Only a pickle has `values` and `index`, or the pickled recipe of
    a Dask frame that reads `files`.
    """

    total: int
    marks: Array | None
    digests: dict[str, str]
    values: ColumnValues | None = None
    index: pd.Index | None = None
    files: bytes | None = None
    # A bit for each row, set for the subpopulation that a survey's transforms learn from.
    domain: Array | None = None
    # Whether a Dask fit's subset may name people, so that it must not be written.
    private_subset: bool = False
    # The numbers of the clusters and strata that hold fitted rows, where some labels have none.
    group_numbers: dict[str, Array] = field(default_factory=dict)
    # Why the fit has no rows at all, if that is so.
    withheld: str = ""

    @property
    def positions(self) -> Array | None:
        return None if self.marks is None else np.flatnonzero(np.unpackbits(self.marks))

    def stacked(self, copies: int) -> "RecordOfRows":
        """Return the fitted rows' places in several copies of the data, one after another."""
        marks, domain = (
            None
            if bits is None
            else np.packbits(np.tile(np.unpackbits(bits)[: self.total], copies))
            for bits in (self.marks, self.domain)
        )
        return RecordOfRows(self.total * copies, marks, {}, domain=domain)

    def of_one(self, copies: int) -> "RecordOfRows":
        """Return the fitted rows' places in one of the copies that are stacked here."""
        total = self.total // copies
        marks, domain = (
            None if bits is None else np.packbits(np.unpackbits(bits, count=total))
            for bits in (self.marks, self.domain)
        )
        return RecordOfRows(total, marks, {}, domain=domain)


def snapshot(rows: Rows, with_values: bool) -> tuple[Specification, RecordOfRows]:
    """Return the specification to store, and the record of its rows."""
    record = rows.record
    if record is not None and not with_values:
        return rows.spec, replace(record, values=None, index=None, files=None)
    if record is not None and not rows.has_data:
        return rows.spec, record
    try:
        sample = rows()
        if with_values and sample.source.origin == "pandas":
            sample = _collected(sample)
        record = (_record_in_memory if sample.is_local else _record_on_dask)(sample, with_values)
        return _to_store(sample.on_fixed_rows()), record
    except MultinomialError as error:
        if record is not None:
            return rows.spec, record
        warn(f"The fit is stored without a record of its rows, so it can't take data=. {error}")
        selection = replace(rows.spec.recipe.selection, required={}, subset=None)
        spec = with_selection(_to_store(rows.spec), selection)
        return spec, RecordOfRows(spec.dropped.total, None, {})


def with_selection(spec: Specification, selection: Selection) -> Specification:
    return replace(spec, recipe=replace(spec.recipe, selection=selection))


def _to_store(spec: Specification) -> Specification:
    """Forget the columns that the model doesn't read."""
    labels = {name: text for name, text in spec.variable_labels.items() if name in spec.templates}
    return replace(spec.specification(), data_columns=None, variable_labels=labels)


def _record_on_dask(sample: Sample, with_values: bool) -> RecordOfRows:
    source, subset = sample.source, sample.recipe.selection.subset
    return RecordOfRows(
        sample.dropped.total,
        None,
        checksums(sample),
        files=cloudpickle.dumps(source.frame) if with_values and source.origin == "files" else None,
        private_subset=subset is not None and _has_many_labels(subset, source),
    )


def _has_many_labels(node: Node, source: Source) -> bool:
    """Say whether a condition reads a text column with many labels, or lists many values."""
    if isinstance(node, Column):
        return len(getattr(source.template(node.name), "levels", ())) > FEW_LABELS
    if isinstance(node, Constant):
        return False
    lists_many = node.function is is_in and len(node.state[0]) > FEW_LABELS
    return lists_many or any(_has_many_labels(operand, source) for operand in node.operands)


def _record_in_memory(sample: Sample, with_values: bool) -> RecordOfRows:
    source = sample.source
    whole = source.origin or RecordOfRows(len(source.frame), None, {}, domain=_domain(sample))
    places = whole.positions
    if sample.rows is not None:
        places = sample.rows if places is None else places[sample.rows]
    marks = None if places is None else np.packbits(marked(places, whole.total).values == 1)
    sample = sample.on_fixed_rows()
    table = sample.table("pickle")
    # Clusters and strata are kept as numbers, without their labels.
    groups = {
        name: Factor(as_factor(table.columns[name]).codes, ())
        for name in sample.recipe.groups.label_columns
    }
    if CASE in groups:  # but a case's label names its predictions, as the index does a row's
        cases = as_factor(table.columns[CASE])
        fitted = np.bincount(cases.codes, minlength=len(cases.levels)) > 0
        groups[CASE] = replace(
            cases,
            levels=tuple(
                each if kept else None for each, kept in zip(cases.levels, fitted, strict=True)
            ),
        )
    used = {name: np.unique(factor.codes) for name, factor in groups.items()}
    record = RecordOfRows(
        whole.total,
        marks,
        checksums(sample),
        domain=whole.domain,
        group_numbers={name: own for name, own in used.items() if own[-1] >= len(own)},
    )
    if not with_values or sample.dropped.kept_by_copy:  # such copies can't be cut apart again
        return record
    return replace(
        record, values=replace(table, columns=table.columns | groups), index=sample.index
    )


def _domain(sample: Sample) -> Array | None:
    """Mark a survey's subpopulation, which may have rows that were not fitted."""
    if not sample.recipe.groups.survey or sample.rows is None:
        return None
    node = sample.domain
    if node is None:
        return np.packbits(np.ones(len(sample.source.frame), bool))
    inside = DataSummaries(sample.source).summarise(node, numbers)
    return np.packbits(inside == 1)


def _collected(sample: Sample) -> Sample:
    """Bring into memory a Dask frame that was made from a pandas one."""
    lazy: Any = sample.source
    frame = lazy.frame.compute()
    source, table = LocalSource(frame), lazy.reader(sample.recipe.columns)(frame)
    for name, value in table.columns.items():
        source.keep_as(name, value)
    if CASE in table.columns:  # partitions have only the cases' codes
        source.keep_as(CASE, replace(lazy.template(CASE), codes=table.columns[CASE].codes))
    rows = sample.recipe.selection.apply(table)[0]
    return replace(sample, source=source, rows=rows)


# The largest prime below 2^53. Remainders by it are exact as floats.
_PRIME = LONG - 111


def _rounded(value: Value) -> Any:
    """Drop the last 22 bits of a fraction, which a round trip through text can change."""
    if is_time(value):
        return value
    given: Any = value.values if isinstance(value, Matrix) else numbers(value)
    if sparse.issparse(given):
        return row_hashes(_rounded(given.data), given.indices, given.indptr)
    x = np.nan_to_num(given, nan=np.pi) + 0.0
    bits = np.uint64(22)
    rounded = ((x.view(np.uint64) + np.uint64(2**21)) >> bits << bits).view(float)
    long = np.abs(x) >= LONG
    rounded = np.where((x % 1 == 0) & ~long, x, rounded)
    if isinstance(value, np.ndarray) and is_long(value):
        long &= np.isfinite(given)
        rounded[long] = value[long] % _PRIME
    return rounded


def _label_hashes(factor: Factor) -> Array:
    """Return a number for each level, and last one for a missing value."""
    texts = (label_text(level).encode(errors="backslashreplace") for level in factor.levels)
    return np.array([*map(zlib.crc32, texts), -1], float)


def checksums(sample: Sample) -> dict[str, str]:
    """Return one checksum for each column, and under "" one for whole rows."""
    groups = sample.recipe.groups
    names = sorted({*sample.templates, *groups.columns})
    # Text goes by its labels, whatever other levels there are. Clusters go by their numbers.
    hashes = {
        name: _label_hashes(template)
        for name in sample.templates
        if isinstance(template := sample.source.template(name), Factor)
    }

    def hashed(name: str, value: Value) -> Any:
        if not isinstance(value, Factor):
            return _rounded(value)
        return hashes[name][value.codes] if name in hashes else value

    def of_chunk(chunk: Chunk) -> Array:
        columns = [hashed(name, chunk.table.columns[name]) for name in names]
        parts = [*([each] for each in columns), columns]
        return np.array([digest(part, chunk.table.n_rows) for part in parts], np.uint64)

    found = sample.chunks(collapse=False).sum(of_chunk)
    return {name: f"{value:016x}" for name, value in zip([*names, ""], found.tolist(), strict=True)}
