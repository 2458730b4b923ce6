"""Vector loads and stores along rows whose length is no power of 2.

Once it has unrolled the loop over `k`, libNVVM finds the alignment of `a[8 * i + k]`, but not that
of `a[12 * i + k]`. It would fold `4 * (3 * i)` again, so the odd part has to be hidden from it.
ptxas sees through that, and no instruction is left of it.
"""

from numba_addrspace.optimiser.effects import origins, pointers_of
from numba_addrspace.optimiser.ir.ssa import Node, Routine, constant, inline_ptx
from numba_addrspace.optimiser.multiples import terms_of
from numba_addrspace.optimiser.ranges import Ranges
from numba_addrspace.optimiser.trip_counts import start_and_step

_MOST_UNROLLED = 32  # trips of a loop over rows. Constant addresses are better left as they are
_MOVES = {
    "i32": inline_ptx("mov.b32 $0, $1;", "=r,r"),
    "i64": inline_ptx("mov.b64 $0, $1;", "=l,l"),
}


def row_offsets(
    function: Routine, ranges: Ranges, varying: set[Node], aligned: set[Node]
) -> list[Node]:
    """Return each product that leads to such a row of an aligned array, which a loop walks along.

    Its equals count too, or libNVVM would no longer see that `a[i, 0]` is the loop's first element.
    """
    wanted = set[tuple[Node, int]]()
    for access in function.instructions():
        if access.opcode in ("load", "store") and set() < origins(access) <= aligned:
            terms = [(x, n) for x, n in _index_of(access) if x.opcode != "constant"]
            rows = [term for term in terms if not _is_counter(*term)]
            if rows != terms and all(n > 0 and n % 2 == 0 for _, n in rows):
                wanted.update(
                    (x, n)
                    for x, n in rows
                    if n.bit_count() > 1 and (x in varying or ranges.of(x).high >= _MOST_UNROLLED)
                )
    products = (value for value in function.instructions() if value.opcode == "mul")
    return [value for value in products if terms_of(value)[0] in wanted]


def hide_odd_factors(function: Routine, offsets: list[Node]) -> None:
    """Rewrite those products, which may have been demoted since."""
    products = {x if x.opcode == "mul" else x.operands[0] for x in offsets}
    for block in function.blocks:
        instructions: list[Node] = []
        for value in block.instructions:
            if value in products and value.type in _MOVES:
                ((x, factor),), type = terms_of(value), value.type
                even = factor & -factor
                odd = value.beside("mul", type, x, constant(type, factor // even))
                hidden = value.beside("call", type, odd, detail=_MOVES[type])
                instructions += odd, hidden
                odd.flags, value.operands = value.flags, [hidden, constant(type, even)]
            instructions.append(value)
        block.instructions = instructions


def _index_of(access: Node) -> list[tuple[Node, int]]:
    """Return the terms of all that is added to an array's address."""
    (pointer,), terms = pointers_of(access), list[tuple[Node, int]]()
    while pointer.opcode in ("getelementptr", "addrspacecast") and len(pointer.operands) <= 2:
        pointer, *indices = pointer.operands
        terms += (term for index in indices for term in terms_of(index))
    return terms


def _is_counter(value: Node, factor: int) -> bool:
    """Tell whether a term goes up by 1 from a constant."""
    start, step = start_and_step(value) or (value, 0)
    return start.opcode == "constant" and step == factor == 1
