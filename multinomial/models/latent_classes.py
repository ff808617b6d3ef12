"""Latent classes: each person has one of C sets of coefficients, by a multinomial logit."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from multinomial.errors import counted, listing
from multinomial.models.family import Family
from multinomial.models.mixed_parameters import MixedParameters, class_heading, class_name
from multinomial.models.mixing import Mixing, Slopes
from multinomial.models.parameters import Extra, Parameters
from multinomial.models.predictor import Predictor
from multinomial.models.reporting import Figures
from multinomial.models.softmax import SoftmaxRows, softmax
from multinomial.models.units import Batch, Derivatives, squares_by
from multinomial.numerics import Array
from multinomial.numerics.covariance import dense
from multinomial.text import Note


@dataclass(frozen=True)
class LatentClasses(Mixing):
    """θ has each class's `n_each` parameters, and then each later class's log-odds of membership.

    Those are linear in a constant, and in some `predictors`: columns of the design with these
    `names`, less their `centres` and over their `scales`. `shares` has the classes' mean
    probabilities. Of `n_starts`, `n_best` reached this fit. Along any `unbounded` directions, the
    likelihood rises without end.
    """

    column: str
    n_groups: int
    n_copies: int = field()
    n_each: int
    predictors: Array
    names: tuple[str, ...]
    centres: Array
    scales: Array
    shares: Array | None = None
    n_starts: int = 0
    n_best: int = 0
    unbounded: Array | None = None

    @property
    def size(self) -> int:  # type: ignore[override]
        return (self.n_copies - 1) * (self.n_each + 1 + len(self.predictors))

    n_estimated = size

    def split(self, theta: Array) -> tuple[Array, Array]:
        """Return each class's parameters, and its coefficients of membership."""
        own, membership = np.split(theta, [self.n_copies * self.n_each])
        membership = np.pad(membership.reshape(self.n_copies - 1, -1), [(1, 0), (0, 0)])
        return own.reshape(self.n_copies, -1), membership

    def joined(self, own: Array, membership: Array) -> Array:
        return np.append(own, membership[1:] - membership[0])

    def columns(self, x: Any, n_rows: int) -> Array:
        values = x.by_cell(self.predictors)[:, 0]
        return np.vstack([np.ones(n_rows), (values - self.centres[:, None]) / self.scales[:, None]])

    def part(self, batch: Batch, family: Family, theta: Array) -> "People":
        return People(batch, *self.split(theta))

    def by_size(self, theta: Array, shares: Array) -> tuple[Self, Array]:
        order = np.argsort(-shares.round(7), kind="stable")
        own, membership = self.split(theta)
        return replace(self, shares=shares[order]), self.joined(own[order], membership[order])

    def mixture(
        self, predictor: Predictor, family: Family, x: Any, linear: Array, theta: Array
    ) -> "OverClasses":
        columns = self.columns(x, linear.shape[1])
        return OverClasses(predictor, x, linear, columns, *self.split(theta))

    def parameters(self, plain: Parameters) -> Parameters:
        columns = [-1, *self.predictors.tolist()]
        own = [
            Extra(
                f"membership:{class_name(number)}",
                name,
                "Membership vs class 1",
                (name,),
                class_heading(number),
                column,
            )
            for number in range(1, self.n_copies)
            for name, column in zip(("(Intercept)", *self.names), columns, strict=True)
        ]
        return MixedParameters.of(plain, "Latent-class logit", own, self.n_copies)

    def figures(self, predictor: Predictor, theta: Array) -> Figures:
        (own, membership), others = self.split(theta), np.eye(self.n_copies - 1)
        to_raw = np.diag(np.append(1, 1 / self.scales))
        to_raw[0, 1:] = -self.centres / self.scales
        values = np.append(
            [predictor.reported(each) for each in own[1:]], membership[1:] @ to_raw.T
        )
        of_own, of_membership = (
            np.kron(others, dense(predictor.reported_gradient)),
            np.kron(others, to_raw),
        )
        gradient = np.zeros((len(values), len(theta)))
        gradient[: len(of_own), self.n_each : own.size] = of_own
        gradient[len(of_own) :, own.size :] = of_membership
        return Figures(values, gradient, np.zeros(len(values), int))

    def tastes(self, part: Any, estimates: Array, names: list[str]) -> tuple[Array, Array]:
        means = part.posterior @ estimates
        return means, np.einsum("gc,gcp->gp", part.posterior, (estimates - means[:, None]) ** 2)

    def undetermined(self, gradient: Array) -> Array | bool:
        if self.unbounded is None:
            return False
        moved = np.linalg.norm(gradient @ self.unbounded, axis=1)
        return moved > 1e-3 * np.linalg.norm(gradient, axis=1)

    @property
    def separation(self) -> str:
        return (self.unbounded is not None and self.unbounded.size > 0) * (
            "Some coefficients have no finite estimate: a class rules out some choices, or the "
            "predictors of membership rule out a class. The other estimates hold."
        )

    def notes(self, parameters: Parameters, theta: Array) -> list[Note]:
        shares = listing((f"{each:.1%}" for each in np.asarray(self.shares)), self.n_copies)
        notes = [
            Note.everywhere(
                f"Each {self.column} (n = {self.n_groups:,}) is in one of {self.n_copies} classes, "
                f"with shares of {shares}."
            )
        ]
        notes += [Note(self.separation)] * bool(self.separation)
        text = f"{self.n_best} of {counted(self.n_starts, 'start')} reached the best fit."
        if self.n_best == 1:
            return [*notes, Note.everywhere(f"{text} More starts may find a better one.")]
        return [*notes, Note(text)]

    def why_apart(self, smaller: Mixing) -> str:
        if smaller.n_copies != self.n_copies:
            return "the ratio between numbers of classes is not χ², so compare them by BIC"
        return "" if set(getattr(smaller, "names", ())) <= set(self.names) else "not nested"


class OverClasses:
    """Some cases' probabilities, averaged over the classes that their people may be in."""

    def __init__(
        self,
        predictor: Predictor,
        x: Any,
        linear: Array,
        columns: Array,
        own: Array,
        membership: Array,
    ) -> None:
        self._predictor, self._z, self._columns = predictor, predictor.working_columns(x), columns
        moves = predictor.changes(self._z, own - own[0])
        self._classes = [SoftmaxRows(linear + each) for each in moves.swapaxes(0, 1)]
        self._shares = softmax(membership @ columns)
        self._parts = np.array([each.probabilities for each in self._classes])
        self.probabilities = np.einsum("cn,ckn->kn", self._shares, self._parts)

    def slopes(self) -> Slopes:
        first, *others = (
            each.jacobian(lambda by_row: by_row) * share
            for each, share in zip(self._classes, self._shares, strict=True)
        )
        of_own = [
            np.array([self._predictor.row_gradients(self._z, by_cell[1:]).T for by_cell in each])
            for each in others
        ]
        gaps = (self._parts - self.probabilities)[1:] * self._shares[1:, None]
        found = np.hstack([*of_own, *(gaps[:, :, None] * self._columns)])
        return Slopes(
            first,
            found,
            np.eye(found.shape[1], found.shape[1] + self._predictor.size, self._predictor.size),
        )


class People:
    """A batch of people, with their G x C `posterior` probabilities of being in each class."""

    noise = 0.0

    def __init__(self, batch: Batch, own: Array, membership: Array) -> None:
        self.batch, rows, size = batch, batch.rows, len(own)
        self._columns = batch.by_unit(batch.columns)[:, :, 0]
        self._fitted = SoftmaxRows(
            batch.predictor.linear_each(rows, own).reshape(len(rows.counts), -1)
        )
        by_row = self._fitted.log_likelihoods(*rows.side_by_side(size))
        prior = SoftmaxRows(membership @ self._columns.T)
        joint = by_row.reshape(size, len(batch.numbers), -1).sum(axis=2) + prior.eta
        joint -= np.log(np.exp(prior.eta).sum(axis=0))
        tops = joint.max(axis=0)
        self.value = float((tops + np.log(np.exp(joint - tops).sum(axis=0))) @ batch.weights)
        self.prior, self.posterior = prior.probabilities.T, softmax(joint).T

    def derivatives(self, by_unit: bool = False) -> Derivatives:
        batch, jacobian = self.batch, self.batch.jacobian
        (n_people, n_classes), each = self.posterior.shape, jacobian.shape[3]
        count, weights = n_people if by_unit else 1, self.posterior * batch.weights[:, None]
        # Each person's score if the class were known, and the mean information.
        gaps = (np.eye(n_classes) - self.prior[:, None])[:, :, 1:]
        of_membership = (gaps[..., None] * self._columns[:, None, None]).reshape(
            *gaps.shape[:2], -1
        )
        scores = np.pad(of_membership, [(0, 0), (0, 0), (n_classes * each, 0)])
        shares = (self.prior * batch.weights[:, None])[..., None]
        information = squares_by(count, scores, scores * shares)
        probabilities = self._fitted.probabilities.reshape(len(batch.rows.counts), n_classes, -1)
        probabilities, totals = batch.by_unit(probabilities), batch.counts.sum(axis=1)
        flat = jacobian.reshape(n_people, -1, each)
        expected = probabilities * totals[:, None, :, None]
        residuals = (batch.counts[..., None] - expected).reshape(n_people, -1, n_classes)
        own_scores = residuals.mT @ flat
        means = probabilities.transpose(0, 2, 3, 1) @ jacobian.swapaxes(1, 2)
        for number in range(n_classes):
            own, weight = slice(number * each, (number + 1) * each), weights[:, number, None, None]
            scores[:, number, own], mean = own_scores[:, number], means[:, :, number]
            cells = expected[..., number].reshape(n_people, -1, 1) * weight
            information[:, own, own] = squares_by(count, flat, flat * cells)
            information[:, own, own] -= squares_by(count, mean, mean * (totals[..., None] * weight))
        mean = self.posterior[:, None] @ scores
        scores -= mean
        information -= squares_by(count, scores, scores * weights[..., None])
        mean = (mean[:, 0] * batch.weights[:, None]).reshape(count, -1, mean.shape[2])
        return Derivatives(mean.sum(axis=1), information)
