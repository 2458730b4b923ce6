"""Conversions to and from bfloat16, which is all that copies and atomic sums of it need."""

from llvmlite import ir

from numba_addrspace.emulator.implementations.builder import DOUBLE, HostBuilder, implements

_BITS, _WORD = ir.IntType(16), ir.IntType(32)


@implements(r"_ZN13__nv_bfloat16C1E(?P<code>[fdsilxtjmy])_nbst")
def _construct(
    host: HostBuilder, unused: ir.Value, out: ir.Value, x: ir.Value, *, code: str
) -> None:
    widen = host.fpext if code in "fd" else host.sitofp if code in "silx" else host.uitofp
    host.store(host.trunc(host.service("to_bfloat", widen(host.load(x), DOUBLE)), _BITS), out)


@implements("____nv_bfloat16__ZNK13__nv_bfloat16cvfEv_1")
def _to_float(host: HostBuilder, out: ir.Value, x: ir.Value) -> None:
    host.store(
        host.bitcast(host.shl(host.zext(host.load(x), _WORD), _WORD(16)), ir.FloatType()), out
    )
