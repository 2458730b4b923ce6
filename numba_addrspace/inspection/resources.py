"""What a kernel takes of a multiprocessor, as the assembler and the linker tell it."""

import dataclasses
import re
from typing import Any, NamedTuple

from cuda.core import Linker

from numba_addrspace._numba import StockLinker
from numba_addrspace.inspection.cubin import Section, sections

_RESERVED_SHARED_BYTES = 1024  # which a cubin for sm_90 or later counts as the kernel's


class Resources(NamedTuple):
    registers: int
    shared_bytes: int
    local_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int


def resources(library: Any) -> Resources:
    """Link `library` again, as it was linked, but with the log switched on."""
    cc = library._ensure_cc(None)
    stock = StockLinker(max_registers=library._max_registers, cc=cc, lto=library._lto)
    library._link_all(stock, cc)
    verbose = {"verbose": True, "ptxas_options": ["-v"], "no_cache": True}
    options = dataclasses.replace(stock._get_linker_options(ptx=False), **verbose)
    linker = Linker(*stock._object_codes, options=options)
    cubin, log, entry = bytes(linker.link("cubin").code), linker.get_info_log(), library._entry_name
    linker.close()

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
    return Resources(
        registers=int(re.findall(r"[Uu]sed (\d+) registers", own)[0]),
        shared_bytes=max(0, shared - _RESERVED_SHARED_BYTES) if cc[0] >= 9 else shared,
        local_bytes=max(map(int, stacks), default=0),
        spill_store_bytes=sum(map(int, re.findall(r"(\d+) bytes spill stores", log))),
        spill_load_bytes=sum(map(int, re.findall(r"(\d+) bytes spill loads", log))),
    )
