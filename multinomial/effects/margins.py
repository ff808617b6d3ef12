"""Average predicted probabilities and marginal effects, on the user's own variables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from multinomial import progress
from multinomial.effects.averaging import Averages, Scenario
from multinomial.effects.changes import Change, changes_of
from multinomial.effects.comparisons import (
    Cell,
    SumOfAverages,
    check_compare,
    combined,
    comparisons_of,
    is_pairwise,
)
from multinomial.effects.derived import check_moved
from multinomial.effects.predictions import boundary_status
from multinomial.effects.request import Request
from multinomial.errors import MultinomialError, check_choice, quoted, warn
from multinomial.fitting.fit import Fit
from multinomial.inference import multiplicity
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import critical_value
from multinomial.inference.intervals import columns_from
from multinomial.inference.quantities import Quantity, with_fixed_marked
from multinomial.models.status import Status


@dataclass(frozen=True)
class _Part:
    """The K values of one row of results, its labels by column, and its family of tests."""

    labels: dict[str, Any]
    quantity: SumOfAverages
    family: Any = None


def _average(fit: Fit, averages: Averages, place: int) -> SumOfAverages:
    """Return the K probabilities (place 0), or their slopes in one column."""
    values, status = averages.values[place], boundary_status(fit, averages.p_times_rest)
    if averages.undetermined[place] or not np.isfinite(values).all():
        status = status.clip(Status.UNDETERMINED)
    # What is left of a vanished probability is rounding.
    values = np.where(status == Status.BOUNDARY, values.round(10) + 0.0, values)
    gradient = np.nan_to_num(averages.gradients[place])
    return SumOfAverages(values, gradient, status, parts={averages.start + place: 1.0})


def _mixing(parts: list[_Part], last: Averages) -> sparse.csr_array:
    """Return the weights of all the averages in all the values."""
    entries = [
        (row, *each) for row, part in enumerate(parts) for each in part.quantity.parts.items()
    ]
    rows, places, weights = zip(*entries, strict=True)
    found = sparse.coo_array((weights, (rows, places)), (len(parts), last.start + len(last.values)))
    return sparse.csr_array(sparse.kron(found, sparse.eye_array(last.values.shape[1]), "csr"))


def _frame(
    analysis: Analysis,
    request: Request,
    states: list[Scenario],
    parts_of: Callable[[Fit, list[Cell], list[list[Averages]]], list[_Part]],
    scale: str,
    alpha: float,
    method: str,
    adjust: str | None,
) -> pd.DataFrame:
    critical_value(alpha)
    check_choice("method", method, ["wald", "percentile"])
    multiplicity.check_method(adjust)
    if adjust is not None:
        analysis.fit.require("tests", "adjust")

    def stacked(each: Analysis) -> Quantity:
        cells, averages, terms_of = request.averages(each, states)
        parts = parts_of(each.fit, cells, averages)
        values, gradient, status = (
            np.concatenate([getattr(part.quantity, name) for part in parts])
            for name in ("values", "gradient", "status")
        )
        keys, by_row = tuple((tuple(p.labels.items()), p.family) for p in parts), None
        if request.sampled and each.reweighting is None:
            by_row = terms_of(_mixing(parts, averages[-1][-1]))
        return with_fixed_marked(each.fit, Quantity(values, gradient, status, scale, keys, by_row))

    with progress.task("Averaging", analysis.fit.settings.progress):
        spread = analysis.variance.spread(analysis, stacked)
    (labels, families), outcomes = zip(*spread.quantity.keys, strict=True), analysis.spec.labels
    rows, classes = np.divmod(np.arange(len(labels) * len(outcomes)), len(outcomes))
    frame = (
        pd.DataFrame(list(map(dict, labels)), range(len(labels))).iloc[rows].reset_index(drop=True)
    )
    frame.insert(0, "outcome", outcomes[classes])
    frame = frame.assign(**columns_from(spread, alpha, 0, method))
    keys = [(families[row], k) for row, k in zip(rows, classes, strict=True)]
    return request.described(multiplicity.adjusted(frame, keys, adjust, alpha))


def margins(
    analysis: Analysis,
    at: Any,
    by: Any,
    at_means: bool,
    alpha: float,
    method: str = "wald",
    compare: Any = None,
    adjust: str | None = None,
    predictors: str | None = None,
) -> pd.DataFrame:
    request = Request.of(analysis, at, by, at_means, predictors)
    check_compare(compare, adjust)
    if compare is None and adjust is not None:
        raise MultinomialError("adjust is for p-values, which margins has only with compare=.")

    def parts_of(fit: Fit, cells: list[Cell], averages: list[list[Averages]]) -> list[_Part]:
        found = [_average(fit, average, 0) for (average,) in averages]
        if compare is None:
            labels = (dict(zip(request.names, cell, strict=True)) for cell in cells)
            return list(map(_Part, labels, found))
        wanted = comparisons_of(compare, request.names, cells, len(request.grid.labels))
        return [
            _Part(
                {"term": ", ".join(wanted.varied), "contrast": one.label}
                | dict(zip(wanted.fixed, one.shared, strict=True)),
                combined(found, one.weights),
                one.shared,
            )
            for one in wanted.each
        ]

    scale = "probability" if compare is None else "identity"
    frame = _frame(analysis, request, [Scenario({})], parts_of, scale, alpha, method, adjust)
    return frame.drop(columns=["statistic", "p_value"]) if compare is None else frame


def marginal_effects(
    analysis: Analysis,
    variables: Any,
    at: Any,
    by: Any,
    at_means: bool,
    alpha: float,
    method: str = "wald",
    change: Any = None,
    compare: Any = None,
    adjust: str | None = None,
    predictors: str | None = None,
) -> pd.DataFrame:
    request = Request.of(analysis, at, by, at_means, predictors)
    check_compare(compare, adjust)
    kinds = changes_of(analysis.sample, variables, change, is_pairwise(compare))
    scales = {name: kind for name, kind in kinds.items() if not isinstance(kind, Change)}
    for name in kinds:
        check_moved(analysis, [name], slope=name in scales)
    states = [Scenario({}, scales)]
    states += [
        state for kind in kinds.values() if isinstance(kind, Change) for state in kind.states
    ]
    steep: dict[str, None] = {}

    def in_one_cell(
        fit: Fit, results: Iterator[Averages]
    ) -> Iterator[tuple[str, str, SumOfAverages]]:
        slopes = next(results)
        for name, kind in kinds.items():
            if isinstance(kind, Change):
                found = [_average(fit, next(results), 0) for _ in kind.states]
                for label, start, end in kind.contrasts:
                    yield name, label, combined(found, {start: -1, end: 1})
                continue
            place = 1 + list(scales).index(name)
            if not np.isfinite(slopes.values[place]).all():
                steep[name] = None
            yield name, "slope", _average(fit, slopes, place)

    def parts_of(fit: Fit, cells: list[Cell], averages: list[list[Averages]]) -> list[_Part]:
        effects = [list(in_one_cell(fit, iter(results))) for results in averages]
        if compare is not None and not (isinstance(compare, str) and len(cells) == 1):
            return _second_differences(request, compare, cells, effects)
        return [
            _Part(
                {"term": name, "contrast": how, **dict(zip(request.names, cell, strict=True))},
                effect,
                (name, cell),
            )
            for cell, found in zip(cells, effects, strict=True)
            for name, how, effect in found
        ]

    frame = _frame(analysis, request, states, parts_of, "identity", alpha, method, adjust)
    if steep:
        problem = (
            f"The slope in {quoted(steep)} is infinite in some rows, as that of a square root is "
            "at 0, so it has no average. Give change= an amount."
        )
        if variables is not None and len(steep) == len(kinds):
            raise MultinomialError(problem)
        warn(problem)
    return frame


def _second_differences(
    request: Request,
    compare: Any,
    cells: list[Any],
    effects: list[list[tuple[str, str, SumOfAverages]]],
) -> list[_Part]:
    wanted = comparisons_of(compare, request.names, cells, len(request.grid.labels))
    prefix = f"{', '.join(wanted.varied)}: " * isinstance(compare, str)
    return [
        _Part(
            {"term": name, "contrast": how, "comparison": prefix + one.label}
            | dict(zip(wanted.fixed, one.shared, strict=True)),
            combined([found[place][2] for found in effects], one.weights),
            (place, one.shared),
        )
        for place, (name, how, _) in enumerate(effects[0])
        for one in wanted.each
    ]
