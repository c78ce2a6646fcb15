#include <algorithm>
#include <array>
#include <vector>

template <int N> __global__ void digit(int* y) { *y = *y * 10 + N; }
void late_kernels(int* y, int k) {
    *y = 0;
    auto kernel = k > 0 ? digit<1> : digit<2>;
    kernel<<<1, 1>>>(y);
    void* arguments[] = {&y};
    cudaLaunchKernel((void*)kernel, 1, 1, arguments);
}

__global__ void add(int* y, int v) { *y += v; }
int moved_difference(int k) {
    int* managed;
    cudaMallocManaged(&managed, 32);
    int* second = (k ? managed + 4 : managed) + 1;
    add<<<1, 1>>>(managed, 1);
    return second - managed;
}

struct Mesh { int* ids; int count; };
int round_trip() {
    int ids[2] = {7, 9};
    Mesh mesh{ids, 0}, *copy;
    cudaMalloc(&copy, sizeof mesh);
    cudaMemcpy(copy, &mesh, sizeof mesh, cudaMemcpyHostToDevice);
    add<<<1, 1>>>(&copy->count, 1);
    cudaMemcpy(&mesh, copy, sizeof mesh, cudaMemcpyDeviceToHost);
    return mesh.ids[mesh.count];
}

__global__ void raise(Mesh mesh) { *mesh.ids += 3; }
int registered() {
    int* memory = (int*)calloc(4, 4);
    cudaHostRegister(memory, 16, 0);
    raise<<<1, 1>>>({memory, 0});
    return *memory;
}

struct Download { int values[100]; virtual ~Download() = default; };
int with_vtable(const int* x) {
    Download download;
    cudaMemcpy(download.values, x, sizeof download.values, cudaMemcpyDeviceToHost);
    return download.values[3];
}

// Each trip has variables that hold host pointers.
void locals_of_trips(int* y, int steps) {
    *y = 0;
    std::vector<int> parts{1, 2};
    for (int t = 0; t < steps; t++) {
        if (t % 2 == 0) for (int part : parts) add<<<1, 1>>>(y, part);
    }
    for (int t = 0, two = 2; t < steps; t++) {
        auto [low, high] = std::minmax(t, two);
        add<<<1, 1>>>(y, 10 * high);
    }
}

void found_index(int* y, int k) { const int ids[] = {7, 4, 9}; add<<<1, 1>>>(y + (std::find(ids, ids + 3, k) - ids), 1000); }
int far_base(int id) { int values[4] = {5, 6, 7, 8}; int* base = values - 1000000; return base[id]; }
int misaligned(const char* p, int count) {
    int sum = 0;
    for (int i = 0, value; i < count; i++, p += 5) cudaMemcpy(&value, p, 4, cudaMemcpyDeviceToHost), sum += value;
    return sum;
}

const int* table() { static const int values[4] = {5, 6, 7, 8}; return values; }
struct Two { int a, b; int* second() { return &b; } };
struct Lazy { int* count = nullptr; bool more(int k) { if (!count) count = new int(0); return (*count)++ < k; } ~Lazy() { delete count; } };
struct Array { int values[4] = {}; int* data() { return values; } ~Array() {} };
Mesh managed_mesh() { int* ids; cudaMallocManaged(&ids, 4); *ids = 3; return {ids, 1}; }
void clear_either(int* a, int* b, bool first) { cudaMemset(first ? a : b, 0, 4); }

// An inner loop that is unrolled many times, and then must run on the device.
int long_unrolled(int k) {
    int sum = 0;
    for (int i = 0; i < 100; i++) for (int j = 0; j < (i < 99 ? 2 : k); j++) sum += 1;
    return sum;
}

struct Stepper {
    int* buffers[2];
    int current = 0;
    std::vector<int> threads{1};
    void step() { add<<<1, threads[0]>>>(buffers[current], 1), current = 1 - current; }
};
void late_member(int* y, int steps) {
    Stepper stepper{{y, y + 1}};
    for (int i = 0; i <= steps; i++) stepper.step();
}

// Each of these has far too many paths to follow one by one.
size_t fibonacci(size_t a) { size_t b = 1; for (int i = 0; i < 60; i++) b = std::exchange(a, b) + b; return a; }
int swapped(int k) { int a = 1, b = 2, *p = &a, *q = &b; for (int i = 0; i < 30; i++) if (k >> i & 1) std::swap(p, q); return *p; }

__constant__ int left, right;
__global__ void both(int* y) { *y = left + 10 * right; }
void either_symbol(int* y, int k) {
    int zero = 0;
    cudaMemcpyToSymbol(left, &zero, 4), cudaMemcpyToSymbol(right, &zero, 4);
    cudaMemcpyToSymbol(k ? right : left, &k, 4);
    both<<<1, 1>>>(y);
}

struct Tally { std::array<int, 2> counts; int* beside; };
int beside_late_stores(const int* x) {
    int value = 7;
    Tally tally{{}, &value};
    for (int i = 0; i < 12; i++) tally.counts[x[i % 2]] += 1;
    return *tally.beside + tally.counts[1];
}
void compared_index(int* y, int k) { int t[4], *p = t + (k & 3); add<<<1, 1>>>(y + (p == t ? 0 : 1), 100); }

struct List { int count; int items[2]; };
int trailing(const int* x) {
    List* list = (List*)calloc(1, sizeof(List) + 24);
    for (int i = 0; i < 8; i++) list->items[i] = i;
    return list->items[x[5]];
}
