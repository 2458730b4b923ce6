"""CuPy's arrays."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from numba_addrspace._numba import Stream
from numba_addrspace.compiler.dispatch.streams import LEGACY, exported, imported
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays.interface import Consumer, Description, PooledAdapter


class CuPyAdapter(PooledAdapter):
    def __init__(self, cupy: Any) -> None:
        self._cupy, self._current_stream = cupy, cupy.cuda.get_current_stream

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        memory = array.data
        view, ordinal = View(memory.ptr, array.shape, array.strides, array.dtype), memory.device_id
        return view, ordinal, imported(self._current_stream(ordinal).ptr), True, None

    def identify(self, arrays: Sequence[Any]) -> Hashable:
        facts: tuple[Any, ...] = ()
        for a in arrays:
            if a is None:
                facts += (None,)
            else:
                memory = a.data
                facts += memory.device_id, memory.ptr, a.shape, a.strides, a.dtype
        return self._current_stream(facts[0]).ptr, facts

    def allocator(self, call: Consumer, shape: Shape, dtype: np.dtype) -> Callable[[], Any]:
        allocate = functools.partial(self._cupy.empty, shape, dtype)
        if call.stream == imported(self._current_stream().ptr):
            return allocate
        return functools.partial(self._on_stream, call.stream, allocate)

    def _on_stream(self, stream: int, allocate: Callable[[], Any]) -> Any:
        streams, stream = self._cupy.cuda, 0 if stream == LEGACY else exported(stream)
        borrow = getattr(streams.Stream, "from_external", None)  # since CuPy 14
        with borrow(Stream(stream)) if borrow else streams.ExternalStream(stream):
            return allocate()
