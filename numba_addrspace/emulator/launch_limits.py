"""The launches that a GPU would refuse, and how many blocks it would hold."""

import math
from typing import cast

from numba_addrspace.compiler import cubin, target
from numba_addrspace.compiler.dispatch.launches import KernelLaunch, Words, wrong_size
from numba_addrspace.compiler.dispatch.typed_kernel import TypedKernel, check_room
from numba_addrspace.compiler.kernels import architecture_of
from numba_addrspace.emulator.device.attributes import MULTIPROCESSORS
from numba_addrspace.emulator.executable import Executable
from numba_addrspace.emulator.listing import Listing
from numba_addrspace.types import AddressSpace, EmulationError
from numba_addrspace.types.hardware import (
    MOST_THREADS,
    STATIC_SHARED_BYTES,
    THREAD_REGISTERS,
    limit,
    most_registers,
)
from numba_addrspace.types.occupancy import occupancy


def check_launch(launch: KernelLaunch, program: Executable) -> None:
    """Refuse what a GPU would."""
    problem = _wrong_size(launch, program) or _too_many_registers(launch, program)
    if not problem and launch.grid[0] % program.cluster:
        problem = (
            f"it has cluster={program.cluster}, so the grid's blocks along x must be a multiple of "
            f"that, not {launch.grid[0]}. Round the grid up"
        )
    if not problem and program.is_cooperative and math.prod(launch.grid) > MULTIPROCESSORS:
        most = most_resident(launch, program, _registers(launch, program))
        if (blocks := math.prod(launch.grid)) > most:
            problem = f"a cooperative grid can have at most {most} such blocks, not {blocks}"
    if problem:
        raise EmulationError(f"cannot launch {program.name}: {problem}", "launch")


def most_resident(launch: KernelLaunch, program: Executable, registers: int = 0) -> int:
    """Return how many of a launch's blocks can run at once."""
    sizes = registers, program.static_bytes, math.prod(launch.block), launch.shared_bytes
    return MULTIPROCESSORS * max(occupancy(target.current(), *sizes).blocks, 1)


def _wrong_size(launch: KernelLaunch, program: Executable) -> str | None:
    static, most = program.static_bytes, limit(AddressSpace.SHARED, target.current())
    if isinstance(launch.kernel, TypedKernel | Listing):
        check_room(program.name, static, launch.shared_bytes, most)
    elif static > most:
        return f"the bytes of static shared memory must be from 0 to {most}, not {static}"
    else:  # stock never opts in
        most = max(static, STATIC_SHARED_BYTES)
    threads = min(program.max_threads or MOST_THREADS, MOST_THREADS)
    return wrong_size(launch.grid, launch.block, threads, launch.shared_bytes, most - static)


def _too_many_registers(launch: KernelLaunch, program: Executable) -> str | None:
    """Only ptxas knows the count, so it is asked only about a block that may not fit."""
    threads = math.prod(launch.block)
    if program.max_threads or (allowed := most_registers(threads)) == THREAD_REGISTERS - 1:
        return None
    if (needed := _registers(launch, program)) <= allowed:
        return None
    most = max(n for n in range(1, threads) if most_registers(n) >= needed)
    return (
        f"each thread takes {needed} registers, so a block can have at most {most} threads, not "
        f"{threads}. Use a smaller block, or compile with launch_bounds={threads}"
    )


def _registers(launch: KernelLaunch, program: Executable) -> int:
    """A variant that would want more than its general code is given no more."""
    if program.registers is None:
        program.registers = min(cubin.registers(x, program.entry_name) for x in _cubins(launch))
    return program.registers


def _cubins(launch: KernelLaunch) -> list[bytes]:
    if isinstance(kernel := launch.kernel, Listing):
        return [cast(Words, launch.args).cubin]
    with target.targeting(architecture_of(kernel)):
        builds = filter(None, [kernel, getattr(kernel, "general", None)])
        return [bytes(each.library.get_cubin().code) for each in builds]
