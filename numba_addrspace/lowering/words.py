"""Memory as words of up to 16 bytes, each of which moves in one instruction."""

import math

from llvmlite import ir

from numba_addrspace.types.alignment import WIDEST


def word(nbytes: int) -> ir.Type:
    """Return the type of a word. NVVM would split a vector of lanes narrower than 32 bits."""
    return ir.IntType(8 * nbytes) if nbytes <= 4 else ir.VectorType(ir.IntType(32), nbytes // 4)


def words(nbytes: int, alignment: int) -> ir.ArrayType:
    """Return the type of a record, as the widest words that `alignment` allows."""
    width = math.gcd(nbytes, alignment, WIDEST)
    return ir.ArrayType(word(width), nbytes // width)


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
