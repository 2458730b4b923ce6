"""NumPy's arrays on the device, for the length of one call."""

import ctypes
from collections.abc import Callable, Container, Mapping

import numpy as np

from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays.numpy import is_managed
from numba_addrspace.runtime.backend.devices import Device
from numba_addrspace.types.hardware import VECTOR_BYTES

_BYTE = np.dtype(np.uint8)


def on_host(array: np.ndarray) -> View:
    """Return where an array is in the host's memory."""
    return View(array.ctypes.data, array.shape, array.strides, array.dtype)


def wait_if_managed(array: np.ndarray) -> None:
    """A managed array has a stream, which may be writing to it."""
    if is_managed(array) and (producer := getattr(array, "stream", None)):
        producer.synchronize()


class Staging:
    """The copies of one call's arrays. `scratch(dtype, shape)` gives their memory."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device, self._stream = device, stream
        self.outputs: list[tuple[np.ndarray, View]] = []

    def packed(self, array: np.ndarray, scratch: Callable[[np.dtype, Shape], View]) -> View:
        """Upload an array in C order."""
        wait_if_managed(array)
        if (view := scratch(array.dtype, array.shape)).size:
            self._device.upload(view.pointer, np.ascontiguousarray(array), self._stream)
        return view

    def as_they_lie(
        self,
        arrays: Mapping[str, np.ndarray],
        scratch: Callable[[np.dtype, Shape], View],
        padded: Container[str] = (),
    ) -> dict[str, View]:
        """Upload arrays with their strides, so that those which overlap here do so there.

        One that overlaps none and has gaps is packed, since it may be a column of a huge matrix.
        Those that are `padded` need their gaps.
        """
        views, staged = {name: on_host(array) for name, array in arrays.items()}, {}
        for name, *others in _overlapping(views):
            lows, highs = zip(*(views[each].bounds() for each in (name, *others)), strict=True)
            low, nbytes = min(lows), max(highs) - min(lows)
            if not (others or name in padded or 0 < nbytes <= views[name].nbytes):
                staged[name] = self.packed(arrays[name], scratch)
                continue
            skew = low % VECTOR_BYTES if others else 0
            start = scratch(_BYTE, (skew + nbytes,)).pointer + skew
            for each in name, *others:
                wait_if_managed(arrays[each])
                view = views[each]
                staged[each] = View(
                    start + view.pointer - low, view.shape, view.strides, view.dtype
                )
            span = np.frombuffer((ctypes.c_char * nbytes).from_address(low), _BYTE)
            self._device.upload(start, span, self._stream)
        return staged

    def download(self) -> None:
        """Copy the `outputs` back, and wait for that."""
        for array, view in (output for output in self.outputs if output[1].size):
            if array.flags.forc and array.strides == view.strides:
                self._device.download(array, view.pointer, self._stream)
                continue
            low, high = view.bounds()
            self._device.download(span := np.empty(high - low, _BYTE), low, self._stream)
            array[...] = np.ndarray(view.shape, view.dtype, span, view.pointer - low, view.strides)


def _overlapping(views: Mapping[str, View]) -> list[list[str]]:
    """Return the names in groups, so that no two groups share a byte."""
    groups: list[list[str]] = []
    for name, view in views.items():
        met = [group for group in groups if any(view.overlaps(views[other]) for other in group)]
        groups = [group for group in groups if group not in met]
        groups.append([*(other for group in met for other in group), name])
    return groups
