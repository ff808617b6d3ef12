"""Figures for a paper. Each takes the fit first, accepts `ax=` and returns the figure."""

from multinomial.output.plots.along import probabilities
from multinomial.output.plots.caterpillar import caterpillar
from multinomial.output.plots.dose_response import odds_ratio_curve
from multinomial.output.plots.forests import forest, marginal_effects
from multinomial.output.plots.lasso import lasso_path, lasso_validation
from multinomial.output.plots.outcome_pairs import odds_ratios
from multinomial.output.plots.predictions import calibration, confusion
from multinomial.output.plots.roc import roc

__all__ = [
    "calibration",
    "caterpillar",
    "confusion",
    "forest",
    "lasso_path",
    "lasso_validation",
    "marginal_effects",
    "odds_ratio_curve",
    "odds_ratios",
    "probabilities",
    "roc",
]
