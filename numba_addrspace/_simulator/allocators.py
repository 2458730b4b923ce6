"""Allocators and spaces."""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from numba_addrspace._numba import SimulatedArgument, simulated_launch
from numba_addrspace._numba.simulation import shared_arrays
from numba_addrspace.types import AddressSpace, AddressSpaceError

_shared_arrays: WeakKeyDictionary[Any, dict[Any, np.ndarray]] = WeakKeyDictionary()


def running(name: str) -> Any:
    """Return the simulator's `cuda` module for the block that is calling `name`."""
    if (launch := simulated_launch()) is None:
        raise NotImplementedError(f"numba_addrspace.{name} can only be called inside a kernel")
    return launch


def _shared_array(shape: Any, dtype: Any, alignment: int | None = None) -> np.ndarray:
    launch = running("shared.array")
    if shape in (0, (0,)):
        return launch.shared.array(0, launch.local.array(0, dtype).dtype)
    return _once(launch, shape, dtype, None)


def _dynamic(shape: Any, dtype: Any, after: Any = None) -> np.ndarray:
    return _once(
        running("shared.dynamic"), shape, dtype, None if after is None else after.ctypes.data
    )


def _once(launch: Any, shape: Any, dtype: Any, place: int | None) -> np.ndarray:
    """The simulator tells arrays apart by the line that asks for them, which would be ours."""
    caller = sys._getframe(2)
    site = (caller.f_code, caller.f_lasti, place)
    return _shared_arrays.setdefault(launch, {}).setdefault(site, launch.local.array(shape, dtype))


def _local_array(shape: Any, dtype: Any, alignment: int | None = None) -> np.ndarray:
    return running("local.array").local.array(shape, dtype)


def _const_array_like(ndarray: Any) -> Any:
    return running("const.array_like").const.array_like(ndarray)


shared = SimpleNamespace(array=_shared_array, dynamic=_dynamic)
local = SimpleNamespace(array=_local_array)
const = SimpleNamespace(array_like=_const_array_like)


def is_in(a: Any, space: AddressSpace) -> bool:
    """Tell whether the array `a` would live in `space`."""
    return AddressSpace(space).contains(_space_of(a, running("is_in")))


def cast(a: Any, space: AddressSpace, checked: bool = True) -> Any:
    """Return `a`, which must live in `space` if `checked`."""
    actual = _space_of(a, running("cast"))
    if checked and a.size and not AddressSpace(space).contains(actual):
        raise AddressSpaceError(f"cannot cast a {actual.name} array to {AddressSpace(space).name}")
    return a


def _space_of(array: Any, launch: Any) -> AddressSpace:
    if isinstance(array, SimulatedArgument) or not isinstance(array, np.ndarray):
        return AddressSpace.GLOBAL
    in_shared = [*shared_arrays(launch), *_shared_arrays.get(launch, {}).values()]
    if any(np.may_share_memory(array, buffer) for buffer in in_shared):
        return AddressSpace.SHARED
    frames = (frame for frame, _ in traceback.walk_stack(None))
    if any(np.may_share_memory(array, table) for frame in frames for table in _captured(frame)):
        return AddressSpace.CONSTANT
    return AddressSpace.LOCAL


def _captured(frame: FrameType) -> Iterator[np.ndarray]:
    code = frame.f_code
    values = [frame.f_globals.get(name) for name in code.co_names]
    values += [frame.f_locals.get(name) for name in code.co_freevars]
    return (value for value in values if isinstance(value, np.ndarray))
