"""Every private name of Numba and numba-cuda that the package imports or patches.

The layers above take what they need from here while they are imported, so a numba-cuda that lacks
one of these names is refused at once. Names are looked up on demand because the simulator has no
compiler to take them from.
"""

import contextlib
import functools
import importlib
import importlib.metadata
import inspect
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numba import cuda

SIMULATOR: bool = bool(cuda.config.ENABLE_CUDASIM)

_IMPORTS = {
    # Typing
    "AbstractTemplate": "numba.cuda.typing.templates:AbstractTemplate",
    "AllocatorTemplate": "numba.cuda.cudadecl:Cuda_array_decl",
    "CallableTemplate": "numba.cuda.typing.templates:CallableTemplate",
    "Conversion": "numba.core.typeconv:Conversion",
    "CoreForceLiteralArg": "numba.core.errors:ForceLiteralArg",
    "CoreTypingError": "numba.core.errors:TypingError",
    "DispatcherType": "numba.cuda.types.ext_types:CUDADispatcher",
    "ForceLiteralArg": "numba.cuda.core.errors:ForceLiteralArg",
    "NumbaError": "numba.core.errors:NumbaError",
    "TypingError": "numba.cuda.core.errors:TypingError",
    "bfloat16": "numba.cuda.types:bfloat16",
    "core_templates": "numba.core.typing.templates:builtin_registry",
    "cuda_templates": "numba.cuda.typing.templates:builtin_registry",
    "float16": "numba.cuda.types:float16",
    "intrinsic": "numba.cuda.extending:intrinsic",
    "is_signature": "numba.cuda.core.sigutils:is_signature",
    "normalize_signature": "numba.cuda.core.sigutils:normalize_signature",
    "parse_dtype": "numba.cuda.typing.npydecl:parse_dtype",
    "typeof": "numba.cuda.typing.typeof:typeof",
    "typing_registry": "numba.cuda.cudadecl:registry",
    # Numba IR
    "Rewrite": "numba.cuda.core.rewrites:Rewrite",
    "control_flow": "numba.cuda.core.analysis:compute_cfg_from_blocks",
    "numba_ir": "numba.cuda.core.ir",
    "register_rewrite": "numba.cuda.core.rewrites:register_rewrite",
    # Lowering
    "ArrayModel": "numba.core.datamodel.models:ArrayModel",
    "IntegerModel": "numba.core.datamodel.models:IntegerModel",
    "NoLoweringError": "numba.cuda.core.errors:NumbaNotImplementedError",
    "OpaqueModel": "numba.core.datamodel.models:OpaqueModel",
    "RecordModel": "numba.core.datamodel.models:RecordModel",
    "array_lowering": "numba.cuda.np.arrayobj",
    "atomic_indices": "numba.cuda.api_util:normalize_indices",
    "cgutils": "numba.cuda.cgutils",
    "cuda_target": "numba.cuda.descriptor:cuda_target",
    "hinted_element": "numba.cuda.cache_hints:_get_element_pointer",
    "impl_ret_borrowed": "numba.cuda.core.imputils:impl_ret_borrowed",
    "lowering_registry": "numba.cuda.cudaimpl:registry",
    "make_view": "numba.cuda.np.arrayobj:make_view",
    "nvvm_utilities": "numba.cuda.nvvmutils",
    "register_model": "numba.core.datamodel.registry:register_default",
    "without_location": "numba.cuda.debuginfo:suspend_emission",
    # Dispatch and code generation
    "CUDADispatcher": "numba.cuda.dispatcher:CUDADispatcher",
    "Kernel": "numba.cuda.dispatcher:_Kernel",
    "NullCache": "numba.cuda.core.caching:NullCache",
    "StockLinker": "numba.cuda.cudadrv.driver:_Linker",
    "Stream": "numba.cuda.cudadrv.driver:Stream",
    "compiler_lock": "numba.cuda.core.compiler_lock:global_compiler_lock",
    "current_flags": "numba.core.targetconfig:ConfigStack.top_or_none",
    "as_dtype": "numba.cuda.np.numpy_support:as_dtype",
    "driver": "numba.cuda.cudadrv.driver",
    "float16_warning": "numba.cuda._internal.cuda_fp16:lto_warning_callback",
    "llvm_lock": "llvmlite.binding.ffi:lib._lock",
    "normalize_dimensions": "numba.cuda.errors:normalize_kernel_dimensions",
    "supported_ccs": "numba.cuda.cudadrv.nvrtc:get_supported_ccs",
    # Emulator
    "ArgumentHint": "numba.cuda.args:ArgHint",
    "In": "numba.cuda.args:In",
    "MemoryPointer": "numba.cuda.cudadrv.driver:MemoryPointer",
    "c_helpers": "numba._helperlib:c_helpers",
    "device_pointer": "numba.cuda.cudadrv.driver:device_pointer",
    "host_pointer": "numba.cuda.cudadrv.driver:host_pointer",
    "define_stock_atomics": "numba.cuda.cudadrv.nvvm:llvm_replace",
    # Simulator
    "SimulatedKernel": "numba.cuda.simulator.kernel:FakeCUDAKernel",
    "simulated_launch": "numba.cuda.simulator.kernel:_get_kernel_context",
    "SimulatedArgument": "numba.cuda.simulator.cudadrv.devicearray:FakeWithinKernelCUDAArray",
}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _find(_IMPORTS[name])


def _find(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path if ":" in path else f"{path}:")
    except (ImportError, AttributeError) as error:
        raise _unsupported(f"{path} is missing") from error


def _unsupported(reason: str) -> ImportError:
    found = " and ".join(f"{p} {importlib.metadata.version(p)}" for p in ("numba-cuda", "numba"))
    return ImportError(f"numba_addrspace needs numba-cuda>=0.30.4,<0.31. In {found}, {reason}.")


Hook = TypeVar("Hook", bound=Callable[..., Any])


@dataclass(frozen=True)
class Seam:
    """A function, method or property that we wrap, and the parameters that it must begin with.

    Used as a decorator, it routes every call to `hook(stock, ...)`. A hook must leave alone any
    compile that is not typed and meets none of our types: importing changes no kernel.
    """

    owner: str
    name: str
    parameters: str

    def __call__(self, hook: Hook) -> Hook:
        separator = "." if ":" in self.owner else ":"
        path = f"{self.owner}{separator}{self.name}"
        found = _find(path)
        stock: Any = found.fget if isinstance(found, property) else found

        expected = self.parameters.split()
        actual = list(inspect.signature(stock).parameters) if expected else []
        if actual[: len(expected)] != expected:
            raise _unsupported(f"{path} takes {actual}, not {expected}")

        @functools.wraps(stock, updated=())
        def patched(*args: Any, **kwargs: Any) -> Any:
            while len(args) < len(expected) and expected[len(args)] in kwargs:
                args += (kwargs.pop(expected[len(args)]),)  # hooks name parameters their own way
            return hook(stock, *args, **kwargs)

        setattr(_find(self.owner), self.name, patched if found is stock else property(patched))
        return hook


PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
_FRAMES_PER_FUNCTION = 100  # that hooks may add while one function compiles
_room = [0]  # what has been added to the recursion limit, at each compile in progress


@contextlib.contextmanager
def room_for_hooks() -> Iterator[None]:
    """Within one function's compile, our frames do not count towards the recursion limit.

    Numba compiles a callee from within its caller's type inference, which our hooks wrap. They
    would halve the depth of calls that it can compile. The compiler's lock must be held.
    """
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    _room.append(sum(file.startswith(PACKAGE_FOLDER) for file in files) + _FRAMES_PER_FUNCTION)
    more = _room[-1] - _room[-2]
    sys.setrecursionlimit(sys.getrecursionlimit() + more)
    try:
        yield
    finally:
        _room.pop()
        sys.setrecursionlimit(sys.getrecursionlimit() - more)


def forget_device_function(compiled: Any) -> None:
    """Take a device function's compile result out of the target's table of lowerings."""
    with contextlib.suppress(KeyError):  # two dispatchers may list one result
        compiled.target_context.remove_user_function(compiled.entry_point)


_TYPES = "numba.core.types"
_TYPING = "numba.cuda.target:CUDATypingContext"
_INFERENCE = "numba.cuda.core.typeinfer:TypeInferer"
_ARRAYS = "numba.cuda.np.arrayobj"
_DISPATCHER = "numba.cuda.dispatcher:CUDADispatcher"

# Types
array_conversion = Seam(f"{_TYPES}:Array", "can_convert_to", "self typingctx other")
record_conversion = Seam(f"{_TYPES}:Record", "can_convert_to", "self typingctx other")
nditer_views = Seam(f"{_TYPES}:NumpyNdIterType", "views", "self")
array_iterator_yields = [
    Seam(f"{_TYPES}:{iterator}", "yield_type", "self")
    for iterator in ("ArrayIterator", "NumpyFlatType", "NumpyNdEnumerateType")
]

# Type inference
can_convert = Seam(_TYPING, "can_convert", "self fromty toty")
unify_pairs = Seam(_TYPING, "unify_pairs", "self first second")
resolve_function = Seam(_TYPING, "resolve_function_type", "self func args kws")
resolve_getattr = Seam(_TYPING, "resolve_getattr", "self typ attr")
resolve_setattr = Seam(_TYPING, "resolve_setattr", "self target attr value")
resolve_module_constant = Seam(_TYPING, "resolve_module_constants", "self typ attr")
resolve_default = Seam(_TYPING, "resolve_value_type_prefer_literal", "self value")
inline_call = Seam(
    "numba.cuda.core.untyped_passes:InlineInlinables",
    "_do_work",
    "self state work_list block i expr",
)
inference_pass = Seam("numba.cuda.core.typed_passes:BaseTypeInference", "run_pass", "self state")
build_constraints = Seam(_INFERENCE, "build_constraint", "self")
propagate_types = Seam(_INFERENCE, "propagate", "self raise_errors")
infer_call = Seam(_INFERENCE, "resolve_call", "self fnty pos_args kw_args")
infer_constant = Seam(_INFERENCE, "typeof_const", "self inst target const")
infer_global = Seam(_INFERENCE, "typeof_global", "self inst target gvar")
type_setitem = Seam("numba.cuda.typing.arraydecl:SetItemBuffer", "generic", "self args kws")
type_allocation = Seam("numba.cuda.cudadecl:Cuda_array_decl", "apply", "self args kws")
type_bit_moves = [
    Seam(f"numba.cuda.cudadecl:Cuda_atomic_{name}", "generic", "self args kws")
    for name in ("exch", "cas", "compare_and_swap")
]
_TEMPLATES = ("numba.core.typing.templates", "numba.cuda.typing.templates")
build_overload = [
    Seam(f"{module}:_OverloadFunctionTemplate", "_build_impl", "self cache_key args kws")
    for module in _TEMPLATES
]
choose_overload = [
    Seam(f"{module}:_OverloadFunctionTemplate", "_get_impl", "self args kws")
    for module in _TEMPLATES
]
type_intrinsic = [
    Seam(f"{module}:_IntrinsicTemplate", "generic", "self args kws") for module in _TEMPLATES
]

# Lowering
find_lowering = Seam("numba.cuda.core.base:OverloadSelector", "_find", "self sig")
get_lowering = Seam("numba.cuda.core.base:BaseContext", "get_function", "self fn sig")
make_array = Seam(_ARRAYS, "make_array", "array_type")
load_item = Seam(_ARRAYS, "load_item", "context builder arrayty ptr")
store_item = Seam(_ARRAYS, "store_item", "context builder arrayty val ptr")
assign_slice = Seam(_ARRAYS, "fancy_setslice", "context builder sig args index_types indices")
ufunc_operand = Seam("numba.cuda.np.npyimpl", "_prepare_argument", "ctxt bld inp tyinp")
wrap_index = Seam(_ARRAYS, "fix_integer_index", "context builder idxty idx size")
address_item = Seam(
    "numba.cuda.cgutils", "get_item_pointer2", "context builder data shape strides layout inds"
)
slice_stride = Seam("numba.cuda.cpython.slicing", "fix_stride", "builder slice stride")
pointer_add = Seam("numba.cuda.cgutils", "pointer_add", "builder ptr offset return_type")
read_special_register = Seam("numba.cuda.nvvmutils", "call_sreg", "builder name")
allocate = Seam(
    "numba.cuda.cudaimpl", "_generic_array", "context builder shape dtype symbol_name addrspace"
)
begin_lowering = Seam("numba.cuda.lowering:CUDALower", "pre_lower", "self")
lower_body = Seam("numba.cuda.lowering:CUDALower", "lower_function_body", "self")
lower_expression = Seam("numba.cuda.lowering:CUDALower", "lower_expr", "self resty expr")
store_variable = Seam("numba.cuda.lowering:CUDALower", "storevar", "self value name argidx")
describe_variable = [
    Seam("numba.cuda.debuginfo:CUDADIBuilder", method, f"self builder {operand} name")
    for method, operand in {"mark_variable": "allocavalue", "update_variable": "value"}.items()
]
pass_on_exception = Seam(
    "numba.cuda.core.callconv:MinimalCallConv", "return_status_propagate", "self builder status"
)
lower_recursive_call = Seam(
    "numba.cuda.lowering:CUDALower", "_lower_call_RecursiveCall", "self fnty expr signature"
)

# Dispatch and code generation
run_pipeline = Seam("numba.cuda.compiler:CUDACompiler", "compile_extra", "self func")
mark_kernel = Seam("numba.cuda.cudadrv.nvvm", "set_cuda_kernel", "function")
new_dispatcher = Seam(_DISPATCHER, "__init__", "self py_func")
compile_kernel = Seam(_DISPATCHER, "compile", "self sig")
compile_device_function = Seam(_DISPATCHER, "compile_device", "self args return_type")
call_template = Seam(_DISPATCHER, "get_call_template", "self args kws")
get_overload = Seam(_DISPATCHER, "get_overload", "self sig")
add_overload = Seam(_DISPATCHER, "add_overload", "self kernel argtypes")
build_kernel = Seam("numba.cuda.dispatcher:_Kernel", "__init__", "self py_func argtypes")
cache_key = Seam("numba.cuda.dispatcher:CUDACache", "_index_key", "self sig codegen")
load_cached = Seam("numba.cuda.dispatcher:CUDACacheImpl", "rebuild", "self target_context payload")
choose_block = Seam("numba.cuda.dispatcher:ForAll", "_compute_thread_per_block", "self dispatcher")
current_device = Seam("numba.cuda.dispatcher", "get_current_device", "")
library_target = Seam("numba.cuda.codegen:CUDACodeLibrary", "_ensure_cc", "self cc")
link_cubin = Seam("numba.cuda.codegen:CUDACodeLibrary", "get_cubin", "self cc")
linked_ir = Seam("numba.cuda.codegen:CUDACodeLibrary", "llvm_strs", "self")
nvrtc_program = Seam("numba.cuda.cudadrv.nvrtc", "Program", "")
load_kernel = Seam("numba.cuda.dispatcher:_Kernel", "bind", "self")
cache_target = Seam("numba.cuda.codegen:JITCUDACodegen", "magic_tuple", "self")

# Launches and the driver. These are wrapped on first use, since they lie on a warm launch's path.
launch = Seam("numba.cuda.dispatcher:_Kernel", "launch", "self args griddim blockdim")
wrap_argument = Seam("numba.cuda.dispatcher", "wrap_arg", "value")
get_context = Seam("numba.cuda.cudadrv.devices:_Runtime", "get_or_create_context", "self devnum")
ensure_context = Seam("numba.cuda.cudadrv.devices:_Runtime", "ensure_context", "self")
transpose = Seam("numba.cuda.kernels.transpose", "transpose", "a")
transfers = [
    Seam("numba.cuda.cudadrv.driver", name, "dst src size")
    for name in ("host_to_device", "device_to_host", "device_to_device")
]


def _import_array_lowering() -> None:
    """Let numba-cuda compile on NumPy 2.5, where it still asks for `np.row_stack`.

    Delete this when the oldest numba-cuda that we support no longer does.
    """

    def row_stack() -> None: ...

    if "row_stack" not in vars(np):
        vars(np)["row_stack"] = row_stack
        try:
            importlib.import_module(_ARRAYS)
        finally:
            del vars(np)["row_stack"]


if not SIMULATOR:
    _import_array_lowering()
