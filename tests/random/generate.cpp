// Puts random launches together into programs: chains, siblings, reductions, calls and control flow.
#include <utility>

#include "tests/random/launch_generator.hpp"

namespace cgc::test::random {
namespace {

using Statements = std::vector<Statement>;

class Generator : LaunchGenerator {
public:
    Generator(uint64_t seed, bool favours_control_flow)
        : LaunchGenerator(seed), favours_control_flow_(favours_control_flow) {}

    Program program() {
        if (chance(50)) program_.gpu = pick({"tiny", "tiny_block", "tiny_cluster", "tiny_grid", "tiny_node"});
        theme_ = chance(80) ? Theme::none : pick({Theme::reuse, Theme::reuse, Theme::reuse, Theme::long_loop});
        choose_sizes();
        choose_habits();
        for (int count = 1 + below(2); count > 0; --count)
            recent_.push_back({add_array(pick({Role::in, Role::in, Role::inout}))});
        add_scalar(Role::scalar_parameter);
        program_.statements = statements(2 + below(9), 0, false);

        // Most of what was computed reaches an output. The rest is dead, on purpose.
        for (const View& view : std::vector(unread_)) {
            if (is_ready(view) && chance(85)) program_.statements.push_back(launch(view, View{add_array(Role::out)}));
        }
        if (habits_.comparisons != 0) program_.statements.push_back(comparison());
        for (const int scalar : std::vector(scope_.scalars)) {
            if (buffer(scalar).role != Role::variable && buffer(scalar).role != Role::state) continue;
            program_.statements.push_back(
                {.kind = Kind::assign, .target = {add_scalar(Role::out)}, .value = {.op = Op::element, .id = scalar}});
        }
        program_.statements.push_back(launch(source(), View{add_array(Role::out)}));
        return program_;
    }

private:
    /// What a program is mostly about, where chance alone would seldom leave it plain enough to optimise.
    enum class Theme { none, reuse, long_loop };

    void choose_habits() {
        habits_ = {.wildness = theme_ != Theme::none ? pick({0, 3, 9}) : pick({2, 5, 15, 30, 50}),
                   .type = chance(15) ? any_from(Type::u32, Type::float4)
                                      : pick({Type::u32, Type::u32, Type::u32, Type::f32, Type::f32, Type::f16}),
                   .other_types = habit(20),
                   .padding = pick({0, 0, 0, 0, 30, 100}),
                   .rank = pick({2, 2, 3}),
                   .device_arguments = pick({0, 10, 25}),
                   .picks = habit(10),
                   .folds = habit(20),
                   .atomics = habit(15),
                   .statics = habit(8),
                   .comparisons = habit(6)};
        block_ = pick({32, 64, 128, 256, 256, 96});
        idiom_ = !program_.gpu.empty() && chance(40) ? pick({Idiom::tile, Idiom::tile_return}) : any_idiom();
        control_ = favours_control_flow_ ? pick({10, 25, 40, 55}) : pick({0, 0, 10, 25});
    }

    void choose_sizes() {
        const int limit = theme_ == Theme::long_loop ? 24 : pick({6, 20, 45, 45, 70, 70, 70, 260});
        program_.h = chance(20) ? pick({1, 8, 16, 32}) : 1 + below(limit);
        program_.w = chance(20) ? pick({1, 32, 64, 128, 257}) : 1 + below(limit);
        if (!program_.gpu.empty() && theme_ != Theme::long_loop && chance(60)) {
            // Enough to fill a tiny GPU.
            program_.h = 32 + below(50);
            program_.w = chance(50) ? pick({48, 64, 100}) : 32 + below(70);
        }
        for (program_.bands = 1 + below(8); program_.w % program_.bands != 0;) --program_.bands;
        program_.bounded = chance(20);
        may_be_empty_ = program_.bounded && chance(50);
        for (int count = 0; count < 3; ++count) {
            program_.launches.push_back({count == 0 ? program_.h : 1 + below(program_.h), odd_number(), 1 + below(2)});
        }
        if (may_be_empty_) program_.launches[below(2)].h = 0;
    }

    /// The same launches again, on arrays of their own.
    void add_siblings(Statements& list) {
        Statements chain;
        const size_t first_new = program_.buffers.size();
        for (int count = 1 + below(2); count > 0; --count) {
            const View from = chain.empty() ? View{add_array(Role::in)} : source();
            chain.push_back(launch(from, View{add_array(count == 1 ? Role::out : Role::temporary)}));
        }
        list.insert(list.end(), chain.begin(), chain.end());
        for (int count = 1 + below(4); count > 0; --count) {
            std::map<int, int> twins;
            for (Statement statement : chain) {
                for (Operand& operand : statement.kernel.operands) {
                    for (int* id : {&operand.view.buffer, &operand.view.alternative}) {
                        if (*id < static_cast<int>(first_new) || buffer(*id).rows == 0) continue;
                        if (!twins.contains(*id)) twins[*id] = add_buffer(buffer(*id));
                        *id = twins[*id];
                    }
                }
                list.push_back(statement);
            }
        }
    }

    /// Launches that pass their results on through temporaries, which mostly nothing else uses.
    void add_chain(Statements& list) {
        chain_ = pick({Chain::neighbours, Chain::neighbours, Chain::exchanges});
        const int wildness = std::exchange(habits_.wildness, habits_.wildness / 3);
        View from = source();
        for (int count = 2 + below(3); count > 0 && is_ready(from); --count) {
            const View to{add_array(Role::temporary)};
            list.push_back(launch(from, to));
            if (recent_.size() > 2 && recent_.back() == to && recent_.end()[-2] == from && chance(80))
                recent_.erase(recent_.end() - 2);
            from = to;
        }
        habits_.wildness = wildness;
        chain_ = Chain::none;
    }

    /// Chains that take turns with the same two or three arrays.
    void add_reuse(Statements& list) {
        chain_ = pick({Chain::none, Chain::neighbours, Chain::neighbours, Chain::exchanges});
        const int wildness = std::exchange(habits_.wildness, habits_.wildness / 3);
        std::vector<View> scratch;
        for (int count = pick({2, 2, 3}); count > 0; --count)
            scratch.push_back({add_array(pick({Role::temporary, Role::temporary, Role::temporary, Role::out}))});
        for (int chains = 1 + below(3); chains > 0; --chains) {
            View from = chance(50) ? View{add_array(Role::in)} : source();
            for (int step = 0, steps = 2 + below(5); step < steps && is_ready(from); ++step) {
                const View to = scratch[step % scratch.size()];
                list.push_back(launch(from, to));
                from = to;
            }
            if (is_ready(from)) list.push_back(launch(from, View{add_array(Role::out)}));
        }
        habits_.wildness = wildness;
        chain_ = Chain::none;
    }

    /// An upload, work on the temporary, and a download. Some of the work uses the array itself.
    void add_round_trip(Statements& list) {
        const View array = chance(50) ? View{add_array(pick({Role::in, Role::inout}))} : source();
        const View staged{add_like(array.buffer, Role::temporary)};
        const auto copy = [&](const View& to, const View& from) {
            list.push_back({.kind = Kind::copy, .kernel = {.operands = {{from}}}, .target = to});
            wrote(to, true);
        };
        const bool is_writable = buffer(array.buffer).role != Role::in;
        const auto either = [&] { return is_writable && chance(25) ? array : staged; };
        const auto work = [&] {
            const View from = either();
            list.push_back(launch(from, chance(50) ? either() : View{add_array(Role::out)}));
        };
        copy(staged, array);
        for (int count = 1 + below(3); count > 0; --count) work();
        if (chance(70)) copy(is_writable && chance(70) ? array : View{add_like(array.buffer, Role::out)}, staged);
        if (chance(40)) work();
    }

    /// So many trips, each with other arguments, that the launches are rolled up again.
    void add_long_loop(Statements& list) {
        Statement statement{.kind = Kind::for_loop, .value = constant(65 + below(100))};
        const Scope outer = scope_;
        const int device_arguments = std::exchange(habits_.device_arguments, 0);
        statement.target = {add_scalar(Role::counter)};
        scope_.scalars = {statement.target.buffer};
        needs_arguments_ = true;
        for (int count = 1 + below(2); count > 0; --count) statement.body = with_effect(statement.body);
        needs_arguments_ = false;
        habits_.device_arguments = device_arguments;
        scope_ = outer;
        list.push_back(statement);
    }

    void add_sort_steps(Statements& list) {
        const View keys{add_buffer({.role = Role::temporary})};
        list.push_back(launch(source(), keys));
        for (int distance = 1 << below(10), count = 2 + below(4); is_ready(keys) && count > 0 && distance > 0;
             distance /= 2, --count) {
            list.push_back({.kind = Kind::sort_step,
                            .kernel = {.block = chance(95) ? 64 : 128, .distance = distance, .operands = {{keys}}}});
        }
    }

    Statement reduce() {
        Statement statement{.kind = Kind::reduce, .kernel = {.idiom = Idiom::forall, .trim = wild() ? below(3) : 0}};
        statement.reduction = pick({Op::add, Op::add, Op::add, Op::min, Op::max, Op::multiply});
        statement.value = kernel_value(statement.kernel, source());
        if (statement.reduction == Op::multiply) {
            statement.value = node(Op::add, {node(Op::multiply, {statement.value, constant(2)}), constant(1)});
        }
        statement.target = {scalar_to_write()};
        speller_.spell(statement);
        return statement;
    }

    Statement assign() {
        Statement statement{.kind = Kind::assign, .value = mix(graph_value(), graph_value())};
        const View view{source().buffer};
        const bool element =
            !may_be_empty_ && buffer(view.buffer).role != Role::in && has_plain_elements(view.buffer) && chance(40);
        statement.target = element ? View{view.buffer, 0, below(program_.w)} : View{scalar_to_write()};
        return statement;
    }

    Statement comparison() {
        Statement statement{.kind = Kind::assign};
        const Expr result = compare_addresses(statement.kernel);
        statement.value = mix(result, graph_value());
        statement.target = {add_scalar(Role::variable)};
        speller_.spell(statement);
        return statement;
    }

    Statement fill_or_copy() {
        Statement statement{.kind = Kind::fill, .kernel = {.trim = wild() ? below(4) : 0}};
        statement.value = chance(40) ? graph_value() : constant(pick({0U, 0x01010101U, odd_number()}));
        if (chance(25)) {
            statement.target = {scope_.tables.emplace_back(add_buffer({.role = Role::temporary, .rows = 0}))};
            return statement;
        }
        int& trim = statement.kernel.trim;
        // Only the caller's records have padding with known contents, which a copy must keep.
        const View from = chance(2 * habits_.other_types)
                              ? View{add_buffer({.role = Role::in, .type = any_from(Type::tagged, Type::sample)})}
                              : distort(source(), trim);
        View to = distort(destination(), trim);
        if (chance(60) && !from.as_bytes) {
            const Buffer array = buffer(from.buffer);
            if (overlap(from, to, trim) || program_.element_type(to) != array.type || array.rank > 1 ||
                buffer(to.buffer).rank > 1) {
                to = {add_like(from.buffer, pick({Role::temporary, Role::temporary, Role::out}))};
            }
            statement.kind = Kind::copy;
            statement.kernel.operands = {{from}};
        }
        if (buffer(to.buffer).rank > 1) trim = 0;
        wrote(statement.target = to, trim == 0);
        return statement;
    }

    Statement loop(int depth, const std::function<void(Statements&)>& finish) {
        Statement statement{.kind = chance(80) ? Kind::for_loop : Kind::do_loop};
        statement.value = chance(50) ? constant(depth == 0 && chance(15) ? 9 + below(30) : below(5))
                                     : node(Op::remainder, {graph_value()}, 5);
        const Scope outer = scope_;
        statement.target = {add_scalar(Role::counter)};
        statement.body = statements(below(3), depth + 1, true);
        finish(statement.body);
        scope_ = outer;
        return statement;
    }

    /// Two buffers that take turns as the input of a step.
    void add_ping_pong(Statements& list, int depth) {
        const View now{add_buffer({.role = Role::swapped, .type = habits_.type})};
        const View next{add_like(now.buffer, Role::swapped)};
        list.push_back(launch(source(), now));
        if (!is_ready(now)) return;
        list.push_back(loop(depth, [&](Statements& body) {
            body.push_back(launch(now, next));
            if (is_ready(next)) body.push_back({.kind = Kind::swap, .target = now});
        }));
        wrote(now, true);
    }

    void add_control_flow(Statements& list, int depth, bool in_loop) {
        if (in_loop ? chance(35) : chance(5)) {
            const Kind kind = in_loop && chance(90) ? pick({Kind::break_if, Kind::continue_if}) : Kind::return_if;
            list.push_back(
                {.kind = kind, .value = node(Op::less, {node(Op::remainder, {graph_value()}, 5), constant(1)})});
        } else if (chance(30)) {
            Statement statement{.kind = Kind::if_else, .value = sometimes(graph_value())};
            const Scope outer = scope_;
            for (Statements* branch : {&statement.body, &statement.otherwise}) {
                if (branch == &statement.body || chance(50))
                    *branch = with_effect(statements(below(3), depth + 1, in_loop));
                scope_ = outer;
            }
            list.push_back(statement);
        } else if (chance(40)) {
            add_ping_pong(list, depth);
        } else {
            list.push_back(loop(depth, [&](Statements& body) { body = with_effect(body); }));
        }
    }

    /// Only its last statements follow a `return`, and nothing counts on them.
    Statement call(int depth) {
        Statement statement{.kind = Kind::call, .body = statements(1 + below(3), depth + 2, false)};
        if (chance(70)) return statement;
        const Scope certain = scope_;
        statement.body.push_back({.kind = Kind::return_if, .value = sometimes(graph_value())});
        statement.body = with_effect(statement.body);
        scope_ = certain;
        return statement;
    }

    /// Ends a body with a change to something that outlives it.
    Statements with_effect(Statements body) {
        View target = recent_[below(recent_.size())];
        if (buffer(target.buffer).role == Role::in || chance(30)) target = {add_array(Role::inout)};
        body.push_back(launch(source(), target));
        return body;
    }

    Statements statements(int count, int depth, bool in_loop) {
        Statements list;
        for (; count > 0; --count) {
            const int roll = below(100);
            if (chance(habits_.comparisons)) list.push_back(comparison());
            if (depth < 2 && chance(control_)) {
                add_control_flow(list, depth, in_loop);
            } else if (chance(theme_ == Theme::reuse ? 40 : 3)) {
                add_reuse(list);
            } else if (theme_ == Theme::long_loop && depth == 0 && chance(50)) {
                add_long_loop(list);
                theme_ = Theme::none;
            } else if (chance(theme_ == Theme::reuse ? 50 : 8)) {
                add_round_trip(list);
            } else if (roll < 6 && depth < 4) {
                list.push_back(call(depth));
            } else if (roll < 16) {
                add_chain(list);
            } else if (roll < 68) {
                const View from = source();
                list.push_back(launch(from, buffer(from.buffer).role != Role::in && chance(20) ? from : destination()));
            } else if (roll < 72) {
                add_siblings(list);
            } else if (roll < 75) {
                add_sort_steps(list);
            } else {
                list.push_back(roll < 84 ? reduce() : roll < 90 ? assign() : fill_or_copy());
            }
        }
        return list;
    }

    bool favours_control_flow_;
    Theme theme_ = Theme::none;
    int control_ = 0;
};

}  // namespace

Program generate(uint64_t seed, bool favours_control_flow) {
    // Only a run shows whether floating-point values stay in range.
    for (uint64_t attempt = 0;; ++attempt) {
        Program program = Generator(seed + (attempt << 48), favours_control_flow).program();
        try {
            evaluate(program);
            return program;
        } catch (const Unportable&) {
            continue;
        }
    }
}

}  // namespace cgc::test::random
