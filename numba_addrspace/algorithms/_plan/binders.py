"""The binder of a plan's call, or of a plain function's.

What a plan queues follows from its arrays' layouts, their alignment and how they overlap. So its
binder guards those, and queues the same steps at the new arrays' addresses.
"""

import functools
import itertools
import math
import operator
import struct
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
from numba import types

from numba_addrspace.compiler.dispatch.streams import LEGACY, handle_of
from numba_addrspace.runtime.abi.views import Address, View
from numba_addrspace.runtime.backend.devices import Step
from numba_addrspace.runtime.cache.freezing import freeze, names_in
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.launch.tracing import Trace, leaves_in
from numba_addrspace.runtime.stub.bytecode import Binder, Bytecode, Object, UnboundError, Word
from numba_addrspace.types.hardware import VECTOR_BYTES

_UNIQUE = bool, type(None), np.ufunc, BuiltinFunctionType, types.Type
_LIBRARIES = math, np, operator
_bits_of = struct.Struct("d").pack  # which tell 0.0 from -0.0


def trace_plan(call: Call, args: Sequence[Any], result: Any) -> Binder:
    """Return a binder that takes such arguments: arrays, a stream, and constants."""
    trace = Trace(call)
    code, arrays = trace.code, {id(operand.array) for operand in call.operands}
    found: dict[int, Object] = {}
    for n, argument in enumerate(args):
        for register, value in leaves_in(code.argument(n), argument):
            if id(value) not in arrays:
                _guard_constant(register, value)
            elif found.setdefault(id(value), register) is not register:
                register.require(found[id(value)])
    if found.keys() != arrays:  # such as a copy that a function has made
        raise UnboundError

    placed: list[tuple[View, Any]] = []  # each view that was seen, and its address in the binder
    for operand in call.operands:
        view: Any = trace.read(found[id(operand.array)], operand)
        seen = operand.view
        for word, value in zip(view.shape + view.strides, seen.shape + seen.strides, strict=True):
            word.require(value)
        (view.pointer & VECTOR_BYTES - 1).require(seen.pointer % VECTOR_BYTES)
        placed.append((seen, view.pointer))
    for (n, first), (m, second) in itertools.combinations(enumerate(call.operands), 2):
        _guard_distance(*placed[n], *placed[m], first.is_written or second.is_written)
    trace.guard_backend()

    if call.stream != LEGACY and any(made.array is None for made in call.made):
        is_capturing = call.device.is_capturing  # which decides whose scratch memory it is
        code.call(is_capturing, call.stream).require_is(is_capturing(call.stream))
    for array, adapter, seen, allocate in call.made:
        found[id(array)] = made = code.call(allocate)
        pointer = adapter.trace_address(made) if adapter else made.attribute("pointer").integer()
        (pointer & VECTOR_BYTES - 1).require(seen.pointer % VECTOR_BYTES)
        placed.append((seen, pointer))
    trace.queue([_relocated(code, step, placed) for step in call.steps])
    if isinstance(result, tuple):
        return code.finish(code.tuple([found[id(array)] for array in result]))
    return code.finish(found[id(result)])


def _guard_constant(register: Object, value: Any, callers: tuple[Any, ...] = ()) -> None:
    """Guard an argument that is no array. Only what cannot change in place can be guarded."""
    if callable(value) and not callers and not freeze(value).is_portable:
        raise UnboundError
    is_dtype = isinstance(value, type) and issubclass(value, np.generic)
    if isinstance(value, _UNIQUE) or is_dtype or any(value is library for library in _LIBRARIES):
        return register.require_is(value)
    register.require_type(type(value))
    if isinstance(value, float | np.floating):
        bits = register.code.call(_bits_of, register).characters().load()
        return bits.require(int.from_bytes(_bits_of(value), "little"))
    if type(value) in (int, str, bytes) or isinstance(value, np.integer | np.bool_):
        return register.require_equal(value)
    if hasattr(value, "__cuda_stream__"):
        return register.code.call(handle_of, register).require_equal(handle_of(value))
    if not isinstance(value, FunctionType) or value in callers:
        raise UnboundError
    return _guard_function(register, value, (*callers, value))


def _guard_function(register: Object, function: FunctionType, callers: tuple[Any, ...]) -> None:
    """Guard an operator's code, and all that it captures."""
    register.attribute("__code__").require_is(function.__code__)
    held = [(register.attribute("__defaults__"), function.__defaults__)]
    if cells := function.__closure__:
        for cell, example in zip(register.attribute("__closure__").items(len(cells)), cells):  # noqa: B905
            held.append((cell.attribute("cell_contents"), example.cell_contents))
    if names := names_in(function.__code__):
        namespace = register.attribute("__globals__")
    for name in names:
        (entry := namespace.entry(name)).is_nonzero().require(name in function.__globals__)
        if name in function.__globals__:
            held.append((entry, function.__globals__[name]))
    for each in held:
        for part, value in leaves_in(*each):
            _guard_constant(part, value, callers)


def _guard_distance(a: View, at_a: Word, b: View, at_b: Word, is_written: bool) -> None:
    """Two arrays that met must lie just as they did. Others need only stay apart from a write."""
    if not (a.size and b.size):
        return
    (low, high), (other_low, other_high) = a.bounds(), b.bounds()
    moved = at_a - at_b - (a.pointer - b.pointer)
    if low < other_high and other_low < high:
        moved.require(0)
    elif is_written:
        least, most = other_low - high + 1, other_high - low - 1  # of the moves by which they meet
        (moved - least < most - least + 1).require(0)


def _relocated(code: Bytecode, step: Step, placed: Sequence[tuple[View, Word]]) -> Step:
    @functools.cache
    def moved(address: Address) -> Word:
        for view, pointer in placed:
            low, high = view.bounds()
            if view.size and low <= address < high:
                return pointer + (address - view.pointer)
        raise UnboundError

    method, arguments = step
    if method != "launch":
        return method, tuple(moved(x) if type(x) is Address else x for x in arguments)
    kernel, shape, shared_bytes, stream, words = arguments
    start = code.constant(kernel.layout.pack(*words))
    table = [
        code.address(moved(word)) if type(word) is Address else start + offset
        for word, offset in zip(words, kernel.layout.offsets, strict=True)
    ]
    sizes = struct.unpack("3Q", struct.pack("6I", *shape))
    return method, (kernel, sizes, shared_bytes, stream, table)
