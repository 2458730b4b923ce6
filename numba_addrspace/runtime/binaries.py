"""A compiled kernel, wherever it came from, and how it is stored."""

import dataclasses
import functools
import lzma
import struct
from typing import Annotated, Any

from cuda.bindings import nvjitlink

from numba_addrspace import _numba
from numba_addrspace.compiler import target
from numba_addrspace.compiler.exceptions import Raise, raises_of
from numba_addrspace.compiler.kernels import architecture_of, function_of, max_threads_of
from numba_addrspace.emulator.listing import Listing
from numba_addrspace.emulator.translate import translate
from numba_addrspace.inspection.cubin import sections
from numba_addrspace.runtime import container, schema
from numba_addrspace.runtime.launching import CONFIGURATION, MOST_WORDS
from numba_addrspace.runtime.parameters import Parameter, check_parameter, parameters_of
from numba_addrspace.types import EmulationError, FormatError
from numba_addrspace.types.legality import MOST_SHARED_BYTES, MOST_THREADS

SharedBytes = Annotated[int, range(MOST_SHARED_BYTES + 1)]

_ELF, _FOR_CUDA = b"\x7fELF", (190).to_bytes(2, "little")  # its `e_machine`, at byte 18
_listings = schema.Schema({})


@dataclasses.dataclass(frozen=True)
class Binary:
    """Machine code, with all that a launch must know of it."""

    symbol: str
    cubin: bytes
    parameters: tuple[Parameter, ...]
    threads: Annotated[int, range(1, MOST_THREADS + 1)]  # at most; an algorithm's has just so many
    toolkit: tuple[int, schema.Size]  # the version of CUDA that linked it
    dynamic_bytes: SharedBytes = 0  # of shared memory, for its arrays from `nas.shared.dynamic`
    moved_bytes: SharedBytes = 0  # of static arrays, which before sm_90 may have to become dynamic
    cooperative: bool = False
    carveout: Annotated[int, range(-1, 101)] | None = None
    raises: tuple[Raise, ...] | None = None  # of a debug build

    def __post_init__(self) -> None:
        if (self.cubin[:4], self.cubin[18:20]) != (_ELF, _FOR_CUDA):
            raise ValueError("its cubin is no ELF file for a GPU")
        if not self.symbol.isprintable() or f"\0{self.symbol}\0".encode() not in self.cubin:
            raise ValueError(f"its cubin has no symbol {self.symbol[:80]!r}")
        for parameter in self.parameters:
            check_parameter(parameter)
        if (size := struct.calcsize("".join(p.format for p in self.parameters))) > 8 * MOST_WORDS:
            raise ValueError(f"its parameters take {size} bytes, and the limit is {8 * MOST_WORDS}")

    @functools.cached_property
    def shared_bytes(self) -> int:
        """All the shared memory of a block, unless its launch asks for more."""
        _, static = sections(self.cubin).get(f".nv.shared.{self.symbol}", (0, 0))
        return static + self.moved_bytes + self.dynamic_bytes

    @staticmethod
    def of(kernel: Any) -> "Binary":
        """Describe a kernel that numba-cuda has compiled."""
        with target.targeting(architecture_of(kernel)):
            cubin = bytes(kernel.library.get_cubin().code)
        needs = getattr(kernel, "needs", None)
        return Binary(
            symbol=kernel.entry_name,
            cubin=cubin,
            parameters=parameters_of(function_of(kernel), kernel.argument_types),
            threads=min(max_threads_of(kernel) or MOST_THREADS, MOST_THREADS),
            toolkit=nvjitlink.version(),
            dynamic_bytes=needs.dynamic_bytes if needs else 0,
            moved_bytes=needs.moved_bytes if needs else 0,
            cooperative=kernel.cooperative,
            carveout=kernel.shared_memory_carveout,
            raises=raises_of(kernel),
        )


class Kernel:
    """What a call launches. A GPU runs its `binary`, and the emulator its `listing`."""

    # Why it works only in this process, if so. It may then touch memory that it is not passed.
    tie: str | None = None

    def __init__(self, binary: Binary, packed_listing: bytes | None) -> None:
        self.binary, self.packed_listing = binary, packed_listing
        self._lay_out(binary.threads, binary.parameters)

    def _lay_out(self, threads: int, parameters: tuple[Parameter, ...]) -> None:
        self.threads, self.parameters = threads, parameters
        self.frame = struct.Struct(CONFIGURATION + "".join(p.format for p in parameters))

    @functools.cached_property
    def listing(self) -> Listing:
        """The code for the emulator."""
        if self.packed_listing is None:
            raise EmulationError(
                "this was stored with no code for the emulator: with `emulator=False`, or because "
                "the emulator cannot run it"
            )
        return unpack_listing(self.packed_listing)


def pack_listing(listing: Listing) -> bytes:
    """Return a listing as it is stored."""
    return lzma.compress(schema.dump(_listings.write(listing, Listing)), preset=2)


def unpack_listing(packed: bytes) -> Listing:
    """Undo `pack_listing`."""
    unpacker = lzma.LZMADecompressor(memlimit=container.MOST_BYTES)
    try:
        text = unpacker.decompress(packed, container.MOST_BYTES)
    except lzma.LZMAError as error:
        raise FormatError(f"the code for the emulator is damaged: {error}") from None
    return _listings.read(schema.parse(text, "the code for the emulator"), Listing, "listing")


def listing_of(kernel: Any) -> bytes | None:
    """Return the stored listing of a kernel that numba-cuda has compiled, if it can have one."""
    try:
        with target.targeting(architecture_of(kernel)):
            return pack_listing(translate(kernel))
    except EmulationError:
        return None


def tie_of(kernel: Any) -> str | None:
    """Return what ties a kernel that numba-cuda has compiled to this process, if anything does."""
    library = kernel.library
    if library.referenced_objects:
        return "it captures a device array, whose address is compiled in. Pass that as an argument"
    # The one that comes with float16 arithmetic only warns if nvJitLink is missing.
    setup = [f for f in library._setup_functions if f is not _numba.float16_warning]
    if setup or library._teardown_functions:
        return "the code that it links has Python callbacks"
    if kernel.extensions:
        return "it has `extensions`, which are Python"
    return None
