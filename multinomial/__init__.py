"""Multinomial logistic regression with R's formulas, in the style of statsmodels.

A first fit:

>>> import multinomial as mn
>>> voters = mn.datasets.load("election")  # or mn.read("my_file.csv")
>>> fit = mn.multinom("party ~ age + education", voters, baseline="Democrat")

What R does with a function of the fit is mostly a member of the fit here:

    fit.summary()             coefficients, p-values and odds ratios
    fit.odds_ratios()         exp(coef), with confidence intervals
    fit.relevel("Republican") the same fit against another baseline
    fit.predict(voters)       each row's probabilities
    fit.pred_table()          observed against predicted classes
    fit.anova()               a test of each term
    fit.marginal_effects()    effects on the probabilities
    mn.table(fit)             a table for a paper; add .save("table.docx")
    mn.plot.forest(fit)       a figure of the odds ratios

help(mn.multinom) gives the options. mn.ordinal fits ordered classes, and mn.choice fits choices
among alternatives.
"""

import importlib as _importlib
import typing as _typing

from multinomial import datasets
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
from multinomial.data.wide import to_long
from multinomial.ensembles.classes import one_vs_baseline, one_vs_one, one_vs_rest, output_codes
from multinomial.ensembles.labels import multilabel
from multinomial.errors import MultinomialError, MultinomialWarning, SeparationWarning
from multinomial.output.hints import not_in_package as _not_in_package
from multinomial.output.language import languages
from multinomial.results import (
    ChoiceResults,
    Imputations,
    LassoPath,
    MultinomialLogit,
    MultinomialResults,
    OrdinalResults,
)
from multinomial.validation.splitting import train_test_split

if _typing.TYPE_CHECKING:
    from multinomial import plot
    from multinomial.files import read
    from multinomial.output.tables.descriptive import table_one
    from multinomial.output.tables.flow import flow
    from multinomial.output.tables.regression import table
    from multinomial.output.writers.table import Table

# No fit needs these, so each is imported from its module on first use.
_LATER = {
    "Table": "output.writers.table",
    "flow": "output.tables.flow",
    "plot": "plot",
    "read": "files",
    "table": "output.tables.regression",
    "table_one": "output.tables.descriptive",
}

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
    "to_long",
    "train_test_split",
]


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]


if not _typing.TYPE_CHECKING:  # a type checker would take any name for valid

    def __getattr__(name):
        if name not in _LATER:
            raise _not_in_package(name, MultinomialResults)
        module = _importlib.import_module(f"{__name__}.{_LATER[name]}")
        return globals().setdefault(name, module if name == "plot" else getattr(module, name))
