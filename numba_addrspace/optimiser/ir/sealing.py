"""Edits to a lowered module's text, so that the host's LLVM does to it only what we want."""

import itertools
import math
import re

from numba_addrspace._numba import define_stock_atomics
from numba_addrspace.optimiser.ir.syntax import NAME

SEALED = "sealed."  # before an intrinsic's name, or LLVM would upgrade it to its own dialect
RANGE_TEST = "nas.in_range."  # and a type: see `range_loops.py`
WHOLE = "nas.whole"  # returns its argument, a large array that SROA would split access by access

DEFINITION = re.compile(rf"^define [^@\n]*@({NAME})(\([^\n]*)(.*?)^\}}", re.MULTILINE | re.DOTALL)
DECLARATION = re.compile(rf"^declare ([^@\n]*)@({NAME})(\(.*)", re.MULTILINE)

_MOST_SPLIT = 32  # elements
_INTRINSIC = re.compile(r'@"(?=llvm\.(?!dbg\.))')
_FOR_NVVM = re.compile(r'^(!nvvm\.annotations|@"llvm\.used") = .*', re.MULTILINE)
_NOTED_TEST = re.compile(rf"^ *(%{NAME}) = ; in range\((i\d+) (.*)\)\n(.*)", re.MULTILINE)
_ALLOCATION = re.compile(rf"^ *%{NAME} = alloca (?!.*, i\d+ %).*\n", re.MULTILINE)
_ARRAY = re.compile(rf"^ *(%{NAME}) = (alloca ((?:\[\d+ x )+).*)", re.MULTILINE)
_HALF_OPERATOR = re.compile(
    r'^declare i32 @"(_Z(?:(pl|mi|ml)RK6__halfS1|L6__h(add|sub|mul)6__halfS)__nbst)".*',
    re.MULTILINE,
)


def completed(text: str) -> str:
    """Define the functions that would be linked later, and that the passes have to see into."""
    return _HALF_OPERATOR.sub(_half_operator, define_stock_atomics(text))


def _half_operator(declaration: re.Match[str]) -> str:
    """numba-cuda links C++ for these, where we could not say whether a product is to be fused."""
    name, mangled, spelled = declaration.groups()
    operation = spelled or {"pl": "add", "mi": "sub", "ml": "mul"}[mangled]
    return f"""define linkonce_odr i32 @"{name}"(i16* %result, i16* %a, i16* %b) {{
entry:
  %x = load i16, i16* %a
  %y = load i16, i16* %b
  %z = call i16 asm "{operation}.f16 $0, $1, $2;", "=h,h,h"(i16 %x, i16 %y) readnone
  store i16 %z, i16* %result
  ret i32 0
}}"""


def _allocations_first(definition: re.Match[str]) -> str:
    """SROA promotes only those of the first block, which inlining a call before them would end."""
    label = re.search(r":\n", definition[3])
    start = definition.start(3) - definition.start() + (label.end() if label else 0)
    head, rest = definition[0][:start], definition[0][start:]
    return "".join([head, *_ALLOCATION.findall(rest), _ALLOCATION.sub("", rest)])


def sealed(text: str) -> str:
    """Nothing that is only declared may be moved, copied or merged, since it might be a barrier."""
    text = _INTRINSIC.sub(f'@"{SEALED}', _FOR_NVVM.sub("", text))
    text = DECLARATION.sub(lambda found: f"{found[0]} convergent nomerge", text)
    text = text.replace("\ndefine linkonce_odr ", "\ndefine weak_odr ")  # or its place would matter
    declarations, counter = dict[str, None](), itertools.count()

    def noted_test(found: re.Match[str]) -> str:
        result, type, operands, test = found.groups()
        counted, callee = f"%counted.{next(counter)}", f"i1 @{RANGE_TEST}{type}"
        declarations[f"declare {callee}(i1, {type}, {type}, {type}) convergent"] = None
        return f"{counted} = {test}\n{result} = call {callee}(i1 {counted}, {type} {operands})"

    def kept_whole(found: re.Match[str]) -> str:
        if math.prod(map(int, re.findall(r"\d+", found[3]))) <= _MOST_SPLIT:
            return found[0]
        declarations[f"declare ptr @{WHOLE}(ptr)"], slot = None, f"%whole.{next(counter)}"
        return f"{slot} = {found[2]}\n{found[1]} = call ptr @{WHOLE}(ptr {slot})"

    text = DEFINITION.sub(_allocations_first, text)
    text = _ARRAY.sub(kept_whole, _NOTED_TEST.sub(noted_test, text))
    return "\n".join([text, *declarations, ""])
