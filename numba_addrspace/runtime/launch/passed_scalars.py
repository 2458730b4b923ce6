"""The words of a scalar that a kernel is passed, and how a binder reads them from its object."""

import ctypes
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from numba_addrspace.runtime.abi.parameters import Parameter
from numba_addrspace.runtime.format.stored_dtypes import BFLOAT16, SCALAR_KINDS, AnyDtype
from numba_addrspace.runtime.stub.bytecode import Object, UnboundError, Word
from numba_addrspace.runtime.stub.interpreter import Opcode
from numba_addrspace.runtime.stub.symbolic_int import SymbolicInt

# Where a scalar is held among a call's arguments. See `Call.passes`.
ScalarPlace = tuple[Hashable, ...]

_VALUE = object.__basicsize__  # where it is in a float, a complex or a scalar of NumPy's
_UNIT = _VALUE + 8  # of a datetime64 or a timedelta64


class ScalarBits(Word):
    """A register with one field of a scalar. It can only be passed on, to a field of that type."""

    def __init__(self, word: Word, field: str, value: Any) -> None:
        super().__init__(word.code, word.register)
        self.dtype, self.value = np.dtype(field), value


def words_of_scalar(value: Any, dtype: np.dtype) -> Sequence[Any]:
    """Return the `Parameter.fields` of a scalar of this dtype."""
    if type(value) is int:
        return [value]
    return Parameter("", AnyDtype(dtype)).words_of(np.array(value, dtype)[()])


def has_bits(value: Any) -> bool:
    """Tell whether this is a scalar that holds its value as a kernel would."""
    if not isinstance(value, np.generic):
        return type(value) in (float, complex)
    dtype = value.dtype
    return dtype == BFLOAT16 or (dtype.kind in SCALAR_KINDS and dtype.char not in "gG")


def is_same_scalar(a: Any, b: Any) -> bool:
    """`==` would take 1.0 for 1, and -0.0 for 0.0, and no NaN for itself."""
    if type(a) is not type(b):
        return False
    x, y = np.asarray(a), np.asarray(b)
    return (x.dtype, x.tobytes()) == (y.dtype, y.tobytes())


def read_scalar(register: Object, value: Any) -> Sequence[Word]:
    """Have a binder read the words of any scalar of the class and the dtype of `value`."""
    register.require_type(type(value))
    if type(value) is int:
        return [_read_int(register, value)]
    if type(value) is bool:
        return [ScalarBits(register.integer(), "?", value)]
    dtype = np.asarray(value).dtype
    fields, words = Parameter("", AnyDtype(dtype)).fields, words_of_scalar(value, dtype)
    bits = [word for word, _ in _bits_of(register, value)]
    if dtype == np.complex64:  # both of whose fields are in one word
        halves = bits[0], register.code.emit(Opcode.FLOOR_DIVIDE, bits[0], 1 << 32)
        bits = [half & 0xFFFF_FFFF for half in halves]
    return [ScalarBits(*each) for each in zip(bits, fields, words, strict=True)]


def require_bits(register: Object, value: Any) -> None:
    """Give up unless it is the same scalar as `value`, which `has_bits`."""
    register.require_type(type(value))
    for word, seen in _bits_of(register, value):
        word.require(seen)


def _bits_of(register: Object, value: Any) -> list[tuple[Word, int]]:
    """Return each 8 bytes of a scalar, with what they are in `value`. A struct is padded to 8."""
    held = np.asarray(value)
    contents = held.tobytes()
    if not has_bits(value) or ctypes.string_at(id(value) + _VALUE, len(contents)) != contents:
        raise UnboundError
    if held.dtype.kind in "mM":
        register.require_at(_UNIT, ctypes.c_uint64.from_address(id(value) + _UNIT).value)
    mask = 256 ** min(len(contents), 8) - 1
    return [
        (register.load(_VALUE + at) & mask, int.from_bytes(contents[at : at + 8], "little"))
        for at in range(0, len(contents), 8)
    ]


def _read_int(register: Object, value: int) -> Word:
    """Guard the range that decides its type: negative, or below 2**31, 2**63 or 2**64."""
    code = register.code
    if value >= 2**63:
        word = code.native("PyLong_AsUnsignedLongLong", register)
        code.native("PyErr_Occurred").require(0)
        (word < 2**63).require(0)
        return ScalarBits(word, "Q", value)
    overflow = code.memory([0])
    word = code.native("PyLong_AsLongLongAndOverflow", register, overflow)
    overflow.require_at(0, 0)
    (word < 2**63).require(value >= 0)
    (word < 2**31).require(0 <= value < 2**31)
    return SymbolicInt(word, value)
