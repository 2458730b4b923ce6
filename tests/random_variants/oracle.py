"""A kernel of integers run by Python, with Numba's arithmetic and a check of all that is undefined.

Numba computes in `uint64` if both operands are unsigned, and otherwise in `int64`. So of a value's
type only the signedness matters, and `_Unsigned` carries that.
"""

import ast
import itertools
import operator
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

from tests.random_variants.generator import HELPERS, TABLES

CASTS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

_MOST_STEPS = 40_000
_OPERATORS = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "BitAnd": operator.and_,
    "BitOr": operator.or_,
    "BitXor": operator.xor,
    "LShift": operator.lshift,
    "RShift": operator.rshift,
}


class DiscardedError(Exception):
    """The launch has no defined result, or takes too long."""


class _Unsigned(int):
    pass


def _require(condition, reason):
    if not condition:
        raise DiscardedError(reason)


def _signed(value):
    _require(-(2**63) <= value < 2**63, "signed overflow")
    return value


def _cast(dtype):
    limits = np.iinfo(dtype)
    low, span = limits.min, 2**limits.bits
    return lambda value: (int if low else _Unsigned)((int(value) - low) % span + low)


_CASTS = {name: _cast(name) for name in CASTS} | {"bool": bool}


class _Checked(ast.NodeTransformer):
    """Send arithmetic through `binary`, and make each barrier a `yield`."""

    def visit_BinOp(self, node):
        operands = [self.visit(node.left), self.visit(node.right)]
        name = ast.Constant(type(node.op).__name__)
        return ast.Call(ast.Name("binary", ast.Load()), [name, *operands], [])

    def visit_UnaryOp(self, node):
        if isinstance(node.op, ast.USub):
            return self.visit(ast.BinOp(ast.Constant(0), ast.Sub(), node.operand))
        return self.generic_visit(node)

    def visit_AugAssign(self, node):
        old = ast.parse(ast.unparse(node.target), mode="eval").body
        return self.visit(ast.Assign([node.target], ast.BinOp(old, node.op, node.value)))

    def visit_Call(self, node):
        is_barrier = getattr(node.func, "attr", None) == "syncthreads"
        return ast.Yield() if is_barrier else self.generic_visit(node)


class _Array:
    """Checks bounds, and tells `touch` the bytes of each access."""

    def __init__(self, array, touch=None):
        self.array, self.touch, self.cast = array, touch, _CASTS[array.dtype.name]
        self.shape, self.size, self.address = array.shape, array.size, array.ctypes.data

    def __len__(self):
        return self.shape[0]

    def _reach(self, index, is_store):
        indices, address = index if isinstance(index, tuple) else (index,), self.address
        for i, extent, stride in zip(indices, self.shape, self.array.strides):
            _require(-extent <= i < extent, "out of bounds")
            address += i % extent * stride
        if self.touch:
            self.touch(address, self.array.itemsize, is_store)

    def __getitem__(self, index):
        self._reach(index, is_store=False)
        return self.cast(self.array[index])

    def __setitem__(self, index, value):
        self._reach(index, is_store=True)
        self.array[index] = self.cast(value)


class _Run:
    """One launch. It stands in for the module `cuda`."""

    def __init__(self, grid, block):
        self.gridDim, self.blockDim = (SimpleNamespace(x=x, y=y) for x, y in (grid, block))
        self.local = SimpleNamespace(array=lambda n, cast: _Array(np.zeros(n, _dtype_of(cast))))
        self.shared = SimpleNamespace(array=self._shared_array)
        self.steps, self.tiles = 0, {}
        self.loads, self.stores = defaultdict(set), defaultdict(set)

    def _shared_array(self, length, cast):
        tile = _Array(np.zeros(length, _dtype_of(cast)), self.touch)
        return self.tiles.setdefault(self.block, tile)

    def grid(self, rank):
        x = self.blockIdx.x * self.blockDim.x + self.threadIdx.x
        return x if rank == 1 else (x, self.blockIdx.y * self.blockDim.y + self.threadIdx.y)

    def gridsize(self, rank):
        x = self.gridDim.x * self.blockDim.x
        return x if rank == 1 else (x, self.gridDim.y * self.blockDim.y)

    def step(self):
        self.steps += 1
        _require(self.steps < _MOST_STEPS, "too long")

    def binary(self, name, left, right):
        self.step()
        is_shift = name.endswith("Shift")
        _require(not is_shift or 0 <= right < 64, "shift count")
        is_unsigned = type(left) is _Unsigned and (is_shift or type(right) is _Unsigned)
        if not is_unsigned:
            left, right = (v - 2**64 if v >= 2**63 else int(v) for v in (left, right))
        if name in ("FloorDiv", "Mod"):
            _require(right and (left, right) != (-(2**63), -1), "division")
        result = _OPERATORS[name](left, right)
        return _Unsigned(result % 2**64) if is_unsigned else _signed(result)

    def range(self, *bounds):
        _require(bounds[2:] != (0,), "zero step")
        steps = range(*bounds)
        _signed(abs(steps.stop - steps.start) + abs(steps.step))
        for value in steps:
            self.step()
            _signed(value + steps.step)
            yield value

    def touch(self, address, size, is_store):
        for byte in range(address, address + size):
            (self.stores if is_store else self.loads)[byte].add(self.who)

    def check_races(self):
        for byte, stores in self.stores.items():
            for one, other in itertools.product(stores, stores | self.loads[byte]):
                is_ordered = one[0] == other[0] and (one[1] == other[1] or one[2] != other[2])
                _require(is_ordered, "race")

    def run(self, kernel, arguments):
        """Take each block's threads in turn from one barrier to the next."""

        def thread():
            yield from kernel(*arguments) or ()

        for block in np.ndindex(self.gridDim.x, self.gridDim.y):
            self.block, self.blockIdx = block, SimpleNamespace(x=block[0], y=block[1])
            threads = {at: thread() for at in np.ndindex(self.blockDim.x, self.blockDim.y)}
            barriers = 0
            while threads:
                for (x, y), running in list(threads.items()):
                    self.threadIdx = SimpleNamespace(x=x, y=y)
                    self.who = self.block, (x, y), barriers
                    if next(running, "finished"):
                        del threads[x, y]
                barriers += 1
        self.check_races()


def _dtype_of(cast):
    return next(name for name, known in _CASTS.items() if known is cast)


class Oracle:
    def __init__(self, kernel):
        tree = ast.fix_missing_locations(_Checked().visit(ast.parse(HELPERS + kernel.source)))
        self.code, self.dtypes = compile(tree, "<oracle>", "exec"), kernel.dtypes

    def result(self, launch):
        """Return the buffer as the launch leaves it, or raise `DiscardedError`."""
        run, buffer = _Run(launch.grid, launch.block), launch.contents()
        names = _CASTS | {name: _Array(table) for name, table in TABLES.items()}
        names |= {"cuda": run, "binary": run.binary, "range": run.range}
        exec(self.code, names)
        names["abs"] = lambda value: _signed(abs(value))
        arrays = [_Array(view.of(buffer), run.touch) for view in launch.views.values()]
        scalars = [_CASTS[self.dtypes[name]](value) for name, value in launch.scalars.items()]
        run.run(names["kernel"], arrays + scalars)
        return buffer
