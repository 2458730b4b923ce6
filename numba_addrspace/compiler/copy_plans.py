"""Asking how a copy would be made, with no kernel."""

from numba import types

from numba_addrspace.compiler import target
from numba_addrspace.types import Misuse, Operation, misuse
from numba_addrspace.types.copies import METHODS, CopyPlan, plan


def plan_copy(
    dst: types.Array,
    src: types.Array,
    *,
    cc: target.ComputeCapability | None = None,
    asynchronous: bool = False,
    method: str | None = None,
) -> CopyPlan:
    """Return how a kernel copies between arrays of these types, or raise what it would.

    `asynchronous` is for `block.copy_async`. `cc` defaults to the current GPU's, else (9, 0).
    """
    for given in (dst, src):
        if not isinstance(given, types.Array):
            example = "nas.SHARED(float32[::1])"
            raise TypeError(
                f"plan_copy() takes array types, such as {example}, not {type(given).__name__}"
            )
    if method not in (None, *METHODS):
        raise ValueError(f"method must be None or one of {METHODS}, not {method!r}")
    uses = [(Operation.STORE, dst, "dst")]
    if asynchronous:
        uses += [(Operation.COLLECTIVE, dst, "dst"), (Operation.COLLECTIVE, src, "src")]
    for operation, array, name in uses:
        if found := misuse(operation, array):
            raise found.named(name).error()
    cc = target.choose(cc)
    chosen = plan(dst, src, method, cc if asynchronous else None)
    if isinstance(chosen, Misuse):
        raise chosen.error()
    return chosen
