"""Typing templates: the classes behind `@overload`, `@overload_method` and `@intrinsic`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from numba_addrspace._numba import compiler_lock, cuda_target
from numba_addrspace._numba.imports import require

for _module in "numba.core.typing.templates", "numba.cuda.typing.templates":
    require(f"{_module}:_OverloadFunctionTemplate", "_get_jit_decorator")
    require(f"{_module}:make_overload_template", "_impl_cache _overload_func")
    require(f"{_module}:make_overload_attribute_template", "_attr _overload_func")
    require(f"{_module}:make_intrinsic_template", "_definition_func")


def type_of(function: Any) -> Any:
    """Return the type that a kernel would give a function, or None if it has none."""
    with compiler_lock:
        cuda_target.typing_context.refresh()
        try:
            return cuda_target.typing_context.resolve_value_type(function)
        except ValueError:
            return None


def definition_of(template: type) -> Any:
    """Return the Python that the decorator was given, if the template has any."""
    return getattr(template, "_overload_func", None) or getattr(template, "_definition_func", None)


def name_of(template: Any) -> str:
    """Return the name of the attribute, method or function that it types."""
    return getattr(template, "_attr", None) or getattr(template.key, "__name__", "")


def redefined(template: Any, definition: Any) -> contextlib.AbstractContextManager[None]:
    """Within the block, this instance of an `@overload`'s template has another definition."""
    return _shadowing(template, _overload_func=definition)


def compiling_apart(
    template: Any, cache: dict[Any, Any], convert: Callable[[Any], Any]
) -> contextlib.AbstractContextManager[None]:
    """Within the block, this instance keeps `convert(dispatcher)` in `cache` of its own."""

    def decorator(**options: Any) -> Callable[[Any], Any]:
        jit = type(template)._get_jit_decorator(template)(**options)
        return lambda implementation: convert(jit(implementation))

    return _shadowing(template, _impl_cache=cache, _get_jit_decorator=lambda: decorator)


@contextlib.contextmanager
def _shadowing(template: Any, **attributes: Any) -> Iterator[None]:
    own = vars(template)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            own.pop(name, None)
        own.update(before)
