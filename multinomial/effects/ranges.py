"""The ranges of a fit's numbers, and the warning for new values far outside them."""

import numpy as np

from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, counted, listing, warn
from multinomial.formula.nodes import Column, Node, columns_of, evaluate
from multinomial.formula.source import tables
from multinomial.formula.tree import Call
from multinomial.formula.values import ColumnValues, is_long, is_number, numbers
from multinomial.inference.analysis import Analysis, statistic

# A value is far outside a range if it lies beyond it by more than this many times its width.
_FAR = 3
_LOGS = ("log", "log2", "log10", "log1p")


def _watched(spec: Specification) -> dict[str, Node]:
    """List the numeric columns behind the numeric variables. A logarithm stands for its column,
    whose long tail would raise false alarms."""
    found: dict[str, Node] = {}
    for text, variable in spec.design.variables.items():
        if variable.levels is not None:
            continue
        expression = spec.formula.variables.get(text)
        if isinstance(expression, Call) and expression.function.removeprefix("np.") in _LOGS:
            found |= {text: variable.node} if len(variable.coding.suffixes) == 1 else {}
            continue
        for name in columns_of(variable.node):
            if is_number(spec.templates[name]) and not is_long(spec.templates[name]):
                found[name] = Column(name)
    return found


def _rounded_outwards(low: float, high: float) -> tuple[float, float]:
    """Round to the leading digit of the width, so that a saved range shows no row's value."""
    unit = 10 ** np.floor(np.log10(high - low))
    return float(np.floor(low / unit) * unit), float(np.ceil(high / unit) * unit)


@statistic
def fitted_ranges(analysis: Analysis) -> dict[str, tuple[float, float]]:
    """Find the ranges on first use. A Dask fit has none: they would cost a pass over its data."""
    record = analysis.rows.record
    if (record is not None and record.files is not None) or not analysis.sample.is_local:
        return {}
    sample, ranges = analysis.sample, {}
    for name, node in _watched(analysis.spec).items():
        table = tables(sample.source, columns_of(node)).sum(lambda whole: whole)
        x = numbers(evaluate(node, table))[slice(None) if sample.rows is None else sample.rows]
        low, high = float(np.fmin.reduce(x)), float(np.fmax.reduce(x))
        if 0 < high - low < np.inf:
            ranges[name] = _rounded_outwards(low, high)
    return ranges


def warn_far_outside(analyses: list[Analysis], table: ColumnValues) -> None:
    """Warn of values far outside the joint range of some fits that share a design."""
    try:
        every = [fitted_ranges(each) for each in analyses]
    except MultinomialError:  # the fit was stored with neither ranges nor rows
        return
    watched, clauses = _watched(analyses[0].spec), []
    for name in dict.fromkeys(name for ranges in every for name in ranges):
        if not table.columns.keys() >= set(columns_of(watched[name])):  # a lasso left it out
            continue
        ends = [end for ranges in every for end in ranges.get(name, ())]
        low, high = min(ends), max(ends)
        x = numbers(evaluate(watched[name], table))
        beyond = np.maximum(low - x, x - high)
        if (far := np.isfinite(x) & (beyond > _FAR * (high - low))).any():
            clauses.append(
                f"{name} reaches {x[far][beyond[far].argmax()]:,.6g} (fitted within {low:,.10g} "
                f"to {high:,.10g}; {counted(int(far.sum()), 'row')})"
            )
    if clauses:
        warn(
            f"The new data lie far outside the fitted range: {listing(clauses)}. Check the units "
            "and any codes for missing values, since those predictions are extrapolations."
        )
