"""What is asked of a choice model: trade-offs, and each person's tastes."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from multinomial.effects import tastes
from multinomial.effects.willingness import willingness_to_pay
from multinomial.output.descriptions import finished_frame
from multinomial.results.coefficients import Coefficients
from multinomial.results.members import public_methods


@public_methods
class Choices(Coefficients[Any]):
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
