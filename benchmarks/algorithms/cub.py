"""CUB, built by nvcc from the headers of the cuda-cccl wheel, which are the newest."""

import ctypes
import functools
import hashlib
import subprocess
from importlib.metadata import version
from pathlib import Path

SOURCE = Path(__file__).with_name("cub.cu")
BUILD = SOURCE.parents[2] / "build"


def build(cc):
    """Return the path of the library. It is slow to compile, so it is kept."""
    digest = hashlib.sha256(SOURCE.read_bytes() + version("cuda-cccl").encode()).hexdigest()[:12]
    architecture = "sm_{}{}".format(*cc)
    path = BUILD / f"cub-{architecture}-{digest}.so"
    if not path.exists():
        from cuda.cccl import get_include_paths

        path.parent.mkdir(exist_ok=True)
        options = ["-O3", "-std=c++17", "-shared", "-Xcompiler=-fPIC", f"-arch={architecture}"]
        subprocess.run(
            ["nvcc", *options, f"-I{get_include_paths().cub}", SOURCE, "-o", path], check=True
        )
    return path


@functools.cache
def library():
    import cupy

    return ctypes.CDLL(str(build(divmod(int(cupy.cuda.Device().compute_capability), 10))))


def release():
    number = library().version()
    return f"{number // 100000}.{number // 100 % 1000}"


def call(name, *arguments, results=None):
    """Return a function that runs an algorithm on CuPy arrays, with its scratch allocated."""
    import cupy

    function = getattr(library(), f"{name}_{arguments[0].dtype}")
    function.restype = ctypes.c_longlong
    words = [ctypes.c_long(x.data.ptr if isinstance(x, cupy.ndarray) else x) for x in arguments]

    def run():
        if (status := function(*call_words)) < 0:
            raise RuntimeError(f"CUB's {name} gives CUDA error {-status}")
        return results

    if (nbytes := function(None, ctypes.c_size_t(0), *words)) < 0:
        raise RuntimeError(f"CUB's {name} gives CUDA error {-nbytes} when asked for its scratch")
    scratch = cupy.empty(nbytes + 1, cupy.uint8)
    call_words = ctypes.c_void_p(scratch.data.ptr), ctypes.c_size_t(nbytes), *words
    run.scratch_bytes, run.keeps = nbytes, (scratch, arguments)
    return run
