"""The conditional logit's predictor, which with `softmax` gives its likelihood: columns that vary
by alternative, and columns of the case."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from multinomial.errors import listing
from multinomial.models.choice_parameters import ChoiceParameters
from multinomial.models.family import Distribution, Family
from multinomial.models.predictor import Predictor, in_two_parts, information_from, pair_grams
from multinomial.numerics import Array
from multinomial.numerics.basis import Basis
from multinomial.numerics.blocks import Blocks
from multinomial.numerics.columns import CaseColumns, Columns
from multinomial.numerics.rows import Block


@dataclass(frozen=True)
class ByAlternative(Predictor):
    """eta_k = b' v_k + a_k' c. θ has b, and then a_k for each alternative but the first.

    Only differences within a case matter, so v is the working form of the differences from the
    case's first alternative. A column with a slope for each alternative gives K of v's columns.
    """

    parameters: ChoiceParameters
    varying: Basis
    by_case: Basis

    @classmethod
    def of(
        cls,
        parameters: ChoiceParameters,
        rows: Blocks[Block],
        basis_of: Callable[[Blocks[Block], int | None], Basis],
    ) -> "ByAlternative":
        def differences(block: Block) -> Block:
            found = _differences(parameters, block.x)
            weights = np.tile(block.totals, found.shape[1])
            return Block(Columns(found.reshape(len(found), len(weights))), weights[None], weights)

        def of_cases(block: Block) -> Block:
            return replace(block, x=Columns(block.x.of_cases.dense[list(parameters.by_case)]))

        nothing = Basis.of_columns(np.eye(0))
        varies = parameters.shared or parameters.by_alternative
        return cls(
            parameters,
            basis_of(rows.map(differences), None) if varies else nothing,
            basis_of(rows.map(of_cases), parameters.intercept_at)
            if parameters.by_case
            else nothing,
        )

    @property
    def size(self) -> int:
        return self.varying.width + (self.n_classes - 1) * self.by_case.width

    def working_columns(self, x: CaseColumns) -> CaseColumns:
        of_cases = Columns(x.of_cases.dense[list(self.parameters.by_case)])
        varying = _times(self.varying.centred.T, _differences(self.parameters, x))
        of_cases = self.by_case.apply(of_cases)
        if x.like is None:
            return CaseColumns(varying, of_cases)
        # Alternatives share each a_k, so its columns join those that vary.
        takes = np.arange(1, self.n_classes)[:, None] == x.like[1:]
        own = (takes[:, None, :, None] * of_cases.dense[:, None]).reshape(-1, *varying.shape[1:])
        return CaseColumns(np.concatenate([varying, own]), Columns(of_cases.dense[:0]))

    def changes(self, z: CaseColumns, thetas: Array) -> Array:
        count, shape = len(z.varying), (len(thetas), z.varying.shape[1], z.of_cases.width)
        # New cases may have more unnamed alternatives than the fitted ones.
        linear = np.zeros((shape[1] + 1, len(thetas), z.varying.shape[2]))
        linear[1:] = _times(thetas[:, :count], z.varying).swapaxes(0, 1)
        linear[1:] += thetas[:, count : self.size].reshape(shape).swapaxes(0, 1) @ z.of_cases.dense
        return linear

    def pull_back(self, z: CaseColumns, d: Array) -> Array:
        d = d.swapaxes(0, 1)
        varying = _flat(d) @ _flat(z.varying).T
        return np.hstack([varying, _flat(d @ z.of_cases.dense.T)])

    def row_gradients(self, z: CaseColumns, d: Array) -> Array:
        by_case = d.T[:, :, None] * z.of_cases.dense.T[:, None]
        return np.hstack([np.einsum("skn,kn->ns", z.varying, d), _flat(by_case)])

    def information(
        self,
        z: Any,
        family: Family,
        fitted: Distribution,
        counts: Array,
        totals: Array,
        n_sets: int,
    ) -> Array:
        varying = z.varying if n_sets == 1 else np.tile(z.varying, n_sets)
        weighted = fitted.information_times(counts, totals, varying)
        weighted = np.moveaxis(
            weighted.reshape(*varying.shape[:2], n_sets, z.varying.shape[2]), 2, 0
        )
        of_varying = _flat(weighted) @ _flat(z.varying).T
        if not self.by_case.width:
            return of_varying
        grams = pair_grams(z.of_cases, family, fitted, counts, totals, n_sets)
        mixed = _flat(weighted @ z.of_cases.dense.T)
        return in_two_parts(of_varying, mixed, information_from(grams, self.n_classes))

    def outside_span(self, x: CaseColumns) -> Array:
        differences = _differences(self.parameters, x)
        varying = self.varying.outside_span(_flat(differences)).reshape(differences.shape[1:])
        of_cases = x.of_cases.dense[list(self.parameters.by_case)]
        return varying.any(axis=0) | self.by_case.outside_span(of_cases)

    @cached_property
    def _to_reported(self) -> Array:
        (_, varying), (_, by_case) = self.bases
        found, count = np.zeros((len(self.parameters.column_of), self.size)), self.varying.width
        found[varying[0], :count] = self.varying.transform
        found[by_case.ravel(), count:] = np.kron(
            self.parameters.equations[:, 1:], self.by_case.transform
        )
        return found

    def reported(self, theta: Array) -> Array:
        return self._to_reported @ theta[: self.size]

    def gradient_of(self, matrix: Array) -> Array:
        return matrix @ self._to_reported

    @property
    def bases(self) -> list[tuple[Basis, Array]]:
        shared, by_case, by_alternative = self.parameters.numbers
        return [(self.varying, np.append(shared, by_alternative)[None]), (self.by_case, by_case)]

    def why_aliased(self, aliased: Array) -> str:
        alone = np.zeros(len(aliased), bool)
        alone[self.aliased] = np.count_nonzero(self.collinearities, axis=0) == 1
        constant = alone & np.isin(self.parameters.column_of, self.parameters.shared)
        found = [super().why_aliased(aliased & ~constant)] if (aliased & ~constant).any() else []
        if constant.any():
            found.append(
                f"Constant within cases, so it can't tell their alternatives apart: "
                f"{listing(self.parameters.naming(constant), 12)}. Such a variable can enter an "
                "interaction or, with named alternatives, the formula's second part."
            )
        return " ".join(found)

    @property
    def constants(self) -> Array:
        """With no constants, the null model makes a case's alternatives equally likely."""
        if self.parameters.intercept_at is None:
            return np.empty((self.size, 0))
        own = np.kron(np.eye(self.n_classes - 1), np.asarray(self.by_case.constant)).T
        return np.pad(own, [(self.varying.width, 0), (0, 0)])


def _flat(values: Array) -> Array:
    """Join the last two axes."""
    return values.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])


def _times(matrix: Array, values: Array) -> Array:
    """Multiply along the first axis of `values`, more quickly than np.tensordot."""
    return (matrix @ _flat(values)).reshape(len(matrix), *values.shape[1:])


def _differences(parameters: ChoiceParameters, x: CaseColumns) -> Array:
    """Return v on raw columns, s x (K-1) x n. An alternative that is absent has 0."""
    shared, own = list(parameters.shared), list(parameters.by_alternative)
    found = np.empty((len(shared), x.varying.shape[1] - 1, x.varying.shape[2]))
    for each, column in zip(found, shared, strict=True):
        np.subtract(x.varying[column, 1:], x.of_cases.dense[column], out=each)
    if not own:
        return found
    classes, present = np.arange(len(parameters.classes)), np.asarray(x.present)
    like = classes if x.like is None else x.like
    is_own = (classes[:, None] == like)[:, None, :, None] * present
    is_first = (classes[:, None] == like[present.argmax(axis=0)])[:, None, None] * present
    each = is_own * x.varying[own] - is_first * x.of_cases.dense[own, None]
    return np.concatenate(
        [found, each[:, :, 1:].reshape(len(classes) * len(own), *found.shape[1:])]
    )
