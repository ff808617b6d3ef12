"""Compare the CPU time of the lasso with glmnet's, on one thread, and measure its memory.

python benchmarks/lasso.py [ROWS COLUMNS CLASSES [correlated | independent | sparse]]
"""

import os
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits
from workloads import draw_classes, numeric, spread

import multinomial as mn
from multinomial.sklearn import MultinomialClassifier

RUNS, SPARSE_PENALTY = 5, 0.003
# glmnet keeps its default threshold, but may not stop early. For one penalty it takes a short path.
R_SCRIPT = """
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)
given <- commandArgs(TRUE)
read <- function(name) readBin(file <- file.path(given[1], name), "double", file.size(file) / 8)
y <- factor(read("y"))
fit <- function(kind, ...) glmnet(x, y, family = "multinomial", type.multinomial = kind, ...)
is_sparse <- file.exists(file.path(given[1], "rows"))
x <- if (is_sparse) sparseMatrix(read("rows"), read("columns"), x = read("x"), index1 = FALSE) else
  matrix(read("x"), length(y))
requests <- file("stdin", "r")
while (length(kind <- readLines(requests, 1))) {
  top <- fit(kind, nlambda = 3, lambda.min.ratio = 0.9)$lambda[1]
  lambda <- if (is_sparse) exp(seq(log(top), log(as.numeric(given[2])), length.out = 15))
  used <- system.time(found <- fit(kind, lambda = lambda))
  stopifnot(length(found$lambda) == if (is_sparse) 15 else 100)
  cat(used[["user.self"]] + used[["sys.self"]], fill = TRUE)
}
"""


def start_r(folder, arrays):
    """Start a process that answers each kind of penalty with glmnet's CPU seconds."""
    for name, values in arrays.items():
        np.asarray(values, float).tofile(folder / name)
    (script := folder / "lasso.R").write_text(R_SCRIPT)
    command = ["Rscript", script, folder, str(SPARSE_PENALTY)]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return Popen(command, stdin=PIPE, stdout=PIPE, env=one_thread, text=True)


def independent(n_rows, width, n_classes):
    """Ten of the columns affect the class. Coordinate descent is at its best here."""
    generator = np.random.default_rng(1)
    x = generator.normal(size=(n_rows, width))
    y = draw_classes(x[:, :10] @ generator.normal(size=(10, n_classes)), generator)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def path_from_frame(make, *shape):
    """Return the work, and the arrays that R needs for the same."""
    data = make(*shape)
    arrays = {"x": data.drop(columns="y").to_numpy().T, "y": data.y.cat.codes}
    return partial(mn.lasso, "y ~ .", data, cv=None), arrays


def fit_to_corpus(n_rows, width, n_classes):
    """Documents have 60 words, which follow Zipf's law. One word in 10 affects the class."""
    generator, shares = np.random.default_rng(0), 1 / np.arange(10, width + 10)
    words = generator.choice(width, 60 * n_rows, p=shares / shares.sum())
    places = np.arange(n_rows).repeat(60), words
    x = sparse.coo_array((np.ones(len(words)), places), (n_rows, width)).tocsr()
    coef = generator.normal(size=(width, n_classes)) * (generator.random((width, 1)) < 0.1)
    y, cells = draw_classes(x @ coef, generator).codes, x.tocoo()

    def work(grouped):
        MultinomialClassifier(lasso=SPARSE_PENALTY, grouped=grouped).fit(x, y)

    return work, {"x": cells.data, "rows": cells.row, "columns": cells.col, "y": y}


def compare(work, r, kind):
    """Take turns with glmnet."""
    times = []
    for _ in range(RUNS):
        start = time.process_time()
        work(grouped=kind == "grouped")
        seconds = time.process_time() - start
        print(kind, file=r.stdin, flush=True)
        times.append((seconds, float(r.stdout.readline())))
    (ours, theirs), ratios = np.median(times, axis=0), np.divide(*np.transpose(times))
    print(f"{kind}: {ours:.2f} s; glmnet {theirs:.2f} s; ratio {spread(ratios)}", flush=True)


def main(n_rows=200, width=10_000, n_classes=4, columns="correlated"):
    work, arrays = {
        "correlated": partial(path_from_frame, numeric),
        "independent": partial(path_from_frame, independent),
        "sparse": fit_to_corpus,
    }[columns](int(n_rows), int(width), int(n_classes))
    with tempfile.TemporaryDirectory() as folder, start_r(Path(folder), arrays) as r:
        tracemalloc.start()
        work(grouped=True)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{n_rows} rows, {width} {columns} columns, {n_classes} classes: {peak:.0f} MB")
        for kind in ("ungrouped", "grouped"):
            compare(work, r, kind)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
