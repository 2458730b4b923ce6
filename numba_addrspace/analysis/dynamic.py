"""Which array from `nas.shared.dynamic` is placed after which."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from numba_addrspace.analysis.flow import Value, steps, trace
from numba_addrspace.analysis.program import Program, Site
from numba_addrspace.analysis.statements import argument
from numba_addrspace.device import shared
from numba_addrspace.types import Misuse
from numba_addrspace.types.alignment import WIDEST, itemsize

_WHOLE = "give `after` the whole of an array from nas.shared.dynamic"


class _Allocation(NamedTuple):
    """A call to `dynamic`, and the calls that its `after` may have come from."""

    site: Site
    after: Any  # its type, or None if there is no such argument
    origins: list[Site]

    @property
    def type(self) -> Any:
        return self.site.function.type(self.site.statement.target)


class Arrangement:
    """A program's dynamic arrays. A call whose `after` varies is left to the emulator."""

    def __init__(self, program: Program) -> None:
        self._all = {
            (site := program.site_of(function, statement)): _allocation(program, site)
            for function in program.functions
            for statement, called in function.calls
            if called is shared.dynamic
        }

    def faults(self) -> Iterator[tuple[Site, Misuse]]:
        """Yield each array that would overlap another."""
        followers: dict[Site | None, Site] = {}
        for site, allocation in self._all.items():
            name = site.function.result_name(site.statement)
            for origin in allocation.origins:
                if origin not in self._all or self._all[origin].type.ndim != allocation.after.ndim:
                    other = origin.function.result_name(origin.statement)
                    what = (
                        f"part of `{other}`"
                        if origin in self._all
                        else f"`{other}`, which is not dynamic"
                    )
                    yield (
                        site,
                        Misuse(f"cannot place {Misuse.ARRAY} after {what}", _WHOLE).named(name),
                    )
            if (chain := self._chain(site)) is not None:
                rival = followers.setdefault(chain[1].site if chain[1:] else None, site)
                if rival.statement.loc != site.statement.loc or (
                    rival.function is site.function and rival != site
                ):
                    other = rival.function.result_name(rival.statement)
                    problem = f"{Misuse.ARRAY} would overlap `{other}` in dynamic shared memory"
                    yield site, Misuse(problem, f"place it with after={other}").named(name)

    def known_bytes(self) -> int:
        """Return how much memory those arrays need whose shapes and places are constant."""
        ends = [0]
        for chain in filter(None, map(self._chain, self._all)):
            if all(link.type.shape is not None for link in chain):
                last, *earlier = (math.prod(a.type.shape) * itemsize(a.type.dtype) for a in chain)
                ends.append(last + sum(nbytes + -nbytes % WIDEST for nbytes in earlier))
        return max(ends)

    def _chain(self, site: Site) -> list[_Allocation] | None:
        """Return an array and all that lie before it, nearest first, if they are certain."""
        chain = [self._all[site]]
        while chain[-1].after is not None:
            origins = chain[-1].origins
            if len(origins) != 1 or origins[0] not in self._all or len(chain) > len(self._all):
                return None
            chain.append(self._all[origins[0]])
        return chain


def _allocation(program: Program, site: Site) -> _Allocation:
    function, after = site.function, argument(site.statement.value, 2, "after")
    if after is None or not function.memory(after):
        return _Allocation(site, None, [])
    behind = (
        step
        for value, _ in trace(program, Value(function, after))
        for step in steps(program, value)
    )
    origins = dict.fromkeys(step.site for step in behind if step.source is None and step.space)
    return _Allocation(site, function.memory(after)[0], list(origins))
