"""The checks of what subscripts, copies, collectives and a kernel's options take for granted."""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.emulator.implementations.builder import DOUBLE, WORD, HostBuilder, implements
from numba_addrspace.emulator.machine.state import Pause
from numba_addrspace.emulator.memory import machine
from numba_addrspace.types.tensor.fragments import GROUPS

_SPELLINGS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "neg": "-({})",
    "abs": "abs({})",
    "floordiv": "{} // {}",
    "divmod": "divmod({}, {})",
    "pow": "{} ** {}",
    "lshift": "{} << {}",
    "rshift": "{} >> {}",
}
_INT32 = range(-(2**31), 2**31)
_MIXER = WORD(0x5851F42D4C957F2D)  # any large odd number


def _require(
    host: HostBuilder,
    holds: ir.Value,
    check: Pause,
    problem: Callable[..., str],
    *operands: ir.Value,
) -> None:
    def report(execution: Any, *values: int) -> None:
        if machine["checks"] >> check & 1:
            raise execution.error(check.name.lower(), problem(*values))

    with cgutils.if_unlikely(host, host.not_(holds)):
        host.python(report, *operands)


def _within(host: HostBuilder, x: ir.Value, allowed: range) -> ir.Value:
    return host.icmp_unsigned("<", host.sub(x, WORD(allowed.start)), WORD(len(allowed)))


@implements(r"assume\.nonnegative")
def _nonnegative(host: HostBuilder, index: ir.Value) -> None:
    problem = "the index {} is negative, and under wraparound=False does not count from the end"
    _require(
        host, host.icmp_signed(">=", index, index.type(0)), Pause.BOUNDS, problem.format, index
    )


@implements(r"assume\.within(?P<wraps>\.wrapped)?")
def _within_axis(
    host: HostBuilder,
    index: ir.Value,
    extent: ir.Value,
    axis: ir.Value,
    width: ir.Value,
    *,
    wraps: str | None,
) -> ir.Value:
    index, extent = host.sext(index, WORD), host.sext(extent, WORD)
    if wraps:
        index = host.select(cgutils.is_neg_int(host, index), host.add(index, extent), index)
    last = host.add(index, host.sub(width, WORD(1)))
    is_past, entry = host.icmp_unsigned(">=", index, extent), host.block
    with host.if_then(host.or_(is_past, host.icmp_signed(">=", last, extent))):
        noted = host.service("note_stray", host.select(is_past, index, extent), extent, axis)
        past = host.block
    is_stray = host.phi(WORD)
    is_stray.add_incoming(WORD(0), entry)
    is_stray.add_incoming(noted, past)
    return is_stray


@implements("raise (?s:(?P<exception>.*))")
def _raise(host: HostBuilder, *, exception: str) -> None:
    host.python(lambda execution: execution.refuse_exception(exception))


@implements(r"assume\.apart")
def _apart(host: HostBuilder, dst: ir.Value, src: ir.Value, nbytes: ir.Value) -> None:
    problem = "the arrays of this copy overlap: they have {} bytes, and start {} apart"
    gap = host.sub(host.ptrtoint(dst, WORD), host.ptrtoint(src, WORD))
    gap = host.select(cgutils.is_neg_int(host, gap), host.neg(gap), gap)
    _require(host, host.icmp_signed(">=", gap, nbytes), Pause.OVERLAP, problem.format, nbytes, gap)


@implements(r"assume\.uniform")
def _uniform(host: HostBuilder, data: ir.Value, *grid: ir.Value) -> None:
    problem = "the threads of the block give this call different arrays, or some have skipped one"
    digest = host.ptrtoint(data, WORD)
    for value in grid:
        digest = host.add(host.mul(digest, _MIXER), value)
    holds = cgutils.is_not_null(host, host.service("agree", digest))
    _require(host, holds, Pause.BARRIER, problem.format)


@implements(r"assume\.threads")
def _threads(host: HostBuilder, actual: ir.Value, stated: ir.Value) -> None:
    problem = "the block has {} threads, and this call is given threads={}"
    _require(
        host, host.icmp_signed("==", actual, stated), Pause.BARRIER, problem.format, actual, stated
    )


@implements(r"assume\.whole\.(?P<group>\w+)")
def _whole(host: HostBuilder, rank: ir.Value, threads: ir.Value, *, group: str) -> None:
    size = GROUPS[group]
    problem = f"a fragment needs all {size} threads of its {group}, and the block has only {{}}"
    holds = host.icmp_signed("<", host.or_(rank, rank.type(size - 1)), threads)
    _require(host, holds, Pause.BARRIER, problem.format, threads)


@implements(r"assume\.among\.(?P<what>\w+)")
def _among(host: HostBuilder, *operands: ir.Value, what: str) -> None:
    problem = f"there is no {what} {{}}: give a number from {{}} to {{}}"
    number, first, last = (host.sext(each, WORD) for each in operands)
    holds = host.icmp_unsigned("<=", host.sub(number, first), host.sub(last, first))
    _require(host, holds, Pause.BOUNDS, problem.format, number, first, last)


@implements(rf"assume\.fits\.(?P<dtype>u?int32)\.(?P<name>{'|'.join(_SPELLINGS)})")
def _fits(host: HostBuilder, *operands: ir.Value, dtype: str, name: str) -> None:
    def problem(*bits: int) -> str:
        values = (getattr(ctypes, f"c_{dtype}")(x).value for x in bits)
        return (
            f"overflow: {_SPELLINGS[name].format(*values)} does not fit the {dtype} of int32=True"
        )

    extend = host.sext if dtype == "int32" else host.zext
    wide = [extend(x, WORD) for x in operands]
    _require(host, _is_defined(host, name, dtype, *wide), Pause.OVERFLOW, problem, *operands)


def _is_defined(host: HostBuilder, name: str, dtype: str, *operands: ir.Value) -> ir.Value:
    """Work in 64 bits, where nothing overflows."""
    x, y = operands[0], operands[-1]
    if name in ("lshift", "rshift"):
        is_count = _within(host, y, range(32))
        if name == "rshift" or dtype == "uint32":
            return is_count
        # A bit may be shifted into the sign, as for a mask of lanes.
        shifted = host.shl(x, host.and_(y, WORD(31)))
        return host.and_(is_count, _within(host, shifted, range(_INT32.start, 2**32)))
    if name in ("floordiv", "divmod"):
        return host.or_(host.icmp_signed("!=", y, WORD(-1)), _within(host, host.neg(x), _INT32))
    if name == "abs":
        return _within(host, host.neg(x), _INT32)
    if name == "pow":
        power = host.named("pow", host.sitofp(x, DOUBLE), host.sitofp(y, DOUBLE))
        return _within(host, host.named("llvm.fptosi.sat.i64.f64", power, result=WORD), _INT32)
    return _within(host, getattr(host, name)(*operands), _INT32)
