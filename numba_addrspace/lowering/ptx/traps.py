"""Device asserts, which trap with a message as `assert` does in CUDA C++."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import cgutils, seams
from numba_addrspace.lowering.core import flags, unit
from numba_addrspace.lowering.core.specialisations import (
    location_of,
    note_statement,
    specialisation_of,
    statement_being_lowered,
    statement_of,
)
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive
from numba_addrspace.types import AddressSpace, Location

_SHOWS_EXCEPTIONS = "_addrspace_shows_exceptions"
_CODE = "__errcode__"  # where a debug build leaves its exception
_on_exception = ContextVar("problem_on_exception", default="")


@primitive("__assertfail")
def _assert_fail(host: HostBuilder, message: ir.Value, *place: ir.Value) -> None:
    def fail(execution: Any, pointer: int) -> None:
        raise execution.error("trap", bytes(execution.read(pointer))[:-1].decode())

    host.python(fail, message)


def device_assert(builder: ir.IRBuilder, condition: ir.Value, problem: str) -> None:
    """If `condition` is false, end the launch. The driver prints `problem` and the line.

    An exception would not do: it ends one thread, and the others may wait for that or use its part.
    """
    with cgutils.if_unlikely(builder, builder.not_(condition)):
        _fail(builder, statement_being_lowered(builder), problem)
        builder.unreachable()


def assert_or_raise(
    context: Any, builder: ir.IRBuilder, condition: ir.Value, problem: str, kind: type = ValueError
) -> None:
    """Do as `device_assert`, but in a debug build raise an exception, as stock does."""
    with cgutils.if_unlikely(builder, builder.not_(condition)):
        device_assert(builder, flags.is_set(builder, _SHOWS_EXCEPTIONS), problem)
        context.fndesc.call_conv.return_user_exc(builder, kind, (problem,))


def settled(modules: Sequence[ir.Module], module: ir.Module, text: str) -> str:
    """Return the `text` of one of a kernel's `modules`, told whether that is a debug build."""
    if _SHOWS_EXCEPTIONS in module.globals and any(n.endswith(_CODE) for n in modules[0].globals):
        return flags.with_flag(module, text, _SHOWS_EXCEPTIONS)
    return text


def trap_at(module: ir.Module, statement: Any, problem: str) -> None:
    """Have a statement that is lowered already end the launch, before it does anything."""
    # Its variables are allocated and zeroed in the entry block, which runs whether or not it does.
    blocks = (block for function in module.functions for block in function.blocks[1:])
    own = (i for block in blocks for i in block.instructions if statement_of(i) is statement)
    if first := next((i for i in own if not isinstance(i, ir.PhiInstr)), None):
        builder = ir.IRBuilder()
        builder.position_before(first)
        builder.debug_metadata = first.metadata.get("dbg")
        note_statement(_fail(builder, statement, problem), statement)


def _fail(builder: ir.IRBuilder, statement: Any, problem: str) -> ir.Instruction:
    file, line = location_of(statement) or Location("", 0)
    specialisation = specialisation_of(builder.module)
    function = specialisation.func_ir.func_id.func_name if specialisation else ""
    texts = problem, os.path.basename(file), function  # the machine code may be shipped
    message, file_name, function_name = (_text(builder, text) for text in texts)
    place = file_name, cgutils.int32_t(line), function_name
    return _assert_fail(builder, ir.VoidType(), message, *place, cgutils.intp_t(1))


def trapping_exceptions(problem: str) -> contextlib.AbstractContextManager[None]:
    """A call that is lowered within the block ends the launch if its callee raises."""
    return unit.setting(_on_exception, problem)


@seams.pass_on_exception
def _trap_on_exception(
    stock: Callable[..., None], convention: Any, builder: ir.IRBuilder, status: Any
) -> None:
    if problem := _on_exception.get():
        device_assert(builder, status.is_ok, problem)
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
