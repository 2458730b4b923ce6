"""Only `_numba/` touches the private names of Numba, numba-cuda and llvmlite.

Source does not say whose an object is. So outside `_numba/`, a private name counts as Numba's
unless it is shown to be ours or Python's.
"""

import ast
import contextlib
import importlib
import inspect
import pkgutil
import re

import pytest

from numba_addrspace._numba import seams
from numba_addrspace._numba.hooks import Seam
from tests.work import PACKAGE

SOURCES = {path: path.read_text() for path in sorted(PACKAGE.rglob("*.py"))}
INSIDE = {path: text for path, text in SOURCES.items() if path.parent.name == "_numba"}
OUTSIDE = {path: text for path, text in SOURCES.items() if path not in INSIDE}

OF_NAMED_TUPLES = {"_asdict", "_field_defaults", "_make", "_replace"}
# A data model has `_fields` too, so only these modules may read a named tuple's.
READ_FIELDS = "flow", "freezing", "run_report", "schema", "spelling"
# Of Python and PyTorch.
OF_OTHERS = {"_C", "_SimpleCData", "_cuda_getCurrentRawStream", "_getframe"}
OF_OTHERS |= {"_lazy_init", "_torchdynamo_disable"}
OF_METACLASSES = {"_abc_impl", "_is_internal"}  # which set these on every class
# Members of public classes, which are private to users and not to our other modules.
SHARED_AMONG_OURS = {"_kernel", "_kind", "_launch", "_named", "_signatures"}
SHARED_AMONG_OURS |= {"_inputs", "_names", "_run", "_variant_for", "_variants"}

LOOKUP = re.compile(r"(attr|attrgetter|\.get|\.pop|\.setdefault)$")
PUBLIC = {"numba", "numba.cuda", "numba.types", "llvmlite", "llvmlite.ir", "llvmlite.binding"}
PUBLIC |= {"numba.cuda.config", "numba.cuda.runtime"}
WRAPPED = {
    seam._name
    for value in vars(seams).values()
    for seam in (value if isinstance(value, list) else [value])
    if isinstance(seam, Seam)
}


def is_private(name):
    is_ours = name.startswith("_addrspace")  # the notes that we leave on Numba's objects
    return bool(re.fullmatch(r"_[a-zA-Z]\w*[^_\W]|_[a-zA-Z]", name)) and not is_ours


def is_on_self(node):
    return isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("self", "cls")


def members(tree):
    """Return the names of the classes of a module, and those that they define."""
    found = {n.attr for n in ast.walk(tree) if is_on_self(n) and isinstance(n.ctx, ast.Store)}
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    found |= {node.name for node in classes}  # a quoted annotation looks like a key
    for body in (node.body for node in classes):
        found |= {node.name for node in body if isinstance(node, ast.FunctionDef)}
        targets = [getattr(node, "targets", [getattr(node, "target", None)])[0] for node in body]
        found |= {n.id for t in targets if t for n in ast.walk(t) if isinstance(n, ast.Name)}
    return found


def private_uses(tree):
    """Yield each private name that is an attribute, a keyword or a key, with its node."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name) | ast.keyword(arg=name):
                names = [name]
            case ast.Call(func=function, args=keys) if LOOKUP.search(ast.unparse(function)):
                names = strings(keys)
            case ast.Dict(keys=keys):
                names = strings(keys)
            case ast.Subscript(slice=key):
                names = strings([key])
            case _:
                names = []
        yield from ((name, node) for name in names if name and is_private(name))


def strings(nodes):
    return [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def required():
    """Return the names that the adapters check at import."""
    calls = (n for text in INSIDE.values() for n in ast.walk(ast.parse(text)))
    checks = (n for n in calls if isinstance(n, ast.Call) and ast.unparse(n.func) == "require")
    return {name for check in checks for name in check.args[1].value.split()}


REQUIRED = required()
OURS = set().union(*(members(ast.parse(text)) for text in OUTSIDE.values()))


def is_internal_module(name):
    """Tell whether this is a module of theirs that we may not name, or is within one."""
    if not re.fullmatch(r"(numba|numba_cuda|llvmlite)([.:]\w+)*", name) or name in PUBLIC:
        return False
    parent, _, last = name.replace(":", ".").rpartition(".")
    if parent not in PUBLIC or is_private(last):
        return True
    with contextlib.suppress(AttributeError):  # such as `cuda.laneid`, which only a kernel has
        return inspect.ismodule(pkgutil.resolve_name(name))


def dotted_names(tree):
    """Yield what a module imports, reaches through `cuda`, or could look up by a string."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names):
                yield from (f"{module}.{alias.name}" for alias in names)
            case ast.Attribute(value=ast.Name(id="cuda"), attr=name):
                yield f"numba.cuda.{name}"
            case ast.Call(args=args):
                yield from (text for text in strings(args) if ":" in text)


def patches(tree):
    """Yield each assignment that would replace a function which has a seam."""
    for node in ast.walk(tree):
        is_store = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_store and node.attr in WRAPPED and not (is_private(node.attr) or is_on_self(node)):
            yield node.attr


def trespasses(source, reads_fields=False):
    tree = ast.parse(source)
    own, found = members(tree), []
    others = OF_NAMED_TUPLES | OF_OTHERS | ({"_fields"} if reads_fields else set())
    on_self, elsewhere = own | (OURS - REQUIRED), (own - REQUIRED) | SHARED_AMONG_OURS
    for name, node in private_uses(tree):
        if name not in others | (on_self if is_on_self(node) else elsewhere):
            found.append(name)
    return [*found, *filter(is_internal_module, dotted_names(tree)), *patches(tree)]


def test_no_other_module_touches_numbas_internals():
    found = {path: trespasses(text, path.stem in READ_FIELDS) for path, text in OUTSIDE.items()}
    assert {path.name: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "library._ptx_cache.clear()",
        "lower.builder._insert = hook",
        "kernel._never_heard_of",
        "getattr(dispatcher, '_can_compile', True)",
        "vars(library)['_lto']",
        "vars(library).update(_llvm_strs=None)",
        "class Ours(Kernel):\n    def bind(self): self._codelibrary",
        "class Ours:\n    def f(self, library): self._module = library._module",
        "from numba.cuda.codegen import CUDACodeLibrary",
        "import numba.core.types",
        "from numba import _helperlib",
        "from numba import core",
        "from numba.cuda import codegen",
        "cuda.cudadrv.driver.device_memset(a, 0, 8)",
        "pkgutil.resolve_name('numba.cuda.dispatcher:_Kernel')",
        "model._fields",
        "lower.lower_inst = hook",
        "class Ours(Dispatcher):\n    def f(self): self._cache",
    ],
)
def test_each_way_of_touching_them_is_seen(source):
    assert len(trespasses(source)) == 1


def test_no_other_class_overrides_a_private_method_of_numbas():
    parts = (path.relative_to(PACKAGE.parent).with_suffix("").parts for path in OUTSIDE)
    names = [".".join(p).removesuffix(".__init__") for p in parts]
    # These run by themselves, in the simulator or in cuda-gdb.
    apart = "__main__", "._simulator", ".debugger.printers"
    modules = [importlib.import_module(n) for n in names if not any(a in n for a in apart)]
    classes = {c for m in modules for c in vars(m).values() if inspect.isclass(c)}
    overrides = [
        (cls.__name__, name)
        for cls in classes
        if cls.__module__ in names
        for base in cls.__mro__
        if base.__module__.partition(".")[0] in ("numba", "llvmlite")
        for name in vars(cls).keys() & vars(base).keys() - OF_METACLASSES
        if is_private(name)
    ]
    assert overrides == []


def test_the_adapters_check_at_import_each_private_name_that_they_use():
    adapters = [ast.parse(text) for path, text in INSIDE.items() if path.stem != "seams"]
    used = {
        name
        for tree in adapters
        for name, node in private_uses(tree)
        if not (is_on_self(node) and name in members(tree))
    }
    assert used - OF_OTHERS == REQUIRED
