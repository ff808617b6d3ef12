"""A fit: what was estimated, and what was found. It holds no rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from multinomial.data.sample import Specification
from multinomial.estimators.methods import METHODS, MaximumLikelihood, Method
from multinomial.estimators.options import FitOptions
from multinomial.families.family import Family
from multinomial.families.parameters import Parameters
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.solution import Solution


@dataclass(frozen=True)
class Fit:
    """The result of any method.

    A method that stops short of the maximum on purpose, as nnet's does, keeps the maximum
    in `maximum`, and says in `notes` how far off it is.
    """

    spec: Specification
    options: FitOptions
    family: type[Family]
    parameters: Parameters
    solution: Solution
    maximum: Solution | None = None
    ridge: float = 0.0
    ridge_search: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()

    @property
    def exact(self) -> Solution:
        return self.maximum or self.solution

    @property
    def approximate(self) -> bool:
        """Whether the figures are another program's, and are shown even if they mean nothing."""
        return self.maximum is not None

    @property
    def method(self) -> Method:
        return METHODS[self.options.method]

    @property
    def objective(self) -> MaximumLikelihood:
        return self.method.objective

    @property
    def n_classes(self) -> int:
        return len(self.spec.classes)

    @property
    def baseline(self) -> int:
        return self.parameters.baseline

    @property
    def has_constant(self) -> bool:
        return self.solution.basis.constant is not None

    def against(self, baseline: int) -> "Fit":
        return replace(self, parameters=replace(self.parameters, baseline=baseline))

    def distribution(self, x: Columns, offset: Array | None) -> Family:
        """Return the family at the linear predictors of some rows."""
        return self.family(self.linear(x, offset))

    def linear(self, x: Columns, offset: Array | None) -> Array:
        linear = x.times(self.solution.finite_coef)
        return linear if offset is None else linear + offset

    @cached_property
    def unidentified_columns(self) -> Array:
        """Mark the columns whose coefficients collinearity leaves without their meaning.

        As in R, the last of some collinear columns is aliased, and the others stay. But if an
        interaction loses a column, the terms within it no longer refer to the reference level,
        so all that take part are marked. nnet drops no column, so there too all are marked.
        """
        aliased, terms = ~self.solution.basis.kept, self.spec.design.terms
        marked = aliased.copy()
        if not aliased.any():
            return marked
        for members, at in zip(self.solution.alias_members(), np.flatnonzero(aliased), strict=True):
            outer = next((set(t.variables) for t in terms if t.start <= at < t.stop), set())
            within = (term for term in terms if set(term.variables) < outer)
            if self.approximate or any(members[term.span].any() for term in within):
                marked |= members
        return marked
