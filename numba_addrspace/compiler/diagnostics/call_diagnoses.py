"""Calls and operators that cannot take their arguments."""

import inspect
import operator
import re
from collections.abc import Sequence
from typing import Any

from numba import types

from numba_addrspace._numba import CoreTypingError, TypingError, numba_ir
from numba_addrspace._numba.dispatcher import can_compile
from numba_addrspace.analysis.statements import expression
from numba_addrspace.compiler.diagnostics import remedies
from numba_addrspace.compiler.diagnostics.evidence import Evidence
from numba_addrspace.compiler.diagnostics.wording import counted, listed, nearest, noun, one
from numba_addrspace.device.allocation import space_allocated_by
from numba_addrspace.types import Misuse
from numba_addrspace.types.half_types import widened
from numba_addrspace.types.numpy_types.array_expressions import is_array_like
from numba_addrspace.types.weak import as_single

_SYMBOLS = {
    getattr(operator, name): symbol
    for name, symbol in re.findall(
        r"(\w+) (\S+)",
        "add + sub - mul * truediv / floordiv // mod % pow ** matmul @ lshift << rshift >> and_ & "
        "or_ | xor ^ lt < le <= gt > ge >= eq == ne != neg - pos + invert ~ not_ not contains in "
        "is_ is",
    )
}
_ON_FLOATS = {
    "^": "write ** for a power, since ^ is the exclusive or of integers",
    "&": "write `and` between conditions, or put each in parentheses; for bits, use int(...)",
    "|": "write `or` between conditions, or put each in parentheses; for bits, use int(...)",
    "<<": "convert it with int(...), or multiply by a power of two",
    ">>": "convert it with int(...), or divide by a power of two",
    "~": "convert it with int(...), or write `not`",
}
_ALLOCATES = re.compile(r"NRT|_allocate\b|meminfo")
_NO_REASON = re.compile(
    r"No implementation of|Invalid use of|No definition for|Cannot resolve|Var\(|scipy|^\W*$"
)


def hint(given: Sequence[Any]) -> str | None:
    """Return the remedy for an operand whose type is nearly always a slip."""
    for each in given:
        if str(each) == "Dim3":
            return "choose an axis, as in cuda.threadIdx.x"
        if isinstance(each, types.NoneType | types.Optional):
            return "see that it is not None: a function that ends with no `return` gives None"
        if re.fullmatch(r"\w+\dx[1-4]", getattr(getattr(each, "typing_key", None), "__name__", "")):
            return "call it to make a vector; for many, use cuda.local.array or nas.load"
        if noun(each) in ("function", "method"):
            return "call the function, with parentheses"
    return None


def printing(failure: Evidence) -> Misuse | None:
    """`print` with keywords."""
    if "print()" in failure.reason and "keyword" in failure.reason:
        fix = "drop them, and give one print all that belongs on a line"
        return Misuse("in a kernel, print takes no keyword arguments", fix)
    return None


def string(failure: Evidence) -> Misuse | None:
    """An operator or a method of a string."""
    if node := failure.node("call"):
        operands = [node.func]
    elif failure.node("binop", "inplace_binop", "getattr", "getitem", "static_getitem", "getiter"):
        operands = failure.operands()[: 2 if failure.node("binop", "inplace_binop") else 1]
    else:
        return None
    if any(noun(failure.body.held(operand)) == "string" for operand in operands):
        problem = "a kernel can print a constant string, but cannot build or take apart a string"
        return Misuse(problem, remedies.PRINT_APART)
    return None


def operation(failure: Evidence) -> Misuse | None:
    """A unary or a binary operator."""
    if not failure.node("binop", "inplace_binop", "unary"):
        return None
    function, operands = failure.body.operation(failure.statement)
    operands = operands[::-1] if function is operator.contains else operands
    symbol, given = (
        _SYMBOLS.get(function, function.__name__),
        list(map(failure.body.type, operands)),
    )
    problem = f"`{symbol}` cannot take {listed(map(failure.subject, operands))}"
    if _has(given, types.Array):
        if _ALLOCATES.search(failure.text):
            problem += f": the result {remedies.NO_HEAP}"
        fix = f"index the array to get one element, or {remedies.LOOP}"
    elif _has(given, types.BaseTuple):
        fix = "take one item of the tuple, as in a.shape[0]"
    elif _has(given, types.Complex):
        fix = "use its .real, its .imag or its abs()"
    elif _has(list(map(as_single, map(widened, given))), types.Float) and symbol in _ON_FLOATS:
        fix = _ON_FLOATS[symbol]
    else:
        fix = "convert the operands to numbers of one type"
    return Misuse(problem, hint(given) or fix)


def call(failure: Evidence) -> Misuse | None:
    """A call of a function or a method."""
    if not (node := failure.node("call")) or (callee := failure.body.type(node.func)) is None:
        return None
    if isinstance(callee, types.RecursiveCall):
        problem = f"cannot find the type of this recursive call of {_callee(failure, node)}"
        return Misuse(problem, "merge functions that call each other into one, or write a loop")
    if not isinstance(callee, types.Callable):
        fix = "drop the parentheses, or check that no variable hides the function's name"
        if isinstance(callee, types.Array):
            fix = "index it with brackets, as in a[i]"
        return Misuse(f"{failure.subject(node.func)} cannot be called", fix)

    if failure.body.function(node) is bool and any(
        is_array_like(failure.body.type(x)) for x in node.args
    ):
        fix = "index the array to get one element, or use .any() or .all()"
        return Misuse(f"{failure.subject(node.args[0])} cannot be a condition", fix)

    name, qualified = _callee(failure, node), failure.qualified_name(node.func)
    if remedy := remedies.for_function(qualified):
        return Misuse(f"{name} {remedy.problem}", remedy.fix)
    if found := _binding(failure, node, name):
        return found
    if _ALLOCATES.search(failure.text):
        return Misuse(f"{name} {remedies.NO_HEAP}", remedies.ALLOCATE)
    if re.search("RequireLiteralValue|Cannot request literal", failure.text):
        return Misuse(f"{name} needs a constant here", remedies.CONSTANT)

    arguments = [*node.args, *(variable for _, variable in node.kws)]
    given = list(map(failure.body.type, arguments))
    problem = f"{name} cannot take {listed(map(failure.subject, arguments))}"
    if not arguments:
        problem = f"{name} cannot be called like this"
    if isinstance(failure.root, NotImplementedError | KeyError):  # typed, but with no lowering
        problem = f"{name} is not available in a kernel for {listed(map(one, given))}"
    elif isinstance(failure.root, TypingError | CoreTypingError) and not _NO_REASON.search(
        failure.reason
    ):
        problem += f": {failure.reason}"
    return Misuse(problem, _for_arguments(failure, node, qualified, given))


def _callee(failure: Evidence, node: Any) -> str:
    method = expression(failure.body.definition(node.func), "getattr")
    return failure.spelled(node.func) or (f"`.{method.attr}`" if method else "this function")


def _binding(failure: Evidence, node: Any, name: str) -> Misuse | None:
    """Return what is wrong with the number or the names of the arguments."""
    value = failure.value(node.func)
    function = getattr(value, "py_func", value)
    is_stub = inspect.isclass(function) or failure.qualified_name(node.func).startswith("numba.")
    if node.vararg or not inspect.isfunction(function) or (is_stub and function is not value):
        return None
    signature, keywords = inspect.signature(function), dict(node.kws)
    try:
        signature.bind(*node.args, **keywords)
    except TypeError as error:
        problem = str(error).replace("'", "`")
        if unknown := next((key for key in keywords if key not in signature.parameters), None):
            meant = nearest(unknown, signature.parameters)
            problem = f"it has no parameter `{unknown}`" + (f", only `{meant}`" if meant else "")
        usage = f"{name.strip('`')}({', '.join(signature.parameters)})"
        return Misuse(f"{name} cannot take these arguments: {problem}", f"call it as {usage}")
    return None


def _for_arguments(failure: Evidence, node: Any, qualified: str, given: list[Any]) -> str:
    callee, module = failure.body.type(node.func), qualified.rpartition(".")[0]
    if isinstance(callee, types.Dispatcher) and not can_compile(callee.dispatcher):
        taken = (", ".join(map(noun, s.args)) for s in callee.dispatcher.nopython_signatures)
        return f"pass ({') or ('.join(taken)}), or drop its signature so that it takes any types"
    if space_allocated_by(failure.body.function(node), typed_only=False) is not None:
        return "give it a constant shape and a dtype, such as np.float32 or numba.int32"
    if module.endswith("atomic") and len(given) > 2 and isinstance(given[0], types.Array):
        index = counted(given[0].ndim, "index", "indices in a tuple")
        return f"give it {index}, and {one(given[0].dtype)}"
    if module.endswith("atomic"):
        return "give it the array, the index and the value apart, as in cuda.atomic.add(a, i, 1)"
    if found := hint(given):
        return found
    if _has(given, types.Array) and re.fullmatch(r"numba\..*\.(ld|st)[a-z]{2}", qualified):
        return "use nas.load or nas.store with `cache=`, which take any dtype"
    if qualified in ("numpy.reshape", "numpy.ravel"):
        return "reshape only a contiguous array, or compute the index by hand"
    if module == "math" and _has(given, types.Complex):
        return "use the function of cmath for a complex number"
    if qualified == "builtins.len":
        return "give it an array or a tuple, not a number or an element"
    if qualified == "builtins.range":
        return "give it integers: convert a float with int(...), and use len(a) for an array"
    if _has(given, types.Array) and (
        module in ("math", "cmath", "builtins") or isinstance(callee, types.NumberClass)
    ):
        return f"index the array to get one element, or {remedies.LOOP}"
    if module == "numpy":
        return f"check the arguments; if NumPy takes them, {remedies.LOOP} in its place"
    return "check the number and the types of the arguments"


def condition(failure: Evidence) -> Misuse | None:
    """The test of an `if` or a `while`, or what `print` is given."""
    if isinstance(failure.statement, numba_ir.branch_types):
        problem = f"{failure.subject(failure.statement.cond)} cannot be a condition"
        return Misuse(problem, "compare it with something, to get a bool")
    return None


def _has(given: Sequence[Any], kind: type) -> bool:
    return any(isinstance(each, kind) for each in given)
