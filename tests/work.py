"""Work is counted, not timed, so that a busy machine cannot fail a test of how it grows."""

import sys
from pathlib import Path

import numba_addrspace as nas

PACKAGE = Path(nas.__file__).parent


def lines_run(work, *parts):
    """Return how many lines `work()` runs in these modules and folders of the package."""
    prefixes, count = tuple(str(PACKAGE / part) for part in parts), 0

    def on_line(frame, event, argument):
        nonlocal count
        count += event == "line"
        return on_line

    def on_call(frame, event, argument):
        return on_line if frame.f_code.co_filename.startswith(prefixes) else None

    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return count


def assert_linear(work_for, size):
    """Three times the size may take three times the work, and a fifth more."""
    small, large = work_for(size), work_for(3 * size)
    assert 0 < large < 3.6 * small, f"{small} for {size}, and {large} for {3 * size}"
