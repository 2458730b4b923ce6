"""Stopping a kernel with a message, as `assert` does in CUDA C++."""

import contextlib
import hashlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

from numba_addrspace import _numba
from numba_addrspace._numba import cgutils
from numba_addrspace.lowering import unit
from numba_addrspace.lowering.forms import form_of, location_of, statement_being_lowered
from numba_addrspace.lowering.primitives import Host, primitive
from numba_addrspace.types import AddressSpace, Location

_on_exception = ContextVar("problem_on_exception", default="")


@primitive("__assertfail")
def _assert_fail(host: Host, message: ir.Value, *place: ir.Value) -> None:
    def fail(execution: Any, pointer: int) -> None:
        raise execution.error("trap", bytes(execution.read(pointer))[:-1].decode())

    host.python(fail, message)


def stop_unless(builder: ir.IRBuilder, condition: ir.Value, problem: str) -> None:
    """If `condition` is false, end the launch. The driver prints `problem` and the line.

    An exception would not do: outside a debug build it ends the thread, and nobody is told.
    """
    file, line = location_of(statement_being_lowered(builder)) or Location("", 0)
    form = form_of(builder.module)
    function = form.func_ir.func_id.func_name if form else ""
    with cgutils.if_unlikely(builder, builder.not_(condition)):
        message, file_name, function_name = (_text(builder, s) for s in (problem, file, function))
        place = file_name, cgutils.int32_t(line), function_name
        _assert_fail(builder, ir.VoidType(), message, *place, cgutils.intp_t(1))
        builder.unreachable()


def stopping_on_exceptions(problem: str) -> contextlib.AbstractContextManager[None]:
    """A call that is lowered within the block ends the launch if its callee raises."""
    return unit.setting(_on_exception, problem)


@_numba.pass_on_exception
def _pass_on_exception(
    stock: Callable[..., None], convention: Any, builder: ir.IRBuilder, status: Any
) -> None:
    if problem := _on_exception.get():
        stop_unless(builder, status.is_ok, problem)
    stock(convention, builder, status)


def _text(builder: ir.IRBuilder, text: str) -> ir.Value:
    """Global memory holds it, since constant memory is scarce."""
    encoded = text.encode(errors="replace") + b"\0"
    name = f"_addrspace_text_{hashlib.sha256(encoded).hexdigest()[:16]}"
    if name not in builder.module.globals:
        contents = cgutils.make_bytearray(encoded)
        variable = ir.GlobalVariable(builder.module, contents.type, name, AddressSpace.GLOBAL.value)
        variable.linkage, variable.global_constant = "internal", True
        variable.initializer = contents
    return builder.addrspacecast(builder.module.globals[name], cgutils.voidptr_t)
