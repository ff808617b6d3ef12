"""The record of a stepwise search, from which validation repeats it."""

from dataclasses import dataclass

from multinomial.formula.terms import Formula


@dataclass(frozen=True)
class Search:
    """The model that a search started from, and the arguments of `step`."""

    start: Formula
    scope: str | None
    keep: str | None
    direction: str
    criterion: str
    p_enter: float
    p_remove: float
