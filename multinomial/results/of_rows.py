"""What is asked of a model whose rows are its observations: margins, evaluation and fit."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import pandas as pd

from multinomial.diagnostics import fit_and_influence, iia
from multinomial.diagnostics.proportional_odds import proportional_odds_test
from multinomial.effects import margins
from multinomial.effects.changes import Measure
from multinomial.errors import warn
from multinomial.formula.callers import caller_scope
from multinomial.inference import coefficients, model_tests
from multinomial.inference.coefficients import centred_coefficients
from multinomial.output.descriptions import attrs_of_scores, finished_frame, margins_frame
from multinomial.results.coefficients import Coefficients
from multinomial.results.members import public_methods
from multinomial.validation import evaluation, internal

Names = str | Sequence[str] | None

At = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

Adjustment: TypeAlias = Literal["holm", "bonferroni", "tukey"] | None


@public_methods
class RowAnalyses(Coefficients[Any]):
    def evaluate(self, data: Any = None, *, by: str | None = None) -> evaluation.Evaluation:
        """Score the predictions against observed outcomes.

        Parameters
        ----------
        data : data frame, optional
            Test rows with the outcome, and the weights column if the fit named one.
            The fitted rows by default. Imputed copies are scored one by one, and pooled.
        by : str, optional
            A column, such as the site, whose groups are also scored apart.

        Returns
        -------
        Evaluation
            Accuracy, log-loss, the confusion matrix, precision, recall and F1; and the AUC,
            Brier score and calibration, whose intervals are in its `tidy()`. It also has
            `at_thresholds` and `decision_curve`.

        References
        ----------
        Van Hoorde and others (2014), *Statistics in Medicine* 33, 2585-2596.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> round(fit.evaluate().accuracy, 2)
        0.41
        """
        found = evaluation.evaluate_fit(self._analysis, data, by)
        return found._with_attrs(attrs_of_scores(self._analysis, data))

    def margins(
        self,
        at: At = None,
        by: Names = None,
        *,
        at_means: bool = False,
        compare: Any = None,
        measure: Measure = "difference",
        outcomes: Any = None,
        adjust: Adjustment = None,
        alpha: float = 0.05,
        method: Literal["wald", "percentile"] = "wald",
        predictors: Literal["sampled", "fixed"] | None = None,
    ) -> pd.DataFrame:
        """Average the predicted probabilities over the fitted rows, with their weights.

        Parameters
        ----------
        at : dict or list of dict, optional
            Predictors and the values to set them to, in every combination. Or profiles, each
            with one value for some predictors: a list, or a dict that names them. In place of
            values, give one for each row, or a function of the column, such as `lambda x: 1.1 * x`.
        by : str or list of str, optional
            Columns of the data within whose groups to average.
        at_means : bool
            Predict for one average row: numbers at their means, factors at their shares.
        compare : {"pairwise", "reference"}, list of float or dict of such lists, optional
            Give differences: of all pairs, from the first, or with your own weights. They are
            among the points of `at` within each group or, with one point, among the groups.
            One changed column is compared with the data as they are.
        measure : {"difference", "ratio", "odds ratio"}
            How `compare` compares. A ratio's `std_error`, test and interval are made on its log.
        outcomes : list, dict, "cumulative" or "mean", optional
            Some classes; groups of classes to add up, by name; the probability of each class or a
            lower one; or the mean class. In a dict, `{class: score}` gives a mean score.
        adjust : {"holm", "bonferroni", "tukey"}, optional
            Adjust the p-values and intervals of each outcome's comparisons.
        alpha : float
            Intervals have level 1 - alpha.
        method : {"wald", "percentile"}
            How the intervals are made. Percentiles need `cov_type="bootstrap"`.
        predictors : {"sampled", "fixed"}, optional
            Whether the average is the population's, so that its error counts the sampling of the
            rows' predictors, or these rows' own. By default "fixed" only for model-based errors.

        Returns
        -------
        DataFrame
            outcome, the columns of `by` and `at`, estimate, std_error, df, conf_low, conf_high,
            measure and conf_level. With `compare` there are tests, and `term` and `contrast` say
            what is compared: `level` against `reference`.

        References
        ----------
        Graubard and Korn (1999), *Biometrics* 55, 652-659.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.margins({"age": [30, 60]}).estimate.round(2).tolist()
        [0.41, 0.26, 0.33, 0.4, 0.25, 0.36]
        """
        options = {"compare": compare, "outcomes": outcomes, "predictors": predictors}
        found = margins.margins(
            self._analysis, at, by, at_means=at_means, measure=measure, **options
        )
        return margins_frame(found, self._analysis, alpha, method, adjust)

    def marginal_effects(
        self,
        variables: Names = None,
        at: At = None,
        by: Names = None,
        *,
        change: Any = None,
        at_means: bool = False,
        compare: Any = None,
        measure: Measure = "difference",
        outcomes: Any = None,
        adjust: Adjustment = None,
        alpha: float = 0.05,
        method: Literal["wald", "percentile"] = "wald",
        predictors: Literal["sampled", "fixed"] | None = None,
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
        measure : {"difference", "ratio", "odds ratio", "elasticity"}
            Ratios are those of the average probabilities, and a number changes by 1 by default.
            An elasticity is the average of the rows' d log p / d log x, so it is for numbers.
        at, by, at_means, outcomes, adjust, alpha, method, predictors
            As for `margins`.

        Returns
        -------
        DataFrame
            As `tidy`. `term` is the variable, and `contrast` is such as "slope", "+10" or
            "b vs a". A second difference also has its `comparison`.

        References
        ----------
        Long and Freese (2014), *Regression Models for Categorical Dependent Variables Using Stata*.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.marginal_effects("age", change=10).estimate.round(3).tolist()
        [-0.005, -0.005, 0.01]
        """
        options = {
            "change": change,
            "compare": compare,
            "outcomes": outcomes,
            "predictors": predictors,
        }
        found = margins.marginal_effects(
            self._analysis, variables, at, by, at_means=at_means, measure=measure, **options
        )
        return margins_frame(found, self._analysis, alpha, method, adjust)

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

        References
        ----------
        Fagerland, Hosmer and Bofin (2008), *Statistics in Medicine* 27, 4238-4253.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.goodness_of_fit().df["hosmer_lemeshow"].item()
        16
        """
        return fit_and_influence.goodness_of_fit(self._analysis, groups)

    def vif(self) -> pd.DataFrame:
        """Measure each term's collinearity with the others, from the design alone.

        Returns
        -------
        DataFrame
            By term: the generalised `vif`, its `df`, and `se_factor`, vif^(1 / 2 df).

        References
        ----------
        Fox and Monette (1992), *Journal of the American Statistical Association* 87, 178-183.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.vif().vif.round(2).to_dict()
        {'age': 1.03, 'education': 1.03}
        """
        return fit_and_influence.variance_inflation(self._analysis)

    def proportional_odds_test(
        self, test: Literal["brant", "lr"] | None = None, order: Any = None
    ) -> pd.DataFrame:
        """Test that the slopes are the same at every threshold: all together, and by term.

        Parameters
        ----------
        test : {"brant", "lr"}, optional
            Brant's Wald test, which follows the fit's standard errors, or the likelihood ratio
            against the model that frees those terms. By default, both if both hold.
        order : list, optional
            For a fit from `multinom` whose classes are text, their order from the lowest.

        Returns
        -------
        DataFrame
            test, term, statistic, df and p_value; `note` says why a test is missing. A small
            p-value says that the slopes differ.

        References
        ----------
        Brant (1990), *Biometrics* 46, 1171-1178.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.ordinal("identity ~ age + income", mn.datasets.load("election"))
        >>> fit.proportional_odds_test("brant").p_value.round(3).tolist()
        [0.001, 0.001, 0.095]
        """
        return finished_frame(proportional_odds_test(self._analysis, test, order), self._analysis)


@public_methods
class PairsOfClasses(Coefficients[Any]):
    """What compares the classes of a multinomial model two at a time."""

    @property
    def softmax_params(self) -> pd.DataFrame:
        """The log-linear form: p x K weights that sum to zero over the classes."""
        spec = self._analysis.spec
        weights = self._analysis.mean(lambda copy: centred_coefficients(copy.fit))
        return pd.DataFrame(weights.T, list(spec.design.names), spec.labels)

    def pairwise(self, adjust: Adjustment = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients for every pair of outcomes.

        Parameters
        ----------
        adjust : {"holm", "bonferroni", "tukey"}, optional
            Adjust each term's p-values and intervals over the pairs.
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        DataFrame
            As `tidy`, with each row's `baseline`.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.pairwise(adjust="holm").query("term == 'age'").p_value.round(2).tolist()
        [1.0, 1.0, 1.0]
        """
        frame = coefficients.pairwise(self._analysis, adjust, alpha)
        return finished_frame(frame, self._analysis, "coef", alpha, adjust=adjust)

    def merge_tests(self, test: Literal["wald", "lr"] | None = None) -> pd.DataFrame:
        """Test, for each pair of outcomes, that no predictor tells them apart.

        Parameters
        ----------
        test : {"wald", "lr"}, optional
            By default Wald's test or, with a survey, Rao and Scott's.

        Returns
        -------
        DataFrame
            outcome, baseline, statistic, df, p_value. A small p-value says not to merge.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.merge_tests().p_value.round(3).tolist()
        [0.317, 0.01, 0.156]
        """
        return finished_frame(model_tests.merge_tests(self._analysis, test), self._analysis)


@public_methods
class Independence(Coefficients[Any]):
    """What tests the logit's assumption that a class draws on all the others in proportion."""

    def iia_test(self, test: Literal["score", "suest"] = "score") -> pd.DataFrame:
        """Test the independence of irrelevant alternatives, leaving out each outcome in turn.

        Parameters
        ----------
        test : {"score", "suest"}
            McFadden's score test, or the comparison of two fits that Stata's `suest` makes, which
            holds its level less well.

        Returns
        -------
        DataFrame
            The outcome that was left out, statistic, df and p_value. Where a test is missing or
            partial, `status` and `note` say why.

        References
        ----------
        McFadden (1987), *Journal of Econometrics* 34, 63-82.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.iia_test().outcome.tolist()  # each is left out in turn
        ['Democrat', 'Independent', 'Republican']
        """
        note = "Each test leaves out one outcome, and asks whether the other equations change."
        return finished_frame(iia.iia_test(self._analysis, test), self._analysis, notes=[note])


@public_methods
class Validation(Coefficients[Any]):
    """How well the model should do on new rows from the same population."""

    def validate(
        self,
        bootstrap: int | None = None,
        *,
        cv: int | None = None,
        by: str | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Correct the fit's scores on its own rows for their optimism.

        Each resample learns the transforms again, and repeats any stepwise search and any choice
        of penalty. Clusters are resampled whole.

        Parameters
        ----------
        bootstrap : int, optional
            The number of bootstrap samples: 200 by default.
        cv : int, optional
            The number of folds, to cross-validate instead. 10 folds are the default for a lasso,
            after `step`, and with under 3 observations for each coefficient.
        by : str, optional
            A column, such as the site, whose groups are left out in turn instead.
        seed : int
            It sets the samples or the folds.
        progress : bool, optional
            Whether to show a bar. By default, as for the fit.

        Returns
        -------
        DataFrame
            auc, pdi, brier, log_loss, accuracy and calibration_slope, by `apparent`, `optimism`
            and `corrected`. One warning counts any resamples that were separated, lacked a level
            or failed. `attrs["notes"]` keeps it, and `mn.table` prints it. With `by`, columns such
            as `site=A` follow, with each group's scores when it was left out.

        References
        ----------
        Steyerberg (2019), *Clinical Prediction Models*, 2nd edition, chapters 5 and 17.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("party ~ age + education", mn.datasets.load("election"))
        >>> fit.validate(cv=5).corrected["auc"].round(2).item()
        0.53
        """
        frame, method, remarks = internal.validate(
            self._analysis, bootstrap, cv, by, seed, progress, caller_scope()
        )
        if remarks:
            warn(" ".join(remarks))
        frame.attrs |= attrs_of_scores(self._analysis) | {"notes": [*method, *remarks]}
        return frame
