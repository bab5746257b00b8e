"""Spreading the work of kernels over threads.

Kernels release the GIL and run on threads that last for one call. That is safe
after a fork and inside other threads, where numba's ``parallel=True`` aborts.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
import numpy as np
from joblib.parallel import SequentialBackend, get_active_backend
from threadpoolctl import ThreadpoolController

from skoutlier._core.types import Array, Rows
from skoutlier._numba.memory import aligned

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _thread_pools(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


@cache
def _physical_cores() -> int:
    return int(joblib.cpu_count(only_physical_cores=True))


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``, under the settings of ``joblib.parallel_config``.

    Where neither gives a number, it is what scikit-learn's OpenMP loops would use.
    """
    backend, configured = get_active_backend()
    if isinstance(backend, SequentialBackend):
        return 1
    n_jobs = configured if n_jobs is None else n_jobs
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)
    openmp = _thread_pools("openmp").lib_controllers
    limits = [pool.num_threads for pool in openmp]
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return max(1, min([*limits, int(asked) if asked.isdigit() else _physical_cores()]))


def map_threads(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """Return ``[work(item) for item in items]``, computed on threads.

    An error or Ctrl-C takes effect once the items under way are done, so each should
    take well under a second. joblib's own pool is not used: it polls for results
    every 10 ms, which is longer than a whole fit of a few thousand rows. Python's own
    refuses work once the main thread has ended.
    """
    n_threads = min(thread_count(n_jobs), len(items)) if len(items) > 1 else 1
    if n_threads == 1:
        return [work(item) for item in items]

    results: list[Any] = [None] * len(items)
    waiting = deque(range(len(items)))  # Safe to share, with or without the GIL.
    errors: list[BaseException] = []

    def take_items() -> None:
        try:
            with serial_blas():
                while not errors:
                    try:
                        position = waiting.popleft()
                    except IndexError:
                        return
                    results[position] = work(items[position])
        except BaseException as error:
            errors.append(error)

    with serial_blas(), ExitStack() as running:
        for _ in range(n_threads - 1):
            thread = threading.Thread(target=take_items)
            thread.start()
            running.callback(thread.join)
        take_items()
    if errors:
        raise errors[0]
    return results


def map_chunks(
    work: Callable[[int, int], Result], n_items: int, size: float, n_jobs: int | None
) -> list[Result]:
    """Call ``work(start, stop)`` on threads, for ranges of at most ``size`` items.

    The ranges do not depend on ``n_jobs``, so neither do the results.
    """
    if n_items <= max(1, size):
        return [work(0, n_items)]
    n_chunks = -(-n_items // max(1, int(size)))
    return map_threads(
        lambda i: work(n_items * i // n_chunks, n_items * (i + 1) // n_chunks),
        range(n_chunks),
        n_jobs,
    )


def map_rows(
    work: Callable[[Array], Array], X: Array, n_jobs: int | None, n_made: int = 0
) -> Array:
    """Stack ``work(block)`` for blocks of rows that stay in the cache.

    ``n_made`` counts the values that the work makes for a row, if more than it gets.
    """
    size = min(max(1024, len(X) / 16), max(32, 65_536 / max(X.shape[1], n_made, 8)))
    blocks = map_chunks(lambda a, b: work(X[a:b]), len(X), size, n_jobs)
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def take_rows(X: Rows, order: Array, n_jobs: int | None) -> Rows:
    """Return ``X[order]``. Fresh memory is slow to touch, so threads share that."""
    if not isinstance(X, np.ndarray):
        return X[order]
    taken = aligned((len(order), X.shape[1]), X.dtype)
    map_chunks(
        lambda a, b: X.take(order[a:b], axis=0, out=taken[a:b], mode="clip"),
        len(order),
        5e5 / X.shape[1],
        n_jobs,
    )
    return taken


_BLAS_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child must not inherit it locked.
    os.register_at_fork(
        before=_BLAS_LOCK.acquire,
        after_in_parent=_BLAS_LOCK.release,
        after_in_child=_BLAS_LOCK.release,
    )


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS at one thread, for matrix products that run on threads of ours.

    The limit is per process in some libraries and per thread in others. A thread that
    finds it set leaves it alone, so none can restore a limit of one by mistake.
    """
    blas, limit = _thread_pools("blas"), ExitStack()
    try:
        with _BLAS_LOCK:
            if any(library.num_threads != 1 for library in blas.lib_controllers):
                limit.enter_context(blas.limit(limits=1))
        yield
    finally:
        with _BLAS_LOCK:
            limit.close()
