"""Printing a module for libNVVM, which before sm_100 reads LLVM 7 and so needs typed pointers.

Every pointer is printed as one to bytes, and cast where it is used. libNVVM folds the casts.
"""

import itertools
import re
from collections.abc import Iterator

from numba_addrspace.optimiser.ir.inlining import Inlined
from numba_addrspace.optimiser.ir.line_info import metadata_for_llvm_7
from numba_addrspace.optimiser.ir.ssa import (
    CASTS,
    FLOAT_OPERATORS,
    INTEGER_OPERATORS,
    Callee,
    Declaration,
    Module,
    Node,
    Routine,
    UnsupportedError,
)
from numba_addrspace.optimiser.ir.syntax import NAME, address_space, element_type, for_llvm_7

LIFETIME = "llvm.lifetime."


def print_module(module: Module, source: Inlined) -> str:
    """Return the text of a module that was parsed from `source`."""
    declared: dict[str, None] = {}
    functions = [
        "\n".join(_FunctionPrinter(module, function, declared).lines())
        for function in module.functions
    ]
    structs = dict.fromkeys(re.findall(rf"(%{NAME})(?: addrspace\(\d\))?\*", " ".join(declared)))
    named = {name.strip('%"'): None for name in structs} | {
        name.strip('%"'): body for name, body in module.structs.items()
    }
    lines = [
        *re.findall(r"^target .*", source.text, re.MULTILINE),
        *(f'%"{name}" = type {for_llvm_7(body or "opaque")}' for name, body in named.items()),
        *(for_llvm_7.__wrapped__(variable.definition) for variable in module.variables.values()),
        *functions,
        *declared,
    ]
    if source.annotations:
        types = ", ".join(for_llvm_7(argument.type) for argument in module.kernel.arguments)
        kernel = f"void ({types})* {module.kernel.reference}"
        nodes = [module.new_metadata(f"!{{{kernel}, {each}}}") for each in source.annotations]
        module.metadata["!nvvm.annotations"] = f"!{{{', '.join(nodes)}}}"
        used = f"[1 x i8*] [i8* bitcast ({kernel} to i8*)]"
        lines.append(f'@llvm.used = appending global {used}, section "llvm.metadata"')
    return "\n".join([*lines, *metadata_for_llvm_7(module), ""])


class _FunctionPrinter:
    def __init__(self, module: Module, function: Routine, declared: dict[str, None]) -> None:
        self._module, self._function, self._declared = module, function, declared
        self._numbers = itertools.count()
        self._labels = {block: f'"#block.{n}"' for n, block in enumerate(function.blocks)}
        self._names = {argument: argument.detail for argument in function.arguments}
        self._casts: list[str] = []  # which have to come before the current instruction

    def lines(self) -> Iterator[str]:
        function = self._function
        parameters = (
            " ".join([for_llvm_7(x.type), *x.flags, x.detail]) for x in function.arguments
        )
        linkage = "" if function is self._module.kernel else "internal "
        scope = f" !dbg {function.subprogram}" if function.subprogram else ""
        prototype = f"{for_llvm_7(function.type)} {function.reference}({', '.join(parameters)})"
        yield f"define {linkage}{prototype} {function.attributes}{scope} {{"
        for block, label in self._labels.items():
            yield f"{label}:"
            for value in block.instructions:
                text, type = self._instruction(value)
                text += "".join(f", !{kind} {node}" for kind, node in value.metadata.items())
                yield from self._casts
                self._casts.clear()
                if value.type == "void":
                    yield f"  {text}"
                elif type == (wanted := for_llvm_7(value.type)):
                    yield f"  {self._name(value)} = {text}"
                else:
                    yield f"  {(typed := self._temporary())} = {text}"
                    yield f"  {self._name(value)} = bitcast {type} {typed} to {wanted}"
        yield "}"

    def _temporary(self) -> str:
        return f'%"#{next(self._numbers)}"'  # no variable of Python's is called so

    def _name(self, value: Node) -> str:
        if value.opcode == "constant":
            return for_llvm_7(str(value.detail))
        if value.opcode == "global":
            own = _pointer_to(self._module.variables[value.detail].type, value)
            return f"bitcast ({own} {value.detail} to {for_llvm_7(value.type)})"
        return self._names.get(value) or self._names.setdefault(value, self._temporary())

    def _typed(self, value: Node, type: str = "") -> str:
        """Return an operand, cast to a pointer of that `type` if one is given."""
        text = f"{(own := for_llvm_7(value.type))} {self._name(value)}"
        if type in ("", own) or "*" not in type:
            return text
        if not type.endswith("*"):
            raise UnsupportedError("a call that passes a struct of pointers")
        self._casts.append(f"  {(cast := self._temporary())} = bitcast {text} to {type}")
        return f"{type} {cast}"

    def _instruction(self, value: Node) -> tuple[str, str]:
        """Return its text, and the type that LLVM 7 gives to that."""
        opcode, operands, detail = value.opcode, value.operands, value.detail
        head, type = " ".join([opcode, *value.flags]), for_llvm_7(value.type)
        if isinstance(detail, Callee):
            return self._call(value)
        match opcode:
            case _ if opcode in INTEGER_OPERATORS | FLOAT_OPERATORS or opcode.endswith("cmp"):
                a, b = self._typed(operands[0]), self._name(operands[1])
                return f"{head}{f' {detail}' if detail else ''} {a}, {b}", type
            case _ if opcode in CASTS:
                return f"{head} {self._typed(operands[0])} to {type}", type
            case "phi":
                pairs = zip(operands, value.targets, strict=True)
                incoming = (f"[{self._name(x)}, %{self._labels[block]}]" for x, block in pairs)
                return f"phi {type} {', '.join(incoming)}", type
            case "getelementptr":
                member = detail
                for index in operands[2:]:
                    member = element_type(member, index.detail, self._module.structs)
                base = self._typed(operands[0], _pointer_to(detail, value))
                parts = for_llvm_7(detail), base, *map(self._typed, operands[1:])
                return f"{head} {', '.join(parts)}", _pointer_to(member, value)
            case "alloca":
                parts = for_llvm_7(detail[0]), *map(self._typed, operands), detail[1]
                return f"{head} {', '.join(parts)}", _pointer_to(detail[0], value)
            case "load" | "store" | "atomicrmw" | "cmpxchg":
                return self._access(head, value), type
            case "br" | "switch":
                labels = [f"label %{self._labels[block]}" for block in value.targets]
                tested = list(map(self._typed, operands))
                if opcode == "br":
                    return f"br {', '.join([*tested, *labels])}", type
                first, *cases = map(", ".join, zip(tested, labels, strict=True))
                return f"switch {first} [{' '.join(cases)}]", type
            case "extractvalue" | "insertvalue":
                return f"{head} {', '.join([*map(self._typed, operands), *map(str, detail)])}", type
        return f"{head} {', '.join(map(self._typed, operands))}{detail or ''}", type

    def _access(self, head: str, access: Node) -> str:
        (operation, ordering, align), operands = access.detail, access.operands
        data = access if access.opcode == "load" else operands[access.opcode != "store"]
        pointer = operands[access.opcode == "store"]
        parts = list(map(self._typed, operands))
        parts[access.opcode == "store"] = self._typed(pointer, _pointer_to(data.type, pointer))
        if access.opcode == "load":
            parts.insert(0, for_llvm_7(access.type))
        aligned = f", align {align}" if access.opcode in ("load", "store") else ""
        return f"{head}{f' {operation}' if operation else ''} {', '.join(parts)}{ordering}{aligned}"

    def _call(self, call: Node) -> tuple[str, str]:
        reference, _, attributes = call.detail
        name, types = reference[1:].strip('"'), [""] * len(call.operands)
        declaration = self._module.declarations.get(name)
        if name.startswith(LIFETIME):  # which lets inlined functions share their local memory
            reference = f"@{name.removesuffix('.p0')}.p0i8"
            self._declared[f"declare void {reference}(i64, i8*)"] = None
            return f"call void {reference}(i64 -1, {self._typed(call.operands[-1])})", "void"
        if any(reference == function.reference for function in self._module.functions):
            declaration = None  # one module declared what another defines
        elif not (declaration or call.detail.is_inline_ptx):
            raise UnsupportedError(f"a call to {name}")
        _, result, parameters = declaration or Declaration("", for_llvm_7(call.type), types)
        if declaration:
            self._declared[declaration.text] = None
        arguments = ", ".join(map(self._typed, call.operands, parameters))
        result = result if result.endswith("*") else for_llvm_7(call.type)
        return (
            f"{' '.join(['call', *call.flags])} {result} {reference}({arguments}) {attributes}",
            result,
        )


def _pointer_to(pointee: str, pointer: Node) -> str:
    return f"{for_llvm_7(pointee)}{address_space(pointer.type)}*"
