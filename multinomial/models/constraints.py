"""Linear equalities among a model's parameters, and the predictor that keeps to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg

from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, listing
from multinomial.formula.design import Design, TermColumns
from multinomial.formula.nodes import columns_of
from multinomial.formula.terms import label
from multinomial.models.family import Family
from multinomial.models.hypotheses import parse_hypotheses, written_out
from multinomial.models.parameters import ALL, Parameters
from multinomial.models.predictor import ColumnPredictor, Predictor, Sums
from multinomial.numerics import Array
from multinomial.numerics.covariance import Gradient, dense, lengths_of
from multinomial.numerics.restriction import DEPENDENT, Restriction, solved
from multinomial.numerics.rows import Block


@dataclass(frozen=True)
class Constraint:
    """A weighted sum of coefficients, as (class, column, weight), and its value.

    `text` is against `baseline`. That has its weight too, so the meaning holds against any other.
    `alike` has the first model's terms that read the same columns of the data as its own do.
    """

    text: str
    weights: tuple[tuple[Any, str, float], ...]
    value: float
    baseline: Any
    alike: tuple[tuple[str, ...], ...] = ()


def _independent(rows: Array, constraints: Sequence[Constraint]) -> list[int]:
    """Return the places of those that earlier ones don't imply, and refuse any they contradict."""
    rows, values = rows[:, rows.any(axis=0)], np.array([each.value for each in constraints])
    sizes = np.linalg.norm(rows, axis=1)
    rows, values = rows / sizes[:, None], values / sizes
    if np.linalg.matrix_rank(rows) == len(rows):
        return list(range(len(rows)))
    kept = [0]
    for at in range(1, len(rows)):
        weights = linalg.lstsq(rows[kept].T, rows[at])[0]
        if np.linalg.norm(rows[at] - weights @ rows[kept]) > 1e-12:
            kept.append(at)
        elif abs(values[at] - weights @ values[kept]) > 1e-10 * np.abs(values[: at + 1]).max():
            involved = [*np.array(kept)[np.abs(weights) > 1e-10], at]
            raise MultinomialError(
                "The constraints contradict each other: "
                f"{listing((constraints[each].text for each in involved), 10)}."
            )
    return kept


def read_constraints(
    given: Any, spec: Specification, parameters: Parameters
) -> tuple[Constraint, ...]:
    """Read the user's constraints into a form that any refit can take."""
    if given is None or (isinstance(given, list) and not given):
        return ()
    (matrix, values), names = parse_hypotheses(given, parameters.names), _lasting_names(spec)
    return tuple(
        Constraint(
            written_out(row, value, parameters.names),
            tuple((label, names[at], weight) for label, at, weight in parameters.weights_of(row)),
            float(value),
            parameters.classes[parameters.baseline],
            _alike(spec.design, np.isin(np.arange(len(names)), parameters.column_of[row != 0])),
        )
        for row, value in zip(matrix, values, strict=True)
    )


def _lasting_names(spec: Specification) -> list[str]:
    """Name the design's columns so that x:b and b:x are the same."""
    names = list(spec.design.names)
    for term in () if spec.from_arrays else spec.design.terms:
        if len(term.variables) > 1:
            parts = (sorted(map(str.__add__, term.variables, each)) for each in term.parts())
            names[term.span] = map(":".join, parts)
    return names


def _reads(design: Design, term: TermColumns) -> frozenset[str]:
    return frozenset(columns_of(*(design.variables[text].node for text in term.variables)))


def _alike(design: Design, used: Array) -> tuple[tuple[str, ...], ...]:
    """List each used term's columns of the data, and then the other terms that read just those."""
    found = []
    for term in (term for term in design.terms if used[term.span].any()):
        reads = _reads(design, term)
        others = (t for t in design.terms if t is not term and _reads(design, t) == reads)
        found.append(
            (label(tuple(sorted(reads))), *(label(tuple(sorted(t.variables))) for t in others))
        )
    return tuple(found)


def applying(constraints: Sequence[Constraint], spec: Specification) -> Iterator[Constraint]:
    """Put them in this design's names. Skip one that holds of itself, since its terms are gone."""
    design, names = spec.design, dict(zip(_lasting_names(spec), spec.design.names, strict=True))
    for each in constraints:
        if all(name in names and k in (ALL, *spec.classes) for k, name, _ in each.weights):
            yield replace(each, weights=tuple((k, names[name], w) for k, name, w in each.weights))
            continue
        # A term that is still there in another form, as C(g) is for g, is not gone.
        lives_on = any(
            label(tuple(sorted(_reads(design, term)))) == reads
            and label(tuple(sorted(term.variables))) not in others
            for reads, *others in each.alike
            for term in design.terms
        )
        if each.value or lives_on or any(name in names for _, name, _ in each.weights):
            raise MultinomialError(
                f"The constraint {each.text} needs a coefficient that this model lacks. Fit it "
                "with other constraints, or with constraints=None."
            )


@dataclass(frozen=True)
class Constrained(ColumnPredictor):
    """Another predictor, whose θ is `origin` + `free` @ this one's. `free` is orthonormal.

    It has coefficients by class, like any `ColumnPredictor`, only if the other does.
    """

    inner: Any
    free: Array
    origin: Array

    @classmethod
    def within(cls, inner: Predictor, restriction: Restriction) -> "Constrained":
        return cls(inner, restriction.free, restriction.origin)

    @classmethod
    def of(cls, inner: Predictor) -> Predictor:
        """Impose the constraints of a predictor's parameters, if there are any."""
        parameters = inner.parameters
        if not parameters.constraints:
            return inner
        matrix = np.array([parameters.row_of(each.weights) for each in parameters.constraints])
        for row, each in zip(matrix, parameters.constraints, strict=True):
            if row[inner.aliased].any():
                raise MultinomialError(f"The constraint {each.text} is on an aliased column.")
        kept = _independent(matrix, parameters.constraints)
        fixed, upper = linalg.qr(inner.gradient_of(matrix[kept]).T, mode="economic")
        values = [parameters.constraints[at].value for at in kept]
        origin = fixed @ linalg.solve_triangular(upper, values, "T")
        return cls.within(inner, Restriction(fixed, origin))

    parameters = property(lambda self: self.inner.parameters)
    basis = property(lambda self: self.inner.basis)
    bases = property(lambda self: self.inner.bases)

    @property
    def size(self) -> int:
        return self.free.shape[1]

    def _moved(self, thetas: Array) -> Array:
        return thetas[..., : self.size] @ self.free.T

    def _free_part(self, gradients: Array) -> Array:
        """A gradient that the constraints cancel is made exactly 0, which marks it as fixed."""
        found = gradients @ self.free
        return found * (lengths_of(found) >= DEPENDENT * lengths_of(gradients))[:, None]

    def working_columns(self, x: Any) -> Any:
        return self.inner.working_columns(x)

    def working(self, block: Block) -> Block:
        return self.shifted(self.inner.working(block))

    def shifted(self, block: Block) -> Block:
        """Add the origin's part to the offsets of one of the other predictor's working blocks."""
        if not self.origin.any():
            return block
        return replace(block, offset=self.inner.linear(block, self.origin))

    def expand(self, thetas: Array) -> Array:
        return self.inner.expand(self._moved(thetas))

    def reduce(self, gradients: Array) -> Array:
        return self.inner.reduce(gradients) @ self.free

    def changes(self, z: Any, thetas: Array) -> Array:
        return self.inner.changes(z, self._moved(thetas))

    def pull_back(self, z: Any, d: Array) -> Array:
        return self.inner.pull_back(z, d) @ self.free

    def row_gradients(self, z: Any, d: Array) -> Array:
        return self.inner.row_gradients(z, d) @ self.free

    def information(self, *given: Any) -> Array:
        return self.inner.information(*given)

    def assembled(self, information: Array) -> Array:
        return self.free.T @ self.inner.assembled(information) @ self.free

    def sums(self, block: Block, family: Family, thetas: Array, curvature: bool) -> Sums:
        found = self.inner.sums(block, family, self._moved(thetas), curvature)
        return found._replace(gradient=found.gradient @ self.free)

    def narrowed(self, family: Family) -> tuple[Predictor, Callable[[Block], Block]] | None:
        found = self.inner.narrowed(family)
        return found and (replace(self, inner=found[0]), found[1])

    def squares(self, z: Any, d: Array, weights: Array) -> Array:
        return self.free.T @ self.inner.squares(z, d, weights) @ self.free

    def information_by(self, z: Any, weights: Array, groups: Array, n_groups: int) -> Array:
        return self.free.T @ self.inner.information_by(z, weights, groups, n_groups) @ self.free

    def linear_covariance(self, z: Any, n_rows: int, covariance: Array) -> Array:
        return self.inner.linear_covariance(z, n_rows, self.free @ covariance @ self.free.T)

    def coefficients(self, theta: Array) -> Array:
        return self.inner.coefficients(self.origin + self._moved(theta))

    def from_coefficients(self, gradients: Array) -> Array:
        return self._free_part(self.inner.from_coefficients(gradients))

    def predict(self, x: Any, theta: Array) -> Array:
        return self.inner.predict(x, self.origin + self._moved(theta))

    def chain(self, x: Any, derivatives: Array) -> Gradient:
        return self._free_part(dense(self.inner.chain(x, derivatives)))

    def why_aliased(self, aliased: Array) -> str:
        return self.inner.why_aliased(aliased)

    def outside_span(self, x: Any) -> Array:
        return self.inner.outside_span(x)

    def reported(self, theta: Array) -> Array:
        return self.inner.reported(self.origin + self._moved(theta))

    def gradient_of(self, matrix: Array) -> Array:
        return self._free_part(self.inner.gradient_of(matrix))

    def restriction(self, matrix: Array, values: Any = 0.0) -> tuple[Array, Restriction] | None:
        if (unconstrained := self.inner.restriction(matrix, values)) is None:
            return None
        mixtures, whole = unconstrained
        size = float(np.linalg.norm(whole.origin) + np.linalg.norm(self.origin))
        wanted = (whole.origin - self.origin) @ whole.fixed
        found = solved(whole.fixed.T @ self.free, wanted, DEPENDENT, size)
        return found and (found[0] @ mixtures, found[1])

    @property
    def constants(self) -> Array | None:
        """Those of the other predictor's that the constraints leave free."""
        if (inner := self.inner.constants) is None:
            return None
        axes, lengths, _ = np.linalg.svd(self.free.T @ linalg.orth(inner), full_matrices=False)
        return axes[:, lengths > 1 - 1e-12]

    @property
    def contains_null(self) -> bool:
        if (constants := self.constants) is None or self.origin.any():
            return False
        return constants.shape[1] == self.inner.constants.shape[1]

    def start(self, linear: Array) -> Array:
        return self.inner.start(linear) @ self.free

    def against(self, baseline: int) -> Self:
        return replace(self, inner=self.inner.against(baseline))
