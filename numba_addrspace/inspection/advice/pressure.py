"""Too many registers, or too much shared memory: spills, and low occupancy."""

import math
from collections import defaultdict
from collections.abc import Iterator

from numba_addrspace._numba.library import is_optimised, register_limit_of
from numba_addrspace.compiler.diagnostics.wording import counted
from numba_addrspace.compiler.kernels import max_threads_of
from numba_addrspace.inspection.advice.findings import Finding, finding
from numba_addrspace.inspection.advice.local_arrays import (
    COST,
    arrays_at,
    has_fixed_address,
    is_local,
)
from numba_addrspace.inspection.advice.machine_code import MachineCode
from numba_addrspace.types.hardware import (
    THREAD_REGISTERS,
    WARP_SIZE,
    most_registers,
    multiprocessor,
)

_MOST_REGISTERS = THREAD_REGISTERS - 1
_ENOUGH = 0.25  # of a multiprocessor's warps. Fast kernels often have no more
_FEW = 0.125  # for registers, which buy more for what they cost
_FEWER_VALUES = "keep fewer values live: shorten local arrays, or unroll less with nas.unroll"
_BLOCKS = [WARP_SIZE << shift for shift in range(6)]


def spills(code: MachineCode) -> Iterator[Finding]:
    """Yield one if registers spill, at the line that does the most of it."""
    used = code.resources
    if not (used.spill_store_bytes and is_optimised(code.kernel.library)):
        return
    if not (remedy := _remedy_for_spills(code)):
        return
    by_line = defaultdict(list)
    for each in code.instructions:
        is_in_frame = is_local(each) and has_fixed_address(each)
        if is_in_frame and not (each.site and any(arrays_at(code.program, each.site))):
            by_line[each.place or code.definition].append(each)
    costs = {place: COST * code.executions(found) for place, found in by_line.items()}
    cause, fix = remedy
    message = (
        f"registers spill to local memory, in {used.spill_store_bytes} bytes of stores and "
        f"{used.spill_load_bytes} of loads, because {cause}"
    )
    place = max(costs, key=costs.__getitem__, default=code.definition)
    yield finding("spill", place, sum(costs.values()), message, fix)


def _remedy_for_spills(code: MachineCode) -> tuple[str, str] | None:
    """Return the cause and the fix. Registers that are saved around a call have neither."""
    registers, general = (
        code.resources.registers,
        getattr(code.kernel, "general", None) or code.kernel,
    )
    if registers >= _MOST_REGISTERS - 1:
        return f"a thread can have no more than {_MOST_REGISTERS}", _FEWER_VALUES
    if max_threads_of(code.kernel):  # which overrules any other limit
        fix = f"give launch_bounds a smaller block or fewer blocks, or {_FEWER_VALUES}"
        return f"launch_bounds leaves each thread {registers}", fix

    # Assembling it with no limit shows whether a limit is to blame.
    free = code.with_registers(_MOST_REGISTERS)
    if free.spill_store_bytes >= code.resources.spill_store_bytes:
        return None
    if limit := register_limit_of(general.library):
        fix = f"raise max_registers to {_MOST_REGISTERS}: the kernel then takes {free.registers}"
        return f"max_registers is {limit}", fix
    if register_limit_of(code.kernel.library):
        return (
            f"a block of this size leaves each thread {registers}",
            f"use a smaller block, or {_FEWER_VALUES}",
        )
    fix = f"compile with max_registers={_MOST_REGISTERS}: the kernel then takes {free.registers}"
    return f"ptxas chose to stay at {registers}, for the sake of occupancy", fix


def low_occupancy(code: MachineCode) -> Iterator[Finding]:
    """Yield one if too few warps fit to hide latency. With no block known, any size may do."""
    block, registers = code.threads, code.resources.registers
    threads = block or max(_BLOCKS, key=lambda n: code.occupancy(n).warps)
    found, room = code.occupancy(threads), multiprocessor(code.cc)
    if found.fraction >= _ENOUGH or not is_optimised(code.kernel.library):
        return
    fix: str | None
    if found.limit == "shared":
        nbytes = code.resources.shared_bytes + code.dynamic_bytes
        cause, fix = (
            f"each block takes {nbytes} bytes of shared memory",
            _less_shared(code, threads),
        )
    elif found.limit == "registers":
        cause, fix = f"each thread takes {registers} registers", _fewer_registers(code, threads)
    else:
        return
    if fix:
        blocks = f"blocks of {counted(threads, 'thread')}" if block else "blocks of any size"
        held = (
            f"{found.warps} of its {room.warps} warps"
            if found.blocks
            else "none, so a launch fails"
        )
        message = f"with {blocks}, a multiprocessor holds {held}, because {cause}"
        yield finding("occupancy", code.definition, 0 if found.blocks else math.inf, message, fix)


def _less_shared(code: MachineCode, threads: int) -> str:
    room = multiprocessor(code.cc)
    blocks = math.ceil(_ENOUGH * room.warps / math.ceil(threads / WARP_SIZE))
    share = room.shared_bytes // blocks
    fix = f"use at most {share - share % room.shared_granule - room.reserved_shared_bytes} bytes"
    larger = (n for n in _BLOCKS if n > threads and code.occupancy(n).fraction >= _ENOUGH)
    return f"{fix}, or share them among {n} threads" if (n := next(larger, None)) else fix


def _fewer_registers(code: MachineCode, threads: int) -> str | None:
    """Whoever sets a limit has weighed this, and a kernel that spills is told the same already."""
    is_limited = max_threads_of(code.kernel) or register_limit_of(code.kernel.library)
    if is_limited or code.resources.spill_store_bytes or code.occupancy(threads).fraction > _FEW:
        return None
    wanted = math.ceil(_ENOUGH * multiprocessor(code.cc).warps) * WARP_SIZE
    return f"aim for {most_registers(wanted + -wanted % threads)}, and {_FEWER_VALUES}"
