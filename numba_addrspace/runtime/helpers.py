"""The helpers of an operator that Numba compiles by itself: `@overload` and `@intrinsic`.

Numba keeps what it has compiled for one, and so the globals of that moment. A plan is therefore
given a copy of the helper that has compiled nothing.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from numba import types

from numba_addrspace._numba import compiler_lock, cuda_target

_DEFINITIONS = "_overload_func", "_definition_func"
_CACHES = "_impl_cache", "_compiled_overloads", "_inline_overloads", "_overload_cache"


def _type_of(function: Any) -> types.Type | None:
    with compiler_lock:
        cuda_target.typing_context.refresh()
        try:
            return cuda_target.typing_context.resolve_value_type(function)
        except ValueError:
            return None


def is_known_to_numba(function: Any) -> bool:
    """Tell whether a kernel can call this as it is, as after `@overload` or `@cuda.jit`."""
    return _type_of(function) is not None


def templates_of(function: Any) -> Sequence[type]:
    """Return the classes by which Numba types a call of `function`."""
    return getattr(_type_of(function), "templates", ())


def definition_of(template: type) -> Any:
    """Return the Python function that picks a template's code, or None if it has none."""
    return next((getattr(template, name) for name in _DEFINITIONS if hasattr(template, name)), None)


def is_jitable(function: Any, template: type) -> bool:
    """Tell whether the template is from `@register_jitable`, and so only compiles `function`."""
    definition = definition_of(template)
    if not inspect.isfunction(definition) or not definition.__module__.startswith("numba."):
        return False
    return any(held is function for held in inspect.getclosurevars(definition).nonlocals.values())


class Renewed:
    """Stands for `function` in a kernel."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def define(self, definitions: dict[type, Any], adapt: Callable[[Any], Any]) -> None:
        """Give each template a new definition. What they pick is jitted, then put to `adapt`."""
        self._numba_type_ = types.Function([_renewed(*each, adapt) for each in definitions.items()])


def _renewed(template: Any, definition: Any, adapt: Callable[[Any], Any]) -> type:
    def decorator(self: Any) -> Callable[..., Any]:
        jit = template._get_jit_decorator(self)
        return lambda **options: lambda implementation: adapt(jit(**options)(implementation))

    members: dict[str, Any] = {name: {} for name in _CACHES}
    members |= dict.fromkeys(
        filter(vars(template).__contains__, _DEFINITIONS), staticmethod(definition)
    )
    return type(template)(
        template.__name__, (template,), members | {"_get_jit_decorator": decorator}
    )
