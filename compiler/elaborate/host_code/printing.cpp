// What host code prints is printed by a kernel, in its turn.
#include <fmt/format.h>

#include <cstdio>

#include "compiler/elaborate/host_code/evaluator.hpp"
#include "compiler/elaborate/program.hpp"

namespace cgc::elaborate::host {
namespace {

/// The device's `printf` takes no more.
constexpr size_t most_arguments = 32;
constexpr std::string_view modifiers = "-+ #0123456789.*hlzjt";
/// As the models have them.
constexpr int64_t standard_output = 1, standard_error = 2;

std::string as_literal(std::string_view text) {
    std::string literal = "\"";
    for (const unsigned char letter : text) {
        const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\' && letter != '?';
        literal += is_plain ? std::string(1, letter) : fmt::format("\\{:03o}", letter);
    }
    return literal + '"';
}

using Item = std::variant<Expr, std::string>;

/// As `sprintf`, for a format that has been checked. A value that isn't constant is taken to be a long one.
std::string formatted(const ir::ExprPool& exprs, std::string_view format, std::span<const Item> items) {
    auto next = items.begin();
    const auto take = [&](ScalarType type) {
        const format::Scalar long_one = format::Scalar::from_double(type, type == ScalarType::i32 ? INT32_MIN : -9e18);
        return exprs.as_constant(std::get<Expr>(*next++)).value_or(long_one);
    };
    std::string text;
    for (size_t at = 0; at < format.size(); ++at) {
        const size_t end = format[at] == '%' ? format.find_first_not_of(modifiers, at + 1) : at;
        if (end == at || format[end] == '%') {
            text += format[at = end];
            continue;
        }
        std::string conversion;
        for (; at < end; ++at) {
            if (format[at] != '*') {
                conversion += format[at];
            } else if (const int64_t width = exprs.as_integer(std::get<Expr>(*next++)).value_or(0);
                       width < 0 && conversion.ends_with('.')) {
                conversion.pop_back();
            } else {
                conversion += std::to_string(width);
            }
        }
        const bool is_long = std::erase(conversion, 'l') > 0 || format[end] == 'p';
        const auto append = [&](std::string_view size, auto value) {
            const std::string whole = fmt::format("{}{}{}", conversion, size, format[end] == 'p' ? 'x' : format[end]);
            const size_t start = text.size(), length = std::max(0, std::snprintf(nullptr, 0, whole.c_str(), value));
            text.resize(start + length);
            std::snprintf(text.data() + start, length + 1, whole.c_str(), value);
        };
        if (format[end] == 's') {
            append("", std::get<std::string>(*next++).c_str());
        } else if (std::string_view("eEfFgGaA").find(format[end]) != std::string_view::npos) {
            append("", take(ScalarType::f64).as_double());
        } else if (is_long && format[end] != 'c') {
            append("l", take(ScalarType::i64).as_integer());
        } else {
            append("", static_cast<int>(take(ScalarType::i32).as_integer()));
        }
    }
    return text;
}

}  // namespace

std::string Evaluator::read_text(Expr pointer, int64_t most, std::string* unknown) {
    builder_.need(pointer, Known::compile_time, where(), "which text this is");
    std::string text;
    while (std::ssize(text) < most) {
        const Expr letter = as_scalar(
            exprs_, load(exprs_.offset(pointer, exprs_.integer(text.size())), 1, ScalarType::u8), ScalarType::u8);
        if (unknown && space_.is_unknown(letter)) return *unknown = space_.describe_unknown(letter), "";
        space_.check_known(letter);
        builder_.need(letter, Known::compile_time, where(), "this text");
        if (exprs_.as_integer(letter) == 0) break;
        text += static_cast<char>(*exprs_.as_integer(letter));
    }
    return text;
}

void Evaluator::check_stream(Expr stream) {
    const std::optional<HostAddress> address = space_.split(stream);
    const bool is_global = address && address->object != edge_object && address->object < symbols_.size();
    const std::string name = is_global ? symbols_[address->object]->name : "";
    if (exprs_.as_integer(stream) == standard_output || name == "std::cout") return;
    if (exprs_.as_integer(stream) != standard_error && name != "std::cerr" && name != "std::clog")
        reject(where(), "a graph can print only to the standard output; write files outside it");
    warn(where(), "the device has no standard error, so this goes to the standard output");
}

Evaluator::Printout Evaluator::read_format(const std::vector<Expr>& arguments) {
    for (const Expr argument : arguments) {
        space_.check_not_hidden(argument);
        if (space_.is_unknown(argument)) return {.unknown = space_.describe_unknown(argument)};
    }
    Printout result;
    std::string& format = result.format = read_text(arguments.front(), INT64_MAX, &result.unknown);
    size_t next = 1;
    const auto take = [&] {
        if (next == arguments.size()) reject(where(), "this format has more conversions than there are arguments");
        if (next > most_arguments) reject(where(), "the device prints at most 32 values at a time");
        return arguments[next++];
    };
    for (size_t start = 0, end = 0; result.unknown.empty() && (start = format.find('%', end)) != std::string::npos;
         ++end) {
        end = format.find_first_not_of(modifiers, start + 1);
        if (end == std::string::npos ||
            std::string_view("%csdiuoxXeEfFgGaAp").find(format[end]) == std::string_view::npos)
            reject(where(), fmt::format("the device can't print with '{}'", format.substr(start, end - start + 1)));
        int64_t most = INT64_MAX;
        for (size_t at = start; at < end; ++at) {
            // The device knows only `h`, `l` and `ll`.
            if (format[at] == 'z' || format[at] == 'j' || format[at] == 't') format[at] = 'l';
            if (format[at] != '*') continue;
            const Expr width = take();
            if (format[at - 1] == '.' && exprs_.as_integer(width) >= 0) most = *exprs_.as_integer(width);
            result.items.emplace_back(width);
        }
        if (format[end] == 's') {
            result.items.emplace_back(read_text(take(), most, &result.unknown));
        } else if (format[end] != '%') {
            result.items.emplace_back(take());
        }
    }
    return result;
}

void Evaluator::print(std::vector<Expr> arguments) {
    report_checks();
    // A choice of texts, as in `ok ? "yes" : "no"`, is a choice of prints.
    for (Expr& argument : arguments) {
        const std::optional<std::array<Expr, 3>> choice =
            is_on_host(argument) ? space_.split_choice(argument) : std::nullopt;
        if (!choice || space_.is_unknown(argument)) continue;
        const auto side = [&](int which) {
            argument = (*choice)[which];
            return builder_.write_arm(which == 1 ? (*choice)[0] : exprs_.logical_not((*choice)[0]), where(),
                                      [&] { print(arguments); });
        };
        ir::Body if_true = side(1);
        return builder_.emit_if((*choice)[0], {}, std::move(if_true), side(2));
    }
    const Printout printout = read_format(arguments);
    if (!printout.unknown.empty())
        return warn(where(),
                    fmt::format("this prints what depends on {}, which a graph can't read, so that part is left out",
                                printout.unknown));
    if (printout.format.empty()) return;
    std::string passed;
    std::vector<std::string> parameters;
    std::vector<Expr> values;
    for (const std::variant<Expr, std::string>& item : printout.items) {
        const Expr* value = std::get_if<Expr>(&item);
        passed += ", " + (value ? fmt::format("cgc_{}", values.size()) : as_literal(std::get<std::string>(item)));
        if (!value) continue;
        parameters.push_back(fmt::format("{} cgc_{}", format::spelling(exprs_.type(*value)), values.size()));
        values.push_back(*value);
    }
    launch_generated(
        "printf",
        fmt::format("({}) {{ printf({}{}); }}", fmt::join(parameters, ", "), as_literal(printout.format), passed),
        std::move(values), exprs_.integer(1), 1);
}

Expr Evaluator::print_to_text(Expr to, Expr room, const std::vector<Expr>& arguments, uint64_t array_bytes) {
    const Printout printout = read_format(arguments);
    const auto is_late = [&](const std::variant<Expr, std::string>& item) {
        return std::holds_alternative<Expr>(item) && !exprs_.as_constant(std::get<Expr>(item));
    };
    builder_.need(room, Known::compile_time, where(), "the room for the text");
    const uint64_t most = exprs_.as_constant(room)->bits;
    constexpr size_t usual_length = 64;
    const std::string text =
        printout.unknown.empty() ? formatted(exprs_, printout.format, printout.items) : std::string(usual_length, ' ');
    // Such a text is often only a label for a profiler.
    if (!printout.unknown.empty() || std::ranges::any_of(printout.items, is_late) ||
        printout.format.find("%p") != std::string::npos) {
        const Expr unknown = space_.unknown(
            printout.unknown.empty() ? "a text made of values that aren't known at compile time" : printout.unknown);
        const std::optional<HostAddress> address = space_.split(to);
        const auto left = static_cast<uint64_t>(
            address ? std::max<ir::Wide>(object_at(address->object).size - exprs_.range(address->offset).high, 1) : 1);
        for (uint64_t at = 0; at < std::min({most, array_bytes, left, text.size() + 1}); ++at)
            store(exprs_.offset(to, exprs_.integer(at)), 1, {{0, exprs_.convert(unknown, ScalarType::u8)}}, 1);
        return exprs_.convert(unknown, ScalarType::i32);
    }
    Bytes letters;
    for (const char letter : std::string_view(text).substr(0, most - 1))
        letters.push_back({letters.size(), exprs_.integer(letter, ScalarType::u8)});
    if (most > 0) store(to, letters.size() + 1, letters, 1);
    return exprs_.integer(std::ssize(text), ScalarType::i32);
}

std::vector<Expr> Evaluator::read_list(Expr format, Expr list) {
    const Expr next = load(exprs_.offset(list, exprs_.integer(8)), type_of(ScalarType::u64)).expr();
    builder_.need(next, Known::compile_time, where(), "which arguments are left");
    const HostAddress area = *space_.split(next);
    std::vector<Expr> arguments{format};
    for (uint64_t at = *exprs_.as_integer(area.offset); at < object_at(area.object).size; at += 8) {
        const Bytes bytes = object_at(area.object).contents.read(exprs_, at, 8);
        arguments.push_back(bytes.size() == 1 ? bytes[0].value : as_scalar(exprs_, bytes, ScalarType::u64));
    }
    return arguments;
}

Expr Evaluator::failed_check(const Memory& state) {
    return space_.find(state, check_object)->contents.read(exprs_, Span{0, ScalarType::i32});
}

void Evaluator::stop_on_device(Expr condition, const std::string& message) {
    const std::string text = fmt::format("{}: {}\n", writer_.describe(where()), message);
    const auto index = std::ranges::find(check_messages_, text) - check_messages_.begin();
    if (index == std::ssize(check_messages_)) check_messages_.push_back(text);
    // Counting down makes the largest number that of the earliest check.
    const Expr number = exprs_.select(condition, exprs_.integer(INT32_MAX - index, ScalarType::i32),
                                      exprs_.integer(0, ScalarType::i32));
    space_.check_known(builder_.position.path);
    const Expr earlier = failed_check(memory);
    space_.change(memory, check_object).contents.write(exprs_, 0, stable(exprs_.binary(Op::max, earlier, number)));
}

void Evaluator::report_checks() {
    const Expr failed = failed_check(memory);
    if (exprs_.as_integer(failed) == 0) return;
    memory.erase(check_object);
    std::string cases;
    for (const auto& [index, text] : llvm::enumerate(check_messages_))
        cases += fmt::format("if (cgc_failed == {}) printf(\"%s\", {}); ", INT32_MAX - index, as_literal(text));
    launch_generated("check", fmt::format("(int cgc_failed) {{ {}if (cgc_failed != 0) __trap(); }}", cases), {failed},
                     exprs_.integer(1), 1);
}

}  // namespace cgc::elaborate::host
