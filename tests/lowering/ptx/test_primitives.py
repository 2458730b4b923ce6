"""No primitive can leave the emulator behind."""

import ast
import re

import ml_dtypes
import numpy as np
import pytest
from numba import cuda, float32, uint8, uint32

import numba_addrspace as nas
from numba_addrspace.compiler import target
from numba_addrspace.lowering.ptx.primitives import PRIMITIVES
from tests.support import ROOT, build

# Every way in which llvmlite or numba-cuda lets one name a callee or write PTX.
EMITTERS = {"InlineAsm", "asm", "load_reg", "store_reg", "Function", "declare_intrinsic"}
EMITTERS |= {"get_or_insert_function", "insert_pure_function", "declare_device", "call_sreg"}


def emitters_in(source):
    calls = (ast.unparse(n.func) for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call))
    return [c for c in calls if c.rpartition(".")[2] in EMITTERS and c != "types.Function"]


def test_only_the_table_emits_intrinsics_or_ptx():
    package = ROOT / "numba_addrspace"
    paths = [p for p in package.rglob("*.py") if package / "emulator" not in p.parents]
    assert [path.name for path in paths if emitters_in(path.read_text())] == ["primitives.py"]


def asks_for_spaces(a, counts, traps):
    either = a if traps else cuda.shared.array(2, float32)
    tile = nas.cast(either, nas.SHARED)
    tile[0] = nas.is_in(either, nas.SHARED) + 10 * nas.is_in(either, nas.GLOBAL)
    cuda.atomic.add(tile, 0, float32(2))
    cuda.atomic.inc(counts, 0, uint32(5))
    cuda.atomic.dec(counts, 1, uint32(5))
    a[0] = tile[0] + cuda.ldcv(a, 1)


def moves_data(a):
    a, tile = nas.aligned(a, 16), cuda.shared.array((2, 4), float32, 16)
    nas.block.copy_async(tile[0], nas.aligned(a[:4], 16), method="bulk")
    nas.block.copy_async(tile[1], a[4:], method="async")
    nas.block.wait()
    nas.prefetch(a, nas.block.reduce(4))
    nas.store(a, 0, nas.load(tile, (1, 0), 4, order="seq_cst"), cache="l2")
    nas.store(a, 4, nas.atomic.add(tile, (0, 1), 1, scope="block"), cache="l2")
    nas.atomic.cas(a, 5, 5, tile[0, 1], scope="block")


def matches(a):
    a[cuda.laneid] = nas.warp.match(uint8(cuda.laneid // 16))


@nas.jit(device=True)
def last_rank():
    return nas.cluster.size() - 1


def visits(a):
    mine = cuda.shared.array(1, uint32)
    nas.cluster.peer(mine, last_rank())[0] = nas.cluster.rank() + 3
    nas.cluster.sync()
    a[0] = mine[0]


def multiplies_halves(a, b):
    x, y = a[0], b[0]
    a[0] = (y * y + y - y) / (y / y)
    b[0] = abs(-x) * x + x - x if x > -x else x


@nas.jit(cluster=1, launch_bounds=(384, 1))
def uses_the_tensor_cores(out, x):
    tile, ring = nas.shared.tile((64, 64), x.dtype), nas.shared.ring(1, warps=4)
    spare, done = nas.shared.tile((64, 64), x.dtype), nas.shared.barriers(1, 2)[0]
    if nas.warpgroup.index():
        nas.warpgroup.registers(40, groups=2)
        if cuda.threadIdx.x == 128:
            landed = ring.acquire(0, 2 * tile.nbytes)[1]
            nas.tma.load(tile, x, (0, 0), landed)
            nas.tma.load(spare, x, (0, 0), landed, multicast=1)
            done.arrive()
            done.arrive(rank=0)
    else:
        nas.warpgroup.registers(232)
        done.wait(ring.wait(0))
        acc = nas.mma(nas.fragment.load(tile), tile, nas.mma(tile, tile)).wait()
        nas.mma(tile.rows(0, 16), tile, nas.fragment.zeros((16, 64), float32, "warp"))
        ring.release(0)
        nas.tma.store(out, (0, 0), (acc + acc.row_max()).columns(0, 64), via=spare)
        nas.tma.fence()


@nas.jit(cluster=2)
def shares_a_ring():
    nas.shared.ring(1, warps=1, blocks=2)


def run_on_the_tensor_cores():
    maps = [nas.TensorMap(np.ones((64, 64), np.float16), (64, 64)) for _ in range(2)]
    with nas.emulate():
        uses_the_tensor_cores[1, 384](*maps)
        shares_a_ring[2, 1]()
    assert (maps[0].array == 256).all()
    return "".join(shares_a_ring.inspect_llvm().values()) + "".join(
        uses_the_tensor_cores.inspect_llvm().values()
    )


def test_every_primitive_runs_in_the_emulator(monkeypatch):
    monkeypatch.setattr(target, "usable", lambda: (9, 0))
    a, counts, line = np.zeros(2, np.float32), np.uint32([5, 0]), np.arange(8, dtype=np.float32)
    code = build(asks_for_spaces, (a, counts, False)).llvm + build(moves_data, (line,)).llvm
    code += build(matches, (masks := np.zeros(32, np.uint32),)).llvm
    code += build(visits, (masks,)).llvm
    halves = np.float16([3]), np.array([2], ml_dtypes.bfloat16)
    code += "".join(build(multiplies_halves, halves, cc=cc).llvm for cc in ((8, 0), (9, 0)))
    with nas.emulate():  # only an algorithm's kernel waits for the one before it
        fill = nas.algorithms.make_fill("f4")
        assert fill(cuda.to_device(line)[::2], 1.5).copy_to_host().sum() == 6
    code += fill._strided.kernel.lowered.library.get_llvm_str()
    code += run_on_the_tensor_cores()
    assert [p.template for p in PRIMITIVES if not re.search(p.pattern, code)] == []

    with nas.emulate():
        (kernel := nas.jit(asks_for_spaces))[1, 1](a, counts, False)
        with pytest.raises(nas.EmulationError, match="traps"):
            kernel[1, 1](a, counts, True)
        (kernel := nas.jit(moves_data))[1, 1](line)
        with pytest.raises(nas.EmulationError, match="shapes of the arrays differ"):
            kernel[1, 1](line[:7])
        nas.jit(matches)[1, 32](masks)
        nas.jit(visits)[1, 1](masks)
        nas.jit(multiplies_halves)[1, 1](*halves)
    assert [float(half[0]) for half in halves] == [4, 9]
    assert masks[[0, 15, 16]].tolist() == [3, 0xFFFF, 0xFFFF0000]
    assert (a[0], counts.tolist(), line.tolist()) == (3, [0, 5], [4, 5, 6, 7, 1, 2, 6, 7])
