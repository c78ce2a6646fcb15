#include <cstdlib>
#include <vector>

__global__ void put(int* y, int v) { *y = v; }
__global__ void add(int* y, const int* x) { *y += *x; }

// Clears a value at its end.
struct Guard {
    int* place;
    ~Guard() { put<<<1, 1>>>(place, 0); }
    int* get() const { return place; }
};
Guard guard(int* place) { return {place}; }
int first(const std::vector<int>& values) { return values[0]; }
std::vector<int> twice(int k) { return {k, k}; }

int freed_if(bool frees) {
    int* p = new int(7);
    free(frees ? p : nullptr);
    return frees ? 0 : *p;
}

void freed_by_each_trip(int* y, int n) {
    for (int i = 0; i < n; i++) {
        int *a = nullptr, *b = i % 2 ? new int(i) : nullptr, *c, *d;
        if (i % 3 == 0) cudaMalloc(&a, 4);
        if (a) put<<<1, 1>>>(a, 100), add<<<1, 1>>>(y, a);
        if (i % 3 == 0) cudaFree(a);
        delete b;
        cudaMalloc(&c, 4), cudaMalloc(&d, 4);
        put<<<1, 1>>>(c, 1), put<<<1, 1>>>(d, 2);
        for (int j = 0; j < i; j++) std::swap(c, d);
        add<<<1, 1>>>(y, c);
        cudaFree(c), cudaFree(d);
    }
}

__global__ void keep(int** table, int i, int* p) { table[i] = p; }
void kept_by_some_trips(int** table, int n) {
    for (int i = 0; i < n; i++) {
        int* p;
        cudaMalloc(&p, 4);
        if (i % 2) cudaFree(p); else keep<<<1, 1>>>(table, i, p);
    }
}

int stops_after_join(int a, int b) {
    int table[2] = {1, 2}, at = 2;
    if (a > 0 || b > 0) return table[at];
    return 5;
}

struct View { const int* host; int* device; };
__global__ void uses_device(View view) { *view.device = 3; }
__global__ void uses_host(View view) { *view.device = *view.host; }
void views(int* y, bool follows) {
    int local = 4;
    if (follows) uses_host<<<1, 1>>>({&local, y}); else uses_device<<<1, 1>>>({&local, y});
}
void dangles(int* y) { int* p = new int(1); delete p; add<<<1, 1>>>(y, p); }

int counts[1000];
void counts_calls(int* y, int k) { put<<<1, 1>>>(y, counts[k]++); }
void clears_counts() { memset(counts, 0, sizeof counts); }
