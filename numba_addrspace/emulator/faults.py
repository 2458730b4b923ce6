"""Why the machine stopped, in words."""

from typing import Any

from numba_addrspace.emulator.machine.races import KINDS
from numba_addrspace.emulator.machine.state import (
    LOCAL_REGIONS,
    OPERATIONS,
    AccessKind,
    Pause,
    State,
    region_of,
)
from numba_addrspace.emulator.memory import current_thread, machine
from numba_addrspace.types import AddressSpace
from numba_addrspace.types.hardware import WARP_SIZE


def explain(execution: Any, pause: Pause) -> tuple[str, str]:
    """Return the kind of error, and what went wrong."""
    details = current_thread()["details"].tolist()
    match pause:
        case Pause.BARRIER:
            absent = _whereabouts(execution, details[0])
            return "barrier", f"only some threads reach this barrier: {absent}"
        case Pause.MASK:
            return "barrier", f"the mask {details[0]:#010x} leaves out the lane that passes it"
        case Pause.DEADLOCK:
            return "deadlock", _deadlock(execution)
        case Pause.STEPS:
            return "steps", (
                f"no thread has finished in {machine['max_steps']:,} steps. If the kernel does "
                "end, raise `max_steps`; but a block cannot wait for a later one here"
            )
        case Pause.STACK:
            return "stack", "the thread has run out of local memory, or its calls go too deep"
        case Pause.IN_FLIGHT:
            return "race", _bad_access(execution, pause, *details)
    return pause.name.lower(), _bad_access(execution, pause, *details)


def _line(execution: Any, number: int) -> str:
    here, there = execution.program.lines[machine["line"]], execution.program.lines[number]
    return f"line {there.line}" if there.file == here.file else f"{there.file}:{there.line}"


def _whereabouts(execution: Any, number: int) -> str:
    other, name = machine["threads"][number], f"thread {execution.thread_index(number)}"
    if other["state"] == State.FINISHED:
        return f"{name} has finished without it"
    if other["state"] == current_thread()["state"] == State.AT_BARRIER:
        if other["line"] == machine["line"]:
            return f"{name} came to it through another call"
        return f"{name} waits at another, on {_line(execution, other['line'])}"
    what = State(other["state"]).name.removeprefix("AT_").lower()
    mask = "" if what == "barrier" else f" with the mask {other['mask']:#010x}"
    return f"{name} waits at a {what} on {_line(execution, other['line'])}{mask}"


def _deadlock(execution: Any) -> str:
    current, threads = int(machine["current"]), machine["threads"][: machine["thread_count"]]
    us = threads[current]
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


def _bad_access(
    execution: Any,
    pause: Pause,
    pointer: int,
    size: int,
    align: int,
    space: int,
    access: int,
    number: int,
    granule: int,
    kind: int,
    which: int,
) -> str:
    region, what = (
        execution.region(number),
        f"{size}-byte {OPERATIONS[AccessKind(access)].name.lower()}",
    )
    if not region["start"]:
        if 0 < region_of(pointer) < LOCAL_REGIONS:
            return f"{what} on a local array of a function that has returned"
        return f"{what} at {pointer:#x}, which is in none of the kernel's arrays"

    actual = AddressSpace(region["space"]).name.lower()
    if number in execution.names:
        array = execution.names[number]
    elif region["line"]:
        array = f"the {actual} array from {_line(execution, region['line'])}"
    else:
        array = f"a {actual} array"
    what += f" at byte {pointer - int(region['start'])} of {array}"

    match pause:
        case Pause.SPACE if space not in (AddressSpace.GENERIC, region["space"]):
            return f"wrong space: {what}, through a {AddressSpace(space).name.lower()} pointer"
        case Pause.SPACE:
            return f"wrong space: {what}, which {actual} memory does not allow"
        case Pause.BOUNDS:
            return f"out of bounds: {what}, which has {region['size']} bytes"
        case Pause.ALIGNMENT:
            return f"misaligned: {what}, where the address is no multiple of {align}"
        case Pause.UNWRITTEN:
            return f"nothing has written what this reads: {what}"
        case Pause.IN_FLIGHT:
            start = _line(execution, machine["flights"][granule]["line"])
            return f"race: {what}, where no wait has covered the asynchronous copy on {start}"
    trace = machine["traces"][granule, kind, which]
    other = f"thread {execution.thread_index(trace['thread'])} on {_line(execution, trace['line'])}"
    return f"race: {what}, with no barrier since {KINDS[kind]} by {other}"
