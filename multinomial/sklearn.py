"""A scikit-learn estimator. Importing this module needs the `sklearn` extra."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from multinomial.data.arrays import array_sample
from multinomial.data.options import ModelOptions
from multinomial.data.sample import Rows, class_number
from multinomial.errors import MultinomialError, missing_extra
from multinomial.formula.design import INTERCEPT
from multinomial.numerics import Array
from multinomial.results import MultinomialLogit

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise missing_extra("scikit-learn", "sklearn") from error


class MultinomialClassifier(ClassifierMixin, BaseEstimator):
    """Multinomial logistic regression for pipelines and searches.

    Parameters
    ----------
    ridge : float or "cv"
        The penalty, 1 / C in `LogisticRegression`'s terms. 0 is plain maximum likelihood.
    method : {"newton", "firth", "nnet", "gd"}
    fit_intercept : bool
    baseline : optional
        The baseline of `results_`. It doesn't affect predictions.
    maxiter : int, optional
    class_weight : dict or "balanced", optional
        A weight for each class, which multiplies its rows' weights.

    Attributes
    ----------
    results_ : MultinomialResults
        The full fit, with its summary, standard errors and tests.
    classes_ : ndarray
    coef_, intercept_ : ndarray
        As in `LogisticRegression`: weights that sum to zero over the classes, or the
        log-odds of the second class if there are two. An aliased column has 0. Under
        separation they are a point far along the way to infinity, which serves to predict.
    """

    def __init__(
        self,
        ridge: float | str = 0.0,
        method: str = "newton",
        fit_intercept: bool = True,
        baseline: Any = None,
        maxiter: int | None = None,
        class_weight: Any = None,
    ) -> None:
        self.ridge = ridge
        self.method = method
        self.fit_intercept = fit_intercept
        self.baseline = baseline
        self.maxiter = maxiter
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "MultinomialClassifier":
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights.

        Returns
        -------
        self
        """
        X, y = validate_data(self, X, y, dtype=np.float64, accept_sparse="csr")
        X = X.toarray() if sparse.issparse(X) else X
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        if weights is not None and not weights.ndim:
            weights = np.full(len(X), weights)
        if weights is not None and not weights.any():
            raise MultinomialError("Every sample weight is zero.")
        if self.class_weight is not None:
            by_class = compute_class_weight(self.class_weight, classes=classes, y=y)
            if self.class_weight == "balanced" and weights is not None:
                by_class = weights.sum() / len(classes) / np.bincount(codes, weights).clip(1e-300)
            weights = by_class[codes] * (1 if weights is None else weights)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        exog = pd.DataFrame(X, columns=list(names), copy=True)
        if self.fit_intercept:
            exog.insert(0, INTERCEPT, 1.0, allow_duplicates=True)
        endog = pd.Series(pd.Categorical.from_codes(codes, classes))
        sample = array_sample(endog, exog, ModelOptions(weights=weights), self.fit_intercept)
        model = MultinomialLogit._of(Rows.of(sample), class_number(self.baseline, sample.classes))
        self.results_ = model.fit(
            self.method, cov_type="nonrobust", ridge=self.ridge or None, maxiter=self.maxiter
        )
        self.classes_ = classes[np.isin(classes, self.results_.classes)]
        coef = self.results_._analysis.fit.solution.finite_coef
        coef = coef - coef.mean(axis=0)
        coef = coef[1:] - coef[0] if len(coef) == 2 else coef
        self.coef_ = coef[:, int(self.fit_intercept) :]
        self.intercept_ = coef[:, 0] * self.fit_intercept
        self.n_iter_ = max(len(self.results_.loss_history) - 1, 1)
        return self

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64, accept_sparse="csr")
        scores = X @ self.coef_.T + self.intercept_
        return np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores

    def decision_function(self, X: Any) -> Array:
        """Return the linear predictors, or the log-odds if there are two classes."""
        scores = self._scores(X)
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities, a column for each of `classes_`."""
        return special.softmax(self._scores(X), axis=1)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of `predict_proba`."""
        return special.log_softmax(self._scores(X), axis=1)

    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]
