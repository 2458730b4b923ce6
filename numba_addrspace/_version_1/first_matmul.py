"""Version 1 of `matmul`: two matrices, and no split of the inner axis."""

import math
from typing import Any, NamedTuple

import numpy as np

from numba_addrspace.algorithms._plan.plans import Plan, blocks_for
from numba_addrspace.algorithms._tile.intake import outputs
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.stored import storable


class FirstProduct(NamedTuple):
    """A kernel's sizes, of which a launch needs only the `tile` and the relative `speed`."""

    tile: tuple[int, int]
    share: tuple[int, int]
    lanes: int
    depth: int
    stages: int
    resident: int
    speed: float


@storable("matmul")
class FirstMatmul(Plan):
    """`plan(a, b, *, out=None, stream=None)`"""

    dtype: np.dtype
    result_dtype: np.dtype
    _shapes: tuple[FirstProduct, ...]
    _kernels: tuple[Kernel, ...]

    _names = "a", "b", "out"

    def __post_init__(self) -> None:
        if not 0 < len(self._shapes) == len(self._kernels):
            raise ValueError("a product must have some shapes of tile, and a kernel for each")

    def __call__(self, a: Any, b: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (a, b, out))

    def _queue(self, call: Call, a: Any, b: Any, out: Any) -> None:
        left, right = call.reads("a", a, self.dtype), call.reads("b", b, self.dtype)
        if (len(left.shape), len(right.shape)) != (2, 2) or left.shape[1] != right.shape[0]:
            problem = "`a` and `b` must have shapes (M, K) and (K, N)"
            raise ValueError(f"{problem}, and have {left.shape} and {right.shape}")
        (target,) = outputs(call, "out", out, self.dtype, (left.shape[0], right.shape[1]))

        left = left.with_axes((1, 0))
        if abs(target.strides[0]) < abs(target.strides[1]):  # make its transpose, along the rows
            left, right, target = right, left, target.with_axes((1, 0))
        if not target.size:
            return
        # Choose the tile for which the busiest multiprocessor is done first.
        tiles = [math.prod(map(blocks_for, target.shape, s.tile)) for s in self._shapes]
        waves = [blocks_for(count, call.device.multiprocessors) for count in tiles]
        each = [round(math.prod(shape.tile) / shape.speed) for shape in self._shapes]
        best = min(range(len(tiles)), key=lambda n: waves[n] * each[n])
        call.launch(self._kernels[best], tiles[best], left, right, target)
