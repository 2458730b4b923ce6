"""Device functions that return arrays: a view of what outlives them, or their own by value."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import NumbaError, cgutils, numba_ir, seams
from numba_addrspace._numba.pipeline import LOCAL_SYMBOL, retype, value_of
from numba_addrspace.analysis.misuse.whole_program import ESCAPE
from numba_addrspace.analysis.places import ArraySlot, Dataflow
from numba_addrspace.analysis.split_results import Overlaps
from numba_addrspace.analysis.statements import Statement, expression
from numba_addrspace.lowering.arrays import buffers
from numba_addrspace.lowering.arrays.evaluator import Evaluator
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.core.specialisations import refuse_at, statement_being_lowered
from numba_addrspace.types import AddressSpace, CUDAArray, space_of
from numba_addrspace.types.array import ByValue
from numba_addrspace.types.numpy_types.array_expressions import (
    ByValueCall,
    expressions_in,
    is_small,
    known_shape,
    local_array,
)
from numba_addrspace.types.structure import by_value_parts, memory_in, parts, rebuild

_OWNERSHIP, _DOUBTS = "_addrspace_ownership", "_addrspace_doubts"


@seams.inference_pass
def _infer_arrays(stock: Callable[..., bool], inference: Any, state: Any) -> bool:
    function = unit.current()
    try:
        stock(inference, state)
    except NumbaError as error:  # stock allows only an argument, and checks that last of all
        if not (function.typed and "Only accept returning of array passed into" in str(error)):
            raise
    if function.typed and not function.is_kernel and not state.typing_errors:
        held = [*memory_in(state.return_type), *expressions_in(state.return_type)]
        if any(not isinstance(each, types.Record) for each in held):
            _pack_results(state, Dataflow(state.func_ir, state.typemap, state.calltypes))
    return True


def _pack_results(state: Any, body: Dataflow) -> None:
    returns = [s for s in body.statements if isinstance(s, numba_ir.return_types)]
    casts = [assignment for s in returns for assignment in body.assignments[s.value.name]]
    is_own = {
        (id(cast), place.part): _ownership(body, place)
        for cast in casts
        for place in body.places(cast.target)
    }
    for cast in casts if list(expressions_in(state.return_type)) else ():
        if any(True in is_own[id(cast), place.part] for place in body.places(cast.target)):
            found = ESCAPE.named("an expression of run-time size that reads an array")
            refuse_at(cast, found)
    if any(isinstance(t, types.RecursiveCall) for t in state.typemap.values()):
        return  # whose calls have been typed already. The check of the whole program refuses it.
    counter, overlaps = itertools.count(), Overlaps(body).returned

    def packed(held: types.Type) -> types.Type:
        if isinstance(held, types.BaseTuple | types.Optional):
            return rebuild(held, list(map(packed, parts(held))))
        own = [next(counter) for _ in memory_in(held)]
        if not (isinstance(held, CUDAArray) and is_small(known_shape(held))):
            return held
        origins = set().union(*(found for (_, part), found in is_own.items() if part in own))
        others = tuple(sorted(overlaps[own[0]]))
        if origins == {True}:
            return ByValue(local_array(held.dtype, held.extents), is_certain=True, overlaps=others)
        layout = "C" if held.layout == "C" else "A"
        loose = CUDAArray.of(held, layout=layout, alignment=None, aligned_rows=False)
        return ByValue(loose, is_certain=False, overlaps=others) if True in origins else held

    if (result := packed(state.return_type)) != state.return_type:
        vars(state.func_ir.func_id)[_OWNERSHIP] = state.return_type, is_own
        state.return_type = result
        for cast in casts:
            retype(state.typemap, cast.target, result)


def _ownership(body: Dataflow, place: ArraySlot) -> set[bool]:
    """Return True if a place may lie in the function's own frame, and False if it may not."""
    found, pending, seen = set[bool](), [place], set()
    while pending:
        if (place := pending.pop()) in seen:
            continue
        seen.add(place)
        for assignment in body.assignments[place.name]:
            memory = body.memory(assignment.target)[place.part :][:1]
            if memory and space_of(memory[0]) not in (AddressSpace.LOCAL, AddressSpace.GENERIC):
                found.add(False)
                continue
            is_new = place.part in body.new_parts(assignment) or body.allocates(assignment)
            is_sure = body.new_parts(assignment).get(place.part) or body.allocates(assignment)
            pending += (sources := body.sources(assignment, place.part))
            is_opaque = expression(assignment, "call") and not body.original(assignment, place.part)
            found |= {True} if is_new else set()
            is_none = not sources and (
                expression(assignment, "cast", "null")
                or isinstance(assignment.value, numba_ir.var_types)
            )
            found |= {False} if not (is_sure or is_none) and (is_opaque or not sources) else set()
    return found


@seams.infer_call
def _unpack_result(stock: Callable[..., Any], inferer: Any, function: Any, *arguments: Any) -> Any:
    signature = stock(inferer, function, *arguments)
    if signature is None or not by_value_parts(signature.return_type):
        return signature
    return ByValueCall(_unpacked_type(signature.return_type), signature)


def _unpacked_type(held: types.Type) -> types.Type:
    if isinstance(held, ByValue):
        return held.array
    return rebuild(held, list(map(_unpacked_type, parts(held))))


def _each_array(
    lower: Any, source: Any, target: Any, value: ir.Value, convert: Callable[..., ir.Value], at: int
) -> ir.Value:
    """Convert between a result and its packed form. `at` counts the arrays before this one."""
    if isinstance(source, ByValue) or isinstance(target, ByValue):
        return convert(at, source, target, value)
    if source == target:
        return value
    if isinstance(source, types.Optional):
        given, result = (
            lower.context.make_helper(lower.builder, *x) for x in [(source, value), (target,)]
        )
        result.valid = given.valid
        with lower.builder.if_then(given.valid):
            result.data = _each_array(lower, source.type, target.type, given.data, convert, at)
        return value_of(result)
    values, items = cgutils.unpack_tuple(lower.builder, value, len(source)), []
    for each in zip(source, target, values, strict=True):
        items.append(_each_array(lower, *each, convert, at))
        at += len(list(memory_in(each[0])))
    return lower.context.make_tuple(lower.builder, target, items)


@seams.lower_expression
def _pack_result(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, node: Any
) -> ir.Value:
    if node.op != "cast" or not by_value_parts(result_type):
        return stock(lower, result_type, node)
    plain, is_own = vars(lower.func_ir.func_id)[_OWNERSHIP]
    pack = functools.partial(_packed, lower, is_own, statement_being_lowered(lower.builder))
    return _each_array(lower, plain, result_type, stock(lower, plain, node), pack, 0)


def _packed(
    lower: Any, is_own: Any, cast: Statement, part: int, held: Any, packed: ByValue, array: ir.Value
) -> ir.Value:
    context, builder, origins = lower.context, lower.builder, is_own[id(cast), part]
    result, data = (
        context.get_constant_null(packed),
        context.make_array(held)(context, builder, array).data,
    )
    # An instruction and no constant, so that `_settle_doubts` can give it other operands.
    flag = builder.or_(cgutils.bool_t(True in origins), cgutils.false_bit)
    if len(origins) > 1:
        vars(builder).setdefault(_DOUBTS, []).append((flag, data))
    own = local_array(held.dtype, held.extents)
    memory = buffers.allocate(context, builder, own)
    with builder.if_then(flag):
        copy = buffers.array_at(context, builder, own, memory)
        buffers.copy(Evaluator(context, builder), held, array, own, copy)
    contents = builder.load(builder.bitcast(memory, result.type.elements[2].as_pointer()))
    result = builder.insert_value(builder.insert_value(result, flag, 1), contents, 2)
    # An address that nothing will read would still keep the array out of registers.
    return result if packed.is_certain else builder.insert_value(result, array, 0)


@seams.lower_body
def _settle_doubts(stock: Callable[..., ir.Block], lower: Any) -> ir.Block:
    """Whether a result is the function's own is told by its address, once all buffers exist."""
    entry, builder = stock(lower), lower.builder
    slots = (
        each for each in lower.function.entry_basic_block.instructions if each.opname == "alloca"
    )
    own = [slot for slot in slots if LOCAL_SYMBOL in slot.name] if _DOUBTS in vars(builder) else []
    for flag, data in vars(builder).get(_DOUBTS, ()):
        with builder.goto_block(flag.parent):
            builder.position_before(flag)
            tests = [buffers.is_within(lower.context, builder, [data], slot) for slot in own]
            flag.operands = functools.reduce(builder.or_, tests), cgutils.false_bit
    return entry


def unpacked(
    lower: Any, held: types.Type, value: ir.Value, new_array: Callable[[int, CUDAArray], ir.Value]
) -> ir.Value:
    """Return a call's result, with what the callee owned in arrays from `new_array`."""
    context, builder = lower.context, lower.builder

    def unpack(part: int, packed: ByValue, wanted: CUDAArray, fields: ir.Value) -> ir.Value:
        array, is_own, contents = cgutils.unpack_tuple(builder, fields, 3)
        own = new_array(part, own_type := local_array(wanted.dtype, wanted.extents))
        data = context.make_array(own_type)(context, builder, own).data
        pointer = builder.bitcast(data, contents.type.as_pointer())
        builder.store(contents, in_space(builder, own_type, pointer))
        return own if packed.is_certain else builder.select(is_own, own, array)

    return _each_array(lower, held, _unpacked_type(held), value, unpack, 0)
