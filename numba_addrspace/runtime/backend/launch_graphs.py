"""Launches that keep coming back, as CUDA graphs.

The driver takes about 4 µs of the host's time for each kernel, and 2 for a whole graph.

A graph here has kernels alone. They hold bare addresses, so it stays right when an array is freed
and another takes its place, which the driver does not promise of a memset's node. It is built node
by node, since a capture would make it an error for any other thread to synchronise the device.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver

from numba_addrspace.runtime.backend.driver_calls import checked, is_capturing, sparing_captures
from numba_addrspace.runtime.backend.launch_buffer import LaunchBuffer

MOST_GRAPHS = 128  # in each context; one takes about 110 KiB of the GPU's memory
PAYS_OFF = 24  # the repeats that would have saved what a graph costs to build and destroy


class LaunchGraph:
    """Kernels that follow each other on one stream, again and again.

    `built` has those of this context that hold an executable graph, oldest first. Only a newer one
    makes them give it up: a finalizer could not know that the context still exists.
    """

    __slots__ = ("_built", "_graph", "_handle", "_launches", "_lock", "_repeats", "_stream")

    def __init__(
        self, launches: Sequence[tuple[LaunchBuffer, Any]], stream: int, built: deque[LaunchGraph]
    ) -> None:
        self._launches, self._built = launches, built
        self._handle, self._stream = stream, driver.CUstream(stream)
        self._lock = threading.Lock()  # no two threads may be at one graph
        self._graph: Any = None
        self._repeats = 0

    def queue(self) -> None:
        """Queue them all."""
        if is_capturing(self._handle):
            self._launch_each()
            return
        with self._lock:
            if self._graph is not None:
                if (outcome := driver.cuGraphLaunch(self._graph, self._stream))[0]:
                    checked(outcome)
                return
            self._launch_each()
            self._repeats += 1
            if self._repeats != PAYS_OFF or not self._is_at_home():
                return
            try:
                self._graph = self._build()
            except (MemoryError, RuntimeError):  # the work is queued, and this only saves time
                return
        self._built.append(self)
        if len(self._built) > MOST_GRAPHS:
            self._built.popleft()._give_up()

    def _launch_each(self) -> None:
        for buffer, function in self._launches:
            buffer.launch(function)

    def _is_at_home(self) -> bool:
        """A graph runs in the context that built it, even on a stream of a green context's."""
        return driver.cuStreamGetCtx(self._stream) == driver.cuCtxGetCurrent()

    def _build(self) -> Any:
        with sparing_captures(), contextlib.ExitStack() as undo:
            graph = checked(driver.cuGraphCreate(0))
            undo.callback(driver.cuGraphDestroy, graph)
            last: list[Any] = []
            for buffer, function in self._launches:
                node = buffer.as_node(function)
                last = [checked(driver.cuGraphAddKernelNode(graph, last, len(last), node))]
            return checked(driver.cuGraphInstantiate(graph, 0))

    def _give_up(self) -> None:
        """The driver lets a launch that is still queued run to its end."""
        with self._lock, sparing_captures():
            graph, self._graph, self._repeats = self._graph, None, 0
            driver.cuGraphExecDestroy(graph)
