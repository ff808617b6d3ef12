"""What the default clustered errors cost, in user CPU time and in memory. Linux only.

python benchmarks/cluster_cost.py time      (1M rows x 20 predictors, 10,000 clusters)
python benchmarks/cluster_cost.py memory    (1,800 coefficients, 200,000 clusters, within 4 GB)
"""

import argparse
import resource

import numpy as np
from workloads import numeric

import multinomial as mn


def user_seconds(function):
    start = resource.getrusage(resource.RUSAGE_SELF).ru_utime
    function()
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime - start


def time():
    data, generator = numeric(1_000_000, 20, 5), np.random.default_rng(0)
    scattered = generator.integers(10_000, size=len(data))
    adjacent, weights = np.sort(scattered), generator.lognormal(0, 0.5, len(data))

    def summary(**options):
        return str(mn.multinom("y ~ .", data, progress=False, **options).summary())

    jobs = {
        "Plain fit": lambda: mn.multinom("y ~ .", data, progress=False),
        "Plain fit and summary": summary,
        "Clusters in adjacent rows, and summary": lambda: summary(cluster=adjacent),
        "Clusters in scattered rows, and summary": lambda: summary(cluster=scattered),
        "Sampling weights, and summary": lambda: summary(sampling_weights=weights),
        "Weights, clusters and strata, and summary": lambda: summary(
            sampling_weights=weights, cluster=scattered, strata=scattered // 100
        ),
    }
    best = np.min([[user_seconds(job) for job in jobs.values()] for _ in range(3)], axis=0)
    print("| Best of 3 | User CPU | Plain fits |\n|---|---:|---:|")
    for name, seconds in zip(jobs, best, strict=True):
        print(f"| {name} | {seconds:.2f} s | {seconds / best[0]:.1f} |")


def memory():
    resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
    data = numeric(400_000, 99, 19)
    print("| | User CPU | Peak RSS so far |\n|---|---:|---:|")

    def measure(name, **options):
        seconds = user_seconds(
            lambda: str(mn.multinom("y ~ .", data, progress=False, **options).summary())
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(f"| {name} | {seconds:.1f} s | {peak / 1e9:.2f} GB |", flush=True)

    measure("Plain fit and summary")
    measure("200,000 clusters, and summary", cluster=np.arange(len(data)) // 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=["time", "memory"])
    {"time": time, "memory": memory}[parser.parse_args().measure]()
