"""Dtypes as they are stored: NumPy's type strings, or the fields of a record."""

import re
from typing import Annotated, Any, NamedTuple, NewType

import ml_dtypes
import numpy as np

from numba_addrspace.runtime.format.schema import Conversion

# Any dtype that a kernel takes. A stored `np.dtype` is one of the algorithms': a number or a time.
AnyDtype = NewType("AnyDtype", np.dtype)
Extent = Annotated[int, range(1 << 63)]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)  # stored by its name, since its type string is "<V2"
SCALAR_KINDS = "biufcmM"
_TYPESTR = re.compile(r"[<|][a-zA-Z]\d{1,9}(\[\w+\])?|bfloat16")


class _Record(NamedTuple):
    names: tuple[str, ...]
    formats: tuple[AnyDtype, ...]
    shapes: tuple[tuple[Extent, ...], ...]
    offsets: tuple[Extent, ...]
    itemsize: int
    aligned: bool


def is_storable(dtype: np.dtype) -> bool:
    """Tell whether this dtype can be built again from its spelling, and a kernel could take it."""
    if dtype.names is None:
        is_numpys = dtype.kind in f"{SCALAR_KINDS}SU" and dtype.isbuiltin != 2
        return dtype == BFLOAT16 or (is_numpys and dtype.isnative and dtype.char not in "gG")
    has_titles = len(dtype.fields or ()) != len(dtype.names)
    return not has_titles and all(is_storable(dtype[name].base) for name in dtype.names)


def _spell(dtype: np.dtype) -> str | _Record:
    if not is_storable(dtype):
        raise TypeError(f"the dtype {dtype} cannot be stored")
    if dtype.names is None or dtype.fields is None:
        return dtype.name if dtype == BFLOAT16 else dtype.str
    fields, offsets = zip(*(dtype.fields[name] for name in dtype.names), strict=True)
    layout = tuple(field.shape for field in fields), offsets, dtype.itemsize, dtype.isalignedstruct
    return _Record(dtype.names, tuple(field.base for field in fields), *layout)


def _read(spelled: str | _Record) -> np.dtype:
    given: Any = spelled
    if isinstance(spelled, _Record):
        given = spelled._asdict()
        given["formats"] = list(zip(spelled.formats, given.pop("shapes"), strict=True))
    elif not _TYPESTR.fullmatch(spelled):  # NumPy would parse much else
        raise ValueError(f"{spelled[:40]!r} is no dtype")
    try:
        dtype = np.dtype(given)
    except (TypeError, OverflowError) as error:
        raise ValueError(error) from None
    if not is_storable(dtype) or not dtype.itemsize:
        raise ValueError(f"no kernel takes the dtype {dtype}")
    return dtype


def _scalar(dtype: np.dtype) -> np.dtype:
    if dtype.kind not in SCALAR_KINDS and dtype != BFLOAT16:
        raise ValueError(f"no algorithm takes the dtype {dtype}")
    return dtype


class _Number(NamedTuple):
    dtype: np.dtype
    bits: str  # its bytes in memory, in hexadecimal


def _spell_number(number: Any) -> _Number:
    if not isinstance(number, int | float | complex | np.generic):
        raise TypeError("cannot store this plan: it captures a device array. Pass that as an input")
    return _Number((held := np.asarray(number)).dtype, held.tobytes().hex())


def _read_number(stored: _Number) -> np.generic:
    (number,) = np.frombuffer(bytes.fromhex(stored.bits), stored.dtype)
    return number


CONVERSIONS = {
    np.generic: Conversion(_Number, _spell_number, _read_number),
    AnyDtype: Conversion(_Record | str, _spell, _read),
    np.dtype: Conversion(AnyDtype, _scalar, _scalar),
}
