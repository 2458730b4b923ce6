"""The objects of one compile: Numba's IR, type inference, lowering and llvmlite's builder."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from numba_addrspace._numba.imports import find, require

require("numba.cuda.core.ir:FunctionIR", "_definitions")
require("numba.cuda.core.typeinfer:TypeInferer", "_skip_recursion")
require("numba.cuda.lowering:CUDALower", "_disable_sroa_like_opt _lower_call_normal")
require("numba.cuda.debuginfo:CUDADIBuilder", "_var_type")
require("numba.core.datamodel.models:StructModel", "_fields")
require("numba.core.options:DefaultOptions", "_nrt")
require("llvmlite.ir:IRBuilder", "_insert")
_build_definitions = find("numba.cuda.core.ir_utils:build_definitions")
_ValueProxy = require("numba.cuda.cgutils:ValueStructProxy", "_builder _getvalue _make_refs")

# How the symbols of stock's allocations and captured arrays begin.
SHARED_SYMBOL, LOCAL_SYMBOL, CONSTANT_SYMBOL = "_cudapy_smem", "_cudapy_lmem", "_cudapy_cmem"
WITHOUT_NRT = {"_nrt": False}  # an option of `numba.njit`


def define(func_ir: Any, variable: Any, node: Any) -> None:
    """Make `node` the one definition of a variable, for `get_definition`."""
    func_ir._definitions[variable.name] = [node]


def replace_value(func_ir: Any, statement: Any, node: Any) -> None:
    """Make `node` the right-hand side of an assignment, whose variable may have others."""
    definitions = func_ir._definitions[statement.target.name]
    definitions[:] = [node if each is statement.value else each for each in definitions]
    statement.value = node


def retype(typemap: Any, variable: Any, numba_type: Any) -> None:
    """Give a variable another type after inference, whose table refuses a second assignment."""
    typemap.pop(variable.name)
    typemap[variable.name] = numba_type


def redefine_all(func_ir: Any) -> None:
    """Bring `get_definition` up to date, after statements have come and gone."""
    func_ir._definitions = _build_definitions(func_ir.blocks)


def skips_recursion(inferer: Any) -> bool:
    """Tell whether this is the first look at a function, which only seeks its return type."""
    return inferer._skip_recursion


def keeps_variables(lower: Any) -> bool:
    """Tell whether each variable gets a slot on the stack, for a debugger."""
    return lower._disable_sroa_like_opt


def lower_plain_call(lower: Any, function_type: Any, call: Any, signature: Any) -> Any:
    """Lower a call of a function that is compiled already."""
    return lower._lower_call_normal(function_type, call, signature)


def folded_arguments(lower: Any, call: Any, signature: Any) -> list[Any]:
    """Return the values that a call passes, in the order and of the types of its signature."""
    callee = lower.typeof(call.func.name)
    return list(lower.fold_call_args(callee, signature, call.args, call.vararg, call.kws))


def insert(builder: Any, instruction: Any) -> None:
    """Add an instruction for which llvmlite's builder has no method."""
    builder._insert(instruction)


def fields_of(model: Any) -> tuple[str, ...]:
    """Return the names of the members of a struct's data model."""
    return model._fields


def debug_type(debug_builder: Any, llvm_type: Any, model: Any) -> Any:
    """Return stock's description of a value, for a debugger."""
    size = debug_builder.cgctx.get_abi_sizeof(llvm_type)
    return debug_builder._var_type(llvm_type, size, datamodel=model)


def value_of(proxy: Any) -> Any:
    """Return the struct that a proxy, such as `make_array`'s, holds."""
    return proxy._getvalue()


def with_constants(proxy: Any, field: str, known: Sequence[int | None]) -> Any:
    """Return a proxy's tuple of integers, with a constant for each item that is `known`."""
    word = ir.IntType(64)
    if None not in known:
        return ir.ArrayType(word, len(known))(list(known))
    items = proxy.__getattr__(field)
    for index, item in enumerate(known):
        items = items if item is None else proxy._builder.insert_value(items, word(item), index)
    return items


def plain_proxy(array_proxy: Any) -> Any:
    """Stock's looks for an `__array__` lowering, and reloads every registry on finding none."""
    return type("ArrayProxy", (array_proxy,), {"_make_refs": _ValueProxy._make_refs})
