"""Failures of a function as a whole: its syntax, its recursion, its variables and its result."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator

from numba import types

from numba_addrspace._numba import CoreForceLiteralArg, ForceLiteralArg, numba_ir
from numba_addrspace._numba.failure_sites import NotDefinedError, UnsupportedBytecodeError
from numba_addrspace.analysis.body import Body
from numba_addrspace.analysis.statements import Statement, expression
from numba_addrspace.compiler.diagnostics import remedies
from numba_addrspace.compiler.diagnostics.evidence import Evidence
from numba_addrspace.compiler.diagnostics.wording import contrasted, counted, listed, noun, one
from numba_addrspace.types import Location, Misuse


def recursion(failure: Evidence) -> Misuse | None:
    """A function whose types never settle."""
    if isinstance(failure.root, RecursionError):
        names = Counter(site.state.func_id.func for site in failure.sites)
        ((function, depth),) = names.most_common(1)
        if depth > 1:
            problem = f"`{function.__name__}` calls itself with new types each time, too often"
            fix = "pass the same types in each call, or write a loop"
            return Misuse(problem, fix, places=failure.callers)
        if failure.reason:  # or else it is one of Numba's own functions that never ends
            problem = "the calls or the expressions here nest too deeply for the compiler"
            return Misuse(problem, "flatten them, or raise the limit with sys.setrecursionlimit")
    if "runaway recursion" in failure.reason:
        return Misuse(
            f"the type of the result of `{failure.name}` depends only on itself",
            "add a case in which it returns without calling itself",
        )
    if "unsupported recursion" in failure.reason:
        return Misuse("these functions call each other", "merge them into one, or write a loop")
    return None


def parameters(failure: Evidence) -> Misuse | None:
    """Arguments that the function itself cannot take."""
    signature = f"{failure.name}({', '.join(inspect.signature(failure.function).parameters)})"
    if given := re.match(r"Signature mismatch: (\d+) argument", failure.reason):
        problem = f"`{signature}` was given {counted(int(given[1]), 'argument')}"
        return Misuse(problem, "give it one for each parameter")
    if isinstance(failure.root, ForceLiteralArg | CoreForceLiteralArg):
        names = failure.function.__code__.co_varnames
        wanted = listed(f"`{names[n]}`" for n in sorted(failure.root.requested_args))
        return Misuse(f"`{signature}` needs a constant for {wanted}", remedies.CONSTANT)
    return None


def syntax(failure: Evidence) -> Misuse | None:
    """Python that Numba does not translate, or translates to what only a CPU can run."""
    code, line = failure.function.__code__, failure.places[0].line if failure.places else None
    found = [
        (instruction, remedy)
        for instruction in failure.instructions()
        if (remedy := remedies.for_opcode(instruction.opname))
    ]
    is_untranslated = isinstance(failure.root, UnsupportedBytecodeError)
    is_generator = code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE)
    named = [pair for pair in found if f"({pair[0].opname})" in failure.reason]
    on_the_line = [pair for pair in found if pair[0].positions and pair[0].positions.lineno == line]
    is_lost = is_generator or failure.statement is None or is_untranslated
    for instruction, remedy in named or on_the_line or (found if is_lost else []):
        place = Location(code.co_filename, getattr(instruction.positions, "lineno", 0) or line or 0)
        return Misuse(*remedy, places=(place, *failure.callers))
    if is_untranslated:
        problem = f"a kernel cannot use this syntax: {failure.reason}"
        return Misuse(problem, "write it with plain assignments, `if`, `for` and `while`")
    return None


def raising(failure: Evidence) -> Misuse | None:
    """An exception whose arguments vary."""
    if "return_dynamic_user_exc" in failure.reason:
        fix = "give it a constant message, and print the value first if you need it"
        return Misuse("in a kernel, an exception cannot carry a variable", fix)
    return None


def unassigned(failure: Evidence) -> Misuse | None:
    """A variable that is read before it has a value."""
    if isinstance(failure.root, NotDefinedError):
        problem = f"`{failure.root.name}` is read before it has a value"
        return Misuse(problem, "assign to it first; a kernel cannot update a global")
    if unset := re.search(r"Type of variable '(\w+)[.\d]*' cannot be determined", failure.reason):
        readers = (
            s
            for name, each in failure.body.readers.items()
            for s in each
            if name.partition(".")[0] == unset[1]
        )
        fix = "give it one in each branch; a constant may have ruled out those that do"
        return Misuse(
            f"`{unset[1]}` has no value here", fix, places=_from(next(readers, None), failure)
        )
    return None


def two_types(failure: Evidence) -> Misuse | None:
    """A variable or a result that would have to be of two types."""
    if "Can't unify return type" in failure.reason:
        return _two_results(failure)
    if not (failure.site.clash and failure.statement):
        return None
    body, (name, first, second) = failure.body, failure.site.clash
    if expression(failure.statement, "cast"):
        if failure.is_kernel:
            problem = f"a kernel cannot return a value, and this returns {one(second)}"
            return Misuse(problem, "store it in an array argument, or mark a helper device=True")
        problem = f"`{failure.name}` returns {one(second)}, but its signature says {noun(first)}"
        return Misuse(problem, "return that type, or change the signature")
    origins = {body.type(s.target): s for s in _origins(body, name)}
    lines = [origins[t].loc.line if t in origins else None for t in (first, second)]
    words = zip(contrasted(first, second), lines, strict=True)
    clash = [each + (f" on line {n}" if n else "") for each, n in words]
    own = body.own_name(failure.statement.target)
    return Misuse(
        f"{f'`{own}`' if own else 'this value'} is {clash[0]}, and {clash[1]}",
        "a variable has one type, so use two variables or give both values the same type",
        places=_from(origins.get(second), failure),
    )


def _origins(body: Body, name: str) -> Iterator[Statement]:
    """Yield the assignments in the source that reach a variable, past the joins of branches."""
    pending, seen = [name], {name}
    while pending:
        for assignment in body.assignments[pending.pop()]:
            if not (join := expression(assignment, "phi")):
                yield assignment
                continue
            names = {v.name for v in join.incoming_values if isinstance(v, numba_ir.var_types)}
            pending += sorted(names - seen)
            seen |= names


def _two_results(failure: Evidence) -> Misuse:
    returns: dict[types.Type, Statement] = {}
    for statement in failure.body.statements:
        if isinstance(statement, numba_ir.return_types):
            returns.setdefault(types.unliteral(failure.body.type(statement.value)), statement)
    return Misuse(
        f"`{failure.name}` returns "
        + listed(f"{one(t)} on line {s.loc.line}" for t, s in returns.items()),
        "a result has one type, so return the same kind of value from each",
        places=_from(list(returns.values())[-1], failure),
    )


def _from(statement: Statement, failure: Evidence) -> tuple[Location, ...]:
    return (
        (Location(statement.loc.filename, statement.loc.line), *failure.callers)
        if statement
        else ()
    )
