"""The binder of a plan's call, or of a plain function's.

It guards the arguments that are no arrays. The arrays' guards and the steps come from running the
plan again, symbolically, so it serves all sizes and addresses on which the plan takes one path.
"""

import math
import operator
import struct
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
from numba import types

from numba_addrspace.compiler.dispatch.streams import handle_of
from numba_addrspace.runtime.cache.freezing import freeze, names_in
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.launch.symbolic_calls import SymbolicCall
from numba_addrspace.runtime.launch.tracing import Trace, leaves_in
from numba_addrspace.runtime.stub.bytecode import Binder, Object, UnboundError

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

    views = [trace.read(found[id(operand.array)], operand) for operand in call.operands]
    trace.guard_backend()
    symbolic = SymbolicCall(call, code, views)
    trace.queue(symbolic.steps)
    for real, made in zip(call.made, symbolic.made, strict=True):
        found[id(real.array)] = made.array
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
