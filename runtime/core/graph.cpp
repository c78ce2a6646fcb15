#include <cgc/runtime.hpp>

#include "runtime/core/arguments.hpp"
#include "runtime/core/libraries.hpp"

namespace cgc {

struct Graph::State {
    State(Program compiled, Device chosen)
        : program(std::move(compiled)),
          device(std::move(chosen)),
          arguments(program, device.backend()),
          instance(device.backend().instantiate(program.image())),
          variant(instance->variant()),
          evaluator(variant.expressions),
          externs_used(program.image().externs.size()) {
        mark_externs(variant.nodes);
        if (cgc_open_libraries && !program.image().externs.empty()) provide_from_libraries();
    }

    void provide_from_libraries() {
        libraries.reset(cgc_open_libraries(device));
        for (const auto& declared : program.image().externs) {
            if (const auto found = libraries->find(declared); found.function) arguments.provide(declared.name, found);
        }
    }

    void mark_externs(const std::vector<format::Node>& nodes) {
        for (const auto& node : nodes) {
            if (node.kind == format::NodeKind::host || node.kind == format::NodeKind::extern_graph) {
                externs_used[node.index] = true;
            }
            for (const auto& body : node.bodies) mark_externs(body);
        }
    }

    uint64_t texture_handle(const format::Expression& e) const {
        const auto operand = [&](int i) { return evaluator.values()[e.operands[i]]; };
        const auto texture = format::Texture::from(e.index, operand(0), operand(1), operand(2));
        if (texture.width == 0) return 0;
        arguments.check_texture(texture.address);
        return instance->texture(&e - variant.expressions.data(), texture);
    }

    uint64_t leaf_value(const format::Expression& leaf) const {
        if (leaf.op == format::Op::texture) return texture_handle(leaf);
        if (leaf.op == format::Op::parameter) return arguments.read(leaf);
        // The GPU puts its own in their place. The one after the last is the table of a stepwise launch.
        if (leaf.op == format::Op::condition) return leaf.index == variant.condition_count ? 0 : leaf.index;
        const auto& buffer = variant.buffers[leaf.index];
        return buffer.kind == format::BufferKind::argument ? arguments.arrays()[buffer.index].address
                                                           : instance->address(buffer);
    }

    core::LaunchValues checked_values() {
        using Change = core::Arguments::Change;
        if (const Change change = arguments.change(); change != Change::nothing) {
            if (change == Change::anything) arguments.check_complete(externs_used);
            evaluator.update([&](const format::Expression& leaf) { return leaf_value(leaf); },
                             change == Change::scalars);
            for (const auto& requirement : variant.requirements) {
                if (evaluator.values()[requirement.condition] == 0) {
                    throw Error(Error::Kind::program, requirement.message);
                }
            }
            arguments.check_arrays();
        }
        return {evaluator.values(), evaluator.changed(), arguments.externs(), arguments.arrays()};
    }

    void prepare() {
        instance->prepare(checked_values());
        evaluator.settle();
    }

    void list(const std::vector<format::Node>& nodes, int parent, std::vector<NodeInfo>& listed) const {
        for (const auto& node : nodes) {
            const auto index = static_cast<uint32_t>(listed.size());
            NodeInfo info{index, parent, static_cast<NodeInfo::Kind>(node.kind), node.name, node.lines};
            if (node.kind == format::NodeKind::kernel) {
                for (int axis = 0; axis < 3; ++axis) {
                    info.grid[axis] = static_cast<int64_t>(evaluator.values()[node.grid[axis]]);
                }
                info.block = node.block;
                info.dynamic_shared_bytes = node.shared_bytes;
            }
            instance->describe(info);
            listed.push_back(std::move(info));
            for (const auto& body : node.bodies) list(body, static_cast<int>(index), listed);
        }
    }

    const Program program;
    const Device device;
    core::Arguments arguments;
    std::unique_ptr<core::Libraries> libraries;  ///< Before the instance, whose destructor waits for their work.
    const std::unique_ptr<core::Instance> instance;
    const format::Variant& variant;
    core::Evaluator evaluator;
    std::vector<bool> externs_used;
};

Graph::Graph(const Program& program) : Graph(program, Device::current()) {}
Graph::Graph(const Program& program, const Device& device) : state_(std::make_unique<State>(program, device)) {}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

void Graph::bind(std::string_view name, const void* data, size_t count, DataType type, bool read_only) {
    state_->arguments.bind(name, data, count, type, read_only);
}

void Graph::bind_bytes(std::string_view name, const void* data, size_t bytes) {
    state_->arguments.bind_bytes(name, data, bytes);
}

void Graph::set(std::string_view name, const void* value, DataType type) { state_->arguments.set(name, value, type); }

void Graph::set_bytes(std::string_view name, const void* value, size_t bytes) {
    state_->arguments.set_bytes(name, value, bytes);
}

void Graph::bind_pointer(std::string_view name, const void* data) { state_->arguments.bind_pointer(name, data); }
void Graph::unset(std::string_view name) { state_->arguments.unset(name); }

void Graph::check_extern(std::string_view name, const DataType* types, size_t count) const {
    state_->arguments.check_extern(name, {types, count});
}

void Graph::provide_unchecked(std::string_view name, void (*function)(), void* user) {
    state_->arguments.provide(name, {function, user});
}

void Graph::launch(Stream stream) {
    state_->instance->launch(state_->checked_values(), stream);
    state_->evaluator.settle();
}

void Graph::launch_stepwise(Stream stream, const StepHook& hook) {
    state_->instance->launch_stepwise(state_->checked_values(), stream, hook);
    state_->evaluator.settle();
}

void Graph::synchronize() { state_->instance->synchronize(); }
void Graph::reset() { state_->instance->reset_state(); }
std::vector<int64_t> Graph::shape(std::string_view name) const { return state_->arguments.shape(name); }

const void* Graph::address(std::string_view name) const {
    const Program& program = state_->program;
    const core::BoundArray& array = state_->arguments.arrays()[&program.parameter(name) - program.parameters().data()];
    return reinterpret_cast<const void*>(array.address);
}

std::vector<NodeInfo> Graph::nodes() {
    state_->prepare();
    std::vector<NodeInfo> listed;
    state_->list(state_->variant.nodes, -1, listed);
    return listed;
}

CUgraph_st* Graph::raw() {
    state_->prepare();
    return state_->instance->raw();
}

CUgraphExec_st* Graph::raw_executable() {
    state_->prepare();
    return state_->instance->raw_executable();
}

const Program& Graph::program() const { return state_->program; }
const Device& Graph::device() const { return state_->device; }

}  // namespace cgc
