"""Methods, attributes and operators of our own types, each defined once as a builtin is."""

import inspect
import itertools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import (
    AbstractTemplate,
    AttributeTemplate,
    lowering_registry,
    register_model,
    typing_registry,
)
from numba_addrspace.device.builtins import Builtin, Definition

Declaration = Callable[[Definition], Definition]
CONSTANTS_OF_METHODS: dict[str, list[tuple[int, str]]] = {}  # by name: each position and name
CONSTANT_ATTRIBUTES: dict[tuple[type, str], Callable[[Any], Any]] = {}  # for folding


class _Method(types.BoundFunction):
    """Stock's types each call twice, with literals and without, and may report either failure."""

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return self.template(context).apply(args, kws)


register_model(_Method)(lambda manager, bound: manager[bound.this])


def _resolving(owner: type, name: str, resolve: Callable[[Any], types.Type]) -> None:
    members = {"key": owner, f"resolve_{name}": lambda _, held: resolve(held)}
    typing_registry.register_attr(type("Member", (AttributeTemplate,), members))


def method(owner: type, name: str, constants: str = "") -> Declaration:
    """Declare the decorated definition to be a method. Its own parameters are the method's."""

    def declare(definition: Definition) -> Definition:
        given = inspect.signature(definition).parameters.values()
        whole = inspect.Signature([each.replace(annotation=each.empty) for each in given])
        builtin = Builtin(f"`{name}`", whole, definition, constants.split(), ())
        called = whole.replace(parameters=list(whole.parameters.values())[1:])
        CONSTANTS_OF_METHODS[name] = [(builtin.position(n) - 1, n) for n in builtin.constants]

        class MethodTemplate(AbstractTemplate):
            key = owner, name

            def generic(self, args: Any, kws: Any) -> Any:
                this, *others = builtin.bind((self.this, *args), kws)
                result, _ = builtin.define([this, *others])
                return result(*others).replace(recvr=this, pysig=called)

        _resolving(owner, name, lambda held: _Method(MethodTemplate, held))
        lowering_registry.lower(MethodTemplate.key, owner, types.VarArg(types.Any))(builtin.lower)
        return definition

    return declare


def attribute(owner: type, name: str) -> Declaration:
    """Declare the decorated definition, which takes the owner's type, to be an attribute."""

    def declare(definition: Definition) -> Definition:
        def lower(context: Any, builder: ir.IRBuilder, held: types.Type, value: ir.Value) -> Any:
            return definition(held)[1](context, builder, value)

        _resolving(owner, name, lambda held: definition(held)[0])
        lowering_registry.lower_getattr(owner, name)(lower)
        return definition

    return declare


def constant_attribute(owner: type, name: str, value_of: Callable[[Any], Any]) -> None:
    """Declare an attribute that the type knows: an integer, a tuple of them, or a dtype."""
    CONSTANT_ATTRIBUTES[owner, name] = value_of

    def typed(value: Any) -> types.Type:
        if isinstance(value, tuple):
            return types.Tuple([typed(item) for item in value])
        return types.DType(value) if isinstance(value, types.Type) else types.literal(value)

    @attribute(owner, name)
    def define(held: types.Type) -> tuple[types.Type, Callable[..., ir.Value]]:
        kind = typed(value := value_of(held))

        def emit(context: Any, builder: ir.IRBuilder, _: ir.Value) -> ir.Value:
            if isinstance(kind, types.DType):
                return context.get_dummy_value()
            return context.get_constant_generic(builder, kind, value)

        return kind, emit


def operation(function: Any, owner: type, arity: int, *, is_symmetric: bool = False) -> Declaration:
    """Declare the definition of an operator or a ufunc on `owner`, which is its first operand.

    If it `is_symmetric`, any operand may be the one.
    """
    patterns = [
        each
        for each in itertools.product((owner, types.Any), repeat=arity)
        if (owner in each if is_symmetric else each == (owner, *[types.Any] * (arity - 1)))
    ]

    def declare(definition: Definition) -> Definition:
        class MemberOperatorTemplate(AbstractTemplate):
            key = function

            def generic(self, args: Any, kws: Any) -> Any:
                is_ours = any(isinstance(x, owner) for x in args[: arity if is_symmetric else 1])
                fits = is_ours and len(args) == arity and not kws
                return definition(*args)[0](*args) if fits else None

        def lower(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
            return definition(*sig.args)[1](context, builder, *args) or context.get_dummy_value()

        typing_registry.register_global(function, types.Function(MemberOperatorTemplate))
        if function in (operator.getitem, operator.setitem):
            _check_constant_indices(f"static_{function.__name__}", owner, definition)
        for pattern in patterns:
            lowering_registry.lower(function, *pattern)(lower)
        return definition

    return declare


def _check_constant_indices(name: str, owner: type, definition: Definition) -> None:
    """An operator is typed without literals, so the definition sees them here, to refuse them."""

    class ConstantIndexTemplate(AbstractTemplate):
        key = name

        def generic(self, args: Any, kws: Any) -> None:
            held, index, *item = args
            parts = index if isinstance(index, tuple) else [index]
            if isinstance(held, owner) and all(type(part) is int for part in parts):
                literals = [types.literal(part) for part in parts]
                definition(held, types.Tuple(literals) if parts is index else literals[0], *item)

    typing_registry.register(ConstantIndexTemplate)
