"""Exceptions outside a debug build, where stock ends the thread and tells nobody.

Each place that raises is a *site*: a global variable with its text, and a pointer that the host
sets when it loads the kernel. A thread that gets there stores one byte through that pointer, into
the host's memory. So a kernel has no extra parameter, and one that cannot raise has no site.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir

from numba_addrspace._numba import cgutils, seams
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.assumptions import note_exception
from numba_addrspace.lowering.core.specialisations import (
    location_of,
    specialisation_of,
    statement_being_lowered,
)
from numba_addrspace.lowering.ptx.primitives import HostBuilder, primitive
from numba_addrspace.types import AddressSpace

SITE = "_addrspace_site_"  # how their symbols begin
_BLOCKS = "_addrspace_site_blocks"
TEXT_OFFSET = 8  # past the pointer

# By symbol, what a function may raise with no site. Its typed callers have one, with their line.
_unreported: dict[str, dict[str, None]] = defaultdict(dict)


@primitive(
    "{{ .reg .b64 slot; .reg .pred p; ld.volatile.global.u64 slot, [$0]; setp.ne.u64 p, slot, 0; "
    "@p st.volatile.global.u8 [slot], 1; }}",
    "l,~{{memory}}",
)
def _post(host: HostBuilder, site: ir.Value) -> None:
    def post(execution: Any, pointer: int) -> None:
        execution.post(text_of(bytes(execution.read(pointer))))

    host.python(post, site)


def text_of(site: bytes) -> str:
    """Return what a site says, given its variable's bytes."""
    return site[TEXT_OFFSET:].partition(b"\0")[0].decode()


@seams.raise_exception
def _report_raise(
    stock: Callable[..., None],
    convention: Any,
    builder: ir.IRBuilder,
    kind: type | None,
    exc_args: tuple[Any, ...] | None = None,
    **place: Any,
) -> None:
    # Numba's own messages go on to quote the source, with its folder.
    message = ", ".join(map(str, exc_args or ())).partition("\n")[0]
    exception = f"{(kind or Exception).__name__}: {message}".removesuffix(": ")
    if site := _site_for(builder, [exception]):
        # Python repeats an `assert`'s raise for each test, and ptxas leaves each in the way.
        blocks = vars(builder.function).setdefault(_BLOCKS, {})
        if site.name in blocks:
            builder.branch(blocks[site.name])
            return
        builder.branch(blocks.setdefault(site.name, builder.append_basic_block()))
        builder.position_at_end(blocks[site.name])
        _post(builder, ir.VoidType(), builder.ptrtoint(site, cgutils.intp_t))
    stock(convention, builder, kind, exc_args, **place)
    if not site:
        note_exception(builder.block, exception)


@seams.pass_on_exception
def _report_callee(
    stock: Callable[..., None], convention: Any, builder: ir.IRBuilder, status: Any
) -> None:
    callee = getattr(getattr(status.code, "callee", None), "name", "")
    if callee in _unreported and (site := _site_for(builder, _unreported[callee])):
        _post(builder, ir.VoidType(), builder.ptrtoint(site, cgutils.intp_t))
    stock(convention, builder, status)


def _site_for(builder: ir.IRBuilder, exceptions: Iterable[str]) -> ir.GlobalVariable | None:
    """Return the site of the statement that is being lowered, unless it leaves that to callers."""
    function, location = unit.current(), location_of(statement_being_lowered(builder))
    specialisation = specialisation_of(builder.module)
    if not (function.typed and location and specialisation) or function.as_numpy:  # which traps
        _unreported[builder.function.name].update(dict.fromkeys(exceptions))
        return None
    name = specialisation.func_ir.func_id.func_name
    place = f"{os.path.basename(location.file)}:{location.line}"  # the code may be shipped
    return _site(builder.module, f"{place}: in {name}: {' or '.join(exceptions)}")


def _site(module: ir.Module, text: str) -> ir.GlobalVariable:
    encoded = text.encode(errors="replace").replace(b"\0", b" ") + b"\0"
    name = SITE + hashlib.sha256(encoded).hexdigest()[:16]
    if name not in module.globals:
        contents = cgutils.make_bytearray(bytes(TEXT_OFFSET) + encoded)
        variable = ir.GlobalVariable(module, contents.type, name, AddressSpace.GLOBAL.value)
        # A site that no thread can reach is dropped, and one in several functions is merged.
        variable.linkage, variable.align, variable.initializer = "linkonce_odr", 8, contents
    return module.globals[name]
