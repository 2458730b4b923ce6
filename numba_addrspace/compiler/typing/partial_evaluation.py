"""Does at compile time what depends only on constant arguments, and on what types know.

A constant argument first becomes what a closure's variable is. Then, in SSA form, the branches that
constants decide are cut, so that an arm which is not taken need not type.

What types know, such as `a.shape`, is found by type inference itself. If that fails, all that
follows from the types so far is folded, and it runs again. So a function that types as it stands
costs no more to compile, and keeps the types that stock gives it.
"""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

from numba import types

from numba_addrspace._numba import NumbaError, control_flow, numba_ir, seams
from numba_addrspace._numba.pipeline import redefine_all, replace_value
from numba_addrspace.analysis.body import Body, static_shape
from numba_addrspace.analysis.constants import UNKNOWN, evaluate, is_for_python_alone
from numba_addrspace.analysis.statements import Statement, Variable, expression
from numba_addrspace.compiler.constants.constexpr import constant_parameters, constexpr
from numba_addrspace.compiler.typing.field_stores import store_through_views
from numba_addrspace.compiler.typing.folding import Folder, constant_node
from numba_addrspace.device.sync.members import CONSTANT_ATTRIBUTES
from numba_addrspace.lowering.core import unit
from numba_addrspace.types import Location, Misuse
from numba_addrspace.types.alignment import itemsize
from numba_addrspace.types.dtype_spellings import comparable, element_type

TypeOf = Callable[[str], types.Type | None]
_MIXED_TUPLES = types.Tuple, types.NamedTuple
_INFERER, _HAS_CONSTANTS = "_addrspace_inferer", "_addrspace_has_constants"


@seams.rewrite_untyped
def _bind_constants(stock: Callable[..., bool], rewrites: Any, state: Any) -> bool:
    func_ir = state.func_ir
    annotated = constant_parameters(func_ir.func_id.func) if unit.current().typed else {}
    for statement in func_ir.blocks[min(func_ir.blocks)].find_insts(numba_ir.assign_types):
        if not isinstance(parameter := statement.value, numba_ir.arg_types):
            continue
        given = state.args[parameter.index]
        if not (isinstance(given, constexpr) or parameter.index in annotated):
            continue
        if (value := _value_in(given)) is UNKNOWN:
            _refuse_variable(func_ir, parameter.name, given)
        replace_value(func_ir, statement, constant_node(parameter.name, value, statement.loc))
        vars(func_ir.func_id)[_HAS_CONSTANTS] = True
    return stock(rewrites, state)


def _refuse_variable(func_ir: Any, name: str, given: types.Type) -> None:
    function = func_ir.func_id
    problem = (
        f"`{name}` of {function.func_name} is a constexpr, and is given a variable of type {given}"
    )
    fix = "pass a literal, a global, another constexpr or a static shape, or drop the annotation"
    unit.refuse(Misuse(problem, fix).at(Location(function.filename, function.firstlineno)))


def _value_in(held: types.Type | None) -> Any:
    """Return the one value that a type has, or `UNKNOWN`."""
    if isinstance(held, types.Omitted):
        return held.value
    if isinstance(held, types.IntegerLiteral | types.BooleanLiteral | types.StringLiteral):
        return held.literal_value
    if isinstance(held, types.DTypeSpec):
        return held.dtype
    if isinstance(held, types.Dispatcher):
        return held.dispatcher
    return None if isinstance(held, types.NoneType) else UNKNOWN


class _Knowledge(Body):
    """The values in a function as it is now. They can be asked for after it has been edited."""

    def __init__(self, func_ir: Any, type_of: TypeOf) -> None:
        super().__init__(func_ir, type_of)
        self._definitions = {
            name: Body.definition(self, first.target)
            for name, (first, *_) in self.assignments.items()
        }

    def definition(self, variable: Variable) -> Any:
        return self._definitions.get(variable.name)

    def value(self, variable: Variable) -> Any:
        return evaluate(variable, self.definition, self._foresee, self.type, self._values)

    def _foresee(self, node: Any) -> Any:
        if isinstance(node, numba_ir.arg_types):
            return _value_in(self._type_of(f"arg.{node.name}"))
        if attribute := expression(node, "getattr"):
            held = self.type(attribute.value)
            if value_of := CONSTANT_ATTRIBUTES.get((type(held), attribute.attr)):
                return value_of(held)
            if isinstance(held, types.Array) and attribute.attr in ("dtype", "itemsize"):
                return held.dtype if attribute.attr == "dtype" else _itemsize(held.dtype)
            if isinstance(held, types.Array) and attribute.attr == "nbytes":
                shape: Any = static_shape(self, attribute.value) or (None,)
                return UNKNOWN if None in shape else math.prod(shape) * itemsize(held.dtype)
        if item := expression(node, "getitem", "static_getitem"):
            whole = self.definition(item.value)
            whole = self.definition(whole.value) if expression(whole, "exhaust_iter") else whole
            if expression(whole, "getattr") and whole.attr == "shape":
                return self._extents(whole.value, item)
        if (call := expression(node, "call")) and call.args and self.function(call) is len:
            held = self.type(call.args[0])
            return len(held) if isinstance(held, types.BaseTuple) else super()._foresee(node)
        return super()._foresee(node)

    def _extents(self, array: Variable, item: Any) -> Any:
        """`a.shape[1]` may be known though `a.shape` is not."""
        index = self.value(item.index) if item.op == "getitem" else item.index
        try:
            found = (static_shape(self, array) or self.value(array).shape)[index]
        except (AttributeError, IndexError, TypeError):
            return UNKNOWN
        return UNKNOWN if None in (found if isinstance(found, tuple) else [found]) else found

    def with_types(self, type_of: TypeOf) -> None:
        """Forget all values, and go by these types. A variable that has been cut keeps its own."""
        earlier = self._type_of
        self._type_of, self._values = lambda name: type_of(name) or earlier(name), {}


def _itemsize(element: types.Type) -> Any:
    return getattr(comparable(element), "itemsize", UNKNOWN)


@seams.begin_inference
def _note_inferer(
    stock: Callable[..., None], inferer: Any, context: Any, func_ir: Any, *args: Any
) -> None:
    stock(inferer, context, func_ir, *args)
    vars(func_ir).get(_INFERER, []).append(inferer)


@seams.inference_pass
def _fold_types(stock: Callable[..., bool], inference: Any, state: Any) -> bool:
    func_ir, function = state.func_ir, unit.current()
    if vars(func_ir.func_id).get(_HAS_CONSTANTS):
        while _evaluate(_Knowledge(func_ir, lambda name: None)):
            pass
    if function.float32:
        _fold_floats(_Knowledge(func_ir, lambda name: None))
    if not function.typed:
        return stock(inference, state)

    relied_on: list[tuple[_Knowledge, list[Variable]]] = []
    while True:
        inferers = vars(func_ir)[_INFERER] = list[Any]()
        try:
            changed = stock(inference, state)
            break
        except NumbaError:
            if state.func_ir is not func_ir:
                raise
            found = {name: each.type for i in inferers[:1] for name, each in i.typevars.items()}
            known = _Knowledge(func_ir, found.get)
            if not store_through_views(known):
                if not (folded := _evaluate(known) or _unify_items(known)):
                    raise
                relied_on.append((known, folded))
            function.refusal = None
        finally:
            del vars(func_ir)[_INFERER]
    for known, folded in relied_on:
        _confirm(known, folded, state.typemap.get)
    return changed


def _fold_floats(known: _Knowledge) -> None:
    """Python's constants are worked out in full before they round: `h * h / m` may be 1e-38."""
    folder = Folder(known.func_ir, known.value)
    for statement in known.statements:
        if expression(statement, "unary", "binop", "inplace_binop", "call"):
            operands = [known.value(each) for each in known.operands(statement)]
            is_of_floats = any(type(each) is float for each in operands)
            function, value = operands[0], known.value(statement.target)
            is_rounded = function is math.floor or function is math.ceil  # a float in a kernel
            if type(value) is float or (is_of_floats and type(value) in (int, bool)):
                folder.fold_statement(statement, float(value) if is_rounded else value)


def _confirm(known: _Knowledge, folded: list[Variable], type_of: TypeOf) -> None:
    """In a loop, a variable's type may lose a fact after we have used it."""
    known.with_types(type_of)
    for variable in folded:
        if known.value(variable) is UNKNOWN:
            problem = f"`{known.spell(variable)}` must be a constant, and a loop changes it"
            fix = "give each shape a variable of its own"
            unit.refuse(Misuse(problem, fix).at(Location(variable.loc.filename, variable.loc.line)))


def _evaluate(known: _Knowledge) -> list[Variable]:
    """Fold all that has to be, and return the variables whose values that took."""
    func_ir = known.func_ir
    folder = Folder(func_ir, known.value)
    for block in func_ir.blocks.values():
        for each in list(folder.arguments_in(block)):
            folder.fold_argument(block, *each)
        for statement in block.find_insts(numba_ir.assign_types):
            if _is_for_the_compiler(known, statement):
                folder.fold_statement(statement, known.value(statement.target))
        branch = block.terminator
        test = known.value(branch.cond) if isinstance(branch, numba_ir.branch_types) else UNKNOWN
        if isinstance(test, bool):
            folder.folded.append(branch.cond)
            block.body[-1] = numba_ir.Jump(branch.truebr if test else branch.falsebr, branch.loc)
    if folder.folded:
        _drop_unreachable(func_ir)
        _drop_unread(known)
        redefine_all(func_ir)
    return folder.folded


def _unify_items(known: _Knowledge) -> list[Variable]:
    """A loop needs items of one type, which weights such as `(1, -2.5, 1)` can be given."""
    folder = Folder(known.func_ir, known.value)
    for block in known.func_ir.blocks.values():
        for statement in list(block.find_insts(numba_ir.assign_types)):
            for variable in _walked_by(known, statement):
                if _is_mixed(items := known.value(variable)):
                    folder.fold_operand(block, statement, variable, tuple(map(float, items)))
    return folder.folded


def _walked_by(known: _Knowledge, statement: Statement) -> list[Variable]:
    """Return what a statement loops over, or indexes with a value that has to wait for the run."""
    if node := expression(statement, "getiter"):
        return [node.value]
    if (node := expression(statement, "getitem")) and known.type(node.index):
        return [node.value] if known.value(node.index) is UNKNOWN else []
    if (node := expression(statement, "static_getitem")) and isinstance(node.index, property):
        return [node.value]  # Numba takes the stub of `threadIdx.x` for a constant
    call = expression(statement, "call")
    is_loop = call and any(known.function(call) is each for each in (enumerate, zip))
    return list(call.args) if is_loop else []


def _is_mixed(items: Any) -> bool:
    """Tell whether a tuple has integers and floats, and a float can hold each."""
    has_both = type(items) is tuple and set(map(type, items)) == {int, float}
    return has_both and all(abs(x) <= 2**53 for x in items if type(x) is int)


def _is_for_the_compiler(known: _Knowledge, statement: Statement) -> bool:
    """Tell whether a statement works out a constant by means that a GPU lacks."""
    node = statement.value
    if not isinstance(node, numba_ir.expr_types) or node.op in ("build_tuple", "exhaust_iter"):
        return False
    value = known.value(statement.target)
    if value is UNKNOWN or (inspect.isbuiltin(value) and node.op == "getattr"):  # a method
        return False
    operands = [known.value(operand) for operand in node.list_vars()]
    if node.op == "call":
        return is_for_python_alone(operands[0]) or any(map(_is_symbolic, operands[1:]))
    if node.op == "getattr" and isinstance(operands[0], tuple) and type(value) is int:
        return True  # a named tuple's field is then a literal, as a constant of its own would be
    is_repeated = node.op == "binop" and node.fn is operator.mul and isinstance(value, tuple)
    is_picked = node.op == "getitem" and isinstance(known.type(node.value), _MIXED_TUPLES)
    return is_repeated or is_picked or any(map(_is_symbolic, operands))


def _is_symbolic(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_symbolic, value))
    is_function = callable(value) and not isinstance(value, type)
    return is_function or isinstance(value, str) or element_type(value) is not None


def _drop_unreachable(func_ir: Any) -> None:
    graph = control_flow(func_ir.blocks)
    for label in graph.dead_nodes():
        del func_ir.blocks[label]
    for label, block in func_ir.blocks.items():
        sources = {source for source, _ in graph.predecessors(label)}
        for statement in block.body:
            if phi := expression(statement, "phi"):
                pairs = zip(phi.incoming_blocks, phi.incoming_values, strict=True)
                kept = {source: value for source, value in pairs if source in sources}
                phi.incoming_blocks[:], phi.incoming_values[:] = kept, kept.values()
                if len(kept) == 1 and isinstance(phi.incoming_values[0], numba_ir.var_types):
                    statement.value = phi.incoming_values[0]


def _drop_unread(known: _Knowledge) -> None:
    """A symbol, or what led up to a constant, need not type, once nothing reads it."""
    now = Body(known.func_ir, lambda name: None)
    readers = {name: len(statements) for name, statements in now.readers.items()}
    unread = [name for name in now.assignments if name not in readers]
    dropped = set()
    for name in unread:
        first, *others = now.assignments[name]
        value = known.value(first.target)
        if others or value is UNKNOWN or not (name.startswith("$") or _is_symbolic(value)):
            continue
        dropped.add(id(first))
        for operand in now.operands(first):
            readers[operand.name] -= 1
            unread += [] if readers[operand.name] else [operand.name]
    for block in known.func_ir.blocks.values():
        block.body[:] = [statement for statement in block.body if id(statement) not in dropped]
