"""Attention, plain or causal, as a PyTorch op for Hopper. docs/attention.md builds it in steps.

It follows Shah et al., "FlashAttention-3" (2024): one warpgroup fetches, and two compute. Each of
those does one step's softmax while the tensor cores still multiply the step before.
"""

import math

import numpy as np
import torch
from numba import cuda, float32

import numba_addrspace as nas

QUERIES, KEYS = 128, 128  # in a block's job, and in each of its steps


@nas.jit(device=True)
def job(n, length, CAUSAL: nas.constexpr):
    """Return the head, the first query and the steps of a block's job. Long and short ones pair."""
    tiles = -(-length // QUERIES)
    head, tile = divmod(cuda.blockIdx.x + n // 2 * cuda.gridDim.x, -(-tiles // 2))
    tile = tile if n % 2 else tiles - 1 - tile
    return head, tile * QUERIES, tile + 1 if CAUSAL else tiles


@nas.jit(device=True)
def hide(score, row, column, first, slope):
    """Keep the keys up to `first` in the top row, and `slope` more in each row below."""
    return score if column <= first + slope * row else -math.inf


@nas.jit(device=True)
def soften(scores, top, total, scale):
    """One step of the online softmax. `fade` corrects what was summed under the old maximum."""
    higher = np.maximum(top, scores.row_max() * scale)
    weights, fade = np.exp2(scores * scale - higher), np.exp2(top - higher)
    return weights, fade, higher, total * fade + weights.row_sum()


@nas.jit(launch_bounds=(384, 1), int32=True, fastmath=True)
def attend(out, q, k, v, scale, CAUSAL: nas.constexpr):
    width, (heads, length, _) = q.box[2], q.shape
    queries = nas.shared.tile((QUERIES, width), q.dtype)
    keys = nas.shared.tile((2, KEYS, width), q.dtype)
    values = nas.shared.tile((2, KEYS, width), q.dtype)
    outbox = nas.shared.tile((2, 64, width), q.dtype)
    q_ring = nas.shared.ring(1, warps=8)
    k_ring, v_ring = nas.shared.ring(2, warps=8), nas.shared.ring(2, warps=8)
    jobs = 2 * len(range(cuda.blockIdx.x, heads * -(-length // (2 * QUERIES)), cuda.gridDim.x))
    group, n = nas.warpgroup.index(), 0

    if group == 2:
        nas.warpgroup.registers(40)
        for i in range(jobs if cuda.threadIdx.x == 256 else 0):
            head, y, steps = job(i, length, CAUSAL)
            nas.tma.load(queries, q, (head, y, 0), q_ring.acquire(i, q.nbytes)[1])
            for step in nas.unroll(range(steps), 1):
                at = head, (steps - 1 - step) * KEYS, 0  # backwards, so only the first has a mask
                s, landed = k_ring.acquire(n, k.nbytes)
                nas.tma.load(keys[s], k, at, landed)
                s, landed = v_ring.acquire(n, v.nbytes)
                nas.tma.load(values[s], v, at, landed)
                n += 1
    else:
        nas.warpgroup.registers(232, groups=2)
        if group == 1:  # the two take turns on the tensor cores, and the other goes first
            nas.block.arrive(1, 256)
        for i in range(jobs):
            head, y, steps = job(i, length, CAUSAL)
            q_ring.wait(i)
            own = nas.fragment.load(queries.rows(group, 64))
            q_ring.release(i)
            scores = nas.mma(own, keys[k_ring.wait(n)].T).wait()
            k_ring.release(n)
            last = 64 * group if CAUSAL else length - 1 - (steps - 1) * KEYS
            scores = scores.map(hide, last, int(CAUSAL))
            top = nas.fragment.full((64, 1), -math.inf, float32)
            total = nas.fragment.zeros((64, 1), float32)
            weights, _, top, total = soften(scores, top, total, scale)
            shares, acc = weights.astype(q.dtype), nas.fragment.zeros((64, width), float32)

            for _ in nas.unroll(range(1, steps), 1):
                s = k_ring.wait(n + 1)
                nas.block.sync(1 + group, 256)
                scores = nas.mma(own, keys[s].T)
                acc = nas.mma(shares, values[v_ring.wait(n)], acc)
                nas.block.arrive(2 - group, 256)
                scores = scores.wait(1)
                k_ring.release(n + 1)
                weights, fade, top, total = soften(scores, top, total, scale)
                acc = acc.wait() * fade
                v_ring.release(n)
                shares = weights.astype(q.dtype)
                n += 1

            acc = nas.mma(shares, values[v_ring.wait(n)], acc).wait()
            v_ring.release(n)
            nas.tma.store(out, (head, y + 64 * group, 0), acc * (1 / total), via=outbox[group])
            n += 1


def launch(out, q, k, v, causal):
    """The arrays have the shape (heads, length, width), and the width is 64 or 128."""
    width, blocks = q.shape[2], cuda.get_current_device().MULTIPROCESSOR_COUNT
    boxes = zip((out, q, k, v), (64, QUERIES, KEYS, KEYS))
    maps = [nas.TensorMap(array, (1, rows, width)) for array, rows in boxes]
    attend[blocks, 384](*maps, np.float32(math.log2(math.e) / math.sqrt(width)), causal)


@torch.library.custom_op("examples::attention", mutates_args=())
def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    if not q.shape == k.shape == v.shape:
        raise ValueError(f"q, k and v differ in shape: {q.shape}, {k.shape} and {v.shape}")
    out = q.new_empty(q.shape)
    if out.numel():
        launch(*(x.contiguous().view(-1, *q.shape[-2:]) for x in (out, q, k, v)), causal)
    return out


attention.register_fake(lambda q, k, v, causal: q.new_empty(q.shape))  # for torch.compile


if __name__ == "__main__":
    if not cuda.is_available():
        raise SystemExit("This example needs an NVIDIA GPU and its driver.")
    q, k, v = torch.randn(3, 2, 4, 1000, 128, device="cuda", dtype=torch.bfloat16)
    for causal in False, True:
        found = attention(q, k, v, causal).float().cpu().numpy()
        x, y, z = (each.float().cpu().numpy() for each in (q, k, v))
        weights = np.exp(x @ y.swapaxes(-1, -2) / math.sqrt(128)) * (np.tri(1000) if causal else 1)
        np.testing.assert_allclose(found, weights / weights.sum(-1)[..., None] @ z, 2**-6, 2**-6)
    print("The result matches NumPy.")
