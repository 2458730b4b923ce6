"""The one way to emit an intrinsic or inline PTX, which also gives it a host implementation.

The decorator has the template for a GPU, and the body builds what the emulator runs in its place.
Loads, stores and atomics in a body are checked like any others, so a body says only what the
instruction does. `{fields}` in the template are keywords, both to the call and to the body.
"""

from __future__ import annotations

import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import cgutils, nvvm_utilities
from numba_addrspace.types import AddressSpace

# An `ir.IRBuilder` that also reaches the emulator's services: see emulator/implementations/.
HostBuilder = Any
HostImplementation = Callable[..., ir.Value | None]

PRIMITIVES: list[Primitive] = []


@dataclass(frozen=True)
class Primitive:
    """An intrinsic, or with `constraints`, inline PTX. That is pure unless it clobbers memory."""

    template: str
    constraints: str | None
    on_host: HostImplementation
    is_convergent: bool = False

    def __call__(
        self, builder: ir.IRBuilder, result: ir.Type, *operands: ir.Value, **fields: object
    ) -> ir.Value:
        text = self.template.format(**fields)
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        if self.constraints is None:
            intrinsic = cgutils.get_or_insert_function(builder.module, signature, text)
            return builder.call(intrinsic, operands)
        constraints = self.constraints.format(**fields)
        is_pure = "~{memory}" not in constraints
        ptx = ir.InlineAsm(signature, text, constraints, side_effect=not is_pure)
        attributes = ["readnone"] * is_pure + ["convergent"] * self.is_convergent
        return builder.call(ptx, operands, attrs=attributes)

    @property
    def pattern(self) -> str:
        """A regular expression for the template, with a named group for each field."""
        parts = string.Formatter().parse(self.template)
        return "".join(re.escape(literal) + _group_for(field) for literal, field, _, _ in parts)


def _group_for(field: str | None) -> str:
    characters = r"$\d, " if field and field.endswith("_list") else r"\w.:"
    return f"(?P<{field}>[{characters}]+)" if field else ""


def register_list(first: int, count: int) -> str:
    """Return the operands from `first` on, for a field whose name ends in `_list`."""
    return ", ".join(f"${n}" for n in range(first, first + count))


def primitive(
    template: str, constraints: str | None = None, *, convergent: bool = False
) -> Callable[[HostImplementation], Primitive]:
    """Declare the decorated function to be the host implementation of `template`."""

    def declare(on_host: HostImplementation) -> Primitive:
        PRIMITIVES.append(Primitive(template, constraints, on_host, convergent))
        return PRIMITIVES[-1]

    return declare


def declare_variable(builder: ir.IRBuilder, slot: ir.Value, *metadata: ir.DIValue) -> None:
    """Tell a debugger what `slot` holds. This is no instruction, so the emulator needs nothing."""
    signature = ir.FunctionType(ir.VoidType(), [ir.MetaDataType()] * 3)
    declare = cgutils.get_or_insert_function(builder.module, signature, "llvm.dbg.declare")
    builder.call(declare, [slot, *metadata])


def special_register(builder: ir.IRBuilder, name: str) -> ir.Value:
    """Read a thread's or a block's index or size, as stock does. The emulator knows them all."""
    return nvvm_utilities.call_sreg(builder, name)


def helper(module: ir.Module, name: str) -> ir.IRBuilder:
    """Begin a private function that takes and returns nothing."""
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), []), name)
    function.linkage = "internal"
    return ir.IRBuilder(function.append_basic_block())


WINDOWS = {
    AddressSpace.GLOBAL: "global",
    AddressSpace.SHARED: "shared",
    AddressSpace.CONSTANT: "const",
    AddressSpace.LOCAL: "local",
    AddressSpace.CLUSTER: "shared::cluster",
}


@primitive("{{ .reg .pred p; isspacep.{window} p, $1; selp.u32 $0, 1, 0, p; }}", "=r,l")
def isspacep(host: HostBuilder, pointer: ir.Value, *, window: str) -> ir.Value:
    (space,) = (space for space, name in WINDOWS.items() if name == window)
    actual = host.service("space_at", pointer)
    inside = sum(1 << each for each in AddressSpace if space.contains(each))
    return host.and_(host.lshr(actual.type(inside), actual), actual.type(1))


@primitive("mov.b64 $0, $1;", "=l,l")
def move(host: HostBuilder, pointer: ir.Value) -> ir.Value:
    return pointer


@primitive("// together", "~{{memory}}")
def _together(host: HostBuilder) -> None:
    """It is only a comment."""


def keep_together(builder: ir.IRBuilder) -> None:
    """Keep libNVVM from copying this place into both arms of a branch.

    It would do that between two tests of `lane == 0`, shuffles and all. The arms' shuffles still
    meet, but by a path that is several times as slow.
    """
    _together(builder, ir.VoidType()).attributes.add("convergent")


@primitive("llvm.trap")
def trap(host: HostBuilder) -> None:
    host.fail("trap", "the kernel traps, as it does when `cast` finds an array in another space")


@primitive("llvm.nvvm.atomic.load.{operation}.p{pointer_type}")
def atomic_load(
    host: HostBuilder, pointer: ir.Value, value: ir.Value, *, operation: str, pointer_type: str
) -> ir.Value:
    rmw = {"add": "fadd", "inc": "uinc_wrap", "dec": "udec_wrap"}[operation.partition(".")[0]]
    return host.atomic_rmw(rmw, pointer, value, "monotonic")
