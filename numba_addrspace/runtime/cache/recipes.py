"""A kernel of an algorithm: from its recipe, through the caches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from numba import types

from numba_addrspace.compiler import offline, target
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.compiler.mode import TUNED
from numba_addrspace.runtime.abi.binaries import Binary, Kernel, listing_of, why_not_portable
from numba_addrspace.runtime.abi.parameters import parameters_of
from numba_addrspace.runtime.backend import gpu
from numba_addrspace.runtime.backend.devices import can_run
from numba_addrspace.runtime.cache import disk
from numba_addrspace.runtime.cache.freezing import Frozen, freeze
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.format import container
from numba_addrspace.runtime.stored import Sections


class Source(NamedTuple):
    """What a recipe gives: a kernel's Python, its parameters' types and its block's size."""

    function: Callable[..., None]
    parameters: tuple[types.Type, ...]
    threads: int
    resident: int | None = None  # blocks that must fit a multiprocessor, which limits registers
    lto: bool = True  # it takes time, but a user's operator may need what it links

    @property
    def options(self) -> dict[str, Any]:
        """The options to compile with."""
        bounds = (self.threads, self.resident) if self.resident else self.threads
        return {"launch_bounds": bounds, "lto": self.lto}


class RecipeKernel(Kernel):
    """One recipe, with its arguments, for one architecture. Its parts are built on demand."""

    def __init__(self, recipe: Callable[..., Source], arguments: Frozen, key: str, cc: Any) -> None:
        self._recipe, self._arguments, self._key, self.cc = recipe, arguments, key, cc
        if not arguments.is_portable:
            self.not_portable = why_not_portable(self.lowered)
        if is_emulating():
            function, parameters, threads, *_ = self.source
            self._lay_out(threads, parameters_of(function, parameters))
        else:
            self._lay_out(self.binary.threads, self.binary.parameters)

    @functools.cached_property
    def source(self) -> Source:
        """The Python."""
        with target.targeting(self.cc):
            return self._recipe(*self._arguments.thaw())

    @functools.cached_property
    def lowered(self) -> Any:
        """numba-cuda's kernel."""
        function, parameters, *_ = source = self.source
        return offline.build(function, parameters, self.cc, source.options, mode=TUNED)

    @functools.cached_property
    def binary(self) -> Binary:  # type: ignore[override]
        """The machine code."""

        def build() -> bytes:
            sections = Sections()
            # Numba's settings can make it a debug build, and even then a call does not wait.
            data = sections.schema().write(replace(Binary.of(self.lowered), raises=None), Binary)
            return container.pack(data, sections)

        data, sections = container.unpack(memoryview(self._through_disk(self._key, build)))
        return Sections(sections).schema().read(data, Binary, "binary")

    @functools.cached_property
    def packed_listing(self) -> bytes | None:  # type: ignore[override]
        """The code for the emulator, which unlike the binary says where each operator is."""
        key = f"listing {self._key} {self._arguments.places}"
        return self._through_disk(key, lambda: listing_of(self.lowered) or b"") or None

    def _through_disk(self, key: str, build: Callable[[], bytes]) -> bytes:
        if not self._arguments.is_portable:
            return build()
        if (payload := disk.read(key)) is None:
            disk.write(key, payload := build())
        return payload

    def prepare(self) -> None:
        """Leave nothing to be compiled or loaded by a call, where calls would run now."""
        if is_emulating():
            _ = self.packed_listing
            return
        _ = self.binary
        if target.has_gpu() and can_run(gpu.current().cc, self.cc):
            gpu.current().prepare(self)


_kernels: Recent[RecipeKernel] = Recent(512)


def recipe(write: Callable[..., Source]) -> Callable[..., Kernel]:
    """Turn `write(*arguments)` into `build(cc, *arguments)`, which caches what it compiles.

    The Python functions among the arguments reach `write` as device functions.
    """

    @functools.wraps(write)
    def build(cc: target.ComputeCapability, *arguments: Any) -> Kernel:
        frozen = freeze(arguments)
        key = f"{write.__module__}.{write.__qualname__} {cc} {frozen.key}"
        # Threads that miss at once each compile, and none locks the cache meanwhile.
        kernel = _kernels.get(key) or RecipeKernel(write, frozen, key, cc)
        kernel.prepare()
        _kernels.keep(key, kernel)
        return kernel

    return build
