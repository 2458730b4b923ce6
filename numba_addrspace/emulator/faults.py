"""Why the machine stopped, in words."""

from typing import Any

import numpy as np

from numba_addrspace.emulator.listing import STRAY
from numba_addrspace.emulator.machine.mbarriers import BYTES, PENDING
from numba_addrspace.emulator.machine.races import KINDS
from numba_addrspace.emulator.machine.state import (
    LOCAL_REGIONS,
    OPERATIONS,
    AccessKind,
    Pause,
    Sink,
    State,
    region_of,
)
from numba_addrspace.emulator.memory import current_block, current_thread, machine, view_at
from numba_addrspace.types import AddressSpace, EmulationError
from numba_addrspace.types.hardware import WARP_SIZE

_SINKS = {
    Sink.STORE: "is stored in global memory",
    Sink.ADDRESS: "chooses where to write",
    Sink.ATOMIC: "goes into an atomic",
    Sink.BRANCH: "decides what the thread does",
}
_WAITS = {State.AT_GRID_BARRIER: "the grid's barrier", State.AT_MBARRIER: "an mbarrier"}


def explain(execution: Any, pause: Pause) -> EmulationError:
    """Return the error for a fault in the current thread."""
    details = current_thread()["details"].tolist()
    match pause:
        case Pause.TAINT:
            return _tainted(execution, *details[:2])
        case Pause.BARRIER:
            absent = _whereabouts(execution, details[0])
            kind, problem = "barrier", f"only some threads reach this barrier: {absent}"
        case Pause.GRID_BARRIER:
            absent = machine["block_count"] - machine["resident"]
            kind = "barrier"
            problem = f"only some blocks reach the grid's barrier: {absent} finished without it"
        case Pause.MASK:
            kind = "barrier"
            problem = f"the mask {details[0]:#010x} leaves out the lane that passes it"
        case Pause.DEADLOCK:
            kind, problem = "deadlock", _deadlock(execution)
        case Pause.STEPS:
            kind, problem = "steps", _endless()
        case Pause.STACK:
            kind = "stack"
            problem = "the thread has run out of local memory, or its calls go too deep"
        case _:
            kind = "race" if pause is Pause.IN_FLIGHT else pause.name.lower()
            problem = _bad_access(execution, pause, *details)
    return execution.error(kind, problem)


def _line(execution: Any, number: int) -> str:
    here, there = execution.program.lines[machine["line"]], execution.program.lines[number]
    return f"line {there.line}" if there.file == here.file else f"{there.file}:{there.line}"


def _thread(execution: Any, block: int, thread: int) -> str:
    block_index, thread_index = execution.name_thread(block, thread)
    is_ours = block == current_block()["number"]
    return f"thread {thread_index}" + ("" if is_ours else f" of block {block_index}")


def _array(execution: Any, number: int, space: int, line: int) -> str:
    kind = AddressSpace(space).name.lower()
    if number in execution.names:
        return execution.names[number]
    return f"the {kind} array from {_line(execution, line)}" if line else f"a {kind} array"


def _endless() -> str:
    problem = (
        f"no thread has finished in {machine['max_steps']:,} steps. If the kernel does end, raise "
        "`max_steps`"
    )
    if machine["resident"] == machine["capacity"] < machine["block_count"]:
        problem += f"; but a GPU holds {machine['capacity']} such blocks, and later ones must wait"
    return problem


def _whereabouts(execution: Any, number: int) -> str:
    other, lines = current_block()["threads"][number], execution.program.lines
    name, state = _thread(execution, int(current_block()["number"]), number), State(other["state"])
    if state is State.FINISHED:
        return f"{name} has finished without it"
    if state == current_thread()["state"] <= State.AT_BARRIER:
        if lines[other["line"]] != lines[machine["line"]]:
            return f"{name} waits at another, on {_line(execution, other['line'])}"
        if lines[machine["line"]].source.startswith("while") or (
            other["line"] != machine["line"] and not lines[machine["line"]].source
        ):
            return (
                f"{name} waits at a copy of it. Python compiles a `while` test twice, and "
                "`continue` goes to one copy alone: use @nas.jit, or `while True:` and `break`"
            )
        if other["line"] != machine["line"]:
            return f"{name} waits at another on this line"
        return f"{name} came to it through another call"
    what = _WAITS.get(state, f"a {state.name.removeprefix('AT_').lower()}")
    has_mask = State.AT_BARRIER < state < State.AT_MBARRIER
    mask = f" with the mask {other['mask']:#010x}" if has_mask else ""
    return f"{name} waits at {what} on {_line(execution, other['line'])}{mask}"


def _deadlock(execution: Any) -> str:
    current = int(machine["current"])
    threads = current_block()["threads"][: machine["thread_count"]]
    us = threads[current]
    if us["state"] == State.AT_MBARRIER:
        word = view_at(int(current_block()["shared"] + us["value"]), np.dtype(np.int64), 1).item()
        nbytes = word + (1 << BYTES - 1) >> BYTES
        arrivals = word - (nbytes << BYTES) >> PENDING
        return (
            f"this wait can never end: its mbarrier lacks {arrivals} arrivals and {nbytes} bytes, "
            "and no other thread can run"
        )
    absent = next(
        number
        for number in range(current & -WARP_SIZE, len(threads))
        if us["mask"] >> number % WARP_SIZE & 1
        and threads[number]["state"] != State.FINISHED
        and (threads[number]["state"], threads[number]["mask"]) != (us["state"], us["mask"])
    )
    return (
        f"not all lanes of the mask {us['mask']:#010x} get here: {_whereabouts(execution, absent)}"
    )


def _tainted(execution: Any, taint: int, use: int) -> EmulationError:
    """The error's line is that of the read, and its traceback that of the use."""
    line, number, region_line, space, offset, size, *reader = machine["origins"][taint].tolist()
    what = _array(execution, number, space, region_line)
    if reader == [current_block()["number"], machine["current"]]:
        what = f"{size} bytes at byte {offset} of {what}"
    where = "" if line == machine["line"] else " here"
    error = execution.error(
        "unwritten",
        f"nothing has written what {_line(execution, line)} reads: {what}. "
        f"The value {_SINKS[Sink(use)]}{where}",
    )
    error.file, error.line, _ = execution.program.lines[line]
    return error


def _stray_index(execution: Any) -> str:
    index, extent, axis, line = current_thread()["stray"].tolist()
    where = "" if line == machine["line"] else f" on {_line(execution, line)}"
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
    what = f"{size}-byte {operation}"
    if not region["start"]:
        if 0 < region_of(pointer) < LOCAL_REGIONS:
            return f"{what} on a local array of a function that has returned"
        return f"{what} at {pointer:#x}, which is in none of the kernel's arrays"

    offset, actual = pointer - int(region["start"]), AddressSpace(region["space"]).name.lower()
    strays = max(round(offset / STRAY), 0) * bool(current_thread()["stray"].any())
    offset -= strays * STRAY
    what += f" at byte {offset} of {_array(execution, number, region['space'], region['line'])}"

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
            start = _line(execution, line)
            return f"race: {what}, where no wait has covered the asynchronous copy on {start}"
    block, thread = divmod(rival, int(machine["thread_count"]))
    other = f"{KINDS[kind]} by {_thread(execution, block, thread)} on {_line(execution, line)}"
    if block == current_block()["number"]:
        return f"race: {what}, with no barrier since {other}"
    return f"race: {what}, with no grid barrier, nor a fence and an atomic, since {other}"
