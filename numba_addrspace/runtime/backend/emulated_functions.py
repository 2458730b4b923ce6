"""What the driver would say of a loaded kernel. The toolkit works it out, and needs no GPU."""

import functools
import re
from collections.abc import Callable
from typing import Any

from numba_addrspace._numba import seams
from numba_addrspace._numba.library import entry_of, target_of
from numba_addrspace.compiler.cubin import contents
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.inspection.resources import ResourceUsage, resources
from numba_addrspace.types.hardware import MOST_THREADS, WARP_SIZE
from numba_addrspace.types.occupancy import occupancy

_NOTE = "_addrspace_emulated_function"


class FunctionAttributes:
    """The fields of numba-cuda's `FuncAttr`. They take a link, and so wait until they are read."""

    def __init__(self, library: Any) -> None:
        self._library, self.cc = library, target_of(library)[:2]

    @functools.cached_property
    def _used(self) -> ResourceUsage:
        return resources(self._library)

    regs = property(lambda self: self._used.registers)
    shared = property(lambda self: self._used.shared_bytes)
    local = property(lambda self: self._used.local_bytes)

    @property
    def const(self) -> int:
        return len(contents(bytes(self._library.get_cubin().code), ".nv.constant3"))

    @functools.cached_property
    def maxthreads(self) -> int:
        sizes = range(MOST_THREADS, 0, -WARP_SIZE)
        most = next(n for n in sizes if occupancy(self.cc, self.regs, 0, n).blocks)
        bound = re.search(r"\.maxntid\s+(\d+)", self._library.get_asm_str())
        return min(most, int(bound[1])) if bound else most


class EmulatedFunction:
    """Stands in for numba-cuda's `Function`. A launch has no need of it."""

    handle = 0

    def __init__(self, library: Any) -> None:
        self.name, self.attrs = entry_of(library), FunctionAttributes(library)

    def resident_blocks(self, threads: int, dynamic_bytes: int) -> int:
        """Return how many blocks of that size a multiprocessor holds."""
        attrs = self.attrs
        if not 0 < threads <= attrs.maxthreads:
            return 0
        return occupancy(attrs.cc, attrs.regs, attrs.shared, threads, dynamic_bytes).blocks

    def cache_config(self, *args: Any, **preferences: Any) -> None:
        """The emulator has no caches."""

    set_shared_memory_carveout = cache_config


@seams.load_function
def _load_function(stock: Callable[[Any], Any], library: Any) -> Any:
    if not is_emulating():
        return stock(library)
    if _NOTE not in vars(library):
        vars(library)[_NOTE] = EmulatedFunction(library)
    return vars(library)[_NOTE]
