"""The values that a tuner tries, and the launch that each combination of them makes."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

from numba_addrspace.compiler.constants.constexpr import defaults_of, in_order, typed_constant

MOST_COMBINATIONS = 1024

Combination = Mapping[str, Any]


class Combinations:
    """Every way to pick one value for each name, in the order in which they were given."""

    def __init__(self, function: Any, candidates: Mapping[str, Iterable[Any]]) -> None:
        self.name = function.__qualname__
        self.candidates = {name: _listed(name, values) for name, values in candidates.items()}
        if not candidates:
            raise TypeError("autotune() needs values to try, as in `autotune(TILE=[16, 32])`")
        if (count := math.prod(map(len, self.candidates.values()))) > MOST_COMBINATIONS:
            raise ValueError(
                f"autotune() has {count} combinations, and the limit is {MOST_COMBINATIONS}"
            )
        picks = itertools.product(*self.candidates.values())
        self.all = [dict(zip(candidates, pick, strict=True)) for pick in picks]
        self.parameters, self._defaults = (
            tuple(inspect.signature(function).parameters),
            defaults_of(function),
        )
        self.given = tuple(name for name in self.parameters if name not in candidates)
        self._places = [(n, name) for n, name in enumerate(self.parameters) if name in candidates]

    def given_in_order(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        """Return the arguments of a call, which leaves out those that are tuned."""
        if len(args) > len(self.given) or not self.candidates.keys().isdisjoint(keywords):
            wanted, tuned = ", ".join(self.given), ", ".join(self.candidates)
            raise TypeError(
                f"{self.name} takes ({wanted}): leave out {tuned}, which autotune chooses"
            )
        return in_order(self.name, self.given, self._defaults, args, keywords)

    def arguments(self, args: Sequence[Any], combination: Combination) -> list[Any]:
        """Return all the kernel's arguments."""
        whole = list(args)
        for position, name in self._places:
            whole.insert(position, combination[name])
        return whole

    def check_names(self, brackets: Sequence[Any]) -> None:
        """Refuse a name that nothing takes, and a function that takes a name which is not tuned."""
        taken = set(self.parameters)
        for function in filter(callable, brackets):
            parameters = inspect.signature(function).parameters.values()
            taken.update(self.candidates if (names := _names_of(function)) is None else names)
            for each in parameters:
                is_needed = each.default is each.empty and each.kind is not each.VAR_KEYWORD
                if is_needed and each.name not in self.candidates:
                    problem = f"a function in the brackets of {self.name} takes `{each.name}`"
                    raise TypeError(
                        f"{problem}, and autotune has only {', '.join(self.candidates)}"
                    )
        for name in self.candidates.keys() - taken:
            problem = f"autotune has values for `{name}`, which is no parameter of {self.name}"
            raise TypeError(f"{problem}, nor of a function in its brackets")


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"autotune() takes a list of values for {name}, not {values!r}")
    if not (listed := list(itertools.islice(values, MOST_COMBINATIONS + 1))):
        raise ValueError(f"autotune() has no values for {name}")
    return list({typed_constant(name, value): value for value in listed}.values())


def described(combination: Combination) -> str:
    """Return `TILE=16, how='sum'`."""
    return ", ".join(f"{n}={typed_constant(n, value).text}" for n, value in combination.items())


def bracketed(brackets: Sequence[Any], combination: Combination) -> list[Any]:
    """Return what stands between a launch's brackets, with each function called."""
    return [_called(each, combination) if callable(each) else each for each in brackets]


def _called(function: Callable[..., Any], combination: Combination) -> Any:
    if (names := _names_of(function)) is None:
        return function(**combination)
    return function(**{name: combination[name] for name in names if name in combination})


def _names_of(function: Callable[..., Any]) -> Sequence[str] | None:
    """Return the names that it takes, or None for any. A lambda is new at each launch."""
    if type(function) is FunctionType:
        return _names_in(function.__code__)
    parameters = inspect.signature(function).parameters
    return None if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else list(parameters)


@functools.lru_cache(maxsize=256)
def _names_in(code: CodeType) -> Sequence[str] | None:
    count = code.co_argcount + code.co_kwonlyargcount
    return None if code.co_flags & inspect.CO_VARKEYWORDS else code.co_varnames[:count]
