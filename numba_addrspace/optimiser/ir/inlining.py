"""From the modules that Numba lowers to one function in SSA form, by a few of LLVM's own passes.

Those inline, turn variables into values and tidy branches, and do no more: anything cleverer would
use instructions that libNVVM does not know, or draw conclusions from overflow.
"""

import collections
import graphlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from numba_addrspace._numba import define_stock_atomics
from numba_addrspace.optimiser.ir import host_llvm
from numba_addrspace.optimiser.ir.ssa import Declaration, UnsupportedError
from numba_addrspace.optimiser.ir.syntax import NAME, bracketed, fields, split_type

SEALED = "sealed."  # before an intrinsic's name, or LLVM would upgrade it to its own dialect
RANGE_TEST = "nas.in_range."  # and a type: see `range_loops.py`
WHOLE = "nas.whole"  # returns its argument, a large array that SROA would split access by access

_MOST_SPLIT = 32  # elements
_ROUNDS = 3  # an iterator points to its state, and one such as `enumerate`'s holds another
_MOST_COPIED = 20_000  # lines that inlining one function may add
_MOST_LINES = 60_000  # in the end. Such a kernel gains little, and would wait for Python

_DEFINITION = re.compile(rf"^define [^@\n]*@({NAME})(\([^\n]*)(.*?)^\}}", re.MULTILINE | re.DOTALL)
_DECLARATION = re.compile(rf"^declare ([^@\n]*)@({NAME})(\(.*)", re.MULTILINE)
_RESULT_ATTRIBUTES = re.compile(r"(noalias|nonnull|signext|zeroext) ")
_CALL = re.compile(rf"\bcall [^@\n]*@({NAME})\(")
_INTRINSIC = re.compile(r'@"(?=llvm\.(?!dbg\.))')
_ARRAY = re.compile(rf"^ *(%{NAME}) = (alloca ((?:\[\d+ x )+).*)", re.MULTILINE)
_ALLOCATION = re.compile(rf"^ *%{NAME} = alloca (?!.*, i\d+ %).*\n", re.MULTILINE)
_HALF_OPERATOR = re.compile(
    r'^declare i32 @"(_Z(?:(pl|mi|ml)RK6__halfS1|L6__h(add|sub|mul)6__halfS)__nbst)".*',
    re.MULTILINE,
)
_UNSUPPORTED = {
    r"^!\d+ = .*emissionKind: FullDebug": "debug code",
    r"^(define|declare) .* byval\b": "a `byval` argument",
}
_FOR_NVVM = re.compile(r'^(!nvvm\.annotations|@"llvm\.used") = .*', re.MULTILINE)
_LINE_INFORMATION = re.compile(r",? !dbg !\d+|^!llvm\.\S+ = .*|.*call void @.llvm\.dbg.*", re.M)
_NOTED_TEST = re.compile(rf"^ *(%{NAME}) = ; in range\((i\d+) (.*)\)\n(.*)", re.MULTILINE)


class Inlined(NamedTuple):
    """A kernel as the host's LLVM prints it, and what that LLVM was not shown."""

    text: str
    entry: str
    declarations: dict[str, Declaration]
    annotations: tuple[str, ...]  # of the kernel, each without the function


def inline(texts: Sequence[str], entry: str) -> Inlined:
    """Return the kernel `entry` with its callees inlined, and its variables in registers."""
    own, *others = (
        _HALF_OPERATOR.sub(_half_operator, define_stock_atomics(text)) for text in texts
    )
    texts = [own, *sorted(others, key=_names_defined)]
    whole = "\n".join(texts)
    for pattern, what in _UNSUPPORTED.items():
        if re.search(pattern, whole, re.MULTILINE):
            raise UnsupportedError(what)

    definitions = {found[1].strip('"'): found for found in _DEFINITION.finditer(whole)}
    parameters = bracketed(definitions[entry][2])[0]
    wrappers = [entry, *(f"{entry}.{n}" for n in range(_ROUNDS))]
    sealed = [*map(_sealed, texts)]
    sealed[0] += "".join(_wrapper(*pair, parameters) for pair in itertools.pairwise(wrappers))
    try:
        if "!dbg" in whole:  # with which the parser aborts on invalid IR, and does not raise
            host_llvm.link(*(_LINE_INFORMATION.sub("", text) for text in sealed))
        module = host_llvm.link(*sealed)
    except RuntimeError as error:  # libNVVM will say what is wrong, if anything is
        raise UnsupportedError("IR that only libNVVM accepts") from error

    for function in module.functions:
        if not (function.is_declaration or function.name == wrappers[-1]):
            function.linkage = "internal"
    # Of the passes on offer, only the inliner folds `extractvalue` and leaves the rest alone.
    cleanup = "global_dead_code_eliminate", "aggressive_dce"
    for inlined in ({*_worth_inlining(definitions)} - {entry}, *([w] for w in wrappers[:-1])):
        for function in module.functions:
            if function.name in inlined:
                function.add_function_attribute("alwaysinline")
        host_llvm.run_passes(module, "always_inliner", "sroa", "simplify_cfg", *cleanup)
    module.get_function(wrappers[-1]).name = entry

    if (text := str(module)).count("\n") > _MOST_LINES:
        raise UnsupportedError(f"more than {_MOST_LINES:,} instructions")
    return Inlined(text, entry, dict(_declarations(whole)), _annotations(texts, entry))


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


def _names_defined(text: str) -> list[str]:
    """Numba lists modules in the order of a set, and numbers functions as it meets them."""
    return [re.sub(r"B\d+v\d+", "", name) for name, *_ in _DEFINITION.findall(text)]


def _sealed(text: str) -> str:
    """Nothing that is only declared may be moved, copied or merged, since it might be a barrier."""
    text = _INTRINSIC.sub(f'@"{SEALED}', _FOR_NVVM.sub("", text))
    text = _DECLARATION.sub(lambda found: f"{found[0]} convergent nomerge", text)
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

    text = _DEFINITION.sub(_allocations_first, text)
    text = _ARRAY.sub(kept_whole, _NOTED_TEST.sub(noted_test, text))
    return "\n".join([text, *declarations, ""])


def _wrapper(callee: str, name: str, parameters: str) -> str:
    call = f'call void @"{callee}"{parameters}'
    return f'define void @"{name}"{parameters} {{\nentry:\n{call}\nret void\n}}\n'


def _worth_inlining(definitions: dict[str, re.Match[str]]) -> Iterator[str]:
    """Yield all but those that recurse, ask not to be inlined, or would be copied too much."""
    callees = {
        name: [c for call in _CALL.findall(found[3]) if (c := call.strip('"')) in definitions]
        for name, found in definitions.items()
    }
    calls, sizes = collections.Counter(itertools.chain(*callees.values())), dict[str, int]()
    order: Sequence[str] = ()
    while not order:
        try:
            order = list(graphlib.TopologicalSorter(callees).static_order())
        except graphlib.CycleError as cycle:
            del callees[cycle.args[1][0]]
    for name in filter(callees.__contains__, order):
        _, prototype, body = definitions[name].groups()
        size = body.count("\n") + sum(sizes.get(callee, 0) for callee in callees[name])
        if " noinline" not in prototype and size * (calls[name] - 1) <= _MOST_COPIED:
            sizes[name] = size
            yield name


def _declarations(text: str) -> Iterator[tuple[str, Declaration]]:
    for found in _DECLARATION.finditer(text):
        parameters = fields(bracketed(found[3])[0][1:-1])
        types = [p if p == "..." else split_type(p)[0] for p in parameters]
        yield (
            found[2].strip('"'),
            Declaration(found[0], split_type(_RESULT_ATTRIBUTES.sub("", found[1]))[0], types),
        )


def _annotations(texts: Sequence[str], entry: str) -> tuple[str, ...]:
    listed = re.findall(r"^!nvvm\.annotations = (.*)", "\n".join(texts), re.MULTILINE)
    pattern = rf'^!\d+ = !\{{ .* @"{re.escape(entry)}", (!"\w+", i32 \d+) \}}$'
    found = re.findall(pattern, texts[0], re.MULTILINE)
    if len(found) != len({*re.findall(r"!\d+", "".join(listed))}):
        raise UnsupportedError("an annotation that is no number of the kernel's")
    return tuple(found)
