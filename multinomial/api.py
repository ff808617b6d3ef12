"""The model's constructors, `fit`, and `multinom`."""

from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress as bars
from multinomial.data.arrays import array_sample
from multinomial.data.build import ModelOptions, build_sample, read_formula, with_clusters
from multinomial.data.sample import Sample, class_number
from multinomial.errors import MultinomialError, check_choice
from multinomial.estimators.options import FitOptions
from multinomial.fitting import fit_sample
from multinomial.formula.callers import caller_scope
from multinomial.keywords import options_of, takes_synonyms
from multinomial.numerics import Array
from multinomial.results import MultinomialResults


class MultinomialLogit:
    """A multinomial logit model, ready to `fit`.

    Parameters
    ----------
    endog : array-like
        Each row's class, or a matrix with a column of counts for each class.
    exog : array-like
        The design: an array, a frame, or a patsy or formulaic matrix. As in statsmodels,
        no intercept is added.
    baseline, weights, sampling_weights, cluster, strata, subset, missing
        As for `multinom`.
    """

    @takes_synonyms(ModelOptions)
    def __init__(self, endog: Any, exog: Any, **options: Any) -> None:
        if options.get("contrasts") is not None:
            raise MultinomialError("contrasts needs a formula: exog is coded already.")
        self._sample = array_sample(endog, exog, ModelOptions(**options))
        self._baseline = class_number(options.get("baseline"), self._sample.classes)
        self._sample.source.check_unchanged()

    @classmethod
    @takes_synonyms(ModelOptions)
    def from_formula(cls, formula: str, data: Any = None, **options: Any) -> "MultinomialLogit":
        """Build a model from an R formula and a data frame.

        Parameters
        ----------
        formula, data
            As for `multinom`.
        **options
            The keywords of `multinom` from `baseline` to `contrasts`.
        """
        model = cls._from_formula(formula, data, ModelOptions(**options))
        model._sample.source.check_unchanged()
        return model

    @classmethod
    def _from_formula(cls, formula: str, data: Any, options: ModelOptions) -> "MultinomialLogit":
        scope = caller_scope()
        sample = build_sample(*read_formula(formula, data, scope, options), scope, options)
        return cls._of(sample, class_number(options.baseline, sample.classes))

    @classmethod
    def _of(cls, sample: Sample, baseline: int) -> "MultinomialLogit":
        model = cls.__new__(cls)
        model._sample, model._baseline = sample, baseline
        return model

    @property
    def formula(self) -> str | None:
        """The formula with `.` and `*` written out, or None for a model from arrays."""
        return None if self._sample.from_arrays else self._sample.formula.text

    @property
    def exog_names(self) -> list[str]:
        """The names of the design's columns, as R gives them."""
        return list(self._sample.design.names)

    @property
    def exog(self) -> Array:
        """The n x p design of the fitted rows: R's `model.matrix`. It is built on demand."""
        design = self._sample.design
        return self._sample.by_row(lambda chunk: design.matrix(chunk.table).to_array(), "exog").T

    @property
    def endog(self) -> pd.Series | pd.DataFrame:
        """The fitted rows' classes, or their weighted counts for a count matrix."""
        sample = self._sample
        counts = sample.by_row(lambda chunk: chunk.counts, "endog")
        labels = sample.labels
        if sample.recipe.count_columns is not None:
            return pd.DataFrame(counts.T, sample.index, labels)
        classes = pd.Categorical.from_codes(np.argmax(counts, axis=0), labels)
        return pd.Series(classes, sample.index, name=sample.recipe.outcome.text)

    @takes_synonyms(FitOptions)
    def fit(
        self, method: str = "newton", *, cov_kwds: dict[str, Any] | None = None, **options: Any
    ) -> MultinomialResults:
        """Fit the model.

        Parameters
        ----------
        method, **options
            The keywords of `multinom` from `method` on.
        cov_kwds : dict, optional
            statsmodels' way to give clusters: `{"groups": g}`.

        Returns
        -------
        MultinomialResults
        """
        sample = self._sample
        for name, groups in (cov_kwds or {}).items():
            check_choice("key of cov_kwds", name, ["groups"])
            sample = with_clusters(sample, groups)
        fitted = fit_sample(sample, self._baseline, FitOptions(method, **options))
        model = self._of(sample, self._baseline) if cov_kwds else self
        return MultinomialResults(fitted, model)._announced()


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
    missing: str = "drop",
    contrasts: Any = None,
    method: str = "newton",
    ridge: float | str | None = None,
    cov_type: str | None = None,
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
) -> MultinomialResults:
    """Fit a multinomial logit from an R formula.

    Parameters
    ----------
    formula : str
        Such as "Species ~ .". The outcome is a column of classes, or `cbind()` of counts.
    data : data frame
        A pandas, polars or Dask frame, an Arrow table, or a dict of columns. Without it, the
        formula's names are your own variables.
    baseline : optional
        The class that the others are compared with; the first by default.
    weights : str or array-like, optional
        How many times each row occurred. Like the next three, a column's name or one
        value per row.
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
    method : {"newton", "firth", "nnet", "gd"}
        Exact maximum likelihood; Firth's penalised likelihood, which is finite under
        separation; the path and digits of R's nnet; or gradient descent.
    ridge : float or "cv", optional
        A ridge penalty, 1 / C in scikit-learn's terms, or "cv" to cross-validate it.
    cov_type : {"nonrobust", "HC0", "HC1"}, optional
        The kind of standard error, when there is no cluster or survey design.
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
        For mini-batches and cross-validation; 0 by default.

    Returns
    -------
    MultinomialResults

    Raises
    ------
    MultinomialError
        For any input that can't be honoured, naming the cause.

    Examples
    --------
    >>> import multinomial as mn
    >>> fit = mn.multinom("party ~ age + income", mn.datasets.load("election"))
    >>> fit.params.shape
    (3, 2)
    """
    given = locals()
    with bars.task("Fitting", progress):
        model = MultinomialLogit._from_formula(formula, data, options_of(ModelOptions, given))
        return model.fit(cov_kwds=cov_kwds, **vars(options_of(FitOptions, given)))
