"""A `jit` kernel as `deserialize` gives it back: launched as ever, with no Python behind it."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from numba_addrspace._numba import ArgumentHint, In, normalize_dimensions
from numba_addrspace.compiler.kernels import function_of
from numba_addrspace.compiler.streams import handle_of
from numba_addrspace.lowering.registers import RANGES
from numba_addrspace.runtime import journal, scopes
from numba_addrspace.runtime.binaries import Binary, Kernel, listing_of, tie_of
from numba_addrspace.runtime.calls import Call
from numba_addrspace.runtime.captures import DEBUG_WAITS, cannot_wait
from numba_addrspace.runtime.kinds import is_array
from numba_addrspace.runtime.log import Configuration
from numba_addrspace.runtime.parameters import Parameter, leaves, words_of
from numba_addrspace.runtime.snapshots import Arguments
from numba_addrspace.runtime.stored import Stored, storable
from numba_addrspace.types.legality import MOST_SHARED_BYTES


@storable("kernel")
class LoadedKernel(Stored):
    """`kernel[blocks, threads, stream, shared_bytes](*arguments)`"""

    name: str
    _arguments: tuple[str, ...]
    _signatures: tuple[Kernel, ...]

    def __post_init__(self) -> None:
        if not self._signatures:
            raise ValueError("a kernel must have some signature")

    @staticmethod
    def of(kernels: Sequence[Any], has_listings: bool = True) -> "LoadedKernel":
        """Return one variant, from what numba-cuda has compiled of one function."""
        function = function_of(kernels[0])
        name, signatures = function.__qualname__, []
        for kernel in kernels:
            try:
                if tie := tie_of(kernel):
                    raise TypeError(tie)
                binary = Binary.of(kernel)
            except (TypeError, ValueError) as error:
                raise TypeError(f"cannot store {name}: {error}") from None
            signatures.append(Kernel(binary, listing_of(kernel) if has_listings else None))
        return LoadedKernel(name, tuple(inspect.signature(function).parameters), tuple(signatures))

    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            self()
        grid, block, stream, shared_bytes = (*configuration, 0, 0)[:4]
        grid, block = (tuple(map(int, each)) for each in normalize_dimensions(grid, block))
        shape = Configuration(grid, block, operator.index(shared_bytes))
        return functools.partial(self._launch, shape, stream or 0)

    def __call__(self, *args: Any) -> NoReturn:
        raise ValueError(f"launch it as {self.name}[blocks, threads, stream, shared_bytes](...)")

    def _launch(self, configuration: Configuration, stream: Any, *args: Any) -> None:
        given, values = self._take_apart(args)
        stream = _unless_default(stream)
        with Call(stream, **{name: x for name, x in values.items() if is_array(x)}) as call:
            kernel, scalars = self._variant_for(call.device)._choose(call, values)
            grid, block, asked = configuration
            shared_bytes = max(asked, kernel.binary.dynamic_bytes)
            self._check(configuration, kernel)
            if kernel.binary.raises is not None and not call.can_wait():
                raise cannot_wait(DEBUG_WAITS)
            if journal.logs:
                self._note(configuration._replace(shared_bytes=shared_bytes), stream, args, scalars)

            fields: list[Any] = []
            for parameter in kernel.parameters:
                if (name := parameter.name) in scalars:
                    fields += words_of(scalars[name])
                else:
                    is_written = not (parameter.readonly or isinstance(given[name], In))
                    fields.append(view := call.passes(name, values[name], is_written))
                    if isinstance(values[name], np.ndarray):  # its copy has strides of its own
                        parameter.check(self.name, view, True)
            call.launch_in(kernel, grid + block, fields, shared_bytes)

    def _take_apart(self, args: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the parts of the arguments by name: as given, and without numba-cuda's hints."""
        if len(args) != len(self._arguments):
            raise TypeError(f"{self.name} takes {len(self._arguments)} arguments, not {len(args)}")
        given = dict(
            part for each in zip(self._arguments, args, strict=True) for part in leaves(*each)
        )
        return given, {n: x.value if isinstance(x, ArgumentHint) else x for n, x in given.items()}

    def _choose(self, call: Call, values: dict[str, Any]) -> tuple[Kernel, dict[str, Any]]:
        """Return the signature that fits best, and the scalars as it takes them."""
        fitting, refusals = [], []
        for kernel in self._signatures:
            try:
                fitting.append((kernel, self._fit(call, kernel.parameters, values)))
            except (TypeError, ValueError) as refusal:
                if len(self._signatures) == 1:
                    raise
                refusals.append(str(refusal))
        if not fitting:
            raise TypeError(f"no signature of {self.name} fits: {'; '.join(refusals)}")
        if len(fitting) > 1:
            fitting.sort(key=lambda fit: sum(_cost(p, values[p.name]) for p in fit[0].parameters))
        return fitting[0]

    def _fit(
        self, call: Call, parameters: Sequence[Parameter], values: dict[str, Any]
    ) -> dict[str, Any]:
        if (names := [parameter.name for parameter in parameters]) != list(values):
            raise TypeError(f"{self.name} takes {', '.join(names)}, not {', '.join(values)}")
        for parameter in parameters:
            if parameter.ndim is not None:
                view, is_writable = call.look_at(parameter.name, values[parameter.name])
                parameter.check(self.name, view, is_writable)
        return _scalars(parameters, values)

    def _check(self, configuration: Configuration, kernel: Kernel) -> None:
        grid, block, shared_bytes = configuration
        sizes = {
            **{
                f"gridDim.{x}": (n, RANGES[f"nctaid.{x}"]) for x, n in zip("xyz", grid, strict=True)
            },
            **{
                f"blockDim.{x}": (n, RANGES[f"ntid.{x}"]) for x, n in zip("xyz", block, strict=True)
            },
            "the threads in a block": (math.prod(block), range(1, kernel.threads + 1)),
            "the bytes of dynamic shared memory": (shared_bytes, range(MOST_SHARED_BYTES + 1)),
        }
        for name, (size, allowed) in sizes.items():
            if size not in allowed:
                problem = f"{name} must be from {allowed[0]} to {allowed[-1]}, not {size}"
                raise ValueError(f"cannot launch {self.name}: {problem}")

    def _note_stocks(self, configuration: Configuration, stream: Any, args: Sequence[Any]) -> None:
        """Log a launch that numba-cuda makes, of the kernel that this was made from."""
        (kernel,) = self._signatures
        try:
            scalars = _scalars(kernel.parameters, self._take_apart(args)[1])
        except (TypeError, ValueError) as error:  # it takes more than we do
            journal.note_problem(self.name, kernel.binary.symbol, str(error), configuration)
        else:
            self._note(configuration, _unless_default(stream), args, scalars)

    def _note(
        self, configuration: Configuration, stream: Any, args: Sequence[Any], scalars: Any
    ) -> None:
        arguments = dict(zip(self._arguments, args, strict=True))
        journal.note(self, self.name, stream, Arguments(arguments, {}, scalars), configuration)


def _unless_default(stream: Any) -> Any:
    """Between a kernel's brackets, the stream 0 also means that of the context, if there is one."""
    return stream if handle_of(stream) or not scopes.claiming(None) else None


def _scalars(parameters: Sequence[Parameter], values: dict[str, Any]) -> dict[str, Any]:
    return {p.name: p.convert(values[p.name]) for p in parameters if p.ndim is None}


def _cost(parameter: Parameter, value: Any) -> int:
    """As Numba does, prefer the signature that says most, and converts least."""
    if parameter.ndim is not None:
        return (parameter.layout == "A") + parameter.readonly
    given = np.asarray(getattr(value, "value", value)).dtype
    if given == parameter.dtype:
        return 0
    return 4 * (2 - np.can_cast(given, parameter.dtype)) + (given.kind != parameter.dtype.kind) * 8
