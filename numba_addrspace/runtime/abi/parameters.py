"""A kernel's parameters, with tuples taken apart: what launches, blobs and logs all go by."""

import enum
import functools
import inspect
import itertools
import reprlib
import struct
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import NoLoweringError, as_dtype, bfloat16
from numba_addrspace.compiler.constants.constexpr import constexpr
from numba_addrspace.runtime.abi.tensor_maps import TensorMap, check_mappable
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.format.stored_dtypes import (
    BFLOAT16,
    SCALAR_KINDS,
    AnyDtype,
    Extent,
    is_storable,
)
from numba_addrspace.types import erase
from numba_addrspace.types.array import Facts
from numba_addrspace.types.partial import Partial
from numba_addrspace.types.tensor.map_types import MAP_ALIGNMENT, MAP_BYTES, TensorMapType, map_type
from numba_addrspace.types.weak import Weak, as_double


class Parameter(NamedTuple):
    """An array, or with no `ndim`, a scalar or a record. One from a tuple is named as `pair[0]`."""

    name: str
    dtype: AnyDtype
    ndim: Annotated[int, range(65)] | None = None
    layout: Annotated[str, ("A", "C", "F")] = "A"
    readonly: bool = False
    shape: tuple[Extent | None, ...] | None = None
    alignment: int | None = None
    aligned_rows: bool = False
    weak: bool = False  # a scalar that is followed by its value in single precision
    box: tuple[int, ...] | None = None  # of an array that is passed as a tensor map
    swizzle: bool = False

    @property
    def map_type(self) -> TensorMapType:
        """The type of one that has a `box`."""
        return _map_type(self.dtype, self.box, self.swizzle)

    @property
    def is_passed_by_address(self) -> bool:
        """Whether it is an array or a record."""
        return self.ndim is not None or self.dtype.names is not None

    @property
    def fields(self) -> Sequence[str]:
        """How `struct` packs each of the parameters that it is in the PTX."""
        if self.box:
            return "Q" + "i" * len(self.box)  # see `words_of_map`
        if self.ndim is not None:
            return "QQqqQ" + "qq" * self.ndim  # see `words_of_array`
        if self.dtype.kind == "c":
            return self.dtype.char.lower() * 2 + "ff" * self.weak
        if self.dtype == BFLOAT16:
            return "H"
        own = {"m": "q", "M": "q", "V": "Q"}.get(self.dtype.kind, self.dtype.char)
        return own + "f" * self.weak

    @property
    def data_field(self) -> int:
        """Which of those is the address, if it has one."""
        return 0 if self.ndim is None or self.box else 4

    def with_sign_of(self, value: Any) -> "Parameter":
        """Return it with the other sign, if that is all that a dtype or an integer differs in."""
        if self.dtype.kind not in "iu":
            return self
        other = np.dtype(f"{'i' if self.dtype.kind == 'u' else 'u'}{self.dtype.itemsize}")
        if isinstance(value, int | np.integer):
            differs = _holds(other, value) and not _holds(self.dtype, value)
        else:
            differs = isinstance(value, np.dtype) and value == other
        return self._replace(dtype=AnyDtype(other)) if differs else self

    def check(self, kernel: str, view: View, is_writable: bool) -> None:
        """Refuse an array that the kernel was not compiled for."""
        if view.dtype != self.dtype and not _is_same(view.dtype, self.dtype):
            raise TypeError(f"`{self.name}` must have the dtype {self.dtype}, and has {view.dtype}")
        if len(view.shape) != (ndim := self.ndim or 0):
            raise TypeError(f"`{self.name}` must be {ndim}-D, and has the shape {view.shape}")
        if self.layout != "A" and not view.is_packed(self.layout):
            problem = f"`{self.name}` must be contiguous in {self.layout} order"
            raise TypeError(f"{problem}, and has the shape {view.shape} and strides {view.strides}")
        if not (is_writable or self.readonly):
            problem = f"`{self.name}` is read-only, and {kernel} may write it"
            raise ValueError(f"{problem}: if it never does, wrap the array in `cuda.In`")
        if self.box:
            check_mappable(self.name, view)
        for breach in self._breaches(view):
            promise = f"its signature promises that `{self.name}` {breach}"
            raise ValueError(f"cannot launch {kernel}: {promise}")

    def check_map(self, given: TensorMap | None) -> None:
        """Refuse an argument unless it is in just the map that the kernel was compiled for."""
        found = (given.box, given.swizzle) if given else (None, False)
        if found != (self.box, self.swizzle):
            wanted, had = _as_map(self.box, self.swizzle), _as_map(*found)
            raise TypeError(f"`{self.name}` must be {wanted}, and is {had}")

    def _breaches(self, view: View) -> Iterator[str]:
        shape, strides, alignment = view.shape, view.strides, self.alignment
        if any(wanted not in (None, n) for wanted, n in zip(self.shape or (), shape, strict=False)):
            yield f"has the shape {self.shape}, and it has {shape}"
        if not (view.size and alignment):  # the pointer of an empty array may be anything
            return
        if excess := view.pointer % alignment:
            yield f"is aligned to {alignment} bytes, and it starts {excess} past a multiple"
        *outer, last = [s if n > 1 else None for n, s in zip(shape, strides, strict=True)] or [None]
        has_gaps = last not in (None, view.dtype.itemsize)
        if self.aligned_rows and (has_gaps or any((s or 0) % alignment for s in outer)):
            yield f"has packed rows aligned to {alignment} bytes, and its strides are {strides}"

    def convert(self, value: Any) -> Any:
        """Return a scalar argument as NumPy's scalar of this dtype. Only floats may round."""
        value = value.value if isinstance(value, enum.Enum) else value
        value = value[()] if isinstance(value, np.ndarray) and not value.ndim else value
        own = _kind(self.dtype)
        kinds = {"b": "biu", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}.get(own)
        kind = "i" if type(value) is int else np.isscalar(value) and _kind(np.asarray(value).dtype)
        if not kind or kind not in (kinds or own):
            problem = f"`{self.name}` must be a scalar of {self.dtype}"
            raise TypeError(f"{problem}, and is of type {type(value).__name__}")
        try:
            held = np.array(value).astype(self.dtype)[()]
            if own in "fc" or _is_exact(held, value):
                return held
        except OverflowError:
            pass
        raise ValueError(f"`{self.name}` is {reprlib.repr(value)}, which {self.dtype} cannot hold")

    def words_of(self, scalar: Any) -> Sequence[Any]:
        """Return the `fields` of what `convert` has given."""
        if scalar.dtype.kind in "mM" or scalar.dtype == BFLOAT16:
            return [np.asarray(scalar).view(self.fields[0])[()]]
        words = [scalar.real, scalar.imag] if scalar.dtype.kind == "c" else [scalar]
        with np.errstate(over="ignore"):
            return [*words, *map(np.float32, words)] if self.weak else words


_map_type = functools.lru_cache(maxsize=256)(map_type)


def _as_map(box: tuple[int, ...] | None, swizzle: bool) -> str:
    return "no tensor map" if box is None else f"nas.TensorMap(array, {box}, swizzle={swizzle})"


def _kind(dtype: np.dtype) -> str:
    return "f" if dtype == BFLOAT16 else dtype.kind


def _holds(dtype: np.dtype, integer: Any) -> bool:
    return np.iinfo(dtype).min <= integer <= np.iinfo(dtype).max


def _is_same(a: np.dtype, b: np.dtype) -> bool:
    """Numba lists a record's fields by their offsets, where NumPy keeps their order."""
    if a.fields is None or b.fields is None:
        return a == b
    return (a.itemsize, a.fields.keys()) == (b.itemsize, b.fields.keys()) and all(
        a.fields[name][1] == b.fields[name][1]
        and a[name].shape == b[name].shape
        and _is_same(a[name].base, b[name].base)
        for name in a.fields
    )


def _is_exact(held: Any, value: Any) -> bool:
    if held.dtype.kind in "mM":
        return held == value or np.isnat(value)
    return int(held) == int(value)


def words_of_array(view: View) -> Sequence[Any]:
    """Return the fields of Numba's struct, which begins with two null pointers."""
    return 0, 0, view.size, view.dtype.itemsize, view.pointer, *view.shape, *view.strides


def words_of_map(view: View) -> Sequence[Any]:
    """Return those of a tensor map. The first is the view itself, for the device to encode."""
    return view, *view.shape


class ParameterLayout(struct.Struct):
    """Parameters as the driver is handed them. Each field starts at a multiple of 8 bytes.

    The `maps` are by their positions. Their bytes lie elsewhere, and their fields here go unused.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        fields = [f"{field}0q" for parameter in parameters for field in parameter.fields]
        super().__init__("".join(fields))
        self.offsets = [0, *itertools.accumulate(map(struct.calcsize, fields))][:-1]
        self.maps = {start: each for start, each in positions_of(parameters) if each.box}
        self.most_bytes = self.size + len(self.maps) * (MAP_BYTES + MAP_ALIGNMENT)

    def packed(self, words: Sequence[Any]) -> bytes:
        """Return the fields of a launch."""
        if self.maps:
            words = [0 if at in self.maps else word for at, word in enumerate(words)]
        return self.pack(*words)


def positions_of(parameters: Sequence[Parameter]) -> Iterator[tuple[int, Parameter]]:
    """Yield each with the position of its first field."""
    starts = itertools.accumulate((len(each.fields) for each in parameters), initial=0)
    return zip(starts, parameters, strict=False)


def parameters_of(function: Any, argument_types: Sequence[types.Type]) -> tuple[Parameter, ...]:
    """Return the parameters of a kernel, given its Python and its types with their promises."""
    named = zip(inspect.signature(function).parameters, argument_types, strict=True)
    return tuple(part for each in named for part in parts_of(*each))


def parts_of(name: str, declared: types.Type) -> Iterator[Parameter]:
    """Yield those for one argument. A constant has none."""
    if isinstance(declared, constexpr):
        return
    if isinstance(declared, Partial):
        yield from parts_of(name, declared.bound)
        return
    if isinstance(declared, types.BaseTuple):
        for n, item in enumerate(declared):
            yield from parts_of(f"{name}[{n}]", item)
        return
    is_array = isinstance(plain := as_double(erase(declared)), types.Array)
    element = plain.dtype if is_array or isinstance(plain, TensorMapType) else plain
    try:
        dtype = BFLOAT16 if element == bfloat16 else as_dtype(element)
    except (NoLoweringError, TypeError):
        dtype = np.dtype(object)
    if dtype.hasobject or not (is_array or _kind(dtype) in SCALAR_KINDS or dtype.names):
        raise TypeError(f"`{name}` is of type {plain}, which only numba-cuda can pass")
    if is_array:
        promised = Facts.of(declared)[1:]
        yield Parameter(
            name, AnyDtype(dtype), plain.ndim, plain.layout, not plain.mutable, *promised
        )
    elif isinstance(plain, TensorMapType):
        yield Parameter(name, AnyDtype(dtype), plain.ndim, box=plain.box, swizzle=plain.is_swizzled)
    else:
        yield Parameter(name, AnyDtype(dtype), weak=isinstance(declared, Weak))


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the parts of an argument, under the names of the parameters that they are for."""
    if isinstance(value, tuple):
        for n, item in enumerate(value):
            yield from leaves(f"{name}[{n}]", item)
    else:
        yield name, value


def leaves_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `leaves` of all these arguments."""
    return dict(part for each in arguments.items() for part in leaves(*each))


def without(constants: Container[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments, or the `leaves`, that are no part of these constants."""
    return {name: x for name, x in values.items() if name.partition("[")[0] not in constants}


def scalars_of(parameters: Sequence[Parameter], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the `leaves` that are scalars, as a kernel takes them."""
    return {p.name: p.convert(values[p.name]) for p in parameters if not p.is_passed_by_address}


def check_parameter(parameter: Parameter) -> None:
    """Refuse fields that do not go together."""
    name, dtype, ndim, _, _, shape, alignment, _, weak, box, swizzle = parameter
    if not is_storable(dtype) or (ndim is None and _kind(dtype) not in SCALAR_KINDS):
        raise ValueError(f"`{name}` is {'a scalar' if ndim is None else 'an array'} of {dtype}")
    if weak and (ndim is not None or dtype.char not in "dD"):
        raise ValueError(f"`{name}` is weak, and is no scalar of float64 or complex128")
    if shape is not None and len(shape) != ndim:
        raise ValueError(f"{name!r} has the rank {ndim} and the shape {shape}")
    if alignment and alignment & alignment - 1:
        raise ValueError(f"{name!r} has the alignment {alignment}, which is no power of 2")
    if (box is not None or swizzle) and len(box or ()) != (ndim or -1):
        raise ValueError(f"{name!r} has the rank {ndim} and the box {box}")
    try:
        _ = box and parameter.map_type
    except TypeError as error:
        raise ValueError(error) from None
