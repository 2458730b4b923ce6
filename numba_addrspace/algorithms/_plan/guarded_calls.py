"""Calls from an algorithm's kernel to a user's operator, and conversions of what they pass."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace.device.builtins import Emitter, defines
from numba_addrspace.device.host import kernel_only
from numba_addrspace.lowering.core.device_calls import calling
from numba_addrspace.lowering.ptx.traps import trapping_exceptions


def call_or_trap(function: Any, argument: Any) -> Any:
    """Return `function(argument)`, and trap if it raises.

    The exception would end one thread unseen, with its results unwritten and others waiting for it.
    """
    kernel_only("call_or_trap")


@defines(call_or_trap, "call_or_trap")
def _call_or_trap(function: types.Type, argument: types.Type) -> tuple[types.Type, Emitter]:
    result, call = calling(function, argument)

    def emit(context: Any, builder: ir.IRBuilder, _: ir.Value, operand: ir.Value) -> ir.Value:
        with trapping_exceptions("an operator raised, as an index past a tuple's end does"):
            return call(context, builder, operand)

    return result, emit


def convert(value: Any, wanted: Any) -> Any:
    """Return `wanted(value)`, where the type may also be a tuple's, a time's or a weak number's."""
    kernel_only("convert")


@defines(convert, "convert")
def _convert(value: types.Type, wanted: Any) -> tuple[types.Type, Emitter]:
    result = wanted.instance_type
    return result, lambda context, builder, held, _: context.cast(builder, held, value, result)
