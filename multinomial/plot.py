"""Figures for a paper. Each takes the fit first, accepts `ax=` and returns the figure."""

import sys as _sys
from types import ModuleType as _ModuleType

from multinomial.output.hints import INSTEAD as _INSTEAD
from multinomial.output.plots.along import probabilities
from multinomial.output.plots.caterpillar import caterpillar
from multinomial.output.plots.decisions import decision_curve
from multinomial.output.plots.dose_response import odds_ratio_curve
from multinomial.output.plots.forests import forest, marginal_effects
from multinomial.output.plots.lasso import lasso_path, lasso_validation
from multinomial.output.plots.outcome_pairs import odds_ratios
from multinomial.output.plots.predictions import calibration, confusion
from multinomial.output.plots.roc import roc
from multinomial.output.tables.flow import flow_diagram as flow

__all__ = [
    "calibration",
    "caterpillar",
    "confusion",
    "flow",
    "decision_curve",
    "forest",
    "lasso_path",
    "lasso_validation",
    "marginal_effects",
    "odds_ratio_curve",
    "odds_ratios",
    "probabilities",
    "roc",
]


class _Figures(_ModuleType):
    def __call__(self, *_: object, **__: object) -> None:
        raise TypeError(f"mn.plot holds several figures. Use {_INSTEAD['plot']}.")


_sys.modules[__name__].__class__ = _Figures
