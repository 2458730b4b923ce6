"""The native stub that runs binders. llvmlite builds it once, since users have no C compiler.

A binder is data, so making one takes microseconds where compiling it would take milliseconds.
"""

import ctypes
import enum
import re
import struct
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from numba_addrspace.compiler.concurrency import once


class Opcode(enum.IntEnum):
    """An instruction writes one register of 64 bits, and reads the registers `a`, `b` and so on."""

    ADD, SUB, MUL, AND, OR = range(5)
    CHECKED_ADD, CHECKED_SUB, CHECKED_MUL = range(5, 8)  # signed. Give up on an overflow
    FLOOR_DIVIDE = 8  # signed, by a positive b
    BELOW, LESS = 9, 10  # unsigned, and signed
    LOAD = 11  # from the address a + b
    SKIP = 12  # the next c instructions, if a == b
    REQUIRE = 13  # give up, unless a == b
    REQUIRE_UNEQUAL = 14
    REQUIRE_AT = 15  # give up, unless c is at the address a + b
    CALL = 16  # the C function a, with six arguments
    CALL_AND_OWN = 17  # the same, for a new reference. Give up on an exception
    COMMIT = 18  # from here on, an exception is the caller's
    RETURN = 19  # the object a
    WIDE_CALL = 20  # the C function a, with the `WIDE_ARGUMENTS` words at the address b


# A binder is its number of registers, their first values, and its instructions.
INSTRUCTION = struct.Struct("9i")  # the opcode, the register that it writes, and those it reads
FRAME, ARGUMENTS = range(2)  # registers with the addresses of all registers, and of the arguments
ITEMS, CHARACTERS = tuple.__basicsize__, bytes.__basicsize__ - 1  # where those start, in an object

WIDE_ARGUMENTS = 12  # as many as cuTensorMapEncodeTiled takes

_FASTCALL = 0x80


def _operand(letter: str, name: str = "") -> str:
    name = name or letter
    return f"""
  %{name}.field = getelementptr i32, ptr %pc, i64 {2 + "abcdefg".index(letter)}
  %{name}.number = load i32, ptr %{name}.field
  %{name}.register = getelementptr i64, ptr %frame, i32 %{name}.number
  %{name} = load i64, ptr %{name}.register"""


def _storing(opcode: str, *steps: str) -> str:
    """Return the block for an opcode. The last step gives the result, and `%.` is its own name."""
    *others, last = steps
    lines = *others, f"%.value = {last}", "store i64 %.value, ptr %target", "br label %advance"
    return "\n  ".join([f"\n{opcode}:", *lines]).replace("%.", f"%{opcode}.")


def _checked(name: str) -> str:
    return _storing(
        opcode := f"CHECKED_{name.upper()}",
        f"%.both = call {{i64, i1}} @llvm.s{name}.with.overflow.i64(i64 %a, i64 %b)",
        "%.overflows = extractvalue {i64, i1} %.both, 1",
        "br i1 %.overflows, label %give_up, label %.fits",
        f"{opcode}.fits:",
        "extractvalue {i64, i1} %.both, 0",
    )


_ARITHMETIC = "".join(
    [
        *(_storing(op.upper(), f"{op} i64 %a, %b") for op in ("add", "sub", "mul", "and", "or")),
        *map(_checked, ("add", "sub", "mul")),
        _storing("BELOW", "%.is = icmp ult i64 %a, %b", "zext i1 %.is to i64"),
        _storing("LESS", "%.is = icmp slt i64 %a, %b", "zext i1 %.is to i64"),
        _storing(
            "FLOOR_DIVIDE",
            "%.truncated = sdiv i64 %a, %b",
            "%.rest = srem i64 %a, %b",
            "%.borrow = ashr i64 %.rest, 63",
            "add i64 %.truncated, %.borrow",
        ),
    ]
)

_WIDE_CALL = _storing(
    "WIDE_CALL",
    "%.words = inttoptr i64 %b to ptr",
    *(f"%.at{n} = getelementptr i64, ptr %.words, i64 {n}" for n in range(WIDE_ARGUMENTS)),
    *(f"%.word{n} = load i64, ptr %.at{n}" for n in range(WIDE_ARGUMENTS)),
    f"call i64 %pointer({', '.join(f'i64 %.word{n}' for n in range(WIDE_ARGUMENTS))})",
)

# `run` returns a new reference, null for an exception, or 1 if the binder has given up.
_SOURCE = f"""
define internal ptr @run(ptr %binder, ptr %arguments) noinline {{
start:
  %registers = load i64, ptr %binder
  %bytes = mul i64 %registers, 8
  %frame = alloca i64, i64 %registers, align 16
  %owned = alloca ptr, i64 %registers
  %initial = getelementptr i64, ptr %binder, i64 1
  call void @memcpy(ptr %frame, ptr %initial, i64 %bytes)
  store ptr %frame, ptr %frame
  %arguments.register = getelementptr i64, ptr %frame, i64 {ARGUMENTS}
  store ptr %arguments, ptr %arguments.register
  %first = getelementptr i8, ptr %initial, i64 %bytes
  br label %fetch
fetch:
  %pc = phi ptr [%first, %start], [%next, %advance], [%beyond, %skip], [%next, %own],
    [%next, %COMMIT]
  %count = phi i64 [0, %start], [%count, %advance], [%count, %skip], [%more, %own],
    [%count, %COMMIT]
  %committed = phi i1 [0, %start], [%committed, %advance], [%committed, %skip], [%committed, %own],
    [1, %COMMIT]
  %next = getelementptr i8, ptr %pc, i64 {INSTRUCTION.size}
  %opcode = load i32, ptr %pc
  %target.field = getelementptr i32, ptr %pc, i64 1
  %target.number = load i32, ptr %target.field
  %target = getelementptr i64, ptr %frame, i32 %target.number
  {_operand("a")}{_operand("b")}
  %equal = icmp eq i64 %a, %b
  %pointer = inttoptr i64 %a to ptr
  switch i32 %opcode, label %give_up [{" ".join(f"i32 {op}, label %{op.name}" for op in Opcode)}]
advance:
  br label %fetch
{_ARITHMETIC}{_WIDE_CALL}
LOAD:
  %address = getelementptr i8, ptr %pointer, i64 %b
  %loaded = load volatile i64, ptr %address
  store i64 %loaded, ptr %target
  br label %advance
SKIP:
  br i1 %equal, label %skip, label %advance
skip:
  %distance.field = getelementptr i32, ptr %pc, i64 4
  %distance = load i32, ptr %distance.field
  %beyond = getelementptr [{INSTRUCTION.size} x i8], ptr %next, i32 %distance
  br label %fetch
REQUIRE:
  br i1 %equal, label %advance, label %give_up
REQUIRE_UNEQUAL:
  br i1 %equal, label %give_up, label %advance
REQUIRE_AT:
  {_operand("c", "wanted")}
  %where = getelementptr i8, ptr %pointer, i64 %b
  %found = load i64, ptr %where
  %is_there = icmp eq i64 %found, %wanted
  br i1 %is_there, label %advance, label %give_up
CALL_AND_OWN:
  br label %CALL
CALL:
  {"".join(map(_operand, "cdefg"))}
  %answer = call ptr %pointer(i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %g)
  store ptr %answer, ptr %target
  %is_object = icmp eq i32 %opcode, {Opcode.CALL_AND_OWN}
  br i1 %is_object, label %check, label %advance
check:
  %has_raised = icmp eq ptr %answer, null
  br i1 %has_raised, label %raised, label %own
own:
  %place = getelementptr ptr, ptr %owned, i64 %count
  store ptr %answer, ptr %place
  %more = add i64 %count, 1
  br label %fetch
COMMIT:
  br label %fetch
RETURN:
  call void @Py_IncRef(ptr %pointer)
  br label %finish
raised:
  %matches = call i32 @PyErr_ExceptionMatches(ptr inttoptr (i64 {id(Exception)} to ptr))
  %is_interrupt = icmp eq i32 %matches, 0
  %is_callers = or i1 %committed, %is_interrupt
  br i1 %is_callers, label %finish, label %give_up
give_up:
  call void @PyErr_Clear()
  br label %finish
finish:
  %result = phi ptr [%pointer, %RETURN], [null, %raised], [inttoptr (i64 1 to ptr), %give_up]
  br label %unwind
unwind:
  %left = phi i64 [%count, %finish], [%fewer, %release]
  %is_done = icmp eq i64 %left, 0
  br i1 %is_done, label %done, label %release
release:
  %fewer = sub i64 %left, 1
  %last = getelementptr ptr, ptr %owned, i64 %fewer
  %object = load ptr, ptr %last
  call void @Py_DecRef(ptr %object)
  br label %unwind
done:
  ret ptr %result
}}

define ptr @dispatch(ptr %state, ptr %arguments, i64 %count) {{
start:
  %binders = call ptr @PyList_GetItem(ptr %state, i64 0)
  call void @Py_IncRef(ptr %binders)  ; another thread may replace them while one runs
  %length = call i64 @PyTuple_Size(ptr %binders)
  br label %next
next:
  %index = phi i64 [0, %start], [%later, %try]
  %is_past = icmp eq i64 %index, %length
  br i1 %is_past, label %miss, label %try
try:
  %pair = call ptr @PyTuple_GetItem(ptr %binders, i64 %index)
  %text = call ptr @PyTuple_GetItem(ptr %pair, i64 0)
  %binder = getelementptr i8, ptr %text, i64 {CHARACTERS}
  %outcome = call ptr @run(ptr %binder, ptr %arguments)
  %later = add i64 %index, 1
  %has_given_up = icmp eq ptr %outcome, inttoptr (i64 1 to ptr)
  br i1 %has_given_up, label %next, label %done
miss:
  %general = call ptr @PyList_GetItem(ptr %state, i64 1)
  %answer = call ptr @PyObject_Vectorcall(ptr %general, ptr %arguments, i64 %count, ptr null)
  br label %done
done:
  %result = phi ptr [%outcome, %try], [%answer, %miss]
  call void @Py_DecRef(ptr %binders)
  ret ptr %result
}}

declare {{i64, i1}} @llvm.sadd.with.overflow.i64(i64, i64)
declare {{i64, i1}} @llvm.ssub.with.overflow.i64(i64, i64)
declare {{i64, i1}} @llvm.smul.with.overflow.i64(i64, i64)
declare void @memcpy(ptr, ptr, i64)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare void @PyErr_Clear()
declare i32 @PyErr_ExceptionMatches(ptr)
declare ptr @PyList_GetItem(ptr, i64)
declare i64 @PyTuple_Size(ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
"""


def c_function(name: str) -> int:
    """Return the address of a function of CPython's, or of the C library's."""
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@once
def _definition() -> _MethodDef:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=1, reloc="pic", jit=True)
    library = llvm.JITLibraryBuilder().add_ir(_SOURCE).export_symbol("dispatch")
    for name in re.findall(r"^declare \w+ @(\w+)", _SOURCE, re.MULTILINE):
        library.import_symbol(name, c_function(name))
    code = library.link(engine := llvm.create_lljit_compiler(machine), "binders")
    definition = _MethodDef(b"launch", code["dispatch"], _FASTCALL)
    # Functions point into these, and may be called until the interpreter's very end.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((engine, code, definition)))
    return definition


def dispatcher_of(state: list[Any]) -> Callable[..., Any]:
    """Return a built-in function that tries each binder in `state[0]`, and then calls `state[1]`.

    The binders are a tuple of what `Bytecode.finish` returns.
    """
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return new(c_function("PyCFunction_NewEx"))(ctypes.addressof(_definition()), state, None)
