// Writes a program's graphs.
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "tests/random/host_code/host_code.hpp"
#include "tests/random/print_launch.hpp"

namespace cgc::test::random {
namespace {

using Op = Expr::Op;
using Kind = Statement::Kind;

bool writes(const Statement& statement, int buffer) {
    const Kernel& kernel = statement.kernel;
    const auto stores_there = [&](const Store& store) { return kernel.view_of(store.target).may_be_in(buffer); };
    switch (statement.kind) {
        case Kind::launch: return std::ranges::any_of(kernel.stores, stores_there);
        case Kind::sort_step: return kernel.operands[0].view.buffer == buffer;
        case Kind::return_if: return false;
        case Kind::call:
            return std::ranges::any_of(statement.body, [&](const Statement& inner) { return writes(inner, buffer); });
        default: return statement.target.may_be_in(buffer);
    }
}

class Printer {
public:
    explicit Printer(const Program& program) : program_(program), source_(program) {}

    std::string file() {
        const std::string body = block(program_.statements, "    ");
        std::string locals = "    int n = h * w;\n";
        for (const int id : source_.used) declare(program_.buffers[id], locals);
        const std::string graphs =
            fmt::format("{}{} {{\n{}{}}}\n", fmt::join(graphs_, ""), source_.signature(), locals, body);
        return source_.library.text(graphs) + graphs;
    }

private:
    void declare(const Buffer& buffer, std::string& locals) {
        const std::string text = source_.declarator(buffer);
        switch (buffer.role) {
            case Role::temporary: locals += fmt::format("    {};\n", text); break;
            case Role::state: locals += fmt::format("    state {};\n", text); break;
            case Role::device_variable: source_.library.add_declaration("__device__ " + text + ";"); break;
            case Role::swapped:
                locals += fmt::format("    {0};\n    {1}* {2} = {2}_memory;\n", source_.declarator(buffer, "_memory"),
                                      layout_of(buffer.type).name, buffer.name);
                break;
            case Role::variable: locals += fmt::format("    {} = {}u;\n", text, buffer.initial); break;
            default: break;
        }
    }

    std::string call(const Statement& statement) {
        const std::set<int> outer = std::exchange(source_.used, {});
        const std::string body = block(statement.body, "    ");
        std::string parameters = "size h, size w";
        std::string arguments = "h, w";
        for (const int id : source_.used) {
            const Buffer& buffer = program_.buffers[id];
            if (buffer.role == Role::device_variable) continue;
            const char* direction = writes(statement, id) ? "inout " : buffer.is_scalar && id % 2 == 0 ? "" : "in ";
            const bool is_plain_pointer = buffer.rows > 0 && buffer.rank == 1 && id % 3 == 0;
            parameters += is_plain_pointer ? fmt::format(", {}* {}", layout_of(buffer.type).name, buffer.name)
                                           : fmt::format(", {}{}", direction, source_.declarator(buffer));
            arguments += ", " + buffer.name;
        }
        source_.used.insert(outer.begin(), outer.end());
        const std::string callee = fmt::format("part{}", graphs_.size());
        graphs_.push_back(fmt::format("graph {}({}) {{\n    int n = h * w;\n{}}}\n\n", callee, parameters, body));
        return fmt::format("{}({});", callee, arguments);
    }

    std::string reduce(const Statement& statement, const std::string& indent) {
        CodePrinter code(source_, statement.kernel, CodePrinter::Place::pointwise);
        std::string value = code.text_as(Type::u32, statement.value);
        if (const std::string lines = code.take_lines(indent + "    "); !lines.empty())
            value = fmt::format("[&] {{\n{0}{1}    return {2};\n{1}}}()", lines, indent, value);
        const Op op = statement.reduction;
        const char* symbol = op == Op::add ? "+" : op == Op::multiply ? "*" : op == Op::min ? "min" : "max";
        return fmt::format("{} = reduce({}, i < {}: {});", source_.name(statement.target.buffer), symbol,
                           count_of(statement.kernel), value);
    }

    /// A statement that defines no kernel of its own. `code` gets what must come before it.
    std::string statement(const Statement& statement, CodePrinter& code, const std::string& indent) {
        const View& target = statement.target;
        const Buffer& buffer = source_.buffer_of(target);
        const auto value = [&] { return code.text(statement.value); };
        const auto name = [&] { return source_.name(target.buffer); };
        const auto nested = [&](const std::vector<Statement>& list) {
            return "{\n" + block(list, indent + "    ") + indent + "}";
        };
        const std::string count = buffer.rows == 0 || buffer.rank > 1 ? "" : ", " + count_of(statement.kernel);
        switch (statement.kind) {
            case Kind::reduce: return reduce(statement, indent);
            case Kind::assign:
                return fmt::format("{}{} = {};", name(), buffer.is_scalar ? "" : fmt::format("[{}]", target.shift),
                                   value());
            case Kind::fill:
                return fmt::format("fill({}, {}{});", source_.pointer(target),
                                   code.whole_element(program_.element_type(target), Type::u32, value()), count);
            case Kind::copy: return fmt::format("copy({}, {}{});", source_.pointer(target), code.pointer(0), count);
            case Kind::swap: return fmt::format("swap({}, {});", name(), source_.name(target.buffer + 1));
            case Kind::if_else: {
                std::string lines = fmt::format("if ({}) ", value());
                lines += nested(statement.body);
                return statement.otherwise.empty() ? lines : lines + " else " + nested(statement.otherwise);
            }
            case Kind::for_loop:
                return fmt::format("for (unsigned {0} = 0; {0} < {1}; {0}++) {2}", name(), value(),
                                   nested(statement.body));
            case Kind::do_loop:
                return fmt::format("unsigned {0} = 0;\n{1}do {2} while (++{0} < {3});", name(), indent,
                                   nested(statement.body), value());
            case Kind::break_if: return fmt::format("if ({}) break;", value());
            case Kind::continue_if: return fmt::format("if ({}) continue;", value());
            case Kind::call: return call(statement);
            default: return fmt::format("if ({}) return;", value());
        }
    }

    std::string block(const std::vector<Statement>& statements, const std::string& indent) {
        std::string lines;
        for (const Statement& each : statements) {
            if (each.kind == Kind::launch) {
                lines += (each.kernel.is_forall() ? print_forall : print_launch)(source_, each.kernel, indent);
            } else if (each.kind == Kind::sort_step) {
                lines += print_sort_step(source_, each.kernel, indent);
            } else {
                CodePrinter code(source_, each.kernel, CodePrinter::Place::graph);
                code.line("{}", statement(each, code, indent));
                lines += code.take_lines(indent);
            }
        }
        return lines;
    }

    const Program& program_;
    Source source_;
    std::vector<std::string> graphs_;
};

}  // namespace

std::string Source::declarator(const Buffer& buffer, const char* suffix) const {
    std::string text = fmt::format("{} {}{}", layout_of(buffer.type).name, buffer.name, suffix);
    for (const std::string& extent : extents(buffer)) text += "[" + extent + "]";
    return text;
}

std::string Source::signature() const {
    constexpr const char* directions[] = {"in", "out", "inout"};
    std::string parameters =
        fmt::format("size h {} {}, size w = {}", program.bounded ? "<=" : "=", program.h, program.w);
    for (const int id : used) {
        const Buffer& buffer = program.buffers[id];
        if (buffer.role == Role::scalar_parameter) parameters += ", " + declarator(buffer);
        if (buffer.role <= Role::inout)
            parameters += fmt::format(", {} {}", directions[static_cast<int>(buffer.role)], declarator(buffer));
    }
    return fmt::format("graph generated({})", parameters);
}

std::string print(const Program& program) { return program.host ? host_code::print(program) : Printer(program).file(); }

}  // namespace cgc::test::random
