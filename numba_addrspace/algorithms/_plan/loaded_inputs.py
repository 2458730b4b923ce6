"""Whether the inputs that a blob describes are those that its kernels take."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from numba_addrspace.algorithms._plan.sources import (
    ARRAY,
    CELL,
    COLUMNS,
    COUNTER,
    MAPPED,
    SCALAR,
    TABLE,
    Source,
)
from numba_addrspace.runtime.abi.binaries import Kernel

# The leaves for the parameters whose names begin with each key, as `x[0][1]` does with `x[0]`.
Passed = Mapping[str, Sequence[Source]]


def check_tree(source: Source) -> None:
    """Refuse fields that do not go together."""
    for part in source.parts:
        check_tree(part)
    if source.kind == COLUMNS:
        has_dtype = source.dtype == tuple(part.dtype for part in source.parts)
    else:
        has_dtype = isinstance(source.dtype, np.dtype) or source.kind in (MAPPED, TABLE)
    if not has_dtype or bool(source.parts) != (source.kind in (COLUMNS, MAPPED)):
        raise ValueError(f"an input of the kind {source.kind!r} has a wrong `dtype` or `parts`")


def for_reader(name: str, *sources: Source) -> Passed:
    """Return what a `Reader` of these sources is passed."""
    leaves = [leaf for source in sources for leaf in source.walk()]
    if not all(any(leaf.kind in (ARRAY, COUNTER) for leaf in each.walk()) for each in sources):
        raise ValueError("an input has no array and no counter")
    extras = [leaf for leaf in leaves if leaf.kind in (SCALAR, CELL, TABLE)]
    return {f"{name}[0]": [leaf for leaf in leaves if leaf.kind == ARRAY], f"{name}[1]": extras}


def check_passed(kernels: Iterable[Kernel], passed: Passed) -> None:
    """Refuse leaves that no kernel takes, and a kernel that takes neither them nor their bits."""
    parameters = [kernel.parameters for kernel in kernels]
    for name, leaves in passed.items():
        named = ([p for p in each if p.name.startswith(f"{name}[")] for each in parameters)
        for taken in list(filter(None, named)) or [[]]:
            if len(taken) != len(leaves):
                raise ValueError(f"it passes {len(leaves)} for `{name}`, which takes {len(taken)}")
            for leaf, p in zip(leaves, taken, strict=True):
                kind = SCALAR if p.ndim is None else ARRAY if p.ndim else CELL
                if leaf.kind == TABLE and kind != SCALAR:
                    continue
                if leaf.kind != kind or leaf.element.itemsize != p.dtype.itemsize:
                    raise ValueError(f"`{p.name}` is no {leaf.spelled()}")
