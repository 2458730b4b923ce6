"""One function's Numba IR, with the values and the shapes that are known in it at compile time.

Each follows from the other: `len(a)` from a shape, and the shape of `a[:n]` from a value. A row, a
slice or a transpose has a static shape too, though its type does not say so.
"""

from __future__ import annotations

import functools
import itertools
import math
import numbers
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.constants import UNKNOWN, evaluate
from numba_addrspace.analysis.statements import Statement, Variable, argument, expression, index_of
from numba_addrspace.device import is_in
from numba_addrspace.types import AddressSpace, space_of
from numba_addrspace.types.structure import memory_in

Shape = tuple[int | None, ...]  # None for an extent that is not known
# An item of an index is its value. One that is not known is the type `int` or `slice`.
Index = tuple[Any, ...]
_MAX_DEPTH = 8  # of views of views


class Body:
    """A function, during type inference or after it. `type_of` takes a variable's name."""

    def __init__(self, func_ir: Any, type_of: Callable[[str], types.Type | None]) -> None:
        self.func_ir, self._type_of = func_ir, type_of
        self.name: str = func_ir.func_id.func_name
        self.labels: dict[int, int] = {}  # the block of each statement, by its id
        self._values: dict[str, Any] = {}
        self.statements: list[Statement] = []
        self.assignments: dict[str, list[Statement]] = defaultdict(list)
        for label, block in func_ir.blocks.items():
            for statement in block.body:
                if not isinstance(statement, numba_ir.del_types):
                    self.labels[id(statement)] = label
                    self.statements.append(statement)
                if isinstance(statement, numba_ir.assign_types):
                    self.assignments[statement.target.name].append(statement)

    def type(self, variable: Variable) -> Any:
        """Return the type of a variable, or None if inference has not got that far."""
        return self._type_of(variable.name)

    def held(self, variable: Variable) -> Any:
        """Return the type of a variable, or for a method that of its object."""
        held = self.type(variable)
        return held.this if isinstance(held, types.BoundFunction) else held

    def memory(self, variable: Variable) -> list[types.Type]:
        """Return the arrays and records that a variable holds."""
        return list(memory_in(self.held(variable)))

    def definition(self, variable: Variable) -> Any:
        """Return the right-hand side of a variable that is assigned once, past any copies."""
        node = variable
        for _ in range(len(self.assignments)):
            if len(assignments := self.assignments.get(node.name, [])) != 1:
                break
            if not isinstance(node := assignments[0].value, numba_ir.var_types):
                return node
        return None

    def function(self, call: Any) -> Any:
        """Return what `call` calls, as far as that is known."""
        known = getattr(self.type(call.func), "typing_key", UNKNOWN)
        return evaluate(call.func, self.definition) if known is UNKNOWN else known

    def operation(self, statement: Statement) -> tuple[Any, list[Variable]]:
        """Return the operator or function that a statement applies, if any, and its operands."""
        if node := expression(statement, "binop", "inplace_binop"):
            return node.fn if node.op == "binop" else node.immutable_fn, [node.lhs, node.rhs]
        if node := expression(statement, "unary"):
            return node.fn, [node.value]
        if node := expression(statement, "getitem"):
            return operator.getitem, [node.value, node.index]
        if (node := expression(statement, "call")) and node.args and not node.vararg:
            return self.function(node), list(node.args)
        return None, []

    @functools.cached_property
    def calls(self) -> list[tuple[Statement, Any]]:
        """Each statement that is a call, and what it calls."""
        return [(s, self.function(s.value)) for s in self.statements if expression(s, "call")]

    def value(self, variable: Variable) -> Any:
        """Return the value of a variable at compile time, or `UNKNOWN`."""
        if isinstance(held := self.type(variable), types.IntegerLiteral | types.BooleanLiteral):
            return held.literal_value
        return evaluate(variable, self.definition, self._foresee, self.type, self._values)

    def _foresee(self, node: Any) -> Any:
        if isinstance(node, numba_ir.arg_types):
            given = self._type_of(f"arg.{node.name}")
            is_default = isinstance(given, types.Omitted)
            return getattr(given, "value" if is_default else "literal_value", UNKNOWN)
        if expression(node, "getattr") and node.attr in ("ndim", "shape", "size"):
            if node.attr == "ndim":
                return getattr(self.type(node.value), "ndim", UNKNOWN)
            shape: Any = static_shape(self, node.value)
            if shape is not None and None not in shape:
                return shape if node.attr == "shape" else math.prod(shape)
        if expression(node, "call") and node.args:
            function, space = self.function(node), space_of(self.type(node.args[0]))
            if function is len and (shape := static_shape(self, node.args[0])):
                return UNKNOWN if shape[0] is None else shape[0]
            if function is is_in and space is not AddressSpace.GENERIC:
                wanted = self.value(argument(node, 1, "space"))
                holds = any(wanted == each for each in AddressSpace if each.contains(space))
                may_hold = any(wanted == each for each in AddressSpace if each.overlaps(space))
                return holds if holds == may_hold else UNKNOWN
        return UNKNOWN

    def operands(self, statement: Statement) -> list[Variable]:
        """Return the variables that a statement reads."""
        if not isinstance(statement, numba_ir.assign_types):
            return list(statement.list_vars())
        if isinstance(statement.value, numba_ir.var_types):
            return [statement.value]
        is_expression = isinstance(statement.value, numba_ir.expr_types)
        return list(statement.value.list_vars()) if is_expression else []

    @functools.cached_property
    def readers(self) -> dict[str, list[Statement]]:
        """The statements that read each variable."""
        readers = defaultdict(list)
        for statement in self.statements:
            for operand in self.operands(statement):
                readers[operand.name].append(statement)
        return readers

    def iterated(self, variable: Variable) -> Variable | None:
        """Return what a `for` runs over, given its item or its test."""
        for kinds in (("pair_first", "pair_second"), ("iternext",), ("getiter",)):
            if not (step := expression(self.definition(variable), *kinds)):
                return None
            variable = step.value
        return variable

    def own_name(self, variable: Variable) -> str | None:
        """Return the name that the source gives a variable, unless the compiler made it up."""
        code, name = self.func_ir.func_id.code, variable.name.partition(".")[0]
        return name if name in code.co_varnames + code.co_cellvars else None

    def spell(self, variable: Variable, depth: int = 8) -> str:
        """Return a variable much as the source has it: `tile`, `tiles[...]`, `points[...].v`."""
        if name := self.own_name(variable):
            return name
        values = [assignment.value for assignment in self.assignments.get(variable.name, [])]
        spellings = [self._spell_value(value, depth - 1) for value in values] if depth else []
        return " or ".join(dict.fromkeys(spellings)) or "..."

    def _spell_value(self, value: Any, depth: int) -> str:
        def spell(operand: Variable) -> str:
            return self.spell(operand, depth)

        if isinstance(value, numba_ir.var_types):
            return spell(value)
        if not isinstance(value, numba_ir.expr_types):
            return str(getattr(value, "name", "..."))
        match value.op:
            case "getattr":
                return f"{spell(value.value)}.{value.attr}"
            case "getitem" | "static_getitem":
                return f"{spell(value.value)}[...]"
            case "build_tuple":
                return f"({', '.join(map(spell, value.items))})"
            case "call":
                shown = (
                    spell(operand) if self.memory(operand) else "..." for operand in value.args
                )
                return f"{spell(value.func)}({', '.join(k for k, _ in itertools.groupby(shown))})"
            case "phi":
                incoming = (v for v in value.incoming_values if isinstance(v, numba_ir.var_types))
                return " or ".join(dict.fromkeys(map(spell, incoming)))
        return next(map(spell, value.list_vars()), "...")

    def result_name(self, assignment: Statement) -> str:
        """Return the variable that the source puts the result of `assignment` in."""
        names = {assignment.target.name}
        for statement in self.statements:
            is_copy = isinstance(statement, numba_ir.assign_types) and (
                isinstance(statement.value, numba_ir.var_types) and statement.value.name in names
            )
            if statement is assignment or is_copy:
                if own := self.own_name(statement.target):
                    return own
                names.add(statement.target.name)
        return self.spell(assignment.target)


def static_shape(body: Body, array: Variable, depth: int = _MAX_DEPTH) -> Shape | None:
    """Return what is known of the shape of an array, or of its `.flat`."""
    held = body.type(array)
    if isinstance(held, types.Array) and (shape := getattr(held, "shape", None)) is not None:
        return shape
    return _shape_of_view(body, array, depth) or getattr(held, "extents", None)


def _shape_of_view(body: Body, array: Variable, depth: int) -> Shape | None:
    if not (depth and isinstance(held := body.type(array), types.Array | types.NumpyFlatType)):
        return None
    if rows := body.iterated(array):
        whole = static_shape(body, rows, depth - 1)
        return whole and whole[1:] if isinstance(body.type(rows), types.Array) else None
    view = body.definition(array)
    call = expression(view, "call")
    source = expression(
        body.definition(call.func) if call else view, "getattr", "getitem", "static_getitem"
    )
    if not source or (whole := static_shape(body, source.value, depth - 1)) is None:
        return None
    if source.op == "getattr":
        extents = _rearranged(whole, source.attr, _integers(body, call) if call else ())
    else:
        extents = indexed_shape(whole, known_index(body, index_of(source)))
    return extents if extents and len(extents) == getattr(held, "ndim", 1) else None


def indexed_shape(whole: Shape, index: Index | None) -> Shape:
    """Return the shape that `index` makes of `whole`, or an empty one."""
    return tuple(
        1 if axis is None else _length(item, whole[axis])
        for axis, item in by_axis(index, len(whole))
        if not (item is int or isinstance(item, numbers.Integral))
    )


def _rearranged(whole: Shape, method: str, given: Shape) -> Shape:
    """Return the shape that a method or an attribute makes of `whole`, or an empty one."""
    size = _product(whole)
    if method in ("flat", "ravel"):
        return (size,)
    if method in ("T", "transpose"):
        is_known = all(axis in range(-len(whole), len(whole)) for axis in given)
        return (tuple(whole[axis or 0] for axis in given) or whole[::-1]) if is_known else ()
    if method == "reshape":
        rest = _product([n for n in given if n is None or n >= 0])
        missing = size // rest if size and rest else None
        return tuple(n if n is None or n >= 0 else missing for n in given)
    return ()


def _product(extents: Sequence[int | None]) -> int | None:
    return None if None in extents else math.prod(n or 0 for n in extents)


def _integers(body: Body, call: Any) -> Shape:
    """Return the arguments of `call`, which may come as one tuple."""
    if call.vararg or call.kws:
        return (None,)
    given = known_index(body, call.args[0]) if len(call.args) == 1 else map(body.value, call.args)
    return tuple(int(n) if isinstance(n, numbers.Integral) else None for n in given or [None])


def known_index(body: Body, index: Any) -> Index | None:
    """Return the items of an index, unless one is a field's name or an array."""
    if not isinstance(index, numba_ir.var_types):
        items = index if isinstance(index, tuple) else (index,)
    elif built := expression(body.definition(index), "build_tuple"):
        items = tuple(_item(body, item) for item in built.items)
    else:
        items = item if isinstance(item := _item(body, index), tuple) else (item,)
    return items if all(item in (int, slice) or _is_constant(item) for item in items) else None


def _item(body: Body, variable: Variable) -> Any:
    if _is_constant(value := body.value(variable)) or isinstance(value, tuple):
        return value
    kinds = {types.Integer: int, types.SliceType: slice}
    return next((kind for t, kind in kinds.items() if isinstance(body.type(variable), t)), object)


def _is_constant(item: Any) -> bool:
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        return all(isinstance(n, numbers.Integral | None) for n in bounds) and item.step != 0
    return isinstance(item, numbers.Integral | None) or item is ...


def by_axis(index: Index | None, ndim: int) -> Iterator[tuple[int | None, Any]]:
    """Pair each item of `index` with its axis, which for a new one is None. Omit no axis."""
    if index is None:
        return
    omitted = [slice(None)] * (ndim - sum(item is not None and item is not ... for item in index))
    at = next((n for n, item in enumerate(index) if item is ...), len(index))
    axes = iter(range(ndim))
    for item in [*index[:at], *omitted, *index[at + 1 :]]:
        yield None if item is None else next(axes, None), item


def _length(item: Any, extent: int | None) -> int | None:
    return len(range(extent)[item]) if isinstance(item, slice) and extent is not None else None
