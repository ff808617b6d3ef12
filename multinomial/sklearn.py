"""A scikit-learn estimator. Importing this module needs the `sklearn` extra."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse, special

from multinomial.data.arrays import array_sample
from multinomial.data.build import build_sample, read_formula
from multinomial.data.options import DataOptions
from multinomial.data.sample import Rows, Sample, class_number
from multinomial.errors import MultinomialError, counted, missing_extra
from multinomial.formula.design import INTERCEPT
from multinomial.models.penalties import LassoOptions
from multinomial.models.softmax import softmax
from multinomial.numerics import Array
from multinomial.results import MultinomialLogit

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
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
    lasso : float, "min" or "1se"
        The penalty of `multinomial.lasso`, or the rule by which 10-fold cross-validation
        chooses it. 0 is none.
    l1_ratio, grouped
        As for `multinomial.lasso`.
    formula : str, optional
        The right side of a formula, such as "~ rcs(age, 4) + sex". X is then a pandas frame, and
        `coef_` has the design's columns.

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

    # An estimator from an earlier version's pickle lacks these.
    lasso: float | str = 0.0
    l1_ratio: float = 1.0
    grouped: bool = True
    formula: str | None = None

    def __init__(
        self,
        ridge: float | str = 0.0,
        method: str = "newton",
        fit_intercept: bool = True,
        baseline: Any = None,
        maxiter: int | None = None,
        class_weight: Any = None,
        lasso: float | str = 0.0,
        l1_ratio: float = 1.0,
        grouped: bool = True,
        formula: str | None = None,
    ) -> None:
        self.ridge = ridge
        self.method = method
        self.fit_intercept = fit_intercept
        self.baseline = baseline
        self.maxiter = maxiter
        self.class_weight = class_weight
        self.lasso = lasso
        self.l1_ratio = l1_ratio
        self.grouped = grouped
        self.formula = formula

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
        if self.formula is None:
            X, y = validate_data(self, X, y, dtype=np.float64, accept_sparse="csr")
        else:
            validate_data(self, _frame(X), y, skip_check_array=True)
            check_consistent_length(X, y := column_or_1d(y, warn=True))
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        endog = pd.Categorical.from_codes(codes, classes)
        weights = self._weights(sample_weight, classes, codes)
        build = self._array_sample if self.formula is None else self._formula_sample
        sample = build(X, endog, weights)
        model = MultinomialLogit._of(Rows.of(sample), class_number(self.baseline, sample.classes))
        self.results_ = model.fit(cast(Any, self.method), **self._fit_options())
        self.classes_ = classes[np.isin(classes, self.results_.classes)]
        coef = self.results_._analysis.fit.coefficients
        coef = coef - coef.mean(axis=0)
        coef = coef[1:] - coef[0] if len(coef) == 2 else coef
        has_intercept = sample.design.intercept if self.formula else self.fit_intercept
        self.coef_ = coef[:, int(has_intercept) :]
        self.intercept_ = coef[:, 0] * has_intercept
        self.n_iter_ = max(len(self.results_.loss_history) - 1, 1)
        return self

    def _weights(self, sample_weight: Any, classes: Array, codes: Array) -> Array | None:
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        if weights is not None and not weights.ndim:
            weights = np.full(len(codes), weights)
        if weights is not None and not weights.any():
            raise MultinomialError("Every sample weight is zero.")
        if self.class_weight is None:
            return weights
        by_class = compute_class_weight(self.class_weight, classes=classes, y=classes[codes])
        if self.class_weight == "balanced" and weights is not None:
            by_class = weights.sum() / len(classes) / np.bincount(codes, weights).clip(1e-300)
        return by_class[codes] * (1 if weights is None else weights)

    def _array_sample(self, X: Any, endog: pd.Categorical, weights: Array | None) -> Sample:
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        names = [INTERCEPT] * bool(self.fit_intercept) + list(names)
        ones = np.ones((X.shape[0], len(names) - X.shape[1]))
        if sparse.issparse(X):
            exog = sparse.hstack([sparse.csr_array(ones), X], "csr")
        else:
            exog = np.concatenate([ones, X], axis=1, out=np.empty((len(names), len(X))).T)
        options = DataOptions(weights=weights)
        return array_sample(pd.Series(endog), exog, options, self.fit_intercept, names)

    def _formula_sample(self, X: Any, endog: pd.Categorical, weights: Array | None) -> Sample:
        if not isinstance(self.formula, str) or not self.formula.lstrip().startswith("~"):
            raise MultinomialError(
                'formula must be a right side alone, such as "~ x + z": the outcome is y.'
            )
        outcome = "y"
        while outcome in X.columns:
            outcome += "_"
        text = f"{outcome} {self.formula}" + ("" if self.fit_intercept else " - 1")
        options = DataOptions(baseline=self.baseline, weights=weights, missing="raise")
        # The caller may be a pipeline or a search, whose variables the formula must not see.
        source, parsed = read_formula(text, X.assign(**{outcome: endog}), {}, options)
        return build_sample(source, parsed, {}, options)

    def _fit_options(self) -> dict[str, Any]:
        options = {"ridge": self.ridge or None, "maxiter": self.maxiter}
        if not self.lasso:
            return options | {"cov_type": "nonrobust"}
        if self.ridge:
            raise MultinomialError("Give ridge or lasso, not both. l1_ratio mixes the penalties.")
        return options | {"lasso": LassoOptions(self.lasso, self.l1_ratio, self.grouped)}

    def _decision_values(self, X: Any) -> Array:
        """Return them as K x n, in which sums over the classes are quick."""
        check_is_fitted(self)
        if self.formula is not None:
            return self._formula_decision_values(X).T
        X = validate_data(self, X, reset=False, dtype=np.float64, accept_sparse="csr")
        scores = np.add(self.coef_ @ X.T, self.intercept_[:, None], order="C")
        return np.vstack([0 * scores, scores]) if len(scores) == 1 else scores

    def _formula_decision_values(self, X: Any) -> Array:
        scores = self.results_.predict(_frame(X), "linear").to_numpy()
        if unknown := int(np.isnan(scores).any(axis=1).sum()):
            raise MultinomialError(
                f"X has missing values in {counted(unknown, 'row')}, or values for which the "
                "fitted data determine no prediction. A ridge penalty settles the latter."
            )
        return scores - (scores[:, :1] if scores.shape[1] == 2 else scores.mean(1, keepdims=True))

    def decision_function(self, X: Any) -> Array:
        """Return the linear predictors, or the log-odds if there are two classes."""
        scores = self._decision_values(X)
        return scores[1] if len(scores) == 2 else scores.T

    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities, a column for each of `classes_`."""
        return softmax(self._decision_values(X)).T

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of `predict_proba`."""
        return special.log_softmax(self._decision_values(X), axis=0).T

    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row."""
        best = self._decision_values(X).argmax(axis=0)
        return self.classes_[best]


def _frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        raise MultinomialError(f"With a formula, X must be a pandas frame, not {type(X).__name__}.")
    return X
