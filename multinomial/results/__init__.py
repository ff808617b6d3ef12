"""The objects that users hold. Their methods are grouped by job, and each only delegates."""

from multinomial.results.model import MultinomialLogit, MultinomialResults
from multinomial.results.path import LassoPath

__all__ = ["LassoPath", "MultinomialLogit", "MultinomialResults"]
