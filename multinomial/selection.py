"""The public function that fits the lasso's path."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from multinomial.data.options import ModelOptions
from multinomial.data.sample import Specification
from multinomial.errors import MultinomialError, unknown
from multinomial.estimators.lasso.options import LassoOptions
from multinomial.estimators.lasso.path import cross_validate, trace_path
from multinomial.estimators.options import FitOptions
from multinomial.formula.terms import Term, label
from multinomial.keywords import options_of, takes_synonyms
from multinomial.progress import task
from multinomial.results import LassoPath, MultinomialLogit


@takes_synonyms()
def lasso(
    formula: str,
    data: Any = None,
    *,
    l1_ratio: float = 1,
    grouped: bool = True,
    whole_terms: bool = False,
    unpenalised: str | Sequence[str] | None = None,
    cv: int | None = 10,
    seed: int = 0,
    baseline: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    contrasts: Any = None,
    progress: bool | None = None,
) -> LassoPath:
    """Fit the lasso or the elastic net at 100 penalties, and cross-validate them.

    As glmnet does, it minimises -llf / n + penalty * ((1 - l1_ratio) / 2 * |B|^2 + l1_ratio * P).
    B has a vector of slopes for each class, on standardised columns. Intercepts are free.

    Parameters
    ----------
    formula, data
        As for `multinom`. There may be more columns than rows.
    l1_ratio : float
        Above 0 and at most 1: glmnet's `alpha`. 1 is the lasso, and less is the elastic net.
    grouped : bool
        P sums each column's norm across the classes, so that a column is in or out for all of
        them. With False, P sums the absolute values.
    whole_terms : bool
        Keep each term's columns together, such as a factor's dummies or a spline's basis.
    unpenalised : str or list of str, optional
        Terms that are always in the model and never shrunk, such as "~ age + sex".
    cv : int or None
        The number of folds, which are stratified by class. None skips cross-validation.
    seed : int
        It sets the folds.
    cluster : str or array-like, optional
        Groups of dependent rows. Each stays within one fold.
    baseline, weights, sampling_weights, subset, missing, contrasts, progress : optional
        As for `multinom`. The baseline sets only how the fits are reported.

    Returns
    -------
    LassoPath

    Examples
    --------
    >>> import multinomial as mn
    >>> path = mn.lasso("party ~ age + income + ideology", mn.datasets.load("election"), cv=5)
    >>> path.best("1se").penalty > path.best("min").penalty
    True
    """
    rows = options_of(ModelOptions, locals())
    settings = LassoOptions("min", l1_ratio, grouped, whole_terms, (), cv, seed)
    with task("Fitting", progress):
        model = MultinomialLogit._from_formula(formula, data, rows)
        sample = model._rows()
        settings = replace(settings, unpenalised=named_terms(sample, unpenalised))
        path = trace_path(sample, settings)
        validation = None if cv is None else cross_validate(sample, settings, path.penalties)
    options = FitOptions(progress=progress, lasso=settings)
    return LassoPath(sample, model._baseline, options, path, validation)


def named_terms(spec: Specification, unpenalised: Any) -> tuple[Term, ...]:
    """Read a formula's right side, or a list of terms. Each must be in the model."""
    if unpenalised is None:
        return ()
    text = unpenalised
    if isinstance(unpenalised, list | tuple):
        text = " + ".join(map(str, unpenalised)) or "1"
    if not isinstance(text, str) or not text.strip():
        raise MultinomialError('unpenalised must be text, such as "~ x + z", or a list of terms.')
    terms = spec.formula.updated(f"~ {text.strip().removeprefix('~')}").terms
    for term in terms:
        if set(term) not in map(set, spec.formula.terms):
            raise unknown("term in unpenalised", label(term), map(label, spec.formula.terms))
    return terms
