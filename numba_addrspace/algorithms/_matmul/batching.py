"""From the arguments of `np.matmul` to one batch of matrices, whose stride may be 0."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

from numba_addrspace.algorithms._elementwise.strided import RANK, Strided
from numba_addrspace.algorithms._tile.intake import with_extent
from numba_addrspace.runtime.abi.views import Shape, View, merge_axes, sort_axes
from numba_addrspace.runtime.launch.calls import Call


class Extents(NamedTuple):
    """The sizes of a batch of products."""

    matrices: int
    rows: int
    columns: int
    inner: int


class MatrixBatch(NamedTuple):
    """Views of the shapes (batch, M, K), (batch, K, N) and (batch, M, N)."""

    a: View
    b: View
    out: View

    @property
    def extents(self) -> Extents:
        """Their sizes."""
        matrices, rows, columns = self.out.shape
        return Extents(matrices, rows, columns, self.a.shape[2])

    def transposed(self) -> "MatrixBatch":
        """Return those of the same product, with rows for columns."""
        return MatrixBatch(*map(swapped, (self.b, self.a, self.out)))

    def folded(self) -> "MatrixBatch":
        """Return them as one product, if one operand is shared and the strides allow that."""
        if self.out.shape[0] == 1:
            return self
        return self._with_batch_in_rows() or self.transposed()._with_batch_in_rows() or self

    def _with_batch_in_rows(self) -> "MatrixBatch | None":
        if self.b.strides[0]:
            return None
        rows = merge_axes([self.a.with_axes((0, 1)), self.out.with_axes((0, 1))])
        if len(rows[0].shape) > 1 or rows[0].shape[0] >= 2**31:  # past a tensor map's extents
            return None
        a, out = (
            View(
                x.pointer, (1, *x.shape, whole.shape[2]), (0, *x.strides, whole.strides[2]), x.dtype
            )
            for x, whole in zip(rows, (self.a, self.out), strict=True)
        )
        return MatrixBatch(a, with_extent(self.b.with_axes((1, 2)), 0), out)


def swapped(view: View) -> View:
    """Return it with its last two axes exchanged."""
    rank = len(view.shape)
    return view.with_axes((*range(rank - 2), rank - 1, rank - 2))


def lies_by_columns(view: View) -> bool:
    """Tell whether the neighbours of an element in memory are in its column."""
    (rows, columns), (down, across) = view.shape[-2:], view.strides[-2:]
    return rows != 1 and (columns == 1 or abs(down) < abs(across))


def result_shape(a: Shape, b: Shape) -> Shape:
    """Return the shape of `a @ b`, or refuse as NumPy would."""

    def refusal(problem: str) -> ValueError:
        return ValueError(f"`a` has the shape {a} and `b` {b}: {problem}")

    if not (a and b):
        raise refusal("each needs an axis. To scale an array, use `transform`")
    if a[-1] != b[-2:][0]:
        which = "last but one" if b[1:] else "only one"
        raise refusal(f"the last axis of `a` must be as long as the {which} of `b`")
    batch, rank = [], max(len(a), len(b))
    for left, right in zip(*(((1,) * rank + x)[-rank:-2] for x in (a, b)), strict=True):
        if left != right and left != 1 and right != 1:
            raise refusal(f"batch axes of {left} and {right} must be equal, or one of them 1")
        batch.append(right if left == 1 else left)
    return *batch, *a[-2:-1], *b[1:][-1:]


def as_matrices(a: View, b: View, out: View) -> tuple[View, View, View]:
    """Return them with a row for a vector `a`, and a column for a vector `b`."""
    if len(b.shape) == 1:
        b, out = with_extent(b, 1), with_extent(out, len(out.shape))
    if len(a.shape) == 1:
        a, out = with_extent(a, 0), with_extent(out, len(out.shape) - 1)
    return a, b, out


def extents_by_shape(a: View, b: View, out: View) -> Extents:
    """Return the sizes that arrays of these shapes come to, if they are in C order."""
    matrices, (rows, columns), inner = math.prod(out.shape[:-2]), out.shape[-2:], a.shape[-1]
    if math.prod(b.shape[:-2]) == 1:
        return Extents(1, matrices * rows, columns, inner)
    if math.prod(a.shape[:-2]) == 1 and columns == 1:
        return Extents(1, matrices, rows, inner)
    return Extents(matrices, rows, columns, inner)


@contextmanager
def in_one_batch(call: Call, copier: Strided, a: View, b: View, out: View) -> Iterator[MatrixBatch]:
    """Give the operands of a product that is not empty, with `out` lying by rows.

    An array whose batch axes cannot be walked at one stride goes through scratch memory.
    """
    views = [out, *(_broadcast(x, out.shape[:-2]) for x in (a, b))]
    if len(out.shape) > 3:
        batches = sort_axes([_batch_of(view) for view in views])
        views = list(map(_stacked, batches, views))

    def merged(view: View, is_read: bool) -> tuple[View, View | None]:
        if direct := _merged(view):
            return direct, None
        scratch = _scratch_like(call, view)
        if is_read:
            _copy(call, copier, scratch, view)
        return cast(View, _merged(scratch)), scratch

    (target, scratch), (left, _), (right, _) = map(merged, views, (False, True, True))
    operands = MatrixBatch(left, right, target).folded()
    yield operands.transposed() if lies_by_columns(operands.out) else operands
    if scratch:
        _copy(call, copier, views[0], scratch)


def _batch_of(view: View) -> View:
    return view.with_axes(range(len(view.shape) - 2))


def _merged(view: View) -> View | None:
    """Return it with one batch axis, if it can be."""
    if (batch := _batch_of(view)).size == 1:
        return _stacked(View(view.pointer, (1,), (0,), view.dtype), view)
    line = batch.flat()
    return line and _stacked(line, view)


def _broadcast(view: View, batch: Shape) -> View:
    """An empty operand is never read, so any one of its matrices will do."""
    own = zip(view.shape[:-2], view.strides[:-2], strict=True)
    strides = [stride if extent != 1 and view.size else 0 for extent, stride in own]
    padded = (0,) * (len(batch) - len(strides)) + (*strides, *view.strides[-2:])
    return View(view.pointer, (*batch, *view.shape[-2:]), padded, view.dtype)


def _stacked(batch: View, matrix: View) -> View:
    """Return the view that has the last two axes of `matrix` at each element of `batch`."""
    shape, strides = batch.shape + matrix.shape[-2:], batch.strides + matrix.strides[-2:]
    return View(batch.pointer, shape, strides, batch.dtype)


def _scratch_like(call: Call, view: View) -> View:
    if lies_by_columns(view):
        return swapped(call.scratch(view.dtype, swapped(view).shape))
    return call.scratch(view.dtype, view.shape)


def _copy(call: Call, copier: Strided, dst: View, src: View) -> None:
    views = merge_axes(sort_axes([dst, src]))
    if len(shape := views[0].shape) > RANK:  # the first axes take a launch for each index
        order = [*sorted(range(len(shape) - 1), key=shape.__getitem__), len(shape) - 1]
        views = [view.with_axes(order) for view in views]
    copier.queue(call, views)
