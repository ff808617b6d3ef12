"""Average predicted probabilities and marginal effects, on the user's own variables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from multinomial import progress
from multinomial.effects.averaging import Scenario, Slope
from multinomial.effects.changes import LINKS, Change, Measure, changes_of
from multinomial.effects.comparisons import Cell, check_adjust, comparisons_of, is_pairwise
from multinomial.effects.derived import check_moved
from multinomial.effects.markets import ALTERNATIVE, FEATURE, Market
from multinomial.effects.request import Request
from multinomial.errors import MultinomialError, check_choice, quoted, warn
from multinomial.inference import multiplicity
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import critical_value
from multinomial.inference.intervals import columns_from, exponentiated, with_meaning
from multinomial.inference.quantities import Quantity, applied, with_fixed_marked
from multinomial.models.status import Status

_AGGREGATE = (
    "Elasticities are aggregate: those of the shares, which weight each case's by its probability."
)
ROWS_CHANGE = "Under an attribute, each row names the alternative whose value changes."
_MEAN_OF_CASES = "Elasticities are plain means over the cases that have the outcome on offer."


class _Part(NamedTuple):
    """One row of results for each outcome: its labels by column, its weights on the averages by
    their places, its family of tests, and the two sides of its contrast."""

    labels: dict[str, Any]
    weights: dict[int, float]
    family: Any = None
    sides: tuple[str | None, ...] = (None, None)


@dataclass(frozen=True)
class Margins:
    """Weighted sums of a request's averages or, for a ratio, of their logarithms or logits.

    `name` is a key of `output.measures.MEASURES`.
    """

    request: Request
    states: list[Scenario]
    parts_of: Callable[[list[Cell], Quantity], list[_Part]]
    name: str
    compare: Any = None
    link: Any = None
    remarks: tuple[str, ...] = ()

    @property
    def notes(self) -> list[str]:
        return [*self.request.notes, *self.remarks]

    @property
    def has_tests(self) -> bool:
        return self.name not in ("probability", "mean")

    def __call__(self, analysis: Analysis) -> Quantity:
        cells, averages = self.request.averages(analysis, self.states)
        parts, size = self.parts_of(cells, averages), len(self.request.outcomes.labels)
        entries = ((row, *each) for row, part in enumerate(parts) for each in part.weights.items())
        rows, places, weights = zip(*entries, strict=True)
        mixing = sparse.coo_array(
            (weights, (rows, places)), (len(parts), len(averages.values) // size)
        )
        if self.states[0].relative:
            # Each slope is divided by its cell's first average: the share, or that on offer.
            numbers = np.arange(len(averages.values)).reshape(len(cells), -1, size)
            firsts = np.broadcast_to(numbers[:, :1], numbers.shape).ravel()
            averages = applied(np.divide, averages, averages.take(firsts))
        linked = averages if self.link is None else applied(self.link, averages)
        found = replace(
            linked.combined(sparse.kron(mixing, sparse.eye_array(size))),
            scale="probability" if self.name == "probability" else "identity",
            keys=tuple((tuple(p.labels.items()), p.family, p.sides) for p in parts),
        )
        return with_fixed_marked(analysis.fit, found)

    def labels(self, quantity: Quantity) -> pd.DataFrame:
        outcomes, count = self.request.outcomes.labels, len(quantity.keys)
        rows, classes = np.divmod(np.arange(len(quantity.values)), len(outcomes))
        frame = pd.DataFrame([dict(labels) for labels, *_ in quantity.keys], range(count))
        if self.request.market.attributes and ALTERNATIVE in frame and frame[ALTERNATIVE].hasnans:
            # Beside NaN, whole numbers would turn into floats.
            own = [dict(labels)[ALTERNATIVE] for labels, *_ in quantity.keys]
            frame[ALTERNATIVE] = pd.Series(own, dtype=object)
        frame = frame.iloc[rows].reset_index(drop=True)
        frame.insert(0, "outcome", outcomes[classes])
        return frame

    def frame(
        self, analysis: Analysis, alpha: float, method: str = "wald", adjust: str | None = None
    ) -> pd.DataFrame:
        critical_value(alpha)
        check_choice("method", method, ["wald", "percentile"])
        check_adjust(self.compare, adjust)
        if adjust is not None:
            analysis.fit.require("tests", "adjust")
            if not self.has_tests:
                raise MultinomialError(
                    "adjust is for p-values, which margins has only with compare=."
                )
        with progress.task("Averaging", analysis.fit.settings.progress):
            spread = analysis.variance.spread(analysis, self)
        labels = self.labels(spread.quantity)
        frame = pd.DataFrame(dict(labels.items()) | columns_from(spread, alpha, 0, method))
        if not self.has_tests:
            return self.request.described(frame.drop(columns=["statistic", "p_value"]))
        outcomes, keys = range(len(self.request.outcomes.labels)), spread.quantity.keys
        families = [(family, k) for _, family, _ in keys for k in outcomes]
        frame = multiplicity.adjusted(frame, families, adjust, alpha)
        sides = np.array([each for *_, each in keys], object).repeat(len(outcomes), axis=0)
        frame = with_meaning(frame, level=sides[:, 0], reference=sides[:, 1])
        return self.request.described(frame if self.link is None else exponentiated(frame))


def _name(request: Request, measure: str, of_probabilities: str) -> str:
    """Check a measure against the outcomes, and return its key among the measures of output."""
    if request.outcomes.are_probabilities:
        names = {"ratio": "rr", "odds ratio": "marginal or", "elasticity": "elasticity"}
        return names.get(measure, of_probabilities)
    if measure == "odds ratio":
        raise MultinomialError('A mean has no odds. Use measure="difference" or "ratio".')
    return "mean" if of_probabilities == "probability" else measure


def _check(compare: Any, measure: str) -> None:
    check_choice("measure", measure, get_args(Measure))
    if isinstance(compare, str):
        check_choice("compare", compare, ["pairwise", "reference"])


def margins(
    analysis: Analysis,
    at: Any = None,
    by: Any = None,
    *,
    at_means: bool = False,
    compare: Any = None,
    measure: str = "difference",
    outcomes: Any = None,
    predictors: str | None = None,
    **alternatives: Any,
) -> Margins:
    """`alternatives` are the keywords of a `Market`."""
    _check(compare, measure)
    if measure == "elasticity":
        raise MultinomialError("An elasticity is a slope: ask it of marginal_effects.")
    if compare is None and measure != "difference":
        raise MultinomialError('measure says how margins are compared: add compare="reference".')
    compares = compare is not None
    request = Request.of(analysis, at, by, at_means, outcomes, predictors, compares, alternatives)
    (market := request.market).check_changes(request.set_names)
    whose = {ALTERNATIVE: market.label(market.changed)} if market.changed else {}

    def parts_of(cells: list[Cell], averages: Quantity) -> list[_Part]:
        if compare is None:
            labels = (dict(zip(request.names, cell, strict=True)) for cell in cells)
            return [_Part(whose | each, {place: 1}) for place, each in enumerate(labels)]
        wanted = comparisons_of(compare, request.names, cells, len(request.grid.labels))
        return [
            _Part(
                {"term": ", ".join(wanted.varied), "contrast": one.label}
                | whose
                | dict(zip(wanted.fixed, one.shared, strict=True)),
                one.weights,
                one.shared,
                one.sides,
            )
            for one in wanted.each
        ]

    name = _name(request, measure, "probability" if compare is None else "risk difference")
    return Margins(request, [Scenario({})], parts_of, name, compare, LINKS.get(measure))


def marginal_effects(
    analysis: Analysis,
    variables: Any = None,
    at: Any = None,
    by: Any = None,
    *,
    change: Any = None,
    at_means: bool = False,
    compare: Any = None,
    measure: str = "difference",
    outcomes: Any = None,
    predictors: str | None = None,
    aggregate: bool | None = None,
    **alternatives: Any,
) -> Margins:
    _check(compare, measure)
    compares = compare is not None and not is_pairwise(compare)
    request = Request.of(analysis, at, by, at_means, outcomes, predictors, compares, alternatives)
    kinds = changes_of(analysis.sample, variables, change, is_pairwise(compare), measure)
    (market := request.market).check_changes([*kinds, *request.set_names])
    for name, kind in kinds.items():
        check_moved(analysis, [name], slope=not isinstance(kind, Change))
    states, effects = _effects(kinds, market)
    slopes, remarks = states[0].slopes, list[str]()
    if measure == "elasticity":
        of_shares = analysis.fit.supports(FEATURE)
        aggregate = of_shares if aggregate is None else aggregate
        states[0] = replace(states[0], relative=True, of_logs=not aggregate)
        remarks += [_AGGREGATE] if aggregate else [_MEAN_OF_CASES] * of_shares
    elif aggregate is not None:
        raise MultinomialError('aggregate says how to average for measure="elasticity".')
    remarks += [ROWS_CHANGE] * (not market.attributes.isdisjoint(kinds))
    size, checked = len(slopes) + len(states), list[bool]()

    def parts_of(cells: list[Cell], averages: Quantity) -> list[_Part]:
        if not checked:
            checked.append(True)
            lost = ~np.isfinite(averages.values) & (averages.status != Status.CURVES_CROSS)
            lost &= averages.status != Status.UNDEFINED
            steep = lost.reshape(len(cells), size, -1).all(axis=2).any(axis=0)[1:]
            names = list(dict.fromkeys(each.name for each in compress(slopes, steep)))
            _report_steep(names, len(kinds) * (variables is not None))
        if compare is None or (isinstance(compare, str) and len(cells) == 1):
            return [
                _in_cells(each, {at: 1}, size, request.names, cell, (each.family, cell))
                for at, cell in enumerate(cells)
                for each in effects
            ]
        wanted = comparisons_of(compare, request.names, cells, len(request.grid.labels))
        prefix = f"{', '.join(wanted.varied)}: " * isinstance(compare, str)
        names = ["comparison", *wanted.fixed]
        return [
            _in_cells(
                each, one.weights, size, names, (prefix + one.label, *one.shared), (at, one.shared)
            )
            for at, each in enumerate(effects)
            for one in wanted.each
        ]

    name = _name(request, measure, "effect" if at_means else "effects")
    return Margins(request, states, parts_of, name, compare, LINKS.get(measure), tuple(remarks))


def _effects(
    kinds: dict[str, float | Change], market: Market
) -> tuple[list[Scenario], list[_Part]]:
    """Return the states to average in, and each effect within one cell.

    A cell's averages start with the first state's probability and slopes.
    """
    changes = [(name, kind, only) for name, kind in kinds.items() for only in market.targets(name)]
    slopes = [Slope(n, kind, only) for n, kind, only in changes if not isinstance(kind, Change)]
    states, effects = [Scenario({}, tuple(slopes))], []
    for name, kind, only in changes:
        whose = {} if market.attributes.isdisjoint(kinds) else {ALTERNATIVE: market.label(only)}
        if not isinstance(kind, Change):
            labels = {"term": name, "contrast": "slope"} | whose
            effects.append(
                _Part(labels, {1 + slopes.index(Slope(name, kind, only)): 1}, (name, only))
            )
            continue
        first = len(slopes) + len(states)
        states += [replace(each, only={name: only} if only else {}) for each in kind.states]
        effects += [
            _Part(
                {"term": name, "contrast": label} | whose,
                {first + start: -1, first + end: 1},
                (name, only),
                (kind.levels[end], kind.levels[start]),
            )
            for label, start, end in kind.contrasts
        ]
    return states, effects


def _in_cells(
    effect: _Part, cells: dict[int, float], size: int, names: list[str], labels: Cell, family: Any
) -> _Part:
    """Take a weighted sum of an effect over some cells, which have `size` averages each."""
    weights = {
        cell * size + place: share * weight
        for cell, share in cells.items()
        for place, weight in effect.weights.items()
    }
    return _Part(
        effect.labels | dict(zip(names, labels, strict=True)), weights, family, effect.sides
    )


def _report_steep(names: list[str], n_asked: int) -> None:
    if not names:
        return
    problem = (
        f"The slope in {quoted(names)} is infinite in some rows, as that of a square root is at 0, "
        "so it has no average. Give change= an amount."
    )
    if len(names) == n_asked:
        raise MultinomialError(problem)
    warn(problem)
