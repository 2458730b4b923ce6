"""One copy of a `while` loop's test, where Python's bytecode has two.

Python tests above the loop and again at the end of its body, and `continue` goes to the first copy.
If the test has a barrier, threads that continue and threads that do not then wait at different
instructions, and a GPU hangs. So in a typed function the second copy becomes a jump to the first.
"""

import dis
import itertools
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core import unit

_WORD = 2  # bytes
_JUMP_WORDS = 2  # one holds the high byte of the distance. A call alone takes more than both
_FILLERS = "EXTENDED_ARG", "NOP"


@seams.function_code
def _merge_tests(stock: Callable[[Any], CodeType | None], function: Any) -> CodeType | None:
    code = stock(function)
    # `finally` is copied too, and its copies do not lead to the same place.
    if not (code and unit.current().typed) or code.co_exceptiontable:
        return code
    instructions, patched = list(dis.get_instructions(code)), bytearray(code.co_code)
    for top in {each.argval for each in instructions if each.opname == "JUMP_BACKWARD"}:
        if (
            copy := _second_copy([each for each in instructions if each.offset >= top])
        ) is not None:
            _jump_back(patched, instructions, copy, top)
    return code.replace(co_code=bytes(patched)) if patched != code.co_code else code


def _second_copy(instructions: Sequence[dis.Instruction]) -> int | None:
    """Return where the test that they begin with begins again, if it has a call."""
    steps = [
        (each.offset, (each.opname, each.argval, each.positions))
        for each in instructions
        if each.opname not in _FILLERS and each.opcode not in dis.hasjrel
    ]
    keys = [key for _, key in steps]
    # The columns tell one expression that is compiled twice from two that look alike.
    if not keys or keys[0] not in keys[1:] or getattr(keys[0][2], "col_offset", None) is None:
        return None
    again = keys.index(keys[0], 1)
    same = itertools.takewhile(
        lambda pair: pair[0] == pair[1], zip(keys, keys[again:], strict=False)
    )
    return steps[again][0] if any(key[0].startswith("CALL") for key, _ in same) else None


def _jump_back(code: bytearray, instructions: Sequence[dis.Instruction], at: int, to: int) -> None:
    """Overwrite whole instructions. The rest of the copy can no longer be reached."""
    while code[at - _WORD] == dis.opmap["EXTENDED_ARG"]:
        at -= _WORD
    distance = (at - to) // _WORD + _JUMP_WORDS
    if distance < 1 << 16:
        end = next(each.offset for each in instructions if each.offset >= at + _JUMP_WORDS * _WORD)
        jump = [
            dis.opmap["EXTENDED_ARG"],
            distance >> 8,
            dis.opmap["JUMP_BACKWARD"],
            distance & 255,
        ]
        code[at:end] = bytes(jump + [dis.opmap["NOP"], 0] * ((end - at) // _WORD - _JUMP_WORDS))
