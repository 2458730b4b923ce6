"""numba-cuda's own `float16` and `bfloat16`: inline PTX, and the C++ that it links.

Each operation is done in float64 and then rounded.
"""

import math
from collections.abc import Callable

from llvmlite import ir

from numba_addrspace.emulator.implementations.arithmetic import (
    libm,
    reciprocal,
    saturate,
    to_integer,
)
from numba_addrspace.emulator.implementations.builder import DOUBLE, WORD, HostBuilder, implements
from numba_addrspace.emulator.implementations.rounding_modes import TO_WHOLE
from numba_addrspace.lowering.ptx.half_precision import integer_to_odd

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FROM_LIBM = "ceil cos exp exp2 exp10 floor log log2 log10 rint sin sqrt tanh trunc fma"
_RENAMED = {"abs": "fabs", "max": "fmax", "min": "fmin", "tanh_approx": "tanh"}
_OPERATORS = {"pl": "add", "mi": "sub", "ml": "mul", "dv": "div", "ng": "neg", "ps": "pos"}


def _by_libm(name: str) -> Callable[..., ir.Value]:
    return lambda host, *operands: libm(host, name, *operands)


def _comparison(compare: Callable[..., ir.Value], operator: str) -> Callable[..., ir.Value]:
    return lambda host, x, y: compare(host, operator, x, y)


def _keeping_nan(name: str) -> Callable[..., ir.Value]:
    return lambda host, x, y: host.named(f"llvm.{name}.f64", x, y)


def _fma_relu(host: HostBuilder, *operands: ir.Value) -> ir.Value:
    return _keeping_nan("maximum")(host, libm(host, "fma", *operands), DOUBLE(0))


def _sign_of_infinity(host: HostBuilder, x: ir.Value) -> ir.Value:
    above, below = (host.fcmp_ordered("==", x, DOUBLE(end)) for end in (math.inf, -math.inf))
    return host.sub(host.zext(above, WORD), host.zext(below, WORD))


_FUNCTIONS: dict[str, Callable[..., ir.Value]] = {
    "add": HostBuilder.fadd,
    "sub": HostBuilder.fsub,
    "mul": HostBuilder.fmul,
    "div": HostBuilder.fdiv,
    "neg": HostBuilder.fneg,
    "pos": lambda host, x: x,
    "rcp": reciprocal,
    "rsqrt": lambda host, x: reciprocal(host, libm(host, "sqrt", x)),
    "max_nan": _keeping_nan("maximum"),
    "min_nan": _keeping_nan("minimum"),
    "fma_relu": _fma_relu,
    "isinf": _sign_of_infinity,
    "isnan": lambda host, x: host.fcmp_unordered("uno", x, x),
    **{name: _by_libm(_RENAMED.get(name, name)) for name in [*_FROM_LIBM.split(), *_RENAMED]},
    **{name: _comparison(HostBuilder.fcmp_ordered, op) for name, op in _COMPARISONS.items()},
    **{
        f"{name}u": _comparison(HostBuilder.fcmp_unordered, op) for name, op in _COMPARISONS.items()
    },
}

_MANGLED = "(?P<mangled>6__half|13__nv_bfloat16)"
_SPELLED = "(?P<spelled>half|bfloat16)"
_ROUNDING = "(_(?P<rounding>r[nzdu]))?"
_SIGNED = "acsilx"  # as C++ mangles them


def _format(name: str) -> str:
    return "bf16" if "bfloat16" in name else "f16"


def _narrow(
    host: HostBuilder, half: str, x: ir.Value, signed: bool, rounding: str = "rn"
) -> ir.Value:
    if isinstance(x.type, ir.IntType):
        x = (host.sitofp if signed else host.uitofp)(integer_to_odd(host, x, signed), DOUBLE)
    return host.to_half(half, x, rounding)


def _cast(host: HostBuilder, x: ir.Value, wanted: ir.Type, signed: bool, rounding: str) -> ir.Value:
    if not isinstance(wanted, ir.IntType):
        return host.fptrunc(x, wanted)
    whole = host.fptrunc(libm(host, TO_WHOLE[rounding], x), ir.FloatType())
    return to_integer(host, whole, wanted, signed)


@implements(r"cvt\.(rni\.)?(?P<kind>[fsu])\d+\.f16 \$0, \$1;")
def _cvt_from(host: HostBuilder, bits: ir.Value, *, kind: str) -> ir.Value:
    return _cast(host, host.from_half("f16", bits), host.result, kind == "s", "rn")


@implements(r"cvt\.rn\.f16\.(?P<kind>[su])\d+ \$0, \$1;")
def _cvt_to(host: HostBuilder, x: ir.Value, *, kind: str) -> ir.Value:
    return _narrow(host, "f16", x, kind == "s")


# The C++ functions take the address of their result, and then that of each operand.


@implements(
    rf"_ZL\d+(__)?h(?P<name>{'|'.join(_FUNCTIONS)})(_rn|(?P<sat>_sat))?{_MANGLED}(S_)*_nbst"
)
def _function(
    host: HostBuilder, out: ir.Value, *operands: ir.Value, name: str, sat: str | None, mangled: str
) -> None:
    half = _format(mangled)
    result = _FUNCTIONS[name](host, *(host.from_half(half, host.load(x)) for x in operands))
    if result.type == DOUBLE:
        result = host.to_half(half, saturate(host, result) if sat else result)
    host.store(host.convert(result, out.type.pointee), out)


@implements(rf"_Z(?P<code>(?i:{'|'.join(_OPERATORS | _COMPARISONS)}))RK?{_MANGLED}(S1_|RKS_)?_nbst")
def _operator(host: HostBuilder, *pointers: ir.Value, code: str, mangled: str) -> None:
    name = "neu" if code == "ne" else _OPERATORS.get(code.lower(), code)
    _function(host, *pointers, name=name, sat=None, mangled=mangled)


@implements(
    rf"_ZL\d+__(half|bfloat16)2(?P<kind>u?)(float|char|short|int|ll){_ROUNDING}{_MANGLED}_nbst"
)
def _from_half(
    host: HostBuilder, out: ir.Value, x: ir.Value, *, kind: str, rounding: str | None, mangled: str
) -> None:
    wide = host.from_half(_format(mangled), host.load(x))
    host.store(_cast(host, wide, out.type.pointee, not kind, rounding or "rn"), out)


@implements(rf"_ZL\d+__(?P<kind>u?)(float|double|short|int|ll)2{_SPELLED}{_ROUNDING}\w_nbst")
def _to_half(
    host: HostBuilder, out: ir.Value, x: ir.Value, *, kind: str, rounding: str | None, spelled: str
) -> None:
    host.store(_narrow(host, _format(spelled), host.load(x), not kind, rounding or "rn"), out)


@implements(rf"_ZN{_MANGLED}C1E(?P<code>[fdsilxtjmy])_nbst")
def _construct(
    host: HostBuilder, unused: ir.Value, out: ir.Value, x: ir.Value, *, code: str, mangled: str
) -> None:
    host.store(_narrow(host, _format(mangled), host.load(x), code in _SIGNED), out)


@implements(rf"_ZN{_MANGLED}C1E(?P<source>6__half|13__nv_bfloat16)_nbst")
def _construct_from_the_other(
    host: HostBuilder, unused: ir.Value, out: ir.Value, x: ir.Value, *, source: str, mangled: str
) -> None:
    host.store(host.to_half(_format(mangled), host.from_half(_format(source), host.load(x))), out)


@implements("____nv_bfloat16__ZNK13__nv_bfloat16cvbEv_1")
def _is_nonzero(host: HostBuilder, out: ir.Value, x: ir.Value) -> None:
    truth = host.fcmp_unordered("!=", host.from_half("bf16", host.load(x)), DOUBLE(0))
    host.store(host.convert(truth, out.type.pointee), out)


@implements(r"____nv_bfloat16__ZNK13__nv_bfloat16cv(?P<code>[fahcsilxtjmy])Ev_1")
def _conversion_operator(host: HostBuilder, out: ir.Value, x: ir.Value, *, code: str) -> None:
    wide = host.from_half("bf16", host.load(x))
    host.store(_cast(host, wide, out.type.pointee, code in _SIGNED, "rz"), out)


@implements(r"_ZL\d+__((half|bfloat16)_as_u?short\w+|u?short_as_(half|bfloat16)[st])_nbst")
def _same_bits(host: HostBuilder, out: ir.Value, x: ir.Value) -> None:
    host.store(host.load(x), out)


@implements(f"_ZL9atomicAddP{_MANGLED}S__nbst")
def _atomic_add(
    host: HostBuilder, out: ir.Value, address: ir.Value, x: ir.Value, *, mangled: str
) -> None:
    """Two atomics make one, since no other thread can run between them."""
    half, cell, value = _format(mangled), host.load(address), host.load(x)
    old = host.atomic_rmw("or", cell, value.type(0), "monotonic")
    total = host.fadd(host.from_half(half, old), host.from_half(half, value))
    host.atomic_rmw("xchg", cell, host.to_half(half, total), "monotonic")
    host.store(old, out)
