// Each of CUB's algorithms takes nvcc seconds for each type, so elements of two bytes are widened to four.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "runtime/libraries/cub_kernels.hpp"

namespace cgc::libraries {
namespace {

constexpr unsigned threads = 256, elements_per_thread = 4;

template <class From, class To, class Function>
__global__ void map_elements(const From* from, To* to, int64_t count, Function function) {
    const int64_t first = int64_t{blockIdx.x} * threads * elements_per_thread + threadIdx.x;
    From elements[elements_per_thread];
    for (unsigned k = 0; k < elements_per_thread; ++k) {
        if (first + k * threads < count) elements[k] = from[first + k * threads];
    }
    for (unsigned k = 0; k < elements_per_thread; ++k) {
        if (first + k * threads < count) to[first + k * threads] = function(elements[k]);
    }
}

template <class From, class To, class Function>
void map(const From* from, To* to, int64_t count, Function function, cudaStream_t stream) {
    const unsigned blocks = cuda::ceil_div(count, int64_t{threads * elements_per_thread});
    map_elements<<<blocks, threads, 0, stream>>>(from, to, count, function);
}

/// A short key goes to the top of its code, where its sign is the sign.
template <class Key, class Code>
constexpr int spare_bits = 8 * (sizeof(Code) - sizeof(Key));

template <class Key, class Code>
struct Encode {
    KeyOrder order;
    __device__ Code operator()(Key key) const { return order.encode(Code{key} << spare_bits<Key, Code>); }
};

template <class Key, class Code>
struct Decode {
    KeyOrder order;
    __device__ Key operator()(Code code) const { return order.decode(code) >> spare_bits<Key, Code>; }
};

struct ToFloat {
    template <class T>
    __device__ float operator()(T value) const {
        return static_cast<float>(value);
    }
};

size_t padded(size_t bytes) { return (bytes + 255) / 256 * 256; }

/// The workspace holds a second array of codes, one of values, the first array of codes if the keys have no room for
/// it, and then what CUB asks for.
template <class Key, class Code, class Value>
cudaError_t sort_as(const Sort& sort, char* workspace, size_t& bytes, cudaStream_t stream) {
    constexpr bool widens = sizeof(Key) < sizeof(Code);
    const size_t code_bytes = padded(sort.count * sizeof(Code)), value_bytes = padded(sort.count * sort.value_size);
    const size_t spare_bytes = code_bytes + value_bytes + (widens ? code_bytes : 0);
    const auto at = [&](size_t offset) -> void* { return workspace ? workspace + offset : nullptr; };
    auto* const keys = static_cast<Key*>(sort.keys);
    auto* const first_codes = static_cast<Code*>(widens ? at(code_bytes + value_bytes) : sort.keys);
    cub::DoubleBuffer<Code> codes(first_codes, static_cast<Code*>(at(0)));
    cub::DoubleBuffer<Value> values(static_cast<Value*>(sort.values), static_cast<Value*>(at(code_bytes)));
    size_t own_bytes = workspace ? bytes - spare_bytes : 0;
    const auto run = [&](void* own) {
        return cub::DeviceRadixSort::SortPairs(own, own_bytes, codes, values, sort.count, spare_bits<Key, Code>,
                                               8 * sizeof(Code), stream);
    };
    if (!workspace) {
        const cudaError_t status = run(nullptr);
        bytes = spare_bytes + own_bytes;
        return status;
    }

    const bool recodes = widens || sort.order.is_signed || sort.order.descending;
    if (recodes) map(keys, first_codes, sort.count, Encode<Key, Code>{sort.order}, stream);
    if (const cudaError_t status = run(workspace + spare_bytes)) return status;
    if (recodes || codes.Current() != first_codes)
        map(codes.Current(), keys, sort.count, Decode<Key, Code>{sort.order}, stream);
    if (sort.value_size != 0 && values.Current() != sort.values) {
        cudaMemcpyAsync(sort.values, values.Current(), sort.count * sort.value_size, cudaMemcpyDeviceToDevice, stream);
    }
    return cudaGetLastError();
}

template <class Key, class Code = Key>
auto sort_with_values(size_t size) {
    if (size == 0) return &sort_as<Key, Code, cub::NullType>;
    return size == 4 ? &sort_as<Key, Code, uint32_t> : &sort_as<Key, Code, uint64_t>;
}

template <class T>
cudaError_t scan_as(const Scan& scan, void* workspace, size_t& bytes, cudaStream_t stream) {
    const auto* terms = static_cast<const T*>(scan.terms);
    auto* sums = static_cast<T*>(scan.sums);
    return scan.inclusive ? cub::DeviceScan::InclusiveSum(workspace, bytes, terms, sums, scan.count, stream)
                          : cub::DeviceScan::ExclusiveSum(workspace, bytes, terms, sums, scan.count, stream);
}

/// The workspace holds the floats, and then what CUB asks for.
template <class T>
cudaError_t scan_as_floats(const Scan& scan, void* workspace, size_t& bytes, cudaStream_t stream) {
    const size_t float_bytes = padded(scan.count * sizeof(float));
    auto* const floats = static_cast<float*>(workspace);
    Scan wide = scan;
    wide.terms = wide.sums = floats;
    if (!workspace) {
        const cudaError_t status = scan_as<float>(wide, nullptr, bytes, stream);
        bytes += float_bytes;
        return status;
    }
    size_t own_bytes = bytes - float_bytes;
    map(static_cast<const T*>(scan.terms), floats, scan.count, ToFloat{}, stream);
    if (const cudaError_t status = scan_as<float>(wide, static_cast<char*>(workspace) + float_bytes, own_bytes, stream))
        return status;
    map(floats, static_cast<T*>(scan.sums), scan.count, ToFloat{}, stream);
    return cudaGetLastError();
}

const char* explain(cudaError_t status) { return status == cudaSuccess ? nullptr : cudaGetErrorString(status); }

}  // namespace

const char* cgc_cub_sort(const Sort& sort, void* workspace, size_t& bytes, void* stream) {
    const auto run = sort.key_size == 2   ? sort_with_values<uint16_t, uint32_t>(sort.value_size)
                     : sort.key_size == 4 ? sort_with_values<uint32_t>(sort.value_size)
                                          : sort_with_values<uint64_t>(sort.value_size);
    return explain(run(sort, static_cast<char*>(workspace), bytes, static_cast<cudaStream_t>(stream)));
}

const char* cgc_cub_scan(const Scan& scan, void* workspace, size_t& bytes, void* stream) {
    const auto run = scan.size == 2   ? (scan.is_bfloat ? &scan_as_floats<__nv_bfloat16> : &scan_as_floats<__half>)
                     : scan.size == 4 ? (scan.is_floating ? &scan_as<float> : &scan_as<uint32_t>)
                                      : (scan.is_floating ? &scan_as<double> : &scan_as<uint64_t>);
    return explain(run(scan, workspace, bytes, static_cast<cudaStream_t>(stream)));
}

}  // namespace cgc::libraries
