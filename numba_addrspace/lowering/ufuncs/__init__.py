"""NumPy's elementwise functions on scalars. Importing this package defines their formulas."""

from numba_addrspace.lowering.ufuncs import (
    complex_formulas,
    composite_formulas,
    integer_formulas,
    real_formulas,
)
from numba_addrspace.lowering.ufuncs.traced import Traced, apply

__all__ = ["Traced", "apply"]
