"""A float to a small constant power, as a product."""

from llvmlite import ir

EXPONENTS = range(1, 65)


def multiplied_out(builder: ir.IRBuilder, base: ir.Value, exponent: int) -> ir.Value:
    """Return a float to one of the `EXPONENTS`, in stock's order and so with its rounding."""
    square, product = base, None
    for bit in reversed(f"{exponent:b}"):
        if bit == "1":
            product = square if product is None else builder.fmul(product, square)
        square = builder.fmul(square, square)
    return product
