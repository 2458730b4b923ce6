"""Which arrays of a function a statement passes on, makes anew, or may write to."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.analysis.uses import uses
from numba_addrspace.device.allocation import space_allocated_by
from numba_addrspace.device.builtins import builtin_of
from numba_addrspace.lowering.core.specialisations import specialisation_of
from numba_addrspace.types import AddressSpace, Operation, space_of
from numba_addrspace.types.half_types import NUMBERS
from numba_addrspace.types.numpy_types.array_expressions import (
    ArrayCall,
    ArrayExpression,
    ByValueCall,
)
from numba_addrspace.types.numpy_types.array_functions import REDUCTIONS
from numba_addrspace.types.structure import by_value_parts, memory_in, parts
from numba_addrspace.types.weak import Weak

_IN_ORDER = "build_tuple", "cast", "exhaust_iter"
_READERS: tuple[Any, ...] = (len, print, enumerate, zip, iter, min, max, sum, *REDUCTIONS)
_READING_METHODS = {"ravel", "reshape", "transpose", "view", *(f.__name__ for f in REDUCTIONS)}
_SHARED_WITH_OTHERS = frozenset([AddressSpace.GLOBAL, AddressSpace.SHARED])  # and so CLUSTER


class ArraySlot(NamedTuple):
    """The `part`th array in a variable. One that hides its arrays has a single part."""

    name: str
    part: int = 0


class Dataflow(Body):
    """A function that has been typed. `library_of` gives the code that a call links, if it can."""

    def __init__(
        self,
        func_ir: Any,
        typemap: Mapping[str, types.Type],
        calltypes: Mapping[Any, Any],
        library_of: Callable[[types.Type, Any], Any] = lambda function, signature: None,
    ) -> None:
        super().__init__(func_ir, typemap.get)
        self._calltypes, self._library_of = calltypes, library_of

    def signature(self, statement: Statement) -> Any:
        """Return the signature of a statement's call or operator, if it has one."""
        node = getattr(statement, "value", None)
        return self._calltypes.get(node) if isinstance(node, numba_ir.expr_types) else None

    def places(self, variable: Variable) -> list[ArraySlot]:
        """Return the places of a variable. A number has none."""
        count = len(self.memory(variable)) or _may_point(self.held(variable))
        return [ArraySlot(variable.name, part) for part in range(count)]

    def new_parts(self, statement: Statement) -> Mapping[int, bool]:
        """Return which arrays of a result may be new, and for each whether it is sure to be."""
        return new_parts(self.signature(statement))

    def allocates(self, statement: Statement) -> bool:
        """Tell whether it is a call of `cuda.local.array`."""
        call = expression(statement, "call")
        return bool(call) and space_allocated_by(self.function(call)) is AddressSpace.LOCAL

    def original(self, assignment: Statement, part: int) -> ArraySlot | None:
        """Return the place whose whole array an assignment passes on, if there is just one."""
        node, signature = assignment.value, self.signature(assignment)
        if isinstance(signature, ArrayCall):
            return ArraySlot(node.lhs.name) if expression(node, "inplace_binop") else None
        given = [place for each in self.operands(assignment) for place in self.places(each)]
        if item := expression(node, "static_getitem", "getattr"):
            whole = self.type(item.value)
            index = item.index if item.op == "static_getitem" else None
            if (
                item.op == "getattr"
                and isinstance(whole, types.BaseNamedTuple)
                and item.attr in whole.fields
            ):
                index = whole.fields.index(item.attr)
            if not (isinstance(whole, types.BaseTuple) and isinstance(index, int)):
                return None
            before = sum(len(list(memory_in(each))) for each in list(whole)[:index])
            is_plain = self.memory(item.value) and self.memory(assignment.target)
            return ArraySlot(item.value.name, before + part) if is_plain else None
        is_in_order = isinstance(node, numba_ir.var_types) or expression(node, *_IN_ORDER)
        if call := expression(node, "call"):
            is_in_order = self._is_named_tuple(call) and not call.kws
        is_whole = is_in_order and len(given) == len(self.places(assignment.target))
        return given[part] if is_whole else None

    def sources(self, assignment: Statement, part: int) -> list[ArraySlot]:
        """Return the places whose memory one part of a result may lie in."""
        if original := self.original(assignment, part):
            return [original]
        if self.new_parts(assignment).get(part) or self.allocates(assignment):
            return []
        operands = self.operands(assignment)
        if expression(assignment, "phi"):
            count = len(self.places(assignment.target))
            if all(len(self.places(each)) == count for each in operands):
                return [ArraySlot(each.name, part) for each in operands]
        return [place for each in operands for place in self.places(each)]

    def written(self, statement: Statement) -> list[Variable]:
        """Return the operands through which a statement may write, or tell two arrays apart."""
        operands = [each for each in self.operands(statement) if self.places(each)]
        signature, call = self.signature(statement), expression(statement, "call")
        if isinstance(signature, ArrayCall):
            return operands if signature.out is not None and call else self._stored(statement)
        if call and not self._only_reads(statement):
            is_apart = self.spaces_written(statement).isdisjoint(
                [AddressSpace.LOCAL, AddressSpace.GENERIC]
            )
            return [] if is_apart and self._summary(statement) is not None else operands
        is_test = self.operation(statement)[0] in (operator.is_, operator.is_not)
        return operands if is_test else self._stored(statement)

    def _stored(self, statement: Statement) -> list[Variable]:
        return [use.variable for use in uses(self, statement) if use.operation in _WRITES]

    def _is_named_tuple(self, call: Any) -> bool:
        return isinstance(self.type(call.func), types.NamedTupleClass)

    def _only_reads(self, statement: Statement) -> bool:
        function = self.function(statement.value)
        if isinstance(self.type(statement.value.func), types.BoundFunction):
            return getattr(self.definition(statement.value.func), "attr", "") in _READING_METHODS
        return self._is_named_tuple(statement.value) or any(function is f for f in _READERS)

    def spaces_written(self, statement: Statement) -> frozenset[AddressSpace]:
        """Return where memory may have changed after a statement. `GENERIC` is anywhere."""
        call, signature = expression(statement, "call"), self.signature(statement)
        stored = self._stored(statement)
        if isinstance(signature, ArrayCall):
            stored = self.written(statement)
        elif call and (summary := self._summary(statement)) is not None:
            return summary
        elif call and not self._only_reads(statement):
            stored = [each for each in self.operands(statement) if self.places(each)]
        spaces = {space_of(m) for each in stored for m in self.memory(each) or [types.voidptr]}
        return frozenset(spaces) | (_SHARED_WITH_OTHERS if call and self._waits(call) else set())

    def _waits(self, call: Any) -> bool:
        """Tell whether the stores of other threads may become visible at a call."""
        function = self.function(call)
        name = getattr(function, "__name__", str(function))
        return builtin_of(function) is not None or "sync" in name or "fence" in name

    def _summary(self, statement: Statement) -> frozenset[AddressSpace] | None:
        callee = self.type(statement.value.func)
        if isinstance(callee, types.RecursiveCall):
            return frozenset([AddressSpace.GENERIC])
        library = self._library_of(callee, self.signature(statement))
        return None if library is None else _written_by(library)


_WRITES = Operation.STORE, Operation.ATOMIC


def new_parts(signature: Any) -> Mapping[int, bool]:
    """Return which arrays of a call's result may be new, and for each whether it is sure to be."""
    if isinstance(signature, ByValueCall):
        found = by_value_parts(signature.packed.return_type)
        return {part: each.is_certain for part, each in found.items()}
    is_new = isinstance(signature, ArrayCall) and signature.out is None
    return {0: True} if is_new and isinstance(signature.return_type, types.Array) else {}


def _may_point(held: types.Type | None) -> bool:
    if inner := parts(held):
        return any(map(_may_point, inner))
    plain = *NUMBERS, Weak, types.Dummy, types.Callable, types.RangeType, types.RangeIteratorType
    return isinstance(held, ArrayExpression) or not isinstance(held, (*plain, types.SliceType))


def _written_by(library: Any) -> frozenset[AddressSpace]:
    """Return the spaces that a device function, or any that it calls, writes to."""
    return functools.reduce(operator.or_, map(_written_in, library.modules))


def _written_in(module: Any) -> frozenset[AddressSpace]:
    if (specialisation := specialisation_of(module)) is None:
        return frozenset([AddressSpace.GENERIC])
    if "_addrspace_written" not in vars(module):
        descriptor = specialisation.descriptor
        body = Dataflow(specialisation.func_ir, descriptor.typemap, descriptor.calltypes)
        vars(module)["_addrspace_written"] = frozenset(_own_writes(body))
    return vars(module)["_addrspace_written"]


def _own_writes(body: Dataflow) -> Iterator[AddressSpace]:
    """Those of the device functions that it calls are in modules of their own."""
    for statement in body.statements:
        call = expression(statement, "call")
        if not (call and isinstance(body.type(call.func), types.Dispatcher | types.RecursiveCall)):
            yield from body.spaces_written(statement)
