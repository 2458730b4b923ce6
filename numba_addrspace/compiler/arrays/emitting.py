"""The lowering of statements that make, copy or store the result of an array expression."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from numba_addrspace._numba import array_lowering, cgutils, lowering_registry, seams
from numba_addrspace._numba.pipeline import lower_plain_call
from numba_addrspace.analysis.placement import Lifetimes, Placement
from numba_addrspace.analysis.places import ArraySlot, Dataflow, new_parts
from numba_addrspace.analysis.split_results import Overlaps, split_parts
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.compiler.arrays import results
from numba_addrspace.compiler.callees import library_called
from numba_addrspace.lowering.arrays import buffers, stores
from numba_addrspace.lowering.arrays.evaluator import Evaluator
from numba_addrspace.lowering.arrays.nests import count, word
from numba_addrspace.lowering.core.specialisations import refuse_at, statement_being_lowered
from numba_addrspace.lowering.overrides.indexing import as_integers
from numba_addrspace.types import CUDAArray
from numba_addrspace.types.numpy_types.array_expressions import (
    ArrayCall,
    ArrayExpression,
    ByValueCall,
    Default,
)
from numba_addrspace.types.weak import has_double

_FRAME = "_addrspace_arrays"


class _Frame:
    """The buffers of the function that is being lowered."""

    def __init__(self, lower: Any, body: Dataflow, placement: Placement) -> None:
        self.lower, self.body, self.placement = lower, body, placement
        self._buffers: dict[ArraySlot, list[ir.Value]] = {}

    def new_array(self, part: int, held: CUDAArray) -> ir.Value:
        """Return an array for one part of the current statement's result."""
        lower, context, builder = self.lower, self.lower.context, self.lower.builder
        statement = statement_being_lowered(builder)
        holders = sorted(self.placement.holders.get(id(statement), ()))
        variables = (self.body.assignments[name][0].target for name in holders)
        wanted = 1 + sum(map(self._most_arrays, variables))
        own = self._buffers.setdefault(ArraySlot(statement.target.name, part), [])
        own += (buffers.allocate(context, builder, held) for _ in range(wanted - len(own)))
        pointers = [
            p for name in holders for p in buffers.pointers_in(builder, lower.loadvar(name))
        ]
        memory = own[wanted - 1]
        for other in own[: wanted - 1]:
            is_taken = buffers.is_within(context, builder, pointers, other)
            memory = builder.select(is_taken, memory, other)
        return buffers.array_at(context, builder, held, memory)

    def _most_arrays(self, variable: Variable) -> int:
        is_expression = isinstance(held := self.body.held(variable), ArrayExpression)
        return len(list(held.arrays()) if is_expression else self.body.places(variable))


@seams.begin_lowering
def _place_small_arrays(stock: Callable[..., None], lower: Any) -> None:
    typemap, calltypes = lower.fndesc.typemap, lower.fndesc.calltypes
    has_expressions = any(isinstance(each, ArrayExpression) for each in typemap.values())
    has_new_arrays = any(map(new_parts, calltypes.values()))
    if (
        has_expressions
        or has_new_arrays
        or any(isinstance(s, ArrayCall) for s in calltypes.values())
    ):
        body = Dataflow(lower.func_ir, typemap, calltypes, library_called)
        lifetimes = Lifetimes(body)
        for statement, found in lifetimes.stale_expressions() if has_expressions else ():
            refuse_at(statement, found)
        if any(map(split_parts, calltypes.values())):
            for statement, found in Overlaps(body).lost_writes:
                refuse_at(statement, found)
        placement = lifetimes.placement() if has_new_arrays else Placement(set(), {})
        vars(lower)[_FRAME] = _Frame(lower, body, placement)
    stock(lower)


@seams.lower_assignment
def _copy_to_owner(
    stock: Callable[..., ir.Value], lower: Any, held: types.Type, statement: Statement
) -> ir.Value:
    value, frame = stock(lower, held, statement), vars(lower).get(_FRAME)
    if not frame or statement.target.name not in frame.placement.owners:
        return value
    if frame.body.new_parts(statement) or expression(statement, "null", "undef"):
        return value
    context, builder, parts = lower.context, lower.builder, itertools.count()

    def owned(held: types.Type, value: ir.Value) -> ir.Value:
        if isinstance(held, types.BaseTuple):
            items = cgutils.unpack_tuple(builder, value, len(held))
            return context.make_tuple(builder, held, list(map(owned, held, items)))
        if not isinstance(held, CUDAArray):
            return value
        own = frame.new_array(next(parts), held)
        if not frame.body.allocates(statement):
            buffers.copy(Evaluator(context, builder), held, value, held, own)
        return own

    return owned(held, value)


@seams.lower_expression
def _lower_array_operations(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, node: Any
) -> ir.Value:
    signature, context, builder = lower.fndesc.calltypes.get(node), lower.context, lower.builder
    if isinstance(signature, ByValueCall):
        packed = lower_plain_call(lower, lower.typeof(node.func.name), node, signature.packed)
        value = results.unpacked(
            lower, signature.packed.return_type, packed, vars(lower)[_FRAME].new_array
        )
    elif isinstance(signature, ArrayCall):
        value = _call(lower, node, signature)
    else:
        return stock(lower, result_type, node)
    return context.cast(builder, value, signature.return_type, result_type)


def _arguments(lower: Any, node: Any) -> dict[Any, tuple[ir.Value, types.Type]]:
    """Return the value and the type of each argument, by position or keyword."""

    def load(variable: Variable) -> tuple[ir.Value, types.Type]:
        held = lower.typeof(variable.name)
        return lower.loadvar(variable.name), getattr(held, "this", held)

    if node.op != "call":
        names = {"unary": "value", "getitem": "value index", "static_getitem": "value index_var"}
        return dict(
            enumerate(load(getattr(node, n)) for n in names.get(node.op, "lhs rhs").split())
        )
    is_method = isinstance(lower.typeof(node.func.name), types.BoundFunction)
    given = list(map(load, [node.func] * is_method + list(node.args)))
    if node.vararg:
        rest, held = load(node.vararg)
        given += zip(cgutils.unpack_tuple(lower.builder, rest, len(held)), held, strict=True)
    return dict(enumerate(given)) | {name: load(variable) for name, variable in node.kws}


def _call(lower: Any, node: Any, call: ArrayCall) -> ir.Value:
    context, builder, found = lower.context, lower.builder, call.expression
    evaluator, given = Evaluator(context, builder), _arguments(lower, node)

    def operand(source: Any, wanted: types.Type) -> ir.Value:
        if isinstance(source, Default):
            return context.get_constant_generic(builder, wanted, source.value)
        value, held = given[source]
        if isinstance(wanted, ArrayExpression) and held != wanted:  # a conversion of its elements
            return cgutils.make_anonymous_struct(builder, [operand(source, wanted.operands[0])])
        if isinstance(wanted, types.Literal) and held != wanted:
            return context.get_constant_generic(builder, wanted, wanted.literal_value)
        return context.cast(builder, value, held, wanted)

    values = list(map(operand, call.sources, found.operands))
    if call.return_type == found:
        return cgutils.make_anonymous_struct(builder, values)
    if found.function in (len, operator.getitem):
        return _look_into(evaluator, found, *values)
    source = evaluator.expression(found, values)
    if call.out is not None:
        stores.assign(
            evaluator, call.return_type, out := operand(call.out, call.return_type), source
        )
        return out
    if not found.ndim:
        return source.at([]).value
    array = vars(lower)[_FRAME].new_array(0, call.return_type)
    if found.function is not np.empty:
        stores.fill(evaluator, call.return_type, array, source)
    return array


def _look_into(evaluator: Evaluator, found: ArrayExpression, *values: ir.Value) -> ir.Value:
    context, builder = evaluator.context, evaluator.builder
    whole = evaluator.operand(found.operands[0], values[0])
    if found.function is len:
        return word(whole.shape[0])
    index = as_integers(context, builder, found.operands[1], values[1])
    wrap = functools.partial(array_lowering.fix_integer_index, context, builder, types.intp)
    return whole.at(list(map(wrap, index, map(word, whole.shape)))).value


@lowering_registry.lower_getattr_generic(ArrayExpression)
def _attribute(
    context: Any, builder: ir.IRBuilder, held: ArrayExpression, value: ir.Value, name: str
) -> ir.Value:
    shape = Evaluator(context, builder).operand(held, value).shape
    if name == "shape":
        return cgutils.pack_array(builder, list(map(word, shape)))
    return word(held.ndim if name == "ndim" else count(builder, shape))


@seams.lower_store
def _store(
    stock: Callable[..., Any],
    lower: Any,
    whole: Variable,
    index: Variable,
    value: Variable,
    sig: Any,
) -> Any:
    if (frame := vars(lower).get(_FRAME)) and _is_stored_already(frame.body, whole, index, value):
        return None
    if not isinstance(held := lower.typeof(value.name), ArrayExpression):
        return stock(lower, whole, index, value, sig)
    context, builder = lower.context, lower.builder
    view = context.typing_context.resolve_function_type(operator.getitem, sig.args[:2], {})
    array = lower.lower_getitem(view.return_type, None, whole, index, view)
    evaluator = Evaluator(context, builder, has_double(view.return_type))
    source = evaluator.operand(held, lower.loadvar(value.name))
    return stores.assign(evaluator, view.return_type, array, source)


def _is_stored_already(body: Dataflow, whole: Variable, index: Variable, value: Variable) -> bool:
    """`a[i] += b` updates the view `a[i]`, and then assigns it to itself."""
    update = expression(body.definition(value), "inplace_binop") if value.is_temp else None
    if not (update and isinstance(body.type(update.lhs), types.Array)):
        return False
    view = expression(body.definition(update.lhs), "getitem", "static_getitem")
    if not (view and update.lhs.is_temp):
        return False
    subscript = view.index if view.op == "getitem" else view.index_var
    return subscript is not None and (view.value.name, subscript.name) == (whole.name, index.name)
