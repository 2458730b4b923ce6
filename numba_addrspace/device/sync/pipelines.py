"""The definitions of `nas.shared.barriers` and `nas.shared.ring`, and of their methods."""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils
from numba_addrspace.device import shared
from numba_addrspace.device.builtins import Emitter, defines, is_absent, refuse
from numba_addrspace.device.sync.members import method, operation
from numba_addrspace.device.sync.requirements import (
    HOPPER,
    allocate_shared,
    integer,
    require_architecture,
    require_count,
)
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.ptx.team import is_leader, synchronise
from numba_addrspace.lowering.tensor import phases
from numba_addrspace.lowering.tensor.tile_addresses import checked, in_shared
from numba_addrspace.lowering.tensor.warpgroups import rank_in, synchronise_group
from numba_addrspace.types.hardware import MOST_CLUSTER_BLOCKS, MOST_THREADS, WARP_SIZE
from numba_addrspace.types.tensor.barrier_types import (
    MBARRIER_BYTES,
    MOST_COUNT,
    Mbarrier,
    Mbarriers,
    Ring,
)

_VOID, _I32 = ir.VoidType(), cgutils.int32_t
_LENGTHS = range(1, 257)  # one thread initialises them, in straight code
_ON_OLDER_GPUS = "there, use `nas.block.commit` and `nas.block.wait`"


def _new_mbarriers(context: Any, builder: ir.IRBuilder, counts: Sequence[int]) -> ir.Value:
    first = allocate_shared(context, builder, len(counts) * MBARRIER_BYTES, MBARRIER_BYTES)
    with builder.if_then(is_leader(builder)):
        for n, count in enumerate(counts):
            barrier = phases.mbarrier_at(builder, in_shared(builder, first), _I32(n))
            phases.initialise(builder, _VOID, barrier, count=count)
        phases.publish_initialisation(builder, _VOID)
    return first


def _byte_count(name: str, nbytes: types.Type) -> Emitter:
    if isinstance(nbytes, types.IntegerLiteral):
        require_count(name, "nbytes", nbytes.literal_value, range(MOST_COUNT + 1))
    return integer(name, "nbytes", nbytes)


@defines(shared.barriers, "shared.barriers", "n count")
def _barriers(n: Any, count: Any) -> tuple[types.Type, Emitter]:
    require_architecture(name := "nas.shared.barriers", HOPPER, _ON_OLDER_GPUS)
    require_count(name, "n", n, _LENGTHS)
    require_count(name, "count", count, range(1, MOST_COUNT + 1))

    def emit(context: Any, builder: ir.IRBuilder) -> ir.Value:
        first = _new_mbarriers(context, builder, [count] * n)
        synchronise(builder)
        return first

    return Mbarriers(n), emit


@operation(operator.getitem, Mbarriers, 2)
def _pick(barriers: Mbarriers, index: types.Type) -> tuple[types.Type, Emitter]:
    integer(name := "an array of mbarriers", "an index", index)
    if isinstance(index, types.IntegerLiteral):
        require_count(name, "index", index.literal_value, range(barriers.length))

    def emit(context: Any, builder: ir.IRBuilder, first: ir.Value, held: ir.Value) -> ir.Value:
        at = context.cast(builder, held, index, types.intp)
        picked = phases.mbarrier_at(builder, first, builder.trunc(at, _I32))
        return checked(builder, picked, (at, barriers.length))

    return Mbarrier(), emit


@method(Mbarrier, "arrive")
def _arrive(barrier: Mbarrier, nbytes: Any = None, rank: Any = None) -> tuple[types.Type, Emitter]:
    if not (is_absent(nbytes) or is_absent(rank)):
        fix = "have a thread of that block say what it expects"
        refuse("`arrive` cannot expect bytes at a peer's mbarrier", fix)
    as_bytes = None if is_absent(nbytes) else _byte_count("`arrive`", nbytes)
    as_rank = None if is_absent(rank) else integer("`arrive`", "a rank", rank)

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> None:
        at = in_shared(builder, held[0])
        if as_bytes:
            phases.arrive_expecting(builder, _VOID, at, as_bytes(context, builder, held[1]))
        elif as_rank:
            peer = as_rank(context, builder, held[2])
            phases.arrive_at_peer(builder, _VOID, at, peer, scope="cluster")
        else:
            phases.arrive(builder, _VOID, at)

    return types.none, emit


@method(Mbarrier, "wait")
def _wait_for_phase(barrier: Mbarrier, phase: types.Type) -> tuple[types.Type, Emitter]:
    as_word = integer("`wait`", "a phase", phase)

    def emit(context: Any, builder: ir.IRBuilder, at: ir.Value, held: ir.Value) -> None:
        parity = builder.and_(as_word(context, builder, held), _I32(1))
        phases.wait(builder, _VOID, in_shared(builder, at), parity, scope="cluster")

    return types.none, emit


@defines(shared.ring, "shared.ring", "stages warps blocks")
def _ring(stages: Any, warps: Any, blocks: Any) -> tuple[types.Type, Emitter]:
    require_architecture(name := "nas.shared.ring", HOPPER, _ON_OLDER_GPUS)
    require_count(name, "stages", stages, _LENGTHS[: len(_LENGTHS) // 2])
    require_count(name, "warps", warps, range(1, MOST_THREADS // WARP_SIZE + 1))
    require_count(name, "blocks", blocks, range(1, MOST_CLUSTER_BLOCKS + 1))
    if (function := unit.current()).is_kernel and blocks not in (1, function.cluster):
        problem = f"{name} is for {blocks} blocks, and the kernel's cluster has {function.cluster}"
        refuse(problem, f"give `nas.jit` the option cluster={blocks}")

    def emit(context: Any, builder: ir.IRBuilder) -> ir.Value:
        first = _new_mbarriers(context, builder, [1] * stages + [warps * blocks] * stages)
        synchronise(builder)
        if blocks > 1:
            phases.meet_cluster(builder, _VOID)
        return first

    return Ring(stages, blocks), emit


class _Turn:
    """The `n`th use of a ring: its stage, that stage's two mbarriers, and the parity of its lap."""

    def __init__(self, builder: ir.IRBuilder, ring: Ring, first: ir.Value, n: ir.Value) -> None:
        self.stage = builder.urem(n, _I32(ring.stages))
        self.parity = builder.and_(builder.udiv(n, _I32(ring.stages)), _I32(1))
        self.landed = phases.mbarrier_at(builder, first, self.stage)
        self.full = phases.mbarrier_at(builder, in_shared(builder, first), self.stage)
        self.empty = phases.mbarrier_at(builder, self.full, _I32(ring.stages))


def _turns(name: str, ring: Ring, n: types.Type) -> Any:
    as_word = integer(f"`{name}`", "a count", n)
    return lambda context, builder, first, held: _Turn(
        builder, ring, first, as_word(context, builder, held)
    )


@method(Ring, "acquire")
def _acquire(ring: Ring, n: types.Type, nbytes: types.Type) -> tuple[types.Type, Emitter]:
    turn_of, as_bytes = _turns("acquire", ring, n), _byte_count("`acquire`", nbytes)
    result = types.Tuple([types.int32, Mbarrier()])

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> ir.Value:
        turn = turn_of(context, builder, *held[:2])
        # For a new mbarrier, the phase before its first counts as over.
        phases.wait(builder, _VOID, turn.empty, builder.xor(turn.parity, _I32(1)), scope="cta")
        phases.arrive_expecting(builder, _VOID, turn.full, as_bytes(context, builder, held[2]))
        return context.make_tuple(builder, result, [turn.stage, turn.landed])

    return result, emit


@method(Ring, "wait")
def _wait_for_stage(ring: Ring, n: types.Type) -> tuple[types.Type, Emitter]:
    turn_of = _turns("wait", ring, n)

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> ir.Value:
        turn = turn_of(context, builder, *held)
        phases.wait(builder, _VOID, turn.full, turn.parity, scope="cta")
        return turn.stage

    return types.int32, emit


@method(Ring, "release")
def _release(ring: Ring, n: types.Type) -> tuple[types.Type, Emitter]:
    turn_of = _turns("release", ring, n)

    def emit(context: Any, builder: ir.IRBuilder, *held: ir.Value) -> None:
        turn, lane = turn_of(context, builder, *held), rank_in(builder, "warp")
        synchronise_group(builder, "warp")  # so that one lane can speak for all
        with builder.if_then(builder.icmp_unsigned("<", lane, _I32(ring.blocks))):
            if ring.blocks > 1:
                phases.arrive_at_peer(builder, _VOID, turn.empty, lane, scope="cta")
            else:
                phases.arrive(builder, _VOID, turn.empty)

    return types.none, emit
