"""Why a wait can never end, in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from numba_addrspace.compiler.diagnostics.wording import counted
from numba_addrspace.emulator.machine.state import State
from numba_addrspace.emulator.memory import (
    current_block,
    current_cluster,
    current_thread,
    machine,
    turn_to,
)
from numba_addrspace.emulator.naming import name_block, name_line, name_thread
from numba_addrspace.types.hardware import WARP_SIZE
from numba_addrspace.types.tensor.fragments import WARPGROUP_SIZE

_WAITS = {
    State.AT_GRID_BARRIER: "the grid's barrier",
    State.AT_MBARRIER: "an mbarrier",
    State.AT_CLUSTER_BARRIER: "the cluster's barrier",
    State.AT_NAMED_BARRIER: "a named barrier",
    State.AT_WARP_INSTRUCTION: "a warp's instruction",
    State.AT_WARPGROUP_INSTRUCTION: "a warpgroup's instruction",
    State.AT_REGISTER_POOL: "a request for registers",
}
_GROUPS = {
    State.AT_WARP_INSTRUCTION: ("warp", WARP_SIZE),
    State.AT_WARPGROUP_INSTRUCTION: ("warpgroup", WARPGROUP_SIZE),
}
# One stuck thread soon holds up the others. From the likeliest cause to the likeliest result:
_SUSPECTS = (
    [State.AT_REGISTER_POOL],
    list(_GROUPS),
    [State.AT_NAMED_BARRIER],
    [State.AT_MBARRIER],
    list(map(State, range(State.AT_SYNCWARP, State.AT_MBARRIER))),
    [State.AT_CLUSTER_BARRIER],
)
_NEVER = "this wait can never end"
_MOST_OTHERS = 4


def explain(execution: Any) -> str:
    """Turn to the thread of a stuck cluster that is most to blame, and return its problem."""
    turn_to(*min(_waiting(), key=lambda each: _innocence(*each)))
    block, us = current_block(), current_thread()
    match state := State(us["state"]):
        case State.AT_MBARRIER:
            problem = _lack(execution, block["mbarriers"][us["value"] >> 3])
        case State.AT_NAMED_BARRIER:
            barrier = block["named_barriers"][us["value"]]
            count = f"{barrier['arrived']} of its {barrier['wanted']} threads"
            problem = f"named barrier {us['value']} has had {count}"
            if not barrier["waiting"] >> machine["current"] // WARP_SIZE & 1:
                return _partial(execution, "warp", WARP_SIZE)
        case State.AT_REGISTER_POOL:
            held = block["registers"][machine["current"] // WARPGROUP_SIZE]
            problem = (
                f"the warpgroup has {held} registers a thread and asks for {us['value']}, but the "
                f"others have given up only {block['spare_registers']}"
            )
        case State.AT_CLUSTER_BARRIER:
            problem = "only some threads reach the cluster's barrier"
        case State.AT_WARP_INSTRUCTION | State.AT_WARPGROUP_INSTRUCTION:
            return _partial(execution, *_GROUPS[state])
        case _:
            return _missing_lane(execution)
    return f"{_NEVER}: {problem}, and no other thread can run{_others(execution)}"


def deserted_cluster(execution: Any) -> str:
    """Turn to a thread that waits at the cluster's barrier, and say which block will not come."""
    turn_to(*next(_waiting()))
    absent = name_block(execution, machine["blamed"][3])
    return f"only some blocks reach the cluster's barrier: {absent} has exited without it"


def byte_counts(execution: Any, barrier: np.void, expected: int, copied: int) -> str:
    """Set the two against each other."""
    return (
        f"the mbarrier expects {expected} bytes, by the arrival on "
        f"{name_line(execution, barrier['line'])}, and its copies bring {copied}"
    )


def whereabouts(execution: Any, number: int, block: Any = None) -> str:
    """Say what another thread is doing, which by default is of the same block."""
    block, lines = current_block() if block is None else block, execution.program.lines
    other, name = block["threads"][number], name_thread(execution, int(block["number"]), number)
    if (state := State(other["state"])) is State.FINISHED:
        return f"{name} has finished without it"
    if state == current_thread()["state"] <= State.AT_BARRIER:
        if lines[other["line"]] != lines[machine["line"]]:
            return f"{name} waits at another, on {name_line(execution, other['line'])}"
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
    return f"{name} waits at {what} on {name_line(execution, other['line'])}{mask}"


def _waiting() -> Iterator[tuple[np.ndarray, int]]:
    for block in current_cluster():
        states = block["threads"]["state"][: machine["thread_count"]]
        yield from ((block, n) for n in np.flatnonzero(states != State.FINISHED).tolist())


def _innocence(block: np.ndarray, number: int) -> tuple[int, bool]:
    thread, is_untouched = block["threads"][number], False
    if thread["state"] == State.AT_MBARRIER:
        barrier = block["mbarriers"][thread["value"] >> 3]
        if not barrier["pending"]:  # it lacks only bytes
            return -1, False
        is_untouched = bool(barrier["pending"] == barrier["count"])
    found = (rank for rank, states in enumerate(_SUSPECTS) if thread["state"] in states)
    return next(found, len(_SUSPECTS)), is_untouched


def _lack(execution: Any, barrier: np.void) -> str:
    if not barrier["pending"]:
        return byte_counts(execution, barrier, barrier["expected"], barrier["copied"])
    arrived = barrier["count"] - barrier["pending"]
    return f"its mbarrier has had {counted(arrived, 'arrival')} and needs {barrier['count']}"


def _others(execution: Any) -> str:
    """List one thread for each other place at which some wait."""
    places: dict[tuple[int, int], str] = {_place(current_thread()): ""}
    for block, number in _waiting():
        if (place := _place(block["threads"][number])) not in places:
            places[place] = f"; {whereabouts(execution, number, block)}"
    return "".join(list(places.values())[: 1 + _MOST_OTHERS])


def _place(thread: np.void) -> tuple[int, int]:
    return int(thread["state"]), int(thread["line"])


def _partial(execution: Any, group: str, size: int) -> str:
    us, threads, first = current_thread(), current_block()["threads"], machine["current"] & -size
    if first + size > machine["thread_count"] and us["state"] != State.AT_NAMED_BARRIER:
        absent = f"the block has only {machine['thread_count'] - first} of its {size} threads"
    else:
        members = range(first, first + size)
        others = (n for n in members if _place(threads[n]) != _place(us))
        absent = whereabouts(execution, next(others, members[-1]))
    return f"only part of the {group} reaches this instruction: {absent}"


def _missing_lane(execution: Any) -> str:
    us, threads = current_thread(), current_block()["threads"][: machine["thread_count"]]
    absent = next(
        number
        for number in range(int(machine["current"]) & -WARP_SIZE, len(threads))
        if us["mask"] >> number % WARP_SIZE & 1
        and threads[number]["state"] != State.FINISHED
        and (threads[number]["state"], threads[number]["mask"]) != (us["state"], us["mask"])
    )
    return (
        f"not all lanes of the mask {us['mask']:#010x} get here: {whereabouts(execution, absent)}"
    )
