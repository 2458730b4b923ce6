"""float16, which numba-cuda reaches through inline PTX and through C++ that it links.

Each operation is done in float64 and then rounded.
"""

from collections.abc import Callable

from llvmlite import ir

from numba_addrspace.emulator.implementations.arithmetic import (
    libm,
    reciprocal,
    saturate,
    to_integer,
)
from numba_addrspace.emulator.implementations.builder import DOUBLE, HostBuilder, implements
from numba_addrspace.emulator.machine.halves import ROUNDINGS

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_TO_WHOLE = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}
_FROM_LIBM = "ceil cos exp exp2 exp10 floor log log2 log10 rint sin sqrt tanh trunc fma"
_RENAMED = {"abs": "fabs", "max": "fmax", "min": "fmin", "tanh_approx": "tanh"}
_OPERATORS = {"pl": "add", "mi": "sub", "ml": "mul", "dv": "div", "ng": "neg", "ps": "pos"}


def _by_libm(name: str) -> Callable[..., ir.Value]:
    return lambda host, *operands: libm(host, name, *operands)


def _comparison(compare: Callable[..., ir.Value], operator: str) -> Callable[..., ir.Value]:
    return lambda host, x, y: compare(host, operator, x, y)


_FUNCTIONS: dict[str, Callable[..., ir.Value]] = {
    "add": HostBuilder.fadd,
    "sub": HostBuilder.fsub,
    "mul": HostBuilder.fmul,
    "div": HostBuilder.fdiv,
    "neg": HostBuilder.fneg,
    "pos": lambda host, x: x,
    "rcp": reciprocal,
    "rsqrt": lambda host, x: reciprocal(host, libm(host, "sqrt", x)),
    "isnan": lambda host, x: host.fcmp_unordered("uno", x, x),
    **{name: _by_libm(_RENAMED.get(name, name)) for name in [*_FROM_LIBM.split(), *_RENAMED]},
    **{name: _comparison(HostBuilder.fcmp_ordered, op) for name, op in _COMPARISONS.items()},
    **{
        f"{name}u": _comparison(HostBuilder.fcmp_unordered, op) for name, op in _COMPARISONS.items()
    },
}


def _widen(host: HostBuilder, half: ir.Value) -> ir.Value:
    return host.service("from_half", half, result=DOUBLE)


def _narrow(host: HostBuilder, x: ir.Value, signed: bool = True, rounding: str = "rn") -> ir.Value:
    if isinstance(x.type, ir.IntType):
        x = host.sitofp(x, DOUBLE) if signed else host.uitofp(x, DOUBLE)
    bits = host.service("to_half", host.fpext(x, DOUBLE), ROUNDINGS.index(rounding))
    return host.trunc(bits, ir.IntType(16))


def _cast(
    host: HostBuilder, half: ir.Value, wanted: ir.Type, signed: bool, rounding: str
) -> ir.Value:
    x = _widen(host, half)
    if not isinstance(wanted, ir.IntType):
        return host.fptrunc(x, wanted)
    whole = host.fptrunc(libm(host, _TO_WHOLE[rounding], x), ir.FloatType())
    return to_integer(host, whole, wanted, signed)


@implements(r"cvt\.(rni\.)?(?P<kind>[fsu])\d+\.f16 \$0, \$1;")
def _cvt_from(host: HostBuilder, half: ir.Value, *, kind: str) -> ir.Value:
    return _cast(host, half, host.result, kind == "s", "rn")


@implements(r"cvt\.rn\.f16\.(?P<kind>[fsu])\d+ \$0, \$1;")
def _cvt_to(host: HostBuilder, x: ir.Value, *, kind: str) -> ir.Value:
    return _narrow(host, x, kind == "s")


# The C++ functions take the address of their result, and then that of each operand.


@implements(rf"_ZL\d+(__)?h(?P<name>{'|'.join(_FUNCTIONS)})(_rn|(?P<sat>_sat))?6__half(S_)*_nbst")
def _function(
    host: HostBuilder, out: ir.Value, *operands: ir.Value, name: str, sat: str | None
) -> None:
    result = _FUNCTIONS[name](host, *(_widen(host, host.load(x)) for x in operands))
    if result.type == DOUBLE:
        result = _narrow(host, saturate(host, result) if sat else result)
    host.store(host.convert(result, out.type.pointee), out)


@implements(rf"_Z(?P<code>(?i:{'|'.join(_OPERATORS | _COMPARISONS)}))RK?6__half(S1_|RKS_)?_nbst")
def _operator(host: HostBuilder, *pointers: ir.Value, code: str) -> None:
    name = "neu" if code == "ne" else _OPERATORS.get(code.lower(), code)
    _function(host, *pointers, name=name, sat=None)


@implements(
    r"_ZL\d+__half2(?P<kind>u?)(float|char|short|int|ll)(_(?P<rounding>r[nzdu]))?6__half_nbst"
)
def _from_half(
    host: HostBuilder, out: ir.Value, x: ir.Value, *, kind: str, rounding: str | None
) -> None:
    host.store(_cast(host, host.load(x), out.type.pointee, not kind, rounding or "rn"), out)


@implements(r"_ZL\d+__(?P<kind>u?)(float|double|short|int|ll)2half(_(?P<rounding>r[nzdu]))?\w_nbst")
def _to_half(
    host: HostBuilder, out: ir.Value, x: ir.Value, *, kind: str, rounding: str | None
) -> None:
    host.store(_narrow(host, host.load(x), not kind, rounding or "rn"), out)


@implements(r"_ZN6__halfC1E(?P<code>[fdsilxtjmy])_nbst")
def _construct(
    host: HostBuilder, unused: ir.Value, out: ir.Value, x: ir.Value, *, code: str
) -> None:
    host.store(_narrow(host, host.load(x), signed=code in "silx"), out)


@implements(r"_ZL\d+__(half_as_u?short6__half|u?short_as_half[st])_nbst")
def _same_bits(host: HostBuilder, out: ir.Value, x: ir.Value) -> None:
    host.store(host.load(x), out)


@implements("_ZL9atomicAddP6__halfS__nbst")
def _atomic_add(host: HostBuilder, out: ir.Value, address: ir.Value, x: ir.Value) -> None:
    """Two atomics make one, since no other thread can run between them."""
    cell, value = host.load(address), host.load(x)
    old = host.atomic_rmw("or", cell, value.type(0), "monotonic")
    total = _narrow(host, host.fadd(_widen(host, old), _widen(host, value)))
    host.atomic_rmw("xchg", cell, total, "monotonic")
    host.store(old, out)
