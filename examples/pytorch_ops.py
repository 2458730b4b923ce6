"""RMSNorm and softmax along rows, as tuned PyTorch ops. It needs a GPU.

A block holds one row in its registers, so memory is read once and written once.
"""

import numpy as np
import torch
from numba import cuda, float32

import numba_addrspace as nas

tuned = nas.autotune(THREADS=[64, 128, 256, 512, 1024])


@tuned
@nas.jit(float32=True)
def rms_norm_kernel(out, x, gain, eps, WIDTH: nas.constexpr, THREADS: nas.constexpr):
    row = cuda.blockIdx.x
    items = np.zeros((-(-WIDTH // (8 * THREADS)), 8), float32)  # eight halves fill one load
    gains = np.zeros_like(items)
    nas.block.load(items, x[row], order="striped", threads=THREADS)
    nas.block.load(gains, gain, order="striped", threads=THREADS)
    squares = nas.block.reduce((items * items).sum(), threads=THREADS)
    scale = 1 / np.sqrt(squares / WIDTH + eps)
    nas.block.store(out[row], items * scale * gains, order="striped", threads=THREADS)


@tuned
@nas.jit(float32=True, fastmath=True)
def softmax_kernel(out, x, WIDTH: nas.constexpr, THREADS: nas.constexpr):
    row = cuda.blockIdx.x
    items = np.full((-(-WIDTH // (8 * THREADS)), 8), -np.inf)
    nas.block.load(items, x[row], order="striped", threads=THREADS)
    items = np.exp(items - nas.block.reduce(items.max(), max, threads=THREADS))
    items *= 1 / nas.block.reduce(items.sum(), threads=THREADS)
    nas.block.store(out[row], items, order="striped", threads=THREADS)


def by_rows(kernel, x, *rest):
    out, width = x.new_empty(x.shape), x.shape[-1]
    if count := x.numel() and x.numel() // width:
        kernel[count, lambda THREADS: THREADS](
            out.view(-1, width), x.reshape(-1, width), *rest, width
        )
    return out


@torch.library.custom_op("examples::rms_norm", mutates_args=())
def rms_norm(x: torch.Tensor, gain: torch.Tensor, eps: float = 1e-6) -> torch.Tensor:
    return by_rows(rms_norm_kernel, x, gain, eps)


@torch.library.custom_op("examples::softmax", mutates_args=())
def softmax(x: torch.Tensor) -> torch.Tensor:
    return by_rows(softmax_kernel, x)


for op in rms_norm, softmax:
    op.register_fake(lambda x, *rest: x.new_empty(x.shape))  # for torch.compile


if __name__ == "__main__":
    if not cuda.is_available():
        raise SystemExit("This example needs an NVIDIA GPU and its driver.")
    x = torch.randn(8, 64, 4000, device="cuda", dtype=torch.bfloat16)
    gain = torch.rand(4000, device="cuda", dtype=torch.bfloat16)
    both = torch.compile(lambda x: softmax(rms_norm(x, gain)), fullgraph=True, backend="aot_eager")
    found, normed = both(x).float().cpu().numpy(), rms_norm(x, gain).float().cpu().numpy()

    x, gain = x.float().cpu().numpy(), gain.float().cpu().numpy()
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gain
    np.testing.assert_allclose(normed, expected, 2**-7)
    np.testing.assert_allclose(found, np.exp(normed) / np.exp(normed).sum(-1, keepdims=True), 2**-7)
    print(*rms_norm_kernel.choices, *softmax_kernel.choices, sep="\n")
    print("The result matches NumPy.")
