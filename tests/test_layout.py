"""What import-linter does not check of the package's shape."""

import ast
import graphlib
import pkgutil
from collections import Counter

import grimp
import pytest

import numba_addrspace as nas
from numba_addrspace.compiler.mode import Mode
from numba_addrspace.types.array import Facts
from tests.work import PACKAGE

MODULES = [path for path in PACKAGE.rglob("*.py") if not path.stem.startswith("__")]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("numba_addrspace", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_no_import_is_circular_even_within_a_function_or_for_annotations(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > len(MODULES)


def test_each_module_is_imported_so_that_it_registers_its_hooks(imports):
    imported = {name.rpartition(".")[2] for names in imports.values() for name in names}
    unimported = {path.stem for path in MODULES} - imported
    by_name = {name for name in unimported if name.endswith("_command")}
    assert unimported - by_name == {"printers", "reproduction"}  # which run as scripts


def test_no_folder_has_more_than_twenty_modules():
    assert max(Counter(path.parent for path in MODULES).values()) <= 20


def test_no_two_modules_have_one_name():
    assert repeated(path.stem.lstrip("_") for path in MODULES) == []


def test_no_two_classes_have_one_name():
    nodes = (node for path in MODULES for node in ast.walk(ast.parse(path.read_text())))
    assert repeated(n.name.lstrip("_") for n in nodes if isinstance(n, ast.ClassDef)) == []


# A pickled kernel names its mode, and whatever its Python captures, as the first release had them.
PICKLED = {
    "compiler.mode:Mode": Mode,
    "types.space:AddressSpace": nas.AddressSpace,
    "types.array:CUDAArray": nas.CUDAArray,
    "types.array:Facts": Facts,
    "device.aligning:aligned": nas.aligned,
    "device.ordering:fence": nas.fence,
    "device.unrolling:unroll": nas.unroll,
    **{f"device.{n}:": getattr(nas, n) for n in ("atomic", "block", "const", "local")},
    **{f"device.{n}:": getattr(nas, n) for n in ("shared", "warp")},
    **{f"device.access:{n}": getattr(nas, n) for n in ("load", "load_async", "prefetch", "store")},
    **{f"device.copying:{n}": getattr(nas, n) for n in ("copy", "fill")},
    **{f"device.narrowing:{n}": getattr(nas, n) for n in ("cast", "is_in")},
}


@pytest.mark.parametrize("name", PICKLED)
def test_what_a_stored_pickle_may_name_is_still_there(name):
    assert pkgutil.resolve_name(f"numba_addrspace.{name}") is PICKLED[name]
