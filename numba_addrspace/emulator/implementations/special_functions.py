"""libdevice's functions that the C library lacks, computed in float64 from those that it has."""

import math
from collections.abc import Callable

from llvmlite import ir

from numba_addrspace.emulator.implementations.builder import DOUBLE, HostBuilder, implements

_ROOT_PI = math.sqrt(math.pi)
_ROOT_HALF, _ROOT_HALF_ERROR = math.sqrt(0.5), -4.833646656726457e-17
_ASYMPTOTIC = 26.0  # from where `erfc` is about to underflow, and 8 terms of its series are enough
_NEWTON_STEPS = 6


class _Real:
    """A float64 of the function that is being built, with Python's operators."""

    def __init__(self, host: HostBuilder, value: ir.Value) -> None:
        self._host, self.value = host, value

    def _of(self, x: "_Real | float") -> ir.Value:
        return x.value if isinstance(x, _Real) else DOUBLE(x)

    def _apply(self, build: Callable[..., ir.Value], *operands: "_Real | float") -> "_Real":
        return _Real(self._host, build(*map(self._of, operands)))

    def __add__(self, other: "_Real | float") -> "_Real":
        return self._apply(self._host.fadd, self, other)

    def __sub__(self, other: "_Real | float") -> "_Real":
        return self._apply(self._host.fsub, self, other)

    def __rsub__(self, other: float) -> "_Real":
        return self._apply(self._host.fsub, other, self)

    def __mul__(self, other: "_Real | float") -> "_Real":
        return self._apply(self._host.fmul, self, other)

    def __truediv__(self, other: "_Real | float") -> "_Real":
        return self._apply(self._host.fdiv, self, other)

    def __rtruediv__(self, other: float) -> "_Real":
        return self._apply(self._host.fdiv, other, self)

    def __neg__(self) -> "_Real":
        return self._apply(self._host.fneg, self)

    def __abs__(self) -> "_Real":
        return self.call("fabs")

    def call(self, name: str, *others: "_Real | float") -> "_Real":
        """Return the C library's function of this and of any others."""
        return self._apply(lambda *operands: self._host.named(name, *operands), self, *others)

    def test(self, comparison: str, other: float) -> ir.Value:
        return self._host.fcmp_ordered(comparison, self.value, DOUBLE(other))

    def unless(self, condition: ir.Value, other: "_Real | float") -> "_Real":
        """Return this, or `other` if the condition holds."""
        return self._apply(lambda *both: self._host.select(condition, *both), other, self)


def _sinpi(x: _Real) -> _Real:
    """Reduce the argument exactly, before it meets pi."""
    turn = abs(x).call("remainder", 2)
    folded = turn.unless(abs(turn).test(">", 0.5), (1 - abs(turn)) * (turn / abs(turn)))
    return ((folded * math.pi).call("sin") + 0.0) * (x * 0 + 1).call("copysign", x)


def _cospi(x: _Real) -> _Real:
    return ((0.5 - abs(x.call("remainder", 2))) * math.pi).call("sin")


def _erfcx(x: _Real) -> _Real:
    """The exponential magnifies the error of the square, so that is carried along."""
    near = x.unless(x.test("<", -27), -27)  # which overflows just the same
    square = near * near
    direct = square.call("exp") * (near.call("fma", near, -square) + 1) * near.call("erfc")
    step = 0.5 / (x * x)
    series = 1 - step * 15
    for odd in range(13, 0, -2):
        series = 1 - step * odd * series
    return direct.unless(x.test(">", _ASYMPTOTIC), series / _ROOT_PI / x)


def _normcdf(x: _Real) -> _Real:
    """In the tail, `erfc` magnifies the error of its argument. The first derivative undoes that."""
    t = -x * _ROOT_HALF
    error = (-x).call("fma", _ROOT_HALF, -t) - x * _ROOT_HALF_ERROR
    factor = (1 - t * error * 2).unless(t.test("<", 1), 1).unless(t.test(">", 30), 1)
    return t.call("erfc") * factor * 0.5


def _inverse_near_zero(z: _Real) -> _Real:
    """Solve erf(x) = z by Newton's method, for z up to a half."""
    x = z * (_ROOT_PI / 2)
    for _ in range(_NEWTON_STEPS):
        x = x - (x.call("erf") - z) * (x * x).call("exp") * (_ROOT_PI / 2)
    return x


def _inverse_in_tail(y: _Real) -> _Real:
    """Solve log(erfc(x)) = log(y) likewise, for y up to a half. That is concave, and in range."""
    target = y.call("log")
    x = (-target).call("sqrt")
    for _ in range(_NEWTON_STEPS):
        scaled = _erfcx(x)
        x = x + (scaled.call("log") - x.call("fma", x, target)) * scaled * (_ROOT_PI / 2)
    return x.unless(y.test("==", 0), math.inf)


def _inverse(z: _Real, distance: _Real) -> _Real:
    """Return erfinv(z), given also how far that is from 1 or -1, with all its digits."""
    in_tail = distance.test("<", 0.5)
    return _inverse_near_zero(z).unless(in_tail, _inverse_in_tail(distance)).call("copysign", z)


def _erfcinv(y: _Real) -> _Real:
    return _inverse(1 - y, y.unless(y.test(">", 1), 2 - y))


_FUNCTIONS: dict[str, Callable[[_Real], _Real]] = {
    "sinpi": _sinpi,
    "cospi": _cospi,
    "rcbrt": lambda x: 1 / x.call("cbrt"),
    "erfcx": _erfcx,
    "erfinv": lambda z: _inverse(z, 1 - abs(z)),
    "erfcinv": _erfcinv,
    "normcdf": _normcdf,
    "normcdfinv": lambda p: 0 - _erfcinv(p * 2) * math.sqrt(2),
}


@implements(f"__nv_(?P<name>{'|'.join(_FUNCTIONS)})f?")
def _special(host: HostBuilder, x: ir.Value, *, name: str) -> ir.Value:
    return host.fptrunc(_FUNCTIONS[name](_Real(host, host.fpext(x, DOUBLE))).value, x.type)


@implements("__nv_sincospif?")
def _sincospi(host: HostBuilder, x: ir.Value, sine: ir.Value, cosine: ir.Value) -> None:
    host.store(_special(host, x, name="sinpi"), sine)
    host.store(_special(host, x, name="cospi"), cosine)


@implements("__nv_remquof?")
def _remquo(host: HostBuilder, x: ir.Value, y: ir.Value, quotient: ir.Value) -> ir.Value:
    """It gives the quotient's sign and its last three bits. C's would write to a host's address."""
    dividend, divisor = (_Real(host, host.fpext(each, DOUBLE)) for each in (x, y))
    rest = dividend.call("fmod", divisor * 8)
    whole = (rest / divisor - rest.call("remainder", divisor) / divisor).call("rint")
    low, wanted = whole.call("fmod", 8).value, quotient.type.pointee
    host.store(host.named(f"llvm.fptosi.sat.{wanted}.f64", low, result=wanted), quotient)
    return host.fptrunc(dividend.call("remainder", divisor).value, x.type)
