"""`mn.estimate`: the user's own function of one fit or several."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from multinomial.effects.expressions import Estimates
from multinomial.effects.margins import Margins, marginal_effects, margins
from multinomial.errors import MultinomialError, check_choice, unknown
from multinomial.inference.analysis import Analysis, Spread
from multinomial.inference.distributions import critical_value
from multinomial.inference.intervals import columns_from, exponentiated
from multinomial.inference.quantities import Quantity, RowTerms, applied, parameters_of
from multinomial.inference.variances.delta import with_status
from multinomial.inference.variances.several_fits import joint_spread
from multinomial.models.status import Status
from multinomial.numerics.covariance import dense, lengths_of

Scale: TypeAlias = Literal["identity", "log", "logit"]
Scales: TypeAlias = Scale | Mapping[Any, Scale] | None
_LINKS = {"identity": np.positive, "log": np.log, "logit": special.logit}


class StandIn:
    """A fit, as the function of `mn.estimate` sees it.

    `m["b:x"]` is a parameter by its name in `t_test`, and `m["x"]` is a column's or a term's.
    `margins` and `marginal_effects` take the fit's own arguments, but not those about intervals.
    """

    def __init__(
        self, whole: Analysis, at: Analysis, asked: list[Margins], padding: tuple[int, int]
    ) -> None:
        # Calls are read once, from the `whole` fit, and evaluated `at` each copy or replicate.
        self._whole, self._at, self._asked, self._padding = whole, at, asked, padding
        self._found: list[Estimates] = []
        # The rows' terms of averages whose predictors are fixed only by default.
        self._optional: set[RowTerms] = set()
        self._calls = 0

    def __getitem__(self, key: Any) -> Estimates:
        fit = self._at.fit
        found = self._padded(parameters_of(fit))
        if isinstance(key, str) and key in (names := fit.parameters.names):
            return Estimates(found.take(np.array([names.index(key)])), pd.DataFrame(index=[0]))
        design, columns = fit.spec.design, fit.parameters.columns
        terms = {term.label: list(columns[term.span]) for term in design.terms}
        known = {*columns, *map(str, fit.spec.classes)}
        if isinstance(key, str) and key not in known | terms.keys():
            raise unknown("parameter", key, [*fit.parameters.names, *terms])

        def spelled_out(label: Any) -> Any:
            return (
                terms.get(label, label) if isinstance(label, str) and label not in known else label
            )

        levels = {
            column: suffixes[0]
            for term in design.terms
            for column, suffixes in zip(columns[term.span], term.parts(), strict=True)
            if len(suffixes) == 1 and design.variables[term.variables[0]].levels
        }
        key = tuple(map(spelled_out, key)) if isinstance(key, tuple) else spelled_out(key)
        everything = Estimates(found, pd.DataFrame(fit.parameters.keys))
        return replace(everything[key], levels=levels)

    def margins(self, *arguments: Any, **options: Any) -> Estimates:
        return self._averaged(margins, arguments, options)

    def marginal_effects(self, *arguments: Any, **options: Any) -> Estimates:
        return self._averaged(marginal_effects, arguments, options)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f'In estimate, a fit has no {name!r}. It has m["name"], m.margins() and '
            "m.marginal_effects()."
        )

    def _averaged(self, method: Callable[..., Margins], arguments: Any, options: Any) -> Estimates:
        for name in options.keys() & {"alpha", "method", "adjust"}:
            raise MultinomialError(f"Inside estimate, {method.__name__} takes no {name}.")
        number, self._calls = self._calls, self._calls + 1
        if number == len(self._asked):
            self._asked.append(method(self._whole, *arguments, **options))
        if number == len(self._found):
            self._found.append(self._evaluated(self._asked[number]))
        return self._found[number]

    def _evaluated(self, asked: Margins) -> Estimates:
        request = asked.request
        is_settled = request.sampled or request.said_predictors or request.at_means
        if is_settled or not self._at.fit.supports("sampled predictors"):
            quantity = asked(self._at)
        else:
            quantity = replace(asked, request=replace(request, sampled=True))(self._at)
            self._optional.update(quantity.by_row)
        labels = asked.labels(quantity)
        levels = {dict(own)["contrast"]: level for own, _, (level, _) in quantity.keys if level}
        as_observed = frozenset(
            not (point.settings or point.without or asked.has_tests) for point in request.points
        )
        scale = "logit" if quantity.scale == "probability" else "identity"
        if asked.link is not None:
            quantity, scale = applied(np.exp, quantity), "log"
        return Estimates(self._padded(quantity), labels, scale, levels, as_observed)

    def _padded(self, quantity: Quantity) -> Quantity:
        """Place the gradient among all the fits' parameters."""
        return replace(quantity, gradient=np.pad(dense(quantity.gradient), [(0, 0), self._padding]))


class _Function:
    """The user's function, as an estimand of each fit while the others stay where they are."""

    def __init__(self, function: Any, analyses: Sequence[Analysis], scale: Scales) -> None:
        self._function, self._analyses, self._scale = function, analyses, scale
        self._ends = np.cumsum([0, *(each.fit.model.size for each in analyses)]).tolist()
        self._asked: list[list[Margins]] = [[] for _ in analyses]
        self._held: dict[tuple[int, Any], StandIn] = {}
        self.labels, self.scales = pd.DataFrame(), np.empty(0, object)
        self.samples_predictors = False

    @property
    def notes(self) -> list[str]:
        asked = (each for own in self._asked for each in own)
        return [*dict.fromkeys(note for each in asked for note in each.request.outcomes.notes)]

    def _stand_in(self, number: int, at: Analysis, keep: bool) -> StandIn:
        padding = self._ends[number], self._ends[-1] - self._ends[number + 1]
        found = StandIn(self._analyses[number], at, self._asked[number], padding)
        found = self._held.setdefault((number, at.rows), found) if keep else found
        found._calls = 0
        return found

    def __call__(self, others: Sequence[Analysis], number: int, analysis: Analysis) -> Quantity:
        stand_ins = [
            self._stand_in(
                at,
                analysis if at == number else each,
                len(others) > 1 and (at != number or analysis is each),
            )
            for at, each in enumerate(others)
        ]
        result = self._function(*stand_ins)
        whole = self._linked(result, {terms for each in stand_ins for terms in each._optional})
        own = {terms for each in stand_ins[number]._found for terms in each.quantity.by_row}
        is_constant = (lengths_of(whole.gradient) == 0) & (whole.status == Status.OK)
        is_constant &= all(each.has_errors for each in others)
        return replace(
            with_status(whole, is_constant, Status.FIXED),
            gradient=dense(whole.gradient)[:, self._ends[number] : self._ends[number + 1]],
            by_row={terms: weights for terms, weights in whole.by_row.items() if terms in own},
        )

    def _with_its_rows(self, result: Estimates, optional: set[RowTerms]) -> Quantity:
        """Keep the `optional` terms only where margins as observed meet a scenario's. Their gap, as
        in an attributable fraction, goes with the share exposed, which is itself an estimate."""
        left_out = set() if result.as_observed == {True, False} else optional
        by_row = {terms: e for terms, e in result.quantity.by_row.items() if terms not in left_out}
        self.samples_predictors |= bool(by_row)
        return replace(result.quantity, by_row=by_row)

    def _linked(self, result: Any, optional: set[RowTerms]) -> Quantity:
        """Stack the results, each on the scale of its interval."""
        if isinstance(result, list | tuple):
            result = {str(at + 1): each for at, each in enumerate(result)}
        named = result if isinstance(result, Mapping) else {None: result}
        if not named or not all(isinstance(each, Estimates) for each in named.values()):
            raise MultinomialError(
                "The function must return estimates made from its arguments, or a dict of them, "
                'as in lambda m: m["a:x"] / m["b:x"].'
            )
        given = (
            self._scale if isinstance(self._scale, Mapping) else dict.fromkeys(named, self._scale)
        )
        for name in given.keys() - named.keys():
            if None in named:
                raise MultinomialError("scale is a dict, so the function must return one too.")
            raise unknown("result", name, named)
        parts, scales = list(named.values()), [given.get(n) or e.scale for n, e in named.items()]
        if not len(self.scales):
            self.labels = pd.concat([_named(*each) for each in named.items()], ignore_index=True)
            self.scales = np.repeat(scales, [len(each) for each in parts])
        quantities = (self._with_its_rows(each, optional) for each in parts)
        found = Quantity.stacked(list(map(_on_scale, quantities, scales)))
        return replace(
            found, keys=tuple(tuple(map(str, row)) for e in parts for row in e.labels.to_numpy())
        )


def _on_scale(quantity: Quantity, scale: str) -> Quantity:
    found = applied(_LINKS[scale], quantity)
    # A probability of 0 or 1 is an estimate, though its logit is infinite.
    at_end = (quantity.status == Status.BOUNDARY) & np.isinf(found.values) & (scale == "logit")
    return replace(found, status=np.where(at_end, Status.BOUNDARY, found.status))


def _named(name: Any, estimates: Estimates) -> pd.DataFrame:
    if name is None:
        return estimates.labels
    labels = estimates.labels.rename(columns={"term": "variable"})
    labels.insert(int("outcome" in labels), "term", [name] * len(labels))
    return labels


def estimate_function(
    function: Any, analyses: Sequence[Analysis], scale: Scales, alpha: float, method: str
) -> tuple[pd.DataFrame, list[str], list[str], bool]:
    """Return the long frame, each row's scale, the notes, and whether predictors were sampled."""
    critical_value(alpha)
    for given in scale.values() if isinstance(scale, Mapping) else [scale]:
        check_choice("scale", given, [None, *_LINKS])
    check_choice("method", method, ["wald", "percentile"])
    try:
        inspect.signature(function).bind(*analyses)
    except TypeError as error:
        raise MultinomialError(
            f"The function must take one argument for each fit, and there are {len(analyses)}."
        ) from error
    of = _Function(function, analyses, scale)
    if len(analyses) == 1:
        spread = analyses[0].variance.spread(analyses[0], lambda each: of([each], 0, each))
    elif method == "percentile":
        raise MultinomialError("Percentile intervals are for a function of one fit.")
    else:
        spread = joint_spread(analyses, of)
    frames = (
        pd.DataFrame(_columns(spread, each, alpha, method))[of.scales == each]
        for each in dict.fromkeys(of.scales)
    )
    labels = of.labels[sorted(of.labels, key=lambda name: name != "outcome")]
    return labels.join(pd.concat(frames)), list(of.scales), of.notes, of.samples_predictors


def _columns(spread: Spread, scale: str, alpha: float, method: str) -> dict[str, Any]:
    if scale != "logit":
        columns = columns_from(spread, alpha, 0, method)
        return exponentiated(columns) if scale == "log" else columns
    logits = replace(spread, quantity=replace(spread.quantity, scale=scale))
    return columns_from(logits, alpha, 0, method) | {"statistic": np.nan, "p_value": np.nan}
