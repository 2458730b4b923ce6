"""Indexing, unpacking and loops, and the containers that a kernel does not have."""

from typing import Any

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace._numba.number_types import VectorType
from numba_addrspace.analysis.statements import SET_ITEM, Variable, expression
from numba_addrspace.compiler.diagnostics import remedies
from numba_addrspace.compiler.diagnostics.call_diagnoses import hint
from numba_addrspace.compiler.diagnostics.evidence import Evidence
from numba_addrspace.compiler.diagnostics.wording import counted, listed, nearest, noun, one
from numba_addrspace.types import Misuse
from numba_addrspace.types.half_types import NUMBERS
from numba_addrspace.types.numpy_types.array_expressions import KEEP, SMALL, ArrayExpression
from numba_addrspace.types.weak import Weak

_DISPLAYS = {"build_list": "list", "build_map": "dict", "build_set": "set"}
_ONE_TYPE = "give its items one type, as with float32(...), or use a constant index for each"


def container(failure: Evidence) -> Misuse | None:
    """A list, a dict or a set."""
    if failure.statement is None:
        return None
    variables = [*failure.operands(), *failure.statement.list_vars()]
    kinds = [noun(failure.body.held(variable)) for variable in variables]
    kinds += [_DISPLAYS[node.op]] if (node := failure.node(*_DISPLAYS)) else []
    if kind := next((kind for kind in kinds if kind in _DISPLAYS.values()), None):
        return Misuse(
            f"a kernel cannot make a {kind}, because it has no heap",
            "use a tuple for a few fixed items, or cuda.local.array with a constant size",
        )
    return None


def expression_of_arrays(failure: Evidence) -> Misuse | None:
    """An expression of run-time size, where only an array will do."""
    operands, call = failure.operands(), failure.node("call")
    if isinstance(failure.statement, SET_ITEM):
        operands = [failure.statement.target]
    elif access := failure.node("getitem", "static_getitem"):
        operands = [access.value]
    elif failure.node("binop", "unary", "inplace_binop") or (
        call
        and (
            failure.body.function(call) is bool
            or remedies.for_function(failure.qualified_name(call.func))
        )
    ):
        return None
    for each in operands:
        if isinstance(failure.body.held(each), ArrayExpression):
            problem = f"{failure.subject(each)} has a run-time size or over {SMALL} elements"
            return Misuse(
                f"{problem}, so it can only be stored or given to NumPy's functions", KEEP
            )
    return None


def iteration(failure: Evidence) -> Misuse | None:
    """A `for`, or an assignment to several names."""
    if not (node := failure.node("getiter", "exhaust_iter")):
        return None
    held, subject = failure.body.type(node.value), failure.subject(node.value)
    if node.op == "exhaust_iter":
        call = expression(failure.body.definition(node.value), "call")
        is_grid = call and failure.qualified_name(call.func).endswith((".grid", ".gridsize"))
        fix = f"give it a tuple of {counted(node.count, 'item')}"
        if is_grid:
            fix = (
                f"write {failure.body.spell(call.func)}({node.count}), or change the names to match"
            )
        return Misuse(f"cannot unpack {subject} into {counted(node.count, 'name')}", fix)
    if isinstance(held, types.BaseTuple):
        return Misuse(f"cannot loop over {subject}, whose items have different types", _ONE_TYPE)
    meant = "write range(n) to count up to n" if isinstance(held, types.Number) else hint([held])
    return Misuse(f"cannot loop over {subject}", meant or "loop over a range, an array or a tuple")


def item(failure: Evidence) -> Misuse | None:
    """`a[i]`, read or assigned."""
    if access := failure.node("getitem", "static_getitem"):
        whole, stored = access.value, None
    elif isinstance(access := failure.statement, SET_ITEM):
        whole, stored = access.target, access.value
    else:
        return None
    is_static = not isinstance(access.index, numba_ir.var_types)
    variable = access.index_var if is_static else access.index
    index = failure.body.type(variable) if variable else types.maybe_literal(access.index)
    held, subject = failure.body.type(whole), failure.subject(whole)
    field = getattr(index, "literal_value", None)

    if isinstance(field, str) and (fields := getattr(getattr(held, "dtype", held), "fields", ())):
        if field not in fields:
            meant = nearest(field, fields)
            fix = f"write `{meant}`" if meant else f"choose from {listed(fields)}"
            return Misuse(f"{subject} has no field `{field}`", fix)
        if stored and isinstance(held, types.Record):
            return field_store(failure, held, field, stored)
        return None
    if isinstance(held, types.Array):
        return _index(failure, whole, index) or (_store(failure, whole, stored) if stored else None)
    if isinstance(held, types.BaseTuple):
        return _of_tuple(subject, held, index, is_store=stored is not None)
    if isinstance(held, types.Number | types.Boolean):
        is_element = expression(failure.body.definition(whole), "getitem", "static_getitem")
        fix = "pass an array; a kernel gives its results back only through arrays"
        if is_element or not stored:
            fix = "index an array, with no more indices than it has dimensions"
        return Misuse(f"{subject} is a number, and cannot be indexed", fix)
    return Misuse(f"{subject} cannot be indexed", hint([held]) or "index an array or a tuple")


def field_store(failure: Evidence, record: types.Record, name: str, value: Variable) -> Misuse:
    """A value that a record's field cannot take."""
    problem = f"cannot store {failure.subject(value)} in the field `{name}`"
    return Misuse(problem, f"give it a value of type {record.typeof(name)}")


def _index(failure: Evidence, array: Variable, index: Any) -> Misuse | None:
    ndim, name = failure.body.type(array).ndim, failure.spelled(array) or "the array"
    items = list(index) if isinstance(index, types.BaseTuple) else [index]
    for each in items:
        if isinstance(each, types.Array | ArrayExpression):
            return Misuse(
                f"cannot index {name} with {one(each)}: the result {remedies.NO_HEAP}",
                "loop over the indices or the mask, and take one element at a time",
            )
        if not isinstance(
            each, types.Integer | types.SliceType | types.EllipsisType | types.NoneType | None
        ):
            return _not_an_integer(name, each)
    given = sum(isinstance(each, types.Integer | types.SliceType) for each in items)
    if given > ndim:
        dimensions, indices = counted(ndim, "dimension"), counted(given, "index", "indices")
        return Misuse(
            f"{name} has {dimensions}, but is given {indices}",
            "give one index for each dimension, or pass an array of the shape that you meant",
        )
    return None


def _not_an_integer(name: str, index: Any) -> Misuse:
    fix = hint([index]) or "use an integer"
    if isinstance(index, (*NUMBERS, Weak)):
        fix = "convert it with int(...), or divide with //; in a kernel math.floor gives a float"
    return Misuse(f"an index of {name} must be an integer, and this is {one(index)}", fix)


def _store(failure: Evidence, array: Variable, value: Variable) -> Misuse | None:
    given, dtype = failure.body.type(value), failure.body.type(array).dtype
    if isinstance(given, types.Complex) and not isinstance(dtype, types.Complex):
        fix = "store its .real, its .imag or its abs(), or use a complex array"
    elif isinstance(given, VectorType):
        fix = "store its components as a tuple, as in out[i] = v.x, v.y, v.z"
    elif isinstance(given, types.Array | types.BaseTuple):
        fix = "index the value to get one element, or assign to a slice of the same shape"
    else:
        fix = hint([given]) or f"convert it to {noun(dtype)}"
    return Misuse(f"cannot store {failure.subject(value)} there, in {failure.subject(array)}", fix)


def _of_tuple(subject: str, held: Any, index: Any, *, is_store: bool) -> Misuse | None:
    if is_store:
        return Misuse(
            f"cannot assign to an item of {subject}",
            "build a new tuple, or use cuda.local.array for items that change",
        )
    if isinstance(index, types.IntegerLiteral) and not -len(held) <= index.literal_value < len(
        held
    ):
        problem = f"index {index.literal_value} is outside {subject}"
        return Misuse(problem, "use a smaller index; a shape has one item for each dimension")
    if isinstance(index, types.SliceType):
        return Misuse(f"a slice of {subject} must have constant bounds", remedies.CONSTANT)
    if not isinstance(index, types.Integer):
        return _not_an_integer(subject, index)
    problem = f"the items of {subject} have different types, so its index must be a constant"
    return Misuse(problem, _ONE_TYPE) if len(set(map(types.unliteral, held))) > 1 else None
