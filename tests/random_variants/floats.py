"""Random kernels of floats, `kernel(out, a, n, p, q, flag)`, and their launches.

They tempt a variant to round otherwise than the general code: by fusing another product once a loop
is unrolled or a branch folded, or by computing a function of known integers at compile time. Values
stay small and no branch depends on a float, so that stock's result is close whatever it fuses.
"""

from random import Random

from tests.random_variants.generator import Kernel
from tests.random_variants.launches import Launch, contiguous
from tests.writer import Writer

_SLOTS, _LENGTH = 4, 16


class _Floats(Writer):
    def __init__(self, random):
        super().__init__(random)
        self.dtype, self.integers = self.pick(["float32", "float64"]), ["n", "p", "q"]

    def real(self, text):
        """Without the cast, an integer or a literal makes float32 arithmetic float64."""
        return f"{self.dtype}({text})" if self.chance(0.9) else text

    def known(self):
        """A float that depends only on integer arguments and loop counters."""
        i, j = (f"{self.dtype}({self.pick(self.integers)})" for _ in range(2))
        scale = self.real(self.pick(["0.1", "0.3", "-0.17"]))
        exponent = self.pick([f"{j} * {scale}", f"{self.dtype}(q)", "q"])
        choices = [
            f"math.{self.pick(['exp', 'sin', 'cos', 'tanh'])}({i} * {scale})",
            f"math.{self.pick(['sqrt', 'log'])}(abs({i}) + {self.real('0.7')})",
            f"math.pow(abs({i} * {scale}) + {self.real('0.6')}, {exponent})",
            f"({i} / ({j} + {self.real('0.4')}))",
            f"({i} * {scale})",
        ]
        return self.pick([self.real(self.pick(self.integers)), self.pick(choices)])

    def element(self):
        return f"a[(t + {self.pick([*self.integers, '1', '5'])}) % {_LENGTH}]"

    def factor(self):
        literal = self.real(self.pick(["0.1", "1.7", "-0.3", "2.0"]))
        return self.pick(["u", "v", self.element(), self.element(), literal, *2 * [self.known()]])

    def product(self):
        return f"{self.factor()} * {self.factor()}"

    def value(self):
        first, sign = self.product(), self.pick("+-")
        choices = [
            f"{first} {sign} {self.product()}",
            f"{self.factor()} {sign} {first}",
            f"({first} {sign} {self.factor()}) * {self.factor()}",
            f"({first} if {self.condition()} else {self.factor()}) {sign} {self.factor()}",
            f"{first} {sign} u / ({self.dtype}(abs({self.pick(self.integers)}) + 1))",
        ]
        return self.pick(choices)

    def condition(self):
        i = self.pick(self.integers)
        return self.pick(["flag", "not flag", f"{i} > 0", f"{i} & 1", f"{i} == 1", "a.size > 16"])

    def update(self):
        choices = [
            f"total += {self.value()}",
            f"total = total * {self.element()} + {self.product()}",
            f"total {self.pick('+-')}= carried",
            f"carried = {self.product()}",
            f"out[t, {self.pick([0, 1])}] += {self.pick([self.value(), 'carried'])}",
        ]
        self.write(self.pick(choices))

    def branch(self):
        with self.under(f"if {self.condition()}:"):
            self.update()
        if self.chance(0.5):
            with self.under("else:"):
                self.update()

    def loop(self):
        k = self.fresh("k")
        with self.under(f"for {k} in range({self.pick(['n', 'n', '3', 'p, n', 'n, 0, -1'])}):"):
            self.integers.append(k)
            if self.chance(0.5):
                self.write("total += carried", f"carried = {self.product()}")
            self.pick([self.update, self.update, self.branch])()
            self.integers.pop()

    def local(self):
        name, k = self.fresh("scratch"), self.fresh("k")
        self.write(f"{name} = cuda.local.array(4, {self.dtype})")
        with self.under(f"for {k} in range(4):"):
            self.write(f"{name}[{k}] = a[{k}] * {self.factor()}")
        self.write(f"total += {name}[{self.pick(self.integers)} & 3] + {name}[n % 3]")

    def kernel(self):
        with self.under("def kernel(out, a, n, p, q, flag):"):
            self.write("t = cuda.grid(1)", f"u, v = a[t % {_LENGTH}], a[-1 - t % {_LENGTH}]")
            self.write(f"total, carried = {self.pick(['u', self.real('0.0')])}, {self.product()}")
            weights = {self.update: 2, self.branch: 2, self.loop: 4, self.local: 1}
            for _ in range(self.random.randint(2, 3)):
                self.weighted(weights)()
            self.write("out[t, 2] = total + carried", f"out[t, 3] = {self.value()}")
        dtypes = {"out": self.dtype, "a": self.dtype, "n": "int64", "p": "int64", "q": "int32"}
        return Kernel("\n".join(self.lines) + "\n", dtypes | {"flag": "bool"}, None, 1)

    def launch(self):
        pick, size = self.pick, 4 if self.dtype == "float32" else 8
        blocks, threads = pick([1, 2]), pick([8, 16, 32])
        views = {
            "out": contiguous(self.dtype, 1024, (blocks * threads, _SLOTS)),
            "a": contiguous(self.dtype, pick([0, 0, size]), (pick([_LENGTH, _LENGTH + 3]),)),
        }
        scalars = {"n": pick([0, 1, 2, 3, 4, 5, 8]), "p": pick([0, 1, -1, 2, 3, -3])}
        scalars |= {"q": pick([0, 1, -1, 2, 3]), "flag": self.chance(0.5)}
        return Launch((blocks, 1), (threads, 1), views, scalars, self.random.randrange(1000))


def case(seed):
    """Return a kernel, its options, and three launches."""
    writer = _Floats(Random(seed))
    options = {"fastmath": True} if writer.chance(0.25) else {}
    return writer.kernel(), options, [writer.launch() for _ in range(3)]
