"""What a newcomer is told: help, hints for other programs' names, and advice on separation."""

import copy
import doctest
import pickle
import pydoc
import re

import pytest

import multinomial as mn
from multinomial.output.hints import INSTEAD
from support import quietly, simulate, with_empty_cell

FIT = mn.multinom("y ~ x + g", simulate())


@pytest.mark.parametrize(
    ("owner", "name", "hint"),
    [
        (FIT, "coef", "fit.params"),
        (FIT, "vcov", "fit.cov_params()"),
        (FIT, "AIC", "fit.aic"),
        (FIT, "get_margeff", "fit.marginal_effects()"),
        (FIT.model, "summary", "fit.summary()"),
        (FIT.summary(), "coefficients", "fit.params"),
        (FIT.summary("r"), "standard_errors", "fit.bse"),
        (mn, "summary", "fit.summary()"),
        (mn, "relevel", 'baseline="b"'),
        (mn, "polr", "mn.ordinal("),
        (mn, "drop1", "fit.drop1(...)"),
        (mn, "deviance", "Use fit.deviance."),
    ],
)
def test_another_programs_name_says_what_to_type(owner, name, hint):
    with pytest.raises(AttributeError, match=re.escape(hint)):
        getattr(owner, name)
    assert not hasattr(owner, name) and name not in dir(owner)


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        (lambda: FIT.anova(FIT, test="Chisq"), "mn.compare(small, large)"),
        (lambda: FIT.pred_table(simulate()), "fit.evaluate(test).confusion"),
        (lambda: FIT.pred_table(newdata=simulate()), "fit.evaluate(test).confusion"),
        (lambda: FIT.drop1(test="Chisq"), "Leave it out"),
        (lambda: mn.compare(FIT, FIT, test="Chisq"), "Leave it out"),
        (lambda: FIT.step(k=2), 'criterion="aic"'),
        (lambda: mn.multinom("y ~ x", simulate(), ref="B"), "Use baseline="),
        (lambda: mn.plot(FIT), "mn.plot.forest(fit)"),
        (lambda: mn.datasets.iris, 'mn.datasets.load("iris")'),
        (lambda: mn.table(FIT, FIT, FIT), "in a dict"),
    ],
)
def test_a_call_as_in_r_says_what_to_type(typed, hint):
    with pytest.raises((mn.MultinomialError, AttributeError, TypeError), match=re.escape(hint)):
        typed()


def test_r_s_name_for_the_likelihood_ratio_test():
    assert FIT.anova(test="Chisq").equals(FIT.anova("lr"))


def test_every_name_in_a_hint_or_the_help_exists():
    text = " ".join([*INSTEAD.values(), mn.__doc__])
    for owner, path in re.findall(r"\b(fit|mn)((?:\.\w+)+)", text):
        found = FIT if owner == "fit" else mn
        for name in path.split(".")[1:]:
            found = getattr(found, name)


@pytest.mark.parametrize("name", ["nonsense", "_repr_png_", "__wrapped__", "_analysis_"])
def test_other_names_get_pythons_own_error(name):
    for owner in (FIT, mn):
        with pytest.raises(AttributeError, match=f"has no attribute '{name}'$"):
            getattr(owner, name)


def test_hints_leave_refusals_and_copies_alone():
    with pytest.raises(mn.MultinomialError, match="pairs of classes"):
        mn.ordinal("y ~ x", simulate(), order=list("ABC")).relevel("B")
    assert pickle.loads(pickle.dumps(FIT)).llf == copy.deepcopy(FIT).llf == FIT.llf


def test_help_starts_with_a_fit_that_runs():
    assert "mn.multinom(" in "".join(pydoc.render_doc(mn).splitlines()[:15])
    test = doctest.DocTestParser().get_doctest(mn.__doc__, {}, "help", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, 3)


def test_dir_has_only_the_public_names():
    assert {name for name in dir(mn) if not name.startswith("__")} == set(mn.__all__)
    assert {"plot", "datasets", "__version__"} <= set(dir(mn))


@pytest.mark.parametrize(
    ("fitter", "formula", "options", "has_firth"),
    [
        (mn.multinom, "y ~ g", {}, True),
        (mn.multinom, "y ~ g", {"method": "nnet"}, True),
        (mn.multinom, "y ~ g", {"method": "gd"}, True),
        (mn.multinom, "y ~ g", {"cluster": "site"}, True),
        (mn.multinom, "y ~ g + (1 | site)", {"re_covariance": "shared"}, False),
        (mn.ordinal, "y ~ g", {"order": list("ABC"), "kind": "adjacent"}, True),
        (mn.ordinal, "y ~ g", {"order": list("ABC")}, False),
    ],
)
def test_separation_advises_only_another_method_that_works(fitter, formula, options, has_firth):
    data = with_empty_cell()
    if fitter is mn.ordinal:
        data = data[(data.g != "c") | (data.y == "A")]
    with quietly():
        fit = fitter(formula, data, **options)
    text = fit.separation.text
    assert "This means that" in text and f'"{fit.method}"' not in text
    assert ("firth" in text) == has_firth != ("Merge" in text)
    if has_firth:
        assert fit.update(method="firth").separation is None
