"""Average predicted probabilities and marginal effects, on the user's own variables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from multinomial import progress
from multinomial.effects.averaging import Scenario
from multinomial.effects.changes import LINKS, Change, Measure, changes_of
from multinomial.effects.comparisons import Cell, check_adjust, comparisons_of, is_pairwise
from multinomial.effects.derived import check_moved
from multinomial.effects.request import Request
from multinomial.errors import MultinomialError, check_choice, quoted, warn
from multinomial.inference import multiplicity
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import critical_value
from multinomial.inference.intervals import columns_from, exponentiated, with_meaning
from multinomial.inference.quantities import Quantity, applied, with_fixed_marked
from multinomial.models.status import Status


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
        frame = self.labels(spread.quantity).assign(**columns_from(spread, alpha, 0, method))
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
) -> Margins:
    _check(compare, measure)
    if measure == "elasticity":
        raise MultinomialError("An elasticity is a slope: ask it of marginal_effects.")
    if compare is None and measure != "difference":
        raise MultinomialError('measure says how margins are compared: add compare="reference".')
    request = Request.of(analysis, at, by, at_means, outcomes, predictors, compare is not None)

    def parts_of(cells: list[Cell], averages: Quantity) -> list[_Part]:
        if compare is None:
            labels = (dict(zip(request.names, cell, strict=True)) for cell in cells)
            return [_Part(each, {place: 1}) for place, each in enumerate(labels)]
        wanted = comparisons_of(compare, request.names, cells, len(request.grid.labels))
        return [
            _Part(
                {"term": ", ".join(wanted.varied), "contrast": one.label}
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
) -> Margins:
    _check(compare, measure)
    compares = compare is not None and not is_pairwise(compare)
    request = Request.of(analysis, at, by, at_means, outcomes, predictors, compares)
    kinds = changes_of(analysis.sample, variables, change, is_pairwise(compare), measure)
    scales = {name: kind for name, kind in kinds.items() if not isinstance(kind, Change)}
    for name in kinds:
        check_moved(analysis, [name], slope=name in scales)
    states = [Scenario({}, scales, relative=measure == "elasticity")]
    # Each effect within one cell, whose averages start with the probability and the slopes.
    effects = []
    for name, kind in kinds.items():
        if not isinstance(kind, Change):
            place = 1 + list(scales).index(name)
            effects.append(_Part({"term": name, "contrast": "slope"}, {place: 1}))
            continue
        first = len(scales) + len(states)
        states += kind.states
        effects += [
            _Part(
                {"term": name, "contrast": label},
                {first + start: -1, first + end: 1},
                sides=(kind.levels[end], kind.levels[start]),
            )
            for label, start, end in kind.contrasts
        ]
    size, checked = len(scales) + len(states), list[bool]()

    def parts_of(cells: list[Cell], averages: Quantity) -> list[_Part]:
        if not checked:
            checked.append(True)
            lost = ~np.isfinite(averages.values) & (averages.status != Status.CURVES_CROSS)
            lost &= averages.status != Status.UNDEFINED
            steep = lost.reshape(len(cells), size, -1).all(axis=2).any(axis=0)[1:]
            _report_steep(list(compress(scales, steep)), len(kinds) * (variables is not None))
        if compare is None or (isinstance(compare, str) and len(cells) == 1):
            return [
                _in_cells(each, {at: 1}, size, request.names, cell, (each.labels["term"], cell))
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
    return Margins(request, states, parts_of, name, compare, LINKS.get(measure))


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
