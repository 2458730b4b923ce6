"""The source of a random kernel of integers, `kernel(out, a, b, m, p, q, r, s, flag)`.

A thread writes its row of `out` and its window of `a`, and reads `b` and `m` anywhere. Guards keep
most launches in bounds, and the oracle discards the rest. Signed and unsigned expressions are built
apart, since Numba unifies `int64` and `uint64` to a float.
"""

import contextlib
from typing import NamedTuple

import numpy as np

from tests.writer import Writer

SLOTS, WINDOW, MOST_THREADS = 8, 8, 256
TABLES = {
    "SMALL": np.array([3, 0, 7, 1, 4, 6, 2, 5], np.int32),
    "SIGNED": np.array([7, -3, 0, 41, -99, 1, -1, 2**15], np.int32),
    "WIDE": np.array([1, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32, 0, 2**30], np.int64),
}
HELPERS = """
def inside(i, n):
    return 0 <= i < n

def outside(i, n):
    return i < 0 or i >= n

def clamp(v, low, high):
    if v < low:
        return low
    return high if v > high else v

def line(start, step, n):
    return start + step * n

def fetch(array, i):
    if i < -len(array) or i >= len(array):
        return -1
    return int64(array[i])

def put(array, i, value):
    array[i] = value
"""

_COMPARISONS = ["<", "<=", ">", ">=", "<", ">=", "==", "!="]


class Kernel(NamedTuple):
    source: str
    dtypes: dict[str, str]
    signature: str | None
    grid_rank: int


class _Integers(Writer):
    def __init__(self, random):
        super().__init__(random)
        element = self.pick(["int64", "int64", "int32", "int32", "int16", "uint8", "uint32"])
        self.dtypes = {
            "out": "int64",
            "a": element,
            "b": element if self.chance(0.8) else "int64",
            "m": self.pick([element, "int64", "int32"]),
            "p": "int64",
            "q": self.pick(["int64", "int64", "int32"]),
            "r": self.pick(["int64", "int32", "int8"]),
            "s": self.pick(["uint32", "uint32", "uint64", "uint8"]),
            "flag": "bool",
        }
        self.grid_rank = self.pick([1, 1, 1, 2])
        self.variables, self.recent, self.slots = [], [], 0

    @contextlib.contextmanager
    def knowing(self, *expressions):
        """Favour these, since a range that a guard or a loop gives matters only if it is used."""
        outer, self.recent = self.recent, [*self.recent, *expressions]
        yield
        self.recent = outer

    def constant(self):
        if self.chance(0.6):
            return str(self.pick([0, 1, 1, 2, 3, 4, 5, 7, 8, 16, 100, 255, -1, -2, -3, -8]))
        edge = 2 ** self.pick([15, 15, 16, 30, 30, 31, 31, 32]) + self.pick([-1, 0, 0, 1])
        return str(self.pick([edge, edge, -edge]))

    def extent(self):
        return self.pick(["a.size", "len(b)", "b.shape[0]", "m.shape[0]", "m.shape[1]", "m.size"])

    def position(self):
        register = self.pick(["threadIdx", "blockIdx", "blockDim", "gridDim"])
        axis = self.pick("xy"[: self.grid_rank])
        return self.pick(["t", "t", "cuda.gridsize(1)", *2 * [f"cuda.{register}.{axis}"]])

    def variable(self):
        if self.recent and self.chance(0.55):
            return self.pick(self.recent)
        return self.pick(["p", "p", "q", "q", "r", self.extent(), self.position(), *self.variables])

    def load(self, array, index):
        element = f"{array}[{index}]"
        return f"int64({element})" if self.dtypes[array].startswith("u") else element

    def divisor(self):
        constant = str(self.pick([2, 3, 4, 7, 8, 10, 2**15, 2**31, 2**32, -1, -2, -3, -(2**31)]))
        v = self.variable()
        return self.pick([constant, constant, v, f"({v} | 1)", f"max({v}, 1)", f"min({v}, -1)"])

    def shift(self):
        masked = f"({self.variable()} & {self.pick([3, 15, 31])})"
        return self.pick([masked, *map(str, (1, 1, 2, 4, 15, 16, 17, 31, 32, 33))])

    def unsigned(self, depth):
        if depth <= 0 or self.chance(0.4):
            cast = self.pick(["uint8", "uint16", "uint32", "uint32", "uint64"])
            return self.pick(["s", f"{cast}({self.value(depth - 1)})"])
        u, v = self.unsigned(depth - 1), self.unsigned(depth - 1)
        choices = [
            f"({u} {self.pick('+-*&|^')} {v})",
            f"uint32({u} {self.pick('+-*')} {v})",
            f"({u} {self.pick(['//', '%'])} max({v}, uint8({self.pick([1, 3, 8])})))",
            f"({u} {self.pick(['<<', '>>'])} {self.shift()})",
            f"{self.pick(['min', 'max'])}({u}, {v})",
        ]
        return self.pick(choices)

    def value(self, depth=2):
        """An expression of some signed type."""
        if depth <= 0 or self.chance(0.1):
            return self.variable() if self.chance(0.8) else self.constant()
        u = self.value(depth - 1) if depth > 1 else self.variable()
        v, pick = self.value(depth - 1), self.pick
        weights = {
            lambda: f"({u} {pick('+-')} {v})": 5,
            lambda: f"({v} - {u})": 1,
            lambda: f"({u} * {v})": 3,
            lambda: f"({u} * {pick([2, 2, 3, 4, -1, -2, -3, 2**15, 2**16, -(2**16)])})": 2,
            lambda: f"({u} {pick(['//', '%'])} {self.divisor()})": 4,
            lambda: f"({u} {pick('&|^')} {v})": 2,
            lambda: f"({u} {pick(['<<', '>>'])} {self.shift()})": 2,
            lambda: f"(~{u})": 0.5,
            lambda: f"{pick(['min', 'max'])}({u}, {v})": 2,
            # Numba negates in the operand's own width, which the oracle does not know.
            lambda: f"{pick(['abs', '-'])}(int64({u}))": 1.5,
            lambda: f"int32({pick(['abs', '-'])}(int32({u})))": 0.5,
            lambda: f"({u} if {self.condition(depth - 1)} else {v})": 1,
            lambda: f"({u} {pick('+-*')} ({self.comparison(0)}))": 0.5,
            lambda: f"{pick(['int8', 'int16', 'int32', 'int32', 'int64'])}({u})": 1.5,
            lambda: f"int64({self.unsigned(depth)})": 1.5,
            lambda: f"({u} {pick('+-*&')} {self.unsigned(0)})": 1,
            lambda: f"{pick(list(TABLES))}[{u} {pick(['& 7', '% 8', '% -8', '% 3'])}]": 1,
            lambda: f"fetch(b, {u})": 0.7,
            lambda: f"clamp({u}, {pick([0, -1, -(2**31)])}, {pick([7, 2**15, 2**31])})": 0.4,
        }
        return self.weighted(weights)()

    def limit(self):
        return self.pick([self.constant, self.constant, self.variable, self.extent])()

    def comparison(self, depth):
        return f"{self.value(depth)} {self.pick(_COMPARISONS)} {self.limit()}"

    def condition(self, depth=1, subject=None):
        v, w, pick = subject or self.variable(), self.limit(), self.pick
        choices = [
            f"{v} {pick(_COMPARISONS)} {w}",
            f"{w} {pick(_COMPARISONS)} {v}",
            f"{pick(['0', self.limit()])} {pick(['<', '<='])} {v} {pick(['<', '<='])} {w}",
            f"{pick(['inside', 'outside'])}({v}, {w})",
            pick([f"uint32({v}) < {w}", f"uint64({v}) < uint64({w})", f"int32({v}) >= 0"]),
            pick(["flag", "not flag", v, f"{v} & 1", f"s {pick(_COMPARISONS)} uint32({w})"]),
            self.comparison(depth),
        ]
        if depth <= 0 or self.chance(0.6):
            return pick(choices)
        both = f"{pick(choices)} {pick(['and', 'or'])} {self.condition(depth - 1, v)}"
        return pick([both, both, f"not ({both})"])

    def slot(self):
        self.slots += 1
        return f"out[t, {self.slots % (SLOTS - 2) - self.pick([0, 0, SLOTS])}]"

    def use(self, value):
        """Let all 64 bits reach memory, whatever later iterations and statements do."""
        operator = self.pick(["+=", "+=", "^=", "-="])
        self.write(f"{self.pick([self.slot(), self.slot(), 'x', 'y'])} {operator} {value}")

    def compute(self):
        self.use(self.value())

    def assign(self):
        self.write(f"{self.pick('xy')} = {self.value()}")

    def named(self, value):
        name = self.fresh("i")
        self.write(f"{name} = int64({value})")
        return name

    def branch(self):
        subject = self.named(self.value(1)) if self.chance(0.5) else self.pick("pqrxy")
        with self.knowing(subject, subject):
            with self.under(f"if {self.condition(subject=subject)}:"):
                self.statement()
            if self.chance(0.6):
                with self.under("else:"):
                    self.compute()

    def leave(self):
        subject = self.pick("pqrxy")
        with self.under(f"if {self.condition(0, subject)} and {self.condition(0)}:"):
            self.write(f"{self.slot()} ^= x", "return")
        if self.chance(0.5):
            with self.under(f"if {subject} {self.pick(['< 0', '< -32768', f'> {2**30}'])}:"):
                self.write(f"{self.slot()} ^= y", "return")
        self.recent.append(subject)

    def in_bounds(self, i, n):
        spellings = [f"0 <= {i} < {n}", f"-{n} <= {i} < {n}", f"{i} < {n} and {i} >= -{n}"]
        spellings += [f"inside({i}, {n})", f"not outside({i}, {n})", f"uint64({i}) < uint64({n})"]
        return self.pick([*spellings, f"-{n} <= {i} < 0"])

    def index(self, n):
        v = self.value(1)
        near = [f"{v} % ({n} + 2) - 1", f"{v} % ({n} + 1) - {n}", f"{n} - 1 - 2 * t", "t - 2"]
        return self.named(self.pick([v, v, *near]))

    def gather(self):
        if self.chance(0.25):
            with self.under("if b.size:"):
                v = self.value(1)
                indices = ["-1", f"{v} % b.size", f"{v} % -b.size", f"min(max({v}, 0), b.size - 1)"]
                self.use(self.load("b", self.pick(indices)))
            return
        array, extents = self.pick([("b", ["b.size"]), ("m", ["m.shape[0]", "m.shape[1]"])])
        indices = [self.index(n) for n in extents]
        guard = " and ".join(map(self.in_bounds, indices, extents))
        element = self.load(array, ", ".join(indices))
        with self.under(f"if {guard}:"), self.knowing(element, *indices):
            self.use(f"{element} + {self.value(1)}")

    def falling(self):
        """An index into a window, which mostly falls as a variable rises."""
        v = self.variable()
        u = self.pick([f"({v} & 3)", f"({v} % 3)", f"min(max({v}, 0), 3)", "(t & 1)"])
        top = self.pick([6, 7])
        spellings = [f"{top} - 2 * {u}", f"{u} * -2 + {top}", f"line({top}, -2, {u})", f"3 - {u}"]
        return self.pick([*spellings, f"SMALL[{u}]", str(self.random.randrange(WINDOW))])

    def window(self):
        """Stores and loads of `a`, around loads of `b`, which may be the same memory."""
        with self.under(f"if {self.has_window}:"):
            for _ in range(self.random.randint(1, 2)):
                at, v = f"{self.base} + {self.falling()}", self.value(1)
                peek = f"fetch(b, {self.pick([at, f'{self.base} + 1', '0', '-1'])})"
                self.use(peek)
                self.write(self.pick([f"a[{at}] = {v}", f"put(a, {at}, {v})", f"a[{at}] += {v}"]))
                loaded = self.load("a", f"{self.base} + {self.random.randrange(WINDOW)}")
                self.use(f"{loaded} + 3 * {peek}")

    def accumulate(self):
        k, total = self.fresh("k"), self.slot()
        if self.chance(0.4):
            guard, total = self.has_window, f"a[{self.base} + {self.random.randrange(WINDOW)}]"
        else:
            guard = "m.shape[0] > 0"
        with self.under(f"if {guard}:"):
            if self.chance(0.7):
                with self.under(f"for {k} in range(min(b.size, {self.pick([4, 12, 40])})):"):
                    element = self.load("b", self.pick([k, k, f"-1 - {k}", f"b.size - 1 - {k}"]))
                    self.write(f"{total} += {element} * ({k} + 1)")
            else:
                with self.under(f"for {k} in range(m.shape[1] if m.shape[0] else 0):"):
                    self.write(f"{total} += {self.load('m', f't % m.shape[0], {k}')}")

    def local(self):
        name, k = self.fresh("scratch"), self.fresh("k")
        self.write(f"{name} = cuda.local.array({WINDOW}, {self.pick(['int64', 'int32'])})")
        with self.under(f"for {k} in range({WINDOW}):"):
            self.write(f"{name}[{k}] = {self.variable()} + {k}")
        self.write(f"{name}[{self.falling()}{self.pick(['', f' - {WINDOW}'])}] = {self.value(1)}")
        self.use(f"{name}[{self.random.randrange(WINDOW)}] - 3 * {name}[{self.falling()}]")

    def body(self, *counters):
        with self.knowing(*counters):
            if self.chance(0.3):
                with self.under(f"if {self.condition(0, counters[0])}:"):
                    self.write(self.pick(["break", "continue"]))
            self.statement()

    @contextlib.contextmanager
    def few_trips(self, header):
        """A loop that ends soon whatever its bounds are, so that they can be huge."""
        trips = self.fresh("trips")
        self.write(f"{trips} = 0")
        with self.under(header):
            self.write(f"{trips} += 1")
            with self.under(f"if {trips} > {self.pick([3, 5])}:"):
                self.write("break")
            yield

    def for_loop(self):
        k, v, n = self.fresh("k"), self.variable(), self.random.randint(2, 5)
        # A range of narrow integers would count its trips in their type.
        start, step = f"int64({self.value(1)})", self.pick([1, 2, 3, 2**14, 2**29, 2**30, 2**31])
        short = [
            f"{n}",
            f"min({v}, {n})",
            f"{v} % {n}, -{n}, -1",
            f"{start}, {start} + {n * step}, {step}",
            f"{start}, {start} - {n * step}, -{step}",
            f"t, min({self.pick([self.extent(), v])}, 40), cuda.gridsize(1)",
        ]
        long = [
            v,
            f"{start}, {self.limit()}",
            f"{start}, {self.limit()}, {self.pick([step, -step])}",
            f"{start}, {self.limit()}, {self.divisor()}",
            f"{self.extent()} - 1, -1, -1",
            f"t, {self.pick([self.extent(), v])}, cuda.gridsize(1)",
        ]
        loop, ranges = self.pick([(self.under, short), (self.few_trips, long)])
        with loop(f"for {k} in range({self.pick(ranges)}):"):
            self.body(k, k)

    def while_loop(self):
        k, step = self.named(self.value(1)), self.pick(["3", "32768", str(2**30), self.variable()])
        halve = self.pick([f"{k} //= 2", f"{k} >>= 3", f"{k} //= 10"])
        double = self.pick([f"{k} *= 2", f"{k} <<= 4", f"{k} += {k} + 1"])
        loop, test, advance = self.pick(
            [
                (self.under, f"{k} > {self.pick([0, 1])}", halve),
                (self.under, f"0 < {k} <= {self.limit()}", double),
                (self.few_trips, f"{k} < {self.limit()}", f"{k} += {step}"),
                (self.few_trips, f"{k} >= {self.limit()}", f"{k} -= {step}"),
                (self.few_trips, f"{k} != {self.limit()}", f"{k} = {step} - 2 * {k}"),
            ]
        )
        with loop(f"while {test}:"):
            before = self.named(k)
            self.write(advance)
            self.body(before, k)
        self.use(k)

    def search(self):
        is_of_array, middle = self.chance(0.5), self.fresh("middle")
        low = self.named("0" if is_of_array else self.pick(["0", self.variable()]))
        high = self.named("b.size" if is_of_array else self.variable())
        probe = self.load("b", middle) if is_of_array else middle
        with self.under(f"while {low} < {high}:"):
            halves = [f"({low} + {high}) // 2", f"({low} + {high}) >> 1"]
            self.write(f"{middle} = {self.pick([*halves, f'{low} + ({high} - {low}) // 2'])}")
            with self.under(f"if {probe} < {self.value(1)}:"):
                self.write(f"{low} = {middle} + 1")
            with self.under("else:"):
                self.write(f"{high} = {middle}")
        self.use(low)

    def exchange(self):
        """Read a neighbour's cell twice, so that a load must not be moved or merged."""
        other = f"(cuda.threadIdx.x + {self.pick([1, -1, 'p'])}) % cuda.blockDim.x"
        if self.chance(0.5):
            self.write(f"tile = cuda.shared.array({MOST_THREADS}, int64)")
            row = "cuda.threadIdx.y * cuda.blockDim.x"
            own, theirs = f"tile[{row} + cuda.threadIdx.x]", f"tile[{row} + {other}]"
        else:
            own, theirs = "out[t, 0]", f"out[t - cuda.threadIdx.x + {other}, 0]"
        for name in "xy":
            self.write(f"{own} = {self.value(1)} + t", "cuda.syncthreads()")
            self.write(f"{name} ^= {theirs}", "cuda.syncthreads()")

    def statement(self):
        weights = {self.compute: 5, self.assign: 1, self.gather: 2}
        if self.depth <= 2:
            weights |= {self.branch: 3, self.window: 1, self.for_loop: 1}
        if self.depth == 1:
            weights |= {self.compute: 2, self.for_loop: 4, self.while_loop: 3, self.window: 2}
            weights |= {self.accumulate: 2, self.search: 1, self.local: 1, self.leave: 1}
        self.weighted(weights)()

    def signature(self):
        axes = {"out": "[:, :]", "a": "[:]", "b": "[:]", "m": "[:, :]"}
        types = [dtype + axes.get(name, "") for name, dtype in self.dtypes.items()]
        return f"void({', '.join(types).replace('bool', 'boolean')})"

    def kernel(self):
        self.has_window, self.base = self.pick(
            [
                (f"t == 0 and a.size >= {WINDOW}", "0"),
                (f"t < a.size // {WINDOW}", f"{WINDOW} * t"),
                (f"{WINDOW} * (t + 1) <= len(a)", f"a.size - {WINDOW} * (t + 1)"),
                (f"{WINDOW} * t + {WINDOW} <= a.shape[0]", f"-{WINDOW} * t - {WINDOW}"),
            ]
        )
        with self.under(f"def kernel({', '.join(self.dtypes)}):"):
            if self.grid_rank == 2:
                self.write("column, row = cuda.grid(2)", "t = row * cuda.gridsize(2)[0] + column")
            else:
                spelt_out = "cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x"
                self.write(f"t = {self.pick(['cuda.grid(1)', spelt_out])}")
            self.write(f"x = int64({self.value(1)})", f"y = int64({self.value(1)})")
            self.variables = ["x", "y"]
            if self.chance(0.15):
                self.exchange()
            self.compute()
            length = len(self.lines) + self.random.randint(8, 16)
            while len(self.lines) < length:
                self.statement()
            self.write("out[t, -2], out[t, -1] = x, y")
        signature = self.signature() if self.chance(0.4) else None
        return Kernel("\n".join(self.lines) + "\n", self.dtypes, signature, self.grid_rank)


def kernel(random):
    """Return a kernel that may call `HELPERS` and read `TABLES`."""
    return _Integers(random).kernel()
