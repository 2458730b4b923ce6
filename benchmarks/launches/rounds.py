"""Timing the host, with other arrays in each call."""

import time

from numba import cuda

from benchmarks.timing import in_turn

CALLS, ROUNDS = 200, 41  # a round is too short to fill the driver's queue


def microseconds(contenders):
    """Each is a function that makes `CALLS` calls. Return the median time of one call for each."""

    def one_round(run):
        cuda.synchronize()
        start = time.perf_counter()
        run()
        return (time.perf_counter() - start) / CALLS * 1e6

    for run in contenders.values():
        run()
    return dict(zip(contenders, in_turn(contenders.values(), one_round, ROUNDS)))
