// Brick sequences.
#include "compiler/ir/bricks.hpp"

#include <bit>

#include "compiler/emit/plans.hpp"

namespace cgc::emit {
namespace {

using namespace ir;

class BrickWriter {
public:
    BrickWriter(Code& code, const Sequence& sequence)
        : code_(code),
          exprs_(code.graph.exprs),
          sequence_(sequence),
          bricks_(*sequence.bricks),
          domain_(*launch(bricks_.leader).footprint->domain) {}

    void write() {
        // The launches of an unrolled loop keep one text.
        const bool varies = launch(bricks_.leader).variation != Variation::none;
        for (size_t axis = 0; axis < bricks_.axes.size(); ++axis) {
            const auto [position, length] = bricks_.axes[axis];
            const Domain::Digit& digit = domain_.digits[position];
            const std::optional<int64_t> extent = varies ? std::nullopt : exprs_.as_integer(digit.extent);
            const uint32_t threads = sequence_.shape.block[axis];
            code_.line("__builtin_assume(threadIdx.{0} < {1} && blockIdx.{0} < {2});", "xyz"[axis], threads,
                       number(sequence_.shape.grid[axis]));
            code_.line("const unsigned cgc_corner{0} = {1} + (blockIdx.{2} * {3} + threadIdx.{2}) * {4};", position,
                       number(exprs_.integer(static_cast<int64_t>(digit.first))), "xyz"[axis], threads, length);
            if (!extent || (*extent - digit.first) % (Wide{threads} * length) != 0)
                code_.line("if (cgc_corner{} >= {}) return;", position, number(digit.extent));
            sticks_out_[axis] = length > 1 && (!extent || (*extent - digit.first) % length != 0);
        }
        for (size_t i = 0; i < sequence_.storage.size(); ++i)
            code_.line("alignas(16) char cgc_held{}[{}][{}] = {{}};", i, bricks_.volume(), sequence_.storage[i].bytes);
        move("load", &Storage::loads);
        for (size_t step = 0; step < sequence_.steps.nodes.size(); ++step) write_step(step);
        move("store", &Storage::stores);
    }

private:
    const Launch& launch(size_t step) const { return std::get<Launch>(sequence_.steps.nodes[step].work); }
    std::string number(Expr value) { return code_.value(exprs_.convert(value, ScalarType::u32)); }
    std::string weight(Expr value) {
        return exprs_.range(domain_.count).high <= INT32_MAX ? number(value) : code_.value(value);
    }

    /// Defines the digits and the number of the brick's element `cgc_k`.
    void write_element() {
        std::string element = "0";
        uint32_t below = 1;
        for (size_t axis = 0; axis < bricks_.axes.size(); ++axis) {
            const auto [position, length] = bricks_.axes[axis];
            const Domain::Digit& digit = domain_.digits[position];
            std::string value = fmt::format("cgc_corner{} + cgc_k / {} % {}", position, below, length);
            if (sticks_out_[axis]) value = fmt::format("cgc_support::Min()({}, {} - 1)", value, number(digit.extent));
            code_.line("const unsigned cgc_digit{} = {};", position, value);
            element += fmt::format(" + cgc_digit{} * {}", position, weight(digit.weight));
            below *= length;
        }
        code_.line("const auto cgc_e = {};", element);
    }

    /// Never a loop of one trip: NVRTC would give its pragma to a loop inside.
    void for_each_element() {
        if (bricks_.volume() == 1) {
            code_.line("if (const unsigned cgc_k = 0; true) {{");
        } else {
            code_.line("#pragma unroll");
            code_.line("for (unsigned cgc_k = 0; cgc_k < {}; ++cgc_k) {{", bricks_.volume());
        }
        write_element();
    }

    void move(std::string_view verb, bool Storage::* is_moved) {
        if (std::ranges::none_of(sequence_.storage, is_moved)) return;
        for_each_element();
        for (size_t i = 0; i < sequence_.storage.size(); ++i) {
            const Storage& storage = sequence_.storage[i];
            if (!(storage.*is_moved)) continue;
            const std::string start = code_.pointer(start_of(code_.graph, storage));
            code_.line("cgc_support::{}<{}>(cgc_held{}[cgc_k], {} + cgc_e * {}ul);", verb,
                       word_of(1U << std::countr_zero(storage.alignment | storage.bytes)), i,
                       storage.alignment >= 16 ? "cgc_support::aligned(" + start + ")" : start, storage.bytes);
        }
        code_.line("}}");
    }

    void write_step(size_t position) {
        const Launch& step = launch(position);
        Context context{.lockstep_loop = bricks_.lockstep_loops[position]};
        if (context.lockstep_loop) {
            code_.line(
                "cgc_support::lockstep<{}, {}>([&](const unsigned cgc_k, const auto& cgc_meet) "
                "__attribute__((always_inline)) {{",
                bricks_.volume(), bricks_.unrolling);
            write_element();
        } else {
            for_each_element();
        }
        const Domain& own = *step.footprint->domain;
        const bool is_alike = has_same_digits(own, domain_);
        std::vector<std::string> digits;
        digits.reserve(own.digits.size());
        for (const Domain::Digit& digit : own.digits) {
            digits.push_back(is_alike ? fmt::format("cgc_digit{}", digits.size())
                                      : fmt::format("(cgc_e / {}{})", weight(digit.weight),
                                                    digit.radix ? " % " + weight(*digit.radix) : ""));
        }
        write_indices(code_, step, digits, true, context);
        context.sites =
            write_sites(code_, sequence_, step, [](size_t i) { return fmt::format("cgc_held{}[cgc_k]", i); });
        write_call(code_, step, context, write_arguments(code_, step));
        code_.add_line(context.lockstep_loop ? "}, [] { return true; }, [] {});" : "}");
    }

    Code& code_;
    ExprPool& exprs_;
    const Sequence& sequence_;
    const Bricks& bricks_;
    const Domain& domain_;
    std::array<bool, 3> sticks_out_{};
};

}  // namespace

void write_bricks(Code& code, const Sequence& sequence) { BrickWriter(code, sequence).write(); }

}  // namespace cgc::emit
