"""Between Python values and JSON, by their annotations. Reading checks every field.

A dataclass or a named tuple is an object, whose keys lack the fields' leading underscores. A field
that has its default is left out, so one with a default can be added without a new version.
A float is a string, since JSON has no NaN. A plain `int` is a count, from 1 to 2**31 - 1.
"""

import dataclasses
import functools
import json
import re
import reprlib
import typing
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, NoReturn

from numba_addrspace.types import FormatError

Size = Annotated[int, range(1 << 31)]
Number = bool | Annotated[int, range(-1 << 63, 1 << 64)] | float
Unstored = Annotated[Any, "unstored"]  # a field with a default, which it has again when it is read

UPGRADE = "if a newer release wrote it, upgrade numba_addrspace"

_SINCE_VERSION_2 = re.compile(
    rb'"bfloat16"|"(premises|constants?|defaults|weak)":|"shape":\[[\d,]*null'
)
_SINCE_VERSION_3 = re.compile(rb'"(vectors|dependent)":')
_SINCE_VERSION_4 = re.compile(rb'"(box|cluster|exact_threads)":')
_COUNTS = range(1, 1 << 31)
_UNIONS = UnionType, typing.Union
_REQUIRED = dataclasses.MISSING


class Conversion(NamedTuple):
    """How a type that JSON lacks is written as another. `read` may raise `ValueError`."""

    written_as: Any
    write: Callable[[Any], Any]
    read: Callable[[Any], Any] = lambda value: value


class Schema:
    """Writes and reads values, with `conversions` for some annotations."""

    def __init__(self, conversions: Mapping[Any, Conversion]) -> None:
        self._conversions = {float: Conversion(str, repr, float), **conversions}

    def write(self, value: Any, hint: Any) -> Any:
        """Return what `json` can write."""
        origin, parts = typing.get_origin(hint), typing.get_args(hint)
        if value is None:
            return None
        if conversion := self._conversions.get(hint):
            return self.write(conversion.write(value), conversion.written_as)
        if origin in _UNIONS:
            exact = (part for part in parts if getattr(part, "__origin__", part) is type(value))
            return self.write(value, next(exact, parts[0]))
        if origin is tuple:
            return list(map(self.write, value, _item_hints(parts, len(value))))
        if fields := _fields(hint):
            values = ((field, getattr(value, field.name)) for field in fields)
            return {f.key: self.write(v, f.hint) for f, v in values if not _is_default(f, v)}
        return value

    def read(self, data: Any, hint: Any, path: str) -> Any:
        """Undo `write`, or raise a `FormatError` that names the field, starting from `path`."""
        origin, parts = typing.get_origin(hint), typing.get_args(hint)
        if conversion := self._conversions.get(hint):
            return _built(path, conversion.read, self.read(data, conversion.written_as, path))
        if origin in _UNIONS:
            return self._read_any_of(data, parts, path)
        if origin is tuple:
            hints = _item_hints(parts, len(_expect(data, list, path)))
            if len(hints) != len(data):
                _refuse(path, f"must have {len(hints)} items, and has {len(data)}")
            return tuple(self.read(data[n], item, f"{path}[{n}]") for n, item in enumerate(hints))
        if fields := _fields(hint):
            return _built(path, hint, **self._read_fields(_expect(data, dict, path), fields, path))
        if hint is int or origin is Annotated:
            kind, allowed = parts or (int, _COUNTS)
            if _expect(data, kind, path) not in allowed:
                _refuse(path, f"is out of range: {reprlib.repr(data)} is not in {allowed}")
            return data
        return data if hint is Any else _expect(data, origin or hint, path)

    def _read_any_of(self, data: Any, hints: tuple[Any, ...], path: str) -> Any:
        if data is None and NoneType in hints:
            return None
        written = (self._conversions[h].written_as if h in self._conversions else h for h in hints)
        kinds = list(map(_json_type, written))
        return self.read(data, hints[kinds.index(type(data)) if type(data) in kinds else 0], path)

    def _read_fields(self, data: Any, fields: tuple["_Field", ...], path: str) -> dict[str, Any]:
        if unknown := data.keys() - {field.key for field in fields}:
            _refuse(path, f"has the unknown field {reprlib.repr(min(unknown))}: {UPGRADE}")
        if missing := [f.key for f in fields if f.key not in data and f.default is _REQUIRED]:
            _refuse(path, f"lacks the field {missing[0]!r}")
        given = (field for field in fields if field.key in data)
        return {f.name: self.read(data[f.key], f.hint, f"{path}.{f.key}") for f in given}


def dump(data: Any) -> bytes:
    """Return JSON on one line, in ASCII."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).encode()


def version_for(json: bytes) -> int:
    """Return the oldest version of a format that can say this."""
    additions = {4: _SINCE_VERSION_4, 3: _SINCE_VERSION_3, 2: _SINCE_VERSION_2}
    return next((version for version, added in additions.items() if added.search(json)), 1)


def parse(text: bytes, what: str) -> Any:
    """Undo `dump`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{what} is not JSON: {error}") from None


class _Field(NamedTuple):
    name: str
    key: str
    hint: Any
    default: Any


@functools.cache
def _fields(hint: Any) -> tuple[_Field, ...]:
    if dataclasses.is_dataclass(hint):
        defaults = {field.name: field.default for field in dataclasses.fields(hint) if field.init}
    elif hasattr(hint, "_field_defaults"):
        defaults = dict.fromkeys(hint._fields, _REQUIRED) | hint._field_defaults
    else:
        return ()
    hints = typing.get_type_hints(hint, include_extras=True)
    stored = {name: default for name, default in defaults.items() if hints[name] != Unstored}
    return tuple(_Field(n, n.lstrip("_"), hints[n], default) for n, default in stored.items())


def _json_type(hint: Any) -> Any:
    origin = getattr(hint, "__origin__", hint)
    return dict if _fields(hint) else list if origin is tuple else origin


def _is_default(field: _Field, value: Any) -> bool:
    return type(value) is type(field.default) and value == field.default


def _item_hints(parts: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    return parts[:1] * count if parts[-1] is Ellipsis else parts


def _expect(data: Any, kind: type, path: str) -> Any:
    if type(data) is not kind:
        _refuse(path, f"must be of type {kind.__name__}, and is {reprlib.repr(data)}")
    return data


def _built(path: str, build: Callable[..., Any], /, *args: Any, **fields: Any) -> Any:
    try:
        return build(*args, **fields)
    except ValueError as error:
        _refuse(path, f"is out of range: {error}")


def _refuse(path: str, problem: str) -> NoReturn:
    raise FormatError(f"{path} {problem}") from None
