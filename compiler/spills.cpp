#include "compiler/spills.hpp"

#include <set>

#include "compiler/emit/lower.hpp"
#include "compiler/ir/walk.hpp"
#include "compiler/support/cubin.hpp"

namespace cgc {
namespace {

using namespace ir;

/// Functions such as sinf keep a little on the stack, whatever the registers.
constexpr uint32_t harmless_stack_bytes = 64;
/// A tile's few spilled values cost less than a smaller tile would.
constexpr uint32_t harmless_tile_stack_bytes = 128;

class SpillFinder {
public:
    SpillFinder(const Graph& graph, const format::Variant& variant) : graph_(graph), variant_(variant) {
        for (const format::Module& module : variant.modules) resources_.push_back(read_resources(module.code));
    }

    void search() {
        emit::for_each_lowered(graph_.body, variant_.nodes, [&](const Node& node, const format::Node& lowered) {
            if (node.is_wrapped && seen_.insert(lowered.index).second) inspect(node, lowered);
        });
    }

    Spills spills;

private:
    void inspect(const Node& node, const format::Node& lowered) {
        const format::Symbol& kernel = variant_.kernels[lowered.index];
        const auto [registers, stack_bytes] = resources_[kernel.module][kernel.name];
        const int64_t threads =
            int64_t{lowered.block[0]} * lowered.block[1] * lowered.block[2] * std::max(1U, node.blocks_to_hold);
        // An address that didn't fold to a constant puts a whole brick on the stack.
        if (std::holds_alternative<Tiling>(node.work)) {
            spills.in_tiles |= stack_bytes > harmless_tile_stack_bytes;
            return;
        }
        // Registers are handed out eight at a time. With more to spare, the stack holds only the kernel's own arrays.
        if (stack_bytes <= harmless_stack_bytes ||
            (registers + 8) * threads <= graph_.settings.gpu.registers_per_multiprocessor)
            return;
        std::optional<KernelId> heaviest;
        for_each_launch(node, [&](const Launch& launch) {
            if (!heaviest || graph_.kernels[launch.kernel].registers > graph_.kernels[*heaviest].registers)
                heaviest = launch.kernel;
        });
        spills.bytes += stack_bytes;
        if (heaviest) spills.registers[*heaviest] = std::max(spills.registers[*heaviest], registers + stack_bytes / 4);
    }

    const Graph& graph_;
    const format::Variant& variant_;
    std::vector<std::map<std::string, KernelResources>> resources_;  ///< By module.
    std::set<uint32_t> seen_;
};

}  // namespace

Spills find_spills(const Graph& graph, const format::Variant& variant) {
    SpillFinder finder(graph, variant);
    finder.search();
    return finder.spills;
}

}  // namespace cgc
