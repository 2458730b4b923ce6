"""The pieces of LLVM's assembly language that both the parser and the printer take apart."""

import functools
import re
from collections.abc import Iterator, Mapping

NAME = r'(?:"[^"]*"|[\w.$-]+)'
_PUNCTUATION = re.compile(r'"[^"]*"|[][(){}<>,]')
_SIMPLE_TYPE = re.compile(rf"ptr addrspace\(\d+\)|%{NAME}|\w+")
_POINTER_SUFFIX = re.compile(r"(?:(?: addrspace\(\d+\))?\*)*")
_OPAQUE = re.compile(r'"[^"]*"|(?<![\w.$%@-])(?:ptr( addrspace\(\d+\))?|(poison))(?![\w.$-])')


def _outermost(text: str) -> Iterator[re.Match[str]]:
    """Yield each comma that is in no brackets, and each bracket that closes all."""
    depth = 0
    for token in _PUNCTUATION.finditer(text):
        if (mark := token[0]) in "([{<":
            depth += 1
        elif mark[0] != '"' and not (depth := depth - (mark != ",")):
            yield token


def fields(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    parts, start = [], 0
    for token in _outermost(text):
        if token[0] == ",":
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()] if text else []


def bracketed(text: str) -> tuple[str, str]:
    """Split after the bracket that closes the first one."""
    end = next(_outermost(text)).end()
    return text[:end], text[end:]


def split_type(text: str) -> tuple[str, str]:
    """Return the type that `text` begins with, and the rest."""
    simple = _SIMPLE_TYPE.match(text)
    end = simple.end() if simple else len(bracketed(text)[0])
    if suffix := _POINTER_SUFFIX.match(text, end):
        end = suffix.end()
    return text[:end], text[end:].lstrip()


def element_type(aggregate: str, index: object, structs: Mapping[str, str]) -> str:
    """Return the type of a member. Only a struct needs the `index`."""
    aggregate = structs.get(aggregate, aggregate)
    if aggregate.startswith(("{", "<{")):
        return fields(aggregate.removeprefix("<")[1:].removesuffix(">")[:-1])[int(str(index))]
    return aggregate[1:-1].partition(" x ")[2]


def address_space(pointer: str) -> str:
    """Return what follows `ptr` in a pointer's type."""
    return pointer.removeprefix("ptr")


@functools.lru_cache(maxsize=1024)
def for_llvm_7(text: str) -> str:
    """Return a type or a constant with each pointer as one to bytes, and no `poison`."""

    def older(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == '"' else "undef" if found[2] else f"i8{found[1] or ''}*"

    return _OPAQUE.sub(older, text)
