"""Why a kernel is slow, and what to do about it.

Each module has the rule for one kind of advice. A rule yields a `Finding` for each cause that the
user can remove, and `worst_first` makes a short list of them.
"""

from numba_addrspace.inspection.advice.findings import FROM_RUNS, KINDS, Advice

__all__ = ["FROM_RUNS", "KINDS", "Advice"]
