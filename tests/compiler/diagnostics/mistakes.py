"""Kernels that people get wrong. `# here` marks each line that the error may name."""

import collections
import dataclasses
import heapq
import itertools
import math
import random
import statistics
import time

import numba
import numpy as np
from numba import cuda, float32, int32, int64
from numba.cuda.extending import overload

import numba_addrspace as nas

MISTAKES = {}
PARAMETERS = {"a": float32[::1], "m": float32[:, ::1], "k": int32[::1], "n": int64, "x": float32}
PARAMETERS |= {"z": numba.complex64[::1], "flags": numba.boolean[::1]}
PARAMETERS |= {"points": numba.from_dtype(np.dtype([("mass", "f4"), ("charge", "f4")]))[::1]}

device = cuda.jit(device=True)


def says(problem, fix):
    """Register a kernel, whose parameters have the types that their names have above."""

    def register(kernel):
        MISTAKES[kernel.__name__] = kernel, problem, fix
        return kernel

    return register


def signature_of(kernel):
    code = kernel.__code__
    return tuple(PARAMETERS[name] for name in code.co_varnames[: code.co_argcount])


# Libraries


@says("`np.random.rand`", "numba.cuda.random")
def numpy_random(a):
    a[0] = np.random.rand()  # here


@says("`np.random.normal`", "xoroshiro128p_normal")
def numpy_normal(a):
    a[0] = np.random.normal(0.0, 1.0)  # here


@says("`np.random.seed`", "numba.cuda.random")
def numpy_seed(a, n):
    np.random.seed(n)  # here


@says("`random.random`", "numba.cuda.random")
def python_random(a):
    a[0] = random.random()  # here


@says("`random.randint`", "numba.cuda.random")
def python_randint(k):
    k[0] = random.randint(0, 9)  # here


RNG = np.random.default_rng(0)


@says("RNG", "numba.cuda.random")
def numpy_generator(a):
    a[0] = RNG.random()  # here


@says("`np.random.default_rng`", "numba.cuda.random")
def new_generator(a):
    rng = np.random.default_rng()  # here
    a[0] = rng.random()


@says("`time.time`", "host")
def clock(a):
    a[0] = time.time()  # here


@says("`statistics.mean`", "device=True")
def another_library(a):
    a[0] = statistics.mean(a)  # here


@says("`itertools.product`", "loop")
def product_of_ranges(m):
    for i, j in itertools.product(range(2), range(2)):  # here
        m[i, j] = 0


@says("`heapq.heappush`", "device=True")
def heap(a):
    heapq.heappush(a, 1.0)  # here


@says("`math.factorial`", "device=True")
def factorial(a, n):
    a[0] = math.factorial(n)  # here


@says("`np.linalg.inv`", "host")
def inverse(m):
    m[0, 0] = np.linalg.inv(m)[0, 0]  # here


@says("`np.fft.fft`", "host")
def fourier(a):
    a[0] = np.fft.fft(a)[0].real  # here


@says("`cuda.to_device`", "host")
def host_api(a):
    cuda.to_device(a)  # here


@says("`cuda.device_array`", "cuda.local.array")
def device_array(a):
    a[0] = cuda.device_array(4)[0]  # here


@says("`cuda.synchronize`", "cuda.syncthreads")
def host_barrier(a):
    cuda.synchronize()  # here


@says("`nas.algorithms.reduce`", "nas.block")
def algorithm(a):
    a[0] = nas.algorithms.reduce(a)  # here


# Functions and globals


def square(x):
    return x * x


@says("`square` is a plain Python function", "device=True")
def undecorated(a):
    a[0] = square(a[0])  # here


@nas.jit
def child(a):
    a[0] = 1


@says("launch", "device=True")
def launch_in_a_kernel(a):
    child[1, 1](a)  # here


@says("`sqaure` is not defined", "`square`")
def misspelt_global(a):
    a[0] = sqaure(a[0])  # here  # noqa: F821


@says("`totl` is not defined", "`total`")
def misspelt_local(a):
    total = a[0]
    a[1] = totl + total  # here  # noqa: F821


@says("`threadIdx` is not defined", "`cuda.threadIdx`")
def as_in_c(a):
    a[threadIdx.x] = 0  # here  # noqa: F821


@says("`sqrt` is not defined", "`math.sqrt`")
def not_imported(a):
    a[0] = sqrt(a[0])  # here  # noqa: F821


@says("`total`.* before", "assign")
def never_assigned(a):
    total += a[0]  # here  # noqa: F821
    a[1] = total


WEIGHTS, SETTINGS, STEPS = [0.25, 0.5, 0.25], {"gain": 2.0}, 0


@says("`WEIGHTS`.* list", "tuple")
def global_list(a, n):
    a[0] = WEIGHTS[n]  # here


@says("`SETTINGS`.* dict", "namedtuple")
def global_dict(a):
    a[0] = SETTINGS["gain"]  # here


@dataclasses.dataclass
class Config:
    gain: float = 2.0


CONFIG = Config()


@says("`CONFIG`.* Config", "namedtuple")
def global_object(a):
    a[0] = CONFIG.gain  # here


@says("`Config`.* class", "namedtuple")
def new_object(a):
    a[0] = Config(1.0).gain  # here


NAMES = np.array([None, 1])


@says("`NAMES`.*object", "dtype")
def global_array_of_objects(a):
    a[0] = NAMES[1]  # here


@says("global", "array")
def assigned_global(a):
    global STEPS
    STEPS = 1  # here


# Attributes


@says("`a`.* no attribute `shap`", "`shape`")
def misspelt_attribute(a):
    a[0] = a.shap[0]  # here


@says("no attribute `length`", r"len\(")
def length(a):
    a[0] = a.length  # here


@says("`cuda` has no attribute `threadidx`", "`threadIdx`")
def misspelt_register(a):
    a[cuda.threadidx.x] = 0  # here


@says("`cuda` has no attribute `syncthread`", "`syncthreads`")
def misspelt_barrier(a):
    cuda.syncthread()  # here


@says("no attribute `mul`", "add")
def no_such_atomic(a):
    cuda.atomic.mul(a, 0, 2)  # here


@says("no attribute `mas`", "`mass`")
def misspelt_field(points):
    points[0].mas = 1  # here


@says("no field `chrage`", "`charge`")
def misspelt_key(points, a):
    a[0] = points[0]["chrage"]  # here


Pair = collections.namedtuple("Pair", "low high")


@says("no attribute `hihg`", "`high`")
def misspelt_member(a):
    a[0] = Pair(1, 2).hihg  # here


@says("float32.* no attribute `shape`", "array")
def shape_of_a_number(a):
    a[0] = a[0].shape[0]  # here


@says("`a.append`", "cuda.atomic.add")
def append_to_an_array(a):
    a.append(1.0)  # here


@says("cannot assign to `.shape`", "reshape")
def assigned_shape(a):
    a.shape = (2, 2)  # here


# Indices


@says("index.* float", r"int\(.*math.floor")
def floor_as_index(a):
    a[0] = a[math.floor(a[0])]  # here


@says("index.* float64", r"int\(.*//")
def quotient_as_index(a, n):
    a[n / 2] = 0  # here


@says("index.* float32", r"int\(")
def float_in_a_pair(m, x):
    m[0, x] = 0  # here


@says("`a` has 1 dimension.* 2 indices", "index")
def too_many_indices(a):
    a[0] = a[0, 1]  # here


@says("`m` has 2 dimensions.* 3 indices", "index")
def too_many_indices_to_store(m, n):
    m[n, n, n] = 0  # here


@says("float32.* cannot be indexed", "dimensions")
def indexed_twice(a):
    a[0] = a[0][1]  # here


@says("`x`.* cannot be indexed", "array")
def scalar_as_output(x):
    x[0] = 1  # here


@says("cannot store.* array", "index")
def row_into_an_element(a, m):
    a[0] = m[0]  # here


@says("cannot store.* complex64", r"\.real")
def complex_into_real(a, z):
    a[0] = z[0]  # here


@says("cannot store.* tuple", "index")
def tuple_into_an_element(a):
    a[0] = 1.0, 2.0  # here


@says("index.* array", "loop")
def fancy_index(a, k):
    a[0] = a[k][0]  # here


@says("index.* array", "loop")
def mask(a, flags):
    a[0] = a[flags][0]  # here


@says("tuple.* different types", "one type")
def mixed_tuple(a, n):
    a[0] = (n, 2.5)[n]  # here


@says("tuple.* different types", "one type")
def loop_over_a_mixed_tuple(a, k):
    for each in (a, k):  # here
        each[0] = 0


@says("tuple", "cuda.local.array")
def store_to_a_tuple(a):
    pair = a[0], a[1]
    pair[0] = 1  # here


@says("index 2.* tuple of 2", "index")
def past_the_shape(m):
    m[0, 0] = m.shape[2]  # here


@says("3 names", r"cuda.grid\(3\)")
def unpacked_wrongly(m):
    i, j, k = cuda.grid(2)  # here
    m[i, j] = k


@says("cannot unpack.* int", r"cuda.grid\(2\)")
def unpacked_number(m):
    i, j = cuda.grid(1)  # here
    m[i, j] = 0


@says("cannot loop over `n`", r"range\(")
def loop_over_a_number(a, n):
    for i in n:  # here
        a[i] = 0


# Allocation


@says("run-time size", "cuda.local.array")
def zeros_of_run_time_size(a, n):
    a[0] = np.zeros(n)[0]  # here


@says("run-time size", "cuda.local.array")
def empty_like(a):
    a[0] = np.empty_like(a)[0]  # here


@says("`np.arange`", "range")
def arange(a, n):
    for i in np.arange(n):  # here
        a[i] = 0


@says("`np.linspace`", "loop")
def linspace(a, n):
    a[0] = np.linspace(0, 1, n)[1]  # here


@says("`np.concatenate`", "cuda.local.array")
def concatenate(a):
    a[0] = np.concatenate((a, a))[0]  # here


@says("`np.sort`", "nas.block.*sort")
def sort(a):
    a[0] = np.sort(a)[0]  # here


@says("`a.sort`", "nas.block.*sort")
def sort_method(a):
    a.sort()  # here


@says("`sorted`", "nas.block.*sort")
def python_sorted(a):
    a[0] = sorted(a)[0]  # here


@says("`np.cumsum`", "loop")
def cumsum(a):
    a[0] = np.cumsum(a)[1]  # here


@says("`np.nonzero`", "loop")
def nonzero(a):
    a[0] = np.nonzero(a)[0][0]  # here


@says("run-time size", "cuda.local.array")
def copy(a):
    a.copy()[1] = 0  # here


@says("run-time size", "cuda.local.array")
def astype(a, k):
    k[:2] = a.astype(np.int32)[:2]  # here


@says("list", "cuda.local.array")
def list_display(a, n):
    items = [a[0], a[1]]  # here
    a[2] = items[n]


@says("list", "cuda.local.array")
def empty_list(a):
    items = []  # here
    items.append(a[0])  # here
    a[1] = len(items)


@says("list", "cuda.local.array")
def repeated_list(a, n):
    items = [0.0] * n  # here
    a[1] = items[0]


@says("list|comprehension", "cuda.local.array")
def comprehension(a, n):
    squares = [i * i for i in range(n)]  # here
    a[0] = squares[1]


@says("generator", "loop")
def generator_expression(a):
    a[0] = sum(v * v for v in a)  # here


@says("dict", "cuda.local.array")
def dict_display(a, n):
    table = {1: 2.0, 2: 3.0}  # here
    a[0] = table[n]  # here


@says("dict", "cuda.local.array")
def empty_dict(a, n):
    table = {}  # here
    table[n] = 1.0  # here


@says("set", "cuda.local.array")
def set_display(a, n):
    seen = {n, 2}  # here
    a[0] = len(seen)


@says("`tile`.* not a constant", "nas.constexpr")
def size_from_an_argument(a, n):
    tile = cuda.shared.array(n, float32)  # here
    a[0] = tile[0]


@says("`cuda.local.array`.* `dtype`", "dtype")
def no_dtype(a):
    a[0] = cuda.local.array(4)[0]  # here


@says("`float`", "np.float32")
def python_type_as_dtype(a):
    a[0] = cuda.local.array(4, float)[0]  # here


@says("`cuda.grid`.* constant", "nas.constexpr")
def grid_of_a_variable(a, n):
    a[cuda.grid(n)] = 0  # here


@says("reshape.* contiguous", "index")
def reshape_of_a_column(m):
    m[0, 0] = m[:, 0].reshape(2, 2)[0, 0]  # here


# Strings and statements


@says("f-string", "print")
def f_string(a):
    print(f"a[0] is {a[0]}")  # here


@says("f-string", "print")
def f_string_with_a_format(a):
    print(f"{a[0]:.2f}")  # here


@says("string", "print")
def percent_format(n):
    print("n is %d" % n)  # here  # noqa: UP031


@says("string", "print")
def format_method(n):
    print("n is {}".format(n))  # here  # noqa: UP032


@says("string", "print")
def joined_strings(n):
    print("n is " + str(n))  # here


@says("keyword", "print")
def print_with_end(n):
    print(n, end="")  # here


@says("cannot print", "print")
def print_a_range(n):
    print(range(n))  # here


@says("`try`|`except`", "`if`")
def try_except(a, n):
    try:
        a[0] = 1 / n
    except ZeroDivisionError as error:  # here
        print(error)


@says("`with`", "host")
def with_statement(a):
    with open("log") as file:  # here
        a[0] = file


@says("`yield`", "array")
def generator(a):
    yield a[0]  # here


@says("`import`", "top of the module")
def import_inside(a):
    import cmath  # here

    a[0] = cmath.pi


@says("`del`", "size")
def del_item(a):
    del a[0]  # here


@says("class", "namedtuple")
def class_inside(a):
    class Point:  # here
        pass


@says(r"\*", "index")
def starred_target(m):
    first, *rest = m.shape  # here
    m[0, 0] = first + len(rest)


@says(r"\*\*", "name")
def keyword_dictionary(a):
    a[0] = scale(**SETTINGS)  # here


# Calls, operators and results


@device
def scale(x, gain):
    return x * gain


@says("`scale`.* `gain`", r"scale\(x, gain\)")
def too_few_arguments(a):
    a[0] = scale(a[0])  # here


@says("`scale`.* too many", r"scale\(x, gain\)")
def too_many_arguments(a):
    a[0] = scale(a[0], 1, 2)  # here


@says("`scale`.* `(gian|gain)`", r"scale\(x, gain\)")
def unknown_keyword(a):
    a[0] = scale(a[0], gian=2)  # here


@nas.jit("float32(float32)", device=True)
def halved(x):
    return x / 2


@says("`halved` cannot take.* array", r"\(float32\)")
def against_a_signature(a):
    a[0] = halved(a)  # here


@says("`cuda.atomic.add`", r"the array, the index and the value")
def atomic_on_an_element(a):
    cuda.atomic.add(a[0], 1)  # here


@says("`math.sqrt` cannot take.* array", "element")
def math_of_an_array(a):
    a[0] = math.sqrt(a)  # here


@says("`math.exp` cannot take.* complex64", "cmath")
def math_of_a_complex(z):
    z[0] = math.exp(z[0])  # here


@says("`len` cannot take.* float32", "array")
def length_of_a_number(a, x):
    a[0] = len(x)  # here


@says("`a`.* cannot be called", r"\[")
def called_array(a):
    a[0] = a(1)  # here


@says("`a.shape`.* cannot be called", "parentheses")
def called_shape(a):
    a[0] = a.shape()[0]  # here


@says(r"`\^` cannot take.* float32", r"\*\*")
def caret_as_power(a):
    a[0] = a[0] ^ 2  # here


@says("`&` cannot take.* float32", "parentheses")
def ampersand_as_and(a):
    if a[0] > 0 & a[1] > 0:  # here
        a[0] = 0


@says("`<` cannot take.* complex64", "abs")
def ordered_complex(z):
    if z[0] < z[1]:  # here
        z[0] = 0


@says(r"`\*` cannot take.* cuda.blockDim|Dim3", r"\.x")
def register_without_an_axis(a):
    a[cuda.blockIdx.x * cuda.blockDim] = 0  # here


@says("index", r"\.x")
def index_without_an_axis(a):
    a[cuda.threadIdx] = 0  # here


@says("`<` cannot take.* tuple", r"shape\[0\]")
def compared_with_a_shape(a):
    if cuda.grid(1) < a.shape:  # here
        a[0] = 0


@device
def forgets_to_return(x):
    x * 2


@says("None", "return")
def nothing_returned(a):
    a[0] = forgets_to_return(a[0])  # here


@says("`best`.* float.* array|`best`.* array.* float", "one type")
def two_types(a, m, n):
    best = 0.0  # here
    if n:
        best = m[0]  # here
    a[0] = best


@says("`view`.* 1-d.* 2-d|`view`.* 2-d.* 1-d", "one type")
def two_ranks(m, n):
    view = m  # here
    for _ in range(n):
        view = view[0]  # here


@says("kernel cannot return", "array")
def returned_value(a):
    return a[0]  # here


@device
def one_or_two(x):
    if x > 0:
        return x  # here
    return x, x  # here


@says("`one_or_two` returns.* tuple", "one type")
def two_results(a):
    one_or_two(a[0])  # here


@says("64 bits|too large", "float")
def huge_integer(a):
    a[0] = 100000000000000000000  # here


@device
def forever(x):
    return forever(x)  # here


@says("`forever`", "return")
def no_base_case(a):
    a[0] = forever(a[0])  # here


@device
def nest(x, n):
    if n == 0:
        return 0
    return nest((x, x), n - 1)  # here


@says("`nest` calls itself", "loop")
def doubling_types(a, n):
    a[0] = nest(a[0], n)  # here


@device
def lengthen(items, n):
    if n == 0:
        return 0
    return lengthen(items + (1.0,), n - 1)  # here  # noqa: RUF005


@says("`lengthen` calls itself", "loop")
def growing_types(a, n):
    a[0] = lengthen((1.0,), n)  # here


# Chains of calls


@device
def lookup(table, x):
    return table[x]  # here


@device
def interpolate(table, x):
    return lookup(table, x * 2)  # here


@says("index.* float", r"int\(")
def two_calls_down(a, x):
    a[0] = interpolate(a, x)  # here


@cuda.jit(device=True, inline="always")
def inlined_lookup(table, x):
    return table[x]  # here


@says("index.* float", r"int\(")
def inlined(a, x):
    a[0] = inlined_lookup(a, x)  # here


@device
def collect(x):
    return len([x, x])  # here


@says("list", "cuda.local.array")
def lowered_in_a_callee(a):
    a[0] = collect(a[0])  # here


@device
def imports(x):
    import cmath  # here

    return cmath.pi


@says("`import`", "top of the module")
def bytecode_of_a_callee(a):
    a[0] = imports(a[0])  # here


def first(items):
    raise NotImplementedError


@overload(first, target="cuda")
def _first(items):
    return lambda items: items[0.5]  # here


@says("index.* float", r"int\(")
def in_an_overload(a):
    a[0] = first(a)  # here


@device
def noisy_sum(left, right):
    return left + right + random.random()  # here


@says("`random.random`", "numba.cuda.random")
def in_an_operator(a):
    a[0] = nas.warp.reduce(a[0], noisy_sum)  # here


elsewhere = cuda.declare_device("elsewhere", "float32(float32)")


@device
def calls_c(x):
    return elsewhere(x)  # here


@says("`elsewhere`", "link=")
def not_linked(a):
    a[0] = calls_c(a[0])  # here


@says("cannot carry a variable", "constant message")
def exception_with_a_variable(n):
    raise ValueError("bad", n)  # here


@says("cannot be a condition", r"\.any\(\)")
def array_as_a_condition(a):
    if a > 0:  # here
        a[0] = 1


@says("cannot index `a`", "mask")
def masked(a):
    a[0] = a[a > 0][0]  # here


@says("`cuda.atomic.add`", "2 indices")
def atomic_with_too_few_indices(m):
    cuda.atomic.add(m, 0, 1)  # here


@device
def chosen(how: nas.constexpr):
    if how == "a":
        x = 1
    return x  # here


@says("`x` has no value", "each branch")
def no_branch_is_left(a):
    a[0] = chosen("c")  # here


@says("has no attribute `int`", "Python's own `int`")
def removed_from_numpy(a, x):
    a[np.int(x)] = 0  # here


@says("`a.view` cannot take", "nas.load")
def viewed_as_vectors(a):
    a[0] = a.view(cuda.float32x4)[0].x  # here


@says("cannot store `v`", r"v\.x, v\.y")
def vector_into_a_row(m, x):
    v = cuda.float32x3(x, x, x)
    m[0] = v  # here


@says("in the field `mass`", "float32")
def array_into_a_field(points, a):
    points[0]["mass"] = a  # here


@device
def is_even(n):
    return True if n == 0 else is_odd(n - 1)  # here


@device
def is_odd(n):
    return False if n == 0 else is_even(n - 1)  # here


@says("recursive call of `is_even`", "merge")
def mutual_recursion(flags, n):
    flags[0] = is_even(n)  # here


Segment = collections.namedtuple("Segment", "start end")


@says("Segment with a 1-d array of float32 on .* Segment with a 2-d array", "one type")
def named_tuples_that_differ(a, m, n):
    s = Segment(a, a)
    if n:
        s = Segment(m, a)  # here
    a[0] = s.end[0]
