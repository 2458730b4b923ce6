"""A `jit` kernel as `deserialize` gives it back: launched as ever, with no Python behind it."""

import dataclasses
import functools
import inspect
import struct
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from numba_addrspace._numba import In, normalize_dimensions
from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch.launches import wrong_size
from numba_addrspace.compiler.kernels import architecture_of, function_of
from numba_addrspace.inspection.writes import written_parameters
from numba_addrspace.runtime.abi.binaries import Binary, Kernel, listing_of, why_not_portable
from numba_addrspace.runtime.abi.parameters import Parameter, leaves_of, unhinted, words_of
from numba_addrspace.runtime.arrays import is_array
from numba_addrspace.runtime.graphs.capture import DEBUG_WAITS, cannot_wait
from numba_addrspace.runtime.launch import scopes
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.log import journal
from numba_addrspace.runtime.log.entries import Configuration
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.stored import Stored, storable
from numba_addrspace.types.hardware import MOST_SHARED_BYTES

_DATA_FIELD = 4  # of Numba's struct for an array, each field of which is a parameter in the PTX
_USAGE = "launch it as {}[blocks, threads, stream, shared_bytes](...)"


@storable("kernel")
class LoadedKernel(Stored):
    """`kernel[blocks, threads, stream, shared_bytes](*arguments)`"""

    name: str
    _arguments: tuple[str, ...]
    _signatures: tuple[Kernel, ...]
    # One from a log takes what numba-cuda did, with any layout and alignment, to fault as that did.
    _lenient: bool = False

    def __post_init__(self) -> None:
        if not self._signatures:
            raise ValueError("a kernel must have some signature")

    @staticmethod
    def of(kernels: Sequence[Any], has_listings: bool, lenient: bool = False) -> "LoadedKernel":
        """Return one variant, from what numba-cuda has compiled of one function."""
        function = function_of(kernels[0])
        name, signatures = function.__qualname__, []
        for kernel in kernels:
            try:
                if reason := why_not_portable(kernel):
                    raise TypeError(reason)
                binary = Binary.of(kernel) if lenient else _with_inputs_marked(kernel)
            except (TypeError, ValueError) as error:
                raise TypeError(f"cannot store {name}: {error}") from None
            signatures.append(Kernel(binary, listing_of(kernel) if has_listings else None))
        arguments = tuple(inspect.signature(function).parameters)
        return LoadedKernel(name, arguments, tuple(signatures), lenient)

    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise ValueError(_USAGE.format(self.name))
        grid, block, stream, shared_bytes = (*configuration, 0, 0)[:4]
        grid, block = normalize_dimensions(grid, block)
        shape = Configuration.of(grid, block, shared_bytes)
        return functools.partial(self._launch, shape, stream or 0)

    def __call__(self, *args: Any) -> NoReturn:
        raise ValueError(_USAGE.format(self.name))

    def _launch(self, configuration: Configuration, stream: Any, *args: Any) -> None:
        given = self._named(args)
        hinted = leaves_of(given)
        values = {name: unhinted(value) for name, value in hinted.items()}
        inputs = {name for name, value in hinted.items() if isinstance(value, In)}
        if scope := scopes.claiming_launch(stream):
            stream = scope.stream
        with Call(stream, **{name: x for name, x in values.items() if is_array(x)}) as call:
            kernel, scalars = self._variant_for(call.device)._choose(call, values, inputs)
            grid, block, asked = configuration
            if problem := wrong_size(grid, block, kernel.threads, asked, MOST_SHARED_BYTES):
                raise ValueError(f"cannot launch {self.name}: {problem}")
            if kernel.binary.raises is not None and not call.can_wait():
                raise cannot_wait(DEBUG_WAITS)

            fields: list[Any] = []
            for parameter in kernel.parameters:
                if (name := parameter.name) in scalars:
                    fields += words_of(scalars[name])
                    continue
                is_written = not (parameter.readonly or name in inputs)
                fields.append(call.passes(name, values[name], is_written, not self._lenient))
                if isinstance(values[name], np.ndarray):  # its copy has strides of its own
                    parameter.check(self.name, fields[-1], True)

            shape = Configuration(grid, block, max(asked, kernel.binary.dynamic_bytes))
            arguments = Arguments(given, {}, scalars)
            note = functools.partial(journal.note, self, stream, arguments, shape)
            with journal.noting(scope, note):
                call.launch_in(kernel, grid + block, fields, shape.shared_bytes)

    def _named(self, args: Sequence[Any]) -> dict[str, Any]:
        if len(args) != len(self._arguments):
            raise TypeError(f"{self.name} takes {len(self._arguments)} arguments, not {len(args)}")
        return dict(zip(self._arguments, args, strict=True))

    def _choose(
        self, call: Call, values: dict[str, Any], inputs: set[str]
    ) -> tuple[Kernel, dict[str, Any]]:
        """Return the signature that fits best, and the scalars as it takes them."""
        fitting, refusals = [], []
        for kernel in self._signatures:
            try:
                fitting.append((kernel, self._fit(call, kernel.parameters, values, inputs)))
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
        self, call: Call, parameters: Sequence[Parameter], values: dict[str, Any], inputs: set[str]
    ) -> dict[str, Any]:
        if (names := [parameter.name for parameter in parameters]) != list(values):
            raise TypeError(f"{self.name} takes {', '.join(names)}, not {', '.join(values)}")
        for parameter in parameters:
            if parameter.ndim is not None:
                wanted = parameter._replace(layout="A") if self._lenient else parameter
                view, is_writable = call.look_at(parameter.name, values[parameter.name])
                wanted.check(self.name, view, is_writable or parameter.name in inputs)
        return scalars_of(parameters, values)


def _with_inputs_marked(kernel: Any) -> Binary:
    """An array that the code never writes may be immutable, and its library need not be told."""
    binary, parameters, position = Binary.of(kernel), [], 0
    with target.targeting(architecture_of(kernel)):
        written = written_parameters(kernel.library.get_asm_str(), binary.symbol)
    for parameter in binary.parameters:
        is_input = parameter.ndim is not None and position + _DATA_FIELD not in written
        parameters.append(parameter._replace(readonly=True) if is_input else parameter)
        position += struct.calcsize(parameter.format) // 8
    return dataclasses.replace(binary, parameters=tuple(parameters))


def scalars_of(parameters: Sequence[Parameter], values: dict[str, Any]) -> dict[str, Any]:
    """Return those of the arguments that are scalars, as a kernel takes them."""
    return {p.name: p.convert(values[p.name]) for p in parameters if p.ndim is None}


def _cost(parameter: Parameter, value: Any) -> int:
    """As Numba does, prefer the signature that says most, and converts least."""
    if parameter.ndim is not None:
        return (parameter.layout == "A") + parameter.readonly
    given = np.asarray(getattr(value, "value", value)).dtype
    if given == parameter.dtype:
        return 0
    return 4 * (2 - np.can_cast(given, parameter.dtype)) + (given.kind != parameter.dtype.kind) * 8
