#include "compiler/emit/module_writer.hpp"

#include <boost/algorithm/string/erase.hpp>

#include "compiler/emit/shared_scalars.hpp"

namespace cgc::emit {
namespace {

using namespace ir;

/// Nodes with the same text but other integers get kernels of their own, up to these counts.
constexpr size_t most_copies_of_a_kernel = 6;
constexpr size_t most_kernels_for_copies = 48;
/// Well within CUDA's 32,764 bytes.
constexpr size_t most_parameters = 1024;

std::string identifier_from(std::string_view name) {
    std::string identifier;
    for (const char c : name.substr(0, 60)) {
        if (std::isalnum(static_cast<unsigned char>(c)))
            identifier += c;
        else if (!identifier.empty() && identifier.back() != '_')
            identifier += '_';
    }
    return identifier.ends_with('_') || identifier.empty() ? identifier : identifier + '_';
}

std::string literal(Scalar value) {
    if (value.type == ScalarType::i32 && value.as_integer() >= 0) return std::to_string(value.bits);
    if (value.type == ScalarType::u32) return std::to_string(value.bits) + "u";
    if (value.type == ScalarType::i64 && value.as_integer() >= 0) return std::to_string(value.bits) + "l";
    return fmt::format("({}){:#x}ul", format::spelling(value.type), value.bits);
}

}  // namespace

ModuleWriter::Module& ModuleWriter::module(uint32_t unit) {
    return modules_.try_emplace(unit, Module{static_cast<uint32_t>(modules_.size())}).first->second;
}

uint32_t ModuleWriter::add_kernel(KernelId kernel) {
    const auto [known, is_new] = kernels_.try_emplace(kernel, variant_.kernels.size());
    if (is_new) {
        Module& home = module(graph_.kernels[kernel].unit);
        home.selection.kernels.push_back(graph_.kernels[kernel].kernel);
        variant_.kernels.push_back({home.position, graph_.kernels[kernel].kernel->address});
    }
    return known->second;
}

uint32_t ModuleWriter::add_variable(const Buffer& variable) {
    Module& home = module(variable.index);
    if (variable.symbol == SharedScalars::symbol) {
        home.declarations =
            fmt::format("alignas({}) __constant__ char {}[{}];\n", variable.alignment, variable.symbol, variable.bytes);
    } else {
        home.selection.variables.push_back(variable.symbol);
    }
    variant_.variables.push_back({home.position, "&" + variable.symbol});
    return variant_.variables.size() - 1;
}

size_t ModuleWriter::add_wrapper(Wrapper wrapper, const std::string& name) {
    std::string key = fmt::format("{} {}\n{} ", wrapper.unit, wrapper.attributes, wrapper.code.signature());
    // Such a kernel has its constants written into it.
    if (wrapper.code.holes.size() > most_parameters) {
        for (const Hole& hole : wrapper.code.holes) key += fmt::format("{} ", hole.values[0].id);
    }
    for (const bool is_restricted : wrapper.is_restricted) key += is_restricted ? 'r' : '-';
    calls_.push_back({0, wrapper.code.holes});
    const auto [known, is_new] = families_by_text_.try_emplace(std::move(key), families_.size());
    if (is_new) families_.push_back({std::move(wrapper), name});
    families_[known->second].members.push_back(calls_.size() - 1);
    return calls_.size() - 1;
}

/// Not floating-point values: NVRTC would fold exactly what the hardware approximates.
bool ModuleWriter::can_be_literal(const Hole& hole) const {
    return graph_.settings.level >= 2 && hole.kind == Hole::Kind::value && graph_.exprs.as_integer(hole.values[0]);
}

void ModuleWriter::write_kernel(const Family& family, const std::vector<size_t>& members) {
    const Wrapper& wrapper = family.wrapper;
    const std::vector<Hole> holes = calls_[members.front()].parameters;
    std::vector<std::string> uses, parameters;
    std::vector<size_t> passed;
    std::string assumptions;
    for (size_t i = 0; i < holes.size(); ++i) {
        const Hole& hole = holes[i];
        const bool is_common =
            std::ranges::all_of(members, [&](size_t member) { return calls_[member].parameters[i] == hole; });
        if (is_common && can_be_literal(hole)) {
            uses.push_back(literal(*graph_.exprs.as_constant(hole.values[0])));
            continue;
        }
        // So many parameters might not fit. Hidden like this, a floating-point value isn't folded.
        if (is_common && holes.size() > most_parameters && hole.kind == Hole::Kind::value) {
            if (const std::optional<Scalar> value = graph_.exprs.as_constant(hole.values[0])) {
                uses.push_back(format::is_floating(value->type)
                                   ? fmt::format("cgc_support::bits_as<{}>(cgc_support::opaque({:#x}ul))",
                                                 format::spelling(value->type), value->bits)
                                   : literal(*value));
                continue;
            }
        }
        const std::string type =
            (hole.is_table() || hole.type ? "const __grid_constant__ " : "") + type_of(graph_.exprs, hole);
        const bool is_named = hole.kind == Hole::Kind::buffer;
        uses.push_back(fmt::format(
            "cgc_{}{}", is_named ? identifier_from(graph_.buffers[graph_.exprs[hole.values[0]].index].name) : "p",
            passed.size()));
        parameters.push_back(
            fmt::format("{}{} {}", type, wrapper.is_restricted[i] ? " __restrict__" : "", uses.back()));
        passed.push_back(i);
        if (wrapper.is_restricted[i] && graph_.asserts_assumptions)
            assumptions += fmt::format("    cgc_expect_restricted({});\n", uses.back());
    }

    Module& home = module(wrapper.unit);
    const std::string name = fmt::format("{}cgc{}", identifier_from(family.name), variant_.kernels.size());
    home.wrappers +=
        fmt::format("{}{} {}({}) {{\n{}{}}}\n", kernel_start, wrapper.attributes, name, fmt::join(parameters, ", "),
                    assumptions, wrapper.code.filled([&](size_t hole) { return uses[hole]; }));
    home.bodies.insert(wrapper.code.bodies.begin(), wrapper.code.bodies.end());
    home.has_tiles |= wrapper.code.has_tiles;
    home.selection.picked_loops.insert(wrapper.code.picked_loops.begin(), wrapper.code.picked_loops.end());
    home.selection.lockstep_loops.insert(wrapper.code.lockstep_loops.begin(), wrapper.code.lockstep_loops.end());
    home.types.insert(wrapper.code.types.begin(), wrapper.code.types.end());
    for (const size_t member : members) {
        Call call{static_cast<uint32_t>(variant_.kernels.size())};
        for (const size_t hole : passed) call.parameters.push_back(std::move(calls_[member].parameters[hole]));
        calls_[member] = std::move(call);
    }
    variant_.kernels.push_back({home.position, "&" + name, name});
}

void ModuleWriter::finish() {
    size_t kernels = families_.size();
    for (const Family& family : families_) {
        std::map<std::vector<Expr>, std::vector<size_t>> by_constants;
        for (const size_t member : family.members) {
            std::vector<Expr> constants;
            for (const Hole& hole : calls_[member].parameters)
                constants.push_back(can_be_literal(hole) && !hole.is_offset ? hole.values[0] : Expr{UINT32_MAX});
            by_constants[constants].push_back(member);
        }
        if (by_constants.size() > most_copies_of_a_kernel || kernels + by_constants.size() > most_kernels_for_copies) {
            write_kernel(family, family.members);
            continue;
        }
        kernels += by_constants.size() - 1;
        for (const auto& [constants, members] : by_constants) write_kernel(family, members);
    }

    variant_.modules.resize(modules_.size());
    for (auto& [unit, module] : modules_) {
        for (const KernelId body : module.bodies) module.selection.bodies.push_back(graph_.kernels[body].kernel);
        module.selection.types.assign(module.types.begin(), module.types.end());
        module.selection.unrolling = graph_.unrolling[unit];
        module.selection.drop_restrict = graph_.settings.level >= 2 && !module.bodies.empty();
        std::string& source = variant_.modules[module.position].source;
        if (graph_.asserts_assumptions) source = checked_prefix;
        if (module.has_tiles) source += "#define CGC_TILES\n";
        source += graph_.units[unit]->device_source(module.selection);
        if (module.selection.drop_restrict) {
            // Clang spells it so in the types that name a kernel or an argument, which have now lost it.
            source += "#define __restrict\n";
            for (format::Symbol& kernel : variant_.kernels) {
                if (kernel.module == module.position) boost::erase_all(kernel.expression, "__restrict");
            }
        }
        if (!module.wrappers.empty()) source.append("\n").append(support_code);
        source.append(module.has_tiles ? tile_support_code : "").append(module.declarations).append(module.wrappers);
    }
}

}  // namespace cgc::emit
