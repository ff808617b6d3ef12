"""Time every public call, in plain fits, and beside the fastest Python peer that has it.

python benchmarks/every_call.py [small | large | wide] [WORD ...]

Words pick the calls whose names have them. Times are CPU times: run with OMP_NUM_THREADS=1.
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
import statsmodels.formula.api as smf
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from trials import choices
from workloads import categorical, numeric

import multinomial as mn
from multinomial.sklearn import MultinomialClassifier

SHAPES = {"small": (900, 6, 3), "large": (40_000, 9, 4), "wide": (4000, 45, 6)}
SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.mnlogit(sys.argv[1], pandas.read_csv(sys.argv[2])).fit().summary())
"""


def clock():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds_of(function):
    """The median of up to five runs, which stop after a second."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        start = clock()
        function()
        times.append(clock() - start)
    return np.median(times)


def calls(n_rows, width, n_classes, folder):
    """Return each call by name, perhaps with a peer's."""
    generator, data = np.random.default_rng(5), numeric(n_rows, width, n_classes, seed=5)
    data = data.join(categorical(n_rows, (2, 4), 2).drop(columns="y"))
    formula = "y ~ " + " + ".join(data.columns.drop("y"))
    data = data.assign(y=data.y.cat.codes, w=generator.lognormal(0, 0.5, n_rows))
    data["site"] = generator.integers(n_rows // 15, size=n_rows)
    gappy = data.assign(x0=data.x0.mask(generator.random(n_rows) < 0.2))
    data.to_csv(csv := folder / "data.csv", index=False)
    fit, theirs = mn.multinom(formula, data), smf.mnlogit(formula, data).fit(disp=0)
    smaller, curved = fit.update(". ~ . - x0"), fit.update(". ~ . - x1 + rcs(x1, 4)")
    x, y = fit.model.exog[:, 1:].copy(), data.y.to_numpy()
    scaled = (x - x.mean(axis=0)) / x.std(axis=0)
    fit.save(saved := folder / "fit.json")
    ours, peer = (
        MultinomialClassifier().fit(x, y),
        LogisticRegression(solver="newton-cholesky", tol=1e-8),
    )
    peer.fit(x, y)
    strengths = fit.update(ridge="cv").ridge_search.index.to_numpy()
    two_slopes = np.eye(fit.params.size)[1:3]
    long = choices(generator, n_rows // 4, 4, np.array([-1, 0.5, 0.3]))
    long = long.assign(person=long.case // 8, option=long.groupby("case").cumcount())
    choose = {"formula": "chosen ~ x0 + x1 + x2", "data": long, "case": "case"}
    chosen = mn.choice(**choose, alternative="option")

    def fitted(**options):
        return lambda: mn.multinom(formula, data, **options).bse

    def their_fit(**options):
        return lambda: smf.mnlogit(formula, data).fit(disp=0, **options).bse

    def scores():
        risks = peer.predict_proba(x)
        metrics.roc_auc_score(y, risks, multi_class="ovo"), metrics.log_loss(y, risks)
        metrics.roc_auc_score(y, risks, multi_class="ovr")
        metrics.classification_report(y, risks.argmax(axis=1))

    def run(*words):
        return lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True)

    def drawn(figure, *given):
        return lambda: figure(*given).savefig(BytesIO())

    return {
        "multinom": (fitted(), their_fit()),
        "HC0": (fitted(cov_type="HC0"), their_fit(cov_type="HC0")),
        "cluster, CR1": (
            fitted(cluster="site", cov_type="CR1"),
            their_fit(cov_type="cluster", cov_kwds={"groups": data.site}),
        ),
        "cluster, BRL": fitted(cluster="site"),
        "sampling_weights": fitted(sampling_weights="w"),
        "bootstrap of 200": fitted(cov_type="bootstrap", replications=200),
        "Firth": fitted(method="firth"),
        "nnet's method": fitted(method="nnet"),
        "ridge by cross-validation": (
            fitted(ridge="cv"),
            lambda: LogisticRegressionCV(
                Cs=1 / strengths, solver="newton-cholesky", scoring="neg_log_loss", tol=1e-8
            ).fit(x, y),
        ),
        "lasso": lambda: mn.lasso(formula, data),
        "ordinal": (
            lambda: mn.ordinal(formula, data).bse,
            lambda: OrderedModel(y, scaled, distr="logit").fit(method="bfgs", disp=0).bse,
        ),
        "random intercepts": lambda: mn.multinom(f"{formula} + (1 | site)", data).bse,
        "ordinal random slopes": lambda: mn.ordinal(f"{formula} + (1 + x0 | site)", data).bse,
        "one_vs_rest": (
            lambda: mn.one_vs_rest(formula, data, ridge=1),
            lambda: OneVsRestClassifier(peer).fit(x, y),
        ),
        "one_vs_one": (
            lambda: mn.one_vs_one(formula, data, ridge=1),
            lambda: OneVsOneClassifier(peer).fit(x, y),
        ),
        "estimator's fit": (lambda: MultinomialClassifier().fit(x, y), lambda: peer.fit(x, y)),
        "estimator's predict_proba": (lambda: ours.predict_proba(x), lambda: peer.predict_proba(x)),
        "the command": (run("-m", "multinomial", formula, csv), run("-c", SCRIPT, formula, csv)),
        "summary": (lambda: str(fit.summary()), lambda: str(theirs.summary())),
        "predict": (lambda: fit.predict(data), lambda: theirs.predict(data)),
        "predict_interval": lambda: fit.predict_interval(data),
        "margins": lambda: fit.margins({"x0": [0, 0.1]}),
        "marginal_effects": (fit.marginal_effects, lambda: theirs.get_margeff().margeff_se),
        "estimate across fits": lambda: mn.estimate(
            lambda a, b: a.marginal_effects("x1") - b.marginal_effects("x1"), fit, smaller
        ),
        "wald_test": (
            lambda: fit.wald_test(two_slopes),
            lambda: theirs.wald_test(two_slopes, scalar=True),
        ),
        "anova": fit.anova,
        "drop1": fit.drop1,
        "step": fit.step,
        "compare": lambda: mn.compare(smaller, fit),
        "profile intervals": lambda: fit.conf_int(method="profile"),
        "pairwise": fit.pairwise,
        "merge_tests": fit.merge_tests,
        "heterogeneity_test": fit.heterogeneity_test,
        "iia_test": fit.iia_test,
        "proportional_odds_test": fit.proportional_odds_test,
        "goodness_of_fit": fit.goodness_of_fit,
        "influence": fit.influence,
        "vif": fit.vif,
        "odds_ratio_curve": lambda: curved.odds_ratio_curve("x1"),
        "nonlinearity_test": lambda: curved.nonlinearity_test("x1"),
        "trend_test": lambda: fit.trend_test("f1"),
        "subgroups": lambda: mn.subgroups(fit, "x0", "f1"),
        "crude_models": lambda: mn.crude_models(fit),
        "evaluate": (lambda: fit.evaluate(data).auc, scores),
        "evaluate, with intervals": lambda: fit.evaluate(data).tidy(),
        "validate, 10 folds": lambda: fit.validate(cv=10),
        "recalibrate": lambda: fit.recalibrate(data),
        "equation": lambda: str(fit.equation()),
        "impute, 5 copies": lambda: mn.impute(formula, gappy, 5),
        "table": lambda: mn.table(fit).to_latex(),
        "table_one": lambda: str(mn.table_one(fit, p_values=True)),
        "flow": lambda: str(mn.flow(fit)),
        "save and load": lambda: (fit.save(saved), mn.load(saved)),
        "plot.forest": drawn(mn.plot.forest, fit),
        "plot.probabilities": drawn(mn.plot.probabilities, fit, "x0"),
        "plot.calibration": drawn(mn.plot.calibration, fit),
        "choice": (
            lambda: mn.choice(**choose).bse,
            lambda: (
                ConditionalLogit(1 * long.chosen, long.filter(like="x"), groups=long.case)
                .fit(disp=0)
                .bse
            ),
        ),
        "nests": lambda: chosen.update(nests={"near": [0, 1]}),
        "random coefficients": lambda: mn.choice(**choose, person="person", random=["x1", "x2"]),
        "willingness_to_pay": lambda: chosen.willingness_to_pay("x0"),
    }


def main(size="small", *words):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        found = calls(*SHAPES[size], Path(folder))
        plain = seconds_of(found["multinom"][0])
        print("| Call | Seconds | Plain fits | Lead over the peer |\n|---|---:|---:|---:|")
        for name, call in found.items():
            if not words or any(word in name for word in words):
                ours, *peer = map(seconds_of, call if isinstance(call, tuple) else [call])
                lead = f"{peer[0] / ours:.2g}×" if peer else ""
                print(f"| {name} | {ours:.2g} | {ours / plain:.2g} | {lead} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
