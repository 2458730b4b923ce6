"""Which lanes of a warp hold the same byte.

`match.any` takes a step for each distinct value, so a ballot for each bit is quicker. NVVM would
spend six integer instructions on each, and this PTX spends two:

- One instruction turns four neighbouring bits into predicates. It could turn seven, but ptxas 13.0
  then fails if another predicate is live. So the upper four move to the next byte.
- A vote is inverted as `-vote - 1`, by the multiplier, which has less to do. The -1 comes from
  special registers, or ptxas would make a subtraction of it.
"""

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive

_BITS = [(word, first << n) for word, first in (("$1", 1), ("upper", 256)) for n in range(4)]
_PTX = [
    ".reg .pred set",
    ".reg .b32 bit, upper, ones, same<8>",
    "mov.b32 ones, %lanemask_lt; mov.b32 bit, %lanemask_ge; or.b32 ones, ones, bit",
    "shl.b32 upper, $1, 4",
    *(
        f"and.b32 bit, {word}, {bit}; setp.ne.u32 set, bit, 0; "
        f"vote.sync.ballot.b32 same{n}, set, -1; @!set mad.lo.s32 same{n}, same{n}, ones, ones"
        for n, (word, bit) in enumerate(_BITS)
    ),
    *(f"lop3.b32 same0, same0, same{n}, same{n + 1}, 0x80" for n in (1, 3, 5)),  # a & b & c
    "and.b32 $0, same0, same7",
]


@primitive("{{ " + "; ".join(_PTX) + "; }}", "=r,r,~{{memory}}")
def _match_byte(host: HostBuilder, word: ir.Value) -> ir.Value:
    return host.service("match_any", word.type(-1), word)


def match_byte(builder: ir.IRBuilder, byte: ir.Value) -> ir.Value:
    """Return the mask of the lanes with this byte. All 32 must get here."""
    mask = _match_byte(builder, cgutils.int32_t, builder.zext(byte, cgutils.int32_t))
    mask.attributes.add("convergent")
    return mask
