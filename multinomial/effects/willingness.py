"""Willingness to pay: a ratio of two estimates, with Fieller's interval."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from multinomial.effects.variables import names_list
from multinomial.errors import MultinomialError, unknown
from multinomial.inference.analysis import Analysis
from multinomial.inference.distributions import critical_value
from multinomial.inference.intervals import columns_from
from multinomial.inference.quantities import Quantity, applied, parameters_of, with_fixed_marked
from multinomial.models.choice_mixing import is_named
from multinomial.models.status import Status
from multinomial.numerics import Array


def _columns(analysis: Analysis, name: str) -> range:
    """Return the design's columns of a term, or one column by its name."""
    design = analysis.spec.design
    for term in design.terms:
        if is_named(term.variables, name):
            return range(term.start, term.stop)
    if name not in design.names:
        raise unknown("term", name, [term.label for term in design.terms])
    return range(design.names.index(name), design.names.index(name) + 1)


def _price_column(analysis: Analysis, price: str) -> int:
    design, parameters = analysis.spec.design, analysis.fit.model.predictor.parameters
    own: Any = _columns(analysis, price)
    readers = {text for texts in design.readers.values() if price in texts for text in texts}
    others = [t.label for t in design.terms if readers & {*t.variables} and t.start != own[0]]
    if len(own) > 1 or own[0] not in getattr(parameters, "shared", ()) or others:
        raise MultinomialError(
            f"Money needs a single slope, so {price} must be one number in the formula's first "
            "part, and in no other term. For another ratio, use mn.estimate."
        )
    return own[0]


def _pairs(analysis: Analysis, price: int, terms: Any) -> tuple[Array, Array]:
    """Return the numbers of the attributes' parameters, and of the price's beside each."""
    plain: Any = analysis.fit.model.predictor.parameters
    wanted = [at for name in names_list(terms) for at in _columns(analysis, name)]
    wanted = [at for at in wanted or (*plain.shared, *plain.by_alternative) if at != price]
    if not len(own := np.flatnonzero(np.isin(plain.column_of, wanted))):
        raise MultinomialError("There is no attribute beside the price to pay for.")
    starts = len(plain.column_of) * np.arange(analysis.fit.model.mixing.n_copies)
    of_price = np.flatnonzero(plain.column_of == price)[0]
    return (starts[:, None] + own).ravel(), (starts + of_price).repeat(len(own))


def _parts(attributes: Array, prices: Array, analysis: Analysis) -> Quantity:
    """Return the numerators, and then the denominators, of the mean over people.

    With a lognormal price c exp(w), that of a normal b + v is (b - cov(v, w)) / (c exp(-var(w) /
    2)). That of a lognormal b exp(v) has the numerator b exp(var(v) / 2 - cov(v, w)).
    """
    fit, every = analysis.fit, parameters_of(analysis.fit)
    # A ratio to a constrained slope still varies.
    every = replace(every, status=np.where(every.status == Status.FIXED, 0, every.status))
    tops, bottoms = every.take(attributes), every.take(prices).combined(-np.eye(len(prices)))
    plain = fit.model.predictor.parameters
    if not (kinds := fit.settings.structure.mixing.distributions(fit.spec, plain)):
        return Quantity.stacked([tops, bottoms])
    if kinds.get(prices[0]) == "normal":
        raise MultinomialError(
            f"With a normal slope of {plain.names[prices[0]]}, some people's is near 0, so "
            'willingness to pay has no mean. Make that slope "-lognormal", or leave it fixed.'
        )
    mixing: Any = fit.model.mixing
    matrix, gradient = mixing.covariance(fit.parameters, fit.solution.theta)
    entries = Quantity(matrix.ravel(), gradient, np.zeros(matrix.size, int))
    of_top, of_price = (own[:, None] == list(kinds) for own in (attributes, prices))
    logged = np.array([kinds.get(at, "normal") != "normal" for at in attributes])[:, None]

    def covariances(left: Array, right: Array) -> Array:
        return 1.0 * (left[:, :, None] * right[:, None]).reshape(len(left), -1)

    crossed = covariances(of_top, of_price)
    tops = applied(np.subtract, tops, entries.combined(crossed * ~logged))
    exponents = (
        (covariances(of_top, of_top) / 2 - crossed) * logged,
        -covariances(of_price, of_price) / 2,
    )
    factors = applied(np.exp, entries.combined(np.vstack(exponents)))
    return applied(np.multiply, Quantity.stacked([tops, bottoms]), factors)


def willingness_to_pay(
    analysis: Analysis, price: str, terms: Any, alpha: float
) -> tuple[pd.DataFrame, list[str]]:
    """The interval has each r at which a - r b passes its test against 0."""
    attributes, prices = _pairs(analysis, _price_column(analysis, str(price)), terms)
    parts, count = partial(_parts, attributes, prices), len(attributes)
    both, covariance = analysis.variance.covariance(analysis, parts)
    (a, b), at = both.values.reshape(2, count), np.arange(count)
    with np.errstate(all="ignore"):
        ratio = a / b
    # At the estimate, a - r b has the variance and the degrees of freedom of the ratio, times b².
    gaps = np.hstack([np.eye(count), -np.diag(np.nan_to_num(ratio))])
    spread = analysis.variance.spread(
        analysis, lambda each: with_fixed_marked(each.fit, parts(each).combined(gaps))
    )
    status = np.where(np.isfinite(ratio), spread.quantity.status, Status.UNDEFINED)
    status = np.where(status == Status.SEPARATED, Status.UNDETERMINED, status)
    quantity = replace(spread.quantity, values=ratio, status=status)
    found = columns_from(
        replace(spread, quantity=quantity, variances=spread.variances / b**2), alpha
    )
    tests = analysis.variance.spread(analysis, lambda each: parts(each).take(at))
    tested, known = columns_from(tests, alpha), np.isfinite(found["conf_low"])
    found |= {name: np.where(known, tested[name], np.nan) for name in ("statistic", "p_value")}
    scaled = (
        critical_value(alpha, found["df"])[:, None] ** 2
        * covariance[np.c_[at, at, at + count], np.c_[at, at + count, at + count]]
    )
    constant, linear, square = (np.c_[a * a, a * b, b * b] - scaled).T
    with np.errstate(all="ignore"):
        reach = np.where(square > 0, np.sqrt(linear**2 - square * constant) / square, np.inf)
        middle = np.where(square > 0, linear / square, 0)
    found["conf_low"], found["conf_high"] = np.where(
        known, [middle - reach, middle + reach], np.nan
    )
    found["status"] = np.where(known & (square <= 0), "unbounded", found["status"])
    frame = pd.DataFrame(analysis.fit.parameters.keys).iloc[attributes].reset_index(drop=True)
    notes = [f"In units of {price}, with Fieller's intervals."]
    notes += ["Each is the mean over people."] * bool(analysis.fit.settings.structure.mixing.random)
    return frame.assign(**found), notes
