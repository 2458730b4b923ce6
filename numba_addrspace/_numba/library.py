"""A code library: the LLVM modules of a kernel, and what is compiled and linked from them."""

import dataclasses
import functools
from typing import Any

from cuda.bindings.nvvm import nvvmError
from cuda.core import Linker, ObjectCode
from llvmlite import ir

from numba_addrspace._numba.imports import find, require

require(
    "numba.cuda.codegen:CUDACodeLibrary",
    "_cubin_cache _ensure_cc _entry_name _link_all _linking_files _llvm_strs _lto _max_registers "
    "_linkerinfo_cache _module _nvvm_options _ptx_cache _setup_functions _teardown_functions",
)
_Linker = require("numba.cuda.cudadrv.driver:_Linker", "_get_linker_options _object_codes")


def target_of(library: Any) -> tuple[int, int]:
    """Return the compute capability that `library` would be compiled for now."""
    return library._ensure_cc(None)[:2]


def compiled_for(library: Any) -> tuple[int, int]:
    """Return the compute capability that it was first compiled for."""
    return next(iter(library._ptx_cache))[:2]


def entry_of(library: Any) -> str:
    """Return the symbol of its kernel."""
    return library._entry_name


def uses_lto(library: Any) -> bool:
    """Tell whether it is optimised as it is linked."""
    return library._lto


def is_debug_build(library: Any) -> bool:
    """Tell whether it is compiled with `debug=True`."""
    return "g" in library._nvvm_options


def is_optimised(library: Any) -> bool:
    """Tell whether it is neither a debug build nor compiled with `opt=False`."""
    return not is_debug_build(library) and bool(library._nvvm_options.get("opt", 3))


def is_parsed(library: Any, definition: str) -> bool:
    """Tell whether libNVVM takes this IR. It has two parsers, and picks by target and options."""
    options = {name: x for name, x in library._nvvm_options.items() if name in ("g", "opt")}
    arch = "compute_" + "".join(map(str, library._ensure_cc(None)))
    return _is_parsed(definition, arch=arch, **options)


@functools.cache
def _is_parsed(definition: str, **options: Any) -> bool:
    nvvm, module = "numba.cuda.cudadrv.nvvm", ir.Module()
    module.triple, module.data_layout = "nvptx64-nvidia-cuda", find(f"{nvvm}:NVVM")().data_layout
    find(f"{nvvm}:add_ir_version")(module)
    program = find(f"{nvvm}:CompilationUnit")(options)
    program.add_module(f"{module}\n{definition}".encode())
    try:
        program.verify()
    except (nvvmError, find("numba.cuda.cudadrv.error:NvvmError")):
        return False
    return True


def has_cubin(library: Any) -> bool:
    """Tell whether it has been linked."""
    return bool(library._cubin_cache)


def has_linked_files(library: Any) -> bool:
    """Tell whether it links code that is not Python."""
    return bool(library._linking_files)


def drop_lto(library: Any) -> None:
    """Have it assembled from the PTX that libNVVM makes, with no second round of optimisation."""
    library._lto = False


def with_register_limit(library: Any, registers: int) -> Any:
    """Return a library of the same IR, whose kernel may take no more than so many registers."""
    other = with_ir(library, library.llvm_strs)
    other._max_registers = registers
    return other


def register_limit_of(library: Any) -> int | None:
    """Return the most registers that ptxas is told to use, apart from any `launch_bounds`."""
    return library._max_registers or None


def has_modules(library: Any) -> bool:
    """One from the disk cache has only text."""
    return library._module is not None


def has_callbacks(library: Any) -> bool:
    """Tell whether loading it runs Python. That of float16 only warns if nvJitLink is missing."""
    warning = find("numba.cuda._internal.cuda_fp16:lto_warning_callback")  # slow to import
    setup = [function for function in library._setup_functions if function is not warning]
    return bool(setup or library._teardown_functions)


def has_ir(library: Any) -> bool:
    """Tell whether the texts that libNVVM is given have been settled."""
    return library._llvm_strs is not None


def set_ir(library: Any, texts: list[str]) -> None:
    """Settle them."""
    library._llvm_strs = texts


def forget_ir(library: Any) -> None:
    """Drop them, and the PTX that was made of them."""
    library._llvm_strs = None
    library._ptx_cache.clear()


def with_ir(library: Any, texts: list[str]) -> Any:
    """Return a library that is compiled from `texts`, with the same options and linked files."""
    other = object.__new__(type(library))
    caches: dict[str, Any] = {name: {} for name in vars(library) if name.endswith("_cache")}
    vars(other).update(vars(library), **caches, _llvm_strs=texts)
    return other


def replace_cubin(library: Any, cc: Any, cubin: bytes) -> Any:
    """Make `cubin` its binary for `cc`, and return that as `get_cubin` does."""
    library._cubin_cache[library._ensure_cc(cc)] = code = ObjectCode.from_cubin(cubin)
    return code


def link_log_of(library: Any, cc: Any) -> str:
    """Return what the linker said as it made the binary for `cc`."""
    return library._linkerinfo_cache.get(library._ensure_cc(cc)) or ""


def link_with_log(library: Any) -> tuple[bytes, str]:
    """Link it again, as it was linked, and return the cubin and what ptxas says of it."""
    cc = library._ensure_cc(None)
    stock = _Linker(max_registers=library._max_registers, cc=cc, lto=library._lto)
    library._link_all(stock, cc)
    verbose = {"verbose": True, "ptxas_options": ["-v"], "no_cache": True}
    options = dataclasses.replace(stock._get_linker_options(ptx=False), **verbose)
    linker = Linker(*stock._object_codes, options=options)
    cubin, log = bytes(linker.link("cubin").code), linker.get_info_log()
    linker.close()
    return cubin, log


def linked_code(library: Any) -> list[tuple[str, bytes]]:
    """Return the format and the bytes of the files that it links. With LTO, LTO IR comes as PTX."""
    linker = _Linker(cc=library._ensure_cc(None), lto=library._lto)
    for file in library._linking_files:
        linker.add_file_guess_ext(file)
    codes = linker._object_codes
    found = [(c.code_type, c.code) for c in codes if c.code_type != "ltoir" or not library._lto]
    if len(found) < len(codes):
        linker._object_codes = [code for code in codes if code.code_type == "ltoir"]
        linker.add_ltoir(library.get_ltoir())  # or all the rest would be dead
        found.append(("ptx", linker.get_linked_ptx()))
    return found
