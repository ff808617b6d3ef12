"""How many threads a fit takes."""

import os
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from multinomial.numerics import threads


@pytest.mark.parametrize(
    ("seen", "environment", "expected"),
    [
        ([], {}, 8),
        ([], {"OMP_NUM_THREADS": "3"}, 3),
        ([], {"OMP_NUM_THREADS": " 4,2"}, 4),
        ([], {"OMP_NUM_THREADS": "64"}, 8),
        ([], {"OMP_NUM_THREADS": "3", "VECLIB_MAXIMUM_THREADS": "2"}, 2),
        ([], {"OMP_NUM_THREADS": "0", "MKL_NUM_THREADS": "all", "BLIS_NUM_THREADS": "-1"}, 8),
        ([None], {"OPENBLAS_NUM_THREADS": "1"}, 1),
        ([5, 6], {"OMP_NUM_THREADS": "3"}, 5),
    ],
)
def test_the_environment_decides_if_blas_cannot(seen, environment, expected, monkeypatch):
    class Limit(nullcontext):
        def restore_original_limits(self): ...

    libraries = [SimpleNamespace(num_threads=count) for count in seen]
    blas = SimpleNamespace(limit=lambda limits: Limit(), lib_controllers=libraries)
    monkeypatch.setattr(threads, "_blas", lambda: blas)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(os, "environ", environment)
    with threads.one_blas_thread() as (_, count):
        assert count == expected
