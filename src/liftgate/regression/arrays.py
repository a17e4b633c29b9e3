"""Array types, and work in blocks and on threads.

Feature matrices here are features × rows, so that one feature's values lie together.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

Item = TypeVar("Item")
Result = TypeVar("Result")

_BLOCK_BYTES = 1 << 20  # about what a core's cache holds
MOST_LOG_ODDS = 30  # keeps exp from overflowing, and a probability short of exactly 1
LEAST_PROBABILITY = 1e-6  # keeps log-odds, and Newton steps that divide by p(1 − p), finite


def cores() -> int:
    """The threads to use: OMP_NUM_THREADS if it is set, else the cores that this process may run on."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on each item, in order. Each has one BLAS thread, so that sums never depend on the cores."""
    items = list(items)
    workers = min(len(items), cores())
    with one_blas_thread():
        if workers < 2:
            return [work(item) for item in items]
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(work, items))


class _OneBlasThread:
    """BLAS's limit is the whole process's, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit = _thread_pools("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def blocks(rows: int, bytes_per_row: int, least: int = 256) -> list[slice]:
    """Runs of rows whose working arrays stay in the cache. `least` spreads the cost of each NumPy call."""
    step = max(_BLOCK_BYTES // max(bytes_per_row, 1), least)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def thinned(rows: int, most: int) -> slice:
    """Evenly spaced rows, at most `most`. Training rows are in hash order, so these are a random sample."""
    return slice(None, None, max(-(-rows // most), 1))


def with_column(values: Matrix, column: Indices | int) -> Matrix:
    return np.vstack([values, np.broadcast_to(column, values.shape[1])], dtype=np.float32, casting="unsafe")


def take_rows(values: Matrix, rows: Mask) -> Matrix:
    return values if rows.all() else values.take(np.flatnonzero(rows), axis=1)


def sigmoid(margin: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(margin, -MOST_LOG_ODDS, MOST_LOG_ODDS))))


def log_odds(probability: Floats | float) -> Floats:
    inside = np.clip(probability, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return np.asarray(np.log(inside / (1 - inside)))


@cache
def _thread_pools(with_scipy: bool) -> Any:
    """Looked for again once SciPy is loaded, which brings a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
