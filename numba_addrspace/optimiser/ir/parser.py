"""Reading what the host's LLVM prints. llvmlite can walk a module, but cannot edit one."""

import collections
import functools
import re
from collections.abc import Mapping

from numba_addrspace.optimiser.ir.inlining import Inlined
from numba_addrspace.optimiser.ir.sealing import SEALED, WHOLE
from numba_addrspace.optimiser.ir.ssa import (
    CASTS,
    FLOAT_OPERATORS,
    INTEGER_OPERATORS,
    BasicBlock,
    Callee,
    GlobalVariable,
    Module,
    Node,
    Routine,
    UnsupportedError,
    constant,
)
from numba_addrspace.optimiser.ir.syntax import NAME, bracketed, element_type, fields, split_type

_FLAGS = {"nsw", "nuw", "exact", "inbounds", "volatile", "atomic", "weak"}
_FLAGS |= {"fast", "reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn"}
# The newer flags, and the metadata that is not kept, are only hints.
_ANY_FLAG = "|".join([*sorted(_FLAGS), "nusw", "nneg", "disjoint", "samesign"])
_METADATA = {"dbg", "llvm.loop", "prof", "range", "nontemporal", "invariant.load"}
_ATTRIBUTES = {"memory(none)": "readnone", "memory(read)": "readonly"} | {
    word: word for word in ("convergent", "noduplicate", "noinline", "noreturn", "nounwind")
}
_SHORT = 1000  # a constant tuple or struct with less text is taken apart, so that members fold
_HINTS = "llvm.assume", "llvm.dbg.", "llvm.experimental.noalias.", "llvm.stack"

_FUNCTION = re.compile(
    rf"^define (?:internal )?([^@]*) (@{NAME})(\(.*?) \{{\n(.*?)^\}}", re.M | re.S
)
_VARIABLE = re.compile(
    rf"^(@{NAME}) =[\w ]*?( addrspace\(\d+\))? (?:externally_initialized )?(global|constant) (.*)",
    re.MULTILINE,
)
_LABEL = re.compile(rf"({NAME}):")
_INSTRUCTION = re.compile(rf"(?:(%{NAME}) = )?(?:tail )?(\w+)((?: (?:{_ANY_FLAG})\b)*) ?(.*)")
_ATTACHMENT = re.compile(r", !([\w.]+) (!\d+)$")
_CALLEE = re.compile(rf'(@{NAME}|asm [a-z ]*"([^"]*)", "[^"]*")(\(.*)')
_ORDERING = re.compile(
    r'( syncscope\("\w*"\))?( (unordered|monotonic|acquire|release|\w{3}_\w{3}))*$'
)
_ESCAPE = re.compile(rb"\\(\\|[0-9A-F]{2})")


def parse(source: Inlined, operations: Mapping[str, str]) -> Module:
    """Return a module of its own to edit. `operations` says what some callees stand for."""
    text = source.text

    def listed(pattern: str) -> dict[str, str]:
        return dict(re.findall(pattern, text, re.MULTILINE))

    structs, metadata = listed(rf"^(%{NAME}) = type (.*)"), listed(r"^(![\w.]+) = (.*)")
    module = Module([], {}, dict(source.declarations), structs, metadata)
    pointers = {}
    for found in _VARIABLE.finditer(text):
        name, space, kind, rest = found.groups()
        type, initialiser = split_type(rest)
        if "@" in re.sub(r'"[^"]*"', "", initialiser):
            raise UnsupportedError("a variable that holds an address")
        contents = re.match(r'c"([^"]*)"', initialiser) if kind == "constant" else None
        is_state = kind == "global" and space in (None, " addrspace(1)")
        table = _unescaped(contents[1]) if contents else None
        module.variables[name] = GlobalVariable(found[0], type, is_state, table)
        pointers[name] = Node("global", f"ptr{space or ''}", detail=name)

    groups = listed(r"^attributes (#\d+) = \{ (.*) \}")
    for found in _FUNCTION.finditer(text):
        function = _FunctionParser(module, pointers, groups, operations).parse(*found.groups())
        is_kernel = function.reference[1:].strip('"') == source.entry
        if is_kernel:  # whose lines belong to the function that was inlined into it
            own = (n for n, node in metadata.items() if f'linkageName: "{source.entry}"' in node)
            function.subprogram = next(own, None)
        module.functions.insert(0 if is_kernel else len(module.functions), function)
    return module


def _unescaped(text: str) -> bytes:
    return _ESCAPE.sub(lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), text.encode())


class _FunctionParser:
    def __init__(
        self,
        module: Module,
        variables: Mapping[str, Node],
        groups: Mapping[str, str],
        operations: Mapping[str, str],
    ) -> None:
        self._structs, self._variables = module.structs, variables
        self._groups, self._operations = groups, operations
        self._values: dict[str, Node] = collections.defaultdict(lambda: Node("", ""))
        self._blocks: dict[str, BasicBlock] = collections.defaultdict(BasicBlock)
        self._prologue: list[Node] = []  # constant expressions, and all local memory
        self._constant = functools.cache(self._new_constant)

    def parse(self, result: str, reference: str, prototype: str, body: str) -> Routine:
        parameters, after = bracketed(prototype)
        arguments = []
        for parameter in fields(parameters[1:-1]):
            name = re.findall(rf"%{NAME}$", parameter)[0]
            arguments.append(Node("argument", split_type(parameter)[0], detail=name))
            self._values[name] = arguments[-1]

        blocks = []
        for line in re.sub(r"\n(?=    [^#]|  \])", " ", body).splitlines():  # a switch has several
            if label := _LABEL.match(line):
                blocks.append(self._blocks[f"%{label[1]}"])
            elif (line := line.strip()) and line[0] != "#" and (value := self._line(line)):
                (self._prologue if _is_local_memory(value) else blocks[-1].instructions).append(
                    value
                )
        blocks[0].instructions[:0] = self._prologue

        subprogram = next(iter(re.findall(r"!dbg (!\d+)", after)), None)
        function = Routine(
            reference, result, arguments, blocks, self._attributes(after), subprogram
        )
        function.order()
        return function

    def _attributes(self, text: str) -> str:
        words = (
            word for group in re.findall(r"#\d+", text) for word in self._groups[group].split()
        )
        return " ".join(_ATTRIBUTES[word] for word in words if word in _ATTRIBUTES)

    def _line(self, line: str) -> Node | None:
        metadata = {}
        while line[-1].isdigit() and (attached := _ATTACHMENT.search(line)):
            line = line[: attached.start()]
            if attached[1] in _METADATA:
                metadata[attached[1]] = attached[2]
        name, opcode, flags, rest = _INSTRUCTION.findall(line)[0]
        if opcode == "call" and any(f"@{hint}" in rest for hint in _HINTS):
            return None
        parsed = self._instruction(opcode, flags, rest)
        parsed.metadata = metadata
        if not name:
            return parsed
        value = self._values[name]  # which a phi may have named already
        value.type = parsed.type
        value.become(parsed)
        return value

    def _instruction(self, opcode: str, flag_words: str, rest: str) -> Node:
        value = self._call(rest) if opcode == "call" else self._operation(opcode, rest)
        kept = _FLAGS - {"nuw", "nsw"} if opcode in ("trunc", "getelementptr") else _FLAGS
        if value.opcode not in ("phi", "select", *CASTS):
            value.flags = tuple(flag for flag in flag_words.split() if flag in kept)
        return value

    def _operation(self, opcode: str, rest: str) -> Node:
        typed, detail = self._typed, None
        if opcode in ("icmp", "fcmp", "atomicrmw"):
            detail, rest = rest.split(" ", 1)
        parts = fields(rest)
        match opcode:
            case _ if opcode in INTEGER_OPERATORS | FLOAT_OPERATORS or opcode.endswith("cmp"):
                a = typed(parts[0])
                type = split_type(parts[0])[0]
                result = re.sub(r"(?<=x )[^>]+|^[^<].*", "i1", type) if detail else type
                return Node(opcode, result, [a, self._operand(type, parts[1])], detail)
            case _ if opcode in CASTS:
                source, _, type = rest.rpartition(" to ")
                return Node(opcode, type, [typed(source)])
            case "fneg" | "freeze":
                type, x = split_type(rest)[0], typed(rest)
                if opcode == "fneg":
                    return Node("fsub", type, [constant(type, "-0.0"), x])
                return Node("select", type, [constant("i1", 1), x, x])
            case "phi":
                type, first = split_type(parts[0])
                values, labels = zip(*(fields(p[1:-1]) for p in (first, *parts[1:])), strict=True)
                phi = Node(opcode, type, [self._operand(type, text) for text in values])
                phi.targets = [self._blocks[label] for label in labels]
                return phi
            case "getelementptr":
                operands = list(map(typed, parts[1:]))
                return Node(opcode, split_type(parts[1])[0], operands, parts[0])
            case "alloca":
                counts = [typed(part) for part in parts[1:-1]]
                return Node(opcode, "ptr", counts, (parts[0], parts[-1]))
            case "load" | "store" | "atomicrmw" | "cmpxchg":
                return self._access(opcode, detail, *parts)
            case "extractvalue":
                type = split_type(parts[0])[0]
                for index in parts[1:]:
                    type = element_type(type, index, self._structs)
                return Node(opcode, type, [typed(parts[0])], (*map(int, parts[1:]),))
            case "insertvalue":
                operands, indices = list(map(typed, parts[:2])), (*map(int, parts[2:]),)
                return Node(opcode, split_type(rest)[0], operands, indices)
            case "select" | "insertelement" | "extractelement" | "shufflevector":
                types = [split_type(part)[0] for part in parts]
                type = types[opcode == "select"]
                if opcode in ("extractelement", "shufflevector"):
                    type = element_type(type, 0, {})
                    type = types[2].replace("i32", type) if opcode == "shufflevector" else type
                return Node(opcode, type, list(map(typed, parts)))
            case "br" | "switch":
                names = re.findall(rf"label (%{NAME})", rest)
                cases = re.findall(r"(i\d+ -?\w+), label", parts[-1]) if opcode == "switch" else []
                tested = [] if rest.startswith("label ") else [parts[0], *cases]
                targets = [self._blocks[name] for name in names]
                return Node(opcode, "void", list(map(typed, tested)), targets=targets)
            case "ret" if rest != "void":
                return Node(opcode, "void", [typed(rest)])
            case "ret" | "unreachable" | "fence":
                return Node(opcode, "void", [], rest)
        raise UnsupportedError(f"the instruction `{opcode}`")

    def _access(self, opcode: str, operation: str | None, *parts: str) -> Node:
        """Its `detail` is an atomic's operation, its ordering, and its alignment."""
        *texts, last, align = parts
        ordering = next(_ORDERING.finditer(last))
        texts.append(last[: ordering.start()])
        type = texts.pop(0) if opcode == "load" else split_type(texts[-1])[0]
        type = {"store": "void", "cmpxchg": f"{{ {type}, i1 }}"}.get(opcode, type)
        detail = operation, ordering[0], int(align.removeprefix("align "))
        return Node(opcode, type, list(map(self._typed, texts)), detail)

    def _call(self, text: str) -> Node:
        type, text = split_type(text)
        if not (found := _CALLEE.match(text)):
            raise UnsupportedError("a call by pointer, or with attributes or variable arguments")
        arguments, after = bracketed(found[3])
        reference = found[1].replace(SEALED, "", 1) if found[2] is None else found[1]
        name = reference[1:].strip('"') if found[2] is None else found[2]
        if name == WHOLE:
            return Node("bitcast", type, [self._typed(arguments[1:-1])])
        callee = Callee(reference, self._operations.get(name, name), self._attributes(after))
        opcode = callee.operation if callee.operation in INTEGER_OPERATORS else "call"
        return Node(opcode, type, list(map(self._typed, fields(arguments[1:-1]))), callee)

    def _typed(self, text: str) -> Node:
        return self._operand(*split_type(text))

    def _operand(self, type: str, text: str) -> Node:
        return self._values[text] if text[0] == "%" else self._constant(type, text)

    def _new_constant(self, type: str, text: str) -> Node:
        if re.fullmatch(r"i\d+", type) and "(" not in text:
            words = {"true": 1, "false": 0, "undef": 0, "poison": 0}
            return constant(type, words[text] if text in words else int(text))
        if text in self._variables:
            return self._variables[text]
        if text.startswith("splat ("):
            lanes = ", ".join([text[len("splat (") : -1]] * int(type[1:].partition(" ")[0]))
            return constant(type, f"<{lanes}>")
        if expression := re.fullmatch(r"(\w+)([a-z ]*) \((.*)\)", text):
            opcode, flags, operands = expression.groups()
            if opcode in INTEGER_OPERATORS:  # as an instruction, it has its type only once
                first, second = fields(operands)
                operands = f"{first}, {split_type(second)[1]}"
            self._prologue.append(self._instruction(opcode, flags, operands))
            return self._prologue[-1]
        if text[0] in "[{" and (re.search(r"@|\(", text) or len(text) < _SHORT):
            whole = constant(type, "undef")
            for index, member in enumerate(map(self._typed, fields(text[1:-1]))):
                whole = Node("insertvalue", type, [whole, member], (index,))
                self._prologue.append(whole)
            return whole
        if text[0] not in "c[{<" and re.search(r"[@ ]", text):
            raise UnsupportedError("a function's address, or an argument with attributes")
        return constant(type, text)


def _is_local_memory(value: Node) -> bool:
    """In a loop, it would be allocated again and again."""
    return value.opcode == "alloca" and all(x.opcode == "constant" for x in value.operands)
