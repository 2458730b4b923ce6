"""`Context` and `Resources`."""

import contextlib
import threading
import weakref
from typing import Any, Literal, Self

from cuda.core import Stream as CoreStream

from numba_addrspace.compiler import launches
from numba_addrspace.compiler.launches import Handler, Launch
from numba_addrspace.runtime import scopes
from numba_addrspace.runtime.calls import device_numbered
from numba_addrspace.runtime.captures import Capture, Deferral
from numba_addrspace.runtime.devices import Device, entered, stream_handle
from numba_addrspace.runtime.gpu import Gpu
from numba_addrspace.runtime.pools import Pool
from numba_addrspace.runtime.stream_capture import StreamCapture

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
                pool = Pool(gpu.ordinal)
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
        if (outer := scopes.claiming(None)) and outer.capture:
            raise RuntimeError("no context can open in a graph's, since it would run out of turn")
        device = device_numbered(None)
        if self._resources and isinstance(device, Gpu):
            device = self._resources._on(device)
        self._device = device
        with entered(device), contextlib.ExitStack() as loans:
            capture = self._begin(device, loans)
            self._loans = loans.pop_all()
        self._is_new, self._scope = False, scopes.Scope(device, self._home, capture)
        self._block.enter_context(scopes.entering(self._scope))
        self._block.enter_context(launches.routing(_route))
        return self

    def _begin(self, device: Device, loans: contextlib.ExitStack) -> Capture | None:
        """A stream of our own blocks, so that it stays in order with the default one."""
        if self._waits:
            self._home = self._stream = device.borrow_stream(blocking=True)
            give_back = weakref.finalize(self, device.return_stream, self._home)
            if not self._is_graph:
                loans.callback(give_back)
        if not self._is_graph:
            return None
        if not isinstance(device, Gpu):
            return Deferral(device)
        home = stream_handle(self._home)
        # The default stream cannot be captured, nor be used while a blocking one is.
        if self._waits or not home:
            self._stream = device.borrow_stream(blocking=False)
            loans.callback(device.return_stream, self._stream)
            loans.callback(setattr, self, "_stream", self._home)
        return StreamCapture(device, stream_handle(self._stream), home, self._resources)

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        with self._block:
            self._close(has_failed=failure is not None)

    def close(self) -> None:
        """End the context before its block ends. Closing again does nothing."""
        self._close(has_failed=False)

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
                if self._waits:
                    scope.device.synchronize(scope.handle)
            self._resources = None  # a graph holds on to them by itself

    def replay(self) -> None:
        """Run the graph again, on the same arrays. It waits if closing did."""
        if self._graph is None:
            if not self._is_graph:
                raise RuntimeError('only a context with backend="graph" can be replayed')
            state = (
                "is not closed yet" if self._is_new or self._scope else "has no graph: it failed"
            )
            raise RuntimeError(f"cannot replay a context that {state}")
        if (outer := scopes.claiming(None)) and outer.capture:
            raise RuntimeError(
                "no graph can be replayed in another, since it would run out of turn"
            )
        with entered(self._device):
            self._graph.run()
            if self._waits:
                self._device.synchronize(stream_handle(self._home))


def _route(launch: Launch, proceed: Handler) -> None:
    """Between a kernel's brackets, the stream 0 is how numba-cuda says that none is given."""
    given = launch.stream and launch.stream.__cuda_stream__()[1]
    if not (scope := scopes.claiming(stream_handle(given) if given else None)):
        return proceed(launch)
    launch = launch._replace(stream=CoreStream.from_handle(scope.queued_on))
    return scope.capture.add_launch(launch, proceed) if scope.capture else proceed(launch)
