"""Puts constants where they are needed: `(TILE, TILE + 1)`, `a.dtype == float32`, `SHARED`."""

import inspect
import math
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import Rewrite, numba_ir, register_rewrite
from numba_addrspace._numba.pipeline import define, replace_value
from numba_addrspace._numba.templates import type_of
from numba_addrspace.analysis.constants import UNKNOWN, evaluate, sole_definition
from numba_addrspace.analysis.statements import Statement, Variable, argument, expression
from numba_addrspace.compiler.constants.constexpr import constant_parameters, constexpr
from numba_addrspace.compiler.constants.spelling import spelling
from numba_addrspace.compiler.typing.captures import Constant
from numba_addrspace.device import cast, const, is_in, shared
from numba_addrspace.device.allocation import space_allocated_by
from numba_addrspace.device.builtins import builtin_of
from numba_addrspace.device.sync.members import CONSTANTS_OF_METHODS
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.dtype_spellings import element_type

Conversion = Callable[[Any], Any]  # gives what a parameter takes, or None
_SIZED = np.zeros, np.ones, np.empty, np.full, np.eye, np.identity
_FOLDED, _COMPILED = "$folded", "_addrspace_device_function"


class Folder:
    """Edits one function's IR. `value_of` gives a variable's value, or `UNKNOWN`."""

    def __init__(self, func_ir: Any, value_of: Callable[[Variable], Any]) -> None:
        self.func_ir, self.value_of = func_ir, value_of
        self.folded: list[Variable] = []  # those whose readers now have a constant

    def arguments_in(self, block: Any) -> Iterator[tuple[Statement, int, str, Any]]:
        """Yield the call, position, name and value of each argument that has to be folded."""
        for statement in block.body:
            if not (call := expression(statement, "call")):
                continue
            for position, name, convert in self._constant_parameters(call.func):
                given = argument(call, position, name)
                if given is None or given.name.startswith(_FOLDED):
                    continue
                if (value := self.value_of(given)) is not UNKNOWN and convert(value) is not None:
                    yield statement, position, name, convert(value)

    def _constant_parameters(self, callee: Variable) -> list[tuple[int, str, Conversion]]:
        """A method goes by its name, since its owner may have no type yet."""
        if (function := self.value_of(callee)) is not UNKNOWN:
            return _constant_parameters(function)
        member = expression(sole_definition(self.func_ir, callee), "getattr")
        constants = CONSTANTS_OF_METHODS.get(member.attr, ()) if member else ()
        return [(position, name, _integer) for position, name in constants]

    def fold_argument(
        self, block: Any, statement: Statement, position: int, name: str, value: Any
    ) -> None:
        """Pass a call one of the `arguments_in` its block."""
        call, given = statement.value, argument(statement.value, position, name)
        self.folded.append(given)
        node = sole_definition(self.func_ir, given)
        label = getattr(node, "__dict__", {}).get("name", "table")
        if isinstance(node, numba_ir.global_types + numba_ir.freevar_types) and given.is_temp:
            node.value = _for_kernels(node.value) if inspect.isfunction(node.value) else node.value
        constant = self._define(block, value, statement, label)
        if position < len(call.args):
            call.args = [constant if i == position else v for i, v in enumerate(call.args)]
        else:
            call.kws = [(key, constant if key == name else v) for key, v in call.kws]

    def fold_statement(self, statement: Statement, value: Any) -> None:
        """Give an assignment the value that it is known to have."""
        self.folded.append(statement.target)
        node = constant_node(statement.target.name, value, statement.loc)
        replace_value(self.func_ir, statement, node)

    def fold_operand(self, block: Any, statement: Statement, operand: Variable, value: Any) -> None:
        """Replace a tuple that a statement indexes, loops over or passes."""
        self.folded.append(operand)
        constant = self._define(block, value, statement)
        if call := expression(statement, "call"):
            call.args = [constant if each is operand else each for each in call.args]
        else:
            statement.value.value = constant

    def _define(self, block: Any, value: Any, before: Statement, label: str = "table") -> Variable:
        """Insert a statement that gives a new variable the constant `value`."""
        if isinstance(value, tuple):
            items = [self._define(block, item, before) for item in value]
            definition = numba_ir.Expr.build_tuple(items, before.loc)
        elif isinstance(value, Constant | types.Type):
            definition = numba_ir.Global(label, value, before.loc)
        else:
            definition = numba_ir.Const(value, before.loc)
        variable = block.scope.redefine(_FOLDED, before.loc)
        index = next(i for i, statement in enumerate(block.body) if statement is before)
        block.body.insert(index, numba_ir.Assign(definition, variable, before.loc))
        define(self.func_ir, variable, definition)
        return variable


@register_rewrite("before-inference")
class _FoldArguments(Rewrite):
    def match(self, func_ir: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        def value_of(variable: Variable) -> Any:
            return evaluate(variable, lambda each: sole_definition(func_ir, each))

        self.folder, self.block = Folder(func_ir, value_of), block
        self.pending = list(self.folder.arguments_in(block))
        return bool(self.pending)

    def apply(self) -> Any:
        for each in self.pending:
            self.folder.fold_argument(self.block, *each)
        return self.block


def constant_node(name: str, value: Any, loc: Any) -> Any:
    """Return a right-hand side. A lambda can capture only a `Const`, and does so as source text."""
    if type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
        return numba_ir.Const(value, loc)
    return numba_ir.Global(name, _for_kernels(value), loc)


def _for_kernels(value: Any) -> Any:
    """Return a constant with its dtypes as Numba's, and its plain functions as device functions."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(_for_kernels, value))
    if not inspect.isfunction(value) or type_of(value):
        return element_type(value) or value
    # It is kept on the function, which a table could not let go of. `wraps` copies attributes.
    text, compiled = vars(value).get(_COMPILED, (None, None))
    if text != spelling(value) or compiled.py_func is not value:
        vars(value)[_COMPILED] = spelling(value), cuda.jit(value, device=True)
    return vars(value)[_COMPILED][1]


def _constant_parameters(function: object) -> list[tuple[int, str, Conversion]]:
    """Return the position, name and conversion of each parameter that `function` needs folded."""
    if function is cast or function is is_in:
        return [(1, "space", _integer)]
    if function is const.array_like:
        return [(0, "ndarray", _constant_array)]
    if space_allocated_by(function) is not None:
        return [(0, "shape", _shape), (2, "alignment", _integer)]
    if function is shared.dynamic:
        return [(0, "shape", _shape)]
    if unit.current().typed and any(function is each for each in _SIZED):
        return [(0, "shape", _shape)]
    if builtin := builtin_of(function):
        options = [(builtin.position(name), name, _option) for name in builtin.constants]
        has_shape = "shape" in builtin.signature.parameters
        return options + ([(builtin.position("shape"), "shape", _shape)] if has_shape else [])
    annotated = constant_parameters(getattr(function, "py_func", None))
    return [(position, name, _constexpr) for position, name in annotated.items()]


def _constexpr(value: Any) -> constexpr | None:
    try:
        return constexpr(value)
    except TypeError:  # the callee refuses it
        return None


def _option(value: Any) -> int | str | None:
    return value if type(value) in (str, bool) else _integer(value)


def _integer(value: Any) -> int | None:
    return (
        int(value) if isinstance(value, numbers.Integral) and not isinstance(value, bool) else None
    )


def _shape(value: Any) -> int | tuple[int | None, ...] | None:
    if not isinstance(value, tuple):
        return _integer(value)
    extents = tuple(map(_integer, value))
    return None if None in extents else extents


def _constant_array(value: Any) -> Constant | None:
    on_host = type(value) is np.ndarray
    return value.view(Constant) if on_host else None
