"""Writing a binder. Operators on a `Word` or an `Object` append the instructions that do them."""

from __future__ import annotations

import array
import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from numba_addrspace.runtime.stub import interpreter
from numba_addrspace.runtime.stub.interpreter import CHARACTERS, INSTRUCTION, ITEMS, Opcode

Binder = tuple[bytes, list[Any]]  # with the objects whose addresses it holds

_TYPE, _LENGTH = object.__basicsize__ - 8, object.__basicsize__  # where they are, in an object
_GUARDS = Opcode.REQUIRE, Opcode.REQUIRE_UNEQUAL, Opcode.REQUIRE_AT
_WITH_NO_RESULT = *_GUARDS, Opcode.SKIP, Opcode.COMMIT, Opcode.RETURN
_MOST_REGISTERS = 1 << 14  # each takes 16 bytes of the caller's stack
_EQUAL = 2  # Py_EQ
_c_function = functools.cache(interpreter.c_function)


class UnboundError(Exception):
    """No binder can stand for this call, so calls like it go on being made in Python."""


def _operator(opcode: Opcode) -> Callable[[Word, Word | int], Word]:
    return lambda word, other: word.code.emit(opcode, word, other)


class Word:
    """A register. Arithmetic wraps around at 64 bits, and `<` is unsigned."""

    def __init__(self, code: Bytecode, register: int) -> None:
        self.code, self.register = code, register

    __add__ = __radd__ = _operator(Opcode.ADD)
    __or__ = __ror__ = _operator(Opcode.OR)
    __sub__, __and__, __lt__ = _operator(Opcode.SUB), _operator(Opcode.AND), _operator(Opcode.BELOW)

    def __mul__(self, other: Word | int) -> Word:
        return self if other == 1 else self.code.emit(Opcode.MUL, self, other)

    __rmul__ = __mul__

    def is_nonzero(self) -> Word:
        """Return 1 or 0."""
        return self.code.emit(Opcode.BELOW, 0, self)

    def __bool__(self) -> bool:
        raise TypeError("a word has no value until its binder runs: use `require`")

    def load(self, offset: int = 0) -> Word:
        """Return the 8 bytes at this address."""
        return self.code.emit(Opcode.LOAD, self, offset)

    def require(self, other: Word | int = 0) -> None:
        """Give up unless it equals `other`."""
        self.code.emit(Opcode.REQUIRE, self, other)

    def require_at(self, offset: int, other: Word | int) -> None:
        """Give up unless the 8 bytes at this address do."""
        self.code.emit(Opcode.REQUIRE_AT, self, offset, other)

    def require_any(self) -> None:
        """Give up if it is 0."""
        self.code.emit(Opcode.REQUIRE_UNEQUAL, self, 0)


class Place(NamedTuple):
    """An address that is worked out only where it is stored, which saves an instruction."""

    base: Word
    offset: int


class Object(Word):
    """A Python object, which lives until the binder ends."""

    def attribute(self, name: str) -> Object:
        """Return that attribute."""
        return self.code.owned("PyObject_GetAttr", self, self.code.object(sys.intern(name)))

    def member(self, offset: int) -> Object:
        """Return the object that its C struct has there."""
        return Object(self.code, self.load(offset).register)

    def integer(self) -> Word:
        """Return its low 64 bits."""
        return self.code.native("PyLong_AsUnsignedLongLongMask", self)

    def length(self) -> Word:
        """Return `len` of a list, a tuple or a `dict`."""
        return self.load(_LENGTH)

    def entry(self, key: str) -> Object:
        """Return what a `dict` has under that key, or null."""
        found = self.code.native("PyDict_GetItem", self, self.code.object(key))
        return Object(self.code, found.register)

    def items(self, count: int, kind: type = tuple) -> list[Object]:
        """Return the items of a tuple, which must be just so many."""
        self.require_type(kind)
        self.require_at(_LENGTH, count)
        return [self.member(ITEMS + 8 * n) for n in range(count)]

    def integers(self, count: int) -> tuple[Any, ...]:
        """Return the same for a shape, or for strides."""
        return tuple(item.integer() for item in self.items(count))

    def characters(self) -> Word:
        """Return the address of the contents of `bytes`."""
        self.require_type(bytes)
        return self + CHARACTERS

    def require_type(self, kind: type) -> None:
        """Give up unless it is of that very class."""
        self.require_at(_TYPE, self.code.object(kind))

    def require_is(self, value: Any) -> None:
        """Give up unless it is that very object."""
        self.require(self.code.object(value))

    def require_equal(self, value: Any) -> None:
        """Give up unless it compares equal."""
        with self.code.unless(self, expected := self.code.object(value)):
            self.code.status("PyObject_RichCompareBool", self, expected, _EQUAL).require(1)


class Bytecode:
    """One binder, as it is written. Until `commit`, it does only what may be done twice."""

    def __init__(self) -> None:
        self.is_committed = False
        self._registers = [0, 0]  # their first values
        self._instructions: list[list[int]] = []
        self._constants: dict[int, int] = {}
        self._objects: list[Any] = []
        self._done: set[Hashable] = set()
        self._computed: dict[tuple[int, ...], Word] = {}
        self._deferred: list[list[int]] = []
        self._pending: set[int] = set()  # the registers that those write

    def _register_of(self, value: Word | int) -> int:
        if isinstance(value, Word):
            return value.register
        if value not in self._constants:
            self._constants[value] = len(self._registers)
            self._registers.append(int(value) % 2**64)
        return self._constants[value]

    def emit(self, opcode: Opcode, *operands: Word | int, into: int | None = None) -> Word:
        """Append an instruction, and return its result. That is 0 if it is skipped."""
        read = list(map(self._register_of, operands))
        if opcode in _WITH_NO_RESULT:
            into = 0
        elif into is None:
            into = len(self._registers)
            self._registers.append(0)
        if len(self._registers) > _MOST_REGISTERS:
            raise UnboundError
        instruction = [opcode, into, *read, *[0] * (7 - len(read))]
        if self._pending.isdisjoint(read):
            self._instructions.append(instruction)
        else:
            self._defer(instruction)
        return Word(self, into)

    def _defer(self, instruction: list[int]) -> None:
        self._deferred.append(instruction)
        if instruction[0] not in _WITH_NO_RESULT:
            self._pending.add(instruction[1])

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """The block's instructions, and any that read their results, wait for `catch_up`."""
        start = len(self._instructions)
        pending, self._pending = self._pending, set()
        yield
        block, self._instructions[start:] = self._instructions[start:], []
        self._pending = pending
        for instruction in block:
            self._defer(instruction)

    def catch_up(self) -> None:
        """Append what has been deferred."""
        self._instructions += self._deferred
        self._deferred, self._pending = [], set()

    def computed(self, opcode: Opcode, *operands: Word | int) -> Word:
        """As `emit`, but only once for the same operands. It must not be inside `unless`."""
        if (key := (opcode, *map(self._register_of, operands))) not in self._computed:
            self._computed[key] = self.emit(opcode, *operands)
        return self._computed[key]

    def argument(self, position: int) -> Object:
        """Return what the binder has been called with."""
        return Object(self, interpreter.ARGUMENTS).member(8 * position)

    def object(self, value: Any) -> Object:
        """Return a constant."""
        self._objects.append(value)
        return Object(self, self._register_of(id(value)))

    def memory(self, words: Sequence[Word | Place | int]) -> Word:
        """Return the address of these words, one after another."""
        start = len(self._registers)
        self._registers += (word % 2**64 if isinstance(word, int) else 0 for word in words)
        for register, word in enumerate(words, start):
            if not isinstance(word, int):
                self.emit(
                    Opcode.ADD, *(word if isinstance(word, Place) else [word, 0]), into=register
                )
        return Word(self, interpreter.FRAME) + 8 * start

    def address(self, word: Word | int) -> Place | int:
        """Return where one word is."""
        if isinstance(word, Word):
            return Place(Word(self, interpreter.FRAME), 8 * word.register)
        return self.constant((word % 2**64).to_bytes(8, sys.byteorder))

    def constant(self, contents: bytes) -> int:
        """Return the address of some bytes that never change."""
        self._objects.append(contents)
        return id(contents) + CHARACTERS

    def load(self, address: int) -> Word:
        """Return the 8 bytes at a fixed address."""
        return self.emit(Opcode.LOAD, address, 0)

    def native(self, function: str | int, *arguments: Word | int) -> Word:
        """Call a C function, by its address or by its name in CPython or the C library."""
        address = _c_function(function) if isinstance(function, str) else function
        return self.emit(Opcode.CALL, address, *arguments)

    def status(self, function: str | int, *arguments: Word | int) -> Word:
        """Call one that returns an `int`."""
        return self.native(function, *arguments) & 0xFFFF_FFFF

    def wide_status(self, function: int, arguments: Sequence[Word | int]) -> Word:
        """Call one that returns an `int`, and takes `WIDE_ARGUMENTS`."""
        return self.emit(Opcode.WIDE_CALL, function, self.memory(arguments)) & 0xFFFF_FFFF

    def owned(self, function: str, *arguments: Word | int) -> Object:
        """Call one that returns a new reference."""
        result = self.emit(Opcode.CALL_AND_OWN, _c_function(function), *arguments)
        return Object(self, result.register)

    def call(self, function: Any, *arguments: Any) -> Object:
        """Call Python. A `Word` is passed as an `int`, in a tuple too, and all else as it is."""
        callee, *passed = map(self._boxed, (function, *arguments))
        return self.owned("PyObject_Vectorcall", callee, self.memory(passed), len(passed), 0)

    def tuple(self, items: Sequence[Any]) -> Object:
        """Return a new tuple."""
        made = self.owned("PyTuple_New", len(items))
        for position, item in enumerate(map(self._boxed, items)):
            self.native("Py_IncRef", item)
            self.native("PyTuple_SetItem", made, position, item)
        return made

    def _boxed(self, value: Any) -> Object:
        if isinstance(value, Object):
            return value
        if type(value) is tuple and any(isinstance(item, Word) for item in value):
            return self.tuple(value)
        is_word = isinstance(value, Word)
        return self.owned("PyLong_FromUnsignedLongLong", value) if is_word else self.object(value)

    @contextlib.contextmanager
    def unless(self, word: Word, other: Word | int) -> Iterator[None]:
        """The block's instructions are skipped if the two are equal."""
        self.emit(Opcode.SKIP, word, other)
        start = len(self._instructions)
        yield
        self._instructions[start - 1][4] = len(self._instructions) - start

    def is_first(self, key: Hashable) -> bool:
        """Tell whether this is asked for the first time, so that a guard is written once."""
        is_new = key not in self._done
        self._done.add(key)
        return is_new

    def commit(self) -> None:
        """From here on, an exception is raised to the caller."""
        if not self.is_committed:
            self.emit(Opcode.COMMIT)
        self.is_committed = True

    def finish(self, result: Any) -> Binder:
        """Return the binder, which in the end returns `result`."""
        self.emit(Opcode.RETURN, self._boxed(result))
        registers = array.array("Q", [len(self._registers), *self._registers])
        instructions = b"".join(itertools.starmap(INSTRUCTION.pack, self._instructions))
        return registers.tobytes() + instructions, self._objects
