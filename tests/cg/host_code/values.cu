#include <cmath>
#include <vector>
#include <string>

struct Grid { int n; int blocks = (n + 255) / 256; };
float weights[6] = {1, 2, 3, 4, 5, 6};
struct Table { int entries[10]; int get() { return 1; } int get() const { return 2; } ~Table() {} };
struct Options { unsigned fast : 1, levels : 4; int n; Options() : fast(1), levels(3), n(8) {} };
struct Owner { int* data; Owner() { cudaMalloc(&data, 4); } };
struct Ring { int slots[2]; int* head; Ring() : slots{1, 2}, head(slots) {} int get() { return *head; } };
struct Raiser { int* value; ~Raiser() { *value += 1; } };
struct Shape {
    int total = 1;
    Shape(int, int second) : total(second) {}
    Shape(std::initializer_list<int> extents) { for (int extent : extents) total *= extent; }
};
struct Counter { int value; };
template <class T> constexpr int take(T&& value) { return value++; }
constexpr int next(Counter& counter) { return ++counter.value; }
constexpr int next(const Counter& counter) { return counter.value + 1; }
int round(int n) { return (n + 31) / 32 * 32; }
long widen(int n) { return n; }

#define TIMES(count, call) for (i = 0; i < count; i++) call
#define CLEAR(row) cudaMemset(row, 0, sizeof(row))
#define DECLARE(name) int name = 5
__global__ void put(int* y, int v) { *y = v; }
__global__ void increment(const int* x, int* y) { *y = *x + 1; }
void layer(const int* x, int* y) { increment<<<1, 1>>>(x, y); }

void library(int* r, double x) {
    int power;
    double whole;
    char text[32];
    cudaStream_t streams[2];
    r[0] = 1000 * std::frexp(x, &power);
    r[1] = 10 * std::modf(x, &whole) + 100 * whole + 1000 * power;
    r[2] = std::ilogb(x) + std::scalbn(1.0f, 2) + std::stof("16");
    r[3] = std::to_string(1.5).size();
    r[4] = sprintf(text, "%.0d", 0) + 10 * sprintf(text, "%+u%%", 5) + 100 * sprintf(text, "%.*f", -1, 1.5);
    cudaStreamCreate(&streams[0]), cudaStreamCreate(&streams[1]);
    r[5] = streams[0] != streams[1];
}

// Start-up code that names no mutable global.
Counter* const registry = new Counter{0};
struct Entry { Entry(int k) { registry->value += k; } };
static Entry first(3), second(4);
int level, mode;
struct Base { virtual int go() { return 0; } };
struct Derived : Base { int go() override { return level = 40; } };
int run(Base&& base) { return base.go(); }
int ignored = run(Derived());
__attribute__((constructor)) static void set_up() { mode = 300; }
int started() { return registry->value + level + mode; }

template <class F> __global__ void once(F f) { f(); }
enum Flags { one = 1 };
struct Pair { float a; int b; };
template <double A, Pair P, Flags F> __global__ void exact(double* d) { d[0] = A, d[1] = P.a, d[2] = F; }
struct Cell { int v = 1; };
__device__ int pick(double) { return 100; }
namespace fast { __device__ int pick(int) { return 200; } }
struct Solver {
    struct Cell { int v = 2; };
    static __device__ int tens(int i) { return 10 * i; }
    static void run(double* d) {
        using namespace fast;
        constexpr float lowest = -INFINITY;
        exact<0.123456789012, Pair{1.23456789f, 2}, Flags(0)><<<1, 1>>>(d);
        once<<<1, 1>>>([=] __device__() { Cell cell; d[3] = fmaxf(lowest, cell.v + tens(3) + pick(1)); });
    }
};

int late_text(int k) { char text[32] = ""; sprintf(text, "id=%d", k); return atoi(text + 3); }
int has_used_memory() { size_t free, total; cudaMemGetInfo(&free, &total); return free < total; }
void any_device() { cudaSetDevice(clock() & 1); }
extern int generator;
enum { unnamed };
template <class T> __global__ void generic(T) {}
void passes_unnamed() { generic<<<1, 1>>>(unnamed); }

int start() { return 5; }
int ticket() { static int next = start(); return next++; }
int* const hidden = new int(0);
int hidden_ticket() { return ++*hidden; }
int calls;
int calls_so_far() { return calls; }
int owned_ticket() { static Counter* counter = new Counter{0}; return ++counter->value; }

constexpr int width = 1;
namespace inner {
void hidden_later(int* y) { once<<<1, 1>>>([=] __device__() { *y = width; }); }
constexpr int width = 2;
}
__global__ void slow_step() {}
__global__ void fast_step() {}
void renamed_later() { slow_step<<<1, 1>>>(); }
#define slow_step fast_step
struct Both { int a, b; ~Both() {} };
int clear(int* x) { return cudaMemset(x, 0, 8); }
int extra;
const std::vector<int*> options{&extra};
static int applied = *options[0] = 5000;
