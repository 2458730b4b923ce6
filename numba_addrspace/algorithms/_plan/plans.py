"""What the algorithms' plans have in common."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from numba_addrspace.algorithms._plan.binders import trace_plan
from numba_addrspace.algorithms._plan.dtypes import converted
from numba_addrspace.compiler import target
from numba_addrspace.runtime.abi.views import Shape, View
from numba_addrspace.runtime.cache.freezing import freeze
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.dynamo import opaque
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.launch.launcher import Launcher
from numba_addrspace.runtime.log import journal
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.stored import Stored, storable, united

Make = TypeVar("Make", bound=Callable[..., Any])

P = TypeVar("P")
_plans: Recent[Any] = Recent(64)  # of the plain functions
Architectures = target.Architectures
ComputeCapability = target.ComputeCapability


def _new_launcher() -> Launcher:
    """It is handed its plan at each call, since in a cycle the plan would outlive its last use."""
    return Launcher(Plan._call, lambda call, args, result: trace_plan(call, args[:-1], result))


@storable()
class Plan(Stored, abc.ABC):
    """An algorithm, compiled. Its `__call__` hands all arrays to `_run`, which calls `_queue`."""

    _launcher: Launcher = dataclasses.field(default_factory=_new_launcher, init=False)

    def __init_subclass__(cls) -> None:
        if call := vars(cls).get("__call__"):
            opaque(call)

    @property
    @abc.abstractmethod
    def _names(self) -> Sequence[str]:
        """What errors call the arrays."""

    @abc.abstractmethod
    def _queue(self, call: Call, *args: Any, **kwargs: Any) -> None:
        """Take in the arrays, and queue the work. It does nothing else, since it may be run again.

        Then the views' numbers are `SymbolicInt`s, and each branch on them is a guard of a binder.
        """

    def _as_called(self, arrays: Sequence[Any], *scalars: Any) -> Arguments:
        """Return what a caller gave, from what `_run` got."""
        keywords: dict[str, Any] = {}
        for name, array in zip(self._names, arrays, strict=True):
            whole, is_item, _ = name.partition("[")
            keywords[whole] = (*keywords.get(whole, ()), array) if is_item else array
        return Arguments({}, keywords, {})

    @opaque
    def _run(self, stream: Any, arrays: tuple[Any, ...], *scalars: Any) -> tuple[Any, ...]:
        """Return the arrays, with a new output in place of each None."""
        return self._launcher.run(stream, arrays, scalars, self)

    @staticmethod
    def _call(stream: Any, arrays: Sequence[Any], scalars: Sequence[Any], plan: "Plan") -> Any:
        with Call(stream, **dict(zip(plan._names, arrays, strict=True))) as call:

            def note(**where: Any) -> None:
                journal.note(plan, stream, plan._as_called(arrays, *scalars), **where)

            with journal.noting(call.scope, note):
                variant = plan._variant_for(call.device)
                call.perform(lambda either: variant._queue(either, *arrays, *scalars))
        return call.results(arrays)


def plain_function(function: Make) -> Make:
    """Give an algorithm's function binders of its own, which need not look up its plan."""
    launcher = Launcher(lambda args, keywords: function(*args, **keywords), trace_plan)

    @functools.wraps(function)
    @opaque
    def launch(*args: Any, **keywords: Any) -> Any:
        return launcher.run(args, keywords)

    return cast(Make, launch)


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
