"""What libNVVM and the linker refuse, traced back to the statement that asked for it."""

import re
from collections.abc import Iterator
from typing import Any

from numba_addrspace.analysis.program import Program, Site, places
from numba_addrspace.compiler.diagnostics import remedies
from numba_addrspace.compiler.diagnostics.evidence import definition_of, is_users
from numba_addrspace.compiler.diagnostics.wording import shortened
from numba_addrspace.types import Location, Misuse

# What Numba's code for the CPU calls: its heap, its helpers in C, and the interpreter.
HOST_SYMBOL = r"(?:NRT_|numba_|_?Py)\w+"
_UNRESOLVED = re.compile(r"(?:Unresolved extern \w+|[Uu]ndefined reference to) '([^']+)'")
_COMPLAINT = re.compile(r"(?:error|fatal)\s*:\s*(.+)|(parse .+)")


def diagnose_link(library: Any, error: Exception) -> Misuse:
    """Return what to say of a library that could not be turned into a binary."""
    program, text = Program(library.modules, is_kernel=True), str(error)
    kernel = (definition_of(program.entry.func_ir.func_id.code),)
    if not (unresolved := _UNRESOLVED.search(text)):
        lines = (match[1] or match[2] for match in _COMPLAINT.finditer(text))
        return Misuse(
            f"the CUDA toolkit cannot build `{program.entry.name}`: {shortened(next(lines, text))}",
            "check its options, linked code and inline PTX; the error's `details` has the log",
            places=tuple(place for place in kernel if is_users(place.file)),
        )

    symbol = unresolved[1]
    if symbol.startswith("NRT_"):
        found = Misuse(f"this {remedies.NO_HEAP}", remedies.ALLOCATE)
    elif re.fullmatch(HOST_SYMBOL, symbol):
        problem = f"Numba implements this only for the CPU, where it calls `{symbol}`"
        found = Misuse(problem, remedies.DEVICE_FUNCTION)
    else:
        found = Misuse(
            f"`{symbol}` is declared, but nothing that is linked defines it",
            'give its file to declare_device or to jit as link=[...], and define it `extern "C"`',
        )
    return found.at(*(_calls_of(symbol, program) or kernel))


def _calls_of(symbol: str, program: Program) -> list[Location]:
    for site in program.sites():
        instructions = site.function.instructions.get(id(site.statement), [])
        called = (getattr(getattr(i, "callee", None), "name", None) for i in instructions)
        route = places(_route(site, program)) if symbol in called else ()
        if found := [place for place in route if is_users(place.file)]:
            return found
    return []


def _route(site: Site | None, program: Program) -> Iterator[Site]:
    """Yield a site, and then calls that lead there from the kernel."""
    seen = set()
    while site is not None:
        yield site
        seen.add(site.function)
        site = next((s for s in program.callers[site.function] if s.function not in seen), None)
