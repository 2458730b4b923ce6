"""What every binder has: guards on the backend and on the arrays, and then one call's steps."""

from collections.abc import Hashable, Iterator
from typing import Any

from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.backend.devices import Step
from numba_addrspace.runtime.launch import scopes
from numba_addrspace.runtime.launch.calls import Call, Operand
from numba_addrspace.runtime.stub.bytecode import Bytecode, Object, UnboundError


class Trace:
    """A binder for calls like one that has been made."""

    def __init__(self, call: Call) -> None:
        if call.has_entered or not call.is_typical or (call.scope and call.scope.capture):
            raise UnboundError
        if any(readback.is_read for readback in call.readbacks):  # and a binder would not wait
            raise UnboundError
        self.code, self._call = Bytecode(), call
        self._arrays: list[tuple[Object, Operand]] = []

    def read(self, array: Object, operand: Operand) -> View:
        """Guard all of an array but its address and its layout, and return those."""
        array.require_type(type(operand.array))
        self._arrays.append((array, operand))
        return operand.adapter.trace(array, operand.array, self._call.device)

    def guard_backend(self) -> None:
        """Guard all that is no argument."""
        call, code = self._call, self.code
        code.object(scopes.logs).length().require(0)
        if launches.current() is launches.GPU:
            code.call(launches.current).require_is(launches.GPU)
        else:
            code.call(_backend_for, call.named).require_equal(_backend_for(call.named))
        call.device.guard(code)
        for producer in call.in_order_with:  # a stream of another kind may get the same handle
            call.device.guard_in_order(code, producer, call.stream)
        code.native("PyErr_Occurred").require(0)  # as from a pointer that was no integer

    def queue(self, steps: list[Step]) -> None:
        """Do what the call did, with these steps in place of its own."""
        call, code = self._call, self.code
        for step in steps:
            call.device.bind(code, *step)
        for array, operand in self._arrays:
            if steps and operand.is_written and operand.adapter.note_write:
                code.call(operand.adapter.note_write, array)
        kept = [array for array, each in self._arrays if any(each.array is x for x in call.kept)]
        if kept and steps:
            code.call(call.device.hold, code.tuple(kept), call.stream)


def _backend_for(stream: int | None) -> Hashable:
    """Return what matters of the current one. Contexts come and go, on the same few streams."""
    backend, scope = launches.current(), scopes.claiming(stream)
    context = scope and (scope.handle, scope.device.resources, scope.capture)
    return backend.calls is None, backend.emulator and target.current(), context


def leaves_in(register: Object, value: Any) -> Iterator[tuple[Object, Any]]:
    """Guard how tuples and keywords nest in an argument, and yield its parts."""
    if isinstance(value, tuple):
        for each in zip(register.items(len(value), type(value)), value, strict=True):
            yield from leaves_in(*each)
    elif type(value) is dict:
        register.require_type(dict)
        register.length().require(len(value))
        for key, item in value.items():
            (found := register.entry(key)).require_any()
            yield from leaves_in(found, item)
    else:
        yield register, value
