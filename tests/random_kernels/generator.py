"""The source of a random kernel.

Each thread has its own part of each array, so Python can run the threads one after another. Every
expression comes with its bounds, which keep indices inside their views and values inside 32 bits.
Elements are mostly reached both by constant indices and by computed ones, since that is where a
compiler has to decide whether two accesses meet.
"""

import random
from typing import NamedTuple

from tests.writer import Writer

THREADS, LENGTH, MODULUS = 4, 16, 1009
MOST_MEMORIES = 3

# A thread's part of each kind of memory. `g` is (THREADS, LENGTH), and `h` its transpose's shape.
MEMORIES = {
    "shared row": "cuda.shared.array((THREADS, LENGTH), int32)[t]",
    "shared column": "cuda.shared.array((LENGTH, THREADS), int32)[:, t]",
    "dynamic": "cuda.shared.array(0, int32)[LENGTH * t : LENGTH * t + LENGTH]",
    "local": "cuda.local.array(LENGTH, int32)",
    "global row": "g[t]",
    "global column": "h[:, t]",
}

HELPERS = """
def swap(a, i, b, j):
    a[i], b[j] = b[j], a[i]

def put(a, i, value):
    a[i] = value

def line(start, step, n):
    return start + step * n

def weigh(a):
    total = 0
    for n, item in enumerate(a):
        total = (total * 3 + item + n) % MODULUS
    return total
"""


class Bounded(NamedTuple):
    text: str
    low: int
    high: int


class View(NamedTuple):
    name: str
    length: int


class _Writer(Writer):
    def __init__(self, seed, wraps):
        super().__init__(random.Random(seed))
        self.lines, self.depth = ["def kernel(g, h, out):"], 1
        self.views, self.counters, self.wraps = [], [], wraps

    def small(self):
        """A variable that is not negative, as the compiler can often tell."""
        n = self.random.randint(2, 5)
        choices = [
            Bounded("t", 0, THREADS - 1),
            Bounded(f"(t % {n})", 0, n - 1),
            Bounded("(t & 3)", 0, 3),
            Bounded("(x & 3)", 0, 3),
            Bounded(f"(y % {n})", 0, n - 1),
            Bounded("((t + x) >> 3 & 1)", 0, 1),
        ]
        return self.random.choice(choices + 3 * self.counters)

    def value(self, depth=2):
        pick, n = self.random.choice, self.random.randint(2, 9)
        if not depth or self.random.random() < 0.2:
            element = Bounded(self.element(), 0, MODULUS) if self.views else self.small()
            variables = [Bounded(name, 0, MODULUS) for name in "xy"]
            table = Bounded(f"TABLE[{self.small().text}]", -99, 99)
            return pick([element, element, *variables, table, self.small(), Bounded(str(n), n, n)])
        a, b = self.value(depth - 1), self.value(depth - 1)
        most = max(map(abs, (a.low, a.high, b.low, b.high)))
        choices = [
            Bounded(f"({a.text} + {b.text})", a.low + b.low, a.high + b.high),
            Bounded(f"({a.text} - {b.text})", a.low - b.high, a.high - b.low),
            Bounded(f"({a.text} * {pick([n, -n])})", -most * n, most * n),
            Bounded(f"({a.text} // {pick([n, -n])})", -most, most),
            Bounded(f"({a.text} % {pick([n, -n])})", -n, n),
            Bounded(f"({a.text} {pick('&|^')} {b.text})", -2 * most - 1, 2 * most + 1),
            Bounded(f"({a.text} >> {n % 4})", -most, most),
            Bounded(f"({a.text} << {n % 4})", -8 * most, 8 * most),
            Bounded(f"{pick(['min', 'max'])}({a.text}, {b.text})", -most, most),
            Bounded(f"{pick(['abs', '-', '~', 'int32'])}({a.text})", -most - 1, most + 1),
        ]
        return pick(choices)

    def stored(self):
        return f"{self.value().text} % MODULUS"

    def index(self, length):
        """Spell some index of a view. Most fall as a variable rises."""
        u, kind = self.small(), self.random.random()
        if kind < 0.15:
            return f"{self.value(1).text} % {length}"
        if kind < 0.35 or u.high >= length:
            return self.from_either_end(str(self.random.randrange(length)), length)
        step = self.random.randint(1, (length - 1) // max(u.high, 1) or 1)
        low = self.random.randint(0, length - 1 - step * u.high)
        top = low + step * u.high
        spellings = [
            f"{low} + {step} * {u.text}",
            f"{top} - {step} * {u.text}",
            f"{u.text} * -{step} + {top}",
            f"-{u.text} * {step} + {top}",
            f"({u.high} - {u.text}) * {step} + {low}",
            f"(-1 - {u.text}) * -{step} + {low - step}",
            f"int32({top} - {step} * {u.text})",
            f"line({top}, -{step}, {u.text})",
        ]
        return self.from_either_end(self.random.choice(spellings), length)

    def from_either_end(self, index, length):
        is_from_end = self.random.random() < 0.2
        return f"{index} - {length}" if is_from_end and self.wraps else index

    def element(self):
        view = self.random.choice(self.views)
        return f"{view.name}[{self.index(view.length)}]"

    def alike(self):
        first = self.random.choice(self.views)
        return first, self.random.choice([v for v in self.views if v.length == first.length])

    def new_view(self):
        whole, step = self.random.choice(self.views), self.random.choice([-1, -1, -2, -3, 1, 2])
        u, name = self.small(), self.fresh("v")
        if self.random.random() < 0.25 and u.high + 2 <= whole.length:
            length = self.random.randint(2, whole.length - u.high)
            start = self.random.choice([u.text, f"{u.high} - {u.text}"])
            self.write(f"{name} = {whole.name}[{start} :][:{length}][::{step}]")
        else:
            length = whole.length
            self.write(f"{name} = {whole.name}[::{step}]")
        self.views.append(View(name, len(range(length)[::step])))

    def store(self):
        self.write(f"{self.element()} = {self.stored()}")

    def guarded_store(self):
        view, name = self.random.choice(self.views), self.fresh("i")
        step, top = self.random.randint(2, 7), self.random.randrange(view.length)
        self.write(f"{name} = {top} - {step} * {self.small().text}")
        with self.under(f"if {name} >= 0:"):
            self.write(f"{view.name}[{name}] = {self.stored()}")

    def store_after_a_countdown(self):
        view, name, u = self.random.choice(self.views), self.fresh("i"), self.small()
        step = (view.length - 1) // max(u.high, 1)
        self.write(f"{name} = {view.length - 1}")
        with self.under(f"for _ in range({u.text}):"):
            self.write(f"{name} -= {step}")
        self.write(f"{view.name}[{name}] = {self.stored()}")

    def assign(self):
        self.write(f"{self.random.choice('xy')} = {self.stored()}")

    def call(self):
        a, b = self.random.choice(self.views), self.random.choice(self.views)
        i, j = self.index(a.length), self.index(b.length)
        calls = [
            f"swap({a.name}, {i}, {b.name}, {j})",
            f"put({a.name}, {i}, {self.stored()})",
            f"y = weigh({a.name})",
        ]
        self.write(self.random.choice(calls))

    def swap_views(self):
        (a, _), (b, _) = self.alike()
        test = f"{self.value(1).text} % 2"
        with self.under(f"if {self.random.choice([test, '38 % 3'])}:"):
            self.write(f"{a}, {b} = {b}, {a}" if a != b else f"{a} = {a}[::-1]")

    def assign_slice(self):
        (a, _), (b, _) = self.alike()
        self.write(f"{a}[:] = {b}[::{self.random.choice([1, -1])}]")

    def loop(self):
        name, count = self.fresh("k"), self.random.randint(2, 4)
        steps = self.random.choice([f"{count}", f"{count - 1}, -1, -1", f"t % {count + 1}"])
        with self.under(f"for {name} in range({steps}):"):
            self.counters.append(Bounded(name, 0, count - 1))
            for _ in range(self.random.randint(1, 2)):
                self.random.choice([self.store, self.assign, self.call, self.swap_views])()
            self.counters.pop()

    def kernel(self):
        self.write("t = cuda.threadIdx.x")
        self.write("x, y = g[t, 0], h[1, t]")
        kinds = self.random.sample(list(MEMORIES), self.random.randint(1, MOST_MEMORIES))
        for n, kind in enumerate(kinds):
            self.write(f"m{n} = v0{n} = {MEMORIES[kind]}")
            self.views.append(View(f"v0{n}", LENGTH))
        with self.under("for i in range(LENGTH):"):
            for n in range(len(kinds)):
                self.write(f"m{n}[i] = {n + 2} * i + t")

        weights = {self.new_view: 6, self.store: 6, self.assign: 2, self.call: 3, self.loop: 2}
        weights |= {self.swap_views: 2, self.guarded_store: 2}
        weights |= {self.store_after_a_countdown: 1, self.assign_slice: 0.5}
        count = self.random.randint(4, 8)
        for statement in self.random.choices(list(weights), list(weights.values()), k=count):
            statement()

        with self.under("for i in range(LENGTH):"):
            for n in range(len(kinds)):
                self.write(f"out[t, {n}, i] = m{n}[i]")
        self.write(f"out[t, {MOST_MEMORIES}, 0], out[t, {MOST_MEMORIES}, 1] = x, y")
        return "\n".join(self.lines) + "\n"


def source(seed, wraps=True):
    """Return a module with `kernel(g, h, out)`. Unless it `wraps`, no index is negative."""
    return f"{HELPERS}\n{_Writer(seed, wraps).kernel()}"
