"""Checks of the arguments that several functions for kernels have in common."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cuda_target
from numba_addrspace.device.builtins import choice, refuse
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.ptx.qualified import SCOPES, Ordering
from numba_addrspace.types import AddressSpace, Misuse, Operation, misuse, space_of
from numba_addrspace.types.hardware import FIRST_WITH_CLUSTERS
from numba_addrspace.types.structure import as_items

ORDERS = ("relaxed", "acquire", "release", "acq_rel", "seq_cst")


def check_array(name: str, a: types.Type) -> None:
    """Refuse anything but an array."""
    if not isinstance(a, types.Array):
        refuse(f"nas.{name} takes an array, not {a}", "pass an array, or a view such as `a[i:j]`")


def check_element(name: str, a: Any, i: types.Type) -> None:
    """Refuse anything but an array and an integer for each of its axes."""
    check_array(name, a)
    items = as_items(i)
    if len(items) != a.ndim or not all(isinstance(item, types.Integer) for item in items):
        problem = (
            f"nas.{name} cannot index the {a.ndim}-D array {Misuse.ARRAY} with {types.unliteral(i)}"
        )
        refuse(problem, "give an integer for each axis, in a tuple if there are several", a)


def check_writable(a: types.Array) -> None:
    """Refuse an array that may not be stored to."""
    if found := misuse(Operation.STORE, a):
        unit.refuse(found)


def check_value(name: str, a: types.Array, value: types.Type) -> None:
    """Refuse a value that does not convert to an element of `a`."""
    if cuda_target.typing_context.can_convert(value, a.dtype) is None:
        value = types.unliteral(value)
        problem = f"nas.{name} cannot put {value} in {Misuse.ARRAY}, an array of {a.dtype}"
        refuse(problem, f"give it a value of type {a.dtype}", a)


def as_element(
    context: Any, builder: ir.IRBuilder, value: ir.Value, given: types.Type, a: types.Array
) -> ir.Value:
    """Convert a value to the dtype of `a`. A plain kernel makes 0 of a literal as bfloat16."""
    plain = types.unliteral(given)
    return context.cast(builder, context.cast(builder, value, given, plain), plain, a.dtype)


def check_clusters(what: str) -> None:
    """Refuse `what` if the target has no clusters."""
    if (cc := architecture()) < FIRST_WITH_CLUSTERS:
        refuse(
            f"{what} needs sm_90 or later, and the target is sm_{cc[0]}{cc[1]}",
            "compile for a GPU that has clusters, or let the blocks meet in global memory",
        )


def ordering(
    name: str, order: Any, scope: Any, orders: Sequence[str] = ORDERS, a: Any = None
) -> Ordering:
    """Return `order`, which must be one of `orders`, with `scope`, for an access to any `a`."""
    choice(name, "order", order, orders)
    choice(name, "scope", scope, list(SCOPES))
    if scope == "cluster":
        check_clusters(f"nas.{name} with scope='cluster'")
    if scope == "block" and space_of(a) is AddressSpace.CLUSTER:
        problem = f"nas.{name} has scope='block', and {Misuse.ARRAY} may be another block's"
        refuse(problem, "give it scope='cluster'", a)
    return Ordering(order, scope)
