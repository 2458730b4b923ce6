"""Where the arrays from `nas.shared.dynamic` lie, and whether any two overlap.

Each function is analysed once, in terms of its parameters, and its callers build on the result.
"""

from numba_addrspace.analysis.dynamic.arrangement import Arrangement

__all__ = ["Arrangement"]
