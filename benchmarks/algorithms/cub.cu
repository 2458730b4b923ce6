// CUB's algorithms with C linkage. Each returns the bytes of scratch that it needs, or a negated
// CUDA error, and runs on the default stream unless `scratch` is null. A name ends in the dtype of
// the first array. Sizes are 32-bit, which is CUB's faster case.
#define CUB_DISABLE_TOPK_UNSUPPORTED_ARCH_ASSERT  // before Hopper, the batched top-k fails when run
#include <algorithm>
#include <cub/cub.cuh>
#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_segmented_scan.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/iterator>
#include <cuda/std/functional>
#include <thrust/iterator/zip_iterator.h>

using namespace cub;
namespace execution = cuda::execution;
using int32 = int;
using int64 = long;
using uint32 = unsigned;
using uint64 = unsigned long;
using float32 = float;
using float64 = double;

template <class T> struct Below {
  T limit;
  __device__ bool operator()(T x) const { return x < limit; }
};
struct Product {
  float *a, *b;
  __device__ float operator()(int i) const { return a[i] * b[i]; }
};
struct Square {
  __device__ float operator()(float x) const { return x * x; }
};
struct Root {
  __device__ float operator()(float x) const { return sqrtf(x); }
};
struct Transposed {  // both extents are powers of two
  float* x;
  int log_rows, width;
  __device__ float operator()(int i) const {
    return x[(i & ((1 << log_rows) - 1)) * width + (i >> log_rows)];
  }
};

template <class F> auto tabulated(F f) {
  return cuda::make_transform_iterator(cuda::counting_iterator<int>(0), f);
}
template <class T> auto rows_of(T* x, int width) {
  return cuda::make_strided_iterator(cuda::make_counting_iterator(x), width);
}

// The steps of one call share its scratch, so it needs the most that any of them does.
#define STEP(ALGORITHM, ...)                                               \
  {                                                                        \
    size_t size = bytes;                                                   \
    if (int error = ALGORITHM(scratch, size, __VA_ARGS__)) return -error;  \
    needed = std::max(needed, size);                                       \
  }
#define EXPORT(NAME, STEPS, ...)                                        \
  extern "C" long long NAME(void* scratch, size_t bytes, __VA_ARGS__) { \
    size_t needed = 0;                                                  \
    STEPS                                                               \
    return needed;                                                      \
  }

// Whoever trims a result has to wait for its counts, and bring them to the host.
#define READ(COUNTS)                                                                      \
  if (scratch && reads)                                                                   \
    if (int error = cudaMemcpy(pinned(), count, COUNTS * 8, cudaMemcpyDeviceToHost)) return -error;

static void* pinned() {
  static void* memory;
  if (!memory) cudaMallocHost(&memory, 16);
  return memory;
}

#define SCANS(T)                                                                                   \
  EXPORT(inclusive_scan_##T, STEP(DeviceScan::InclusiveSum, x, out, int(n)), T* x, T* out, long n) \
  EXPORT(exclusive_scan_##T, STEP(DeviceScan::ExclusiveSum, x, out, int(n)), T* x, T* out, long n)

#define OF_FLOATS(T)                                                                             \
  EXPORT(reduce_##T, STEP(DeviceReduce::Sum, x, out, int(n)), T* x, T* out, long n)              \
  EXPORT(segmented_reduce_##T,                                                                   \
         STEP(DeviceSegmentedReduce::Sum, x, out, int(n), offsets, offsets + 1), T* x,           \
         int* offsets, T* out, long n)                                                           \
  EXPORT(add_##T,                                                                                \
         STEP(DeviceTransform::Transform, cuda::std::make_tuple(a, b), out, int(n),              \
              cuda::std::plus<T>{}),                                                             \
         T* a, T* b, T* out, long n)                                                             \
  EXPORT(copy_##T, STEP(DeviceTransform::Transform, x, out, int(n), cuda::std::identity{}), T* x, \
         T* out, long n)                                                                         \
  EXPORT(fill_##T, STEP(DeviceTransform::Fill, out, int(n), T(1.5)), T* out, long n)

#define OF_INTEGERS(T)                                                                           \
  EXPORT(histogram_##T,                                                                          \
         STEP(DeviceHistogram::HistogramEven, x, out, int(bins) + 1, T(0), T(bins), int(n)),     \
         T* x, int* out, long bins, long n)                                                      \
  EXPORT(select_##T, STEP(DeviceSelect::If, x, out, count, int(n), Below<T>{T(limit)}) READ(1),  \
         T* x, T* out, long* count, long limit, long n, long reads)                              \
  EXPORT(partition_##T,                                                                          \
         STEP(DevicePartition::If, x, a, b, c, count, int(n), Below<T>{T(first)},                \
              Below<T>{T(second)}) READ(2),                                                      \
         T* x, T* a, T* b, T* c, long* count, long first, long second, long n, long reads)       \
  EXPORT(unique_by_key_##T,                                                                      \
         STEP(DeviceSelect::UniqueByKey, keys, values, a, b, count, int(n)) READ(1), T* keys,    \
         T* values, T* a, T* b, long* count, long n, long reads)

#define RADIX_SORT(T) \
  EXPORT(radix_sort_##T, STEP(DeviceRadixSort::SortKeys, keys, out, int(n)), T* keys, T* out, long n)

#define MERGE_SORT(T)                                                                          \
  EXPORT(merge_sort_##T,                                                                       \
         STEP(DeviceMergeSort::StableSortKeysCopy, keys, out, int(n), cuda::std::less<T>{}),   \
         T* keys, T* out, long n)

#define ARGSORT(T, INDEX)                                                                      \
  EXPORT(argsort_##INDEX##_##T,                                                                \
         STEP(DeviceTransform::Transform, cuda::counting_iterator<INDEX>(0), sequence, int(n), \
              cuda::std::identity{})                                                           \
         STEP(DeviceRadixSort::SortPairs, keys, sorted, sequence, out, int(n)),                \
         T* keys, T* sorted, INDEX* sequence, INDEX* out, long n)

#define SEARCH(NAME, ALGORITHM, INDEX)                                                           \
  EXPORT(NAME##_##INDEX##_uint32,                                                                \
         STEP(ALGORITHM, sorted, int(n), values, int(n), out, cuda::std::less<uint32>{}),        \
         uint32* sorted, uint32* values, INDEX* out, long n)

SCANS(float32) SCANS(float64) SCANS(int32)
OF_FLOATS(float32) OF_FLOATS(float64)
OF_INTEGERS(int32) OF_INTEGERS(int64)
RADIX_SORT(uint32) RADIX_SORT(uint64) RADIX_SORT(int32) RADIX_SORT(int64) RADIX_SORT(float32)
MERGE_SORT(uint32) MERGE_SORT(uint64) MERGE_SORT(float32)
ARGSORT(float32, int32) ARGSORT(float32, int64) ARGSORT(int32, int32)
SEARCH(lower_bound, DeviceFind::LowerBound, int64)
SEARCH(lower_bound, DeviceFind::LowerBound, int32)
SEARCH(upper_bound, DeviceFind::UpperBound, int32)

EXPORT(radix_sort_pairs_uint32, STEP(DeviceRadixSort::SortPairs, keys, a, values, b, int(n)),
       uint32* keys, int* values, uint32* a, int* b, long n)
EXPORT(merge_sort_pairs_uint32,
       STEP(DeviceMergeSort::SortPairsCopy, keys, values, a, b, int(n), cuda::std::less<uint32>{}),
       uint32* keys, int* values, uint32* a, int* b, long n)
EXPORT(segmented_sort_uint32,
       STEP(DeviceSegmentedSort::SortKeys, keys, out, n, segments, offsets, offsets + 1),
       uint32* keys, int* offsets, uint32* out, long n, long segments)
EXPORT(segmented_radix_sort_uint32,
       STEP(DeviceSegmentedRadixSort::SortKeys, keys, out, int(n), int(segments), offsets,
            offsets + 1),
       uint32* keys, int* offsets, uint32* out, long n, long segments)

EXPORT(dot_float32, STEP(DeviceReduce::Sum, tabulated(Product{a, b}), out, int(n)), float* a,
       float* b, float* out, long n)
EXPORT(norm_float32,
       STEP(DeviceReduce::TransformReduce, x, cuda::make_transform_output_iterator(out, Root{}),
            int(n), cuda::std::plus<>{}, Square{}, 0.f),
       float* x, float* out, long n)
EXPORT(argmin_float32, STEP(DeviceReduce::ArgMin, x, extremum, out, n), float* x, float* extremum,
       long* out, long n)
EXPORT(argmax_float32, STEP(DeviceReduce::ArgMax, x, extremum, out, n), float* x, float* extremum,
       long* out, long n)

using IndexAndValue = cuda::std::pair<int, float>;
EXPORT(sum_axis_0_float32,
       STEP(DeviceSegmentedReduce::Sum, tabulated(Transposed{x, __builtin_ctzl(rows), int(width)}),
            out, width, int(rows)),
       float* x, float* out, long rows, long width)
EXPORT(sum_axis_1_float32, STEP(DeviceSegmentedReduce::Sum, x, out, rows, int(width)), float* x,
       float* out, long rows, long width)
EXPORT(argmin_axis_1_float32, STEP(DeviceSegmentedReduce::ArgMin, x, out, rows, int(width)),
       float* x, IndexAndValue* out, long rows, long width)
EXPORT(scan_axis_1_float32,
       STEP(DeviceSegmentedScan::InclusiveSegmentedSum, x, out, offsets, offsets + 1, rows),
       float* x, int* offsets, float* out, long rows)

EXPORT(select_zipped_float32,
       STEP(DeviceSelect::Flagged, thrust::make_zip_iterator(a, b, c), mask,
            thrust::make_zip_iterator(x, y, z), count, n) READ(1),
       float* a, float* b, float* c, bool* mask, float* x, float* y, float* z, long* count, long n,
       long reads)
EXPORT(select_thrice_float32,
       STEP(DeviceSelect::Flagged, a, mask, x, count, n)
       STEP(DeviceSelect::Flagged, b, mask, y, count, n)
       STEP(DeviceSelect::Flagged, c, mask, z, count, n) READ(1),
       float* a, float* b, float* c, bool* mask, float* x, float* y, float* z, long* count, long n,
       long reads)
EXPORT(run_length_encode_int32,
       STEP(DeviceRunLengthEncode::Encode, x, values, lengths, count, int(n)) READ(1), int* x,
       int* values, long* lengths, long* count, long n, long reads)
EXPORT(reduce_by_key_int32,
       STEP(DeviceReduce::ReduceByKey, keys, a, values, b, count, cuda::std::plus<>{}, int(n))
       READ(1),
       int* keys, float* values, int* a, float* b, long* count, long n, long reads)

// Both take CUB's loosest requirements, under which any of several equal values may be chosen.
EXPORT(top_k_float32,
       STEP(DeviceTopK::MaxPairs, x, values, cuda::counting_iterator<long>(0), indices, int(n),
            int(k),
            execution::require(execution::determinism::not_guaranteed,
                               execution::output_ordering::unsorted))
       STEP(DeviceMergeSort::SortPairs, values, indices, int(k), cuda::std::greater<float>{}),
       float* x, float* values, long* indices, long n, long k)
EXPORT(top_50_of_32768_float32,
       STEP(DeviceBatchedTopK::MaxPairs, rows_of(x, 32768), rows_of(values, 50),
            cuda::make_constant_iterator(cuda::counting_iterator<long>(0)), rows_of(indices, 50),
            cuda::args::constant<32768>{}, cuda::args::constant<50>{}, int(rows),
            cuda::std::execution::env{execution::require(execution::determinism::not_guaranteed,
                                                         execution::tie_break::unspecified,
                                                         execution::output_ordering::sorted)}),
       float* x, float* values, long* indices, long rows)

extern "C" long long version() { return CUB_VERSION; }
