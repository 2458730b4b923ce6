"""The arguments of one launch, as a log describes them: layouts, aliasing and perhaps contents."""

import ctypes
import math
import warnings
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from numba_addrspace.runtime.abi.parameters import leaves_of, without
from numba_addrspace.runtime.abi.tensor_maps import map_around, unhinted, wrappers_of
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.format.stored_dtypes import is_storable
from numba_addrspace.runtime.launch.calls import READ_BACK, Call
from numba_addrspace.runtime.launch.staging import wait_if_managed
from numba_addrspace.runtime.log import entries


class Arguments(NamedTuple):
    """What a kernel or a plan is called with, by name."""

    positional: Mapping[str, Any]
    keywords: Mapping[str, Any]
    scalars: Mapping[str, Any]  # NumPy's scalar for each argument, or part of one, that is one
    constants: Mapping[str, str] = {}  # the text of each


class _Seen(NamedTuple):
    array: Any
    view: View
    is_host: bool
    is_writable: bool


class _Span(NamedTuple):
    is_host: bool
    low: int
    high: int


class Snapshot:
    """With `wants_data`, it waits for the launch's stream and reads the arrays."""

    def __init__(self, stream: Any, given: Arguments, wants_data: bool, is_in_graph: bool) -> None:
        arguments, keywords, scalars, self._constants = given
        self._given, self._scalars = {"arguments": arguments, "keywords": keywords}, scalars
        arrays = {
            name: unhinted(value)
            for name, value in leaves_of(
                without(self._constants, {**arguments, **keywords})
            ).items()
            if value is not None and value is not READ_BACK and name not in scalars
        }
        with Call(stream, **arrays) as call:
            self.device, self.stream, self._is_in_graph = call.device, call.stream, is_in_graph
            self._seen = {name: _look_at(call, name, array) for name, array in arrays.items()}
            self._spans = _merged([_span(seen) for seen in self._seen.values() if seen.view.size])
            self._data = self._read(call) if wants_data else None

    def _read(self, call: Call) -> list[bytes] | None:
        nbytes = sum(high - low for _, low, high in self._spans)
        if self._is_in_graph or not call.can_wait():
            reason = "it is part of a graph"
        elif nbytes > entries.MOST_DATA_BYTES:
            reason = f"its arrays span {nbytes} bytes, and the limit is {entries.MOST_DATA_BYTES}"
        else:
            for name, (array, _, is_host, _) in self._seen.items():
                if is_host:
                    wait_if_managed(array)
                else:
                    call.waits_for(name, array, must_align=False)
            call.device.synchronize(call.stream)  # the GPU may be writing to the host's memory too
            return [zlib.compress(self._elements(call, span).data, 1) for span in self._spans]
        warnings.warn(
            f"a launch is logged without its data: {reason}", RuntimeWarning, stacklevel=1
        )
        return None

    def _elements(self, call: Call, span: _Span) -> np.ndarray:
        """Return the bytes of a span, with zeros wherever no argument has an element."""
        is_used = np.zeros(span.high - span.low, bool)
        for seen in self._seen.values():
            if seen.view.size and _meet(span, own := _span(seen)):
                view = seen.view
                used = _used_bytes(view.dtype, view.shape, view.strides)
                is_used[own.low - span.low : own.high - span.low] |= used
        return _contents(call, span) * is_used

    def fields(self, id_of: Callable[[Any], str], has_data: bool) -> dict[str, Any]:
        """Return its part of an `entries.Launch`."""

        def argument(name: str, value: Any) -> entries.Argument:
            if name in self._constants:
                return entries.Argument(name, constant=self._constants[name])
            if isinstance(value, tuple):
                items = (argument(f"{name}[{n}]", item) for n, item in enumerate(value))
                return entries.Argument(name, items=tuple(items))
            if name in self._scalars:
                return entries.Argument(name, scalar=_scalar(self._scalars[name]))
            if not (seen := self._seen.get(name)):
                return entries.Argument(name)
            kinds = set(map(type, wrappers_of(value)))
            hint = next((hint for hint in entries.HINTS if getattr(cuda, hint) in kinds), None)
            logged = entries.Argument(name, self._array(id_of(seen.array), seen), hint=hint)
            if mapped := map_around(value):
                box, swizzle = tuple(map(int, mapped.box)), bool(mapped.swizzle)
                return logged._replace(box=box, swizzle=swizzle)
            return logged

        data = self._data if has_data and self._data else [None] * len(self._spans)
        buffers = (
            entries.Buffer(high - low, 0 if is_host else low % entries.ALIGNMENT, contents)
            for (is_host, low, high), contents in zip(self._spans, data, strict=True)
        )
        given = {k: tuple(map(argument, v, v.values())) for k, v in self._given.items()}
        return given | {"buffers": tuple(buffers), "graph": self._is_in_graph}

    def _array(self, id: str, seen: _Seen) -> entries.Array:
        _, view, is_host, is_writable = seen
        alignment, buffer, offset = None, None, 0
        if view.size:
            buffer = next(n for n, span in enumerate(self._spans) if _meet(span, _span(seen)))
            offset = view.pointer - self._spans[buffer].low
            alignment = None if is_host else math.gcd(view.pointer, entries.ALIGNMENT)
        layout = view.dtype, view.shape, view.strides, alignment, buffer, offset
        return entries.Array(id, *layout, is_host, not is_writable)  # type: ignore[arg-type]


def _look_at(call: Call, name: str, array: Any) -> _Seen:
    view, is_writable = call.look_at(name, array)
    if not is_storable(view.dtype):
        raise TypeError(f"`{name}` has the dtype {view.dtype}, which cannot be logged")
    if is_host := isinstance(array, np.ndarray):
        view.pointer = array.ctypes.data
    return _Seen(array, view, is_host, is_writable)


def _span(seen: _Seen) -> _Span:
    return _Span(seen.is_host, *seen.view.bounds())


def _meet(a: _Span, b: _Span) -> bool:
    return a.is_host == b.is_host and a.low < b.high and b.low < a.high


def _merged(spans: list[_Span]) -> list[_Span]:
    """Join those that overlap. They stay in the order of the arguments, not of their addresses."""
    joined: list[_Span] = []
    for span in sorted(spans):
        if joined and _meet(joined[-1], span):
            joined[-1] = joined[-1]._replace(high=max(joined[-1].high, span.high))
        else:
            joined.append(span)
    return list(dict.fromkeys(whole for span in spans for whole in joined if _meet(span, whole)))


def _used_bytes(dtype: np.dtype, shape: Shape = (), strides: Shape = ()) -> np.ndarray:
    """Mark the bytes of an array's elements, from its lowest address to its highest.

    A record's padding is left out, since in a view of some fields it holds the others. The marks
    are repeated by doubling, as a broadcast or a sliding window has far more elements than bytes.
    """
    if dtype.subdtype:
        used = np.tile(_used_bytes(dtype.base), math.prod(dtype.shape))
    else:
        used = np.full(dtype.itemsize, dtype.fields is None)
        for field, offset, *_ in (dtype.fields or {}).values():
            used[offset : offset + field.itemsize] |= _used_bytes(field)
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        done = 1
        while more := min(done, extent - done):
            longer = np.pad(used, (0, more * stride))
            longer[more * stride :] |= used
            used, done = longer, done + more
    return used


def _contents(call: Call, span: _Span) -> np.ndarray:
    if span.is_host:
        return np.frombuffer(ctypes.string_at(span.low, span.high - span.low), np.uint8)
    call.device.download(data := np.empty(span.high - span.low, np.uint8), span.low, call.stream)
    return data


def _scalar(scalar: Any) -> entries.Scalar:
    value = scalar.view(np.int64).item() if scalar.dtype.kind in "mM" else scalar.item()
    return entries.Scalar(scalar.dtype, value if isinstance(value, int) else repr(value))
