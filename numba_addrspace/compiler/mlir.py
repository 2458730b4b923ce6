"""Compiling Python that was written for numba-cuda-mlir.

Nothing of the user's is copied or changed. As a typed function compiles, each of that package's
objects in its IR gives way to numba-cuda's equivalent, or is refused.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from numba import cuda

from numba_addrspace._numba import mlir_objects, numba_ir, seams
from numba_addrspace._numba.dispatcher import can_compile
from numba_addrspace._numba.mlir_objects import MlirOnlyError, is_mlirs
from numba_addrspace._numba.pipeline import define, replace_value
from numba_addrspace._numba.templates import type_of
from numba_addrspace.analysis.constants import evaluate, sole_definition
from numba_addrspace.analysis.statements import expression
from numba_addrspace.compiler.mode import OPTION, TYPED
from numba_addrspace.lowering.core import unit
from numba_addrspace.types.errors import Location, Misuse

_ALIGNMENT = 8  # of that compiler's shared and local arrays, by default

_device_functions: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def translated(value: Any, name: str | None = None) -> Any:
    """Return numba-cuda's equivalent of a value that a kernel knows by `name`.

    That is the value itself, unless it is numba-cuda-mlir's or is a tuple that holds such a value.
    """
    if not mlir_objects.is_imported():
        return value
    if isinstance(value, tuple):
        items = [translated(item) for item in value]
        is_same = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_same else getattr(type(value), "_make", tuple)(items)
    if mlir_objects.is_dispatcher(value):
        return _device_function(value)
    if not is_mlirs(value):
        return _helper(value) if inspect.isfunction(value) else value
    if hasattr(type(value), "__cuda_array_interface__"):  # Numba would ask it for its type
        return SimpleNamespace(__cuda_array_interface__=value.__cuda_array_interface__, owner=value)
    if (found := mlir_objects.namesake(value)) is not None:
        return found
    if mlir_objects.is_type(value):
        return mlir_objects.numba_type(value)
    name = name or getattr(value, "__name__", None) or repr(value)
    if inspect.isfunction(value) or inspect.isclass(value):
        raise MlirOnlyError(f"`{name}`")
    kind = type(value).__name__.lstrip("_")
    raise MlirOnlyError(f"`{name}`, which is its {kind}", "define it with numba.cuda")


def signature(given: Any) -> Any:
    """Return a signature, or a list of them, in Numba's types."""
    if isinstance(given, list):
        return [signature(each) for each in given]
    if mlir_objects.is_signature(given):
        return mlir_objects.numba_type(given.return_type)(*signature(tuple(given.args)))
    return tuple(map(mlir_objects.numba_type, given)) if isinstance(given, tuple) else given


def explicit_signatures(function: Any) -> list[Any] | None:
    """Return those to which numba-cuda-mlir would hold a dispatcher or an annotated function."""
    if mlir_objects.is_dispatcher(function):
        return None if can_compile(function) else signature(function.nopython_signatures)
    if not (mlir_objects.is_imported() and inspect.isfunction(function)):
        return None
    hints = tuple(each.annotation for each in inspect.signature(function).parameters.values())
    return [signature(hints)] if hints and all(map(mlir_objects.is_type, hints)) else None


def _helper(function: Any) -> Any:
    """A plain function may have been made callable for either compiler, or for both."""
    is_jitable = mlir_objects.is_jitable(function)
    if not (is_jitable or mlir_objects.is_overloaded(function)) or type_of(function):
        return function
    if is_jitable:
        return _device_function(function)
    what = f"`{function.__name__}`, which has its @overload"
    raise MlirOnlyError(what, "give it one from numba.cuda.extending")


def _device_function(given: Any) -> Any:
    """There is one for each of theirs, so that recursion ends and its shared arrays are shared."""
    if given in _device_functions:
        return _device_functions[given]
    function, options, signatures = given, {}, None
    if mlir_objects.is_dispatcher(given):
        function, options = given.py_func, mlir_objects.options_of(given)
        signatures = explicit_signatures(given)
    ours = cuda.jit(function, **options | {"device": True, "cache": False, OPTION: TYPED})
    _device_functions[given] = ours
    if signatures:
        try:
            for each in signatures:
                ours.compile_device(each.args, each.return_type)
        except BaseException:
            del _device_functions[given]
            raise
        ours.disable_compile()
    return ours


@seams.rewrite_untyped
def _translate_ir(stock: Callable[..., bool], rewrites: Any, state: Any) -> bool:
    """By now inner functions are inlined and dead branches are gone, but no callee is inlined."""
    if mlir_objects.is_imported() and unit.current().typed:
        _translate(state.func_ir)
    return stock(rewrites, state)


def _translate(func_ir: Any) -> None:
    """Plan every edit before making any, since each reads the values that others replace."""
    edits: list[Callable[[], None]] = []
    for block in func_ir.blocks.values():
        for statement in block.find_insts(numba_ir.assign_types):
            try:
                edits += _edits_for(_Editor(func_ir, block, statement))
            except MlirOnlyError as error:
                place = Location(statement.loc.filename, statement.loc.line)
                unit.refuse(Misuse(error.problem, error.fix).at(place))
    for edit in edits:
        edit()


class _Editor(NamedTuple):
    """One assignment, in its place."""

    func_ir: Any
    block: Any
    statement: Any

    def value_of(self, variable: Any) -> Any:
        return evaluate(variable, partial(sole_definition, self.func_ir))

    def assign(self, name: str, value: Any) -> None:
        """Make it assign a constant. Numba types a stub only as an attribute of `cuda`."""
        loc, path = self.statement.loc, mlir_objects.path_of_stub(value)
        node = numba_ir.Global("cuda", cuda, loc) if path else numba_ir.Global(name, value, loc)
        for attribute in path:
            node = numba_ir.Expr.getattr(self._temporary(node), attribute, loc)
        replace_value(self.func_ir, self.statement, node)

    def align(self) -> None:
        """Give an allocation the alignment that it would have had."""
        call = self.statement.value
        call.kws = [("alignment" if key == "alignas" else key, value) for key, value in call.kws]
        if len(call.args) + len(call.kws) == 2 and not call.vararg:
            call.kws.append(("alignment", self._temporary(numba_ir.Const(_ALIGNMENT, call.loc))))

    def _temporary(self, node: Any) -> Any:
        variable, body = self.block.scope.redefine("$translated", node.loc), self.block.body
        index = next(i for i, each in enumerate(body) if each is self.statement)
        body.insert(index, numba_ir.Assign(node, variable, node.loc))
        define(self.func_ir, variable, node)
        return variable


def _edits_for(editor: _Editor) -> Iterator[Callable[[], None]]:
    node = editor.statement.value
    if isinstance(node, numba_ir.global_types + numba_ir.freevar_types):
        if (ours := translated(node.value, node.name)) is not node.value:
            yield partial(editor.assign, node.name, ours)
    elif expression(node, "getattr") and inspect.ismodule(module := editor.value_of(node.value)):
        member = mlir_objects.member_of(module, node.attr)
        ours = translated(member, f"{module.__name__}.{node.attr}")
        # `cuda.laneid` has only a placeholder, and so stays an attribute.
        if ours is not member or (inspect.ismodule(member) and is_mlirs(module)):
            yield partial(editor.assign, node.attr, ours)
    elif expression(node, "call") and _is_allocator(editor.value_of(node.func)):
        yield editor.align


def _is_allocator(function: Any) -> bool:
    allocators = cuda.shared.array, cuda.local.array
    return is_mlirs(function) and mlir_objects.namesake(function) in allocators
