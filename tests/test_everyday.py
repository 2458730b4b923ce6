"""The everyday benchmark's kernels, twins and checks, with no GPU."""

import itertools
import re
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.core import Program, ProgramOptions
from numba import cuda
from numba.cuda.random import xoroshiro128p_dtype, xoroshiro128p_uniform_float32

import numba_addrspace as nas
from benchmarks.everyday import ON_FLOAT64, WORKS, measuring
from benchmarks.everyday.simulations import PARTICLE
from benchmarks.everyday.works import OTHER_SHAPES
from tests.support import fp64
from tests.tiers import covering

SMALL = 32, 1
CXX_TYPES = {np.dtype(t): name for t, name in zip("?ifd", ["bool", "int", "float", "double"])}
CXX_TYPES |= {xoroshiro128p_dtype: "State", PARTICLE: "Particle"}


def transducer(logp, labels, frames, lengths, alphas, max_t, max_u, symbols):
    logp, alphas = logp.reshape(-1, max_t, max_u, symbols), alphas.reshape(-1, max_t, max_u)
    for p, a, said, T, U in zip(logp, alphas, labels, frames, lengths + 1):
        for t, u in list(np.ndindex(T, U))[1:]:
            skip = a[t - 1, u] + p[t - 1, u, 0] if t else -np.inf
            emit = a[t, u - 1] + p[t, u - 1, said[u - 1]] if u else -np.inf
            a[t, u] = np.logaddexp(skip, emit)


def layer_norm(x, gain, out, width, centre, affine):
    x = x.reshape(-1, width)
    out[:] = ((x - x.mean(1)[:, None]) / np.sqrt(x.var(1) + 1e-5)[:, None] * gain).ravel()


def gelu(x, gain, bias, out):
    value = x * gain[:, None] + bias[:, None]
    out[:] = value / (1 + np.exp(-1.702 * value))


def dither(volume, states, amplitude):
    grid, block, _ = WORKS["dither"].make(*SMALL)
    sx, sy, sz = np.multiply(grid, block)
    for i, j, k in np.ndindex(volume.shape):
        draw = xoroshiro128p_uniform_float32(states, (i % sz * sy + j % sy) * sx + k % sx)
        volume[i, j, k] += amplitude * (draw - 0.5)


def sigma_filter(image, out, radius, limit):
    padded = np.pad(image, radius, constant_values=np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * radius + 1,) * 2)
    out[:] = windows.mean((2, 3), where=abs(windows - image[..., None, None]) < limit)


def sobel(image, out):
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    mask = np.outer([1, 2, 1], [-1, 0, 1])
    out[1:-1, 1:-1] = np.hypot((windows * mask).sum((2, 3)), (windows * mask.T).sum((2, 3)))


def soil(even, odd, water, runoff, sensible, depth, conductivity, capacity, *rest):
    albedo, emissivity, porosity, bedrock, sun, air, wind, rain, exchange, drainage, dt, step = rest
    old, new = (odd, even) if step % 2 else (even, odd)
    wet = water + dt * (rain - drainage * water)
    water[:] = np.minimum(wet, porosity)
    runoff[:], sensible[:] = wet - water, exchange * wind * (old[:, 0] - air)
    surface = (1 - albedo) * sun - emissivity * 5.67e-8 * old[:, 0] ** 4 - sensible
    flux = np.c_[surface, -conductivity[:, None] * np.diff(np.c_[old, bedrock]) / depth]
    new[:] = old - (dt / (capacity + 4.2e6 * water))[:, None] * np.diff(flux) / depth


def clearance(points, segments, out):
    along, offset = segments[:, 1] - segments[:, 0], points[:, None] - segments[:, 0]
    t = ((offset * along).sum(2) / (along * along).sum(1)).clip(0, 1)
    out[:] = np.sort(np.linalg.norm(offset - t[..., None] * along, axis=2))[:, : out.shape[1]]


def populations(pop, out, shape, moves, weights, directions, omega):
    relaxed = pop + omega * (weights * pop.sum(1)[:, None] - pop)
    for k, move in enumerate(moves):
        out[:, k] = np.roll(relaxed[:, k].reshape(shape), move, (0, 1, 2)).ravel()


def contacts(particles, neighbours, counts, stiffness, force):
    p, q = particles[:, None], particles[neighbours]
    apart = np.array([p[axis] - q[axis] for axis in "xyz"])
    r = np.linalg.norm(apart, axis=0)
    push = stiffness[p["kind"], q["kind"]] * (p["radius"] + q["radius"] - r).clip(0) / r
    force[:] = (push * apart).sum(2, where=np.arange(q.shape[1]) < counts[:, None]).T


REFERENCES = transducer, layer_norm, gelu, dither, sigma_filter, sobel
REFERENCES += soil, clearance, populations, contacts


def arrays_in(arguments):
    return {n: a for n, a in enumerate(arguments) if isinstance(a, np.ndarray)}


def emulated(work, jit):
    grid, block, arguments = work.make(*SMALL)
    with nas.emulate():
        work.dispatcher(jit)[grid, block](*arguments)
    return arrays_in(arguments)


@covering(most=2)
@pytest.mark.parametrize("name", WORKS)
def test_a_kernel_matches_stock_and_numpy(name):
    work = WORKS[name]
    ours, stock = emulated(work, nas.jit), emulated(work, cuda.jit)
    assert measuring.same_bits(ours.values(), stock.values())

    *_, arguments = work.make(*SMALL)
    written = {n for n, a in arrays_in(arguments).items() if not np.array_equal(a, ours[n])}
    assert written
    assert written <= set(work.outputs)
    if reference := {each.__name__: each for each in REFERENCES}.get(name):
        reference(*arguments)
        assert not any(measuring.mismatches(ours[n], arguments[n]) for n in work.outputs)


@covering(most=2)
@pytest.mark.parametrize("name", [name for name in WORKS if name not in ON_FLOAT64])
def test_under_float32_a_kernel_has_no_fp64_and_much_the_same_result(name):
    work = WORKS[name]
    kernel = nas.jit(work.kernel, float32=True)
    ours, wide = emulated(work, lambda _: kernel), emulated(work, nas.jit)
    assert not any(measuring.mismatches(ours[n], wide[n]) for n in work.outputs)
    assert not fp64(nas.compile(kernel, kernel.signatures[0], cc=(9, 0)))


@covering(most=2)
@pytest.mark.parametrize("name", WORKS)
def test_a_twin_compiles_and_takes_what_it_is_passed(name):
    work = WORKS[name]
    assert Program(work.source, "c++", ProgramOptions(arch="sm_90")).compile("cubin").code
    *_, arguments = work.make(*SMALL)
    expected = []
    for n, a in enumerate(arguments):
        if isinstance(a, np.ndarray):
            const = "" if n in work.outputs else "const "
            expected += [f"{const}{CXX_TYPES[a.dtype]}* R", *["int"] * a.ndim]
        else:
            expected += [CXX_TYPES[value.dtype] for value in measuring.packed([a])]
    parameters = work.cxx[1 : work.cxx.index(")")].split(",")
    assert [re.match(r"\s*(.*\* R|\w+)", each)[1] for each in parameters] == expected


def test_an_array_is_passed_as_a_pointer_and_int_extents():
    array = SimpleNamespace(shape=(2, 3), __cuda_array_interface__={"data": (2**40, False)})
    passed = [(value, value.dtype) for value in measuring.packed([array])]
    assert passed == [(2**40, np.uint64), (2, np.int32), (3, np.int32)]


@covering(most=2)
@pytest.mark.parametrize("name", WORKS)
def test_other_shapes_vary_every_large_extent_and_make_it_odd(name):
    problems = [arrays_in(WORKS[name].make(*shape)[2]).values() for shape in OTHER_SHAPES]
    for extents in zip(*(itertools.chain(*(a.shape for a in arrays)) for arrays in problems)):
        if len(set(extents)) == 1:
            assert extents[0] in {2, 3, 4, 7, 9, 19}
        elif name != "dither":  # which has a state for each thread
            assert any(extent % 2 for extent in extents)


@pytest.mark.parametrize(
    ("changed", "value", "has_stocks_bits", "faults"),
    [
        ("a", 1, True, []),
        ("stock", 1 + 2e-7, False, []),
        ("b", 1 + 2e-7, False, ["b lacks the bits of a"]),
        ("C++", np.nan, True, [f"{n} differs from C++ in 1 elements" for n in ("stock", "a")]),
    ],
)
def test_the_comparison_tells_rounding_from_a_fault(changed, value, has_stocks_bits, faults):
    outputs = {name: [np.ones(3, np.float32)] for name in ("C++", "stock", "a", "b")}
    outputs[changed][0][1] = value
    assert measuring.compare(outputs) == (has_stocks_bits, faults)
