"""Multinomial logistic regression with R's formulas, in the style of statsmodels."""

from multinomial import datasets, plot
from multinomial.alternatives.classes import one_vs_baseline, one_vs_one, one_vs_rest, output_codes
from multinomial.alternatives.labels import multilabel
from multinomial.comparison import compare
from multinomial.data.files import read
from multinomial.errors import MultinomialError, MultinomialWarning, SeparationWarning
from multinomial.model import MultinomialLogit, multinom
from multinomial.paper.crude import crude_models
from multinomial.paper.descriptive import table_one
from multinomial.paper.regression import table
from multinomial.report.tables.table import Table
from multinomial.results import MultinomialResults
from multinomial.splitting import train_test_split

__version__ = "0.1.0"

__all__ = [
    "MultinomialError",
    "MultinomialLogit",
    "MultinomialResults",
    "MultinomialWarning",
    "SeparationWarning",
    "Table",
    "compare",
    "crude_models",
    "datasets",
    "multilabel",
    "multinom",
    "one_vs_baseline",
    "one_vs_one",
    "one_vs_rest",
    "output_codes",
    "plot",
    "read",
    "table",
    "table_one",
    "train_test_split",
]
