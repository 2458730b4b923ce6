"""`matmul`: its plan, which brings any call to one batch of matrices and chooses its kernels."""

import functools
from typing import Any

import numpy as np

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.strided import Strided, moving
from numba_addrspace.algorithms._elementwise.transform import materialised
from numba_addrspace.algorithms._matmul import batching, schedules
from numba_addrspace.algorithms._matmul.batching import Extents, MatrixBatch
from numba_addrspace.algorithms._matmul.dot_products import DotProducts
from numba_addrspace.algorithms._matmul.fma_kernel import FmaKernel
from numba_addrspace.algorithms._matmul.partial_sums import PartialSums
from numba_addrspace.algorithms._matmul.realignment import Realigner
from numba_addrspace.algorithms._matmul.tma_kernel import TmaKernel
from numba_addrspace.algorithms._matmul.warp_kernel import WarpKernel
from numba_addrspace.algorithms._plan import dtypes, plans, sources
from numba_addrspace.algorithms._tile import intake
from numba_addrspace.runtime.launch.calls import Call, survey
from numba_addrspace.runtime.stored import storable

_DTYPES = dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32, dtypes.FLOAT64


@storable("matmul", 4)
class Matmul(plans.Plan):
    """`plan(a, b, *, out=None, stream=None)`"""

    dtype: np.dtype
    result_dtype: np.dtype
    _copier: Strided
    _dots: DotProducts
    _partial_sums: PartialSums
    _realigner: Realigner | None  # if the tiled kernels cannot read every operand
    _by_fma: tuple[FmaKernel, ...] = ()
    _by_tma: tuple[TmaKernel, ...] = ()
    _by_warps: tuple[WarpKernel, ...] = ()

    _names = "a", "b", "out"

    @property
    def _tiled(self) -> tuple[schedules.TiledKernel, ...]:
        """Each kind has a field, since blobs go by annotations. A plan has just one kind."""
        return self._by_fma or self._by_tma or self._by_warps

    def _check_loaded(self) -> None:
        if not self._tiled:
            raise ValueError("it has no kernel for tiles")

    def __call__(self, a: Any, b: Any, *, out: Any = None, stream: Any = None) -> Any:
        return self._run(stream, (a, b, out))

    def _queue(self, call: Call, a: Any, b: Any, out: Any) -> None:
        left, right = call.reads("a", a, self.dtype), call.reads("b", b, self.dtype)
        shape = batching.result_shape(left.shape, right.shape)
        (target,) = intake.outputs(call, "out", out, self.dtype, shape)
        if not target.size:
            return
        views = batching.as_matrices(left, right, target)
        # The order of the additions goes by the shapes alone, so that no layout changes the bits.
        nominal = batching.extents_by_shape(*views)
        queue = self._queue_dots if self._dots.suits(nominal) else self._queue_tiles
        with batching.in_one_batch(call, self._copier, *views) as batch:
            queue(call, batch, nominal)

    def _queue_dots(self, call: Call, batch: MatrixBatch, nominal: Extents) -> None:
        team, length = self._dots.order(nominal, call.device.multiprocessors)
        parts = plans.blocks_for(nominal.inner, length)
        partials = PartialSums.scratch(call, batch.out, parts) if parts > 1 else None
        self._dots.queue(call, batch, partials, length, team)
        if partials:
            self._partial_sums.queue(call, batch.out, partials)

    def _queue_tiles(self, call: Call, batch: MatrixBatch, nominal: Extents) -> None:
        paces = [each.pace for each in self._tiled]
        machine = dtypes.for_arithmetic(self.dtype).itemsize, call.device.multiprocessors
        chosen, length = schedules.fastest(paces, nominal, *machine)
        if batch.extents != nominal:
            chosen, _ = schedules.fastest(paces, batch.extents, *machine, length)
        kernel, parts = self._tiled[chosen], plans.blocks_for(nominal.inner, length)

        if self._realigner:
            a, b = (self._realigner.aligned(call, x) for x in (batch.a, batch.b))
            batch = MatrixBatch(a, b, batch.out)
        is_direct = parts == 1 and kernel.can_write(batch.out)
        partials = None if is_direct else PartialSums.scratch(call, batch.out, parts)
        kernel.queue(call, batch, partials, length)
        if partials:
            self._partial_sums.queue(call, batch.out, partials)


def _design(cc: plans.ComputeCapability, dtype: np.dtype) -> Matmul:
    if dtype not in _DTYPES:
        raise TypeError(f"matmul takes float16, bfloat16, float32 or float64, not {dtype}")
    bits, sums = dtypes.bits_of(dtype), dtypes.for_arithmetic(dtype)
    common = (
        Strided.build(cc, sources.zipped(sources.array_of(bits)), moving(bits)),
        DotProducts.build(cc, dtype, tuning.THIN_AREA),
        PartialSums.build(cc, dtype),
    )
    plan = functools.partial(Matmul, dtype, dtype, *common)
    if dtype == dtypes.FLOAT32 or cc < (8, 0):
        converter = None if dtype == sums else Realigner.build(cc, dtype, sums)
        kernels = (FmaKernel.build(cc, sums, *each) for each in tuning.products(cc, dtype))
        return plan(converter, _by_fma=tuple(kernels))
    realigner = Realigner.build(cc, dtype, dtype)
    if cc != (9, 0):
        return plan(
            realigner, _by_warps=(WarpKernel.build(cc, dtype, *tuning.warp_product(dtype)),)
        )
    shapes = tuning.tma_products(dtype)
    return plan(realigner, _by_tma=tuple(TmaKernel.build(cc, dtype, *each) for each in shapes))


def make_matmul(dtype: Any, *, cc: plans.Architectures = None) -> Matmul:
    """Compile `matmul` for arrays of `dtype`."""
    return plans.compiled(_design, cc, dtypes.checked(dtype))


@plans.plain_function
def matmul(a: Any, b: Any, *, out: Any = None, stream: Any = None) -> Any:
    """Return `a @ b` for arrays of one dtype, as NumPy does. A lazy one is computed first."""
    lazy = sources.Mapped, sources.Counting
    a, b = (materialised(x, stream=stream) if type(x) in lazy else x for x in (a, b))
    cc, (left, _) = survey(stream, a=a, b=b)
    return plans.remembered(_design, cc, dtypes.checked(left.dtype))(a, b, out=out, stream=stream)
