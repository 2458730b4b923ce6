"""Pretty-printers for arrays in cuda-gdb: `source` this file, then `print tile`.

It runs in the debugger's own Python, which may be older than the program's and has no Numba.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import gdb
import gdb.printing

# The name of an array's debug type begins with its Numba type, and the space is its last word
# in capitals: `readonly array(float32, 2d, C, CONSTANT, shape=(4, 4)) ({i8*, ...})`.
_ARRAY = re.compile(
    r"(?:unaligned |readonly |nested)*array\((?P<dtype>.*), \d+d, [ACF]"
    r"(?:, (?P<space>[A-Z]+))?(?:, shape=\(.*?\))?(?:, alignment=\d+)?\) \(\{"
)
_UNLIMITED = 2**63


class _ArrayPrinter:
    """Shows the space, dtype, shape and values of an array, as far as `print elements` allows."""

    def __init__(self, value: Any, dtype: str, space: str) -> None:
        self._value, self._dtype, self._space = value, dtype, space
        self._budget = 0

    def to_string(self) -> str:
        value, data = self._value, self._value["data"]
        dtype = "record" if self._dtype.startswith("Record") else self._dtype
        if int(value["itemsize"]) == 0 and int(data) == 0:
            return f"{self._space} {dtype} array, not yet assigned"
        shape, strides = _integers(value["shape"]), _integers(value["strides"])
        self._budget = gdb.parameter("print elements") or _UNLIMITED
        items = self._nested(int(data), list(zip(shape, strides)))  # noqa: B905 (an older Python)
        return f"{self._space} {dtype}[{', '.join(map(str, shape))}] = {items}"

    def _nested(self, address: int, axes: Sequence[tuple[int, int]]) -> str:
        if not axes:
            self._budget -= 1
            return self._item(address)
        return "{" + ", ".join(self._along(address, axes)) + "}"

    def _along(self, address: int, axes: Sequence[tuple[int, int]]) -> Iterator[str]:
        extent, stride = axes[0]
        if extent <= 0:
            self._budget -= 1  # or a million empty rows would all be shown
        for index in range(extent):
            if self._budget <= 0:
                yield "..."
                return
            yield self._nested(address + index * stride, axes[1:])

    def _item(self, address: int) -> str:
        # The pointer's type carries the address class, and so chooses the memory that is read.
        item = gdb.Value(address).cast(self._value["data"].type).dereference()
        try:
            return _number(item, self._dtype)
        except gdb.error:
            return "<unreadable>"


def _number(item: Any, dtype: str) -> str:
    """Format what gdb would take for a character or could not decode."""
    if dtype in ("int8", "uint8"):
        return str(int(item))
    if dtype.startswith("complex"):
        imaginary = str(item["imag"])
        return f"{item['real']}{'' if imaginary.startswith('-') else '+'}{imaginary}j"
    item.fetch_lazy()
    return str(item)


def _integers(vector: Any) -> list[int]:
    return [int(vector[i]) for i in range(vector.type.sizeof // vector.type.target().sizeof)]


class _Shown:
    """Shows one member in place of the whole."""

    def __init__(self, member: Any) -> None:
        self._member = member

    def to_string(self) -> Any:
        return self._member


class _Printers(gdb.printing.PrettyPrinter):
    def __call__(self, value: Any) -> _ArrayPrinter | _Shown | None:
        name = value.type.strip_typedefs().tag or ""
        if array := _ARRAY.match(name):
            return _ArrayPrinter(value, array["dtype"], array["space"] or "GENERIC")
        if name.startswith("versions of "):
            return _Shown(value[f"as{int(value['live'])}"])
        if name.startswith("OptionalType("):
            return _Shown(value["data"] if value["valid"] else "None")
        return None


gdb.printing.register_pretty_printer(None, _Printers("numba_addrspace"), replace=True)
