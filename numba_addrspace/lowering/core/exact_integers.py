"""Integer operations that have NumPy's value for all operands, at any width."""

from llvmlite import ir

from numba_addrspace._numba import cgutils


def floor_divmod(
    builder: ir.IRBuilder, is_signed: bool, x: ir.Value, y: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """Round down. As in NumPy, both results are 0 for a divisor of 0."""
    zero, one = x.type(0), x.type(1)
    if not is_signed:
        divisor = builder.select(is_zero := cgutils.is_null(builder, y), one, y)
        return builder.select(is_zero, zero, builder.udiv(x, divisor)), builder.urem(x, divisor)
    would_trap = builder.icmp_unsigned("<=", builder.add(y, one), one)  # 0 and -1
    divisor = builder.select(would_trap, one, y)
    quotient = builder.sdiv(x, divisor)
    rest = builder.sub(x, builder.mul(quotient, divisor))
    has_other_sign = builder.icmp_signed("<", builder.xor(rest, y), zero)
    is_over = builder.and_(cgutils.is_not_null(builder, rest), has_other_sign)
    floor = builder.sub(quotient, builder.zext(is_over, x.type))
    return (
        builder.select(would_trap, builder.mul(x, y), floor),
        builder.select(is_over, builder.add(rest, y), rest),
    )


def shift(
    builder: ir.IRBuilder, is_left: bool, is_signed: bool, x: ir.Value, count: ir.Value
) -> ir.Value:
    """A count past the width, or a negative one, shifts every bit out."""
    last = x.type.width - 1
    is_within = builder.icmp_unsigned("<=", count, count.type(last))
    bits = builder.select(is_within, builder.trunc(count, x.type), x.type(last))
    if is_signed and not is_left:
        return builder.ashr(x, bits)
    return builder.select(is_within, (builder.shl if is_left else builder.lshr)(x, bits), x.type(0))


def integer_power(
    builder: ir.IRBuilder, is_signed: bool, base: ir.Value, exponent: ir.Value
) -> ir.Value:
    """Square and multiply. A negative power, which NumPy refuses, is truncated."""
    one, word = base.type(1), cgutils.intp_t
    is_whole = builder.icmp_signed(">=", exponent, exponent.type(0))
    for unit_base in (1, -1)[: 1 + is_signed]:
        is_whole = builder.or_(is_whole, builder.icmp_signed("==", base, base.type(unit_base)))
    starts = builder.select(is_whole, one, base.type(0)), base, builder.trunc(exponent, word)

    entry, loop, done = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    power, square, bits = phis = [builder.phi(start.type) for start in starts]
    factor = builder.select(builder.trunc(bits, cgutils.bool_t), square, one)
    steps = builder.mul(power, factor), builder.mul(square, square), builder.lshr(bits, word(1))
    for phi, start, step in zip(phis, starts, steps, strict=True):
        phi.add_incoming(start, entry)
        phi.add_incoming(step, loop)
    builder.cbranch(cgutils.is_null(builder, steps[2]), done, loop)
    builder.position_at_end(done)
    return steps[0]


def greatest_common_divisor(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """Euclid's algorithm, on unsigned operands."""
    entry = builder.block
    test, step, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    dividend, divisor = builder.phi(x.type), builder.phi(x.type)
    builder.cbranch(cgutils.is_null(builder, divisor), done, step)
    builder.position_at_end(step)
    rest = builder.urem(dividend, divisor)
    builder.branch(test)
    for phi, start, following in (dividend, x, divisor), (divisor, y, rest):
        phi.add_incoming(start, entry)
        phi.add_incoming(following, step)
    builder.position_at_end(done)
    return dividend
