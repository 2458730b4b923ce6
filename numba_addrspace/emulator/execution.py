"""One launch on the machine."""

import functools
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from numba_addrspace.compiler import concurrency
from numba_addrspace.compiler.dispatch import exceptions
from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.emulator import faults
from numba_addrspace.emulator.arguments import flatten_arguments
from numba_addrspace.emulator.executable import Executable
from numba_addrspace.emulator.launch_limits import check_launch, most_resident
from numba_addrspace.emulator.listing import Line, Listing
from numba_addrspace.emulator.machine.native import (
    CONTEXT_BYTES,
    SERVICES,
    spawn,
    switch_from_python,
)
from numba_addrspace.emulator.machine.state import (
    LOCAL_REGIONS,
    OPERATIONS,
    REGION,
    RESIDENT,
    AccessKind,
    Pause,
    peer_region,
    region_of,
)
from numba_addrspace.emulator.memory import (
    Allocation,
    aligned_copy,
    current_block,
    current_thread,
    host_address,
    machine,
    map_region,
    map_shared,
    reserve,
    unmap_region,
    view_at,
)
from numba_addrspace.emulator.resident_blocks import ResidentBlock, new_history, refined
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import AddressSpace, EmulationError
from numba_addrspace.types.hardware import most_registers
from numba_addrspace.types.space import LEGAL

HEAP_BYTES = 8 << 20  # a GPU's default
_SCHEDULER_STACK = 256 << 10
_MOST_PUBLISHED = 1 << 26  # words. The blocks of a larger grid share rows, which hides some races
_LEGAL = [sum(1 << space for space in LEGAL[OPERATIONS[access]]) for access in AccessKind]
# What each launch counts from zero.
_COUNTERS = (
    "steps random started resident made preempted stalls is_yielding has_communicated "
    "has_flights has_handovers overrun origin_count"
)

_lock = concurrency.Lock()  # there is one machine
_is_running: ContextVar[bool] = ContextVar("is_running", default=False)

# Each exception that has been posted, and the first thread that raised it.
Mailbox = dict[exceptions.Posted, EmulationError]


class Execution:
    """A launch whose arguments have been copied in."""

    def __init__(self, launch: KernelLaunch, program: Executable, posted: Mailbox) -> None:
        check_launch(launch, program)
        self.launch, self.program, self._posted = launch, program, posted
        self.heap: dict[int, list[Allocation]] = {}
        self.free_heap_bytes = HEAP_BYTES
        self._afterwards: list[Any] = []
        self._words, self.names = flatten_arguments(launch, program, self._afterwards)
        self._held: list[Any] = []  # what the machine has the address of
        self._histories: dict[int, np.ndarray] = {}

    def run(self, checks: int, max_steps: int, seed: int) -> np.ndarray:
        """Run the kernel, and return its tallies. Only a success copies arguments back."""
        if _is_running.get():  # from a signal handler, or from what a kernel prints to
            raise EmulationError("the emulator cannot launch a kernel in the middle of another")
        with _lock(), unit.setting(_is_running, True):
            machine["checks"], machine["seed"] = checks, seed
            machine["max_steps"] = min(max_steps, (1 << 62) // RESIDENT)  # they share a limit
            try:
                self._set_up()
                self._map_variables()
                self._drive()
                tallies = machine["tallies"][: machine["tally_count"]].copy()
            finally:
                self._clean_up()
        for copy_back in self._afterwards:
            copy_back()
        return tallies

    def _set_up(self) -> None:
        launch, program = self.launch, self.program
        program.arguments[:] = self._words
        for name in _COUNTERS.split():
            machine[name] = 0
        machine["legal"], machine["only_moves"] = _LEGAL, program.only_moves
        machine["grid_shape"], machine["block_shape"] = launch.grid, launch.block
        machine["block_count"] = blocks = math.prod(map(int, launch.grid))
        machine["thread_count"] = threads = math.prod(map(int, launch.block))
        machine["granule"] = program.granule if self._checks(Pause.ALIGNMENT) else 0
        machine["shared_bytes"] = program.static_bytes + launch.shared_bytes
        machine["cluster"] = program.cluster
        machine["registers"] = most_registers(
            (program.max_threads or threads) * program.least_blocks
        )
        machine["dynamic_bytes"] = launch.shared_bytes
        machine["capacity"] = capacity = most_resident(launch, program)
        machine["room"] = capacity if program.is_cooperative else RESIDENT

        machine["published_rows"] = rows = min(blocks, _MOST_PUBLISHED // (threads + 1))
        machine["published"] = self._hold(reserve(8 * rows * (threads + 1)))

        stack = self._hold(reserve(_SCHEDULER_STACK + 3 * CONTEXT_BYTES))
        for place, whose in enumerate(("host", "scheduler", "paused")):
            machine[f"{whose}_context"] = stack + _SCHEDULER_STACK + place * CONTEXT_BYTES
        body = SERVICES["run_grid"].address
        spawn(int(machine["paused_context"]), stack, _SCHEDULER_STACK, body, machine.ctypes.data)

    def _map_variables(self) -> None:
        self._raised("errcode")[:] = 0
        for region, variable in self.program.variables.items():
            memory = variable.contents
            if variable.space is AddressSpace.SHARED:
                size = variable.size or int(machine["shared_bytes"]) - variable.offset
                for number in self._aliases(region):
                    map_shared(number, variable.offset, size, variable.line)
                if not variable.size:
                    self.names[region] = "dynamic shared memory"
                continue
            if variable.space is AddressSpace.CONSTANT:  # with no checks, it can be written
                self._hold(memory := aligned_copy(memory))
            map_region(region, memory, variable.space, variable.line)

    def _aliases(self, region: int) -> list[int]:
        """Return a variable's region, and those by which the blocks of a cluster reach it."""
        return [region, *(peer_region(region, rank) for rank in range(self.program.cluster))]

    def _hold(self, memory: np.ndarray) -> int:
        self._held.append(memory)
        return memory.ctypes.data

    def _clean_up(self) -> None:
        for region in self.program.variables:
            for number in self._aliases(region):
                unmap_region(number)
        machine["regions"]["history"][list(self._histories)] = 0
        for kind, plural in ("request", "requests"), ("tally", "tallies"):
            machine[f"{kind}_slots"][machine[plural]["slot"][: machine[f"{kind}_count"]]] = 0
            machine[f"{kind}_count"] = 0
        self._held.clear()  # an error's traceback may keep this object for long
        self._histories.clear()

    def _drive(self) -> None:
        while True:
            switch_from_python(int(machine["host_context"]), int(machine["paused_context"]))
            pause = Pause(int(machine["pause"]))
            if pause is Pause.CALLBACK:
                callback, *operands = (details := current_thread()["details"]).tolist()
                details[0] = self.program.callbacks[callback](self, *operands) or 0
            elif pause is Pause.NEW_BLOCK:
                self._add_block()
            elif pause is Pause.NEW_HISTORY:
                self._begin_history(*current_thread()["details"][5:7].tolist())
            elif pause is not Pause.BREATH:
                break
        # A thread that raises ends there, which may be what the others then tripped over.
        self._raise_the_kernels_exception()
        if machine["overrun"]:  # any later fault is likely to be a result of it
            pause = Pause.BYTE_COUNT
        if pause is not Pause.DONE:
            raise faults.explain(self, pause)

    def _add_block(self) -> None:
        shared_bytes = int(machine["shared_bytes"])
        block = ResidentBlock(self.launch.block, shared_bytes, self.program.thread_body)
        self._held.append(block)
        machine["blocks"][machine["made"]] = block.record.ctypes.data
        machine["made"] += 1

    def _begin_history(self, number: int, granule: int) -> None:
        region, old = machine["regions"][number], self._histories.get(number)
        size = int(region["size"])
        history = new_history(size, granule) if old is None else refined(old, size, granule)
        self._histories[number] = history
        region["history"] = history.ctypes.data

    def _checks(self, check: Pause) -> bool:
        return bool(machine["checks"] >> check & 1)

    def _raised(self, name: str) -> np.ndarray:
        """Return one of the variables in which a debug build leaves its exception, if it is one."""
        symbol = exceptions.variable_name(self.program.entry_name, name)
        found = [v.contents for v in self.program.variables.values() if v.name == symbol]
        return found[0].view(np.int32) if found else np.zeros(1, np.int32)

    def _raise_the_kernels_exception(self) -> None:
        kernel = self.launch.kernel
        if isinstance(kernel, Listing):
            explain = functools.partial(exceptions.look_up, kernel.raises)
        else:
            explain = kernel.call_helper.get_exception
        exceptions.raise_any(lambda name: self._raised(name).item(), explain)

    def post(self, text: str) -> None:
        """Take an exception from a typed function. A debug build raises it by itself."""
        if isinstance(kernel := self.launch.kernel, Listing):
            is_debug, is_typed, is_tolerant = kernel.raises is not None, True, False
        else:
            mode = kernel.needs.mode
            is_debug, is_typed, is_tolerant = kernel.debug, mode.typed, mode.tolerant
        if not is_debug and (is_tolerant or not is_typed):
            self.refuse_exception(text.partition(": in ")[2].partition(": ")[2])
        posted = exceptions.Posted(text, is_tolerant)
        if not is_debug and is_typed and posted not in self._posted:
            self._posted[posted] = self.error("exception", text)

    def refuse_exception(self, exception: str) -> None:
        """Take one that a GPU would not raise on the host."""
        if self._checks(Pause.EXCEPTION):
            raise self.error("exception", f"the kernel raises {exception}")

    def region(self, number: int) -> np.void:
        return (
            self._local_regions()[number] if number < LOCAL_REGIONS else machine["regions"][number]
        )

    def _local_regions(self) -> np.ndarray:
        return view_at(int(current_thread()["regions"]), REGION, LOCAL_REGIONS)

    def read(self, pointer: int, size: int | None = None) -> np.ndarray:
        """Return a view of the bytes at a kernel's pointer; by default, to the region's end."""
        region = self.region(region_of(pointer))
        size = int(region["start"] + region["size"]) - pointer if size is None else size
        if (address := host_address(region, pointer, size)) is None:
            raise self.error("bounds", f"a library call is given the bad pointer {pointer:#x}")
        if region["space"] == AddressSpace.CLUSTER:
            raise self.error("unsupported", "the emulator cannot hand a peer's array to a library")
        if region["space"] == AddressSpace.SHARED:
            address += int(current_block()["shared"])
        return view_at(address, np.dtype(np.uint8), size)

    def name_thread(self, block: int, thread: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the indices of a block and a thread, given their numbers."""
        return _unravel(block, self.launch.grid), _unravel(thread, self.launch.block)

    def _traceback(self) -> Iterator[Line]:
        # Past the null region and the kernel's own.
        regions = self._local_regions()[2 : current_thread()["locals"]]
        numbers = [int(machine["line"]), *regions["line"][regions["size"] == 0][::-1]]
        return iter(dict.fromkeys(self.program.lines[number] for number in numbers))

    def error(self, kind: str, problem: str) -> EmulationError:
        """Return the error for a `problem` in the current thread."""
        numbers = int(current_block()["number"]), int(machine["current"])
        return self._error(kind, problem, *numbers, list(self._traceback()))

    def blamed_error(self, kind: str, problem: str) -> EmulationError:
        """Return the error for what some thread did a while ago. Its calls are not known."""
        block, thread, line, _ = machine["blamed"].tolist()
        return self._error(kind, problem, block, thread, [self.program.lines[line]])

    def _error(
        self, kind: str, problem: str, block_number: int, thread_number: int, places: list[Line]
    ) -> EmulationError:
        block, thread = self.name_thread(block_number, thread_number)
        text = [f"{problem}\nin thread {thread} of block {block} of {self.program.name}"]
        for place in places:
            lead = "at" if place is places[0] else "called from"
            text.append(f"  {lead} {place.file}:{place.line}: {place.source}".removesuffix(": "))
        return EmulationError("\n".join(text), kind, *places[0][:2], block, thread)


def _unravel(number: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])
