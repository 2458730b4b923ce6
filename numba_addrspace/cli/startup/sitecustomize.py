"""Starts the emulator in each interpreter that a program under `run --emulate` starts.

It waits for `numba.cuda` to be imported. So a child with no kernels pays nothing and needs none of
our package, and one that configures Numba before it imports it is obeyed.
"""

import importlib.machinery
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NoReturn

OPTIONS = "NUMBA_ADDRSPACE_EMULATE"  # JSON: the keywords of `emulate`, `install` and `Adviser`
FOLDER = os.path.dirname(os.path.abspath(__file__))

_OUT_OF_SCOPE = "{} needs a real GPU, and `numba-addrspace run --emulate` emulates only Numba's"

Execute = Callable[[ModuleType], None]


class _ImportHook:
    """A finder that runs `hook(execute, module)` in place of the bodies of some modules."""

    def __init__(self, names: Sequence[str], hook: Callable[[Execute, ModuleType], None]) -> None:
        self._names, self._hook = names, hook
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self._names:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _ImportHook))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _HookedLoader(spec.loader, self._hook)  # type: ignore[assignment]
        return spec


class _HookedLoader:
    def __init__(self, loader: Any, hook: Callable[[Execute, ModuleType], None]) -> None:
        self._loader, self._hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._hook(self._loader.exec_module, module)


def keep_other_libraries_off_gpus() -> None:
    """Have CuPy and PyTorch say that they are not emulated, where they would look for a GPU."""
    _ImportHook(["cupy"], _refuse_cupy)
    _ImportHook(["torch.cuda"], _hide_gpus_from_pytorch)


def _refuse_cupy(execute: Execute, module: ModuleType) -> NoReturn:
    """It does nothing without a GPU. Programs to which it is optional catch this class."""
    raise ModuleNotFoundError(_OUT_OF_SCOPE.format("CuPy"), name="cupy")


def _hide_gpus_from_pytorch(execute: Execute, module: ModuleType) -> None:
    """Its first use of a GPU, whether from Python or from C++, goes through `_lazy_init`."""

    def refuse() -> NoReturn:
        raise RuntimeError(_OUT_OF_SCOPE.format("PyTorch's device 'cuda'"))

    execute(module)
    vars(module).update(is_available=lambda: False, device_count=lambda: 0, _lazy_init=refuse)


def environment(options: dict[str, Any]) -> dict[str, str]:
    """Return the variables with which a new interpreter emulates."""
    paths = filter(None, [FOLDER, os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths), OPTIONS: json.dumps(options)}


def start(options: dict[str, Any]) -> None:
    """Emulate this process."""
    import numba_addrspace as nas
    from numba_addrspace.runtime.emulation import emulate_process

    emulator = emulate_process(**options["emulate"])
    if options["install"] is not None:
        nas.install(**options["install"])
    if options["advice"] is not None:
        from numba_addrspace.cli.program_advice import Adviser

        emulator.watcher = Adviser(**options["advice"])


def _start_with_numba_cuda(options: dict[str, Any]) -> None:
    """Our package imports `numba.cuda`, so wait for the end of whichever import began first."""
    begun: list[ModuleType] = []

    def execute_and_start(execute: Execute, module: ModuleType) -> None:
        begun.append(module)
        try:
            execute(module)
        except BaseException:
            begun.remove(module)
            raise
        if begun[0] is module and not sys.modules["numba.cuda"].config.ENABLE_CUDASIM:
            vars(sys.modules["numba"]).setdefault("cuda", sys.modules["numba.cuda"])
            start(options)

    _ImportHook(["numba.cuda", "numba_addrspace"], execute_and_start)


def _run_the_shadowed_module() -> None:
    """Run the `sitecustomize` that Python would have found without this folder."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != FOLDER]
    if (spec := importlib.machinery.PathFinder.find_spec(__name__)) and spec.loader:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if OPTIONS in os.environ:
        keep_other_libraries_off_gpus()
        _start_with_numba_cuda(json.loads(os.environ[OPTIONS]))
    _run_the_shadowed_module()
