"""`record.field = value` becomes `record.field[...] = value`, if the field is an array.

Stock copies as many elements as the field has, whatever the value's shape, strides and overlap.
Only types tell which fields are arrays, so inference refuses such a store, and runs again once it
has been rewritten.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from numba_addrspace._numba import numba_ir, seams
from numba_addrspace._numba.pipeline import redefine_all
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.statements import SET_ITEM, Statement, Variable, expression, index_of
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.structure import unless_none


def _array_field(owner: types.Type | None, key: Any) -> str | None:
    """Return the field that a name or a position stands for, if it is a record's array."""
    record, key = unless_none(owner), getattr(key, "literal_value", key)
    if not (isinstance(record, types.Record) and unit.current().typed):
        return None
    names = list(record.fields)
    name = names[key] if isinstance(key, int) and -len(names) <= key < len(names) else key
    is_field = isinstance(name, str) and name in record.fields
    return name if is_field and isinstance(record.typeof(name), types.NestedArray) else None


@seams.resolve_setattr
def _refuse_field_attribute(
    stock: Callable[..., Any], context: Any, owner: types.Type, name: str, value: types.Type
) -> Any:
    return None if _array_field(owner, name) else stock(context, owner, name, value)


@seams.resolve_function
def _refuse_field_key(
    stock: Callable[..., Any], context: Any, function: Any, args: Any, kws: Any
) -> Any:
    key = getattr(function, "typing_key", function)
    is_store = key is operator.setitem or key == "static_setitem"
    return None if is_store and _array_field(*args[:2]) else stock(context, function, args, kws)


def store_through_views(body: Body) -> bool:
    """Rewrite the stores whose types are known by now, and tell whether there were any."""
    is_changed = False
    for block in body.func_ir.blocks.values():
        statements = []
        for statement in block.body:
            name = _field_stored(body, statement)
            statements += _through_view(body, block.scope, statement, name) if name else [statement]
            is_changed |= bool(name)
        block.body[:] = statements
    if is_changed:
        redefine_all(body.func_ir)
    return is_changed


def _field_stored(body: Body, statement: Statement) -> str | None:
    if isinstance(statement, numba_ir.setattr_types):
        return _array_field(body.type(statement.target), statement.attr)
    if isinstance(statement, SET_ITEM):
        key = index_of(statement)
        key = body.type(key) if isinstance(key, numba_ir.var_types) else key
        return _array_field(body.type(statement.target), key)
    return None


def _through_view(body: Body, scope: Any, store: Statement, name: str) -> list[Statement]:
    if _is_updated_already(body, store.value):
        return []
    statements, value, loc = [], store.value, store.loc

    def assign(node: Any) -> Variable:
        statements.append(numba_ir.Assign(node, scope.redefine("$field", loc), loc))
        return statements[-1].target

    view = assign(numba_ir.Expr.getattr(store.target, name, loc))
    if isinstance(body.type(value), types.BaseTuple):  # which then has a shape, and broadcasts
        function = assign(numba_ir.Global("array", np.array, loc))
        dtype = assign(numba_ir.Expr.getattr(view, "dtype", loc))
        value = assign(numba_ir.Expr.call(function, [value, dtype], (), loc))
    everything = assign(numba_ir.Const(..., loc))
    return [*statements, numba_ir.SetItem(view, everything, value, loc)]


def _is_updated_already(body: Body, value: Variable) -> bool:
    """`record.field += b` updates the field, and then assigns it to itself."""
    update = expression(body.definition(value), "inplace_binop") if value.is_temp else None
    return bool(update and update.lhs.is_temp and isinstance(body.type(update.lhs), types.Array))
