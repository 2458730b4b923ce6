"""A `jit` kernel as `deserialize` gives it back: launched as ever, with no Python behind it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from numba_addrspace._numba import normalize_dimensions
from numba_addrspace.compiler.constants.constexpr import (
    constant_parameters,
    defaults_of,
    in_order,
    typed_constant,
)
from numba_addrspace.compiler.dispatch.streams import handle_of
from numba_addrspace.compiler.kernels import function_of
from numba_addrspace.runtime.abi.binaries import Binary, Kernel, listing_of, why_not_portable
from numba_addrspace.runtime.abi.jit_kernels import with_inputs_marked
from numba_addrspace.runtime.abi.parameters import Parameter
from numba_addrspace.runtime.dynamo import opaque
from numba_addrspace.runtime.launch.kernel_binders import trace_kernel
from numba_addrspace.runtime.launch.kernel_calls import KernelCall, named, packed
from numba_addrspace.runtime.launch.launcher import Launcher
from numba_addrspace.runtime.log import journal
from numba_addrspace.runtime.log.entries import Configuration
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.stored import Stored, storable

_USAGE = "launch it as {}[blocks, threads, stream, shared_bytes](...)"


class _Configured(NamedTuple):
    sizes: Configuration
    brackets: bytes | None
    pre_launch_callbacks: tuple[()] = ()  # which a binder asks for


@functools.lru_cache(maxsize=128)
def _between_brackets(grid: Any, block: Any, handle: int, shared_bytes: int) -> _Configured:
    grid, block = normalize_dimensions(grid, block)
    sizes = Configuration.of(grid, block, shared_bytes)
    return _Configured(sizes, packed(*sizes, handle))


def _new_launcher() -> Launcher:
    return Launcher(lambda *args: args[-1]._launch(*args[:-1]), trace_kernel)


@storable("kernel")
class LoadedKernel(Stored):
    """`kernel[blocks, threads, stream, shared_bytes](*arguments)`"""

    name: str
    _arguments: tuple[str, ...]
    _signatures: tuple[Kernel, ...]
    # One from a log takes what numba-cuda did, with any layout and alignment, to fault as that did.
    _lenient: bool = False
    _defaults: tuple[tuple[str, str], ...] = ()  # the text of each constant that has one
    _launcher: Launcher = dataclasses.field(default_factory=_new_launcher, init=False)

    def __post_init__(self) -> None:
        if not self._signatures:
            raise ValueError("a kernel must have some signature")
        last = self._signatures[-1]
        if last.premises or any(
            k.premises and k.parameters != last.parameters for k in self._signatures
        ):
            raise ValueError("a kernel with premises must be followed by its general code")

    @staticmethod
    def of(kernels: Sequence[Any], has_listings: bool, lenient: bool = False) -> "LoadedKernel":
        """Return one variant, from what numba-cuda has compiled of one function."""
        function = function_of(kernels[0])
        name, signatures = function.__qualname__, []
        for kernel in kernels:
            try:
                if reason := why_not_portable(kernel):
                    raise TypeError(reason)
                binary = Binary.of(kernel)
                # A map that is only loaded may have any length of row, in a log too.
                if not lenient or any(parameter.box for parameter in binary.parameters):
                    marked = with_inputs_marked(kernel, binary.parameters)
                    binary = dataclasses.replace(binary, parameters=marked)
            except (TypeError, ValueError) as error:
                raise TypeError(f"cannot store {name}: {error}") from None
            signatures.append(Kernel(binary, listing_of(kernel) if has_listings else None))
        arguments = tuple(inspect.signature(function).parameters)
        annotated, defaults = constant_parameters(function).values(), defaults_of(function)
        texts = tuple((n, typed_constant(n, defaults[n]).text) for n in annotated if n in defaults)
        return LoadedKernel(name, arguments, tuple(signatures), lenient, texts)

    @opaque
    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise ValueError(_USAGE.format(self.name))
        grid, block, stream, shared_bytes = (*configuration, 0, 0)[:4]
        if isinstance(grid, list) or isinstance(block, list):
            grid, block = normalize_dimensions(grid, block)
        configured = _between_brackets(grid, block, handle_of(stream := stream or 0), shared_bytes)
        return functools.partial(self._run, configured, stream)

    @opaque
    def _run(self, configured: _Configured, stream: Any, *args: Any, **keywords: Any) -> None:
        if keywords or (self._defaults and len(args) < len(self._arguments)):
            args = in_order(self.name, self._arguments, dict(self._defaults), args, keywords)
        self._launcher.run(args, configured, stream, self)

    def __call__(self, *args: Any) -> NoReturn:
        raise ValueError(_USAGE.format(self.name))

    def _launch(self, args: tuple[Any, ...], configured: _Configured, stream: Any) -> None:
        with KernelCall(self.name, stream, self._named(args), as_stock=False) as call:
            kernel, scalars = self._variant_for(call.device)._choose(call)
            call.check_size(kernel, *configured.sizes)
            call.take(scalars, must_align=not self._lenient)
            if kernel.breach(call.words, call.shape):  # a log's script has been given other sizes
                call.check_size(self._variant_for(call.device)._signatures[-1], *configured.sizes)
            sizes = configured.sizes._replace(shared_bytes=call.shared_bytes)
            logged = (
                call.given_stream or call.stream,
                Arguments(call.given, {}, scalars, kernel.constants),
                sizes,
            )
            with journal.noting(call.scope, functools.partial(journal.note, self, *logged)):
                call.run()

    def _named(self, args: Sequence[Any]) -> dict[str, Any]:
        return named(self.name, self._arguments, args)

    def _choose(self, call: KernelCall) -> tuple[Kernel, dict[str, Any]]:
        """Return the signature that fits best, and the scalars as it takes them."""
        fitting, refusals = [], []
        for kernel in self._signatures:
            try:
                fitting.append((kernel, call.fit(kernel, self._lenient)))
            except (TypeError, ValueError) as refusal:
                if len(self._signatures) == 1:
                    raise
                refusals.append(str(refusal))
        if not fitting:
            raise TypeError(f"no signature of {self.name} fits: {'; '.join(refusals)}")
        if len(fitting) > 1:
            fitting.sort(key=lambda fit: _costs(fit[0], call))
        return fitting[0]


def _costs(kernel: Kernel, call: KernelCall) -> tuple[int, int]:
    """A string stands for itself before it does for the constant that it spells."""
    given = ((call.given[name], text) for name, text in kernel.constants.items())
    spelled_out = sum(isinstance(value, str) and value == text for value, text in given)
    return spelled_out, sum(_cost(p, call.values[p.name]) for p in kernel.parameters)


def _cost(parameter: Parameter, value: Any) -> int:
    """As Numba does, prefer the signature that says most, and converts least."""
    if parameter.ndim is not None:
        return (parameter.layout == "A") + parameter.readonly
    given = np.asarray(getattr(value, "value", value)).dtype
    if given == parameter.dtype:
        return 0
    return 4 * (2 - np.can_cast(given, parameter.dtype)) + (given.kind != parameter.dtype.kind) * 8
