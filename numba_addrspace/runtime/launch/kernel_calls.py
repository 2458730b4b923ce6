"""One launch of a user's kernel, whether from a dispatcher or from a blob."""

import contextlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from numba_addrspace._numba import In
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.dispatch.launches import Dimensions
from numba_addrspace.compiler.dispatch.streams import handle_of
from numba_addrspace.compiler.dispatch.typed_kernel import dynamic_bytes
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.jit_kernels import JitKernel
from numba_addrspace.runtime.abi.parameters import leaves_of, without, words_of_array, words_of_map
from numba_addrspace.runtime.abi.tensor_maps import (
    check_storable,
    map_around,
    unhinted,
    wrappers_of,
)
from numba_addrspace.runtime.arrays import HOST, adapter_of, is_array
from numba_addrspace.runtime.arrays.interface import (
    IN_PLACE,
    ON_ITS_STREAM,
    ArrayAdapter,
    PooledAdapter,
)
from numba_addrspace.runtime.graphs.capture import DEBUG_WAITS, cannot_wait
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.launch.variant_choice import Choice, choose
from numba_addrspace.types.hardware import MOST_SHARED_BYTES

# What stood between the brackets, as a binder reads it: grid, block, shared bytes and stream.
BRACKETS = struct.Struct("7I4xQ")


def packed(grid: Dimensions, block: Dimensions, shared_bytes: int, stream: Any) -> bytes | None:
    """Return `BRACKETS`, if it can hold these. If they are no launch's, the driver will say so."""
    handle = handle_of(stream)
    with contextlib.suppress(struct.error, TypeError):
        if all(grid) and shared_bytes <= MOST_SHARED_BYTES:  # `forall(0)` is no error
            return BRACKETS.pack(*grid, *block, shared_bytes, handle)
    return None


class KernelCall(Call):
    """Its steps are `fit`, `check_size`, `take`, for a dispatcher's `specialise`, and `run`.

    With the stream 0, which is how numba-cuda says that none is given, it runs on the first stream
    that one of its arrays has. numba-cuda would use the default one, so it keeps its place there
    too. A dispatcher's kernel takes Numba's arrays `as_stock` does.
    """

    choice: Choice | None = None

    def __init__(self, name: str, stream: Any, given: Mapping[str, Any], as_stock: bool) -> None:
        self.name, self.given, hinted = name, given, leaves_of(given)
        self.values = {name: _as_array(unhinted(value)) for name, value in hinted.items()}
        wrapped = {name: x for name, x in hinted.items() if x is not self.values[name]}
        self._inputs = {n for n, x in wrapped.items() for w in wrappers_of(x) if isinstance(w, In)}
        self._maps = {name: found for name, x in wrapped.items() if (found := map_around(x))}
        is_named = handle_of(stream) != 0
        self._for_numba = as_stock and (IN_PLACE if is_named else ON_ITS_STREAM)
        arrays = {name: value for name, value in self.values.items() if is_array(value)}
        super().__init__(stream if is_named else None, **arrays)

    def _adapter_of(self, name: str, array: Any) -> ArrayAdapter:
        return (hasattr(array, "__cuda_ndarray__") and self._for_numba) or adapter_of(name, array)

    def _lead_among(self, names: Iterator[str]) -> str | None:
        def rank(name: str) -> tuple[bool, ...]:
            adapter, (_, ordinal, producer, _, _) = self._described[name]
            is_current = bool(producer) and isinstance(adapter, PooledAdapter)  # perhaps captured
            return is_current, bool(producer), ordinal is not None

        return max(names, key=rank, default=None)

    @property
    def is_alike_on_any_stream(self) -> bool:
        """Whether nothing but the launch itself depends on which stream was named."""
        producers = (description[2] for _, description in self._described.values())
        return launches.current() is launches.GPU and not self.kept and {*producers} <= {None}

    def fit(self, kernel: Kernel, is_lenient: bool = False) -> dict[str, Any]:
        """Refuse arguments that `kernel` was not compiled for, and return the scalars."""
        kernel.check_constants(self.name, self.given)
        passed = without(kernel.constants, self.values)
        if (names := [parameter.name for parameter in kernel.parameters]) != list(passed):
            wanted, found = ", ".join(names), ", ".join(passed)
            raise TypeError(f"{self.name} takes the values ({wanted}), and was given ({found})")
        scalars = {}
        for parameter in kernel.parameters:
            name, value = parameter.name, self.values[parameter.name]
            parameter.check_map(self._maps.get(name))
            if parameter.is_passed_by_address:
                view, is_writable = self.look_at(name, value)
                taken = kernel.as_taken(parameter, view.dtype)
                taken = taken._replace(layout="A") if is_lenient else taken
                taken.check(self.name, view, is_writable or name in self._inputs)
            elif kernel.is_tolerant and parameter.dtype == bool and isinstance(value, Integral):
                scalars[name] = np.bool_(value)  # as in stock, where `flags & 4` is true
            else:
                taken = kernel.as_taken(parameter, value)
                scalars[name] = taken.convert(value).view(parameter.dtype)
        return scalars

    def check_size(self, kernel: Kernel, grid: Dimensions, block: Dimensions, asked: int) -> None:
        """Refuse a launch that does not fit the device."""
        self.kernel, self.shape = kernel, grid + block
        self.shared_bytes = dynamic_bytes(asked, kernel.binary.dynamic_bytes)
        self.device.check(kernel, self.name, grid, block, self.shared_bytes)

    def take(self, scalars: Mapping[str, Any], must_align: bool = True) -> None:
        """Take in the arrays. They may overlap, and the kernel may reach anywhere."""
        kernel, self._is_opaque = self.kernel, True
        if kernel.binary.raises is not None and not self.can_wait():
            raise cannot_wait(DEBUG_WAITS)

        arrays = {p.name: p for p in kernel.parameters if p.is_passed_by_address}
        written = {name for name, p in arrays.items() if not p.readonly} - self._inputs
        self.on_host = {n: self.values[n] for n in arrays if self._described[n][0] is HOST}
        staging = self._staging(next(iter(self.on_host))) if self.on_host else None
        if self._is_implicit:
            self._follow(0, holds_it_up=True)
        views = {
            name: self.waits_for(name, self.values[name], must_align, name in written)
            for name in arrays
            if name not in self.on_host
        }
        if staging:
            views |= staging.as_they_lie(self.on_host, self.scratch, padded=self._maps)
            for name in self.on_host:  # its copy may have another alignment, and other strides
                taken = kernel.as_taken(arrays[name], views[name].dtype)
                taken.check(self.name, views[name], is_writable=True)
            staging.outputs += ((x, views[n]) for n, x in self.on_host.items() if n in written)

        self.views, self.words = views, list[Any]()
        for parameter in kernel.parameters:
            name, ndim = parameter.name, parameter.ndim
            if name in scalars:
                self.words += parameter.words_of(scalars[name])
            elif parameter.box:
                if name in written:
                    check_storable(name, views[name])
                self.words += words_of_map(views[name])
            else:  # a record is passed by its address alone
                self.words += [views[name].pointer] if ndim is None else words_of_array(views[name])

    def specialise(self, general: JitKernel) -> None:
        """Go on with the variant for this launch, if the kernel has any."""
        if choice := choose(general, self.words, self.shape):
            self.choice, self.kernel = choice, choice.kernel

    def run(self) -> None:
        """Queue the kernel."""
        self._launch(self.kernel, self.shape, self.words, self.shared_bytes)
        if self.choice:
            self.choice.latest[0] = self.choice.number


def named(kernel: str, names: Sequence[str], args: Sequence[Any]) -> dict[str, Any]:
    """Return the arguments by their parameters' names."""
    if len(args) != len(names):
        raise TypeError(f"{kernel} takes {len(names)} arguments, not {len(args)}")
    return dict(zip(names, args, strict=True))


def _as_array(value: Any) -> Any:
    """A record of NumPy's is a view of the array that it came from, and so is this."""
    return np.asarray(value) if isinstance(value, np.void) else value
