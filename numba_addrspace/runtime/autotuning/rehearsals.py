"""Timing a launch without its taking effect. The kernel writes to copies, which are then dropped.

So the arguments are as they were even if a trial is interrupted, and no log or library sees one.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from cuda.bindings import driver

from numba_addrspace.runtime.abi.jit_kernels import JitKernel
from numba_addrspace.runtime.abi.parameters import positions_of
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.arrays import adapter_of
from numba_addrspace.runtime.backend.devices import Block, Device
from numba_addrspace.runtime.backend.driver_calls import checked
from numba_addrspace.runtime.launch.kernel_calls import KernelCall

_ALIGNMENT = 256  # of any allocation, so that a copy can have that of its original
_BALLAST_BYTES = 64 << 20  # to set so many takes a GPU longer than the host takes for one launch


class _Duplicate(NamedTuple):
    original: range
    pointer: int


class Rehearsal:
    """A call that is ready to run. It must stay open while this is in use."""

    def __init__(self, call: KernelCall) -> None:
        self._call, self._blocks, self._words = call, list[Block](), list(call.words)
        arrays = {
            start + parameter.data_field: (call.views[parameter.name], parameter.readonly)
            for start, parameter in positions_of(call.kernel.parameters)
            if parameter.is_passed_by_address and call.views[parameter.name].size
        }
        # The address of a captured array is in the code, so that has to be put back instead.
        assert isinstance(call.kernel, JitKernel)
        captured = call.kernel.compiled.library.referenced_objects.values()
        in_place = [_span(adapter_of("", x).describe("", x, call.stream)[0]) for x in captured]
        written = [_span(view) for view, is_input in arrays.values() if not is_input]
        spans = _joined([*in_place, *(_span(view) for view, _ in arrays.values())])
        self._saved = [self._copy(span) for span in spans if _meets(span, in_place)]
        self._stand_ins = [
            self._copy(span)
            for span in spans
            if _meets(span, written) and not _meets(span, in_place)
        ]
        for at, (original, pointer) in itertools.product(arrays, self._stand_ins):
            if (view := arrays[at][0]).pointer in original:
                moved = view.pointer + pointer - original.start
                copy = View(moved, view.shape, view.strides, view.dtype)
                self._words[at] = copy if at in call.kernel.layout.maps else moved

    def _copy(self, span: range) -> _Duplicate:
        device, stream, skew = self._call.device, self._call.stream, span.start % _ALIGNMENT
        self._blocks.append(block := Block(device, skew + len(span), stream))
        device.copy(block.pointer + skew, span.start, len(span), stream)
        return _Duplicate(span, block.pointer + skew)

    def times(self, count: int) -> list[float]:
        """Return the microseconds of so many launches, each on the data that the first has."""
        call, device, stream = self._call, self._call.device, self._call.stream
        with stopwatch(device, stream, count) as (laps, times):
            for lap in laps:
                try:
                    with lap:
                        device.launch(
                            call.kernel, call.shape, call.shared_bytes, stream, self._words
                        )
                finally:
                    for original, pointer in self._saved:
                        device.copy(original.start, pointer, len(original), stream)
                for original, pointer in self._stand_ins:
                    device.copy(pointer, original.start, len(original), stream)
        device.raise_posted()
        return times


def _span(view: View) -> range:
    return range(*view.bounds()) if view.size else range(0)


def _meets(span: range, others: list[range]) -> bool:
    return any(span.start < other.stop and other.start < span.stop for other in others)


def _joined(spans: list[range]) -> list[range]:
    """Arrays that overlap must do so in their copies too."""
    joined: list[range] = []
    for span in sorted(filter(None, spans), key=lambda each: each.start):
        if joined and span.start < joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    return joined


@contextlib.contextmanager
def stopwatch(
    device: Device, stream: int, count: int
) -> Iterator[tuple[list[contextlib.AbstractContextManager[None]], list[float]]]:
    """Yield a block for each lap, and a list that gets their microseconds at the end.

    The GPU is first given other work, so that the host stays ahead and its part is not counted.
    """

    @contextlib.contextmanager
    def lap(start: driver.CUevent, end: driver.CUevent) -> Iterator[None]:
        checked(driver.cuEventRecord(start, stream))
        yield
        checked(driver.cuEventRecord(end, stream))

    with contextlib.ExitStack() as cleanup:
        events = [checked(driver.cuEventCreate(0)) for _ in range(2 * count)]
        for event in events:
            cleanup.callback(driver.cuEventDestroy, event)
        pairs, times = list(zip(events[::2], events[1::2], strict=True)), list[float]()
        ballast = Block(device, _BALLAST_BYTES, stream)
        for _ in range(4 * count):
            device.set(ballast.pointer, bytes(4), _BALLAST_BYTES // 4, stream)
        yield [lap(*pair) for pair in pairs], times
        device.synchronize(stream)
        times += (1000 * checked(driver.cuEventElapsedTime(*pair)) for pair in pairs)
