// cgc/cub.cg
#include <algorithm>
#include <cstring>

#include "runtime/libraries/catalogue.hpp"
#include "runtime/libraries/cub_kernels.hpp"

namespace cgc::libraries {
namespace {

#ifdef CGC_HAS_CUB
const char* enqueue(const Sort& sort, void* workspace, size_t& bytes, Stream stream) {
    return cgc_cub_sort(sort, workspace, bytes, stream);
}

const char* enqueue(const Scan& scan, void* workspace, size_t& bytes, Stream stream) {
    return cgc_cub_scan(scan, workspace, bytes, stream);
}
#else
const char* enqueue(const auto&, void*, size_t&, Stream) {
    return "this cgc was built without nvcc, so it has no kernels";
}
#endif

template <class Work>
void record(const Call& call, const Work& work) {
    size_t bytes = 0;
    const char* problem = enqueue(work, nullptr, bytes, call.stream);
    if (!problem) problem = enqueue(work, call.workspace(bytes), bytes, call.stream);
    if (problem) throw Error(Error::Kind::machine, std::string("CUB failed: ") + problem);
}

void sort_on_cpu(const Sort& sort) {
    std::vector<std::pair<uint64_t, int64_t>> order(sort.count);
    for (int64_t i = 0; i < sort.count; ++i) {
        uint64_t key = 0;
        std::memcpy(&key, static_cast<std::byte*>(sort.keys) + i * sort.key_size, sort.key_size);
        // A short key goes to the top, where its sign is the sign.
        order[i] = {sort.order.encode(key << (64 - 8 * sort.key_size)), i};
    }
    std::ranges::sort(order);
    const auto permute = [&](void* array, size_t size) {
        auto* bytes = static_cast<std::byte*>(array);
        const std::vector<std::byte> before(bytes, bytes + sort.count * size);
        for (const auto& [code, from] : order) bytes = std::copy_n(before.begin() + from * size, size, bytes);
    };
    permute(sort.keys, sort.key_size);
    permute(sort.values, sort.value_size);
}

template <class Key>
void sort(const Call& call, int64_t n, Key* keys, const Array& values, bool descending) {
    Array("keys", keys, n).require_apart(values);
    if (n == 0) return;
    call.note_read(keys, n);
    const Sort work{n,
                    keys,
                    sizeof(Key),
                    reinterpret_cast<void*>(values.address),
                    values.bytes / n,
                    {!std::is_unsigned_v<Key>, !std::is_integral_v<Key>, descending}};
    if (call.on_gpu()) return record(call, work);
    sort_on_cpu(work);
}

template <class Key>
void sort_keys(const Call& call, int64_t n, Key* keys, bool descending) {
    sort(call, n, keys, {"values", static_cast<Key*>(nullptr), 0}, descending);
}

template <class Key, class Value>
void sort_pairs(const Call& call, int64_t n, Key* keys, Value* values, bool descending) {
    call.note_read(values, n);
    sort(call, n, keys, {"values", values, n}, descending);
}

template <class T, bool Inclusive>
void running_sum(const Call& call, int64_t n, const T* x, T* y) {
    Array("y", y, n).require_same_or_apart({"x", x, n});
    if (n == 0) return;
    if (call.on_gpu())
        return record(call, Scan{n, x, y, sizeof(T), !std::is_integral_v<T>, std::is_same_v<T, Bfloat>, Inclusive});
    call.note_read(x, n);
    using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    Sum sum = 0;
    for (int64_t i = 0; i < n; ++i) {
        const auto before = sum;
        sum += static_cast<Sum>(x[i]);
        y[i] = static_cast<T>(Inclusive ? sum : before);
    }
}

template <class T>
void add_algorithms(Catalogue& catalogue) {
    catalogue.add<sort_keys<T>, T>("cub_sort");
    catalogue.add<sort_pairs<T, int32_t>, int32_t>("cub_sort_pairs_" + suffix<T>());
    catalogue.add<sort_pairs<T, int64_t>, int64_t>("cub_sort_pairs_" + suffix<T>());
    catalogue.add<running_sum<T, true>, T>("cub_inclusive_sum");
    catalogue.add<running_sum<T, false>, T>("cub_exclusive_sum");
}

}  // namespace

void add_cub(Catalogue& catalogue) {
    add_algorithms<Half>(catalogue);
    add_algorithms<Bfloat>(catalogue);
    add_algorithms<int32_t>(catalogue);
    add_algorithms<uint32_t>(catalogue);
    add_algorithms<float>(catalogue);
    add_algorithms<int64_t>(catalogue);
    add_algorithms<uint64_t>(catalogue);
    add_algorithms<double>(catalogue);
}

}  // namespace cgc::libraries
