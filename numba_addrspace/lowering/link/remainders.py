"""Exact remainders of floats.

libNVVM expands `frem` to `x - trunc(x / y) * y`, which rounds, and is NaN if the quotient overflows
or `y` is infinite. Stock's `%`, `//`, `divmod` and their ufuncs all rest on it. Some are in modules
that plain kernels share, so libdevice's `fmod` takes its place in the text that a link is given.
"""

import re

_OPERAND = r'(?:%"[^"]*"|[\w.+-]+)'
_FREM = re.compile(rf"= frem (?:\w+ )*?(float|double) +({_OPERAND}), +({_OPERAND})")
_FMOD = {"float": '@"__nv_fmodf"', "double": '@"__nv_fmod"'}


def with_exact_remainders(text: str) -> str:
    """Return a module's text with a call in place of each `frem`."""
    if "= frem " not in text:
        return text
    declarations = [
        f"declare {real} {_FMOD[real]}({real}, {real})"
        for real in sorted({found[1] for found in _FREM.finditer(text)})
        if _FMOD[real] not in text
    ]

    def call(found: re.Match[str]) -> str:
        real, x, y = found.groups()
        return f"= call {real} {_FMOD[real]}({real} {x}, {real} {y})"

    return "\n".join([_FREM.sub(call, text), *declarations])
