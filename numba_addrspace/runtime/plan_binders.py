"""The binder of a plan's call, or of a plain function's.

It guards the arguments that are no arrays. The arrays' guards and the steps come from running the
plan again, symbolically, so it serves all sizes and addresses on which the plan takes one path.
"""

import math
import operator
import sys
from collections.abc import Iterator, Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
from numba import types

from numba_addrspace.compiler.dispatch.streams import handle_of
from numba_addrspace.runtime.cache.freezing import freeze, names_in
from numba_addrspace.runtime.cache.helpers import definitions_named, definitions_of, templates_of
from numba_addrspace.runtime.launch.calls import READ_BACK, Call
from numba_addrspace.runtime.launch.passed_scalars import (
    ScalarPlace,
    has_bits,
    is_same_scalar,
    read_scalar,
    require_bits,
)
from numba_addrspace.runtime.launch.symbolic_calls import SymbolicCall
from numba_addrspace.runtime.launch.tracing import Trace
from numba_addrspace.runtime.stub.bytecode import Binder, Bytecode, Object, UnboundError, Word

_UNIQUE = bool, type(None), np.ufunc, BuiltinFunctionType, types.Type
_SINGLETONS = math, np, operator, READ_BACK, bool, int, float, complex


def trace_plan(call: Call, args: Sequence[Any], result: Any) -> Binder:
    """Return a binder that takes such arguments: arrays, a stream, scalars and constants."""
    trace, walk = Trace(call), _ArgumentWalk(call)
    for n, argument in enumerate(args):
        walk.argument(trace.code.argument(n), argument)
    if not walk.has_found_all():  # such as a copy that a function has made
        raise UnboundError

    found = walk.arrays
    views = [trace.read(found[id(operand.array)], operand) for operand in call.operands]
    trace.guard_backend()
    symbolic = SymbolicCall(call, trace.code, views, walk.scalars)
    trace.queue(symbolic.steps)
    for real, made in zip(call.made, symbolic.made, strict=True):
        if real.array is not None:
            found[id(real.array)] = made.array
    found.update(zip(map(id, call.readbacks), symbolic.readbacks, strict=True))
    return trace.code.finish(_rebuilt(trace.code, result, found))


def _rebuilt(code: Bytecode, result: Any, found: dict[int, Object]) -> Object:
    """Return the binder's own result, of the same structure."""
    if result is None:
        return code.object(None)
    if id(result) in found:
        return found[id(result)]
    if not isinstance(result, tuple):
        raise UnboundError
    items = code.tuple([_rebuilt(code, item, found) for item in result])
    if type(result) is tuple:
        return items
    return code.call(tuple.__new__, type(result), items)


class _ArgumentWalk:
    """Finds a call's operands and the scalars that it passes, and guards all else by value."""

    def __init__(self, call: Call) -> None:
        self._call, self._operands = call, {id(operand.array) for operand in call.operands}
        self.arrays: dict[int, Object] = {}  # by id
        self.scalars: dict[ScalarPlace, Sequence[Word]] = {}
        self._holders: dict[ScalarPlace, Object] = {}

    def has_found_all(self) -> bool:
        """Tell whether the binder can reach all that the call took."""
        has_scalars = self.scalars.keys() == self._call.passed.keys()
        return has_scalars and self.arrays.keys() == self._operands

    def argument(self, register: Object, value: Any, place: ScalarPlace = ()) -> None:
        """Walk an argument, or a part of one."""
        if isinstance(value, tuple):
            for n, item in enumerate(register.items(len(value), type(value))):
                self.argument(item, value[n], (id(value), n))
        elif type(value) is dict:
            register.require_type(dict)
            register.length().require(len(value))
            for key, given in value.items():
                (entry := register.entry(key)).require_any()
                self.argument(entry, given)
        elif isinstance(value, FunctionType):
            self._function(register, (value,), freeze(value).is_portable)
        elif not self._take(register, value, place):
            _guard_constant(register, value, is_portable=False)

    def _take(self, register: Object, value: Any, place: ScalarPlace) -> bool:
        """Note an operand or a passed scalar. One that is held twice must go on being so."""
        if id(value) in self._operands:
            first = self.arrays.setdefault(id(value), register)
        elif place in self._call.passed:
            if not is_same_scalar(value, self._call.passed[place]):
                raise UnboundError
            if (first := self._holders.setdefault(place, register)) is register:
                self.scalars[place] = read_scalar(register, value)
            else:  # for other dtypes, the same operator may have had it compiled in
                _guard_constant(register, value, is_portable=True)
        else:
            return False
        if first is not register:
            register.require(first)
        return True

    def _function(
        self, register: Object, path: tuple[FunctionType, ...], is_portable: bool
    ) -> None:
        """Guard the code of the last in a path of calls from an operator, and all that it holds."""
        function = path[-1]
        if function in path[:-1] or not (is_portable or self._may_only_hold_operands(function)):
            raise UnboundError
        register.require_type(FunctionType)
        register.attribute("__code__").require_is(function.__code__)

        def walk(part: Object, value: Any, place: ScalarPlace) -> None:
            if isinstance(value, tuple):
                for n, item in enumerate(part.items(len(value), type(value))):
                    walk(item, value[n], (*place, n))
            elif isinstance(value, FunctionType):
                self._function(part, (*path, value), is_portable)
            elif not self._take(part, value, place):
                _guard_constant(part, value, is_portable)

        for name, part, value in _held_by(register, function):
            walk(part, value, (id(path[0]), id(function), name))

    def _may_only_hold_operands(self, function: FunctionType) -> bool:
        """Rule out the causes, other than its values, for which an operator is not portable.

        The walk sees neither what an `@overload` reads, nor an address that is compiled in.
        """
        kernels = (arguments[0] for method, arguments in self._call.steps if method == "launch")
        return not (
            any(kernel.not_portable for kernel in kernels)
            or definitions_named(names_in(function.__code__))
            or definitions_of(templates_of(function))
        )


def _held_by(register: Object, function: FunctionType) -> Iterator[tuple[str | None, Object, Any]]:
    """Yield the name, the register and the value of each default, free variable and global."""
    code, defaults = function.__code__, register.attribute("__defaults__")
    if values := function.__defaults__:
        parameters = code.co_varnames[: code.co_argcount][-len(values) :]
        yield from zip(parameters, defaults.items(len(values)), values, strict=True)
    else:
        defaults.require_is(values)
    if cells := function.__closure__:
        held = register.attribute("__closure__").items(len(cells))
        for name, cell, example in zip(code.co_freevars, held, cells, strict=True):
            yield name, cell.attribute("cell_contents"), example.cell_contents
    if names := names_in(code):
        namespace = register.attribute("__globals__")
    for name in names:
        (entry := namespace.entry(name)).is_nonzero().require(name in function.__globals__)
        if name in function.__globals__:
            is_shadowed = name in code.co_freevars or name in code.co_varnames
            entry = register.code.owned("Py_NewRef", entry)  # another thread may assign to it
            yield None if is_shadowed else name, entry, function.__globals__[name]


def _guard_constant(register: Object, value: Any, is_portable: bool) -> None:
    """Guard a value, if it cannot change in place. `is_portable` says that it is known to be."""
    if _is_unique_dtype(value) or any(value is each for each in _SINGLETONS):
        return register.require_is(value)
    if callable(value) and not (is_portable or freeze(value).is_portable):
        raise UnboundError
    if isinstance(value, _UNIQUE):
        return register.require_is(value)
    if has_bits(value):
        return require_bits(register, value)
    register.require_type(type(value))
    is_dtype = isinstance(value, np.dtype) and value.base.names is None  # names can be assigned to
    if is_dtype or type(value) in (int, str, bytes):
        return register.require_equal(value)
    if hasattr(value, "__cuda_stream__"):
        return _guard_stream(register, value)
    raise UnboundError


def _guard_stream(register: Object, stream: Any) -> None:
    """Given its class, what a stream answers settles its handle. `handle_of` takes much longer."""
    answer = callable(protocol := stream.__cuda_stream__) and protocol()
    if type(answer) is tuple and all(type(item) is int for item in answer):
        register.code.call(register.attribute("__cuda_stream__")).require_equal(answer)
    else:
        register.code.call(handle_of, register).require_equal(handle_of(stream))


def _is_unique_dtype(value: Any) -> bool:
    """Tell whether this is a scalar class of NumPy's, or a dtype of PyTorch's."""
    if isinstance(value, type):
        return issubclass(value, np.generic)
    return isinstance(value, getattr(sys.modules.get("torch"), "dtype", ()))
