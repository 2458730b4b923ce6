"""The table of host implementations, and the builder in which they are written."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.emulator.listing import STAND_IN, StandIn
from numba_addrspace.emulator.machine.halves import FRACTION_BITS, ROUNDINGS
from numba_addrspace.emulator.machine.synchronisation import PREDICATE_BIT
from numba_addrspace.emulator.memory import machine
from numba_addrspace.lowering.ptx.primitives import PRIMITIVES, HostImplementation
from numba_addrspace.types.hardware import WARP_SIZE
from numba_addrspace.types.tensor.fragments import GROUPS, WARP_ROWS, WARPGROUP_SIZE

WORD, DOUBLE = ir.IntType(64), ir.DoubleType()

# Takes the `Execution` and the operands as integers, and returns an integer or None.
Callback = Callable[..., int | None]

_IMPLEMENTATIONS: dict[str, HostImplementation] = {}


def implements(pattern: str) -> Callable[[HostImplementation], HostImplementation]:
    """Declare the host implementation of the callees, inline PTX or opcodes that match `pattern`.

    Its named groups are passed as keywords. Its result is converted to the type that is wanted.
    """
    return lambda on_host: _IMPLEMENTATIONS.setdefault(pattern, on_host)


class HostBuilder(ir.IRBuilder):
    """Builds the function that stands in for one operation."""

    def __init__(self, function: ir.Function, callbacks: list[Callback]) -> None:
        super().__init__(function.append_basic_block())
        self.result, self._callbacks = function.ftype.return_type, callbacks

    def named(self, name: str, *operands: ir.Value, result: ir.Type | None = None) -> ir.Value:
        """Call a function of LLVM or of C, which by default returns what it takes."""
        signature = ir.FunctionType(result or operands[0].type, [x.type for x in operands])
        return self.call(cgutils.get_or_insert_function(self.module, signature, name), operands)

    def service(self, name: str, *operands: ir.Value | int, result: ir.Type = WORD) -> ir.Value:
        """Call a service of the machine."""
        words = [WORD(x) if isinstance(x, int) else self._widen(x) for x in operands]
        return self.named(f"nas.{name}", WORD(machine.ctypes.data), *words, result=result)

    def from_half(self, half: str, bits: ir.Value) -> ir.Value:
        """Return an "f16" or a "bf16" as a `float64`."""
        return self.service("from_half", bits, FRACTION_BITS[half], result=DOUBLE)

    def to_half(self, half: str, x: ir.Value, rounding: str = "rn") -> ir.Value:
        """Round a float to an "f16" or a "bf16"."""
        how = FRACTION_BITS[half], ROUNDINGS.index(rounding)
        return self.trunc(self.service("to_half", self.fpext(x, DOUBLE), *how), ir.IntType(16))

    def stage_registers(self, operand: str, registers: Sequence[ir.Value], dtype: str) -> None:
        """Give a product this thread's part of "a" or of "b": pairs of halves, or "f64"."""
        for number, register in enumerate(registers):
            bits = self.bitcast(register, WORD) if dtype == "f64" else register
            is_left, fraction_bits = int(operand == "a"), FRACTION_BITS.get(dtype, 0)
            self.service("stage_register", is_left, number, bits, fraction_bits)

    def stage_tile(
        self,
        operand: str,
        start: ir.Value,
        descriptor: tuple[int, int],
        is_turned: int,
        half: str,
        columns: int,
    ) -> None:
        """Give a warpgroup's product of so many `columns` its "a" or its "b" from a tile."""
        extent = WARP_ROWS * WARPGROUP_SIZE // WARP_SIZE if operand == "a" else columns
        layout = *descriptor, is_turned, FRACTION_BITS[half]
        self.service("stage_tile", int(operand == "a"), extent, start, *layout)

    def multiply(self, group: str, depth: int, sums: Sequence[ir.Value]) -> ir.Value:
        """Return a thread's `sums` plus its part of the product of what the `group` has staged."""
        self.service("multiply", GROUPS[group], max(2 * len(sums), 8), depth)
        add = "add_double" if sums[0].type == DOUBLE else "add_single"
        totals = [self.service(add, n, each, result=each.type) for n, each in enumerate(sums)]
        return cgutils.pack_struct(self, totals)

    def python(self, callback: Callback, *operands: ir.Value) -> ir.Value:
        """Call Python, which is slow."""
        self._callbacks.append(
            lambda execution, *words: callback(execution, *words[: len(operands)])
        )
        padding = [0] * (8 - len(operands))
        return self.service("call_python", len(self._callbacks) - 1, *operands, *padding)

    def fail(self, kind: str, message: str) -> None:
        """Raise an `EmulationError` in the thread that gets here."""

        def fail(execution: Any) -> NoReturn:
            raise execution.error(kind, message)

        self.python(fail)

    def convert(self, value: ir.Value, wanted: ir.Type) -> ir.Value:
        """Fit a result to its type. Integers are unsigned."""
        if value.type == wanted:
            return value
        if isinstance(wanted, ir.LiteralStructType):  # a word and a predicate
            parts = zip((value, self.lshr(value, WORD(PREDICATE_BIT))), wanted, strict=True)
            return cgutils.pack_struct(self, [self.trunc(*part) for part in parts])
        if wanted.is_pointer:
            return self.inttoptr(self._widen(value), wanted)
        return self.trunc(self._widen(value), wanted)

    def _widen(self, value: ir.Value) -> ir.Value:
        if value.type.is_pointer:
            return self.ptrtoint(value, WORD)
        return self.zext(value, WORD) if isinstance(value.type, ir.IntType) else value


def find(operation: str) -> HostImplementation | None:
    """Return the host implementation of a callee, a piece of inline PTX or an opcode."""
    for pattern, on_host in ({p.pattern: p.on_host for p in PRIMITIVES} | _IMPLEMENTATIONS).items():
        if match := re.fullmatch(pattern, operation):
            return lambda *args: on_host(*args, **match.groupdict())
    return None


def define(stand_ins: Sequence[StandIn]) -> tuple[str, list[Callback]]:
    """Return a module that defines these, and the Python that it calls."""
    module, callbacks = ir.Module(), list[Callback]()
    for number, stand_in in enumerate(stand_ins):
        function = ir.Function(module, stand_in.signature, f"{STAND_IN}{number}")
        function.attributes.add("alwaysinline")
        host, result = HostBuilder(function, callbacks), None
        if on_host := find(stand_in.operation):
            result = on_host(host, *function.args)
        else:
            host.fail("unsupported", f"the emulator cannot run {stand_in.description}")

        if isinstance(host.result, ir.VoidType):
            host.ret_void()
        else:
            host.ret(host.result(None) if result is None else host.convert(result, host.result))
    return re.sub(r"(?m)^target .*", "", str(module)), callbacks
