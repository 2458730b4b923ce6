"""A blob: a header, a manifest, sections and a checksum. docs/formats.md has the layout."""

import hashlib
import itertools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from numba_addrspace.runtime.format import schema
from numba_addrspace.types import FormatError

MAGIC, VERSION = b"\x89NAS\r\n\x1a\n", 4  # a transfer as text would spoil the magic
MOST_BYTES, MOST_MANIFEST_BYTES = 1 << 28, 1 << 20

HEADER = struct.Struct("<8sIIQ")  # the magic, the version, and the sizes of manifest and blob
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class _Manifest(NamedTuple):
    sections: tuple[schema.Size, ...]
    contents: Any


_schema = schema.Schema({})


def pack(contents: Any, sections: Sequence[bytes], version: int = 1) -> bytes:
    """Return a blob of `contents`, which is JSON and refers to the sections by their index.

    It has the oldest version that can say this, from `version` on.
    """
    sizes = tuple(map(len, sections))
    manifest = schema.dump(_Manifest(sizes, contents)._asdict())
    size = HEADER.size + len(manifest) + sum(sizes) + _CHECKSUM_BYTES
    _check_sizes(size, len(manifest))
    header = HEADER.pack(MAGIC, max(version, schema.version_for(manifest)), len(manifest), size)
    body = b"".join([header, manifest, *sections])
    return body + hashlib.sha256(body).digest()


def unpack(blob: memoryview) -> tuple[Any, list[bytes]]:
    """Undo `pack`. Nothing is parsed or copied until the sizes and the checksum are right."""
    start, end = HEADER.size + _check_header(blob), len(blob) - _CHECKSUM_BYTES
    if hashlib.sha256(blob[:end]).digest() != blob[end:]:
        raise FormatError("the blob is damaged: its checksum does not match")
    data = schema.parse(bytes(blob[HEADER.size : start]), "the manifest")
    sizes, contents = _schema.read(data, _Manifest, "manifest")
    edges = list(itertools.accumulate(sizes, initial=start))
    if edges[-1] != end:
        raise FormatError(f"the manifest lists {sum(sizes)} bytes of sections, not {end - start}")
    return contents, [bytes(blob[a:b]) for a, b in itertools.pairwise(edges)]


def version_of(blob: memoryview) -> int:
    """Return that of a blob that `unpack` has taken."""
    return HEADER.unpack_from(blob)[1]


def _check_header(blob: memoryview) -> int:
    """Return the size of the manifest."""
    if not MAGIC.startswith(begins := bytes(blob[: len(MAGIC)])):
        raise FormatError(f"this is no blob of nas.serialize: it has the wrong magic, {begins!r}")
    if len(blob) < HEADER.size:
        raise FormatError(f"the blob is truncated: its {len(blob)} bytes are less than a header")
    _, version, manifest_size, size = HEADER.unpack_from(blob)
    if not 1 <= version <= VERSION:
        which = "newer: upgrade numba_addrspace" if version > VERSION else "unknown"
        raise FormatError(
            f"this release reads up to version {VERSION}, and the blob's {version} is {which}"
        )
    _check_sizes(size, manifest_size)
    if len(blob) != size:
        fault = "is truncated" if len(blob) < size else "has bytes after its end"
        raise FormatError(f"the blob {fault}: it has {len(blob)}, and its header says {size}")
    if HEADER.size + manifest_size + _CHECKSUM_BYTES > size:
        raise FormatError(f"the blob is damaged: it has no room for a manifest of {manifest_size}")
    return manifest_size


def _check_sizes(blob: int, manifest: int) -> None:
    for what, size, most in ("blob", blob, MOST_BYTES), ("manifest", manifest, MOST_MANIFEST_BYTES):
        if size > most:
            raise FormatError(f"a {what} of {size} bytes is past the limit of {most}")
