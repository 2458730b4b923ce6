"""What a function's bytecode does with each name, which says what can be lifted out of it.

Numba passes functions and modules as types, with no value. So a helper can be handed the captured
values only where it is called by name, and an inner function only if it is inlined. Bytecode that
is not recognised counts as any other use, and then the value stays compiled in.
"""

import dis
import functools
import itertools
import sys
from collections import defaultdict
from collections.abc import Sequence, Set
from types import CodeType

# The attributes that are looked up on a name, and then perhaps `CALL`: `m.f(x)` is `("f", CALL)`.
Use = tuple[str, ...]
CALL = "()"
ONLY_CALLED: Set[Use] = frozenset([(CALL,)])
OUT_OF_REACH: Use = ("<in a function that is not inlined, or needed as a constant>",)

_LOADS = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST"
_STORES = "STORE_DEREF", "STORE_FAST"
_MAKING = "MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"
_ROLES = {"LOAD_CONST": "K", "LOAD_GLOBAL": "K", "LOAD_DEREF": "K", "COMPARE_OP": "C"}
# A call of anything but a method has a NULL on the stack, on this side of the function.
_IS_NULL_AFTER = sys.version_info >= (3, 13)


@functools.lru_cache(maxsize=1024)
def uses_in(code: CodeType) -> dict[str, frozenset[Use]]:
    """Return the uses of each variable and global, with those in inner functions."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    uses: defaultdict[str, set[Use]] = defaultdict(set)
    inner: list[tuple[CodeType, str]] = []
    for n, step in enumerate(steps):
        if isinstance(step.argval, CodeType):
            after = next(each for each in steps[n + 1 :] if each.opname not in _MAKING)
            inner.append((step.argval, after.argval if after.opname in _STORES else ""))
        elif step.opname.startswith(_LOADS + _STORES) and isinstance(step.argval, tuple):
            for name in step.argval:  # two instructions in one
                uses[name].add(())
        elif step.opname.startswith(_LOADS):
            uses[step.argval].add(_use_at(steps, n))
        elif step.opname in _STORES and steps[n - 1].opname not in _MAKING:
            uses[step.argval].add(())
    for load, store in reversed(list(itertools.pairwise(steps))):  # as in `mode = MODE`
        is_alias = load.opname in _LOADS and store.opname in _STORES
        if is_alias and OUT_OF_REACH in uses[store.argval]:
            uses[load.argval].add(OUT_OF_REACH)
    for function, _ in inner:
        for name, found in uses_in(function).items():
            uses[name] |= found
    for function, variable in inner:
        if function.co_name != "<listcomp>" and uses.get(variable) != ONLY_CALLED:
            for name in uses_in(function).keys() - function.co_varnames:
                uses[name].add(OUT_OF_REACH)
    return {name: frozenset(found) for name, found in uses.items()}


def _decides_a_branch(steps: Sequence[dis.Instruction], start: int) -> bool:
    """As in `if MODE == 1`. Numba drops the other arm, whose types would change the result's."""
    nearby = (step.opname for step in steps[start - 1 : start + 4] if step.opname != "TO_BOOL")
    roles = "".join(_ROLES.get(name, "J" if "POP_JUMP" in name else ".") for name in nearby)
    before, after = roles[0], roles[2:]
    return after.startswith(("J", "KCJ")) or (before == "K" and after.startswith("CJ"))


def _use_at(steps: Sequence[dis.Instruction], start: int) -> Use:
    if _decides_a_branch(steps, start):
        return OUT_OF_REACH
    load, end = steps[start], start + 1
    while steps[end].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        end += 1
    last, beside = steps[end - 1], steps[end if _IS_NULL_AFTER else start - 1]
    is_called = "PUSH_NULL" in beside.opname or last.opname == "LOAD_METHOD"
    is_called |= "NULL" in load.argrepr.split() or "NULL|self" in last.argrepr
    return (*(step.argval for step in steps[start + 1 : end]), *[CALL] * is_called)
