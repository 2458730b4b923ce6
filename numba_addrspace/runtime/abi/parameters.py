"""A kernel's parameters, with tuples taken apart: what launches, blobs and logs all go by."""

import enum
import inspect
import reprlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import ArgumentHint, NoLoweringError, as_dtype
from numba_addrspace.compiler.dispatch.promises import Promise, check_promise
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.format.stored_dtypes import SCALAR_KINDS, AnyDtype, Extent, is_storable
from numba_addrspace.types.array import Facts

# `CUlaunchConfig`, which precedes them: grid, block, dynamic shared bytes, stream, no attributes.
CONFIGURATION = "7I4xQ16x"
CONFIGURATION_BYTES = struct.calcsize(CONFIGURATION)


class Parameter(NamedTuple):
    """An array, or with no `ndim`, a scalar. One from a tuple has a name such as `pair[0]`."""

    name: str
    dtype: AnyDtype
    ndim: Annotated[int, range(65)] | None = None
    layout: Annotated[str, ("A", "C", "F")] = "A"
    readonly: bool = False
    shape: tuple[Extent, ...] | None = None
    alignment: int | None = None
    aligned_rows: bool = False

    @property
    def format(self) -> str:
        """How `struct` packs it, with a word of 8 bytes for each field."""
        if self.ndim is not None:
            return f"16x2qQ{2 * self.ndim}q"  # Numba's struct, whose first two fields are null
        if self.dtype.kind == "c":
            return f"{self.dtype.char.lower()}{8 - self.dtype.itemsize // 2}x" * 2
        return "q" if self.dtype.kind in "mM" else f"{self.dtype.char}{8 - self.dtype.itemsize}x"

    def check(self, kernel: str, view: View, is_writable: bool) -> None:
        """Refuse an array that the kernel was not compiled for."""
        if view.dtype != self.dtype:
            raise TypeError(f"`{self.name}` must have the dtype {self.dtype}, and has {view.dtype}")
        if len(view.shape) != self.ndim:
            raise TypeError(f"`{self.name}` must be {self.ndim}-D, and has the shape {view.shape}")
        if self.layout != "A" and not view.is_packed(self.layout):
            problem = f"`{self.name}` must be contiguous in {self.layout} order"
            raise TypeError(f"{problem}, and has the shape {view.shape} and strides {view.strides}")
        if not (is_writable or self.readonly):
            raise ValueError(f"`{self.name}` is read-only")
        if self.shape is not None or self.alignment:
            facts = Facts(
                shape=self.shape, alignment=self.alignment, aligned_rows=self.aligned_rows
            )
            layout = view.dtype.itemsize, view.shape, view.strides
            check_promise(kernel, self.name, facts, view.pointer if view.size else None, *layout)

    def convert(self, value: Any) -> Any:
        """Return a scalar argument as NumPy's scalar of this dtype. Only floats may round."""
        value = value.value if isinstance(value, enum.Enum) else value
        kinds = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}.get(self.dtype.kind)
        kind = "i" if type(value) is int else np.isscalar(value) and np.asarray(value).dtype.kind
        if not kind or kind not in (kinds or self.dtype.kind):
            problem = f"`{self.name}` must be a scalar of {self.dtype}"
            raise TypeError(f"{problem}, and is of type {type(value).__name__}")
        try:
            held = np.array(value).astype(self.dtype)[()]
            if self.dtype.kind in "fc" or _is_exact(held, value):
                return held
        except OverflowError:
            pass
        raise ValueError(f"`{self.name}` is {reprlib.repr(value)}, which {self.dtype} cannot hold")


def _is_exact(held: Any, value: Any) -> bool:
    if held.dtype.kind in "mM":
        return held == value or np.isnat(value)
    return int(held) == int(value)


def words_of(scalar: Any) -> Sequence[Any]:
    """Return what `Parameter.format` packs of NumPy's scalar."""
    if scalar.dtype.kind == "c":
        return scalar.real, scalar.imag
    return [scalar.view(np.int64) if scalar.dtype.kind in "mM" else scalar]


def parameters_of(function: Any, argument_types: Sequence[Any]) -> tuple[Parameter, ...]:
    """Return the parameters of a kernel, given its Python and a type or a `Promise` for each."""
    named = zip(inspect.signature(function).parameters, argument_types, strict=True)
    return tuple(part for each in named for part in _parts(*each))


def _parts(name: str, parameter: Promise | types.Type) -> Iterator[Parameter]:
    promise = parameter if isinstance(parameter, Promise) else Promise(name, parameter)
    if isinstance(plain := promise.plain, types.BaseTuple):
        for n, item in enumerate(promise.items):
            yield from _parts(f"{name}[{n}]", item)
        return
    is_array = isinstance(plain, types.Array)
    try:
        dtype = as_dtype(plain.dtype if is_array else plain)
    except (NoLoweringError, TypeError):
        dtype = None
    if dtype is None or not is_storable(dtype) or not (is_array or dtype.kind in SCALAR_KINDS):
        raise TypeError(f"`{name}` is of type {plain}, which only numba-cuda can pass")
    if is_array:
        yield Parameter(
            name, dtype, plain.ndim, plain.layout, not plain.mutable, *promise.facts[1:]
        )
    else:
        yield Parameter(name, dtype)


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the parts of an argument, under the names of the parameters that they are for."""
    if isinstance(value, tuple):
        for n, item in enumerate(value):
            yield from leaves(f"{name}[{n}]", item)
    else:
        yield name, value


def leaves_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `leaves` of all these arguments."""
    return dict(part for each in arguments.items() for part in leaves(*each))


def unhinted(value: Any) -> Any:
    """Return an argument without any `cuda.In` or the like around it."""
    return value.value if isinstance(value, ArgumentHint) else value


def check_parameter(parameter: Parameter) -> None:
    """Refuse fields that do not go together."""
    name, dtype, ndim, _, _, shape, alignment, _ = parameter
    if ndim is None and dtype.kind not in SCALAR_KINDS:
        raise ValueError(f"{name!r} is a scalar of {dtype}")
    if shape is not None and len(shape) != ndim:
        raise ValueError(f"{name!r} has the rank {ndim} and the shape {shape}")
    if alignment and alignment & alignment - 1:
        raise ValueError(f"{name!r} has the alignment {alignment}, which is no power of 2")
