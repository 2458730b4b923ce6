"""Expressions as the user wrote them. They are rebuilt from Numba's IR, so no file is needed."""

import operator
import re
from typing import Any

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.statements import Statement, Variable, expression, index_of

_NAMES = (
    "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt le eq ne ge gt neg invert"
)
_SYMBOLS = "+ - * / // % ** << >> & | ^ < <= == != >= > - ~"
_OPERATORS = {
    getattr(operator, n): s for n, s in zip(_NAMES.split(), _SYMBOLS.split(), strict=True)
}
_INLINED = re.compile(r"\w+_v\d+_(?!_v)(\w+)")  # Numba's name for a variable of an inlined helper
_DEPTH = 4


def name_of(body: Body, variable: Variable) -> str | None:
    """Return what the source calls a variable, unless the compiler made it up."""
    name = variable.name.partition(".")[0]
    inlined = None if "__v" in name else _INLINED.fullmatch(name)
    return body.own_name(variable) or (inlined[1] if inlined else None)


def quote(body: Body, variable: Variable, depth: int = _DEPTH) -> str:
    """Return the name of a variable, or else the expression that it holds."""
    if name := name_of(body, variable):
        return name
    assignments = body.assignments.get(variable.name, [])
    return quote_value(body, assignments[0], depth) if len(assignments) == 1 else "..."


def quote_value(body: Body, assignment: Statement, depth: int = _DEPTH) -> str:
    """Return the right-hand side of an assignment."""
    node = assignment.value
    if isinstance(node, numba_ir.var_types):
        return quote(body, node, depth)
    if isinstance(node, numba_ir.const_types):
        return repr(node.value)
    if not isinstance(node, numba_ir.expr_types):
        return str(getattr(node, "name", "..."))
    if node.op == "getattr":
        return f"{quote(body, node.value, depth)}.{node.attr}"
    if not depth:
        return "..."

    function, operands = body.operation(assignment)
    if node.op in ("binop", "inplace_binop", "unary") and function in _OPERATORS:
        *left, right = (_operand(body, each, depth - 1) for each in operands)
        return f"{left[0]} {_OPERATORS[function]} {right}" if left else _OPERATORS[function] + right
    if node.op in ("getitem", "static_getitem"):
        return f"{quote(body, node.value, depth)}[{quote_index(body, index_of(node), depth - 1)}]"
    if function is slice:
        bounds = (quote(body, each, depth - 1) for each in operands)
        return ":".join("" if bound == "None" else bound for bound in bounds)
    if node.op == "call":
        arguments = ", ".join(quote(body, each, depth - 1) for each in node.args)
        return f"{quote(body, node.func, depth)}({arguments})"
    return quote(body, node.value, depth) if node.op in ("cast", "exhaust_iter") else "..."


def quote_index(body: Body, index: Any, depth: int = _DEPTH) -> str:
    """Return what stands between the brackets."""
    if not isinstance(index, numba_ir.var_types):
        return repr(index)
    built = expression(body.definition(index), "build_tuple")
    items = built.items if built and not name_of(body, index) else [index]
    return ", ".join(quote(body, item, depth) for item in items)


def _operand(body: Body, variable: Variable, depth: int) -> str:
    text = quote(body, variable, depth)
    is_compound = " " in text and expression(body.definition(variable), "binop")
    return f"({text})" if is_compound else text
