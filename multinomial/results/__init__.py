"""The results object. Its methods are grouped by job, each a line or two of delegation."""

from multinomial.results.model import MultinomialResults

__all__ = ["MultinomialResults"]
