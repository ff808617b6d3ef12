"""The settings of a lasso fit: all that is needed to repeat it on other rows."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from multinomial import limits
from multinomial.errors import MultinomialError, check_whole
from multinomial.formula.terms import Term

RULES = ("min", "1se")


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


@dataclass(frozen=True)
class LassoOptions:
    """`mn.lasso` describes them. `penalty` is a number, or the rule that chooses it."""

    penalty: float | str = "min"
    l1_ratio: float = 1.0
    grouped: bool = True
    whole_terms: bool = False
    unpenalised: tuple[Term, ...] = ()
    cv: int | None = 10
    seed: int = 0

    def __post_init__(self) -> None:
        penalty = self.penalty
        if not (
            penalty in RULES if isinstance(penalty, str) else is_number(penalty) and penalty > 0
        ):
            raise MultinomialError(
                f'The lasso\'s penalty must be a number above 0, "min" or "1se", not {penalty!r}.'
            )
        if not is_number(self.l1_ratio) or not 0 < self.l1_ratio <= 1:
            raise MultinomialError(
                f"l1_ratio must be above 0 and at most 1, not {self.l1_ratio!r}. For a ridge "
                "penalty alone, use ridge= in multinom."
            )
        for name in ("grouped", "whole_terms"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise MultinomialError(f"{name} must be True or False, not {value!r}.")
        if self.cv is not None:
            check_whole("cv", self.cv, 2, limits.REPLICATES)
        check_whole("seed", self.seed, 0)

    @property
    def title(self) -> str:
        return "lasso" if self.l1_ratio == 1 else "elastic net"
