"""Types that hold arrays: tuples, optionals and iterators.

Stock numba-cuda sees one type where we see several, so it never had to unify or convert most of
these. One table of how to take each apart and rebuild it gives them all the rules of their parts.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from numba import types

from numba_addrspace._numba import Conversion
from numba_addrspace.types.array import AddressSpace, ByValue, CUDAArray
from numba_addrspace.types.partial import Partial
from numba_addrspace.types.record import CUDARecord
from numba_addrspace.types.space import space_of


class _Holder(NamedTuple):
    parts: Callable[[Any], Sequence[types.Type]]
    rebuild: Callable[[Any, Sequence[types.Type]], types.Type]


def _of_one(attribute: str) -> _Holder:
    return _Holder(lambda t: [getattr(t, attribute)], lambda t, parts: type(t)(*parts))


def _of_many(attribute: str) -> _Holder:
    return _Holder(lambda t: getattr(t, attribute), lambda t, parts: type(t)(parts))


_TUPLE = _Holder(tuple, lambda t, parts: t.from_types(parts, getattr(t, "instance_class", None)))

# These have the same representation whatever the spaces of their parts.
VIEWERS = {
    types.ArrayFlags: _of_one("array_type"),
    types.ArrayIterator: _of_one("array_type"),
    types.NumpyFlatType: _of_one("array_type"),
    types.NumpyNdEnumerateType: _of_one("array_type"),
    types.EnumerateType: _of_one("source_type"),
    types.ZipType: _of_many("source_types"),
    types.UniTupleIter: _of_one("container"),
}

_HOLDERS = VIEWERS | {
    types.Tuple: _TUPLE,
    types.UniTuple: _TUPLE,
    types.NamedTuple: _TUPLE,
    types.NamedUniTuple: _TUPLE,
    types.StarArgTuple: _TUPLE,
    types.StarArgUniTuple: _TUPLE,
    types.Optional: _of_one("type"),
    ByValue: _Holder(
        lambda t: [t.array], lambda t, parts: ByValue(parts[0], t.is_certain, t.overlaps)
    ),
    Partial: _Holder(lambda t: [t.bound], lambda t, parts: Partial(t.function, *parts)),
    types.NumpyNdIterType: _of_many("arrays"),
    types.Pair: _Holder(
        lambda t: [t.first_type, t.second_type], lambda t, parts: types.Pair(*parts)
    ),
}


def parts(holder: types.Type) -> Sequence[types.Type]:
    """Return the types that `holder` is made of; none, if it is not a holder."""
    entry = _HOLDERS.get(type(holder))
    return entry.parts(holder) if entry else ()


def as_items(numba_type: types.Type) -> list[types.Type]:
    """Return the items of a shape or an index, which may be a tuple or a lone item."""
    return list(numba_type) if isinstance(numba_type, types.BaseTuple) else [numba_type]


def rebuild(holder: types.Type, new_parts: Sequence[types.Type]) -> types.Type:
    """Return `holder` made of `new_parts`."""
    if list(new_parts) == list(parts(holder)):
        return holder
    return _HOLDERS[type(holder)].rebuild(holder, new_parts)


def unless_none(numba_type: types.Type) -> types.Type:
    """Return the type that an optional value has when it is not None, and any other as it is."""
    return numba_type.type if isinstance(numba_type, types.Optional) else numba_type


def memory_in(numba_type: types.Type) -> Iterator[types.Array | types.Record]:
    """Yield each array and record in `numba_type`, typed or not, at any depth."""
    if isinstance(numba_type, types.Array | types.Record):
        yield numba_type
    for part in parts(numba_type):
        yield from memory_in(part)


def by_value_parts(numba_type: types.Type) -> dict[int, ByValue]:
    """Return each array that is returned by value, by its place among all of `memory_in`."""
    if isinstance(numba_type, ByValue):
        return {0: numba_type}
    found, before = dict[int, ByValue](), 0
    for part in parts(numba_type):
        found |= {before + at: each for at, each in by_value_parts(part).items()}
        before += len(list(memory_in(part)))
    return found


def typed_parts(numba_type: types.Type) -> Iterator[CUDAArray | CUDARecord]:
    """Yield each of our types in `numba_type`, at any depth."""
    return (part for part in memory_in(numba_type) if isinstance(part, CUDAArray | CUDARecord))


def spaces_in(numba_type: types.Type) -> list[AddressSpace]:
    """Return the space of each array and record in `numba_type`."""
    return [space_of(memory) for memory in memory_in(numba_type)]


def is_typed(*numba_types: types.Type) -> bool:
    """Tell whether any of `numba_types` is, or holds, one of our types."""
    return any(True for numba_type in numba_types for _ in typed_parts(numba_type))


def erase(numba_type: types.Type) -> types.Type:
    """Return the type that stock numba-cuda would give the same value."""
    if isinstance(numba_type, CUDAArray | CUDARecord):
        return numba_type.plain
    return rebuild(numba_type, [erase(part) for part in parts(numba_type)])


def place(numba_type: types.Type, space: AddressSpace) -> types.Type:
    """Return `numba_type` with each generic array and record that it holds put in `space`.

    Subclasses are left alone: they have lowerings of their own, which ours must not replace.
    """
    if space is AddressSpace.GENERIC:
        return numba_type
    is_generic = isinstance(numba_type, CUDAArray) and numba_type.addrspace is AddressSpace.GENERIC
    if type(numba_type) is types.Array or is_generic:
        return CUDAArray.of(numba_type, addrspace=space)
    if type(numba_type) is types.Record:
        return CUDARecord(numba_type, space)
    return rebuild(numba_type, [place(part, space) for part in parts(numba_type)])


def unify_parts(typingctx: Any, first: types.Type, second: types.Type) -> types.Type | None:
    """Unify, part by part, two holders that are the same type to stock numba-cuda."""
    if not _alike(first, second):
        return None
    pairs = zip(parts(first), parts(second), strict=True)
    return rebuild(first, [typingctx.unify_pairs(*pair) for pair in pairs])


def convert_parts(typingctx: Any, source: types.Type, target: types.Type) -> Conversion | None:
    """Rate, part by part, a conversion between holders that are the same type to stock."""
    if not _alike(source, target):
        return None
    pairs = zip(parts(source), parts(target), strict=True)
    ratings = [typingctx.can_convert(*pair) for pair in pairs]
    return None if None in ratings else max(ratings)


def homogenize(typingctx: Any, numba_type: types.Type) -> types.Type:
    """Give one element type to a tuple that has one in stock, so that it can be iterated."""
    items = parts(numba_type)
    if isinstance(numba_type, types.Optional):
        return rebuild(numba_type, [homogenize(typingctx, numba_type.type)])
    if isinstance(numba_type, types.BaseTuple) and len(set(map(erase, items))) == 1:
        return rebuild(numba_type, [typingctx.unify_types(*items)] * len(items))
    return numba_type


def _alike(first: types.Type, second: types.Type) -> bool:
    return bool(parts(first)) and erase(first) == erase(second)
