"""Loads and stores that say more than indexing can: a width, a cache, or an order and a scope."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.device import operands
from numba_addrspace.device.builtins import Does, Emitter, choice, defines, refuse
from numba_addrspace.device.copying import COPIES
from numba_addrspace.device.host import kernel_only
from numba_addrspace.lowering.copy import cp_async
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.core.model import in_space
from numba_addrspace.lowering.core.specialisations import note_copy
from numba_addrspace.lowering.overrides.indexing import item_pointer
from numba_addrspace.lowering.ptx import qualified, vectors
from numba_addrspace.lowering.ptx.space_tests import allows
from numba_addrspace.types import AddressSpace, Misuse, Operation, alignment, place
from numba_addrspace.types.array import Facts
from numba_addrspace.types.copies import plan_word
from numba_addrspace.types.hardware import VECTOR_BYTES

_OPTIONS = "width cache order scope"
_QUALIFIED = [Does(Operation.HINT, "a", ("cache",)), Does(Operation.ORDER, "a", ("order", "scope"))]


def load(
    a: Any,
    i: Any,
    width: int = 1,
    *,
    cache: str | None = None,
    order: str | None = None,
    scope: str | None = None,
) -> Any:
    """Return `a[i]`, or as a tuple the `width` elements from there on, read in one instruction."""
    kernel_only("load")


def store(
    a: Any,
    i: Any,
    value: Any,
    width: int | None = None,
    *,
    cache: str | None = None,
    order: str | None = None,
    scope: str | None = None,
) -> None:
    """Write `value` to `a[i]`, or a tuple to the elements from there on, in one instruction."""
    kernel_only("store")


def load_async(dst: Any, i: Any, src: Any, j: Any, width: int = 1) -> None:
    """Start to copy `width` elements from `src[j]` to `dst[i]`. `nas.block.wait` ends it."""
    kernel_only("load_async")


def prefetch(a: Any, i: Any) -> None:
    """Start to bring `a[i]`, in global memory, into the L2 cache. Nothing waits for it."""
    kernel_only("prefetch")


@defines(load, "load", _OPTIONS, [*_QUALIFIED, Does(Operation.LOAD, "a")])
def _load(a: Any, i: types.Type, width: Any, **options: Any) -> tuple[types.Type, Emitter]:
    access = _LoadOrStore("load", a, i, width, **options)
    result = a.dtype if width == 1 else types.UniTuple(a.dtype, width)

    def emit(context: Any, builder: ir.IRBuilder, array: ir.Value, index: ir.Value) -> ir.Value:
        if not access.is_allowed(builder):
            return context.get_constant_null(result)
        pointer, qualifiers = access.begin(context, builder, array, index)
        elements = vectors.load(context, builder, a.dtype, pointer, width, qualifiers)
        return elements[0] if width == 1 else context.make_tuple(builder, result, elements)

    return result, emit


@defines(store, "store", _OPTIONS, [*_QUALIFIED, Does(Operation.STORE, "a")])
def _store(
    a: Any, i: types.Type, value: types.Type, width: Any, **options: Any
) -> tuple[types.Type, Emitter]:
    is_tuple = isinstance(value, types.BaseTuple)
    given = list(value) if is_tuple else [value]
    if width not in (None, len(given)):
        problem = f"nas.store is given width={width!r}, and a value of width {len(given)}"
        refuse(problem, "give it a tuple with an item for each element")
    access = _LoadOrStore("store", a, i, len(given), **options)
    operands.check_writable(a)
    for item in given:
        operands.check_value("store", a, item)

    def emit(
        context: Any, builder: ir.IRBuilder, array: ir.Value, index: ir.Value, held: ir.Value
    ) -> None:
        if access.is_allowed(builder):
            items = cgutils.unpack_tuple(builder, held, len(given)) if is_tuple else [held]
            pairs = zip(items, given, strict=True)
            elements = [operands.as_element(context, builder, item, t, a) for item, t in pairs]
            pointer, qualifiers = access.begin(context, builder, array, index)
            vectors.store(context, builder, a.dtype, pointer, elements, qualifiers)

    return types.none, emit


@defines(load_async, "load_async", "width", COPIES)
def _load_async(
    dst: Any, i: types.Type, src: Any, j: types.Type, width: Any
) -> tuple[types.Type, Emitter]:
    for a, index in (dst, i), (src, j):
        operands.check_element("load_async", a, index)
        _check_width("load_async", a, width)
    operands.check_writable(dst)
    if dst.dtype != src.dtype:
        problem = (
            f"nas.load_async cannot put {src.dtype} in {Misuse.ARRAY}, an array of {dst.dtype}"
        )
        refuse(problem, "use nas.load and nas.store, which convert", dst)
    chosen = plan_word(dst, src, width, architecture())

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> None:
        target, source = (
            in_space(builder, a, item_pointer(context, builder, a, array, index, value, width))
            for a, index, array, value in [(dst, i, *held[:2]), (src, j, *held[2:])]
        )
        note_copy(builder, chosen)
        if chosen.method == "async":
            cp_async.copy_word(builder, target, source, chosen.width)
        else:
            elements = vectors.load(context, builder, src.dtype, source, width, "")
            vectors.store(context, builder, dst.dtype, target, elements, "")

    return types.none, emit


@defines(prefetch, "prefetch", "", [Does(Operation.HINT, "a")])
def _prefetch(a: Any, i: types.Type) -> tuple[types.Type, Emitter]:
    operands.check_element("prefetch", a, i)

    def emit(context: Any, builder: ir.IRBuilder, array: ir.Value, index: ir.Value) -> None:
        if allows(builder, Operation.HINT, a):
            item = item_pointer(context, builder, a, array, i, index)
            qualified.prefetch(builder, ir.VoidType(), _in_global(builder, a, item))

    return types.none, emit


def _in_global(builder: ir.IRBuilder, a: Any, item: ir.Value) -> ir.Value:
    return in_space(builder, place(types.Array(a.dtype, 1, "C"), AddressSpace.GLOBAL), item)


class _LoadOrStore:
    """What a load and a store have in common. Making one checks it."""

    def __init__(
        self, name: str, a: Any, i: types.Type, width: Any, cache: Any, order: Any, scope: Any
    ) -> None:
        operands.check_element(name, a, i)
        _check_width(name, a, width)
        caches = qualified.LOAD_CACHES if name == "load" else qualified.STORE_CACHES
        choice(name, "cache", cache, [None, *caches])
        self._array, self._index, self._cache = a, i, caches.get(cache)
        self._reads, self._width = name == "load", width
        self._ordering = None
        if (order, scope) != (None, None):
            orders = ("relaxed", "acquire" if self._reads else "release", "seq_cst")
            given = order or "relaxed", scope or "device"
            self._ordering = operands.ordering(name, *given, orders, a)
        if self._ordering and cache:
            problem = f"nas.{name} cannot take a cache together with an order or a scope"
            refuse(problem, "leave the cache out: the scope decides which caches may serve it")

    def is_allowed(self, builder: ir.IRBuilder) -> bool:
        """Tell whether the array's space takes these qualifiers."""
        if self._cache:
            return allows(builder, Operation.HINT, self._array)
        return not self._ordering or allows(builder, Operation.ORDER, self._array)

    def begin(
        self, context: Any, builder: ir.IRBuilder, array: ir.Value, index: ir.Value
    ) -> tuple[ir.Value, str]:
        """Return the pointer and the qualifiers."""
        item = item_pointer(context, builder, self._array, array, self._index, index, self._width)
        if self._cache:
            return _in_global(builder, self._array, item), f"global.{self._cache}"
        pointer = in_space(builder, self._array, item)
        if self._ordering:
            return pointer, self._ordering.begin(builder, pointer, reads=self._reads)
        return pointer, ""


def _check_width(name: str, a: Any, width: Any) -> None:
    if not vectors.has_lanes(a.dtype):
        problem = f"nas.{name} cannot move the records or strings of {Misuse.ARRAY}"
        refuse(problem, "index the array, or call nas.copy", a)
    size = alignment.itemsize(a.dtype)
    widths = [2**n for n in range(5) if size << n <= VECTOR_BYTES]
    if type(width) is not int or width not in widths:
        problem = f"nas.{name} cannot move {width!r} elements of {a.dtype} in one instruction"
        refuse(problem, f"choose a width from {', '.join(map(str, widths))}")

    nbytes = width * size
    subject = f"nas.{name} of {nbytes} bytes needs"
    narrow = f"nas.aligned(..., {nbytes}{', rows=True' * (a.ndim > 1 or not a.is_contig)})"
    if width > 1 and not (a.ndim and alignment.has_packed_rows(a)):
        problem = f"{subject} neighbours in memory, and {Misuse.ARRAY} may be strided"
        refuse(problem, f"pass a C-contiguous array, or narrow it with {narrow}", a)
    known = alignment.row_alignment(a) if width > 1 else alignment.element_alignment(a)
    if known >= nbytes:
        return
    what, fix = f"each row of {Misuse.ARRAY}", f"narrow it with {narrow}"
    if alignment.start_alignment(a) < nbytes:
        what = Misuse.ARRAY
        fix += f", or allocate it or declare it with alignment={nbytes}"
        fix += ", which a slice or a reshape forgets"
    elif Facts.of(a).shape:
        fix = f"pad the rows to a multiple of {nbytes} bytes"
    refuse(f"{subject} {what} aligned to {nbytes}, and its type proves only {known}", fix, a)
