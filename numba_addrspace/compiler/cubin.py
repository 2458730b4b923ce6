"""The little that we read, and the one thing that we mend, in a cubin's ELF."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_HEADER = struct.Struct("<40xQ10xHHH")  # where the section headers are, and which holds the names
_SECTION = struct.Struct("<I20xQQ")  # name, offset and size
_FRAME_ENTRY = struct.Struct("<4xQq")  # 64-bit DWARF: the length of the rest, and the CIE pointer
_IS_CIE = -1
_SYMBOL = struct.Struct("<IxBHQQ")
_IS_SHARED, _UNDEFINED = 0x40, 0
_REGISTER_COUNT = struct.Struct("<4sI")  # how its entry in `.nv.info` begins, and the symbol


class Section(NamedTuple):
    offset: int
    size: int


class Symbol(NamedTuple):
    name: int  # where it is in the string table
    other: int  # `st_other`, where CUDA keeps the space
    section: int
    offset: int
    size: int


def sections(cubin: bytes) -> dict[str, Section]:
    """Return the sections of `cubin` by name."""
    start, stride, count, names_index = _HEADER.unpack_from(cubin)
    headers = [_SECTION.unpack_from(cubin, start + index * stride) for index in range(count)]
    names = headers[names_index][1]
    return {
        cubin[names + name : cubin.index(0, names + name)].decode(): Section(offset, size)
        for name, offset, size in headers
    }


def contents(cubin: bytes, name: str) -> bytes:
    """Return the bytes of a section, or none if it is missing."""
    start, size = sections(cubin).get(name, (0, 0))
    return cubin[start : start + size]


def symbols(cubin: bytes) -> Iterator[Symbol]:
    """Yield the entries of the symbol table."""
    return map(Symbol._make, _SYMBOL.iter_unpack(contents(cubin, ".symtab")))


def variables(cubin: bytes, prefix: str) -> dict[bytes, bytes]:
    """Return the first contents of each global variable whose symbol begins so."""
    names, data = contents(cubin, ".strtab"), contents(cubin, ".nv.global.init")
    return {
        names[name : names.index(0, name)]: data[offset : offset + size]
        for name, *_, offset, size in symbols(cubin)
        if names.startswith(prefix.encode(), name)
    }


def device_variables(cubin: bytes) -> Iterator[str]:
    """Yield the name of each variable in global memory, and of each `__constant__` one."""
    names = contents(cubin, ".strtab")
    kinds = ".nv.global", ".nv.global.init", ".nv.constant3"
    numbers = {number for number, name in enumerate(sections(cubin)) if name in kinds}
    for symbol in symbols(cubin):
        if symbol.size and symbol.section in numbers:
            yield names[symbol.name : names.index(0, symbol.name)].decode()


def registers(cubin: bytes, kernel: str) -> int:
    """Return how many each thread of a kernel takes."""
    names, info = contents(cubin, ".strtab"), contents(cubin, ".nv.info")
    wanted = f"{kernel}\0".encode()
    number = next(n for n, each in enumerate(symbols(cubin)) if names.startswith(wanted, each.name))
    _, _, rest = info.partition(_REGISTER_COUNT.pack(b"\x04\x2f\x08\x00", number))
    return struct.unpack_from("<I", rest)[0]


def has_dynamic_shared(cubin: bytes) -> bool:
    """Tell whether a cubin that is yet to be linked declares an `extern __shared__` array."""
    return any(each.other & _IS_SHARED and each.section == _UNDEFINED for each in symbols(cubin))


def mend_call_frames(cubin: bytes) -> bytes:
    """Point each entry of `.debug_frame` at the common entry (CIE) that precedes it.

    CUDA 13.0 misplaces that pointer for the routines that it adds for 64-bit `//` and `%`. cuda-gdb
    then loses the frame of every device function, and shows junk for all that is on its stack.
    Delete this when the oldest toolkit that we support gets it right.
    """
    start, size = sections(cubin).get(".debug_frame", Section(0, 0))
    mended, common_entries, at = bytearray(cubin), [], 0
    while at < size:
        length, pointer = _FRAME_ENTRY.unpack_from(cubin, start + at)
        if pointer == _IS_CIE:
            common_entries.append(at)
        elif common_entries and pointer not in common_entries:
            struct.pack_into("<q", mended, start + at + 12, common_entries[-1])
        at += 12 + length
    return bytes(mended)
