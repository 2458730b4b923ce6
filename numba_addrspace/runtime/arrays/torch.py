"""PyTorch's tensors."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numba_addrspace.compiler.dispatch.streams import LEGACY, exported, imported
from numba_addrspace.lowering.core.model import packed_strides
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays import capsules
from numba_addrspace.runtime.arrays.interface import (
    Consumer,
    Description,
    PooledAdapter,
    off_device,
)
from numba_addrspace.runtime.backend.devices import Device
from numba_addrspace.runtime.format.stored_dtypes import BFLOAT16
from numba_addrspace.runtime.stub.bytecode import Object, UnboundError, Word


class TorchAdapter(PooledAdapter):
    def __init__(self, torch: Any) -> None:
        names = [np.dtype(code).name for code in (*"?bBhHiIlLefdFD", BFLOAT16)]
        self._theirs = {np.dtype(n): getattr(torch, n) for n in names if hasattr(torch, n)}
        self._torch, self._ours = torch, {theirs: ours for ours, theirs in self._theirs.items()}
        self.note_write = torch.autograd.graph.increment_version
        # The public way takes longer than all the rest of a call.
        self._current_stream: Callable[[int], int] = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda n: torch.cuda.current_stream(n).cuda_stream,
        )

    def describe(self, name: str, array: Any, stream: int | None) -> Description:
        if not array.is_cuda:
            raise off_device(name, f"the device {array.device}")
        if (dtype := self._ours.get(array.dtype)) is None:
            raise TypeError(f"`{name}` has the dtype {array.dtype}, which NumPy lacks")
        if fix := self._fix(array):
            raise ValueError(f"`{name}` is more than its memory: pass `{name}.{fix}()`")
        size, ordinal = dtype.itemsize, array.get_device()
        try:
            pointer, strides = array.data_ptr(), tuple([step * size for step in array.stride()])
        except RuntimeError:  # it is sparse, nested, fake or inside a functional transform
            pointer = None
        if pointer is None or (pointer == array.storage_offset() * size and array.numel()):
            raise ValueError(
                f"`{name}` is a {type(array).__name__} with no strided memory of its own: pass the "
                "plain tensor that has its elements"
            )
        view = View(pointer, tuple(array.shape), strides, dtype)
        return view, ordinal, imported(self._current_stream(ordinal)), True, None

    def _fix(self, array: Any) -> str | None:
        """Return the method that gives a tensor which its memory says all about, if it is none."""
        if array.requires_grad and self._torch.is_grad_enabled():
            return "detach"
        return "resolve_neg" if array.is_neg() else "resolve_conj" if array.is_conj() else None

    def producer(self, name: str, array: Any, stream: int) -> int | None:
        return imported(self._current_stream(array.get_device()))

    def trace(self, array: Object, example: Any, device: Device) -> View:
        """A subclass may say one thing, and have another in its memory."""
        torch, code, ordinal = self._torch, array.code, example.get_device()
        if type(example) not in (torch.Tensor, torch.nn.Parameter):
            raise UnboundError
        view = capsules.trace(array, example, self._ours[example.dtype])
        if view.shape:
            (view.pointer.is_nonzero() < view.size.is_nonzero()).require(0)  # it has no memory
        else:
            view.pointer.require_any()
        with code.unless(array.attribute("requires_grad"), code.object(False)):
            code.call(torch.is_grad_enabled).require_is(False)
        for flag in "is_neg", *["is_conj"] * example.is_complex():
            code.call(getattr(torch.Tensor, flag), array).require_is(False)
        if code.is_first((self, ordinal)):
            code.call(self._current_stream, ordinal).integer().require(
                self._current_stream(ordinal)
            )
        return view

    def trace_address(self, array: Object) -> Word:
        return array.code.call(self._torch.Tensor.data_ptr, array).integer()

    def allocator(self, call: Consumer, shape: Shape, dtype: np.dtype) -> functools.partial[Any]:
        ordinal, strides = call.device.ordinal, tuple(packed_strides(shape, 1, "C"))
        options = {"dtype": self._theirs[dtype], "device": self._torch.device("cuda", ordinal)}
        # `empty` takes twice as long to parse a tuple.
        allocate = functools.partial(self._torch.empty_strided, **options)
        if call.stream != imported(self._current_stream(ordinal)):
            allocate = functools.partial(self._on_stream, call.stream, ordinal, allocate)
        return functools.partial(allocate, shape, strides)

    def _on_stream(self, stream: int, ordinal: int, allocate: Any, *layout: Shape) -> Any:
        streams = self._torch.cuda
        ours = stream != LEGACY and streams.ExternalStream(exported(stream), ordinal)
        with streams.stream(ours or streams.default_stream(ordinal)):
            return allocate(*layout)
