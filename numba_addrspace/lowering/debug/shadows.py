"""The variables that a debugger sees, in a typed function.

Each variable that holds an array has a *shadow*: a slot that the program writes and never reads.
The variable's own slots would not do. They hold generic pointers, which an address class does not
describe; a reassigned variable has several, of which stock shows the first; and Numba clears them
after their last use, which on a `return` line comes before the debugger stops.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils, numba_ir, seams, without_location
from numba_addrspace._numba.pipeline import keeps_variables
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.core.specialisations import is_typed_module
from numba_addrspace.lowering.debug import dwarf
from numba_addrspace.lowering.ptx import primitives
from numba_addrspace.types import is_typed, space_of
from numba_addrspace.types.structure import parts, spaces_in

_SHADOWS = "_addrspace_shadows"


class _Shadow:
    """One variable of the source, over all its `assignments`."""

    def __init__(self, lower: Any, name: str, assignments: list[Any]) -> None:
        self._lower = lower
        self._versions = _versions(lower, [lower.typeof(a.target.name) for a in assignments])
        layouts = [lower.context.get_value_type(version) for version in self._versions]
        describe = dwarf.Types(lower.debuginfo)
        if len(layouts) == 1:
            layout, description = layouts[0], describe.of(self._versions[0])
        else:
            layout = ir.LiteralStructType([cgutils.intp_t, *layouts])
            description = describe.one_of(name, self._versions, layout)
        self._slot = cgutils.alloca_once(lower.builder, layout, name=f"{name}.shadow")
        self._declare(name, description, assignments)

    def _declare(self, name: str, description: ir.DIValue, assignments: list[Any]) -> None:
        lower, names = self._lower, self._lower.func_ir.arg_names
        line = max(lower.defn_loc.line, min(assignment.loc.line for assignment in assignments))
        variable = {
            "name": name,
            "arg": names.index(name) + 1 if name in names else 0,
            "scope": lower.debuginfo.subprograms[-1],
            "file": lower.debuginfo.difile,
            "line": line,
            "type": description,
        }
        lower.debuginfo.mark_location(lower.builder, lower.defn_loc.line)
        metadata = [("DILocalVariable", variable), ("DIExpression", {})]
        primitives.declare_variable(
            lower.builder, self._slot, *(lower.module.add_debug_info(*node) for node in metadata)
        )
        lower.builder.debug_metadata = None

    def update(self, value: ir.Value, value_type: types.Type) -> None:
        """Show `value` from here on."""
        builder, slot, version = self._lower.builder, self._slot, self._versions[0]
        if len(self._versions) > 1:
            index = self._versions.index(version := types.unliteral(value_type))
            builder.store(cgutils.intp_t(index), cgutils.gep_inbounds(builder, slot, 0, 0))
            slot = cgutils.gep_inbounds(builder, slot, 0, index + 1)
        builder.store(self._lower.context.cast(builder, value, value_type, version), slot)
        self._store_offsets(version, slot)

    def _store_offsets(self, numba_type: types.Type, slot: ir.Value) -> None:
        """Replace each pointer in `slot` that has an address class with its offset there."""
        builder = self._lower.builder
        if dwarf.is_opened(numba_type):
            for index, part in enumerate(parts(numba_type)):
                self._store_offsets(part, cgutils.gep_inbounds(builder, slot, 0, index))
        elif space_of(numba_type) in dwarf.ADDRESS_CLASSES:
            if isinstance(numba_type, types.Array):
                model = self._lower.context.data_model_manager[numba_type]
                slot = cgutils.gep_inbounds(builder, slot, 0, model.get_field_position("data"))
            placed = in_space(builder, numba_type, builder.load(slot))
            offset = builder.ptrtoint(placed, cgutils.intp_t)
            builder.store(offset, builder.bitcast(slot, offset.type.as_pointer()))


def _versions(lower: Any, assigned: list[types.Type]) -> list[types.Type]:
    """Return one type for all that a variable is assigned, unless that would lose a space."""
    distinct = list(dict.fromkeys(map(types.unliteral, assigned)))
    whole = lower.context.typing_context.unify_types(*distinct)
    fits = whole is not None and spaces_in(whole) in map(spaces_in, distinct)
    return [whole] if fits else distinct


def _source_name(name: str) -> str:
    return name.partition(".")[0]


@seams.begin_lowering
def _make_shadows(stock: Callable[..., None], lower: Any) -> None:
    stock(lower)
    if not (keeps_variables(lower) and is_typed_module(lower.module)):
        return
    assignments = defaultdict(list)
    for block in lower.blocks.values():
        for assignment in block.find_insts(numba_ir.assign_types):
            assignments[_source_name(assignment.target.name)].append(assignment)

    shadows = vars(lower.debuginfo)[_SHADOWS] = {}
    for name, own in assignments.items():
        held = [lower.typeof(assignment.target.name) for assignment in own]
        if name.isidentifier() and any(map(dwarf.holds_memory, held)):
            shadows[name] = _Shadow(lower, name, own)

    # Stock puts the versions of a variable that has several types in one union, though two can be
    # live at once, as in a swap. A static shape that a slice has dropped makes a second type.
    lower.poly_var_typ_map = {
        name: versions
        for name, versions in lower.poly_var_typ_map.items()
        if name not in shadows and not is_typed(*versions)
    }


def _shadow(debuginfo: Any, name: str) -> _Shadow | None:
    return vars(debuginfo).get(_SHADOWS, {}).get(_source_name(name))


@seams.store_variable
def _store_variable(
    stock: Callable[..., None], lower: Any, value: ir.Value, name: str, argidx: int | None = None
) -> None:
    if shadow := _shadow(lower.debuginfo, name):
        # An argument's stores have no line, so that a breakpoint on the function falls after them.
        with without_location(lower.builder) if argidx else contextlib.nullcontext():
            shadow.update(value, lower.typeof(name))
    stock(lower, value, name, argidx)


def _describe_unless_shadowed(
    stock: Callable[..., Any],
    debuginfo: Any,
    builder: Any,
    value: Any,
    name: str,
    *args: Any,
    **kws: Any,
) -> None:
    if _shadow(debuginfo, name) is None:
        stock(debuginfo, builder, value, name, *args, **kws)


for seam in seams.describe_variable:
    seam(_describe_unless_shadowed)
