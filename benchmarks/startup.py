"""Time starting and reading, as ratios to pandas's time.

python benchmarks/startup.py [starting reading]
"""

import csv
import os
import subprocess
import sys
import tempfile
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from workloads import in_turns, spread

import multinomial as mn

ROWS = 400_000


def starting():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    def python(*arguments):
        command = [sys.executable, *arguments]
        return partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)

    fit = "import multinomial as mn; mn.multinom('party ~ age', mn.datasets.load('election'))"
    works = {
        "import": ["-c", "import multinomial"],
        "import and first fit": ["-c", fit],
        "the command": ["-m", "multinomial", "party ~ age", "election"],
    }
    works["the parts of SciPy"] = ["-c", "import pandas, scipy.linalg, scipy.sparse, scipy.special"]
    python(*works["the command"])()  # caches the bytecode
    unit, *times = in_turns(python("-c", "import pandas"), *(python(*e) for e in works.values()))
    for name, own in zip(works, times, strict=True):
        print(f"{name:24}{spread(own / unit)}")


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
        "empty lines": (frame, {"lineterminator": "\r\r\n"}),
        "long text": (frame.assign(g3=text), {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for name, (data, form) in files.items():
            data.to_csv(path, index=False, **form)
            theirs = partial(pd.read_csv, **(commas if form is commas else {}))
            # pandas reads a named file on threads, from version 3.1, and an open one without.
            own, named, opened = in_turns(
                partial(mn.read, path),
                partial(theirs, path),
                lambda read=theirs: read(BytesIO(path.read_bytes())),
            )
            print(f"{name:24}{np.median(own):.2f} s, {spread(own / named)}; {spread(own / opened)}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["starting", "reading"]:
        {"starting": starting, "reading": reading}[part]()
