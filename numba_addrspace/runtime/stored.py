"""What can be stored: plans and loaded kernels, each with a variant for each architecture."""

import dataclasses
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

from numba_addrspace._version import __version__
from numba_addrspace.compiler.target import ComputeCapability
from numba_addrspace.runtime.abi.binaries import Binary, Kernel
from numba_addrspace.runtime.backend.devices import EMULATED, Device, can_run
from numba_addrspace.runtime.format import container, stored_dtypes
from numba_addrspace.runtime.format.redaction import redacted_listing
from numba_addrspace.runtime.format.schema import Conversion, Schema, Size
from numba_addrspace.types import AddressSpace, FormatError
from numba_addrspace.types.hardware import limit

T = TypeVar("T", bound="Stored")

_KINDS: dict[str, dict[int, type["Stored"]]] = {}  # the classes of each, by version


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def storable(kind: str | None = None, version: int = 1) -> Callable[[type[T]], type[T]]:
    """Declare a class whose fields never change. Blobs know it as `kind`, unless it is abstract.

    The fields, and what the class hands to its kernels, are then part of the format. To change
    either, give the new field a default, or keep this class and declare another for a later
    `version` of the format. A blob is read by the latest class of its kind that is not newer.
    """

    def declare(cls: type[T]) -> type[T]:
        cls = dataclasses.dataclass(frozen=True, slots=True, eq=False, repr=False)(cls)
        if kind:
            cls._kind, cls._version = kind, version
            _KINDS.setdefault(kind, {})[version] = cls
        return cls

    return declare


@dataclasses.dataclass(frozen=True, slots=True, eq=False, repr=False, weakref_slot=True)
class Stored:
    """One variant, which stands for them all."""

    _kind: ClassVar[str]
    _version: ClassVar[int]
    _variants: dict[ComputeCapability, Any] = dataclasses.field(default_factory=dict, init=False)
    _blobs: dict[bool, bytes] = dataclasses.field(default_factory=dict, init=False)  # `blob_of`'s

    def _variant_for(self, device: Device) -> Self:
        """Return the newest that runs there. The emulator runs any."""
        if variant := self._variants.get(device.cc):
            return variant
        older = sorted((cc for cc in self._variants if can_run(device.cc, cc)), reverse=True)
        if device.ordinal == EMULATED:
            return self._variants[max(older, default=min(self._variants))]
        room, lack = limit(AddressSpace.SHARED, device.cc), ""
        for cc in older:
            if (needed := self._variants[cc]._most_shared_bytes()) <= room:
                return self._variants[cc]
            lack = (
                f", with {room:,} bytes of shared memory for a block where the code for "
                f"{listed([cc])} needs {needed:,}"
            )
        raise FormatError(
            f"there is no code for this GPU: this was made for compute capability "
            f"{listed(self._variants)}, and GPU {device.ordinal} has {listed([device.cc])}{lack}. "
            f"Make it with cc={device.cc}"
        )

    def _check_loaded(self) -> None:
        """Raise `ValueError` unless the fields that a blob gave, each of which is valid, agree."""

    def _most_shared_bytes(self) -> int:
        """Return what a block needs. A class whose launches ask for some must count that in."""
        return max(kernel.binary.shared_bytes for kernel in kernels_in(self))

    def __repr__(self) -> str:
        public = (field.name for field in dataclasses.fields(self) if field.name[0] != "_")
        fields = ", ".join(f"{name}={getattr(self, name)}" for name in public)
        return f"<{self._kind}({fields}) for compute capability {listed(self._variants)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (blob_of(self, has_source=False),)

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self

    __copy__ = __deepcopy__


def united(variants: Mapping[ComputeCapability, T]) -> T:
    """Return the first of some new objects, which from now on stands for them all."""
    first = next(iter(variants.values()))
    first._variants.update(variants)
    return first


def listed(architectures: Sequence[ComputeCapability] | Mapping[ComputeCapability, Any]) -> str:
    """Return compute capabilities as an error gives them."""
    return " and ".join(f"{major}.{minor}" for major, minor in architectures)


def kernels_in(value: Any) -> Iterator[Kernel]:
    """Yield the kernels of one variant."""
    if isinstance(value, Kernel):
        yield value
    elif isinstance(value, Stored):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value) if field.init]
        yield from kernels_in(tuple(fields))
    elif isinstance(value, tuple):
        for item in value:
            yield from kernels_in(item)


class _Variant(NamedTuple):
    cc: tuple[Annotated[int, range(1, 100)], Annotated[int, range(10)]]
    fields: Any


class _Contents(NamedTuple):
    kind: str
    release: str  # that wrote it, for people to read
    variants: tuple[_Variant, ...]


class _StoredKernel(NamedTuple):
    binary: Binary
    listing: bytes | None = None


class Sections(list[bytes]):
    """The sections of one blob, and the schema of a manifest that refers to them."""

    def schema(self, has_listings: bool = True, has_source: bool = True) -> Schema:
        """Return that schema."""

        def code_of(kernel: Kernel) -> _StoredKernel:
            if kernel.not_portable:
                raise TypeError(f"cannot store this kernel: {kernel.not_portable}")
            listing = kernel.packed_listing if has_listings else None
            if has_source:
                return _StoredKernel(kernel.binary, listing)
            return _StoredKernel(kernel.binary.redacted(), listing and redacted_listing(listing))

        return Schema(
            stored_dtypes.CONVERSIONS
            | {
                bytes: Conversion(Size, self._index_of, self._at),
                Kernel: Conversion(_StoredKernel, code_of, lambda code: Kernel(*code)),
            }
        )

    def _index_of(self, section: bytes) -> int:
        if section not in self:
            self.append(section)
        return self.index(section)

    def _at(self, index: int) -> bytes:
        if index >= len(self):
            raise ValueError(f"there is no section {index}")
        return self[index]


def blob_of(stored: Stored, has_source: bool) -> bytes:
    """Return the blob of all the variants. A loaded one with its source is what it came from."""
    if has_source not in stored._blobs:
        stored._blobs[has_source] = dump(stored._variants, has_source=has_source)
    return stored._blobs[has_source]


def dump(
    variants: Mapping[ComputeCapability, Stored], has_listings: bool = True, has_source: bool = True
) -> bytes:
    """Return a blob of these variants. `has_source` keeps their lines of Python and folders."""
    sections, cls = Sections(), type(next(iter(variants.values())))
    schema = sections.schema(has_listings, has_source)
    written = tuple(_Variant(cc, schema.write(variants[cc], cls)) for cc in sorted(variants))
    contents = schema.write(_Contents(cls._kind, __version__, written), _Contents)
    return container.pack(contents, sections, cls._version)


def _class_of(kind: str, version: int) -> type[Stored]:
    classes = _KINDS[kind]
    if version < min(classes):
        problem = f"the kind {kind!r} came with version {min(classes)}"
        raise FormatError(f"the blob is damaged: it has version {version}, and {problem}")
    return classes[max(each for each in classes if each <= version)]


def _check(variant: Stored) -> None:
    try:
        variant._check_loaded()
    except ValueError as error:
        raise FormatError(f"the blob's {variant._kind} is damaged: {error}") from None


def load(blob: bytes | memoryview) -> Stored:
    """Undo `dump`, with no call to the driver. Pickles name this function, so it stays here."""
    data, sections = container.unpack(memoryview(blob))
    schema = Sections(sections).schema()
    try:
        kind, release, written = schema.read(data, _Contents, "contents")
        if kind not in _KINDS:
            raise FormatError(
                f"the blob holds the unknown kind {reprlib.repr(kind)}, from release "
                f"{reprlib.repr(release)}: upgrade numba_addrspace"
            )
        cls = _class_of(kind, container.version_of(memoryview(blob)))
        variants = {cc: schema.read(fields, cls, kind) for cc, fields in written}
        for variant in variants.values():
            _check(variant)
    except RecursionError:
        raise FormatError("the manifest is nested past any limit") from None
    if not variants or len(variants) != len(written):
        raise FormatError("the blob must have code for some architecture, and for none twice")
    stored = united(variants)
    stored._blobs[True] = bytes(blob)
    return stored
