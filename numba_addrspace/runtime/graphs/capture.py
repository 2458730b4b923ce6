"""The work of a context with `backend="graph"`, which is gathered first and then run as a whole."""

import abc
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from numba_addrspace.compiler.dispatch.launches import KernelLaunch, is_emulating
from numba_addrspace.runtime.abi.parameters import leaves
from numba_addrspace.runtime.abi.tensor_maps import unhinted
from numba_addrspace.runtime.arrays import HOST, adapter_of, is_array
from numba_addrspace.runtime.arrays.numpy import is_managed
from numba_addrspace.runtime.backend.devices import Device, Step
from numba_addrspace.runtime.graphs.dependencies import Footprint

# Calls that share scratch run one after another, so only what is worth saving is shared.
SHARED_FROM = 1 << 20
DEBUG_WAITS = "a kernel with debug=True waits to see whether it has raised"

Handler = Callable[[KernelLaunch], None]


class Capture(abc.ABC):
    """It keeps all its arrays and its scratch, since a replay goes to the same addresses."""

    handle: int  # of the stream that takes its work
    side: int  # of a stream that is not captured, and that the first run waits for

    def __init__(self, device: Device) -> None:
        self.device, self.kept = device, list[Any]()
        self.notes: list[Callable[..., None]] = []  # each logs one launch
        self.writes: list[Callable[[], None]] = []  # each tells a library that a run has written
        self.scratch: dict[int, int] = {}  # the size at each address
        self._idle: list[int] = []

    def allocate(self, nbytes: int, stream: int) -> int:
        """Return scratch memory for one call."""
        fitting = [pointer for pointer in self._idle if self.scratch[pointer] >= nbytes]
        if nbytes >= SHARED_FROM and fitting:
            self._idle.remove(pointer := min(fitting, key=self.scratch.__getitem__))
        else:
            self.scratch[pointer := self.device.allocate(nbytes, self.side)] = nbytes
        return pointer

    def free(self, pointer: int, stream: int) -> None:
        """Let later calls have it."""
        if self.scratch[pointer] >= SHARED_FROM:
            self._idle.append(pointer)

    def add_launch(self, launch: KernelLaunch, proceed: Handler) -> None:
        """Take a launch of numba-cuda's."""
        for name, value in _values(launch):
            if is_array(value) and (adapter := adapter_of(name, value)) is not HOST:
                self.follow(adapter.producer(name, value, self.side), adapter.holds_up_producer)
        self.kept.append(launch.args)
        self._add_launch(launch, proceed)

    @abc.abstractmethod
    def _add_launch(self, launch: KernelLaunch, proceed: Handler) -> None: ...

    @abc.abstractmethod
    def add_call(self, steps: Sequence[Step], footprint: Footprint | None) -> None:
        """Take a call of ours. With no footprint, it may touch anything."""

    @abc.abstractmethod
    def follow(self, producer: int | None, holds_it_up: bool) -> None:
        """Make the first run wait for this stream, and perhaps that stream for the run."""

    @abc.abstractmethod
    def finish(self) -> None:
        """Stop taking work."""

    @abc.abstractmethod
    def abandon(self) -> None:
        """Stop taking work, and run none of it."""

    @abc.abstractmethod
    def run(self) -> None:
        """Queue it all."""


def cannot_wait(reason: str) -> RuntimeError:
    """Return the error for what a graph cannot hold."""
    return RuntimeError(
        f"a graph cannot hold work that waits for the GPU, and {reason}. Use device arrays, and "
        'call a plan where its function waits, or use backend="stream"'
    )


def why_it_waits(launch: KernelLaunch) -> str | None:
    """Return why the host has to wait for a launch of numba-cuda's, if it has to."""
    for name, value in _values(launch):
        if isinstance(value, np.ndarray | np.void) and not is_managed(value):
            return f"`{name}` is NumPy's, and has to be copied"
    return DEBUG_WAITS if launch.kernel.debug else None


def _values(launch: KernelLaunch) -> Iterator[tuple[str, Any]]:
    for name, value in leaves("arguments", tuple(launch.args)):
        yield name, unhinted(value)


class Deferral(Capture):
    """The emulator's: a list of things to do."""

    handle = side = 0

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._work: list[Callable[[], None]] = []

    def _add_launch(self, launch: KernelLaunch, proceed: Handler) -> None:
        self._work.append(functools.partial(proceed, launch))

    def add_call(self, steps: Sequence[Step], footprint: Footprint | None) -> None:
        self._work += (functools.partial(getattr(self.device, m), *args) for m, args in steps)

    def follow(self, producer: int | None, holds_it_up: bool) -> None:
        """Everything is in order."""

    def finish(self) -> None:
        """The list is all that there is."""

    def abandon(self) -> None:
        self._work.clear()

    def run(self) -> None:
        if not is_emulating():
            raise RuntimeError("a graph that was made inside `nas.emulate()` runs only there")
        for work in self._work:
            work()
