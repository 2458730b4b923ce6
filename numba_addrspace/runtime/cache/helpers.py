"""The helpers of an operator that Numba compiles by itself: `@overload`, its kin and `@intrinsic`.

A *definition* is the Python that such a decorator was given. It runs while a kernel compiles, and
picks the code.
"""

import functools
import inspect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

from numba_addrspace._numba import core_templates, cuda_templates
from numba_addrspace._numba.templates import definition_of, name_of, type_of

_REGISTRIES = core_templates, cuda_templates


def is_known_to_numba(function: Any) -> bool:
    """Tell whether a kernel can call this as it is, as after `@overload` or `@cuda.jit`."""
    return type_of(function) is not None


def templates_of(function: Any) -> Sequence[type]:
    """Return the classes by which Numba types a call of `function`."""
    return getattr(type_of(function), "templates", ())


def _python_of(template: type) -> FunctionType | None:
    return found if isinstance(found := definition_of(template), FunctionType) else None


def _is_built_in(function: FunctionType) -> bool:
    """Numba's overloads of `len` and `abs` for a jitclass come from `exec`, and have no module."""
    if function.__module__ is None:
        return Path(function.__code__.co_filename).is_relative_to(Path(numba.__file__).parent)
    return function.__module__.partition(".")[0] in ("numba", "numba_addrspace")


def is_jitable(template: Any) -> bool:
    """Tell whether this is from a user's `@register_jitable`, and so only compiles its function."""
    definition, function = _python_of(template), getattr(template, "key", None)
    if not (definition and _is_built_in(definition) and isinstance(function, FunctionType)):
        return False
    if _is_built_in(function):  # as nearly all are, and to read a closure is slow
        return False
    return any(each is function for each in inspect.getclosurevars(definition).nonlocals.values())


def definitions_of(templates: Iterable[type]) -> list[FunctionType]:
    """Return those that are not Numba's or ours."""
    return [found for t in templates if (found := _python_of(t)) and not _is_built_in(found)]


def definitions_named(names: Iterable[str]) -> list[FunctionType]:
    """Return those for any method, attribute or function of these names, such as `np.cbrt`."""
    by_name = _by_name(sum(len(each.functions) + len(each.attributes) for each in _REGISTRIES))
    return [definition for name in names for definition in by_name.get(name, ())]


@functools.lru_cache(maxsize=1)
def _by_name(how_many_templates: int) -> dict[str, list[FunctionType]]:
    found = defaultdict(list)
    for registry in _REGISTRIES:
        for template in (*registry.functions, *registry.attributes):
            for definition in definitions_of([template]):
                found[name_of(template)].append(definition)
    return found
