"""A compiled kernel: how it flattens its arguments, and what the disk cache keeps of it."""

import pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import Kernel, cuda_target, seams
from numba_addrspace._numba.imports import require
from numba_addrspace._version import source_digest

require("numba.cuda.dispatcher:_Kernel", "_codelibrary _prepare_args _rebuild _reduce_states")
require("numba.cuda.cudadrv.devicearray:DeviceNDArrayBase", "_strided_memory_view_shim")
require("cuda.core.utils:StridedMemoryView", "_layout")
_ADOPTION, _SOURCE = "addrspace_adoption", "addrspace_source"


class AdoptedKernel(Kernel):
    """A kernel that `adopt(kernel, needs)` has made ours, and will again out of the disk cache."""

    @property
    def codegen(self) -> Any:
        """The cache asks for it to save a kernel, and stock's that came from there has none."""
        return cuda_target.target_context.codegen()

    def _prepare_args(self, argtype: Any, *args: Any) -> None:
        if hasattr(argtype, "single"):  # a weak number
            super()._prepare_args(argtype.double, *args)
            super()._prepare_args(argtype.single, *args)
        elif not isinstance(argtype, types.Omitted):  # a constant, which is in the code
            super()._prepare_args(argtype, *args)

    def _reduce_states(self) -> dict[str, Any]:
        ours = pickle.dumps((self.adopt, self.needs))  # which only this source may unpickle
        return super()._reduce_states() | {_ADOPTION: ours, _SOURCE: source_digest()}

    @classmethod
    def _rebuild(cls, **states: Any) -> Any:
        del states[_SOURCE]
        adopt, needs = pickle.loads(states.pop(_ADOPTION))
        return adopt(Kernel._rebuild(**states), needs)


@seams.load_cached
def _load_cached(stock: Callable[..., Any], cache: Any, context: Any, states: Any) -> Any:
    """A plain kernel that calls our code has stock's key, so the entry says who compiled it."""
    if _ADOPTION not in states:
        return stock(cache, context, states)
    return AdoptedKernel._rebuild(**states) if states[_SOURCE] == source_digest() else None


@seams.read_cache
def _read_cache(stock: Callable[..., Any], *args: Any) -> Any:
    """An entry that names a module which we no longer have is a miss."""
    try:
        return stock(*args)
    except ModuleNotFoundError as error:
        if not str(error.name).startswith("numba_addrspace."):
            raise
        return None


def with_library(kernel: Any, library: Any) -> Any:
    """Return a kernel with the same parameters and options, and other code."""
    other = object.__new__(type(kernel))
    vars(other).update(vars(kernel), _codelibrary=library)
    return other


def flatten_argument(
    kernel: Any, argtype: Any, value: Any, stream: Any, afterwards: list[Any], fields: list[Any]
) -> None:
    """Append an argument's parameters to `fields`, and any copy back to `afterwards`."""
    kernel._prepare_args(argtype, value, stream, afterwards, fields)


def view_of(device_array: Any) -> Any:
    """Return a device array as `flatten_argument` reads it."""
    return device_array._strided_memory_view_shim


CACHED_VIEW = "_strided_memory_view_shim"  # its `ptr` is the quickest way to an array's address


def view_at(pointer: int, like: np.ndarray) -> Any:
    """Return the same for memory that is laid out as a NumPy array is."""
    order = {"is_contiguous_c": True, "is_contiguous_f": True}  # which counts only with no axes
    layout = SimpleNamespace(strides_in_bytes=like.strides, **order)
    return SimpleNamespace(
        ptr=pointer, size=like.size, shape=like.shape, dtype=like.dtype, _layout=layout
    )
