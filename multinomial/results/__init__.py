"""The objects that users hold. Their methods are grouped by job, and each only delegates."""

from multinomial.results.imputations import Imputations
from multinomial.results.model import (
    ChoiceResults,
    MultinomialLogit,
    MultinomialResults,
    OrdinalResults,
    Results,
)
from multinomial.results.path import LassoPath

__all__ = [
    "ChoiceResults",
    "Imputations",
    "LassoPath",
    "MultinomialLogit",
    "MultinomialResults",
    "OrdinalResults",
    "Results",
]
