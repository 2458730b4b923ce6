"""Trying every combination for one launch."""

import contextlib
import statistics
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from cuda.bindings import driver

from numba_addrspace.compiler.dispatch.launches import wrong_size
from numba_addrspace.runtime.autotuning.choices import Trial
from numba_addrspace.runtime.autotuning.combinations import Combinations, bracketed, described
from numba_addrspace.runtime.autotuning.rehearsals import Rehearsal
from numba_addrspace.runtime.jit_launches import ready_call
from numba_addrspace.runtime.launch.kernel_calls import KernelCall
from numba_addrspace.types.hardware import MOST_SHARED_BYTES

MOST_REASONS = 8
QUIET_SECONDS = 2.0  # before any progress is shown, and between its lines

# The combinations take turns, so that a drift in clocks touches all alike. After each round, those
# that take so many times as long as the fastest drop out.
_ROUNDS = 3.0, 1.3, 1.1, 1.0
_MOST_LAUNCHES, _MICROSECONDS = 9, 5000  # of one combination in one round


class Race:
    """`kernel[brackets](*args)`, with each of the `combinations` filled in."""

    def __init__(
        self, kernel: Any, combinations: Combinations, brackets: Sequence[Any], args: Sequence[Any]
    ) -> None:
        self._kernel, self._combinations, self._brackets, self._args = (
            kernel,
            combinations,
            brackets,
            args,
        )
        self._times: dict[int, list[float]] = {}
        self._failures: dict[int, Exception] = {}
        self._last_shown, self.has_spoken = time.monotonic(), False
        self.compiled: dict[int, Any] = {}

    def first(self) -> tuple[Trial, ...]:
        """Time nothing, and stop at the first combination that can be launched."""
        for number in range(len(self._combinations.all)):
            with self._passing_over(number), self._call(number) as call:
                grid, block, most = call.shape[:3], call.shape[3:], call.kernel.threads
                if problem := wrong_size(grid, block, most, call.shared_bytes, MOST_SHARED_BYTES):
                    raise ValueError(f"cannot launch {call.name}: {problem}")
                break
        return self._trials()

    def fastest(self) -> tuple[Trial, ...]:
        """Time them all."""
        try:
            return self._run_rounds()
        except MemoryError:
            problem = f"the GPU has no room for a copy of what {self._combinations.name} writes"
            warnings.warn(f"{problem}, so it is not tuned", RuntimeWarning, stacklevel=1)
            self._times.clear()
            return self.first()

    def _run_rounds(self) -> tuple[Trial, ...]:
        running = list(range(len(self._combinations.all)))
        for factor in _ROUNDS:
            for done, number in enumerate(running):
                self._show_progress(number, done, len(running))
                with self._passing_over(number), self._call(number) as call:
                    self._time(number, Rehearsal(call))
            medians = {
                n: statistics.median(self._times[n]) for n in running if n not in self._failures
            }
            running = [
                n for n, median in medians.items() if median <= factor * min(medians.values())
            ]
        return self._trials()

    def _time(self, number: int, rehearsal: Rehearsal) -> None:
        if number not in self._times:  # the first launch also loads the code
            self._times[number] = [min(rehearsal.times(2))]
            return
        count = min(int(_MICROSECONDS // max(self._times[number][0], 1)), _MOST_LAUNCHES)
        if count or len(self._times[number]) < 2:  # a slow one is timed only twice
            self._times[number] += rehearsal.times(max(count, 1))

    @contextlib.contextmanager
    def _call(self, number: int) -> Iterator[KernelCall]:
        combination = self._combinations.all[number]
        configuration = self._kernel.configure(*bracketed(self._brackets, combination))
        args = tuple(self._combinations.arguments(self._args, combination))
        with ready_call(self._kernel, args, configuration) as (self.compiled[number], call):
            yield call

    @contextlib.contextmanager
    def _passing_over(self, number: int) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # of the compiler's, of the driver's, or of a user's function
            error.add_note(f"That is with {described(self._combinations.all[number])}.")
            if "CUDA_ERROR_" in str(error) and _is_lost():
                raise
            self._failures[number] = error

    def _show_progress(self, number: int, done: int, total: int) -> None:
        if time.monotonic() - self._last_shown >= QUIET_SECONDS:
            step = "timing again" if number in self._times else "trying"
            now = f"{step} {done + 1} of {total}, {described(self._combinations.all[number])}"
            print(f"Tuning {self._combinations.name}: {now}", file=sys.stderr, flush=True)
            self._last_shown, self.has_spoken = time.monotonic(), True

    def _trials(self) -> tuple[Trial, ...]:
        if len(self._failures) == len(self._combinations.all):
            raise self._nothing_left()
        return tuple(
            Trial(values, problem=_gist(self._failures[number]))
            if number in self._failures
            else Trial(
                values, statistics.median(self._times[number]) if number in self._times else None
            )
            for number, values in enumerate(self._combinations.all)
        )

    def _nothing_left(self) -> Exception:
        problem = f"autotune has no combination of {self._combinations.name} left"
        reasons: dict[str, list[str]] = {}
        for number, error in self._failures.items():
            reasons.setdefault(_gist(error), []).append(described(self._combinations.all[number]))
        first = self._failures[0]
        if len(reasons) == 1:
            first.add_note(f"So {problem}: all {len(self._failures)} fail alike.")
            return first
        lines = [
            f"  {some[0]}{f' and {len(some) - 1} more' * (len(some) > 1)}: {reason}"
            for reason, some in reasons.items()
        ]
        if len(lines) > MOST_REASONS:
            lines[MOST_REASONS:] = [f"  and {len(lines) - MOST_REASONS} other reasons"]
        failure = RuntimeError("\n".join([f"{problem}:", *lines]))
        failure.__cause__ = first
        return failure


def _is_lost() -> bool:
    """After a fault such as an illegal address, every call of the driver's fails."""
    return bool(driver.cuCtxSynchronize()[0])


def _gist(error: Exception) -> str:
    first, *rest = str(error).strip().splitlines() or [type(error).__name__]
    return f"{first} {rest[0].strip()}" if rest and first.endswith(":") else first
