"""Random chains of views, swaps, selects and indices over all spaces, against NumPy."""

import numpy as np
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from numba import cuda

import numba_addrspace as nas
from tests.support import launches
from tests.tiers import full

SHAPE = (4, 6)
MEMORIES = ("argument", "shared", "dynamic", "local", "constant")
LINKS = ("view", "swap", "select", "index_a_tuple", "transpose", "call")
START = np.arange(5 * 24, dtype=np.int32).reshape(5, *SHAPE)

PROLOGUE = """
def kernel(argument, start, numbers, out, end):
    shared, local = cuda.shared.array(SHAPE, np.int32), cuda.local.array(SHAPE, np.int32)
    dynamic = cuda.shared.array(0, np.int32).reshape(SHAPE)
    for i in range(24):
        shared.flat[i], dynamic.flat[i], local.flat[i] = start[24 + i], start[48 + i], start[72 + i]
"""
EPILOGUE = """
    for i in range(24):
        end[i], end[24 + i], end[48 + i] = shared.flat[i], dynamic.flat[i], local.flat[i]
"""


def second(a, b):
    return b


class Chain:
    """Statements, which NumPy runs as they are drawn, so that every index is in bounds."""

    def __init__(self, draw):
        self.draw, self.lines = draw, []
        self.scope = dict(zip(MEMORIES, START.copy())) | {
            "numbers": [0],
            "out": {},
            "second": second,
        }
        self.writable = {name: name != "constant" for name in MEMORIES}

    def run(self, line):
        self.lines.append(line)
        exec(line, self.scope)

    def number(self, values):
        """Return a literal, or a number that only the running kernel knows."""
        value = self.draw(st.sampled_from(values))
        if self.draw(st.booleans()):
            return str(value)
        self.scope["numbers"].append(value)
        return f"numbers[{len(self.scope['numbers']) - 1}]"

    def pick(self, ndim=None):
        names = [n for n in self.writable if ndim in (None, self.scope[n].ndim)]
        return self.draw(st.sampled_from(names[::-1]))

    def pair(self):
        a = self.pick()
        return a, self.pick(self.scope[a].ndim)

    def define(self, expression, *sources):
        name = f"v{len(self.writable)}"
        self.run(f"{name} = {expression}")
        self.writable[name] = all(self.writable[source] for source in sources)
        return name

    def index(self, size):
        return self.number(range(-size, size))

    def slice(self, size):
        step = self.draw(st.sampled_from([1, 2, -1, -3]))
        start = self.draw(st.integers(-size, size - 1))
        stops = [n for n in range(-size - 2, size + 2) if range(size)[start:n:step]]
        return f"{self.number([start])}:{self.number(stops)}:{self.number([step])}"

    def view(self):
        shape = self.scope[a := self.pick()].shape
        parts = [self.draw(st.sampled_from([self.slice, lambda size: ":"]))(n) for n in shape]
        if len(shape) == 2 and (axis := self.draw(st.sampled_from([None, 0, 1]))) is not None:
            parts[axis] = self.index(shape[axis])
        self.define(f"{a}[{', '.join(parts).removesuffix(', :')}]", a)

    def transpose(self):
        self.define(f"{(a := self.pick())}.T", a)

    def select(self):
        a, b = self.pair()
        self.define(f"{a} if {self.number([0, 1])} else {b}", a, b)

    def call(self):
        a, b = self.pick(), self.pick()
        self.define(f"second({a}, {b})", b)

    def swap(self):
        a, b = self.pair()
        a, b = self.define(a, a, b), self.define(b, a, b)
        self.run(f"for _ in range({self.number([0, 1, 2, 3])}): {a}, {b} = {b}, {a}")

    def index_a_tuple(self):
        """Numba wants its items in one layout, and selecting gives them that."""
        (a, b), flag = self.pair(), self.number([0, 1])
        a, b = [
            self.define(f"{x} if {flag} + numbers[0] else {y}", a, b) for x, y in [(a, b), (b, a)]
        ]
        self.define(f"({a}, {b})[{self.number([0, 1])}]", a, b)

    def access(self):
        a = self.pick()
        element = f"{a}[{', '.join(map(self.index, self.scope[a].shape))}]"
        self.run(f"out[{len(self.scope['out'])}] = {element}")
        if self.writable[a]:
            self.run(f"{element} = {-len(self.lines)}")


@st.composite
def chains(draw):
    chain = Chain(draw)
    for _ in range(draw(st.integers(3, 8))):
        getattr(chain, draw(st.sampled_from(LINKS)))()
        chain.access()
    return chain


@full
@launches
@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(chains())
def test_chains_match_numpy(chain):
    source = PROLOGUE + "".join(f"    {line}\n" for line in chain.lines) + EPILOGUE
    note(f"{source}numbers = {chain.scope['numbers']}")
    scope = {"cuda": cuda, "np": np, "SHAPE": SHAPE, "constant": START[4]}
    exec(source, scope := scope | {"second": cuda.jit(second, device=True)})

    argument, end = START[0].copy(), np.zeros(72, np.int32)
    numbers, out = np.int64(chain.scope["numbers"]), np.zeros(len(chain.scope["out"]))
    nas.jit(scope["kernel"])[1, 1, 0, 96](argument, START.ravel(), numbers, out, end)
    assert out.tolist() == list(chain.scope["out"].values())
    expected = [chain.scope[name] for name in MEMORIES[:4]]
    np.testing.assert_array_equal([argument, *end.reshape(3, *SHAPE)], expected)
