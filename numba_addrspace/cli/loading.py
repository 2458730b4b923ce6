"""From `file.py:kernel` and the text of a signature to the objects that they name."""

import importlib
import inspect
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import types

import numba_addrspace as nas
from numba_addrspace._numba import CUDADispatcher
from numba_addrspace.cli.failures import CommandError, gist


def load(spec: str) -> tuple[ModuleType, Any]:
    """Import the file of `file.py:kernel`, and return it with the kernel."""
    file, _, name = spec.rpartition(":")
    if not (file and name):
        raise CommandError(f"expected file.py:kernel, not {spec!r}")
    module = _import(Path(file))
    found: Any = module
    for attribute in name.split("."):
        found = getattr(found, attribute, None)
    if not inspect.isfunction(getattr(found, "py_func", found)):
        kernels = [key for key, value in vars(module).items() if is_kernel(value)]
        offer = f"it has {', '.join(kernels)}" if kernels else "it has none that is decorated"
        raise CommandError(f"{file!r} has no kernel {name!r}; {offer}")
    return module, found


def is_kernel(value: Any) -> bool:
    """Tell whether `value` came from `cuda.jit` or `nas.jit`, and is not a device function."""
    return isinstance(value, CUDADispatcher) and not value.targetoptions.get("device")


def _import(given: Path) -> ModuleType:
    try:
        source = given.read_bytes()
    except OSError as error:
        raise CommandError(f"cannot read {str(given)!r}: {error.strerror}") from None

    path = given.absolute()
    root, packages = path.parent, list[str]()
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, packages = root.parent, [root.name, *packages]
    sys.path[:0] = dict.fromkeys([str(root), str(path.parent)])
    sys.argv = [str(given)]

    name = ".".join([*packages, path.stem])
    module = ModuleType(name if name not in sys.modules and name != "__main__" else f"{name}_")
    module.__file__, module.__package__ = str(path), ".".join(packages)
    try:
        if packages:
            importlib.import_module(module.__package__)
        sys.modules.setdefault(module.__name__, module)
        exec(compile(source, path, "exec"), vars(module))
    except nas.AddressSpaceError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f" at line {lines[-1]}" if lines else ""
        hint = "" if isinstance(error, SyntaxError | ImportError) else _GUARD
        raise CommandError(f"importing {str(given)!r} failed{where}: {gist(error)}{hint}") from None
    return module


_GUARD = '. Code that is not to run belongs under `if __name__ == "__main__":`'


def signature(text: str, module: ModuleType) -> tuple[types.Type, ...]:
    """Return the argument types in `text`. It may use Numba's types, spaces and its globals."""
    own_types = {key: value for key, value in vars(module).items() if isinstance(value, types.Type)}
    names = vars(module) | vars(types) | {"nas": nas, **nas.AddressSpace.__members__} | own_types
    try:
        value = eval(text.strip() or "()", names)
    except Exception as error:
        raise CommandError(f"bad signature {text!r}: {gist(error)}") from None
    if getattr(value, "return_type", types.void) != types.void:
        raise CommandError(f"bad signature {text!r}: a kernel returns void")
    items = getattr(value, "args", value) if hasattr(value, "return_type") else value
    items = tuple(items) if isinstance(items, tuple | list) else (items,)
    for item in items:
        if not isinstance(item, types.Type):
            raise CommandError(f"bad signature {text!r}: {item!r} is not a Numba type")
    return items
