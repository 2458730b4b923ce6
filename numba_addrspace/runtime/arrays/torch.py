"""PyTorch's tensors."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from numba_addrspace.compiler.dispatch.streams import LEGACY, exported, imported
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays.interface import (
    Consumer,
    Description,
    PooledAdapter,
    off_device,
)


class TorchAdapter(PooledAdapter):
    def __init__(self, torch: Any) -> None:
        names = [np.dtype(code).name for code in "?bBhHiIlLefdFD"]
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

    def identify(self, arrays: Sequence[Any]) -> Hashable:
        facts: tuple[Any, ...] = ()
        for a in arrays:
            if a is None:
                facts += (None,)
            elif self._fix(a):
                return None
            else:
                facts += a.get_device(), a.data_ptr(), a.shape, a.stride(), a.dtype
        return None if facts[0] < 0 else (self._current_stream(facts[0]), facts)

    def allocator(self, call: Consumer, shape: Shape, dtype: np.dtype) -> Callable[[], Any]:
        ordinal, theirs = call.device.ordinal, self._theirs[dtype]
        device = self._torch.device("cuda", ordinal)
        allocate = functools.partial(self._torch.empty, shape, dtype=theirs, device=device)
        if call.stream == imported(self._current_stream(ordinal)):
            return allocate
        return functools.partial(self._on_stream, call.stream, ordinal, allocate)

    def _on_stream(self, stream: int, ordinal: int, allocate: Callable[[], Any]) -> Any:
        streams = self._torch.cuda
        ours = stream != LEGACY and streams.ExternalStream(exported(stream), ordinal)
        with streams.stream(ours or streams.default_stream(ordinal)):
            return allocate()
