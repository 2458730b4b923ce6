"""From NVVM IR to IR that any LLVM takes.

What only a GPU can do becomes a call to its host implementation, and each Python line becomes a
marker. Kernels share their modules with one another, so those are printed differently and never
changed.
"""

import contextlib
import inspect
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from numba_addrspace import optimiser
from numba_addrspace._numba import define_stock_atomics
from numba_addrspace._numba.pipeline import LOCAL_SYMBOL
from numba_addrspace.compiler.dispatch.exceptions import raises_of
from numba_addrspace.compiler.dispatch.typed_kernel import TypedKernel
from numba_addrspace.compiler.kernels import max_threads_of, with_modules
from numba_addrspace.emulator.listing import (
    CLUSTER_BLOCKS,
    LEAST_BLOCKS,
    STAND_IN,
    STRAY,
    VERSION,
    Line,
    Listing,
    StandIn,
    spell,
)
from numba_addrspace.lowering.core.assumptions import Assumption, exception_in, subscript_of
from numba_addrspace.lowering.core.specialisations import location_of, statement_of
from numba_addrspace.lowering.link.aliases import merged_ir
from numba_addrspace.lowering.link.linking import each_once
from numba_addrspace.types import EmulationError, Location

# LLVM's own intrinsics that touch no memory and need no run-time library but C's.
_PORTABLE = re.compile(
    r"llvm\.(abs|bitreverse|bswap|ceil|copysign|cos|ct(lz|pop|tz)|exp2?|expect|fabs|floor|fma"
    r"|fmuladd|fsh[lr]|log(2|10)?|(max|min)num|pow|rint|round|sin|sqrt|trunc|[su](max|min)"
    r"|[su](add|sub|mul)\.(with\.overflow|sat))(\.[if]\d+)?|___numba_atomic_\w+"
)
_WORD = ir.IntType(64)
_IGNORED = ("llvm.dbg.", "llvm.assume", "llvm.lifetime.")
_UNDEFINED_AT_EDGES = {"shl", "lshr", "ashr", "sdiv", "udiv", "srem", "urem", "fptosi", "fptoui"}
_MAX_RECORD_BYTES = 2048  # LLVM copies one byte by byte, and takes quadratic time to compile that
_METADATA = re.compile(r"(,? ![\w.]+ !\d+)+$")
_BARRIERS = ("llvm.nvvm.barrier0", "cudaCGSynchronize")
_FEATURES = {"fp8": "float8", "NRT_": "NRT"}


def translate(kernel: Any) -> Listing:
    """Return the listing of a kernel that numba-cuda has compiled."""
    premises, kernel = getattr(kernel, "premises", None), with_modules(kernel)
    translation = _Translation(kernel, is_variant=bool(premises))
    if premises:
        translation.specialise(kernel, premises)
    return Listing(
        version=VERSION,
        name=kernel.py_func.__qualname__,
        symbol=kernel.entry_name,
        parameters=tuple(inspect.signature(kernel.py_func).parameters),
        max_threads=max_threads_of(kernel),
        raises=raises_of(kernel),
        lines=tuple(Line(*place, place.source.strip()) for place, _ in translation.lines),
        first_uses=tuple(translation.first_uses.items()),
        stand_ins=(*translation.stand_ins, *_directives(kernel)),
        modules=translation.texts,
    )


def _directives(kernel: Any) -> list[StandIn]:
    bounds = np.ravel(kernel.launch_bounds or ()).tolist()
    numbers = {
        CLUSTER_BLOCKS: kernel.needs.mode.cluster if isinstance(kernel, TypedKernel) else 1,
        LEAST_BLOCKS: bounds[1] if len(bounds) > 1 else 1,
    }
    nothing = (spell(ir.VoidType()),)
    return [StandIn(f"{name} {n}", "", nothing) for name, n in numbers.items() if n > 1]


class _Translation:
    """If it `is_variant`, each call has a frame and each load a use, to outlast the optimiser."""

    def __init__(self, kernel: Any, is_variant: bool) -> None:
        self._is_variant, self._frames = is_variant, itertools.count()
        code = kernel.py_func.__code__
        self.lines = {(Location(code.co_filename, code.co_firstlineno), 0): 0}
        # Typed kernels post their exceptions, and debug builds raise them.
        is_typed = isinstance(kernel, TypedKernel) and kernel.needs.mode.typed
        self._hides_exceptions = not (is_typed or kernel.debug)
        self.first_uses: dict[str, int] = {}
        self.stand_ins: list[StandIn] = []

        self._declarations: dict[tuple[str, str], tuple[str, str]] = {}  # with their references
        modules = each_once(kernel.library.modules)
        self._defined = {f.name for module in modules for f in module.functions if f.blocks}
        self.texts = tuple(map(define_stock_atomics, merged_ir(modules, self._module)))

    def specialise(self, kernel: Any, premises: optimiser.Premises) -> None:
        """Put the texts through the passes that made a variant's code for the GPU."""
        layout = f'target datalayout = "{kernel.library.modules[0].data_layout}"\n'
        texts = [layout + text for text in self.texts]
        operations = {f"{STAND_IN}{n}": each.operation for n, each in enumerate(self.stand_ins)}
        # A listing has more lines than the GPU's code, and may be past a limit that that is within.
        with contextlib.suppress(optimiser.UnsupportedError):
            inlined = optimiser.inline(texts, kernel.entry_name)
            self.texts = (
                optimiser.for_emulator(inlined, premises, operations).replace(layout, ""),
            )

    def _module(self, module: ir.Module) -> str:
        parts = [struct.get_declaration() for struct in module.get_identified_types().values()]
        parts.append('declare void @"nas.line"(i32)')
        for value in module.global_values:
            if isinstance(value, ir.Function) and value.blocks:
                parts.append(self._function(value))
            elif not value.name.startswith("llvm.") or _PORTABLE.fullmatch(value.name):
                parts.append(str(value))
        parts += (declaration for _, declaration in self._declarations.values())
        return "\n".join(parts)

    def _function(self, function: ir.Function) -> str:
        prototype: list[str] = []
        function.descr_prototype(prototype)
        # Every call stays a call: it frees the callee's local arrays, and tells barriers apart.
        text = [_bare(prototype[0]).replace(" alwaysinline", ""), "{"]
        for block in function.blocks:
            text.append(f"{block.get_reference()[1:]}:")
            marked = None
            for instruction in block.instructions:
                line = None if isinstance(instruction, ir.PhiInstr) else self._line(instruction)
                if line not in (None, marked):
                    text.append(f'call void @"nas.line"(i32 {(marked := line)})')
                # Numba leaves some allocations in loops, where ours would pile up.
                is_late = block is not function.blocks[0] and _has_fixed_size(instruction)
                text.insert(3 if is_late else len(text), self._checked(instruction))
            if self._hides_exceptions and (raised := exception_in(block)):
                text[-1:-1] = self._raise(*raised)
        return "\n".join([*text, "}"])

    def _raise(self, exception: str, leaving: ir.Instruction) -> list[str]:
        line = self._line(leaving)
        stand_in = self._declared(f"raise {exception}", "", ir.VoidType())
        marker = [] if line is None else [f'call void @"nas.line"(i32 {line})']
        return [*marker, f"call void {stand_in}()"]

    def _line(self, instruction: ir.Instruction) -> int | None:
        if (location := location_of(statement := statement_of(instruction))) is None:
            return None  # a fault in Numba's own Python belongs to the line that called it
        # A line may hold two barriers, or be compiled twice, as Python does a `while` test.
        callee = getattr(getattr(instruction, "callee", None), "name", "")
        may_wait = callee in self._defined or callee.startswith(_BARRIERS)
        line = self.lines.setdefault((location, id(statement) * may_wait), len(self.lines))
        if instruction.opname == "addrspacecast":
            self.first_uses.setdefault(getattr(instruction.operands[0], "name", ""), line)
        return line

    def _checked(self, instruction: ir.Instruction) -> str:
        """Return its text, with the checks of what has been noted on it."""
        text = self._instruction(instruction)
        if not (subscript := subscript_of(instruction)):
            return text

        def named(pointer: ir.Instruction, role: object) -> str:
            return f'{pointer.get_reference()[:-1]}.{role}"'

        own, plain = instruction.get_reference(), named(instruction, "plain")
        lines, count = [plain + text.removeprefix(own)], "0"
        stray = named(subscript.pointer, "stray")
        if subscript.pointer is instruction:
            for axis, index, extent, wraps, width in subscript.indices:
                operands = index, extent, _WORD(axis), _WORD(width)
                operation = "assume.within" + ".wrapped" * wraps
                check = self._declared(operation, "", _WORD, *(x.type for x in operands))
                is_past, total = named(instruction, axis), named(instruction, f"{axis}.total")
                lines.append(f"{is_past} = call i64 {check}({_listed(operands)})")
                lines.append(f"{total} = add i64 {count}, {is_past}")
                count = total
            lines.append(f"{stray} = mul i64 {count}, {STRAY}")
        lines.append(f"{own} = getelementptr i8, {instruction.type} {plain}, i64 {stray}")
        return "\n".join(lines)

    def _instruction(self, instruction: ir.Instruction) -> str:
        opcode = instruction.opname
        if isinstance(instruction, ir.CallInstr):
            callee = instruction.callee
            if isinstance(callee, ir.InlineAsm):
                return self._stand_in(instruction, callee.asm, f"the inline PTX `{callee.asm}`")
            if not isinstance(callee, ir.Function):
                return self._stand_in(instruction, "", "a call through a function pointer")
            if callee.name.startswith(_IGNORED):
                return ""
            if callee.name not in self._defined and not _PORTABLE.fullmatch(callee.name):
                return self._stand_in(instruction, callee.name, _describe(callee.name))
            if callee.name in self._defined and self._is_variant:
                return self._in_a_frame(instruction)
        elif isinstance(instruction, Assumption) or _may_be_undefined(instruction):
            return self._stand_in(instruction, opcode)
        elif opcode == "load" and getattr(instruction.type, "count", 0) > _MAX_RECORD_BYTES:
            limit = f"a record of more than {_MAX_RECORD_BYTES} bytes"
            raise EmulationError(f"the emulator cannot copy {limit} whole")
        elif opcode == "load" and self._is_variant and not _is_variable(instruction.operands[0]):
            keep = self._declared(optimiser.KEEP, "", ir.VoidType(), instruction.type)
            use = f"call void {keep}({instruction.type} {instruction.get_reference()})"
            return f"{_bare(instruction)}\n{use}"
        elif opcode == "unreachable":
            return f"{self._stand_in(instruction, opcode)}\nunreachable"
        elif opcode == "alloca" and LOCAL_SYMBOL in instruction.name:
            # Or else LLVM would turn a local array into values, and its overruns into nothing.
            size = instruction.type(None).gep([_WORD(1)]).ptrtoint(_WORD)
            return self._stand_in(
                instruction, opcode, operands=[size, _WORD(instruction.align or 16)]
            )
        return _bare(instruction)

    def _stand_in(
        self,
        instruction: ir.Instruction,
        operation: str,
        description: str = "",
        operands: Sequence[ir.Value] = (),
    ) -> str:
        """Return a call to the host implementation of `operation`, in place of `instruction`."""
        is_call = isinstance(instruction, ir.CallInstr)
        operands = operands or (instruction.args if is_call else instruction.operands)
        callee = self._declared(
            operation, description, instruction.type, *(x.type for x in operands)
        )
        call = f"call {instruction.type} {callee}({_listed(operands)})"
        is_void = isinstance(instruction.type, ir.VoidType)
        return call if is_void else f"{instruction.get_reference()} = {call}"

    def _in_a_frame(self, call: ir.CallInstr) -> str:
        frame = f"%nas.call.{next(self._frames)}"
        enter = self._declared("frame.enter", "", _WORD)
        leave = self._declared("frame.leave", "", ir.VoidType(), _WORD)
        return f"{frame} = call i64 {enter}()\n{_bare(call)}\ncall void {leave}(i64 {frame})"

    def _declared(self, operation: str, description: str, *types: ir.Type) -> str:
        """Return the name of a stand-in, given the types of its result and its operands."""
        key = operation, ", ".join(map(str, types))
        if key not in self._declarations:
            name, parameters = f"@{STAND_IN}{len(self.stand_ins)}", ", ".join(map(str, types[1:]))
            self._declarations[key] = name, f"declare {types[0]} {name}({parameters})"
            self.stand_ins.append(StandIn(operation, description, tuple(map(spell, types))))
        return self._declarations[key][0]


def _bare(line: object) -> str:
    """Return its text without the metadata."""
    return _METADATA.sub("", str(line).rstrip())


def _listed(operands: Sequence[ir.Value]) -> str:
    return ", ".join(f"{x.type} {x.get_reference()}" for x in operands)


def _is_variable(pointer: ir.Value) -> bool:
    """Tell whether it is Numba's own slot for a variable, or a member of one."""
    while isinstance(pointer, ir.GEPInstr):
        pointer = pointer.pointer
    return isinstance(pointer, ir.AllocaInstr) and LOCAL_SYMBOL not in pointer.name


def _has_fixed_size(instruction: ir.Instruction) -> bool:
    constant = all(isinstance(operand, ir.Constant) for operand in instruction.operands)
    return instruction.opname == "alloca" and constant


def _may_be_undefined(instruction: ir.Instruction) -> bool:
    """A division or a shift by a small positive constant never is."""
    if instruction.opname not in _UNDEFINED_AT_EDGES:
        return False
    operand = instruction.operands[-1]
    value, width = getattr(operand, "constant", None), getattr(operand.type, "width", 0)
    return not (type(value) is int and 0 < value < width)


def _describe(callee: str) -> str:
    if callee.startswith("__nv_"):
        return f"libdevice's {callee.removeprefix('__nv_')}"
    features = [f"{feature}, which needs " for part, feature in _FEATURES.items() if part in callee]
    kind = "intrinsic" if callee.startswith("llvm.") else "external function"
    return f"{''.join(features[:1])}the {kind} {callee}"
