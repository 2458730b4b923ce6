"""The algorithms' kernels are written as a user's could be, but for `guarded_calls`."""

import inspect
import re
from pathlib import Path
from types import ModuleType

import pytest

import numba_addrspace as nas
from benchmarks.shipping.catalogue import CASES
from numba_addrspace import algorithms
from numba_addrspace.algorithms._plan.guarded_calls import call_or_trap, convert
from numba_addrspace.analysis.program import Program
from numba_addrspace.analysis.statements import expression
from numba_addrspace.runtime.stored import kernels_in
from tests.tiers import full

FOLDER = Path(algorithms.__file__).parent


def exports(module):
    for value in map(vars(module).get, module.__all__):
        yield from exports(value) if isinstance(value, ModuleType) else [value]


def callees(kernel):
    """Yield the type of each thing that the algorithms' own lines call in `kernel`."""
    for site in Program(kernel.lowered.library.modules, is_kernel=True).sites():
        call = expression(site.statement, "call")
        if call and Path(site.statement.loc.filename).is_relative_to(FOLDER):
            yield site.function.type(call.func)


def function_of_ours(callee):
    """Return the package's function that has this type, unless it is an algorithm's own Python."""
    if dispatcher := getattr(callee, "dispatcher", None):
        function = dispatcher.py_func
        if Path(inspect.getfile(function)).is_relative_to(FOLDER):
            return None
    else:
        function = getattr(callee, "typing_key", None)
    module = getattr(function, "__module__", None) or ""
    return function if module.startswith(nas.__name__) else None


@full
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"kernel"}))
def test_the_algorithms_use_only_the_public_api_in_kernels(name):
    with nas.emulate():  # which spares the link
        kernels = set(kernels_in(CASES[name].make()))
    called = {function_of_ours(callee) for kernel in kernels for callee in callees(kernel)} - {None}
    assert called
    assert called <= {*exports(nas), call_or_trap, convert}


def test_no_other_module_of_theirs_generates_code():
    """This sees the branches that no plan above takes."""
    internals = re.compile(r"llvmlite|intrinsic|\.lowering|addrspace\.device")
    modules = set(FOLDER.rglob("*.py")) - {Path(inspect.getfile(call_or_trap))}
    assert [path.name for path in modules if internals.search(path.read_text())] == []
