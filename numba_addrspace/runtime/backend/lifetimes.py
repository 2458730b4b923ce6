"""Keeping other libraries' arrays alive while our work on them is queued.

A library takes an array's memory back when the last reference goes, and knows nothing of our
stream. A thread drops the references, since a stream's callback may call neither the driver, as a
deleter does, nor wait for the GIL, which a thread that waits for that stream may hold.
"""

import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from cuda.bindings import driver

from numba_addrspace.compiler.concurrency import once
from numba_addrspace.runtime.backend.driver_calls import checked, sparing_captures

_POLL_SECONDS = 0.002  # to be woken for each call would take the GIL from a loop of small ones


class _Held(NamedTuple):
    stream: int
    event: Any
    owners: Sequence[Any]


def hold(owners: Sequence[Any], stream: int) -> None:
    """Keep `owners` until the work that `stream` has now is done. Its GPU must be entered."""
    event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
    checked(driver.cuEventRecord(event, stream))
    _inbox().put(_Held(stream, event, owners))


@once
def _inbox() -> queue.SimpleQueue[_Held]:
    inbox = queue.SimpleQueue[_Held]()
    threading.Thread(target=_release, args=[inbox], name=__name__, daemon=True).start()
    return inbox


def _release(inbox: queue.SimpleQueue[_Held]) -> None:
    streams: dict[int, deque[_Held]] = defaultdict(deque)

    def take(held: _Held) -> None:
        streams[held.stream].append(held)

    while True:
        if not streams:
            take(inbox.get())
        time.sleep(_POLL_SECONDS)
        for _ in range(inbox.qsize()):
            take(inbox.get())
        with sparing_captures():
            for stream, waiting in list(streams.items()):
                while waiting and _is_over(waiting[0].event):
                    driver.cuEventSynchronize(waiting[0].event)  # a query tells pools nothing
                    driver.cuEventDestroy(waiting.popleft().event)
                if not waiting:
                    del streams[stream]


def _is_over(event: Any) -> bool:
    """After any error, the work will never run."""
    return driver.cuEventQuery(event)[0] != driver.CUresult.CUDA_ERROR_NOT_READY
