"""The function that is being compiled, and how.

Hooks deep inside numba-cuda are handed no options, so they ask `current()`. A pipeline that nobody
`request`ed a unit for, such as one of Numba's internal helpers or `cuda.compile_ptx`, is stock.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from numba_addrspace._numba import NumbaError, seams
from numba_addrspace._numba.hooks import room_for_hooks
from numba_addrspace.types import Misuse

T = TypeVar("T")


@dataclass
class Unit:
    """One run of the compiler pipeline over one function."""

    # Whether cuda.* allocations, captured arrays and callees are typed.
    typed: bool = False
    strict: bool = False
    wraparound: bool = True
    int32: bool = False
    float32: bool = False
    tolerant: bool = False  # of a misuse that may never be reached
    as_numpy: bool = False  # see types/promotion.py
    is_tuned: bool = False  # an algorithm's kernel, which libNVVM gets as it is written
    cluster: int = 1  # of a kernel
    is_kernel: bool = False
    launch_bounds: tuple[int, ...] = ()  # of a kernel
    architecture: tuple[int, int] | None = None  # set once the code depends on it
    program: Any = None  # a kernel's call graph, once it has been checked
    # The shared-memory symbols that all specialisations of this device function use, and how many
    # arrays of each kind this one has allocated. See link/shared_symbols.py.
    symbols: dict[Hashable, Any] | None = None
    allocations: Counter[Hashable] = field(default_factory=Counter)
    implementations: dict[type, Any] = field(default_factory=dict)  # of an operator's helpers
    operators: dict[Hashable, Any] = field(default_factory=dict)  # their signatures, memoised
    wrapping: set[int] = field(default_factory=set)  # statements that `wraparound=False` spares
    # The last misuse met here or in a callee. Numba keeps only the text of such errors.
    refusal: Misuse | None = None

    @property
    def arithmetic(self) -> tuple[bool, ...]:
        """The options that change what the same source computes."""
        return self.wraparound, self.int32, self.float32


_current: ContextVar[Unit | None] = ContextVar("current_unit", default=None)
_requested: ContextVar[Unit | None] = ContextVar("requested_unit", default=None)


def current() -> Unit:
    """Return the innermost unit of this thread."""
    return _current.get() or Unit()


def compiling() -> bool:
    """Tell whether this thread is inside a pipeline."""
    return _current.get() is not None


def requested() -> Unit:
    """Return the unit that the next pipeline will compile as."""
    return _requested.get() or Unit()


def request(unit: Unit) -> contextlib.AbstractContextManager[None]:
    """Have the pipeline that starts within the block compile as `unit`."""
    return setting(_requested, unit)


def as_stock() -> contextlib.AbstractContextManager[None]:
    """Within the block, hooks act as they do for a plain kernel."""
    return setting(_current, Unit())


@contextlib.contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Set `variable` for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def refuse(misuse: Misuse) -> NoReturn:
    """Raise an error that reaches the user as it is, whatever Numba wraps it in."""
    current().refusal = misuse
    raise misuse.error() from None


@seams.run_pipeline
def _enter_unit(stock: Callable[..., Any], pipeline: Any, function: Any) -> Any:
    unit = requested()
    try:
        with setting(_current, unit), setting(_requested, None), room_for_hooks():
            return stock(pipeline, function)
    except NumbaError as error:
        if unit.refusal is None or unit.refusal.headline not in str(error):
            raise
    refuse(unit.refusal)
