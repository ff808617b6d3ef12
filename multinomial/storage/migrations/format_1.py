"""Format 1, of release 0.2.0, in which every model had (K-1) x r working coefficients.

Today's θ is an orthonormal part of those, so each stored vector and matrix is projected on it.
"""

from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from multinomial.data.sample import Rows, Specification
from multinomial.errors import MultinomialError
from multinomial.fitting.fit import Fit
from multinomial.fitting.nnet.following import as_nnet_has_it
from multinomial.fitting.random_effects import patterns_of
from multinomial.fitting.settings import FIT_KEYWORDS, Settings
from multinomial.inference.analysis import Analysis, Variance
from multinomial.inference.model_tests import has_null_ratio, null_ratio
from multinomial.inference.variances.delta import ModelBased
from multinomial.inference.variances.replicates import Replicates
from multinomial.models.by_class import ByClass
from multinomial.models.constraints import Constrained
from multinomial.models.effects import CONSTANT, Effects
from multinomial.models.model import Model
from multinomial.models.normal_effects import NormalEffects
from multinomial.models.ordinal_parameters import OrdinalParameters
from multinomial.models.penalties import Firth, Lasso, Penalty, Ridge
from multinomial.models.predictor import ColumnPredictor
from multinomial.models.random_likelihood import Rule
from multinomial.models.shared_slopes import SharedSlopes
from multinomial.models.structures import Ordinal, Structure
from multinomial.numerics.solution import Limit, Solution
from multinomial.storage.codec import Decoder, variance_of_copies

# The records that format 2 has dropped or redefined. They are read as plain namespaces.
_CHANGED = {
    *("fit", "options", "parameters", "ordinal parameters", "family", "solution", "covariance"),
    *("random intercepts", "mixed", "imputations"),
}


class Format1(Decoder):
    def __call__(self, stored: Any) -> Any:
        kind = stored.get("type") if isinstance(stored, dict) else None
        if kind in _CHANGED:
            return SimpleNamespace(**{key: self(value) for key, value in stored.items()})
        return super().__call__(stored | {"type": "limit"} if kind == "threshold limit" else stored)

    def analysis(self, stored: dict[str, Any]) -> Analysis:
        rows, old, variance = (self(stored[key]) for key in ("rows", "fit", "variance"))
        return migrated(rows, old, old.parameters.baseline, variance, self(stored["statistics"]))


def migrated(
    rows: Rows, old: Any, baseline: int, variance: Any, statistics: dict[str, Any]
) -> Analysis:
    """Build today's analysis from an old fit and its variance."""
    options, structure = (
        vars(old.options),
        Structure(tuple(vars(old.options).get("constraints") or ())),
    )
    if options.get("kind") is not None:
        structure = Ordinal(
            (), options["kind"], "logit", options["order"], options["nominal"] or ()
        )
    keywords = {name: options[name] for name in FIT_KEYWORDS if name in options}
    first = getattr(variance, "variances", [variance])[0]
    # Refits keep the errors that were then the default, where that has changed.
    recipe, kind = rows.spec.recipe, getattr(first, "cov_type", "nonrobust")
    changed = recipe.groups.sampling is not None or recipe.count_columns is not None
    if changed and not (old.ridge or keywords.get("lasso")):
        keywords["cov_type"] = keywords.get("cov_type") or kind
    settings, spec = Settings.of(keywords, structure), rows.spec
    penalty: Penalty = Firth() if settings.model.firth else Penalty()
    if old.ridge or settings.model.lasso:
        lasso = settings.model.lasso
        penalty = Lasso(old.penalty, lasso) if lasso else Ridge(old.ridge, old.ridge_search)
    parameters, copies = structure.parameters(spec, baseline), []
    every: Any = [(old.maximum or old.solution, variance, spec.class_totals)]
    if getattr(variance, "type", "") == "imputations":
        every = zip(variance.solutions, variance.variances, variance.class_totals, strict=True)
    for solution, own, totals in every:
        build = SharedSlopes.of if isinstance(parameters, OrdinalParameters) else ByClass
        predictor: Any = Constrained.of(build(parameters, solution.basis))  # type: ignore[arg-type]
        model, found = _model_and_solution(
            Model(predictor, structure.family, penalty=penalty), solution, spec
        )
        copies.append((model, found, _variance(predictor, own), totals))
    details = {
        name: vars(old)[name] for name in ("notes", "crossing", "searches") if name in vars(old)
    }
    fit = Fit(spec, settings, *copies[0][:2], **details)
    if old.maximum is not None:
        r, reference = old.solution, old.solution.covariance.reference
        theta = np.delete(r.coef, reference, axis=0).ravel()
        fit = as_nnet_has_it(
            fit,
            Solution(theta, r.llf, r.objective, r.covariance.matrix, r.history, r.converged),
            reference,
        )
    pooled = variance_of_copies(copies, getattr(variance, "df", None))
    analysis = Analysis(fit, pooled, rows, statistics)
    if "null_test" not in statistics and fit.supports("score tests") and has_null_ratio(analysis):
        # The summary keeps the test that it had, however sparse the data.
        with suppress(MultinomialError):
            analysis.statistics["null_test"] = null_ratio(analysis)
    return analysis


def _projected(predictor: ColumnPredictor, rows: Any) -> Any:
    """Turn old vectors along the last axis into θ's, keeping any further entries."""
    if rows is None:
        return None
    shape = predictor.n_classes - 1, predictor.basis.width
    own, rest = np.split(rows, [shape[0] * shape[1]], axis=-1)
    return np.concatenate([predictor.reduce(own.reshape(*rows.shape[:-1], *shape)), rest], axis=-1)


def _square(predictor: ColumnPredictor, matrix: Any) -> Any:
    return None if matrix is None else _projected(predictor, _projected(predictor, matrix).T)


def _limit(predictor: ColumnPredictor, old: Limit) -> Limit:
    return Limit(_projected(predictor, old.direction), _projected(predictor, old.null.T).T)


def _model_and_solution(model: Model, old: Any, spec: Specification) -> tuple[Model, Solution]:
    predictor: Any = model.predictor
    covariance, drift = old.covariance and _square(predictor, old.covariance.matrix), old.drift
    if np.ndim(drift):
        drift = predictor.reduce(old.basis.to_working(drift[1:].T).T)
    limit = old.limit and _limit(predictor, old.limit)
    theta = _projected(predictor, old.working)
    solution = Solution(
        theta, old.llf, old.objective, covariance, old.history, old.converged, limit, drift
    )
    if (random := getattr(old, "random", None)) is None:
        return model, solution
    # The loadings had a row for each class, of which the first was 0.
    patterns = patterns_of(predictor.parameters, random.structure)
    effects, count = (
        Effects.of(np.full(len(patterns), CONSTANT), patterns),
        len(np.asarray(spec.recipe.groups.keys)),
    )
    into = np.linalg.pinv(patterns.T - patterns[:, 0])
    given = str(spec.formula.group), count, random.structure, effects, into @ random.directions
    shifts = (None if each is None else into @ each for each in (random.shift, random.shift_root))
    mixing = NormalEffects(*given, Rule(random.n_points), random.plain_llf, 0.0, *shifts)
    amounts = mixing.with_loadings(np.empty(0), into @ random.loadings)
    solution = solution.with_known(len(theta), len(amounts))
    solution = replace(
        solution, theta=np.append(theta, amounts), covariance=_square(predictor, random.covariance)
    )
    return replace(model, mixing=mixing), solution.with_known(
        len(solution.theta), mixing.size - len(amounts)
    )


def _variance(predictor: ColumnPredictor, old: Any) -> Variance:
    if isinstance(old, SimpleNamespace):  # that of random intercepts
        return ModelBased()
    stored = vars(old)
    changes = {
        name: _square(predictor, stored[name])
        for name in stored.keys() & {"matrix", "unestimable", "extra"}
    }
    if stored.get("root") is not None:
        changes["root"] = _projected(predictor, old.root.T).T
    if isinstance(old, Replicates):
        changes["coefs"] = _projected(predictor, old.coefs)
        changes["limits"] = {at: _limit(predictor, each) for at, each in old.limits.items()}
    return replace(old, **changes)
