"""Loads, stores, atomics and fences that name a cache, or an order and a scope.

They are inline PTX, because libNVVM drops the orderings of LLVM's own.
"""

from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from numba_addrspace.lowering.core.words import size_of
from numba_addrspace.lowering.ptx.primitives import WINDOWS, HostBuilder, primitive
from numba_addrspace.types import AddressSpace

SCOPES = {"block": "cta", "cluster": "cluster", "device": "gpu", "system": "sys"}
LOAD_CACHES = {"all": "ca", "l2": "cg", "streaming": "cs", "last_use": "lu", "readonly": "nc"}
STORE_CACHES = {"l2": "cg", "streaming": "cs", "write_through": "wt"}

_I64, _I128 = ir.IntType(64), ir.IntType(128)
_PAIR = ir.LiteralStructType([_I64, _I64])
# PTX has no register of one byte.
_REGISTERS = {"i8": "r", "i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}


class Ordering(NamedTuple):
    """One of C++'s memory orders, and the threads among which it holds."""

    order: str = "relaxed"
    scope: str = "device"

    def begin(self, builder: ir.IRBuilder, pointer: ir.Value, *, reads: bool) -> str:
        """Return the qualifiers of an access. `seq_cst` is a fence, then any read acquires."""
        if self.order == "seq_cst":
            fence(builder, self)
        order = self.order if self.order != "seq_cst" else "acquire" if reads else "relaxed"
        window = WINDOWS.get(AddressSpace(pointer.type.addrspace))
        return ".".join(filter(None, [order, SCOPES[self.scope], window]))


def fence(builder: ir.IRBuilder, ordering: Ordering) -> None:
    """Order this thread's accesses, as seen from the threads in the scope."""
    strength = "sc" if ordering.order == "seq_cst" else "acq_rel"
    _fence(builder, ir.VoidType(), qualifiers=f"{strength}.{SCOPES[ordering.scope]}")


def fence_proxy(builder: ir.IRBuilder, spaces: Sequence[str] = ("shared::cta", "global")) -> None:
    """Order the ordinary accesses so far before the TMA copies to come.

    One fence for all spaces would also wait until the whole GPU can see this thread's stores.
    """
    for space in spaces:
        _fence(builder, ir.VoidType(), qualifiers=f"proxy.async.{space}")


def load(builder: ir.IRBuilder, pointer: ir.Value, qualifiers: str) -> ir.Value:
    """Load an integer of up to 128 bits, or a float."""
    # What nothing writes need not keep its place among the stores.
    fields = {
        "qualifiers": qualifiers,
        "clobber": "" if qualifiers.endswith(".nc") else ",~{memory}",
    }
    if (wanted := pointer.type.pointee) == _I128:
        pair = _load_pair(builder, _PAIR, pointer, **fields)
        return _joined(builder, builder.extract_value(pair, 0), builder.extract_value(pair, 1))
    bits = 8 * size_of(wanted)
    return _load(builder, wanted, pointer, bits=bits, register=_REGISTERS[str(wanted)], **fields)


def store(builder: ir.IRBuilder, pointer: ir.Value, value: ir.Value, qualifiers: str) -> None:
    """Store an integer of up to 128 bits."""
    if value.type == _I128:
        _store_pair(
            builder, ir.VoidType(), pointer, *_halves(builder, value), qualifiers=qualifiers
        )
    else:
        fields = {"bits": value.type.width, "register": _REGISTERS[str(value.type)]}
        _store(builder, ir.VoidType(), pointer, value, qualifiers=qualifiers, **fields)


def atom(
    builder: ir.IRBuilder, pointer: ir.Value, qualifiers: str, *operands: ir.Value
) -> ir.Value:
    """Do an atomic whose operation and type end its `qualifiers`, and return the old value."""
    held, emit = operands[0].type, _atom if len(operands) == 1 else _compare_and_swap
    fields = {"qualifiers": qualifiers, "register": _REGISTERS[str(held)]}
    return emit(builder, held, pointer, *operands, **fields)


def _halves(builder: ir.IRBuilder, whole: ir.Value) -> list[ir.Value]:
    pair = builder.bitcast(whole, ir.VectorType(_I64, 2))
    return [builder.extract_element(pair, _I64(half)) for half in range(2)]


def _joined(builder: ir.IRBuilder, low: ir.Value, high: ir.Value) -> ir.Value:
    pair = builder.insert_element(ir.VectorType(_I64, 2)(ir.Undefined), low, _I64(0))
    return builder.bitcast(builder.insert_element(pair, high, _I64(1)), _I128)


def _enter(host: HostBuilder, pointer: ir.Value, qualifiers: str) -> tuple[ir.Value, bool]:
    """Begin an emulated access. Return its pointer, and whether it is atomic."""
    order, *rest = qualifiers.split(".")
    if order in ("release", "acq_rel"):
        host.service("release", int("cta" not in rest))
    if "global" in (order, *rest) and not pointer.type.addrspace:
        placed = pointer.type.pointee.as_pointer(AddressSpace.GLOBAL.value)
        pointer = host.addrspacecast(pointer, placed)
    return pointer, order in ("relaxed", "acquire", "release") or "cv" in rest


@primitive("fence.{qualifiers};", "~{{memory}}")
def _fence(host: HostBuilder, *, qualifiers: str) -> None:
    if qualifiers == "proxy.async.global":
        host.service("fence_proxy")
    elif not qualifiers.startswith("proxy"):  # which orders no thread after another
        host.service("fence", int(not qualifiers.endswith("cta")))


@primitive("prefetch.global.L2 [$0];", "l,~{{memory}}")
def prefetch(host: HostBuilder, pointer: ir.Value) -> None:
    """It changes only timing, and faults at no address."""


@primitive("ld.{qualifiers}.b{bits} $0, [$1];", "={register},l{clobber}")
def _load(host: HostBuilder, pointer: ir.Value, *, qualifiers: str, bits: str) -> ir.Value:
    (pointer, is_atomic), nbytes = _enter(host, pointer, qualifiers), int(bits) // 8
    return (
        host.load_atomic(pointer, "monotonic", nbytes)
        if is_atomic
        else host.load(pointer, align=nbytes)
    )


@primitive("st.{qualifiers}.b{bits} [$0], $1;", "l,{register},~{{memory}}")
def _store(
    host: HostBuilder, pointer: ir.Value, value: ir.Value, *, qualifiers: str, bits: str
) -> None:
    (pointer, is_atomic), nbytes = _enter(host, pointer, qualifiers), int(bits) // 8
    if is_atomic:
        host.store_atomic(value, pointer, "monotonic", nbytes)
    else:
        host.store(value, pointer, align=nbytes)


# `.b128` is one access to the memory model, where `.v2.b64` would be two.
@primitive(
    "{{ .reg .b128 v; ld.{qualifiers}.b128 v, [$2]; mov.b128 {{$0, $1}}, v; }}", "=l,=l,l{clobber}"
)
def _load_pair(host: HostBuilder, pointer: ir.Value, *, qualifiers: str) -> ir.Value:
    low, high = _halves(host, _load.on_host(host, pointer, qualifiers=qualifiers, bits="128"))
    return host.insert_value(host.insert_value(_PAIR(None), low, 0), high, 1)


@primitive(
    "{{ .reg .b128 v; mov.b128 v, {{$1, $2}}; st.{qualifiers}.b128 [$0], v; }}", "l,l,l,~{{memory}}"
)
def _store_pair(host: HostBuilder, pointer: ir.Value, *halves: ir.Value, qualifiers: str) -> None:
    _store.on_host(host, pointer, _joined(host, *halves), qualifiers=qualifiers, bits="128")


@primitive("atom.{qualifiers} $0, [$1], $2;", "={register},l,{register},~{{memory}}")
def _atom(host: HostBuilder, pointer: ir.Value, value: ir.Value, *, qualifiers: str) -> ir.Value:
    pointer, _ = _enter(host, pointer, qualifiers)
    *_, operation, dtype = qualifiers.replace(".noftz", "").split(".")
    if dtype in ("f16", "bf16"):  # two atomics make one, since no other thread runs between them
        old = host.atomic_rmw("or", pointer, value.type(0), "monotonic")
        total = host.fadd(host.from_half(dtype, old), host.from_half(dtype, value))
        host.atomic_rmw("xchg", pointer, host.to_half(dtype, total), "monotonic")
        return old
    renamed = {"exch": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap", "uadd": "add"}
    prefix = dtype[0] if dtype[0] in "uf" and operation in ("add", "max", "min") else ""
    return host.atomic_rmw(
        renamed.get(prefix + operation, prefix + operation), pointer, value, "monotonic"
    )


@primitive("atom.{qualifiers} $0, [$1], $2, $3;", "={register},l,{register},{register},~{{memory}}")
def _compare_and_swap(
    host: HostBuilder, pointer: ir.Value, *operands: ir.Value, qualifiers: str
) -> ir.Value:
    pointer, _ = _enter(host, pointer, qualifiers)
    return host.extract_value(host.cmpxchg(pointer, *operands, "monotonic", "monotonic"), 0)
