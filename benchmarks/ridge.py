"""Time ridge fits beside scikit-learn's newton-cg, in CPU time on one thread.

python benchmarks/ridge.py [sparse dense ...] [--runs N]

The peer runs at a tolerance that brings its probabilities within 1e-9 of ours, and at 1e-8.
"""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from workloads import spread

from multinomial.sklearn import MultinomialClassifier

ACCURACY = 1e-9


def with_classes(x, n_classes, spread=1.5):
    """Draw classes from a model whose linear predictors have this standard deviation."""
    generator = np.random.default_rng(1)
    linear = x @ generator.normal(size=(x.shape[1], n_classes))
    linear = spread * (linear - linear.mean(axis=0)) / linear.std(axis=0)
    return x, (linear + generator.gumbel(size=linear.shape)).argmax(axis=1)


def scattered(n_rows, width, density):
    return sparse.random_array((n_rows, width), density=density, format="csr", rng=0)


def word_counts(n_rows, width, length):
    """Draw documents whose words follow Zipf's law."""
    shares = 1 / np.arange(1, width + 1)
    words = np.random.default_rng(0).choice(width, n_rows * length, p=shares / shares.sum())
    places = np.arange(n_rows).repeat(length), words
    return sparse.coo_array((np.ones(len(words)), places), (n_rows, width)).tocsr()


def tf_idf(*shape):
    return TfidfTransformer().fit_transform(word_counts(*shape))


def normal(n_rows, width, correlation=0.0):
    x = np.random.default_rng(0).normal(size=(n_rows, width + 1))
    return np.sqrt(1 - correlation) * x[:, 1:] + np.sqrt(correlation) * x[:, :1]


# Each has a title, its columns, its number of classes and its penalty.
WORK = {
    "sparse": ("10,000 x 5,000, 1% filled", lambda: scattered(10_000, 5000, 0.01), 10, 1),
    "dense": ("50,000 x 100", lambda: normal(50_000, 100), 10, 1),
    "binary": ("20,000 x 15,000, 0.2% filled", lambda: scattered(20_000, 15_000, 0.002), 2, 0.1),
    "counts": ("6,000 x 9,000 word counts", lambda: word_counts(6000, 9000, 60), 6, 3),
    "correlated": ("12,000 x 250, correlated", lambda: normal(12_000, 250, 0.4), 5, 10),
    "corpus": ("50,000 x 30,000 tf-idf", lambda: tf_idf(50_000, 30_000, 120), 10, 1),
}


def timed(estimator, x, y):
    start = time.process_time()
    estimator.fit(x, y)
    return time.process_time() - start


def peer(ridge, tol):
    return LogisticRegression(C=1 / ridge, solver="newton-cg", tol=tol, max_iter=1000)


def compare(title, make, n_classes, ridge, runs):
    x, y = with_classes(make(), n_classes)
    ours = MultinomialClassifier(ridge)
    tracemalloc.start()
    ours.fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    def gap(estimator):
        return np.abs(estimator.predict_proba(x) - ours.predict_proba(x)).max()

    for tol in (1e-10, 1e-12, 1e-14):
        if gap(close := peer(ridge, tol).fit(x, y)) <= ACCURACY:
            break
    estimators = ours, close, peer(ridge, 1e-8)
    own, *others = np.array([[timed(each, x, y) for each in estimators] for _ in range(runs)]).T
    print(
        f"{title}, {n_classes} classes, ridge {ridge}: {np.median(own):.2f} s, {peak / 1e6:.0f} MB"
    )
    for estimator, times in zip(estimators[1:], others, strict=True):
        print(
            f"  tol {estimator.tol:.0e}: {np.median(times):.2f} s, gap {gap(estimator):.0e}, "
            f"ratio {spread(own / times)}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("work", nargs="*", default=list(WORK))
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|scipy")
    with threadpool_limits(1):
        for name in given.work:
            compare(*WORK[name], given.runs)
