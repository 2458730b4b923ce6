"""A kernel's tensor maps as `__grid_constant__` parameters.

In the modules a map is a plain pointer, which is what the emulator passes. For a GPU it goes by
value, and TMA reads it where the driver has put it. Without the annotation, libNVVM would copy it
to local memory, where TMA cannot read it.
"""

import re
from typing import Any

from llvmlite import ir

from numba_addrspace._numba.library import entry_of, is_parsed
from numba_addrspace.lowering.tensor.map_parameters import DESCRIPTOR
from numba_addrspace.types.tensor.map_types import MAP_ALIGNMENT

_ANNOTATIONS = "!nvvm.annotations = !{"
_NODE = re.compile(r"^!(\d+) = ", re.MULTILINE)


def maps_of(library: Any) -> dict[int, ir.Argument]:
    """Return the parameters of its kernel that are tensor maps, by their positions."""
    kernel = library.modules[0].globals.get(entry_of(library))
    return {n: x for n, x in enumerate(kernel.args if kernel else ()) if x.type == DESCRIPTOR}


def with_maps_by_value(library: Any, module: ir.Module, text: str) -> str:
    """Return the text of one of a library's modules, as libNVVM is to have it."""
    if (kernel := module.globals.get(entry_of(library))) is None or not (maps := maps_of(library)):
        return text
    start = text.index(f"define void {kernel.get_reference()}(")
    before, rest = text[:start], text[start:]
    is_llvm_7 = is_parsed(library, f"define void @f({DESCRIPTOR} byval %map) {{ ret void }}")
    byval = "byval" if is_llvm_7 else f"byval({DESCRIPTOR.pointee})"
    for each in maps.values():
        by_value = f"{DESCRIPTOR} {byval} align {MAP_ALIGNMENT} {each.get_reference()}"
        rest = rest.replace(f"{DESCRIPTOR} {each.get_reference()}", by_value, 1)

    node = max(map(int, _NODE.findall(text))) + 1
    lines = [
        (before + rest).replace(_ANNOTATIONS, f"{_ANNOTATIONS} !{node},"),
        f'!{node} = !{{ {kernel.type} {kernel.get_reference()}, !"grid_constant", !{node + 1} }}',
        f"!{node + 1} = !{{ {', '.join(f'i32 {n + 1}' for n in maps)} }}",
    ]
    return "\n".join(lines)
