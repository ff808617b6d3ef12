"""What is asked of a choice model: shares, elasticities, trade-offs, and each person's tastes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pandas as pd

from multinomial.effects import margins, tastes
from multinomial.effects.changes import Measure
from multinomial.effects.willingness import willingness_to_pay
from multinomial.output.descriptions import finished_frame, margins_frame
from multinomial.results.coefficients import Coefficients
from multinomial.results.members import public_methods
from multinomial.results.of_rows import Adjustment, At, Names


@public_methods
class Choices(Coefficients[Any]):
    def margins(
        self,
        at: At = None,
        by: Names = None,
        *,
        alternative: Any = None,
        without: Any = None,
        data: Any = None,
        like: Mapping[Any, Any] | None = None,
        named_by: str | None = None,
        at_means: bool = False,
        compare: Any = None,
        measure: Measure = "difference",
        outcomes: Any = None,
        adjust: Adjustment = None,
        alpha: float = 0.05,
        method: Literal["wald", "percentile"] = "wald",
        predictors: Literal["sampled", "fixed"] | None = None,
    ) -> pd.DataFrame:
        """Return the alternatives' shares: their probabilities, averaged over the cases.

        A case that lacks an alternative gives it a probability of 0.

        Parameters
        ----------
        at : dict or list of dict, optional
            Predictors and the values to set them to, in every combination, or profiles. In place
            of values, give one for each long row, or a function such as `lambda x: 1.1 * x`.
        by : str or list of str, optional
            Columns that group the cases.
        alternative : label or list, optional
            Whose attributes `at` sets; by default everyone's. A variable of the case is set whole.
        without : label or list, optional
            Alternatives to take out of every case.
        data : data frame, optional
            Long data to average over, in place of the fitted cases. They need no outcome, and are
            weighted if they have the fit's column of weights.
        like : dict, optional
            For each new alternative in `data`, the fitted one whose constant, slopes and nest it
            takes, as in `{"tram": "bus"}`.
        named_by : str, optional
            For a fit without `alternative`, the column of `data` that names the options.
        at_means : bool
            It must be False. For one typical case, pass that as `data`.
        compare : {"pairwise", "reference"}, list of float or dict of such lists, optional
            Compare the points of `at` within each group or, with one point, the groups. With no
            `by`, one changed column, `without` or `like` is set against the cases as they were.
        measure, outcomes, adjust, alpha, method, predictors
            As for `MultinomialResults.margins`.

        Returns
        -------
        DataFrame
            As `MultinomialResults.margins`. `outcome` is the alternative whose share it is, and
            any `alternative` the one that changes.

        Examples
        --------
        >>> import multinomial as mn
        >>> trips = mn.datasets.load("travel")
        >>> fit = mn.choice("chosen ~ cost + wait", trips, case="trip", alternative="mode")
        >>> fit.margins().estimate.round(2).tolist()  # car, air, train and bus
        [0.28, 0.28, 0.3, 0.14]
        >>> fit.margins(without="bus").estimate.round(2).tolist()
        [0.34, 0.31, 0.35, 0.0]
        """
        options = {"compare": compare, "outcomes": outcomes, "predictors": predictors}
        options |= {"alternative": alternative, "without": without, "data": data, "like": like}
        found = margins.margins(
            self._analysis, at, by, at_means=at_means, measure=measure, named_by=named_by, **options
        )
        return margins_frame(found, self._analysis, alpha, method, adjust)

    def marginal_effects(
        self,
        variables: Names = None,
        at: At = None,
        by: Names = None,
        *,
        alternative: Any = None,
        without: Any = None,
        data: Any = None,
        like: Mapping[Any, Any] | None = None,
        named_by: str | None = None,
        change: Any = None,
        at_means: bool = False,
        compare: Any = None,
        measure: Measure = "difference",
        aggregate: bool | None = None,
        outcomes: Any = None,
        adjust: Adjustment = None,
        alpha: float = 0.05,
        method: Literal["wald", "percentile"] = "wald",
        predictors: Literal["sampled", "fixed"] | None = None,
    ) -> pd.DataFrame:
        """Return each predictor's effects on the shares, or their own and cross elasticities.

        An attribute changes for one alternative at a time, which gives K x K effects. A variable
        of the case has K.

        Parameters
        ----------
        variables : str or list of str, optional
            Columns of the data; all the predictors by default.
        alternative : label or list, optional
            Whose attributes change, each in turn; by default everyone's. `at` sets only theirs.
        measure : {"difference", "ratio", "odds ratio", "elasticity"}
            An elasticity is a slope, so it is for numbers.
        aggregate : bool, optional
            By default an elasticity is that of the share, which weights each case's by its
            probability. False gives the plain mean over the cases that have the outcome on offer.
        change, compare
            As for `MultinomialResults.marginal_effects`.
        at, by, without, data, like, named_by, at_means, outcomes, adjust, alpha, method, predictors
            As for `margins`.

        Returns
        -------
        DataFrame
            As `tidy`. `outcome` is the alternative whose share responds, and `alternative` the one
            whose `term` changes, if that is an attribute.

        Examples
        --------
        >>> import multinomial as mn
        >>> trips = mn.datasets.load("travel")
        >>> fit = mn.choice("chosen ~ cost + wait", trips, case="trip", alternative="mode")
        >>> found = fit.marginal_effects("cost", alternative="car", measure="elasticity")
        >>> found.estimate.round(2).tolist()  # car, air, train and bus
        [-0.91, 0.4, 0.31, 0.37]
        """
        options = {"compare": compare, "outcomes": outcomes, "predictors": predictors}
        options |= {"alternative": alternative, "without": without, "data": data, "like": like}
        options |= {"named_by": named_by, "change": change, "aggregate": aggregate}
        found = margins.marginal_effects(
            self._analysis, variables, at, by, at_means=at_means, measure=measure, **options
        )
        return margins_frame(found, self._analysis, alpha, method, adjust)

    def willingness_to_pay(
        self, price: str, terms: str | Sequence[str] | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Return what people would pay for a unit of each attribute: its slope over the price's.

        Parameters
        ----------
        price : str
            A term of the formula's first part, which is in no other term.
        terms : str or list of str, optional
            The attributes; by default all that vary by alternative.
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        DataFrame
            As `tidy`, with Fieller's interval and its test. Where the price's slope may be 0, that
            is infinite and the status is "unbounded". A mixed logit gives the mean over people, and
            latent classes each class's own.

        References
        ----------
        Fieller (1954), *Journal of the Royal Statistical Society B* 16, 175-185.

        Examples
        --------
        >>> import multinomial as mn
        >>> trips = mn.datasets.load("travel")
        >>> fit = mn.choice("chosen ~ cost + wait", trips, case="trip", alternative="mode")
        >>> fit.willingness_to_pay("cost").estimate.round(2).tolist()
        [-6.15]
        """
        frame, notes = willingness_to_pay(self._analysis, price, terms, alpha)
        return finished_frame(frame, self._analysis, "wtp", alpha, notes)

    def person_coefficients(self) -> pd.DataFrame:
        """Return each person's coefficients, as their choices reveal them.

        Returns
        -------
        DataFrame
            A row for each person and each coefficient that varies: the posterior mean as
            `estimate`, and its `sd`. They take the fit's parameters as known.

        References
        ----------
        Train (2009), *Discrete Choice Methods with Simulation*, 2nd edition, chapter 11.
        """
        return tastes.person_coefficients(self._analysis)

    def memberships(self) -> pd.DataFrame:
        """Return each person's probability of being in each latent class, given their choices.

        Returns
        -------
        DataFrame
            People by classes. `idxmax(axis=1)` gives each one's likeliest class.
        """
        return tastes.memberships(self._analysis)
