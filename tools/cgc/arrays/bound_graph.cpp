#include "tools/cgc/arrays/bound_graph.hpp"

#include <algorithm>
#include <bit>

#include "runtime/format/texture.hpp"

namespace cgc::arrays {
namespace {

constexpr size_t least_margin = 4096;
constexpr size_t most_margin = 1 << 20;
constexpr std::byte margin_byte{0xa5};

/// Kernels load a border, such as the row before the first, and drop it. A power of two keeps the array's alignment.
size_t room_for_stray_reads(size_t bytes) { return std::bit_ceil(std::clamp(bytes, least_margin, most_margin)); }

}  // namespace

BoundGraph::BoundGraph(const Program& program, const Device& device, bool guarded) : graph_(program, device) {
    for (const format::Parameter& array : parameters()) {
        if (!is_array(array.kind)) continue;
        const size_t bytes = element_count(program.parameter(array.name).shape) * array.type.size;
        const size_t alignment = std::max({array.extents.empty() ? 1 : program.image().alignment, array.type.alignment,
                                           format::has_textures(program.image()) ? format::texture_alignment : 1});
        const size_t margin = guarded ? least_margin + alignment : room_for_stray_reads(bytes);
        Memory memory(device, bytes + 2 * margin, array.host ? Memory::Place::pinned_host : Memory::Place::device);
        if (guarded) {
            const std::vector<std::byte> pattern(margin, margin_byte);
            memory.upload(pattern.data(), margin);
            memory.upload(pattern.data(), margin, margin + bytes);
        }
        graph_.bind_bytes(array.name, memory.data<std::byte>() + margin, bytes);
        storage_.emplace(array.name, Storage{std::move(memory), margin});
    }
}

const format::Parameter& BoundGraph::parameter(const std::string& name) const {
    const Program& program = graph_.program();
    return parameters()[&program.parameter(name) - program.parameters().data()];
}

void BoundGraph::upload(const std::string& name, const void* data, size_t bytes) {
    graph_.synchronize();
    Storage& storage = storage_.at(name);
    storage.memory.upload(data, bytes, storage.margin);
}

Array BoundGraph::download(const std::string& name) { return read(name, graph_.shape(name)); }

Array BoundGraph::download_whole(const std::string& name) { return read(name, graph_.program().parameter(name).shape); }

Array BoundGraph::read(const std::string& name, const Shape& shape) {
    graph_.synchronize();
    Array array = Array::zeros(parameter(name).type, shape);
    const Storage& storage = storage_.at(name);
    storage.memory.download(array.bytes.data(), array.bytes.size(), storage.margin);
    return array;
}

void BoundGraph::check_margins() {
    graph_.synchronize();
    for (const auto& [name, storage] : storage_) {
        std::vector<std::byte> margin(storage.margin);
        for (const size_t offset : {size_t{0}, storage.memory.bytes() - margin.size()}) {
            storage.memory.download(margin.data(), margin.size(), offset);
            if (margin != std::vector(margin.size(), margin_byte)) {
                throw Error(Error::Kind::machine,
                            (offset == 0 ? "memory before '" : "memory after '") + name + "' was written");
            }
        }
    }
}

}  // namespace cgc::arrays
