"""The keywords of the fit step, and which methods honour them."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

from multinomial.errors import MultinomialError, check_choice, check_whole, quoted
from multinomial.estimators.lasso.options import LassoOptions
from multinomial.estimators.methods import METHODS
from multinomial.families.ordinal_parameters import KINDS, SEPARATE

_ONLY_FOR = {
    "ridge": ("newton", "gd"),
    "decay": ("nnet",),
    **dict.fromkeys(["learning_rate", "batch_size"], ("gd",)),
}


@dataclass(frozen=True)
class FitOptions:
    """None stands for a keyword that wasn't given."""

    method: str = "newton"
    ridge: float | str | None = None
    cov_type: str | None = None
    maxiter: int | None = None
    progress: bool | None = None
    reltol: float | None = None
    abstol: float | None = None
    decay: float | None = None
    trace: bool | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    seed: int | None = None
    replications: int | None = None
    constraints: Any = None
    kind: str | None = None
    order: Any = None
    nominal: Any = None
    re_covariance: str | None = None
    points: int | None = None
    lasso: LassoOptions | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, list(METHODS))
        for name, methods in _ONLY_FOR.items():
            if getattr(self, name) and self.method not in methods:
                raise MultinomialError(
                    f"{name} is an option of method {quoted(methods, last='or')}, not of "
                    f"{self.method!r}."
                )
        self._check_structure()
        self._check_lasso()
        if self.seed is not None and not self.is_random:
            raise MultinomialError('seed is only used with a bootstrap, ridge="cv" or batch_size.')
        if self.replications is not None and self.cov_type != "bootstrap":
            raise MultinomialError('replications is only used with cov_type="bootstrap".')
        for name, least in (
            ("maxiter", 1),
            ("batch_size", 1),
            ("seed", 0),
            ("replications", 2),
            ("points", 3),
        ):
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), least)
        for name in ("reltol", "abstol", "decay", "learning_rate", "ridge"):
            self._check_number(name, getattr(self, name))

    def _check_structure(self) -> None:
        check_choice(
            "re_covariance", self.re_covariance, [None, "unstructured", "independent", "shared"]
        )
        if self.kind != SEPARATE:
            check_choice("kind", self.kind, [None, *KINDS])
        if self.kind is None and (self.order is not None or self.nominal is not None):
            raise MultinomialError(
                "order and nominal are for ordered classes: use an ordinal model."
            )
        if self.kind is not None and self.constraints is not None:
            raise MultinomialError("constraints is for multinom. In ordinal, nominal= frees terms.")
        restricted = self.kind is not None or self.constraints is not None
        if restricted and (self.method != "newton" or self.ridge or self.lasso is not None):
            raise MultinomialError(
                "An ordinal or constrained model is fitted by maximum likelihood, so it takes no "
                "other method, no ridge and no lasso."
            )

    def _check_lasso(self) -> None:
        if self.lasso is None:
            return
        if not isinstance(self.lasso, LassoOptions):
            raise MultinomialError("For the lasso, use mn.lasso(formula, data).")
        for each in fields(self):
            if each.name not in ("lasso", "progress") and getattr(self, each.name) != each.default:
                raise MultinomialError(
                    f"A lasso fit takes no {each.name}. To refit with no penalty, add lasso=None."
                )

    @staticmethod
    def _check_number(name: str, value: Any) -> None:
        if value is None or (name == "ridge" and isinstance(value, str) and value == "cv"):
            return
        number = isinstance(value, Real) and not isinstance(value, bool)
        if not number or not 0 <= value < math.inf or (name == "learning_rate" and not value):
            wanted = "above 0" if name == "learning_rate" else "of 0 or more"
            also = ', or "cv"' if name == "ridge" else ""
            raise MultinomialError(f"{name} must be a number {wanted}{also}, not {value!r}.")

    @property
    def is_random(self) -> bool:
        return self.ridge == "cv" or self.batch_size is not None or self.cov_type == "bootstrap"

    @property
    def shrinks(self) -> bool:
        """Whether a penalty rules out ordinary tests and intervals."""
        return bool(self.ridge or self.decay or self.lasso)

    def changed(self, changes: dict[str, Any]) -> "FitOptions":
        """Apply changes. A new method leaves behind the old one's own options."""
        method = changes.get("method", self.method)
        stale: dict[str, Any] = {
            name: None for name, methods in _ONLY_FOR.items() if method not in methods
        }
        if method != self.method:
            stale["maxiter"] = None
        if "ridge" in changes or method != self.method:
            stale["seed"] = None
        if changes.get("cov_type", self.cov_type) == "bootstrap":
            stale.pop("seed", None)
        elif self.cov_type == "bootstrap":
            stale |= {"seed": None, "replications": None}
        return replace(self, **(stale | changes))

    def given(self, settings: Any) -> dict[str, Any]:
        """Return the keywords that were given, among the fields of a method's settings."""
        values = {field.name: getattr(self, field.name) for field in fields(settings)}
        return {name: value for name, value in values.items() if value is not None}
