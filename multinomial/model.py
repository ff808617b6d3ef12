"""The model's constructors, `fit`, and `multinom`."""

from typing import Any

import numpy as np
import pandas as pd

from multinomial import progress as bars
from multinomial.core import Array
from multinomial.data.arrays import array_sample
from multinomial.data.build import ModelOptions, build_sample, source_for
from multinomial.data.sample import Sample, class_number
from multinomial.fitting.methods import fit_sample
from multinomial.fitting.options import FitOptions
from multinomial.formula.callers import caller_scope
from multinomial.formula.terms import Formula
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

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        baseline: Any = None,
        weights: Any = None,
        sampling_weights: Any = None,
        cluster: Any = None,
        strata: Any = None,
        subset: Any = None,
        missing: str = "drop",
    ) -> None:
        options = ModelOptions(
            baseline, weights, sampling_weights, cluster, strata, subset, missing
        )
        self._sample = array_sample(endog, exog, options)
        self._baseline = class_number(baseline, self._sample.classes)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        baseline: Any = None,
        weights: Any = None,
        sampling_weights: Any = None,
        cluster: Any = None,
        strata: Any = None,
        subset: Any = None,
        missing: str = "drop",
        contrasts: Any = None,
    ) -> "MultinomialLogit":
        """Build a model from an R formula and a data frame.

        Parameters
        ----------
        formula, data, baseline, weights, subset, missing, contrasts
            As for `multinom`.
        sampling_weights, cluster, strata
            As for `multinom`.
        """
        options = ModelOptions(
            baseline, weights, sampling_weights, cluster, strata, subset, missing, contrasts
        )
        source = source_for(data)
        parsed = Formula.parse(formula, options.other_columns(source))
        sample = build_sample(source, parsed, caller_scope(), options)
        return cls._of(sample, class_number(baseline, sample.classes))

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

    def fit(
        self,
        method: str = "newton",
        *,
        ridge: float | str | None = None,
        cov_type: str | None = None,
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
        """Fit the model.

        Parameters
        ----------
        method, ridge, cov_type, maxiter, progress
            As for `multinom`.
        reltol, abstol, decay, trace, learning_rate, batch_size, seed
            As for `multinom`.

        Returns
        -------
        MultinomialResults
        """
        options = FitOptions(
            method, ridge, cov_type, maxiter, progress, reltol, abstol, decay, trace,
            learning_rate, batch_size, seed,
        )  # fmt: skip
        return MultinomialResults(
            fit_sample(self._sample, self._baseline, options), self
        )._announced()


def multinom(
    formula: str,
    data: Any,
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
        A pandas, polars or Dask frame, an Arrow table, or a dict of columns.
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
        The rows to use: a condition such as "age > 30", or True or False for each row.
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
    with bars.task("Fitting", progress):
        model = MultinomialLogit.from_formula(
            formula,
            data,
            baseline=baseline,
            weights=weights,
            sampling_weights=sampling_weights,
            cluster=cluster,
            strata=strata,
            subset=subset,
            missing=missing,
            contrasts=contrasts,
        )
        return model.fit(
            method,
            ridge=ridge,
            cov_type=cov_type,
            maxiter=maxiter,
            progress=progress,
            reltol=reltol,
            abstol=abstol,
            decay=decay,
            trace=trace,
            learning_rate=learning_rate,
            batch_size=batch_size,
            seed=seed,
        )
