"""The keywords of the fit step, sorted into the model's, the solver's and the variance's.

None stands for a keyword that wasn't given.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from multinomial import limits
from multinomial.data.options import DataOptions
from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, check_choice, check_whole, quoted
from multinomial.keywords import options_of
from multinomial.models.penalties import LassoOptions, is_finite_number
from multinomial.models.structures import STRUCTURE_KEYWORDS, Structure
from multinomial.models.support import refusal, require_support

SOLVERS = {"newton": "Newton", "nnet": "as R's nnet", "gd": "gradient descent"}
_ONLY_FOR = {
    "ridge": ("newton", "gd"),
    "decay": ("nnet",),
    **dict.fromkeys(["learning_rate", "batch_size"], ("gd",)),
}
_LEAST = {"maxiter": 1, "batch_size": 1, "seed": 0, "replications": 2, "points": 3}
_LEAST |= {"draws": 16, "starts": 1}
_MOST = {"draws": limits.DRAWS, "starts": limits.STARTS}
_OF_MIXINGS = {
    **dict.fromkeys(
        ["re_covariance", "points", "draws"], "random effects, such as (1 | id) or random="
    ),
    "starts": "latent_classes",
}


@dataclass(frozen=True)
class ModelSettings:
    """What is fitted. `ridge` may be "cv", and the lasso's penalty a rule."""

    structure: Structure = Structure()
    re_covariance: str | None = None
    firth: bool = False
    ridge: float | str | None = None
    decay: float | None = None
    lasso: LassoOptions | None = None


@dataclass(frozen=True)
class SolverSettings:
    name: str = "newton"
    maxiter: int | None = None
    points: int | None = None
    draws: int | None = None
    starts: int | None = None
    reltol: float | None = None
    abstol: float | None = None
    trace: bool | None = None
    learning_rate: float | None = None
    batch_size: int | None = None


@dataclass(frozen=True)
class VarianceSettings:
    cov_type: str | None = None
    replications: int | None = None


_MODEL = ("re_covariance", "ridge", "decay", "lasso")
_SOLVER = tuple(each.name for each in fields(SolverSettings))[1:]
_VARIANCE = ("cov_type", "replications")
FIT_KEYWORDS = ("method", *STRUCTURE_KEYWORDS, *_MODEL, *_SOLVER, *_VARIANCE, "seed", "progress")


@dataclass(frozen=True)
class Settings:
    """All that a refit needs to be made in the same way."""

    model: ModelSettings = ModelSettings()
    solver: SolverSettings = SolverSettings()
    variance: VarianceSettings = VarianceSettings()
    seed: int | None = None
    progress: bool | None = None

    @classmethod
    def of(
        cls, given: Mapping[str, Any], structure: Structure = ModelSettings.structure
    ) -> "Settings":
        """Check and sort the user's keywords, apart from those of the structure."""
        method = given.get("method", "newton")
        if given.get("lasso") is not None:
            require_support(structure.kinds, "lasso")
        used = {name: value for name, value in given.items() if value is not None}
        _check(method, used, "seed" in structure.mixing.keywords)
        model, solver, variance = (
            {name: given.get(name) for name in names} for names in (_MODEL, _SOLVER, _VARIANCE)
        )
        return cls(
            ModelSettings(structure, firth=method == "firth", **model),
            SolverSettings("newton" if method == "firth" else method, **solver),
            VarianceSettings(**variance),
            given.get("seed"),
            given.get("progress"),
        )

    @property
    def method(self) -> str:
        return "firth" if self.model.firth else self.solver.name

    @property
    def structure(self) -> Structure:
        return self.model.structure

    @property
    def keywords(self) -> dict[str, Any]:
        """What `of` takes, less what wasn't given."""
        every = vars(self.model) | vars(self.solver) | vars(self.variance) | vars(self)
        given = {name: every.get(name) for name in FIT_KEYWORDS}
        return {name: value for name, value in given.items() if value is not None} | {
            "method": self.method
        }

    def kinds(self, spec: Specification) -> list[str]:
        """List the entries of `support.LACKS` that apply to a fit."""
        model = self.model
        found = model.structure.mixing_kinds(spec)
        found += [f'method="{self.method}"'] * (self.method != "newton")
        found += [name for name in ("ridge", "decay", "lasso") if getattr(model, name)]
        found += ["sparse input"] * spec.is_sparse
        return model.structure.kinds + found + ['ridge="cv"'] * isinstance(model.ridge, str)

    @property
    def takes_sparse(self) -> bool:
        """Whether a sparse `exog` can stay so. Other fits need p x p matrices anyway."""
        is_plain = self.structure.kinds == ["multinomial"] and self.method == "newton"
        return is_plain and bool(self.model.ridge or self.model.lasso)

    @property
    def chooses_penalty(self) -> bool:
        """Whether cross-validation sets the penalty's strength."""
        model = self.model
        return isinstance(model.lasso.penalty if model.lasso else model.ridge, str)

    def with_structure(self, structure: Structure) -> "Settings":
        """Another mixing leaves behind the old one's own options."""
        if stale := self.structure.mixing.keywords - structure.mixing.keywords:
            return self.of(self.keywords | dict.fromkeys(stale), structure)
        return replace(self, model=replace(self.model, structure=structure))

    def check_used(self, spec: Specification, given: Iterable[str]) -> None:
        """Refuse the given keywords of a mixing that the model doesn't have."""
        used = self.structure.mixing.keywords
        if not refusal(self.kinds(spec), "random_effects"):
            used = {"re_covariance", "points", "draws"}
        for name in (self.keywords.keys() & _OF_MIXINGS.keys() & set(given)) - used:
            raise MultinomialError(f"{name} is for a model with {_OF_MIXINGS[name]}.")

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """Apply changes. A new method leaves behind the old one's own options."""
        method, cov_type = changes.get("method", self.method), self.variance.cov_type
        stale = {name for name, methods in _ONLY_FOR.items() if method not in methods}
        if method != self.method:
            stale |= {"maxiter", "seed"}
        if "ridge" in changes:
            stale.add("seed")
        if changes.get("cov_type", cov_type) == "bootstrap":
            stale.discard("seed")
        elif cov_type == "bootstrap":
            stale |= {"seed", "replications"}
        return self.of(self.keywords | dict.fromkeys(stale) | dict(changes), self.structure)

    @property
    def for_refits(self) -> "Settings":
        return replace(self, solver=replace(self.solver, trace=None))

    def given(self, settings: Any) -> Any:
        """Build a solver's own settings from those keywords that were given."""
        names = {each.name for each in fields(settings)}
        return settings(**{name: value for name, value in self.keywords.items() if name in names})


def _check(method: Any, given: Mapping[str, Any], is_seeded: bool) -> None:
    check_choice("method", method, ["newton", "firth", "nnet", "gd"])
    for name, methods in _ONLY_FOR.items():
        if given.get(name) and method not in methods:
            raise MultinomialError(
                f"{name} is an option of method {quoted(methods, last='or')}, not of {method!r}."
            )
    structures = [None, "unstructured", "independent", "shared"]
    check_choice("re_covariance", given.get("re_covariance"), structures)
    if "lasso" in given:
        if not isinstance(given["lasso"], LassoOptions):
            raise MultinomialError("For the lasso, use mn.lasso(formula, data).")
        for name in given.keys() - {"lasso", "progress", *["method"] * (method == "newton")}:
            raise MultinomialError(
                f"A lasso fit takes no {name}. To refit with no penalty, add lasso=None."
            )
    is_tuned = isinstance(given.get("ridge"), str) and given["ridge"] == "cv"
    is_bootstrap = isinstance(given.get("cov_type"), str) and given["cov_type"] == "bootstrap"
    if "seed" in given and not (is_tuned or is_bootstrap or is_seeded or "batch_size" in given):
        raise MultinomialError(
            'seed is only used with a bootstrap, ridge="cv", batch_size, random or latent_classes.'
        )
    if {"points", "draws"} <= given.keys():
        raise MultinomialError("Give points for quadrature, or draws, but not both.")
    if "replications" in given and not is_bootstrap:
        raise MultinomialError('replications is only used with cov_type="bootstrap".')
    for name in given.keys() & _LEAST.keys():
        check_whole(name, given[name], _LEAST[name], _MOST.get(name))
    for name in given.keys() & {
        "reltol",
        "abstol",
        "decay",
        "learning_rate",
        *["ridge"] * (not is_tuned),
    }:
        value = given[name]
        if not is_finite_number(value) or value < 0 or (name == "learning_rate" and not value):
            wanted = "above 0" if name == "learning_rate" else "of 0 or more"
            also = ', or "cv"' if name == "ridge" else ""
            raise MultinomialError(f"{name} must be a number {wanted}{also}, not {value!r}.")


def split_keywords(given: Mapping[str, Any]) -> tuple[DataOptions, dict[str, Any]]:
    """Sort `multinom`'s keywords into those that choose the rows, and those of the fit."""
    return options_of(DataOptions, dict(given)), {
        name: given[name] for name in FIT_KEYWORDS if name in given
    }
