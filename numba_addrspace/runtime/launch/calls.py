"""One call of a plan. All that varies between calls is here, so a plan itself never changes."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.dispatch.streams import LEGACY
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.parameters import Parameter, words_of_array, words_of_map
from numba_addrspace.runtime.abi.tensor_maps import check_mappable
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays import HOST, adapter_of
from numba_addrspace.runtime.arrays.interface import ArrayAdapter, Description, PooledAdapter
from numba_addrspace.runtime.backend import device_numbered
from numba_addrspace.runtime.backend.devices import Block, Step, name_of, stream_handle
from numba_addrspace.runtime.backend.readback import Readback
from numba_addrspace.runtime.backend.readback_slots import MOST_WORDS
from numba_addrspace.runtime.backend.workspaces import WORKSPACE_BYTES, Workspace
from numba_addrspace.runtime.graphs.capture import cannot_wait
from numba_addrspace.runtime.graphs.dependencies import Footprint
from numba_addrspace.runtime.launch import scopes
from numba_addrspace.runtime.launch.passed_scalars import ScalarPlace, words_of_scalar
from numba_addrspace.runtime.launch.staging import Staging

_UINT64 = np.dtype(np.uint64)


class _OutputRequest(enum.Enum):
    READ_BACK = enum.auto()


READ_BACK = _OutputRequest.READ_BACK  # in place of an output, it asks for a `Readback`


class Operand(NamedTuple):
    """An array on the device that a call was given."""

    name: str
    array: Any
    adapter: ArrayAdapter
    view: View
    is_written: bool


class Made(NamedTuple):
    """An output, or scratch memory."""

    array: Any  # or None for scratch, which is dropped when the call ends
    view: View


class Call:
    """Takes in arrays, checks them, and queues work on one stream of their device.

    The first array that is not NumPy's leads: it decides the device, the stream unless one is
    given, and the library of the results. A context decides the first two in its place. A plan
    first `reads`, then `writes`, and only then queues work, so a refusal leaves every array as it
    was. What the call has taken, made and queued stays on record, for a binder to be written from.
    """

    def __init__(self, stream: Any, /, **arrays: Any) -> None:
        self.named = handle = None if stream is None else stream_handle(stream)
        self.scope = scope = scopes.claiming(handle)
        self._capture = scope and scope.capture
        if scope:
            stream, handle = scope.stream, scope.handle
        self.given_stream, self._is_implicit = stream, handle is None
        self._consumer = self._capture.side if self._capture else handle  # the stream, for DLPack
        self._described: dict[str, tuple[ArrayAdapter, Description]] = {}
        self._adapter: ArrayAdapter = HOST
        self.lead, ordinal, producer = None, None, None
        given = (name for name, x in arrays.items() if x is not None and x is not READ_BACK)
        on_device = (name for name in given if self._describe(name, arrays[name])[0] is not HOST)
        if name := self._lead_among(on_device):
            self.lead = arrays[name]
            self._adapter, (_, ordinal, producer, _, _) = self._described[name]
        self.device = scope.device if scope else device_numbered(ordinal)
        self.stream: int = (producer or 0) if handle is None else handle
        self._queued_on = scope.queued_on if scope else self.stream
        if self._consumer is None:
            self._consumer = self.stream
        self._begin()

    def _begin(self) -> None:
        self.operands: list[Operand] = []
        self.made: list[Made] = []
        self.readbacks: list[Any] = []
        self.passed: dict[ScalarPlace, Any] = {}
        self.stamps: list[tuple[Workspace, int] | None] = []  # None where it took scratch memory
        self.steps: list[Step] = []
        self.kept: list[Any] = []  # until the work is done
        self.in_order_with: set[int] = set()  # the producers that CUDA itself keeps so
        self.staging: Staging | None = None
        self._views: list[tuple[str, View, bool]] = []  # and whether each is an input
        self._scratch: list[Any] = []
        self._allocators: list[Any] = []  # which own the streams that scratch memory is freed on
        self._producers: dict[int, bool] = {}  # and whether each has to wait for this call
        self._is_opaque = self.has_entered = False
        self.is_typical = True  # or else it made do in a way that no binder should repeat

    def _lead_among(self, names: Iterator[str]) -> str | None:
        return next(names, None)

    def __enter__(self) -> Self:
        self.device.raise_posted()
        if (watching := launches.current().calls) is not None:
            watching.append(self)
        self.has_entered = self.device.enter()
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        writes = [
            functools.partial(each.adapter.note_write, each.array)
            for each in self.operands
            if each.is_written and each.adapter.note_write and self.steps and not failure
        ]
        try:
            if self._capture and self.steps and not failure:
                self._capture.kept += *self.kept, *(each.array for each in self.made)
                self._capture.writes += writes
                self._capture.add_call(self.steps, self._footprint())
            elif self.steps and not self._capture:
                for note_write in writes:
                    note_write()
                if self.kept:
                    self.device.hold(self.kept, self.stream)
            self._release_producers()
            if self.staging and self.staging.outputs and not failure:
                self.staging.download()
                self.device.raise_posted()  # before anyone relies on those results
        finally:
            self._scratch.clear()
            if self.has_entered:
                self.device.leave()

    def _release_producers(self) -> None:
        for producer, waits in self._producers.items():
            if waits:
                self._queue("order", self.stream, producer)

    def _footprint(self) -> Footprint | None:
        reads = [view for _, view, is_input in self._views if is_input]
        writes = [view for _, view, is_input in self._views if not is_input]
        writes += (each.view for each in self.made if each.array is None)
        return None if self._is_opaque else Footprint.of(reads, writes)

    def perform(self, work: Callable[[Call], None]) -> None:
        """Have `work` take in the arrays and queue the steps. A `SymbolicCall` may run it again."""
        self.work = work
        work(self)

    def can_wait(self) -> bool:
        """Tell whether the host may wait for this call's stream, which a capture forbids."""
        return not (self._capture or self.device.is_capturing(self.stream))

    def look_at(self, name: str, array: Any) -> tuple[View, bool]:
        """Return the layout of the argument `name` and whether it is writable, and take nothing."""
        adapter, (view, _, _, is_writable, _) = self._describe(name, array)
        return HOST.layout(name, array) if adapter is HOST else (view, is_writable)

    def waits_for(self, name: str, array: Any, must_align: bool, writes: bool = False) -> View:
        """Take in an array of any dtype on the device, so that it is ready for what comes next."""
        dtype = self.look_at(name, array)[0].dtype
        return self._take(name, array, dtype, writes=writes, must_align=must_align)

    def captures(self, name: str, array: Any) -> View:
        """Take in an array that an operator captures, and may read or write anywhere."""
        self._is_opaque = True
        self._views.append((name, view := self.waits_for(name, array, must_align=True), False))
        return view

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
        in_part: bool = False,
        most: int | None = None,
    ) -> View:
        """Take in the output `name`, or make one of this shape if it is None.

        With `in_place`, it may be the very same elements as an input. One that holds counts or
        indices says what they come to at `most`. `READ_BACK` makes it a `Readback`.
        One that is written only `in_part` must not bring the pool's old bytes to the host.
        """
        if array is READ_BACK:
            return self._reads_back(name, dtype, shape)
        if array is not None:
            return self.changes(name, array, dtype, in_place=in_place)
        self._check_adoptable(name, dtype, most)
        array, pointer = self._allocate(self._adapter, self._adapter.allocator(self, shape, dtype))
        view = View(pointer, shape, None, dtype)
        if self._adapter is HOST:
            view = self.scratch(dtype, shape, zeroed=in_part)
            self._staging(name).outputs.append((array, view))
        self.made.append(Made(array, view))
        self._views.append((name, view, False))
        return view

    def _reads_back(self, name: str, dtype: np.dtype, shape: Shape) -> View:
        view = View(0, shape, None, dtype)
        if dtype != np.int64 or view.size > MOST_WORDS:
            problem = f"`{name}` has {view.size} elements of {dtype}"
            raise ValueError(f"{problem}, and at most {MOST_WORDS} of int64 can be read back")
        self._check_can_wait(name)
        readback, view.pointer = self._new_readback(view.size)
        self.readbacks.append(readback)
        return view

    def _new_readback(self, size: int) -> tuple[Any, int]:
        readback = Readback(self.device.readback_slots(), self.device, self.stream, size)
        return readback, readback.pointer

    def _check_adoptable(self, name: str, dtype: np.dtype, most: int | None) -> None:
        """A narrowed result is a copy, so it must fit, and be made after the work has run."""
        fits = most is not None and most <= np.iinfo(np.int32).max
        if self._adapter.narrows(self, dtype) and not (fits and self.can_wait()):
            raise TypeError(
                f"`{name}` would have the dtype {dtype}, which the input's library cuts to 32 bits"
                ': turn on x64, with `jax.config.update("jax_enable_x64", True)`, or pass an `out` '
                "from another library"
            )
        is_fixed = (each.is_written or each.adapter.is_immutable for each in self.operands)
        if self._capture and self._adapter.is_immutable and not all(is_fixed):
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

    def results(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """After the call, return its arrays, with an output that it made in place of each None.

        Likewise, a `Readback` takes the place of each `READ_BACK`.
        """
        made = (each.array for each in self.made if each.array is not None)
        readbacks = iter(self.readbacks)

        def result(array: Any) -> Any:
            if array is None:
                return self._adapter.adopt(self, next(made))
            return next(readbacks) if array is READ_BACK else array

        return tuple(map(result, arrays))

    def scratch(self, dtype: np.dtype, shape: Shape, *, zeroed: bool = False) -> View:
        """Return memory that lasts until the work of this call is done.

        It is from the lead's library if that has a pool. CuPy's would hand a graph's memory to
        another array, so during any capture it is ours, as it is for a context's own resources.
        """
        view = View(0, shape, None, dtype)
        if not view.size:
            return view
        adapter = self._adapter if isinstance(self._adapter, PooledAdapter) else None
        if adapter and not self.device.resources and self.can_wait():
            allocate = adapter.allocator(self, (view.nbytes,), np.dtype(np.uint8))
        else:
            pool = self._capture or self.device
            adapter, allocate = None, functools.partial(Block, pool, view.nbytes, self.stream)
        memory, view.pointer = self._allocate(adapter, allocate)
        self._scratch.append(memory)
        self._allocators.append(allocate)
        self.made.append(Made(None, view))
        if zeroed:
            self.set(view, b"\0")
        return view

    def stamped(self, words: int) -> tuple[View, int]:
        """Return uint64 memory for the one launch that follows, and a stamp below 2**28.

        Its kernel writes `stamp << 36 | status << 32 | payload`, with a status that is not 0. No
        word is such a one to begin with, though it may be an earlier launch's, with another stamp.
        """
        fits = words and words <= WORKSPACE_BYTES // _UINT64.itemsize
        if fits and not self.device.resources and self.can_wait():
            self.stamps.append(taken := self._take_stamp())
            if taken:
                return View(taken[0].pointer, (words,), None, _UINT64), taken[1]
        return self.scratch(_UINT64, (words,), zeroed=True), 0

    def _take_stamp(self) -> tuple[Workspace, int] | None:
        if not (workspace := self.device.workspace(self.stream)):
            return None
        memset = workspace.pointer, b"\0", WORKSPACE_BYTES, self.stream  # no binder repeats it
        if not (taken := workspace.take_stamp(functools.partial(self.device.set, *memset))):
            self.is_typical = False
            return None
        stamp, kept = taken
        self._scratch.append(kept)
        return workspace, stamp

    def passes(self, value: Any, dtype: np.dtype, place: ScalarPlace | None) -> Sequence[Any]:
        """Return the words of a scalar of its own dtype, for `launch`.

        A binder reads it from `place`, and takes any other of its class, so nothing but the words
        may depend on its value. For an item of a tuple among the arguments, that is `(id(tuple),
        index)`. For what an operator or a helper of one captures, it is `(id(operator),
        id(function), name, *indices into tuples)`. With None, the scalar is a constant.
        """
        if place is not None:
            self.passed[place] = value
        return words_of_scalar(value, dtype)

    def _allocate(
        self, adapter: ArrayAdapter | None, allocate: functools.partial[Any]
    ) -> tuple[Any, int]:
        """Return new memory and its address. With no adapter, it is a `Block`."""
        memory = allocate()
        where = adapter_of("out", memory).describe("out", memory, None)[0] if adapter else memory
        return memory, where.pointer

    def launch(
        self,
        kernel: Kernel,
        blocks: int,
        *arguments: Any,
        threads: int | None = None,
        shared_bytes: int = 0,
    ) -> None:
        """Queue an algorithm's kernel, perhaps with fewer `threads` than it was made for.

        The arguments are views and words, in tuples and lists to any depth. A view for a tensor
        map must be one that `is_mappable`.
        """
        self._is_opaque |= bool(kernel.not_portable)
        shape = blocks, 1, 1, kernel.threads if threads is None else threads, 1, 1
        _flatten(arguments, kernel.layout.maps, words := list[Any]())
        self._launch(kernel, shape, words, shared_bytes)

    def _launch(self, kernel: Kernel, shape: Shape, words: list[Any], shared_bytes: int) -> None:
        self._queue("launch", kernel, shape, shared_bytes, self._queued_on, words)

    def set(self, dst: View, pattern: bytes) -> None:
        """Queue a memset of a contiguous array, with a pattern of 1, 2 or 4 bytes."""
        count = dst.nbytes // len(pattern)
        self._queue("set", dst.pointer, pattern, count, self._queued_on)

    def copy(self, dst: View, src: View) -> None:
        """Queue a memcpy between contiguous arrays."""
        self._queue("copy", dst.pointer, src.pointer, dst.nbytes, self._queued_on)

    def _queue(self, method: str, *arguments: Any) -> None:
        for readback in self.readbacks:
            readback.is_queued = True
        if not self._capture:  # which takes them all at the end
            getattr(self.device, method)(*arguments)
        self.steps.append((method, arguments))

    def _adapter_of(self, name: str, array: Any) -> ArrayAdapter:
        return adapter_of(name, array)

    def _describe(self, name: str, array: Any) -> tuple[ArrayAdapter, Description]:
        if not (known := self._described.get(name)):
            adapter = self._adapter_of(name, array)
            known = self._described[name] = adapter, adapter.describe(name, array, self._consumer)
        return known

    def _take(
        self, name: str, array: Any, dtype: np.dtype, *, writes: bool, must_align: bool = True
    ) -> View:
        adapter, (view, ordinal, producer, is_writable, kept) = self._describe(name, array)
        if view.dtype != dtype:
            raise TypeError(f"`{name}` must have the dtype {dtype}, and has {view.dtype}")
        if writes and not is_writable:
            raise ValueError(f"`{name}` is read-only")
        if adapter is HOST:
            return self._upload(name, array, writes)

        if ordinal != self.device.ordinal and ordinal is not None:
            here, there = name_of(self.device.ordinal), name_of(ordinal)
            remedy = f": {launches.remedy_for_gpu_array(array)}" if launches.is_emulating() else ""
            raise ValueError(f"`{name}` is on {there}, and this call runs on {here}{remedy}")
        is_plain = view.strides == (dtype.itemsize,) and not view.pointer % dtype.itemsize
        if must_align and not is_plain and not view.is_aligned():
            raise ValueError(f"the elements of `{name}` are not aligned to {dtype.alignment} bytes")
        self.operands.append(Operand(name, array, adapter, view, writes))
        if self._capture:
            self._capture.follow(producer, adapter.holds_up_producer)
            self.kept.append(array)
        elif self._is_implicit:  # nobody knows of our stream, so nobody could wait for it
            self._follow(producer or 0, holds_it_up=True)
        elif producer is not None and self._follow(producer, adapter.holds_up_producer):
            self.kept.append(array)
        if kept is not None:
            self.kept.append(kept)
        return view

    def _follow(self, producer: int, holds_it_up: bool) -> bool:
        """Wait for a stream. Return whether its later work may still overtake ours."""
        if producer == self.stream:
            return False
        # An event on the legacy stream would hold up each blocking stream for all the others.
        if not holds_it_up and self.device.are_in_order(producer, self.stream):
            self.in_order_with.add(producer)
            if producer == LEGACY:
                return False
        if producer not in self._producers:
            self._queue("order", producer, self.stream)
        self._producers[producer] = self._producers.get(producer) or holds_it_up
        return not (holds_it_up or producer in self.in_order_with)

    def _check_can_wait(self, name: str) -> None:
        if not self.can_wait():
            raise cannot_wait(f"`{name}` is a NumPy array, or a count that a function reads")

    def _staging(self, name: str) -> Staging:
        self._check_can_wait(name)
        self.staging = self.staging or Staging(self.device, self.stream)
        return self.staging

    def _upload(self, name: str, array: np.ndarray, writes: bool) -> View:
        """An output goes up too, since a call may write only some of it."""
        staging = self._staging(name)
        if writes and any(np.shares_memory(array, other) for other, _ in staging.outputs):
            raise ValueError(f"`{name}` overlaps another output: they must be apart")
        view = staging.packed(array, self.scratch)
        if writes:
            staging.outputs.append((array, view))
        return view


def _flatten(arguments: Sequence[Any], maps: Mapping[int, Parameter], words: list[Any]) -> None:
    for each in arguments:
        if isinstance(each, tuple | list):
            _flatten(each, maps, words)
        elif type(each) is not View:
            words.append(each)
        elif parameter := maps.get(len(words)):
            check_mappable(parameter.name, each)
            words += words_of_map(each)
        else:
            words += words_of_array(each)


def survey(stream: Any, **arrays: Any) -> tuple[tuple[int, int], Sequence[View]]:
    """Return the compute capability that a call with these arrays needs, and their layouts."""
    call = Call(stream, **arrays)
    return call.device.cc, [call._describe(*each)[1][0] for each in arrays.items()]
