"""NVVM's address spaces, and the array type that knows its space, static shape and alignment."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

from numba import types

from numba_addrspace._numba import Conversion, mlir_objects


class AddressSpace(enum.IntEnum):
    """Where memory lives, numbered as NVVM numbers it."""

    GENERIC = 0
    GLOBAL = 1
    SHARED = 3
    CONSTANT = 4
    LOCAL = 5
    CLUSTER = 7  # the shared memory of any block of the cluster, which takes in the block's own

    def __call__(self, array_type: types.Array) -> CUDAArray:
        """Return `array_type` in this space, for a signature: `SHARED(float32[::1])`.

        `CONSTANT` also makes it read-only, as the arrays that live there are.
        """
        if type(array_type) not in (types.Array, CUDAArray):
            raise TypeError(
                f"{self.name}() takes an array type such as float32[::1], not {array_type!r}"
            )
        placed = CUDAArray.of(array_type, addrspace=self)
        return CUDAArray.of(placed, readonly=True) if self is AddressSpace.CONSTANT else placed

    def contains(self, other: AddressSpace) -> bool:
        """Tell whether all memory in `other` is also in this space."""
        is_own_block = (self, other) == (AddressSpace.CLUSTER, AddressSpace.SHARED)
        return self in (other, AddressSpace.GENERIC) or is_own_block

    def overlaps(self, other: AddressSpace) -> bool:
        """Tell whether some memory is in both spaces."""
        return self.contains(other) or other.contains(self)

    def common(self, other: AddressSpace) -> AddressSpace:
        """Return the least space that contains both."""
        if not self.overlaps(other):
            return AddressSpace.GENERIC
        return self if self.contains(other) else other

    @property
    def of_pointers(self) -> AddressSpace:
        """The space that its accesses name. libNVVM 13.0 rejects `addrspace(7)`."""
        return AddressSpace.GENERIC if self is AddressSpace.CLUSTER else self

    @classmethod
    def _missing_(cls, value: object) -> None:
        choices = ", ".join(f"{space.name} ({space.value})" for space in cls)
        raise ValueError(f"{value!r} is not an address space; choose from {choices}")


Extents = tuple[int | None, ...]  # None for an axis whose extent is known only at run time


class Facts(NamedTuple):
    """What a `CUDAArray` adds to an array type. The defaults say nothing."""

    addrspace: AddressSpace = AddressSpace.GENERIC
    extents: Extents | None = None
    alignment: int | None = None
    aligned_rows: bool = False

    @staticmethod
    def of(array_type: types.Array) -> Facts:
        """Return the facts of any array type."""
        return array_type.facts if isinstance(array_type, CUDAArray) else Facts()

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The extents, if all of them are known."""
        return None if None in (self.extents or ()) else cast(tuple[int, ...] | None, self.extents)

    def common(self, other: Facts) -> Facts:
        """Return what holds of both."""
        extents = None
        if self.extents is not None and other.extents is not None:
            pairs = zip(self.extents, other.extents, strict=False)
            extents = known_extents(m if m == n else None for m, n in pairs)
        return Facts(
            self.addrspace.common(other.addrspace),
            extents,
            min(self.alignment, other.alignment) if self.alignment and other.alignment else None,
            self.aligned_rows and other.aligned_rows,
        )

    def imply(self, other: Facts) -> bool:
        """Tell whether `other` holds wherever these do."""
        return self.common(other) == other

    def describe(self) -> list[str]:
        """Return the words for a type's name and its mangling."""
        words = [self.addrspace.name]
        if self.extents is not None:
            words.append(f"shape={self.extents}")
        if self.alignment is not None:
            words.append(f"alignment={self.alignment}")
        if self.aligned_rows:
            words.append("aligned_rows=True")
        return words

    def keywords(self) -> dict[str, Any]:
        """Return them as `CUDAArray` takes them."""
        return dict(zip(("addrspace", "shape", "alignment", "aligned_rows"), self, strict=True))


def known_extents(extents: Iterable[int | None]) -> Extents | None:
    """Return `extents` as a fact, or None if they say nothing."""
    listed = tuple(extents)
    return None if set(listed) == {None} else listed


class CUDAArray(types.Array):
    """An array type with an address space and, where known, a static shape and an alignment.

    An extent in `shape` is None if it is known only at run time, as in `(None, 3)`.
    `alignment` is that of the first element, in bytes. With `aligned_rows`, each row along the last
    axis is packed and has that alignment too. The other parameters are those of
    `numba.types.Array`, which stands for a generic array of which nothing more is known.
    """

    def __init__(
        self,
        dtype: types.Type,
        ndim: int,
        layout: str,
        readonly: bool = False,
        *,
        aligned: bool = True,
        addrspace: AddressSpace | int = AddressSpace.GENERIC,
        shape: Iterable[int | None] | None = None,
        alignment: int | None = None,
        aligned_rows: bool = False,
    ) -> None:
        if aligned_rows and (alignment is None or not ndim):
            raise ValueError("aligned_rows needs an alignment, and an array that has an axis")
        dtype = mlir_objects.numba_type(dtype)
        super().__init__(dtype, ndim, layout, readonly=readonly, aligned=aligned)
        self.facts = Facts(
            AddressSpace(addrspace),
            None if shape is None else _checked_shape(shape, self.ndim),
            None if alignment is None else _checked_alignment(alignment),
            bool(aligned_rows),
        )
        self.name: str = f"{self.name.removesuffix(')')}, {', '.join(self.facts.describe())})"

    @staticmethod
    def of(array_type: types.Array, **changes: Any) -> CUDAArray:
        """Return a `CUDAArray` that is like `array_type` but for `changes`."""
        return CUDAArray(**(_stock_fields(array_type) | Facts.of(array_type).keywords() | changes))

    @property
    def addrspace(self) -> AddressSpace:
        """The space that the elements live in."""
        return self.facts.addrspace

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape, if all of it is known at compile time."""
        return self.facts.shape

    @property
    def extents(self) -> Extents:
        """The extent of each axis, or None where it is known only at run time."""
        return self.facts.extents or (None,) * self.ndim

    @property
    def alignment(self) -> int | None:
        """The alignment of the first element in bytes, if one is known."""
        return self.facts.alignment

    @property
    def aligned_rows(self) -> bool:
        """Whether every row is packed, and aligned as the first is."""
        return self.facts.aligned_rows

    @property
    def plain(self) -> types.Array:
        """The type that stock numba-cuda gives the same array."""
        return types.Array(**_stock_fields(self))

    @property
    def key(self) -> tuple[Any, ...]:
        return (*super().key, self.facts)

    @property
    def mangling_args(self) -> tuple[str, list[Any]]:
        name, arguments = super().mangling_args
        return name, [*arguments, *self.facts.describe()]

    def copy(
        self,
        dtype: types.Type | None = None,
        ndim: int | None = None,
        layout: str | None = None,
        readonly: bool | None = None,
    ) -> types.Array:
        """Return the type of a view, which keeps the space alone, or of a fresh allocation.

        Numba makes both with this method. Only for an allocation does it pass `readonly=False`.
        """
        plain = super().copy(dtype, ndim, layout, readonly)
        return plain if readonly is False else refine(plain, Facts(self.addrspace))

    def unify(self, typingctx: Any, other: types.Type) -> types.Array | None:
        """Return the type that keeps whatever both sides agree on."""
        plain = super().unify(typingctx, other)
        return None if plain is None else refine(plain, self.facts.common(Facts.of(other)))

    def can_convert_to(self, typingctx: Any, other: types.Type) -> Conversion | None:
        """Rate a conversion, which may forget facts but never invent one."""
        if not isinstance(other, types.Array) or not self.facts.imply(Facts.of(other)):
            return None
        if types.Array.can_convert_to(self, typingctx, _plain(other)) is None:
            return None
        # Rated apart so that, of two signatures, the one that keeps the space is chosen.
        keeps = Facts.of(other).addrspace is self.addrspace is not AddressSpace.GENERIC
        return Conversion.promote if keeps else Conversion.safe

    def __repr__(self) -> str:
        return (
            f"CUDAArray({self.dtype!r}, {self.ndim}, {self.layout!r}, {not self.mutable}, "
            f"aligned={self.aligned}, addrspace={', '.join(self.facts.describe())})"
        )


class ByValue(types.Type):
    """A result that carries its elements, since they may lie in a frame that has ended.

    Unless that `is_certain`, it may also be a view of memory that outlives the function.
    `overlaps` numbers the other arrays of the result that may be copies of the same elements.
    """

    def __init__(self, array: CUDAArray, is_certain: bool, overlaps: tuple[int, ...]) -> None:
        shared = f" with {overlaps}" if overlaps else ""
        super().__init__(f"{'' if is_certain else 'maybe '}by value {array}{shared}")
        self.array, self.is_certain, self.overlaps = array, is_certain, overlaps


def refine(plain: types.Array, facts: Facts) -> types.Array:
    """Return `plain` with `facts` added. Where they say nothing, that is `plain` itself."""
    return plain if facts == Facts() else CUDAArray.of(plain, **facts.keywords())


def extents_of(array_type: types.Array) -> Extents:
    """Return what any array type knows of each axis."""
    return Facts.of(array_type).extents or (None,) * array_type.ndim


def _plain(array_type: types.Array) -> types.Array:
    return array_type.plain if isinstance(array_type, CUDAArray) else array_type


def _stock_fields(array_type: types.Array) -> dict[str, Any]:
    return {
        "dtype": array_type.dtype,
        "ndim": array_type.ndim,
        "layout": array_type.layout,
        "readonly": not array_type.mutable,
        "aligned": array_type.aligned,
    }


def _checked_shape(shape: Iterable[int | None], ndim: int) -> Extents | None:
    try:
        extents = tuple(n if n is None else int(operator.index(n)) for n in shape)
    except TypeError:
        raise TypeError(f"shape must be a tuple of integers or None, not {shape!r}") from None
    if len(extents) != ndim:
        raise ValueError(f"shape {extents} does not fit an array of {ndim} dimensions")
    if any(extent < 0 for extent in filter(None, extents)):
        raise ValueError(f"shape {extents} has a negative extent")
    return known_extents(extents)


def _checked_alignment(alignment: int) -> int:
    try:
        nbytes = int(operator.index(alignment))
    except TypeError:
        raise TypeError(f"alignment must be an integer, not {alignment!r}") from None
    if nbytes <= 0 or nbytes.bit_count() != 1:
        raise ValueError(f"alignment must be a power of two, not {nbytes}")
    return nbytes
