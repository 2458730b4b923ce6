"""Which of a kernel's variants a launch runs, and compiling one if none fits."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from numba_addrspace import optimiser
from numba_addrspace._numba import compiler_lock
from numba_addrspace._numba.library import has_callbacks, has_linked_files, with_register_limit
from numba_addrspace.compiler import target
from numba_addrspace.compiler.cubin import writable_variables
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.compiler.dispatch.variants import KernelVariant
from numba_addrspace.compiler.kernels import architecture_of, save_variants
from numba_addrspace.optimiser import Premises
from numba_addrspace.runtime.abi.jit_kernels import JitKernel
from numba_addrspace.runtime.abi.observations import Observation
from numba_addrspace.runtime.backend.driver_calls import sparing_captures
from numba_addrspace.runtime.launch.launch_facts import MOST_VARIANTS, LaunchFacts
from numba_addrspace.types.hardware import MOST_THREADS

# Variables that hold nothing from one launch to the next: ours, Numba's, libdevice's, and strings.
_STATELESS = re.compile(rb"_addrspace_|_ZN08NumbaEnv|__cudart_|\$str|__unnamed_|__conststring__")


class Choice(NamedTuple):
    """The code for a launch. It is the first whose premises hold."""

    kernel: JitKernel
    premises: Premises
    passed_over: Sequence[Premises]
    last_run: bytearray
    number: int  # what that is set to


def choose(general: JitKernel, launch: Observation) -> Choice | None:
    """Return the variant for a launch, or else the general code. None if there is no other."""
    needs = general.compiled.needs
    variants = needs.variants
    if not (needs.mode.specialize and variants.lowered):
        return None
    while True:
        compiled = variants.compiled
        misfits = []
        for variant in compiled:
            if not any(launch.breaches(variant.premises)):
                kernel = _kernel_of(general, variant)
                return Choice(
                    kernel, variant.premises, misfits, variants.last_run, len(misfits) + 1
                )
            misfits.append(variant.premises)
        if len(compiled) == MOST_VARIANTS:
            return Choice(general, Premises(), misfits, variants.last_run, 0)
        with compiler_lock:
            if variants.compiled is compiled:  # or another thread has just added one
                variants.compiled += (_compile(general, launch),)
                save_variants(general.compiled)


def _compile(general: JitKernel, launch: Observation) -> KernelVariant:
    compiled, needs = general.compiled, general.compiled.needs
    earlier, lowered = needs.variants.compiled, needs.variants.lowered
    with target.targeting(architecture_of(compiled)):
        if earlier:
            facts = earlier[-1].facts.unified(launch, len(earlier) + 1)
        elif obstacle := lowered.obstacle or _state_of(compiled.library):
            facts = LaunchFacts.of(launch, optimiser.Usage(), f"no facts: {obstacle}")
        else:
            facts = LaunchFacts.of(launch, optimiser.usage_of(lowered.inlined))
        library = (
            lowered.specialised(compiled.library, facts.premises) if any(facts.premises) else None
        )
        if library and not is_emulating():
            library.get_cubin()  # for the disk cache
    signature = ", ".join(map(str, compiled.argument_types))
    return KernelVariant(f"variant {len(earlier) + 1} of {needs.name}({signature})", facts, library)


def _state_of(library: Any) -> str:
    """Each variant is loaded as a module of its own, so it would have its own variables too."""
    if has_callbacks(library):
        return "the code that it links has Python callbacks"
    if has_linked_files(library) or " global " in "".join(_own_variables(library)):
        for name in writable_variables(bytes(library.get_cubin().code)):
            if not _STATELESS.match(name):
                return f"its variable {name.decode()} must be the same for every launch"
    return ""


def _own_variables(library: Any) -> list[str]:
    pattern = r'^@"?([^" ]*)"? = (?![^\n]*addrspace\([35]\))([\w ()]*)'
    found = re.findall(pattern, library.get_llvm_str(), re.MULTILINE)
    is_state = (not _STATELESS.match(name.encode()) and name != "llvm.used" for name, _ in found)
    return [f" {words} " for (_, words), counts in zip(found, is_state, strict=True) if counts]


def _kernel_of(general: JitKernel, variant: KernelVariant) -> JitKernel:
    if variant.library is None:
        return general
    if not is_emulating() and variant not in general.fitted:
        with compiler_lock, sparing_captures():
            _fit(general, variant)
    return general.of_variant(variant)


def _fit(general: JitKernel, variant: KernelVariant) -> None:
    """A launch that fits the general code must fit a variant, which may want more registers."""
    if variant in general.fitted:
        return
    allowed, most = general.compiled.library.get_cufunc().attrs, 1
    for axis in "xyz":
        most *= variant.premises.ranges.get(f"ntid.{axis}", (1, MOST_THREADS))[1]

    def fits(library: Any) -> bool:
        needed = library.get_cufunc().attrs
        is_as_resident = not general.binary.cooperative or needed.regs <= allowed.regs
        return is_as_resident and needed.maxthreads >= min(most, allowed.maxthreads)

    if not fits(variant.library):
        limited = with_register_limit(variant.library, allowed.regs)
        variant.library = limited if fits(limited) else None  # `launch_bounds` overrule a limit
    general.of_variant(variant).compiled.bind()
    general.fitted.add(variant)
