"""What a tuner has measured for one kind of launch, and how that is kept on disk."""

import dataclasses
import functools
import json
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from numba_addrspace._numba import ArgumentHint
from numba_addrspace.compiler.constants.spelling import spelling
from numba_addrspace.runtime.abi.tensor_maps import TensorMap
from numba_addrspace.runtime.arrays import adapter_of, is_array
from numba_addrspace.runtime.autotuning.combinations import Combination, described
from numba_addrspace.runtime.cache import disk
from numba_addrspace.runtime.jit_launches import can_only_be_constant


class Trial(NamedTuple):
    """One combination. It has its median time, or why it was passed over, or was not tried."""

    values: Combination
    microseconds: float | None = None
    problem: str | None = None


@dataclasses.dataclass(frozen=True, repr=False)
class Tuning:
    """The `best` of the `trials`, for launches like `launch` on a GPU like `gpu`."""

    gpu: str
    launch: str
    trials: tuple[Trial, ...]

    @functools.cached_property
    def best(self) -> Combination:
        """The fastest combination, or if none was timed, the first that can be launched."""
        return min(self.trials, key=_rank).values

    def __repr__(self) -> str:
        lines = [f"{self.launch} on {self.gpu}: {described(self.best)}"]
        for values, microseconds, problem in sorted(self.trials, key=_rank):
            if microseconds is not None:
                lines.append(f"  {microseconds:10.1f} us  {described(values)}")
            elif problem is not None:
                lines.append(f"    passed over  {described(values)}: {problem}")
        return "\n".join(lines)

    def save(self, key: str) -> None:
        """Keep it for other processes."""
        disk.write(key, json.dumps([self.launch, [trial[1:] for trial in self.trials]]).encode())

    @staticmethod
    def saved(key: str, gpu: str, combinations: Sequence[Combination]) -> "Tuning | None":
        """Return what some process has kept."""
        if (payload := disk.read(key)) is None:
            return None
        launch, outcomes = json.loads(payload)
        pairs = zip(combinations, outcomes, strict=True)
        return Tuning(gpu, launch, tuple(Trial(values, *outcome) for values, outcome in pairs))


def _rank(trial: Trial) -> tuple[bool, bool, float]:
    return trial.problem is not None, trial.microseconds is None, trial.microseconds or 0.0


@functools.lru_cache(maxsize=1024)
def size_class(sizes: Any) -> Hashable:
    """Round a size, or each of several, up to a power of 2."""
    if isinstance(sizes, tuple):
        return tuple(map(size_class, sizes))
    return 1 << (int(sizes) - 1).bit_length() if sizes else 0


def kind_of(value: Any) -> Hashable:
    """Return what a choice depends on of an argument that is no constant. This must be quick."""
    if type(value) in (int, float):
        return type(value).__name__
    if type(value) is TensorMap:
        return kind_of(value.array), value.box, value.swizzle
    try:
        return value.dtype, size_class(value.shape)
    except (AttributeError, TypeError):
        return portable_kind_of("an argument", value)


def portable_kind_of(name: str, value: Any) -> str:
    """Return the same as text, whichever library an array is from."""
    value = value.value if isinstance(value, ArgumentHint) else value
    if isinstance(value, TensorMap):
        return f"TensorMap({portable_kind_of(name, value.array)}, {value.box}, {value.swizzle})"
    if isinstance(value, tuple):
        return f"({', '.join(portable_kind_of(name, item) for item in value)})"
    if is_array(value):
        view, _ = adapter_of(name, value).layout(name, value)
        return f"{view.dtype}[{', '.join(f'<={size_class(n)}' for n in view.shape)}]"
    return spelling(value) if can_only_be_constant(value) else type(value).__name__
