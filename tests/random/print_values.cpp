// Arithmetic, loops and stores.
#include <fmt/ranges.h>

#include <algorithm>

#include "tests/random/code_printer.hpp"

namespace cgc::test::random {
namespace {

using Op = Expr::Op;

constexpr const char* hinted_loads[] = {"__ldg", "__ldcs", "__ldg", "__ldcg", "__ldca", "__ldcs", "__ldlu"};
constexpr const char* hinted_stores[] = {"__stcs", "__stcg", "__stwb"};

const char* name_of(Type type) { return layout_of(type).name; }

}  // namespace

std::string CodePrinter::take_lines(const std::string& indent) {
    std::string text;
    for (const std::string& each : blocks_.back().lines) text += indent + each + "\n";
    blocks_.back() = {};
    return text;
}

void CodePrinter::close_block(const std::string& head, const std::string& tail) {
    const Block inner = std::move(blocks_.back());
    blocks_.pop_back();
    add_line(head + " {");
    for (const std::string& each : inner.lines) add_line("    " + each);
    add_line(tail);
}

std::string CodePrinter::local(const char* stem) {
    return place_ == Place::graph ? fmt::format("{}_{}", stem, source_.graph_locals++)
                                  : fmt::format("{}{}", stem, locals_++);
}

/// Once in a block, so that one name comes to be used in several places.
std::string CodePrinter::declare(const char* type, const char* stem, const std::string& value) {
    const auto [entry, is_new] = blocks_.back().names.try_emplace(type + value);
    if (is_new) line("{} {} = {};", type, entry->second = local(stem), value);
    return entry->second;
}

std::string CodePrinter::converted(Type from, Type to, const std::string& value) {
    if (from == to) return value;
    const std::string single = from == Type::u32   ? fmt::format("(float)({} % {}u)", value, conversion_factor)
                               : from == Type::f32 ? value
                                                   : "(float)" + value;
    if (to == Type::u32) return fmt::format("(unsigned)(int)({} * {}.0f)", single, conversion_factor);
    return to == Type::f32 ? single : fmt::format("({}){}", name_of(to), single);
}

std::vector<std::string> CodePrinter::field_values(Type type, Type from, const std::string& value) {
    std::vector<std::string> values;
    for (const Field& field : layout_of(type).fields) {
        const std::string own =
            values.empty() ? value : fmt::format("({} + ({}){}.0f)", value, name_of(from), values.size());
        values.push_back((is_integer(field.type) ? fmt::format("({})", name_of(field.type)) : "") +
                         converted(from, arithmetic_type(field.type), own));
    }
    return values;
}

std::string CodePrinter::whole_element(Type type, Type from, const std::string& value) {
    std::string list = fmt::to_string(fmt::join(field_values(type, from, value), ", "));
    if (!is_record(type)) return list;
    const char* form = type >= Type::uint2 ? "make_{}({})" : type == Type::pair ? "{}{{{{{}}}}}" : "{}{{{}}}";
    return fmt::format(fmt::runtime(form), name_of(type), list);
}

std::string CodePrinter::condition(const Expr& expr) {
    if (expr.op == Op::same_address || expr.op == Op::lower_address) return comparison(expr);
    if (expr.op != Op::less && expr.op != Op::equal) return text_as(Type::u32, expr);
    const std::string left = text_as(expr.type, expr.children[0]);
    return fmt::format("{} {} {}", left, expr.op == Op::less ? "<" : "==", text_as(expr.type, expr.children[1]));
}

std::string CodePrinter::constant(const Expr& expr) {
    if (expr.type != Type::u32) return fmt::format("0.{:03}{}", expr.value, expr.type == Type::f32 ? "f" : "");
    const int form = spelling(expr, 32);
    if (form == 1 && place_ == Place::kernel) {
        prologue.insert("const unsigned initial = __func__[0];");
        return fmt::format("(initial + {}u)", expr.value - 's');
    }
    if (form == 2 && place_ == Place::kernel) {
        // It captures nothing.
        const std::string lambda = declare("auto", "who", "[=] { return threadIdx.x; }");
        return fmt::format("((unsigned)sizeof({}) * {}u)", lambda, expr.value);
    }
    if (form >= 3 && form <= 6 && place_ == Place::kernel) prologue.insert("release_and_wait();");
    return fmt::format(fmt::runtime(form > 16 ? "(Constant<{}u>::value + 0u)" : "{}u"), expr.value);
}

std::string CodePrinter::builtin(const Expr& expr) const {
    constexpr const char* names[] = {"threadIdx.x", "blockIdx.x", "blockDim.x", "gridDim.x"};
    constexpr const char* of_block[] = {"thread_rank()", "group_index().x", "dim_threads().x"};
    const char* name = names[expr.value];
    switch (spelling(expr, 6)) {
        case 1: return fmt::format("[=] {{ return {}; }}()", name);
        case 2: return fmt::format("[] {{ return {}; }}()", name);
        case 3: return fmt::format("Place().get({})", expr.value);
        case 4:
            if (expr.value == std::size(of_block)) return name;
            return fmt::format("cooperative_groups::this_thread_block().{}", of_block[expr.value]);
        case 5: return expr.value == 0 ? "rank_in(cooperative_groups::this_thread_block())" : name;
        default: return name;
    }
}

std::string CodePrinter::arithmetic(const Expr& expr, char symbol, const char* functor) {
    const std::string a = text_as(expr.type, expr.children[0]), b = text_as(expr.type, expr.children[1]);
    const char* type = name_of(expr.type);
    switch (functor ? spelling(expr, 6) : 0) {
        case 1: return fmt::format("{}<{}>()({}, {})", functor, type, a, b);
        case 2: return fmt::format("[](auto a, auto b) {{ return a {} b; }}({}, {})", symbol, a, b);
        case 3: return fmt::format("(math::Boxed<{0}>{{{1}}} {2} math::Boxed<{0}>{{{3}}}).value", type, a, symbol, b);
        case 4: {
            std::string result = local("value");
            line("{0} {1} = {2}; {1} {3}= {4};", type, result, a, symbol, b);
            return result;
        }
        case 5: return fmt::format("call_through(as_function<{0}<{1}>, {1}>, {2}, {3})", functor, type, a, b);
        default: return fmt::format("({} {} {})", a, symbol, b);
    }
}

std::string CodePrinter::function(const Expr& expr) {
    std::string name = expr.op == Op::min           ? "min"
                       : expr.op == Op::max         ? "max"
                       : expr.op == Op::absolute    ? "fabs"
                       : expr.op == Op::square_root ? "sqrt"
                                                    : "fma";
    if (expr.type != Type::u32 && expr.op <= Op::max) name.insert(0, is_short_float(expr.type) ? "__h" : "f");
    if (expr.type == Type::f32) name += "f";
    std::vector<std::string> arguments(expr.children.size());
    std::ranges::transform(expr.children, arguments.begin(), [&](const Expr& of) { return text_as(expr.type, of); });
    return fmt::format("{}({})", name, fmt::join(arguments, ", "));
}

std::string CodePrinter::select(const Expr& expr) {
    const std::string test = condition(expr.children[0]);
    const std::string first = text_as(expr.type, expr.children[1]), second = text_as(expr.type, expr.children[2]);
    if (spelling(expr, 2) == 0) return fmt::format("({} ? {} : {})", test, first, second);
    std::string result = local("choice");
    line("{} {};", name_of(expr.type), result);
    line("if ({0}) {1} = {2}; else {1} = {3};", test, result, first, second);
    return result;
}

std::string CodePrinter::fold(const Expr& expr) {
    const std::string start = text_as(expr.type, expr.children[0]);
    line("{} {} = {};", name_of(expr.type), carried_ = local("sum"), start);
    blocks_.emplace_back();
    const std::string step = text_as(expr.type, expr.children[1]);
    line("{} = {};", carried_, step);

    std::string test = fmt::format("d < {}", expr.value), next = "d++";
    for (const std::string& walker : walkers_) next += ", ++" + walker;
    const int form = spelling(expr, 6);
    std::vector<std::string>& before = blocks_.end()[-2].lines;
    if (!walkers_.empty() && form != 0) {
        before.push_back(fmt::format("auto* {0}_end = {0} + {1};", walkers_[0], expr.value));
        test = fmt::format("{0} {1} {0}_end", walkers_[0], form % 2 == 0 ? "<" : "!=");
    } else if (form == 1 && place_ == Place::kernel) {
        before.emplace_back(expr.spelling % 5 < 3 ? "#pragma unroll" : "#pragma unroll 1");
    }
    if (walkers_.empty() && form == 2) {
        before.push_back(fmt::format("const int {}_taps[] = {{{}}};", carried_,
                                     std::string_view("0, 1, 2, 3, 4").substr(0, 3 * expr.value - 2)));
        close_block(fmt::format("for (int d : {}_taps)", carried_));
    } else {
        close_block(fmt::format("for (int d = 0; {}; {})", test, next));
    }
    walkers_.clear();
    return carried_;
}

std::string CodePrinter::text(const Expr& expr) {
    switch (expr.op) {
        case Op::constant: return constant(expr);
        case Op::element:
            return source_.program.buffers[expr.id].is_scalar
                       ? source_.scalar(expr.id)
                       : "(unsigned)" + source_.load(source_.address(expr.id), static_cast<int>(expr.value));
        case Op::index: return "(unsigned)i";
        case Op::builtin: return builtin(expr);
        case Op::argument:
            if (place_ == Place::kernel) return fmt::format("k{}", expr.id);
            return text_as(expr.type, kernel_.arguments[expr.id].values[0]);
        case Op::peer: return "peer";
        case Op::fetched: uses_fetched_ = true; return "fetched";
        case Op::load: {
            const std::string place = field(expr);
            const Operand& operand = kernel_.operands[expr.id];
            const char* load = hinted_loads[operand.spelling % std::size(hinted_loads)];
            return (expr.type == Type::u32 ? "(unsigned)" : "") +
                   (operand.access == Access::ldg ? fmt::format("{}(&{})", load, place) : place);
        }
        case Op::same_address:
        case Op::lower_address:
        case Op::less:
        case Op::equal: return fmt::format("(unsigned)({})", condition(expr));
        case Op::fold: return fold(expr);
        case Op::trip: return "(unsigned)d";
        case Op::carried: return carried_;
        case Op::add: return arithmetic(expr, '+', "Plus");
        case Op::subtract: return arithmetic(expr, '-', "Minus");
        case Op::multiply: return arithmetic(expr, '*', "Times");
        case Op::bit_xor: return arithmetic(expr, '^', nullptr);
        case Op::divide: return arithmetic(expr, '/', nullptr);
        case Op::shift_right: return fmt::format("({} >> {})", text_as(Type::u32, expr.children[0]), expr.value);
        case Op::remainder: return fmt::format("({} % {}u)", text_as(Type::u32, expr.children[0]), expr.value);
        case Op::select: return select(expr);
        default: return function(expr);
    }
}

std::string CodePrinter::atomic(const Store& store, const std::string& target) {
    using enum Store::Kind;
    constexpr const char* names[] = {"Add", "Sub",      "Min", "Max", "And",  "Or",
                                     "Xor", "Multiply", "Inc", "Dec", "Exch", "CAS"};
    const View& view = kernel_.view_of(store.target);
    const Type type = layout_of(source_.program.element_type(view)).fields[store.target.field].type;
    std::string value = text_as(store.target.type, store.value);
    if (type != store.target.type) value = fmt::format("({}){}", name_of(type), value);
    if (store.kind == atomic_compare_and_swap)
        value = fmt::format("{0} ^ ({1} & 1u), {1}", target, declare("const unsigned", "value", value));

    const bool has_scopes = type == Type::u32 && store.kind != atomic_multiply;
    const bool is_shared = source_.buffer_of(view).rows == 0;
    const char* scope = !has_scopes || store.spelling % 5 != 0 ? "" : is_shared ? "_system" : "_block";
    return fmt::format("atomic{}{}(&{}, {})", names[static_cast<int>(store.kind) - static_cast<int>(atomic_add)], scope,
                       target, value);
}

void CodePrinter::add_store(const Store& store) {
    const Type type = source_.program.element_type(kernel_.view_of(store.target));
    if (store.target.field == Store::all_fields) {
        const Type from = store.value.result_type();
        const std::string target = element(store.target), value = declare("const auto", "value", text(store.value));
        if (store.spelling % 2 == 0) return line("{} = {};", target, whole_element(type, from, value));
        const std::vector<std::string> values = field_values(type, from, value);
        for (size_t at = 0; at < values.size(); ++at)
            line("{}{} = {};", target, layout_of(type).fields[at].member, values[at]);
        return;
    }
    const std::string target = field(store.target);
    if (store.is_atomic()) {
        const std::string call = atomic(store, target);
        uses_fetched_ |= store.fetches;
        return store.fetches ? line("fetched = {};", converted(store.target.type, Type::u32, call)) : line("{};", call);
    }
    const std::string value = text_as(store.target.type, store.value);
    const bool is_compound = layout_of(type).fields[store.target.field].type == store.target.type &&
                             kernel_.operands[store.target.id].passing != Passing::is_volatile;
    if (store.kind == Store::Kind::assign && is_compound && place_ == Place::kernel && store.spelling % 7 == 3)
        return line("{}(&{}, {});", hinted_stores[store.spelling % std::size(hinted_stores)], target, value);
    if (store.kind == Store::Kind::assign) return line("{} = {};", target, value);
    if (is_compound) return line("{} += {};", target, value);
    line("{0} = ({1}){0} + {2};", target, name_of(store.target.type), value);
}

void CodePrinter::add_stores() {
    if (kernel_.wrapping != Wrapping::none) blocks_.emplace_back();
    const size_t start = blocks_.back().lines.size();
    for (const Store& store : kernel_.stores) {
        const std::string test = store.condition ? condition(*store.condition) : "";
        if (store.condition) blocks_.emplace_back();
        add_store(store);
        if (store.condition) close_block(fmt::format("if ({})", test));
        // A reference stays good after a store, but a value may not.
        std::erase_if(blocks_.back().names, [](const auto& entry) { return !entry.second.starts_with("ref"); });
    }
    if (uses_fetched_) blocks_.back().lines.insert(blocks_.back().lines.begin() + start, "unsigned fetched = 0;");
    switch (kernel_.wrapping) {
        case Wrapping::none: break;
        case Wrapping::lambda_by_reference: return close_block("[&]", "}();");
        case Wrapping::lambda_by_value: return close_block("auto body = [=]", "}; body();");
        case Wrapping::generic_lambda: return close_block("apply_at(i, [=](auto i)", "});");
    }
}

}  // namespace cgc::test::random
