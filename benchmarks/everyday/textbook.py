"""Ten kernels of the kind that a course or a tutorial teaches."""

import math

import numpy as np
from numba import cuda, float32

from benchmarks.everyday.works import Works, cover, integers, rand

WORKS = Works()


def make_pairwise(scale, pad):
    n, m, d = 4096 // scale + pad, 4096 // scale + 3 * pad, 64 - pad
    return *cover((16, 16), m, n), (rand(n, d), rand(m, d, seed=1), np.zeros((n, m), np.float32))


@WORKS.add(
    """(const float* R x, int n, int d, const float* R y, int m, int, float* R out, int, int) {
    int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i < n && j < m) {
        out[i * m + j] = 0;
        for (int k = 0; k < d; k++) {
            float diff = x[i * d + k] - y[j * d + k];
            out[i * m + j] += diff * diff;
        }
    }}""",
    make_pairwise,
    2,
)
def pairwise(x, y, out):
    j, i = cuda.grid(2)
    if i < x.shape[0] and j < y.shape[0]:
        out[i, j] = 0
        for k in range(x.shape[1]):
            diff = x[i, k] - y[j, k]
            out[i, j] += diff * diff


def make_diffuse(scale, pad):
    nz, ny, nx = shape = [384 // scale + k * pad for k in (1, 3, 5)]
    return *cover((32, 4, 2), nx, ny, nz), (rand(*shape), np.zeros(shape, np.float32), 0.1)


@WORKS.add(
    """(const float* R u, int nz, int ny, int nx, float* R v, int, int, int, double rate) {
    int k = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
    int i = blockIdx.z * blockDim.z + threadIdx.z, c = (i * ny + j) * nx + k;
    if (0 < i && i < nz - 1 && 0 < j && j < ny - 1 && 0 < k && k < nx - 1) {
        float around = u[c - ny * nx] + u[c + ny * nx] + u[c - nx] + u[c + nx]
            + u[c - 1] + u[c + 1];
        v[c] = u[c] + WIDE(rate) * (around - WIDE(6) * u[c]);
    }}""",
    make_diffuse,
    1,
)
def diffuse(u, v, rate):
    k, j, i = cuda.grid(3)
    nz, ny, nx = u.shape
    if 0 < i < nz - 1 and 0 < j < ny - 1 and 0 < k < nx - 1:
        around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
        around = around + u[i, j, k - 1] + u[i, j, k + 1]
        v[i, j, k] = u[i, j, k] + rate * (around - 6.0 * u[i, j, k])


def make_convolve(scale, pad):
    h, w = 4096 // scale + pad, 4096 // scale + 3 * pad
    return *cover((32, 8), w, h), (rand(h, w), rand(7, 7), np.zeros((h, w), np.float32))


@WORKS.add(
    """(const float* R image, int h, int w, const float* R mask, int mh, int mw,
        float* R out, int, int) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (y >= h || x >= w) return;
    WIDE total = 0;
    for (int i = 0; i < mh; i++)
        for (int j = 0; j < mw; j++) {
            int yy = y + i - mh / 2, xx = x + j - mw / 2;
            if (yy >= 0 && yy < h && xx >= 0 && xx < w)
                total += mask[i * mw + j] * image[yy * w + xx];
        }
    out[y * w + x] = total;}""",
    make_convolve,
    2,
)
def convolve(image, mask, out):
    x, y = cuda.grid(2)
    h, w = image.shape
    if y >= h or x >= w:
        return
    total = 0.0
    for i in range(mask.shape[0]):
        for j in range(mask.shape[1]):
            yy, xx = y + i - mask.shape[0] // 2, x + j - mask.shape[1] // 2
            if yy >= 0 and yy < h and xx >= 0 and xx < w:
                total += mask[i, j] * image[yy, xx]
    out[y, x] = total


def make_spmv(scale, pad):
    n, each = 2**21 // scale**3 + pad, 16 - pad
    rows = np.arange(n + 1, dtype=np.int32) * each
    columns = (np.arange(n, dtype=np.int32).repeat(each) + integers(0, 256, n * each)) % n
    values, x = rand(n * each, dtype=np.float64), rand(n, dtype=np.float64)
    return *cover((256,), n), (rows, columns, values, x, np.zeros(n))


@WORKS.add(
    """(const int* R rows, int, const int* R columns, int, const double* R values, int,
        const double* R x, int, double* R y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        y[i] = 0;
        for (int j = rows[i]; j < rows[i + 1]; j++) y[i] += values[j] * x[columns[j]];
    }}""",
    make_spmv,
    4,
)
def spmv(rows, columns, values, x, y):
    i = cuda.grid(1)
    if i < y.size:
        y[i] = 0.0
        for j in range(rows[i], rows[i + 1]):
            y[i] += values[j] * x[columns[j]]


def make_gravity(scale, pad):
    n = 32768 // scale**2 + pad
    return *cover((128,), n), (rand(n, 3), rand(n), np.zeros((n, 3), np.float32))


@WORKS.add(
    """(const float* R pos, int n, int, const float* R mass, int, float* R acc, int, int) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    WIDE ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; j++) {
        float dx = pos[3 * j] - pos[3 * i], dy = pos[3 * j + 1] - pos[3 * i + 1];
        float dz = pos[3 * j + 2] - pos[3 * i + 2];
        WIDE r2 = dx * dx + dy * dy + dz * dz + WIDE(0.01), pull = mass[j] / (r2 * sqrt(r2));
        ax += pull * dx; ay += pull * dy; az += pull * dz;
    }
    acc[3 * i] = ax; acc[3 * i + 1] = ay; acc[3 * i + 2] = az;}""",
    make_gravity,
    2,
)
def gravity(pos, mass, acc):
    i = cuda.grid(1)
    if i >= pos.shape[0]:
        return
    ax = ay = az = 0.0
    for j in range(pos.shape[0]):
        dx, dy, dz = pos[j, 0] - pos[i, 0], pos[j, 1] - pos[i, 1], pos[j, 2] - pos[i, 2]
        r2 = dx**2 + dy**2 + dz**2 + 0.01
        pull = mass[j] / (r2 * math.sqrt(r2))
        ax += pull * dx
        ay += pull * dy
        az += pull * dz
    acc[i, 0], acc[i, 1], acc[i, 2] = ax, ay, az


def make_nearest(scale, pad):
    n, m = 2**21 // scale**3 + pad, 256 // scale + pad
    return *cover((256,), n), (rand(n, 4), rand(m, 4), np.zeros(n, np.int32))


@WORKS.add(
    """(const float* R points, int n, int d, const float* R centres, int m, int,
        int* R labels, int) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        float best = __int_as_float(0x7f800000);
        for (int c = 0; c < m; c++) {
            float distance = 0;
            for (int k = 0; k < d; k++) distance += fabsf(points[i * d + k] - centres[c * d + k]);
            if (distance < best) { best = distance; labels[i] = c; }
        }
    }}""",
    make_nearest,
    2,
)
def nearest(points, centres, labels):
    for i in range(cuda.grid(1), len(points), cuda.gridsize(1)):
        best = float32(math.inf)
        for c in range(len(centres)):
            distance = float32(0)
            for k in range(points.shape[1]):
                distance += abs(points[i, k] - centres[c, k])
            if distance < best:
                best = distance
                labels[i] = c


CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4, np.float32)


def make_lattice(scale, pad):
    ny, nx = 3000 // scale + pad, 3000 // scale + 3 * pad
    return *cover((64, 4), nx, ny), (rand(9, ny, nx) + 1, np.zeros((9, ny, nx), np.float32), 1.7)


@WORKS.add(
    """(const float* R f, int, int ny, int nx, float* R g, int, int, int, double omega) {
    const int CX[] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, CY[] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    const float a = 1.f / 9, b = 1.f / 36, WEIGHTS[] = {4.f / 9, a, a, a, a, b, b, b, b};
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= nx || y >= ny) return;
    float cell[9];
    WIDE rho = 0, ux = 0, uy = 0;
    for (int q = 0; q < 9; q++) {
        cell[q] = f[(q * ny + (y - CY[q] + ny) % ny) * nx + (x - CX[q] + nx) % nx];
        rho += cell[q]; ux += WIDE(CX[q]) * cell[q]; uy += WIDE(CY[q]) * cell[q];
    }
    ux /= rho; uy /= rho;
    for (int q = 0; q < 9; q++) {
        WIDE cu = 3 * (CX[q] * ux + CY[q] * uy);
        WIDE calm = WEIGHTS[q] * rho
            * (1 + cu + WIDE(0.5) * cu * cu - WIDE(1.5) * (ux * ux + uy * uy));
        g[(q * ny + y) * nx + x] = cell[q] + WIDE(omega) * (calm - cell[q]);
    }}""",
    make_lattice,
    1,
)
def lattice(f, g, omega):
    x, y = cuda.grid(2)
    _, ny, nx = f.shape
    if x >= nx or y >= ny:
        return
    cell = cuda.local.array(9, float32)
    rho = ux = uy = 0.0
    for q in range(9):
        cell[q] = f[q, (y - CY[q]) % ny, (x - CX[q]) % nx]
        rho += cell[q]
        ux += CX[q] * cell[q]
        uy += CY[q] * cell[q]
    ux /= rho
    uy /= rho
    for q in range(9):
        cu = 3 * (CX[q] * ux + CY[q] * uy)
        calm = WEIGHTS[q] * rho * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
        g[q, y, x] = cell[q] + omega * (calm - cell[q])


def make_pool(scale, pad):
    n, c, h, w = 32 // scale + pad, 64 // scale + pad, 112 - pad, 112 - 3 * pad
    out = np.zeros((n, c, (h - 1) // 2, (w - 1) // 2), np.float32)
    return *cover((256,), out.size), (rand(n, c, h, w), out, 3, 2)


@WORKS.add(
    """(const float* R x, int, int, int h, int w, float* R out, int n, int c, int oh, int ow,
        int size, int step) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= n * c * oh * ow) return;
    int j = at % ow, i = at / ow % oh, channel = at / (ow * oh) % c, image = at / (ow * oh * c);
    const float* plane = x + (image * c + channel) * h * w;
    float most = plane[i * step * w + j * step];
    for (int p = 0; p < size; p++)
        for (int q = 0; q < size; q++)
            most = fmaxf(most, plane[(i * step + p) * w + j * step + q]);
    out[at] = most;}""",
    make_pool,
    1,
)
def pool(x, out, size, step):
    at = cuda.grid(1)
    if at >= out.size:
        return
    _, c, oh, ow = out.shape
    j, i, channel, image = at % ow, at // ow % oh, at // (ow * oh) % c, at // (ow * oh * c)
    most = x[image, channel, i * step, j * step]
    for p in range(size):
        for q in range(size):
            most = max(most, x[image, channel, i * step + p, j * step + q])
    out[image, channel, i, j] = most


def make_row_sums(scale, pad):
    n = 2**17 // scale**3 + pad
    return (n,), (256,), (rand(n, 512 - pad), np.zeros(n, np.float32))


@WORKS.add(
    """(const float* R a, int, int w, float* R out, int) {
    __shared__ float partial[256];
    int row = blockIdx.x, t = threadIdx.x;
    partial[t] = 0;
    for (int j = t; j < w; j += blockDim.x) partial[t] += a[row * w + j];
    __syncthreads();
    for (int s = 1; s < blockDim.x; s *= 2) {
        if (t % (2 * s) == 0) partial[t] += partial[t + s];
        __syncthreads();
    }
    if (t == 0) out[row] = partial[0];}""",
    make_row_sums,
    1,
)
def row_sums(a, out):
    partial = cuda.shared.array(256, float32)
    row, t = cuda.blockIdx.x, cuda.threadIdx.x
    partial[t] = 0
    for j in range(t, a.shape[1], cuda.blockDim.x):
        partial[t] += a[row, j]
    cuda.syncthreads()
    s = 1
    while s < cuda.blockDim.x:
        if t % (2 * s) == 0:
            partial[t] += partial[t + s]
        cuda.syncthreads()
        s *= 2
    if t == 0:
        out[row] = partial[0]


def make_lookup(scale, pad):
    n, m = 2**25 // scale**4 + pad, 4096 - pad
    return *cover((256,), n), (np.sort(rand(m)), rand(m + 1), rand(n), np.zeros(n, np.float32))


@WORKS.add(
    """(const float* R knots, int m, const float* R table, int, const float* R x, int n,
        float* R out, int) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int low = 0, high = m;
    while (low < high) {
        int middle = (low + high) / 2;
        if (knots[middle] < x[i]) low = middle + 1; else high = middle;
    }
    out[i] = table[low];}""",
    make_lookup,
    3,
)
def lookup(knots, table, x, out):
    i = cuda.grid(1)
    if i >= x.size:
        return
    low, high = 0, len(knots)
    while low < high:
        middle = (low + high) // 2
        if knots[middle] < x[i]:
            low = middle + 1
        else:
            high = middle
    out[i] = table[low]
