"""libdevice's functions of integers and of bits."""

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.emulator.implementations.builder import DOUBLE, WORD, HostBuilder, implements

_UNSIGNED = "(?P<unsigned>u?)"


def _widened(host: HostBuilder, unsigned: str, *operands: ir.Value) -> list[ir.Value]:
    """Return them in twice as many bits, where no sum or product overflows."""
    extend = host.zext if unsigned else host.sext
    return [extend(x, ir.IntType(2 * x.type.width)) for x in operands]


def _joined(host: HostBuilder, high: ir.Value, low: ir.Value) -> ir.Value:
    return host.or_(host.shl(host.zext(high, WORD), WORD(32)), host.zext(low, WORD))


@implements("__nv_ffs(ll)?")
def _first_set(host: HostBuilder, x: ir.Value) -> ir.Value:
    place = host.add(host.cttz(x, cgutils.false_bit), x.type(1))
    return host.select(cgutils.is_null(host, x), x, place)


@implements(f"__nv_{_UNSIGNED}mul(64)?hi")
def _high_product(host: HostBuilder, x: ir.Value, y: ir.Value, *, unsigned: str) -> ir.Value:
    product = host.mul(*_widened(host, unsigned, x, y))
    return host.trunc(host.lshr(product, product.type(x.type.width)), x.type)


@implements(f"__nv_{_UNSIGNED}mul24")
def _product_of_24_bits(host: HostBuilder, *operands: ir.Value, unsigned: str) -> ir.Value:
    return host.mul(*_widened(host, unsigned, *(host.trunc(x, ir.IntType(24)) for x in operands)))


@implements(f"__nv_{_UNSIGNED}(?P<rounds_up>r?)hadd")
def _average(host: HostBuilder, *operands: ir.Value, unsigned: str, rounds_up: str) -> ir.Value:
    total = host.add(*_widened(host, unsigned, *operands))
    return host.ashr(host.add(total, WORD(int(bool(rounds_up)))), WORD(1))


@implements(f"__nv_{_UNSIGNED}sad")
def _add_distance(
    host: HostBuilder, x: ir.Value, y: ir.Value, z: ir.Value, *, unsigned: str
) -> ir.Value:
    distance = _absolute(host, host.sub(*_widened(host, unsigned, x, y)))
    return host.add(host.trunc(distance, z.type), z)


@implements(f"__nv_{_UNSIGNED}(ll)?(?P<name>min|max)")
def _extremum(host: HostBuilder, x: ir.Value, y: ir.Value, *, unsigned: str, name: str) -> ir.Value:
    return host.named(f"llvm.{unsigned or 's'}{name}.{x.type}", x, y)


@implements("__nv_(ll)?abs")
def _absolute(host: HostBuilder, x: ir.Value) -> ir.Value:
    return host.named(f"llvm.abs.{x.type}", x, cgutils.false_bit)


@implements("__nv_byte_perm")
def _permute(host: HostBuilder, x: ir.Value, y: ir.Value, selector: ir.Value) -> ir.Value:
    """Each of the selector's four lowest nibbles picks one of the eight bytes, by three bits."""
    source, picks, result = _joined(host, y, x), host.zext(selector, WORD), WORD(0)
    for place in range(4):
        pick = host.and_(host.lshr(picks, WORD(4 * place)), WORD(7))
        byte = host.and_(host.lshr(source, host.mul(pick, WORD(8))), WORD(0xFF))
        result = host.or_(result, host.shl(byte, WORD(8 * place)))
    return result


implements("__nv_brev(ll)?")(lambda host, x: host.bitreverse(x))
implements("__nv_clz(ll)?")(lambda host, x: host.ctlz(x, cgutils.false_bit))
implements("__nv_popc(ll)?")(lambda host, x: host.ctpop(x))
implements("__nv_(float|int|double|longlong)_as_[a-z]+")(
    lambda host, x: host.bitcast(x, host.result)
)
implements("__nv_double2loint")(lambda host, x: host.bitcast(x, WORD))
implements("__nv_double2hiint")(lambda host, x: host.lshr(host.bitcast(x, WORD), WORD(32)))
implements("__nv_hiloint2double")(lambda host, *both: host.bitcast(_joined(host, *both), DOUBLE))
