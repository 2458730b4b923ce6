"""Kernels from machine learning and imaging, in idioms that public Numba projects use."""

import math

import numpy as np
from numba import cuda, float32
from numba.cuda.random import xoroshiro128p_dtype, xoroshiro128p_uniform_float32

from benchmarks.everyday.works import Works, cover, integers, rand

WORKS = Works()


def make_transducer(scale, pad):
    batch, max_t = 128 // scale + pad, 400 // scale + pad
    max_u, symbols = 64 - pad, 16 - pad
    logp = -3 * rand(batch * max_t * max_u * symbols)
    labels = integers(1, symbols, batch, max_u - 1)
    frames, lengths = integers(max_t // 2, max_t + 1, batch), integers(max_u // 2, max_u, batch)
    alphas = np.zeros(batch * max_t * max_u, np.float32)
    return (batch,), (max_u,), (logp, labels, frames, lengths, alphas, max_t, max_u, symbols)


@cuda.jit(device=True)
def log_sum_exp(a, b):
    if a > b:
        return a + math.log1p(math.exp(b - a))
    return b + math.log1p(math.exp(a - b))


@WORKS.add(
    """(const float* R logp, int, const int* R labels, int, int width, const int* R frames, int,
        const int* R lengths, int, float* R alphas, int, int max_t, int max_u, int symbols) {
    int b = blockIdx.x, u = threadIdx.x, T = frames[b], U = lengths[b] + 1;
    int offset = b * max_t * max_u;
    if (u == 0) alphas[offset] = 0;
    __syncthreads();
    for (int n = 1; n < T + U - 1; n++) {
        int t = n - u;
        if (u < U && 0 <= t && t < T) {
            int at = offset + t * max_u + u;
            if (u == 0) alphas[at] = alphas[at - max_u] + logp[(at - max_u) * symbols];
            else {
                float emit = alphas[at - 1] + logp[(at - 1) * symbols + labels[b * width + u - 1]];
                if (t == 0) alphas[at] = emit;
                else {
                    float skip = alphas[at - max_u] + logp[(at - max_u) * symbols];
                    alphas[at] = log_sum_exp(emit, skip);
                }
            }
        }
        __syncthreads();
    }}""",
    make_transducer,
    4,
    helpers="""__device__ float log_sum_exp(float a, float b) {
    if (a > b) return a + log1pf(expf(b - a));
    return b + log1pf(expf(a - b));}""",
)
def transducer(logp, labels, frames, lengths, alphas, max_t, max_u, symbols):
    """The forward pass of the RNN-T loss: a wavefront in global memory, with flattened offsets."""
    b, u = cuda.blockIdx.x, cuda.threadIdx.x
    T, U = frames[b], lengths[b] + 1
    offset = b * max_t * max_u
    if u == 0:
        alphas[offset] = 0
    cuda.syncthreads()
    for n in range(1, T + U - 1):
        t = n - u
        if u < U and 0 <= t < T:
            at = offset + t * max_u + u
            if u == 0:
                alphas[at] = alphas[at - max_u] + logp[(at - max_u) * symbols]
            else:
                emit = alphas[at - 1] + logp[(at - 1) * symbols + labels[b, u - 1]]
                if t == 0:
                    alphas[at] = emit
                else:
                    skip = alphas[at - max_u] + logp[(at - max_u) * symbols]
                    alphas[at] = log_sum_exp(emit, skip)
        cuda.syncthreads()


def make_layer_norm(scale, pad):
    rows, width = 49152 // scale**3 + pad, 1024 - pad
    x, out = rand(rows * width), np.zeros(rows * width, np.float32)
    return (rows,), (256,), (x, rand(width), out, width, True, True)


@cuda.jit(device=True)
def warp_sum(value):
    offset = 16
    while offset > 0:
        value += cuda.shfl_xor_sync(0xFFFFFFFF, value, offset)
        offset //= 2
    return value


@cuda.jit(device=True)
def block_sum(value, partial):
    lane, warp = cuda.threadIdx.x % 32, cuda.threadIdx.x // 32
    value = warp_sum(value)
    if lane == 0:
        partial[warp] = value
    cuda.syncthreads()
    value = partial[lane] if lane < cuda.blockDim.x // 32 else 0.0
    cuda.syncthreads()
    return warp_sum(value)


@WORKS.add(
    """(const float* R x, int, const float* R gain, int, float* R out, int, int width,
        bool centre, bool affine) {
    __shared__ float partial[32];
    int start = blockIdx.x * width;
    WIDE mean = 0, squares = 0;
    if (centre) {
        WIDE total = 0;
        for (int j = threadIdx.x; j < width; j += blockDim.x) total += x[start + j];
        mean = block_sum(total, partial) / width;
    }
    for (int j = threadIdx.x; j < width; j += blockDim.x)
        squares += (x[start + j] - mean) * (x[start + j] - mean);
    WIDE factor = 1 / sqrt(block_sum(squares, partial) / width + WIDE(1e-5));
    for (int j = threadIdx.x; j < width; j += blockDim.x) {
        WIDE value = (x[start + j] - mean) * factor;
        if (affine) value *= gain[j];
        out[start + j] = value;
    }}""",
    make_layer_norm,
    2,
    helpers="""__device__ WIDE warp_sum(WIDE value) {
    for (int offset = 16; offset > 0; offset /= 2)
        value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;}
    __device__ WIDE block_sum(WIDE value, float* partial) {
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    value = warp_sum(value);
    if (lane == 0) partial[warp] = value;
    __syncthreads();
    value = lane < blockDim.x / 32 ? partial[lane] : 0;
    __syncthreads();
    return warp_sum(value);}""",
)
def layer_norm(x, gain, out, width, centre, affine):
    """A flat array, strided `while` loops, run-time flags, and shared memory given to a helper."""
    partial = cuda.shared.array(32, float32)
    start = cuda.blockIdx.x * width
    mean = squares = 0.0
    if centre:
        total = 0.0
        j = cuda.threadIdx.x
        while j < width:
            total += x[start + j]
            j += cuda.blockDim.x
        mean = block_sum(total, partial) / width
    j = cuda.threadIdx.x
    while j < width:
        squares += (x[start + j] - mean) ** 2
        j += cuda.blockDim.x
    factor = 1 / math.sqrt(block_sum(squares, partial) / width + 1e-5)
    j = cuda.threadIdx.x
    while j < width:
        value = (x[start + j] - mean) * factor
        if affine:
            value *= gain[j]
        out[start + j] = value
        j += cuda.blockDim.x


def make_gelu(scale, pad):
    n, c, length = 32 // scale + pad, 192 // scale + pad, 8000 // scale + pad
    x, out = rand(n, c, length), np.zeros((n, c, length), np.float32)
    return (n * c * -(-length // 256),), (256,), (x, 4 * rand(c), -2 * rand(c, seed=1), out)


@WORKS.add(
    """(const float* R x, int, int channels, int length, const float* R gain, int,
        const float* R bias, int, float* R out, int, int, int) {
    int tiles = (length + blockDim.x - 1) / blockDim.x;
    int n = blockIdx.x / (channels * tiles), c = blockIdx.x / tiles % channels;
    int t = blockIdx.x % tiles * blockDim.x + threadIdx.x;
    if (t < length) {
        int at = (n * channels + c) * length + t;
        float value = x[at] * gain[c] + bias[c];
        out[at] = value / (1 + exp(WIDE(-1.702) * value));
    }}""",
    make_gelu,
    3,
)
def gelu(x, gain, bias, out):
    """The block's index decoded by `//` and `%`, and Python floats mixed into float32 `exp`."""
    _, channels, length = x.shape
    tiles = (length + cuda.blockDim.x - 1) // cuda.blockDim.x
    n = cuda.blockIdx.x // (channels * tiles)
    c = cuda.blockIdx.x // tiles % channels
    t = cuda.blockIdx.x % tiles * cuda.blockDim.x + cuda.threadIdx.x
    if t < length:
        value = x[n, c, t] * gain[c] + bias[c]
        out[n, c, t] = value / (1.0 + math.exp(-1.702 * value))


def make_dither(scale, pad):
    shape = [400 // scale + k * pad for k in (1, 3, 5)]
    grid = (max(8 // scale, 1), max(16 // scale, 1), max(16 // scale, 1) + pad % 2)
    seeds = integers(1, 2**64, 2 * 512 * math.prod(grid), dtype=np.uint64)
    return grid, (32, 4, 4), (rand(*shape), seeds.view(xoroshiro128p_dtype), 0.25)


@WORKS.add(
    """(float* R volume, int nz, int ny, int nx, State* R states, int, double amplitude) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, sx = gridDim.x * blockDim.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y, sy = gridDim.y * blockDim.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z, sz = gridDim.z * blockDim.z;
    int thread = (z * sy + y) * sx + x;
    for (int i = z; i < nz; i += sz)
        for (int j = y; j < ny; j += sy)
            for (int k = x; k < nx; k += sx) {
                float draw = uniform(states, thread);
                volume[(i * ny + j) * nx + k] += WIDE(amplitude) * (draw - WIDE(0.5));
            }}""",
    make_dither,
    0,
    1,
    helpers="""typedef unsigned long long Word;
    struct State { Word s0, s1; };
    __device__ Word rotl(Word x, int k) { return x << k | x >> (64 - k); }
    __device__ float uniform(State* states, int i) {
    Word s0 = states[i].s0, s1 = states[i].s1, result = s0 + s1;
    s1 ^= s0;
    states[i].s0 = rotl(s0, 55) ^ s1 ^ s1 << 14;
    states[i].s1 = rotl(s1, 36);
    return (result >> 11) * (1.0 / (1ull << 53));}""",
)
def dither(volume, states, amplitude):
    """Three nested grid-stride loops that draw from xoroshiro state in global memory."""
    x, y, z = cuda.grid(3)
    sx, sy, sz = cuda.gridsize(3)
    thread = (z * sy + y) * sx + x
    for i in range(z, volume.shape[0], sz):
        for j in range(y, volume.shape[1], sy):
            for k in range(x, volume.shape[2], sx):
                draw = xoroshiro128p_uniform_float32(states, thread)
                volume[i, j, k] += amplitude * (draw - 0.5)


def make_sigma_filter(scale, pad):
    h, w = 2160 // scale + pad, 3840 // scale + pad
    return *cover((16, 16), w, h), (rand(h, w), np.zeros((h, w), np.float32), 4, 0.3)


@WORKS.add(
    """(const float* R image, int h, int w, float* R out, int, int, int radius, double limit) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (y >= h || x >= w) return;
    WIDE total = 0;
    int count = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            if (0 <= y + dy && y + dy < h && 0 <= x + dx && x + dx < w) {
                float value = image[(y + dy) * w + x + dx];
                if (fabsf(value - image[y * w + x]) < WIDE(limit)) { total += value; count++; }
            }
    out[y * w + x] = total / count;}""",
    make_sigma_filter,
    1,
)
def sigma_filter(image, out, radius, limit):
    """The mean of the similar pixels nearby: a guarded window of run-time size."""
    x, y = cuda.grid(2)
    h, w = image.shape
    if y >= h or x >= w:
        return
    total = 0.0
    count = 0
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            if 0 <= y + dy < h and 0 <= x + dx < w:
                value = image[y + dy, x + dx]
                if abs(value - image[y, x]) < limit:
                    total += value
                    count += 1
    out[y, x] = total / count


def make_sobel(scale, pad):
    h, w = 6000 // scale + pad, 8000 // scale + pad
    return *cover((32, 8), w, h), (rand(h, w), np.zeros((h, w), np.float32))


@cuda.jit(device=True)
def gradient(a):
    gx = (a[0, 2] + 2 * a[1, 2] + a[2, 2]) - (a[0, 0] + 2 * a[1, 0] + a[2, 0])
    gy = (a[2, 0] + 2 * a[2, 1] + a[2, 2]) - (a[0, 0] + 2 * a[0, 1] + a[0, 2])
    return math.sqrt(gx * gx + gy * gy)


@WORKS.add(
    """(const float* R image, int h, int w, float* R out, int, int) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (1 <= y && y < h - 1 && 1 <= x && x < w - 1)
        out[y * w + x] = gradient(image + (y - 1) * w + x - 1, w);}""",
    make_sobel,
    1,
    helpers="""__device__ WIDE gradient(const float* a, int w) {
    const float *b = a + w, *c = b + w;
    WIDE gx = (a[2] + WIDE(2) * b[2] + c[2]) - (a[0] + WIDE(2) * b[0] + c[0]);
    WIDE gy = (c[0] + WIDE(2) * c[1] + c[2]) - (a[0] + WIDE(2) * a[1] + a[2]);
    return sqrt(gx * gx + gy * gy);}""",
)
def sobel(image, out):
    """A 3 x 3 slice passed to a helper."""
    x, y = cuda.grid(2)
    if 1 <= y < image.shape[0] - 1 and 1 <= x < image.shape[1] - 1:
        out[y, x] = gradient(image[y - 1 : y + 2, x - 1 : x + 2])
