"""The compiler's half of lambda lifting: a function reads what it captured from a parameter.

In a lifted function's globals, cells and defaults, a placeholder stands for each value that is now
passed. Placeholders have no type, so one that this rewrite missed could not compile.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from numba import types

from numba_addrspace._numba import cgutils, intrinsic, numba_ir, seams
from numba_addrspace._numba.pipeline import redefine_all
from numba_addrspace.analysis.constants import sole_definition
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import Misuse

_PARAMETER = "_addrspace_captured"


class Placeholder:
    """What stands for a captured value until the function compiles."""

    def __bool__(self) -> NoReturn:
        raise TypeError("a captured value is passed at the launch, and is needed as a constant")


@dataclass(frozen=True, eq=False)
class LiftedValue(Placeholder):
    """A number or an array, by its index in the tuple of captured values."""

    index: int


@dataclass(frozen=True, eq=False)
class LiftedHelper(Placeholder):
    """A device function that is to be passed that tuple."""

    dispatcher: Any


def add_parameter(function: FunctionType) -> None:
    """Give a function the tuple as its first parameter. Numba asks its signature, not its code."""
    own = inspect.signature(function)
    first = inspect.Parameter(_PARAMETER, inspect.Parameter.POSITIONAL_ONLY)
    vars(function)["__signature__"] = own.replace(parameters=[first, *own.parameters.values()])


@seams.inline_closures
def _read_captured(stock: Callable[..., bool], inliner: Any, state: Any) -> bool:
    """By now inner functions are inlined, and no branch has been pruned."""
    changed = stock(inliner, state)
    if tuple(state.func_ir.arg_names[:1]) == (_PARAMETER,):
        _LiftingRewrite(state.func_ir, state.args).run()
    return changed


def _has_placeholder(value: Any) -> bool:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple):
        return any(map(_has_placeholder, value))
    return isinstance(value, Placeholder)


@intrinsic
def _as_named(typing_context: Any, named: Any, items: Any) -> Any:
    """To call the class would make the weak numbers among the items strong."""
    result = types.BaseTuple.from_types(list(items), named.instance_class)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_tuple(builder, result, cgutils.unpack_tuple(builder, args[1]))

    return result(named, items), emit


@intrinsic
def _of_one_type(typing_context: Any, indexed: Any) -> Any:
    """A passed index would unify a tuple's weak items with the others. So it is compiled in."""
    if isinstance(indexed, types.BaseTuple) and len(set(map(types.unliteral, indexed))) > 1:
        unit.refuse(Misuse("a mixed tuple's index is passed at the launch", "make it a constant"))
    return types.none(indexed), lambda context, *_: context.get_dummy_value()


class _LiftingRewrite:
    """It builds new statements, since the old ones say what is called until the end."""

    def __init__(self, func_ir: Any, argument_types: tuple[types.Type, ...]) -> None:
        self._func_ir, self._argument_types = func_ir, argument_types
        self._entry = func_ir.blocks[min(func_ir.blocks)]
        self._captured = self._entry.scope.get_or_define(_PARAMETER, func_ir.loc)
        self._body: list[Statement] = []

    def run(self) -> None:
        assignments = self._entry.find_insts(numba_ir.assign_types)
        if not any(each.target.name == _PARAMETER for each in assignments):
            loc = self._func_ir.loc  # the inliner has dropped it as unread
            self._entry.prepend(
                numba_ir.Assign(numba_ir.Arg(_PARAMETER, 0, loc), self._captured, loc)
            )
        redefine_all(self._func_ir)
        for block in self._func_ir.blocks.values():
            self._body = []
            for statement in block.body:
                self._body.append(self._rewritten(statement))
            block.body = self._body
        redefine_all(self._func_ir)

    def _constant(self, node: Any) -> Any:
        """Return what a variable or a right-hand side has captured, or None."""
        if isinstance(node, numba_ir.var_types):
            return self._constant(sole_definition(self._func_ir, node))
        if isinstance(node, numba_ir.global_types + numba_ir.freevar_types):
            return node.value
        if isinstance(node, numba_ir.arg_types):
            given = self._argument_types[node.index]
            return given.value if isinstance(given, types.Omitted) else None
        if expression(node, "getattr") and isinstance(of := self._constant(node.value), ModuleType):
            return vars(of).get(node.attr)
        return None

    def _rewritten(self, statement: Statement) -> Statement:
        """Numba has already taken the placeholders in inner functions for constant operands."""
        loc = statement.loc
        if isinstance(statement, numba_ir.staticsetitem_types) and _has_placeholder(
            statement.index
        ):
            return numba_ir.SetItem(statement.target, statement.index_var, statement.value, loc)
        if not isinstance(statement, numba_ir.assign_types):
            return statement
        node = statement.value
        if expression(node, "static_getitem") and _has_placeholder(node.index):
            node = numba_ir.Expr.getitem(node.value, node.index_var, loc)
        if expression(node, "getitem") and _has_placeholder(self._constant(node.index)):
            check = self._temporary(self._read(_of_one_type, loc))
            self._temporary(numba_ir.Expr.call(check, [node.value], (), loc))
        elif expression(node, "binop", "inplace_binop") and _has_placeholder(node.static_rhs):
            node.static_rhs = numba_ir.UNDEFINED
        elif expression(node, "call"):
            node = self._call(node)
        elif not isinstance(node, numba_ir.var_types):
            value = self._constant(node)
            node = self._read(value, loc) if _has_placeholder(value) else node
        return numba_ir.Assign(node, statement.target, loc)

    def _call(self, call: Any) -> Any:
        if not isinstance(helper := self._constant(call.func), LiftedHelper):
            return call
        name, loc = helper.dispatcher.py_func.__name__, call.loc
        function = self._temporary(numba_ir.Global(name, helper.dispatcher, loc))
        args = [self._captured, *call.args]
        return numba_ir.Expr.call(function, args, call.kws, loc, vararg=call.vararg)

    def _read(self, value: Any, loc: Any) -> Any:
        """Return a right-hand side that gives what `value` stands for."""
        if isinstance(value, LiftedHelper):  # which is only ever called, and `_call` names it anew
            return numba_ir.Const(None, loc)
        if isinstance(value, LiftedValue):
            index = self._temporary(numba_ir.Const(value.index, loc))
            return numba_ir.Expr.static_getitem(self._captured, value.index, index, loc)
        if not _has_placeholder(value):
            return numba_ir.Global("item", value, loc)
        items = numba_ir.Expr.build_tuple([self._temporary(self._read(v, loc)) for v in value], loc)
        if type(value) is tuple:
            return items
        function, named = (self._temporary(self._read(v, loc)) for v in (_as_named, type(value)))
        return numba_ir.Expr.call(function, [named, self._temporary(items)], (), loc)

    def _temporary(self, node: Any) -> Variable:
        variable = self._entry.scope.redefine("$lifted", node.loc)
        self._body.append(numba_ir.Assign(node, variable, node.loc))
        return variable
