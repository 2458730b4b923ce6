"""A kernel of a dispatcher's, as the launcher takes it. numba-cuda still loads it."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

from numba_addrspace.compiler import target
from numba_addrspace.compiler.constants.constexpr import constants_of
from numba_addrspace.compiler.dispatch.exceptions import Raise, Raised, raises_of
from numba_addrspace.compiler.dispatch.variants import KernelVariant
from numba_addrspace.compiler.kernels import architecture_of, function_of
from numba_addrspace.inspection.writes import written_parameters
from numba_addrspace.runtime.abi.binaries import Kernel, threads_of
from numba_addrspace.runtime.abi.parameters import Parameter, parameters_of
from numba_addrspace.types.tensor.map_types import has_map

_TWIN = "_addrspace_jit_kernel"


class _Entry(NamedTuple):
    """What a launch reads of a `Binary`."""

    symbol: str
    dynamic_bytes: int
    moved_bytes: int
    cooperative: bool
    raises: tuple[Raise, ...] | None
    cluster: int
    exact_threads: int | None
    dependent: bool = False


class JitKernel(Kernel):
    """Unless it `is_bindable`, only numba-cuda can pass its arguments."""

    binary: Any

    def __init__(self, compiled: Any) -> None:
        needs = compiled.needs
        self.listing = self.compiled = compiled  # the emulator translates it
        self.is_tolerant, sizes = needs.mode.tolerant, (needs.dynamic_bytes, needs.moved_bytes)
        self.binary = _Entry(
            compiled.entry_name,
            *sizes,
            compiled.cooperative,
            raises_of(compiled),
            needs.mode.cluster,
            needs.exact_threads,
        )
        self.is_for_one_configuration = compiled.launch_config_sensitive
        self.names = tuple(inspect.signature(function_of(compiled)).parameters)
        self.constants = constants_of(self.names, needs.parameters)
        try:
            parameters = parameters_of(function_of(compiled), needs.parameters)
        except TypeError:
            parameters = None
        self.is_bindable = parameters is not None and not compiled.extensions
        self.has_maps = any(map(has_map, needs.parameters))
        self._lay_out(threads_of(compiled), with_inputs_marked(compiled, parameters or ()))
        self._of_variants: dict[Any, JitKernel] = {}  # by library
        self.fitted: set[KernelVariant] = set()  # those that are known to fit where this does

    def of_variant(self, variant: KernelVariant) -> "JitKernel":
        """Return one that takes the same arguments, and has that code."""
        if (library := variant.library) is None:
            return self
        if library not in self._of_variants:
            twin = copy.copy(self)
            twin.listing = twin.compiled = self.compiled.of_variant(variant)
            twin.functions, twin.premises = {}, variant.premises
            self._of_variants.setdefault(library, twin)
        return self._of_variants[library]

    @staticmethod
    def of(compiled: Any) -> "JitKernel | None":
        """Return the one for a kernel that numba-cuda has compiled, unless that is plain."""
        if not (hasattr(compiled, "needs") and compiled.needs.mode.typed):
            return None
        return vars(compiled).get(_TWIN) or vars(compiled).setdefault(_TWIN, JitKernel(compiled))

    def loaded_by_numba(self) -> tuple[Any, Any, bytes]:
        """Return the driver's library and kernel on the current GPU, and their cubin."""
        function, code = self.compiled.library.get_cufunc(), self.compiled.library.get_cubin()
        return code.handle, function.handle, bytes(code.code)

    def exception(self, code: int) -> Raised:
        return self.compiled.call_helper.get_exception(code)


def with_inputs_marked(compiled: Any, parameters: Sequence[Parameter]) -> tuple[Parameter, ...]:
    """An array that the code never writes may be immutable, and its library need not be told."""
    with target.targeting(architecture_of(compiled)):
        written = written_parameters(compiled.library.get_asm_str(), compiled.entry_name)
    marked, position = [], 0
    for parameter in parameters:
        is_input = parameter.is_passed_by_address and position + parameter.data_field not in written
        marked.append(parameter._replace(readonly=True) if is_input else parameter)
        position += len(parameter.fields)
    return tuple(marked)
