"""A product by `mma.sync`, from sm_80. Each warp loads its operands, and waits for its own rows."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.core.words import pointing_at
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive, register_list
from numba_addrspace.lowering.tensor import proxy_fences
from numba_addrspace.lowering.tensor.fragment_moves import load_square
from numba_addrspace.lowering.tensor.fragment_values import (
    I32,
    PTX_NAMES,
    Lane,
    Registers,
    registers_of,
)
from numba_addrspace.lowering.tensor.tile_addresses import TileRef
from numba_addrspace.types.tensor.fragments import DEPTH, Fragment

_LETTERS = {"i32": "r", "float": "f", "double": "d"}
_WIDE_DOUBLES_SINCE = (9, 0)  # where the m8n8k4 of sm_80 runs at half speed


def multiply(
    a: TileRef | Registers, b: TileRef, result: Fragment, sums: Registers, cc: tuple[int, int]
) -> ir.Value:
    """Return the value of `sums + a @ b`."""
    proxy_fences.note_unfenced(b.builder, proxy_fences.READS)
    product = _WarpProduct(a, b, result, sums)
    for k in range(0, product.depth, DEPTH):
        if result.dtype == types.float64:
            product.add_doubles(k, cc)
        else:
            product.add_halves(k)
    return cgutils.pack_array(b.builder, [each for block in product.blocks for each in block])


class _WarpProduct:
    """`blocks` has the four sums of each 16 x 8, band by band."""

    def __init__(
        self, a: TileRef | Registers, b: TileRef, result: Fragment, sums: Registers
    ) -> None:
        self._builder, self._a, self._b, self._bands = b.builder, a, b.transposed(), result.bands
        self.depth, self._columns = b.type.shape
        self._lane = Lane(b.builder, result.group)
        self.blocks = [sums[n : n + 4] for n in range(0, len(sums), 4)]

    def add_halves(self, k: int) -> None:
        a, lane, half = self._a, self._lane, PTX_NAMES[self._b.type.dtype]
        if isinstance(a, TileRef):
            lefts = [load_square(a, lane, lane.top, top, k) for top in self._bands]
        else:
            lefts = [[*a[(n * self.depth + k) // 4 :][:4]] for n in range(len(self._bands))]
        squares = [load_square(self._b, lane, I32(0), n, k) for n in range(0, self._columns, 16)]
        rights = [square[n::2] for square in squares for n in range(2)]
        self._add(f"m16n8k16.row.col.f32.{half}.{half}.f32", lefts, rights)

    def add_doubles(self, k: int, cc: tuple[int, int]) -> None:
        """A lane has four steps of the inner axis. Each instruction takes `together` of them."""
        builder, lane, together = self._builder, self._lane, 2 if cc >= _WIDE_DOUBLES_SINCE else 1
        for first in range(0, 4, together):
            steps = [(step, self._inner_index(step)) for step in range(first, first + together)]
            lefts = [
                [self._left(band, half, k, *step) for step in steps for half in (0, 8)]
                for band in range(len(self._bands))
            ]
            rights = [
                [_load_double(self._b, lane.quad, inner, n, k) for _, inner in steps]
                for n in range(0, self._columns, 8)
            ]
            if together > 1:
                self._add(f"m16n8k{4 * together}.row.col.f64.f64.f64.f64", lefts, rights)
                continue
            pairs = [(left, right) for left in lefts for right in rights]
            for n, (left, right) in enumerate(pairs):
                halves = zip(left, (self.blocks[n][:2], self.blocks[n][2:]), strict=True)
                form = "m8n8k4.row.col.f64.f64.f64.f64"
                self.blocks[n] = [
                    x for a, c in halves for x in _issue(builder, form, [a], right, c)
                ]

    def _inner_index(self, step: int) -> ir.Value:
        """Return which of 16 a lane takes. Any order will do that both operands keep.

        With this one, a tile's loads have no bank conflict, whether or not it is transposed.
        """
        builder, in_quad = self._builder, self._lane.in_quad
        if not isinstance(self._a, TileRef):  # which has its columns already
            return builder.or_(self._lane.column, I32(step % 2 + step // 2 * 8))
        ends = builder.and_(builder.mul(in_quad, I32(0b101)), I32(0b1001))
        return builder.or_(ends, builder.xor(self._lane.column, I32(2 * step)))

    def _left(self, band: int, half: int, k: int, step: int, inner: ir.Value) -> ir.Value:
        if isinstance(self._a, TileRef):
            return _load_double(self._a, self._lane.row, inner, self._bands[band] + half, k)
        return self._a[(band * self.depth + k) // 2 + step // 2 * 4 + half // 4 + step % 2]

    def _add(self, form: str, lefts: Sequence[Registers], rights: Sequence[Registers]) -> None:
        for i, left in enumerate(lefts):
            for j, right in enumerate(rights):
                n = i * len(rights) + j
                self.blocks[n] = _issue(self._builder, form, left, right, self.blocks[n])


def _load_double(tile: TileRef, row: ir.Value, column: ir.Value, *constants: int) -> ir.Value:
    pointer = pointing_at(tile.builder, tile.address(row, column, *constants), ir.DoubleType())
    return tile.builder.load(pointer, align=8)


def _issue(builder: ir.IRBuilder, form: str, *operands: Registers) -> list[ir.Value]:
    sums, lists, first = operands[-1], {}, 0
    for name, registers in zip("dabc", (sums, *operands), strict=True):
        lists[f"{name}_list"], first = register_list(first, len(registers)), first + len(registers)
    flat = [each for registers in operands for each in registers]
    letters = [f"={_LETTERS[str(x.type)]}" for x in sums] + [_LETTERS[str(x.type)] for x in flat]
    kind = ir.LiteralStructType([each.type for each in sums])
    results = _mma(builder, kind, *flat, form=form, registers=",".join(letters), **lists)
    return registers_of(builder, results)


# The whole warp meets. The operands are those of a, b and c, in the order of PTX's manual.
@primitive(
    "mma.sync.aligned.{form} {{{d_list}}}, {{{a_list}}}, {{{b_list}}}, {{{c_list}}};",
    "{registers},~{{memory}}",
    convergent=True,
)
def _mma(host: HostBuilder, *operands: ir.Value, form: str, **lists: str) -> ir.Value:
    shape, *_, dtype, _ = form.split(".")
    lefts, sums = (lists[name].count("$") for name in ("a_list", "c_list"))
    host.stage_registers("a", operands[:lefts], dtype)
    host.stage_registers("b", operands[lefts:-sums], dtype)
    return host.multiply("warp", int(shape.partition("k")[2]), operands[-sums:])
