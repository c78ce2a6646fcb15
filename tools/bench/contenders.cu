// Launches and times every contender in the same way, for run.py.
#include <cgc/runtime.hpp>
#include <chrono>
#include <cstdio>
#include <functional>

#include "tools/bench/plan.cuh"

namespace {

/// Enqueues one run of a pipeline.
using Contender = std::function<void()>;

cudaStream_t stream() {
    static const cudaStream_t stream = [] {
        cudaStream_t made = nullptr;
        check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
        return made;
    }();
    return stream;
}

Contender launcher(cudaGraph_t graph) {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph));
    return [executable] { check(cudaGraphLaunch(executable, stream())); };
}

Contender on_stream(const Steps& steps) {
    return [&steps] {
        for (const Step& step : steps.list) {
            const cudaKernelNodeParams& k = step.kernel;
            check(cudaLaunchKernel(k.func, k.gridDim, k.blockDim, k.kernelParams, k.sharedMemBytes, stream()));
        }
    };
}

Contender captured(const Steps& steps) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal));
    on_stream(steps)();
    check(cudaStreamEndCapture(stream(), &graph));
    return launcher(graph);
}

/// After each trip of a loop, the host waits and reads a flag in pinned memory.
Contender host_driven(const std::string& pipeline, Plan& plan, Contender (*prepare)(const Steps&)) {
    check(cudaMallocHost(&plan.condition.host_flag, sizeof(int)));
    wire(pipeline, plan);
    if (plan.body.list.empty()) return prepare(plan.head);
    return [head = prepare(plan.head), body = prepare(plan.body), again = plan.condition.host_flag] {
        head();
        do {
            body();
            check(cudaStreamSynchronize(stream()));
        } while (*again);
    };
}

void* namesake(cudaLibrary_t library, const void* function) {
    const char* name = nullptr;
    cudaKernel_t kernel = nullptr;
    check(cudaFuncGetName(&name, function));
    check(cudaLibraryGetKernel(&kernel, library, name));
    return kernel;
}

/// Returns the nodes that no other follows. Given kernels that wait, it runs those, and its edges are programmatic but
/// for those into the last `ordinary` steps.
std::vector<cudaGraphNode_t> add_nodes(cudaGraph_t graph, const Steps& steps, cudaLibrary_t waiting, size_t ordinary) {
    cudaGraphEdgeData programmatic{};
    programmatic.from_port = cudaGraphKernelNodePortProgrammatic;
    programmatic.type = cudaGraphDependencyTypeProgrammatic;
    std::vector<cudaGraphNode_t> nodes, leaves;
    for (const Step& step : steps.list) {
        cudaKernelNodeParams kernel = step.kernel;
        if (waiting) kernel.func = namesake(waiting, kernel.func);
        check(cudaGraphAddKernelNode(&nodes.emplace_back(), graph, nullptr, 0, &kernel));
        const bool overlaps = waiting && nodes.size() + ordinary <= steps.list.size();
        for (int index : step.after) {
            check(cudaGraphAddDependencies(graph, &nodes[index], &nodes.back(), overlaps ? &programmatic : nullptr, 1));
            std::erase(leaves, nodes[index]);
        }
        leaves.push_back(nodes.back());
    }
    return leaves;
}

cudaLibrary_t load_once(const std::string& cubin) {
    static std::map<std::string, cudaLibrary_t> loaded;
    cudaLibrary_t& library = loaded[cubin];
    if (!library) check(cudaLibraryLoadFromFile(&library, cubin.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    return library;
}

Contender exact_graph(const std::string& pipeline, Plan& plan, cudaLibrary_t waiting) {
    cudaGraph_t graph = nullptr;
    check(cudaGraphCreate(&graph, 0));
    if (pipeline_loops(pipeline)) {
        check(cudaGraphConditionalHandleCreate(&plan.condition.handle, graph, 1, cudaGraphCondAssignDefault));
    }
    wire(pipeline, plan);
    const std::vector<cudaGraphNode_t> leaves = add_nodes(graph, plan.head, waiting, 0);
    if (pipeline_loops(pipeline)) {
        cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
        loop.conditional.handle = plan.condition.handle;
        loop.conditional.type = cudaGraphCondTypeWhile;
        loop.conditional.size = 1;
        cudaGraphNode_t node = nullptr;
        check(cudaGraphAddNode(&node, graph, leaves.data(), nullptr, leaves.size(), &loop));
        // Without two ordinary edges in a row, a trip can meet a race in the driver: see runtime/gpu/loop_delay.hpp.
        add_nodes(loop.conditional.phGraph_out[0], plan.body, waiting, 2);
    }
    return launcher(graph);
}

Contender compiled(const std::string& path, const Plan& plan) {
    const auto graph = std::make_shared<cgc::Graph>(cgc::Program::load(path));
    for (const cgc::Parameter& parameter : graph->program().parameters()) {
        if (!parameter.is_array()) continue;
        size_t bytes = parameter.type.size;
        for (int64_t extent : parameter.shape) bytes *= extent;
        graph->bind_bytes(parameter.name, plan.array(parameter.name.c_str()), bytes);
    }
    return [graph] { graph->launch(stream()); };
}

__global__ void read_zeros(int4* zeros) {
    int4& value = zeros[blockIdx.x * blockDim.x + threadIdx.x];
    if (value.x | value.y | value.z | value.w) value = {};
}

/// By reading: writing would leave dirty lines, which the timed launch would have to write back.
void flush_l2() {
    constexpr int block = 256;
    int l2_bytes = 0;
    check(cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, 0));
    const size_t bytes = size_t{4} * l2_bytes;
    static int4* zeros = nullptr;
    if (!zeros) {
        check(cudaMalloc(&zeros, bytes));
        check(cudaMemset(zeros, 0, bytes));
    }
    check(cudaDeviceSynchronize());
    void* arguments[] = {&zeros};
    check(cudaLaunchKernel(read_zeros, bytes / sizeof(int4) / block, block, arguments, 0, stream()));
}

}  // namespace

/// `file` is a .cgb for "cgc", and for "programmatic" a cubin of kernels that wait. The contender lasts as long as the
/// process. Null on failure.
extern "C" Contender* bench_create(const char* kind, const char* pipeline, const char* file, int count,
                                   const char** names, const int64_t* values) try {
    stream();
    Plan& plan = *new Plan;
    for (int i = 0; i < count; i++) plan.values[names[i]] = values[i];
    const std::string which = kind;
    if (which == "cgc") return new Contender(compiled(file, plan));
    if (which == "exact") return new Contender(exact_graph(pipeline, plan, nullptr));
    if (which == "programmatic") return new Contender(exact_graph(pipeline, plan, load_once(file)));
    return new Contender(host_driven(pipeline, plan, which == "captured" ? captured : on_stream));
} catch (const std::exception& error) {
    fprintf(stderr, "%s, %s: %s\n", pipeline, kind, error.what());
    return nullptr;
}

extern "C" Contender* bench_adopt(cudaGraphExec_t executable) {
    return new Contender([executable] { check(cudaGraphLaunch(executable, stream())); });
}

/// Microseconds from launch to completion, or -1 on failure.
extern "C" double bench_time(const Contender* contender, bool cold) try {
    if (cold) flush_l2();
    check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    (*contender)();
    check(cudaStreamSynchronize(stream()));
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
} catch (const std::exception& error) {
    fprintf(stderr, "%s\n", error.what());
    return -1;
}
