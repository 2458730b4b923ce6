"""The processes that use the GPU. A row that traps, crashes or hangs costs only its own."""

import collections
import gc
import multiprocessing
import os
import signal
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from benchmarks.algorithms.rows import ROWS

LIMIT_S = 60  # for one row
COPIES = 5  # of its input, which is about the most that warming a row holds on the GPU
CONTEXT_BYTES = 1 << 30  # what a process takes of the GPU before any row


class RowError(Exception):
    """Its arguments are what went wrong, and whether that ended the process."""


def _start():
    import benchmarks.algorithms.measuring  # noqa: F401

    gc.freeze()  # or each collection would walk all of PyTorch and Numba


def _call(name, args, limit_s):
    from benchmarks.algorithms import measuring

    signal.alarm(limit_s)  # with no handler, it ends even a wait inside the driver
    result, failure, is_broken = None, None, False
    try:
        result = getattr(measuring, name)(*args)
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        failure = f"{error!r:.500} at {os.path.basename(where.filename)}:{where.lineno}"
    try:
        measuring.release()
    except Exception as error:
        failure, is_broken = failure or f"{error!r:.500}", True
    signal.alarm(0)
    if failure:
        raise RowError(failure, is_broken)
    return result


class Worker:
    """A process that calls the functions of `measuring`, and is replaced if it breaks."""

    def __init__(self):
        self.pool = None

    def call(self, name, *args, limit_s=LIMIT_S):
        self.pool = self.pool or ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _start
        )
        try:
            return self.pool.submit(_call, name, args, limit_s).result()
        except BrokenProcessPool:
            self.close()
            raise RowError(f"its process crashed, or took over {limit_s} s", True) from None
        except RowError as error:
            if error.args[1]:
                self.close()
            raise

    def close(self):
        if self.pool:
            self.pool.shutdown()
        self.pool = None


def _distinct_first(keys):
    """Rows of one algorithm often share kernels, so let its first row compile before its second."""
    seen, turns = collections.Counter(), {}
    for key in reversed(keys):  # the sorts, which compile for longest, are listed last
        row = ROWS[key]
        kernels = row.case, *map(row.options.get, ("name", "itemsize", "kind", "index", "axis"))
        turns[key] = seen[kernels]
        seen[kernels] += 1
    return sorted(turns, key=turns.get)


def warm(keys):
    """Fill the disk caches on all cores. Return the failure of each row that broke its process."""
    count = min(len(keys), max(len(os.sched_getaffinity(0)) - 1, 1))
    pending, running, broken, changed = _distinct_first(keys), {}, {}, threading.Condition()

    def take(room):
        with changed:
            while pending:
                for key in pending:
                    size = COPIES * ROWS[key].n * ROWS[key].options.get("itemsize", 4)
                    if not running or size + sum(running.values()) <= room:
                        pending.remove(key)
                        running[key] = size
                        return key
                changed.wait()
        return None

    def work(_):
        worker = Worker()
        room = worker.call("total_bytes") - (count + 2) * CONTEXT_BYTES
        while key := take(room):
            try:
                worker.call("warm", key)
            except RowError as error:  # measuring meets any other again, unless it was for memory
                if error.args[1]:
                    broken[key] = error.args[0]
            finally:
                with changed:
                    del running[key]
                    changed.notify_all()
        worker.close()

    with ThreadPoolExecutor(count) as threads:
        list(threads.map(work, range(count)))
    return broken
