"""What `@overload` and `@intrinsic` extensions get to see.

They choose code by looking at types. One that asks `a == float32[::1]` would take another branch
for ours, and one that gives its result the argument's type would claim facts for it. So only an
extension whose module imports this package is shown our types. The rest are shown stock's.
"""

import functools
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from numba import types

from numba_addrspace._numba import CoreForceLiteralArg, ForceLiteralArg, seams
from numba_addrspace._numba.templates import definition_of, redefined
from numba_addrspace.compiler.callees import one_family
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import AddressSpaceError, CUDAArray, erase, is_typed

_PACKAGE = __name__.partition(".")[0]


def _package_of(thing: object) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0]
    owner = thing if isinstance(thing, type | FunctionType) else type(thing)
    return str(owner.__module__).partition(".")[0]


def _is_numbas(definition: Callable[..., Any]) -> bool:
    return _package_of(definition) == "numba"


def _knows_us(definition: Callable[..., Any]) -> bool:
    module = getattr(definition, "__globals__", {})
    return any(_package_of(value) == _PACKAGE for value in (definition, *module.values()))


def _erased(args: Any, kws: Any) -> tuple[tuple[types.Type, ...], dict[str, types.Type]]:
    return tuple(map(erase, args)), {name: erase(t) for name, t in kws.items()}


def _build_overload(stock: Callable[..., Any], template: Any, key: Any, args: Any, kws: Any) -> Any:
    """Whichever types choose the implementation, it is compiled for ours."""
    choose = definition_of(type(template))
    plain_args, plain_kws = _erased(args, kws)

    @functools.wraps(choose)
    def choose_for_ours(*args: Any, **kws: Any) -> Any:
        as_stock = functools.partial(choose, *plain_args, **plain_kws)
        if _is_numbas(choose) or _knows_us(choose):
            return first_answer([functools.partial(choose, *args, **kws), as_stock])
        return as_stock()

    with one_family(type(template), (plain_args, tuple(plain_kws.items()))):
        if not is_typed(*args, *kws.values()):
            return stock(template, key, args, kws)
        with redefined(template, choose_for_ours):
            return stock(template, key, args, kws)


def _type_intrinsic(stock: Callable[..., Any], template: Any, args: Any, kws: Any) -> Any:
    definition = definition_of(type(template))
    if not is_typed(*args, *kws.values()) or _is_numbas(definition):
        return stock(template, args, kws)
    if not _knows_us(definition):
        return stock(template, *_erased(args, kws))

    signature = stock(template, args, kws)
    result = getattr(signature, "return_type", None)
    if isinstance(result, CUDAArray) and result in signature.args:
        return signature.replace(return_type=result.copy())  # the usual way to declare a view
    return signature


def first_answer(attempts: Iterable[Callable[[], Any]]) -> Any:
    """Return the first result that is not None; else raise the first error, if there was one.

    Extensions turn types down with any exception, `AssertionError` included. A misuse is final,
    though, as wider types would only hide it.
    """
    errors, caller = [], unit.current()
    for attempt in attempts:
        earlier = caller.refusal
        try:
            if (result := attempt()) is not None:
                return result
        except (AddressSpaceError, CoreForceLiteralArg, ForceLiteralArg):
            raise
        except Exception as error:
            if caller.refusal is not None and caller.refusal is not earlier:
                raise caller.refusal.error() from None  # buried among rejected overloads
            errors.append(error)
    if errors:
        raise errors[0]
    return None


for seam in seams.build_overload:
    seam(_build_overload)
for seam in seams.type_intrinsic:
    seam(_type_intrinsic)
