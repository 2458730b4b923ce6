"""`Context` and `Resources`."""

import contextlib
import threading
import weakref
from typing import Any, Literal, Self

from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.dispatch.streams import LEGACY
from numba_addrspace.runtime.backend import device_numbered
from numba_addrspace.runtime.backend.devices import Device, entered, stream_handle
from numba_addrspace.runtime.backend.gpu import Gpu
from numba_addrspace.runtime.backend.pools import Pool, new_pool
from numba_addrspace.runtime.graphs.capture import Capture, Deferral
from numba_addrspace.runtime.graphs.stream_capture import StreamCapture
from numba_addrspace.runtime.launch import scopes

_BACKENDS = "stream", "graph"


class Resources:
    """A pool of scratch memory. Contexts may share one, on any streams and threads.

    Its memory goes back to the driver once it has been dropped and the work that uses it is done.
    """

    def __init__(self) -> None:
        self._gpus: dict[int, tuple[Gpu, Pool]] = {}
        self._lock = threading.Lock()

    @property
    def reserved_bytes(self) -> int:
        """The GPU memory that it holds, in use or not."""
        with self._lock:
            return sum(pool.reserved_bytes for _, pool in self._gpus.values())

    def _on(self, gpu: Gpu) -> Gpu:
        with self._lock:
            if gpu.ordinal not in self._gpus:
                pool = new_pool(gpu.ordinal)
                self._gpus[gpu.ordinal] = gpu.with_pool(pool), pool
                weakref.finalize(self, pool.retire).atexit = False
            return self._gpus[gpu.ordinal][0]


class Context:
    """Within a `with` block, this thread's algorithms and kernels use one stream and one pool.

    With a `stream`, closing does not block. With None, the context has one of its own, and closing
    waits for it. `backend="graph"` captures the work as a CUDA graph, which runs once on closing
    and again at each `replay()`.
    """

    def __init__(
        self,
        stream: Any = None,
        backend: Literal["stream", "graph"] = "stream",
        resources: Resources | None = None,
    ) -> None:
        if backend not in _BACKENDS:
            raise ValueError(f"`backend` must be one of {_BACKENDS}, not {backend!r}")
        if not isinstance(resources, Resources | None):
            raise TypeError(f"`resources` must be a nas.Resources or None, not {resources!r}")
        if stream is not None:
            stream_handle(stream)
        self._waits, self._is_graph = stream is None, backend == "graph"
        self._home = self._stream = stream
        self._resources = resources
        self._is_new, self._closing, self._block = True, threading.Lock(), contextlib.ExitStack()
        self._scope: scopes.Scope | None = None
        self._graph: Capture | None = None

    @property
    def stream(self) -> Any:
        """The stream on which other libraries' work joins this context's."""
        if self._stream is None:
            raise RuntimeError("a context has no stream of its own until `with` has opened it")
        return self._stream

    def __enter__(self) -> Self:
        if not self._is_new:
            raise RuntimeError("a context opens only once: make another")
        outer, device = _outer_scope("no context can open in a graph's"), device_numbered(None)
        if self._resources and isinstance(device, Gpu):
            device = self._resources._on(device)
        self._device = device
        with entered(device), contextlib.ExitStack() as loans:
            capture = self._begin(device, outer, loans)
            self._loans = loans.pop_all()
        self._is_new, self._scope = False, scopes.Scope(device, self._home, capture)
        self._block.enter_context(scopes.entering(self._scope))
        launches.include_plain_kernels()
        return self

    def _begin(
        self, device: Device, outer: scopes.Scope | None, loans: contextlib.ExitStack
    ) -> Capture | None:
        """A stream of our own blocks, so that it stays in order with the default one."""
        if self._waits:
            self._home = self._stream = device.borrow_stream(blocking=True)
            give_back = weakref.finalize(self, device.return_stream, self._home)
            if not self._is_graph:
                loans.callback(give_back)
        self._follow(outer)
        if not self._is_graph:
            return None
        if not isinstance(device, Gpu):
            return Deferral(device)
        home = stream_handle(self._home)
        # The default stream cannot be captured, nor be used while a blocking one is.
        if self._waits or home in (0, LEGACY):
            self._stream = device.borrow_stream(blocking=False)
            loans.callback(device.return_stream, self._stream)
            loans.callback(setattr, self, "_stream", self._home)
        return StreamCapture(device, stream_handle(self._stream), home, self._resources)

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        if failure is None:
            self._check_thread()
        with self._block:
            self._close(has_failed=failure is not None)

    def close(self) -> None:
        """End the context before its block ends. Closing again does nothing."""
        self._check_thread()
        self._close(has_failed=False)

    def _check_thread(self) -> None:
        """A call that was under way would miss the graph's first run, and be part of the others."""
        if (scope := self._scope) and scope.capture and scope.thread != threading.get_ident():
            raise RuntimeError("only the thread that opened a graph's context can close it")

    def _close(self, has_failed: bool) -> None:
        with self._closing:
            scope, self._scope, self._is_new = self._scope, None, False
            if scope is None:
                return
            scope.is_open = False
            with self._loans, entered(scope.device):
                if scope.capture and has_failed:
                    scope.capture.abandon()
                elif scope.capture:
                    scope.capture.finish()
                    self._graph = scope.capture
                    self._run(scope.capture)
                if self._waits:
                    scope.device.synchronize(scope.handle)
            self._resources = None  # a graph holds on to them by itself
        if not has_failed:
            scope.device.raise_posted()

    def replay(self) -> None:
        """Run the graph again, on the same arrays. It waits if closing did."""
        if not self._is_graph:
            raise RuntimeError('only a context with backend="graph" can be replayed')
        if self._graph is None:
            raise RuntimeError(
                "this context has no graph: its block must have ended, with no error"
            )
        outer = _outer_scope("no graph can be replayed in another")
        self._device.raise_posted()
        with entered(self._device):
            self._follow(outer)
            self._run(self._graph)
            if self._waits:
                self._device.synchronize(stream_handle(self._home))
                self._device.raise_posted()

    def _run(self, graph: Capture) -> None:
        if scopes.logs:
            for note in graph.notes:
                note(graph_on=self._home)
        graph.run()
        for note_write in graph.writes:
            note_write()

    def _follow(self, outer: scopes.Scope | None) -> None:
        """Work that names no stream stays in order, through any contexts that name none."""
        if self._waits and (outer or LEGACY):  # our stream waits unasked only for the legacy one
            self._device.order(outer.handle if outer else 0, stream_handle(self._home))


def _outer_scope(refusal: str) -> scopes.Scope | None:
    if (outer := scopes.claiming(None)) and outer.capture:
        raise RuntimeError(f"{refusal}, since it would run out of turn")
    return outer
