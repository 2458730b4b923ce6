"""`serialize` and `deserialize`."""

from collections.abc import Sequence
from typing import Any

from numba_addrspace._numba import CUDADispatcher
from numba_addrspace._numba.dispatcher import compiled_kernels
from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.compiler.kernels import architecture_of, rebuilt
from numba_addrspace.inspection.compiled import Compiled
from numba_addrspace.runtime import stored
from numba_addrspace.runtime.backend import gpu
from numba_addrspace.runtime.loaded import LoadedKernel
from numba_addrspace.runtime.stored import Stored, listed


def serialize(
    plan_or_kernel: Any,
    *,
    cc: target.Architectures = None,
    emulator: bool = True,
    source: bool = False,
) -> bytes:
    """Return a plan, a compiled `jit` kernel or a `Compiled` as bytes that need no compiler.

    `cc` is a compute capability or a list of them. A kernel is compiled for those, and a plan must
    have been made for them. `emulator=False` leaves out the code that `emulate` runs.
    `source=True` stores the lines of Python that its errors quote, and their files' folders.
    """
    if not isinstance(source, bool):
        raise TypeError(f"`source` must be True or False, not {source!r}")
    if not isinstance(plan_or_kernel, Stored):
        kernels = _kernels_of(plan_or_kernel)
        wanted = [architecture_of(kernels[0])] if cc is None else target.choose_all(cc)
        # If any is compiled again, all are, since a global may have changed in the meantime.
        is_built = all(architecture_of(kernel) == each for kernel in kernels for each in wanted)
        built = {each: kernels if is_built else _rebuilt_for(each, kernels) for each in wanted}
        variants = {each: LoadedKernel.of(built[each], emulator) for each in wanted}
        return stored.dump(variants, has_source=source)
    if cc is None and emulator:
        return stored.blob_of(plan_or_kernel, source)
    made = plan_or_kernel._variants
    wanted = list(made) if cc is None else target.choose_all(cc)
    if not made.keys() >= set(wanted):
        problem = f"this was made for compute capability {listed(made)} alone"
        raise ValueError(f"{problem}: make it with cc={wanted}")
    return stored.dump({each: made[each] for each in wanted}, emulator, source)


def deserialize(blob: bytes | bytearray | memoryview) -> Any:
    """Return the plan or the kernel that `serialize` stored, or raise `FormatError`.

    A blob is executable code: load only one that you would trust as a program.
    """
    try:
        contents = memoryview(blob).cast("B")
    except TypeError:
        raise TypeError(f"a blob is contiguous bytes, not a {type(blob).__name__}") from None
    loaded = stored.load(contents)
    if not is_emulating() and target.has_gpu():
        for kernel in stored.kernels_in(loaded._variant_for(device := gpu.current())):
            device.prepare(kernel)
    return loaded


def _kernels_of(given: Any) -> list[Any]:
    if isinstance(given, Compiled):
        return [given._kernel]
    if not isinstance(given, CUDADispatcher):
        raise TypeError(f"serialize() takes a plan, a jit kernel or a Compiled, not {given!r}")
    name, kernels = given.py_func.__name__, list(compiled_kernels(given).values())
    if given.targetoptions.get("device"):
        raise TypeError(f"{name} is a device function: serialize a kernel that calls it")
    if not kernels:
        raise ValueError(
            f"{name} is not compiled yet: give it a signature, launch it, or serialize "
            f"nas.compile({name}, sig)"
        )
    if any(kernel.launch_config_sensitive for kernel in kernels):
        raise TypeError(f"cannot store {name}: it is compiled anew for each size of launch")
    return kernels


def _rebuilt_for(cc: target.ComputeCapability, kernels: Sequence[Any]) -> list[Any]:
    with target.targeting(cc):
        return list(map(rebuilt, kernels))
