"""From the modules that Numba lowers to one function in SSA form, by a few of LLVM's own passes.

Those inline, turn variables into values and tidy branches, and do no more: anything cleverer would
use instructions that libNVVM does not know, or draw conclusions from overflow.
"""

import collections
import graphlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from numba_addrspace.optimiser.ir import host_llvm
from numba_addrspace.optimiser.ir.sealing import DECLARATION, DEFINITION, completed, sealed
from numba_addrspace.optimiser.ir.ssa import Declaration, UnsupportedError
from numba_addrspace.optimiser.ir.syntax import NAME, bracketed, fields, split_type

_ROUNDS = 3  # an iterator points to its state, and one such as `enumerate`'s holds another
_MOST_COPIED = 20_000  # lines that inlining one function may add
_MOST_LINES = 60_000  # in the end. Such a kernel gains little, and would wait for Python

_RESULT_ATTRIBUTES = re.compile(r"(noalias|nonnull|signext|zeroext) ")
_CALL = re.compile(rf"\bcall [^@\n]*@({NAME})\(")
_UNSUPPORTED = {
    r"^!\d+ = .*emissionKind: FullDebug": "debug code",
    r"^(define|declare) .* byval\b": "a `byval` argument",
}
_LINE_INFORMATION = re.compile(r",? !dbg !\d+|^!llvm\.\S+ = .*|^.*call void @.llvm\.dbg.*", re.M)


class Inlined(NamedTuple):
    """A kernel as the host's LLVM prints it, and what that LLVM was not shown."""

    text: str
    entry: str
    declarations: dict[str, Declaration]
    annotations: tuple[str, ...]  # of the kernel, each without the function


def inline(texts: Sequence[str], entry: str) -> Inlined:
    """Return the kernel `entry` with its callees inlined, and its variables in registers."""
    own, *others = map(completed, texts)
    texts = [own, *sorted(others, key=_names_defined)]
    whole = "\n".join(texts)
    for pattern, what in _UNSUPPORTED.items():
        if re.search(pattern, whole, re.MULTILINE):
            raise UnsupportedError(what)

    definitions = {found[1].strip('"'): found for found in DEFINITION.finditer(whole)}
    parameters = bracketed(definitions[entry][2])[0]
    wrappers = [entry, *(f"{entry}.{n}" for n in range(_ROUNDS))]
    modules = [*map(sealed, texts)]
    modules[0] += "".join(_wrapper(*pair, parameters) for pair in itertools.pairwise(wrappers))
    try:
        if "!dbg" in whole:  # with which the parser aborts on invalid IR, and does not raise
            host_llvm.link(*(_LINE_INFORMATION.sub("", text) for text in modules))
        module = host_llvm.link(*modules)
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


def _names_defined(text: str) -> list[str]:
    """Numba lists modules in the order of a set, and numbers functions as it meets them."""
    return [re.sub(r"B\d+v\d+", "", name) for name, *_ in DEFINITION.findall(text)]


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
    for found in DECLARATION.finditer(text):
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
