"""Types, names and Numba's own messages, as a user would say them."""

import difflib
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from numba import types

from numba_addrspace._numba import NumbaError, bfloat16
from numba_addrspace.types.numpy_types.array_expressions import ArrayExpression
from numba_addrspace.types.weak import Weak

_KINDS: dict[Any, str] = {
    types.NoneType: "None",
    types.Boolean: "bool",
    types.StringLiteral | types.UnicodeType | types.UnicodeCharSeq: "string",
    types.Bytes | types.CharSeq: "bytes object",
    types.List | types.LiteralList | types.ListType: "list",
    types.DictType | types.LiteralStrKeyDict: "dict",
    types.Set: "set",
    types.Record: "record",
    types.SliceType: "slice",
    types.RangeType: "range",
    types.Module: "module",
    types.DTypeSpec: "dtype",
    types.BoundFunction: "method",
    types.Callable | types.MakeFunctionLiteral: "function",
    types.IteratorType: "iterator",
    types.PyObject: "Python object",
}
_MOST_ITEMS = 4  # of a tuple's types
_LONGEST_QUOTE = 200
_NOISE = re.compile(
    r"\x1b\[[\d;]*m|Failed in \w+ mode pipeline.*|\.* Raised from .*|<[\w.]+ object at \w+>,?"
)
_DETAIL = re.compile(r"There are \d+ candidate|\nFile \"|\nDuring:|\nKnown signatures|\n\nThis err")


def noun(numba_type: Any) -> str:
    """Return a type in words: `float32`, `2-d array of int32`, `tuple of 2 int64`."""
    if numba_type == bfloat16:
        return "bfloat16"
    match numba_type:
        case None:
            return "value"
        case Weak(name=name):
            return name.removeprefix("weak ")
        case types.Integer(signed=signed, bitwidth=bits):
            return f"{'' if signed else 'u'}int{bits}"
        case types.Float(bitwidth=bits):
            return f"float{bits}"
        case types.Array(ndim=ndim, dtype=dtype):
            return f"{ndim}-d array of {noun(dtype)}"
        case ArrayExpression(ndim=ndim, dtype=dtype):
            return f"{ndim}-d expression of {noun(dtype)}"
        case types.Optional(type=held):
            return f"{noun(held)} or None"
        case types.BaseNamedTuple(instance_class=named) if hasattr(named, "_make"):
            if not isinstance(numba_type, types.LiteralStrKeyDict | types.LiteralList):
                return named.__name__
        case types.BaseAnonymousTuple():
            return _tuple(numba_type)
    kinds = (word for kind, word in _KINDS.items() if isinstance(numba_type, kind))
    return next(kinds, shortened(str(numba_type)))


def _tuple(items: types.BaseTuple) -> str:
    shown = ["tuple" if isinstance(t, types.BaseTuple) else noun(t) for t in items]
    if len(set(shown)) == 1:
        return f"tuple of {len(shown)} {shown[0]}"
    return f"tuple ({', '.join(shown[:_MOST_ITEMS] + ['...'] * (len(shown) > _MOST_ITEMS))})"


def one(numba_type: Any) -> str:
    """Return a type in words, with its article."""
    words = noun(numba_type)
    return words if words == "None" else f"{'an' if words[0] in 'aeio8' else 'a'} {words}"


def contrasted(first: Any, second: Any) -> tuple[str, str]:
    """Return two types in words. If those would be alike, they name an item that differs."""
    if one(first) == one(second) and isinstance(first, types.BaseTuple):
        for ours, theirs in (contrasted(*pair) for pair in zip(first, second, strict=False)):
            if ours != theirs:
                return f"{one(first)} with {ours}", f"{one(second)} with {theirs}"
    return one(first), one(second)


def counted(number: int, singular: str, plural: str = "") -> str:
    """Return `1 index` or `2 indices`."""
    return f"{number} {singular if number == 1 else plural or singular + 's'}"


def listed(words: Iterable[str]) -> str:
    """Return `a, b and c`."""
    *others, last = list(words) or ["no arguments"]
    return f"{', '.join(others)} and {last}" if others else last


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """Return the public name that `name` is most likely a misspelling of."""
    known = {each.lower(): each for each in candidates if each[:1].isalpha() and each != name}
    return next((known[m] for m in difflib.get_close_matches(name.lower(), known, 1, 0.7)), None)


def shortened(text: str) -> str:
    """Return text as one line of bounded length."""
    return textwrap.shorten(text, _LONGEST_QUOTE, placeholder=" ...").rstrip(":")


def full_text(error: BaseException) -> str:
    """Return all that an error says, without the escape codes for bold."""
    return re.sub(r"\x1b\[[\d;]*m", "", f"{type(error).__name__}: {error}")


def complaint(error: BaseException) -> str:
    """Return what an error objects to, without its candidates and its contexts."""
    text = getattr(error, "msg", error) if isinstance(error, NumbaError) else error
    first, *_ = _DETAIL.split(_NOISE.sub("", str(text)))
    return shortened(
        re.sub(r"Literal\[\w+\]\((.*?)\)", r"\1", first.replace(">>>", "")).rstrip(" \n.")
    )
