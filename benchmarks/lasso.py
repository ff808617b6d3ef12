"""Compare the CPU time of the lasso's path with glmnet's, on one thread, and measure its memory.

python benchmarks/lasso.py [ROWS COLUMNS CLASSES]
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from threadpoolctl import threadpool_limits
from workloads import numeric

import multinomial as mn

# glmnet at its defaults, with which it may stop before the 100th penalty.
R_SCRIPT = """
suppressMessages(library(glmnet))
data <- read.csv(commandArgs(TRUE)[1])
x <- as.matrix(data[names(data) != "y"])
used <- system.time(
  fit <- glmnet(x, data$y, family = "multinomial", type.multinomial = commandArgs(TRUE)[2])
)
cat(used[["user.self"]] + used[["sys.self"]], length(fit$lambda))
"""


def glmnet(file, kind):
    """Return its CPU seconds, and the number of penalties that it fitted."""
    command = ["Rscript", "-e", R_SCRIPT.strip(), str(file), kind]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return map(float, subprocess.check_output(command, env=one_thread, text=True).split())


def ours(data, grouped):
    """Return the CPU seconds from the formula on, and the peak bytes of a second, traced run."""
    start = time.process_time()
    mn.lasso("y ~ .", data, grouped=grouped, cv=None)
    seconds = time.process_time() - start
    tracemalloc.start()
    mn.lasso("y ~ .", data, grouped=grouped, cv=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main(n_rows=10_000, width=200, n_classes=5):
    data = numeric(n_rows, width, n_classes)
    print(f"{n_rows:,} rows, {width:,} columns, {n_classes} classes")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        data.to_csv(file := Path(folder) / "data.csv", index=False)
        for kind in ("ungrouped", "grouped"):
            seconds, peak = ours(data, kind == "grouped")
            theirs, n_penalties = glmnet(file, kind)
            print(
                f"{kind}: {seconds:.2f} s for 100 penalties; glmnet {theirs:.2f} s for "
                f"{n_penalties:.0f}; {theirs / seconds:.2f} times as fast; peak memory "
                f"{peak / 1e6:.0f} MB, {peak / (8 * n_rows * width):.2f} times the design"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
