"""One call of a plan. All that varies between calls is here, so a plan itself never changes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays import HOST, adapter_of
from numba_addrspace.runtime.arrays.interface import ArrayAdapter, Description
from numba_addrspace.runtime.arrays.numpy import is_managed
from numba_addrspace.runtime.backend import device_numbered
from numba_addrspace.runtime.backend.devices import EMULATED, Step, name_of, stream_handle
from numba_addrspace.runtime.backend.driver_calls import is_capturing
from numba_addrspace.runtime.graphs.capture import cannot_wait
from numba_addrspace.runtime.graphs.dependencies import Footprint
from numba_addrspace.runtime.launch import scopes
from numba_addrspace.runtime.launch.replays import Duties, Outputs, Replay


class Call:
    """Takes in arrays, checks them, and queues work on one stream of their device.

    The first array that is not NumPy's leads: it decides the device, the stream unless one is
    given, and the library of the results. A context decides the first two in its place. A plan
    first `reads`, then `writes`, and only then queues work, so a refusal leaves every array as it
    was.
    """

    __slots__ = (
        "_adapter",
        "_allocators",
        "_capture",
        "_consumer",
        "_described",
        "_downloads",
        "_exposed",
        "_has_entered",
        "_has_uploaded",
        "_is_opaque",
        "_kept",
        "_made",
        "_producers",
        "_queued_on",
        "_reads_mutable",
        "_scratch",
        "_steps",
        "_views",
        "_written",
        "device",
        "given_stream",
        "lead",
        "stream",
    )

    def __init__(self, stream: Any, /, **arrays: Any) -> None:
        handle = None if stream is None else stream_handle(stream)
        self._capture = None
        if scope := scopes.claiming(handle):
            stream, handle, self._capture = scope.stream, scope.handle, scope.capture
        self.given_stream = stream
        self._consumer = self._capture.side if self._capture else handle  # the stream, for DLPack
        self._described: dict[str, tuple[ArrayAdapter, Description]] = {}
        for name, array in arrays.items():
            if array is not None and (adapter := adapter_of(name, array)) is not HOST:
                _, ordinal, producer, _, _ = description = adapter.describe(
                    name, array, self._consumer
                )
                self._described[name] = adapter, description
                break
        else:
            adapter, array, ordinal, producer = HOST, None, None, None
        self._adapter: ArrayAdapter = adapter
        self.lead, self.device = array, scope.device if scope else device_numbered(ordinal)
        if handle is None:
            handle = producer or 0
        self.stream = handle
        self._queued_on = scope.queued_on if scope else self.stream
        if self._consumer is None:
            self._consumer = self.stream
        self._views: list[tuple[str, View, bool]] = []  # and whether each is an input
        self._scratch: list[View] = []
        self._downloads: list[tuple[np.ndarray, View]] = []
        self._producers: dict[int, bool] = {}  # and whether each has to wait for this call
        self._kept: list[Any] = []
        self._exposed: list[str] = []  # the arrays that a pool could reuse before we are done
        self._written: dict[str, Callable[[], None]] = {}  # each tells an array's library
        self._allocators: list[Callable[[], Any]] = []
        self._made: list[Any] = []
        self._steps: list[Step] = []
        self._has_uploaded = self._is_opaque = self._reads_mutable = False

    def __enter__(self) -> Call:
        self._has_entered = self.device.enter()
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        try:
            if self._downloads and not failure:
                self._download()
            if self._capture and self._steps and not failure:
                self._capture.kept += *self._kept, *self._made
                self._capture.writes += self._written.values()
                self._capture.add_call(self._steps, self._footprint())
            elif self._steps and not self._capture:
                for note_write in () if failure else self._written.values():
                    note_write()
                if self._kept:
                    self.device.hold(self._kept, self.stream)
            for producer, waits in self._producers.items():
                if waits:
                    self._queue("order", self.stream, producer)
        finally:
            for view in self._scratch:
                if self._capture:
                    self._capture.free(view.pointer)
                else:
                    self.device.free(view.pointer, self.stream)
            if self._has_entered:
                self.device.leave()

    def _footprint(self) -> Footprint | None:
        reads = [view for _, view, is_input in self._views if is_input]
        writes = [view for _, view, is_input in self._views if not is_input]
        return None if self._is_opaque else Footprint.of(reads, writes + self._scratch)

    def can_wait(self) -> bool:
        """Tell whether the host may wait for this call's stream, which a capture forbids."""
        return not (
            self._capture or (self.device.ordinal != EMULATED and is_capturing(self.stream))
        )

    def look_at(self, name: str, array: Any) -> tuple[View, bool]:
        """Return the layout of the argument `name` and whether it is writable, and take nothing."""
        adapter, (view, _, _, is_writable, _) = self._describe(name, array)
        if adapter is HOST:
            view = View(0, view.shape, array.strides, view.dtype)
        return view, is_writable

    def waits_for(self, name: str, array: Any, must_align: bool, writes: bool = False) -> View:
        """Take in an array of any dtype on the device, so that it is ready for what comes next."""
        dtype = self.look_at(name, array)[0].dtype
        return self._take(name, array, dtype, writes=writes, must_align=must_align)

    def passes(self, name: str, array: Any, is_written: bool, must_align: bool) -> View:
        """Take in an argument of a user's kernel, which may overlap others, and reach anywhere."""
        self._is_opaque = True
        if not isinstance(array, np.ndarray):
            return self.waits_for(name, array, must_align, is_written)
        if array.flags.c_contiguous or not array.flags.f_contiguous:
            return self._upload(name, array, is_written)
        return self._upload(name, array.T, is_written).with_axes(range(array.ndim)[::-1])

    def reads(self, name: str, array: Any, dtype: np.dtype) -> View:
        """Take in the argument `name`."""
        view = self._take(name, array, dtype, writes=False)
        self._views.append((name, view, True))
        return view

    def writes(
        self,
        name: str,
        array: Any,
        dtype: np.dtype,
        shape: Shape,
        *,
        in_place: bool = False,
        most: int | None = None,
    ) -> View:
        """Take in the output `name`, or make one of this shape if it is None.

        With `in_place`, it may be the very same elements as an input. One that holds counts or
        indices says what they come to at `most`.
        """
        if array is None:
            self._check_adoptable(name, dtype, most)
            self._allocators.append(allocate := self._adapter.allocator(self, shape, dtype))
            array = allocate()
            view, *_ = adapter_of(name, array).describe(name, array, self.stream)
            if self._adapter is HOST:
                view = self.scratch(dtype, shape)
                self._downloads.append((array, view))
            self._made.append(array)
            self._views.append((name, view, False))
            return view
        return self.changes(name, array, dtype, in_place=in_place)

    def _check_adoptable(self, name: str, dtype: np.dtype, most: int | None) -> None:
        """A narrowed result is a copy, so it must fit, and be made after the work has run."""
        fits = most is not None and most <= np.iinfo(np.int32).max
        if self._adapter.narrows(self, dtype) and not (fits and self.can_wait()):
            raise TypeError(
                f"`{name}` would have the dtype {dtype}, which the input's library cuts to 32 bits"
                ': turn on x64, with `jax.config.update("jax_enable_x64", True)`, or pass an `out` '
                "from another library"
            )
        if self._capture and self._adapter.is_immutable and self._reads_mutable:
            raise TypeError(
                f"`{name}` would be immutable, and a replay on new inputs would have to change it: "
                "pass an `out` from another library"
            )

    def changes(self, name: str, array: Any, dtype: np.dtype, *, in_place: bool = False) -> View:
        """Take in an output that has to be given."""
        view = self._take(name, array, dtype, writes=True)
        if view.size > 1 and view.strides != (dtype.itemsize,) and view.may_overlap_itself():
            raise ValueError(f"`{name}` may overlap itself: its strides are {view.strides}")
        for other_name, other, is_input in self._views:
            if view.overlaps(other) and not (in_place and is_input and view.is_same(other)):
                remedy = "be the very same elements, or " * (in_place and is_input)
                raise ValueError(f"`{name}` overlaps `{other_name}`: they must {remedy}be apart")
        self._views.append((name, view, False))
        return view

    def results(self, arrays: Sequence[Any]) -> list[Any]:
        """After the call, return its arrays, with an output that it made in place of each None."""
        made = iter(self._made)
        return [self._adapter.adopt(self, next(made)) if a is None else a for a in arrays]

    def replay(self, names: Sequence[str]) -> Replay | Outputs | None:
        """Once all is queued, return a short cut for calls like it, unless it copied an array."""
        if self._has_uploaded:
            return None
        if self._allocators:
            return Outputs(self.device, self._allocators)
        exposed, written = (list(map(names.index, some)) for some in (self._exposed, self._written))
        duties = Duties(exposed, written, self._adapter.note_write) if exposed or written else None
        return Replay(self.device, self.stream, self._scratch, self._steps, duties)

    def scratch(self, dtype: np.dtype, shape: Shape, *, zeroed: bool = False) -> View:
        """Return memory that lasts until the work of this call is done."""
        view = View(0, shape, None, dtype)
        if view.size:
            if self._capture:
                view.pointer = self._capture.allocate(view.nbytes)
            else:
                view.pointer = self.device.allocate(view.nbytes, self.stream)
            self._scratch.append(view)
            if zeroed:
                self.set(view, b"\0")
        return view

    def launch(self, kernel: Kernel, blocks: int, *arguments: Any, shared_bytes: int = 0) -> None:
        """Queue an algorithm's kernel."""
        if kernel.not_portable:
            self._is_opaque = True
        self.launch_in(kernel, (blocks, 1, 1, kernel.threads, 1, 1), arguments, shared_bytes)

    def launch_in(
        self, kernel: Kernel, shape: Shape, arguments: Sequence[Any], shared_bytes: int
    ) -> None:
        """Queue a kernel. `shape` is its grid and then its block."""
        words: list[Any] = []
        for x in arguments:
            if type(x) is View:
                words += (x.size, x.dtype.itemsize, x.pointer, *x.shape, *x.strides)
            else:
                words.append(x)
        self._queue("launch", kernel, shape, shared_bytes, self._queued_on, words)

    def set(self, dst: View, pattern: bytes) -> None:
        """Queue a memset of a contiguous array, with a pattern of 1, 2 or 4 bytes."""
        self._queue("set", dst.pointer, pattern, dst.nbytes // len(pattern), self._queued_on)

    def copy(self, dst: View, src: View) -> None:
        """Queue a memcpy between contiguous arrays."""
        self._queue("copy", dst.pointer, src.pointer, dst.nbytes, self._queued_on)

    def _queue(self, method: str, *arguments: Any) -> None:
        if not self._capture:  # which takes them all at the end
            getattr(self.device, method)(*arguments)
        self._steps.append((method, arguments))

    def _describe(self, name: str, array: Any) -> tuple[ArrayAdapter, Description]:
        if not (known := self._described.get(name)):
            adapter = adapter_of(name, array)
            known = self._described[name] = adapter, adapter.describe(name, array, self._consumer)
        return known

    def _take(
        self, name: str, array: Any, dtype: np.dtype, *, writes: bool, must_align: bool = True
    ) -> View:
        if known := self._described.get(name):
            adapter, description = known
        else:
            description = (adapter := adapter_of(name, array)).describe(name, array, self._consumer)
        view, ordinal, producer, is_writable, kept = description
        if view.dtype != dtype:
            raise TypeError(f"`{name}` must have the dtype {dtype}, and has {view.dtype}")
        if writes and not is_writable:
            raise ValueError(f"`{name}` is read-only")
        if adapter is HOST:
            if writes and any(np.shares_memory(array, other) for other, _ in self._downloads):
                raise ValueError(f"`{name}` overlaps another output: they must be apart")
            return self._upload(name, array, writes)

        if ordinal != self.device.ordinal and ordinal is not None:
            here, there = name_of(self.device.ordinal), name_of(ordinal)
            raise ValueError(f"`{name}` is on {there}, and this call runs on {here}")
        is_plain = view.strides == (dtype.itemsize,) and not view.pointer % dtype.itemsize
        if must_align and not is_plain and not view.is_aligned():
            raise ValueError(f"the elements of `{name}` are not aligned to {dtype.alignment} bytes")
        if writes and adapter.note_write:
            self._written[name] = functools.partial(adapter.note_write, array)
        if self._capture:
            self._capture.follow(producer, adapter.holds_up_producer)
            self._kept.append(array)
            self._reads_mutable |= not (writes or adapter.is_immutable)
        elif producer != self.stream and producer is not None:
            self._follow(name, array, producer, adapter)
        if kept is not None:
            self._kept.append(kept)
        return view

    def _follow(self, name: str, array: Any, producer: int, adapter: ArrayAdapter) -> None:
        if producer not in self._producers:
            self._queue("order", producer, self.stream)
        self._producers[producer] = self._producers.get(producer) or adapter.holds_up_producer
        if not (adapter.holds_up_producer or self.device.are_in_order(producer, self.stream)):
            self._kept.append(array)
            self._exposed.append(name)

    def _upload(self, name: str, array: np.ndarray, writes: bool) -> View:
        """An output goes up too, since a call may write only some of it."""
        if self._capture:
            raise cannot_wait(f"`{name}` is a NumPy array, or a count that a function reads")
        wait_if_managed(array)
        self._has_uploaded = True
        view = self.scratch(array.dtype, array.shape)
        if view.size:
            self.device.upload(view.pointer, np.ascontiguousarray(array), self.stream)
        if writes:
            self._downloads.append((array, view))
        return view

    def _download(self) -> None:
        for array, view in self._downloads:
            if view.size:
                packed = array if array.flags.c_contiguous else np.empty(view.shape, view.dtype)
                self.device.download(packed, view.pointer, self.stream)
                if packed is not array:
                    array[...] = packed


def wait_if_managed(array: np.ndarray) -> None:
    """A managed array has a stream, which may be writing to it."""
    if is_managed(array) and (producer := getattr(array, "stream", None)):
        producer.synchronize()


def survey(stream: Any, **arrays: Any) -> tuple[tuple[int, int], Sequence[View]]:
    """Return the compute capability that a call with these arrays needs, and their layouts."""
    call = Call(stream, **arrays)
    return call.device.cc, [call._describe(*each)[1][0] for each in arrays.items()]
