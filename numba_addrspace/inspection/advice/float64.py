"""Arithmetic in float64, in a kernel whose arrays are narrower, and the values that began it.

The SASS says which lines really use the FP64 unit. From each operation on such a line, a search
goes back through the `float64` variables to the first ones.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import numba_ir
from numba_addrspace.analysis.constants import UNKNOWN
from numba_addrspace.analysis.program import Procedure, Program, Site
from numba_addrspace.analysis.statements import Variable, expression
from numba_addrspace.compiler.diagnostics.wording import counted, listed
from numba_addrspace.inspection.advice.findings import Finding, at_most, finding, on_lines
from numba_addrspace.inspection.advice.machine_code import MachineCode
from numba_addrspace.inspection.advice.quoting import name_of, quote, quote_value
from numba_addrspace.inspection.attribution import Attributed
from numba_addrspace.types import Location
from numba_addrspace.types.half_types import HALVES
from numba_addrspace.types.structure import memory_in
from numba_addrspace.types.weak import has_double

_ARITHMETIC = "DADD", "DMUL", "DFMA", "DSETP", "DMNMX"
_OPERATIONS = "binop", "inplace_binop", "unary", "arrayexpr", "call"
_NARROW_FLOATS = *HALVES, types.float32, types.complex64
_COST = 8  # in plain instructions. It is 2 on a data centre's GPU, and up to 64 on others
_OPTION = "compile with @nas.jit(float32=True)"


class Widening(NamedTuple):
    """Where a `float64` first appears."""

    place: Location | None
    noun: str
    text: str
    fix: str
    is_weak: bool = True  # so that `float32=True` mends it


def float64_arithmetic(code: MachineCode) -> Iterator[Finding]:
    """Yield one for each line on which some begins."""
    if not _has_narrow_arrays(code.program.entry):
        return
    beginnings: dict[Location, dict[Widening, None]] = defaultdict(dict)
    caused: dict[Location, dict[Attributed, None]] = defaultdict(dict)
    for line, instructions in _by_line(code).items():
        operations = filter(_computes_in_float64, code.attribution.sites_by_line[line])
        for origin in _BackwardWalk(code.program).behind(operations):
            beginnings[origin.place or line][origin] = None
            caused[origin.place or line].update(dict.fromkeys(instructions))

    for place, origins in beginnings.items():
        count = counted(len(caused[place]), "FP64 instruction")
        where = on_lines((each.place for each in caused[place] if each.place), place)
        message = (
            f"{_named(origins)} {'makes' if len(origins) == 1 else 'make'} the kernel compute in "
            f"float64, though its arrays are narrower: {count}{where}"
        )
        cost = _COST * code.executions(caused[place])
        yield finding("float64", place, cost, message, _fix(list(origins)))


def _named(origins: Iterable[Widening]) -> str:
    """Return `the literals 0.5 and 2.5 and the argument dt`."""
    by_noun: dict[str, list[str]] = defaultdict(list)
    for origin in origins:
        by_noun[origin.noun].append(origin.text)
    return listed(
        f"the {noun}{'s' * (len(texts) > 1)} {listed(at_most(texts))}"
        for noun, texts in by_noun.items()
    )


def _fix(origins: list[Widening]) -> str:
    weak, strong = (
        list(dict.fromkeys(o.fix for o in origins if o.is_weak is w)) for w in (True, False)
    )
    if weak:
        strong.append(f"{weak[0]}{' and so on' * (len(weak) > 1)}, or {_OPTION}")
    return "; ".join(strong)


def _has_narrow_arrays(kernel: Procedure) -> bool:
    """Integers count only if there are no floats, and `float32` can hold every one of them."""
    arrays = (m for each in kernel.specialisation.descriptor.argtypes for m in memory_in(each))
    numbers = {number for array in arrays for number in _numbers_in(array)}
    if not numbers or has_double(*numbers):
        return False
    is_small = all(getattr(number, "bitwidth", 64) <= 16 for number in numbers - {types.boolean})
    return is_small or not numbers.isdisjoint(_NARROW_FLOATS)


def _numbers_in(held: types.Type) -> Iterator[types.Type]:
    if isinstance(held, types.Array):
        yield from _numbers_in(held.dtype)
    elif isinstance(held, types.Record):
        yield from (number for _, field in held.members for number in _numbers_in(field))
    else:
        yield held


def _by_line(code: MachineCode) -> dict[Location, list[Attributed]]:
    """Return the FP64 arithmetic, less that of `sinf` and the like for a huge argument.

    Those convert an integer, multiply it by a multiple of pi, and at once narrow the product.
    """
    found = defaultdict(list)
    on_each: dict[Location, list[Attributed]] = defaultdict(list)
    for each in code.instructions:
        if each.place and (
            each.instruction.family in _ARITHMETIC or "F64" in each.instruction.opcode
        ):
            on_each[each.place].append(each)
    for line, instructions in on_each.items():
        opcodes = [each.instruction.opcode for each in instructions]
        is_periodic = any(map(_is_periodic, code.attribution.sites_by_line[line]))
        excused = opcodes.count("I2F.F64.S64") if is_periodic else 0
        for each in instructions:
            if each.instruction.opcode == "DMUL" and excused:
                excused -= 1
            elif each.instruction.family in _ARITHMETIC:
                found[line].append(each)
    return found


def _is_periodic(site: Site) -> bool:
    function, operands = site.function.operation(site.statement)
    is_narrow = not has_double(*map(site.function.type, operands))
    return is_narrow and getattr(function, "__name__", "").removesuffix("f") in (
        "sin",
        "cos",
        "tan",
    )


def _is_wide(function: Procedure, variable: Variable) -> bool:
    held = function.held(variable)
    return not isinstance(held, types.DTypeSpec) and has_double(held)


def _computes_in_float64(site: Site) -> bool:
    function, statement = site.function, site.statement
    if not (node := expression(statement, *_OPERATIONS)):
        return False
    if node.op == "call" and isinstance(function.type(node.func), types.NumberClass):
        return False
    signature = function.signature(statement)
    is_wide = _is_wide(function, statement.target) or (signature and has_double(*signature.args))
    return bool(is_wide) and function.value(statement.target) is UNKNOWN


class _BackwardWalk:
    """A walk back from some operations, which passes each assignment once."""

    def __init__(self, program: Program) -> None:
        self._program, self._pending = program, list[tuple[Site, Site]]()

    def behind(self, operations: Iterable[Site]) -> list[Widening]:
        """Return the beginnings, in the order of the source."""
        self._pending += ((site, site) for site in operations)
        found: dict[Site, list[Widening]] = {}
        while self._pending:
            site, reader = self._pending.pop()
            if site not in found:
                found[site] = list(self._visit(site, reader))
        return [each for site in sorted(found, key=lambda s: s.position) for each in found[site]]

    def _follow(self, function: Procedure, variables: Iterable[Variable], reader: Site) -> bool:
        """Go on to those of `variables` that are wide, and tell whether any is."""
        wide = [variable for variable in variables if _is_wide(function, variable)]
        for variable in wide:
            assignments = function.assignments.get(variable.name, [])
            self._pending += ((self._program.site_of(function, a), reader) for a in assignments)
        return bool(wide)

    def _visit(self, site: Site, reader: Site) -> Iterator[Widening]:
        function, statement = site.function, site.statement
        if isinstance(statement.value, numba_ir.arg_types):
            calls = self._program.callers[function]
            given = [self._follow(c.function, c.passed_for(function, statement), c) for c in calls]
            if not any(given):
                yield _of_parameter(site, reader, is_launched=function is self._program.entry)
        elif callees := [
            each for each in self._program.callees.get(site, []) if _is_called(site, each)
        ]:
            for callee in callees:
                self._follow(callee, callee.results, site)
        else:
            is_copy = isinstance(statement.value, numba_ir.var_types)
            if not self._follow(
                function, function.operands(statement), reader if is_copy else site
            ):
                yield from _of_statement(site, self._program)


def _is_called(site: Site, callee: Procedure) -> bool:
    """Tell whether it is a device function of the user's, and not the body of an operation."""
    call = expression(site.statement, "call")
    is_jitted = call and isinstance(
        site.function.type(call.func), types.Dispatcher | types.RecursiveCall
    )
    return bool(is_jitted) and not callee.is_numbas


def _of_parameter(site: Site, reader: Site, *, is_launched: bool) -> Widening:
    function, name = site.function, site.statement.value.name
    given = function.specialisation.descriptor.argtypes[site.statement.value.index]
    if isinstance(given, types.Omitted):
        return _narrowed(reader, name, "default value")
    if is_launched:
        fix = f"pass `{name}` in single precision, as np.float32 gives"
        if isinstance(given, types.Float):
            fix = f"pass `{name}` as an np.float32, or write `float32({name})`"
        return Widening(reader.location, "argument", f"`{name}`", fix, is_weak=False)
    fix = f"drop the signature of `{function.name}`, or say float32 in it"
    text = f"`{name}` of `{function.name}`"
    return Widening(site.location, "parameter", text, fix, is_weak=False)


def _of_statement(site: Site, program: Program) -> Iterator[Widening]:
    """Yield what is to blame for a wide result of operands that are not wide."""
    function, statement, node = site.function, site.statement, site.statement.value
    text, name = quote_value(function, statement), name_of(function, statement.target)
    call, is_copy = expression(node, "call"), isinstance(node, numba_ir.var_types)
    operands = call.args if call else function.operands(statement)
    integers = [each for each in operands if isinstance(function.type(each), types.Integer)]

    def strong(noun: str, subject: str, fix: str) -> Widening:
        return Widening(site.location, noun, f"`{subject}`", fix, is_weak=False)

    is_array = isinstance(function.type(statement.target), types.Array)
    if is_array and not expression(node, "binop", "arrayexpr"):
        yield strong("array", name or text, f"make `{name or text}` float32")
    elif is_copy:  # to a variable that holds a float on another path
        for each in function.assignments[node.name] if integers else []:
            source = program.site_of(function, each)
            yield _narrowed(source, quote_value(function, each), "integer", name)
    elif isinstance(node, numba_ir.const_types):
        yield _narrowed(site, text.strip("()"), "literal", name)
    elif not isinstance(node, numba_ir.expr_types) or node.op == "getattr":
        is_weak = not isinstance(function.value(statement.target), np.generic)
        yield _narrowed(site, text, "constant", name)._replace(is_weak=is_weak)
    elif call and isinstance(function.type(call.func), types.NumberClass):
        yield strong("conversion", text, f"write float32 in `{text}`, if that is precise enough")
    elif integers and any(function.type(each) in _NARROW_FLOATS for each in operands):
        yield from (_narrowed(site, quote(function, each), "integer") for each in integers)
    elif integers and len(integers) == len(operands):
        narrowed = listed(f"`float32({quote(function, each)})`" for each in integers)
        noun = "true division" if _divides(node) else "expression"
        yield Widening(site.location, noun, f"`{text}`", f"write {narrowed}")
    else:
        yield strong("expression", text, "use a float32 version of it, or write it out in float32")


def _divides(node: Any) -> bool:
    return bool(expression(node, "binop", "inplace_binop")) and "truediv" in node.fn.__name__


def _narrowed(site: Site, text: str, noun: str, holder: str | None = None) -> Widening:
    is_complex = isinstance(site.function.type(site.statement.target), types.Complex)
    cast = "np.complex64" if is_complex and noun != "integer" else "float32"
    where = f" in `{holder}`" if holder else ""
    return Widening(site.location, noun, f"`{text}`{where}", f"write `{cast}({text})`")
