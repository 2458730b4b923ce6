"""`nas.constexpr`: the annotation of a constant parameter, and the type of its argument."""

import contextlib
import hashlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from numba import types

from numba_addrspace._numba import OmittedModel, lowering_registry, register_model, typeof_impl
from numba_addrspace.compiler.constants.spelling import canonical, spelling
from numba_addrspace.types.weak import PYTHON_FLOAT


class _Refreshing(type(types.Omitted)):  # type: ignore[misc]
    def __call__(cls, value: Any) -> Any:
        """Numba interns types. The function in an earlier one may capture other values by now."""
        interned = super().__call__(value)
        interned.refresh(value)
        return interned


class constexpr(types.Omitted, metaclass=_Refreshing):  # noqa: N801, since users write it as they do `float32`
    """In `def kernel(a, TILE: nas.constexpr)`, `TILE` is a constant, as a global would be.

    It may be a number, a string, a dtype, a function or a tuple of those. Each value is compiled on
    its own. `nas.constexpr(16)` is the type of that one argument, for a signature.
    """

    def __init__(self, value: Any) -> None:
        self.text = spelling(value)
        types.Opaque.__init__(self, f"constexpr({self.text})")

    def refresh(self, value: Any) -> None:
        """Stand for this one among all the values that have its text."""
        self._constant = canonical(value)

    @property
    def value(self) -> Any:
        """As with a default that a call omits, it is in the type, and nothing is passed."""
        return self._constant

    @property
    def key(self) -> str:
        return self.text

    @property
    def mangling_args(self) -> tuple[str, Sequence[Any]]:
        is_short = self.text.isalnum() and self.text.isascii() and len(self.text) <= 16
        return "constexpr", [self.text if is_short else _digest(self.text)]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        """The disk cache only compares types, and a function might not unpickle."""
        return (constexpr, (self.value,)) if _pickles(self.value) else (_spelled, (self.text,))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _pickles(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_pickles, value))
    return isinstance(value, types.Type | int | float | complex | str | bytes | None)


def _spelled(text: str) -> constexpr:
    """Return a type that equals the constant's. It is not interned, since it has no value."""
    blank = object.__new__(constexpr)
    blank.text, blank.name, blank._constant = text, f"constexpr({text})", ...
    return blank


register_model(constexpr)(OmittedModel)
typeof_impl.register(constexpr)(lambda constant, context: constant)


@lowering_registry.lower_constant(constexpr)
def _lower(context: Any, builder: Any, constant: constexpr, value: Any) -> Any:
    return context.get_value_type(constant)(None)


def constant_parameters(function: Any) -> dict[int, str]:
    """Return the names of the parameters that are annotated as constants, by position."""
    hints = getattr(function, "__annotations__", None)
    if not (hints and inspect.isfunction(function)):
        return {}

    def is_constant(hint: Any) -> bool:
        if isinstance(hint, str):  # under `from __future__ import annotations`
            hint = function.__globals__.get(hint, hint.rpartition(".")[2])
        return hint is constexpr or (isinstance(hint, str) and hint == "constexpr")

    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {n: name for n, name in enumerate(names) if is_constant(hints.get(name))}


def typed_constant(name: str, value: Any) -> constexpr:
    """Return the type of the argument `name`."""
    try:
        return value if isinstance(value, constexpr) else constexpr(value)
    except TypeError as error:
        raise TypeError(f"`{name}` is a constant, and {error}") from None


def with_constants(function: Any, signature: Any) -> Any:
    """Return a signature, or a list of them, with types for constants' values and for `float`."""
    if isinstance(signature, list):
        return [with_constants(function, each) for each in signature]
    if not isinstance(signature, tuple):
        with contextlib.suppress(AttributeError):  # which a string has
            return signature.replace(args=with_constants(function, tuple(signature.args)))
        return signature
    names = constant_parameters(function)
    items = [PYTHON_FLOAT if x is float and n not in names else x for n, x in enumerate(signature)]
    for position, name in names.items():
        if position < len(items):
            items[position] = typed_constant(
                name, getattr(items[position], "literal_value", items[position])
            )
    return tuple(items)


def constants_of(names: Sequence[str], argument_types: Sequence[types.Type]) -> dict[str, str]:
    """Return the text of each constant of a signature, by its parameter's name."""
    pairs = zip(names, argument_types, strict=True)
    return {name: each.text for name, each in pairs if isinstance(each, constexpr)}


def in_order(
    kernel: str,
    names: Sequence[str],
    defaults: Mapping[str, Any],
    args: tuple[Any, ...],
    keywords: Mapping[str, Any],
) -> tuple[Any, ...]:
    """Return a launch's arguments by position. Some may have been named, or left to a default."""
    rest = names[len(args) :]
    for name in keywords:
        if name not in rest:
            problem = "is given `{}` twice" if name in names else "has no parameter `{}`"
            raise TypeError(f"{kernel} {problem.format(name)}")
    try:
        return (*args, *[keywords[name] if name in keywords else defaults[name] for name in rest])
    except KeyError as missing:
        raise TypeError(f"{kernel} is given no `{missing.args[0]}`") from None


def defaults_of(function: Any) -> dict[str, Any]:
    """Return the defaults of a function's parameters, by name."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}
