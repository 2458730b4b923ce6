"""`for` loops over a `range`: an induction variable that NVVM recognises, and requests to unroll.

Stock advances the counter only while the range lasts. That select hides the induction variable:
NVVM cannot bound it, so every index made from it keeps its test for wraparound, and constant
offsets do not fold into addresses. One step too many is harmless: nothing reads the result.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import control_flow, seams
from numba_addrspace._numba.pipeline import insert, value_of
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import (
    refuse_at,
    statement_being_lowered,
    statement_of,
)
from numba_addrspace.types import Misuse

_REQUESTS, _STEPS = "_addrspace_unrolling", "_addrspace_steps"


@seams.lower_expression
def _step_range(
    stock: Callable[..., ir.Value], lower: Any, result_type: types.Type, expression: Any
) -> ir.Value:
    if expression.op != "iternext" or not unit.current().typed:
        return stock(lower, result_type, expression)
    iterator_type = lower.typeof(expression.value.name)
    if not isinstance(iterator_type, types.RangeIteratorType):
        return stock(lower, result_type, expression)

    context, builder = lower.context, lower.builder
    iterator = context.make_helper(builder, iterator_type, lower.loadvar(expression.value.name))
    remaining, value = builder.load(iterator.count), builder.load(iterator.iter)
    no_overflow = ["nsw"] if iterator_type.yield_type.signed else []
    fewer = builder.sub(remaining, remaining.type(1), flags=["nsw"])
    further = builder.add(value, iterator.step, flags=no_overflow)
    step = (
        fewer,
        further,
        builder.store(fewer, iterator.count),
        builder.store(further, iterator.iter),
    )
    vars(builder).setdefault(_STEPS, {})[builder.block] = step

    result = context.make_helper(builder, result_type)
    result.first = context.cast(builder, value, iterator_type.yield_type, result_type.first_type)
    has_more = _RangeTest(builder.block, "sgt", remaining, remaining.type(0))
    has_more.noted = (value, iterator.stop, iterator.step) if no_overflow else ()
    insert(builder, has_more)
    result.second = has_more
    return value_of(result)


class _RangeTest(ir.ICMPInstr):
    """A comment tells `optimiser/range_loops.py` the loop's variable, its stop and its step."""

    noted: Sequence[ir.Value]

    def descr(self, buf: list[str]) -> None:
        if self.noted:
            operands = ", ".join(f"{x.type} {x.get_reference()}" for x in self.noted)
            buf.append(f"; in range({operands})\n  ")
        super().descr(buf)


def unroll(latch: ir.Instruction, hint: str, *values: int) -> None:
    """Give the loop that the branch `latch` closes one of LLVM's hints on unrolling."""
    module = latch.module
    advice = module.add_metadata([f"llvm.loop.unroll.{hint}", *map(ir.IntType(32), values)])
    loop = ir.MDValue(module, (), name=str(len(module.metadata)))
    loop.operands = (loop, advice)  # LLVM knows a loop by a node that lists itself
    latch.set_metadata("llvm.loop", loop)


def request_unrolling(builder: ir.IRBuilder, factor: int | None) -> None:
    """Unroll the loops over the range that the current statement makes, once they are lowered."""
    vars(builder).setdefault(_REQUESTS, []).append((statement_being_lowered(builder), factor))


@seams.lower_body
def _unroll_as_requested(stock: Callable[..., ir.Block], lower: Any) -> ir.Block:
    entry = stock(lower)
    steps = vars(lower.builder).get(_STEPS, {})
    for statement, factor in vars(lower.builder).get(_REQUESTS, []):
        headers = [n for n, block in lower.blocks.items() if _runs_over(lower, block, statement)]
        if not headers:
            fix = "write `for i in nas.unroll(range(n))`"
            found = Misuse("no `for` loop runs directly over this nas.unroll", fix)
            refuse_at(statement, found)
        loops = control_flow(lower.blocks).loops()  # a `for` that always breaks is none of them
        for loop in filter(None, map(loops.get, headers)):
            first, *others = _latches(lower, loop)
            if not others:
                _move_step(steps.get(lower.blkmap[loop.header], ()), first)
            unroll(first, *{None: ("enable",), 1: ("disable",)}.get(factor, ("count", factor)))
            for latch in others:
                latch.set_metadata("llvm.loop", first.metadata["llvm.loop"])
    return entry


def _move_step(step: Sequence[ir.Instruction], latch: ir.Instruction) -> None:
    """Move the counter's step from a loop's header to its latch, where C has it.

    NVVM would otherwise find that block empty, and fold it into a branch that loses the hint.
    """
    for instruction in step:
        instruction.parent.instructions.remove(instruction)
        latch.parent.instructions.insert(-1, instruction)
        instruction.parent = latch.parent


def _runs_over(lower: Any, block: Any, statement: Any) -> bool:
    for node in block.find_exprs("iternext"):
        try:
            iterator = lower.func_ir.get_definition(node.value)
            return lower.func_ir.get_definition(iterator.value) is statement.value
        except (KeyError, AttributeError):  # it has several definitions, or is an argument
            return False
    return False


def _latches(lower: Any, loop: Any) -> list[ir.Instruction]:
    jumps = {id(lower.blocks[label].terminator) for label in loop.body}
    branches = (block.terminator for block in lower.function.blocks if block.is_terminated)
    header = lower.blkmap[loop.header]
    return [b for b in branches if id(statement_of(b)) in jumps and header in b.operands]
