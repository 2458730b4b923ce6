"""Which parameters a kernel may write through, read from its PTX.

The order of instructions is ignored. A parameter counts if any value that is computed from it is an
operand of a store, an atomic or a call, or is the target of a copy.
"""

import re
from collections import defaultdict

_COMMENT = re.compile(r"//.*|^\s*\.loc\b.*", re.MULTILINE)
_INSTRUCTION = re.compile(r"(?:@!?[%\w]+\s+)?([a-z][\w.:]*)\s+((?:\{[^{};]*\}|[^{};])*);")
_FUNCTION = re.compile(r"\.(?:entry|func)\b")
_LABEL = re.compile(r"^\s*[$\w]+:(?!:)", re.MULTILINE)
_NAME = re.compile(r"[%$A-Za-z_][\w$]*")
_FIRST_OPERAND = re.compile(r"\{[^}]*\}|[^,]*")
_READS = "ld", "ldu", "prefetch", "prefetchu"


def written_parameters(ptx: str, symbol: str) -> set[int]:
    """Return the positions of those parameters of the kernel `symbol`."""
    sources: dict[str, set[str]] = defaultdict(set)
    pending: list[str] = []
    functions = _FUNCTION.split(_COMMENT.sub("", ptx))  # each has registers of its own
    # Without the list of parameters, which has no semicolon to end a search for an instruction.
    body = "".join(text.partition("{")[2] for text in functions if f"{symbol}_param_" in text)
    for opcode, operands in _INSTRUCTION.findall(_LABEL.sub("", body)):
        family, names = opcode.partition(".")[0], _NAME.findall(operands)
        if (family in _READS and ".param" not in opcode) or ".prefetch." in opcode:
            continue
        first = _NAME.findall(_FIRST_OPERAND.findall(operands)[0])
        if family == "call" or (family not in _READS and "[" in operands):
            pending += first if family == "cp" else names
        else:
            for result in first:
                sources[result].update(names)

    reached = set(pending)
    while pending:
        pending += (new := sources[pending.pop()] - reached)
        reached |= new
    prefix = f"{symbol}_param_"
    return {int(name.removeprefix(prefix)) for name in reached if name.startswith(prefix)}
