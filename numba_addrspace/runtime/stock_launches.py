"""Launches whose arguments numba-cuda binds: of plain kernels, and of what only it can pass."""

import functools
from collections.abc import Iterator
from typing import Any

from cuda.core import Buffer
from cuda.core import Stream as CoreStream
from cuda.core.utils import StridedMemoryView
from numba import types

from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.compiler.dispatch.streams import handle_of
from numba_addrspace.compiler.dispatch.typed_kernel import TypedKernel, dynamic_bytes
from numba_addrspace.runtime.abi.jit_kernels import JitKernel
from numba_addrspace.runtime.abi.parameters import Parameter, parts_of
from numba_addrspace.runtime.abi.tensor_maps import unhinted
from numba_addrspace.runtime.arrays import adapter_of, is_array
from numba_addrspace.runtime.backend import device_numbered
from numba_addrspace.runtime.graphs.capture import cannot_wait, why_it_waits
from numba_addrspace.runtime.launch import scopes
from numba_addrspace.runtime.log import journal
from numba_addrspace.runtime.recording import note_launch

CORES_OWN = Buffer, StridedMemoryView  # which numba-cuda takes for arrays, in a way of its own


def launch_as_stock(launch: KernelLaunch) -> None:
    """Send it to the current backend."""
    scope = scopes.claiming_launch(launch.stream) if launches.current().scopes else None
    if not (scope or scopes.logs):
        return _proceed(launch)
    note = functools.partial(note_launch, launch._replace(stream=scope.stream) if scope else launch)
    with journal.noting(scope, note):
        return _launch_within(scope, launch) if scope else _proceed(launch)


def _launch_within(scope: scopes.Scope, launch: KernelLaunch) -> None:
    routed = launch._replace(stream=CoreStream.from_handle(scope.queued_on))
    reason = why_it_waits(launch)
    if scope.capture:
        if reason:
            raise cannot_wait(reason)
        scope.capture.add_launch(routed, _proceed)
    elif not reason or handle_of(launch.stream):
        _proceed(routed)
    else:  # numba-cuda waits for a result only on the default stream, so there it stays
        scope.device.order(scope.handle, 0)
        _proceed(launch)
        scope.device.order(0, scope.handle)


def _proceed(launch: KernelLaunch) -> None:
    kernel, args, grid, block, stream, shared_bytes = launch
    if not (emulator := launches.current().emulator):
        return kernel.launch(args, grid, block, stream, shared_bytes)
    if isinstance(kernel, TypedKernel):
        shared_bytes = dynamic_bytes(shared_bytes, kernel.needs.dynamic_bytes)
    return emulator.launch(launch._replace(shared_bytes=shared_bytes))


def check_as_bound_by_stock(kernel: JitKernel, launch: KernelLaunch) -> None:
    """Make those of the launcher's checks that need none of its binding."""
    compiled, device = kernel.compiled, device_numbered(None)
    device.raise_posted()
    device.prepare(kernel)
    kernel.check_constants(compiled.needs.name, dict(zip(kernel.names, launch.args, strict=False)))
    for each in zip(kernel.names, compiled.needs.parameters, launch.args, strict=False):
        for parameter, value in _arrays_in(*each):
            has_promise = parameter.shape is not None or parameter.alignment
            if has_promise or (is_array(value) and not compiled.extensions):  # which may convert it
                view, _ = adapter_of(parameter.name, value).layout(parameter.name, value)
                wanted = kernel.as_taken(parameter, view.dtype)
                wanted.check(compiled.needs.name, view, is_writable=True)


def _arrays_in(name: str, declared: types.Type, value: Any) -> Iterator[tuple[Parameter, Any]]:
    if isinstance(declared, types.BaseTuple) and isinstance(value, tuple):
        for n, each in enumerate(zip(declared, value, strict=False)):
            yield from _arrays_in(f"{name}[{n}]", *each)
    elif isinstance(declared, types.Array) and not isinstance(value, CORES_OWN):
        yield from ((parameter, unhinted(value)) for parameter in _parameters(name, declared))


@functools.lru_cache(maxsize=1024)
def _parameters(name: str, declared: types.Array) -> list[Parameter]:
    try:
        return list(parts_of(name, declared))
    except TypeError:  # NumPy has no such dtype
        return []
