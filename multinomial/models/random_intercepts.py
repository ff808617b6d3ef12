"""The quick route for a softmax whose random effects shift all of a group's rows alike.

There exp(eta + shift) is a product. With a = exp(eta), b = exp(shift) and D = a'b, class k has the
probability a_k b_k / D, so only 1 / D is needed for every row and point. Matrix products do the
rest. `Posterior` is the reference for all of this.
"""

from functools import cached_property
from typing import Any, cast

import numpy as np

from multinomial.models.predictor import ColumnPredictor, in_two_parts, information_from
from multinomial.models.random_likelihood import Posterior, products_of
from multinomial.models.score_sums import ScoreSums
from multinomial.models.units import Derivatives
from multinomial.numerics import Array
from multinomial.numerics.columns import pairs

# The floor keeps 1 / D² finite. Shifts that reach it have no weight.
_LEAST_SHIFT = -300


class _Shifted:
    """G groups, whose G x K x S `odds` are moved by G x K x J shifts."""

    def __init__(self, odds: Array, counts: Array, shifts: Array) -> None:
        self._counts, self._shifts = counts, shifts - shifts.max(axis=1, keepdims=True)
        self.factors = np.exp(self._shifts.clip(_LEAST_SHIFT))
        self._sums = odds.mT @ self.factors

    def log_likelihoods(self) -> Array:
        """Return each group's, but for the part that the shifts don't change."""
        linear = self._counts.sum(axis=2)[:, None] @ self._shifts
        return (linear - self._counts.sum(axis=1)[:, None] @ np.log(self._sums))[:, 0]

    @cached_property
    def inverses(self) -> Array:
        """1 / D, G x S x J. It takes D's memory, so the log-likelihoods must come first."""
        return np.divide(1, self._sums, out=self._sums)


class InterceptsPosterior(Posterior):
    """Its predictor must give each class coefficients on the same columns."""

    @property
    def _predictor(self) -> ColumnPredictor:
        return cast(ColumnPredictor, self.batch.predictor)

    @cached_property
    def _linear(self) -> Array:
        linear = np.ascontiguousarray(self._fixed)
        return linear - linear.max(axis=1, keepdims=True)

    @cached_property
    def _odds(self) -> Array:
        return np.exp(self._linear)

    @cached_property
    def _expected(self) -> Array:
        """n a, which b / D turns into the expected counts."""
        return self._odds * self.batch.counts.sum(axis=1, keepdims=True)

    @cached_property
    def _columns(self) -> Array:
        return self.batch.by_unit(self.batch.columns)[:, :, :1]

    @property
    def _cells_each(self) -> int:
        return self.batch.counts.shape[2] + self.batch.predictor.size

    def _at(self, run: slice, u: Array) -> Any:
        shifts = self._columns[0, :, 0] @ self.deviations.at(u)
        return _Shifted(self._odds[run], self.batch.counts[run], shifts)

    @property
    def value(self) -> float:
        unshifted = np.einsum("gks,gks->g", self.batch.counts, self._linear)
        return super().value + float(unshifted @ self.batch.weights)

    def _slopes(self, modes: Array) -> tuple[Array, Array]:
        at, (first, second) = self._at(slice(None), modes), pairs(self._odds.shape[1], False)
        inverses = at.inverses
        expected = self._expected @ inverses * at.factors
        residuals = self.batch.counts.sum(axis=2)[..., None] - expected
        products = (self._expected * inverses.mT**2) @ self._odds.mT * at.factors * at.factors.mT
        return self._columns[0, :, 0].T @ residuals, products[:, first, second, None]

    def derivatives(self, by_unit: bool = False) -> Derivatives:
        batch, deviations, predictor = self.batch, self.deviations, self._predictor
        (n_groups, n_classes, n_rows), first = batch.counts.shape, predictor.size
        lower, upper = pairs(n_classes, diagonal=False)
        z = batch.by_unit(batch.rows.x.to_array())
        # A last column of 1s gives the scores of the shifts.
        with_ones = np.concatenate([z, np.ones((n_groups, 1, n_rows))], axis=1)
        observed = (batch.counts[:, 1:] @ with_ones.mT)[..., None]
        moves = self._columns[0, 1:, 0][:, deviations.effect].T
        of_pairs = self._expected[:, lower] * self._odds[:, upper]
        # The means of b_k b_l / D² times 1 and u, by row; of n p_k p_l times u u', by group.
        n_multipliers = 1 + self._dimensions
        by_row = np.zeros((n_groups, len(lower), n_multipliers, n_rows))
        by_group = np.zeros((n_groups, len(lower), len(pairs(n_multipliers, True)[0])))
        sums = ScoreSums(batch, first + len(moves), 1, by_unit, self.rule.is_simulated)
        for run, points, weights, families in self._weighed(keep=True):
            count = len(points)
            columns = self._expected[run, 1:, None] * with_ones[run, None]
            for part, at in families:
                multipliers, inverses = deviations.multipliers(points[..., part]), at.inverses
                weighted = multipliers * weights[:, None, part]
                scores = columns.reshape(count, -1, n_rows) @ inverses
                scores = scores.reshape(*columns.shape[:3], -1)
                scores *= at.factors[:, 1:, None]
                np.subtract(observed[run], scores, out=scores)
                fixed = predictor.reduce(np.moveaxis(scores[:, :, :-1], -1, 1)).mT
                features = moves @ scores[:, :, -1] * multipliers[:, deviations.multiplier]
                joined = np.concatenate([fixed, features], axis=1)
                sums.add(run, joined, weighted[:, :1], self._halves[part])
                squares = np.square(inverses, out=inverses)
                factors = at.factors[:, lower] * at.factors[:, upper]
                each = factors[:, :, None] * weighted[:, None]
                each = each.reshape(count, -1, factors.shape[2]) @ squares.mT
                by_row[run] += each.reshape(count, *by_row.shape[1:])
                factors *= of_pairs[run] @ squares
                by_group[run] += factors @ products_of(weighted, multipliers).mT
            sums.finish(run, self._errors[run])
        by_row *= (of_pairs * batch.weights[:, None, None])[:, :, None]
        by_group *= batch.weights[:, None, None]
        return self._from_sums(sums, self._information(z, by_row, by_group, sums.count))

    def _information(self, z: Array, by_row: Array, by_group: Array, count: int) -> Array:
        """Return the mean information of the predictor's parameters and the features, in all or
        for each of `count` groups."""
        effect, multiplier = self.deviations.effect, self.deviations.multiplier
        predictor, n_classes = self._predictor, self._odds.shape[1]
        lower, upper = pairs(n_classes, diagonal=False)

        def total(values: Array) -> Array:
            return values.reshape(count, -1, *values.shape[1:]).sum(axis=1)

        def reduced(values: Array) -> Array:
            """Turn a last axis of (K-1) r coefficients into θ's."""
            return predictor.reduce(values.reshape(*values.shape[:-1], n_classes - 1, -1))

        grams = [total((z * own[:, :1]) @ z.mT) for own in by_row.swapaxes(0, 1)]
        fixed = reduced(reduced(information_from(np.stack(grams, axis=1), n_classes)).mT)
        signs = (np.eye(n_classes)[:, lower] - np.eye(n_classes)[:, upper])[1:]
        gaps = signs.T @ self._columns[0, 1:, 0][:, effect]
        crossed = total(by_row @ z.mT[:, None])[:, :, multiplier]
        mixed = predictor.reduce(np.einsum("kp,pf,gpfr->gfkr", signs, gaps, crossed))
        moments = total(by_group)[..., self._product_numbers[multiplier][:, multiplier]]
        return in_two_parts(fixed, mixed.mT, np.einsum("pf,ph,gpfh->gfh", gaps, gaps, moments))
