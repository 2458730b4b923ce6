"""The order of basic blocks in a debug build.

Numba appends the blocks within a statement, as for the test after a call, to the end of the
function. libNVVM keeps that order, so in the PTX a value may be defined further down than it is
used. The ptxas of CUDA 13.0, in debug mode, can then give its register to another while both are
live. In reverse postorder, every definition comes before the uses that it dominates.

Delete this when the oldest toolkit that we support gets it right, as 13.5 does.
"""

import contextlib
from collections.abc import Iterator, Sequence

from llvmlite import ir


@contextlib.contextmanager
def definitions_first(modules: Sequence[ir.Module]) -> Iterator[None]:
    """Within the block, each function is in reverse postorder. Plain kernels share some."""
    before = [(f, f.blocks) for module in modules for f in module.functions if f.blocks]
    for function, blocks in before:
        reached = _postorder(blocks[0])
        function.blocks = list(dict.fromkeys([*reversed(reached), *blocks]))
    try:
        yield
    finally:
        for function, blocks in before:
            function.blocks = blocks


def _postorder(entry: ir.Block) -> list[ir.Block]:
    order, seen, path = [], {entry}, [(entry, _successors(entry))]
    while path:
        block, pending = path[-1]
        if not pending:
            order.append(block)
            path.pop()
        elif (successor := pending.pop()) not in seen:
            seen.add(successor)
            path.append((successor, _successors(successor)))
    return order


def _successors(block: ir.Block) -> list[ir.Block]:
    if isinstance(end := block.terminator, ir.SwitchInstr):
        return [end.default, *(target for _, target in end.cases)]
    return [operand for operand in end.operands if isinstance(operand, ir.Block)]
