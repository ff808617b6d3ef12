"""What can be computed from a fit: predictions, tests, margins and diagnostics."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from multinomial.checks import diagnostics, evaluation, iia
from multinomial.effects import margins, predictions
from multinomial.inference import coefficients, model_tests, wald
from multinomial.inference.intervals import for_users
from multinomial.keywords import methods_take_synonyms
from multinomial.results.coefficients import Coefficients

Names = str | Sequence[str] | None


@methods_take_synonyms
class Analyses(Coefficients):
    """Every test and margin uses the fit's covariance, and gives no standard error or
    p-value for a quantity that the data don't determine."""

    def predict(self, data: Any = None, which: str = "probs") -> Any:
        """Predict for new data, or for the fitted rows.

        Parameters
        ----------
        data : data frame, optional
            A row with a missing predictor gives NaN. A Dask frame gives a lazy result.
        which : {"probs", "class", "linear"}
            Probabilities, the likeliest class, or log-odds against the baseline.

        Returns
        -------
        DataFrame or Series
            With the index of `data`, and one column per class unless `which="class"`.
        """
        return predictions.predict(self._analysis, data, which)

    def predict_interval(self, data: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """Predict probabilities with confidence intervals that stay within 0 and 1.

        Parameters
        ----------
        data : data frame, optional
            The fitted rows by default.
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        DataFrame
            K rows for each row of `data`, under its index: outcome, estimate, std_error,
            conf_low, conf_high.
        """
        return for_users(predictions.predict_interval(self._analysis, data, alpha))

    def pred_table(self) -> pd.DataFrame:
        """Cross the fitted rows' observed classes (rows) with the predicted (columns)."""
        return predictions.pred_table(self._analysis)

    def evaluate(self, data: Any = None) -> evaluation.Evaluation:
        """Score the predictions against observed outcomes.

        Parameters
        ----------
        data : data frame, optional
            Test rows with the outcome, and the weights column if the fit named one.
            The fitted rows by default.

        Returns
        -------
        Evaluation
            Accuracy, log-loss, the confusion matrix, and precision, recall and F1.
        """
        return evaluation.evaluate_fit(self._analysis, data)

    def residuals(self, kind: str = "response") -> pd.DataFrame:
        """Return residuals, one column per class.

        Parameters
        ----------
        kind : {"response", "pearson"}
            Observed share less probability, as in R; or observed count less expected,
            over the root of the expected.
        """
        return diagnostics.residuals(self._analysis, kind)

    def anova(self, test: str | None = None) -> pd.DataFrame:
        """Test each term in all equations at once (type II, as `car::Anova`).

        Parameters
        ----------
        test : {"lr", "wald"}, optional
            By default likelihood-ratio tests where they hold. Otherwise it is the test that suits
            the standard errors: Rao-Scott for a survey, HTZ for clusters, D1 for imputations.

        Returns
        -------
        DataFrame
            statistic, df and p_value, indexed by term. An F test also has df_denom.
        """
        return model_tests.anova(self._analysis, test)

    def t_test(self, hypotheses: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate and test linear combinations of coefficients, one by one.

        Parameters
        ----------
        hypotheses : str, list of str, matrix or (matrix, values)
            Such as "B:x + B:z = 0". A matrix has its columns in `cov_params`' order.
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        DataFrame
            A row for each. The estimate is the left side; the test is against the right.
        """
        return for_users(wald.t_test(self._analysis, hypotheses, alpha))

    def wald_test(self, hypotheses: Any) -> pd.DataFrame:
        """Test linear hypotheses jointly.

        Parameters
        ----------
        hypotheses
            As for `t_test`. Commas separate several in one string.

        Returns
        -------
        DataFrame
            One row: statistic, df and p_value. It is chi-squared or, if it has df_denom, F.
        """
        return wald.wald_test(self._analysis, hypotheses)

    def pairwise(self, adjust: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients for every pair of outcomes.

        Parameters
        ----------
        adjust : {"holm", "bonferroni"}, optional
            Adjust each term's p-values over the pairs. Intervals are not adjusted.
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        DataFrame
            As `tidy`, with each row's `baseline`.
        """
        return for_users(coefficients.pairwise(self._analysis, adjust, alpha))

    def merge_tests(self, test: str | None = None) -> pd.DataFrame:
        """Test, for each pair of outcomes, that no predictor tells them apart.

        Parameters
        ----------
        test : {"wald", "lr"}, optional
            By default Wald's test or, with a survey, Rao and Scott's.

        Returns
        -------
        DataFrame
            outcome, baseline, statistic, df, p_value. A small p-value says not to merge.
        """
        return model_tests.merge_tests(self._analysis, test)

    def iia_test(self) -> pd.DataFrame:
        """Test the independence of irrelevant alternatives, as Stata's `suest` does.

        Returns
        -------
        DataFrame
            The outcome that was left out, statistic, df and p_value.
        """
        return iia.iia_test(self._analysis)

    def margins(
        self,
        at: Mapping[str, Any] | None = None,
        by: Names = None,
        *,
        at_means: bool = False,
        alpha: float = 0.05,
        method: str = "wald",
    ) -> pd.DataFrame:
        """Average the predicted probabilities over the fitted rows, with their weights.

        Parameters
        ----------
        at : dict, optional
            Predictors and the values to set them to, in every combination.
        by : str or list of str, optional
            Columns of the data within whose groups to average.
        at_means : bool
            Predict for one average row: numbers at their means, factors at their shares.
        alpha : float
            Intervals have level 1 - alpha.
        method : {"wald", "percentile"}
            How the intervals are made. Percentiles need `cov_type="bootstrap"`.

        Returns
        -------
        DataFrame
            outcome, the columns of `by` and `at`, estimate, std_error, conf_low, conf_high.
        """
        return for_users(margins.margins(self._analysis, at, by, at_means, alpha, method))

    def marginal_effects(
        self,
        variables: Names = None,
        at: Mapping[str, Any] | None = None,
        by: Names = None,
        *,
        at_means: bool = False,
        alpha: float = 0.05,
        method: str = "wald",
    ) -> pd.DataFrame:
        """Average each predictor's effect on all K probabilities.

        Effects pass through every transform and interaction. A number has a slope, and
        a factor a change from its reference level to each other level.

        Parameters
        ----------
        variables : str or list of str, optional
            Columns of the data; all the predictors by default.
        at, by, at_means, alpha, method
            As for `margins`.

        Returns
        -------
        DataFrame
            As `tidy`. `term` is the variable, and `contrast` is "slope" or "b vs a".
        """
        return for_users(
            margins.marginal_effects(self._analysis, variables, at, by, at_means, alpha, method)
        )

    def goodness_of_fit(self, groups: int = 10) -> pd.DataFrame:
        """Test the fit: Pearson and deviance by covariate pattern, and Hosmer-Lemeshow.

        Parameters
        ----------
        groups : int
            The number of Hosmer-Lemeshow groups.

        Returns
        -------
        DataFrame
            statistic, df and p_value by test. `note` says why a p-value is withheld.
        """
        return diagnostics.goodness_of_fit(self._analysis, groups)

    def vif(self) -> pd.DataFrame:
        """Measure each term's collinearity with the others, from the design alone.

        Returns
        -------
        DataFrame
            By term: the generalised `vif`, its `df`, and `se_factor`, vif^(1 / 2 df).
        """
        return diagnostics.variance_inflation(self._analysis)

    def influence(self) -> pd.DataFrame:
        """Return each fitted row's `leverage` and `cooks_distance`."""
        return diagnostics.influence(self._analysis)
