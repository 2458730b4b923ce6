"""How a function for kernels is defined: once, for typing, lowering and analysis alike."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from llvmlite import ir
from numba import types

from numba_addrspace._numba import (
    AbstractTemplate,
    OpaqueModel,
    lowering_registry,
    register_model,
    typing_registry,
)
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.device_calls import Emitter as Emitter
from numba_addrspace.types import Misuse, Operation
from numba_addrspace.types.structure import unless_none

# Takes the value of each constant and the type of each other argument, all by name. It returns the
# type of the result and the emitter, or else refuses.
Definition = Callable[..., tuple[types.Type, Emitter]]


class Does(NamedTuple):
    """An operation on a parameter. If `given` names options, it is done only with one of them."""

    operation: Operation
    parameter: str
    given: tuple[str, ...] = ()


@dataclass(frozen=True)
class Builtin:
    """The definition of a public function, whose own body runs only if the host calls it."""

    name: str
    signature: inspect.Signature
    definition: Definition
    constants: Sequence[str]
    does: Sequence[Does]

    def position(self, parameter: str) -> int:
        """Return where `parameter` comes in a call."""
        return list(self.signature.parameters).index(parameter)

    def define(self, argument_types: Sequence[types.Type]) -> tuple[types.Type, Emitter]:
        """Return the result's type and the emitter, given a type for each parameter."""
        named = dict(zip(self.signature.parameters, argument_types, strict=True))
        return self.definition(**named | {n: self._constant(n, named[n]) for n in self.constants})

    def lower(self, context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
        """Emit a call."""
        pairs = zip(self.signature.parameters, args, strict=True)
        values = [value for parameter, value in pairs if parameter not in self.constants]
        result = self.define(sig.args)[1](context, builder, *values)
        return context.get_dummy_value() if result is None else result

    def _constant(self, parameter: str, given: types.Type) -> Any:
        if isinstance(given, types.Literal | types.NoneType):
            return getattr(given, "literal_value", None)
        if not isinstance(given, types.Omitted):
            problem = f"{self.name}: {parameter} must be a constant, not a variable of type {given}"
            refuse(problem, "give it a literal, a global or a parameter marked `nas.constexpr`")
        return given.value

    def bind(self, args: Sequence[types.Type], kws: dict[str, types.Type]) -> list[types.Type]:
        """Return a type for each parameter."""
        try:
            given = self.signature.bind(*args, **kws).arguments
        except TypeError as error:
            refuse(f"{self.name}: {error}", f"call it as {self.name}{self.signature}")
        return [
            unless_none(given[name]) if name in given else types.Omitted(parameter.default)
            for name, parameter in self.signature.parameters.items()
        ]


class _Function(types.Function):
    """Stock's types each call twice, with literals and without, and may report either failure."""

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return self.templates[0](context).apply(args, kws)

    def get_impl_key(self, sig: Any) -> Any:
        return self.typing_key


register_model(_Function)(OpaqueModel)

_BUILTINS: dict[Any, Builtin] = {}


def builtin_of(function: object) -> Builtin | None:
    """Return the definition of `function`, if it has one."""
    return _BUILTINS.get(function) if inspect.isfunction(function) else None


def defines(
    function: Callable[..., Any], name: str, constants: str = "", does: Sequence[Does] = ()
) -> Callable[[Definition], Definition]:
    """Declare the decorated function to be the definition of `function`, known to users as `name`.

    An `@intrinsic` would not do: it has no keyword-only parameters, and buries a refusal.
    """
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    positional = inspect.Signature([p.replace(kind=p.POSITIONAL_OR_KEYWORD) for p in bare])

    def declare(definition: Definition) -> Definition:
        builtin = Builtin(
            f"nas.{name}", inspect.Signature(bare), definition, constants.split(), does
        )

        class Template(AbstractTemplate):
            key = staticmethod(function)

            def generic(self, args: Any, kws: Any) -> Any:
                bound = builtin.bind(args, kws)
                return builtin.define(bound)[0](*bound).replace(pysig=positional)

        lowering_registry.lower(function, types.VarArg(types.Any))(builtin.lower)
        typing_registry.register_global(function, _Function(Template))
        _BUILTINS[function] = builtin
        return definition

    return declare


def refuse(problem: str, fix: str, memory: types.Type | None = None) -> NoReturn:
    """Refuse a call. `Misuse.ARRAY` in `problem` stands for the name of `memory`."""
    unit.refuse(Misuse(problem, fix, memory))


def choice(name: str, parameter: str, value: Any, choices: Sequence[Any]) -> None:
    """Refuse an option that is none of `choices`."""
    if not any(type(value) is type(known) and value == known for known in choices):
        listed = ", ".join(map(repr, choices))
        refuse(f"nas.{name} has no {parameter}={value!r}", f"choose from {listed}")


def is_absent(given: types.Type) -> bool:
    """Tell whether an argument is None, or was left out."""
    return isinstance(given, types.NoneType | types.Omitted)
