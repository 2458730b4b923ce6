"""What we import from the internals of Numba and numba-cuda, and the checks that it is there."""

import importlib.metadata
import inspect
import pkgutil
from typing import Any

NAMES = {
    # Typing
    "AbstractTemplate": "numba.cuda.typing.templates:AbstractTemplate",
    "AllocatorTemplate": "numba.cuda.cudadecl:Cuda_array_decl",
    "AttributeTemplate": "numba.cuda.typing.templates:AttributeTemplate",
    "CallableTemplate": "numba.cuda.typing.templates:CallableTemplate",
    "Conversion": "numba.core.typeconv:Conversion",
    "CoreForceLiteralArg": "numba.core.errors:ForceLiteralArg",
    "CoreTypingError": "numba.core.errors:TypingError",
    "DispatcherType": "numba.cuda.types.ext_types:CUDADispatcher",
    "ForceLiteralArg": "numba.cuda.core.errors:ForceLiteralArg",
    "NumbaError": "numba.core.errors:NumbaError",
    "Signature": "numba.cuda.typing.templates:Signature",
    "TypingError": "numba.cuda.core.errors:TypingError",
    "bfloat16": "numba.cuda.types:bfloat16",
    "core_templates": "numba.core.typing.templates:builtin_registry",
    "cuda_templates": "numba.cuda.typing.templates:builtin_registry",
    "float16": "numba.cuda.types:float16",
    "intrinsic": "numba.cuda.extending:intrinsic",
    "cpu_intrinsic": "numba.extending:intrinsic",
    "is_signature": "numba.cuda.core.sigutils:is_signature",
    "normalize_signature": "numba.cuda.core.sigutils:normalize_signature",
    "parse_dtype": "numba.cuda.typing.npydecl:parse_dtype",
    "typeof": "numba.cuda.typing.typeof:typeof",
    "typeof_impl": "numba.cuda.typing.typeof:typeof_impl",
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
    "OmittedModel": "numba.core.datamodel.models:OmittedArgDataModel",
    "OpaqueModel": "numba.core.datamodel.models:OpaqueModel",
    "PrimitiveModel": "numba.core.datamodel.models:PrimitiveModel",
    "RecordModel": "numba.core.datamodel.models:RecordModel",
    "StructModel": "numba.core.datamodel.models:StructModel",
    "array_lowering": "numba.cuda.np.arrayobj",
    "atomic_indices": "numba.cuda.api_util:normalize_indices",
    "cgutils": "numba.cuda.cgutils",
    "cuda_target": "numba.cuda.descriptor:cuda_target",
    "hinted_element": "numba.cuda.cache_hints:_get_element_pointer",
    "impl_ret_borrowed": "numba.cuda.core.imputils:impl_ret_borrowed",
    "libdevice": "numba.cuda.libdevice",
    "lowering_registry": "numba.cuda.cudaimpl:registry",
    "make_view": "numba.cuda.np.arrayobj:make_view",
    "nvvm_utilities": "numba.cuda.nvvmutils",
    "print_item": "numba.cuda.printimpl:print_item",
    "register_model": "numba.core.datamodel.registry:register_default",
    "without_location": "numba.cuda.debuginfo:suspend_emission",
    # Dispatch and code generation
    "CUDADispatcher": "numba.cuda.dispatcher:CUDADispatcher",
    "Kernel": "numba.cuda.dispatcher:_Kernel",
    "ForAll": "numba.cuda.dispatcher:ForAll",
    "LaunchConfiguration": "numba.cuda.dispatcher:_LaunchConfiguration",
    "PerformanceWarning": "numba.cuda.core.errors:NumbaPerformanceWarning",
    "Stream": "numba.cuda.cudadrv.driver:Stream",
    "compiler_lock": "numba.cuda.core.compiler_lock:global_compiler_lock",
    "current_flags": "numba.core.targetconfig:ConfigStack.top_or_none",
    "as_dtype": "numba.cuda.np.numpy_support:as_dtype",
    "driver": "numba.cuda.cudadrv.driver",
    "from_dtype": "numba.cuda.np.numpy_support:from_dtype",
    "llvm_lock": "llvmlite.binding.ffi:lib._lock",
    "normalize_dimensions": "numba.cuda.errors:normalize_kernel_dimensions",
    "supported_ccs": "numba.cuda.cudadrv.nvrtc:get_supported_ccs",
    # Emulator
    "ArgumentHint": "numba.cuda.args:ArgHint",
    "HostBuffer": "numba.cuda.cext.mviewbuf:MemAlloc",
    "In": "numba.cuda.args:In",
    "ManagedDevice": "numba.cuda.cudadrv.devices:_DeviceContextManager",
    "c_helpers": "numba._helperlib:c_helpers",
    "device_pointer": "numba.cuda.cudadrv.driver:device_pointer",
    "define_stock_atomics": "numba.cuda.cudadrv.nvvm:llvm_replace",
    # Simulator
    "SimulatedKernel": "numba.cuda.simulator.kernel:FakeCUDAKernel",
    "simulated_launch": "numba.cuda.simulator.kernel:_get_kernel_context",
    "SimulatedArgument": "numba.cuda.simulator.cudadrv.devicearray:FakeWithinKernelCUDAArray",
}


def find(path: str) -> Any:
    """Return the module, or the `module:name`, at `path`."""
    try:
        return pkgutil.resolve_name(path if ":" in path else f"{path}:")
    except (ImportError, AttributeError) as error:
        raise unsupported(f"{path} is missing") from error


def require(path: str, attributes: str) -> Any:
    """Return a class whose instances have these attributes, or a function that makes such a class.

    An attribute that the class lacks must at least be named in the code that would set it.
    """
    owner = find(path)
    makers = [owner, *(base.__init__ for base in getattr(owner, "__mro__", ()))]
    codes = [f.__code__ for f in map(inspect.unwrap, makers) if inspect.isfunction(f)]
    named = [name for code in codes for name in code.co_names + code.co_consts]
    named += [name for keys in named if isinstance(keys, tuple) for name in keys]
    for name in attributes.split():
        if not (hasattr(owner, name) or name in named):
            raise unsupported(f"{path}.{name} is missing")
    return owner


def unsupported(reason: str) -> ImportError:
    """Return the error for a release that we cannot work with."""
    found = " and ".join(f"{p} {importlib.metadata.version(p)}" for p in ("numba-cuda", "numba"))
    return ImportError(f"numba_addrspace needs numba-cuda>=0.30.4,<0.31. In {found}, {reason}.")
