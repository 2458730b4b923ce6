"""What the algorithms' plans have in common, and how functions come by theirs."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np

from numba_addrspace.algorithms._plan import loaded_inputs
from numba_addrspace.algorithms._plan.dtypes import is_number
from numba_addrspace.algorithms._plan.operators import Closure
from numba_addrspace.algorithms._plan.sources import (
    SCALAR,
    TABLE,
    Source,
    arrays_in,
    as_logged,
    captured_source,
    leaves_of,
)
from numba_addrspace.compiler import target
from numba_addrspace.runtime.abi.parameters import leaves
from numba_addrspace.runtime.cache.freezing import freeze
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.dynamo import opaque
from numba_addrspace.runtime.format.schema import Unstored
from numba_addrspace.runtime.launch.calls import READ_BACK, Call
from numba_addrspace.runtime.launch.launcher import Launcher
from numba_addrspace.runtime.log import journal
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.plan_binders import trace_plan
from numba_addrspace.runtime.stored import Stored, kernels_in, storable, united

Function = TypeVar("Function", bound=Callable[..., Any])
P = TypeVar("P", bound="Plan")

_plans: Recent[Any] = Recent(64)  # of the plain functions
Architectures = target.Architectures
ComputeCapability = target.ComputeCapability


def _new_launcher() -> Launcher:
    """It is handed its plan at each call, since in a cycle the plan would outlive its last use."""
    return Launcher(Plan._call, lambda call, args, result: trace_plan(call, args[:-1], result))


@storable()
class Plan(Stored, abc.ABC):
    """An algorithm, compiled. Its `__call__` hands everything to `_run`, which calls `_queue`."""

    _launcher: Launcher = dataclasses.field(default_factory=_new_launcher, init=False)
    # The arrays that its operators capture. A binder has to find them among the arguments.
    _tables: list[Any] = dataclasses.field(default_factory=list, init=False)

    _output: ClassVar[str] = "out"

    def __init_subclass__(cls) -> None:
        if call := vars(cls).get("__call__"):
            opaque(call)

    @property
    @abc.abstractmethod
    def _names(self) -> Sequence[str]:
        """Of the arguments. One is the `_output`, which is returned."""

    @property
    def _results(self) -> Any:
        """Anything that nests in tuples as the outputs do, such as their dtypes."""
        return None

    @abc.abstractmethod
    def _queue(self, call: Call, *args: Any, **kwargs: Any) -> None:
        """Take in the arguments, and queue the work. It does nothing else, as it may be run again.

        Then the views' numbers are `SymbolicInt`s, and each branch on them is a guard of a binder.
        """

    def _as_called(self, given: dict[str, Any], *scalars: Any) -> Arguments:
        """Return the arguments as a log has them."""
        return Arguments({}, given, {})

    def _arrays_in(self, given: dict[str, Any]) -> dict[str, Any]:
        return dict(found for each in given.items() for found in arrays_in(*each))

    def _detach(self) -> None:
        """Have it keep what its operators capture now, for calls that are not given them."""

    @opaque
    def _run(self, stream: Any, arguments: tuple[Any, ...], *scalars: Any) -> Any:
        """Return the outputs, with a new one in place of each None."""
        return self._launcher.run(stream, arguments, scalars, tuple(self._tables), self)

    @staticmethod
    def _call(stream: Any, arguments: Any, scalars: Sequence[Any], _: Any, plan: "Plan") -> Any:
        given, name = dict(zip(plan._names, arguments, strict=True)), plan._output
        out = given[name] = slots(name, given[name], plan._results)
        with Call(stream, **plan._arrays_in(given)) as call:

            def note(**where: Any) -> None:
                journal.note(plan, stream, plan._as_called(given, *scalars), **where)

            with journal.noting(call.scope, note):
                variant = plan._variant_for(call.device)
                call.perform(lambda either: variant._queue(either, *given.values(), *scalars))
        return _nested(out, iter(call.results([array for _, array in leaves(name, out)])))


def slots(name: str, out: Any, results: Any) -> Any:
    """Return `out` with an array or None for each result, in tuples that nest as they do."""
    if not isinstance(results, tuple):
        if isinstance(out, tuple):
            raise TypeError(f"`{name}` must be one array, not a tuple")
        return out
    pairs = zip(unpacked(out, len(results), name), results, strict=True)
    return tuple(slots(f"{name}[{n}]", *each) for n, each in enumerate(pairs))


def unpacked(out: Any, count: int, name: str = "out") -> tuple[Any, ...]:
    """Return the outputs of a function that has several results. Each may be None."""
    if out is None:
        return (None,) * count
    if not isinstance(out, tuple | list) or len(out) != count:
        raise TypeError(f"`{name}` must be a tuple of {count} arrays, any of which may be None")
    return tuple(out)


def _nested(like: Any, items: Iterator[Any]) -> Any:
    return tuple(_nested(each, items) for each in like) if isinstance(like, tuple) else next(items)


class CapturedValue(NamedTuple):
    """What one of a plan's operators captures, and the leaf that its kernels take it for."""

    leaf: Source
    name: str
    value: np.generic  # or Python's number, or an array, which cannot be stored
    place: Unstored = None  # in a plain function's operator


class Inputs(NamedTuple):
    """All that a plan passes to its kernels but the outputs."""

    sources: tuple[Source, ...]  # of its first arguments
    captures: tuple[CapturedValue, ...] = ()

    @staticmethod
    def of(sources: Sequence[Source], *closures: Closure) -> "Inputs":
        """Return those of a plan with these operators."""
        pairs = (pair for op, held in closures for pair in zip(held, op.passed, strict=True))
        captures = (CapturedValue(captured_source(*pair), *pair[0]) for pair in pairs)
        return Inputs(tuple(sources), tuple(captures))


@storable()
class TilePlan(Plan):
    """One whose kernels read sources, so that its inputs may be columns, or lazy."""

    _inputs: Inputs

    _operators: ClassVar[str] = "op"  # the kernels' parameter for what those capture

    def _check_loaded(self) -> None:
        sources, captures = self._inputs
        if not 0 < len(sources) == len(self._names) - 1:
            raise ValueError(f"it has {len(sources)} inputs")
        for source in (*sources, *(each.leaf for each in captures)):
            loaded_inputs.check_tree(source)
        for leaf, name, value, _ in captures:
            if (leaf.kind, leaf.dtype) != (SCALAR, value.dtype):
                raise ValueError(f"the captured `{name[:80]}` is no {leaf.spelled()}")
        if not self._has_its_kernels():
            raise ValueError("its kernels are not those that its other fields call for")
        self._check_passed([each.leaf for each in captures])

    def _has_its_kernels(self) -> bool:
        return True

    def _check_passed(self, captured: Sequence[Source]) -> None:
        fields = (getattr(self, field.name) for field in dataclasses.fields(self) if field.init)
        own = kernels_in(tuple(each for each in fields if not isinstance(each, Stored)))
        loaded_inputs.check_passed(own, {**self._readers(), self._operators: captured})

    def _readers(self) -> loaded_inputs.Passed:
        return loaded_inputs.for_reader("x", *self._inputs.sources)

    def _as_called(self, given: dict[str, Any], *scalars: Any) -> Arguments:
        numbers: dict[str, Any] = {}
        pairs = zip(self._inputs.sources, given, strict=False)
        lazy = {name: as_logged(source, name, given[name], numbers) for source, name in pairs}
        return Arguments({}, given | lazy, numbers)

    def _arrays_in(self, given: dict[str, Any]) -> dict[str, Any]:
        """With no other array, one that is captured decides the library of the results."""
        pairs = zip(self._inputs.sources, given, strict=False)
        held = [each for source, name in pairs for each in leaves_of(source, name, given[name])]
        arrays = {n: x for n, x in Plan._arrays_in(self, given).items() if not is_number(x)}
        if all(array is None or array is READ_BACK for array in arrays.values()):
            held += (next(leaves_of(*each)) for each in self._inputs.captures)
            tables = (each for leaf, each in held if leaf.kind == TABLE)
            return {"captured": next((each.value for each in tables), None)}
        return arrays

    def _detach(self) -> None:
        kept = [each._replace(place=None) for each in self._inputs.captures]
        object.__setattr__(self, "_inputs", self._inputs._replace(captures=tuple(kept)))
        self._tables.extend(each.value for each in kept if each.leaf.kind == TABLE)


def plain_function(function: Function) -> Function:
    """Give an algorithm's function binders of its own, which need not look up its plan."""
    launcher = Launcher(lambda args, keywords: function(*args, **keywords), trace_plan)

    @functools.wraps(function)
    @opaque
    def launch(*args: Any, **keywords: Any) -> Any:
        return launcher.run(args, keywords)

    return cast(Function, launch)


def compiled(design: Callable[..., P], cc: Architectures, *arguments: Any) -> P:
    """Return `design(cc, *arguments)` for each compute capability, with all its kernels built."""
    variants = {}
    for each in target.choose_all(cc):
        with target.targeting(each):
            variants[each] = design(each, *arguments)
        variants[each]._detach()
        for kernel in kernels_in(variants[each]):
            kernel.prepare()  # type: ignore[attr-defined]
    plan, *others = variants.values()
    plan._tables.extend(table for other in others for table in other._tables)
    return united(variants)


def remembered(design: Callable[..., P], cc: ComputeCapability, *arguments: Any) -> P:
    """Return the same for a plain function, which builds only the kernels that it launches.

    A plan that holds captured values is not kept, since they are those of one call.
    """
    frozen = freeze(arguments)
    key = design, cc, frozen.key
    if (plan := _plans.get(key)) is None:
        plan = united({cc: design(cc, *arguments)})
        is_of_one_call = isinstance(plan, TilePlan) and plan._inputs.captures
        # An argument may be a list, or another thread may have changed what an operator captures.
        if is_of_one_call or not frozen.is_portable or freeze(arguments).key != frozen.key:
            return plan
    _plans.keep(key, plan)
    return plan


def blocks_for(count: int, per_block: int) -> int:
    """Return how many blocks cover `count`."""
    return -(-count // per_block)


def shift_for(count: int, most: int) -> int:
    """Return the logarithm of the least power of two that covers `count`, or of `most`."""
    return (max(min(count, most), 1) - 1).bit_length()
