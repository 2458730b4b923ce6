"""What the algorithms' plans have in common."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from numba_addrspace.algorithms._plan.dtypes import converted
from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch.launches import is_intercepted
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.arrays import adapter_for_type
from numba_addrspace.runtime.backend.devices import stream_handle
from numba_addrspace.runtime.cache.freezing import freeze
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.launch import scopes
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.launch.replays import Outputs, Replay, Replays
from numba_addrspace.runtime.log import journal
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.stored import Stored, storable, united

Make = TypeVar("Make", bound=Callable[..., "Plan"])

P = TypeVar("P")
_plans: Recent[Any] = Recent(64)  # of the one-shot functions, with the calls that they checked
Architectures = target.Architectures
ComputeCapability = target.ComputeCapability


@storable()
class Plan(Stored, abc.ABC):
    """An algorithm, compiled. Its `__call__` hands all arrays to `_run`, which calls `_queue`."""

    _replays: Replays = dataclasses.field(default_factory=Replays, init=False)

    @property
    @abc.abstractmethod
    def _names(self) -> Sequence[str]:
        """What errors call the arrays."""

    @abc.abstractmethod
    def _queue(self, call: Call, *args: Any, **kwargs: Any) -> None:
        """Take in the arrays, and queue the work."""

    def _as_called(self, arrays: Sequence[Any], *scalars: Any) -> Arguments:
        """Return what a caller gave, from what `_run` got."""
        keywords: dict[str, Any] = {}
        for name, array in zip(self._names, arrays, strict=True):
            whole, is_item, _ = name.partition("[")
            keywords[whole] = (*keywords.get(whole, ()), array) if is_item else array
        return Arguments({}, keywords, {})

    def _run(
        self, stream: Any, arrays: Sequence[Any], *scalars: Any, given: Sequence[Any] = ()
    ) -> Sequence[Any]:
        """Return the arrays, with a new output in place of each None.

        If those have been made already, the arrays were `given` without them.
        """
        try:
            adapter = adapter_for_type(arrays[0].__class__)
            facts = adapter and adapter.identify(arrays)
        except (AttributeError, RuntimeError, ValueError):  # not alike, or `Call` will refuse one
            facts = None
        handle, pool = None if stream is None else stream_handle(stream), None
        if scope := scopes.claiming(handle) if scopes.opened() else None:
            handle, pool = scope.handle, scope.device
        if journal.logs or (scope and scope.capture):
            note = functools.partial(journal.note, self, stream, self._as_called(arrays, *scalars))
            with journal.noting(scope, note):
                return self._run_in_full(stream, arrays, scalars)
        key: Any = facts, scalars, handle, pool, is_intercepted()
        known = self._replays.get(key)
        if type(known) is Replay and known.run(given or arrays):
            return arrays
        if type(known) is Outputs and (complete := known.complete(arrays)):
            return self._run(stream, complete, *scalars, given=arrays)
        return self._run_in_full(stream, arrays, scalars, key if facts else None)

    def _run_in_full(
        self, stream: Any, arrays: Sequence[Any], scalars: Sequence[Any], key: Hashable = None
    ) -> Sequence[Any]:
        """With a `key`, keep a short cut for calls like this one."""
        with Call(stream, **dict(zip(self._names, arrays, strict=True))) as call:
            self._variant_for(call.device)._queue(call, *arrays, *scalars)
            replay = call.replay(self._names) if key else None
        if replay:
            self._replays.keep(key, replay)
        return call.results(arrays)


@storable()
class UnaryPlan(Plan):
    """`plan(x, *, out=None, stream=None)`"""

    dtype: np.dtype
    result_dtype: np.dtype

    _names = "x", "out"

    def __call__(self, x: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (x, out))[-1]


def maker(make: Make) -> Make:
    """Let a function that makes a plan for one compute capability take a list of them."""

    @functools.wraps(make)
    def make_for_each(*args: Any, cc: Architectures = None, **kwargs: Any) -> Any:
        return united({each: make(*args, cc=each, **kwargs) for each in target.choose_all(cc)})

    return cast(Make, make_for_each)


def architecture(cc: Architectures) -> ComputeCapability:
    """Return the one compute capability that a `maker` has been called for."""
    return cast(ComputeCapability, cc)


def check_start(init: Any, accumulator: np.dtype) -> None:
    """Refuse a stored `init` that a reduction's kernel could not be given."""
    if init is not None and type(converted("init", init, accumulator)) is not type(init):
        raise ValueError(f"`init` is {init!r}, which is no {accumulator}")


def blocks_for(count: int, per_block: int) -> int:
    """Return how many blocks cover `count`."""
    return -(-count // per_block)


def line(name: str, view: View, in_order: bool = True) -> View:
    """Return the elements of an argument in one dimension."""
    if (flat := view.flat(in_order)) is None:
        raise ValueError(
            f"`{name}` has the shape {view.shape} and the strides {view.strides}, which cannot be "
            "flattened without a copy: make it contiguous"
        )
    return flat


def output(
    call: Call, name: str, array: Any, dtype: np.dtype, shape: Shape, **options: Any
) -> View:
    """Take in an output with as many elements as `shape`, or make one. Return it flattened."""
    view, size = call.writes(name, array, dtype, shape, **options), math.prod(shape)
    if view.size != size:
        raise ValueError(
            f"`{name}` must have {size} element{'s' * (size != 1)}, and has {view.size}"
        )
    return line(name, view)


def unpacked(out: Any, count: int) -> Sequence[Any]:
    """Return the arrays of an `out` that is a tuple. Each may be None."""
    if out is None:
        return [None] * count
    if not isinstance(out, tuple | list) or len(out) != count:
        raise TypeError(f"`out` must be a tuple of {count} arrays, any of which may be None")
    return out


def names_of_outputs(count: int) -> list[str]:
    """Return what errors call those arrays."""
    return [f"out[{n}]" for n in range(count)]


def remembered(make: Callable[..., P], *arguments: Any, **options: Any) -> P:
    """Return `make(*arguments, **options)`, or the plan that it gave for the same before."""
    given = *arguments, *options.values()
    frozen = freeze(given)
    if not frozen.is_portable:  # such as a list, which may have changed
        return make(*arguments, **options)
    key = make, frozen.key, *options
    if (plan := _plans.get(key)) is None:
        plan = make(*arguments, **options)
        if freeze(given).key != frozen.key:  # another thread has changed what an operator captures
            return plan
    _plans.keep(key, plan)
    return plan
