"""How well probabilities rank the classes: AUCs and the polytomous discrimination index.

Each score comes with its influence: its derivative with respect to each of the K x n counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, permutations

import numpy as np

from multinomial.numerics import Array

Metric = tuple[float, Array]
_legendre = cache(np.polynomial.legendre.leggauss)


@dataclass(frozen=True)
class Ranking:
    """The distinct values of one class's probability, from the lowest.

    `places` has each row's value among them, and `counts` each class's count at each value.
    """

    places: Array
    counts: Array

    @classmethod
    def of(cls, probs: Array, counts: Array) -> "Ranking":
        # Equal rows can differ in their last digits, and must still tie.
        mantissa, exponent = np.frexp(probs)
        places = np.unique(np.ldexp(mantissa.round(13), exponent), return_inverse=True)[1]
        return cls(places, np.array([np.bincount(places, own) for own in counts]))


def _below(shares: Array) -> Array:
    return shares.cumsum(axis=-1) - shares


def _above(shares: Array) -> Array:
    return _below(shares[..., ::-1])[..., ::-1]


def _chance_highest(counts: Array) -> Metric:
    """Draw a value from each row of counts: what is the chance that the first is the highest?

    Ties are broken by a uniform t. With f for the shares at a value and F for those below it,
    the chance is the sum over values of f_0 ∫ Π_j (F_j + t f_j) dt. The integrand is a
    polynomial, so Gauss-Legendre quadrature is exact.
    """
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / totals
    own, rivals = shares[0], shares[1:]
    below, by_share = _below(rivals), np.zeros_like(shares)
    points, weights = _legendre((len(counts) + 1) // 2)
    for t, weight in zip((points + 1) / 2, weights / 2, strict=True):
        beaten = below + t * rivals
        all_beaten = beaten.prod(axis=0)
        by_share[0] += weight * all_beaten
        # The product over the other rivals. It is unused where `beaten` is 0.
        rest = own * np.divide(all_beaten, beaten, out=np.zeros_like(beaten), where=beaten > 0)
        by_share[1:] += weight * (_above(rest) + t * rest)
    chance = float(own @ by_share[0])
    return chance, (by_share - chance) / totals


class Discrimination:
    """The scores of K x n probabilities. Classes with no observations take no part."""

    def __init__(self, counts: Array, probs: Array) -> None:
        self._counts, self._probs, self._shape = counts, probs, counts.shape
        self.present: list[int] = np.flatnonzero(counts.any(axis=1)).tolist()
        self._rankings = {k: Ranking.of(probs[k], counts) for k in self.present}

    def _mean(self, class_sets: Sequence[Sequence[int]]) -> Metric:
        """Average the chance that, of one case from each class of a set, the first class's
        case has the highest probability of that class."""
        total, influence = 0.0, np.zeros(self._shape)
        if len(self.present) < 2 or not set(chain(*class_sets)) <= set(self.present):
            return np.nan, influence
        for classes in map(list, class_sets):
            ranking = self._rankings[classes[0]]
            chance, by_value = _chance_highest(ranking.counts[classes])
            total += chance
            influence[classes] += by_value[:, ranking.places]
        return total / len(class_sets), influence / len(class_sets)

    def pair(self, first: int, second: int) -> Metric:
        """Return the AUC of p_i / (p_i + p_j) among the rows of classes i and j."""
        classes, influence = [first, second], np.zeros(self._shape)
        if not set(classes) <= set(self.present):
            return np.nan, influence
        rows = np.flatnonzero(self._counts[classes].any(axis=0))
        cells = np.array(classes)[:, None], rows
        # The odds rank as that share does, and keep their digits where it is near 1.
        ours, theirs = self._probs[cells].clip(1e-300)
        ranking = Ranking.of(ours / theirs, self._counts[cells])
        chance, by_value = _chance_highest(ranking.counts)
        influence[cells] = by_value[:, ranking.places]
        return chance, influence

    def auc(self) -> Metric:
        """Return Hand and Till's M: the mean AUC of p_i among the rows of classes i and j."""
        return self._mean(list(permutations(self.present, 2)))

    def pdi(self) -> Metric:
        return self._mean([[k, *(j for j in self.present if j != k)] for k in self.present])

    def against_rest(self, k: int) -> Metric:
        if len(self.present) < 2 or k not in self.present:
            return np.nan, np.zeros(self._shape)
        chance, by_value = _chance_highest(self._sides(k))
        in_rest = (np.arange(self._shape[0]) != k).astype(int)
        return chance, by_value[:, self._rankings[k].places][in_rest]

    def roc(self, k: int) -> tuple[Array, Array]:
        """Return the false and the true positive rates, as the threshold falls."""
        passed = np.pad(self._sides(k)[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
        true, false = passed / passed[:, -1:]
        return false, true

    def _sides(self, k: int) -> Array:
        counts = self._rankings[k].counts
        return np.array([counts[k], np.delete(counts, k, axis=0).sum(axis=0)])
