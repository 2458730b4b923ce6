"""Blobs that are damaged or made up. Each is refused with a FormatError, or loads."""

import hashlib
import random
import struct

import numpy as np
import pytest

import numba_addrspace as nas
from numba_addrspace.runtime import stored
from numba_addrspace.runtime.backend import gpu
from numba_addrspace.runtime.format import container
from tests.runtime.stored import BLOBS, FIRST, blob_id
from tests.runtime.test_serialization import first_blob

BLOB = first_blob("kernel")


@pytest.fixture(autouse=True)
def no_driver(monkeypatch):
    monkeypatch.setattr(gpu, "current", lambda: pytest.fail("the driver was reached"))


def with_header(**changes):
    names = "magic", "version", "manifest", "size"
    header = dict(zip(names, container.HEADER.unpack_from(BLOB))) | changes
    return container.HEADER.pack(*header.values()) + BLOB[container.HEADER.size :]


def sealed(manifest):
    size = container.HEADER.size + len(manifest) + 32
    body = container.HEADER.pack(container.MAGIC, 1, len(manifest), size) + manifest
    return body + hashlib.sha256(body).digest()


def with_field(name, path, value, version=FIRST):
    blob = memoryview((version / f"{name}.blob").read_bytes())
    contents, sections = container.unpack(blob)
    *parents, last = [int(step) if step.isdigit() else step for step in path.split(".")]
    at = contents if path.startswith(("kind", "variants")) else contents["variants"][0]["fields"]
    for step in parents:
        at = at[step]
    at[last] = value
    if value is ...:
        del at[last]
    return container.pack(contents, sections, container.version_of(blob))


DAMAGED = {
    "wrong magic": b"\x80\x04" + BLOB,
    "wrong magic, b'\\\\x89NAS\\\\n": BLOB.replace(b"\r\n", b"\n"),
    "truncated: its 0 bytes": b"",
    "truncated: it has 9000": BLOB[:9000],
    "bytes after its end": BLOB + b"\n",
    "the blob's 5 is newer: upgrade": with_header(version=5),
    "the blob's 0 is unknown": with_header(version=0),
    "a blob of 1099511627776 bytes is past the limit": with_header(size=1 << 40),
    "a manifest of 2097152 bytes is past the limit": with_header(manifest=1 << 21),
    "no room for a manifest": with_header(manifest=len(BLOB)),
    "checksum does not match": BLOB[:-99] + bytes([BLOB[-99] ^ 1]) + BLOB[-98:],
    "manifest is not JSON": sealed(b"\xff{"),
    "manifest is not JSON: maximum recursion": sealed(b"[" * 500_000),
    "lists 5 bytes of sections, not 0": sealed(b'{"sections":[5],"contents":0}'),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damage_is_named(message):
    with pytest.raises(nas.FormatError, match=message) as error:
        nas.deserialize(DAMAGED[message])
    assert isinstance(error.value, ValueError)


BINARY = "signatures.0.binary"
FIELDS = [
    ("fill", "kind", "os.system", "unknown kind 'os.system'.*upgrade"),
    ("fill", "variants", [], "code for some architecture"),
    ("fill", "variants.1.cc", [8, 0], "none twice"),
    ("fill", "variants.0.cc", [9, 10], r"cc\[1\] is out of range: 10"),
    ("fill", "dtype", "|O8", "fill.dtype is out of range"),
    ("fill", "dtype", "<U1", "no algorithm takes the dtype <U1"),
    ("fill", "dtype", ">f8", "'>f8' is no dtype"),
    ("fill", "dtype", ..., "fill lacks the field 'dtype'"),
    ("fill", "colour", 1, "unknown field 'colour'"),
    ("fill", "strided.items", 0, "fill.strided.items is out of range: 0"),
    ("fill", "strided.items", True, "items must be of type int"),
    ("reduce", "init", 1 << 64, "reduce.init is out of range"),
    ("reduce", "init", 1 << 63, "`init` is 9223372036854775808, which int64 cannot hold"),
    ("reduce", "per_block", [1], "must have 2 items, and has 1"),
    ("inclusive_scan", "init", "nan", "`init` is nan, which int64 cannot hold"),
    ("select", "parts", 2, "parts is out of range"),
    ("matmul", "kernels", [], "a kernel for each"),
    ("lower_bound", "shape.fan", 1, "fan is out of range"),
    ("histogram_even", "shared_bytes", 1 << 20, "shared_bytes is out of range"),
    ("kernel", "signatures", [], "some signature"),
    ("kernel", f"{BINARY}.threads", 1025, "threads is out of range: 1025"),
    ("kernel", f"{BINARY}.cubin", 99, "there is no section 99"),
    ("kernel", f"{BINARY}.cubin", 1, "no ELF file"),
    ("kernel", f"{BINARY}.symbol", "main", "no symbol 'main'"),
    ("kernel", f"{BINARY}.parameters.0.layout", "Z", "layout is out of range"),
    ("kernel", f"{BINARY}.parameters.0.alignment", 24, "no power of 2"),
    ("kernel", f"{BINARY}.parameters.0.shape", [4], "the rank 2 and the shape"),
    ("kernel", f"{BINARY}.parameters", [{"name": "x", "dtype": "<f8"}] * 513, "limit is 4096"),
]


@pytest.mark.parametrize(("name", "path", "value", "message"), FIELDS, ids=[f[3] for f in FIELDS])
def test_a_field_out_of_range_is_named(name, path, value, message):
    with pytest.raises(nas.FormatError, match=message):
        nas.deserialize(with_field(name, path, value))


def test_damaged_code_for_the_emulator_is_named():
    with nas.emulate(), pytest.raises(nas.FormatError, match="code for the emulator is damaged"):
        nas.deserialize(with_field("fill", "variants.1.fields.strided.kernel.listing", 0))(
            np.zeros(3), 1.5
        )


def test_any_change_to_the_bytes_is_refused():
    chance = random.Random(0)
    manifest_end = container.HEADER.size + struct.unpack_from("<I", BLOB, 12)[0]
    for at in [*range(manifest_end), *chance.sample(range(len(BLOB)), 1000)]:
        flipped = bytes([BLOB[at] ^ chance.randrange(1, 256)])
        for middle in flipped + BLOB[at + 1 :], b"", BLOB[at + 1 :], flipped + BLOB[at:]:
            with pytest.raises(nas.FormatError):
                nas.deserialize(BLOB[:at] + middle)


RECORD = {"names": ["a"], "formats": ["<i4"], "shapes": [[2]], "offsets": [0], "aligned": True}
STRANGE = [
    *(None, True, -1, 0, 1, 7, 1 << 31, 1 << 70, 1.5, [], [[]], [0, 0], {}, {"": 0}),
    *("", "nan", "\0", "\ud800", "<f4", "<f3", "<M8[x]", "|V0", "<U999999999", "|S1"),
    *(RECORD | {"itemsize": size} for size in (1, 8, 9)),
    RECORD | {"itemsize": 8, "shapes": [[1 << 62, 4]]},
    RECORD | {"itemsize": 8, "names": []},
]


def slots_in(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots_in(data[key])


@pytest.mark.parametrize("path", BLOBS, ids=blob_id)
def test_a_made_up_manifest_loads_or_is_refused(path):
    chance, refused, blob = random.Random(path.stem), 0, memoryview(path.read_bytes())
    contents, sections = container.unpack(blob)
    slots = list(slots_in(contents))
    for _ in range(150):
        (at, key), (other, other_key) = chance.sample(slots, 2)
        borrowed = other[other_key] if not isinstance(other[other_key], dict | list) else None
        at[key], before = chance.choice([*STRANGE, borrowed, borrowed]), at[key]
        try:
            stored.load(container.pack(contents, sections, container.version_of(blob)))
        except nas.FormatError:
            refused += 1
        at[key] = before
    assert refused > 75
