"""A warpgroup's product on sm_90, which runs behind the threads and reads tiles by itself."""

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive, register_list
from numba_addrspace.lowering.tensor import proxy_fences
from numba_addrspace.lowering.tensor.fragment_values import PTX_NAMES, Registers, registers_of
from numba_addrspace.lowering.tensor.tile_addresses import TileRef, advanced
from numba_addrspace.types.tensor.fragments import DEPTH, Fragment
from numba_addrspace.types.tensor.shared_tiles import ATOM_ROWS

_VOID, _FLOAT = ir.VoidType(), ir.FloatType()
_MODES = {128: 1, 64: 2, 32: 3}  # of the swizzle, in a descriptor's top two bits
MOST_COLUMNS = 256


class _Descriptors:
    """A tile whose second axis is the inner one."""

    def __init__(self, tile: TileRef) -> None:
        self._layout, self.start = tile.layout, advanced(tile.builder, tile.start, tile.skipped)

    def fields(self, name: str, outer: int, inner: int) -> dict[str, int]:
        """Return the constants in the descriptor of the part from `(outer, inner)` on.

        Its low word is the start and the step between slabs, and its high word the step between
        atoms and the swizzle. Each counts in 16 bytes.
        """
        _, _, swizzle, pitch, is_transposed = self._layout
        row, column = (inner, outer) if is_transposed else (outer, inner)
        slab, along = divmod(column * self._layout.itemsize, swizzle)
        low = (slab * pitch + row * swizzle + along >> 4) + (pitch >> 4 << 16)
        high = ATOM_ROWS * swizzle >> 4 | _MODES[swizzle] << 30
        return {f"{name}_low": low, f"{name}_high": high, f"{name}_turned": int(is_transposed)}


def start_product(
    a: TileRef | Registers, b: TileRef, result: Fragment, sums: Registers | None
) -> ir.Value:
    """Start `sums + a @ b` as one group, and return the value of the pending result."""
    builder, (depth, columns) = b.builder, b.type.shape
    count, half, right = columns // 2, PTX_NAMES[b.type.dtype], _Descriptors(b.transposed())
    # Or NVVM may sink the arithmetic that makes these below the fence.
    left = _Descriptors(a) if isinstance(a, TileRef) else _pinned(builder, a)
    is_fresh = sums is None
    sums = [_FLOAT(ir.Undefined)] * len(result.places) if sums is None else _pinned(builder, sums)
    bands = [sums[n : n + count] for n in range(0, len(sums), count)]

    proxy_fences.fence_after(builder, proxy_fences.WRITES)
    _fence(builder, _VOID)
    for k in range(0, depth, DEPTH):
        for n, top in enumerate(result.bands):
            fields = _tied(bands[n]) | right.fields("b", 0, k) | {"columns": columns}
            fields |= {"halves": f"{half}.{half}", "adds": int(k > 0 or not is_fresh)}
            fields |= {"b": count, "sum_list": register_list(0, count)}
            if isinstance(left, _Descriptors):
                instruction, operands = _from_tiles, [left.start]
                fields |= left.fields("a", top, k) | {"a": count + 1}
            else:
                instruction, operands = _from_registers, left[(n * depth + k) // 4 :][:4]
                fields |= {"a_list": register_list(count + 1, 4)}
            kind = ir.LiteralStructType([_FLOAT] * count)
            results = instruction(builder, kind, right.start, *operands, *bands[n], **fields)
            bands[n] = registers_of(builder, results)
    _commit(builder, _VOID)
    return cgutils.pack_array(builder, [each for band in bands for each in band])


def finished(builder: ir.IRBuilder, value: ir.Value, pending: int) -> ir.Value:
    """Wait for all products but the latest `pending`, and return a fragment that is among them."""
    wait_for_products(builder, _VOID, pending=pending)
    return cgutils.pack_array(builder, _pinned(builder, registers_of(builder, value)))


def _tied(registers: Registers) -> dict[str, object]:
    """Return the constraints of results that are the same registers as the last operands."""
    letter = "f" if registers[0].type == _FLOAT else "r"
    inputs = "".join(f"{n}," for n in range(len(registers)))
    return {"outputs": f"={letter}," * len(registers), "inputs": inputs}


def _pinned(builder: ir.IRBuilder, registers: Registers) -> list[ir.Value]:
    """Return the same values, which NVVM cannot make later than here, nor use earlier."""
    kind = ir.LiteralStructType([each.type for each in registers])
    return registers_of(builder, _pin(builder, kind, *registers, **_tied(registers)))


@primitive("// pin", "{outputs}{inputs}~{{memory}}", convergent=True)
def _pin(host: HostBuilder, *registers: ir.Value) -> ir.Value:
    return cgutils.pack_struct(host, registers)


@primitive("wgmma.fence.sync.aligned;", "~{{memory}}", convergent=True)
def _fence(host: HostBuilder) -> None:
    """It orders only registers."""


@primitive("wgmma.commit_group.sync.aligned;", "~{{memory}}", convergent=True)
def _commit(host: HostBuilder) -> None:
    host.service("commit_products")


# The warp's groups, but for the latest `pending`, have then read their tiles.
@primitive("wgmma.wait_group.sync.aligned {pending};", "~{{memory}}", convergent=True)
def wait_for_products(host: HostBuilder, *, pending: str) -> None:
    host.service("wait_for_products", int(pending))


def _describing(name: str) -> str:
    """The emulator needs pointers, so the PTX packs each descriptor, and ptxas hoists that."""
    return (
        f"cvt.u32.u64 at, ${{{name}}}; bfe.u32 at, at, 4, 14; add.u32 at, at, {{{name}_low}}; "
        f"mov.b64 {name}, {{{{at, {{{name}_high}}}}}}; "
    )


_DECLARATIONS = "{{ .reg .b32 at; .reg .b64 a, b; "
_WGMMA = "wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{halves} {{{sum_list}}}, "


# The operands are the pointer to `b`, then that to `a` or its four registers, and then the sums.
# With `adds` 0 those are undefined. The descriptors mean what they do to the hardware, which
# swizzles by the bits of an address in shared memory.
@primitive(
    _DECLARATIONS + _describing("a") + _describing("b") + _WGMMA + "a, b, "
    "{adds}, 1, 1, {a_turned}, {b_turned}; }}",
    "{outputs}l,l,{inputs}~{{memory}}",
    convergent=True,
)
def _from_tiles(
    host: HostBuilder, b: ir.Value, a: ir.Value, /, *sums: ir.Value, **fields: str
) -> ir.Value:
    _stage_tile(host, "a", a, fields)
    return _finish_on_host(host, b, sums, fields)


@primitive(
    _DECLARATIONS + _describing("b") + _WGMMA + "{{{a_list}}}, b, {adds}, 1, 1, {b_turned}; }}",
    "{outputs}l,r,r,r,r,{inputs}~{{memory}}",
    convergent=True,
)
def _from_registers(host: HostBuilder, b: ir.Value, /, *rest: ir.Value, **fields: str) -> ir.Value:
    host.stage_registers("a", rest[:4], fields["halves"].partition(".")[0])
    return _finish_on_host(host, b, rest[4:], fields)


def _stage_tile(host: HostBuilder, name: str, start: ir.Value, fields: dict[str, str]) -> None:
    low, high, is_turned = (int(fields[f"{name}_{part}"]) for part in ("low", "high", "turned"))
    half, columns = fields["halves"].partition(".")[0], int(fields["columns"])
    host.stage_tile(name, start, (low, high), is_turned, half, columns)


def _finish_on_host(
    host: HostBuilder, b: ir.Value, sums: Registers, fields: dict[str, str]
) -> ir.Value:
    _stage_tile(host, "b", b, fields)
    return host.multiply(
        "warpgroup", DEPTH, sums if int(fields["adds"]) else [_FLOAT(0)] * len(sums)
    )
