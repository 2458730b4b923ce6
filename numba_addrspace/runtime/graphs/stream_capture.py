"""A context's CUDA graph. It is a true capture, so other libraries' work on its stream joins it.

A stream alone would give a chain. Each call of ours follows only those whose memory it shares, so
small calls run side by side. All else follows everything before it, and precedes everything after.
"""

import contextlib
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver
from cuda.core.utils import StridedMemoryView

from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.compiler.dispatch.streams import LEGACY
from numba_addrspace.runtime.abi.tensor_maps import unhinted
from numba_addrspace.runtime.arrays import is_array
from numba_addrspace.runtime.backend.devices import Step, entered
from numba_addrspace.runtime.backend.driver_calls import checked, is_capturing, sparing_captures
from numba_addrspace.runtime.backend.gpu import Gpu
from numba_addrspace.runtime.graphs.capture import Capture, Handler
from numba_addrspace.runtime.graphs.dependencies import Dependencies, Footprint

# After this many calls all branches join, since each call tells the driver the end of every branch.
MOST_COMPARED = 64

# In this mode a thread may compile, load and allocate during a capture, and other threads too.
_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
_SET = driver.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES
_NO_SYNCHRONISATION = -1  # DLPack's
_NO_EDGE_DATA = [None] * (driver.CUDA_VERSION >= 13000)  # an argument that CUDA 12 lacks
_SPOILED = (
    "the capture was spoiled, as it is by a wait for its stream or its GPU, or by work on the "
    "default stream while a blocking stream is captured"
)


class _Holdings:
    """What the driver holds for a graph. A replay may still be queued when it is released."""

    def __init__(self, gpu: Gpu, scratch: dict[int, int], resources: Any) -> None:
        self._resources = resources  # which the scratch is from
        self._gpu, self._context, self._scratch = gpu, gpu.context(), scratch
        self.side = int(
            checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        )
        self.done = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        self.executable: Any = None

    def release(self) -> None:
        """Errors are passed over: after a fault all calls fail, and nobody is there to be told."""
        with entered(self._gpu), sparing_captures():
            if self._gpu.context() != self._context:  # it has been reset, and took all this along
                return
            driver.cuStreamWaitEvent(self.side, self.done, 0)
            for pointer in self._scratch:
                with contextlib.suppress(RuntimeError):
                    self._gpu.free(pointer, self.side)
            if self.executable is not None:
                driver.cuGraphExecDestroy(self.executable)
            driver.cuEventDestroy(self.done)
            driver.cuStreamDestroy(self.side)
        self._resources = None


class StreamCapture(Capture):
    """Captures the stream `handle`, for runs on the stream `home`. The GPU must be entered."""

    def __init__(self, gpu: Gpu, handle: int, home: int, resources: Any) -> None:
        super().__init__(gpu)
        if is_capturing(handle):
            raise RuntimeError('this stream is being captured already: use backend="stream"')
        self.handle, self._home, self._lock = handle, home, threading.Lock()
        self._held = _Holdings(gpu, self.scratch, resources)
        self.side, self._release = self._held.side, weakref.finalize(self, self._held.release)
        self._release.atexit = False
        self._earlier: set[int] = {self.side}  # than the first run
        self._later: set[int] = set()
        self._calls = Dependencies[int]([])
        checked(driver.cuStreamBeginCapture(handle, _RELAXED))

    def _add_launch(self, launch: KernelLaunch, proceed: Handler) -> None:
        args = launch.args if launch.kernel.extensions else _unsynchronised(launch.args)
        proceed(launch._replace(args=args))

    def add_call(self, steps: Sequence[Step], footprint: Footprint | None) -> None:
        tail = self._tail()
        if set(tail) != set(self._calls.before(None)) or len(self._calls) >= MOST_COMPARED:
            self._calls = Dependencies(tail)
        self._go_on_from(self._calls.before(footprint))
        try:
            for method, arguments in steps:
                getattr(self.device, method)(*arguments)
        finally:
            if footprint:
                self._calls.add(footprint, self._tail())
                self._go_on_from(self._calls.before(None))

    def _tail(self) -> list[int]:
        """Return the nodes that whatever is queued next will follow."""
        checked(answer := driver.cuStreamGetCaptureInfo(self.handle))
        if answer[1] != driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE:
            raise RuntimeError(_SPOILED)
        return list(map(int, answer[4]))

    def _go_on_from(self, nodes: Sequence[int]) -> None:
        tail = list(map(driver.CUgraphNode, dict.fromkeys(nodes)))
        arguments = tail, *_NO_EDGE_DATA, len(tail), _SET
        checked(driver.cuStreamUpdateCaptureDependencies(self.handle, *arguments))

    def follow(self, producer: int | None, holds_it_up: bool) -> None:
        if producer in (None, self._home, self.handle, self.side):
            return
        assert producer is not None
        if holds_it_up:
            self._later.add(producer)
        if producer in (0, LEGACY):  # to touch it now could spoil the capture
            self._earlier.add(producer)
        else:  # and this one may be gone later
            self.device.order(producer, self.side)

    def finish(self) -> None:
        status, graph = driver.cuStreamEndCapture(self.handle)
        try:
            if status:
                raise RuntimeError(f"{_SPOILED} ({status.name})")
            try:
                self._held.executable = checked(driver.cuGraphInstantiate(graph, 0))
            finally:
                driver.cuGraphDestroy(graph)
        except BaseException:
            self._release()
            raise

    def abandon(self) -> None:
        status, graph = driver.cuStreamEndCapture(self.handle)
        if not status:
            driver.cuGraphDestroy(graph)
        self._release()

    def run(self) -> None:
        if is_capturing(self._home):
            raise RuntimeError("a graph cannot be replayed while its stream is being captured")
        with self._lock:
            while self._earlier:
                self.device.order(self._earlier.pop(), self._home)
            checked(driver.cuGraphLaunch(self._held.executable, self._home))
            checked(driver.cuEventRecord(self._held.done, self._home))
            while self._later:
                self.device.order(self._home, self._later.pop())


def _unsynchronised(value: Any) -> Any:
    """numba-cuda would have an array's library order its stream before ours, which is captured."""
    if isinstance(value, tuple):
        return tuple(map(_unsynchronised, value))
    value = unhinted(value)
    if not is_array(value) or hasattr(value, "__cuda_ndarray__"):
        return value
    return StridedMemoryView.from_any_interface(value, stream_ptr=_NO_SYNCHRONISATION)
