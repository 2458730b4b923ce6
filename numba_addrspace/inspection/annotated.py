"""SASS and PTX for reading: the instructions under their lines of Python, with short names.

Programs search these texts for opcodes, so a comment must not seem to hold one. SASS is written in
upper case and PTX in lower case, and a word of Python that could be mistaken is put in the other.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from numba_addrspace.inspection.attribution import PTX, Attribution, Language
from numba_addrspace.inspection.layout import printable
from numba_addrspace.types import Location

_SASS_WORD = re.compile(
    r"""(?:U?LD|ST)[CGLS]|\b(?:U?LD|ST|RED|BAR|BRA|CALL|RET|EXIT|NOP|VOTEU?|MATCH)\b
    |ATOM[GS]?\b|RED(?:G|UX)|MEMBAR|SYNCS|CCTL|UBLK|SHFL|MUFU|PRMT|LOP3|[DFHIU](?:ADD|MUL|FMA|MAD)
    |SETP|MNMX|[DHI]G?MMA|\b[FI]2[FI]|\bU?(?:MOV|SEL|SHF|LEA)\b|B?F(?:16|32|64)""",
    re.VERBOSE,
)
_PTX_WORD = re.compile(
    r"""\.(?:global|shared|local|const|param|entry|func|reg|sync|volatile|v[248]|[bsu]\d+)\b
    |\b(?:ldu?|st|cp|atom|red|add|sub|mul|mad|div|rem|neg|abs|min|max|and|or|not|xor|sh[lr]|mov|cvta?
        |bar|barrier|fence|vote|match|prefetch|sqrt|rcp|sin|cos|call)\.
    |\b(?:bra|ret|trap|exit)\b|fma|selp|setp|shfl|redux|membar|mbarrier|\b(?:wg)?mma\b
    |b?f(?:16|32|64)""",
    re.VERBOSE,
)
_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\s*#.*""")
_BOOKKEEPING = re.compile(r"\s*(?://|\.(?!target|L_)\S+(?:\s|$)|\.text\.|$)")
_MANGLED = re.compile(r"(?<![A-Za-z\d])_ZN\w+")
_PARAMETER = re.compile(r"_param_\d+$")
_DECLARATION = re.compile(r"^\.(extern|visible|weak|common)\b[^;{]*?\b(_ZN\w+)", re.MULTILINE)


def annotated(attribution: Attribution, language: Language) -> str:
    """Return a kernel's code. The PTX is still a module that ptxas accepts."""
    is_ptx = language is PTX
    rows = with_short_names(attribution.code(language)).split("\n")
    places = {each.instruction.row: each.place for each in attribution.instructions(language)}
    comment = _ptx_comment if is_ptx else _sass_comment

    def listing() -> Iterator[str]:
        current = None
        for row, text in enumerate(rows):
            if not is_ptx and _BOOKKEEPING.match(text):
                continue
            if row in places and places[row] != current:
                current = places[row]
                yield comment(_heading(current))
            yield text if is_ptx else _compact(text)

    return "\n".join(listing()).rstrip() + "\n"


def _heading(place: Location | None) -> str:
    if place is None:
        return "no line of Python"
    source = _COMMENT.sub(lambda found: found[1] or "", place.source).strip().expandtabs(1)
    return printable(f"{Path(place.file).name}:{place.line}  {source}").rstrip("\\ ")


def _sass_comment(text: str) -> str:
    return "// " + _SASS_WORD.sub(lambda word: word[0].lower(), text)


def _ptx_comment(text: str) -> str:
    """ptxas takes nothing but ASCII, even in a comment."""
    plain = text.encode("ascii", "backslashreplace").decode()
    return "\t// " + _PTX_WORD.sub(lambda word: word[0].upper(), plain)


def _compact(row: str) -> str:
    """Return a row of SASS with less space, and a blank line before it if it starts a function."""
    if found := re.fullmatch(r"\s*(/\*\w+\*/)\s+(@\S+)?\s*(.*)", row):
        return f"    {found[1]} {found[2] or '':>6} {found[3]}"
    return row.strip().expandtabs(1) if row.lstrip().startswith(".") else f"\n{row}"


def with_short_names(code: str) -> str:
    """Return `code` with each mangled symbol that it defines called as Python calls it."""
    declared = _DECLARATION.findall(code)  # a debug build has a module for each function
    defined = {symbol for linkage, symbol in declared if linkage != "extern"}
    foreign = {symbol for _, symbol in declared} - defined
    taken = set(re.findall(r"(?<![\w.%])[A-Za-z_]\w*(?![\w.])", code))
    names: dict[str, str] = {}
    # A symbol sorts just ahead of those that are made by adding to it, such as its parameters.
    stem = None
    for symbol in sorted({_PARAMETER.sub("", s) for s in set(_MANGLED.findall(code)) - foreign}):
        if stem and symbol.startswith(f"{stem}_"):
            names[symbol] = names[stem] + symbol.removeprefix(stem)
        else:
            stem, names[symbol] = symbol, _fresh(_demangled(symbol), taken)

    def short(found: re.Match[str]) -> str:
        symbol = _PARAMETER.sub("", found[0])
        return names.get(symbol, symbol) + found[0].removeprefix(symbol)

    return _MANGLED.sub(short, code)


def _demangled(symbol: str) -> str:
    """Return the innermost of the names in `_ZN6module6kernel...`, each led by its length."""
    name, rest = symbol, symbol.removeprefix("_ZN")
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        name, rest = rest[length.end() : end], rest[end:]
    name = re.sub(r"^_3c(\w+)_3e$", r"\1", name)  # <lambda>
    return f"{name}_env" if symbol.startswith("_ZN08NumbaEnv") else name


def _fresh(name: str, taken: set[str]) -> str:
    is_identifier = re.fullmatch(r"[A-Za-z]\w*|_\w+", name)
    candidates = (
        f"{name}_{n}" if n > 1 else name for n in range(1 if is_identifier else 2, 1 << 30)
    )
    taken.add(name := next(each for each in candidates if each not in taken))
    return name
