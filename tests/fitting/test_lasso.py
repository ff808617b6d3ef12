"""The lasso's estimates: against glmnet, and against the conditions that define them."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import multinomial as mn
from multinomial.data.folds import held_out_counts
from multinomial.fitting.lasso import design, hessians, newton_step
from multinomial.fitting.lasso.penalty import GroupPenalty
from multinomial.sklearn import MultinomialClassifier
from support import load, reference, simulate

GLMNET, DATA, FORMULA = reference("lasso"), simulate(), "y ~ x + z + g + h"
BEPS = load("BEPS").assign(number=lambda frame: frame.index + 1)


def wide():
    i, j = np.ogrid[1:31, 1:61]
    return pd.DataFrame(np.sin(i * i * j + j * j)).add_prefix("x").assign(y=i[:, 0] % 3)


@pytest.mark.parametrize("kind", range(4))
@pytest.mark.parametrize("case", ["plain", "weighted", "wide", "unpenalised"])
def test_glmnets_penalties_and_probabilities(case, kind):
    expected = GLMNET[case][kind]
    formula, data = ("y ~ .", wide()) if case == "wide" else (GLMNET["formula"], BEPS)
    options = {
        "weighted": {"weights": 1 + BEPS.number % 3},
        "unpenalised": {"unpenalised": "age"},
    }.get(case, {})
    options |= {name: expected[name] for name in ("grouped", "l1_ratio")}
    path = mn.lasso(formula, data, cv=None, **options)
    # glmnet scales its penalty factors to sum to the number of columns, here 8 with one free.
    penalties = np.array(expected["penalties"]) * (8 / 7 if case == "unpenalised" else 1)
    assert_allclose(path.penalties[GLMNET["places"]], penalties, 1e-6)
    for penalty, probabilities in zip(penalties, expected["probabilities"], strict=True):
        assert_allclose(path.at(penalty).predict(data.head(12)), probabilities, 0, 1e-5)


def test_glmnets_cross_validation():
    expected = GLMNET["validation"]
    path = mn.lasso(GLMNET["formula"], BEPS, cv=5, cluster=BEPS.number % 5)
    assert_allclose(2 * path.summary().log_loss, expected["deviance"], 1e-6)
    assert_allclose(2 * path.summary().std_error, expected["std_error"], 0, 1e-6)
    for rule in ("min", "1se"):
        assert path.best(rule).penalty == pytest.approx(expected[rule])


def random_problem(seed):
    """Correlated columns in any units, with a copy and a constant, and few rows or many."""
    generator = np.random.default_rng(seed)
    n_rows, width = generator.choice([15, 60, 200]), generator.choice([3, 10, 40])
    x = generator.normal(size=(n_rows, width))
    x += generator.choice([0, 1, 20]) * generator.normal(size=(n_rows, 1))
    n_classes = generator.integers(2, 6)
    scores = x[:, :2] @ generator.normal(size=(2, n_classes))
    y = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    x = np.column_stack([x, x[:, 0], np.ones(n_rows)]) * 10 ** generator.uniform(-3, 3, width + 2)
    return x, y, generator.uniform(0.2, 3, n_rows), generator.choice([1, 1, 0.3])


def worst_violation(x, y, weights, fit, l1_ratio, grouped):
    """Measure the optimality conditions from the fit's public figures alone."""
    shares, l1, l2 = weights / weights.sum(), fit.penalty * l1_ratio, fit.penalty * (1 - l1_ratio)
    residuals = (np.eye(y.max() + 1)[y] - fit.predict().to_numpy()) * shares[:, None]
    x = x[:, :-1] - shares @ x[:, :-1]
    deviations = np.sqrt(shares @ x**2)
    slopes = np.pad(fit.params.to_numpy()[1:-1], [(0, 0), (1, 0)]) * deviations[:, None]
    worst = np.abs(residuals.sum(axis=0)).max()
    for slope, score in zip(slopes, (x / deviations).T @ residuals, strict=True):
        if grouped:
            b = slope - slope.mean()
            length = np.linalg.norm(b)
            missed = np.linalg.norm(score - l2 * b - l1 * b / (length or 1)) - l1 * (length == 0)
        else:
            # The fit reports differences between classes. Either some class's coefficient is 0,
            # or the signs give their common shift.
            shifts = [
                *slope,
                *([np.mean(slope - (score - l1 * np.sign(score)) / l2)] if l2 else []),
            ]
            missed = min(
                (np.abs(score - l2 * b - l1 * np.sign(b)) - l1 * (b == 0)).max()
                for b in (slope - shift for shift in shifts)
            )
        worst = max(worst, missed)
    return worst


def assert_optimal(seed, grouped, places):
    x, y, weights, l1_ratio = random_problem(seed)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    path = mn.lasso("y ~ .", data, weights=weights, l1_ratio=l1_ratio, grouped=grouped, cv=None)
    assert path.summary()["columns"].iloc[0] == 0 < path.summary()["columns"].iloc[1]
    for penalty in path.penalties[places]:
        fit = path.at(penalty)
        assert not fit.params.iloc[-1].any()
        assert worst_violation(x, y, weights, fit, l1_ratio, grouped) < 1e-9


@pytest.mark.parametrize("grouped", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_the_optimality_conditions(seed, grouped):
    assert_optimal(seed, grouped, [0, 5, 50, 99])


@pytest.mark.parametrize("grouped", [True, False])
def test_the_optimality_conditions_with_no_hessian(grouped, monkeypatch):
    monkeypatch.setattr(hessians, "MOST_TO_FORM", 0)
    assert_optimal(1, grouped, [5, 50])


@pytest.mark.parametrize("grouped", [True, False])
def test_the_optimality_conditions_with_no_iterations(grouped, monkeypatch):
    monkeypatch.setattr(newton_step, "_LEAST_ITERATIONS", np.inf)
    assert_optimal(1, grouped, [5, 50])


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_every_point_of_a_wide_path_is_optimal_in_the_columns_screened_out(l1_ratio):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(60, 1500)) + 2 * generator.normal(size=(60, 1))
    y = (x[:, :3] + generator.gumbel(size=(60, 3))).argmax(axis=1)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    path = mn.lasso(
        "y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y), l1_ratio=l1_ratio, cv=None
    )
    by_penalty = path.softmax_params.to_numpy().reshape(100, -1, 3)
    for penalty, coef in zip(path.penalties, by_penalty, strict=True):
        odds, slopes = np.exp(coef[0] + x @ coef[1:]), coef[1:]
        scores = x.T @ (np.eye(3)[y] - odds / odds.sum(axis=1, keepdims=True)) / 60
        lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
        pull = l1_ratio * slopes / lengths.clip(1e-300) + (1 - l1_ratio) * slopes
        missed = np.linalg.norm(scores - penalty * pull, axis=1)
        assert (missed - penalty * l1_ratio * (lengths[:, 0] == 0)).max() < 1.001e-6


@pytest.mark.parametrize("l2", [0, 0.3, 30])
@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_recentring_finds_the_shift_of_least_penalty(n_classes, l2):
    penalty = GroupPenalty(np.ones(1), np.full(1, l2), grouped=False)
    coef = np.random.default_rng(0).normal(1, size=(n_classes, 1))
    best = penalty.recentred(coef)
    assert np.ptp(best - coef) < 1e-14
    least = min(penalty.value(coef - shift) for shift in np.linspace(-1, 3, 401))
    assert penalty.value(best) <= least + 1e-12


@pytest.fixture(params=[False, True])
def kept_sparse(request, monkeypatch):
    """Keep even a small design sparse, and solve by factors or by conjugate gradients."""
    monkeypatch.setattr(design, "FEW_CELLS", 0)
    monkeypatch.setattr(hessians, "MOST_TO_FORM", 0 if request.param else 6000)


@pytest.mark.parametrize("grouped", [True, False])
def test_the_optimality_conditions_on_sparse_columns(grouped, kept_sparse):
    generator = np.random.default_rng(0)
    x = generator.lognormal(size=(300, 80)) * (generator.random((300, 80)) < 0.05)
    # A column that is full and far from 0, one that is half full, and an empty one.
    x[:, 0], x[:, 1], x[:, -1] = 1e5 + generator.normal(size=300), np.arange(300) % 2, 0
    y = (x[:, :3] - x[:, :3].mean(axis=0) + generator.gumbel(size=(300, 3))).argmax(axis=1)
    weights = generator.uniform(0.2, 3, 300)
    classifier = MultinomialClassifier(lasso=0.01, grouped=grouped)
    fit = classifier.fit(sparse.csr_array(x), y, sample_weight=weights).results_
    assert fit.params.iloc[1].any() and not fit.params.iloc[-1].any()
    assert worst_violation(x, y, weights, fit, 1, grouped) < 1e-9


@pytest.mark.parametrize("options", [{}, {"unpenalised": "g"}, {"whole_terms": True}])
def test_a_large_factor_gives_the_path_of_its_dense_dummies(options, monkeypatch):
    data = DATA.assign(many=pd.Categorical(np.arange(len(DATA)) % 70))

    def path():
        return mn.lasso("y ~ x + many + g", data, cv=2, **options)

    dense = path()
    monkeypatch.setattr(design, "FEW_CELLS", 0)
    kept = path()
    assert_same_path(kept, dense, data, data)
    assert_allclose(kept.summary().log_loss, dense.summary().log_loss, 1e-4)


def test_a_corpus_is_fitted_in_little_memory():
    x = sparse.random_array((50_000, 30_000), density=1e-4, format="csc", rng=0)
    y = np.random.default_rng(0).integers(3, size=50_000)
    tracemalloc.start()
    fit = MultinomialClassifier(lasso=0.007).fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8
    scores = x.T @ (np.eye(3)[y] - fit.predict_proba(x)) / len(y)
    limits = 0.007 * np.sqrt(x.power(2).mean(axis=0) - x.mean(axis=0) ** 2)
    lengths, kept = np.linalg.norm(scores, axis=1), fit.coef_.any(axis=0)
    assert kept.sum() > 100 and (lengths <= limits)[~kept].all()
    assert_allclose(lengths[kept], limits[kept], 1e-7)


def assert_same_path(one, other, data=DATA, other_data=DATA):
    assert_allclose(one.penalties, other.penalties, 1e-9)
    for penalty in one.penalties[[10, 40]]:
        assert_allclose(one.at(penalty).predict(data), other.at(penalty).predict(other_data), 1e-7)


@pytest.mark.parametrize("grouped", [True, False])
def test_baseline_units_and_weights(grouped):
    def path(data, **options):
        return mn.lasso(FORMULA, data, grouped=grouped, cv=None, **options)

    assert_same_path(path(DATA), path(DATA, baseline="C"))
    rescaled = DATA.assign(x=DATA.x * 1e-9, z=1e6 - 1e3 * DATA.z)
    assert_same_path(path(DATA), path(rescaled), DATA, rescaled)
    repeated = DATA.loc[DATA.index.repeat(DATA.w)]
    assert_same_path(path(repeated), path(DATA, weights="w"))
    assert_same_path(path(repeated), path(DATA, sampling_weights=DATA.w / 7))


def test_counts_are_repeated_rows():
    counts, rows = load("housing_counts"), load("housing")
    one = mn.lasso("cbind(Low, Medium, High) ~ Infl + Type", counts, cv=None)
    other = mn.lasso("Sat ~ Infl + Type", rows, weights="Freq", cv=None)
    assert_same_path(one, other, counts, counts)


def test_a_weak_penalty_gives_maximum_likelihood_with_an_offset():
    formula = "h ~ x + g + offset(z / 3)"
    fit, exact = mn.lasso(formula, DATA, cv=3).at(1e-10), mn.multinom(formula, DATA)
    assert_allclose(fit.params, exact.params, atol=1e-7)
    assert fit.llf == pytest.approx(exact.llf)


def test_the_path_holds_the_fits():
    path = mn.lasso(FORMULA, DATA, cv=None, whole_terms=True)
    penalty = path.penalties[20]
    fit = path.at(penalty)
    assert_allclose(path.softmax_params.loc[penalty], fit.softmax_params, atol=1e-5)
    assert path.summary().explained[penalty] == pytest.approx(1 - fit.llf / fit.llnull, abs=1e-6)


def test_unpenalised_terms_start_at_their_own_maximum():
    path = mn.lasso(FORMULA, DATA, unpenalised="~ g + z", cv=None)
    first, alone = path.at(path.penalties[0]).params, mn.multinom("y ~ z + g", DATA).params
    assert_allclose(first.loc[alone.index], alone, atol=1e-8)
    assert not first.drop(alone.index).any(axis=None)


@pytest.mark.parametrize("grouped", [True, False])
def test_whole_terms_enter_together_whatever_their_coding(grouped):
    def path(**options):
        return mn.lasso(FORMULA, DATA, grouped=grouped, cv=None, **options)

    def is_ever_split(found):
        used = found.softmax_params.any(axis=1).unstack()
        return (used.gb != used.gc).any()

    assert is_ever_split(path()) and not is_ever_split(path(whole_terms=True))
    assert_same_path(path(whole_terms=True), path(whole_terms=True, contrasts="helmert"))


def test_a_whole_term_is_penalised_by_the_root_of_its_size():
    residuals = pd.get_dummies(DATA.y) - pd.get_dummies(DATA.y).mean()
    explained = (residuals.groupby(DATA.g).transform("mean") ** 2).mean().sum()
    path = mn.lasso("y ~ g", DATA, whole_terms=True, cv=None)
    assert path.penalties[0] == pytest.approx(np.sqrt(explained / 2))


def folds(seed=0, **options):
    sample = mn.MultinomialLogit.from_formula(FORMULA, DATA, **options)._rows()
    counts = sample.by_row(lambda chunk: chunk.counts, "")
    found = np.array(list(held_out_counts(sample, counts, 5, seed)))
    assert_allclose(found.sum(axis=0), counts)
    return found


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_folds_are_stratified_and_seeded(options):
    assert np.ptp(folds(**options).sum(axis=2), axis=0).max() <= 1
    assert (folds(**options) == folds(**options)).all()
    assert (folds(**options) != folds(1, **options)).any()


def test_folds_keep_clusters_and_surveyed_rows_whole():
    assert (folds(sampling_weights="w").any(axis=1).sum(axis=0) == 1).all()
    found = folds(cluster="site")
    by_site = pd.DataFrame(found.any(axis=1).T).groupby(DATA.site).any()
    assert (by_site.sum(axis=1) == 1).all()
    assert (found != folds(1, cluster="site")).any()
    # Clusters of one class each can be shared out exactly.
    pure = folds(cluster=DATA.y + (DATA.groupby("y").cumcount() % 10).astype(str))
    assert np.ptp(pure.sum(axis=2), axis=0).max() <= 2


@pytest.mark.parametrize("grouped", [True, False])
def test_the_order_of_the_classes_has_no_effect(grouped):
    reordered = DATA.assign(y=pd.Categorical(DATA.y, ["C", "A", "B"]))
    one, other = (mn.lasso(FORMULA, d, grouped=grouped, cv=None) for d in (DATA, reordered))
    assert_allclose(one.at(0.02).predict(), other.at(0.02).predict()[["A", "B", "C"]], 1e-8)
