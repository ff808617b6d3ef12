"""The functions that make, compare and load fits."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias, TypeVar

import pandas as pd

from multinomial.data.options import DataOptions
from multinomial.data.sample import Rows, Specification, class_number
from multinomial.effects.crude import crude_analyses
from multinomial.effects.functions import Scales, estimate_function
from multinomial.effects.subgroups import subgroup_frame
from multinomial.effects.variables import names_list
from multinomial.errors import MultinomialError, check_choice, unknown
from multinomial.fitting.lasso.path import cross_validate, trace_path
from multinomial.fitting.settings import FIT_KEYWORDS, ModelSettings, Settings, split_keywords
from multinomial.fitting.solving import check_supported
from multinomial.formula.callers import caller_scope
from multinomial.formula.terms import Term, label
from multinomial.imputation.imputing import impute_frames
from multinomial.imputation.separate_fits import pool_analyses
from multinomial.inference.analysis import analysis_of
from multinomial.inference.distributions import critical_value
from multinomial.inference.progress_bars import shows_progress
from multinomial.keywords import options_of, takes_synonyms
from multinomial.models.choice_formula import choice_sample
from multinomial.models.choice_mixing import MIXING_KEYWORDS
from multinomial.models.penalties import LassoOptions
from multinomial.models.structures import (
    KINDS,
    STRUCTURE_KEYWORDS,
    Structure,
    ordinal_formula,
    right_side,
)
from multinomial.output.descriptions import finished_frame, function_frame, with_labels
from multinomial.progress import task
from multinomial.results import Imputations, LassoPath, MultinomialLogit, MultinomialResults
from multinomial.results.model import ChoiceResults, Method, OrdinalResults, Results, results_of
from multinomial.selection.comparison import compare_analyses
from multinomial.storage.files import CrudeFits, Storable, from_json, read_file

R = TypeVar("R", bound=Results[Any])
CovType: TypeAlias = Literal[
    "nonrobust",
    "quasi",
    "between-within",
    "HC0",
    "HC1",
    "BRL",
    "linearized",
    "CR1",
    "CR2",
    "CR3",
    "survey",
    "bootstrap",
    "jackknife",
]
ReplicateType: TypeAlias = Literal[
    "JK1", "JK2", "JKn", "BRR", "Fay", "SDR", "successive-difference", "ACS", "bootstrap", "other"
]
# In R's polr, `method` names the link.
_POLR_METHODS = ("logistic", "probit", "loglog", "cloglog", "cauchit")


@takes_synonyms()
def multinom(
    formula: str,
    data: Any = None,
    *,
    baseline: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    cluster: Any = None,
    strata: Any = None,
    subset: Any = None,
    missing: Literal["drop", "raise"] = "drop",
    contrasts: Any = None,
    fpc: Any = None,
    lone_cluster: Literal["certainty", "adjust", "average"] | None = None,
    replicate_weights: Any = None,
    replicate_type: ReplicateType | None = None,
    replicate_rho: float | None = None,
    replicate_scales: Any = None,
    replicate_center: Literal["mean", "estimate"] | None = None,
    imputations: Any = None,
    constraints: Any = None,
    re_covariance: Literal["unstructured", "independent", "shared"] | None = None,
    points: int | None = None,
    draws: int | None = None,
    method: Method = "newton",
    ridge: float | Literal["cv"] | None = None,
    cov_type: CovType | None = None,
    cov_kwds: dict[str, Any] | None = None,
    maxiter: int | None = None,
    progress: bool | None = None,
    reltol: float | None = None,
    abstol: float | None = None,
    decay: float | None = None,
    trace: bool | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    replications: int | None = None,
) -> MultinomialResults:
    """Fit a multinomial logit from an R formula.

    Parameters
    ----------
    formula : str
        Such as "Species ~ .". The outcome is a column of classes, or `cbind()` of counts.
    data : data frame
        A pandas, polars or Dask frame, an Arrow table, or a dict of columns. Without it, the
        formula's names are your own variables. A list of frames is a set of imputations.
    baseline : optional
        The class that the others are compared with; the first by default.
    weights : str or array-like, optional
        How many times each row occurred. Like the next three, a column's name or one
        value per row. False declines the weights that a file declares.
    sampling_weights : str or array-like, optional
        Survey weights, on any scale. They give design-based standard errors.
    cluster : str or array-like, optional
        Groups of dependent rows, or a survey's primary sampling units.
    strata : str or array-like, optional
        A survey's strata.
    subset : str or array-like, optional
        The rows to use: a condition such as "age > 30", True or False for each row, or
        row positions.
    missing : {"drop", "raise"}
        What to do about rows with missing values.
    contrasts : dict or str, optional
        For each factor "treatment", "sum", "helmert", "poly" or a matrix; or one name for all.
    fpc : str, number or array-like, optional
        The number of clusters (or rows) in each stratum's population, or the share sampled.
    lone_cluster : {"certainty", "adjust", "average"}, optional
        How a stratum with one cluster counts, as in R's survey. By default it is refused.
    replicate_weights : list of str, or str, optional
        A survey's columns of replicate weights, or a regular expression for their names.
    replicate_type : str, optional
        How the agency made them, such as "JK1", "BRR", "Fay" or "SDR".
    replicate_rho, replicate_scales : optional
        Fay's factor; and for "JKn" or "other", what the squared deviations are multiplied by.
    replicate_center : {"mean", "estimate"}, optional
        What the replicates are compared with; their mean by default.
    imputations : str, optional
        The column that numbers the imputed copies in a long frame, or False if none does.
    constraints : str, list of str, matrix or (matrix, values), optional
        Linear equalities among the coefficients, written as for `wald_test`: "b:x = c:x".
    re_covariance : {"unstructured", "independent", "shared"}, optional
        With `(1 | id)` or `(1 + x | id)` in the formula, the covariance of the random effects.
    points : int, optional
        Their quadrature's points in each dimension. By default, enough for 0.01 in the deviance.
        Standard errors need 5 or more.
    draws : int, optional
        Or each group's draws, rounded up to a power of 2. By default, those are for many
        dimensions, and enough for 0.2 in the log-likelihood.
    method : {"newton", "firth", "nnet", "gd"}
        Exact maximum likelihood; Firth's penalised likelihood, which is finite under
        separation; the path and digits of R's nnet; or gradient descent.
    ridge : float or "cv", optional
        A ridge penalty, 1 / C in scikit-learn's terms, or "cv" to cross-validate it.
    cov_type : str, optional
        By default model-based errors, or "BRL" with clusters, sampling weights or strata. Other
        programs' are "nonrobust", "HC0" and "HC1"; "CR1", "CR2" and "CR3" for clusters; and
        "linearized" for surveys. "bootstrap" and "jackknife" take any design.
    cov_kwds : dict, optional
        statsmodels' way to give clusters: `{"groups": g}`.
    maxiter : int, optional
        The limit on iterations: 200 by default, 100 for "nnet" and 20,000 for "gd".
    progress : bool, optional
        Whether long work shows a bar. By default it does in a terminal or notebook.
    reltol, abstol, decay, trace : optional
        For "nnet", as in R: 1e-8, 1e-4, 0 and False by default.
    learning_rate, batch_size : optional
        For "gd". By default it chooses its own steps and uses all rows in each.
    seed : int, optional
        For the bootstrap, mini-batches and cross-validation; 0 by default.
    replications : int, optional
        The number of bootstrap samples; 1,000 by default.

    Returns
    -------
    MultinomialResults

    Raises
    ------
    MultinomialError
        For any input that can't be honoured, naming the cause.

    References
    ----------
    Agresti (2013), *Categorical Data Analysis*, 3rd edition, chapter 8.

    Examples
    --------
    >>> import multinomial as mn
    >>> fit = mn.multinom("party ~ age + income", mn.datasets.load("election"))
    >>> fit.params.shape
    (3, 2)
    """
    given = locals()
    with task("Fitting", progress):
        model = MultinomialLogit._from_formula(formula, data, options_of(DataOptions, given))
        return model.fit(cov_kwds=cov_kwds, **{n: given[n] for n in FIT_KEYWORDS if n in given})


@takes_synonyms(DataOptions, FIT_KEYWORDS)
def ordinal(
    formula: str,
    data: Any = None,
    *,
    order: Sequence[Any] | None = None,
    kind: Literal["cumulative", "adjacent", "continuation"] = "cumulative",
    nominal: str | Sequence[str] | None = None,
    link: Literal["logit", "probit", "cloglog", "loglog"] = "logit",
    **options: Any,
) -> OrdinalResults:
    """Fit a model of ordered classes. A positive slope means a higher class.

    Parameters
    ----------
    formula, data
        As for `multinom`.
    order : list, optional
        The classes from lowest to highest. Numbers and Categoricals have an order; text needs this.
    kind : {"cumulative", "adjacent", "continuation"}
        The odds of being above a threshold (proportional odds); of a class against the one below;
        or of going beyond a class, among those who reach it.
    nominal : str or list of str, optional
        Terms with a slope of their own at each threshold, such as "~ x". They are added to the
        formula if it lacks them.
    link : {"logit", "probit", "cloglog", "loglog"}
        As in R's `clm`. Also as statsmodels' `distr=`, or polr's `method=`.
    **options
        `multinom`'s keywords for the rows, the design and the standard errors, and `ridge`.

    Returns
    -------
    OrdinalResults

    References
    ----------
    McCullagh (1980), *Journal of the Royal Statistical Society B* 42, 109-142.

    Examples
    --------
    >>> import multinomial as mn
    >>> fit = mn.ordinal("identity ~ age + ideology", mn.datasets.load("election"))
    >>> len(fit.params)  # three slopes and six thresholds
    9
    """
    check_choice("kind", kind, list(KINDS))
    named = {
        str(link),
        options.pop("method") if str(options.get("method")) in _POLR_METHODS else "logit",
    }
    *others, chosen = sorted(named - {"logit", "logistic"}) or ["logit"]
    if others:
        raise MultinomialError(f"link and method name two links, {others[0]!r} and {chosen!r}.")
    rows, fitting = split_keywords(
        options | {"kind": kind, "link": chosen, "order": order, "nominal": nominal}
    )
    if rows.baseline is not None:
        raise MultinomialError("An ordinal model has no baseline. To reverse it, use order=.")
    with task("Fitting", fitting.get("progress")):
        model = MultinomialLogit._from_formula(
            formula, data, rows, partial(ordinal_formula, nominal=nominal)
        )
        return model.fit(**fitting)


@takes_synonyms(DataOptions, FIT_KEYWORDS)
def choice(
    formula: str,
    data: Any,
    *,
    case: str,
    alternative: str | None = None,
    available: Any = None,
    nests: Mapping[str, Sequence[Any]] | None = None,
    person: str | None = None,
    random: Mapping[str, Literal["normal", "lognormal", "-lognormal"]]
    | Sequence[str]
    | None = None,
    latent_classes: int | None = None,
    membership: str | Sequence[str] | None = None,
    **options: Any,
) -> ChoiceResults:
    """Fit a conditional, nested, mixed or latent-class logit of choices, or of matched sets.

    Parameters
    ----------
    formula : str
        "chosen ~ price + time | income | comfort", as in R's mlogit. The outcome is 1, True or yes
        in each case's chosen row. The first part's terms vary by alternative, and have one slope.
        The second's describe the case, and have a slope for each alternative against the baseline.
        The third's vary by alternative, and have a slope for each. `| 0` leaves out the constants.
    data : data frame
        One row for each case and alternative, in any order. A list of frames is a set of
        imputations.
    case : str
        The column that says which choice, or matched set, a row belongs to.
    alternative : str, optional
        The column that names the alternatives. Without it there are no constants, and the formula
        has one part.
    available : str or array-like, optional
        The rows that were on offer, given as `subset` is. Others may simply be absent.
    nests : dict, optional
        Each nest's alternatives, by its name. A nest of two or more has its own scale.
    person : str, optional
        The column that says who made each choice. A person's coefficients, or class, are the same
        in all their choices. Without it, each case has its own.
    random : dict or list of str, optional
        Terms or coefficients that vary among people, each "normal", "lognormal" or "-lognormal".
        They are independent unless `re_covariance="unstructured"`. The fit chooses its own `draws`.
    latent_classes : int, optional
        The number of classes, each with its own coefficients. The fit is the best of 30 `starts`.
    membership : str or list of str, optional
        Terms that predict a person's class, such as "~ age".
    **options
        `multinom`'s keywords for the baseline, the rows, the design and the standard errors, and
        `constraints`, `ridge` and `method="firth"`. Weights and clusters belong to whole cases.

    Returns
    -------
    ChoiceResults

    References
    ----------
    McFadden (1974), in Zarembka (ed.), *Frontiers in Econometrics*, 105-142.

    Train (2009), *Discrete Choice Methods with Simulation*, 2nd edition.

    Examples
    --------
    >>> import multinomial as mn
    >>> trips = mn.datasets.load("travel")
    >>> fit = mn.choice("chosen ~ cost + wait | income", trips, case="trip", alternative="mode")
    >>> fit.nobs
    210
    """
    given = locals()
    (rows, fitting), mixing = split_keywords(options), {n: given[n] for n in MIXING_KEYWORDS}
    with task("Fitting", fitting.get("progress")):
        sample, structure = choice_sample(
            formula, data, caller_scope(), rows, case, alternative, available, mixing
        )
        baseline = class_number(rows.baseline, sample.classes)
        structure.mixing.check(sample, structure.parameters(sample, baseline))
        return MultinomialLogit._of(Rows.of(sample), baseline, structure).fit(**fitting)


@shows_progress
@takes_synonyms()
def compare(*fits: Results[Any]) -> pd.DataFrame:
    """Set fits side by side, and test each against the one before it.

    Parameters
    ----------
    *fits : results
        Two or more. Of each neighbouring pair, either may be the larger.

    Returns
    -------
    DataFrame
        A row per fit with its deviance, AIC and BIC, and the test that `anova` would use.
        Fits on different rows, or that aren't nested, get no test, and `note` says why.

    Examples
    --------
    >>> import multinomial as mn
    >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
    >>> mn.compare(fit.update(". ~ age"), fit).p_value.round(4).tolist()
    [nan, 0.0084]
    """
    if len(fits) < 2 or not all(isinstance(fit, Results) for fit in fits):
        raise MultinomialError("compare needs two fits or more, as in compare(fit0, fit1).")
    analyses = [fit._analysis for fit in fits]
    return with_labels(compare_analyses(analyses), analyses)


@takes_synonyms()
def estimate(
    function: Callable[..., Any],
    *fits: Results[Any],
    scale: Scales = None,
    alpha: float = 0.05,
    method: Literal["wald", "percentile"] = "wald",
) -> pd.DataFrame:
    """Estimate any function of one fit or several, with its error, test and interval.

    Parameters
    ----------
    function : callable
        It gets a stand-in `m` for each fit, which has `m["name"]` for a parameter or a term,
        `m.margins()` and `m.marginal_effects()`. Those take arithmetic, `np.log`, `np.exp` and
        selection by label, as in `m.margins()["yes"]`. It returns one result, or a dict of them.
    *fits : results
        Fits to the same rows, or to overlapping ones, get their joint covariance. Fits to separate
        samples are independent.
    scale : {"identity", "log", "logit"} or dict, optional
        Where to make the interval. With "log", for ratios, the test is against 1 and `std_error`
        is the logarithm's. By default "identity", but margins and ratios that are returned as
        they are keep their own. A dict gives the scales of some results, by their names.
    alpha : float
        Intervals have level 1 - alpha.
    method : {"wald", "percentile"}
        Percentiles need one fit, with `cov_type="bootstrap"`.

    Returns
    -------
    DataFrame
        The labels, then the columns of `tidy`. A dict's names are in `term`.

    References
    ----------
    Mize, Doan and Long (2019), *Sociological Methodology* 49, 152-189.

    Examples
    --------
    >>> import multinomial as mn
    >>> small = mn.multinom("party ~ age", mn.datasets.load("election"))
    >>> large = small.update(". ~ . + ideology")
    >>> change = lambda a, b: b.marginal_effects("age") - a.marginal_effects("age")
    >>> mn.estimate(change, small, large).outcome.tolist()
    ['Democrat', 'Independent', 'Republican']
    """
    if not callable(function) or not fits:
        raise MultinomialError(
            'estimate takes a function and then fits, as in estimate(lambda m: -m["b:x"], fit).'
        )
    analyses = [analysis_of(fit, "estimate") for fit in fits]
    with task("Estimating", analyses[0].fit.settings.progress):
        found = estimate_function(function, analyses, scale, alpha, method)
        return function_frame(*found, analyses, alpha, method)


@takes_synonyms(DataOptions, STRUCTURE_KEYWORDS)
def impute(
    formula: str,
    data: Any,
    m: int = 20,
    *,
    auxiliary: str | Sequence[str] | None = None,
    seed: int = 0,
    rounds: int | None = None,
    ordinal: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Imputations:
    """Impute a model's missing predictors, in a way that agrees with its terms.

    Each imputed value is one that was observed in its column. A missing outcome stays missing.

    Parameters
    ----------
    formula : str
        The largest model that you will fit, with its squares, splines and interactions.
    data : data frame
    m : int
        The number of completed copies.
    auxiliary : str or list of str, optional
        Other columns that predict the missing values, or their being missing. They are imputed too.
    seed : int
    rounds : int, optional
        How many times each chain draws every column: by default 10, or up to 100 where closely
        correlated columns are missing together.
    ordinal : bool
        Whether the model is `ordinal`'s. Its `order`, `kind`, `link` or `nominal` implies that.
    progress : bool, optional
        Whether long work shows a bar.
    **options
        `multinom`'s keywords for the design, such as `sampling_weights`, `cluster` and `strata`,
        which inform the imputation. Rows outside `subset`, or with a weight of 0, stay as they are.

    Returns
    -------
    Imputations
        A list of frames, with `summary()` and `plot()`.

    References
    ----------
    Bartlett, Seaman, White and Carpenter (2015), *Statistical Methods in Medical Research* 24,
    462-487.

    Examples
    --------
    >>> import multinomial as mn
    >>> voters = mn.datasets.load("election")
    >>> voters["income"] = voters["income"].mask(voters.index % 5 == 0)
    >>> copies = mn.impute("party ~ age + log(income)", voters, m=5)
    >>> mn.multinom("party ~ age + log(income)", copies).nobs
    944
    """
    structure = {name: options.pop(name) for name in STRUCTURE_KEYWORDS if name in options}
    for name in structure.keys() & {"constraints"} | options.keys() & {"imputations"}:
        raise MultinomialError(f"impute takes no {name}. Give that to the fit.")
    given = {name: value for name, value in structure.items() if value is not None}
    given = {"kind": "cumulative"} | given if ordinal or given else {}
    with task("Imputing", progress):
        found = impute_frames(
            formula,
            data,
            m,
            names_list(auxiliary),
            rounds,
            seed,
            DataOptions(**options),
            given,
            caller_scope(),
        )
    return Imputations(*found)


@shows_progress
def pool(fits: Sequence[R]) -> R:
    """Pool fits to imputed copies of the data, by Rubin's rules.

    Passing the list of frames to `multinom` does the same, and makes them share one design.

    Parameters
    ----------
    fits : list of results
        Fits that differ in their design, rows or options are refused.

    Returns
    -------
    MultinomialResults

    References
    ----------
    Rubin (1987), *Multiple Imputation for Nonresponse in Surveys*.
    """
    if (
        not isinstance(fits, Iterable)
        or len(analyses := [analysis_of(fit, "pool") for fit in fits]) < 2
    ):
        raise MultinomialError("pool needs a list of two fits or more.")
    return results_of(pool_analyses(analyses))._announced()


def crude_models(fit: Results[Any]) -> CrudeFits:
    """Fit each variable of a model on its own, to the same rows and in the same way.

    Terms of one variable, such as `age + I(age^2)`, stay together, and interactions are
    left out. Every model has an intercept and the offsets of `fit`.

    Parameters
    ----------
    fit : results
        The adjusted model, from a formula.

    Returns
    -------
    dict
        The fits by variable. It can stand for one model in `table` and `plot.forest`, and has
        `save`.

    Examples
    --------
    >>> import multinomial as mn
    >>> fit = mn.multinom("party ~ age + income", mn.datasets.load("election"))
    >>> table = mn.table({"Crude": mn.crude_models(fit), "Adjusted": fit})
    """
    analyses = crude_analyses(analysis_of(fit, "crude_models"))
    return CrudeFits({name: results_of(own)._announced() for name, own in analyses.items()})


@shows_progress
@takes_synonyms()
def subgroups(
    fit: Results[Any], exposure: str, by: str | Sequence[str], alpha: float = 0.05
) -> pd.DataFrame:
    """Fit the model again within each subgroup, and give the exposure's odds ratios.

    Each refit leaves out the variable that defines the subgroups. A survey keeps its whole design.

    Parameters
    ----------
    fit : results
    exposure : str
        A number, or a factor with a reference level.
    by : str or list of str
        Columns of the data, or expressions such as "age >= 50", each taken in turn.
    alpha : float
        Intervals have level 1 - alpha.

    Returns
    -------
    DataFrame
        by, level and n, then the columns of `tidy(exponentiate=True)` and each outcome's
        p_interaction and events. p_joint, in each variable's first row, tests all the outcomes
        together. `table` and `plot.forest` take it. If a subgroup can't be fitted, `note` says why.

    Examples
    --------
    >>> import multinomial as mn
    >>> fit = mn.multinom("party ~ income + education", mn.datasets.load("election"))
    >>> mn.subgroups(fit, "income", by="age >= 50").n.unique().tolist()
    [579, 365]
    """
    analysis = analysis_of(fit, "subgroups")
    critical_value(alpha)
    frame, notes = subgroup_frame(analysis, exposure, by, alpha, caller_scope())
    tests = [note for note in notes if note.startswith(("p for interaction:", "Joint p:"))]
    said = ["Each subgroup has its own fit.", *(note for note in notes if note not in tests)]
    return finished_frame(frame, analysis, "or", alpha, said, details=tests)


def load(
    path: str | os.PathLike[str],
    data: Any = None,
    functions: Mapping[str, Any] | None = None,
    allow_pickle: bool = False,
) -> Any:
    """Open a fit that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
    data : data frame, optional
        The data that it was fitted to, for what needs the rows, such as margins and refits.
        Other rows are refused. For a fit from arrays, `(endog, exog)`.
    functions : dict, optional
        Your own functions and vectors that the formula names, such as `{"senior": senior}`.
    allow_pickle : bool
        Also open a pickle or a joblib file, of this version or any earlier one. These can run any
        code, so open only one that you trust.

    Returns
    -------
    MultinomialResults, or a set of binary models

    Examples
    --------
    >>> import multinomial as mn, pathlib, tempfile
    >>> voters, path = mn.datasets.load("election"), pathlib.Path(tempfile.mkdtemp(), "fit.json")
    >>> mn.multinom("party ~ age", voters).save(path)
    >>> len(mn.load(path, data=voters).margins())
    3
    """
    # It names every class that a pickle may hold, so it is slow to import.
    from multinomial.storage.migrations.release_0_1_0 import is_pickle, unpickle

    content = read_file(path)
    if not is_pickle(content):
        return from_json(content, str(path), data, functions)
    if not allow_pickle:
        raise MultinomialError(
            f"{path} is a pickle, which can run any code. If you trust it, pass allow_pickle=True."
        )
    found = unpickle(content, str(path))
    if data is None and functions is None:
        return found
    if not isinstance(found, Storable):
        raise MultinomialError(
            f"data and functions are for a fit, but {path} holds a {type(found).__name__}."
        )
    return found.with_data(data, functions)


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
    missing: Literal["drop", "raise"] = "drop",
    contrasts: Any = None,
    imputations: Any = None,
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
    baseline, weights, sampling_weights, subset, missing, contrasts, imputations, progress
        As for `multinom`. The baseline sets only how the fits are reported. Imputed copies are
        stacked, and get one model; a row's copies stay within one fold.

    Returns
    -------
    LassoPath

    References
    ----------
    Friedman, Hastie and Tibshirani (2010), *Journal of Statistical Software* 33(1).

    Examples
    --------
    >>> import multinomial as mn
    >>> path = mn.lasso("party ~ age + income + ideology", mn.datasets.load("election"), cv=5)
    >>> path.best("1se").penalty > path.best("min").penalty
    True
    """
    rows = options_of(DataOptions, locals())
    settings = LassoOptions("min", l1_ratio, grouped, whole_terms, (), cv, seed)
    with task("Fitting", progress):
        model = MultinomialLogit._from_formula(formula, data, rows)
        check_supported(model._rows(), Settings(ModelSettings(lasso=settings)))
        sample = Structure().prepared(model._rows())
        settings = replace(settings, unpenalised=named_terms(sample, unpenalised))
        path = trace_path(sample, settings)
        validation = None if cv is None else cross_validate(sample, settings, path.penalties)
    return LassoPath(sample, model._baseline, settings, progress, path, validation)


def named_terms(spec: Specification, unpenalised: Any) -> tuple[Term, ...]:
    """Read a formula's right side, or a list of terms. Each must be in the model."""
    if unpenalised is None:
        return ()
    terms = right_side(spec.formula, unpenalised, "unpenalised").terms
    for term in terms:
        if set(term) not in map(set, spec.formula.terms):
            raise unknown("term in unpenalised", label(term), map(label, spec.formula.terms))
    return terms
