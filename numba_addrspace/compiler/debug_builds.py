"""The binary of a typed debug build, as cuda-gdb needs it."""

from collections.abc import Callable
from typing import Any

from numba_addrspace._numba import seams
from numba_addrspace._numba.library import is_debug_build, replace_cubin
from numba_addrspace.compiler.cubin import mend_call_frames
from numba_addrspace.lowering.core.specialisations import links_typed_code


@seams.link_cubin
def _link(stock: Callable[..., Any], library: Any, cc: Any = None) -> Any:
    linked = stock(library, cc)
    if not is_debug_build(library) or not links_typed_code(library):
        return linked
    if (mended := mend_call_frames(code := bytes(linked.code))) != code:
        linked = replace_cubin(library, cc, mended)
    return linked
