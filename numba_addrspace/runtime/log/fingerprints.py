"""A digest of a plan or a kernel that is the same in every process.

That of its blob would not do, since a symbol says how many functions Numba had compiled before.
"""

import hashlib
from typing import Any
from weakref import WeakKeyDictionary

from numba_addrspace.compiler.cubin import sections
from numba_addrspace.runtime.abi.binaries import Binary, Kernel
from numba_addrspace.runtime.format import schema, stored_dtypes
from numba_addrspace.runtime.format.schema import Conversion, Schema
from numba_addrspace.runtime.stored import Stored

_CODE_AND_DATA = ".text.", ".nv.constant", ".nv.global.init"
_SHARED = ".nv.shared."  # these have a size, and no bytes in the file

_known: WeakKeyDictionary[Stored, bytes] = WeakKeyDictionary()


def fingerprint(stored: Stored) -> bytes:
    """Return a digest of its fields, instructions, constants and sizes of shared memory."""
    if stored not in _known:
        variants = [(cc, _schema.write(v, type(v))) for cc, v in sorted(stored._variants.items())]
        _known[stored] = hashlib.sha256(schema.dump([stored._kind, variants])).digest()
    return _known[stored]


def _without_symbols(kernel: Kernel) -> Any:
    has_listing = kernel.packed_listing is not None
    binary = kernel.binary.redacted()  # as a replay has it, and the same in any folder
    return _schema.write(binary, Binary) | {"symbol": None, "listing": has_listing}


def _contents(cubin: bytes) -> list[str]:
    return sorted(
        str(size) if name.startswith(_SHARED) else hashlib.sha256(cubin[at : at + size]).hexdigest()
        for name, (at, size) in sections(cubin).items()
        if name.startswith((*_CODE_AND_DATA, _SHARED))
    )


_schema = Schema(
    stored_dtypes.CONVERSIONS
    | {
        Kernel: Conversion(Any, _without_symbols),
        bytes: Conversion(Any, _contents),
    }
)
