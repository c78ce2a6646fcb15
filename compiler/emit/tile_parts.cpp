#include "compiler/emit/tile_parts.hpp"

#include <fmt/ranges.h>

namespace cgc::emit {
namespace {

using namespace ir;

/// From one buffer's false address to the next.
constexpr uint64_t false_bytes = uint64_t{1} << 44;

class PartWriter {
public:
    PartWriter(Code& code, const Tiling& tiling, const TileLayout& layout, const TileStep& step,
               const TileStep::Run& run)
        : code_(code),
          exprs_(code.graph.exprs),
          tiling_(tiling),
          stencil_(*tiling.stencil),
          layout_(layout),
          step_(step),
          run_(run),
          part_(*run.part),
          launch_(std::get<Launch>(tiling.steps[step.step].work)) {}

    void write() {
        const std::string sites = write_router();
        const kernels::Summary& summary = *code_.graph.kernels[launch_.kernel].summary;
        for (const uint32_t position : stencil_.steps[step_.step].tables) {
            const kernels::Table& table = summary.tables[position];
            for (size_t i = 0; i < table.entries.size() && !table.constant_name.empty(); ++i) {
                code_.line("__builtin_assume(((const {0}*)&::{1})[{2}] == ({0}){3:#x}ul);",
                           table.bits == 64 ? "unsigned long" : word_of(table.bits / 8), table.constant_name, i,
                           static_cast<uint64_t>(table.entries[i]));
            }
        }
        Context context = indices();
        context.sites = sites;
        context.route = "cgc_support::route<decltype(cgc_router)>";
        if (stencil_.steps[step_.step].picks_trip) {
            const kernels::CodePosition& where = summary.loops[*summary.axis_loop].where;
            code_.picked_loops.emplace(where.file, where.position.line);
            context.route += fmt::format(", 1 + {}", digit_value(launch_.footprint->domain->digits.size()));
        }
        const std::string arguments =
            write_arguments(code_, launch_, [&](ArgumentField field, Expr value) { return argument(field, value); });
        write_call(code_, launch_, context, arguments);
    }

private:
    /// The cell whose thread the kernel takes itself to be.
    std::string apparent_cell(int axis) const {
        return run_.is_by_example ? fmt::to_string(part_.interior->example[axis]) : std::string(cell_names[axis]);
    }

    /// As a long, in the form from which NVRTC makes constant offsets.
    std::string wide_cell(int axis) const {
        if (run_.runs_everywhere)
            return fmt::format("(long)min(max({}, {}), {})", cell_names[axis], part_.cells.low[axis],
                               part_.cells.high[axis]);
        return stencil_.wraps[axis] ? fmt::format("(long){}", cell_names[axis])
                                    : fmt::format("((long)cgc_first{} + {})", axis, brick_names[axis]);
    }

    /// Beyond any real address.
    uint64_t false_address(BufferId buffer) const {
        uint64_t number = std::ranges::find(stencil_.fields, buffer, &Field::buffer) - stencil_.fields.begin();
        if (is_routed_input(buffer))
            number += std::distance(part_.interior->routed_inputs.begin(), part_.interior->routed_inputs.find(buffer));
        return (uint64_t{1} << 62) + number * false_bytes;
    }

    bool is_routed_input(BufferId buffer) const {
        return run_.is_by_example && part_.interior->routed_inputs.contains(buffer);
    }

    /// What an address of the example's must gain to be this cell's.
    std::string shift(BufferId buffer) const {
        if (!run_.is_by_example || !part_.interior->gradients.contains(buffer)) return "";
        const Point& gradient = part_.interior->gradients.at(buffer);
        std::string bytes;
        for (int axis = 0; axis < axis_count; ++axis) {
            if (gradient[axis] != 0)
                bytes += fmt::format(" + ({} - {}) * {}l", wide_cell(axis), apparent_cell(axis), gradient[axis]);
        }
        return bytes;
    }

    /// Gives the sites, as bits.
    uint64_t write_input_routes() {
        uint64_t routed = 0;
        for (const auto& [buffer, sites] : part_.interior->routed_inputs) {
            for (const uint32_t site : sites) routed |= uint64_t{1} << site;
            // A read may stray to just before its array.
            code_.line(
                "if (const long cgc_byte = cgc_address - {0:#x}ul; cgc_byte + {1:#x}ul < 2 * {1:#x}ul) return {2} + "
                "cgc_byte{3};",
                false_address(buffer), false_bytes / 2, code_.pointer(exprs_.address(buffer)), shift(buffer));
        }
        return routed;
    }

    /// `offsets` and `byte` are C++.
    std::string place(uint32_t field, std::array<std::string, 3> offsets, const std::string& byte,
                      bool is_shared) const {
        const bool streams = tiling_.shape.stream != 0, is_pocketed = run_.pocketed.contains(field);
        std::string pocket = fmt::format("cgc_pocket{} + {}", field, byte);
        if (is_pocketed && std::ranges::count(offsets, "0") == axis_count) return pocket;
        const std::string is_own = fmt::format("({}) == 0", fmt::join(offsets, " | "));
        for (int axis = 0; axis < stencil_.rank && run_.clamps; ++axis) {
            const Box& cells = stencil_.fields[field].touched;
            offsets[axis] = fmt::format("cgc_support::clamped<{}, {}>({}, {})", cells.low[axis], cells.high[axis],
                                        cell_names[axis], offsets[axis]);
        }
        const std::string across = fmt::format("cgc_i + {}, cgc_j + {}", offsets[0], offsets[1]);
        std::string result = fmt::format("cgc_field{}.held[cgc_k + {}][cgc_j + {}][cgc_i + {}] + {}", field, offsets[2],
                                         offsets[1], offsets[0], byte);
        if (layout_.slots.contains(field)) {
            const std::string shared = fmt::format("cgc_shared{0} + cgc_field{0}.distance({1}, {2}{3}) + {4}", field,
                                                   across, streams ? "" : "cgc_k + ", offsets[2], byte);
            result = is_shared     ? shared
                     : run_.clamps ? fmt::format("{} ? cgc_field{}.held[cgc_k][cgc_j][cgc_i] + {} : {}", is_own, field,
                                                 byte, shared)
                                   : fmt::format("cgc_field{}.has({}, cgc_k + {}) ? {} : {}", field, across, offsets[2],
                                                 result, shared);
        }
        return is_pocketed ? fmt::format("{} ? {} : {}", is_own, pocket, result) : result;
    }

    /// What isn't the same for all of the reaches comes from the address.
    void write_place(uint32_t position, const std::set<Reach>& reaches, bool is_shared, bool checks) {
        const Field& field = stencil_.fields[position];
        std::set<int64_t> bytes;
        Box all;
        for (const Reach& reach : reaches) {
            if (reach.field != position) continue;
            bytes.insert(reach.byte);
            all = all.hull(reach.offsets);
        }
        const bool decodes = checks || all.volume() > 1 || bytes.size() > 1;
        if (decodes)
            code_.line("unsigned cgc_byte = cgc_address - {:#x}ul;", false_address(field.buffer) + field.start);
        std::array<std::string, 3> offsets;
        for (int axis = axis_count - 1; axis >= 0; --axis) {
            const std::string name = fmt::format("cgc_d{}", "xyz"[axis]);
            offsets[axis] = all.extent(axis) > 1 ? name : fmt::to_string(all.low[axis]);
            if (axis >= stencil_.rank || !decodes) continue;
            std::string offset = fmt::format("(int)(cgc_byte / {}u) - {}", field.strides[axis], apparent_cell(axis));
            if (stencil_.wraps[axis])
                offset = fmt::format("cgc_support::shorter_way<{}>({})", stencil_.cells.extent(axis), offset);
            code_.line("const int {} = {};", name, offset);
            code_.line("cgc_byte %= {}u;", field.strides[axis]);
            if (checks) {
                code_.line(
                    "cgc_expect(cgc_support::within({}, {}, {}), \"this subscript stays near its thread's cell\");",
                    name, all.low[axis], all.high[axis]);
            }
        }
        code_.line("return {};", place(position, offsets,
                                       bytes.size() == 1 ? fmt::to_string(*bytes.begin()) : "cgc_byte", is_shared));
    }

    /// A reference that is never used may lead anywhere.
    bool is_always_accessed(uint32_t number) const {
        const kernels::Summary& summary = *code_.graph.kernels[launch_.kernel].summary;
        for (uint32_t site = 0; site < summary.sites.size(); ++site) {
            const auto follows = [&](const kernels::Access& access) {
                return access.site == site && access.condition == summary.sites[site].condition;
            };
            if (summary.sites[site].number == number && std::ranges::none_of(summary.accesses, follows)) return false;
        }
        return true;
    }

    void write_route(uint32_t site, const std::set<Reach>& reaches) {
        const bool checks = code_.graph.asserts_assumptions && is_always_accessed(site);
        std::set<uint32_t> fields;
        for (const Reach& reach : reaches) fields.insert(reach.field);
        for (const uint32_t position : fields) {
            const Field& field = stencil_.fields[position];
            const std::string is_here =
                fmt::format("cgc_address - {:#x}ul < {}ul", false_address(field.buffer) + field.start, field.bytes);
            const bool is_certain = position == *fields.rbegin() && !run_.is_mixed(site);
            if (is_certain && checks) code_.line("cgc_expect({}, \"this subscript stays in its array\");", is_here);
            code_.add_line(is_certain ? "{" : fmt::format("if ({}) {{", is_here));
            write_place(position, reaches, run_.shared_sites.contains(site), checks);
            code_.line("}}");
        }
    }

    /// Tests that a site's address is none of the cell's own.
    std::string is_elsewhere(uint32_t site) const {
        std::string tests;
        for (const Reach& reach : run_.routes().at(site)) {
            const Field& field = stencil_.fields[reach.field];
            tests += fmt::format(" && cgc_address - {:#x}ul", false_address(field.buffer) + field.start);
            for (int axis = 0; axis < stencil_.rank; ++axis)
                tests += fmt::format(" - {} * {}l", apparent_cell(axis), field.strides[axis]);
            tests += fmt::format(" >= {}", field.cell_bytes());
        }
        return tests;
    }

    /// Gives the context's `sites`.
    std::string write_router() {
        uint64_t routed = 0;
        if (!part_.idle_sites.empty()) code_.line("alignas(16) char cgc_unused[64] = {{}};");
        code_.line(
            "const auto cgc_router = [&](int cgc_site, unsigned long cgc_address) __attribute__((always_inline)) -> "
            "void* {{");
        if (run_.is_by_example) routed = write_input_routes();
        for (const uint32_t site : part_.idle_sites) {
            routed |= uint64_t{1} << site;
            if (run_.routes().contains(site)) {
                code_.line("if (cgc_site == {}{}) return cgc_tiles + {} + cgc_thread * {};", site, is_elsewhere(site),
                           layout_.sinks, layout_.sink_bytes);
            } else {
                code_.line("if (cgc_site == {}) return cgc_unused;", site);
            }
        }
        for (const auto& [site, reaches] : run_.routes()) {
            routed |= uint64_t{1} << site;
            code_.line("if (cgc_site == {}) {{", site);
            write_route(site, reaches);
            code_.line("}}");
        }
        code_.line("return (void*)cgc_address;");
        code_.line("}};");
        return fmt::format("{:#x}ul, (void* const*)&cgc_router", routed);
    }

    std::string digit_value(size_t digit) const {
        std::string value = "0";
        for (const auto& [own, axis, offset] : part_.coordinates) {
            if (own.digit == digit)
                value += fmt::format(" + ({} + {}) * {}", axis ? apparent_cell(*axis) : "0", offset, own.weight);
        }
        return value;
    }

    Context indices() {
        using Kind = Domain::Digit::Kind;
        const Domain& domain = *launch_.footprint->domain;
        Context context{.thread = {"0", "0", "0"}, .block = {"0", "0", "0"}, .grid = domain.grid};
        for (uint32_t position = 0; position < domain.digits.size(); ++position) {
            const Domain::Digit& digit = domain.digits[position];
            const std::string value = digit_value(position);
            const std::string name = fmt::format("cgc_digit{}", position);
            code_.line("const unsigned {} = {};", name, value);
            code_.line("__builtin_assume({} < {});", name, *exprs_.as_integer(digit.extent));
            if (digit.kind != Kind::global) {
                (digit.kind == Kind::thread ? context.thread : context.block)[digit.axis] = name;
                continue;
            }
            // Only in this form does NVRTC see that the kernel's own sum is the digit.
            const uint32_t threads = launch_.block[digit.axis];
            code_.line("const unsigned {0}_block = {1}({0} / {2});", name,
                       run_.is_by_example ? "" : "cgc_support::opaque", threads);
            context.block[digit.axis] = name + "_block";
            context.thread[digit.axis] = fmt::format("{0} - {0}_block * {1}", name, threads);
        }
        return context;
    }

    /// `values` has one for each trip.
    std::string on_this_trip(std::vector<Expr> values) {
        const auto is_known = [&](Expr value) { return exprs_.known(value) != Known::device; };
        values.resize(tiling_.shape.depth, values.back());
        for (const Expr value : values) code_.loose_values.insert(value);
        if (std::ranges::all_of(values, is_known)) {
            code_.type(exprs_.type(values[0]));
            return code_.hole({Hole::Kind::value_table, std::move(values)}) + ".at[cgc_trip]";
        }
        std::string choice;
        for (size_t trip = 0; trip + 1 < values.size(); ++trip)
            choice += fmt::format("cgc_trip == {} ? {} : ", trip, code_.value(values[trip]));
        return fmt::format("({}{})", choice, code_.value(values.back()));
    }

    std::string argument(ArgumentField field, Expr value) {
        const std::vector<ArgumentField>& varying = stencil_.steps[step_.step].varying;
        const size_t position = std::ranges::find(varying, field) - varying.begin();
        const bool varies = position < varying.size();
        const std::optional<BufferOffset> place = exprs_.split(value);
        if (!place) {
            if (varies) return on_this_trip(tiling_.values[step_.step][position]);
            // A hole might become a parameter, and addresses must be constants.
            const std::optional<Scalar> number = exprs_.as_integer(value) ? exprs_.as_constant(value) : std::nullopt;
            return number ? fmt::format("({}){:#x}ul", format::spelling(number->type), number->bits)
                          : code_.value(value);
        }
        const std::optional<int64_t> offset = exprs_.as_integer(place->offset);
        if (std::ranges::count(stencil_.fields, place->buffer, &Field::buffer) != 0 ||
            (is_routed_input(place->buffer) && offset && !varies))
            return fmt::format("(char*){:#x}ul", false_address(place->buffer) + offset.value_or(0));

        std::string pointer = code_.pointer(varies ? exprs_.address(place->buffer) : value);
        if (varies) {
            std::vector<Expr> offsets = tiling_.values[step_.step][position];
            for (Expr& own : offsets) own = exprs_.split(own)->offset;
            pointer += " + " + on_this_trip(std::move(offsets));
        }
        return fmt::format("({}{})", pointer, shift(place->buffer));
    }

    Code& code_;
    ExprPool& exprs_;
    const Tiling& tiling_;
    const Stencil& stencil_;
    const TileLayout& layout_;
    const TileStep& step_;
    const TileStep::Run& run_;
    const Part& part_;
    const Launch& launch_;
};

}  // namespace

void write_part(Code& code, const Tiling& tiling, const TileLayout& layout, const TileStep& step,
                const TileStep::Run& run) {
    PartWriter(code, tiling, layout, step, run).write();
}

}  // namespace cgc::emit
