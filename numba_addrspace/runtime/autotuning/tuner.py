"""`autotune`, and the way from a tuned kernel's brackets to the launch that it has chosen."""

import functools
import operator
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from cuda.bindings import driver

from numba_addrspace._numba import CUDADispatcher, mlir_objects, normalize_dimensions
from numba_addrspace._numba.dispatcher import can_compile
from numba_addrspace.compiler import jit
from numba_addrspace.compiler.constants.constexpr import constant_parameters, typed_constant
from numba_addrspace.compiler.constants.spelling import likeness
from numba_addrspace.compiler.dispatch import launches
from numba_addrspace.runtime.autotuning.choices import Tuning, kind_of, portable_kind_of, size_class
from numba_addrspace.runtime.autotuning.combinations import (
    Combination,
    Combinations,
    bracketed,
    described,
)
from numba_addrspace.runtime.autotuning.race import Race
from numba_addrspace.runtime.backend.devices import Device, entered
from numba_addrspace.runtime.backend.driver_calls import checked
from numba_addrspace.runtime.dynamo import opaque, untraced
from numba_addrspace.runtime.jit_launches import require_a_device
from numba_addrspace.runtime.launch.kernel_calls import KernelCall
from numba_addrspace.types import EmulationError

_FORALL_THREADS = 256
_one_at_a_time = threading.RLock()  # or the trials of two kernels would slow each other


def autotune(**candidates: Iterable[Any]) -> Callable[[Any], Any]:
    """Above `@nas.jit`: time each combination of these arguments, and launch with the fastest.

    A call leaves those arguments out. In `kernel[grid, block]`, either may be a function that takes
    some of them by name. `kernel.choices` has what was measured.
    """
    return functools.partial(_tuned, candidates=candidates)


def _tuned(kernel: Any, candidates: Mapping[str, Iterable[Any]]) -> Any:
    if not (isinstance(kernel, CUDADispatcher) or mlir_objects.is_dispatcher(kernel)):
        raise TypeError(f"autotune goes above `@nas.jit`, and is given {kernel!r}")
    if kernel.targetoptions.get("device"):
        raise TypeError(
            f"{kernel.py_func.__name__} is a device function: tune a kernel that calls it"
        )
    if hasattr(kernel, "choices"):
        raise TypeError(
            f"{kernel.py_func.__name__} is tuned already: give one autotune all the values"
        )
    return _Tuner(kernel, Combinations(kernel.py_func, candidates)).tuned


class _Tuner:
    """Trials are compiled apart, so that the `tuned` dispatcher has only what has been chosen."""

    def __init__(self, kernel: Any, combinations: Combinations) -> None:
        self._combinations, self._for_trials, self.tuned = combinations, jit(kernel), jit(kernel)
        self._by_key: dict[str, Tuning] = {}
        self._by_kind: dict[Hashable, Tuning] = {}  # the same, by what is quick to find out
        annotated = constant_parameters(kernel.py_func).values()
        self._constants = [name for name in combinations.given if name in annotated]
        self._kinds = [
            functools.partial(_text_of, name) if name in annotated else kind_of
            for name in combinations.given
        ]
        self._configure = self.tuned.configure
        vars(self.tuned).update(configure=self.configure, forall=self.forall, choices=[])
        vars(self.tuned)["__reduce_ex__"] = lambda _: (_tuned, (kernel, combinations.candidates))

    @opaque
    def configure(self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: Any = 0) -> Any:
        return functools.partial(self._call, (griddim, blockdim, stream, sharedmem))

    @opaque
    def forall(self, ntasks: int, tpb: Any = 0, stream: Any = 0, sharedmem: Any = 0) -> Any:
        return untraced(self._for_all, ntasks, tpb or _FORALL_THREADS, stream, sharedmem)

    def _for_all(self, ntasks: int, threads: Any, *rest: Any) -> Any:
        if ntasks < 0:
            raise ValueError(f"forall() takes no negative count, and is given {ntasks}")
        if not ntasks:
            return lambda *args, **keywords: None

        def grid(**combination: Any) -> int:
            return -(-ntasks // bracketed([threads], combination)[0])

        return self.configure(grid, threads, *rest)

    @opaque
    def _call(self, brackets: tuple[Any, ...], /, *args: Any, **keywords: Any) -> None:
        untraced(self._launch, brackets, args, keywords)

    def _launch(self, brackets: tuple[Any, ...], args: tuple[Any, ...], keywords: Any) -> None:
        combinations = self._combinations
        if keywords or len(args) != len(combinations.given):
            args = combinations.given_in_order(args, keywords)
        place = "emulator" if launches.is_emulating() else self._gpu_for(brackets[2], args)
        kind = place, self._size_of(brackets), *map(operator.call, self._kinds, args)
        best = self._best(kind, brackets, args)
        try:
            self._configure(*bracketed(brackets, best))(*combinations.arguments(args, best))
        except (ValueError, EmulationError) as error:
            if not str(error).startswith("cannot launch"):
                raise
            # The choice was made for another size of its class. Nothing has run.
            grid, block, _, shared_bytes = bracketed(brackets, best)
            exact = str((grid, block, shared_bytes))
            best = self._best((kind, exact), brackets, args, exact)
            self._configure(*bracketed(brackets, best))(*combinations.arguments(args, best))

    def _best(self, kind: Hashable, *launch: Any) -> Combination:
        if not (choice := self._by_kind.get(kind)):
            with _one_at_a_time:
                choice = self._by_kind[kind] = self._choose(*launch)
        return choice.best

    def _call_with(self, stream: Any, args: tuple[Any, ...]) -> KernelCall:
        given = dict(zip(self._combinations.given, args, strict=True))
        return KernelCall(self._combinations.name, stream, given, as_stock=True)

    def _gpu_for(self, stream: Any, args: tuple[Any, ...]) -> str | None:
        """To find a launch's GPU takes microseconds, so that is done only if there is a choice."""
        return self._call_with(stream, args).device.name if _gpus_differ() else None

    def _size_of(self, brackets: tuple[Any, ...]) -> Hashable:
        """An integer argument may be a size or a seed. If it is a size, the grid will show that."""
        try:
            return _size_of(*bracketed(brackets[:2], self._combinations.all[0]))
        except Exception:  # which the race will report, if no other combination does better
            return None

    def _choose(self, brackets: tuple[Any, ...], args: tuple[Any, ...], exact: str = "") -> Tuning:
        combinations = self._combinations
        combinations.check_names(brackets)
        call = self._call_with(brackets[2], args)
        kinds = (
            _text_of(n, x) if n in self._constants else portable_kind_of(n, x)
            for n, x in call.given.items()
        )
        launch = f"{combinations.name}({', '.join(kinds)})"
        values = list(map(described, combinations.all))
        key = f"autotune {_kind_of(call.device)} {likeness(self._for_trials)} {values} {launch}"
        key += f" {self._size_of(brackets)} {exact}"
        if key not in self._by_key:
            race = Race(self._for_trials, combinations, brackets, args)
            choice: Tuning | None
            if launches.is_emulating():
                choice = self._adopted(race, Tuning(call.device.name, launch, race.first()))
            elif not (choice := Tuning.saved(key, call.device.name, combinations.all)):
                choice = self._measured(race, call, launch)
                if any(trial.microseconds is not None for trial in choice.trials):
                    choice.save(key)
            self._by_key[key] = choice
            self.tuned.choices.append(choice)
        return self._by_key[key]

    def _measured(self, race: Race, call: KernelCall, launch: str) -> Tuning:
        with entered(call.device):
            if not call.can_wait():
                raise RuntimeError(
                    f"{launch} is not tuned yet, and nothing can be timed during a capture: warm "
                    "it up first, with one launch of the same dtypes and sizes outside the capture"
                )
            call.device.synchronize(call.stream)
            call.device.raise_posted()  # or a trial would get the blame
            choice = Tuning(call.device.name, launch, race.fastest())
        if race.has_spoken:
            print(f"Tuned {launch}: {described(choice.best)}", file=sys.stderr, flush=True)
        return self._adopted(race, choice)

    def _adopted(self, race: Race, choice: Tuning) -> Tuning:
        """Hand the tuned dispatcher the kernel that has been chosen."""
        number = next(n for n, values in enumerate(self._combinations.all) if values is choice.best)
        compiled = race.compiled[number]
        is_new = compiled.needs.parameters not in self.tuned.overloads
        if is_new and can_compile(self.tuned) and not compiled.launch_config_sensitive:
            self.tuned.add_overload(compiled, compiled.needs.parameters)
        return choice


def _text_of(name: str, value: Any) -> str:
    return repr(value) if type(value) in (int, str) else typed_constant(name, value).text


@functools.lru_cache(maxsize=256)
def _size_of(grid: Any, block: Any) -> Hashable:
    grid, block = normalize_dimensions(grid, block)
    return size_class(tuple(grid)), tuple(map(int, block))


def _kind_of(device: Device) -> str:
    return f"{device.name} {device.cc} {device.multiprocessors}"


@functools.cache
def _gpus_differ() -> bool:
    require_a_device()
    handles = (checked(driver.cuDeviceGet(n)) for n in range(checked(driver.cuDeviceGetCount())))
    return (
        len({checked(driver.cuDeviceGetName(256, each)).partition(b"\0")[0] for each in handles})
        > 1
    )
