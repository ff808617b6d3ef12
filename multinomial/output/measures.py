"""What estimates are called in a frame's `measure`, in a column's heading and in a legend."""

from typing import NamedTuple

from multinomial.output.language import say

KINDS = ["or", "rrr", "coef", "effects", "rr"]


class Measure(NamedTuple):
    name: str
    title: str
    words: str
    is_ratio: bool = False
    # Coefficients are shown with standard errors, and with the intercept.
    is_coefficient: bool = False
    # Whether each estimate belongs to an equation, which may be against a baseline.
    by_equation: bool = False
    # Its unit when it is shown as a percentage, if it can be.
    in_percent: str = ""

    @property
    def legend(self) -> str:
        """Spell out a title that is an abbreviation."""
        is_word = self.title.istitle() and self.title.isalpha()
        return "" if is_word else f"{say(self.title)}{say(', ')}{say(self.words)}"

    @property
    def axis(self) -> str:
        return self.words.capitalize()


_POINTS = "% points"
# Of those with one name, the first is the most general.
MEASURES = {
    "or": Measure("odds ratio", "OR", "odds ratio", True, by_equation=True),
    "rrr": Measure("odds ratio", "RRR", "relative-risk ratio", True, by_equation=True),
    "marginal or": Measure("odds ratio", "OR", "odds ratio of the average probabilities", True),
    "coef": Measure("log odds", "Coef.", "log-odds coefficient", False, True, True),
    "link coef": Measure(
        "coefficient", "Coef.", "coefficient on the scale of the link", False, True, True
    ),
    "exp": Measure(
        "exp(coefficient)", "exp(Coef.)", "exponentiated coefficient", True, False, True
    ),
    "risk difference": Measure(
        "difference", "Difference", "difference in probability", in_percent=_POINTS
    ),
    "effects": Measure(
        "difference", "AME", "average marginal effect on the probability", in_percent=_POINTS
    ),
    "effect": Measure(
        "difference", "Effect", "marginal effect on the probability", in_percent=_POINTS
    ),
    "second difference": Measure(
        "difference",
        "Difference",
        "difference between effects on the probability",
        in_percent=_POINTS,
    ),
    "difference": Measure("mean difference", "Difference", "difference in the mean"),
    "ratio": Measure("ratio", "Ratio", "ratio", True),
    "rr": Measure("ratio", "RR", "adjusted risk ratio", True),
    "elasticity": Measure("elasticity", "Elasticity", "elasticity"),
    "wtp": Measure("willingness to pay", "WTP", "willingness to pay", by_equation=True),
    "probability": Measure("probability", "Probability", "probability", in_percent="%"),
    "mean": Measure("mean", "Mean", "mean"),
    "random effect": Measure("random effect", "Estimate", "estimate", by_equation=True),
    "estimate": Measure("estimate", "Estimate", "estimate", in_percent="%"),
}
NOT_RRR = (
    "A risk ratio compares the average probabilities of one outcome. It is not Stata's RRR, which "
    "is a ratio of odds against the baseline."
)
