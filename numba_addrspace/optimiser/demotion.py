"""64-bit arithmetic in 32 bits, where that gives the same value. A GPU's registers have 32."""

from numba_addrspace.optimiser.effects import origins, pointers_of
from numba_addrspace.optimiser.intervals import ANY, Interval, Lookup, cannot_overflow, exact_result
from numba_addrspace.optimiser.ir.ssa import (
    INTEGER_OPERATORS,
    SHIFTS,
    WIDTHS,
    Node,
    Routine,
    constant,
    slice_of,
)
from numba_addrspace.optimiser.ranges import Ranges

_INT32, _UINT32, _COUNTS = ANY["i32"], Interval(0, 2**32 - 1), Interval(0, 31)
_UNSIGNED = {"sdiv": "udiv", "srem": "urem", "ashr": "lshr"}
_MODULAR = {"add", "sub", "mul", "shl", "and", "or", "xor", "select", "phi"}
_TWIN = "twin"  # a flag of ours, on a 32-bit instruction whose operands are still wide
_MASKS = {(1 << bits) - 1 for bits in (32, 48, 63)}


def prove_flags(function: Routine, ranges: Ranges) -> None:
    """Drop each promise of no overflow that is unproven, and each sign that cannot matter.

    Numba makes that promise of all signed arithmetic, yet hashes overflow. The more that libNVVM
    knew, the more it would conclude from it, and variants would disagree.
    """
    for block in function.blocks:
        range_of = ranges.at(block)
        for value in block.instructions:
            if value.opcode not in INTEGER_OPERATORS or value.type not in WIDTHS:
                continue
            a, b = map(range_of, value.operands)
            if value.flags == ("nsw",) and value.type == "i64":  # in 32 bits, it is the user's
                value.flags = value.flags if cannot_overflow(value.opcode, value.type, a, b) else ()
            if a.low >= 0 and b.low > 0 and value.opcode in _UNSIGNED and value.detail is None:
                value.opcode = _UNSIGNED[value.opcode]


def demote(function: Routine, ranges: Ranges, read_only: set[Node]) -> None:
    """Give each such instruction a 32-bit twin, and let it become the extension of that."""
    masked, twins = _masked(function, read_only), {}
    for block in function.blocks:
        range_of = ranges.at(block)
        for value in block.instructions:
            if twin := _twin(value, ranges, range_of, value in masked):
                twins[value] = twin
    for offset in _offsets_of_rows(function, ranges) & twins.keys():
        del twins[offset]

    for block in function.blocks:
        phis, others = list[Node](), list[Node]()
        for value in block.instructions:
            if value in twins:
                narrow, extension = twins[value]
                if extension:
                    (phis if narrow.opcode == "phi" else others).append(narrow)
                value.become(narrow.beside(extension, "i64", narrow) if extension else narrow)
            (phis if value.opcode == "phi" else others).append(value)
        block.instructions = phis + others
    _narrow_parameters(function, ranges)
    _truncate_operands(function)


def _offsets_of_rows(function: Routine, ranges: Ranges) -> set[Node]:
    """Return each `i + 1` that only has a wide factor, for which libNVVM would reuse `i * n`."""
    wide, others = set[Node](), set[Node]()
    for user in function.instructions():
        is_wide = user.opcode == "mul" and user.type == "i64"
        is_wide = is_wide and not all(_extension(ranges.of(x)) for x in user.operands)
        (wide if is_wide else others).update(user.operands)
    sums = (x for x in wide - others if x.opcode in ("add", "sub"))
    return {x for x in sums if x.operands[1].opcode == "constant"}


def _narrow_parameters(function: Routine, ranges: Ranges) -> None:
    """The driver is given the address of each, and reads as many bytes as the kernel declares."""
    for position, wide in enumerate(function.arguments):
        if wide.type == "i64" and (extension := _extension(ranges.of(wide))):
            function.arguments[position] = narrow = Node("argument", "i32", detail=wide.detail)
            wide.become(Node(extension, "i64", [narrow]))
            function.blocks[0].instructions.insert(0, wide)


def _extension(values: Interval) -> str:
    return "sext" if values.within(_INT32) else "zext" if values.within(_UINT32) else ""


def _twin(
    value: Node, ranges: Ranges, range_of: Lookup, is_masked: bool
) -> tuple[Node, str] | None:
    """Return the twin, whose operands are still wide, and the cast that it needs, if any."""
    opcode, operands = value.opcode, value.operands
    if opcode in ("icmp", "sitofp", "uitofp") and operands[0].type == "i64":
        both = range_of(operands[0]) | range_of(operands[-1])
        if opcode == "icmp" and _extension(both):
            predicate = value.detail if both.within(_INT32) else value.detail.replace("s", "u")
            return value.beside(opcode, "i1", *operands, detail=predicate, flags=[_TWIN]), ""
        if both.within(_UINT32) or (opcode == "sitofp" and both.within(_INT32)):
            cast = "sitofp" if both.within(_INT32) else "uitofp"
            return value.beside(cast, value.type, *operands, flags=[_TWIN]), ""
    if value.type != "i64" or opcode not in INTEGER_OPERATORS | _MODULAR:
        return None
    extension = _extension(own := ranges.of(value))
    if is_masked:
        extension = "zext" if own.within(_UINT32) else ""
    if not extension:
        return None
    flags = [_TWIN]
    if opcode in INTEGER_OPERATORS:
        a, b = map(range_of, operands)
        if opcode in SHIFTS and not b.within(_COUNTS):
            return None
        exact = exact_result(opcode, "i64", a, b)
        is_signed = exact is not None and (a | b | exact).within(_INT32)
        if opcode in ("add", "sub", "mul", "shl"):
            flags += ["nsw"] * is_signed
        elif opcode not in _MODULAR:
            if exact and (a | b).within(_UINT32):
                opcode = _UNSIGNED.get(opcode, opcode)
            elif not is_signed or opcode not in _UNSIGNED or (a.low == -(2**31) and b.low < 0):
                return None
    narrow = value.beside(opcode, "i32", *operands, flags=flags)
    narrow.targets = value.targets
    return narrow, extension


def _low_half(user: Node, wide: Node, new: list[Node], depth: int = 2) -> Node:
    """Return that of an operand, and add to `new` the instructions that it takes."""
    if wide.opcode == "constant":
        return constant("i32", wide.detail)
    if wide.opcode in ("sext", "zext") and wide.operands[0].type == "i32":
        return wide.operands[0]
    if depth and wide.opcode in ("add", "sub", "mul"):
        halves = [_low_half(user, operand, new, depth - 1) for operand in wide.operands]
        new.append(user.beside(wide.opcode, "i32", *halves))
    else:
        new.append(user.beside("trunc", "i32", wide))
    return new[-1]


def _truncate_operands(function: Routine) -> None:
    for block in function.blocks:
        instructions = []
        for value in block.instructions:
            if _TWIN in value.flags:
                value.flags = tuple(flag for flag in value.flags if flag != _TWIN)
                for position, operand in enumerate(value.operands):
                    if operand.type == "i64":
                        value.operands[position] = _low_half(value, operand, new := list[Node]())
                        if value.opcode != "phi":
                            instructions += new
                        elif (first := value.targets.index(value.targets[position])) < position:
                            value.operands[position] = value.operands[first]
                        else:  # if that is this block, the loop is still to come to its end
                            value.targets[position].instructions[-1:-1] = new
            instructions.append(value)
        block.instructions = instructions


def _masked(function: Routine, read_only: set[Node]) -> set[Node]:
    """Return the indices that hold one of the masks of `lowering/link/index_masks.py`.

    In 32 bits the mask is gone, and only a zero extension hides their factors as well. That costs
    constant offsets, and an array that is never written does not need it.
    """
    masks = set[Node]()
    for value in function.instructions():
        is_mask = value.opcode == "and" and value.operands[1].detail in _MASKS
        if is_mask or (value.opcode in _MODULAR and not masks.isdisjoint(value.operands)):
            masks.add(value)
    if not masks:
        return masks
    users = (x for x in function.instructions() if x.opcode != "load" or origins(x) - read_only)
    return masks & slice_of(pointer for user in users for pointer in pointers_of(user))
