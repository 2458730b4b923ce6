"""Which of a kernel's variants a launch runs, and compiling one if none fits."""

import math
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from numba_addrspace import optimiser
from numba_addrspace._numba import compiler_lock
from numba_addrspace._numba.library import (
    has_callbacks,
    has_cubin,
    has_linked_files,
    with_register_limit,
)
from numba_addrspace.compiler import target
from numba_addrspace.compiler.cubin import device_variables
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.compiler.dispatch.variants import KernelVariant
from numba_addrspace.compiler.kernels import architecture_of, save_variants
from numba_addrspace.lowering.link.optimising import Lowered
from numba_addrspace.optimiser import Premises
from numba_addrspace.runtime.abi.jit_kernels import JitKernel
from numba_addrspace.runtime.abi.observations import Observation
from numba_addrspace.runtime.abi.views import Shape
from numba_addrspace.runtime.backend.driver_calls import sparing_captures
from numba_addrspace.runtime.launch.launch_facts import MOST_VARIANTS, LaunchFacts
from numba_addrspace.types import AddressSpaceWarning
from numba_addrspace.types.hardware import MOST_THREADS, most_registers

# Variables that hold nothing from one launch to the next: ours, Numba's, libdevice's, and strings.
_STATELESS = re.compile(
    r"_addrspace_|_cudapy_cmem|_ZN08NumbaEnv|__cudart_|\$str|__unnamed_|__conststring__"
)


class Choice(NamedTuple):
    """The code for a launch. It is the first whose premises hold."""

    launch: Observation
    kernel: JitKernel
    premises: Premises
    passed_over: Sequence[Premises]
    latest: bytearray
    number: int  # what that is set to


def choose(general: JitKernel, words: Sequence[Any], shape: Shape) -> Choice | None:
    """Return the variant for a launch, or else the general code. None if there is no other."""
    needs = general.compiled.needs
    variants, misfits = needs.variants, list[Premises]()
    if not (needs.mode.specialize and variants.lowered):
        return None
    launch = Observation(general.parameters, words, shape)
    for index in range(MOST_VARIANTS):
        if index == len(variants.compiled):
            with compiler_lock:
                if index == len(variants.compiled):  # or another thread has just added one
                    variants.compiled += (_compile(general, launch),)
                    save_variants(general.compiled)
        variant = variants.compiled[index]
        if not any(launch.breaches(variant.premises)):
            kernel = _kernel_of(general, variant)
            return Choice(
                launch, kernel, variant.premises, misfits, variants.latest, variant.number
            )
        misfits.append(variant.premises)
    return Choice(launch, general, Premises(), misfits, variants.latest, 0)


def _compile(general: JitKernel, launch: Observation) -> KernelVariant:
    compiled, needs = general.compiled, general.compiled.needs
    earlier, lowered = needs.variants.compiled, needs.variants.lowered
    with target.targeting(architecture_of(compiled)):
        if earlier:
            facts = earlier[-1].facts.unified(launch, len(earlier) + 1)
        else:
            facts = _first_facts(compiled.library, lowered, launch)
        signature = f"{needs.name}({', '.join(map(str, compiled.argument_types))})"
        variant = KernelVariant(needs.variants, signature, facts)
        try:
            if any(facts.premises):
                variant.library = lowered.specialised(compiled.library, facts.premises)
            if variant.library and not is_emulating():
                variant.library.get_cubin()
        except Exception as error:  # whatever it is, facts never decide whether a kernel compiles
            variant.give_up(f"its own failed to compile with {type(error).__name__}: {error}")
            warnings.warn(f"{signature}: {variant.remarks[-1]}", AddressSpaceWarning, stacklevel=1)
    return variant


def _first_facts(library: Any, lowered: Lowered, launch: Observation) -> LaunchFacts:
    """A variant is loaded as a module of its own, so a kernel whose module has state gets none."""
    if lowered.obstacle:
        return LaunchFacts.none(lowered.obstacle)
    if has_callbacks(library):
        return LaunchFacts.none("the code that it links has Python callbacks")
    usage = optimiser.usage_of(lowered.inlined)
    linked = device_variables(bytes(library.get_cubin().code)) if has_linked_files(library) else ()
    for name in *usage.variables, *linked:
        if not _STATELESS.match(name):
            return LaunchFacts.none(f"all its launches have to share the variable {name}")
    return LaunchFacts.of(launch, usage)


def _kernel_of(general: JitKernel, variant: KernelVariant) -> JitKernel:
    if variant.library and not is_emulating() and variant not in general.fitted:
        with compiler_lock, sparing_captures():
            if variant not in general.fitted:
                library, was_linked = variant.library, has_cubin(variant.library)
                _fit(general, variant)
                general.of_variant(variant).compiled.bind()
                general.fitted.add(variant)
                if variant.library is not library or not was_linked:
                    save_variants(general.compiled)
    return general.of_variant(variant)


def _fit(general: JitKernel, variant: KernelVariant) -> None:
    """A launch that fits the general code must fit a variant, which may want more registers."""
    allowed, ranges = general.compiled.library.get_cufunc().attrs, variant.premises.ranges
    largest = math.prod(ranges.get(f"ntid.{axis}", (1, MOST_THREADS))[1] for axis in "xyz")
    threads, is_cooperative = min(largest, allowed.maxthreads), general.binary.cooperative

    def fits() -> bool:
        needed = variant.library.get_cufunc().attrs
        is_as_resident = not is_cooperative or needed.regs <= allowed.regs
        return is_as_resident and needed.maxthreads >= threads

    if not fits():
        limit = allowed.regs if is_cooperative else most_registers(threads)
        variant.library = with_register_limit(variant.library, limit)
    if not fits():  # since `launch_bounds` overrule a limit
        variant.give_up("its own takes too many registers")
