"""Records, and the arrays nested in them, that know their address space."""

from __future__ import annotations

from typing import Any

from numba import types

from numba_addrspace._numba import Conversion
from numba_addrspace.types.alignment import natural_alignment
from numba_addrspace.types.array import AddressSpace, CUDAArray
from numba_addrspace.types.space import space_of


class CUDARecord(types.Record):
    """An element of a record array.

    Numba's record is a pointer into its array, not a copy, so the space and the alignment have to
    travel with it.
    """

    def __init__(
        self, plain: types.Record, addrspace: AddressSpace, alignment: int | None = None
    ) -> None:
        fields = [(name, field._asdict()) for name, field in plain.fields.items()]
        super().__init__(fields, plain.size, plain.aligned)
        self.plain = plain
        self.addrspace = addrspace
        self.name = f"{plain.name} in {addrspace.name}"  # a record's name is its key
        self.alignment = alignment or natural_alignment(plain)
        if self.alignment != natural_alignment(plain):
            self.name += f", alignment={alignment}"

    def unify(self, typingctx: Any, other: types.Type) -> types.Type | None:
        """Return the record that keeps whatever both sides agree on."""
        if not isinstance(other, types.Record):
            return None
        if self._is_like(other):
            return min(self, other, key=lambda record: record.alignment)
        space = self.addrspace.common(space_of(other))
        if space is not AddressSpace.GENERIC and other.plain == self.plain:
            return CUDARecord(self.plain, space, min(self.alignment, other.alignment))
        return typingctx.unify_pairs(self.plain, getattr(other, "plain", other))

    def _is_like(self, other: types.Type) -> bool:
        return space_of(other) is self.addrspace and getattr(other, "plain", None) == self.plain

    def can_convert_to(self, typingctx: Any, other: types.Type) -> Conversion | None:
        """Rate a conversion, which can only forget the space or some of the alignment."""
        if getattr(other, "plain", None) == self.plain and space_of(other).contains(self.addrspace):
            return Conversion.promote if other.alignment <= self.alignment else None
        if not isinstance(other, types.Record) or space_of(other) is not AddressSpace.GENERIC:
            return None
        if other == self.plain:
            return Conversion.promote
        return typingctx.can_convert(self.plain, other)


class CUDANestedArray(CUDAArray):
    """An array that is a field of a `CUDARecord`. To stock numba-cuda, it is a `NestedArray`."""

    def __init__(
        self, plain: types.NestedArray, addrspace: AddressSpace, aligned: bool = True
    ) -> None:
        super().__init__(
            plain.dtype, plain.ndim, "C", aligned=aligned, addrspace=addrspace, shape=plain.shape
        )
        self.name = f"nested{self.name}"

    @property
    def plain(self) -> types.NestedArray:
        return types.NestedArray(self.dtype, self.shape)
