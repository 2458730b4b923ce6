"""Compiling the machine's functions, and the fibers that they run on."""

import contextlib
import ctypes
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
from numba import types

from numba_addrspace._numba.pipeline import WITHOUT_NRT
from numba_addrspace.emulator import jit
from numba_addrspace.emulator.machine.state import MACHINE, Machine, Pause

Function = TypeVar("Function", bound=Callable[..., Any])

SERVICES: dict[str, Any] = {}

_TYPES = {
    Machine: numba.from_dtype(MACHINE),
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    None: types.void,
}


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Coverage runs set NUMBA_DISABLE_JIT. Kernels are compiled even so, and call the machine."""
    settings = vars(numba.config)
    disabled, settings["DISABLE_JIT"] = settings["DISABLE_JIT"], False
    try:
        yield
    finally:
        settings["DISABLE_JIT"] = disabled


def _compile(decorator: Any, function: Callable[..., Any], **options: Any) -> Any:
    *parameters, result = (_TYPES[t] for t in inspect.get_annotations(function).values())
    options |= {"error_model": "numpy"} | WITHOUT_NRT
    with _jit_enabled():
        try:
            compiler = decorator(result(*parameters), cache=True, **options)
            return compiler(function)
        except (RuntimeError, OSError):  # there is nowhere to keep a cache
            return decorator(result(*parameters), **options)(function)


def native(function: Function) -> Function:
    """Compile a function, for the types in its annotations, that others of the machine call."""
    return _compile(
        numba.njit, function, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True
    )


def service(function: Function) -> Function:
    """Compile a function that kernels call, by its name."""
    SERVICES[function.__name__] = _compile(numba.cfunc, function)
    return function


# A thread needs a stack of its own to wait inside a call. `makecontext` is the portable way onto
# one, but `swapcontext` costs a system call, so from then on fibers switch with `_longjmp`.
CONTEXT_BYTES = 1024  # more than any `jmp_buf`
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


def _external(name: str, address: int, result: types.Type, parameters: int) -> Any:
    llvm.add_symbol(f"numba_addrspace_{name}", address)
    return types.ExternalFunction(f"numba_addrspace_{name}", result(*[types.int64] * parameters))


switch = _external("switch", _FIBERS["switch"], types.void, 2)
memmove = _external("memmove", jit.c_function("memmove"), types.void, 3)
memset = _external("memset", jit.c_function("memset"), types.void, 3)
memcmp = _external("memcmp", jit.c_function("memcmp"), types.int32, 3)


@native
def pause(m: Machine, reason: int) -> None:
    """Hand control to Python, which finds the particulars in the current thread."""
    m.pause = reason
    switch(m.paused_context, m.host_context)


@native
def checking(m: Machine, check: int) -> bool:
    return m.checks >> check & 1 != 0


@native
def suspend(m: Machine, state: int) -> None:
    """Hand control to the scheduler, until it finds this thread ready."""
    thread = m.threads[m.current]
    thread.state, thread.line, thread.instance = state, m.line, m.instance
    switch(thread.context, m.scheduler_context)
    m.line, m.instance = thread.line, thread.instance


@native
def count_steps(m: Machine, steps: int) -> None:
    m.steps += steps
    if m.steps > m.max_steps:
        pause(m, Pause.STEPS)
