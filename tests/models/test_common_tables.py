"""Every result of every model has a table fit for a paper, in English and in Chinese."""

import inspect
import operator
import re
from functools import cache

import pandas as pd
import pytest
from models.test_common_checks import MODELS, having

import multinomial as mn
from support import quietly, refused

pytestmark = pytest.mark.filterwarnings("ignore::multinomial.MultinomialWarning")
# With Chinese names and levels, any Latin letters in a table are ours.
NAMES = {"x": "甲", "z": "乙", "g": "丙", "h": "丁", "v": "戊", "y": "果", "w": "权", "gb": "丙中"}
NAMES |= {"site": "地区", "case": "编号", "option": "选项", "u": "己", "near": "近"}
LEVELS = {"a": "上", "b": "中", "c": "下", "u": "左", "v": "右"}
CODE = re.compile(r"\bI\(|\^|TRUE|FALSE|True|False|None|\bnan\b|\w_\w|\(all\)|\(Intercept\)|[{}]")
UNTRANSLATED = set(
    """N n p P t z e F vs ROC CI SE SD OR RR RRR AME AIC BIC AUC ICC GVIF SMD R Q II III L B
    logit probit log exp nnet Lasso HC CR BRL HTZ D JK Stata Wald Rao Scott Firth McFadden Cox Snell
    Nagelkerke Hand Till Brier Pearson Hosmer Lemeshow Brant Satterthwaite Hotelling
    Rubin Barnard Holm Bonferroni Bartlett Welch Wilcoxon Kruskal Wallis Fisher Yang
    Dalton Hausman WTP Fieller class""".split()
)


def renamed(given):
    if isinstance(given, dict):
        return {renamed(key): value for key, value in given.items()}
    if not isinstance(given, str):
        return given
    return re.sub(r"\b[a-z]+\b", lambda word: NAMES.get(word[0], word[0]), given)


def chinese_data(name):
    data = MODELS[name][2]
    return data.assign(g=data.g.map(LEVELS), h=data.h.map(LEVELS)).rename(columns=NAMES)


def fitted(name, data=None, **options):
    function, formula, _, own = MODELS[name]
    if "points" in own:  # the figures don't matter here
        own = own | {"points": None if "random" in own else 3}
    own = {key: renamed(e) for key, e in own.items()} | options
    with quietly():
        return function(renamed(formula), chinese_data(name) if data is None else data, **own)


plain = cache(fitted)


@cache
def with_square(fit):
    return fit.update(". ~ . + I(甲^2)")


def price_of(fit):
    return "戊" if "戊" in fit.params.index else "甲"


# Each method that returns a frame of results, and how to call it.
RESULTS = {
    "tidy": lambda fit: fit.tidy(),
    "odds_ratios": lambda fit: fit.odds_ratios(),
    "glance": lambda fit: fit.glance(),
    "anova": lambda fit: with_square(fit).anova("wald"),
    "t_test": lambda fit: fit.t_test((fit.tidy().term == "甲").to_numpy(float)),
    "wald_test": lambda fit: fit.wald_test(terms=["甲"]),
    "heterogeneity_test": lambda fit: fit.heterogeneity_test(),
    "drop1": lambda fit: fit.drop1(),
    "add1": lambda fit: fit.add1("~ . + I(甲^2)"),
    "step": lambda fit: fit.step().step_history,
    "margins": lambda fit: fit.margins({"甲": [0, 1]}, by="丁"),
    "marginal_effects": lambda fit: fit.marginal_effects(change="sd"),
    "odds_ratio_curve": lambda fit: fit.odds_ratio_curve("乙", values=[2, 4], reference=2),
    "nonlinearity_test": lambda fit: with_square(fit).nonlinearity_test("甲"),
    "trend_test": lambda fit: fit.trend_test("丙", scores={"上": 1, "中": 2, "下": 4}),
    "evaluate": lambda fit: fit.evaluate(),
    "validate": lambda fit: fit.validate(cv=2),
    "pred_table": lambda fit: fit.pred_table(),
    "predict_interval": lambda fit: fit.predict_interval().head(12),
    "goodness_of_fit": lambda fit: fit.goodness_of_fit(),
    "vif": lambda fit: fit.vif(),
    "proportional_odds_test": lambda fit: fit.proportional_odds_test(),
    "pairwise": lambda fit: fit.pairwise("holm"),
    "merge_tests": lambda fit: fit.merge_tests(),
    "iia_test": lambda fit: fit.iia_test(),
    "variance_components": lambda fit: fit.variance_components(),
    "random_effects": lambda fit: fit.random_effects.head(4),
    "random_effects_test": lambda fit: fit.random_effects_test(),
    "willingness_to_pay": lambda fit: fit.willingness_to_pay(price_of(fit)),
}
# These have a row for each row of the data, or are a bare matrix of numbers.
NO_TABLE = {
    **{name: operator.methodcaller(name) for name in ("predict", "residuals", "influence")},
    **{name: operator.methodcaller(name) for name in ("conf_int", "cov_params")},
    **{name: operator.attrgetter(name) for name in "params bse tvalues pvalues".split()},
    **{name: operator.attrgetter(name) for name in ("estimable", "cov_re")},
    **{name: operator.methodcaller(name) for name in ("memberships", "person_coefficients")},
    "softmax_params": operator.attrgetter("softmax_params"),
}
ALSO_REFUSED = {
    "binary": ["proportional_odds_test", "iia_test"],
    **{name: ["drop1", "step"] for name in MODELS if "constrained" in name or "matched" in name},
}
ALSO_REFUSED["matched firth"] += ["margins", "marginal_effects"]  # they need new data
ERRORS = {
    "robust": {"cov_type": "HC1"},
    "clustered": {"cluster": "地区"},
    "few clusters": {"cluster": "丙", "cov_type": "CR1"},
    "CR2": {"cluster": "地区", "cov_type": "CR2"},
    "weights": {"weights": "权"},
    "survey": {"sampling_weights": "权", "cluster": "地区", "strata": "层"},
    "linearised": {"sampling_weights": "权", "cluster": "地区", "cov_type": "linearized"},
    "bootstrap": {"cov_type": "bootstrap", "replications": 30},
    "jackknife": {"cov_type": "jackknife", "cluster": "地区"},
    "imputed": {"imputations": "份"},
}


def assert_decent(given, *arguments, **options):
    for details in (False, True):
        assert_chinese(mn.table(given, *arguments, details=details, language="zh", **options))
    english = mn.table(given, *arguments, **options).to_text(1000)
    assert not [line for line in english.splitlines() if CODE.search(line)]


def assert_chinese(table):
    text = table.to_text(1000)
    assert not [
        line for line in text.splitlines() if {*re.findall("[A-Za-z]+", line)} - UNTRANSLATED
    ]


def test_every_frame_of_results_is_listed():
    classes = mn.MultinomialResults, mn.OrdinalResults, mn.ChoiceResults
    members = {name: member for cls in classes for name, member in inspect.getmembers(cls)}
    returned = {
        name
        for name, member in members.items()
        if inspect.isfunction(function := getattr(member, "fget", member))
        and "DataFrame" in str(function.__annotations__.get("return"))
        and not name.startswith("_")
    }
    assert len(returned) > 15 and returned - {"ridge_search"} <= {*RESULTS, *NO_TABLE}


@having()
def test_the_tables_of_a_fit(name):
    fit = plain(name)
    supports = fit._analysis.fit.supports
    assert_decent(fit, "coef", statistics=True)
    assert_decent(with_square(fit), counts=True, compact=True, overall_p=supports("tests"))
    assert_decent(mn.compare(fit, with_square(fit)))
    assert_chinese(mn.flow(fit, language="zh"))
    if supports("marginal_effects") and supports("shares of the fitted cases"):
        assert_decent(fit, "effects", percent=True)
        assert_decent(fit, "rr", keep="甲")
    if supports("table_one"):
        assert_chinese(mn.table_one(fit, p_values=True, smd=True, language="zh"))


@having()
def test_the_tables_of_its_results(name):
    fit, refusals = plain(name), set()
    for method in (each for each in RESULTS if hasattr(fit, each)):
        try:
            result = RESULTS[method](fit)
        except mn.MultinomialError:
            refusals.add(method)
        else:
            assert_decent(result)
    # These need a kind of term or of outcome that some of the models lack.
    assert refusals <= {
        "trend_test",
        "heterogeneity_test",
        "odds_ratio_curve",
        *ALSO_REFUSED.get(name, ()),
    }


@having()
def test_other_frames_are_refused(name):
    fit = plain(name)
    for method in (each for each in NO_TABLE if hasattr(fit, each)):
        with refused("table"):
            mn.table(NO_TABLE[method](fit))


@pytest.mark.parametrize("errors", ERRORS)
def test_every_kind_of_error(errors):
    name = "multinomial"
    data = chinese_data(name).assign(层=lambda d: d.地区 % 2)
    if errors == "imputed":
        copies = (data.assign(份=at, 乙=data.乙 + at * (data.index % 9 == 0)) for at in (1, 2, 3))
        data = pd.concat(copies)
    fit = fitted(name, data, **ERRORS[errors])
    assert_decent(fit, counts=True, overall_p=True, heterogeneity=True)
    assert_decent(fit.anova())
    assert_decent(fit.margins(by="丁"))
    assert_chinese(mn.table_one(fit, median="乙", p_values=True, smd=True, language="zh"))


def test_overdispersed_counts():
    data = chinese_data("multinomial")
    counts = pd.crosstab([data.地区, data.丙], data.果).set_axis(list("低平高"), axis=1)
    assert_decent(mn.multinom("cbind(低, 平, 高) ~ 丙", counts.reset_index(), cov_type="quasi"))


def test_subgroups_and_functions():
    fit = plain("binary")
    assert_decent(mn.subgroups(fit, "甲", ["丁", "乙 > 3"]), counts=True)
    larger = with_square(fit)
    change = mn.estimate(
        lambda a, b: b.marginal_effects("丙") - a.marginal_effects("丙"), fit, larger
    )
    assert_decent(change)
