"""The definitions of the copies and fills in `nas.block`."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace.device import block
from numba_addrspace.device.builtins import Does, Emitter, choice, defines
from numba_addrspace.device.copying import COPIES, FILLS, define_copy, define_fill
from numba_addrspace.lowering.copy import cp_async
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.types import Operation
from numba_addrspace.types.copies import MAX_GROUPS

_DST, _SRC = (Does(Operation.COLLECTIVE, name) for name in ("dst", "src"))


@defines(block.copy, "block.copy", "method sync", [*COPIES, _DST, _SRC])
def _copy(**arguments: Any) -> tuple[types.Type, Emitter]:
    return define_copy("block.copy", **arguments)


@defines(block.fill, "block.fill", "sync", [*FILLS, _DST])
def _fill(**arguments: Any) -> tuple[types.Type, Emitter]:
    return define_fill("block.fill", **arguments)


@defines(block.copy_async, "block.copy_async", "method", [*COPIES, _DST, _SRC])
def _copy_async(**arguments: Any) -> tuple[types.Type, Emitter]:
    return define_copy("block.copy_async", **arguments)


@defines(block.commit, "block.commit")
def _commit() -> tuple[types.Type, Emitter]:
    cc = architecture()
    return types.none, lambda context, builder: cp_async.commit(builder, cc)


@defines(block.wait, "block.wait", "pending")
def _wait(pending: Any) -> tuple[types.Type, Emitter]:
    choice("block.wait", "pending", pending, range(MAX_GROUPS))
    cc = architecture()

    def emit(context: Any, builder: ir.IRBuilder) -> None:
        if not pending:
            cp_async.commit(builder, cc)
        cp_async.wait(builder, cc, pending)

    return types.none, emit
