#include "tests/random/host_code/helpers.hpp"

#include <ranges>

namespace cgc::test::random::host_code {
namespace {

constexpr const char* check_macros[] = {
    "#define CHECK(...) __VA_ARGS__",
    R"(#define CHECK(...) do { \
    const cudaError_t status = (__VA_ARGS__); \
    if (status != cudaSuccess) { fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorString(status)); exit(1); } \
} while (0))",
    R"(inline void check(cudaError_t status, const char* call, bool stops = true) {
    if (status == cudaSuccess) return;
    printf("%s failed\n", call);
    if (stops) abort();
}
#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__))",
    R"(template <class Status> void check(Status status, int line) {
    if (status) throw std::runtime_error(std::string(cudaGetErrorName(status)) + " at " + std::to_string(line));
}
#define CHECK(...) check((__VA_ARGS__), __LINE__))",
};

/// Each is included if the text before it is found in the program, or in a later one that is included.
constexpr std::pair<const char*, const char*> helpers[] = {
    {"exit(", "#include <cstdlib>"},
    {"abort(", "#include <stdlib.h>"},
    {"std::function", "#include <functional>"},
    {"unique", "#include <memory>"},
    {"std::iota", "#include <numeric>"},
    {"std::runtime_error", "#include <stdexcept>\n#include <string>"},
    {"std::vector", "#include <vector>"},
    {"CHECK(", nullptr},
    {"ceil_div(", "inline int ceil_div(int a, int b) { return (a + b - 1) / b; }"},
    {"device_new<", R"(template <class T> T* device_new(size_t count) {
    void* memory = nullptr;
    CHECK(cudaMalloc(&memory, count * sizeof(T)));
    return static_cast<T*>(memory);
})"},
    {"DeviceFree", "struct DeviceFree { void operator()(void* memory) const { CHECK(cudaFree(memory)); } };"},
    {"DeviceArray<", R"(template <class T> class DeviceArray {
    T* data_ = nullptr;
public:
    DeviceArray() = default;
    explicit DeviceArray(size_t count) { CHECK(cudaMalloc((void**)&data_, count * sizeof(T))); }
    DeviceArray(DeviceArray&& other) noexcept : data_(std::exchange(other.data_, nullptr)) {}
    DeviceArray& operator=(DeviceArray&& other) noexcept { std::swap(data_, other.data_); return *this; }
    ~DeviceArray() { if (data_) CHECK(cudaFree(data_)); }
    T* data() const { return data_; }
};)"},
    {"download(", R"(template <class T> T download(const T* from) {
    T value;
    CHECK(cudaMemcpy(&value, from, sizeof value, cudaMemcpyDeviceToHost));
    return value;
})"},
    {"upload(", R"(template <class T, class V> void upload(T* to, V value) {
    const T converted = value;
    CHECK(cudaMemcpy(to, &converted, sizeof(T), cudaMemcpyHostToDevice));
})"},
    {"put<<<", "template <class T, class V> __global__ void put(T* to, V value) { *to = value; }"},
    {"set_all<", R"(template <class T> __global__ void set_all(T* to, T value, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) to[i] = value;
})"},
    {"synchronised(", "inline unsigned& synchronised(unsigned* p) { CHECK(cudaDeviceSynchronize()); return *p; }"},
    {"Mirror(", R"(struct Mirror {
    unsigned& host;
    unsigned* device;
    explicit Mirror(unsigned& value) : host(value) {
        CHECK(cudaMalloc(&device, sizeof host));
        CHECK(cudaMemcpy(device, &host, sizeof host, cudaMemcpyHostToDevice));
    }
    ~Mirror() {
        CHECK(cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost));
        CHECK(cudaFree(device));
    }
};)"},
    {"Shape(", R"(struct Shape {
    dim3 grid, block;
    size_t shared_bytes;
    Shape(dim3 grid, dim3 block, size_t shared_bytes = 0) : grid(grid), block(block), shared_bytes(shared_bytes) {}
};)"},
    {"LAUNCH(", R"(#define LAUNCH(kernel, shape, on, ...) do { \
    const auto chosen = shape; \
    kernel<<<chosen.grid, chosen.block, chosen.shared_bytes, on>>>(__VA_ARGS__); \
    CHECK(cudaGetLastError()); \
} while (0))"},
    {"launch_forwarding(", R"(template <class Kernel, class... Arguments>
void launch_forwarding(Kernel kernel, const Shape& shape, cudaStream_t on, Arguments&&... arguments) {
    kernel<<<shape.grid, shape.block, shape.shared_bytes, on>>>(std::forward<Arguments>(arguments)...);
})"},
    {"launch_by_addresses(", R"(template <class... Parameters>
void launch_by_addresses(void (*kernel)(Parameters...), Shape shape, cudaStream_t on, std::type_identity_t<Parameters>... values) {
    void* addresses[] = {(void*)&values...};
    CHECK(cudaLaunchKernel((const void*)kernel, shape.grid, shape.block, addresses, shape.shared_bytes, on));
})"},
    {"launch_configured(", R"(template <class Kernel, class... Arguments>
void launch_configured(Kernel kernel, Shape shape, cudaStream_t on, Arguments... arguments) {
    const cudaLaunchConfig_t configuration{shape.grid, shape.block, shape.shared_bytes, on};
    CHECK(cudaLaunchKernelEx(&configuration, kernel, arguments...));
})"},
    {"between_events(", R"(template <class Work> void between_events(cudaStream_t on, Work work) {
    cudaEvent_t events[2];
    for (cudaEvent_t& event : events) CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(events[0], on));
    work();
    CHECK(cudaEventRecord(events[1], on));
    CHECK(cudaEventSynchronize(events[1]));
    for (cudaEvent_t event : events) CHECK(cudaEventDestroy(event));
})"},
    {"iterate(", R"(template <class Test, class Trip> void iterate(Test goes_on, const Trip& trip) {
    for (unsigned counter = 0; goes_on(counter) && trip(counter);) ++counter;
})"},
    {"Task", "struct Task { virtual void run() = 0; virtual ~Task() = default; };"},
};

}  // namespace

std::string helpers_for(const std::string& code, const HostStyle& style) {
    std::string text;
    for (const auto& [use, helper] : std::views::reverse(helpers)) {
        if (code.find(use) == std::string::npos && text.find(use) == std::string::npos) continue;
        text.insert(0, std::string(helper ? helper : check_macros[style.checks % std::size(check_macros)]) + "\n");
    }
    return text;
}

}  // namespace cgc::test::random::host_code
