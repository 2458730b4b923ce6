"""A kernel of an algorithm: from its recipe, through the caches."""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

from numba import types

from numba_addrspace._numba import OmittedModel, register_model
from numba_addrspace._numba.library import drop_lto, has_linked_files
from numba_addrspace.compiler import offline, target
from numba_addrspace.compiler.constants.constexpr import constant_parameters, constexpr
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.compiler.mode import TUNED
from numba_addrspace.lowering.ptx.dependent_launch import is_dependent
from numba_addrspace.runtime.abi.binaries import Binary, Kernel, listing_of, why_not_portable
from numba_addrspace.runtime.abi.parameters import Parameter, ParameterLayout, parameters_of
from numba_addrspace.runtime.abi.views import Shape
from numba_addrspace.runtime.backend import gpu
from numba_addrspace.runtime.backend.devices import can_run
from numba_addrspace.runtime.cache import disk
from numba_addrspace.runtime.cache.freezing import Frozen, freeze
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.format import container
from numba_addrspace.runtime.stored import Sections
from numba_addrspace.types.partial import KEPT_ELSEWHERE

_kept: ContextVar[list[Any]] = ContextVar("kept")  # by the kernel whose recipe is running


def kept_with_kernel(function: Any) -> Any:
    """In a recipe, return a device function, which from now on lives as long as the kernel."""
    if (kept := _kept.get(None)) is not None:
        kept.append(function)
        KEPT_ELSEWHERE.add(function)
    return function


class KernelSource(NamedTuple):
    """What a recipe gives: a kernel's Python, its parameters' types and its largest block.

    For a parameter that is a `nas.constexpr`, it gives the value.
    """

    function: Callable[..., None]
    parameters: tuple[Any, ...]
    threads: int
    resident: int | None = None  # blocks that must fit a multiprocessor, which limits registers
    lto: bool = True  # it takes time, but spares registers. What links other code always has it
    cluster: int = 1  # the blocks in each, along x

    @property
    def options(self) -> dict[str, Any]:
        """The options to compile with."""
        bounds = (self.threads, self.resident) if self.resident else self.threads
        return {"launch_bounds": bounds, "lto": True}


class _Ingredient(constexpr):
    """A constant of a recipe. The recipe's key stands for it, so it needs no text of its own."""

    def __init__(self, value: Any) -> None:
        self.text = ""
        types.Opaque.__init__(self, "constexpr")
        self.refresh(value)

    def refresh(self, value: Any) -> None:
        self._constant = value

    @property
    def key(self) -> Any:
        return id(self._constant)

    @property
    def mangling_args(self) -> tuple[str, Sequence[Any]]:
        return "constexpr", []


register_model(_Ingredient)(OmittedModel)


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """A compile keeps most objects that it makes, and to scan them takes a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class RecipeKernel(Kernel):
    """One recipe, with its arguments, for one architecture. Its parts are built on demand."""

    def __init__(
        self, recipe: Callable[..., KernelSource], arguments: Frozen, key: str, cc: Any
    ) -> None:
        self._recipe, self._arguments, self._key, self.cc = recipe, arguments, key, cc
        self.functions = {}
        self._device_functions: list[Any] = []

    @functools.cached_property
    def not_portable(self) -> str | None:  # type: ignore[override]
        """See `Kernel`."""
        return None if self._arguments.is_portable else why_not_portable(self.lowered)

    @functools.cached_property
    def threads(self) -> int:  # type: ignore[override]
        """The largest block."""
        return self.source.threads if is_emulating() else self.binary.threads

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        """The emulator needs no machine code."""
        if is_emulating():
            return parameters_of(self.source.function, self.source.parameters)
        return self.binary.parameters

    @functools.cached_property
    def layout(self) -> ParameterLayout:  # type: ignore[override]
        """How they are packed."""
        return ParameterLayout(self.parameters)

    @functools.cached_property
    def source(self) -> KernelSource:
        """The Python."""
        token = _kept.set(self._device_functions)
        try:
            with target.targeting(self.cc):
                written = self._recipe(*self._arguments.thaw())
        finally:
            _kept.reset(token)
        constants = constant_parameters(written.function)
        given = enumerate(written.parameters)
        typed = tuple(_Ingredient(each) if n in constants else each for n, each in given)
        return written._replace(parameters=typed)

    @functools.cached_property
    def lowered(self) -> Any:
        """numba-cuda's kernel."""
        function, parameters, *_ = source = self.source
        mode = TUNED._replace(cluster=source.cluster)
        kernel = offline.build(function, parameters, self.cc, source.options, mode=mode)
        if not (source.lto or has_linked_files(kernel.library)):
            drop_lto(kernel.library)
        return kernel

    @functools.cached_property
    def binary(self) -> Binary:  # type: ignore[override]
        """The machine code."""

        def build() -> bytes:
            sections = Sections()
            # Numba's settings can make it a debug build, and even then a call does not wait.
            binary = replace(Binary.of(self.lowered), raises=None, constants=())
            binary = replace(binary, dependent=is_dependent(self.cc))
            data = sections.schema().write(binary, Binary)
            return container.pack(data, sections)

        data, sections = container.unpack(memoryview(self._through_disk(self._key, build)))
        return Sections(sections).schema().read(data, Binary, "binary")

    @functools.cached_property
    def packed_listing(self) -> bytes | None:  # type: ignore[override]
        """The code for the emulator, which unlike the binary says where each operator is."""
        key = f"listing {self._key} {self._arguments.places}"
        return self._through_disk(key, lambda: listing_of(self.lowered) or b"") or None

    @without_collections()
    def _through_disk(self, key: str, build: Callable[[], bytes]) -> bytes:
        if not self._arguments.is_portable:
            return build()
        if (payload := disk.read(key)) is None:
            disk.write(key, payload := build())
        return payload

    def misfit(self, shape: Shape) -> None:
        """Its plan sizes each launch, and to check would have the emulator link it."""

    def prepare(self) -> None:
        """Leave nothing to be compiled or loaded by a call, where calls would run now."""
        if is_emulating():
            _ = self.packed_listing
            return
        _ = self.binary
        if target.has_gpu() and can_run(gpu.current().cc, self.cc):
            gpu.current().prepare(self)


_kernels: Recent[RecipeKernel] = Recent(512)


def recipe(write: Callable[..., KernelSource]) -> Callable[..., Kernel]:
    """Turn `write(*arguments)` into `build(cc, *arguments)`, which caches what it compiles.

    Nothing is compiled until the kernel is prepared or launched. The Python functions among the
    arguments reach `write` as device functions.
    """

    @functools.wraps(write)
    def build(cc: target.ComputeCapability, *arguments: Any) -> Kernel:
        frozen = freeze(arguments)
        key = f"{write.__module__}.{write.__qualname__} {cc} {frozen.key}"
        kernel = _kernels.get(key) or RecipeKernel(write, frozen, key, cc)
        _kernels.keep(key, kernel)
        return kernel

    return build
