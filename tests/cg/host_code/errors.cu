#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <vector>

__global__ void put(int* y, int v) { *y = v; }

int elsewhere();
void inner(int* y) { put<<<1, 1>>>(y, elsewhere()); }
void outer(int* y) { inner(y); }
void reads_file(int* y) { put<<<1, 1>>>(y, fgetc(fopen("x", "r"))); }
void timed(int* y) { put<<<1, 1>>>(y, time(nullptr)); }
void broken(int* y) { put<<<1, 1>>>(y, no_such_name); }

struct Damaged { NoSuchType member; void run(int* y) { put<<<1, 1>>>(y, 1); } };
void uses_damaged(int* y) { Damaged d; d.run(y); }

void gives_up(int n) { if (n > 3) { printf("too large\n"); exit(1); } }
void grows(int* y, int n) { std::vector<int*> all; for (int i = 0; i < n; i++) { int* p; cudaMalloc(&p, 4); put<<<1, 1>>>(p, i); } }
void unbounded(int n) { int* p; cudaMalloc(&p, n); }
int* kept;
void keep(int* p) { kept = p; }
int use_kept() { return *kept; }

int counter;
void counts(int* y) { put<<<1, 1>>>(y, counter++); }
void once(int* y) { static bool done; if (!done) put<<<1, 1>>>(y, 1); done = true; }

int invalid(NoSuchParameter);
int returns_invalid() { return invalid(1); }
int undeclared(AlsoMissing);
int starts_invalid() { int x = undeclared(1); return x; }
