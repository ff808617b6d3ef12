import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

import multinomial as mn
from support import load, quietly, reference, refused, simulate

DATA = simulate(400, 4)
X = DATA[["x", "z"]]
SETS = [mn.one_vs_baseline, mn.one_vs_rest, mn.one_vs_one, mn.output_codes]
LABELS = DATA[["x", "z"]].assign(
    cat=1 * (DATA.y < "C"), dog=DATA.y.isin(["A", "D"]), mouse=1 * (DATA.h == "u")
)


def logistic(ridge):
    return LogisticRegression(C=1 / ridge if ridge else 1e15, solver="newton-cholesky", tol=1e-12)


def test_one_vs_baseline_matches_separate_glms():
    beps = load("BEPS")
    fit = mn.one_vs_baseline("vote ~ age + gender + Europe", beps)
    expected = np.array(reference("exact_special")["against_baseline"])
    assert_allclose(fit.params.T, expected[:, :, 0], rtol=1e-7)
    assert_allclose(fit.bse.T, expected[:, :, 1], rtol=1e-6)
    x = mn.MultinomialLogit.from_formula("vote ~ age + gender + Europe", beps).exog
    scores = np.column_stack([np.zeros(len(x)), x @ expected[:, :, 0].T])
    assert_allclose(fit.predict(), special.softmax(scores, axis=1), rtol=1e-6)
    assert "Labour vs Conservative" in str(fit.summary())


@pytest.mark.parametrize("ridge", [None, 5.0])
def test_one_vs_rest_matches_scikit_learn(ridge):
    fit, peer = (
        mn.one_vs_rest("y ~ x + z", DATA, ridge=ridge),
        OneVsRestClassifier(logistic(ridge)).fit(X, DATA.y),
    )
    assert_allclose(fit.predict(DATA), peer.predict_proba(X), atol=1e-8)
    assert list(fit.params.columns) == list("ABCD") and "D vs rest" in str(fit.summary())


def test_one_vs_one_votes_as_scikit_learn_and_couples_by_least_squares():
    fit = mn.one_vs_one("y ~ x + z", DATA, combine="votes")
    votes = OneVsOneClassifier(logistic(None)).fit(X, DATA.y).decision_function(X).round()
    assert_allclose(fit.predict(which="votes"), votes)
    assert (votes[np.arange(400), fit.predict(which="class").cat.codes] == votes.max(axis=1)).all()
    wins, book = special.expit(fit.predict(which="linear").iloc[0]), fit.code_book.to_numpy().T

    def disagreement(free):
        probs = np.append(free, 1 - free.sum())
        return (1 - wins) * ((book == 1) @ probs) - wins * ((book == -1) @ probs)

    assert_allclose(
        fit.predict().iloc[0, :3],
        optimize.least_squares(disagreement, [0.25] * 3, gtol=1e-14).x,
        atol=1e-7,
    )


def test_output_codes_weigh_each_word_by_its_bits():
    book = pd.DataFrame([[1, 1, 0], [0, 1, 1], [1, 0, 1], [0, 0, 0]], index=list("DCBA"))
    fit = mn.output_codes("y ~ x + z", DATA, code_book=book)
    bits = [logistic(None).fit(X, DATA.y.map(book[bit])).predict_proba(X) for bit in book]
    expected = np.prod([own[:, book[bit].sort_index()] for bit, own in enumerate(bits)], axis=0)
    assert_allclose(fit.predict(), expected / expected.sum(axis=1, keepdims=True), atol=1e-8)


def test_random_codes_are_seeded_and_distinct():
    one, same, other = (
        mn.output_codes("y ~ x", simulate(600, 7), n_bits=6, seed=s).code_book for s in (1, 1, 2)
    )
    assert one.equals(same) and not one.equals(other)
    assert one.shape == (7, 6) and not one.duplicated().any()
    with refused("same word"):
        mn.output_codes("y ~ x", DATA, code_book=[[0], [1], [1], [0]])


@pytest.mark.parametrize("fit_set", SETS)
def test_with_two_classes_each_is_the_main_model(fit_set):
    data = simulate(n_classes=2)
    assert_allclose(
        fit_set("y ~ x + g", data).predict(), mn.multinom("y ~ x + g", data).predict(), atol=1e-9
    )


@pytest.mark.parametrize("fit_set", SETS)
def test_weights_counts_and_missing_rows(fit_set):
    holed = DATA.assign(g=DATA.g.mask(DATA.index % 11 == 0))
    weighted = pickle.loads(pickle.dumps(fit_set("y ~ g + h", holed, weights="w")))
    counts = pd.crosstab([holed.g, holed.h], holed.y, holed.w, aggfunc="sum").reset_index()
    grouped = fit_set("cbind(A, B, C, D) ~ g + h", counts, cov_type="nonrobust")
    pd.testing.assert_frame_equal(weighted.tidy(), grouped.tidy())
    assert weighted.predict(holed).isna().all(axis=1).equals(holed.g.isna())
    assert_allclose(weighted.evaluate().log_loss, grouped.evaluate(counts).log_loss)


@pytest.mark.parametrize("fit_set", SETS)
def test_separation_in_a_member_is_named_once(fit_set):
    with pytest.warns(
        mn.SeparationWarning, match="setosa.* perfectly separated|separated from setosa"
    ) as caught:
        fit = fit_set("Species ~ .", load("iris"))
    assert len(caught) == 1 and "not estimable" in str(fit.summary())
    assert fit.pvalues.isna().equals(~fit.estimable)
    assert_allclose(fit.predict().sum(axis=1), 1)


def test_members_take_the_fits_keywords_and_are_whole_fits():
    member = mn.one_vs_baseline(
        "y ~ x + g", DATA, baseline="C", cluster="site", method="firth"
    ).members["A"]
    alone = mn.multinom(
        "y ~ x + g", DATA, subset="y %in% c('A', 'C')", baseline="C", cluster="site", method="firth"
    )
    pd.testing.assert_frame_equal(member.tidy(), alone.tidy())
    assert_allclose(member.update("~ x").bse, alone.update("~ x").bse)
    with refused("Only one_vs_baseline takes a baseline"):
        mn.one_vs_rest("y ~ x", DATA, baseline="A")


def test_multilabel_matches_scikit_learn():
    fit = mn.multilabel("cbind(cat, dog, mouse) ~ .", LABELS, ridge=2)
    truth = LABELS[["cat", "dog", "mouse"]].astype(int)
    probs = OneVsRestClassifier(logistic(2)).fit(X, truth).predict_proba(X)
    assert_allclose(fit.predict(), probs, atol=1e-8)
    assert fit.predict(LABELS, "sets", threshold=0.45).tolist() == [
        set(truth.columns[row]) for row in probs > 0.45
    ]
    found, chosen = fit.evaluate(LABELS, threshold=0.45), probs > 0.45
    loss = sum(metrics.log_loss(truth.iloc[:, j], probs[:, j]) for j in range(3))
    expected = [
        loss,
        loss,
        metrics.hamming_loss(truth, chosen),
        metrics.accuracy_score(truth, chosen),
    ]
    assert_allclose([fit.loss, found.log_loss, found.hamming_loss, found.exact_match], expected)
    assert_allclose(
        found.per_class.T, metrics.precision_recall_fscore_support(truth, chosen, average=None)
    )


def test_labels_share_their_rows_and_must_be_binary():
    fit = mn.multilabel("cbind(cat, dog) ~ x", LABELS.assign(cat=LABELS.cat.mask(LABELS.index < 5)))
    assert [member.nobs for member in fit.members.values()] == [395, 395]
    with refused("'w' has the values 1, 2 and 3"):
        mn.multilabel("cbind(x > 0, w) ~ z", DATA)
    with refused("cbind"):
        mn.multilabel("cat ~ x", LABELS)


@pytest.mark.parametrize("fit_any", [mn.multinom, *SETS])
def test_evaluation_matches_scikit_learn(fit_any):
    train, test = mn.train_test_split(DATA, stratify="y", seed=3)
    fit = fit_any("y ~ x + z + g", train, weights="w")
    found, chosen, weights = (
        fit.evaluate(test),
        fit.predict(test, "class"),
        {"sample_weight": test.w},
    )
    assert_allclose(found.accuracy, metrics.accuracy_score(test.y, chosen, **weights))
    assert_allclose(found.log_loss, metrics.log_loss(test.y, fit.predict(test), **weights))
    assert_allclose(found.confusion, metrics.confusion_matrix(test.y, chosen, **weights))
    assert_allclose(
        found.per_class.T,
        metrics.precision_recall_fscore_support(
            test.y, chosen, average=None, zero_division=0, **weights
        ),
    )
    with pytest.warns(mn.MultinomialWarning, match="Left out 1 test row"):
        fit.evaluate(test.assign(x=[np.nan, *test.x[1:]]))
    with refused("never saw"), quietly():
        fit.evaluate(test.assign(y="Z"))


def test_the_split_is_stratified_seeded_and_whole():
    iris = load("iris")
    train, test = mn.train_test_split(iris, stratify="Species", train_size=0.8, seed=1)
    assert test.Species.value_counts().tolist() == [10, 10, 10]
    pd.testing.assert_frame_equal(pd.concat([train, test]).sort_index(), iris)
    assert train.equals(mn.train_test_split(iris, stratify="Species", seed=1)[0])
    assert not train.equals(mn.train_test_split(iris, stratify="Species", seed=2)[0])
    assert len(mn.train_test_split(DATA, stratify="site", train_size=0.7)[0]) == 280


def test_a_multilabel_evaluation_counts_people_and_not_their_imputed_copies():
    copies = [DATA.assign(x=DATA.x + shift, imp=at + 1) for at, shift in enumerate([0, 0.5, 1])]
    long = pd.concat(copies, ignore_index=True)
    fit = mn.multilabel("cbind(a = y == 'A', b = y == 'B') ~ x", long, imputations="imp")
    found, each = fit.evaluate(long), [fit.evaluate(copy.drop(columns="imp")) for copy in copies]
    assert found.nobs == pytest.approx(len(DATA))
    assert_allclose(found.confusion, np.mean([own.confusion for own in each], axis=0))
    assert found.log_loss == pytest.approx(np.mean([own.log_loss for own in each]))


@pytest.mark.parametrize("make", [mn.one_vs_rest, mn.one_vs_one])
def test_new_rows_are_checked_as_for_one_model(make):
    voters = mn.datasets.load("election").assign(months=lambda d: 12 * d.age)
    with pytest.warns(mn.MultinomialWarning, match="income reaches") as caught:
        make("party ~ income", voters).evaluate(voters.assign(income=1000 * voters.income))
    assert len(caught) == 1
    with pytest.warns(mn.MultinomialWarning, match="Aliased"):
        models = make("party ~ age + months", voters)
    with pytest.warns(mn.MultinomialWarning, match="don't determine"):
        found = models.predict({"age": [30, 30], "months": [360, 0]})
    assert found.isna().all(axis=1).tolist() == [False, True]
