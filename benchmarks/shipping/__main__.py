import sys

from numba import cuda

if __name__ == "__main__":  # the processes that compile import this too
    if not cuda.is_available():
        sys.exit("The benchmarks need an NVIDIA GPU and its driver.")
    from benchmarks.shipping import graphs, loading

    print(f"{cuda.get_current_device().name}\n")
    graphs.main()
    print()
    loading.main()
