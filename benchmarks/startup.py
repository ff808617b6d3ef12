"""Time starting and reading, as ratios of CPU time to pandas's. It needs Linux or macOS.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/startup.py [starting reading]
"""

import csv
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import multinomial as mn

RUNS, ROWS = 5, 400_000


def report(name, ratios):
    print(f"{name:24}{np.median(ratios):5.1f} ({min(ratios):.1f} to {max(ratios):.1f})", flush=True)


def cpu_time(work):
    def now():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = now()
    work()
    return now() - start


def starting():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    def python(*arguments):
        command = [sys.executable, *arguments]
        return cpu_time(partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True))

    fit = "import multinomial as mn; mn.multinom('party ~ age', mn.datasets.load('election'))"
    works = {
        "import": ["-c", "import multinomial"],
        "import and first fit": ["-c", fit],
        "the command": ["-m", "multinomial", "party ~ age", "election"],
    }
    python(*works["the command"])  # caches the bytecode
    runs = [["-c", "import pandas"], *works.values()]
    times = np.array([[python(*each) for each in runs] for _ in range(RUNS)])
    for name, own in zip(works, times.T[1:], strict=True):
        report(name, own / times[:, 0])


def reading():
    random = np.random.default_rng(0)
    labels = ["north", "south", "east side", "west", "centre"]
    frame = pd.DataFrame(
        {f"x{j}": random.normal(50, 10, ROWS).round(j % 4) for j in range(8)}
        | {"age": random.integers(18, 90, ROWS), "income": random.integers(1000, 200_000, ROWS)}
        | {f"g{j}": random.choice(labels[: 2 + j], ROWS) for j in range(4)}
    )
    words = "the of and visit was, fine long wait staff kind clinic again never 12 would".split()
    text = [" ".join(each) for each in random.choice(np.array(words, object), (ROWS, 20))]
    commas = {"sep": ";", "decimal": ","}
    files = {
        "numbers and labels": (frame, {}),
        "decimal commas": (frame, commas),
        "quotes": (frame, {"quoting": csv.QUOTE_ALL}),
        "missing values": (frame.mask(random.random(frame.shape) < 0.05), {"na_rep": "NA"}),
        "long text": (frame.assign(g3=text), {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for name, (data, form) in files.items():
            data.to_csv(path, index=False, **form)
            theirs = partial(pd.read_csv, path, **(commas if form is commas else {}))
            report(name, [cpu_time(partial(mn.read, path)) / cpu_time(theirs) for _ in range(RUNS)])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["starting", "reading"]:
        {"starting": starting, "reading": reading}[part]()
