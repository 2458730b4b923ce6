"""GPU algorithms, written in Python on the package's public in-kernel API.

Each function has a `make_` twin, which compiles it and returns a plan. docs/algorithms.md is the
manual.
"""

import typing as _typing

from numba_addrspace import _numba

if _typing.TYPE_CHECKING or not _numba.SIMULATOR:
    from numba_addrspace.algorithms._elementwise.copy import make_copy
    from numba_addrspace.algorithms._elementwise.fill import fill, make_fill
    from numba_addrspace.algorithms._elementwise.transform import copy, make_transform, transform
    from numba_addrspace.algorithms._histogram.histogram import histogram_even, make_histogram_even
    from numba_addrspace.algorithms._matmul.matmul import make_matmul, matmul
    from numba_addrspace.algorithms._plan.sources import counting, mapped
    from numba_addrspace.algorithms._reduce.extrema import argmax, argmin, make_argmax, make_argmin
    from numba_addrspace.algorithms._reduce.reduce import make_reduce, reduce
    from numba_addrspace.algorithms._reduce.segmented_reduce import (
        make_segmented_reduce,
        segmented_reduce,
    )
    from numba_addrspace.algorithms._scan.scan import (
        exclusive_scan,
        inclusive_scan,
        make_exclusive_scan,
        make_inclusive_scan,
    )
    from numba_addrspace.algorithms._search.search import (
        lower_bound,
        make_lower_bound,
        make_upper_bound,
        upper_bound,
    )
    from numba_addrspace.algorithms._select.runs import (
        make_reduce_by_key,
        make_run_length_encode,
        make_unique_by_key,
        reduce_by_key,
        run_length_encode,
        unique_by_key,
    )
    from numba_addrspace.algorithms._select.select import (
        make_select,
        make_three_way_partition,
        select,
        three_way_partition,
    )
    from numba_addrspace.algorithms._sort.sorting import (
        argsort,
        make_argsort,
        make_merge_sort,
        make_radix_sort,
        make_segmented_sort,
        merge_sort,
        radix_sort,
        segmented_sort,
    )
    from numba_addrspace.algorithms._top_k.top_k import make_top_k, top_k
else:

    def __getattr__(name):
        def refuse(*args, **kwargs):
            raise NotImplementedError(f"{name} needs the compiler: unset NUMBA_ENABLE_CUDASIM")

        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return refuse


__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "copy",
    "counting",
    "exclusive_scan",
    "fill",
    "histogram_even",
    "inclusive_scan",
    "lower_bound",
    "make_argmax",
    "make_argmin",
    "make_argsort",
    "make_copy",
    "make_exclusive_scan",
    "make_fill",
    "make_histogram_even",
    "make_inclusive_scan",
    "make_lower_bound",
    "make_matmul",
    "make_merge_sort",
    "make_radix_sort",
    "make_reduce",
    "make_reduce_by_key",
    "make_run_length_encode",
    "make_segmented_reduce",
    "make_segmented_sort",
    "make_select",
    "make_three_way_partition",
    "make_top_k",
    "make_transform",
    "make_unique_by_key",
    "make_upper_bound",
    "mapped",
    "matmul",
    "merge_sort",
    "radix_sort",
    "reduce",
    "reduce_by_key",
    "run_length_encode",
    "segmented_reduce",
    "segmented_sort",
    "select",
    "three_way_partition",
    "top_k",
    "transform",
    "unique_by_key",
    "upper_bound",
]
