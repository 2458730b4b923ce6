"""How arrays and records are described to a debugger.

A pointer with an address class holds an offset into that space, not a generic address. So these
types fit only the copies that shadows.py keeps, and never a variable's own slot.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba.pipeline import debug_type, fields_of
from numba_addrspace.types import AddressSpace, space_of
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.structure import parts

# As LLVM's NVPTX back end numbers them; numba-cuda's enum differs. Constant memory has class
# 4, but cuda-gdb 13.0 then reads global memory at that offset, so its pointers stay generic.
# So do those into a peer's shared memory, for which there is no class.
ADDRESS_CLASSES = {AddressSpace.GLOBAL: 5, AddressSpace.LOCAL: 6, AddressSpace.SHARED: 8}

_BITS = 8


class Types:
    """Makes the debug types of one module, with `stock`'s for all that is not memory."""

    def __init__(self, stock: Any) -> None:
        self._stock, self._context, self._module = stock, stock.cgctx, stock.module

    def of(self, numba_type: types.Type) -> ir.DIValue:
        """Return the description of a value."""
        model = self._context.data_model_manager[numba_type]
        value = model.get_value_type()
        if isinstance(numba_type, types.Record):
            return self._pointer(numba_type, numba_type)
        if isinstance(numba_type, types.Array):
            data = self._pointer(numba_type, numba_type.dtype)
            members = {
                f: data if f == "data" else self.of(model.get_type(f)) for f in fields_of(model)
            }
            return self._packed(f"{numba_type} ({value})", value, members)
        if not holds_memory(numba_type):
            return debug_type(self._stock, value, model)
        if isinstance(value, ir.ArrayType):
            return self._array(self.of(numba_type.dtype), [value.count], self._size(value))
        names = getattr(numba_type, "fields", fields_of(model))
        members = {n: self.of(m.fe_type) for n, m in zip(names, model.inner_models(), strict=True)}
        return self._packed(f"{numba_type} ({value})", value, members)

    def one_of(self, name: str, versions: list[types.Type], slot: ir.Type) -> ir.DIValue:
        """Return the description of a `slot` whose first member says which other one is live."""
        members = {f"as{index}": self.of(version) for index, version in enumerate(versions)}
        return self._packed(f"versions of {name}", slot, {"live": self.of(types.int64)} | members)

    def _pointer(self, memory: types.Type, item: types.Type) -> ir.DIValue:
        address_class = ADDRESS_CLASSES.get(space_of(memory))
        fields = {"dwarfAddressSpace": address_class} if address_class else {}
        return self._node("DIDerivedType", "pointer_type", 8, baseType=self._item(item), **fields)

    def _item(self, item: types.Type) -> ir.DIValue:
        """Describe an element as it lies in memory, where a record is its bytes."""
        if isinstance(item, types.NestedArray):
            return self._array(self._item(item.dtype), item.shape, self._item_size(item))
        if isinstance(item, types.NPDatetime | types.NPTimedelta):  # to stock, a float
            item = types.int64
        if not isinstance(item, types.Record):
            model = self._context.data_model_manager[item]
            return debug_type(self._stock, self._context.get_data_type(item), model)
        members = [
            (name, self._item(field), item.offset(name), self._item_size(field))
            for name, field in item.members
        ]
        return self._structure(str(item), item.size, members)

    def _packed(self, name: str, layout: ir.Type, members: dict[str, ir.DIValue]) -> ir.DIValue:
        """Describe an LLVM struct. Stock forgets the padding between its members."""
        sizes = [self._size(member) for member in layout.elements]
        placed, end = [], 0
        for (field, description), member, size in zip(members.items(), layout, sizes, strict=True):
            offset = end + -end % self._context.get_abi_alignment(member)
            placed.append((field, description, offset, size))
            end = offset + size
        return self._structure(name, self._size(layout), placed)

    def _structure(
        self, name: str, size: int, members: Iterable[tuple[str, ir.DIValue, int, int]]
    ) -> ir.DIValue:
        elements = [
            self._node("DIDerivedType", "member", n, name=field, baseType=base, offset=_BITS * at)
            for field, base, at, n in members
        ]
        listed = self._module.add_metadata(elements)
        return self._node("DICompositeType", "structure_type", size, name=name, elements=listed)

    def _array(self, item: ir.DIValue, shape: Iterable[int], size: int) -> ir.DIValue:
        axes = [self._module.add_debug_info("DISubrange", {"count": extent}) for extent in shape]
        listed = self._module.add_metadata(axes)
        return self._node("DICompositeType", "array_type", size, baseType=item, elements=listed)

    def _node(self, kind: str, tag: str, size: int, **fields: Any) -> ir.DIValue:
        header = {"tag": ir.DIToken(f"DW_TAG_{tag}"), "size": _BITS * size}
        return self._module.add_debug_info(kind, header | fields)

    def _size(self, llvm_type: ir.Type) -> int:
        return self._context.get_abi_sizeof(llvm_type)

    def _item_size(self, item: types.Type) -> int:
        if isinstance(item, types.NestedArray):
            return item.nitems * self._item_size(item.dtype)
        return itemsize(item)


def is_opened(numba_type: types.Type) -> bool:
    """Tell whether a debugger is shown the spaces of this type's parts. An iterator's are not."""
    return isinstance(numba_type, types.BaseTuple | types.Optional)


def holds_memory(numba_type: types.Type) -> bool:
    """Tell whether this is an array or a record, or is opened to show one."""
    if is_opened(numba_type):
        return any(map(holds_memory, parts(numba_type)))
    return isinstance(numba_type, types.Array | types.Record)
