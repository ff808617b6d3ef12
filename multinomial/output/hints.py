"""What to type in place of a name from R, statsmodels, scikit-learn or Stata."""

from typing import TYPE_CHECKING

_INSTEAD = {
    "summary summary2": 'fit.summary(), or fit.summary(style="r") for R\'s layout',
    "relevel": 'fit.relevel("b"), or baseline="b" in mn.multinom, to compare with class "b"',
    "coef coefs coefficients coef_ intercept_": "fit.params, or fit.params.T for R's layout",
    "se std_errors standard_errors": "fit.bse",
    "z zvalues z_values": "fit.tvalues",
    "p pvalue p_values pnorm": "fit.pvalues",
    "coeftest": "fit.tidy()",
    "exp odds_ratio oddsratio rrr": "fit.odds_ratios()",
    "vcov": "fit.cov_params()",
    "confint": "fit.conf_int()",
    "logLik loglik": "fit.llf",
    "AIC extractAIC": "fit.aic",
    "BIC": "fit.bic",
    "edf": "fit.effective_df",
    "lev levels classes_": "fit.classes",
    "pR2 PseudoR2 rsquared": "fit.prsquared, or fit.glance() for other kinds of R²",
    "fitted fitted_values": "fit.predict()",
    "fittedvalues": 'fit.predict() for probabilities, or fit.predict(which="linear")',
    "predict predict_proba": 'fit.predict(data) for probabilities; add which="class" for classes',
    "get_prediction": "fit.predict_interval(data)",
    "resid resid_response": "fit.residuals()",
    "confusionMatrix confusion_matrix": "fit.pred_table(), or fit.evaluate(test) for new data",
    "score accuracy": "fit.evaluate(data).accuracy",
    "anova Anova wald_test_terms": "fit.anova() for each term, or mn.compare(small, large)",
    "lrtest compare compare_lr_test": "mn.compare(small, large)",
    "linearHypothesis f_test": "fit.wald_test(hypotheses)",
    "stepAIC": "fit.step()",
    "brant": "fit.proportional_odds_test()",
    "hmftest": "fit.iia_test()",
    "get_margeff avg_slopes avg_comparisons": "fit.marginal_effects()",
    "emmeans ggpredict avg_predictions": "fit.margins(at)",
    "table stargazer tbl_regression summary_col": "mn.table(fit)",
    "tbl_summary": "mn.table_one(fit)",
    "plot": 'mn.plot.forest(fit), or mn.plot.probabilities(fit, "x")',
    "nnet mnlogit vglm": 'mn.multinom("y ~ x", data)',
    "MNLogit": "mn.MultinomialLogit(endog, exog).fit()",
    "polr clm OrderedModel": 'mn.ordinal("y ~ x", data)',
    "mlogit clogit ConditionalLogit": 'mn.choice("chosen ~ x", data, case="id") for data with a '
    'row for each alternative, or else mn.multinom("y ~ x", data)',
    "glmnet cv_glmnet": 'mn.lasso("y ~ .", data)',
    "read_csv read_dta read_sav read_excel": "mn.read(path)",
    "createDataPartition": "mn.train_test_split(data)",
    "sklearn": "import multinomial.sklearn",
    "saveRDS": "fit.save(path)",
    "readRDS": "mn.read(path) for data, or mn.load(path) for a saved fit",
}
INSTEAD = {name: text for names, text in _INSTEAD.items() for name in names.split()}


def _no_attribute(owner: str, name: str, instead: str) -> AttributeError:
    # With name=None, Python adds no "Did you mean" of its own.
    return AttributeError(f"{owner} has no attribute {name!r}. Use {instead}.", name=None)


class GivesHints:
    """Says what to type for a name from another program."""

    if not TYPE_CHECKING:  # a type checker would take any name for valid
        # Not __getattr__, which would replace the message of a property's own AttributeError.
        def __getattribute__(self, name):
            try:
                return super().__getattribute__(name)
            except AttributeError:
                if name not in INSTEAD or hasattr(type(self), name):
                    raise
            raise _no_attribute(f"{type(self).__name__!r} object", name, INSTEAD[name])


def not_in_package(name: str, results: type) -> AttributeError:
    """Explain `mn.name`. What R has as a function of a fit is often a member of `results`."""
    member = None if name.startswith("_") else getattr(results, name, None)
    own = None if member is None else f"fit.{name}{'(...)' * callable(member)}"
    if instead := INSTEAD.get(name, own):
        return _no_attribute("module 'multinomial'", name, instead)
    return AttributeError(f"module 'multinomial' has no attribute {name!r}")
