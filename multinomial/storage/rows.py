"""Which rows a fit used: recording that, and finding them again in the user's data."""

import pickle
import zlib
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
from multinomial.data.sample import FITTED, Rows, RowsNotStored, Sample, Specification
from multinomial.data.selection import Selection
from multinomial.data.sources.memory import LocalSource
from multinomial.data.subsets import compile_subset
from multinomial.errors import MultinomialError, quoted, warn
from multinomial.formula.compiler import Compiler
from multinomial.formula.digests import digest
from multinomial.formula.labels import label_text
from multinomial.formula.nodes import Column, Constant, DataSummaries, Node
from multinomial.formula.operators import is_in
from multinomial.formula.source import Source, tables
from multinomial.formula.tree import Call, names_in, parts_of, text_of
from multinomial.formula.values import (
    LONG,
    ColumnValues,
    Factor,
    Logical,
    Matrix,
    Value,
    as_factor,
    is_long,
    is_time,
    marked,
    numbers,
    scattered,
    takes_any_label,
)
from multinomial.numerics import Array

# A column with more labels than this may be an identifier.
FEW_LABELS = 20
# The largest prime below 2^53. Remainders by it are exact as floats.
_PRIME = LONG - 111
_DOMAIN = "(domain)"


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


def _rounded(value: Value) -> Any:
    """Drop the last 22 bits of a fraction, which a round trip through text can change."""
    if is_time(value):
        return value
    given = value.values if isinstance(value, Matrix) else numbers(value)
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


def _digests(sample: Sample) -> dict[str, str]:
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
        _digests(sample),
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
    record = RecordOfRows(whole.total, marks, _digests(sample), domain=whole.domain)
    if not with_values:
        return record
    table = sample.table("pickle")
    # Clusters and strata are kept as numbers, without their labels.
    groups = {
        name: Factor(as_factor(table.columns[name]).codes, ())
        for name in sample.recipe.groups.label_columns
    }
    return replace(
        record, values=replace(table, columns=table.columns | groups), index=sample.index
    )


def _domain(sample: Sample) -> Array | None:
    """Mark a survey's subpopulation, which may have rows that were not fitted."""
    if not sample.recipe.groups.survey or sample.rows is None:
        return None
    node = sample.subpopulation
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
    return Sample.of(sample, source, sample.recipe.selection.apply(table)[0])


def reopened(
    spec: Specification, record: RecordOfRows, data: Any, names: Mapping[str, Any]
) -> Rows:
    """Return the rows of a stored fit: from `data`, or else from what was stored with it."""

    def from_record() -> Sample:
        if record.files is not None:
            return _found_in(_frame_of_files(record.files), spec, record, names)
        if record.values is None:
            raise RowsNotStored(
                "This needs the fitted rows, which a stored fit doesn't hold. Pass data= to "
                'mn.load, or use fit.with_data(data). Wald tests, such as anova(test="wald"), '
                "need no rows."
            )
        source = LocalSource.of_values(record.values, record.index, [*spec.outside, FITTED])
        source.origin, source.copies = record, spec.copies
        return Sample.of(_with_levels_of(source, spec), source, None)

    if data is None:
        return Rows(spec, from_record, record)
    return Rows(spec, lambda: _found_in(data, spec, record, names), record, has_data=True)


def _frame_of_files(recipe: bytes) -> Any:
    try:
        return pickle.loads(recipe)
    except Exception as error:  # the files may be gone, or Dask's classes may have changed
        raise RowsNotStored(
            f"The pickle's Dask frame can't be opened again: {error!r}. Read the files yourself, "
            "and pass them as data= to mn.load, or use fit.with_data(data)."
        ) from error


def _with_levels_of(source: Source, spec: Specification) -> Specification:
    """Give the columns that were stored without levels those of the rows at hand."""
    found = {
        name: source.template(name) if takes_any_label(template) else template
        for name, template in spec.templates.items()
    }
    return replace(spec, templates=found)


def _with_subset_given(
    source: Source, spec: Specification, names: Mapping[str, Any]
) -> Specification:
    if "subset" not in names:
        raise RowsNotStored(
            "The fit's subset was not stored, because it may hold identifiers. Pass it again, "
            'with any vectors that it names, as in functions={"subset": "id %in% ids", "ids": ids}.'
        )
    subset = compile_subset(Compiler(source, names), names["subset"])
    return with_selection(spec, replace(spec.recipe.selection, subset=subset))


def _other_rows(reason: str) -> MultinomialError:
    return MultinomialError(f"These are not the data of the fit: {reason}. Pass the same data.")


def _found_in(
    data: Any, spec: Specification, record: RecordOfRows, names: Mapping[str, Any]
) -> Sample:
    if not record.digests:
        raise MultinomialError(
            "The fit's rows could not be read when it was stored, so no data can be checked "
            "against them. Fit again."
        )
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
        if isinstance(source, LocalSource) and record.marks is not None:
            source.origin = record
    if FITTED in spec.recipe.columns:
        if not source.in_memory:
            raise MultinomialError("This fit left out rows of a frame in memory: pass that frame.")
        n_rows = len(source.frame)
        source.keep_as(FITTED, marked(np.arange(n_rows) if rows is None else rows, n_rows))
    if record.private_subset and spec.recipe.selection.subset is None:
        spec = _with_subset_given(source, spec, names)
    for name in (name for name in spec.recipe.columns if name != FITTED):
        if name in spec.outside:
            _restore_outside(source, name, spec, record, rows, names)
        elif name not in source.places:
            raise _other_rows(f"they have no column {name!r}")
        elif name in spec.templates and not takes_any_label(spec.templates[name]):
            source.read_as(name, spec.templates[name])
    if source.in_memory and rows is None:
        rows = spec.recipe.selection.apply(
            tables(source, spec.recipe.selection.columns).sum(lambda t: t)
        )[0]
    described = columns_described(source, spec.recipe)
    labels = described["variable_labels"] | spec.variable_labels
    spec = replace(spec, data_columns=tuple(source.places), variable_labels=labels)
    sample = Sample.of(_with_levels_of(source, spec), source, rows)
    if record.domain is not None and source.origin is None:
        source.keep_as(_DOMAIN, Logical(np.unpackbits(record.domain, count=record.total) * 1.0))
        sample = replace(sample, domain=Column(_DOMAIN))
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
    # Random intercepts need their groups' labels, which only the data have.
    labelled = is_group and spec.formula.group in source.places
    if record.values is not None and not labelled:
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
