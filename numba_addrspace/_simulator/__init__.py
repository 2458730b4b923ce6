"""The public API under `NUMBA_ENABLE_CUDASIM=1`, where kernels are untyped Python."""

import functools
import inspect
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, NoReturn, Self

from ml_dtypes import bfloat16 as bfloat16
from numba import cuda

from numba_addrspace._numba import SimulatedKernel, mlir_objects
from numba_addrspace._simulator.allocators import cast, const, is_in, local, shared
from numba_addrspace._simulator.collectives import block, warp
from numba_addrspace._simulator.operations import (
    aligned,
    atomic,
    copy,
    fence,
    fill,
    load,
    load_async,
    map,
    partial,
    prefetch,
    store,
    unroll,
)


def jit(func_or_sig: Any = None, device: bool = False, *args: Any, **options: Any) -> Any:
    """The simulator's `cuda.jit`."""
    if mlir_objects.is_dispatcher(func_or_sig):
        _refusing("a kernel of numba-cuda-mlir's")()
    if options.get("cluster", 1) != 1:
        _refusing("cluster=", "nas.emulate()")()
    # It has no use for other options, and trips over some that the real one takes.
    known = {name: options[name] for name in ("debug", "fastmath") if name in options}

    def decorate(function: Any) -> Any:
        if isinstance(function, SimulatedKernel):
            return function
        kernel = cuda.jit(device=device, link=options.get("link") or None, **known)(function)
        kernel.variants = []
        return kernel

    is_function = inspect.isfunction(func_or_sig) or isinstance(func_or_sig, SimulatedKernel)
    return decorate(func_or_sig) if is_function else decorate


def install(*, specialize: bool = True) -> None:
    """There is nothing to type."""


def uninstall() -> None:
    """There is nothing to undo."""


class constexpr:  # noqa: N801
    """In plain Python, any argument will do for a constant."""

    def __init__(self, value: Any) -> None:
        self.value = value


def autotune(**candidates: Iterable[Any]) -> Callable[[Any], Any]:
    """There is nothing to time, so take the first of each."""
    return functools.partial(_Tuned, {name: next(iter(each)) for name, each in candidates.items()})


class _Tuned:
    choices = variants = ()

    def __init__(self, first: dict[str, Any], kernel: Any) -> None:
        self._first, self._kernel = first, kernel

    def _taken_by(self, function: Any) -> dict[str, Any]:
        names = inspect.signature(function).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in names.values())
        return {name: x for name, x in self._first.items() if takes_all or name in names}

    def __getitem__(self, brackets: tuple[Any, ...]) -> Callable[..., None]:
        sizes = tuple(x(**self._taken_by(x)) if callable(x) else x for x in brackets)
        return functools.partial(self._launch, self._kernel[sizes])

    def forall(self, ntasks: int, *rest: Any, **options: Any) -> Callable[..., None]:
        return functools.partial(self._launch, self._kernel.forall(ntasks))

    def _launch(self, configured: Any, *args: Any, **keywords: Any) -> None:
        whole, tuned = inspect.signature(self._kernel.fn), self._taken_by(self._kernel.fn)
        given = [name for name in whole.parameters if name not in tuned]
        bound = whole.bind(**dict(zip(given[: len(args)], args, strict=True)), **keywords, **tuned)
        configured(*bound.args)


class Compiled:
    """For annotations: `compile` never returns one here."""


class Report:
    """For annotations: `report` never returns one here."""


def _refusing(name: str, needs: str = "numba-cuda's compiler") -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name} needs {needs}: unset NUMBA_ENABLE_CUDASIM")

    return refuse


def _for_the_emulator(module: str, names: str) -> dict[str, Callable[..., NoReturn]]:
    return {name: _refusing(f"{module}.{name}", "nas.emulate()") for name in names.split()}


# The simulator replaces the compiler, so there is no machine code to read, run or store.
compile, report, emulate = (_refusing(name) for name in ("compile", "report", "emulate"))
plan_copy, record, serialize = (_refusing(name) for name in ("plan_copy", "record", "serialize"))
to_words, from_words = (_refusing(name, "nas.emulate()") for name in ("to_words", "from_words"))
TensorMap, mma = (_refusing(name, "nas.emulate()") for name in ("TensorMap", "mma"))
cluster = SimpleNamespace(**_for_the_emulator("cluster", "peer rank size sync"))
fragment = SimpleNamespace(**_for_the_emulator("fragment", "full load store zeros"))
tma = SimpleNamespace(**_for_the_emulator("tma", "fence load store wait"))
warpgroup = SimpleNamespace(**_for_the_emulator("warpgroup", "index registers sync wait"))
vars(block).update(_for_the_emulator("block", "arrive load_async sync"))
vars(shared).update(_for_the_emulator("shared", "barriers ring tile"))
deserialize = _refusing("deserialize", "a GPU or the emulator")


class Resources:
    """Nothing here takes scratch memory."""

    reserved_bytes = 0


class Context:
    """Work is done as it is launched, so a stream changes nothing, and there is no graph."""

    def __init__(self, stream: Any = None, backend: str = "stream", resources: Any = None) -> None:
        if backend != "stream":
            raise NotImplementedError(
                f"the simulator has no backend {backend!r}: use nas.emulate()"
            )
        self.stream = cuda.stream() if stream is None else stream

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: Any) -> None:
        """There is nothing to wait for."""

    def close(self) -> None:
        """There is nothing to wait for."""
