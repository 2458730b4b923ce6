"""A kernel's instructions, each with its line of Python and, for a generic access, the reason."""

import dataclasses
import functools
import itertools
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from numba_addrspace._numba.library import entry_of, is_debug_build, uses_lto
from numba_addrspace.analysis.accesses import accesses_through
from numba_addrspace.analysis.generic import Explainer, Reason
from numba_addrspace.analysis.program import Program, Site
from numba_addrspace.inspection import ptx, sass
from numba_addrspace.inspection.instruction import Instruction, MemoryInstruction
from numba_addrspace.inspection.twin import Twin, by_constants, counterparts
from numba_addrspace.types import AddressSpace, Location, space_of

GENERIC = AddressSpace.GENERIC
Route = tuple[Site, ...]

_STACK = "a debug build keeps variables on the stack, and reaches them by generic addresses"
_OR_PEER = ", so these cannot be told from the line's accesses to a peer"
_TEMPORARY = "no array's type is at fault: a value goes by pointer, as to code that is not inlined"
_NO_LINE = "it is in linked code, or in a routine of Numba's own"


@dataclasses.dataclass(frozen=True)
class Access:
    """One instruction that loads, stores or updates memory."""

    file: str | None  # None, with the line, in linked code
    line: int | None
    op: str  # "load", "store" or "atomic"
    space: AddressSpace
    width: int  # in bytes
    instruction: str
    variable: str | None = None  # this and the rest explain a generic access
    why: str | None = None
    fix: str | None = None


class Attributed(NamedTuple):
    """Any instruction, and where it comes from. One of a debug build has a line but no site."""

    instruction: Instruction
    site: Site | None
    place: Location | None


class Language(NamedTuple):
    """SASS or PTX: how to get the code of a library's kernel and all that it calls, and read it."""

    name: str
    code_of: Callable[[Any], str]
    instructions: Callable[[str], Iterable[Instruction]]
    memory_instructions: Callable[[str], list[MemoryInstruction]]


def _sass_of(library: Any) -> str:
    return sass.reachable(sass.disassemble(bytes(library.get_cubin().code)), entry_of(library))


def ptx_of(library: Any) -> str:
    """Return the PTX of a library, after link-time optimisation if there is any."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Not adding")  # a linked file that is machine code or PTX
        text = library.get_lto_ptx() if uses_lto(library) else library.get_asm_str()
    return ptx.without_other_kernels(text.rstrip("\0"), entry_of(library))


SASS = Language("SASS", _sass_of, sass.instructions, sass.memory_instructions)
PTX = Language("PTX", ptx_of, ptx.instructions, ptx.memory_instructions)


class Attribution:
    """Reads the code of `library`. `source` is the same build, with its modules."""

    def __init__(self, library: Any, source: Any) -> None:
        self.library, self._source = library, source
        self.program = Program(source.modules, is_kernel=True)
        explainer = Explainer(self.program)
        self._reasons = functools.cache(lambda route: list(explainer.reasons(route)))
        self.code = functools.cache(lambda language: language.code_of(library))
        self._twin_code = functools.cache(lambda language: language.code_of(self._twin.library))

    def accesses(self, language: Language) -> tuple[Access, ...]:
        """Return the loads, stores and atomics, in order."""
        ours = language.memory_instructions(self.code(language))
        if is_debug_build(self.library):  # whose twin would be another build altogether
            return tuple(map(self._by_own_line, ours))
        twins = counterparts(ours, language.memory_instructions(self._twin_code(language)))
        return tuple(itertools.starmap(self._by_twin, zip(ours, twins, strict=True)))

    def instructions(self, language: Language) -> list[Attributed]:
        """Return all the instructions, in order."""
        ours = list(language.instructions(self.code(language)))
        if is_debug_build(self.library):
            return [Attributed(each, None, self._own_line(each)) for each in ours]
        twins = list(language.instructions(self._twin_code(language)))
        paired = counterparts(ours, twins, by_constants)
        sites = (next(iter(self._twin.sites(twin)), None) if twin else None for twin in paired)
        return [
            Attributed(each, site, site.location if site else None)
            for each, site in zip(ours, sites, strict=True)
        ]

    @functools.cached_property
    def _twin(self) -> Twin:
        return Twin(self._source, self.program)

    def _by_twin(self, instruction: MemoryInstruction, twin: MemoryInstruction | None) -> Access:
        if not (route := self._twin.route(twin) if twin else []):
            return _access(instruction, None, [], _NO_LINE)
        routes: Iterable[Route] = [(route[0],)] * (instruction.space is GENERIC)
        if routes and len(route) > 1:
            # ptxas starts a new entry only where the innermost line changes, so it may name the
            # wrong one of two inlined calls. The PTX tells which of them are generic at all.
            routes = self._generic_routes.get(route[0], routes)
        found = [reason for each in routes for reason in self._reasons(each)]
        if routes and not found and self._reaches_peer(route[0]):
            instruction = instruction._replace(space=AddressSpace.CLUSTER)
        return _access(instruction, route[0].location, found, None if found else _TEMPORARY)

    def _reaches_peer(self, site: Site) -> bool:
        """The hardware has only generic instructions for that, so the types have to tell."""
        return any(
            space_of(route[0].function.memory(use.variable)[use.part]) is AddressSpace.CLUSTER
            for route, (use, _) in accesses_through(self.program, [site])
        )

    @functools.cached_property
    def _generic_routes(self) -> dict[Site, dict[Route, None]]:
        routes: dict[Site, dict[Route, None]] = defaultdict(dict)
        for instruction in ptx.memory_instructions(self._twin_code(PTX)):
            if instruction.space is GENERIC and (route := self._twin.route(instruction)):
                routes[route[0]][tuple(self._calls(route))] = None
        return routes

    def _calls(self, route: Sequence[Site]) -> Iterator[Site]:
        """Yield the start of `route`, for as long as each site calls the one before."""
        yield route[0]
        for inner, outer in itertools.pairwise(route):
            if outer not in self.program.callers[inner.function]:
                return
            yield outer

    def _by_own_line(self, instruction: MemoryInstruction) -> Access:
        if not (place := self._own_line(instruction)):
            return _access(instruction, None, [], _NO_LINE)
        sites = self.sites_by_line[place] if instruction.space is GENERIC else []
        found = [reason for site in sites for reason in self._reasons((site,))]
        is_doubtful = any(map(self._reaches_peer, sites))
        return _access(instruction, place, found, _STACK + _OR_PEER * is_doubtful)

    def _own_line(self, instruction: Instruction | MemoryInstruction) -> Location | None:
        if not instruction.lines:
            return None
        file, line = instruction.lines[0]
        return Location(self._files.get(_as_nvvm_spells(file), file), line)

    @functools.cached_property
    def _files(self) -> dict[str, str]:
        files = {site.statement.loc.filename for site in self.program.sites()}
        return {_as_nvvm_spells(os.path.abspath(file)): file for file in files}

    @functools.cached_property
    def sites_by_line(self) -> dict[Location, list[Site]]:
        """The statements of each line, in every function that is compiled from it."""
        sites = defaultdict(list)
        for site in self.program.sites():
            sites[Location(site.statement.loc.filename, site.statement.loc.line)].append(site)
        return sites


def _access(
    instruction: MemoryInstruction, place: Location | None, found: list[Reason], other: str | None
) -> Access:
    """Return an access. If it is generic, it is for the reasons `found`, or for the `other`."""
    file, line = place or (None, None)
    _, _, op, space, width, _ = instruction
    if space is not GENERIC:
        return Access(file, line, op, space, width, instruction.opcode)

    def joined(separator: str, texts: Iterable[str | None]) -> str | None:
        return separator.join(dict.fromkeys(filter(None, texts))) or None

    # An atomic may be a loop that starts with a load.
    found = [reason for reason in found if reason.operation.name.lower() == op] or found
    variable = joined(", ", (reason.variable for reason in found))
    why = joined("; or ", [*map(str, found), other])
    fix = joined("; ", (reason.fix for reason in found))
    return Access(file, line, op, space, width, instruction.opcode, variable, why, fix)


def _as_nvvm_spells(path: str) -> str:
    """NVVM escapes what is not ASCII, and ptxas may then take a backslash for a separator."""
    escaped = re.sub(rb"[^ -~]", lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(path))
    return re.sub(r"[\\/]+", "/", escaped.decode())
