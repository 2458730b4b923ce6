"""What a plain function learns of its arguments before it makes a plan."""

from typing import Any

from numba_addrspace.algorithms._elementwise.copy import design_copy, queue_copy
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.dtypes import Dtype
from numba_addrspace.algorithms._plan.plans import remembered
from numba_addrspace.algorithms._plan.sources import (
    COUNTER,
    Counting,
    Mapped,
    Source,
    arrays_in,
    source_of,
)
from numba_addrspace.algorithms._tile.intake import checked_axis, in_any_order
from numba_addrspace.runtime.abi.parameters import leaves
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call, survey


class Survey:
    """The layouts of some inputs and of `out`, and the compute capability that they need."""

    def __init__(self, stream: Any, *, out: Any = None, **inputs: Any) -> None:
        self._stream, self._given, self._out = stream, inputs, _as_tuples(out)
        arrays = dict(found for each in inputs.items() for found in arrays_in(*each))
        arrays |= {name: array for name, array in leaves("out", self._out) if array is not None}
        self.cc, views = survey(stream, **arrays)
        self._views = dict(zip(arrays, views, strict=True))

    def source(self, name: str) -> Source:
        """Describe an input."""
        return source_of(name, self._given[name], self._views)

    def views(self, name: str) -> list[View]:
        """Return the layout of each array in an input, but for those that stand for scalars."""
        views = (self._views[each] for each, _ in arrays_in(name, self._given[name]))
        return [view for view in views if view.shape]

    def rank(self, name: str) -> int:
        """Return how many axes an input has."""
        is_counted = any(leaf.kind == COUNTER for leaf in self.source(name).walk())
        return max((len(view.shape) for view in self.views(name)), default=int(is_counted))

    def axis(self, name: str, axis: Any) -> int | None:
        """Return the argument `axis`, or None for the only one, whose kernels are simpler."""
        axis = checked_axis(axis)
        return None if axis in (0, -1) and self.rank(name) == 1 else axis

    def out_dtype(self, natural: Dtype | None = None, *path: int) -> Any:
        """Return the dtype of `out` or of a part of it, with `natural` where it has no array."""
        out, name = self._out, "out"
        for n in path:
            out, name = out[n] if isinstance(out, tuple) and n < len(out) else None, f"{name}[{n}]"
        if isinstance(out, tuple):
            columns = tuple(self.out_dtype(None, *path, n) for n in range(len(out)))
            return columns if natural is None else dtypes.filled(columns, natural)
        if out is None:
            return natural
        return dtypes.checked(self._views[name].dtype, f"the dtype of `{name}`")

    def flattenable(self, name: str, in_order: bool = True) -> Any:
        """Return an input, with a contiguous copy of each array that no one stride walks."""
        views = self.views(name)
        is_alike = all(view.shape == views[0].shape for view in views)
        if all(view.flat() for view in views) or not is_alike:  # the plan refuses that
            return self._given[name]
        if not in_order and in_any_order(views):
            return self._given[name]
        return self._packed(name, self._given[name])

    def _packed(self, name: str, given: Any) -> Any:
        if type(given) is Mapped:
            return given._replace(inputs=self._packed(name, given.inputs))
        if isinstance(given, tuple) and type(given) is not Counting:
            return tuple(self._packed(f"{name}[{n}]", each) for n, each in enumerate(given))
        if (view := self._views.get(name)) is None or view.flat():
            return given
        packing = remembered(design_copy, self.cc, dtypes.checked(view.dtype))
        with Call(self._stream, **{name: given}) as call:
            source = call.reads(name, given, view.dtype)
            queue_copy(packing, call, call.writes("out", None, view.dtype, view.shape), source)
        return call.results([None])[0]


def _as_tuples(out: Any) -> Any:
    return tuple(map(_as_tuples, out)) if isinstance(out, tuple | list) else out
