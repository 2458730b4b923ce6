"""The metadata that a printed module needs, which is mostly its source lines."""

import re
from collections.abc import Iterator

from numba_addrspace.optimiser.ir.ssa import Module
from numba_addrspace.optimiser.ir.syntax import fields

_KEPT_FIELDS = {
    "DILocation": "line column scope inlinedAt",
    "DISubprogram": "name linkageName scope file line scopeLine",
    "DICompileUnit": "language file producer isOptimized runtimeVersion emissionKind",
}
_NODE = re.compile(r"(distinct )?!(DI\w+)\((.*)\)")
_REFERENCE = re.compile(r'"[^"]*"|(!\d+)')


def metadata_for_llvm_7(module: Module) -> Iterator[str]:
    """Yield the definition of each node that is in use, without what libNVVM does not know."""
    nodes = dict(module.metadata)
    for name in {"!nvvmir.version", "!llvm.dbg.cu"} & nodes.keys():  # each module brought its own
        nodes[name] = f"!{{{fields(nodes[name][2:-1])[0]}}}"
    unit = nodes.get("!llvm.dbg.cu", "")[2:-1]

    pending = [name for name in nodes if not name[1].isdigit()]
    for function in module.functions:
        pending += filter(None, [function.subprogram])
        pending += (node for value in function.instructions() for node in value.metadata.values())
    seen = set()
    while pending:
        if (name := pending.pop()) not in seen and name in nodes:
            seen.add(name)
            yield f"{name} = {(text := _older(nodes[name], unit))}"
            pending += _REFERENCE.findall(text)


def _older(node: str, unit: str) -> str:
    if not (found := _NODE.fullmatch(node)) or found[2] not in _KEPT_FIELDS:
        return node
    distinct, kind, body = found.groups()
    kept = [part for part in fields(body) if part.partition(":")[0] in _KEPT_FIELDS[kind].split()]
    if kind == "DISubprogram":
        kept += "type: !DISubroutineType(types: !{})", "isDefinition: true", f"unit: {unit}"
    return f"{distinct or ''}!{kind}({', '.join(kept)})"
