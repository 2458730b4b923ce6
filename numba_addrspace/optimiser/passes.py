"""The order of the passes, and what a launch can tell them."""

from collections.abc import Mapping
from typing import NamedTuple

from numba_addrspace.optimiser import (
    aliasing,
    contraction,
    demotion,
    hiding,
    range_loops,
    redundancy,
    rows,
)
from numba_addrspace.optimiser.constancy import Literals, varying_values
from numba_addrspace.optimiser.effects import special_register
from numba_addrspace.optimiser.intervals import Interval
from numba_addrspace.optimiser.ir.inlining import Inlined
from numba_addrspace.optimiser.ir.parser import parse
from numba_addrspace.optimiser.ir.printer import LIFETIME, print_module
from numba_addrspace.optimiser.ir.ssa import Module, Routine
from numba_addrspace.optimiser.multiples import raise_alignments, scale_offsets
from numba_addrspace.optimiser.ranges import Ranges
from numba_addrspace.optimiser.rounding import fix_rounding
from numba_addrspace.optimiser.strided_loops import unroll_without_dividing
from numba_addrspace.optimiser.trip_counts import expose_trip_counts

KEEP = "keep"  # an operation that uses what a load gave, or LLVM would drop it with its fault


class Premises(NamedTuple):
    """What holds of each launch that some code is given. A parameter goes by its position."""

    ranges: Mapping[int | str, Interval] = {}  # of parameters, and of registers such as "ntid.x"
    alignments: Mapping[int, int] = {}
    disjoint: tuple[tuple[int, int], ...] = ()  # pairs of arrays that share no byte, each in order


class Usage(NamedTuple):
    """What a kernel's code depends on. No other fact could make it faster."""

    parameters: frozenset[int] = frozenset()
    registers: frozenset[str] = frozenset()
    traffic: aliasing.Traffic = aliasing.Traffic()
    variables: tuple[str, ...] = ()  # those of its own in global memory that can change


def usage_of(source: Inlined) -> Usage:
    """Return that of the general code."""
    module = _prepared(source, {})
    kernel = module.kernel
    used = {x for f in module.functions for value in f.instructions() for x in value.operands}
    return Usage(
        frozenset(n for n, argument in enumerate(kernel.arguments) if argument in used),
        frozenset(filter(None, map(special_register, used))),
        aliasing.traffic_of(kernel),
        tuple(name[1:].strip('"') for name, each in module.variables.items() if each.is_state),
    )


def for_gpu(source: Inlined, premises: Premises) -> str:
    """Return what libNVVM is to compile."""
    module = _prepared(source, {})
    read_only = aliasing.mark(module, premises.disjoint)
    aligned = {module.kernel.arguments[at]: n for at, n in premises.alignments.items()}
    for argument, alignment in aligned.items():
        argument.flags += (f"align {alignment}",)
    for function in module.functions:
        contraction.contract(function)
        literals = Literals(function)
        sensitive = hiding.sensitive_operands(module, function, literals)
        ranges, strided = _simplified(module, function, premises)
        varying = varying_values(function)
        hiding.hide_constants(function, sensitive, ranges, varying)
        fix_rounding(module, function, literals, varying)
        unroll_without_dividing(module, function, strided, ranges)
        offsets = rows.row_offsets(function, ranges, varying, {*aligned})
        demotion.demote(function, ranges, read_only)
        rows.hide_odd_factors(function, offsets)
        redundancy.eliminate_dead_code(function)
        hiding.hide_truncations(function)
    return print_module(module, source)


def for_emulator(source: Inlined, premises: Premises, operations: Mapping[str, str]) -> str:
    """Return the same integer code, with every access kept. The host never fuses floats."""
    module = _prepared(source, operations)
    for function in module.functions:
        for block in function.blocks:
            kept = (x for x in block.instructions if not x.operation.startswith((LIFETIME, KEEP)))
            block.instructions = list(kept)
        ranges, strided = _simplified(module, function, premises)
        unroll_without_dividing(module, function, strided, ranges)
        demotion.demote(function, ranges, set())
        redundancy.eliminate_dead_code(function)
    return print_module(module, source)


def _prepared(source: Inlined, operations: Mapping[str, str]) -> Module:
    module = parse(source, operations)
    for function in module.functions:
        redundancy.forward_members(function)
        redundancy.eliminate_common_subexpressions(function)
        redundancy.eliminate_dead_code(function)
        range_loops.sink_steps(function)
    return module


def _simplified(
    module: Module, function: Routine, premises: Premises
) -> tuple[Ranges, list[range_loops.RangeLoop]]:
    given = premises.ranges.items()
    own = {key: known for key, known in given if function is module.kernel or isinstance(key, str)}
    for size in {*own} & {f"{kind}.{axis}" for kind in ("ntid", "nctaid") for axis in "xyz"}:
        own[str(size).removeprefix("n")] = Interval(0, own[size].high - 1)
    ranges = Ranges(module, function, own)
    redundancy.remove_dead_edges(function, ranges)
    demotion.prove_flags(function, ranges)
    redundancy.fold(function, ranges)
    strided = range_loops.lower_tests(function, ranges.at)
    redundancy.eliminate_dead_code(function)
    scale_offsets(function, ranges)
    if function is module.kernel and premises.alignments:
        aligned = {function.arguments[at]: n for at, n in premises.alignments.items()}
        raise_alignments(function, aligned)
    expose_trip_counts(function, ranges)
    return ranges, strided
