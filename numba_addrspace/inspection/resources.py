"""What a kernel takes of a multiprocessor, as the assembler and the linker tell it."""

import re
from typing import Any, NamedTuple

from numba_addrspace._numba.library import entry_of, link_with_log, target_of
from numba_addrspace.compiler.cubin import Section, sections
from numba_addrspace.types.hardware import RESERVED_SHARED_BYTES

# ptxas logs its numbered remarks, such as that on a serialised `wgmma`, as mere information.
_WARNING = re.compile(
    r"^.*?\b(?:warning\s*:|info\s*:(?=\s*\(C\d+\)))\s*(.*\S)", re.I | re.MULTILINE
)


class ResourceUsage(NamedTuple):
    registers: int
    shared_bytes: int
    local_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int


def resources(library: Any) -> ResourceUsage:
    """Return those of the kernel of `library`."""
    return assemble(library)[0]


def assemble(library: Any) -> tuple[ResourceUsage, list[str]]:
    """Link `library` again, and return what its kernel takes and what the tools warn of."""
    cubin, log = link_with_log(library)
    return _usage(library, cubin, log), list(dict.fromkeys(_WARNING.findall(log)))


def _usage(library: Any, cubin: bytes, log: str) -> ResourceUsage:
    entry, cc = entry_of(library), target_of(library)

    # The linker, if it has a say, comes last, and counts the kernel's callees in.
    *_, own = (
        part
        for part in log.split("Function properties for ")
        if re.match(rf"'?{re.escape(entry)}\b", part)
    )
    stacks = re.findall(
        r"(\d+) (?:bytes )?(?:cumulative )?stack", own.partition("Compiling entry")[0]
    )
    shared = sections(cubin).get(f".nv.shared.{entry}", Section(0, 0)).size
    return ResourceUsage(
        registers=int(re.findall(r"[Uu]sed (\d+) registers", own)[0]),
        shared_bytes=max(0, shared - RESERVED_SHARED_BYTES) if cc[0] >= 9 else shared,
        local_bytes=max(map(int, stacks), default=0),
        spill_store_bytes=sum(map(int, re.findall(r"(\d+) bytes spill stores", log))),
        spill_load_bytes=sum(map(int, re.findall(r"(\d+) bytes spill loads", log))),
    )
