"""Fit a Parquet data set several times larger than the workers' memory.

python benchmarks/cluster.py [FILES]     (125,000 rows and 20 MB each; 256 by default)
"""

import os
import sys
import tempfile
from pathlib import Path

import dask.dataframe as dd
from distributed import Client, LocalCluster
from workloads import in_turns, numeric, spread

import multinomial as mn
from multinomial.data.sources.dask import DaskBlocks

ROWS_PER_FILE, WORKERS, LIMIT, RUNS = 125_000, 2, 600e6, 5


def peak_memory():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def count_passes():
    passes, original = [], DaskBlocks.sum
    DaskBlocks.sum = lambda own, *rest: passes.append(len(own.partitions)) or original(own, *rest)
    return passes


def main(n_files):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=WORKERS, memory_limit=int(LIMIT), **settings) as cluster,
        Client(cluster) as client,
    ):
        for number in range(n_files):
            part = numeric(ROWS_PER_FILE, 20, 5, seed=number)
            part.to_parquet(Path(folder) / f"part.{number}.parquet", use_dictionary=["y"])
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        passes, in_memory = count_passes(), numeric(8 * ROWS_PER_FILE, 20, 5)
        times, local = in_turns(
            lambda: mn.multinom("y ~ .", dd.read_parquet(folder)),
            lambda: mn.multinom("y ~ .", in_memory),
            runs=RUNS,
        )
        peak = max(client.run(peak_memory).values())
    n_rows, n_passes = n_files * ROWS_PER_FILE, sum(passes) / max(passes) / RUNS
    each, local = times * WORKERS / n_rows, local * os.cpu_count() / len(in_memory)
    ratio = size / (WORKERS * LIMIT)
    print(f"{n_rows:,} rows, {size / 1e9:.1f} GB: {ratio:.1f}x the workers' memory")
    print(f"{spread(times)} s in {n_passes:.1f} passes; a worker peaked at {peak / 1e6:.0f} MB")
    print(f"{spread(1e6 * each)} µs a row and core: {spread(each / local)} times that in memory")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 256)
