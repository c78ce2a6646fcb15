// The sixteen pipelines, wired by hand. As an expert would, they reuse temporaries where that adds no edge.
#include <algorithm>
#include <utility>

#include "tools/bench/plan.cuh"

#define main edges_main
#include "examples/edges/filters.cu"
#undef main
#include "examples/bfs/frontier.cu"
#include "examples/bitonic_sort/bitonic.cu"
#include "examples/conjugate_gradient/spmv.cu"
#include "examples/tone_map/tone_map.cu"
#include "examples/transformer/layers.cu"
#include "tools/bench/pipelines/adam.cu"
#include "tools/bench/pipelines/channels.cu"
#include "tools/bench/pipelines/fdtd.cu"
#include "tools/bench/pipelines/heat2d.cu"
#include "tools/bench/pipelines/heat3d.cu"
#include "tools/bench/pipelines/lbm.cu"
#include "tools/bench/pipelines/rows.cu"
#include "tools/bench/pipelines/shallow.cu"
#include "tools/bench/pipelines/solver.cu"
#include "tools/bench/pipelines/unsharp.cu"
#include "tools/bench/pipelines/wave.cu"

namespace {

unsigned ceil_div(int a, int b) { return (a + b - 1) / b; }
Shape line(int n) { return {ceil_div(n, 256), 256}; }
const Shape one_thread{1, 1};

// Only the graph's own form of a kernel refers to the device runtime.
template <bool in_graph>
__device__ void go_again(Condition condition, bool again) {
    if constexpr (in_graph) {
        cudaGraphSetConditional(condition.handle, again);
    } else {
        *condition.host_flag = again;
    }
}

__global__ void nothing(int) {}

void wire_empty(Plan& plan) { plan.head.then(nothing, one_thread, 0); }

void wire_tone_map(Plan& plan) {
    const int n = plan.size("n");
    float *a = plan.temporary(n), *b = plan.temporary(n);
    plan.head.then(subtract_black, line(n), plan.array("light"), a, 0.002f, n);
    plan.head.then(expose, line(n), a, b, 4.0f, n);
    plan.head.then(compress, line(n), b, a, n);
    plan.head.then(encode, line(n), a, b, n);
    plan.head.then(stretch, line(n), b, a, 1.2f, n);
    plan.head.then(clip, line(n), a, plan.array("display"), n);
}

void wire_edges(Plan& plan) {
    const int h = plan.size("h"), w = plan.size("w"), n = h * w;
    const Shape tiles{{ceil_div(w, TILE), ceil_div(h, TILE)}, {TILE, TILE}};
    uint8_t* smooth = plan.temporary<uint8_t>(n);
    float *gx = plan.temporary(n), *gy = plan.temporary(n), *strength = plan.temporary(n), *ridge = plan.temporary(n);
    Steps& steps = plan.head;
    const int blurred = steps.then(blur, tiles, plan.array<uint8_t>("image"), smooth, w, h);
    const int x = steps.add({blurred}, sobel_x, tiles, smooth, gx, w, h);
    const int y = steps.add({blurred}, sobel_y, tiles, smooth, gy, w, h);
    steps.add({x, y}, magnitude, line(n), gx, gy, strength, n);
    steps.then(thin, tiles, strength, gx, gy, ridge, w, h);
    steps.then(binarise, line(n), ridge, plan.array<uint8_t>("mask"), 60.0f, n);
}

void wire_fdtd(Plan& plan) {
    const int n = plan.size("n");
    const Shape tiles{{ceil_div(n, 32), ceil_div(n, 8)}, {32, 8}};
    float *ex = plan.array("ex"), *ey = plan.array("ey"), *hz = plan.array("hz");
    for (int step = 0, z = Steps::none; step < plan.size("steps"); step++) {
        const int y = plan.head.add({z}, update_ey, tiles, ey, hz, plan.array("source"), step, n);
        const int x = plan.head.add({z}, update_ex, tiles, ex, hz, n);
        z = plan.head.add({x, y}, update_hz, tiles, hz, ex, ey, n);
    }
}

struct SolverScalars {
    float rr, pq, next, goal;
    int steps;
};

__global__ void set_goal(SolverScalars* s) {
    s->goal = solver_tolerance * solver_tolerance * s->rr;
    s->steps = 0;
}

template <bool in_graph>
__global__ void end_solver_step(SolverScalars* s, Condition condition) {
    s->rr = s->next;
    go_again<in_graph>(condition, s->rr > s->goal && ++s->steps < solver_max_steps);
}

void wire_solver(Plan& plan) {
    const int n = plan.size("n"), count = std::min<int>(ceil_div(n, 256), dot_blocks);
    const Shape parts_shape{unsigned(count), 256}, one_block{1, 256};
    float *b = plan.array("b"), *x = plan.array("x"), *parts = plan.temporary(dot_blocks);
    float *r = plan.temporary(n), *p = plan.temporary(n), *q = plan.temporary(n);
    SolverScalars* s = plan.temporary<SolverScalars>(1);
    plan.head.add({}, begin_solve, line(n), b, x, r, p, n);
    plan.head.add({}, dot_parts, parts_shape, b, b, parts, n);
    plan.head.then(add_parts, one_block, parts, &s->rr, count);
    plan.head.then(set_goal, one_thread, s);

    Steps& body = plan.body;
    body.then(spmv, line(n), plan.array<int>("row"), plan.array<int>("col"), plan.array("val"), p, q, n);
    body.then(dot_parts, parts_shape, p, q, parts, n);
    body.then(add_parts, one_block, parts, &s->pq, count);
    body.then(descend, line(n), x, r, p, q, &s->rr, &s->pq, n);
    body.then(dot_parts, parts_shape, r, r, parts, n);
    body.then(add_parts, one_block, parts, &s->next, count);
    body.then(redirect, line(n), p, r, &s->next, &s->rr, n);
    body.then(plan.condition.host_flag ? end_solver_step<false> : end_solver_step<true>, one_thread, s, plan.condition);
}

struct SearchScalars {
    int depth, found;
};

__global__ void clear_search(SearchScalars* s) { *s = {}; }

template <bool in_graph>
__global__ void end_level(SearchScalars* s, Condition condition) {
    go_again<in_graph>(condition, s->found);
    *s = {s->depth + 1, 0};
}

void wire_bfs(Plan& plan) {
    const int n = plan.size("n");
    int* distance = plan.array<int>("distance");
    bool* reached = plan.temporary<bool>(n);
    SearchScalars* s = plan.temporary<SearchScalars>(1);
    plan.head.add({}, begin_search, line(n), distance, reached, 0, n);
    plan.head.add({}, clear_search, one_thread, s);
    plan.body.then(expand, line(n), plan.array<int>("row"), plan.array<int>("col"), distance, reached, &s->depth, n);
    plan.body.then(settle, line(n), reached, distance, &s->depth, &s->found, n);
    plan.body.then(plan.condition.host_flag ? end_level<false> : end_level<true>, one_thread, s, plan.condition);
}

void wire_sort(Plan& plan) {
    const int n = plan.size("n");
    for (int run = 2; run <= n; run *= 2) {
        for (int stride = run / 2; stride > 0; stride /= 2) {
            plan.head.then(compare_exchange, line(n / 2), plan.array<unsigned>("keys"), run, stride, n);
        }
    }
}

void wire_decode(Plan& plan) {
    const int width = plan.size("width"), hidden = plan.size("hidden"), heads = plan.size("heads");
    const int layers = plan.size("layers"), context = plan.size("context"), position = plan.size("position");
    const int head_size = width / heads;
    const Shape one_block{1, 256}, pairs{ceil_div(width, 256), 128};
    float *x = plan.temporary(width), *normed = plan.temporary(width), *query = plan.temporary(width);
    float *mixed = plan.temporary(width), *change = plan.temporary(width), *gains = plan.array("gains");
    float *gate = plan.temporary(hidden), *up = plan.temporary(hidden), *active = plan.temporary(hidden);
    Steps& steps = plan.head;
    const auto project = [&](int after, int rows, int columns, const float* matrices, size_t which, float* from,
                             float* to) {
        return steps.add({after}, matvec, {ceil_div(rows, 4), 128}, matrices + which * rows * columns, from, to, rows,
                         columns);
    };
    const float *attention = plan.array("attention"), *feed_forward = plan.array("feed_forward");

    steps.then(embed, line(width), plan.array("embedding"), plan.size("token"), x, width);
    for (int l = 0; l < layers; l++) {
        float *keys = plan.array("keys") + l * context * width, *values = plan.array("values") + l * context * width;
        int norm = steps.then(rms_norm, one_block, x, gains + 2 * l * width, normed, width);
        int q = project(norm, width, width, attention, 4 * l, normed, query);
        int k = project(norm, width, width, attention, 4 * l + 1, normed, keys + position * width);
        const int v = project(norm, width, width, attention, 4 * l + 2, normed, values + position * width);
        q = steps.add({q}, rotate, pairs, query, position, head_size, width);
        k = steps.add({k}, rotate, pairs, keys + position * width, position, head_size, width);
        steps.add({q, k, v}, attend, {unsigned(heads), 128, unsigned(context * sizeof(float))}, query, keys, values,
                  mixed, position + 1, head_size, width);
        project(steps.last(), width, width, attention, 4 * l + 3, mixed, change);
        steps.then(accumulate, line(width), x, change, width);

        norm = steps.then(rms_norm, one_block, x, gains + (2 * l + 1) * width, normed, width);
        const int g = project(norm, hidden, width, feed_forward, 3 * l, normed, gate);
        const int u = project(norm, hidden, width, feed_forward, 3 * l + 1, normed, up);
        steps.add({g, u}, swiglu, line(hidden), gate, up, active, hidden);
        project(steps.last(), width, hidden, feed_forward, 3 * l + 2, active, change);
        steps.then(accumulate, line(width), x, change, width);
    }
    steps.then(rms_norm, one_block, x, gains + 2 * layers * width, normed, width);
    project(steps.last(), plan.size("vocabulary"), width, plan.array("embedding"), 0, normed, plan.array("logits"));
}

void wire_channels(Plan& plan) {
    const int n = plan.size("n");
    for (int c = 0; c < channel_count; c++) {
        float *a = plan.temporary(n), *b = plan.temporary(n);
        plan.head.add({}, calibrate, line(n), plan.array("samples") + c * n, a, plan.array("gains") + c, n);
        plan.head.then(emphasise, line(n), a, b, n);
        plan.head.then(band_pass, line(n), b, a, plan.array("taps") + c * band_taps, n);
        plan.head.then(rectify, line(n), a, b, n);
        plan.head.then(average, line(n), b, a, n);
        plan.head.then(decibels, line(n), a, plan.array("loudness") + c * n, n);
    }
}

void wire_adam(Plan& plan) {
    const int units[] = {1, 2, 3, 5, 8, 13, 22, 36, 60, 100};
    for (int tensor = 0, start = 0; tensor < 100; tensor++) {
        const int n = units[tensor % 10] * plan.size("unit");
        float *gradient = plan.array("gradient") + start, *m = plan.array("m") + start, *v = plan.array("v") + start;
        const int first = plan.head.add({}, first_moment, line(n), m, gradient, n);
        const int second = plan.head.add({}, second_moment, line(n), v, gradient, n);
        plan.head.add({first, second}, update_weights, line(n), plan.array("weights") + start, m, v, 0.1f, n);
        start += n;
    }
}

void wire_rows(Plan& plan) {
    const int rows = plan.size("rows");
    const Shape warps{ceil_div(rows, 8), 256};
    float *normal = plan.temporary(rows * row_length), *scores = plan.temporary(rows * row_length);
    plan.head.then(normalise, warps, plan.array("features"), normal, rows);
    plan.head.then(score, warps, normal, plan.array("weight"), plan.array("bias"), scores, rows);
    plan.head.then(softmax, warps, scores, plan.array("chances"), rows);
    plan.head.then(argmax, warps, plan.array("chances"), plan.array<int>("best"), rows);
}

void wire_heat2d(Plan& plan) {
    const int n = plan.size("n");
    const Shape tiles{{ceil_div(n, 32), ceil_div(n, 8)}, {32, 8}};
    float *from = plan.array("u"), *to = plan.temporary((n + 2) * (n + 2));
    for (int step = 0; step < plan.size("steps"); step++) {
        plan.head.then(refresh_ghosts, line(n), from, n);
        plan.head.then(diffuse_plate, tiles, from, to, 0.2f, n);
        std::swap(from, to);
    }
}

// A plan holds only kernels. This one stands for a copy node, and moves 16 bytes a thread to keep up with it.
__global__ void copy_floats(float* to, const float* from, int n) {
    int i = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (i + 4 <= n) {
        *reinterpret_cast<float4*>(to + i) = *reinterpret_cast<const float4*>(from + i);
    } else {
        for (; i < n; i++) to[i] = from[i];
    }
}

void wire_heat3d(Plan& plan) {
    const int nx = plan.size("nx"), ny = plan.size("ny"), nz = plan.size("nz"), n = nx * ny * nz;
    const Shape bricks{{ceil_div(nx, 32), ceil_div(ny, 4), ceil_div(nz, 2)}, {32, 4, 2}};
    float *from = plan.array("u"), *to = plan.temporary(n);
    plan.head.then(copy_floats, line(ceil_div(n, 4)), to, from, n);
    for (int step = 0; step < plan.size("steps"); step++) {
        plan.head.then(diffuse_box, bricks, from, to, 0.125f, nx, ny, nz);
        std::swap(from, to);
    }
}

void wire_wave(Plan& plan) {
    const int nx = plan.size("nx"), nz = plan.size("nz");
    const Shape tiles{{ceil_div(nx, 32), ceil_div(nz, 8)}, {32, 8}};
    float* levels[] = {plan.array("p0"), plan.array("p1"), plan.array("p2")};
    for (int step = 0; step < plan.size("steps"); step++) {
        float *previous = levels[step % 3], *current = levels[(step + 1) % 3], *next = levels[(step + 2) % 3];
        plan.head.then(propagate, tiles, next, current, previous, plan.array("velocity"), 1e-4f, nx, nz);
        plan.head.then(inject, one_thread, next, plan.array("wavelet"), step, nx / 2, nz / 4, nx);
    }
}

void wire_lbm(Plan& plan) {
    const int nx = plan.size("nx"), ny = plan.size("ny");
    const Shape tiles{{ceil_div(nx, 64), ceil_div(ny, 4)}, {64, 4}};
    float *from = plan.array("f"), *to = plan.temporary(lattice_directions * nx * ny);
    for (int step = 0; step < plan.size("steps"); step++) {
        plan.head.then(stream_and_collide, tiles, from, to, 1.7f, nx, ny);
        std::swap(from, to);
    }
}

void wire_shallow(Plan& plan) {
    const int nx = plan.size("nx"), ny = plan.size("ny"), x_faces = (nx + 1) * ny, y_faces = nx * (ny + 1);
    float *h = plan.array("h"), *hu = plan.array("hu"), *hv = plan.array("hv");
    float *fh = plan.temporary(x_faces), *fhu = plan.temporary(x_faces), *fhv = plan.temporary(x_faces);
    float *gh = plan.temporary(y_faces), *ghu = plan.temporary(y_faces), *ghv = plan.temporary(y_faces);
    for (int step = 0, applied = Steps::none; step < plan.size("steps"); step++) {
        const int x = plan.head.add({applied}, flux_x, line(x_faces), h, hu, hv, fh, fhu, fhv, nx, ny);
        const int y = plan.head.add({applied}, flux_y, line(y_faces), h, hu, hv, gh, ghu, ghv, nx, ny);
        applied =
            plan.head.add({x, y}, apply_fluxes, line(nx * ny), h, hu, hv, fh, fhu, fhv, gh, ghu, ghv, 0.05f, nx, ny);
    }
}

void wire_unsharp(Plan& plan) {
    const int h = plan.size("h"), w = plan.size("w");
    const size_t pitch = plan.size("pitch"), stride = ceil_div(w, 128) * 128;
    const Shape tiles{{ceil_div(w, 32), ceil_div(h, 8)}, {32, 8}};
    const Pitched<const uint8_t> source{plan.array<uint8_t>("image"), pitch, w, h};
    const Pitched<uint8_t> result{plan.array<uint8_t>("sharp"), pitch, w, h};
    const Pitched<float> a{plan.temporary(h * stride), stride * sizeof(float), w, h};
    const Pitched<float> b{plan.temporary(h * stride), stride * sizeof(float), w, h};
    plan.head.then(blur_rows, tiles, source, a);
    plan.head.then(blur_columns, tiles, a, b);
    plan.head.then(find_detail, tiles, source, b, a, 4.0f);
    plan.head.then(add_detail, tiles, source, a, result, 1.5f);
}

}  // namespace

bool pipeline_loops(const std::string& pipeline) { return pipeline == "solver" || pipeline == "bfs"; }

void wire(const std::string& pipeline, Plan& plan) {
    const std::map<std::string, void (*)(Plan&)> pipelines = {
        {"empty", wire_empty},       {"tone_map", wire_tone_map}, {"edges", wire_edges}, {"fdtd", wire_fdtd},
        {"solver", wire_solver},     {"bfs", wire_bfs},           {"sort", wire_sort},   {"decode", wire_decode},
        {"channels", wire_channels}, {"adam", wire_adam},         {"rows", wire_rows},   {"heat2d", wire_heat2d},
        {"heat3d", wire_heat3d},     {"wave", wire_wave},         {"lbm", wire_lbm},     {"shallow", wire_shallow},
        {"unsharp", wire_unsharp}};
    pipelines.at(pipeline)(plan);
}
