"""libdevice's elementary functions, and instructions whose edge cases only a GPU defines."""

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.emulator.implementations.builder import DOUBLE, HostBuilder, implements

_INT = ir.IntType(32)
_LIBM = (
    "acosh?|asinh?|atan[h2]?|cbrt|ceil|copysign|cosh?|erfc?|exp(2|10|m1)?|fabs|fdim|floor|fmax?"
    "|fmin|fmod|hypot|ilogb|[jy][01n]|ldexp|[lt]gamma|log(2|10|1p|b)?|nearbyint|nextafter|pow"
    "|remainder|rint|round|scalbn|sinh?|sqrt|tanh?|trunc"
)


def libm(host: HostBuilder, name: str, x: ir.Value, *others: ir.Value) -> ir.Value:
    """Call the C library's function of the precision of `x`."""
    return host.named(name if x.type == DOUBLE else f"{name}f", x, *others)


def to_integer(host: HostBuilder, x: ir.Value, wanted: ir.IntType, signed: bool) -> ir.Value:
    """Convert as PTX's `cvt` does: it saturates, and has its own ideas about NaN."""
    name = f"llvm.fpto{'s' if signed else 'u'}i.sat.{wanted}.{x.type.intrinsic_name}"
    for_nan = 1 << wanted.width - 1 if x.type == DOUBLE or wanted.width == 64 else 0
    number = host.named(name, x, result=wanted)
    return host.select(host.fcmp_unordered("uno", x, x), wanted(for_nan), number)


def reciprocal(host: HostBuilder, x: ir.Value) -> ir.Value:
    return host.fdiv(x.type(1), x)


def saturate(host: HostBuilder, x: ir.Value) -> ir.Value:
    return libm(host, "fmin", libm(host, "fmax", x, x.type(0)), x.type(1))


@implements("fpto(?P<sign>[su])i")
def _convert(host: HostBuilder, x: ir.Value, *, sign: str) -> ir.Value:
    return to_integer(host, x, ir.IntType(max(host.result.width, 16)), sign == "s")


@implements("(?P<opcode>shl|lshr|ashr)")
def _shift(host: HostBuilder, x: ir.Value, count: ir.Value, *, opcode: str) -> ir.Value:
    """PTX takes 32 bits of the count and clamps them, where a CPU would wrap."""
    if x.type.width > 32:
        count = host.and_(count, count.type(0xFFFFFFFF))
    last = count.type(x.type.width - 1)
    beyond = host.ashr(x, last) if opcode == "ashr" else x.type(0)
    return host.select(
        host.icmp_unsigned(">", count, last), beyond, getattr(host, opcode)(x, count)
    )


@implements("(?P<opcode>[su](div|rem))")
def _divide(host: HostBuilder, x: ir.Value, y: ir.Value, *, opcode: str) -> ir.Value:
    """A GPU gives some number where a CPU would kill the process."""
    traps = cgutils.is_null(host, y)
    if opcode.startswith("s"):
        lowest = host.icmp_signed("==", x, x.type(-(1 << x.type.width - 1)))
        traps = host.or_(traps, host.and_(lowest, host.icmp_signed("==", y, y.type(-1))))
    return getattr(host, opcode)(x, host.select(traps, y.type(1), y))


@implements(f"__nv_(fast_)?(?P<name>({_LIBM})f?)")
def _same_in_c(host: HostBuilder, *operands: ir.Value, name: str) -> ir.Value:
    return host.named(name, *operands, result=host.result)


@implements("__nv_ll(?P<name>rint|round)f?")
def _round_to_integer(host: HostBuilder, x: ir.Value, *, name: str) -> ir.Value:
    return to_integer(host, libm(host, name, x), host.result, signed=True)


@implements("__nv_modff?")
def _modf(host: HostBuilder, x: ir.Value, whole: ir.Value) -> ir.Value:
    host.store(libm(host, "trunc", x), whole)
    fraction = host.select(_is_infinite(host, x), x.type(0), libm(host, "fmod", x, x.type(1)))
    return libm(host, "copysign", fraction, x)


@implements("__nv_frexpf?")
def _frexp(host: HostBuilder, x: ir.Value, exponent: ir.Value) -> ir.Value:
    name = f"llvm.frexp.{x.type.intrinsic_name}.i32"
    parts = host.named(name, x, result=ir.LiteralStructType([x.type, _INT]))
    host.store(host.extract_value(parts, 1), exponent)
    return host.extract_value(parts, 0)


@implements("__nv_(fast_)?sincosf?")
def _sincos(host: HostBuilder, x: ir.Value, sine: ir.Value, cosine: ir.Value) -> None:
    host.store(libm(host, "sin", x), sine)
    host.store(libm(host, "cos", x), cosine)


@implements("__nv_isinf[df]")
def _is_infinite(host: HostBuilder, x: ir.Value) -> ir.Value:
    return host.fcmp_ordered("==", libm(host, "fabs", x), x.type(float("inf")))


@implements("__nv_(isfinited|finitef)")
def _is_finite(host: HostBuilder, x: ir.Value) -> ir.Value:
    return host.fcmp_ordered("<", libm(host, "fabs", x), x.type(float("inf")))


@implements("__nv_signbit[df]")
def _sign_bit(host: HostBuilder, x: ir.Value) -> ir.Value:
    return host.fcmp_ordered("<", libm(host, "copysign", x.type(1), x), x.type(0))


@implements("__nv_powif?")
def _integer_power(host: HostBuilder, x: ir.Value, n: ir.Value) -> ir.Value:
    power = libm(host, "pow", host.fpext(x, DOUBLE), host.sitofp(n, DOUBLE))
    return host.fptrunc(power, x.type)


implements("__nv_isnan[df]")(lambda host, x: host.fcmp_unordered("uno", x, x))
implements("__nv_rsqrtf?")(lambda host, x: reciprocal(host, libm(host, "sqrt", x)))
implements("__nv_saturatef")(saturate)
implements("__nv_fast_fdividef")(lambda host, x, y: host.fdiv(x, y))
implements(r"tanh\.approx\.f32 \$0, \$1;")(lambda host, x: libm(host, "tanh", x))
