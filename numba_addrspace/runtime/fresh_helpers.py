"""An operator's `@overload` and `@intrinsic` helpers are chosen and compiled anew for each plan.

Numba would keep the first code that it made for each, and with that the globals of that moment.
"""

from collections.abc import Callable
from typing import Any

from numba_addrspace import _numba
from numba_addrspace.lowering import unit
from numba_addrspace.runtime.freezing import private_copy
from numba_addrspace.runtime.helpers import definitions_of, is_jitable


def _choose(stock: Callable[..., Any], template: Any, args: Any, kws: Any) -> Any:
    """Hide the class's cache, and its way to jit, behind attributes of the instance."""
    kind, caller = type(template), unit.current()
    if not (caller.as_numpy and (definitions_of([kind]) or is_jitable(kind))):
        return stock(template, args, kws)

    def decorator(**options: Any) -> Callable[[Any], Any]:
        jit = kind._get_jit_decorator(template)(**options)
        return lambda implementation: private_copy(jit(implementation))

    before = dict(vars(template))
    template._impl_cache = caller.implementations.setdefault(kind, {})
    template._get_jit_decorator = lambda: decorator
    try:
        return stock(template, args, kws)
    finally:
        del template._impl_cache, template._get_jit_decorator
        vars(template).update(before)


for seam in (*_numba.choose_overload, *_numba.type_intrinsic):
    seam(_choose)
