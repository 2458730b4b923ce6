"""Names and attributes that do not exist, or that stand for what a kernel cannot hold."""

import builtins
import inspect
import math
from typing import Any

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import CUDADispatcher, numba_ir
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.statements import Variable, expression
from numba_addrspace.compiler.diagnostics import remedies
from numba_addrspace.compiler.diagnostics.evidence import Evidence, name_of
from numba_addrspace.compiler.diagnostics.item_diagnoses import field_store
from numba_addrspace.compiler.diagnostics.wording import listed, nearest
from numba_addrspace.types import Misuse

_MOST_LISTED = 20
_CAPTURES = numba_ir.global_types + numba_ir.freevar_types


def global_value(failure: Evidence) -> Misuse | None:
    """A global or a closure variable."""
    node = getattr(failure.statement, "value", None)
    if isinstance(node, _CAPTURES):
        return _undefined(failure, node.name) or _unusable(f"`{node.name}`", node.value)
    if isinstance(node, numba_ir.const_types) and isinstance(node.value, int):
        return _unusable("this integer", node.value)
    indexed = (expression(failure.body.definition(v), "static_getitem") for v in failure.operands())
    for operand in [*failure.operands(), *(item.value for item in indexed if item)]:
        value, name = failure.value(operand), failure.spelled(operand)
        is_of_objects = isinstance(value, np.ndarray) and value.dtype.hasobject
        if name and (is_of_objects or isinstance(value, list | set | np.random.Generator)):
            return _unusable(name, value)
    return None


def _undefined(failure: Evidence, name: str) -> Misuse | None:
    code = failure.function.__code__
    known = [*code.co_varnames, *code.co_freevars, *failure.function.__globals__, *vars(builtins)]
    is_constant = name in inspect.signature(failure.function).parameters
    if is_constant or f"name '{name}' is not defined" not in failure.text:
        return None
    modules = {"cuda": cuda, "math": math, "np": np}
    exact = (f"{alias}.{name}" for alias, module in modules.items() if name in dir(module))
    meant = next(exact, None) or nearest(name, known)
    fix = f"write `{meant}`" if meant else "import or define it before the kernel's first launch"
    return Misuse(f"`{name}` is not defined", fix)


def _unusable(name: str, value: Any) -> Misuse:
    """Return why a kernel cannot use an object of the host's."""
    if (callable(value) or isinstance(value, np.random.Generator | np.random.RandomState)) and (
        remedy := remedies.for_function(name_of(value))
    ):
        return Misuse(f"{name} {remedy.problem}", remedy.fix)
    match value:
        case _ if inspect.isfunction(value):
            problem = f"{name} is a plain Python function, which a kernel cannot call"
            return Misuse(
                problem, "decorate it with @cuda.jit(device=True), or call it on the host"
            )
        case type():
            problem = f"{name} is a class, and a kernel cannot make Python objects"
            return Misuse(problem, "use a namedtuple, a tuple, or an array of records")
        case int():
            return Misuse(
                f"{name} does not fit in 64 bits", "write it as a float, or make it smaller"
            )
        case np.ndarray():
            problem = f"{name} is an array of dtype {value.dtype}, which a kernel cannot read"
            return Misuse(problem, "give it a numeric dtype")
        case list() | set() | range():
            fix = "make it a tuple or a NumPy array"
        case tuple():
            fix = "put only numbers, arrays and tuples of those in it, or index it with constants"
        case _ if callable(value):
            return Misuse(f"{name} {remedies.UNAVAILABLE.problem}", remedies.UNAVAILABLE.fix)
        case _:
            fix = "copy what the kernel needs into numbers, arrays or a namedtuple, and use those"
    return Misuse(f"{name} is a Python {type(value).__name__}, which a kernel cannot read", fix)


def attribute(failure: Evidence) -> Misuse | None:
    """An attribute that is read or assigned."""
    if node := failure.node("getattr"):
        owner, name = node.value, node.attr
    elif isinstance(failure.statement, numba_ir.setattr_types):
        owner, name = failure.statement.target, failure.statement.attr
    else:
        return None
    held, value = failure.body.type(owner), failure.value(owner)
    known = _attributes(held, value)
    if node is None and name in known:
        return _assigned(failure, owner, name)

    whole = f"`{failure.body.spell(owner)}.{name}`"
    if isinstance(held, types.Record) and "is not aligned" in failure.reason:
        return Misuse(f"{whole} is not aligned", "make the dtype with np.dtype(..., align=True)")
    remedy = remedies.for_function(failure.attribute_name(owner, name))
    is_namespace = inspect.ismodule(value) or inspect.isclass(value)
    if remedy and (name in known or not is_namespace):
        return Misuse(f"{whole} {remedy.problem}", remedy.fix)
    if name in known and is_namespace:
        member = getattr(value, name)
        is_library = callable(member) and name_of(value).partition(".")[0] in ("numpy", "numba")
        if not is_library:
            return _unusable(whole, member)
    if name in known:
        fix = remedies.LOOP if isinstance(held, types.Array) else remedies.UNAVAILABLE.fix
        return Misuse(f"{whole} {remedies.UNAVAILABLE.problem}", fix)
    subject = failure.spelled(owner) if is_namespace else failure.subject(owner)
    return Misuse(f"{subject} has no attribute `{name}`", _instead(name, held, known))


def _attributes(held: Any, value: Any) -> list[str]:
    if isinstance(held, types.Record | types.BaseNamedTuple):
        return list(held.fields)
    if isinstance(held, types.Array):
        return [*dir(np.ndarray), *getattr(held.dtype, "fields", ())]
    if isinstance(held, types.Number):
        return ["real", "imag", "conjugate"]
    if str(held) == "Dim3":
        return ["x", "y", "z"]
    return list(getattr(held, "attr_names", ()) if value is UNKNOWN else dir(value))


def _instead(name: str, held: Any, known: list[str]) -> str:
    if isinstance(held, types.Array) and name in remedies.ARRAY_ATTRIBUTES:
        return f"write {remedies.ARRAY_ATTRIBUTES[name]} for an array `a`"
    if isinstance(held, types.Number) and hasattr(np.ndarray, name):
        return "use it on the array, not on an element or a number"
    if isinstance(held, types.Module) and name in ("int", "float", "complex"):  # of old NumPy
        return f"write Python's own `{name}`"
    if meant := nearest(name, known):
        return f"write `{meant}`"
    if 0 < len(public := [each for each in known if each[0] != "_"]) <= _MOST_LISTED:
        return f"choose from {listed(public)}"
    return "check its spelling, and that the value is of the type that you meant"


def _assigned(failure: Evidence, owner: Variable, name: str) -> Misuse:
    held, value = failure.body.type(owner), failure.statement.value
    if isinstance(held, types.Record):
        return field_store(failure, held, name, value)
    fix = "make a new value, and assign that to the variable"
    if isinstance(held, types.Array):
        fix = "use reshape or view for a new view of it, or assign to its elements"
    return Misuse(f"cannot assign to `.{name}` of {failure.subject(owner)}", fix)


def launch(failure: Evidence) -> Misuse | None:
    """`kernel[blocks, threads]`."""
    node = failure.node("getitem", "static_getitem")
    if node and isinstance(
        getattr(failure.body.type(node.value), "dispatcher", None), CUDADispatcher
    ):
        return Misuse(
            f"a kernel cannot launch {failure.spelled(node.value) or 'another'}",
            "launch it from the host, or mark it device=True and call it with no brackets",
        )
    return None
