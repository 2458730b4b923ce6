"""A kernel's accesses, each with its line of Python and, if it is generic, the reason."""

import dataclasses
import functools
import itertools
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from numba_addrspace.analysis.accesses import accesses_through
from numba_addrspace.analysis.generic import reasons
from numba_addrspace.analysis.program import Program, Site
from numba_addrspace.inspection import ptx, sass
from numba_addrspace.inspection.instruction import MemoryInstruction
from numba_addrspace.inspection.twin import Twin, counterparts
from numba_addrspace.lowering.linking import is_debug_build
from numba_addrspace.types import AddressSpace, Location, space_of

GENERIC = AddressSpace.GENERIC
Reader = Callable[[Any], list[MemoryInstruction]]

_STACK = "a debug build keeps variables on the stack, and reaches them by generic addresses"
_TEMPORARY = (
    "no array's type is at fault: a value goes by pointer to or from code that is not inlined"
)
_EXTERNAL = "it is in linked code, or in a routine of Numba's that was not inlined"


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


class Listing:
    """Lists the accesses of `library`. `source` is the same build, with its modules."""

    def __init__(self, library: Any, source: Any) -> None:
        self._library, self.program = library, Program(source.modules, is_kernel=True)
        # A debug build has lines of its own, and a twin without the rest of it would be no twin.
        self._twin = None if is_debug_build(library) else Twin(source, self.program)
        self._nearest_maker = functools.cache(self._find_nearest_maker)
        self._explain = functools.cache(self._explanation)

    def accesses(self, read: Reader) -> tuple[Access, ...]:
        """Return the accesses that `read` finds in the library's SASS or PTX."""
        ours = read(self._library)
        if self._twin is None:
            return tuple(map(self._by_own_line, ours))
        twins = counterparts(ours, read(self._twin.library))
        routes = (self._twin.route(twin) if twin else [] for twin in twins)
        return tuple(itertools.starmap(self._by_route, zip(ours, routes, strict=True)))

    def _by_route(self, instruction: MemoryInstruction, route: list[Site]) -> Access:
        if route and (site := self._nearest_maker(route[0], instruction.op, instruction.space)):
            route = [site, *route[1:]]
        access = _access(instruction, route[0].location if route else None)
        if access.space is not GENERIC:
            return access
        if not route:
            return dataclasses.replace(access, why=_EXTERNAL)
        # ptxas starts a new entry only where the innermost line changes, so it may name the wrong
        # one of two inlined calls. The PTX tells which of them are generic at all.
        routes = self._generic_routes.get(route[0]) if len(route) > 1 else None
        explanation = self._explain(tuple(routes or [(route[0],)]), access.op)
        return dataclasses.replace(access, **explanation or {"why": _TEMPORARY})

    def _find_nearest_maker(self, site: Site, op: str, space: AddressSpace) -> Site | None:
        """Return the nearest statement that could make such an access, unless `site`'s line can.

        An instruction that was merged from two lines has neither, and seems to be its neighbour's.
        The stack is exempt, since any line can spill.
        """
        if space in (AddressSpace.LOCAL, GENERIC):
            return None
        makers = [
            other
            for other in self.program.sites()
            if other.function is site.function and self._can_make(other, op, space)
        ]
        if any(maker.location == site.location for maker in makers):
            return None
        return min(makers, key=lambda maker: abs(maker.position - site.position), default=None)

    def _can_make(self, site: Site, op: str, space: AddressSpace) -> bool:
        return any(
            use.operation.name.lower() in (op, "atomic")
            and space_of(route[0].function.memory(use.variable)[use.part]) in (space, GENERIC)
            for route, (use, _) in accesses_through(self.program, [site])
        )

    @functools.cached_property
    def _generic_routes(self) -> dict[Site, dict[tuple[Site, ...], None]]:
        routes: dict[Site, dict[tuple[Site, ...], None]] = defaultdict(dict)
        assert self._twin is not None
        for instruction in in_ptx(self._twin.library):
            if instruction.space is GENERIC and (route := self._twin.route(instruction)):
                routes[route[0]][tuple(self._calls(route))] = None
        return routes

    def _calls(self, route: list[Site]) -> Iterator[Site]:
        """Yield the start of `route`, for as long as each site calls the one before."""
        yield route[0]
        for inner, outer in itertools.pairwise(route):
            if outer not in self.program.callers[inner.function]:
                return
            yield outer

    def _by_own_line(self, instruction: MemoryInstruction) -> Access:
        place = instruction.lines[0] if instruction.lines else None
        access = _access(instruction, place)
        if access.space is not GENERIC:
            return access
        routes = tuple((site,) for site in self._sites_by_line[place])
        explained = dataclasses.replace(access, **self._explain(routes, access.op))
        return dataclasses.replace(
            explained, why="; or ".join(filter(None, [explained.why, _STACK]))
        )

    @functools.cached_property
    def _sites_by_line(self) -> dict[Location | None, list[Site]]:
        sites: dict[Location | None, list[Site]] = defaultdict(list)
        for site in self.program.sites():
            loc = site.statement.loc
            sites[Location(os.path.abspath(loc.filename), loc.line)].append(site)
        return sites

    def _explanation(self, routes: tuple[tuple[Site, ...], ...], op: str) -> dict[str, Any]:
        found = [reason for route in routes for reason in reasons(self.program, route)]
        # An atomic may be a loop that starts with a load.
        if not (fitting := [r for r in found if r.operation.name.lower() == op] or found):
            return {}
        return {
            "variable": ", ".join(dict.fromkeys(reason.variable for reason in fitting)),
            "why": "; ".join(dict.fromkeys(map(str, fitting))),
            "fix": "; ".join(dict.fromkeys(reason.fix for reason in fitting)),
        }


def _access(instruction: MemoryInstruction, place: Location | None) -> Access:
    file, line = place or (None, None)
    return Access(
        file, line, instruction.op, instruction.space, instruction.width, instruction.opcode
    )


def ptx_of(library: Any) -> str:
    """Return the PTX of a library, after link-time optimisation if there is any."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Not adding")  # a linked file that is machine code or PTX
        return (library.get_lto_ptx() if library._lto else library.get_asm_str()).rstrip("\0")


def in_sass(library: Any) -> list[MemoryInstruction]:
    """Return the accesses of a library's binary."""
    return sass.memory_instructions(sass.disassemble(bytes(library.get_cubin().code)))


def in_ptx(library: Any) -> list[MemoryInstruction]:
    """Return the accesses of a library's PTX."""
    return ptx.memory_instructions(ptx_of(library))
