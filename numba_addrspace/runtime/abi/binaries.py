"""A compiled kernel, wherever it came from, and how it is stored."""

import dataclasses
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from cuda.bindings import nvjitlink

from numba_addrspace._numba.library import has_callbacks
from numba_addrspace.compiler import target
from numba_addrspace.compiler.constants.constexpr import constants_of, typed_constant
from numba_addrspace.compiler.cubin import sections
from numba_addrspace.compiler.dispatch.exceptions import Raise, Raised, look_up, raises_of
from numba_addrspace.compiler.dispatch.launches import wrong_block, wrong_grid
from numba_addrspace.compiler.kernels import architecture_of, function_of, max_threads_of
from numba_addrspace.emulator.listing import Listing
from numba_addrspace.emulator.translate import translate
from numba_addrspace.optimiser import Premises
from numba_addrspace.runtime.abi.observations import Observation, StoredPremises
from numba_addrspace.runtime.abi.parameters import (
    Parameter,
    ParameterLayout,
    check_parameter,
    parameters_of,
)
from numba_addrspace.runtime.abi.views import Shape
from numba_addrspace.runtime.format import schema
from numba_addrspace.runtime.format.packed_listings import pack_listing, unpack_listing
from numba_addrspace.runtime.format.redaction import redacted_cubin, redacted_raises
from numba_addrspace.types import EmulationError
from numba_addrspace.types.hardware import (
    MOST_CLUSTER_BLOCKS,
    MOST_SHARED_BYTES,
    MOST_THREADS,
    PARAMETER_BYTES,
)

SharedBytes = Annotated[int, range(MOST_SHARED_BYTES + 1)]

_ELF, _FOR_CUDA = b"\x7fELF", (190).to_bytes(2, "little")  # its `e_machine`, at byte 18


@dataclasses.dataclass(frozen=True)
class Binary:
    """Machine code, with all that a launch must know of it."""

    symbol: str
    cubin: bytes
    parameters: tuple[Parameter, ...]
    threads: Annotated[int, range(1, MOST_THREADS + 1)]  # at most; an algorithm's has just so many
    toolkit: tuple[int, schema.Size]  # the version of CUDA that linked it
    dynamic_bytes: SharedBytes = 0  # of shared memory, for its arrays from `nas.shared.dynamic`
    moved_bytes: SharedBytes = 0  # of static arrays, which ptxas may force to become dynamic
    cooperative: bool = False
    carveout: Annotated[int, range(-1, 101)] | None = None
    raises: tuple[Raise, ...] | None = None  # of a debug build
    premises: StoredPremises | None = None  # of a variant, which only a log holds
    constants: tuple[tuple[str, str], ...] = ()  # the name and the text of each constexpr
    dependent: bool = False  # whether it waits by itself for the kernel before it
    cluster: Annotated[int, range(1, MOST_CLUSTER_BLOCKS + 1)] = 1  # the blocks in each, along x
    exact_threads: int | None = None  # if it could hang with any other block

    def __post_init__(self) -> None:
        if (self.cubin[:4], self.cubin[18:20]) != (_ELF, _FOR_CUDA):
            raise ValueError("its cubin is no ELF file for a GPU")
        if not self.symbol.isprintable() or f"\0{self.symbol}\0".encode() not in self.cubin:
            raise ValueError(f"its cubin has no symbol {self.symbol[:80]!r}")
        for parameter in self.parameters:
            check_parameter(parameter)
        if self.premises:
            self.premises.check(self.parameters)
        if (size := ParameterLayout(self.parameters).most_bytes) > PARAMETER_BYTES:
            raise ValueError(
                f"its parameters take {size} bytes, and the limit is {PARAMETER_BYTES}"
            )

    @functools.cached_property
    def shared_bytes(self) -> int:
        """All the shared memory of a block, unless its launch asks for more."""
        _, static = sections(self.cubin).get(f".nv.shared.{self.symbol}", (0, 0))
        return static + self.moved_bytes + self.dynamic_bytes

    def redacted(self) -> "Binary":
        """Return it without the folders of its source."""
        cubin = redacted_cubin(self.cubin, is_debug_build=self.raises is not None)
        return dataclasses.replace(self, cubin=cubin, raises=redacted_raises(self.raises))

    @staticmethod
    def of(kernel: Any) -> "Binary":
        """Describe a kernel that numba-cuda has compiled."""
        with target.targeting(architecture_of(kernel)):
            cubin = bytes(kernel.library.get_cubin().code)
        needs = getattr(kernel, "needs", None)
        declared = needs.parameters if needs else kernel.argument_types
        names = tuple(inspect.signature(function_of(kernel)).parameters)
        return Binary(
            symbol=kernel.entry_name,
            cubin=cubin,
            parameters=parameters_of(function_of(kernel), declared),
            threads=threads_of(kernel),
            toolkit=nvjitlink.version(),
            dynamic_bytes=needs.dynamic_bytes if needs else 0,
            moved_bytes=needs.moved_bytes if needs else 0,
            cooperative=kernel.cooperative,
            carveout=kernel.shared_memory_carveout,
            raises=raises_of(kernel),
            premises=StoredPremises.of(kernel.premises) if needs and kernel.premises else None,
            constants=tuple(constants_of(names, declared).items()),
            cluster=needs.mode.cluster if needs else 1,
            exact_threads=needs.exact_threads if needs else None,
        )


class Kernel:
    """What a call launches. A GPU runs its `binary`, and the emulator its `listing`."""

    # Why it works only in this process, if so. It may then touch memory that it is not passed.
    not_portable: str | None = None
    is_tolerant = False  # as one that `install` has typed is
    is_for_one_configuration = False  # it was compiled for a grid, a block and shared bytes
    premises: Premises | None = None  # without which its code is wrong

    def __init__(self, binary: Binary, packed_listing: bytes | None) -> None:
        self.premises = binary.premises.restored() if binary.premises else None
        self.binary, self.packed_listing = binary, packed_listing
        self.constants = dict(binary.constants)
        self._lay_out(binary.threads, binary.parameters)

    def _lay_out(self, threads: int, parameters: tuple[Parameter, ...]) -> None:
        self.threads, self.parameters = threads, parameters
        self.layout = ParameterLayout(parameters)
        self.functions: dict[int, Any] = {}  # by the GPU that has loaded it

    def as_taken(self, parameter: Parameter, given: Any) -> Parameter:
        """Under `install`, an integer of the other sign passes as its bits, as in C and stock."""
        return parameter.with_sign_of(given) if self.is_tolerant else parameter

    def check_constants(self, kernel: str, given: Mapping[str, Any]) -> None:
        """Refuse other constants than those compiled in. The text of one will do for it."""
        for name, text in self.constants.items():
            is_text = isinstance(value := given.get(name), str) and value == text
            if not is_text and (found := typed_constant(name, value).text) != text:
                raise TypeError(f"{kernel} is compiled for {name}={text}, and is given {found}")

    def misfit(self, shape: Shape) -> str | None:
        """Return why the code cannot run with that grid and block, though another kernel could."""
        problem = wrong_grid(shape[:3], self.binary.cluster)
        return problem or wrong_block(shape[3:], self.binary.exact_threads)

    def breach(self, words: Sequence[Any], shape: Shape) -> str | None:
        """Return what a launch has that the code was not compiled for, if anything."""
        if not self.premises:
            return None
        found = Observation(self.parameters, words, shape).breaches(self.premises)
        return next((had for _, had in found), None)

    def exception(self, code: int) -> Raised:
        """Return what a debug build means by that number."""
        return look_up(self.binary.raises, code)

    @functools.cached_property
    def listing(self) -> Listing:
        """The code for the emulator."""
        if self.packed_listing is None:
            raise EmulationError(
                "this was stored with no code for the emulator: with `emulator=False`, or because "
                "the emulator cannot run it"
            )
        return unpack_listing(self.packed_listing)


def threads_of(kernel: Any) -> int:
    """Return the largest block of a kernel that numba-cuda has compiled."""
    return min(max_threads_of(kernel) or MOST_THREADS, MOST_THREADS)


def listing_of(kernel: Any) -> bytes | None:
    """Return the stored listing of a kernel that numba-cuda has compiled, if it can have one."""
    try:
        with target.targeting(architecture_of(kernel)):
            return pack_listing(translate(kernel))
    except EmulationError:
        return None


def why_not_portable(kernel: Any) -> str | None:
    """Return why a kernel that numba-cuda has compiled works only in this process, if so."""
    library = kernel.library
    if library.referenced_objects:
        return "it captures a device array, whose address is compiled in. Pass that as an argument"
    if has_callbacks(library):
        return "the code that it links has Python callbacks"
    if kernel.extensions:
        return "it has `extensions`, which are Python"
    return None
