"""Stored code without its lines of Python and its folders. Files' names and line numbers stay.

A cubin is changed in place, byte for byte, so that every offset and relocation in it still holds.
"""

import hashlib
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import replace

from numba_addrspace.compiler.cubin import contents, sections, symbols
from numba_addrspace.compiler.dispatch.exceptions import Raise
from numba_addrspace.emulator.listing import Line
from numba_addrspace.runtime.format.packed_listings import pack_listing, unpack_listing

# A module that is passed to a device function is mangled as `<module 'name' from 'path'>`,
# or for a namespace package, with a list of paths.
_MODULE_PATH = r"(?<=_20from_20_27)\w+?(?=_27_3e)|(?<=_20from_20_5b)\w+?(?=_5d_3e)"
_QUOTED_FOLDER = re.compile(r'(?<=^File ").*/(?=.*", line \d)', re.MULTILINE)

# A device assert in an earlier release's blob has its file's whole path.
_ASSERT_TEXT = re.compile(r'^(@"_addrspace_text_\w+" = [^"]*c")(.*)\\00"', re.MULTILINE)
_ASSERT_SYMBOL = re.compile(rb"_addrspace_text_([0-9a-f]{16})")

_LINE_HEADER = struct.Struct("<IH8xB")  # DWARF 2 and 3: the rest's length, version and opcode base
# A unit's header and first entry, as NVVM writes them: producer, language, file, lines and folder.
_COMPILE_UNIT = re.compile(rb".{12}[^\0]*\0.{2}([^\0]*)\0.{4}([^\0]*)\0", re.DOTALL)


def redacted_cubin(cubin: bytes, is_debug_build: bool) -> bytes:
    """Return `cubin` with no folder, except where a debugger looks for a debug build's source."""
    cubin = re.sub(_MODULE_PATH.encode(), lambda path: b"0" * len(path[0]), cubin)
    for path in _assert_paths(cubin):
        cubin = cubin.replace(path, os.path.basename(path).ljust(len(path), b"\0"))
    return cubin if is_debug_build else _without_debug_folders(cubin)


def redacted_listing(packed: bytes) -> bytes:
    """Return a packed listing with no folder and no Python."""
    whole = unpack_listing(packed)
    changes = {
        "lines": tuple(Line(os.path.basename(file), line, "") for file, line, _ in whole.lines),
        "raises": redacted_raises(whole.raises),
        "first_uses": tuple((_redacted_ir(name), line) for name, line in whole.first_uses),
        "modules": tuple(map(_redacted_ir, whole.modules)),
    }
    if all(getattr(whole, name) == value for name, value in changes.items()):
        return packed
    return pack_listing(replace(whole, **changes))  # type: ignore[arg-type]


def redacted_raises(raises: tuple[Raise, ...] | None) -> tuple[Raise, ...] | None:
    """Return a debug build's exceptions with no folder."""
    return raises and tuple(
        Raise(
            code,
            exception,
            tuple(_QUOTED_FOLDER.sub("", argument) for argument in arguments),
            place and (place[0], os.path.basename(place[1]), place[2]),
        )
        for code, exception, arguments, place in raises
    )


def _redacted_ir(text: str) -> str:
    def shortened(constant: re.Match[str]) -> str:
        start, path = constant.groups()
        if not _is_path(path):
            return constant[0]
        name = os.path.basename(path)
        removed = len(re.sub(r"\\..", "-", path.removesuffix(name)))  # in bytes
        return start + name + r"\00" * (removed + 1) + '"'

    return _ASSERT_TEXT.sub(shortened, re.sub(_MODULE_PATH, lambda path: "0" * len(path[0]), text))


def _is_path(text: str) -> bool:
    """Tell a device assert's file from its message."""
    return os.path.isabs(text) or text.endswith(".py")


def _assert_paths(cubin: bytes) -> Iterator[bytes]:
    """A text's symbol has its digest, so no data of the program's own is taken for one."""
    digests, data = set(_ASSERT_SYMBOL.findall(cubin)), contents(cubin, ".nv.global.init")
    for *_, start, size in symbols(cubin):
        text = data[start : start + size]
        is_text = hashlib.sha256(text).hexdigest()[:16].encode() in digests
        if is_text and _is_path(text[:-1].decode(errors="replace")):
            yield text


def _without_debug_folders(cubin: bytes) -> bytes:
    """Each becomes `.///`, so a profiler looks for the files in its working directory."""
    named = {
        *_line_folders(contents(cubin, ".debug_line")),  # which escapes what is not ASCII
        *_unit_folders(contents(cubin, ".debug_info")),
    }
    # `/` and `.` name nothing, and could be any byte of a section.
    if not (folders := sorted((f for f in named if len(f) > 1), key=len, reverse=True)):
        return cubin
    pattern = re.compile(b"(%b)(?=[/\0])" % b"|".join(map(re.escape, folders)))
    redacted = bytearray(cubin)
    for name, (start, size) in sections(cubin).items():
        if "debug" in name and not name.startswith((".text.", ".nv.constant")):
            part = slice(start, start + size)
            redacted[part] = pattern.sub(lambda f: b".".ljust(len(f[0]), b"/"), cubin[part])
    return bytes(redacted)


def _line_folders(table: bytes) -> Iterator[bytes]:
    """Yield the `include_directories` of each unit of a line table."""
    unit = 0
    while unit < len(table):
        length, version, opcode_base = _LINE_HEADER.unpack_from(table, unit)
        if version not in (2, 3):
            raise TypeError(
                f"cannot store this kernel: its line table is in DWARF {version}, from which "
                "folders cannot be removed. Compile it without lineinfo, or pass source=True"
            )
        at = unit + _LINE_HEADER.size + opcode_base - 1
        while folder := table[at : table.index(0, at)]:
            yield folder
            at += len(folder) + 1
        unit += 4 + length


def _unit_folders(units: bytes) -> Iterator[bytes]:
    """Yield those of each compile unit. A debug device function leaves one in any kernel."""
    at = 0
    while unit := _COMPILE_UNIT.match(units, at):
        yield from (os.path.dirname(unit[1]), unit[2])
        at += 4 + int.from_bytes(units[at : at + 4], "little")
