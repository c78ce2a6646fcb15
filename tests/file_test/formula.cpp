#include "tests/file_test/formula.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "tests/file_test/directive.hpp"

namespace cgc::test {
namespace {

using format::Scalar;
using format::ScalarType;

const std::map<std::string, ScalarType> type_names = {
    {"bool", ScalarType::boolean},  {"int8", ScalarType::i8},    {"uint8", ScalarType::u8},
    {"int16", ScalarType::i16},     {"uint16", ScalarType::u16}, {"int", ScalarType::i32},
    {"int32", ScalarType::i32},     {"uint32", ScalarType::u32}, {"unsigned", ScalarType::u32},
    {"int64", ScalarType::i64},     {"uint64", ScalarType::u64}, {"half", ScalarType::f16},
    {"bfloat16", ScalarType::bf16}, {"float", ScalarType::f32},  {"double", ScalarType::f64}};

Scalar integer(int64_t value) { return Scalar::from_integer(ScalarType::i64, value); }
Scalar real(double value) { return Scalar::from_double(ScalarType::f64, value); }
bool is_real(Scalar value) { return format::is_floating(value.type); }
Scalar widen(Scalar value) { return is_real(value) ? real(value.as_double()) : integer(value.as_integer()); }
bool truth(Scalar value) { return value.as_double() != 0; }

/// Written out here, rather than with the compiler's own folder, so that the two check each other.
Scalar binary(const std::string& op, Scalar left, Scalar right) {
    const auto common = [&](auto a, auto b) -> std::optional<Scalar> {
        if (op == "==" || op == "!=") return integer((a == b) == (op == "=="));
        if (op == "<" || op == ">") return integer(op == "<" ? a < b : a > b);
        if (op == "<=" || op == ">=") return integer(op == "<=" ? a <= b : a >= b);
        return std::nullopt;
    };
    if (is_real(left) || is_real(right)) {
        const double a = left.as_double();
        const double b = right.as_double();
        if (const auto result = common(a, b)) return *result;
        if (op == "min" || op == "max") return real(op == "min" ? std::min(a, b) : std::max(a, b));
        if (op == "+" || op == "-") return real(op == "+" ? a + b : a - b);
        if (op == "*" || op == "/") return real(op == "*" ? a * b : a / b);
        throw Failure(fmt::format("'{}' needs integers", op));
    }
    const int64_t a = left.as_integer();
    const int64_t b = right.as_integer();
    if (const auto result = common(a, b)) return *result;
    if (op == "min" || op == "max") return integer(op == "min" ? std::min(a, b) : std::max(a, b));
    if (op == "/" || op == "%") {
        if (b == 0) throw Failure("the formula divides by zero");
        return integer(op == "/" ? a / b : a % b);
    }
    switch (op[0]) {
        case '+': return {ScalarType::i64, left.bits + right.bits};
        case '-': return {ScalarType::i64, left.bits - right.bits};
        case '*': return {ScalarType::i64, left.bits * right.bits};
        case '<': return {ScalarType::i64, left.bits << (b & 63)};
        case '>': return integer(a >> (b & 63));
        case '&': return integer(a & b);
        case '|': return integer(a | b);
        default: return integer(a ^ b);
    }
}

/// Longer spellings come first.
const std::pair<std::string, int> precedences[] = {{"||", 1}, {"&&", 2}, {"==", 6}, {"!=", 6}, {"<=", 7}, {">=", 7},
                                                   {"<<", 8}, {">>", 8}, {"|", 3},  {"^", 4},  {"&", 5},  {"<", 7},
                                                   {">", 7},  {"+", 9},  {"-", 9},  {"*", 10}, {"/", 10}, {"%", 10}};

class Parser {
public:
    Parser(const std::string& text, const Values& now, const Values& old, const arrays::Shape& shape)
        : at_(text.c_str()), values_(&now), old_(old), shape_(shape) {}

    Formula whole(int64_t first, int64_t last) {
        Formula formula = accept("{") ? list(first, last) : expression();
        if (skip_spaces() != '\0') fail("an operator");
        return formula;
    }

private:
    [[noreturn]] void fail(const std::string& expected) const {
        throw Failure(fmt::format("expected {} in the formula, at \"{}\"", expected, at_));
    }
    char skip_spaces() {
        while (*at_ == ' ' || *at_ == '\t') ++at_;
        return *at_;
    }
    bool next_is(std::string_view token) { return skip_spaces() != '\0' && std::string_view(at_).starts_with(token); }
    bool accept(std::string_view token) {
        if (!next_is(token)) return false;
        at_ += token.size();
        return true;
    }
    void expect(const std::string& token) {
        if (!accept(token)) fail("'" + token + "'");
    }
    std::string word() {
        skip_spaces();
        const char* first = at_;
        while (std::isalnum(*at_) || *at_ == '_') ++at_;
        return {first, at_};
    }
    std::vector<Formula> items(const std::string& close) {
        std::vector<Formula> result;
        while (!accept(close)) {
            result.push_back(expression());
            if (!next_is(close)) expect(",");
        }
        return result;
    }

    Formula list(int64_t first, int64_t last) {
        const std::vector<Formula> values = items("}");
        if (std::ssize(values) != last - first) {
            throw Failure(fmt::format("the list has {} values, for {} elements", values.size(), last - first));
        }
        return [=](int64_t i) { return values[i - first](i); };
    }

    Formula expression() {
        Formula condition = operation(1);
        if (!accept("?")) return condition;
        const Formula yes = expression();
        expect(":");
        return [=, no = expression()](int64_t i) { return truth(condition(i)) ? yes(i) : no(i); };
    }

    Formula operation(int least) {
        Formula left = unary();
        while (true) {
            const auto* found = std::ranges::find_if(precedences, [&](const auto& op) { return next_is(op.first); });
            if (found == std::end(precedences) || found->second < least) return left;
            expect(found->first);
            left = [left, &op = found->first, right = operation(found->second + 1)](int64_t i) {
                if (op == "&&") return integer(truth(left(i)) && truth(right(i)));
                if (op == "||") return integer(truth(left(i)) || truth(right(i)));
                return binary(op, left(i), right(i));
            };
        }
    }

    Formula unary() {
        if (accept("-")) return [a = unary()](int64_t i) { return binary("*", integer(-1), a(i)); };
        if (accept("~")) return [a = unary()](int64_t i) { return binary("^", integer(-1), a(i)); };
        if (accept("!")) return [a = unary()](int64_t i) { return integer(!truth(a(i))); };
        if (accept("(")) {
            Formula inner = expression();
            expect(")");
            return inner;
        }
        if (std::isdigit(skip_spaces())) return number();
        const std::string name = word();
        if (name.empty()) fail("a value");
        return accept("(") ? call(name) : variable(name);
    }

    Formula number() {
        char* integer_end = nullptr;
        char* real_end = nullptr;
        const Scalar whole_number{ScalarType::i64, std::strtoull(at_, &integer_end, 0)};
        Scalar value = real(std::strtod(at_, &real_end));
        at_ = real_end;
        if (integer_end == real_end) value = whole_number;
        if (accept("f")) value = widen(convert(value, ScalarType::f32));
        return [value](int64_t) { return value; };
    }

    Formula variable(const std::string& name) {
        if (const auto counter = counters_.find(name); counter != counters_.end()) {
            return [value = counter->second](int64_t) { return integer(*value); };
        }
        if (name == "i") return integer;
        if (values_->contains(name)) return element(name, values_->at(name));
        const std::string subscript(at_, std::string_view(at_).find(']') + 1);
        if (values_->contains(name + subscript) && accept(subscript)) return variable(name + subscript);
        if (name == "true" || name == "false") return [value = name == "true"](int64_t) { return integer(value); };
        const size_t dimension = name.size() == 2 && name[0] == 'i' ? name[1] - '0' : shape_.size();
        if (dimension >= shape_.size()) throw Failure(fmt::format("the formula uses '{}', which is unknown", name));
        const int64_t stride = arrays::element_count({shape_.begin() + dimension + 1, shape_.end()});
        return [stride, extent = shape_[dimension]](int64_t i) { return integer(i / stride % extent); };
    }

    Formula element(const std::string& name, const arrays::Array& array) {
        std::vector<Formula> indices;
        for (; accept("["); expect("]")) indices.push_back(expression());
        const arrays::Shape shape =
            indices.size() == 1 ? arrays::Shape{static_cast<int64_t>(array.value_count())} : value_shape(array);
        if (indices.size() != shape.size()) fail(fmt::format("{} indices for '{}'", shape.size(), name));
        return [=, &array](int64_t i) {
            int64_t flat = 0;
            for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
                const Scalar index = indices[dimension](i);
                if (is_real(index) || index.bits >= static_cast<uint64_t>(shape[dimension])) {
                    throw Failure(fmt::format("the formula indexes '{}' with {}", name, arrays::to_text(index)));
                }
                flat = flat * shape[dimension] + index.as_integer();
            }
            return widen(array.value(flat));
        };
    }

    /// `sum(k < n: …)`, if that is what follows.
    Formula reduction(const std::string& op) {
        const char* start = at_;
        const std::string name = word();
        if (!name.empty() && accept("<") && !next_is("<") && !next_is("=")) {
            const Formula bound = operation(1);
            if (accept(":")) {
                const auto counter = counters_[name] = std::make_shared<int64_t>();
                const Formula term = expression();
                expect(")");
                counters_.erase(name);
                return [=](int64_t i) {
                    Scalar result = integer(0);
                    const int64_t count = bound(i).as_integer();
                    for (*counter = 0; *counter < count; ++*counter) {
                        result = *counter == 0 ? term(i) : binary(op, result, term(i));
                    }
                    return result;
                };
            }
        }
        at_ = start;
        return nullptr;
    }

    Formula call(const std::string& name) {
        if (name == "sum" || name == "min" || name == "max") {
            if (Formula formula = reduction(name == "sum" ? "+" : name)) return formula;
        }
        const Values* const outer = values_;
        if (name == "old") values_ = &old_;
        const std::vector<Formula> arguments = items(")");
        values_ = outer;
        if (arguments.empty()) fail("an argument");
        const Formula& a = arguments.front();
        const Formula& b = arguments.back();

        if (arguments.size() == 1) {
            if (name == "old") return a;
            if (name == "abs") return [=](int64_t i) { return binary("max", a(i), binary("-", integer(0), a(i))); };
            if (type_names.contains(name)) {
                return [=, type = type_names.at(name)](int64_t i) { return widen(convert(a(i), type)); };
            }
        }
        if (arguments.size() == 2 && (name == "min" || name == "max")) {
            return [=](int64_t i) { return binary(name, a(i), b(i)); };
        }
        for (uint32_t index = 0; const format::MathFunction* function = format::math_function(index); ++index) {
            if (function->name != name || function->arity != std::ssize(arguments) || function->arity > 2) continue;
            return [=](int64_t i) { return real(function->on_doubles(a(i).as_double(), b(i).as_double(), 0)); };
        }
        throw Failure(fmt::format("formulas have no function '{}' of {} arguments", name, arguments.size()));
    }

    const char* at_;
    const Values* values_;
    const Values& old_;
    const arrays::Shape& shape_;
    std::map<std::string, std::shared_ptr<int64_t>> counters_;
};

}  // namespace

Formula parse_formula(const std::string& text, const Values& now, const Values& old, const arrays::Shape& shape,
                      int64_t first, int64_t last) {
    return Parser(text, now, old, shape).whole(first, last);
}

Scalar convert(Scalar value, ScalarType type) {
    return is_real(value) ? Scalar::from_double(type, value.as_double())
                          : Scalar::from_integer(type, value.as_integer());
}

ScalarType scalar_type_named(const std::string& name) {
    if (!type_names.contains(name)) throw Failure(fmt::format("'{}' is not a scalar type", name));
    return type_names.at(name);
}

arrays::Shape value_shape(const arrays::Array& array) {
    arrays::Shape shape = array.shape;
    if (const int64_t lanes = array.type.size / format::size_of(array.value_type()); lanes > 1) shape.push_back(lanes);
    return shape;
}

}  // namespace cgc::test
