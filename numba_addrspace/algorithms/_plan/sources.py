"""Where an input's elements come from: arrays, counters, scalars, and functions of those.

A `Source` is what a kernel is compiled for. It is a tree, and what a call passes are its leaves.
"""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import MOST_COLUMNS, Dtype
from numba_addrspace.algorithms._plan.operators import Closure, liftings, name_of
from numba_addrspace.algorithms._plan.ufuncs import Operator, ufunc_of
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.arrays import adapter_of, is_array
from numba_addrspace.runtime.cache.freezing import freeze
from numba_addrspace.runtime.cache.lifting import Captured, operator_type
from numba_addrspace.runtime.format.schema import Unstored
from numba_addrspace.types.promotion import WEAK_NEGATIVE

# A cell is a 0-D array that stands for a scalar, and a table an array that an operator captures.
ARRAY, CELL, COUNTER, SCALAR, TABLE, COLUMNS, MAPPED = KINDS = (
    *("array", "cell", "counter", "scalar", "table", "columns", "mapped"),
)
Bound = Annotated[int, range(-1 << 63, 1 << 64)]


class Counting(NamedTuple):
    """What `counting` returns."""

    n: int
    dtype: np.dtype


class Mapped(NamedTuple):
    """What `mapped` returns."""

    op: Operator
    inputs: tuple[Any, ...]


def counting(n: int, dtype: Any = np.int64) -> Counting:
    """Return a lazy `np.arange(n, dtype=dtype)`, which takes no memory."""
    n, dtype = operator.index(n), dtypes.checked(dtype)
    if dtypes.for_arithmetic(dtype).kind not in "iuf":
        raise TypeError(f"counting takes an integer or a float for its dtype, not {dtype}")
    if not 0 <= n <= _most_counted(dtype):
        raise ValueError(f"`n` must be from 0 to {_most_counted(dtype)} for {dtype}, not {n}")
    return Counting(n, dtype)


def mapped(op: Operator, *inputs: Any) -> Mapped:
    """Return a lazy `transform(op, *inputs)`, whose elements are computed as they are read."""
    if not callable(op):
        raise TypeError(f"an operator must be a function, not {op!r}")
    if not 0 < len(inputs) <= MOST_COLUMNS:
        raise TypeError(f"mapped takes from 1 to {MOST_COLUMNS} inputs, and is given {len(inputs)}")
    return Mapped(op, inputs)


def _most_counted(dtype: np.dtype) -> int:
    return min(np.iinfo(dtype).max + 1 if dtype.kind in "iu" else 1 << 62, 1 << 62)


class Source(NamedTuple):
    """An input, as a plan knows it."""

    kind: Annotated[str, KINDS]
    dtype: np.dtype | tuple[Dtype, ...] | None  # of an element. A table has none
    parts: tuple[Source, ...] = ()  # the inputs of a function, and then what it captures
    label: str = ""  # the digest of a function, or the type of a table
    bounds: tuple[Bound, Bound] | None = None  # of one of Python's integers, or of a counter's n
    map: Unstored = None  # the function, or the table's type

    @property
    def element(self) -> Any:
        """The `Dtype` of an element."""
        return self.dtype

    def walk(self) -> Iterator[Source]:
        """Yield the leaves."""
        if self.kind in (COLUMNS, MAPPED):
            for part in self.parts:
                yield from part.walk()
        else:
            yield self

    @property
    def arrays(self) -> tuple[np.dtype, ...]:
        """The dtype of each array that has an element for each index."""
        return tuple(leaf.element for leaf in self.walk() if leaf.kind == ARRAY)

    def spelled(self) -> str:
        """Return how to make an argument for it."""
        if self.kind in (COLUMNS, MAPPED):
            listed = ", ".join(part.spelled() for part in self.parts)
            return f"({listed})" if self.kind == COLUMNS else f"mapped(op, {listed})"
        return f"{self.kind} of {self.dtype or self.label}"


INDICES = Source(COUNTER, dtypes.INT64)  # along each line, for which nothing is passed


def array_of(dtype: Dtype) -> Source:
    """Return the source that is an array, or a tuple of them."""
    if isinstance(dtype, tuple):
        return zipped(*map(array_of, dtype))
    return Source(ARRAY, dtype)


def zipped(*parts: Source) -> Source:
    """Return the source whose elements are tuples."""
    return Source(COLUMNS, tuple(part.element for part in parts), parts)


def arrays_in(name: str, given: Any) -> Iterator[tuple[str, Any]]:
    """Yield all in an argument that should be an array, by what errors call it."""
    if type(given) is Mapped or (isinstance(given, tuple) and type(given) is not Counting):
        for n, part in enumerate(given.inputs if type(given) is Mapped else given):
            if not dtypes.is_number(part):
                yield from arrays_in(f"{name}[{n}]", part)
    elif type(given) is not Counting:
        yield name, given


def size_of(name: str, given: Any) -> int:
    """Return how many elements an argument has."""
    if type(given) is Counting:
        return given.n
    if not isinstance(given, tuple):
        return adapter_of(name, given).layout(name, given)[0].size
    parts = enumerate(given.inputs if type(given) is Mapped else given)
    sizes = [size_of(f"{name}[{n}]", part) for n, part in parts if not dtypes.is_number(part)]
    return next((size for size in sizes if size != 1), 1)


def source_of(name: str, given: Any, views: Mapping[str, View] | None = None) -> Source:
    """Describe an argument, given the views of its arrays. With none, a dtype stands for one."""
    if isinstance(given, Source):
        return given
    if views is None:
        examples = {n: x for n, x in arrays_in(name, given) if _is_example(x)}
        views = {n: adapter_of(n, x).layout(n, x)[0] for n, x in examples.items()}
    has_extent = any(
        n not in views or views[n].shape for n, x in arrays_in(name, given)
    ) or _has_counter(given)
    source = _described(name, given, views, has_extent)
    if not any(leaf.kind in (ARRAY, COUNTER) for leaf in source.walk()):
        raise TypeError(f"`{name}` has only scalars: give it an array, or `counting(n)`")
    if len(source.arrays) > MOST_COLUMNS:
        raise TypeError(f"`{name}` has {len(source.arrays)} arrays, and may have {MOST_COLUMNS}")
    return source


def _is_example(given: Any) -> bool:
    return not isinstance(given, type | types.Type) and is_array(given)


def _has_counter(given: Any) -> bool:
    return type(given) is Counting or (isinstance(given, tuple) and any(map(_has_counter, given)))


def _described(name: str, given: Any, views: Mapping[str, View], has_extent: bool) -> Source:
    if type(given) is Counting:
        return Source(COUNTER, given.dtype, bounds=(0, _most_counted(given.dtype)))
    if dtypes.is_number(given) and "[" in name:
        return Source(SCALAR, dtypes.of_number(given))
    if not isinstance(given, tuple):
        view = views.get(name)
        dtype = dtypes.checked(view.dtype if view else given, f"the dtype of `{name}`")
        return Source(CELL if view and has_extent and not view.shape else ARRAY, dtype)

    inputs = given.inputs if type(given) is Mapped else given
    parts = [_described(f"{name}[{n}]", x, views, has_extent) for n, x in enumerate(inputs)]
    if type(given) is Mapped:
        closure, parts = applied(given.op, inputs, parts)
        parts += map(captured_source, closure.captured, closure.map.passed)
        label = _digest(ufunc_of(given.op) or closure.map.function)
        return Source(MAPPED, closure.map.result, tuple(parts), label, map=closure.map)
    if not 0 < len(parts) <= MOST_COLUMNS:
        raise TypeError(f"`{name}` must have from 1 to {MOST_COLUMNS} columns, not {len(parts)}")
    if name != "inputs" and any(isinstance(part.dtype, tuple) for part in parts):
        raise TypeError(f"`{name}` has a tuple in a tuple: give all the columns in one")
    return zipped(*parts)


def applied(
    op: Operator, inputs: Sequence[Any], parts: Sequence[Source], wanted: Dtype | None = None
) -> tuple[Closure, list[Source]]:
    """Return what `op` means for these inputs, and their sources with any bounds that it needs.

    Python's numbers are weak. An integer must fit what a ufunc converts it to, and beside an
    unsigned integer, the arithmetic of a Python function depends on its sign and its size.
    """
    is_ufunc = ufunc_of(op) is not None
    elements = dtypes.columns(tuple(part.element for part in parts))
    is_exact = is_ufunc or any(dtype.kind == "u" for dtype in elements)
    operands = [
        (given if is_exact or type(given) is not int else WEAK_NEGATIVE)
        if type(given) in dtypes.WEAK
        else part.element
        for given, part in zip(inputs, parts, strict=True)
    ]
    closure, bounded = Closure.of(op, *operands, wanted=wanted), list(parts)
    for n, (given, operand) in enumerate(zip(inputs, closure.map.operands, strict=True)):
        if is_exact and type(given) is int and isinstance(operand, types.Integer):
            bounds = (operand.minval, operand.maxval) if is_ufunc else operand.bounds
            bounded[n] = parts[n]._replace(bounds=bounds)
    return closure, bounded


def captured_source(captured: Captured, passed: types.Type) -> Source:
    """Return the leaf for a value that an operator captures."""
    if isinstance(passed, types.Array):
        return Source(TABLE, None, label=passed.name, map=passed)
    value = captured.value
    bounds = operator_type(value).bounds if type(value) is int else None
    return Source(SCALAR, dtypes.of_number(value), bounds=bounds)


def _digest(function: Any) -> str:
    return hashlib.sha256(freeze(function).key.encode()).hexdigest()[:32]


def leaves_of(
    source: Source, name: str, given: Any, place: Hashable = None
) -> Iterator[tuple[Source, Captured]]:
    """Yield each leaf with what an argument has for it, or refuse an argument of another form."""
    if source.kind == COUNTER and type(given) is Counting and given.dtype == source.dtype:
        yield source, Captured(name, given.n, (id(given), 0))
    elif source.kind == MAPPED and type(given) is Mapped:
        held = [*_items(name, given.inputs), *_captured_by(source, name, given.op)]
        yield from _paired(source, name, held)
    elif type(given) in (Counting, Mapped) or isinstance(given, tuple) != bool(source.parts):
        raise _other_form(source, name)
    elif source.parts:  # for a function too, which is how a log has it
        yield from _paired(source, name, _items(name, given))
    else:
        if source.kind == TABLE and (found := operator_type(given).name) != source.label:
            raise TypeError(f"`{name}` is now {found}, and the plan was made for {source.label}")
        yield source, Captured(name, given, place)


def _items(name: str, held: tuple[Any, ...]) -> list[Captured]:
    return [Captured(f"{name}[{n}]", item, (id(held), n)) for n, item in enumerate(held)]


def _paired(source: Source, name: str, held: list[Captured]) -> Iterator[tuple[Source, Captured]]:
    if len(held) != len(source.parts):
        raise _other_form(source, name)
    for part, each in zip(source.parts, held, strict=True):
        yield from leaves_of(part, *each)


def _captured_by(source: Source, name: str, op: Operator) -> Sequence[Captured]:
    for template, captured in liftings(op):
        if _digest(ufunc_of(op) or template) == source.label:
            return captured
    problem = f"`{name}` maps {name_of(op)}, and the plan was made for another function"
    raise TypeError(f"{problem}, or for captured values of another type, sign or size")


def _other_form(source: Source, name: str) -> TypeError:
    return TypeError(f"`{name}` must have the form that the plan was made for: {source.spelled()}")


def as_logged(source: Source, name: str, given: Any, scalars: dict[str, Any]) -> Any:
    """Return an argument as tuples of its leaves, and add those that are numbers to `scalars`."""
    leaves = leaves_of(source, name, given)

    def rebuilt(part: Source, path: str) -> Any:
        if part.parts:
            return tuple(rebuilt(each, f"{path}[{n}]") for n, each in enumerate(part.parts))
        if dtypes.is_number(value := next(leaves)[1].value):
            scalars[path] = np.asarray(value)[()]
        return value

    return rebuilt(source, name)
