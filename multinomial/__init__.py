"""Multinomial logistic regression with R's formulas, in the style of statsmodels."""

from multinomial import datasets, plot
from multinomial.api import compare, crude_models, load, multinom, ordinal, pool, subgroups
from multinomial.checks.splitting import train_test_split
from multinomial.data.files import read
from multinomial.ensembles.classes import one_vs_baseline, one_vs_one, one_vs_rest, output_codes
from multinomial.ensembles.labels import multilabel
from multinomial.errors import MultinomialError, MultinomialWarning, SeparationWarning
from multinomial.output.tables.descriptive import table_one
from multinomial.output.tables.regression import table
from multinomial.output.writers.table import Table
from multinomial.results import LassoPath, MultinomialLogit, MultinomialResults
from multinomial.selection import lasso

__version__ = "0.3.0"

__all__ = [
    "LassoPath",
    "MultinomialError",
    "MultinomialLogit",
    "MultinomialResults",
    "MultinomialWarning",
    "SeparationWarning",
    "Table",
    "compare",
    "crude_models",
    "datasets",
    "lasso",
    "load",
    "multilabel",
    "multinom",
    "one_vs_baseline",
    "one_vs_one",
    "one_vs_rest",
    "ordinal",
    "output_codes",
    "plot",
    "pool",
    "read",
    "subgroups",
    "table",
    "table_one",
    "train_test_split",
]
