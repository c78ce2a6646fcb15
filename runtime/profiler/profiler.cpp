// Collects CUPTI's records of a graph's launches.
#include <cupti.h>

#include <atomic>
#include <cgc/profiler.hpp>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "runtime/gpu/backend.hpp"
#include "runtime/gpu/code.hpp"
#include "runtime/profiler/activity.hpp"
#include "runtime/profiler/counters.hpp"
#include "runtime/profiler/library.hpp"
#include "runtime/profiler/summary.hpp"

namespace cgc {
namespace profiler {
namespace {

using Kind = NodeInfo::Kind;

constexpr size_t buffer_bytes = size_t{8} << 20;
constexpr CUpti_ActivityKind activity_kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                                 CUPTI_ACTIVITY_KIND_MEMSET};

/// CUPTI's callbacks carry no pointer of ours, and come from any thread.
struct Collected {
    std::mutex mutex;
    std::vector<NodeRun> records;
    std::unordered_map<uint64_t, uint64_t> originals;
    std::atomic<uint64_t> lost = 0;
} collected;

/// Zero if CUPTI has none for it.
uint64_t node_id(CUgraphNode node) {
    uint64_t id = 0;
    if (node) CGC_SYMBOL(cupti_symbol, cuptiGetGraphNodeId)(node, &id);
    return id;
}

void CUPTIAPI on_resource(void* /*user*/, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId event, const void* data) {
    if (event != CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) return;
    const auto& graph =
        *static_cast<const CUpti_GraphData*>(static_cast<const CUpti_ResourceData*>(data)->resourceDescriptor);
    const uint64_t clone = node_id(graph.node);
    const uint64_t original = node_id(graph.originalNode);
    const std::lock_guard lock(collected.mutex);
    if (clone != 0 && clone != original) collected.originals[clone] = original;
}

template <class Activity>
void add_record(const CUpti_Activity& any, Kind kind) {
    const auto& activity = reinterpret_cast<const Activity&>(any);
    if (activity.start == 0 || activity.end < activity.start) {
        ++collected.lost;
        return;
    }
    NodeRun run{.kind = kind,
                .device = activity.deviceId,
                .stream = activity.streamId,
                .start_ns = activity.start,
                .duration_ns = activity.end - activity.start,
                .cuda_node = activity.graphNodeId};
    if constexpr (std::is_same_v<Activity, CUpti_ActivityKernel10>) {
        const auto extents = [](uint32_t x, uint32_t y, uint32_t z) { return std::array{x, y, z}; };
        run.name = activity.name ? activity.name : "";
        run.grid = extents(activity.gridX, activity.gridY, activity.gridZ);
        run.block = extents(activity.blockX, activity.blockY, activity.blockZ);
        run.static_shared_bytes = activity.staticSharedMemory;
        run.dynamic_shared_bytes = activity.dynamicSharedMemory;
        run.registers = activity.registersPerThread;
        run.local_bytes = activity.localMemoryPerThread;
    }
    const std::lock_guard lock(collected.mutex);
    collected.records.push_back(std::move(run));
}

void CUPTIAPI on_buffer_wanted(uint8_t** buffer, size_t* bytes, size_t* most_records) {
    *buffer = static_cast<uint8_t*>(std::malloc(buffer_bytes));
    *bytes = buffer_bytes;
    *most_records = 0;
}

void CUPTIAPI on_buffer_filled(CUcontext context, uint32_t stream, uint8_t* buffer, size_t /*bytes*/, size_t used) {
    const auto next = CGC_SYMBOL(cupti_symbol, cuptiActivityGetNextRecord);
    for (CUpti_Activity* record = nullptr; next(buffer, used, &record) == CUPTI_SUCCESS;) {
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            add_record<CUpti_ActivityKernel10>(*record, Kind::kernel);
        if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) add_record<CUpti_ActivityMemcpy6>(*record, Kind::memcpy);
        if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) add_record<CUpti_ActivityMemset4>(*record, Kind::memset);
    }
    size_t dropped = 0;
    CGC_SYMBOL(cupti_symbol, cuptiActivityGetNumDroppedRecords)(context, stream, &dropped);
    collected.lost += dropped;
    std::free(buffer);
}

void start_recording() {
    for (const CUpti_ActivityKind kind : activity_kinds) CGC_CUPTI(cuptiActivityEnable, kind);
}

void stop_recording() {
    for (const CUpti_ActivityKind kind : activity_kinds) CGC_SYMBOL(cupti_symbol, cuptiActivityDisable)(kind);
}

std::vector<NodeRun> take_records() {
    CGC_CUPTI(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    const std::lock_guard lock(collected.mutex);
    return std::exchange(collected.records, {});
}

/// An extern's recorded work is a child graph, whose nodes all count as the extern.
void add_ids(CUgraphNode node, uint32_t index, NodeIds& ids) {
    if (const uint64_t id = node_id(node); id != 0) ids.indices[id] = index;
    CUgraphNodeType type{};
    CGC_DRIVER(cuGraphNodeGetType, node, &type);
    if (type != CU_GRAPH_NODE_TYPE_GRAPH) return;
    CUgraph child = nullptr;
    size_t count = 0;
    CGC_DRIVER(cuGraphChildGraphNodeGetGraph, node, &child);
    CGC_DRIVER(cuGraphGetNodes, child, nullptr, &count);
    std::vector<CUgraphNode> inner(count);
    if (count != 0) CGC_DRIVER(cuGraphGetNodes, child, inner.data(), &count);
    for (CUgraphNode one : inner) add_ids(one, index, ids);
}

/// The fills that the runtime has put before a node that starts a loop's body.
size_t count_delays(CUgraphNode node) {
    CUgraphNode before = nullptr;
    size_t count = 1;
    CGC_DRIVER(cuGraphNodeGetDependencies, node, &before, nullptr, &count);
    return count == 0 ? 0 : 1 + count_delays(before);
}

/// Fills in occupancies, and gives what ties records to the nodes.
NodeIds inspect(std::vector<ProfiledNode>& nodes) {
    CUdevice device = 0;
    int most_threads = 0;
    CGC_DRIVER(cuCtxGetDevice, &device);
    CGC_DRIVER(cuDeviceGetAttribute, &most_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device);
    NodeIds ids;
    for (ProfiledNode& node : nodes) {
        // The driver has no answers about a conditional node.
        if (!node.info.handle || node.info.kind >= Kind::if_else) continue;
        add_ids(node.info.handle, node.info.index, ids);
        if (node.info.parent >= 0 && node.dependencies.empty())
            ids.delays[node.info.parent] = count_delays(node.info.handle);
        if (node.info.kind != Kind::kernel) continue;
        CUDA_KERNEL_NODE_PARAMS kernel{};
        const char* name = nullptr;
        int blocks = 0;
        CGC_DRIVER(cuGraphKernelNodeGetParams, node.info.handle, &kernel);
        CGC_DRIVER(cuFuncGetName, &name, kernel.func);
        const int threads = kernel.blockDimX * kernel.blockDimY * kernel.blockDimZ;
        CGC_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, kernel.func, threads, kernel.sharedMemBytes);
        const int warps = (threads + 31) / 32;
        ids.kernel_names[node.info.index] = name;
        node.occupancy = 100.0 * blocks * warps * 32 / most_threads;
    }
    const std::lock_guard lock(collected.mutex);
    ids.originals = collected.originals;
    return ids;
}

}  // namespace
}  // namespace profiler

struct Profiler::Session {
    CUpti_SubscriberHandle subscriber = nullptr;

    ~Session() {
        if (!subscriber) return;
        profiler::stop_recording();
        CGC_SYMBOL(profiler::cupti_symbol, cuptiUnsubscribe)(subscriber);
    }
};

Profiler::Profiler() : session_(std::make_unique<Session>()) {
    gpu::driver();
    CGC_CUPTI(cuptiSubscribe, &session_->subscriber, profiler::on_resource, nullptr);
    for (const auto event : {CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED}) {
        CGC_CUPTI(cuptiEnableCallback, 1, session_->subscriber, CUPTI_CB_DOMAIN_RESOURCE, event);
    }
    CGC_CUPTI(cuptiActivityRegisterCallbacks, profiler::on_buffer_wanted, profiler::on_buffer_filled);
    profiler::start_recording();
}

Profiler::~Profiler() = default;

Profile Profiler::profile(Graph& graph, const ProfileOptions& options, Stream stream) {
    using profiler::collected;
    const auto* backend = dynamic_cast<const gpu::Backend*>(&graph.device().backend());
    if (!backend) throw Error(Error::Kind::usage, "only a graph on a GPU can be profiled");
    const gpu::ContextScope scope(backend->context());
    const format::Variant& variant = gpu::choose_variant(graph.program().image(), backend->info());

    std::vector<NodeRun> records;
    collected.lost = 0;
    profiler::take_records();
    for (int launch = -std::max(options.warm_up_launches, 0); launch < options.launches; ++launch) {
        graph.launch(stream);
        graph.synchronize();
        for (NodeRun& record : profiler::take_records()) {
            record.launch = launch;
            if (launch >= 0) records.push_back(std::move(record));
        }
    }

    Profile profile{.graph = graph.program().name(), .device = backend->info().name};
    profile.nodes = profiler::describe_nodes(graph.nodes(), variant);
    const profiler::NodeIds ids = profiler::inspect(profile.nodes);
    profile.runs = profiler::attribute(std::move(records), profile.nodes, ids);
    profiler::find_waits(profile);
    for (NodeRun& run : profile.runs) {
        const ProfiledNode* node = profiler::node_of(profile, run);
        if (!node || node->info.kind != NodeInfo::Kind::kernel) continue;
        // CUPTI doesn't count the stack.
        run.local_bytes = node->info.local_bytes;
    }
    if (collected.lost != 0) profile.notes.push_back("CUPTI lost " + std::to_string(collected.lost) + " records.");
    if (!options.counters) return profile;

    profiler::stop_recording();
    try {
        profiler::read_counters(profile, graph, stream, backend->context());
    } catch (const Error& error) {
        profile.notes.push_back(std::string("No counters: ") + error.what() + ".");
    }
    profiler::start_recording();
    return profile;
}

}  // namespace cgc
