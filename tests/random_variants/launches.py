"""A seeded sequence of launches that takes a kernel's facts to their edges.

A signature has few variants, and later launches run the general code, which shows little. So a walk
has three stages. Each breaks some facts once, and then stays at the edges of the looser facts that
replace them. A stage often breaks just one, since a launch that fails one guard hides the others.
"""

import itertools
import math
import re
from random import Random
from typing import NamedTuple

import numpy as np

from tests.random_variants import generator
from tests.random_variants.generator import MOST_THREADS, SLOTS
from tests.random_variants.oracle import DiscardedError, Oracle

_RUNGS = [
    (0, 2**15),
    (0, 2**30),
    (-(2**15), 2**15),
    (-(2**30), 2**30),
    (-(2**31), 2**31 - 1),
    (-(2**31) - 1, 2**31),
    (-(2**32), 2**32),
    (-(2**63), 2**64 - 1),
]
_EDGES = [
    sign * 2**power + nudge
    for power in (0, 7, 8, 15, 16, 30, 31, 32, 40, 62, 63, 64)
    for sign in (1, -1)
    for nudge in (-1, 0, 1)
]
_EXTENTS = [0, 1, 2, 7, 8, 9, 16, 17, 24, 32, 33, 64]
# Each array has a place of its own, and `b`, which may be long, has the last.
_PLACES = {"a": 2048, "m": 6144, "out": 12288, "b": 49152}


class View(NamedTuple):
    """An array in the launch's one buffer. The offset and the strides are in bytes."""

    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def of(self, buffer):
        return np.ndarray(self.shape, self.dtype, buffer, self.offset, self.strides)

    def span(self):
        reaches = [max(n - 1, 0) * stride for n, stride in zip(self.shape, self.strides)]
        low, high = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        return self.offset + low, self.offset + high + np.dtype(self.dtype).itemsize


class Launch(NamedTuple):
    grid: tuple[int, int]
    block: tuple[int, int]
    views: dict[str, View]
    scalars: dict[str, int]
    data_seed: int

    def contents(self):
        """The buffer before the launch. It has a margin, where a stray store shows."""
        random = np.random.default_rng(self.data_seed)
        words = max(view.span()[1] for view in self.views.values()) // 8 + 32
        buffer = random.integers(100, size=words).view(np.uint8)
        for view in self.views.values():
            elements = buffer[slice(*view.span())].view(view.dtype)
            values = random.integers(-20, 100, elements.size)
            if elements.dtype.kind == "f":
                values = random.uniform(-1, 1, elements.size)
            elif self.data_seed % 2:
                edges = random.choice([v for v in _EDGES if abs(v) < 2**33], elements.size)
                values = np.where(random.random(elements.size) < 0.2, edges, values)
            elements[:] = values.astype(view.dtype)
        return buffer


def contiguous(dtype, offset, shape):
    size = np.dtype(dtype).itemsize
    return View(dtype, offset, shape, (size * max(shape[-1], 1), size)[-len(shape) :])


class _Walk:
    """Each change takes a launch and returns another, which the oracle may yet discard."""

    def __init__(self, kernel, random):
        self.kernel, self.oracle = kernel, Oracle(kernel)
        self.random, self.pick = random, random.choice
        body = kernel.source.partition("\n")[2]
        used = sorted({"p", *re.findall(r"\b[pqrs]\b", body)})
        self.moving = random.sample(used, random.randint(1, len(used)))
        # With this, the variants may keep a fact such as "a multiple of 4".
        self.multiple = self.pick([1, 1, 1, 1, 2, 4, 16])
        self.rung = _RUNGS[0]

    def holds(self, name, value):
        limits = np.iinfo(self.kernel.dtypes[name])
        return limits.min <= value <= limits.max

    def within(self, name, at_edge):
        low, high = self.rung
        values = [*_EDGES, *range(-9, 20), *(self.random.randint(low, high) for _ in range(8))]
        values = [v - v % self.multiple for v in values]
        values = [v for v in values if low <= v <= high and self.holds(name, v)]
        ends = [max(values), max(values), min(values)]
        return self.pick(ends if at_edge and self.random.random() < 0.75 else values)

    def integers(self, launch, at_edge=False):
        values = {name: self.within(name, at_edge) for name in self.moving}
        return launch._replace(scalars=launch.scalars | values)

    def to_edges(self, launch):
        return self.integers(launch, at_edge=True)

    def one_past(self, launch):
        name, (low, high) = self.pick(self.moving), self.rung
        old = launch.scalars[name]
        # The last two agree with the old value in all that a 32-bit guard would see.
        values = [high + 1, high + 1, low - 1, low - 1, old + 1, old + 2**32, old - 2**32]
        values = [v for v in values if self.holds(name, v)] or [0]
        return launch._replace(scalars=launch.scalars | {name: self.pick(values)})

    def flag(self, launch):
        return launch._replace(scalars=launch.scalars | {"flag": not launch.scalars["flag"]})

    def sized(self, launch, grid, block):
        out, threads = launch.views["out"], math.prod(grid + block)
        out = out._replace(shape=(max(threads, out.shape[0]), SLOTS))
        return self.viewing(launch, "out", out)._replace(grid=grid, block=block)

    def dimensions(self, sizes):
        return self.pick(sizes), self.pick([1, 2, 3][: 2 * self.kernel.grid_rank - 1])

    def block(self, launch):
        sizes = [1, 2, 3, 4, 4, 5, 8, 8, 16, 32, 33, 64, MOST_THREADS]
        return self.sized(launch, launch.grid, self.dimensions(sizes))

    def grid(self, launch):
        return self.sized(launch, self.dimensions([1, 2, 3, 4, 5, 8, 9, 16, 17]), launch.block)

    def viewing(self, launch, name, view):
        return launch._replace(views=launch.views | {name: view})

    def extents(self, launch):
        for name in self.random.sample("abm", self.random.randint(1, 3)):
            old = launch.views[name]
            shape = (self.pick(_EXTENTS + [2**15, 2**15 + 1] * (name == "b")),)
            if name == "m":
                shape = self.pick([0, 1, 2, 3, 4, 8]), self.pick([0, 1, 2, 4, 5, 8])
            launch = self.viewing(launch, name, contiguous(old.dtype, old.offset, shape))
        return launch

    def misalign(self, launch):
        name = self.pick(list(launch.views))
        view = launch.views[name]
        offset = view.offset + self.pick([1, 1, 2, 3]) * np.dtype(view.dtype).itemsize
        return self.viewing(launch, name, view._replace(offset=offset))

    def stride(self, launch):
        name = self.pick("abbm")
        old = launch.views[name]
        view = contiguous(old.dtype, old.offset, old.shape)
        if name == "m" and self.random.random() < 0.4:
            strides = contiguous(old.dtype, 0, old.shape[::-1]).strides[::-1]
        else:
            step = self.pick([1, 2, 3])
            strides = tuple(stride * self.pick([step, -step]) for stride in view.strides)
        return self.viewing(launch, name, view._replace(strides=strides))

    def broadcast(self, launch):
        """A stride of zero gives a huge extent that needs no memory."""
        name = self.pick("bbm")
        extents = [v for v in _EDGES if 2**15 <= v <= (2**33 if name == "b" else 2**16 + 1)]
        view = launch.views[name]
        shape = tuple(self.pick(extents) for _ in view.shape)
        return self.viewing(launch, name, view._replace(shape=shape, strides=(0,) * len(shape)))

    def alias(self, launch):
        name, written = self.pick([*4 * [("b", "a")], *itertools.product("abm", ["out"]), "ma"])
        view, target = launch.views[name], launch.views[written]
        size, (low, high) = np.dtype(view.dtype).itemsize, target.span()
        first, last = (end - view.offset for end in view.span())
        # The last two share just one element with the target, at either end of it.
        offsets = [low, low + size, low - size, low + 3 * size, high - size - first]
        offset = self.pick([*offsets, low + size - last])
        view = view._replace(offset=offset - offset % size)
        if (name, written, view.dtype) == ("b", "a", target.dtype) and self.random.random() < 0.4:
            view = target
        return self.viewing(launch, name, view)

    def changes(self):
        strided = [self.stride, self.stride, self.broadcast] if self.kernel.signature else []
        common = [self.extents, self.extents, self.alias, self.alias, self.block, self.grid]
        return [*common, self.misalign, self.flag, *strided]

    def result(self, launch):
        is_too_large = math.prod(launch.grid + launch.block) > MOST_THREADS
        spans = [view.span() for view in launch.views.values()]
        if is_too_large or any(low < 0 or high > 2**20 for low, high in spans):
            raise DiscardedError("too large")
        return self.oracle.result(launch)

    def after(self, launch, changes):
        """Return a changed launch and its result, or None if none is found that is defined."""
        for _ in range(6):
            changed = launch._replace(data_seed=self.random.randrange(1000))
            for change in changes:
                changed = change(changed)
            try:
                return changed, self.result(changed)
            except DiscardedError as error:
                if error.args != ("race",):
                    continue
            try:
                alone = self.sized(changed, (1, 1), (1, 1))
                return alone, self.result(alone)
            except DiscardedError:
                continue
        return None

    def first(self):
        pick, dtypes = self.pick, self.kernel.dtypes
        shapes = {"out": (pick([1, 64]), SLOTS), "a": (pick(_EXTENTS[4:]),)}
        shapes |= {"b": (pick(_EXTENTS[2:]),), "m": (pick([2, 3, 4]), pick([1, 4, 5]))}
        views = {name: contiguous(dtypes[name], _PLACES[name], shapes[name]) for name in shapes}
        scalars = {name: self.random.randint(0, 7) * self.multiple for name in "pqrs"}
        launch = Launch((1, 1), (1, 1), views, scalars | {"flag": pick([False, True])}, 0)
        launch = self.sized(launch, self.dimensions([1, 1, 2, 3]), self.dimensions([1, 2, 4, 5]))
        # Exact facts are worth trying on odd launches too.
        self.rung = pick(_RUNGS)
        found = self.after(launch, pick([[], [], [], [self.integers], [pick(self.changes())]]))
        self.rung = _RUNGS[0]
        return found

    def steps(self):
        if not (first := self.first()):
            return []
        steps = [first, first]

        def take(*changes):
            if found := self.after(steps[-1][0], changes):
                steps.append(found)

        rungs = sorted(self.random.choices(range(len(_RUNGS)), [5, 4, 2, 3, 2, 2, 1, 1], k=3))
        for stage, rung in enumerate(rungs):
            changes = self.random.sample(self.changes(), self.pick([0, 1, 1, 2, 3]))
            if self.random.random() < (0.45 if stage else 0.1):
                changes = []
                take(self.one_past)
            elif changes and self.random.random() < 0.4:
                take(changes[0])
                take(changes[0])
                take(self.to_edges if stage else changes[0])
                continue
            else:
                self.rung = _RUNGS[rung]
                take(self.integers, *changes)
            self.rung = _RUNGS[rung]
            take(self.to_edges)
            take(self.to_edges, *changes)
        return [*steps, first]


def case(seed):
    """Return a kernel, and 8 to 12 pairs of a launch and the buffer that it should leave."""
    random = Random(seed)
    while True:
        kernel = generator.kernel(random)
        if len(steps := _Walk(kernel, random).steps()) >= 8:
            return kernel, steps
