"""Stopping a kernel with a message, as `assert` does in CUDA C++."""

from typing import Any

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.forms import form_of, location_of, statement_being_lowered
from numba_addrspace.lowering.primitives import Host, primitive
from numba_addrspace.types import AddressSpace, Location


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


def _text(builder: ir.IRBuilder, text: str) -> ir.Value:
    """Global memory holds it, since constant memory is scarce."""
    contents = cgutils.make_bytearray(text.encode(errors="replace") + b"\0")
    variable = cgutils.add_global_variable(
        builder.module, contents.type, "_addrspace_text", AddressSpace.GLOBAL.value
    )
    variable.linkage, variable.global_constant, variable.initializer = "internal", True, contents
    return builder.addrspacecast(variable, cgutils.voidptr_t)
