"""Compiling the machine's functions, and the fibers that they run on."""

import contextlib
import ctypes
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types

from numba_addrspace._numba import cpu_intrinsic
from numba_addrspace._numba.pipeline import WITHOUT_NRT
from numba_addrspace.emulator import jit
from numba_addrspace.emulator.machine import state
from numba_addrspace.emulator.machine.state import Machine, Pause
from numba_addrspace.types.hardware import VECTOR_BYTES

Function = TypeVar("Function", bound=Callable[..., Any])

SERVICES: dict[str, Any] = {}
_HELD: dict[Any, Any] = {}  # the code of the subroutines
MIXER = 0x2545F4914F6CDD1D  # any large odd number
_THREAD_BYTES = state.THREAD.itemsize
_THREADS = state.BLOCK.itemsize - state.BLOCK["threads"].itemsize  # the offset of the last field

# Numba's callers and callees in C's convention disagree on the width of a `bool`.
_SCALARS: dict[Any, types.Type] = {int: types.int64, float: types.float64, bool: types.int64}
_SCALARS |= {np.float32: types.float32, None: types.void}


@functools.cache
def _type_of(annotation: Any) -> types.Type:
    return _SCALARS.get(annotation) or numba.from_dtype(*annotation.__metadata__)


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Coverage runs set NUMBA_DISABLE_JIT. Kernels are compiled even so, and call the machine."""
    settings = vars(numba.config)
    disabled, settings["DISABLE_JIT"] = settings["DISABLE_JIT"], False
    try:
        yield
    finally:
        settings["DISABLE_JIT"] = disabled


def _signature_of(function: Callable[..., Any]) -> Any:
    *parameters, result = map(_type_of, inspect.get_annotations(function).values())
    return result(*parameters)


def _compile(decorator: Any, function: Callable[..., Any], **options: Any) -> Any:
    options |= {"error_model": "numpy"} | WITHOUT_NRT
    with _jit_enabled():
        try:
            compiler = decorator(_signature_of(function), cache=True, **options)
            return compiler(function)
        except (RuntimeError, OSError):  # there is nowhere to keep a cache
            return decorator(_signature_of(function), **options)(function)


def native(function: Function) -> Function:
    """Compile a function, for the types in its annotations, that others of the machine call."""
    return _compile(
        numba.njit, function, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True
    )


def subroutine(function: Function) -> Function:
    """As `native`, but it is not inlined, and so not compiled again with each of its callers."""
    address = _HELD.setdefault(function, _compile(numba.cfunc, function)).address
    return _external(function.__name__, address, _signature_of(function))


def service(function: Function) -> Function:
    """Compile a function that kernels call, by its name."""
    SERVICES[function.__name__] = _compile(numba.cfunc, function)
    return function


# A thread needs a stack of its own to wait inside a call. `makecontext` is the portable way onto
# one, but `swapcontext` costs a system call, so from then on fibers switch with `_longjmp`.
CONTEXT_BYTES = 512  # more than any `jmp_buf`
_FIBERS = jit.load(
    jit.parse("""
    declare i32 @_setjmp(ptr) returns_twice
    declare void @_longjmp(ptr, i32)
    declare i32 @getcontext(ptr)
    declare i32 @setcontext(ptr)
    declare void @makecontext(ptr, ptr, i32, ...)

    define void @switch(ptr %from, ptr %to) {
      %back = call i32 @_setjmp(ptr %from)
      switch i32 %back, label %return [i32 0, label %leave]
    leave:
      call void @_longjmp(ptr %to, i32 1)
      unreachable
    return:
      ret void
    }

    define void @wait_to_start(ptr %start, ptr %parent, ptr %body, ptr %machine) {
      %started = call i32 @_setjmp(ptr %start)
      switch i32 %started, label %run [i32 0, label %leave]
    leave:
      call void @_longjmp(ptr %parent, i32 1)
      unreachable
    run:
      call void %body(ptr %machine)
      unreachable
    }

    define void @spawn(ptr %start, ptr %stack, i64 %size, ptr %body, ptr %machine) {
      %parent = alloca [1024 x i8], align 16
      %context = alloca [8192 x i8], align 16
      call i32 @getcontext(ptr %context)
      %ss_sp = getelementptr i8, ptr %context, i64 16
      %ss_size = getelementptr i8, ptr %context, i64 32
      store ptr %stack, ptr %ss_sp
      store i64 %size, ptr %ss_size
      call void (ptr, ptr, i32, ...) @makecontext(
          ptr %context, ptr @wait_to_start, i32 4, ptr %start, ptr %parent, ptr %body, ptr %machine)
      %back = call i32 @_setjmp(ptr %parent)
      switch i32 %back, label %return [i32 0, label %enter]
    enter:
      call i32 @setcontext(ptr %context)
      unreachable
    return:
      ret void
    }
    """),
    exports=["switch", "spawn"],
)

# Each switch to `start` runs `body(machine)` from the top, on the stack. `body` must not return.
spawn = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)(_FIBERS["spawn"])
switch_from_python = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(_FIBERS["switch"])


def _external(name: str, address: int, signature: Any) -> Any:
    llvm.add_symbol(f"numba_addrspace_{name}", address)
    return types.ExternalFunction(f"numba_addrspace_{name}", signature)


switch = _external("switch", _FIBERS["switch"], types.void(*[types.int64] * 2))
memmove = _external("memmove", jit.c_function("memmove"), types.void(*[types.int64] * 3))
memset = _external("memset", jit.c_function("memset"), types.void(*[types.int64] * 3))
memcmp = _external("memcmp", jit.c_function("memcmp"), types.int32(*[types.int64] * 3))


def _viewing(dtype: np.dtype) -> Any:
    """Return a native function from an address to the record there."""
    record = numba.from_dtype(dtype)

    def view(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.inttoptr(operands[0], context.get_value_type(record))

    return cpu_intrinsic(lambda typing, address: (record(types.int64), view))


block_at, thread_at, region_at = map(_viewing, (state.BLOCK, state.THREAD, state.REGION))
history_at, trace_at, flight_at = map(_viewing, (state.HISTORY, state.TRACE, state.FLIGHT))
byte_at, half_at, int_at, word_at = (
    _viewing(np.dtype([("value", t)])) for t in ("u1", "u2", "i4", "i8")
)


@native
def pause(m: Machine, reason: int) -> None:
    """Hand control to Python, which finds the particulars in the current thread."""
    m.pause = reason
    switch(m.paused_context, m.host_context)


@native
def checking(m: Machine, check: int) -> bool:
    return m.checks >> check & 1 != 0


@native
def suspend(m: Machine, why: int) -> None:
    """Hand control to the scheduler, until it finds this thread ready."""
    thread = thread_at(m.thread)
    thread.state, thread.line, thread.instance = why, m.line, m.instance
    switch(thread.context, m.scheduler_context)
    m.line, m.instance = thread.line, thread.instance


@native
def count_steps(m: Machine, steps: int) -> None:
    m.steps += steps
    if m.steps > m.step_limit:
        pause(m, Pause.STEPS)


@native
def turn_to(m: Machine, number: int) -> None:
    """Make that thread of the running block the current one, with its line."""
    m.current, m.thread = number, m.block + _THREADS + number * _THREAD_BYTES
    m.line = thread_at(m.thread).line


@native
def horizon(m: Machine) -> int:
    """Return the time of the latest atomic or phase that this thread is known to come after."""
    return max(thread_at(m.thread).acquired, block_at(m.block).acquired)


@native
def blame(m: Machine, block: int, thread: int, line: int) -> None:
    """Name the place of an earlier fault, whose victim is the running block."""
    m.blamed[0], m.blamed[1], m.blamed[2] = block, thread, line
    m.blamed[3] = block_at(m.block).number


@native
def digest_of(m: Machine, host: int, size: int) -> int:
    """Return a number that stands for some bytes."""
    digest = 0
    for place in range(size):
        digest = (digest + byte_at(host + place).value) * MIXER
    return digest


@native
def swizzled(pointer: int, swizzle: int) -> int:
    """Return where 16 bytes really lie, among rows of that many bytes. 0 is for no swizzle."""
    return pointer ^ pointer >> 3 & max(swizzle - VECTOR_BYTES, 0)
