"""Where a compile was when it failed, read from the frames of its traceback.

Numba's errors keep only text, and a crash in a typing rule or a lowering keeps not even a line. The
frames still hold the IR, the types and the statement, at no cost to a compile that succeeds.
"""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from numba_addrspace._numba import numba_ir
from numba_addrspace._numba.imports import find, require

_Pipeline = find("numba.cuda.core.compiler:CompilerBase")
_Inferer = find("numba.cuda.core.typeinfer:TypeInferer")
_TypeVariable = find("numba.cuda.core.typeinfer:TypeVar")
_Instruction = find("numba.cuda.core.bytecode:ByteCodeInst")
_Rejections = require("numba.core.types.functions:_ResolutionFailures", "_failures")

NvvmError = find("numba.cuda.cudadrv.error:NvvmError")
NotDefinedError = find("numba.cuda.core.errors:NotDefinedError")
UnsupportedBytecodeError = find("numba.cuda.core.errors:UnsupportedBytecodeError")

_CAUSE = "_addrspace_cause"
_NODES = (
    "inst",
    "stmt",
    "instr",
    "statement",
    "expr",
    "expression",
)  # as passes name what they are at


@dataclass
class FailureSite:
    """One function whose compile was under way."""

    state: Any  # of its pipeline
    errors: list[BaseException] = field(
        default_factory=list
    )  # raised here; the last is the deepest
    statement: Any = None
    loc: Any = None
    inferer: Any = None
    clash: tuple[str, Any, Any] | None = None  # a variable, its type, and one that it cannot take

    @property
    def type_of(self) -> Callable[[str], Any]:
        """The type of each variable, as far as inference has got."""
        if self.inferer is None:
            return (self.state.typemap or {}).get
        return {name: variable.type for name, variable in self.inferer.typevars.items()}.get

    def enter(self, frame: FrameType) -> None:
        names = frame.f_locals
        owner = names.get("self")
        if isinstance(owner, _Inferer):
            self.inferer = self.inferer or owner
        elif isinstance(owner, _TypeVariable) and frame.f_code.co_name == "add_type":
            self.clash = owner.var, owner.type, names["tp"]
        elif isinstance(loc := getattr(owner, "__dict__", {}).get("loc"), numba_ir.loc_types):
            self.loc = loc
            self.statement = self._constrained_by(owner) or self.statement
        for node in map(names.get, _NODES):
            if isinstance(node, _Instruction):
                self.loc = numba_ir.Loc(self.state.func_id.filename, node.lineno)
            elif node is not None:
                self.statement = self._holding(node) or self.statement

    def _statements(self) -> Iterator[Any]:
        for block in getattr(self.state.func_ir, "blocks", {}).values():
            yield from block.body

    def _holding(self, node: Any) -> Any:
        found = (s for s in self._statements() if s is node or getattr(s, "value", None) is node)
        return next(found, None)

    def _constrained_by(self, constraint: Any) -> Any:
        for node, each in getattr(self.inferer, "calls", ()):
            if each is constraint:
                return self._holding(node)
        target = vars(constraint).get("target") or vars(constraint).get("dst")
        for statement in self._statements():
            is_assignment = isinstance(statement, numba_ir.assign_types)
            if (
                is_assignment
                and statement.target.name == target
                and statement.loc == constraint.loc
            ):
                return statement
        return None if target is None else self._at(constraint.loc)

    def _at(self, loc: Any) -> Any:
        return next((statement for statement in self._statements() if statement.loc is loc), None)


def note_cause(copy: BaseException, original: BaseException) -> None:
    """Record that inference has raised `copy` in place of `original`, whose frames it lacks."""
    if copy is not original:
        vars(copy)[_CAUSE] = original


def frames_of(error: BaseException) -> list[FrameType]:
    """Return the frames that `error` has passed through, from the outermost."""
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def failure_sites(error: BaseException) -> list[FailureSite]:
    """Return the functions that were being compiled, from the outermost to the one that failed."""
    sites: list[FailureSite] = []
    for cause in causes(error):
        for frame in frames_of(cause):
            if isinstance(owner := frame.f_locals.get("self"), _Pipeline):
                if not sites or sites[-1].state is not owner.state:
                    sites.append(FailureSite(owner.state))
            elif sites:
                sites[-1].enter(frame)
        if sites:
            sites[-1].errors.append(cause)
    return sites


def causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error`, and then each that Numba has quoted in the one before."""
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None:
        seen.append(cause)
        yield cause
        quoted = [vars(cause)[_CAUSE]] if _CAUSE in vars(cause) else _rejections(cause)
        # A candidate that got as far as being compiled is the one that was meant.
        cause = max((e for e in quoted if e not in seen), key=_was_compiling, default=None)


def _rejections(error: BaseException) -> list[BaseException]:
    """Return the errors with which a function's or a method's overloads turned a call down."""
    for frame in frames_of(error)[-1:]:
        names = frame.f_locals
        if isinstance(owner := names.get("self"), _Rejections):
            found = [each.error for alike in owner._failures.values() for each in alike]
        else:
            found = [names.get("literal_e"), names.get("nonliteral_e")]
        return [each for each in found if isinstance(each, Exception)]
    return []


def _was_compiling(error: BaseException) -> bool:
    return any(isinstance(frame.f_locals.get("self"), _Pipeline) for frame in frames_of(error))
