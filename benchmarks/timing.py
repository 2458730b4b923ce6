"""Timing several contenders side by side."""

import statistics

from numba_addrspace.inspection import median_ms

ROUNDS = 5


def in_turn(runs, time=median_ms, rounds=ROUNDS):
    """Return the time of each run. They take turns, so that a drift in clocks touches all alike."""
    by_round = [[time(run) for run in runs] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*by_round)]
