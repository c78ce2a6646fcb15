#include <cstdarg>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

int either_table(int k) {
    int large[8] = {1, 2, 3, 4, 5, 6, 7, 8}, small[2] = {9, 10};
    return (k >= 2 ? large : small)[k];
}
int first_few(int k) {
    const int table[4] = {1, 2, 3, 4};
    return std::accumulate(table, table + k, 0);
}
int bits(int k) { return 100 * __builtin_clz(k) + 10 * __builtin_ctz(k) + __builtin_popcount(k); }
int through_number(int k) {
    int table[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    long address = (long)table;
    address += 4 * k;
    return *(int*)address;
}

struct Shape { virtual int sides() const { return 0; } };
struct Square : Shape { int sides() const override { return 4; } };
int late_object(int k) {
    Shape plain;
    Square square;
    return (k > 1 ? &square : &plain)->sides();
}

int squares[4], serial;
bool fill_squares() { for (int i = 0; i < 4; i++) squares[i] = i * i; return true; }
static bool ready = fill_squares();
const int first_id = serial++, second_id = serial++;
int initialised() { return squares[3] + 10 * second_id; }

struct Big { int counts[100]; int* total; };
int moved(const int* a) {
    const Big zeros{};
    int total = 5;
    Big big = zeros;
    big.total = &total;
    big.counts[a[0]] += 1;
    *big.total += big.counts[3] + big.counts[4];
    return total;
}

struct Scratch {
    explicit Scratch(bool wanted) { if (wanted) cudaMalloc(&p, 8); }
    ~Scratch() { if (p) cudaFree(p); }
    int* p = nullptr;
};
void shuffle(int* a, int k) {
    for (int i = 0; i < a[0]; i++) {
        Scratch scratch(k > 1);
        if (scratch.p) cudaMemcpy(scratch.p, a + 6, 8, cudaMemcpyDefault), cudaMemcpy(a + 7, scratch.p, 4, cudaMemcpyDefault);
    }
    memmove(a + 1, a, a[4] * sizeof(int));
}

int seven_and_clear(int* a) { return a[0] = 0, 7; }
struct Pair { int x, y; };
int tickets;
int next_ticket() { return ++tickets; }
constexpr int bump(int& x) { return ++x; }

__global__ void successor(const int* x, int* y) { *y = *x + 1; }
int ping_pong(int k) {
    int *x, *y;
    cudaMallocManaged(&x, 4);
    cudaMallocManaged(&y, 4);
    *x = 1;
    successor<<<1, 1>>>(x, y);
    for (int i = 0; i < k; i++) {
        std::swap(x, y);
        successor<<<1, 1>>>(x, y);
    }
    return *y;
}

std::vector<int> fours(100, 4);
int global_vector(const int* a, int k) {
    if (k > 1) fours[a[0]] = 3;
    return fours[3] + fours[4];
}

void fatal() { exit(1); }
template <int Depth>
int checked(int k) {
    if (!(k < 100 + Depth)) return fatal(), -1;
    if constexpr (Depth > 0) return checked<Depth - 1>(k);
    return 1;
}

int sum(int count, ...) {
    va_list list;
    va_start(list, count);
    double total = 0;
    while (count-- > 0) total += va_arg(list, int) * va_arg(list, double);
    va_end(list);
    return total + atof("1e3") + strtol("ff", nullptr, 16);
}

int draws() {
    std::minstd_rand engine(1);
    srand(1);
    return rand() % 1000 + 1e9 * std::uniform_real_distribution<double>(0, 1)(engine);
}

template <class F> __global__ void run(F f) { f(); }
constexpr int width = 1;
struct Base { static constexpr int width = 2; };
struct Derived : Base { void write(int* y) { run<<<1, 1>>>([=] __device__() { *y = width; }); } };

#define CLEAR(array) do { cudaMemset(array, 0, sizeof(array)); } while (0)
struct Keeper {
    explicit Keeper(int) : kept(nullptr) {}
    Keeper(const long& value) : kept(&value) {}
    ~Keeper() {}
    long get() const { return *kept; }
    const long* kept;
};
struct Layer { std::vector<int> weights{1, 2}; int* unused; };
int formatted(int k) {
    char text[6], label[16];
    sprintf(label, "step %d", k);
    return snprintf(text, sizeof text, "%02d%s%.1f", 4, "2", 7.25) * 1000 + 10 * atof(text);
}
int layers(int k) {
    std::vector<Layer> all(4);
    all[3].weights[1] = 9;
    return all[k % 4].weights[1];
}
