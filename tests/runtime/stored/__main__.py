"""Write the fixtures of the newest version to a new directory. Names after it limit the cases."""

import sys
from pathlib import Path

import numpy as np
from numba import cuda, float32

import numba_addrspace as nas
from benchmarks.shipping.catalogue import CASES
from numba_addrspace.compiler.target import targeting
from numba_addrspace.runtime.format import container

BOX = 8, 32
ARCHITECTURES = {"matmul": [(7, 5), (8, 0), (9, 0)]}  # each of which has its own kind of kernel


@nas.jit(cluster=2, launch_bounds=(384, 1))
def copy_bands(dst, src):
    tile, landed = nas.shared.tile(BOX, float32), nas.shared.barriers(1, 1)
    if nas.warpgroup.index() == 0:
        nas.warpgroup.registers(40)
        if cuda.threadIdx.x == 0:
            corner = nas.cluster.rank() * BOX[0], 0
            landed[0].arrive(tile.nbytes)
            nas.tma.load(tile, src, corner, landed[0])
            landed[0].wait(0)
            nas.tma.store(dst, corner, tile)
    else:
        nas.warpgroup.registers(232, groups=2)


directory = Path(sys.argv[1])
directory.mkdir(parents=True)
for name in sys.argv[2:] or CASES:
    blob = nas.serialize(CASES[name].make(cc=ARCHITECTURES.get(name, (9, 0))))
    if container.version_of(memoryview(blob)) == container.VERSION:
        (directory / f"{name}.blob").write_bytes(blob)

with targeting((9, 0)), nas.emulate(), nas.record(directory / "launches.jsonl", data=True):
    src = np.arange(36, dtype="f4").reshape(9, 4)
    copy_bands[2, 384](*(nas.TensorMap(cuda.to_device(x), BOX) for x in (np.zeros_like(src), src)))
