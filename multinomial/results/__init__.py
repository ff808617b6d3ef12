"""The objects that users hold. Their methods are grouped by job, and each only delegates."""

from multinomial.results.model import MultinomialLogit, MultinomialResults

__all__ = ["MultinomialLogit", "MultinomialResults"]
