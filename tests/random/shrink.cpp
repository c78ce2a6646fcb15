// Every edit keeps a program free of races; the evaluator refuses those that make it invalid in another way.
#include <algorithm>
#include <utility>

#include "tests/random/program.hpp"

namespace cgc::test::random {
namespace {

using Statements = std::vector<Statement>;

/// Counts the edits that it is offered, and makes the chosen one.
class Editor {
public:
    explicit Editor(int chosen) : left_(chosen) {}

    bool edit(Program& program) {
        return remove_statement(program.statements) || simplify_launches(program) || simplify_host_style(program) ||
               simplify(program.statements);
    }

private:
    bool offer(bool possible = true) { return possible && left_-- == 0; }

    template <class T>
    bool change(T& field, const T& simpler) {
        if (!offer(field != simpler)) return false;
        field = simpler;
        return true;
    }

    template <class T>
    bool remove_one(std::vector<T>& list, size_t least) {
        for (size_t at = list.size(); at-- > 0;) {
            if (!offer(list.size() > least)) continue;
            list.erase(list.begin() + at);
            return true;
        }
        return false;
    }

    bool remove_statement(Statements& list) {
        for (size_t count = list.size() / 2; count > 1; count /= 2) {
            for (size_t end = list.size(); end >= count; end -= count) {
                if (!offer()) continue;
                list.erase(list.begin() + (end - count), list.begin() + end);
                return true;
            }
        }
        if (remove_one(list, 0)) return true;
        for (auto at = list.begin(); at != list.end(); ++at) {
            if (offer(!at->body.empty())) {
                const Statements body = at->body;
                list.insert(list.erase(at), body.begin(), body.end());
                return true;
            }
            if (remove_statement(at->body) || remove_statement(at->otherwise)) return true;
        }
        return false;
    }

    bool simplify_launches(Program& program) {
        if (remove_one(program.launches, 1) || change(program.bounded, false) || change(program.gpu, std::string()))
            return true;
        for (Launch& launch : program.launches) {
            if (change(launch.repeats, 1)) return true;
        }
        if (!change(program.w, (program.w + 1) / 2) && !change(program.h, (program.h + 1) / 2)) return false;
        if (program.w % program.bands != 0) program.bands = 1;
        for (Launch& launch : program.launches) launch.h = std::min(launch.h, program.h);
        return true;
    }

    bool simplify_host_style(Program& program) {
        if (!program.host) return false;
        HostStyle& style = *program.host;
        return change(style.frame, HostStyle::Frame::function) || change(style.entry, 0) || change(style.checks, 0) ||
               change(style.has_stream, false) || std::ranges::any_of(program.buffers, [&](Buffer& buffer) {
                   return change(buffer.holder, Holder::plain);
               });
    }

    bool simplify(Expr& expr) {
        for (Expr& child : expr.children) {
            if (!offer()) continue;
            expr = Expr(child);
            return true;
        }
        if (offer(expr.op != Expr::Op::constant && expr.children.empty())) {
            expr = {Expr::Op::constant, 1};
            return true;
        }
        if (change(expr.spelling, 0)) return true;
        return std::ranges::any_of(expr.children, [&](Expr& child) { return simplify(child); });
    }

    bool simplify(Kernel& kernel) {
        if (remove_one(kernel.stores, 1) || change(kernel.launches, 1)) return true;
        for (Store& store : kernel.stores) {
            if (offer(store.condition.has_value())) {
                store.condition.reset();
                return true;
            }
            if (change(store.fetches, false) || simplify(store.value)) return true;
        }
        for (Operand& operand : kernel.operands) {
            if (change(operand.route, Route::direct) || change(operand.passing, Passing::plain) ||
                change(operand.access, Access::subscript))
                return true;
        }
        for (Argument& argument : kernel.arguments) {
            if (std::ranges::any_of(argument.values, [&](Expr& value) { return simplify(value); })) return true;
        }
        if (change(kernel.wrapping, Wrapping::none) || change(kernel.is_template, false) ||
            change(kernel.namespaces, 0) || change(kernel.late_axes, 0))
            return true;
        if (kernel.exchange != Exchange::none && simplify(kernel.staged)) return true;
        return !kernel.is_forall() && change(kernel.idiom, Idiom::guard);
    }

    bool simplify(Statements& list) {
        return std::ranges::any_of(list, [&](Statement& statement) {
            return change(statement.spelling, 0) || simplify(statement.value) || simplify(statement.kernel) ||
                   simplify(statement.body) || simplify(statement.otherwise);
        });
    }

    int left_;
};

/// The program as a file test, or "" if it is invalid. A temporary that has lost its writer becomes an argument.
std::string repair(Program& program) {
    try {
        return as_file_test(program);
    } catch (const Uninitialised& error) {
        Role& role = program.buffers[error.buffer].role;
        if (role != Role::temporary) return "";
        role = Role::inout;
        return repair(program);
    } catch (const Invalid&) {
        return "";
    }
}

}  // namespace

Program shrink(Program program, const std::function<bool(const Program&)>& still_fails,
               const std::function<bool()>& has_time) {
    std::string text = as_file_test(program);
    bool improved = false;
    for (int edit = 0; has_time();) {
        Program candidate = program;
        if (!Editor(edit).edit(candidate)) {
            if (!std::exchange(improved, false)) break;
            edit = 0;
            continue;
        }
        const std::string candidate_text = repair(candidate);
        if (candidate_text.empty() || (candidate_text != text && !still_fails(candidate))) {
            ++edit;
            continue;
        }
        // Fewer statements are offered fewer edits, so the count so far would skip some.
        if (candidate.statements.size() + 1 < program.statements.size()) edit = 0;
        program = std::move(candidate);
        text = candidate_text;
        improved = true;
    }
    return program;
}

}  // namespace cgc::test::random
