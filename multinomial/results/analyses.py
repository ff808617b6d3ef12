"""What can be computed from a fit: predictions, tests, margins and diagnostics."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from multinomial.checks import diagnostics, evaluation, iia, type_three
from multinomial.effects import margins, predictions
from multinomial.effects.own_groups import predict_in_groups
from multinomial.errors import check_choice
from multinomial.inference import coefficients, model_tests, wald
from multinomial.inference.watching import methods_show_progress
from multinomial.keywords import methods_take_synonyms
from multinomial.output.descriptions import finished_frame
from multinomial.results.coefficients import Coefficients

Names = str | Sequence[str] | None
_TYPE_TWO = "Type II: each term is tested without the interactions that contain it."
_AT_MEANS = "Other predictors are at their means."
At = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


@methods_show_progress
@methods_take_synonyms
class Analyses(Coefficients):
    """Every test and margin uses the fit's covariance, and gives no standard error or
    p-value for a quantity that the data don't determine."""

    def predict(self, data: Any = None, which: str = "probs", own_group: bool = False) -> Any:
        """Predict for new data, or for the fitted rows.

        Parameters
        ----------
        data : data frame, optional
            A row with a missing predictor gives NaN. A Dask frame gives a lazy result.
        which : {"probs", "class", "linear"}
            Probabilities, the likeliest class, or log-odds against the baseline.
        own_group : bool
            With random intercepts, add each row's own group's, in place of averaging over them.

        Returns
        -------
        DataFrame or Series
            With the index of `data`, and one column per class unless `which="class"`.
        """
        return (predict_in_groups if own_group else predictions.predict)(
            self._analysis, data, which
        )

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
        return finished_frame(
            predictions.predict_interval(self._analysis, data, alpha),
            self._analysis,
            "probability",
            alpha,
        )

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
            Accuracy, log-loss, the confusion matrix, precision, recall and F1; and the AUC,
            Brier score and calibration, whose intervals are in its `tidy()`.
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

    def anova(self, test: str | None = None, type: int | str = 2) -> pd.DataFrame:
        """Test each term in all equations at once, as `car::Anova` does.

        Parameters
        ----------
        test : {"lr", "wald"}, optional
            By default likelihood-ratio tests where they hold. Otherwise it is the test that suits
            the standard errors: Rao-Scott for a survey, HTZ for clusters, D1 for imputations.
            "wald" gives Stata's adjusted Wald test, or HTZ with no cap on its df.
        type : {2, 3}
            Type II tests a term without the interactions that contain it. Type III keeps them,
            and averages over the factors in them, whatever their contrasts.

        Returns
        -------
        DataFrame
            statistic, df and p_value, indexed by term. An F test also has df_denom.
        """
        check_choice("type", str(type), ["2", "3", "II", "III"])
        tests = model_tests.anova if str(type) in ("2", "II") else type_three.type_three_tests
        frame = tests(self._analysis, test)
        crossed = any(len(term) > 1 for term in self._analysis.spec.formula.terms)
        notes = [_TYPE_TWO if tests is model_tests.anova else type_three.NOTE] * crossed
        return finished_frame(frame, self._analysis, notes=notes)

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
        return finished_frame(
            wald.t_test(self._analysis, hypotheses, alpha), self._analysis, "coef", alpha
        )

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
        adjust : {"holm", "bonferroni", "tukey"}, optional
            Adjust each term's p-values over the pairs. Intervals are not adjusted.
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        DataFrame
            As `tidy`, with each row's `baseline`.
        """
        frame = coefficients.pairwise(self._analysis, adjust, alpha)
        return finished_frame(frame, self._analysis, "coef", alpha, adjust=adjust)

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
        return finished_frame(model_tests.merge_tests(self._analysis, test), self._analysis)

    def iia_test(self) -> pd.DataFrame:
        """Test the independence of irrelevant alternatives, as Stata's `suest` does.

        Returns
        -------
        DataFrame
            The outcome that was left out, statistic, df and p_value. Where a test is missing or
            partial, `status` and `note` say why.
        """
        return finished_frame(iia.iia_test(self._analysis), self._analysis)

    def margins(
        self,
        at: At = None,
        by: Names = None,
        *,
        at_means: bool = False,
        compare: Any = None,
        adjust: str | None = None,
        alpha: float = 0.05,
        method: str = "wald",
    ) -> pd.DataFrame:
        """Average the predicted probabilities over the fitted rows, with their weights.

        Parameters
        ----------
        at : dict or list of dict, optional
            Predictors and the values to set them to, in every combination. Or profiles, each
            with one value for some predictors: a list, or a dict that names them.
        by : str or list of str, optional
            Columns of the data within whose groups to average.
        at_means : bool
            Predict for one average row: numbers at their means, factors at their shares.
        compare : {"pairwise", "reference"}, list of float or dict of such lists, optional
            Give differences: of all pairs, from the first, or with your own weights. They are
            among the points of `at` within each group or, with one point, among the groups.
        adjust : {"holm", "bonferroni", "tukey"}, optional
            Adjust the p-values of each outcome's comparisons. Intervals are not adjusted.
        alpha : float
            Intervals have level 1 - alpha.
        method : {"wald", "percentile"}
            How the intervals are made. Percentiles need `cov_type="bootstrap"`.

        Returns
        -------
        DataFrame
            outcome, the columns of `by` and `at`, estimate, std_error, df, conf_low, conf_high.
            With `compare`, `term` and `contrast` say what is compared, and there are tests.
        """
        frame = margins.margins(self._analysis, at, by, at_means, alpha, method, compare, adjust)
        measure = "probability" if compare is None else "difference"
        notes = [_AT_MEANS] * at_means
        return finished_frame(
            frame, self._analysis, measure, alpha, notes, method=method, adjust=adjust
        )

    def marginal_effects(
        self,
        variables: Names = None,
        at: At = None,
        by: Names = None,
        *,
        change: Any = None,
        at_means: bool = False,
        compare: Any = None,
        adjust: str | None = None,
        alpha: float = 0.05,
        method: str = "wald",
    ) -> pd.DataFrame:
        """Average each predictor's effect on all K probabilities.

        Effects pass through every transform and interaction. By default a number has a slope,
        a 0/1 number its change from 0 to 1, and a factor each level's change from the reference.

        Parameters
        ----------
        variables : str or list of str, optional
            Columns of the data; all the predictors by default.
        change : {"slope", "sd"}, float, (from, to) or dict of these by variable, optional
            For numbers. "sd" and an amount move each row up from its own value.
        compare : optional
            As for `margins`: differences between the effects, or second differences. "pairwise"
            also gives all pairs of a factor's levels.
        at, by, at_means, adjust, alpha, method
            As for `margins`.

        Returns
        -------
        DataFrame
            As `tidy`. `term` is the variable, and `contrast` is such as "slope", "+10" or
            "b vs a". A second difference also has its `comparison`.
        """
        frame = margins.marginal_effects(
            self._analysis, variables, at, by, at_means, alpha, method, change, compare, adjust
        )
        measure = (
            "second difference" if "comparison" in frame else "effect" if at_means else "effects"
        )
        notes = [_AT_MEANS] * at_means
        return finished_frame(
            frame, self._analysis, measure, alpha, notes, method=method, adjust=adjust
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
