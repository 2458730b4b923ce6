"""The public API under `NUMBA_ENABLE_CUDASIM=1`, where kernels are untyped Python."""

import inspect
import sys
import traceback
from collections.abc import Iterator
from types import FrameType, SimpleNamespace
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from numba import cuda

from numba_addrspace._numba import SimulatedArgument, SimulatedKernel, simulated_launch
from numba_addrspace.types import AddressSpace, AddressSpaceError

_shared_arrays: WeakKeyDictionary[Any, dict[Any, np.ndarray]] = WeakKeyDictionary()


def jit(func_or_sig: Any = None, device: bool = False, *args: Any, **options: Any) -> Any:
    """The simulator's `cuda.jit`."""
    # It has no use for other options, and trips over some that the real one takes.
    known = {name: options[name] for name in ("debug", "fastmath") if name in options}

    def decorate(function: Any) -> Any:
        if isinstance(function, SimulatedKernel):
            return function
        return cuda.jit(device=device, link=options.get("link") or None, **known)(function)

    is_function = inspect.isfunction(func_or_sig) or isinstance(func_or_sig, SimulatedKernel)
    return decorate(func_or_sig) if is_function else decorate


def install() -> None:
    """There is nothing to type."""


def uninstall() -> None:
    """There is nothing to undo."""


class Compiled:
    """For annotations: `compile` never returns one here."""


def compile(*args: Any, **kwargs: Any) -> NoReturn:
    """Refuse, since the simulator replaces the compiler."""
    raise NotImplementedError("compile needs numba-cuda's compiler: unset NUMBA_ENABLE_CUDASIM")


class Report:
    """For annotations: `report` never returns one here."""


def report(*args: Any, **kwargs: Any) -> NoReturn:
    """Refuse, since there is no machine code to report on."""
    raise NotImplementedError("report needs numba-cuda's compiler: unset NUMBA_ENABLE_CUDASIM")


def emulate(**options: Any) -> NoReturn:
    """Refuse, since there is no lowered code to run."""
    raise NotImplementedError("emulate needs numba-cuda's compiler: unset NUMBA_ENABLE_CUDASIM")


def _launch(name: str) -> Any:
    if (launch := simulated_launch()) is None:
        raise NotImplementedError(f"numba_addrspace.{name} can only be called inside a kernel")
    return launch


def _shared_array(shape: Any, dtype: Any, alignment: int | None = None) -> np.ndarray:
    launch = _launch("shared.array")
    if shape in (0, (0,)):
        return launch.shared.array(0, launch.local.array(0, dtype).dtype)
    # The simulator tells arrays apart by the line that asks for them, which would be this one.
    caller = sys._getframe(1)
    site = (caller.f_code, caller.f_lasti)
    return _shared_arrays.setdefault(launch, {}).setdefault(site, launch.local.array(shape, dtype))


def _local_array(shape: Any, dtype: Any, alignment: int | None = None) -> np.ndarray:
    return _launch("local.array").local.array(shape, dtype)


def _const_array_like(ndarray: Any) -> Any:
    return _launch("const.array_like").const.array_like(ndarray)


shared = SimpleNamespace(array=_shared_array)
local = SimpleNamespace(array=_local_array)
const = SimpleNamespace(array_like=_const_array_like)


def is_in(a: Any, space: AddressSpace) -> bool:
    """Tell whether the array `a` would live in `space`."""
    return AddressSpace(space) in (AddressSpace.GENERIC, _space_of(a, _launch("is_in")))


def cast(a: Any, space: AddressSpace, checked: bool = True) -> Any:
    """Return `a`, which must live in `space` if `checked`."""
    actual = _space_of(a, _launch("cast"))
    if checked and a.size and AddressSpace(space) not in (AddressSpace.GENERIC, actual):
        raise AddressSpaceError(f"cannot cast a {actual.name} array to {AddressSpace(space).name}")
    return a


def _space_of(array: Any, launch: Any) -> AddressSpace:
    if isinstance(array, SimulatedArgument) or not isinstance(array, np.ndarray):
        return AddressSpace.GLOBAL
    in_shared = [
        launch.shared._dynshared,
        *launch.shared._allocations.values(),
        *_shared_arrays.get(launch, {}).values(),
    ]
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
