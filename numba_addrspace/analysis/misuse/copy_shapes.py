"""Copies and slice assignments between shapes that are known, and do not go together."""

import itertools
from collections.abc import Callable

from numba import types

from numba_addrspace.analysis.body import Body, Shape, indexed_shape, known_index, static_shape
from numba_addrspace.analysis.statements import (
    SET_ITEM,
    Statement,
    Variable,
    argument,
    expression,
    index_of,
)
from numba_addrspace.device import block, copy
from numba_addrspace.types import Misuse
from numba_addrspace.types.copies import RESHAPE, may_pair_off


def mismatched(body: Body, statement: Statement) -> tuple[Variable, Misuse] | None:
    """Return the array that `statement` is sure to fill from the wrong shape, and the complaint."""
    call = expression(statement, "call")
    fits: Callable[[Shape, Shape], bool]
    if call and any(body.function(call) is f for f in (copy, block.copy, block.copy_async)):
        dst, src = argument(call, 0, "dst"), argument(call, 1, "src")
        to, fits = dst and static_shape(body, dst), may_pair_off
    elif isinstance(statement, SET_ITEM):
        dst, src = statement.target, statement.value
        if not (
            isinstance(body.type(dst), types.Array) and isinstance(body.type(src), types.Array)
        ):
            return None
        whole, index = static_shape(body, dst), known_index(body, index_of(statement))
        to, fits = whole and indexed_shape(whole, index), _broadcasts
    else:
        return None
    if not (to and src and (of := static_shape(body, src))) or fits(to, of):
        return None
    problem = f"cannot copy an array of shape {of} into {Misuse.ARRAY}, where the shape is {to}"
    return dst, Misuse(problem.replace("None", "?"), RESHAPE)


def _broadcasts(to: Shape, of: Shape) -> bool:
    pairs = itertools.zip_longest(to[::-1], of[::-1], fillvalue=1)
    return all(wanted is None or extent in (None, 1, wanted) for wanted, extent in pairs)
