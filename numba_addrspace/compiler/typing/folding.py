"""Folds the arguments that must be known at compile time: `(TILE, TILE + 1)`, `SHARED`."""

import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numba_addrspace._numba import Rewrite, numba_ir, register_rewrite
from numba_addrspace._numba.pipeline import define
from numba_addrspace.analysis.constants import evaluate, sole_definition
from numba_addrspace.analysis.statements import argument
from numba_addrspace.compiler.typing.captures import Constant
from numba_addrspace.device import cast, const, is_in, shared
from numba_addrspace.device.allocation import space_allocated_by
from numba_addrspace.device.builtins import builtin_of


@register_rewrite("before-inference")
class _FoldArguments(Rewrite):
    def match(self, func_ir: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        self.func_ir, self.block = func_ir, block
        self.pending = list(self._foldable())
        return bool(self.pending)

    def apply(self) -> Any:
        for statement, position, name, value in self.pending:
            call = statement.value
            given = self._definition(argument(call, position, name))
            constant = self._define(value, statement, vars(given).get("name", "table"))
            if position < len(call.args):
                call.args = [constant if i == position else v for i, v in enumerate(call.args)]
            else:
                call.kws = [(key, constant if key == name else v) for key, v in call.kws]
        return self.block

    def _foldable(self) -> Iterator[tuple[Any, int, str, Any]]:
        for statement in self.block.find_insts(numba_ir.assign_types):
            call = statement.value
            if not (isinstance(call, numba_ir.expr_types) and call.op == "call"):
                continue
            for position, name, convert in _constant_parameters(self._value(call.func)):
                given = argument(call, position, name)
                if given is None or given.name.startswith("$folded"):
                    continue
                if (value := convert(self._value(given))) is not None:
                    yield statement, position, name, value

    def _value(self, variable: Any) -> Any:
        return evaluate(variable, self._definition)

    def _definition(self, variable: Any) -> Any:
        return sole_definition(self.func_ir, variable)

    def _define(self, value: Any, before: Any, name: str = "table") -> Any:
        """Insert a statement that gives a new variable the constant `value`."""
        if isinstance(value, tuple):
            items = [self._define(item, before) for item in value]
            definition = numba_ir.Expr.build_tuple(items, before.loc)
        elif isinstance(value, Constant):
            definition = numba_ir.Global(name, value, before.loc)
        else:
            definition = numba_ir.Const(value, before.loc)
        variable = self.block.scope.redefine("$folded", before.loc)
        index = next(i for i, statement in enumerate(self.block.body) if statement is before)
        self.block.body.insert(index, numba_ir.Assign(definition, variable, before.loc))
        define(self.func_ir, variable, definition)
        return variable


def _constant_parameters(function: object) -> list[tuple[int, str, Callable[[Any], Any]]]:
    """Return the position, name and conversion of each parameter that `function` needs folded."""
    if function is cast or function is is_in:
        return [(1, "space", _integer)]
    if function is const.array_like:
        return [(0, "ndarray", _constant_array)]
    if space_allocated_by(function) is not None:
        return [(0, "shape", _shape), (2, "alignment", _integer)]
    if function is shared.dynamic:
        return [(0, "shape", _shape)]
    if builtin := builtin_of(function):
        return [(builtin.position(name), name, _option) for name in builtin.constants]
    return []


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
