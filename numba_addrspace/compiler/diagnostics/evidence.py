"""What is known of a failed compile: the user's statement, the types in it and the calls to it."""

import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from numba import types

from numba_addrspace._numba import PACKAGE_FOLDER, NumbaError, numba_ir
from numba_addrspace._numba.failure_sites import FailureSite, causes, failure_sites, frames_of
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.constants import UNKNOWN, evaluate
from numba_addrspace.analysis.statements import Variable, expression
from numba_addrspace.compiler.diagnostics.wording import complaint, full_text, one
from numba_addrspace.lowering.core.specialisations import is_numbas
from numba_addrspace.types import Location

_COMPILER = {"numba", "numba_cuda", "numba_addrspace", "llvmlite"}
_BELOW_THE_COMPILER = {"numpy", "cuda", *sys.stdlib_module_names}


def is_users(file: str) -> bool:
    """Tell whether a file is neither Numba's nor ours."""
    return not (is_numbas(file) or file.startswith(PACKAGE_FOLDER))


def _package(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


def is_an_extensions_own(error: Exception) -> bool:
    """Tell whether this is a bug in the user's `@overload` or the like, which needs its frames."""
    if isinstance(error, NumbaError | RecursionError):
        return False
    frames = (f for f in frames_of(error) if f.f_code.co_name != "__getattr__")  # of a lazy module
    packages = {_package(f.f_globals) for f in frames if not f.f_code.co_filename.startswith("<")}
    return bool(packages - _COMPILER - _BELOW_THE_COMPILER)


class Evidence:
    """A failure, as seen from the innermost function that the user wrote."""

    def __init__(self, error: Exception, *, is_kernel: bool) -> None:
        sites = failure_sites(error)
        self.sites = [site for site in sites if _is_users_site(site)] or sites[:1]
        self.site = site = self.sites[-1]
        self.is_kernel = is_kernel and site is sites[0]
        self.function = site.state.func_id.func
        self.name: str = self.function.__name__
        self.statement = site.statement
        self.text = full_text(error)
        *_, self.root = causes(error)
        # Of a failure in Numba's own Python, the words are about code that the user has not seen.
        self.reason = complaint(self.root) if site is sites[-1] else ""

    @functools.cached_property
    def body(self) -> Body:
        """The function's IR, which there is if `statement` is known."""
        return Body(self.site.state.func_ir, self.site.type_of)

    @property
    def callers(self) -> tuple[Location, ...]:
        """The calls that led to the function, from the innermost."""
        return tuple(place for site in self.sites[-2::-1] for place in _places(site))

    @property
    def places(self) -> tuple[Location, ...]:
        """The line that failed, and then `callers`."""
        return (*_places(self.site), *self.callers)

    def instructions(self) -> Iterator[dis.Instruction]:
        """Yield the function's bytecode, with that of the functions and comprehensions in it."""
        return _instructions(self.function.__code__)

    def node(self, *kinds: str) -> Any:
        """Return the expression that failed, if it is of one of these kinds."""
        return expression(self.statement, *kinds)

    def operands(self) -> list[Variable]:
        """Return the variables that the failed statement reads."""
        return self.body.operands(self.statement) if self.statement else []

    def value(self, variable: Variable) -> Any:
        """Return the Python object that a variable stands for, or `UNKNOWN`."""
        if isinstance(held := self.body.type(variable), types.Module):
            return held.pymod
        return evaluate(variable, self.body.definition)

    def spelled(self, variable: Variable) -> str:
        """Return a variable's source in backticks, or nothing if that would not be exact."""
        source = self.body.spell(variable)
        return (
            f"`{source}`"
            if all(map(str.isidentifier, source.split("."))) and self._is_named(variable)
            else ""
        )

    def _is_named(self, variable: Variable) -> bool:
        if self.body.own_name(variable):
            return True
        if attribute := expression(node := self.body.definition(variable), "getattr"):
            return self._is_named(attribute.value)
        return not isinstance(node, numba_ir.expr_types)

    def subject(self, variable: Variable) -> str:
        """Return a variable with its type, to go within a sentence."""
        name, kind = self.spelled(variable), one(self.body.type(variable))
        return f"{name} ({kind})" if name else kind

    def qualified_name(self, variable: Variable) -> str:
        """Return the module and the name of a function, however it was imported."""
        if attribute := expression(self.body.definition(variable), "getattr"):
            return self.attribute_name(attribute.value, attribute.attr)
        return "" if (value := self.value(variable)) is UNKNOWN else name_of(value)

    def attribute_name(self, owner: Variable, name: str) -> str:
        """As `qualified_name`. A method of an array goes by the name of NumPy's function."""
        if isinstance(self.body.type(owner), types.Array):
            return f"numpy.{name}"
        return "" if (value := self.value(owner)) is UNKNOWN else f"{name_of(value)}.{name}"


def name_of(value: Any) -> str:
    """Return the qualified name of a module, a function or a class, or else of a value's class."""
    if inspect.ismodule(value):
        return value.__name__
    named = value if callable(value) and hasattr(value, "__name__") else type(value)
    module = (
        getattr(named, "__module__", None) or type(getattr(named, "__self__", named)).__module__
    )
    return f"{module}.{named.__name__}"


def _is_users_site(site: FailureSite) -> bool:
    function = site.state.func_id.func
    return (
        is_users(function.__code__.co_filename) and _package(function.__globals__) not in _COMPILER
    )


def _instructions(code: Any) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        yield instruction
        if inspect.iscode(instruction.argval):
            yield from _instructions(instruction.argval)


def _places(site: FailureSite) -> list[Location]:
    code = site.state.func_id.code
    told = [getattr(error, "loc", None) for error in reversed(site.errors)]
    for loc in getattr(site.statement, "loc", None), *told, site.loc:
        if isinstance(loc, numba_ir.loc_types) and loc.line:
            place = Location(loc.filename, loc.line)
            found = [p for p in (place, *_inlined_calls(site, place)) if is_users(p.file)]
            if found:
                return found
    return [definition_of(code)] if _is_users_site(site) else []


def definition_of(code: Any) -> Location:
    """Return the line of a function's `def`, which comes after its decorators."""
    place = Location(code.co_filename, code.co_firstlineno)
    following = (place._replace(line=place.line + n) for n in range(20))
    is_decorated = place.source.lstrip().startswith("@")
    return next(
        (p for p in following if is_decorated and p.source.lstrip().startswith("def ")), place
    )


def _has_line(code: Any, place: Location) -> bool:
    lines = (
        instruction.positions.lineno for instruction in _instructions(code) if instruction.positions
    )
    return code.co_filename == place.file and place.line in lines


def _inlined_calls(site: FailureSite, place: Location) -> Iterator[Location]:
    """Yield the calls that inlining has removed. The statements that named their callees remain."""
    if site.state.func_ir is None or _has_line(site.state.func_id.code, place):
        return
    body = Body(site.state.func_ir, site.type_of)
    named = {
        Location(s.loc.filename, s.loc.line): function.__code__
        for assignments in body.assignments.values()
        for s in assignments
        if (function := getattr(evaluate(s.target, body.definition), "py_func", None))
    }
    while call := next((at for at, code in named.items() if _has_line(code, place)), None):
        del named[call]
        yield (place := call)
