"""A kernel that has typed code, and what numba-cuda's own launch of one has to see to."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import cuda, types

from numba_addrspace._numba import Kernel, driver, seams
from numba_addrspace._numba.kernel import AdoptedKernel, with_library
from numba_addrspace._numba.library import uses_lto
from numba_addrspace.compiler.dispatch.launches import wrong_block, wrong_grid
from numba_addrspace.compiler.dispatch.variants import KernelVariant, Variants
from numba_addrspace.compiler.mode import Mode
from numba_addrspace.optimiser import Premises
from numba_addrspace.types.hardware import STATIC_SHARED_BYTES

_MOST_DYNAMIC = driver.binding.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


class Needs(NamedTuple):
    """What each launch of a kernel has to see to."""

    name: str
    mode: Mode  # which is stock for a plain kernel that calls our code
    dynamic_bytes: int  # for its arrays from `nas.shared.dynamic`, as far as they are constant
    moved_bytes: int  # for its static arrays that live in dynamic shared memory
    parameters: tuple[types.Type, ...]  # with what their signature promises
    variants: Variants
    exact_threads: int | None = None  # if it could hang with any other block


def _of_last_run(name: str) -> Any:
    """Return an attribute of stock's kernel that describes its code."""
    return property(lambda kernel: getattr(Kernel, name).__get__(kernel.last_run()))


def _larger_need(name: str) -> Any:
    """Return a size of stock's kernel, which is enough for the general code and what last ran."""
    size_of = getattr(Kernel, name).__get__
    return property(lambda kernel: max(size_of(kernel), size_of(kernel.last_run())))


class TypedKernel(AdoptedKernel):
    """A kernel that opts in to as much shared memory as it is launched with, and has variants."""

    needs: Needs
    general: "TypedKernel | None" = None  # these two are set on the kernel of a variant
    premises: Premises | None = None
    _granted: dict[Any, int]  # the dynamic bytes that the driver allows each loaded function

    @staticmethod
    def adopt(kernel: Any, needs: Needs) -> Any:
        """Make `kernel` one of ours. Stock's dispatcher builds no class but its own."""
        kernel.__class__, kernel.needs, kernel._granted = TypedKernel, needs, {}
        needs.variants.latest[0] = 0
        return kernel

    def of_variant(self, variant: KernelVariant) -> "TypedKernel":
        """Return a kernel with that code, for all that reads, stores or emulates one."""
        if variant.library is None:
            return self
        kernel = with_library(self, variant.library)
        kernel.general, kernel.premises, kernel._granted = self, variant.premises, {}
        return kernel

    def last_run(self) -> "TypedKernel":
        """Return the kernel whose code the latest launch ran."""
        variants = self.needs.variants
        number = 0 if self.general else variants.latest[0]
        return self.of_variant(variants.compiled[number - 1]) if number else self

    inspect_asm, regs_per_thread = map(_of_last_run, ("inspect_asm", "regs_per_thread"))
    inspect_sass, inspect_sass_cfg = map(_of_last_run, ("inspect_sass", "inspect_sass_cfg"))
    const_mem_size = _larger_need("const_mem_size")
    local_mem_per_thread = _larger_need("local_mem_per_thread")

    def inspect_lto_ptx(self, cc: Any) -> str:
        """Return the PTX that is assembled, though a variant may have had no need of LTO."""
        kernel = self.last_run()
        is_spared = uses_lto(self.library) and not uses_lto(kernel.library)
        return (Kernel.inspect_asm if is_spared else Kernel.inspect_lto_ptx)(kernel, cc)

    def inspect_llvm(self) -> str:
        """Return the IR as it was lowered, and then that of the variant as libNVVM had it."""
        kernel, lowered = self.last_run(), self.needs.variants.lowered
        if not lowered:
            return Kernel.inspect_llvm(self)
        variant = ["; The variant", Kernel.inspect_llvm(kernel)] if kernel.general else []
        return "\n\n".join([*lowered.texts, *variant])

    def launch(
        self, args: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
    ) -> None:
        needs = self.needs
        problem = wrong_grid(griddim, needs.mode.cluster)
        if problem := problem or wrong_block(blockdim, needs.exact_threads):
            raise ValueError(f"cannot launch {needs.name}: {problem}")
        needs.variants.latest[0] = 0
        if sharedmem or needs.dynamic_bytes or needs.moved_bytes:
            sharedmem = self.reserve(sharedmem)
        Kernel.launch(self, args, griddim, blockdim, stream, sharedmem)

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        return super().max_cooperative_grid_blocks(blockdim, self.reserve(dynsmemsize))

    def reserve(self, asked: int) -> int:
        """Return the bytes of dynamic shared memory to launch with, once the driver allows them."""
        nbytes = dynamic_bytes(asked, self.needs.dynamic_bytes)
        function, total = self.library.get_cufunc(), nbytes + self.needs.moved_bytes
        static = function.attrs.shared
        if total > self._granted.get(function, STATIC_SHARED_BYTES - static):
            device = cuda.current_context().device
            limit = device.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
            check_room(self.needs.name, static + self.needs.moved_bytes, nbytes, limit)
            # All that there is, so that no thread can lower what another has just raised.
            driver.driver.cuKernelSetAttribute(
                _MOST_DYNAMIC, limit - static, function.handle, device.id
            )
            self._granted[function] = limit - static
        return total


def dynamic_bytes(asked: int, needed: int) -> int:
    """Return how much shared memory a launch gets. A negative request is left to be refused."""
    return max(asked, needed) if asked >= 0 else asked


def check_room(kernel: str, static: int, dynamic: int, limit: int) -> None:
    """Refuse a launch that wants more shared memory than a block can have."""
    if static + dynamic > limit:
        raise ValueError(
            f"cannot launch {kernel}: it wants {static + dynamic} bytes of shared memory "
            f"({static} static and {dynamic} dynamic), and the limit for a block on this GPU "
            f"is {limit}"
        )


@seams.choose_block
def _reserve_for_block(stock: Callable[..., int], forall: Any, dispatcher: Any) -> int:
    """The driver finds no block size for more shared memory than it has granted."""
    kernel = next(iter(dispatcher.overloads.values()))
    if isinstance(kernel, TypedKernel) and not forall.thread_per_block:
        forall = copy.copy(forall)
        forall.sharedmem = kernel.reserve(forall.sharedmem)
    return stock(forall, dispatcher)
