"""A fit: what was estimated, and what was found. It holds no rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError
from multinomial.estimators.methods import METHODS, MaximumLikelihood, Method
from multinomial.estimators.options import FitOptions
from multinomial.estimators.search import Search
from multinomial.families.averaged import Averaged
from multinomial.families.family import Family
from multinomial.families.parameters import Parameters
from multinomial.numerics import Array
from multinomial.numerics.columns import Columns
from multinomial.numerics.restriction import Restriction
from multinomial.numerics.solution import Solution


@dataclass(frozen=True)
class Fit:
    """The result of any method.

    A method that stops short of the maximum on purpose, as nnet's does, keeps the maximum
    in `maximum`, and says in `notes` how far off it is. `crossing` counts the observations
    whose fitted probabilities would be negative.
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
    crossing: float = 0.0
    penalty: float = 0.0  # the lasso's, as given or as cross-validation chose it
    # The stepwise searches that chose the terms, in their order.
    searches: tuple[Search, ...] = ()

    @property
    def exact(self) -> Solution:
        return self.maximum or self.solution

    @property
    def approximate(self) -> bool:
        """Whether the figures reproduce another program's, and not the exact maximum."""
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

    @cached_property
    def restriction(self) -> Restriction | None:
        return self.parameters.restriction(self.solution.basis)

    @property
    def n_fixed(self) -> int:
        """The number of directions in which the working coefficients can't move."""
        return 0 if self.restriction is None else self.restriction.count

    @property
    def n_random(self) -> int:
        """The number of parameters in the covariance of the random intercepts."""
        return 0 if self.solution.random is None else len(self.solution.random.directions)

    @property
    def contains_null(self) -> bool:
        """Whether the model of intercepts alone is a special case of this one."""
        constant, restriction = self.solution.basis.constant, self.restriction
        if constant is None or restriction is None:
            return constant is not None
        intercepts = np.kron(np.eye(self.n_classes - 1), constant)
        return not restriction.origin.any() and np.allclose(intercepts @ restriction.fixed, 0)

    def require_unordered(self, what: str) -> None:
        if self.parameters.is_ordered:
            raise MultinomialError(
                f"{what} is about pairs of classes, which an ordinal model doesn't compare. Ask it "
                "of a fit from multinom."
            )

    def against(self, baseline: int) -> "Fit":
        if baseline == self.baseline:
            return self
        return replace(self, parameters=replace(self.parameters, baseline=baseline))

    def require_independent(self, what: str) -> None:
        if self.solution.random is not None:
            raise MultinomialError(
                f"{what} rests on each row's own likelihood, which a model with random intercepts "
                "doesn't have."
            )

    def distribution(self, x: Columns, offset: Array | None) -> Family:
        """Return the family at some rows, averaged over any random intercepts."""
        linear, random = self.linear(x, offset), self.solution.random
        if random is None or random.shift is not None:
            return self.family(linear)
        return cast(Family, Averaged(self.family, linear, random.loadings))

    def linear(self, x: Columns, offset: Array | None) -> Array:
        linear, random = self.fixed_part(x, offset), self.solution.random
        return linear if random is None or random.shift is None else linear + random.shift[:, None]

    def fixed_part(self, x: Columns, offset: Array | None) -> Array:
        linear = x.times(self.solution.finite_coef)
        return linear if offset is None else linear + offset

    @cached_property
    def unidentified_columns(self) -> Array:
        """Mark the aliased columns, and those whose coefficients change meaning because of them.

        As in R, the last of some collinear columns is aliased, and the other coefficients are
        those of the model without it. That changes their meaning if a term loses only some of
        its columns to other terms, or if an interaction loses one to a term within it. Then
        every column in the collinearity is marked, as it always is for nnet, which drops no
        column.
        """
        aliased, terms = ~self.solution.basis.kept, self.spec.design.terms
        marked = aliased.copy()
        if not aliased.any():
            return marked
        for members, at in zip(self.solution.alias_members(), np.flatnonzero(aliased), strict=True):
            involved = [term for term in terms if members[term.span].any()]
            term = next((each for each in involved if each.start <= at < each.stop), None)
            partly = term is not None and len(involved) > 1 and not aliased[term.span].all()
            within = term is not None and any(
                set(t.variables) < set(term.variables) for t in involved
            )
            if self.approximate or partly or within:
                marked |= members
        return marked
