"""Conversions and arithmetic of `float16` and `bfloat16`, which are both held as 16-bit integers.

numba-cuda calls C++ for these, which NVRTC must compile and our optimiser cannot read.
"""

import functools
import math

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils, float16
from numba_addrspace.lowering.core.compute_capability import architecture
from numba_addrspace.lowering.ptx.primitives import HostBuilder, Primitive, primitive

BITS = ir.IntType(16)
SIGN, MAGNITUDE = BITS(-0x8000), BITS(0x7FFF)
TESTS = {"lt": "<", "le": "<=", "eq": "==", "neu": "!=", "ge": ">=", "gt": ">"}

_WORD, _FLOAT, _DOUBLE = ir.IntType(32), ir.FloatType(), ir.DoubleType()
_FLOAT_DIGITS = 24
_NAN = MAGNITUDE  # the one that PTX gives
_ONE, _MINUS_ONE, _MINUS_ZERO = BITS(0x3F80), BITS(0x3F80 - 0x8000), SIGN  # as bfloat16


def widen(builder: ir.IRBuilder, half: types.Type, bits: ir.Value) -> ir.Value:
    """Return the `float32` of the same value."""
    if half == float16:
        return _from_float16(builder, _FLOAT, bits)
    return builder.bitcast(builder.shl(builder.zext(bits, _WORD), _WORD(16)), _FLOAT)


def narrow(builder: ir.IRBuilder, half: types.Type, x: ir.Value) -> ir.Value:
    """Round a `float32` or a `float64` to the nearest half, with ties to even."""
    source = {"width": 32, "register": "f"} if x.type == _FLOAT else {"width": 64, "register": "d"}
    if half == float16:
        return _to_float16(builder, BITS, x, **source)
    if architecture() >= ((8, 0) if x.type == _FLOAT else (9, 0)):
        return _to_bfloat16(builder, BITS, x, **source)
    x = x if x.type == _FLOAT else _double_to_odd(builder, x)
    word = builder.bitcast(x, _WORD)
    is_odd = builder.and_(builder.lshr(word, _WORD(16)), _WORD(1))
    rounded = builder.lshr(builder.add(word, builder.add(is_odd, _WORD(0x7FFF))), _WORD(16))
    return builder.select(builder.fcmp_unordered("uno", x, x), _NAN, builder.trunc(rounded, BITS))


def from_integer(builder: ir.IRBuilder, half: types.Type, n: ir.Value, is_signed: bool) -> ir.Value:
    """Round an integer to the nearest half."""
    if half != float16:  # which overflows before float32 has to round
        n = integer_to_odd(builder, n, is_signed)
    return narrow(builder, half, (builder.sitofp if is_signed else builder.uitofp)(n, _FLOAT))


def arithmetic(
    builder: ir.IRBuilder, half: types.Type, operation: str, x: ir.Value, y: ir.Value
) -> ir.Value:
    """Do "add", "sub", "mul" or "div". `float32` is so much wider that two roundings equal one."""
    if operation != "div" and (half == float16 or architecture() >= (9, 0)):
        return _OPERATIONS[operation, _suffix(half)](builder, BITS, x, y)
    if operation != "div" and architecture() >= (8, 0):
        terms = {"add": (x, _ONE, y), "sub": (y, _MINUS_ONE, x), "mul": (x, y, _MINUS_ZERO)}
        return _bfloat16_fma(builder, BITS, *terms[operation])
    wide = widen(builder, half, x), widen(builder, half, y)
    if operation == "div" and half != float16:
        return narrow(builder, half, _near_quotient(builder, *wide))
    return narrow(builder, half, getattr(builder, f"f{operation}")(*wide))


def _suffix(half: types.Type) -> str:
    return "f16" if half == float16 else "bf16"


def _near_quotient(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """No quotient of 8-bit numbers is so near a tie that two ulps of `float32` could matter."""
    is_huge = builder.fcmp_ordered(">=", builder.fmul(y, y), _FLOAT(math.inf))  # or it would give 0
    scale = builder.select(is_huge, _FLOAT(0.25), _FLOAT(1))
    return builder.fmul(_divide_roughly(builder, _FLOAT, x, builder.fmul(y, scale)), scale)


def with_sign(builder: ir.IRBuilder, half: types.Type, operation: str, x: ir.Value) -> ir.Value:
    """Do "neg" or "abs"."""
    if half == float16:
        return _SIGN_OPERATIONS[operation](builder, BITS, x)
    return _change_sign(operation, builder, x)


def _change_sign(operation: str, builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return builder.xor(x, SIGN) if operation == "neg" else builder.and_(x, MAGNITUDE)


def compare_float16(builder: ir.IRBuilder, test: str, x: ir.Value, y: ir.Value) -> ir.Value:
    """Do one of `TESTS`, which have PTX's names."""
    return cgutils.is_not_null(builder, _compare_float16(builder, BITS, x, y, test=test))


# To round twice can be wrong, unless the first rounding is to odd: it cuts digits off, and sets the
# last that it keeps if any of those was set. No tie can then appear that was not there.


def _double_to_odd(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    nearest = builder.fptrunc(x, _FLOAT)
    back = builder.fpext(nearest, _DOUBLE)
    # The two have one sign, so their bits are in the order of their magnitudes.
    is_beyond = builder.icmp_unsigned(">", *(builder.bitcast(v, cgutils.intp_t) for v in (back, x)))
    cut = builder.sub(builder.bitcast(nearest, _WORD), builder.zext(is_beyond, _WORD))
    odd = builder.bitcast(builder.or_(cut, _WORD(1)), _FLOAT)
    return builder.select(builder.fcmp_ordered("!=", back, x), odd, nearest)


def integer_to_odd(builder: ir.IRBuilder, n: ir.Value, is_signed: bool) -> ir.Value:
    """Round an integer to odd, so that it converts to `float32` exactly."""
    if n.type.width <= _FLOAT_DIGITS:
        return n
    digits = builder.xor(n, builder.ashr(n, n.type(n.type.width - 1))) if is_signed else n
    zeros = builder.ctlz(builder.or_(digits, n.type(1)), cgutils.false_bit)
    lost = builder.lshr(builder.lshr(n.type(-1), zeros), n.type(_FLOAT_DIGITS))
    carry = builder.add(builder.and_(n, lost), lost)
    return builder.and_(builder.or_(n, carry), builder.not_(lost))


@primitive("cvt.f32.f16 $0, $1;", "=f,h")
def _from_float16(host: HostBuilder, bits: ir.Value) -> ir.Value:
    return host.fptrunc(host.from_half("f16", bits), _FLOAT)


@primitive("cvt.rn.f16.f{width} $0, $1;", "=h,{register}")
def _to_float16(host: HostBuilder, x: ir.Value, *, width: str) -> ir.Value:
    return host.to_half("f16", x)


@primitive("cvt.rn.bf16.f{width} $0, $1;", "=h,{register}")
def _to_bfloat16(host: HostBuilder, x: ir.Value, *, width: str) -> ir.Value:
    return host.to_half("bf16", x)


def _operation(name: str, suffix: str) -> Primitive:
    # With no `.rn`, a product may be fused into a sum. optimiser/contraction.py decides where.
    @primitive(f"{name}.{suffix} $0, $1, $2;", "=h,h,h")
    def operation(host: HostBuilder, *operands: ir.Value) -> ir.Value:
        wide = (host.from_half(suffix, bits) for bits in operands)
        return host.to_half(suffix, getattr(host, f"f{name}")(*wide))

    return operation


_OPERATIONS = {(n, s): _operation(n, s) for n in ("add", "sub", "mul") for s in ("f16", "bf16")}
_SIGN_OPERATIONS = {
    name: primitive(f"{name}.f16 $0, $1;", "=h,h")(functools.partial(_change_sign, name))
    for name in ("neg", "abs")
}


@primitive("{{ .reg .pred p; setp.{test}.f16 p, $1, $2; selp.b16 $0, 1, 0, p; }}", "=h,h,h")
def _compare_float16(host: HostBuilder, *operands: ir.Value, test: str) -> ir.Value:
    compare = host.fcmp_unordered if test == "neu" else host.fcmp_ordered
    return host.zext(compare(TESTS[test], *(host.from_half("f16", x) for x in operands)), BITS)


@primitive("div.approx.f32 $0, $1, $2;", "=f,f,f")
def _divide_roughly(host: HostBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    return host.fdiv(x, y)


@primitive("fma.rn.bf16 $0, $1, $2, $3;", "=h,h,h,h")
def _bfloat16_fma(host: HostBuilder, *operands: ir.Value) -> ir.Value:
    x, y, z = (host.from_half("bf16", bits) for bits in operands)
    return host.to_half("bf16", host.fadd(host.fmul(x, y), z))
