"""Kernels from physics and geometry, in idioms that public Numba projects use."""

import itertools
import math

import numpy as np
from numba import cuda, float32

from benchmarks.everyday.works import Works, cover, integers, rand

WORKS = Works()


def make_soil(scale, pad):
    n, layers = 2_000_000 // scale**3 + pad, 10 + pad
    seeds = itertools.count()

    def between(low, high, *shape):
        return low + (high - low) * rand(*shape, dtype=np.float64, seed=next(seeds))

    state = between(275, 295, n, layers), between(275, 295, n, layers), between(0, 0.3, n)
    results = np.zeros(n), np.zeros(n)
    ground = [(0.5, 2), (1e6, 3e6), (0.1, 0.4), (0.9, 1), (0.2, 0.3), (280, 285)]
    weather = [(0, 900), (270, 300), (0, 10), (0, 1e-4)]
    fields = [between(low, high, n) for low, high in ground + weather]
    arguments = *state, *results, between(0.1, 0.3, layers), *fields, 4.0, 1e-5, 600.0, 100 + pad
    return (max(2048 // scale**2, 1),), (128,), arguments


@WORKS.add(
    """(double* R even, int n, int layers, double* R odd, int, int, double* R water, int,
        double* R runoff, int, double* R sensible, int, const double* R depth, int,
        const double* R conductivity, int, const double* R capacity, int,
        const double* R albedo, int, const double* R emissivity, int,
        const double* R porosity, int, const double* R bedrock, int, const double* R sun, int,
        const double* R air, int, const double* R wind, int, const double* R rain, int,
        double exchange, double drainage, double dt, int step) {
    const double* old = step % 2 == 0 ? even : odd;
    double* next = step % 2 == 0 ? odd : even;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        int top = i * layers, last = layers - 1;
        water[i] += dt * (rain[i] - drainage * water[i]);
        runoff[i] = fmax(water[i] - porosity[i], 0.0);
        water[i] -= runoff[i];
        sensible[i] = exchange * wind[i] * (old[top] - air[i]);
        double square = old[top] * old[top], emitted = emissivity[i] * 5.67e-8 * (square * square);
        double above = (1 - albedo[i]) * sun[i] - emitted - sensible[i];
        double rate = dt / (capacity[i] + 4.2e6 * water[i]);
        for (int k = 0; k < last; k++) {
            double below = conductivity[i] * (old[top + k] - old[top + k + 1]) / depth[k];
            next[top + k] = old[top + k] + rate * (above - below) / depth[k];
            above = below;
        }
        double below = conductivity[i] * (old[top + last] - bedrock[i]) / depth[last];
        next[top + last] = old[top + last] + rate * (above - below) / depth[last];
    }}""",
    make_soil,
    *range(5),
    signature=f"void({'float64[:, :], ' * 2}{'float64[:], ' * 14}{'float64, ' * 3}int64)",
)
def soil(
    even, odd, water, runoff, sensible, depth, conductivity, capacity, albedo, emissivity,
    porosity, bedrock, sun, air, wind, rain, exchange, drainage, dt, step,
):  # fmt: skip
    """Many arguments with a signature, buffers picked by parity, a grid stride and `a[i, -1]`."""
    if step % 2 == 0:
        old, new = even, odd
    else:
        old, new = odd, even
    for i in range(cuda.grid(1), old.shape[0], cuda.gridsize(1)):
        water[i] += dt * (rain[i] - drainage * water[i])
        runoff[i] = max(water[i] - porosity[i], 0.0)
        water[i] -= runoff[i]
        sensible[i] = exchange * wind[i] * (old[i, 0] - air[i])
        emitted = emissivity[i] * 5.67e-8 * old[i, 0] ** 4
        above = (1 - albedo[i]) * sun[i] - emitted - sensible[i]
        rate = dt / (capacity[i] + 4.2e6 * water[i])
        for k in range(old.shape[1] - 1):
            below = conductivity[i] * (old[i, k] - old[i, k + 1]) / depth[k]
            new[i, k] = old[i, k] + rate * (above - below) / depth[k]
            above = below
        below = conductivity[i] * (old[i, -1] - bedrock[i]) / depth[-1]
        new[i, -1] = old[i, -1] + rate * (above - below) / depth[-1]


KEPT = 4


def make_clearance(scale, pad):
    n, m = 500_000 // scale**2 + pad, 256 // scale + pad
    return *cover((128,), n), (rand(n, 3), rand(m, 2, 3), np.zeros((n, KEPT), np.float32))


@cuda.jit(device=True)
def subtract(a, b, out):
    for k in range(3):
        out[k] = a[k] - b[k]


@cuda.jit(device=True)
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@cuda.jit(device=True)
def reject(v, along, out):
    t = min(max(dot(v, along) / dot(along, along), 0.0), 1.0)
    for k in range(3):
        out[k] = v[k] - t * along[k]


@cuda.jit(device=True)
def distance_to_segment(point, start, end):
    along = cuda.local.array(3, float32)
    offset = cuda.local.array(3, float32)
    gap = cuda.local.array(3, float32)
    subtract(end, start, along)
    subtract(point, start, offset)
    reject(offset, along, gap)
    return math.sqrt(dot(gap, gap))


@cuda.jit(device=True)
def insert(best, value):
    k = KEPT - 1
    while k > 0 and best[k - 1] > value:
        best[k] = best[k - 1]
        k -= 1
    best[k] = value


@WORKS.add(
    """(const float* R points, int n, int, const float* R segments, int m, int, int,
        float* R out, int, int) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float point[3], best[KEPT];
    for (int k = 0; k < 3; k++) point[k] = points[3 * i + k];
    for (int k = 0; k < KEPT; k++) best[k] = __int_as_float(0x7f800000);
    for (int s = 0; s < m; s++) {
        float distance = distance_to_segment(point, segments + 6 * s, segments + 6 * s + 3);
        if (distance < best[KEPT - 1]) insert(best, distance);
    }
    for (int k = 0; k < KEPT; k++) out[KEPT * i + k] = best[k];}""",
    make_clearance,
    2,
    helpers=f"const int KEPT = {KEPT};"
    """
    __device__ void subtract(const float* a, const float* b, float* out) {
    for (int k = 0; k < 3; k++) out[k] = a[k] - b[k];}
    __device__ float dot(const float* a, const float* b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];}
    __device__ void reject(const float* v, const float* along, float* out) {
    WIDE t = fmin(fmax(WIDE(dot(v, along) / dot(along, along)), WIDE(0)), WIDE(1));
    for (int k = 0; k < 3; k++) out[k] = v[k] - t * along[k];}
    __device__ float distance_to_segment(const float* point, const float* start, const float* end) {
    float along[3], offset[3], gap[3];
    subtract(end, start, along);
    subtract(point, start, offset);
    reject(offset, along, gap);
    return sqrtf(dot(gap, gap));}
    __device__ void insert(float* best, float value) {
    int k = KEPT - 1;
    for (; k > 0 && best[k - 1] > value; k--) best[k] = best[k - 1];
    best[k] = value;}""",
)
def clearance(points, segments, out):
    """Distances to the nearest segments: nested helpers, tiny local arrays, an insertion sort."""
    i = cuda.grid(1)
    if i >= points.shape[0]:
        return
    point = cuda.local.array(3, float32)
    best = cuda.local.array(KEPT, float32)
    for k in range(3):
        point[k] = points[i, k]
    for k in range(KEPT):
        best[k] = math.inf
    for s in range(segments.shape[0]):
        distance = distance_to_segment(point, segments[s, 0], segments[s, 1])
        if distance < best[KEPT - 1]:
            insert(best, distance)
    for k in range(KEPT):
        out[i, k] = best[k]


def make_populations(scale, pad):
    shape = np.array([n // scale + pad for n in (96, 104, 112)], np.int32)
    moves = np.array([v for v in itertools.product((-1, 0, 1), repeat=3) if 0 in v], np.int32)
    weights = np.array([1 / 3, 1 / 18, 1 / 36])[abs(moves).sum(1)]
    pop = rand(int(shape.prod()), len(moves), dtype=np.float64)
    arguments = pop, np.zeros_like(pop), shape, moves, weights, len(moves), 1.2
    return *cover((256,), len(pop)), arguments


@WORKS.add(
    """(const double* R pop, int, int q, double* R out, int, int, const int* R shape, int,
        const int* R moves, int, int, const double* R weights, int, int directions, double omega) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x, nx = shape[0], ny = shape[1], nz = shape[2];
    if (cell >= nx * ny * nz) return;
    int x = cell / (ny * nz), y = cell / nz % ny, z = cell % nz;
    double density = 0;
    for (int k = 0; k < directions; k++) density += pop[cell * q + k];
    for (int k = 0; k < directions; k++) {
        int xx = (x + moves[3 * k] + nx) % nx, yy = (y + moves[3 * k + 1] + ny) % ny;
        int zz = (z + moves[3 * k + 2] + nz) % nz, target = (xx * ny + yy) * nz + zz;
        double f = pop[cell * q + k];
        out[target * q + k] = f + omega * (weights[k] * density - f);
    }}""",
    make_populations,
    1,
)
def populations(pop, out, shape, moves, weights, directions, omega):
    """Lattice diffusion: `pop[cell, k]` for a run-time count, and a shape read from an array."""
    cell = cuda.grid(1)
    nx, ny, nz = shape[0], shape[1], shape[2]
    if cell >= nx * ny * nz:
        return
    x, y, z = cell // (ny * nz), cell // nz % ny, cell % nz
    density = 0.0
    for k in range(directions):
        density += pop[cell, k]
    for k in range(directions):
        xx, yy, zz = (x + moves[k, 0]) % nx, (y + moves[k, 1]) % ny, (z + moves[k, 2]) % nz
        target = (xx * ny + yy) * nz + zz
        out[target, k] = pop[cell, k] + omega * (weights[k] * density - pop[cell, k])


# Without align=True, NumPy calls a record packed even if its fields are where C would put them.
PARTICLE = np.dtype([("x", "f4"), ("y", "f4"), ("z", "f4"), ("radius", "f4"), ("kind", "i4")])


def make_contacts(scale, pad):
    n, most = 1_500_000 // scale**3 + pad, 40 - pad
    particles = np.zeros(n, PARTICLE)
    particles["x"], particles["y"], particles["z"] = rand(3, n)
    particles["radius"], particles["kind"] = 0.2 + 0.2 * rand(n), integers(0, 3, n)
    # Particles that are sorted by cell have their neighbours close by in memory.
    neighbours = (np.arange(n, dtype=np.int32)[:, None] + integers(1, min(n, 200), n, most)) % n
    counts, force = integers(most // 2, most + 1, n), np.zeros((n, 3), np.float32)
    return *cover((128,), n), (particles, neighbours, counts, rand(3, 3), force)


@WORKS.add(
    """(const Particle* R particles, int n, const int* R neighbours, int, int most,
        const int* R counts, int, const float* R stiffness, int, int kinds,
        float* R force, int, int) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const Particle& p = particles[i];
    WIDE fx = 0, fy = 0, fz = 0;
    for (int k = 0; k < counts[i]; k++) {
        const Particle& q = particles[neighbours[i * most + k]];
        float dx = p.x - q.x, dy = p.y - q.y, dz = p.z - q.z;
        float r = sqrtf(dx * dx + dy * dy + dz * dz), overlap = p.radius + q.radius - r;
        if (overlap > 0) {
            float push = stiffness[p.kind * kinds + q.kind] * overlap / r;
            fx += push * dx; fy += push * dy; fz += push * dz;
        }
    }
    force[3 * i] = fx; force[3 * i + 1] = fy; force[3 * i + 2] = fz;}""",
    make_contacts,
    4,
    helpers="struct Particle { float x, y, z, radius; int kind; };",
)
def contacts(particles, neighbours, counts, stiffness, force):
    """Soft spheres: a neighbour list with packed records."""
    i = cuda.grid(1)
    if i >= len(particles):
        return
    p = particles[i]
    fx = fy = fz = 0.0
    for k in range(counts[i]):
        q = particles[neighbours[i, k]]
        dx, dy, dz = p.x - q.x, p.y - q.y, p.z - q.z
        r = math.sqrt(dx * dx + dy * dy + dz * dz)
        overlap = p.radius + q.radius - r
        if overlap > 0:
            push = stiffness[p.kind, q.kind] * overlap / r
            fx += push * dx
            fy += push * dy
            fz += push * dz
    force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz
