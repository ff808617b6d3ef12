"""What each kind of model can't do, and why.

This one declaration gives the refusals, the members that a fit shows, the manual's table of what
combines, and the common checks that each model must pass. A fit is of several kinds at once, such
as "ordinal" and "ridge". A feature is a public name, or else a phrase such as "odds ratios". A kind
is a feature too, which another kind may rule out.
"""

from collections.abc import Iterable
from typing import NamedTuple

from multinomial.errors import MultinomialError


class Lack(NamedTuple):
    """Some features that a kind lacks, parted by commas, and a reason that follows their name."""

    features: str
    reason: str


_PAIRS = "pairwise, merge_tests, softmax_params, plot.odds_ratios, nnet's printout"
_OTHER_FITS = 'lasso, method="nnet", method="gd"'
_OF_GROUPS = (
    "cov_re, icc, random_effects, variance_components, random_effects_test, conditional, "
    "own_group, plot.caterpillar"
)
_SHRUNK = Lack(
    "tests, anova, t_test, wald_test, heterogeneity_test, merge_tests, iia_test, "
    "predict_interval, goodness_of_fit, influence, drop1, add1, step, subgroups, trend_test, "
    "nonlinearity_test, pool, proportional_odds_test, profile intervals, random_effects_test",
    "is not available for a penalised fit: shrinkage biases its estimates, so ordinary tests don't "
    "hold. Fit without a penalty.",
)

_MIXED_CHOICE = [
    Lack(
        "profile intervals, score tests, influence, iia_test, crude_models, "
        "the ratio against the null",
        "rests on the conditional logit's likelihood. Ask it of a fit without nests, random or "
        "latent_classes.",
    ),
    Lack(
        "odds ratios, odds_ratios, odds_ratio_curve",
        "needs the conditional logit: here, exp(coefficient) is no odds ratio. Show the "
        "coefficients, the elasticities or the willingness to pay.",
    ),
    Lack('resampling, ridge="cv"', "would fit this model again and again, which is too slow."),
    Lack('method="firth"', "is for a fit without nests, random or latent_classes."),
]
_OF_CHOICES = Lack(
    "willingness_to_pay, person_coefficients, memberships, scenarios by alternative",
    "is for a fit from mn.choice.",
)
_NO_SUBMODELS = Lack(
    "likelihood ratios in anova",
    "would fit this model again for each term. drop1 does so, and anova gives Wald's tests.",
)

LACKS: dict[str, list[Lack]] = {
    "multinomial": [_OF_CHOICES],
    "ordinal": [
        _OF_CHOICES,
        Lack(
            f"{_PAIRS}, iia_test, relevel, baseline",
            "is about pairs of classes, which an ordinal model doesn't compare. Ask it of a fit "
            "from multinom.",
        ),
        Lack(_OTHER_FITS, "is for multinom, and not for an ordinal model."),
        Lack("constraints", "is for multinom and choice. In ordinal, nominal= frees terms."),
    ],
    "cumulative or continuation": [
        Lack('method="firth"', 'needs a canonical link, which only kind="adjacent" has.')
    ],
    "probit or log-log": [
        Lack(
            "odds ratios, odds_ratios, odds_ratio_curve, subgroups",
            "needs the logit link: with this one, exp(coefficient) is no odds ratio. Show the "
            "coefficients, or the marginal effects.",
        )
    ],
    "nominal interactions": [
        Lack(
            "type III tests of interactions",
            'would change this model\'s nominal terms. Fit it with contrasts="sum".',
        )
    ],
    "choice": [
        Lack(
            f"{_PAIRS}, proportional_odds_test, goodness_of_fit, vif, evaluate, validate, "
            "recalibrate, equation, "
            "subgroups, table_one, trend_test",
            "takes each row for an observation, but in a choice model a case has several rows.",
        ),
        Lack(
            "at_means",
            "needs one average row, but a case has several, and choice sets may differ. Average "
            "over the cases, or pass a typical one as data=.",
        ),
        Lack(
            f"{_OTHER_FITS}, ordinal, between-within errors",
            "is not available for a choice model.",
        ),
        Lack(
            "predictions on Dask",
            "need whole cases in memory. Pass data.compute() to predict, or one partition of it.",
        ),
    ],
    "unnamed alternatives": [
        Lack(
            "relevel, baseline, iia_test, pred_table, outcomes",
            "is about named alternatives, which this model lacks. Fit it with alternative=.",
        ),
        Lack(
            "shares of the fitted cases, plot.probabilities",
            "needs named alternatives. Fit with alternative=, or give margins or marginal_effects "
            "long data= and the column that they are named_by=.",
        ),
    ],
    "several cases": [
        Lack(
            "predict, predict_interval, margins, marginal_effects, residuals, endog",
            "is for sets with one case. With several, a row's chance of being one depends on how "
            "many its set has. Show the odds ratios.",
        ),
        Lack(
            'score tests, ridge="cv", Cox and Snell\'s R²',
            "is not available for sets with several chosen rows.",
        ),
        Lack(
            "nests, random coefficients, latent classes",
            "can't go with sets that have several chosen rows. If those are separate choices, give "
            "each a case of its own.",
        ),
    ],
    "nests": [
        *_MIXED_CHOICE,
        Lack("ridge", "is not available for a nested logit."),
    ],
    "random coefficients": [
        *_MIXED_CHOICE,
        _NO_SUBMODELS,
        Lack(
            _OF_GROUPS,
            "is for multinom and ordinal. A mixed logit has its SDs in params, each person's "
            "coefficients in person_coefficients, and its test in compare.",
        ),
    ],
    "latent classes": [
        *_MIXED_CHOICE,
        _NO_SUBMODELS,
        Lack(
            "ridge, imputations, pool, nonlinearity_test, heterogeneity_test, linear predictors",
            "is not available for latent classes, each of which has its own coefficients.",
        ),
    ],
    "a mixing with no person": [
        Lack("panels", "needs person=, the column that says who made each choice.")
    ],
    "weights with no person": [
        Lack(
            "robust errors, sampled predictors",
            "would take a case that weights repeats as a single unit. Repeat its rows instead.",
        )
    ],
    "fixed coefficients": [
        Lack("person_coefficients", "needs a fit with random= or latent_classes=.")
    ],
    "no latent classes": [Lack("memberships", "needs a fit with latent_classes=.")],
    "constraints": [
        Lack(_OTHER_FITS, "is not available for a constrained model."),
        Lack("iia_test", "needs a fit without constraints."),
        Lack(
            "type III tests of interactions",
            'would change this model\'s constraints. Fit it with contrasts="sum".',
        ),
        Lack(
            "tests between subgroups",
            "has no constraints, so the model doesn't say what holds for it.",
        ),
    ],
    "no random intercepts": [
        Lack(
            _OF_GROUPS,
            "is not available: the model has no random intercept, such as (1 | id).",
        )
    ],
    "random intercepts": [
        Lack(
            "profile intervals, score tests, goodness_of_fit, influence, iia_test, Brant's test, "
            "R², the ratio against the null",
            "rests on each row's own likelihood, which a model with random effects doesn't have.",
        ),
        Lack(
            "recalibrate, equation",
            "needs a closed formula, but these probabilities are integrals over the random "
            "effects. Use cluster= in their place.",
        ),
        Lack(
            'validate, resampling, ridge="cv"',
            "would fit the random effects again and again, which is too slow. Use cluster= in "
            "their place.",
        ),
        Lack(
            f'{_OTHER_FITS}, method="firth"',
            "takes no random intercept or slope: those are fitted by maximum likelihood, or with "
            "ridge. cluster= allows for groups, and keeps them whole in a lasso's folds.",
        ),
    ],
    "random slopes": [
        Lack("icc", "has no single value with random slopes: it depends on the terms.")
    ],
    'method="firth"': [
        Lack("iia_test, score tests", 'needs a maximum-likelihood fit; refit without "firth".')
    ],
    'method="nnet"': [
        Lack(
            "profile intervals, pool, recalibrate",
            'needs the exact fit, not method="nnet": use "newton".',
        ),
        Lack(
            "robust errors, imputations",
            'is not available: method="nnet" gives only R\'s standard errors.',
        ),
    ],
    'method="gd"': [],
    "decay": [_SHRUNK],
    "ridge": [
        _SHRUNK,
        Lack(
            "standard errors, robust errors, imputations",
            "is not available: a ridge fit has no standard errors.",
        ),
    ],
    'ridge="cv"': [],
    "lasso": [
        _SHRUNK,
        Lack("standard errors, robust errors", "is not available for the lasso."),
    ],
    "sparse input": [
        Lack(
            "margins, marginal_effects, plot.probabilities, plot.odds_ratios, vif, equation, "
            "table_one",
            "needs each column as a variable, but a penalised fit keeps a sparse matrix whole. "
            "Fit to exog.toarray().",
        )
    ],
    "recalibrated": [
        Lack(
            f"{_SHRUNK.features}, standard errors, robust errors, R², validate, margins, "
            "marginal_effects, plot.probabilities, table_one",
            "is not available for a recalibrated fit, which has no standard errors and no fitted "
            "rows. Ask it of the original fit.",
        )
    ],
}

_REASONS = {
    (kind, feature): lack.reason
    for kind, lacks in LACKS.items()
    for lack in lacks
    for feature in lack.features.split(", ")
}
FEATURES = frozenset(feature for _, feature in _REASONS)


def refusal(kinds: Iterable[str], feature: str) -> str:
    """Say why a model of these kinds lacks a feature, or return "" if it has it."""
    assert feature in FEATURES or feature in LACKS, feature
    return next(filter(None, (_REASONS.get((kind, feature)) for kind in kinds)), "")


def require_support(kinds: Iterable[str], feature: str, what: str = "") -> None:
    """Refuse a feature that the model lacks. `what` is the user's name for it, if that differs."""
    if reason := refusal(kinds, feature):
        raise MultinomialError(f"{what or feature} {reason}")
