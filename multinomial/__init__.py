"""Multinomial logistic regression with R's formulas, in the style of statsmodels."""

from multinomial import datasets
from multinomial.alternatives.classes import one_vs_baseline, one_vs_one, one_vs_rest, output_codes
from multinomial.alternatives.labels import multilabel
from multinomial.comparison import compare
from multinomial.errors import MultinomialError, MultinomialWarning, SeparationWarning
from multinomial.model import MultinomialLogit, multinom
from multinomial.results import MultinomialResults
from multinomial.splitting import train_test_split

__version__ = "0.1.0"

__all__ = [
    "MultinomialError",
    "MultinomialLogit",
    "MultinomialResults",
    "MultinomialWarning",
    "SeparationWarning",
    "compare",
    "datasets",
    "multilabel",
    "multinom",
    "one_vs_baseline",
    "one_vs_one",
    "one_vs_rest",
    "output_codes",
    "train_test_split",
]
