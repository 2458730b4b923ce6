"""Lets a plain Python function be the operator of a collective, by compiling it on the spot."""

import inspect
from collections.abc import Iterator
from typing import Any

from numba import cuda

from numba_addrspace._numba import Rewrite, numba_ir, register_rewrite
from numba_addrspace._numba.pipeline import define
from numba_addrspace.analysis.constants import evaluate, sole_definition
from numba_addrspace.analysis.statements import argument
from numba_addrspace.device.builtins import builtin_of


@register_rewrite("before-inference")
class _CompileOperators(Rewrite):
    def match(self, func_ir: Any, block: Any, typemap: Any, calltypes: Any) -> bool:
        self.func_ir, self.block = func_ir, block
        self.pending = next(self._plain_operators(), None)
        return self.pending is not None

    def apply(self) -> Any:
        assert self.pending
        node, function = self.pending
        compiled = numba_ir.Global(function.__name__, cuda.jit(function, device=True), node.loc)
        for block in self.func_ir.blocks.values():
            for statement in block.find_insts(numba_ir.assign_types):
                if statement.value is node:
                    statement.value = compiled
                    define(self.func_ir, statement.target, compiled)
        return self.block

    def _plain_operators(self) -> Iterator[tuple[Any, Any]]:
        """Yield each such function, with the node that names it."""
        for call in self.block.find_exprs("call"):
            if not (builtin := builtin_of(evaluate(call.func, self._definition))):
                continue
            for name in builtin.signature.parameters.keys() & {"op", "less"}:
                given = argument(call, builtin.position(name), name)
                if given and inspect.isfunction(function := evaluate(given, self._definition)):
                    yield self._definition(given), function

    def _definition(self, variable: Any) -> Any:
        return sole_definition(self.func_ir, variable)
