"""Reading one statement of Numba's IR."""

from typing import Any

from numba_addrspace._numba import numba_ir

Statement = Any
Variable = Any

SET_ITEM = numba_ir.setitem_types + numba_ir.staticsetitem_types


def expression(node: Any, *kinds: str) -> Any:
    """Return the expression that `node` is or assigns, if it is of one of these kinds."""
    value = node.value if isinstance(node, numba_ir.assign_types) else node
    return value if isinstance(value, numba_ir.expr_types) and value.op in kinds else None


def argument(call: Any, position: int, name: str) -> Variable:
    """Return an argument of `call`, given by position or by name, or None."""
    return call.args[position] if position < len(call.args) else dict(call.kws).get(name)


def index_of(access: Any) -> Any:
    """Return the index of an item access: a variable if there is one, or else its value."""
    # Stock takes even `threadIdx.x` for a constant, whose value is then a property.
    is_static = not isinstance(access.index, numba_ir.var_types)
    is_plain = isinstance(access.index, int | str)
    return (access.index_var or access.index) if is_static and not is_plain else access.index
