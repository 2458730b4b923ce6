"""Memory as words of up to 16 bytes, each of which moves in one instruction."""

import functools
import math
from collections.abc import Iterator, Sequence

from llvmlite import ir

from numba_addrspace.types.hardware import VECTOR_BYTES

_I32 = ir.IntType(32)


def word(nbytes: int) -> ir.Type:
    """Return the type of a word. NVVM would split a vector of lanes narrower than 32 bits."""
    return ir.IntType(8 * nbytes) if nbytes <= 4 else ir.VectorType(_I32, nbytes // 4)


def words(nbytes: int, alignment: int) -> ir.ArrayType:
    """Return the type of a record, as the widest words that `alignment` allows."""
    width = math.gcd(nbytes, alignment, VECTOR_BYTES)
    return ir.ArrayType(word(width), nbytes // width)


def join(builder: ir.IRBuilder, parts: Sequence[ir.Value]) -> ir.Value:
    """Return the word in which `parts`, all of one type, lie side by side."""
    nbytes = len(parts) * (size := size_of(parts[0].type))
    if len(parts) == 1:
        return builder.bitcast(parts[0], word(nbytes))
    if size < 4:
        lane, count = word(min(nbytes, 4)), min(nbytes, 4) // size
        wide = (builder.zext(part, lane) for part in parts)
        shifted = [builder.shl(part, lane(n % count * 8 * size)) for n, part in enumerate(wide)]
        groups = (shifted[n : n + count] for n in range(0, len(parts), count))
        return join(builder, [functools.reduce(builder.or_, group) for group in groups])
    vector = ir.VectorType(parts[0].type, len(parts))(ir.Undefined)
    for n, part in enumerate(parts):
        vector = builder.insert_element(vector, part, _I32(n))
    return builder.bitcast(vector, word(nbytes))


def split(builder: ir.IRBuilder, bits: ir.Value, part: ir.Type) -> list[ir.Value]:
    """Undo `join`, into values of the type `part`."""
    count = (nbytes := size_of(bits.type)) // (size := size_of(part))
    if count == 1:
        return [builder.bitcast(bits, part)]
    if size < 4:
        lanes = split(builder, bits, word(min(nbytes, 4)))
        shifts = range(0, 8 * min(nbytes, 4), 8 * size)
        return [builder.trunc(builder.lshr(x, x.type(n)), part) for x in lanes for n in shifts]
    vector = builder.bitcast(bits, ir.VectorType(part, count))
    return [builder.extract_element(vector, _I32(n)) for n in range(count)]


def size_of(held: ir.Type) -> int:
    """Return the bytes in a number or a vector."""
    if isinstance(held, ir.VectorType):
        return held.count * size_of(held.element)
    return {"float": 4, "double": 8}.get(str(held)) or held.width // 8


def pointing_at(builder: ir.IRBuilder, pointer: ir.Value, pointee: ir.Type) -> ir.Value:
    """Return `pointer` as one to `pointee`, in the same space."""
    return builder.bitcast(pointer, pointee.as_pointer(pointer.type.addrspace))


def read_record(builder: ir.IRBuilder, pointer: ir.Value, alignment: int) -> ir.Value:
    """Load the record at `pointer` as words."""
    whole = words(pointer.type.pointee.count, alignment)
    return builder.load(pointing_at(builder, pointer, whole), align=alignment)


def write_record(builder: ir.IRBuilder, source: ir.Value, target: ir.Value, alignment: int) -> None:
    """Copy a record to `target` in words. If `source` is a temporary, it ends up in registers."""
    whole = words(target.type.pointee.count, alignment)
    value = builder.load(pointing_at(builder, source, whole), align=1)
    builder.store(value, pointing_at(builder, target, whole), align=alignment)


def to_lanes(builder: ir.IRBuilder, value: ir.Value) -> list[ir.Value]:
    """Return a number, or an aggregate of them, as 32-bit integers."""
    if isinstance(value.type, ir.Aggregate):
        members = (builder.extract_value(value, n) for n in range(len(value.type.elements)))
        return [lane for member in members for lane in to_lanes(builder, member)]
    return [builder.zext(value, _I32)] if size_of(value.type) < 4 else split(builder, value, _I32)


def from_lanes(builder: ir.IRBuilder, lanes: Iterator[ir.Value], held: ir.Type) -> ir.Value:
    """Undo `to_lanes`, taking as many as a value of the type `held` needs."""
    if isinstance(held, ir.Aggregate):
        value = held(ir.Undefined)
        for n, member in enumerate(held.elements):
            value = builder.insert_value(value, from_lanes(builder, lanes, member), n)
        return value
    if (size := size_of(held)) < 4:
        return builder.trunc(next(lanes), held)
    return builder.bitcast(join(builder, [next(lanes) for _ in range(size // 4)]), held)
