"""What estimates are called in a frame's `measure`, in a column's heading and in a legend."""

from typing import NamedTuple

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

    @property
    def legend(self) -> str:
        return "" if self.title.lower() == self.words else f"{self.title}, {self.words}"

    @property
    def axis(self) -> str:
        return self.words.capitalize()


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
    "difference": Measure("difference", "Difference", "difference"),
    "risk difference": Measure("difference", "Difference", "difference in probability"),
    "effects": Measure("difference", "AME", "average marginal effect on the probability"),
    "effect": Measure("difference", "Effect", "marginal effect on the probability"),
    "second difference": Measure(
        "difference", "Difference", "difference between effects on the probability"
    ),
    "ratio": Measure("ratio", "Ratio", "ratio", True),
    "rr": Measure("ratio", "RR", "adjusted risk ratio", True),
    "elasticity": Measure("elasticity", "Elasticity", "elasticity"),
    "probability": Measure("probability", "Probability", "probability"),
    "mean": Measure("mean", "Mean", "mean"),
    "random effect": Measure("random effect", "Estimate", "estimate", by_equation=True),
    "estimate": Measure("estimate", "Estimate", "estimate"),
}
NOT_RRR = (
    "A risk ratio compares the average probabilities of one outcome. It is not Stata's RRR, which "
    "is a ratio of odds against the baseline."
)
