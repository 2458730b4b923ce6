"""Arrays of any layout on the device, and strategies that make them."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numba import cuda

DTYPES = [
    np.dtype(code)
    for code in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
]


class Placed:
    """A NumPy view and all of its base, on the device, behind the CUDA array interface."""

    def __init__(self, view, **overrides):
        base = view if view.base is None else view.base
        self.host, self._offset = view, view.ctypes.data - base.ctypes.data if view.size else 0
        self._before = np.append(base.ravel("K").view(np.uint8), np.uint8(0))
        self._memory = cuda.to_device(self._before)
        self.__cuda_array_interface__ = {
            "shape": view.shape,
            "strides": view.strides,
            "typestr": view.dtype.str,
            "data": (self._memory.device_ctypes_pointer.value + self._offset, False),
            "version": 3,
        } | overrides

    def _within(self, memory):
        return np.ndarray(self.host.shape, self.host.dtype, memory, self._offset, self.host.strides)

    def read(self):
        """Return the elements, having checked that the bytes around them are as they were."""
        memory = self._memory.copy_to_host()
        elements = self._within(memory).copy()
        self._within(memory)[...] = self._within(self._before)
        assert np.array_equal(memory, self._before), "something was written outside the array"
        return elements


def fetched(array):
    return array.copy_to_host() if array.size else np.empty(array.shape, array.dtype)


def read(results):
    """Return a result on the host, whether it is `Placed`, on the device or a tuple of columns."""
    if isinstance(results, tuple):
        return tuple(map(read, results))
    if isinstance(results, np.ndarray):
        return results
    return results.read() if isinstance(results, Placed) else fetched(results)


def assert_columns(found, expected):
    for column, right in zip(read(found), expected, strict=True):
        assert_same(column, right)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def noise(size, dtype, limit=100, seed=0):
    """Whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-limit, limit, size).astype(dtype)


def varied(size, dtype, limit=100):
    """As `noise`, with imaginary parts too where the dtype has them."""
    values = noise(size, dtype, limit)
    if values.dtype.kind == "c":
        values.imag = noise(size, "i8", limit, seed=1)
    return values


def awkward(size, dtype, seed=0):
    """Keys of which half are any bits at all, and half are a few that are hard to sort."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(size) < 0.5
    if dtype.kind == "f":
        hard = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, np.finfo(dtype).smallest_subnormal, -1]
    else:
        hard = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max // 2 + 1]
    keys = np.frombuffer(random.bytes(size * dtype.itemsize), dtype).copy()
    chosen = random.random(size) < 0.5
    keys[chosen] = random.choice(np.array(hard, dtype), chosen.sum())
    return keys


def stable_order(keys, descending=False):
    """As `np.argsort(keys, stable=True, descending=descending)`, which needs NumPy 2.5."""
    keys = keys.astype(np.float32) if keys.dtype == np.float16 else keys
    if descending:
        keys = -keys if keys.dtype.kind == "f" else ~keys
    return np.argsort(keys, kind="stable")


@st.composite
def laid_out(draw, values):
    """Draw a 1-D view that holds `values`: perhaps at an odd offset, strided or reversed."""
    start, step = draw(st.sampled_from([0, 0, 1, 3])), draw(st.sampled_from([1, 1, 1, -1, 2, -3]))
    view = np.ones(start + len(values) * abs(step) + 5, values.dtype)[start:][::step][: len(values)]
    view[...] = values
    return view


def sizes(tile, tiles=2):
    edges = [0, 1, tile - 1, tile, tile + 1, tiles * tile + 7]
    return st.sampled_from(edges) | st.integers(0, tiles * tile)


def drawing(examples):
    """Give a test `data` to draw from. Its backend serves all the examples."""
    checks = [HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
    limited = settings(max_examples=examples, suppress_health_check=checks)
    return lambda test: limited(given(data=st.data())(test))


def heads_of(keys):
    """Return where each run of equal keys begins."""
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
