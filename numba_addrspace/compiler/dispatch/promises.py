"""A static shape or an alignment in a kernel's signature, which each launch checks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from numba import types

from numba_addrspace.types import erase
from numba_addrspace.types.array import Facts
from numba_addrspace.types.structure import typed_parts

Shape = tuple[int, ...]


def makes_promises(parameter: types.Type) -> bool:
    """Tell whether the type of a parameter says more than a dispatcher can match."""
    return any(f.shape is not None or f.alignment for f in map(Facts.of, typed_parts(parameter)))


class Promise:
    """The array parameter `name`, or a tuple whose `items` hold some."""

    def __init__(self, name: str, promised: types.Type) -> None:
        self.name, self.facts, self.plain = name, Facts.of(promised), erase(promised)
        members = enumerate(promised) if isinstance(promised, types.BaseTuple) else ()
        self.items = [Promise.of(f"{name}[{n}]", member) for n, member in members]

    @staticmethod
    def of(name: str, parameter: types.Type) -> Promise | types.Type:
        """Return the promise that a parameter makes, or else its stock type."""
        return Promise(name, parameter) if makes_promises(parameter) else erase(parameter)

    def check(self, kernel: str, flattened: Sequence[Any]) -> None:
        """Refuse the array whose fields end `flattened`, if it breaks the promise."""
        ndim = self.plain.ndim
        size, itemsize, pointer, *rest = flattened[-(3 + 2 * ndim) :]
        shape, strides = tuple(rest[:ndim]), tuple(rest[ndim:])
        address = int(pointer or 0) if size else None
        check_promise(kernel, self.name, self.facts, address, itemsize, shape, strides)

    def __repr__(self) -> str:
        return repr(self.plain)


def check_promise(kernel: str, name: str, facts: Facts, *layout: Any) -> None:
    """Refuse an array of which `facts` do not hold. `layout` is what `_breaches` takes."""
    for breach in _breaches(facts, *layout):
        raise ValueError(f"cannot launch {kernel}: its signature promises that `{name}` {breach}")


def _breaches(
    facts: Facts, address: int | None, itemsize: int, shape: Shape, strides: Shape
) -> Iterator[str]:
    _, promised, alignment, rows = facts
    if promised not in (None, shape):
        yield f"has the shape {promised}, and it has {shape}"
    if address is None or not alignment:  # the pointer of an empty array may be anything
        return
    if excess := address % alignment:
        yield f"is aligned to {alignment} bytes, and it starts {excess} past a multiple"
    *outer, last = [s if n > 1 else None for n, s in zip(shape, strides, strict=True)] or [None]
    if rows and (last not in (None, itemsize) or any((s or 0) % alignment for s in outer)):
        yield f"has packed rows aligned to {alignment} bytes, and its strides are {strides}"
