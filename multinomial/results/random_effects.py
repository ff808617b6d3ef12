"""The random intercepts of a fit whose formula has `(1 | id)`."""

from dataclasses import replace
from typing import Any, Self

import pandas as pd

from multinomial.inference import variance_components
from multinomial.inference.model_tests import frame_of
from multinomial.output.descriptions import finished_frame
from multinomial.results.coefficients import Coefficients
from multinomial.results.members import public_methods


@public_methods
class RandomEffects(Coefficients[Any]):
    """Each equation has a random intercept, or an ordinal model has one for them all."""

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of the random intercepts and any slopes. `variance_components` has
        intervals."""
        matrix = self._analysis.mean(lambda copy: variance_components.covariance_of(copy.fit))
        labels = variance_components.effect_labels(self._analysis.fit)
        index = labels.set_index(list(labels)).index
        index = index if "term" in labels else index.rename(None)
        return pd.DataFrame(matrix, index, index)

    @property
    def icc(self) -> pd.Series:
        """Each equation's latent intraclass correlation; for the logit, v / (v + π² / 3)."""
        variances = pd.Series(self.cov_re.to_numpy().diagonal(), self.cov_re.index, name="icc")
        return variances / (variances + self._analysis.fit.model.family.link.variance)

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each group's intercepts: their posterior means and SDs, with 95% intervals."""
        frame = variance_components.random_effects(self._analysis)
        return finished_frame(frame, self._analysis, "random effect")

    def variance_components(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the intercepts' SDs, intraclass correlations and correlations, with intervals.

        Parameters
        ----------
        alpha : float
            Intervals have level 1 - alpha.

        Returns
        -------
        DataFrame
            An SD of 0, or a correlation of ±1, has the status "boundary" and no interval.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("vote ~ ideology + (1 | income)", mn.datasets.load("election"))
        >>> fit.variance_components().estimate.round(2).tolist()  # the SD and the ICC
        [0.41, 0.05]
        """
        frame = variance_components.variance_components(self._analysis, alpha)
        return finished_frame(frame, self._analysis, "random effect", alpha)

    def random_effects_test(self) -> pd.DataFrame:
        """Test against the model with no random intercepts, allowing for the boundary at 0.

        Returns
        -------
        DataFrame
            One row: statistic, df and p_value.

        References
        ----------
        Self and Liang (1987), *Journal of the American Statistical Association* 82, 605-610.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("vote ~ ideology + (1 | income)", mn.datasets.load("election"))
        >>> fit.random_effects_test().p_value.round(2).item()
        0.01
        """
        frame = frame_of([variance_components.random_effects_test(self._analysis)])
        return finished_frame(frame, self._analysis)

    def conditional(self, group: Any = None) -> Self:
        """Return the fit with its random intercepts at 0, or at one group's.

        Its predictions, margins and effects are then for that group, and not averages over groups.

        Parameters
        ----------
        group : optional
            The label of a fitted group. By default, a group whose intercepts are 0.

        Examples
        --------
        >>> import multinomial as mn
        >>> fit = mn.multinom("vote ~ ideology + (1 | income)", mn.datasets.load("election"))
        >>> fit.conditional().predict({"ideology": "liberal"}).round(2)
           Clinton  Dole
        0     0.95  0.05
        """
        return replace(self, _analysis=variance_components.conditional(self._analysis, group))
