"""Filling our disk cache and Triton's, in worker processes."""

import contextlib
import signal

from benchmarks.tensor_cores.table import ROWS
from benchmarks.tensor_cores.triton_product import CONFIGURATIONS

LIMIT_S = 60  # for one row. With no handler, the alarm ends even a wait inside the driver


def jobs_for(keys):
    """Return the arguments of `warm`, with those that compile for longest first."""
    ours = [(key, 0) for key in sorted(keys, key=lambda key: ROWS[key].case == "product")]
    by_dtype = {ROWS[key].dtype: key for key in keys if ROWS[key].options.get("with_triton")}
    theirs = [(key, n + 1) for key in by_dtype.values() for n in range(len(CONFIGURATIONS))]
    return ours[:4] + theirs + ours[4:]


def warm(key, number):
    from benchmarks.tensor_cores import contenders

    signal.alarm(LIMIT_S)
    with contextlib.suppress(Exception):  # measuring will meet it again, and report it
        contenders.warm(key, number)
    signal.alarm(0)
