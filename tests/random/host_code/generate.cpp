// Replaces what only a graph can say, and chooses how the rest is written.
#include <algorithm>

#include "tests/random/dice.hpp"
#include "tests/random/host_code/host_code.hpp"

namespace cgc::test::random::host_code {
namespace {

using Op = Expr::Op;
using Kind = Statement::Kind;
using Statements = std::vector<Statement>;

class Rewriter : Dice {
public:
    Rewriter(uint64_t seed, Program& program) : Dice(seed), program_(program) {}

    void rewrite() {
        using enum HostStyle::Frame;
        program_.host = {pick({function, function, object, object, globals}), below(100), below(100), chance(50)};
        program_.statements = rewritten(program_.statements);
        for (Buffer& buffer : program_.buffers) {
            if (chance(unusual_holders_)) buffer.holder = any_from(Holder::stream_ordered, Holder::in_vector);
        }
    }

private:
    /// Atomics on a new variable, since the reduction may read its own target.
    void add_reduction(const Statement& reduce, Statements& list) {
        const int total = static_cast<int>(program_.buffers.size());
        program_.buffers.push_back({"total" + std::to_string(total), Role::variable, Type::u32, 0});
        program_.buffers.back().is_scalar = true;

        const Op op = reduce.reduction;
        Kernel kernel = reduce.kernel;
        // Many threads retrying a product on one word would be slow.
        kernel.idiom = op == Op::multiply ? Idiom::grid_stride : Idiom::guard;
        kernel.grid = op == Op::multiply;
        const Store::Kind kind = op == Op::add        ? Store::Kind::atomic_add
                                 : op == Op::multiply ? Store::Kind::atomic_multiply
                                 : op == Op::min      ? Store::Kind::atomic_min
                                                      : Store::Kind::atomic_max;
        const Expr target{.op = Op::load, .id = static_cast<int>(kernel.operands.size()), .index = Index::first};
        kernel.operands.push_back({{total}});
        kernel.stores.push_back({kind, target, reduce.value});

        const uint32_t identity = op == Op::min ? UINT32_MAX : op == Op::multiply;
        list.push_back({.kind = Kind::assign, .target = {total}, .value = {Op::constant, identity}});
        list.push_back({.kind = Kind::launch, .kernel = kernel});
        list.push_back({.kind = Kind::assign, .target = reduce.target, .value = {.op = Op::element, .id = total}});
    }

    Statements rewritten(const Statements& statements) {
        Statements list;
        for (Statement statement : statements) {
            Idiom& idiom = statement.kernel.idiom;
            if (idiom == Idiom::forall) idiom = Idiom::guard;
            if (idiom == Idiom::forall_2d) idiom = Idiom::tile;
            if (idiom == Idiom::forall_3d) idiom = Idiom::box;
            statement.body = rewritten(statement.body);
            statement.otherwise = rewritten(statement.otherwise);
            if (statement.kind == Kind::reduce) {
                add_reduction(statement, list);
            } else {
                list.push_back(statement);
            }
        }
        // Most launches of real programs are in helpers, and so are some loops.
        for (Statement& statement : list) {
            statement.spelling = any_spelling();
            if (!is_left_by_any_jump(statement) && chance(helpers_))
                statement = {.kind = Kind::call, .body = {statement}, .spelling = any_spelling()};
        }
        return list;
    }

    int any_spelling() { return chance(unusual_statements_) ? below(1 << 20) : 0; }

    Program& program_;

    // The program's habits, in percent.
    int unusual_statements_ = pick({30, 70, 100});
    int unusual_holders_ = pick({0, 30, 80});
    int helpers_ = pick({0, 15, 50});
};

}  // namespace

bool is_left_by(const Statement& statement, Kind jump) {
    const bool is_loop = statement.kind == Kind::for_loop || statement.kind == Kind::do_loop;
    if (statement.kind == Kind::call || (is_loop && jump != Kind::return_if)) return false;
    const auto leaves = [&](const Statement& inner) { return is_left_by(inner, jump); };
    return statement.kind == jump || std::ranges::any_of(statement.body, leaves) ||
           std::ranges::any_of(statement.otherwise, leaves);
}

bool is_left_by_any_jump(const Statement& statement) {
    return is_left_by(statement, Kind::break_if) || is_left_by(statement, Kind::continue_if) ||
           is_left_by(statement, Kind::return_if);
}

Program generate(uint64_t seed) {
    Program program = random::generate(seed, true);
    Rewriter(~seed, program).rewrite();
    return program;
}

}  // namespace cgc::test::random::host_code
