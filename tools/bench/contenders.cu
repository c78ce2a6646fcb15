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

/// Returns the nodes that no other follows.
std::vector<cudaGraphNode_t> add_nodes(cudaGraph_t graph, const Steps& steps) {
    std::vector<cudaGraphNode_t> nodes, leaves;
    for (const Step& step : steps.list) {
        std::vector<cudaGraphNode_t> after;
        for (int index : step.after) std::erase(leaves, after.emplace_back(nodes[index]));
        check(cudaGraphAddKernelNode(&nodes.emplace_back(), graph, after.data(), after.size(), &step.kernel));
        leaves.push_back(nodes.back());
    }
    return leaves;
}

Contender exact_graph(const std::string& pipeline, Plan& plan) {
    cudaGraph_t graph = nullptr;
    check(cudaGraphCreate(&graph, 0));
    if (pipeline_loops(pipeline)) {
        check(cudaGraphConditionalHandleCreate(&plan.condition.handle, graph, 1, cudaGraphCondAssignDefault));
    }
    wire(pipeline, plan);
    const std::vector<cudaGraphNode_t> leaves = add_nodes(graph, plan.head);
    if (pipeline_loops(pipeline)) {
        cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
        loop.conditional.handle = plan.condition.handle;
        loop.conditional.type = cudaGraphCondTypeWhile;
        loop.conditional.size = 1;
        cudaGraphNode_t node = nullptr;
        check(cudaGraphAddNode(&node, graph, leaves.data(), nullptr, leaves.size(), &loop));
        add_nodes(loop.conditional.phGraph_out[0], plan.body);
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

}  // namespace

/// `subject` is a pipeline's name, or for "cgc" a .cgb file. The contender lasts as long as the process. Null on
/// failure.
extern "C" Contender* bench_create(const char* kind, const char* subject, int count, const char** names,
                                   const int64_t* values) try {
    stream();
    Plan& plan = *new Plan;
    for (int i = 0; i < count; i++) plan.values[names[i]] = values[i];
    const std::string which = kind;
    if (which == "cgc") return new Contender(compiled(subject, plan));
    if (which == "exact") return new Contender(exact_graph(subject, plan));
    return new Contender(host_driven(subject, plan, which == "captured" ? captured : on_stream));
} catch (const std::exception& error) {
    fprintf(stderr, "%s, %s: %s\n", subject, kind, error.what());
    return nullptr;
}

extern "C" Contender* bench_adopt(cudaGraphExec_t executable) {
    return new Contender([executable] { check(cudaGraphLaunch(executable, stream())); });
}

/// Microseconds from launch to completion, or -1 on failure.
extern "C" double bench_time(const Contender* contender) try {
    check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    (*contender)();
    check(cudaStreamSynchronize(stream()));
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
} catch (const std::exception& error) {
    fprintf(stderr, "%s\n", error.what());
    return -1;
}
