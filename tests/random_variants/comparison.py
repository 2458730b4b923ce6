"""One random kernel's launches, by its variants and by stock Numba."""

import inspect
import math
import warnings

import numba
import numpy as np
from numba import cuda

import numba_addrspace as nas
from tests.random_variants import floats, launches
from tests.random_variants.generator import HELPERS, TABLES
from tests.random_variants.oracle import CASTS

MOST_VARIANTS = 4


class _Memory:
    """One device buffer. Equal views of it are one object, as when an array is passed twice."""

    def __init__(self, all_launches):
        self.size = max(launch.contents().size for launch in all_launches)
        self.buffer, self.arrays = cuda.to_device(np.zeros(self.size, np.uint8)), {}

    def padded(self, contents):
        return np.pad(contents, (0, self.size - contents.size))

    def array(self, view):
        """Slicing gives neither a stride of zero nor another dtype."""
        if view not in self.arrays:
            data = self.buffer.gpu_data.view(view.offset, self.size)
            self.arrays[view] = type(self.buffer)(
                view.shape, view.strides, np.dtype(view.dtype), gpu_data=data
            )
        return self.arrays[view]

    def after(self, dispatcher, kernel, launch):
        self.buffer.copy_to_device(self.padded(launch.contents()))
        scalars = [_scalar(kernel.dtypes[name], value) for name, value in launch.scalars.items()]
        dispatcher[launch.grid, launch.block](*map(self.array, launch.views.values()), *scalars)
        return self.buffer.copy_to_host()


def _scalar(dtype, value):
    is_plain = dtype == "bool" or (dtype == "int64" and abs(value) < 2**63)
    return value if is_plain else np.dtype(dtype).type(value)


def _dispatcher(jit, kernel, seed, **options):
    names = {name: getattr(numba, name) for name in [*CASTS, "float32", "float64"]}
    names |= TABLES | {"cuda": cuda, "math": math, "__name__": __name__}
    exec(compile(kernel.source + HELPERS, f"<random variants {seed}>", "exec"), names)
    function = names.pop("kernel")
    for name in [name for name, value in names.items() if inspect.isfunction(value)]:
        inline = "always" if seed % 5 == 4 else "never"
        names[name] = cuda.jit(names[name], device=True, inline=inline)
    return (jit(kernel.signature, **options) if kernel.signature else jit(**options))(function)


def _difference(launch, found, expected):
    """Name the first element that differs."""
    byte = int(np.flatnonzero(found != expected)[0])
    for name, view in launch.views.items():
        if view.span()[0] <= byte < view.span()[1] and all(view.strides):
            ours, theirs = view.of(found), view.of(expected)
            bits = f"u{ours.itemsize}"
            for index in np.argwhere(ours.view(bits) != theirs.view(bits)).tolist():
                return f"{name}{index} is {ours[tuple(index)]}, not {theirs[tuple(index)]}"
    return f"byte {byte}, which is in no array, is {found[byte]}, not {expected[byte]}"


def _assert_same(what, launch, found, expected, dispatcher):
    assert np.array_equal(found, expected), (
        f"{what}: {_difference(launch, found, expected)}\n{launch}\n{dispatcher.variants}"
    )
    assert len(dispatcher.variants) <= MOST_VARIANTS, f"{what}: {dispatcher.variants}"


def _check_integers(seed, on_gpu):
    kernel, steps = launches.case(seed)
    memory, notes = _Memory([launch for launch, _ in steps]), []
    ours, stock = (_dispatcher(jit, kernel, seed) for jit in (nas.jit, cuda.jit))
    for n, (launch, result) in enumerate(steps):
        found, theirs = (memory.after(one, kernel, launch) for one in (ours, stock))
        expected = memory.padded(result)
        if np.array_equal(theirs, expected):
            verdict = "nas.jit differs from stock and Python"
        elif np.array_equal(found, theirs):
            verdict = "nas.jit and stock agree, but not with Python"
        else:
            verdict = "nas.jit, stock and Python all differ"
        _assert_same(f"launch {n}: {verdict}", launch, found, expected, ours)
        if not np.array_equal(theirs, expected):
            notes.append(f"launch {n}: only stock is wrong: {_difference(launch, theirs, found)}")
    # libNVVM's alias analysis miscompiles stock's negative factors. The emulator has no excuse.
    assert on_gpu or not notes, notes
    return notes


def _check_floats(seed):
    kernel, options, (*earlier, fixed) = floats.case(seed)
    memory = _Memory([*earlier, fixed])
    fresh, used = (_dispatcher(nas.jit, kernel, seed, **options) for _ in range(2))
    general = _dispatcher(nas.jit, kernel, seed, specialize=False, **options)
    runs = [(f"launch {n}", used, launch) for n, launch in enumerate([*earlier, fixed])]
    for what, dispatcher, launch in [*runs, ("launch 2 on a fresh dispatcher", fresh, fixed)]:
        found, expected = (memory.after(one, kernel, launch) for one in (dispatcher, general))
        _assert_same(f"{what} differs from specialize=False", launch, found, expected, dispatcher)

    stock = _dispatcher(cuda.jit, kernel, seed, **options)
    ours, theirs = map(fixed.views["out"].of, (found, memory.after(stock, kernel, fixed)))
    tolerance = 1e-9 if ours.dtype == np.float64 and not options else 1e-3
    absolute = tolerance * (1 + np.abs(theirs).max())
    np.testing.assert_allclose(ours, theirs, 0, absolute, err_msg="launch 2 is far from stock's")
    return []


def _is_of_floats(seed):
    return seed % 4 == 3


def describe(seed):
    """Return the source and the launches of a seed. It compiles nothing."""
    if _is_of_floats(seed):
        kernel, options, all_launches = floats.case(seed)
    else:
        kernel, steps = launches.case(seed)
        options, all_launches = kernel.signature or {}, [launch for launch, _ in steps]
    lines = [f"launch {n}: {launch}" for n, launch in enumerate(all_launches)]
    return "\n".join([f"# {kernel.dtypes}", f"# jit: {options}", kernel.source, *lines])


def check(seed, on_gpu):
    """Assert that every variant is right. Return a note for each launch that stock got wrong."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")
        return _check_floats(seed) if _is_of_floats(seed) else _check_integers(seed, on_gpu)
