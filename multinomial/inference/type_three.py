"""Type III tests, which test a main effect averaged over the factors that it interacts with."""

from dataclasses import replace

import numpy as np
import pandas as pd

from multinomial.data.rebuild import rebuild_sample
from multinomial.inference.analysing import analyse
from multinomial.inference.analysis import Analysis
from multinomial.inference.model_tests import anova

NOTE = (
    "Type III: a main effect is averaged over the factors that it interacts with, and taken where "
    "such numbers are 0. Beside an empty cell it has no test."
)


def type_three_tests(analysis: Analysis, test: str | None) -> pd.DataFrame:
    """Test under contrasts that sum to 0. With others, it would be at the reference level."""
    analysis.fit.require("anova")
    design = analysis.spec.design
    recoded = {
        text: "sum"
        for term in design.terms
        for text in term.variables
        if len(term.variables) > 1
        and len(design.variables[text].levels or ()) > 1
        and not _sums_to_zero(design.variables[text].coding.matrix)
    }
    if recoded:
        first = analysis.sample
        analysis.fit.require(
            "type III tests of interactions", "Type III tests need sum contrasts, and recoding"
        )
        first = replace(first, contrasts=first.contrasts | recoded)
        sample = rebuild_sample(first, replace(first.formula, written=frozenset()), {}, True)
        analysis = analyse(sample, analysis.fit.baseline, analysis.fit.settings.for_refits)
    return anova(analysis, test, type_three=True)


def _sums_to_zero(matrix: np.ndarray | None) -> bool:
    return matrix is not None and np.allclose(matrix.sum(axis=0), 0)
