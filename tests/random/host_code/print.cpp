// Writes a program's host functions, with their control flow, and the graph that calls them. Texts are whole lines.
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "tests/random/host_code/helpers.hpp"
#include "tests/random/host_code/host_code.hpp"
#include "tests/random/host_code/host_source.hpp"
#include "tests/random/print_launch.hpp"

namespace cgc::test::random::host_code {
namespace {

using Kind = Statement::Kind;
using Frame = HostStyle::Frame;
using Statements = std::vector<Statement>;

std::string indented(const std::string& lines) {
    std::istringstream stream(lines);
    std::string text;
    for (std::string line; std::getline(stream, line);) text += (line.empty() ? "" : "    ") + line + "\n";
    return text;
}

/// With no newline after it.
std::string braced(const std::string& lines) { return "{\n" + indented(lines) + "}"; }

/// Nothing if no `goto` in the lines names it.
std::string label_for(const std::string& lines, const std::string& label) {
    return lines.find("goto " + label + ";") == std::string::npos ? "" : label + ":;\n";
}

/// The statements that make each jump from here.
struct Jumps {
    std::string to_break;
    std::string to_continue;
    std::string to_return = "return;";
};

class Printer {
public:
    explicit Printer(const Program& program) : program_(program), source_(program), style_(source_.style) {}

    std::string file() {
        sees_members_ = style_.frame != Frame::function;
        const std::string body = function_body(program_.statements, style_.frame != Frame::object);
        source_.forms = Forms();
        Variables all;
        if (style_.has_stream) all = {"cudaStream_t stream;\n", "CHECK(cudaStreamCreate(&stream));\n"};
        for (const int id : source_.used) add_variable(id, all);
        if (style_.has_stream) all.ends += "CHECK(cudaStreamDestroy(stream));\n";

        std::string call = fmt::format("run({});\n", all.arguments);
        std::string code = fmt::to_string(fmt::join(functions_, ""));
        if (style_.frame == Frame::function) {
            code += fmt::format("void run({}) {}\n", all.parameters,
                                braced("const int n = h * w;\n" + all.declarations + all.starts + body + all.ends));
        } else if (style_.frame == Frame::globals) {
            code += fmt::format("namespace solver {{\nint h, w, n;\n{}{}void run({}) {}\n}}\n", all.declarations,
                                members_, all.parameters, braced(keep_sizes() + all.starts + body + all.ends));
            call.insert(0, "solver::");
        } else {
            code += solver_class(all, body, call);
        }
        const std::string graph = fmt::format("{} {}\n", source_.signature(), braced(all.states + call));
        code = helpers_for(code, style_) + "\n" + code;
        return fmt::format("{}cuda {{\n{}}}\n\n{}", source_.library.text(code + graph), code, graph);
    }

private:
    struct Variables {
        std::string declarations;
        std::string starts;
        std::string ends;
        std::string parameters = "int h, int w";
        std::string names = "h, w";
        std::string arguments = "h, w";  ///< As the graph writes them.
        std::string states;              ///< Which only the graph can keep.
    };

    const char* member_prefix() const { return style_.frame == Frame::object ? "this->" : "solver::"; }
    std::string keep_sizes() const { return fmt::format("{0}h = h, {0}w = w, n = h * w;\n", member_prefix()); }

    void add_variable(int id, Variables& all) {
        const Buffer& buffer = program_.buffers[id];
        if (buffer.role == Role::device_variable)
            return source_.library.add_declaration("__device__ " + source_.declarator(buffer) + ";");
        const Variable variable = source_.variable(id);
        const std::string declaration = variable.type + " " + buffer.name;
        const bool is_given = variable.start.empty();
        if (!is_given || style_.frame != Frame::function) all.declarations += declaration + ";\n";
        all.starts += variable.start;
        all.ends += variable.end;
        if (!is_given) return;
        if (style_.frame != Frame::function) all.starts += fmt::format("{0}{1} = {1};\n", member_prefix(), buffer.name);
        if (buffer.role == Role::state) all.states += fmt::format("state {};\n", source_.declarator(buffer));
        all.parameters += ", " + declaration;
        all.names += ", " + buffer.name;
        all.arguments += (buffer.is_scalar && buffer.role != Role::scalar_parameter ? ", &" : ", ") + buffer.name;
    }

    /// Changes `call` if the graph makes the object itself.
    std::string solver_class(const Variables& all, const std::string& body, std::string& call) const {
        const int form = Forms(style_.entry).next(4);
        std::string code =
            fmt::format("class Solver{} {{\n{}public:\n{}}};\n", form == 3 ? " : public Task" : "",
                        indented("int h, w, n;\n" + all.declarations + members_),
                        indented(fmt::format("Solver({}) {}\n~Solver() {}\nvoid run() {}\n", all.parameters,
                                             braced(keep_sizes() + all.starts), braced(all.ends), braced(body))));
        if (form < 2) {
            call = form == 0 ? fmt::format("Solver solver({});\nsolver.run();\n", all.arguments)
                             : fmt::format("Solver({}).run();\n", all.arguments);
            return code;
        }
        const std::string lines =
            fmt::format("const std::unique_ptr<{}> solver = std::make_unique<Solver>({});\nsolver->run();\n",
                        form == 3 ? "Task" : "Solver", all.names);
        return code + fmt::format("void run({}) {}\n", all.parameters, braced(lines));
    }

    /// `must_finish` if a return may not skip what follows.
    std::string function_body(const Statements& statements, bool must_finish) {
        const std::string finish = source_.new_name("finish");
        const std::string lines = block(statements, {.to_return = must_finish ? "goto " + finish + ";" : "return;"});
        return lines + label_for(lines, finish);
    }

    std::string call(const Statement& statement, Forms forms) {
        enum Form { function, generic, member, lambda, erased, timed };
        auto form = static_cast<Form>(forms.next(6));
        if (sees_members_ && forms.next(2) == 1) form = member;
        if (!sees_members_ && form == member) form = function;

        const std::set<int> outer = std::exchange(source_.used, {});
        const bool saw_members = std::exchange(sees_members_, sees_members_ && form >= member);
        const std::string body = function_body(statement.body, forms.next(3) == 2);
        sees_members_ = saw_members;
        const std::set<int> inner = source_.used;
        source_.used.insert(outer.begin(), outer.end());

        const std::string name = source_.new_name("part");
        if (form == lambda) return fmt::format("[&] {}();\n", braced(body));
        if (form == erased)
            return fmt::format("const std::function<void()> {0} = [&] {1};\n{0}();\n", name, braced(body));
        if (form == timed) return fmt::format("between_events({}, [&] {});\n", source_.stream(), braced(body));

        std::vector<std::string> parameters, arguments;
        const auto pass = [&](const std::string& type, const std::string& variable) {
            parameters.push_back((form == generic ? "auto&&" : type) + " " + variable);
            arguments.push_back(variable);
        };
        if (form != member) pass("int", "h"), pass("int", "w");
        if (form != member && style_.has_stream) pass("cudaStream_t", "stream");
        for (const int id : inner) {
            const Buffer& buffer = program_.buffers[id];
            if (buffer.role == Role::device_variable || (form == member && buffer.role != Role::counter)) continue;
            const Variable variable = source_.variable(id);
            pass(variable.can_be_copied ? variable.type : variable.type + "&", buffer.name);
        }
        const std::string head = fmt::format("void {}({}) ", name, fmt::join(parameters, ", "));
        if (form == member) {
            members_ +=
                (style_.frame == Frame::object && forms.next(3) == 2 ? "virtual " : "") + head + braced(body) + "\n";
        } else {
            functions_.push_back(head + braced("const int n = h * w;\n" + body) + "\n\n");
        }
        return fmt::format("{}({});\n", name, fmt::join(arguments, ", "));
    }

    /// The statement's value, and in `before` the lines that must precede it. There are none unless it `copies_first`.
    std::string value_of(const Statement& statement, bool copies_first, std::string& before) {
        source_.forms = Forms(statement.spelling / 7);
        if (copies_first) source_.copies_back.emplace();
        std::string value = CodePrinter(source_, statement.kernel, CodePrinter::Place::graph).text(statement.value);
        before = std::exchange(source_.copies_back, std::nullopt).value_or("");
        return value;
    }

    std::string branch(const Statement& statement, Forms forms, const Jumps& jumps) {
        std::string lines;
        const std::string test = value_of(statement, forms.next(2) == 1, lines);
        const std::string yes = braced(block(statement.body, jumps)), no = braced(block(statement.otherwise, jumps));
        const int form = forms.next(5);
        if (form == 1 && (jumps.to_break != "break;" || !is_left_by(statement, Kind::break_if))) {
            return lines + fmt::format("switch ({} ? 1 + h % 2 : -w) {{\ncase 1:\ncase 2: {} break;\ndefault: {}\n}}\n",
                                       test, yes, no);
        }
        if (form == 2) {
            return lines + fmt::format("if (!{0}) goto {1}_else;\n{2}\ngoto {1};\n{1}_else: {3}\n{1}:;\n", test,
                                       source_.new_name("joined"), yes, no);
        }
        if (form == 3 && !is_left_by_any_jump(statement))
            return lines + fmt::format("{} ? [&] {}() : [&] {}();\n", test, yes, no);
        if (form == 4) return lines + fmt::format("if ({} == 0) {} else {}\n", test, no, yes);
        return lines + fmt::format("if ({}) {}{}\n", test, yes, statement.otherwise.empty() ? "" : " else " + no);
    }

    std::string loop(const Statement& statement, Forms forms, const Jumps& outer) {
        enum Form { usual, stepped_by_hand, endless, of_gotos, in_template, over_vector };
        auto form = static_cast<Form>(forms.next(6));
        const bool is_do = statement.kind == Kind::do_loop;
        if (form == in_template && is_left_by(statement, Kind::return_if)) form = usual;
        if (form == over_vector && (is_do || statement.value.op != Expr::Op::constant)) form = usual;

        std::string before;
        const std::string counter = source_.buffer_of(statement.target).name;
        const std::string limit = value_of(statement, form == endless, before);
        const std::string test =
            fmt::format(fmt::runtime(is_do ? "{0} == 0 || {0} < {1}" : "{0} < {1}"), counter, limit);
        const std::string next = source_.new_name("next"), end = source_.new_name("end");
        Jumps jumps{"break;", "continue;", outer.to_return};
        if (form == of_gotos || forms.next(3) == 2) jumps.to_break = "goto " + end + ";";
        if (form == of_gotos) jumps.to_continue = "goto " + next + ";";
        if (form == stepped_by_hand) jumps.to_continue = fmt::format("{{ ++{}; continue; }}", counter);
        if (form == in_template) jumps = {"return false;", "return true;"};
        const std::string body = block(statement.body, jumps);
        source_.used.erase(statement.target.buffer);

        const std::string start = fmt::format("unsigned {} = 0;\n", counter);
        std::string lines;
        switch (form) {
            case usual:
                lines = is_do ? fmt::format("{}do {} while (++{} < {});\n", start, braced(body), counter, limit)
                              : fmt::format("for (unsigned {0} = 0; {1}; {0}++) {2}\n", counter, test, braced(body));
                break;
            case stepped_by_hand:
                lines = fmt::format("{}while ({}) {}\n", start, test, braced(body + counter + " += 1;\n"));
                break;
            case endless:
                lines = fmt::format("for (unsigned {0} = 0;; {0}++) {1}\n", counter,
                                    braced(fmt::format("{}if (!({})) break;\n{}", before, test, body)));
                break;
            case of_gotos:
                lines = fmt::format("{0}{1}_trip:\nif (!({2})) goto {3};\n{4}\n{5}++{6};\ngoto {1}_trip;\n", start,
                                    next, test, end, braced(body), label_for(body, next), counter);
                break;
            case in_template:
                lines = fmt::format("iterate([&](unsigned {0}) {{ return {1}; }}, [&](unsigned {0}) {2});\n", counter,
                                    test, braced(body + "return true;\n"));
                break;
            case over_vector:
                lines = fmt::format(
                    "std::vector<unsigned> {0}_values({1});\nstd::iota({0}_values.begin(), {0}_values.end(), 0u);\n"
                    "for (const unsigned {0} : {0}_values) {2}\n",
                    counter, limit, braced(body));
        }
        return lines + label_for(lines, end);
    }

    std::string jump(const Statement& statement, Forms forms, const std::string& leave) {
        std::string lines;
        const std::string test = value_of(statement, forms.next(2) == 1, lines);
        if (forms.next(3) == 2 && leave != "break;")
            return lines + fmt::format("switch ({}) {{ case 0: break; default: {} }}\n", test, leave);
        return lines + fmt::format("if ({}) {}\n", test, leave);
    }

    std::string swap(const Statement& statement, Forms forms) {
        constexpr const char* texts[] = {
            "std::swap({0}, {1});\n", "{0} = std::exchange({1}, std::move({0}));\n",
            "auto kept = std::move({0});\n{0} = std::move({1});\n{1} = std::move(kept);\n"};
        const int first = statement.target.buffer;
        return fmt::format(fmt::runtime(texts[forms.next(3)]), source_.name(first), source_.name(first + 1));
    }

    /// A statement that has no others in it, and goes on to the next.
    std::string work(const Statement& statement, Forms forms) {
        // A second launch must see what the first has stored.
        if (forms.next(2) == 1 && statement.kernel.launches == 1) source_.copies_back.emplace();
        const bool waits = forms.next(5) == 4;
        source_.forms = forms;
        CodePrinter code(source_, statement.kernel, CodePrinter::Place::graph);
        std::string lines;
        switch (statement.kind) {
            case Kind::launch: lines = print_launch(source_, statement.kernel, ""); break;
            case Kind::sort_step: lines = print_sort_step(source_, statement.kernel, ""); break;
            case Kind::fill: source_.fill(statement, code); break;
            case Kind::copy: source_.copy(statement, code); break;
            default:
                code.line("{}",
                          source_.assign(statement.target.buffer, statement.target.shift, code.text(statement.value)));
        }
        return std::exchange(source_.copies_back, std::nullopt).value_or("") + lines + code.take_lines("") +
               (waits ? "CHECK(cudaDeviceSynchronize());\n" : "");
    }

    std::string statement(const Statement& statement, const Jumps& jumps) {
        const Forms forms(statement.spelling);
        switch (statement.kind) {
            case Kind::call: return call(statement, forms);
            case Kind::if_else: return branch(statement, forms, jumps);
            case Kind::for_loop:
            case Kind::do_loop: return loop(statement, forms, jumps);
            case Kind::break_if: return jump(statement, forms, jumps.to_break);
            case Kind::continue_if: return jump(statement, forms, jumps.to_continue);
            case Kind::return_if: return jump(statement, forms, jumps.to_return);
            case Kind::swap: return swap(statement, forms);
            default: return work(statement, forms);
        }
    }

    std::string block(const Statements& statements, const Jumps& jumps) {
        std::string text;
        for (const Statement& each : statements) {
            const std::string lines = statement(each, jumps);
            // A `goto` may not pass a declaration in its own block.
            const bool is_one_statement =
                lines.starts_with("for (") || lines.starts_with("if (") || std::ranges::count(lines, '\n') == 1;
            text += is_one_statement ? lines : braced(lines) + "\n";
        }
        return text;
    }

    const Program& program_;
    HostSource source_;
    const HostStyle& style_;
    std::vector<std::string> functions_;
    std::string members_;  ///< Functions that have the object's variables, or the globals.
    bool sees_members_ = false;
};

}  // namespace

std::string print(const Program& program) { return Printer(program).file(); }

}  // namespace cgc::test::random::host_code
