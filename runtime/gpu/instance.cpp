// One graph on a GPU: its memory, and an executable graph that follows its arguments.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "runtime/gpu/backend.hpp"
#include "runtime/gpu/builder.hpp"
#include "runtime/gpu/retired.hpp"
#include "runtime/gpu/stepper.hpp"
#include "runtime/gpu/textures.hpp"

namespace cgc::gpu {
namespace {

/// Device memory that is freed in a stream's order, since cuMemFree waits for all the work in the context.
class Arena {
public:
    Arena(Backend& backend, size_t bytes, CUstream stream)
        : stream_(stream),
          start_(bytes == 0 ? 0 : reinterpret_cast<CUdeviceptr>(backend.allocate(bytes, Memory::Place::device))) {}
    Arena(const Arena&) = delete;
    ~Arena() {
        if (start_ == 0) return;
        // Some virtual GPUs have no stream-ordered allocator.
        if (driver().cuMemFreeAsync(start_, stream_) != CUDA_SUCCESS) free_after_all_work();
        driver().cuStreamSynchronize(stream_);
    }

    CUdeviceptr at(uint64_t offset) const { return start_ + offset; }
    void free_after_all_work() {
        if (start_ != 0) driver().cuMemFree(std::exchange(start_, 0));
    }

private:
    CUstream stream_;
    CUdeviceptr start_;
};

std::shared_ptr<void> pin(Backend& backend, size_t bytes) {
    if (bytes == 0) return nullptr;
    return {backend.allocate(bytes, Memory::Place::pinned_host), driver().cuMemFreeHost};
}

bool is_stepwise_asked_for() {
    const char* value = std::getenv("CGC_STEPWISE");
    return value && std::string_view(value) == "1";
}

/// ", 'name'" for each call of an extern under device control flow.
std::string controlled_externs(const std::vector<format::Node>& nodes, bool is_controlled) {
    std::string names;
    for (const auto& node : nodes) {
        if (is_controlled && node.kind == format::NodeKind::extern_graph) names += ", '" + node.name + "'";
        for (const auto& body : node.bodies) names += controlled_externs(body, true);
    }
    return names;
}

class Instance final : public core::Instance {
public:
    Instance(Backend& backend, const format::Image& image)
        : backend_(backend),
          variant_(choose_variant(image, backend.info())),
          code_(std::make_shared<Code>(variant_, image.name)),
          stream_(create_stream()),
          temporaries_(backend, variant_.temporary_bytes, stream_.get()),
          state_(backend, variant_.state_bytes, stream_.get()),
          decisions_(backend, sizeof(uint32_t) * variant_.condition_count, stream_.get()),
          pinned_(pin(backend, variant_.host_bytes)),
          environment_{image,  variant_,      backend.context(), backend.share(),
                       *code_, stream_.get(), decisions_.at(0),  failure_},
          externs_(image.externs.size()),
          readers_(variant_.expressions.size()),
          callers_(image.externs.size()) {
        add_slots(variant_.nodes, false);
    }

    ~Instance() override {
        closing_.emplace(backend_.context());
        wait();
        drop_executable();
        retire(std::move(code_));
        retire(std::move(pinned_));
        // A green context may be destroyed long before the primary one, which would then be left with these.
        if (backend_.share().is_green) free_retired();
        if (!captured_) return;
        // A replay may be running. Unlike cuCtxSynchronize, freeing waits for it without breaking a capture.
        for (Arena* arena : {&temporaries_, &state_, &decisions_}) arena->free_after_all_work();
        free_retired();
    }

    const format::Variant& variant() const override { return variant_; }

    uint64_t address(const format::Buffer& buffer) const override {
        switch (buffer.kind) {
            case format::BufferKind::temporary: return temporaries_.at(buffer.offset);
            case format::BufferKind::state: return state_.at(buffer.offset);
            case format::BufferKind::host_temporary: return reinterpret_cast<uint64_t>(pinned_.get()) + buffer.offset;
            default: return code_->variable(buffer.index);
        }
    }

    uint64_t texture(format::ExprIndex expression, const format::Texture& texture) override {
        const SetupScope scope(backend_.context());
        if (textures_.has_many_unused()) {
            check(wait(), "finish graph", name());
            textures_.destroy_unused();
        }
        return textures_.use(expression, texture);
    }

    void launch(const core::LaunchValues& values, void* on) override {
        auto* stream = static_cast<CUstream>(on);
        const ContextScope scope(backend_.context());
        failure_.rethrow();
        note_changes(values);
        if (is_capturing(stream)) return join_capture(values, stream);
        if (always_stepwise_) return launch_stepwise(values, stream, {});
        if (!executable_ || (!stale_.empty() && !update(values))) rebuild(values);
        const NamedRange range(name());
        check(driver().cuGraphLaunch(executable_.get(), stream), "launch graph", name());
        launched_ = true;
    }

    void launch_stepwise(const core::LaunchValues& values, void* on, const StepHook& hook) override {
        auto* stream = static_cast<CUstream>(on);
        const SetupScope scope(backend_.context());
        if (is_capturing(stream)) {
            throw Error(Error::Kind::usage, "a stepwise launch of graph '" + name() + "' can't be captured");
        }
        synchronize();
        backend_.synchronize(stream);
        note_changes(values);
        const NamedRange range(name());
        run_stepwise(environment_, slots_, values, hook);
    }

    void synchronize() override {
        const SetupScope scope(backend_.context());
        check(wait(), "finish graph", name());
        failure_.rethrow();
    }

    void reset_state() override {
        synchronize();
        if (variant_.state_bytes != 0) backend_.zero(reinterpret_cast<void*>(state_.at(0)), variant_.state_bytes);
    }

    void prepare(const core::LaunchValues& values) override {
        note_changes(values);
        textures_.keep();  // The caller may launch or copy what it is given.
        // Updates reach only the executable graph, and the caller is about to look at the other.
        if (!executable_ || changed_since_built_) rebuild(values);
    }

    void describe(NodeInfo& info) const override {
        const ContextScope scope(backend_.context());
        info.handle = built_.nodes[info.index].handle;
        if (const auto& step = slots_[info.index].step) step->describe(info);
    }

    CUgraph raw() override { return graph_.get(); }
    CUgraphExec raw_executable() const override { return executable_.get(); }

private:
    const std::string& name() const { return environment_.image.name; }

    bool is_capturing(CUstream stream) const {
        CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
        check(driver().cuStreamIsCapturing(stream, &status), "launch graph", name());
        return status != CU_STREAM_CAPTURE_STATUS_NONE;
    }

    void add_slots(const std::vector<format::Node>& nodes, bool is_body) {
        for (const auto& node : nodes) {
            slots_.push_back({node, make_step(environment_, node, is_body)});
            if (const auto& step = slots_.back().step) {
                for (const format::ExprIndex input : step->inputs()) readers_[input].push_back(slots_.size() - 1);
            }
            if (node.kind == format::NodeKind::host || node.kind == format::NodeKind::extern_graph)
                callers_[node.index].push_back(slots_.size() - 1);
            for (const auto& body : node.bodies) add_slots(body, true);
        }
    }

    /// It looks at no node that is unaffected, so that a change costs the same in a graph of any size.
    void note_changes(const core::LaunchValues& values) {
        for (const format::ExprIndex changed : values.changed) mark_stale(readers_[changed]);
        for (size_t i = 0; i < externs_.size(); ++i) {
            if (std::exchange(externs_[i], values.externs[i]) != values.externs[i]) mark_stale(callers_[i]);
        }
    }

    void mark_stale(const std::vector<size_t>& slots) {
        for (const size_t i : slots) {
            slots_[i].step->invalidate();
            if (!std::exchange(slots_[i].is_stale, true)) stale_.push_back(i);
            changed_since_built_ = true;
        }
    }

    void clear_stale() {
        for (const size_t i : stale_) slots_[i].is_stale = false;
        stale_.clear();
    }

    /// False if the graph must be built again.
    bool update(const core::LaunchValues& values) {
        const SetupScope scope(backend_.context());
        const Destination destination{false, values.values, values.externs, built_.conditions};
        // In the graph's order, as externs were first recorded.
        std::ranges::sort(stale_);
        for (const size_t i : stale_) {
            if (!update(*slots_[i].step, built_.nodes[i], destination)) return false;
        }
        clear_stale();
        return true;
    }

    bool update(Step& step, BuiltNode& node, const Destination& destination) {
        const bool enable = !step.is_empty(destination.values);
        if (node.is_placeholder) return !enable;
        if (enable ? !step.update(executable_.get(), node.handle, destination) : node.has_programmatic_edge) {
            return false;
        }
        if (enable != node.enabled && driver().cuGraphNodeSetEnabled(executable_.get(), node.handle, enable)) {
            return false;
        }
        node.enabled = enable;
        return true;
    }

    void drop_executable() {
        if (variant_.condition_count != 0) retire(std::move(executable_));
        executable_.reset();
    }

    void rebuild(const core::LaunchValues& values) {
        const SetupScope scope(backend_.context());
        // Two executables share this instance's memory, and nothing else would order them.
        check(wait(), "finish graph", name());
        drop_executable();
        CUgraph graph = nullptr;
        check(driver().cuGraphCreate(&graph, 0), "create graph", name());
        graph_.reset(graph);
        built_ = build(environment_, slots_, graph, {false, values.values, values.externs});

        CUgraphExec instantiated = nullptr;
        const CUresult result = driver().cuGraphInstantiate(&instantiated, graph, 0);
        const bool is_refused = result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_NOT_SUPPORTED;
        const std::string suspects = is_refused ? controlled_externs(variant_.nodes, false) : "";
        if (!suspects.empty()) {
            throw Error(Error::Kind::program,
                        "CUDA refuses graph '" + name() +
                            "': under device control flow an extern may record no event or host "
                            "function, as NCCL does, nor under MPS a cooperative launch; look at" +
                            suspects.substr(1) + ", or launch stepwise");
        }
        check(result, "instantiate graph", name());
        Owned<CUgraphExec> executable(instantiated);
        for (const auto& node : built_.nodes) {
            if (!node.enabled) check(driver().cuGraphNodeSetEnabled(instantiated, node.handle, 0), "disable a node");
        }
        executable_ = std::move(executable);
        clear_stale();
        changed_since_built_ = false;
    }

    /// A graph with conditional nodes can't be a child, so the nodes are made anew in the caller's graph.
    void join_capture(const core::LaunchValues& values, CUstream stream) {
        const SetupScope scope(backend_.context());
        CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
        CUgraph graph = nullptr;
        const CUgraphNode* tips = nullptr;
        const CUgraphEdgeData* tip_edges = nullptr;
        size_t count = 0;
        check(driver().cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, &tips, &tip_edges, &count),
              "capture graph", name());
        if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "capture", name());
        const std::vector<CUgraphNode> before(tips, tips + count);

        captured_ = true;
        textures_.keep();
        Built built = build(environment_, slots_, graph, {true, values.values, values.externs});
        for (CUgraphNode to : built.first) {
            for (CUgraphNode from : before) {
                check(driver().cuGraphAddDependencies(graph, &from, &to, nullptr, 1), "capture graph", name());
            }
        }
        if (built.last.empty()) return;
        check(driver().cuStreamUpdateCaptureDependencies(stream, built.last.data(), nullptr, built.last.size(),
                                                         CU_STREAM_SET_CAPTURE_DEPENDENCIES),
              "capture graph", name());
    }

    /// An upload is ordered behind the executable's earlier launches. So this needs no event after each launch, which
    /// would add a fifth to its cost, nor the caller's stream, which may be gone.
    CUresult wait() {
        if (!launched_) return CUDA_SUCCESS;
        CUresult result = driver().cuGraphUpload(executable_.get(), stream_.get());
        if (result == CUDA_SUCCESS) result = driver().cuStreamSynchronize(stream_.get());
        launched_ = result != CUDA_SUCCESS;
        return result;
    }

    std::optional<SetupScope> closing_;  ///< First, so that it outlasts the members that the destructor frees.
    Backend& backend_;
    const format::Variant& variant_;
    std::shared_ptr<Code> code_;
    Owned<CUstream> stream_;
    Arena temporaries_;
    Arena state_;
    Arena decisions_;
    std::shared_ptr<void> pinned_;
    Textures textures_;
    HostFailure failure_;
    const Environment environment_;
    std::vector<core::ProvidedExtern> externs_;
    std::vector<Slot> slots_;
    std::vector<std::vector<size_t>> readers_;  ///< The slots that read each expression,
    std::vector<std::vector<size_t>> callers_;  ///< and that call each extern.

    Owned<CUgraph> graph_;
    Owned<CUgraphExec> executable_;
    Built built_;
    std::vector<size_t> stale_;  ///< The slots that are.
    bool changed_since_built_ = false;
    bool launched_ = false;
    bool captured_ = false;
    /// MPS allows a cooperative launch on a stream, where a CUDA graph would have to run it on a few multiprocessors.
    const bool always_stepwise_ =
        is_stepwise_asked_for() || (backend_.share().under_mps && cooperates_in_a_body(variant_.nodes));
};

}  // namespace

std::unique_ptr<core::Instance> Backend::instantiate(const format::Image& image) {
    const SetupScope scope(context_);
    free_retired();
    return std::make_unique<Instance>(*this, image);
}

}  // namespace cgc::gpu
