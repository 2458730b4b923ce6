"""What the sorts share: their arguments, and the order of keys."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numba import types

from numba_addrspace.algorithms._elementwise.flattening import flattenable
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.plans import (
    Plan,
    line,
    names_of_outputs,
    output,
    remembered,
    unpacked,
)
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable


def ascends(a: Any, b: Any) -> bool:
    """`a < b`, but as NumPy sorts: a NaN comes last."""
    return (not a >= b) & (a == a)


def descends(a: Any, b: Any) -> bool:
    """`a > b`, and a NaN comes last here too."""
    return (not a <= b) & (a == a)


def direction(descending: Any) -> bool:
    """Return the argument `descending`, which must be a truth value."""
    if not isinstance(descending, bool | np.bool_):
        raise TypeError(f"`descending` must be True or False, not {descending!r}")
    return bool(descending)


class Elements(NamedTuple):
    """The dtypes of a sort. `value` is None if it has only keys."""

    key: np.dtype
    value: np.dtype | None

    @staticmethod
    def of(key: Any, value: Any) -> "Elements":
        """Check the dtypes that a user gave."""
        return Elements(dtypes.checked(key), None if value is None else dtypes.checked(value))

    @property
    def present(self) -> tuple[np.dtype, ...]:
        """The dtype of each array that is sorted."""
        return (self.key,) if self.value is None else (self.key, self.value)

    def in_kernels(self, key: np.dtype) -> "Elements":
        """Return what kernels take the elements for. They only move values."""
        return Elements(key, None if self.value is None else dtypes.bits_of(self.value))

    @property
    def scalars(self) -> tuple[types.Type, types.Type]:
        """Numba's types of a key and a value. With no values, a kernel is given the keys twice."""
        return dtypes.scalar(self.present[0]), dtypes.scalar(self.present[-1])

    @property
    def pair(self) -> types.Type:
        """The type of a `Pairs` as one parameter."""
        return types.BaseTuple.from_types([types.Array(each, 1, "A") for each in self.scalars])

    @property
    def buffers(self) -> types.Type:
        """The type of two."""
        return types.UniTuple(self.pair, 2)


class Pairs(NamedTuple):
    """Keys, and their values or else the keys again."""

    keys: View
    values: View

    @staticmethod
    def of(views: Sequence[View]) -> "Pairs":
        """Return those of one array, or of two."""
        return Pairs(views[0], views[-1])

    def overlaps(self, *others: View) -> bool:
        """Tell whether writing this could change one of those."""
        return any(own.overlaps(other) for own in self for other in others)

    def spare(self, call: Call) -> "Pairs":
        """Return scratch memory for as many elements."""
        views = self[: 1 if self.keys is self.values else 2]
        return Pairs.of([call.scratch(view.dtype, view.shape) for view in views])


@storable()
class Sort(Plan):
    """A plan whose arrays are keys, perhaps values, an output for each, and then any `_others`."""

    key_dtype: np.dtype
    value_dtype: np.dtype | None

    _others: ClassVar[tuple[str, ...]] = ()

    @property
    def _names(self) -> Sequence[str]:
        if self.value_dtype is None:
            return "keys", "out", *self._others
        return "keys", "values", *names_of_outputs(2), *self._others

    def _sort(self, stream: Any, keys: Any, values: Any, out: Any, *others: Any) -> Any:
        if self.value_dtype is None:
            if values is not None:
                raise TypeError("this plan sorts keys alone: make it with a `value_dtype`")
            return self._run(stream, (keys, out, *others))[1]
        if values is None:
            raise TypeError(f"this plan needs `values` of {self.value_dtype}, to go with the keys")
        return tuple(self._run(stream, (keys, values, *unpacked(out, 2), *others))[2:4])

    def _take(self, call: Call, arrays: Sequence[Any]) -> tuple[Pairs, Pairs]:
        """Take in the inputs and the outputs, which may be the very same elements."""
        present = Elements(self.key_dtype, self.value_dtype).present
        count, named = len(present), list(zip(self._names, arrays, 2 * present, strict=False))
        inputs = [call.reads(*given) for given in named[:count]]
        if (shape := inputs[0].shape) != inputs[-1].shape:
            raise ValueError(f"`keys` has the shape {shape}, and `values` {inputs[-1].shape}")
        source = Pairs.of(list(map(line, self._names, inputs)))
        outputs = (output(call, *each, source.keys.shape, in_place=True) for each in named[count:])
        return source, Pairs.of(list(outputs))


@storable()
class WholeSort(Sort):
    """`plan(keys, values=None, *, out=None, stream=None)`"""

    def __call__(
        self, keys: Any, values: Any = None, *, out: Any = None, stream: Any = None
    ) -> Any:
        return self._sort(stream, keys, values, out)


def one_shot(
    make: Callable[..., Any], keys: Any, values: Any, stream: Any, **options: Any
) -> tuple[Any, Any, Any]:
    """Return the plan for some keys and values, and those as it takes them."""
    keys, key_dtype, cc = flattenable("keys", keys, stream)
    value_dtype = None
    if values is not None:
        values, value_dtype, _ = flattenable("values", values, stream)
    return remembered(make, key_dtype, value_dtype, **options, cc=cc), keys, values
