"""Why the machine stopped, in words."""

from typing import Any

import numpy as np

from numba_addrspace.emulator import deadlocks
from numba_addrspace.emulator.listing import STRAY
from numba_addrspace.emulator.machine.races import KINDS
from numba_addrspace.emulator.machine.state import (
    LOCAL_REGIONS,
    MBARRIER,
    OPERATIONS,
    AccessKind,
    Agent,
    Pause,
    Sink,
    region_of,
)
from numba_addrspace.emulator.memory import current_block, current_thread, machine, view_at
from numba_addrspace.emulator.naming import name_array, name_block, name_line, name_thread
from numba_addrspace.types import AddressSpace, EmulationError
from numba_addrspace.types.hardware import VECTOR_BYTES
from numba_addrspace.types.tensor.fragments import WARPGROUP_SIZE

_SINKS = {
    Sink.STORE: "is stored in global memory",
    Sink.ADDRESS: "chooses where to write",
    Sink.ATOMIC: "goes into an atomic",
    Sink.BRANCH: "decides what the thread does",
}
_RACES = Pause.IN_FLIGHT, Pause.STILL_READ, Pause.PROXY, Pause.PEER_UNSTARTED, Pause.PEER_EXITED
_AGENTS = {Agent.THREAD: "", Agent.PRODUCT: " by a product", Agent.TMA: " by TMA"}
_STAY = "Call nas.cluster.sync() before any block ends"


def explain(execution: Any, pause: Pause) -> EmulationError:
    """Return the error for a fault in the current thread."""
    details = current_thread()["details"].tolist()
    match pause:
        case Pause.TAINT:
            return _tainted(execution, *details[:2])
        case Pause.BARRIER:
            absent = deadlocks.whereabouts(execution, details[0])
            kind, problem = "barrier", f"only some threads reach this barrier: {absent}"
        case Pause.GRID_BARRIER:
            kind = "barrier"
            problem = f"only some blocks reach the grid's barrier: {details[0]} finished without it"
        case Pause.CLUSTER_BARRIER:
            kind, problem = "barrier", deadlocks.deserted_cluster(execution)
        case Pause.RANK:
            kind, problem = "bounds", _wrong_rank(details[0])
        case Pause.CORNER_BOUNDS:
            kind = "bounds"
            problem = "out of bounds: a TMA store's corner is negative, as only a load's may be"
        case Pause.CORNER_ALIGNMENT:
            kind, problem = "alignment", _wrong_corner(*details[:2])
        case Pause.BYTE_COUNT | Pause.STILL_LANDING | Pause.PEER_MAY_EXIT:
            return execution.blamed_error("race", _earlier_fault(execution, pause))
        case Pause.MASK:
            kind = "barrier"
            problem = f"the mask {details[0]:#010x} leaves out the lane that passes it"
        case Pause.OPERANDS:
            kind = "barrier"
            problem = "the threads of the warpgroup give this product different tiles"
        case Pause.DEADLOCK:
            kind, problem = "deadlock", deadlocks.explain(execution)
        case Pause.STEPS:
            kind, problem = "steps", _endless()
        case Pause.STACK:
            kind = "stack"
            problem = "the thread has run out of local memory, or its calls go too deep"
        case _:
            kind = "race" if pause in _RACES else pause.name.lower()
            problem = _bad_access(execution, pause, *details)
    return execution.error(kind, problem)


def _endless() -> str:
    problem = (
        f"no thread has finished in {machine['max_steps']:,} steps. If the kernel does end, raise "
        "`max_steps`"
    )
    if machine["capacity"] <= machine["resident"] < machine["block_count"]:
        problem += f"; but a GPU holds {machine['capacity']} such blocks, and later ones must wait"
    return problem


def _wrong_rank(rank: int) -> str:
    signed, blocks = np.int64(rank).astype(np.int32), int(machine["cluster"])
    fix = "Use a rank below that" if blocks > 1 else "Give the kernel `cluster=`"
    return f"no block has rank {signed} in a cluster of {blocks}. {fix}"


def _wrong_corner(coordinate: int, itemsize: int) -> str:
    return (
        f"misaligned: TMA's box begins at {coordinate} on the last axis, which is no multiple of "
        f"{VECTOR_BYTES // itemsize} elements, or {VECTOR_BYTES} bytes"
    )


def _earlier_fault(execution: Any, pause: Pause) -> str:
    *_, machine["line"], victim = machine["blamed"].tolist()
    block = name_block(execution, victim)
    if pause is Pause.STILL_LANDING:
        return f"race: {block} exits while this copy may be landing in it. Wait for its mbarrier"
    if pause is Pause.PEER_MAY_EXIT:
        return f"race: this reaches into {block}, which may have exited by then. {_STAY}"
    barrier = view_at(int(machine["overrun"]), MBARRIER, 1)[0]
    copied = barrier["last_copied"] + barrier["copied"]
    more = " or more" if machine["cluster"] > 1 else ""  # a peer's multicast may be yet to come
    counts = deadlocks.byte_counts(execution, barrier, barrier["last_expected"], copied) + more
    return f"wrong byte count: {counts}, so its phase may end before this copy has landed"


def _still_read(execution: Any, how: int, line: int, rival: int) -> str:
    is_store, is_retired = divmod(how, 2)
    reader = f"the {'TMA store' if is_store else 'product'} on {name_line(execution, line)}"
    block, thread = divmod(rival, int(machine["thread_count"]))
    who = name_thread(execution, block, thread)
    if not is_store:
        who = f"warpgroup {thread // WARPGROUP_SIZE}"
        who += f" of {name_block(execution, block)}" * (block != int(current_block()["number"]))
    cause = (
        f"nothing orders this after the wait of {who}" if is_retired else f"{who} has not waited"
    )
    fix = "Call nas.tma.wait()" if is_store else "Wait for the product"
    return f"{reader} may still read: {cause}. {fix}, and only then release the tile or synchronise"


def _tainted(execution: Any, taint: int, use: int) -> EmulationError:
    """The error's line is that of the read, and its traceback that of the use."""
    line, number, region_line, space, offset, size, *reader = machine["origins"][taint].tolist()
    what = name_array(execution, number, space, region_line)
    if reader == [current_block()["number"], machine["current"]]:
        what = f"{size} bytes at byte {offset} of {what}"
    where = "" if line == machine["line"] else " here"
    error = execution.error(
        "unwritten",
        f"nothing has written what {name_line(execution, line)} reads: {what}. "
        f"The value {_SINKS[Sink(use)]}{where}",
    )
    error.file, error.line, _ = execution.program.lines[line]
    return error


def _stray_index(execution: Any) -> str:
    index, extent, axis, line = current_thread()["stray"].tolist()
    where = "" if line == machine["line"] else f" on {name_line(execution, line)}"
    given = index - extent if index < 0 else index
    return f"index {given}{where} is past axis {axis}, whose length is {extent}"


def _bad_access(
    execution: Any,
    pause: Pause,
    pointer: int,
    size: int,
    align: int,
    space: int,
    access: int,
    number: int,
    kind: int,
    line: int,
    rival: int,
) -> str:
    region, operation = execution.region(number), OPERATIONS[AccessKind(access)].name.lower()
    what = f"{size}-byte {operation}{_AGENTS[current_thread()['agent']]}"
    if not region["start"]:
        if 0 < region_of(pointer) < LOCAL_REGIONS:
            return f"{what} on a local array of a function that has returned"
        return f"{what} at {pointer:#x}, which is in none of the kernel's arrays"

    offset, actual = pointer - int(region["start"]), AddressSpace(region["space"]).name.lower()
    strays = max(round(offset / STRAY), 0) * bool(current_thread()["stray"].any())
    offset -= strays * STRAY
    what += f" at byte {offset} of {name_array(execution, number, region['space'], region['line'])}"

    match pause:
        case Pause.SPACE if space not in (AddressSpace.GENERIC, region["space"]):
            return f"wrong space: {what}, through a {AddressSpace(space).name.lower()} pointer"
        case Pause.SPACE:
            return f"wrong space: {what}, which {actual} memory does not allow"
        case Pause.BOUNDS:
            if not 0 <= offset <= region["size"] - size:
                what += f", which has {region['size']} bytes"
            return f"out of bounds: {what}" + (f": {_stray_index(execution)}" if strays else "")
        case Pause.ALIGNMENT:
            return f"misaligned: {what}, where the address is no multiple of {align}"
        case Pause.UNWRITTEN:
            return f"nothing has written what this reads: {what}"
        case Pause.IN_FLIGHT:
            start, fix = name_line(execution, line), ". Wait for its mbarrier first" * bool(kind)
            return f"race: {what}, where no wait has covered the asynchronous copy on {start}{fix}"
        case Pause.STILL_READ:
            return f"race: {what}, which {_still_read(execution, kind, line, rival)}"
        case Pause.PROXY:
            earlier = f"{KINDS[kind]} on {name_line(execution, line)}"
            return f"race: {what}, with no nas.tma.fence() since {earlier}"
        case Pause.PEER_UNSTARTED:
            return f"race: {what}, which may not have started. Call nas.cluster.sync() first"
        case Pause.PEER_EXITED:
            return f"race: {what}, which has exited. {_STAY}"
    block, thread = divmod(rival, int(machine["thread_count"]))
    other = (
        f"{KINDS[kind]} by {name_thread(execution, block, thread)} on {name_line(execution, line)}"
    )
    if block == current_block()["number"]:
        return f"race: {what}, with no barrier since {other}"
    if block // machine["cluster"] == current_block()["number"] // machine["cluster"]:
        return f"race: {what}, with no barrier of the cluster since {other}"
    return f"race: {what}, with no grid barrier, nor a fence and an atomic, since {other}"
