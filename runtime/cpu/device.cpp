// The CPU device: an instance's memory, and its nodes in a random order that respects their edges.
#include <fmt/format.h>

#include <algorithm>
#include <cgc/cpu.hpp>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "runtime/core/calls.hpp"
#include "runtime/cpu/executor.hpp"
#include "runtime/cpu/heap.hpp"

namespace cgc::cpu {
namespace {

using format::BufferKind;
using format::NodeKind;

/// Few, so that runs are quick, and odd, so that work doesn't divide evenly among them.
constexpr uint32_t resident_blocks = 3;
/// With less data than this, optimising takes longer than it saves.
constexpr uint64_t bytes_worth_optimising = uint64_t{1} << 20;

struct Step {
    const format::Node* node;
    core::PackedArguments arguments;
    std::vector<uint32_t> successors;
    std::vector<std::vector<Step>> bodies;
};

std::vector<Step> make_steps(const std::vector<format::Node>& nodes) {
    std::vector<Step> steps;
    steps.reserve(nodes.size());
    for (const format::Node& node : nodes) {
        for (const format::Dependency& dependency : node.dependencies)
            steps[dependency.node].successors.push_back(steps.size());
        Step& step = steps.emplace_back(Step{&node, core::PackedArguments(node.arguments)});
        for (const auto& body : node.bodies) step.bodies.push_back(make_steps(body));
    }
    return steps;
}

class Instance final : public core::Instance {
public:
    Instance(const format::Image& image, const CpuOptions& options)
        : image_(image),
          variant_(image.variants.at(0)),
          warn_(options.warn),
          random_(options.seed),
          checker_(options.check ? std::make_unique<Checker>() : nullptr),
          executor_(random_, conditions_, checker_.get(), options.prints),
          steps_(make_steps(variant_.nodes)) {
        for (const format::Extern& declared : image.externs) core::check_callable(declared);
        uint64_t bytes = 0;
        for (const format::Buffer& buffer : variant_.buffers) bytes += buffer.bytes;
        const HostOptions host{.checked = options.check, .optimise = bytes >= bytes_worth_optimising};
        for (uint32_t module = 0; module < variant_.modules.size(); ++module) {
            modules_.push_back(compile_for_host(image, variant_, module, host, executor_));
        }
        allocate();
    }

    const format::Variant& variant() const override { return variant_; }

    uint64_t address(const format::Buffer& buffer) const override {
        return addresses_.at(&buffer - variant_.buffers.data());
    }

    uint64_t texture(format::ExprIndex expression, const format::Texture& texture) override {
        return executor_.set_texture(expression, texture);
    }

    void launch(const core::LaunchValues& values, void* /*stream*/) override {
        const Fibres::FaultGuard guard;
        values_ = &values;
        conditions_.assign(variant_.condition_count, 0);
        for (Mapping& memory : temporaries_) memory.fill(garbage);
        if (checker_) describe_memory();
        run(steps_);
        std::fflush(stdout);
        if (!checker_) return;
        for (const std::string& warning : checker_->take_warnings()) {
            if (warn_) {
                warn_(warning);
            } else {
                fmt::print(stderr, "{}\n", warning);
            }
        }
        checker_->finish();
    }

    void reset_state() override {
        for (Mapping& memory : state_) memory.fill(0);
    }

private:
    /// Buffers lie where the compiler put them, except that checking keeps them all apart.
    void allocate() {
        const auto arena = [&](std::vector<Mapping>& kind, uint64_t bytes) {
            return kind.emplace_back(bytes).address();
        };
        const uint64_t temporaries = checker_ ? 0 : arena(temporaries_, variant_.temporary_bytes);
        const uint64_t host = checker_ ? 0 : arena(temporaries_, variant_.host_bytes);
        const uint64_t state = checker_ ? 0 : arena(state_, variant_.state_bytes);
        for (const format::Buffer& buffer : variant_.buffers) {
            const bool is_state = buffer.kind == BufferKind::state;
            uint64_t& address = addresses_.emplace_back();
            if (buffer.kind == BufferKind::argument) continue;
            if (buffer.kind == BufferKind::variable) {
                address = modules_[variant_.variables[buffer.index].module].variable_addresses[buffer.index];
            } else if (checker_) {
                const uint64_t misalignment = buffer.offset % 256;
                address = arena(is_state ? state_ : temporaries_, misalignment + buffer.bytes) + misalignment;
            } else {
                address = (is_state                               ? state
                           : buffer.kind == BufferKind::temporary ? temporaries
                                                                  : host) +
                          buffer.offset;
            }
        }
    }

    void describe_memory() {
        checker_->reset();
        for (const format::Buffer& buffer : variant_.buffers) {
            const core::BoundArray array = buffer.kind == BufferKind::argument
                                               ? values_->arrays[buffer.index]
                                               : core::BoundArray{address(buffer), buffer.bytes};
            checker_->add_buffer(buffer, array.address, array.bytes, promised_alignment(buffer));
        }
        for (const HostCode& code : modules_) {
            for (const Variable& variable : code.globals) checker_->add_variable(variable);
        }
        checker_->add_heap(Heap::of_process().memory().address(), Heap::of_process().memory().bytes());
        for (const format::Expression& expression : variant_.expressions) {
            const bool relates = expression.op == format::Op::subtract ||
                                 (expression.op >= format::Op::equal && expression.op <= format::Op::less_equal);
            if (relates)
                checker_->compare_at_launch(values_->values[expression.operands[0]],
                                            values_->values[expression.operands[1]]);
        }
    }

    /// The other buffers are as aligned here as on a GPU.
    uint32_t promised_alignment(const format::Buffer& buffer) const {
        if (buffer.kind != BufferKind::argument) return 256;
        const format::Parameter& parameter = image_.parameters[buffer.index];
        return std::max(parameter.type.alignment, parameter.extents.empty() ? 1 : image_.alignment);
    }

    // These give false when the checker has stopped the run.
    bool run(std::vector<Step>& steps) {
        std::vector<uint32_t> unmet;
        std::vector<uint32_t> ready;
        for (const Step& step : steps) {
            if (step.node->dependencies.empty()) ready.push_back(unmet.size());
            unmet.push_back(step.node->dependencies.size());
        }
        while (!ready.empty()) {
            std::swap(ready[random_() % ready.size()], ready.back());
            Step& step = steps[ready.back()];
            ready.pop_back();
            if (!run(step)) return false;
            for (const uint32_t successor : step.successors) {
                if (--unmet[successor] == 0) ready.push_back(successor);
            }
        }
        return true;
    }

    bool run(Step& step) {
        const format::Node& node = *step.node;
        step.arguments.fill(variant_, values_->values);
        if (checker_) checker_->begin_node(node);
        switch (node.kind) {
            case NodeKind::kernel: return run_kernel(step);
            case NodeKind::memcpy: return copy(node);
            case NodeKind::memset: return fill(node);
            case NodeKind::host:
            case NodeKind::extern_graph: return call(step);
            case NodeKind::if_else: {
                const size_t branch = conditions_[node.index] != 0 ? 0 : 1;
                return branch >= step.bodies.size() || run(step.bodies[branch]);
            }
            case NodeKind::while_loop:
                while (conditions_[node.index] != 0) {
                    if (checker_) checker_->begin_trip();
                    if (!run(step.bodies[0])) return false;
                }
                return true;
        }
        return true;
    }

    bool call(Step& step) {
        const uint32_t index = step.node->index;
        const core::ReadWatcher::Scope watching(checker_.get());
        core::call_extern(image_.externs[index], values_->externs[index], nullptr, step.arguments.pointers());
        if (checker_) checker_->assume_written();
        return true;
    }

    bool run_kernel(Step& step) {
        const format::Node& node = *step.node;
        const std::array extents{integer(node.grid[0]), integer(node.grid[1]), integer(node.grid[2])};
        if (std::min({extents[0], extents[1], extents[2]}) <= 0) return true;
        const int64_t fitting = resident_blocks * std::max(node.cluster_blocks, 1U);
        const int64_t width = node.fit_to_device ? std::min(extents[0], fitting) : extents[0];
        if (width > INT32_MAX || extents[1] > UINT16_MAX || extents[2] > UINT16_MAX) {
            throw Error(Error::Kind::program, fmt::format("the grid ({}) of {} is larger than CUDA allows",
                                                          fmt::join(extents, ","), cpu::describe(node)));
        }
        const HostCode& code = modules_[variant_.kernels[node.index].module];
        const HostKernel& kernel = code.kernels[node.index];
        const auto fits = [](const format::Argument& given, uint64_t bytes) { return given.size == bytes; };
        if (!std::equal(node.arguments.begin(), node.arguments.end(), kernel.parameter_bytes.begin(),
                        kernel.parameter_bytes.end(), fits)) {
            throw Error(Error::Kind::machine,
                        "the arguments of " + cpu::describe(node) + " don't match its kernel's parameters");
        }
        const Dim3 grid{static_cast<uint32_t>(width), static_cast<uint32_t>(extents[1]),
                        static_cast<uint32_t>(extents[2])};
        return executor_.run({node, code, kernel, step.arguments.pointers(), grid});
    }

    bool copy(const format::Node& node) {
        const int64_t bytes = integer(node.count);
        if (bytes <= 0) return true;
        if (checker_ && !checker_->transfer(integer(node.destination), integer(node.source), bytes)) return false;
        std::memmove(pointer(node.destination), pointer(node.source), bytes);
        return true;
    }

    bool fill(const format::Node& node) {
        const int64_t size = format::size_of(variant_.expressions[node.source].type);
        const int64_t bytes = integer(node.count) * size;
        if (bytes <= 0) return true;
        if (checker_ && !checker_->transfer(integer(node.destination), {}, bytes)) return false;
        std::byte* first = pointer(node.destination);
        std::memcpy(first, &values_->values[node.source], size);
        for (int64_t done = size; done < bytes; done *= 2)
            std::memcpy(first + done, first, std::min(done, bytes - done));
        return true;
    }

    int64_t integer(format::ExprIndex index) const { return static_cast<int64_t>(values_->values[index]); }
    std::byte* pointer(format::ExprIndex index) const { return reinterpret_cast<std::byte*>(values_->values[index]); }

    const format::Image& image_;
    const format::Variant& variant_;
    std::function<void(const std::string&)> warn_;
    std::mt19937_64 random_;
    std::vector<uint32_t> conditions_;
    std::unique_ptr<Checker> checker_;
    Executor executor_;
    std::vector<Step> steps_;
    std::vector<HostCode> modules_;
    std::vector<Mapping> temporaries_;
    std::vector<Mapping> state_;
    std::vector<uint64_t> addresses_;
    const core::LaunchValues* values_ = nullptr;
};

class Backend final : public core::Backend {
public:
    explicit Backend(CpuOptions options) : options_(std::move(options)) {}

    const DeviceInfo& info() const override { return info_; }

    std::unique_ptr<core::Instance> instantiate(const format::Image& image) override {
        return std::make_unique<Instance>(image, options_);
    }

    // Guard pages round each array turn a far overrun into an error.
    void* allocate(size_t bytes, Memory::Place /*place*/) override {
        Mapping memory(bytes);
        void* data = memory.data();
        const std::lock_guard lock(mutex_);
        allocations_.emplace(data, std::move(memory));
        return data;
    }

    void release(void* data, Memory::Place /*place*/) noexcept override {
        const std::lock_guard lock(mutex_);
        allocations_.erase(data);
    }

private:
    CpuOptions options_;
    DeviceInfo info_{.name = "CPU", .multiprocessors = resident_blocks};
    std::mutex mutex_;
    std::unordered_map<void*, Mapping> allocations_;
};

}  // namespace
}  // namespace cgc::cpu

cgc::Device cgc::cpu_device(const CpuOptions& options) { return Device(std::make_shared<cpu::Backend>(options)); }
