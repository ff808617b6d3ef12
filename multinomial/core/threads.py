"""Our threads over blocks of rows, with BLAS held to one thread meanwhile."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS settings belong to the process: the first user limits, the last restores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limiter: Any = None
        self._threads = 1

    @contextmanager
    def hold(self) -> Iterator[int]:
        """Hold BLAS to one thread, and give the number that it was allowed before."""
        with self._lock:
            if self._users == 0:
                allowed = [library.num_threads for library in _blas().lib_controllers]
                self._threads = min(allowed, default=os.cpu_count() or 1)
                self._limiter = _blas().limit(limits=1)
            self._users += 1
        try:
            yield self._threads
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limiter.restore_original_limits()


one_blas_thread = _BlasLimit().hold


def in_order(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Map on threads, in order, running only a little ahead of the consumer."""
    if len(items) < 2:
        yield from map(function, items)
        return
    with one_blas_thread() as threads:
        pool = ThreadPoolExecutor(threads)
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
