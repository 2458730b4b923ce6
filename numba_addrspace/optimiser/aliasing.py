"""Which arguments a kernel reads and writes, and what follows if those are apart."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from numba_addrspace.optimiser.effects import Effect, effect_of, origins, pointers_of
from numba_addrspace.optimiser.ir.ssa import Module, Node, Routine, slice_of

_MAY_BE_GLOBAL = "ptr", "ptr addrspace(1)"


class Traffic(NamedTuple):
    """The arguments, by position, that a kernel reaches memory through."""

    reached: frozenset[int] = frozenset()
    written: frozenset[int] = frozenset()
    obstacle: str = ""  # if there is one, it is of no use to know that they are apart
    is_alone: bool = False  # it neither waits for another thread, nor reads through another pointer

    def gains_if_apart(self) -> frozenset[int]:
        """Return the arguments of which libNVVM could then be told something."""
        if self.obstacle or not self.written or len(self.reached) < 2:
            return frozenset()
        return self.reached if self.is_alone else self.reached - self.written

    def needs_apart(self, a: int, b: int) -> bool:
        """Tell whether it could matter that these two overlap."""
        return not (self.written.isdisjoint([a, b]) or self.gains_if_apart().isdisjoint([a, b]))

    def apart(self, disjoint: Iterable[tuple[int, int]]) -> frozenset[int]:
        """Return the arguments that overlap nothing that matters, if these pairs do not overlap."""
        doubted = {*itertools.combinations(sorted(self.reached), 2)} - {*disjoint}
        return self.gains_if_apart().difference(*(p for p in doubted if self.needs_apart(*p)))


def traffic_of(kernel: Routine) -> Traffic:
    """Follow every access back to where its pointer came from."""
    positions = {argument: n for n, argument in enumerate(kernel.arguments)}
    used = {operand for value in kernel.instructions() for operand in value.operands}
    reached, written, obstacle, is_alone = set[int](), set[int](), "", True
    for value in kernel.instructions():
        effect, sources = effect_of(value), origins(value)
        arguments = {positions[x] for x in sources if x in positions}
        is_hidden = any(x.opcode not in ("argument", "global", "alloca") for x in sources) and any(
            pointer.type in _MAY_BE_GLOBAL for pointer in pointers_of(value)
        )
        reached |= arguments
        if value.opcode != "load":
            written |= arguments
        is_alone &= effect is Effect.NONE and not is_hidden
        if effect is Effect.UNKNOWN:
            obstacle = "the kernel has a fence, or calls code that may reach any memory"
        elif effect is Effect.ATOMIC and value in used and (arguments or is_hidden):
            obstacle = "the kernel reads an atomic's result, so it may be waiting for another"
        elif is_hidden and value.opcode != "load":
            obstacle = "the kernel writes through a pointer that may be into any array"
    if not (is_alone or obstacle) and _may_poll(
        kernel, {kernel.arguments[n] for n in reached - written}
    ):
        obstacle = "the kernel may be polling an array that the host or another kernel writes"
    return Traffic(frozenset(reached), frozenset(written), obstacle, is_alone)


def _may_poll(kernel: Routine, unwritten: set[Node]) -> bool:
    """Look for a loop with a barrier that rereads one element, and ends by what it finds."""
    for blocks in kernel.loops().values():
        body = {value for block in blocks for value in block.instructions}
        if not any(effect_of(value) is Effect.COLLECTIVE for value in body):
            continue
        inside = {*blocks}
        exits = [block.instructions[-1] for block in blocks if {*block.successors} - inside]
        reads = (x for x in body if x.opcode == "load" and origins(x) & unwritten)
        rereads = (x for x in reads if all(each.opcode != "phi" for each in _sources([x], body)))
        if any(value.opcode == "load" for value in _sources(exits, body)) and any(rereads):
            return True
    return False


def _sources(values: list[Node], within: set[Node]) -> set[Node]:
    """Return these, and all that they are computed from."""
    return slice_of(values, lambda value: within.intersection(value.operands))


def mark(module: Module, disjoint: Iterable[tuple[int, int]]) -> set[Node]:
    """Tell libNVVM what follows, and return the arguments that nothing writes during the launch.

    `noalias` would let it move an access across a barrier, which cannot reach that pointer. So only
    a kernel that `is_alone` gets it, and otherwise we speak of single loads.
    """
    traffic = traffic_of(kernel := module.kernel)
    apart = traffic.apart(disjoint)
    for position in apart if traffic.is_alone else ():
        kernel.arguments[position].flags += ("noalias",)
    read_only = {kernel.arguments[position] for position in apart - traffic.written}
    empty = module.new_metadata("!{}")
    for value in kernel.instructions():
        if value.opcode == "load" and not value.flags and set() < origins(value) <= read_only:
            value.metadata["invariant.load"] = empty
    return read_only
