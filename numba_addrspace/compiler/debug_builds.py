"""The binary of a typed debug build, as cuda-gdb needs it."""

from collections.abc import Callable
from typing import Any

from cuda.core import ObjectCode

from numba_addrspace import _numba
from numba_addrspace.inspection.cubin import mend_call_frames
from numba_addrspace.lowering.forms import is_typed_form
from numba_addrspace.lowering.linking import is_debug_build


@_numba.link_cubin
def _link(stock: Callable[..., Any], library: Any, cc: Any = None) -> Any:
    linked = stock(library, cc)
    if not is_debug_build(library) or not any(map(is_typed_form, library.modules)):
        return linked
    if (mended := mend_call_frames(code := bytes(linked.code))) != code:
        linked = library._cubin_cache[library._ensure_cc(cc)] = ObjectCode.from_cubin(mended)
    return linked
