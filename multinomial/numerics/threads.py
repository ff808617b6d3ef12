"""Our threads over blocks of rows, with BLAS held to one thread meanwhile."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
_THREAD_LIMITS = (
    "OMP_NUM_THREADS VECLIB_MAXIMUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS BLIS_NUM_THREADS"
).split()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _threads_asked_for() -> int:
    """Return the environment's limit, for a BLAS that threadpoolctl can't see, such as Apple's."""
    # OpenMP takes a list, which starts with the outermost level.
    values = (os.environ.get(name, "").partition(",")[0].strip() for name in _THREAD_LIMITS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *(int(each) for each in values if each.isdecimal() and int(each))])


_thread = threading.local()


def _start_worker() -> None:
    _thread.is_worker = True
    _blas().limit(limits=1)  # MKL's limit is each thread's own, and ends with the thread


class _Cores:
    """One pool for all callers. The first limits BLAS's threads, and the last restores them."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            # A forked child has none of its parent's threads, so none would release the lock.
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()
        self._pool: tuple[ThreadPoolExecutor, int]

    @contextmanager
    def hold(self) -> Iterator[tuple[ThreadPoolExecutor, int]]:
        """Limit BLAS to one thread. Yield a pool with as many threads as BLAS had, and its size."""
        lock = self._lock
        try:
            with lock:
                self._users += 1
                if self._users == 1:
                    self._take_over()
            with _blas().limit(limits=1):  # for MKL, in the caller's thread too
                yield self._pool
        finally:
            if lock is self._lock:  # or else this is a forked child, which starts afresh
                with lock:
                    self._users -= 1
                    if self._users == 0:
                        self._undo.close()

    def _take_over(self) -> None:
        allowed = [library.num_threads for library in _blas().lib_controllers]
        threads = min(filter(None, allowed), default=0) or _threads_asked_for()
        # Only the thread that set a threadpoolctl limit can lift it, and the last caller may be
        # on another thread than the first. So a dedicated thread makes both calls.
        keeper = self._undo.enter_context(ThreadPoolExecutor(1))
        limit = keeper.submit(_blas().limit, limits=1)
        self._undo.callback(keeper.submit, lambda: limit.result().restore_original_limits())
        wait([limit])
        pool = ThreadPoolExecutor(threads, initializer=_start_worker)
        self._pool = self._undo.enter_context(pool), threads


one_blas_thread = _Cores().hold


def blas_threads_for(size: int) -> AbstractContextManager[Any]:
    """Hold BLAS to one thread, unless there are matrices of a size that more would factor
    faster."""
    return one_blas_thread() if size < 1000 else nullcontext()


def in_order(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map on threads, in order, running only a little ahead of the consumer.

    Within one of those threads it is a plain map, since the shared pool would wait on itself.
    """
    if (isinstance(items, Sized) and len(items) < 2) or hasattr(_thread, "is_worker"):
        yield from map(function, items)
        return
    with one_blas_thread() as (pool, threads):
        if threads == 1:
            yield from map(function, items)
            return
        pending: deque[Future[R]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])
