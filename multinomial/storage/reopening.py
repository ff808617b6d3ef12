"""Finding a stored fit's rows again, in its pickle or in the user's data."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from multinomial.data.arrays import exog_frame, outcome_of_arrays, outline, read_like_sparse
from multinomial.data.assembly import columns_described
from multinomial.data.build import source_for
from multinomial.data.sample import DOMAIN, FITTED, Rows, RowsNotStored, Sample, Specification
from multinomial.data.sources.memory import LocalSource
from multinomial.data.subsets import compile_subset
from multinomial.errors import MultinomialError, quoted
from multinomial.formula.compiler import Compiler
from multinomial.formula.design import SPARSE_EXOG
from multinomial.formula.nodes import Column
from multinomial.formula.source import Source, tables
from multinomial.formula.tree import Call, names_in, parts_of, text_of
from multinomial.formula.values import (
    Logical,
    as_factor,
    marked,
    scattered,
    takes_any_label,
)
from multinomial.numerics import Array
from multinomial.storage.rows import RecordOfRows, checksums, snapshot, with_selection


def reopened(
    spec: Specification, record: RecordOfRows, data: Any, names: Mapping[str, Any]
) -> Rows:
    """Return the rows of a stored fit: from `data`, or else from what was stored with it."""

    def from_record() -> Sample:
        if record.withheld:
            raise RowsNotStored(record.withheld)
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

    if data is None or record.withheld:
        return Rows(spec, from_record, record)
    return Rows(spec, lambda: _found_in(data, spec, record, names), record, has_data=True)


def without_rows(rows: Rows, reason: str) -> Rows:
    """Keep the specification, as that of one data set, and refuse its rows with a reason."""
    spec = replace(snapshot(rows, False)[0], copies=1)
    return reopened(spec, RecordOfRows(spec.dropped.total, None, {}, withheld=reason), None, {})


def _frame_of_files(recipe: bytes) -> Any:
    try:
        frame = pickle.loads(recipe)
        for step in frame.expr.walk():
            # What Dask caches of the files' layout varies with its version.
            if "_dataset_info_cache" in step._parameters:
                step.operands[step._parameters.index("_dataset_info_cache")] = None
        return frame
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
    if spec.is_sparse:
        if not isinstance(data, tuple) or len(data) != 2:
            raise MultinomialError("For a fit to a sparse matrix, pass data=(endog, exog).")
        index, matrix = read_like_sparse(data[1], spec)
        outcome = outcome_of_arrays(data[0], outline(index, spec.design.names))[1]
        data = pd.DataFrame(index=index)
        names = {**outcome, **names, spec.outside[SPARSE_EXOG]: matrix}
    elif spec.from_arrays and isinstance(data, tuple) and len(data) == 2:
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
        source.keep_as(DOMAIN, Logical(np.unpackbits(record.domain, count=record.total) * 1.0))
        sample = replace(sample, domain=Column(DOMAIN))
    elif spec.recipe.groups.survey and FITTED not in spec.recipe.columns:
        sample = replace(sample, domain=spec.recipe.selection.subset)  # on Dask, rows have no marks
    if source.in_memory:
        _renumber_groups(sample, record)
    _check_values(sample, record)
    return sample


def _renumber_groups(sample: Sample, record: RecordOfRows) -> None:
    """Give the fitted rows' clusters and strata the numbers that the design knows them by.

    Labels are numbered in their order, so the numbers depend on which other rows are present.
    """
    for name in sample.recipe.groups.label_columns:
        factor = as_factor(tables(sample.source, [name]).sum(lambda table: table).columns[name])
        used = np.unique(factor.codes if sample.rows is None else factor.codes[sample.rows])
        wanted = record.group_numbers.get(name, used)
        if not factor.levels or used[0] < 0 or len(used) != len(wanted) or (used == wanted).all():
            continue
        numbers, labels = np.full(len(factor.levels), -1), [None] * (wanted[-1] + 1)
        for old, new in zip(used, wanted, strict=True):
            numbers[old], labels[new] = new, factor.levels[old]
        sample.source.keep_as(name, factor.recoded(numbers, labels))


def _check_values(sample: Sample, record: RecordOfRows) -> None:
    def differing() -> list[str]:
        found = checksums(sample)
        return [name for name, value in record.digests.items() if found[name] != value]

    names = differing()
    if names and sample.is_local:
        # A text file holds only enough digits of a float32 to tell it from other float32s.
        table = tables(sample.source, filter(None, names)).sum(lambda table: table)
        for name, value in table.columns.items():
            if isinstance(value, np.ndarray) and value.dtype == float:
                with np.errstate(over="ignore"):
                    sample.source.keep_as(name, value.astype(np.float32).astype(float))
        names = differing()
    if names:
        columns = [sample.outside.get(name, name) for name in names if name]
        raise _other_rows(
            f"the values of {quoted(columns)} differ"
            if columns
            else "their rows are paired differently"
        )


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
    labelled = name == spec.recipe.groups.group_column and spec.formula.group in source.places
    if record.values is not None and not labelled:
        value = record.values.columns[name]
        if not (is_group and _adopts_same_groups(source, name, given_as, value, rows)):
            source.keep_as(name, value if rows is None else scattered(value, rows, record.total))
            if isinstance(source, LocalSource) and rows is not None:
                source.fitted_only += (given_as,)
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


def _adopts_same_groups(
    source: Source, role: str, column: str, stored: Any, rows: Array | None
) -> bool:
    """Take the data's own column, which has labels and every row, if it groups as `stored` did."""
    if not source.in_memory or column not in source.places:
        return False
    source.adopt_groups(role, column)
    codes = tables(source, [role]).sum(lambda table: as_factor(table.columns[role]).codes)
    return np.array_equal(codes if rows is None else codes[rows], as_factor(stored).codes)
