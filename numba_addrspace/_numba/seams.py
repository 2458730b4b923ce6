"""Every function of Numba and numba-cuda that we wrap."""

from numba_addrspace._numba.hooks import DormantSeam, Seam

_TYPES = "numba.core.types"
_TYPING = "numba.cuda.target:CUDATypingContext"
_INFERENCE = "numba.cuda.core.typeinfer:TypeInferer"
_ARRAYS = "numba.cuda.np.arrayobj"
_LOWER = "numba.cuda.lowering:CUDALower"
_LIBRARY = "numba.cuda.codegen:CUDACodeLibrary"
_KERNEL = "numba.cuda.dispatcher:_Kernel"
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
function_code = Seam("numba.cuda.core.bytecode", "get_code_object", "obj")
can_convert = Seam(_TYPING, "can_convert", "self fromty toty", order="convert_halves can_convert")
unify_pairs = Seam(
    _TYPING,
    "unify_pairs",
    "self first second",
    order="unify_as_numpy unify_in_float32 unify_halves unify_arrays",
)
resolve_function = Seam(
    _TYPING,
    "resolve_function_type",
    "self func args kws",
    order="refuse_field_key place_records call_as_numpy call_in_float32 type_ufuncs "
    "type_vectors type_halves type_views memoise",
)
resolve_getattr = Seam(
    _TYPING, "resolve_getattr", "self typ attr", order="weak_attribute array_attribute attribute"
)
resolve_setitem = Seam(
    _TYPING, "resolve_setitem", "self target index value", order="store_weak type_store"
)
resolve_setattr = Seam(
    _TYPING, "resolve_setattr", "self target attr value", order="refuse_field_attribute assignment"
)
resolve_module_constant = Seam(_TYPING, "resolve_module_constants", "self typ attr")
resolve_default = Seam(_TYPING, "resolve_value_type_prefer_literal", "self value")
inline_closures = Seam(
    "numba.cuda.core.untyped_passes:InlineClosureLikes", "run_pass", "self state"
)
rewrite_untyped = Seam(
    "numba.cuda.core.untyped_passes:GenericRewrites",
    "run_pass",
    "self state",
    order="bind_constants translate_ir rewrite_numpy",
)
inline_call = Seam(
    "numba.cuda.core.untyped_passes:InlineInlinables",
    "_do_work",
    "self state work_list block i expr",
)
inference_pass = Seam(
    "numba.cuda.core.typed_passes:BaseTypeInference",
    "run_pass",
    "self state",
    order="fold_types infer_arrays",
)
begin_inference = Seam(_INFERENCE, "__init__", "self context func_ir")
build_constraints = Seam(_INFERENCE, "build_constraint", "self")
propagate_types = Seam(_INFERENCE, "propagate", "self raise_errors")
infer_call = Seam(
    _INFERENCE,
    "resolve_call",
    "self fnty pos_args kw_args",
    order="unpack_result widen keep_32_bits",
)
constrain_call = Seam(
    "numba.cuda.core.typeinfer:CallConstraint", "resolve", "self typeinfer typevars fnty"
)
infer_constant = Seam(_INFERENCE, "typeof_const", "self inst target const")
infer_global = Seam(_INFERENCE, "typeof_global", "self inst target gvar")
type_setitem = Seam("numba.cuda.typing.arraydecl:SetItemBuffer", "generic", "self args kws")
type_allocation = Seam("numba.cuda.cudadecl:Cuda_array_decl", "apply", "self args kws")
type_atomics = [
    Seam(f"numba.cuda.cudadecl:Cuda_atomic_{name}", "generic", "self args kws")
    for name in ("add", "sub", "max", "min", "nanmax", "nanmin", "exch", "cas", "compare_and_swap")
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
    Seam(
        f"{module}:_IntrinsicTemplate",
        "generic",
        "self args kws",
        order="choose_afresh type_intrinsic",
    )
    for module in _TEMPLATES
]

# Lowering
find_lowering = Seam("numba.cuda.core.base:OverloadSelector", "_find", "self sig")
get_lowering = Seam(
    "numba.cuda.core.base:BaseContext",
    "get_function",
    "self fn sig",
    order="lower_print lower_numpy lower_halves lower_integer_power index_pointer",
)
cast_value = Seam(
    "numba.cuda.core.base:BaseContext",
    "cast",
    "self builder val fromty toty",
    order="refuse_arrays_as_numbers cast_weak cast_halves",
)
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
    "numba.cuda.cudaimpl",
    "_generic_array",
    "context builder shape dtype symbol_name addrspace",
    order="share_symbol align_records allocate_alike",
)
begin_lowering = Seam(
    _LOWER,
    "pre_lower",
    "self",
    order="place_small_arrays find_negative_indices make_shadows take_notes",
)
lower_statement = Seam(_LOWER, "lower_inst", "self inst")
insert_instruction = Seam("llvmlite.ir:IRBuilder", "_insert", "self instr")
lower_assignment = Seam(_LOWER, "lower_assign", "self ty inst")
lower_store = Seam(_LOWER, "lower_setitem", "self target_var index_var value_var signature")
annotate_kernel = Seam("numba.cuda.cudadrv.nvvm", "set_launch_bounds", "kernel launch_bounds")
lower_body = Seam(
    _LOWER,
    "lower_function_body",
    "self",
    order="note_architecture wait_first check_budgets settle_doubts unroll_as_requested",
)
lower_expression = Seam(
    _LOWER,
    "lower_expr",
    "self resty expr",
    order="refuse_none pack_result lower_array_operations lower_as_numpy lower_in_float32 "
    "lower_in_32_bits lower_vectors multiply_out load_with_hint step_range",
)
store_variable = Seam(_LOWER, "storevar", "self value name argidx")
describe_variable = [
    Seam("numba.cuda.debuginfo:CUDADIBuilder", method, f"self builder {operand} name")
    for method, operand in {"mark_variable": "allocavalue", "update_variable": "value"}.items()
]
_CONVENTION = "numba.cuda.core.callconv:MinimalCallConv"
raise_exception = Seam(_CONVENTION, "return_user_exc", "self builder exc")
pass_on_exception = Seam(
    _CONVENTION,
    "return_status_propagate",
    "self builder status",
    order="trap_on_exception report_callee",
)
lower_recursive_call = Seam(_LOWER, "_lower_call_RecursiveCall", "self fnty expr signature")

# Dispatch and code generation
run_pipeline = Seam(
    "numba.cuda.compiler:CUDACompiler",
    "compile_extra",
    "self func",
    order="explain_failure check_program enter_unit",
)
mark_kernel = Seam(
    "numba.cuda.cudadrv.nvvm", "set_cuda_kernel", "function", order="give_ring drain_stores"
)
new_dispatcher = Seam(_DISPATCHER, "__init__", "self py_func", order="adopt_if_typed join_family")
compile_kernel = Seam(
    _DISPATCHER, "compile", "self sig", order="shorten_traceback adopt_compiled compile"
)
compile_device_function = Seam(_DISPATCHER, "compile_device", "self args return_type")
call_template = Seam(
    _DISPATCHER, "get_call_template", "self args kws", order="note_higher_order call_twin"
)
get_overload = Seam(_DISPATCHER, "get_overload", "self sig")
add_overload = Seam(_DISPATCHER, "add_overload", "self kernel argtypes")
build_kernel = Seam(
    _KERNEL,
    "__init__",
    "self py_func argtypes",
    order="link_early sweep_orphans build_typed in_one_chunk",
)
cache_key = Seam("numba.cuda.dispatcher:CUDACache", "_index_key", "self sig codegen")
read_cache = Seam("numba.cuda.dispatcher:CUDACache", "load_overload", "self sig target_context")
load_cached = Seam("numba.cuda.dispatcher:CUDACacheImpl", "rebuild", "self target_context payload")
choose_block = Seam("numba.cuda.dispatcher:ForAll", "_compute_thread_per_block", "self dispatcher")
current_device = Seam("numba.cuda.dispatcher", "get_current_device", "")
library_target = Seam(_LIBRARY, "_ensure_cc", "self cc")
link_cubin = Seam(_LIBRARY, "get_cubin", "self cc", order="read_remarks explain_link link")
linker_options = Seam("numba.cuda.cudadrv.driver:_Linker", "_get_linker_options", "self ptx")
compile_to_ptx = Seam(_LIBRARY, "get_asm_strs", "self cc")
linked_ir = Seam(_LIBRARY, "llvm_strs", "self")
nvrtc_program = Seam("numba.cuda.cudadrv.nvrtc", "Program", "")
load_kernel = Seam(_KERNEL, "bind", "self")
cache_target = Seam("numba.cuda.codegen:JITCUDACodegen", "magic_tuple", "self")
host_buffer = Seam("numba.cuda.cudadrv.driver", "_workaround_for_datetime", "obj")

# Launches and the driver. These are wrapped on first use, since they lie on a warm launch's path.
configure = DormantSeam(_DISPATCHER, "configure", "self griddim blockdim")
for_all = DormantSeam(_DISPATCHER, "forall", "self ntasks")
call_kernel = DormantSeam(_DISPATCHER, "call", "self args launch_config")
synchronizations = [
    DormantSeam(f"numba.cuda.cudadrv.driver:{owner}", "synchronize", "self")
    for owner in ("Context", "Stream")
]
launch = Seam(_KERNEL, "launch", "self args griddim blockdim")
wrap_argument = Seam("numba.cuda.dispatcher", "wrap_arg", "value")
add_callback = Seam("numba.cuda.cudadrv.driver:Stream", "add_callback", "self callback")
load_function = Seam(_LIBRARY, "get_cufunc", "self")

# Finding a GPU, and the NRT's counters. These are wrapped when the emulator is first used.
_DRIVER = "numba.cuda.cudadrv.driver:Driver"
_RUNTIME = "numba.cuda.cudadrv.devices:_Runtime"
driver_is_available = Seam(_DRIVER, "is_available", "self")
driver_error = Seam("numba.cuda", "cuda_error", "")
find_driver_function = Seam(_DRIVER, "__getattr__", "self fname")
get_device = Seam(_DRIVER, "get_device", "self devnum")
list_devices = Seam("numba.cuda.cudadrv.devices:_DeviceList", "lst", "self")
active_context = Seam(_DRIVER, "get_active_context", "self")
get_context = Seam(_RUNTIME, "get_or_create_context", "self devnum")
ensure_context = Seam(_RUNTIME, "ensure_context", "self")
close_contexts = Seam(_RUNTIME, "reset", "self")
_NRT = "numba.cuda.memory_management.nrt:_Runtime"
allocate_nrt = Seam(_NRT, "ensure_allocated", "self")
initialize_nrt = Seam(_NRT, "ensure_initialized", "self")
launch_nrt = Seam(_NRT, "_single_thread_launch", "self module stream name")
