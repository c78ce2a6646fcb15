// What libcgc_cub.so offers. It is the only part of cgc that nvcc builds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define CGC_ON_BOTH __host__ __device__
#else
#define CGC_ON_BOTH
#endif

namespace cgc::libraries {

/// Maps the bits of keys to unsigned integers that ascend in the order wanted, so one sort serves every key of a size.
struct KeyOrder {
    bool is_signed;
    bool is_floating;
    bool descending;

    template <class Bits>
    CGC_ON_BOTH Bits encode(Bits key) const {
        const Bits ascending = key ^ flipped<Bits>(key >= sign<Bits>);
        return descending ? ~ascending : ascending;
    }

    template <class Bits>
    CGC_ON_BOTH Bits decode(Bits code) const {
        const Bits ascending = descending ? ~code : code;
        return ascending ^ flipped<Bits>(ascending < sign<Bits>);
    }

private:
    template <class Bits>
    static constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);

    template <class Bits>
    CGC_ON_BOTH Bits flipped(bool negative) const {
        if (is_floating && negative) return ~Bits{0};
        return is_signed ? sign<Bits> : 0;
    }
};

struct Sort {
    int64_t count;
    void* keys;
    size_t key_size;
    void* values;
    size_t value_size;  ///< 0 for keys alone.
    KeyOrder order;
};

struct Scan {
    int64_t count;
    const void* terms;
    void* sums;
    size_t size;
    bool is_floating;
    bool is_bfloat;
    bool inclusive;
};

// With no workspace these only set `bytes` to what they need. They return null, or the text of CUDA's error.
extern "C" const char* cgc_cub_sort(const Sort& sort, void* workspace, size_t& bytes, void* stream);
extern "C" const char* cgc_cub_scan(const Scan& scan, void* workspace, size_t& bytes, void* stream);

}  // namespace cgc::libraries
