"""One launch on the machine."""

import ctypes
import functools
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from numba_addrspace.compiler import concurrency, target
from numba_addrspace.compiler.dispatch import exceptions
from numba_addrspace.compiler.dispatch.launches import KernelLaunch, wrong_size
from numba_addrspace.compiler.dispatch.typed_kernel import TypedKernel, check_room
from numba_addrspace.emulator import faults
from numba_addrspace.emulator.arguments import flatten_arguments
from numba_addrspace.emulator.executable import Executable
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
    AccessKind,
    Pause,
    region_of,
)
from numba_addrspace.emulator.memory import (
    POISON,
    Allocation,
    aligned_bytes,
    aligned_copy,
    current_thread,
    host_address,
    machine,
    map_region,
    reserve,
    unmap_region,
)
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import AddressSpace, EmulationError
from numba_addrspace.types.hardware import MOST_THREADS, STATIC_SHARED_BYTES, limit
from numba_addrspace.types.space import LEGAL

HEAP_BYTES = 8 << 20  # a GPU's default
LOCAL_BYTES = 512 << 10

# What each fiber has, from low addresses to high. The odd size spreads them over the cache.
_ARENA = LOCAL_BYTES + (32 << 10)  # with room for Numba's temporaries
_STACK, _STACK_MARGIN = 256 << 10, 64 << 10
_FIBER = _ARENA + _STACK + 2 * CONTEXT_BYTES + 64
# A function takes its frame before it is checked, so a huge one can overrun. That ends the launch,
# and all it can have damaged is other threads' fibers, or this spare room below them.
_SPARE = 64 << 20

_lock = concurrency.Lock()  # there is one machine
_is_running: ContextVar[bool] = ContextVar("is_running", default=False)


class Execution:
    """A launch whose arguments have been copied in."""

    def __init__(
        self, launch: KernelLaunch, program: Executable, posted: dict[exceptions.Posted, None]
    ) -> None:
        _check_configuration(launch, program)
        self.launch, self.program, self._posted = launch, program, posted
        self.heap: dict[int, list[Allocation]] = {}
        self.free_heap_bytes = HEAP_BYTES
        self._afterwards: list[Any] = []
        self._words, self.names = flatten_arguments(launch, program, self._afterwards)
        self._shared = aligned_bytes(program.static_bytes + launch.shared_bytes)
        self._shared.fill(POISON)
        self._constants: list[np.ndarray] = []
        self._fibers = reserve(_SPARE + (math.prod(launch.block) + 1) * _FIBER)

    def run(self, checks: int, max_steps: int) -> np.ndarray:
        """Run the kernel, and return each line's tally. Only a success copies arguments back."""
        if _is_running.get():  # from a signal handler, or from what a kernel prints to
            raise EmulationError("the emulator cannot launch a kernel in the middle of another")
        with _lock(), unit.setting(_is_running, True):
            machine["checks"], machine["max_steps"] = checks, max_steps
            try:
                self._set_up()
                self._spawn_fibers()
                self._drive()
            finally:
                for region in self.program.variables:
                    unmap_region(region)
            tallies = machine["tallies"][: len(self.program.lines)].copy()
        for copy_back in self._afterwards:
            copy_back()
        return tallies

    def _set_up(self) -> None:
        launch, program = self.launch, self.program
        program.arguments[:] = self._words
        machine["grid"], machine["block"], machine["steps"] = launch.grid, launch.block, 0
        granule = program.granule if machine["checks"] >> Pause.ALIGNMENT & 1 else 0
        machine["shared"], machine["granule"] = self._shared.ctypes.data, granule
        machine["shared_bytes"], machine["dynamic_bytes"] = self._shared.size, launch.shared_bytes
        machine["legal"] = [
            sum(1 << space for space in LEGAL[OPERATIONS[access]]) for access in AccessKind
        ]
        if machine["request_count"]:  # left by a launch that failed
            machine["request_count"] = machine["request_slots"] = 0
        machine["tallies"][: len(program.lines)] = 0
        self._raised("errcode")[:] = 0

        for region, variable in program.variables.items():
            memory = variable.contents
            if variable.space is AddressSpace.SHARED:
                memory = self._shared[variable.offset :][: variable.size or None]
                if not variable.size:
                    self.names[region] = "dynamic shared memory"
            elif variable.space is AddressSpace.CONSTANT:  # with no checks, it can be written
                self._constants.append(memory := aligned_copy(memory))
            map_region(region, memory, variable.space, variable.line)

    def _spawn_fibers(self) -> None:
        count = machine["thread_count"] = math.prod(self.launch.block)
        arenas = self._fibers.ctypes.data + _SPARE + _FIBER * np.arange(count + 1)
        stacks, contexts = arenas + _ARENA, arenas + _ARENA + _STACK
        threads = machine["threads"][:count]
        threads["index"] = np.indices(self.launch.block[::-1]).reshape(3, -1).T[:, ::-1]
        threads["arena"], threads["arena_end"] = arenas[:-1], stacks[:-1]
        threads["stack_end"] = stacks[:-1] + _STACK_MARGIN
        threads["context"], threads["restart"] = contexts[:-1], contexts[:-1] + CONTEXT_BYTES

        # The last and highest is the scheduler's.
        machine["host_context"], machine["scheduler_context"] = arenas[-1], contexts[-1]
        machine["paused_context"] = contexts[-1] + CONTEXT_BYTES
        bodies = [self.program.thread_body] * count + [SERVICES["run_grid"].address]
        for stack, context, body in zip(stacks.tolist(), contexts.tolist(), bodies, strict=True):
            spawn(context + CONTEXT_BYTES, stack, _STACK, body, machine.ctypes.data)

    def _drive(self) -> None:
        while True:
            switch_from_python(int(machine["host_context"]), int(machine["paused_context"]))
            pause = Pause(int(machine["pause"]))
            if pause is Pause.CALLBACK:
                callback, *operands = current_thread()["details"].tolist()
                current_thread()["details"][0] = (
                    self.program.callbacks[callback](self, *operands) or 0
                )
            elif pause is not Pause.BREATH:
                break
        # A thread that raises ends there, which may be what the others then tripped over.
        self._raise_the_kernels_exception()
        if pause is not Pause.DONE:
            raise self.error(*faults.explain(self, pause))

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
        """Take the exception of a thread, unless the kernel is plain or raises it by itself."""
        if isinstance(kernel := self.launch.kernel, Listing):
            is_told, is_warning = kernel.raises is None, False
        else:
            is_told, is_warning = (
                kernel.needs.mode.typed and not kernel.debug,
                kernel.needs.mode.tolerant,
            )
        if is_told:
            self._posted[exceptions.Posted(text, is_warning)] = None

    def region(self, number: int) -> np.void:
        thread = current_thread()
        return thread["regions"][number] if number < LOCAL_REGIONS else machine["regions"][number]

    def read(self, pointer: int, size: int | None = None) -> np.ndarray:
        """Return a view of the bytes at a kernel's pointer; by default, to the region's end."""
        region = self.region(region_of(pointer))
        size = int(region["start"] + region["size"]) - pointer if size is None else size
        if (address := host_address(region, pointer, size)) is None:
            raise self.error("bounds", f"a library call is given the bad pointer {pointer:#x}")
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def thread_index(self, number: int) -> tuple[int, ...]:
        return tuple(machine["threads"][number]["index"].tolist())

    def _traceback(self) -> Iterator[Line]:
        thread = current_thread()
        regions = thread["regions"][2 : thread["locals"]]  # past the null one and the kernel's own
        calls = regions["line"][regions["size"] == 0][::-1]
        return (self.program.lines[line] for line in dict.fromkeys([int(machine["line"]), *calls]))

    def error(self, kind: str, problem: str) -> EmulationError:
        """Return the error for a `problem` in the current thread."""
        block = tuple(machine["block_index"].tolist())
        thread = self.thread_index(int(machine["current"]))
        places = list(self._traceback())
        text = [f"{problem}\nin thread {thread} of block {block} of {self.program.name}"]
        for place in places:
            lead = "at" if place is places[0] else "called from"
            text.append(f"  {lead} {place.file}:{place.line}: {place.source}".removesuffix(": "))
        return EmulationError("\n".join(text), kind, *places[0][:2], block, thread)


def _check_configuration(launch: KernelLaunch, program: Executable) -> None:
    """Refuse what a GPU would."""
    static, most = program.static_bytes, limit(AddressSpace.SHARED, target.current())
    problem = None
    if isinstance(launch.kernel, TypedKernel | Listing):
        check_room(program.name, static, launch.shared_bytes, most)
    elif static > most:
        problem = f"the bytes of static shared memory must be from 0 to {most}, not {static}"
    else:  # stock never opts in
        most = max(static, STATIC_SHARED_BYTES)
    threads = min(program.max_threads or MOST_THREADS, MOST_THREADS)
    sizes = launch.grid, launch.block, threads, launch.shared_bytes, most - static
    if problem := problem or wrong_size(*sizes):
        raise EmulationError(f"cannot launch {program.name}: {problem}", "launch")
