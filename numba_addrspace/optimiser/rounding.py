"""An explicit `.rn` on each product and sum that libNVVM or ptxas might otherwise fuse.

They cannot fold such an operation either. So one that may become a constant stays plain, wherever
that leaves no plain product next to a plain sum.
"""

import collections

from numba_addrspace.optimiser.constancy import Literals
from numba_addrspace.optimiser.contraction import is_negation
from numba_addrspace.optimiser.ir.ssa import Module, Node, Routine

_ROUNDED = {
    "float": {"fma": "__nv_fmaf_rn", "fadd": "__nv_fadd_rn", "fmul": "__nv_fmul_rn"},
    "double": {"fma": "__nv_fma_rn", "fadd": "__nv_dadd_rn", "fmul": "__nv_dmul_rn"},
}
_FOLDABLE_FMA = {"float": "llvm.fma.f32", "double": "llvm.fma.f64"}
_NEVER_FUSE = "fadd", "fma", "fmul", "fcmp", "fptrunc"  # with an operand that varies
_PRODUCTS = "fmul", "fdiv", "load", "call"  # or what may turn out to be one
_COPIES = "phi", "select", "fptrunc"  # libNVVM narrows a product once a constant lets it
_HALF_SUMS = "add.f16 ", "sub.f16 ", "add.bf16 ", "sub.bf16 "


def fix_rounding(module: Module, function: Routine, literals: Literals, varying: set[Node]) -> None:
    """Give each "fma" of `contraction.py` its callee, too."""
    users = collections.defaultdict(list)
    for value in function.instructions():
        for operand in value.operands:
            users[operand].append(value)
    products = _products(function)
    everything = (value for each in module.functions for value in each.instructions())
    sums_halves = any(value.operation.startswith(_HALF_SUMS) for value in everything)

    callees = {}
    for value in function.instructions():
        if sums_halves and value.operation.startswith(("mul.f16 ", "mul.bf16 ")):
            reference = value.detail.reference.replace("mul.", "mul.rn.", 1)
            value.detail = value.detail._replace(reference=reference)
        if not (name := _ROUNDED.get(value.type, {}).get(value.opcode)):
            continue
        value.flags = ()
        if value.opcode == "fmul":
            is_plain = value not in varying or all(x.opcode in _NEVER_FUSE for x in users[value])
        else:
            is_safe = products.isdisjoint(value.operands) or (
                value.opcode == "fma" and value in literals
            )
            may_narrow = value.opcode == "fadd" and any(x.opcode == "fptrunc" for x in users[value])
            is_plain = value not in varying and is_safe and not may_narrow
        if not is_plain or value.opcode == "fma":
            callees[value] = _FOLDABLE_FMA[value.type] if is_plain else name

    for value, name in callees.items():
        callee = module.library_function(name, value.type, *[value.type] * len(value.operands))
        value.become(value.beside("call", value.type, *value.operands, detail=callee))


def _products(function: Routine) -> set[Node]:
    floats = [value for value in function.instructions() if value.type in _ROUNDED]
    found = {value for value in floats if value.opcode in _PRODUCTS}
    copies = [value for value in floats if value.opcode in _COPIES or is_negation(value)]
    size = -1
    while size != (size := len(found)):
        found.update(value for value in copies if not found.isdisjoint(value.operands))
    return found
