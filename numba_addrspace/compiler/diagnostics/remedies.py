"""What to write in place of what a kernel cannot use."""

import re
from typing import NamedTuple

from numba_addrspace.types.numpy_types.array_functions import ALLOCATE as ALLOCATE

CONSTANT = (
    "use a literal or a global, or annotate the parameter that it comes from as nas.constexpr"
)
DEVICE_FUNCTION = "write it in plain Python under @cuda.jit(device=True), or call it on the host"
PRINT_APART = (
    'give print each piece as an argument, as in print("n is", n), or format it on the host'
)
LOOP = "write a loop over the elements"

NO_HEAP = "needs memory of a run-time size, which a kernel cannot allocate"
_ABSENT = "is not available in a kernel"
_HOST = "runs only on the host"


class Remedy(NamedTuple):
    """What is wrong with a function, in words that follow its name, and what to do."""

    problem: str
    fix: str


# By the qualified name of a function, of which the first pattern that matches the whole counts.
_FUNCTIONS = {
    r"((numpy|cupy|torch|jax)\.)?_?random(\..*)?|torch\.rand\w*|secrets\..*": Remedy(
        _ABSENT,
        "use numba.cuda.random: make states with create_xoroshiro128p_states on the host, and draw "
        "with xoroshiro128p_uniform_float32(states, i) or xoroshiro128p_normal_float32(states, i)",
    ),
    r"numpy\.(arange|linspace|logspace|indices|meshgrid)": Remedy(
        _ABSENT, "loop over a range, and compute each value from its index"
    ),
    r"numba\..*\.empty_inferred": Remedy(
        "stands for a comprehension, which a kernel cannot make an array of",
        "spell out the items, or fill np.empty in a loop",
    ),
    r"numpy\.(sort|argsort|(arg)?partition|unique|(nan)?(median|percentile|quantile))"
    r"|builtins\.sorted": Remedy(
        _ABSENT,
        "sort a few items in place with a loop, a block's with nas.block.sort, or a whole array "
        "on the host with nas.algorithms.sort",
    ),
    r"numpy\.(concatenate|[hvd]?stack|column_stack|tile|repeat|roll|diff|flatten|diag)": Remedy(
        _ABSENT, "make the result with np.empty or cuda.local.array, and assign to its slices"
    ),
    r"numpy\.(cumsum|cumprod)": Remedy(
        NO_HEAP, "keep a running total in a loop, or use nas.block.inclusive_scan across threads"
    ),
    r"numpy\.(nonzero|argwhere|flatnonzero|extract|compress)": Remedy(
        NO_HEAP, "loop over the elements, and test each with `if`"
    ),
    r"numpy\.(append|extend|insert|delete|pop|push_back|resize)": Remedy(
        "would change the size of an array, which is fixed",
        "allocate the most that you need and keep a count, with cuda.atomic.add among threads",
    ),
    r"numpy\.(linalg|fft)\.(?!norm$).*": Remedy(
        _ABSENT, "write a small case out in loops, or call CuPy's on the host"
    ),
    r"numba\.cuda\.(.*\.)?(device|pinned|mapped|managed)_array(_like)?": Remedy(_HOST, ALLOCATE),
    r"numba\.cuda\.(.*\.)?synchronize": Remedy(
        _HOST, "use cuda.syncthreads() to wait for the threads of a block"
    ),
    r"numba\.cuda\.(.*\.)?(to_device|as_cuda_array|stream|event|jit)|numpy\.copy_to_.*": Remedy(
        _HOST, "do it on the host, before or after the launch"
    ),
    r"numba_addrspace\.algorithms\..*": Remedy(
        _HOST, "call it on the host, or use a collective of nas.block or nas.warp"
    ),
    r"(time|datetime|timeit)\..*": Remedy(_HOST, "time the whole launch on the host"),
    r"(_?io|os|posix|sys|logging|warnings|pdb)\..*|builtins\.(open|input|breakpoint)": Remedy(
        _HOST, "use print, or store the values in an array for the host to read"
    ),
    r"itertools\..*|_?functools\.reduce|builtins\.(map|filter|reversed)": Remedy(
        _ABSENT, "write a loop over a range"
    ),
    r"builtins\.(list|dict|set|frozenset|bytearray)|collections\.(deque|defaultdict|Counter)"
    r"|numba\.typed\..*|copy\.(deep)?copy": Remedy(NO_HEAP, ALLOCATE),
    r"builtins\.(str|repr|format|chr|hex|bin)": Remedy(
        "makes a string, which a kernel cannot do", PRINT_APART
    ),
    r"_?(heapq|bisect|statistics)\..*": Remedy(_ABSENT, DEVICE_FUNCTION),
    r"(scipy|cupyx?|torch|jax|pandas|sklearn|tensorflow)\..*": Remedy(
        _HOST, f"use its counterpart in `math` if there is one; or else {DEVICE_FUNCTION}"
    ),
}
UNAVAILABLE = Remedy(_ABSENT, DEVICE_FUNCTION)

_EXCEPTIONS = Remedy(
    "a kernel cannot catch this with `try` and `except`", "test for the condition with `if`"
)
_F_STRING = Remedy("a kernel cannot format an f-string or any other string", PRINT_APART)

# By opcode, in any version of Python. Here the problem is a whole sentence.
_SYNTAX = {
    r"IMPORT_\w+": Remedy("a kernel cannot use `import`", "move it to the top of the module"),
    r"(STORE|DELETE)_GLOBAL": Remedy(
        "a kernel cannot assign to a global, whose value is fixed when the kernel is compiled",
        "keep the value in an array, and pass that as an argument",
    ),
    r"BEFORE_WITH|LOAD_SPECIAL": Remedy(
        "a kernel cannot use `with`", "put the `with` around the launch, on the host"
    ),
    r"PUSH_EXC_INFO|CHECK_E\w+_MATCH|RERAISE": _EXCEPTIONS,
    r"GET_AWAITABLE|GET_AITER": Remedy(
        "a kernel cannot use `async` or `await`", "use a plain `def`"
    ),
    r"YIELD_VALUE|GET_YIELD_FROM_ITER": Remedy(
        "a kernel cannot use `yield` or a generator expression",
        "write a loop that uses each value at once, or stores it in an array",
    ),
    r"LOAD_BUILD_CLASS": Remedy(
        "a kernel cannot define a class", "define a namedtuple outside the kernel, or use a tuple"
    ),
    r"UNPACK_EX": Remedy(
        "a kernel cannot unpack into a `*` name", "give each item a name, or index the tuple"
    ),
    r"DICT_(MERGE|UPDATE)": Remedy(
        "a kernel cannot pass arguments with `**`", "pass each by position or by name"
    ),
    r"MATCH_\w+": Remedy(
        "a kernel can `match` only against constants", "use `if` and `elif` for this pattern"
    ),
    r"DELETE_(SUBSCR|ATTR|DEREF)": Remedy(
        "a kernel cannot remove anything with `del`",
        "an array's size is fixed, so overwrite the element or keep a count of those in use",
    ),
    r"FORMAT_\w+|BUILD_STRING|CONVERT_VALUE": _F_STRING,
    r"(LIST_APPEND|SET_ADD|MAP_ADD)": Remedy(f"a comprehension {NO_HEAP}", ALLOCATE),
}

# What those who know C, MATLAB or PyTorch call it.
ARRAY_ATTRIBUTES = {"length": "len(a)", "len": "len(a)", "numel": "a.size", "dim": "a.ndim"}


def for_function(qualified_name: str) -> Remedy | None:
    """Return the remedy for a function that a kernel could not use."""
    return _look_up(_FUNCTIONS, qualified_name)


def for_opcode(opname: str) -> Remedy | None:
    """Return the remedy for the syntax that an instruction of Python's comes from."""
    return _look_up(_SYNTAX, opname)


def _look_up(table: dict[str, Remedy], key: str) -> Remedy | None:
    return next((remedy for pattern, remedy in table.items() if re.fullmatch(pattern, key)), None)
