"""libdevice's arithmetic and conversions that name a rounding mode."""

from collections.abc import Callable

from llvmlite import ir

from numba_addrspace.emulator.implementations.arithmetic import libm, reciprocal, to_integer
from numba_addrspace.emulator.implementations.builder import DOUBLE, WORD, HostBuilder, implements

TO_WHOLE = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}

_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_MODE = "_(?P<mode>r[nzdu])"
_MODES = {"rz": 0, "rn": 1, "ru": 2, "rd": 3}  # as `llvm.set.rounding` numbers them
_OPERATIONS: dict[str, Callable[..., ir.Value]] = {
    "add": HostBuilder.fadd,
    "sub": HostBuilder.fsub,
    "mul": HostBuilder.fmul,
    "div": HostBuilder.fdiv,
    "rcp": reciprocal,
    "sqrt": lambda host, x: libm(host, "sqrt", x),
    "ma": lambda host, *operands: libm(host, "fma", *operands),
}


def _rounded(
    host: HostBuilder, mode: str, operation: Callable[..., ir.Value], *operands: ir.Value
) -> ir.Value:
    """Have the processor round an operation in that mode.

    LLVM would fold the operation, or move it past the changes of mode. So its operands, and the
    change back, depend on a zero that is known only once the mode has been set.
    """
    if mode == "rn":
        return operation(host, *operands)

    def set_mode(number: ir.Value) -> None:
        host.named("llvm.set.rounding", number, result=ir.VoidType())

    def held_back(x: ir.Value) -> ir.Value:
        bits = _bits(host, x)
        return host.bitcast(host.or_(bits, host.zext(zero, bits.type)), x.type)

    set_mode(_INT(_MODES[mode]))
    zero = host.sub(host.named("llvm.get.rounding", result=_INT), _INT(_MODES[mode]))
    result = operation(host, *map(held_back, operands))
    set_mode(host.add(_INT(_MODES["rn"]), host.and_(zero, host.trunc(_bits(host, result), _INT))))
    return result


def _bits(host: HostBuilder, x: ir.Value) -> ir.Value:
    return host.bitcast(x, WORD if x.type in (DOUBLE, WORD) else _INT)


@implements(f"__nv_[df](?P<name>{'|'.join(_OPERATIONS)})f?{_MODE}")
def _arithmetic(host: HostBuilder, *operands: ir.Value, name: str, mode: str) -> ir.Value:
    return _rounded(host, mode, _OPERATIONS[name], *operands)


@implements("__nv_frsqrt_rn")
def _reciprocal_root(host: HostBuilder, x: ir.Value) -> ir.Value:
    return host.fptrunc(reciprocal(host, libm(host, "sqrt", host.fpext(x, DOUBLE))), _FLOAT)


@implements(f"__nv_double2float{_MODE}")
def _narrow(host: HostBuilder, x: ir.Value, *, mode: str) -> ir.Value:
    return _rounded(host, mode, lambda host, x: host.fptrunc(x, _FLOAT), x)


@implements(f"__nv_(?P<unsigned>u?)(int|ll)2(float|double){_MODE}")
def _from_integer(host: HostBuilder, n: ir.Value, *, unsigned: str, mode: str) -> ir.Value:
    convert = host.uitofp if unsigned else host.sitofp
    x = _rounded(host, mode, lambda host, n: convert(n, host.result), n)
    # x86 converts an unsigned integer by subtracting, which makes -0.0 of 0 when it rounds down.
    return host.select(host.icmp_signed("==", n, n.type(0)), x.type(0), x)


@implements(f"__nv_(float|double)2(?P<unsigned>u?)(int|ll){_MODE}")
def _to_integer(host: HostBuilder, x: ir.Value, *, unsigned: str, mode: str) -> ir.Value:
    return to_integer(host, libm(host, TO_WHOLE[mode], x), host.result, signed=not unsigned)


implements("__nv_float2half_rn")(lambda host, x: host.to_half("f16", x))
implements("__nv_half2float")(lambda host, bits: host.fptrunc(host.from_half("f16", bits), _FLOAT))
