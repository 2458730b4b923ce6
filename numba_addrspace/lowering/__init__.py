"""From our types to NVVM IR. Importing this package registers all of it with numba-cuda."""

from numba_addrspace.lowering import overrides
from numba_addrspace.lowering.copy import bulk, slices
from numba_addrspace.lowering.core import loops, model, specialisations
from numba_addrspace.lowering.debug import shadows
from numba_addrspace.lowering.link import linking, shared_symbols
from numba_addrspace.lowering.ptx import dependent_launch, raises
from numba_addrspace.lowering.tensor import map_parameters
