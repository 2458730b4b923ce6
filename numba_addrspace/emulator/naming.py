"""Lines, threads and arrays, as an error in the current thread names them."""

from typing import Any

from numba_addrspace.emulator.machine.state import LOCAL_REGIONS, PEER_REGIONS
from numba_addrspace.emulator.memory import STATIC_REGIONS, current_block, machine
from numba_addrspace.types import AddressSpace


def name_line(execution: Any, number: int) -> str:
    here, there = execution.program.lines[machine["line"]], execution.program.lines[number]
    return f"line {there.line}" if there.file == here.file else f"{there.file}:{there.line}"


def name_block(execution: Any, block: int) -> str:
    return f"block {execution.name_thread(int(block), 0)[0]}"


def name_thread(execution: Any, block: int, thread: int) -> str:
    name = f"thread {execution.name_thread(block, thread)[1]}"
    is_ours = block == current_block()["number"]
    return name if is_ours else f"{name} of {name_block(execution, block)}"


def name_array(execution: Any, number: int, space: int, line: int) -> str:
    if space == AddressSpace.CLUSTER:
        rank, variable = divmod(number - PEER_REGIONS, LOCAL_REGIONS)
        own = name_array(execution, STATIC_REGIONS[variable], AddressSpace.SHARED, line)
        block = current_block()
        return f"{own} in {name_block(execution, block['number'] - block['rank'] + rank)}"
    kind = AddressSpace(space).name.lower()
    if number in execution.names:
        return execution.names[number]
    return f"the {kind} array from {name_line(execution, line)}" if line else f"a {kind} array"
