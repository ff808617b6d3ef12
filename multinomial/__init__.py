"""Multinomial logistic regression with R's formulas, in the style of statsmodels."""

from multinomial import datasets, plot
from multinomial.api import (
    choice,
    compare,
    crude_models,
    estimate,
    impute,
    lasso,
    load,
    multinom,
    ordinal,
    pool,
    subgroups,
)
from multinomial.ensembles.classes import one_vs_baseline, one_vs_one, one_vs_rest, output_codes
from multinomial.ensembles.labels import multilabel
from multinomial.errors import MultinomialError, MultinomialWarning, SeparationWarning
from multinomial.files import read
from multinomial.output.language import languages
from multinomial.output.tables.descriptive import table_one
from multinomial.output.tables.flow import flow
from multinomial.output.tables.regression import table
from multinomial.output.writers.table import Table
from multinomial.results import (
    ChoiceResults,
    Imputations,
    LassoPath,
    MultinomialLogit,
    MultinomialResults,
    OrdinalResults,
)
from multinomial.validation.splitting import train_test_split

__version__ = "0.3.0"

__all__ = [
    "ChoiceResults",
    "Imputations",
    "LassoPath",
    "MultinomialError",
    "MultinomialLogit",
    "MultinomialResults",
    "MultinomialWarning",
    "OrdinalResults",
    "SeparationWarning",
    "Table",
    "choice",
    "compare",
    "crude_models",
    "datasets",
    "estimate",
    "flow",
    "impute",
    "languages",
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
