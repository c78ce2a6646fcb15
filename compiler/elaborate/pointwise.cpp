// `forall` and `reduce` become kernels in their file's translation unit, and so do the copies and fills that need one.
//
//     forall (i < h, j < w) y[i][j] = a;
//
//     __device__ void forall_1_body(const long i, const long j, cgc_rows<float, float*> const y, float const a) {…}
//     __global__ void forall_1(long cgc_0, float* cgc_1, long cgc_2, float cgc_3, long cgc_count) {
//         long e = blockIdx.x * 256L + threadIdx.x;
//         if (e < cgc_count) forall_1_body(e / cgc_0, e % cgc_0, {cgc_1, cgc_2}, cgc_3);
//     }
#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"
#include "compiler/elaborate/element_kernels.hpp"
#include "compiler/support/toolkit.hpp"
#include "grammar/tokens.hpp"

namespace cgc::elaborate {
namespace {

// The parentheses round `min` and `max` keep the user's macros of those names away.
constexpr const char* prelude = R"(
namespace cgc_generated {
template <class cgc_A, class cgc_B>
__device__ __forceinline__ auto (min)(cgc_A cgc_a, cgc_B cgc_b) -> decltype(cgc_a + cgc_b) {
    const decltype(cgc_a + cgc_b) cgc_x = cgc_a, cgc_y = cgc_b;
    return cgc_y < cgc_x || cgc_x != cgc_x ? cgc_y : cgc_x;
}
template <class cgc_A, class cgc_B>
__device__ __forceinline__ auto (max)(cgc_A cgc_a, cgc_B cgc_b) -> decltype(cgc_a + cgc_b) {
    const decltype(cgc_a + cgc_b) cgc_x = cgc_a, cgc_y = cgc_b;
    return cgc_x < cgc_y || cgc_x != cgc_x ? cgc_y : cgc_x;
}
__device__ __forceinline__ float (min)(float cgc_a, float cgc_b) { return ::fminf(cgc_a, cgc_b); }
__device__ __forceinline__ float (max)(float cgc_a, float cgc_b) { return ::fmaxf(cgc_a, cgc_b); }

template <class cgc_T>
struct cgc_whole { cgc_T cgc_value; };
template <class cgc_T, int cgc_Count>
using cgc_list = cgc_T[cgc_Count];

template <class cgc_T>
__device__ __forceinline__ cgc_T* cgc_advance(cgc_T* cgc_p, long cgc_n) { return cgc_p + cgc_n; }
template <class cgc_T, class cgc_Row>
struct cgc_rows {
    cgc_Row cgc_first;
    long cgc_stride;
    __device__ __forceinline__ operator cgc_T*() const { return cgc_first; }
    template <class cgc_I>
    __device__ __forceinline__ cgc_Row operator[](cgc_I cgc_i) const { return cgc_advance(cgc_first, cgc_i * cgc_stride); }
};
template <class cgc_T, class cgc_Row>
__device__ __forceinline__ cgc_rows<cgc_T, cgc_Row> cgc_advance(cgc_rows<cgc_T, cgc_Row> cgc_r, long cgc_n) {
    return {cgc_advance(cgc_r.cgc_first, cgc_n), cgc_r.cgc_stride};
}
}
)";

// A record moves as its bytes: it may have padding, or members that can't be assigned.
constexpr const char* transfer_kernels = R"(
namespace cgc_generated {
template <int cgc_Size, int cgc_Alignment>
struct alignas(cgc_Alignment) cgc_bytes { unsigned char cgc_byte[cgc_Size]; };
template <class cgc_T>
__global__ void cgc_copy(cgc_T* cgc_to, const cgc_T* cgc_from, long cgc_count) {
    long cgc_e = blockIdx.x * 256L + threadIdx.x;
    if (cgc_e < cgc_count) cgc_to[cgc_e] = cgc_from[cgc_e];
}
template <class cgc_T>
__global__ void cgc_fill(cgc_T* cgc_to, cgc_T cgc_value, long cgc_count) {
    long cgc_e = blockIdx.x * 256L + threadIdx.x;
    if (cgc_e < cgc_count) cgc_to[cgc_e] = cgc_value;
}
}
)";

constexpr const char* ceil_div_definition = R"(
namespace cgc_generated {
template <class cgc_A, class cgc_B>
__device__ __forceinline__ auto (ceil_div)(cgc_A cgc_a, cgc_B cgc_b) -> decltype(cgc_a / cgc_b) {
    const auto cgc_rest = cgc_a % cgc_b;
    return cgc_a / cgc_b + (cgc_rest != 0 && (cgc_rest > 0) == (cgc_b > 0));
}
}
)";

Value long_value(Expr expr) { return {type_of(ScalarType::i64), {expr}}; }

bool mentions(const Node& node, std::string_view name) {
    if (node.kind == Kind::name) return node.text == name;
    if (node.kind == Kind::member) return mentions(syntax::Member(node).object, name);
    return std::ranges::any_of(node.children, [&](const Node& child) { return mentions(child, name); });
}

void reject_nesting(const Node& code, SourceRange where, kernels::Unit& unit) {
    for (const syntax::Token& word : syntax::free_words(code.text)) {
        const std::string name(word.text(code.text));
        if ((name == "reduce" || name == "forall") && code.text.substr(word.end).find('(') <= 1 && !unit.declares(name))
            reject(where,
                   fmt::format("this is CUDA C++, which has no '{}'; write a loop, or use several indices", name));
    }
}

/// Clang knows a graph's variable only as a constant.
void explain_write(Rejection& rejection, std::string_view variable, std::string_view code) {
    for (Diagnostic& diagnostic : rejection.diagnostics) {
        const bool assigns = diagnostic.message.starts_with(fmt::format("cannot assign to variable '{}'", variable));
        const bool updates = diagnostic.message.starts_with("no matching function for call to 'atomic") &&
                             code.find(fmt::format("(&{},", variable)) != std::string_view::npos;
        if (!assigns && !updates) continue;
        diagnostic = {diagnostic.range, fmt::format("'{}' is a variable of the graph, so it can only be read here; use "
                                                    "'reduce', or write to an array's element",
                                                    variable)};
    }
}

}  // namespace

struct Elaborator::Pointwise {
    /// A parameter of the function that holds the user's code.
    struct Binding {
        std::string_view name;
        std::string type;
        std::string argument;                 ///< In terms of the kernel's parameters.
        std::optional<std::string> constant;  ///< Its value, if that is known at compile time.
    };

    /// While it lasts, a kernel of one of cgc's own graphs belongs to the file and the line that called the graph, so
    /// that it can be fused with that file's kernels. Such a kernel's code may use nothing that its own file declares.
    class AtCaller {
    public:
        AtCaller(Elaborator& owner, std::string_view word)
            : AtCaller(owner, word, is_built_in(owner.program_, *owner.frame_) ? owner.frame_ : nullptr) {}

        const std::string name;
        const bool is_library;

    private:
        AtCaller(Elaborator& owner, std::string_view word, const Frame* library)
            : name(library ? library->callable.name().text : word),
              is_library(library),
              module_(owner.frame_->callable.module, (library ? library->caller : owner.frame_)->callable.module),
              text_(owner.expansion_, library ? library->call : owner.expansion_),
              origin_(owner.builder_.origin.range, library ? library->call : owner.builder_.origin.range) {}

        static bool is_built_in(const Program& program, const Frame& frame) {
            return frame.caller &&
                   program.sources.name(frame.callable.module->file).starts_with((built_in_imports() / "").string());
        }

        ScopedValue<Module*> module_;
        ScopedValue<std::optional<SourceRange>> text_;
        ScopedValue<SourceRange> origin_;
    };

    const Node& code;
    Expr count;
    std::vector<Binding> bindings;
    std::vector<std::string> parameters;  ///< Their types.
    std::vector<Value> arguments;
    bool is_library = false;  ///< No macro of the file that it is compiled in may change it.

    /// Adds a parameter to the kernel, and returns its name.
    std::string pass(Value value, const std::string& type) {
        parameters.push_back(type);
        arguments.push_back(std::move(value));
        return fmt::format("cgc_{}", arguments.size() - 1);
    }

    /// Passes a pointer, with the strides of its rows. The binding has no name yet.
    Binding pass_array(ir::ExprPool& exprs, const Value& value, const std::string& element) {
        const std::vector<Expr>& row = value.shape.row;
        Binding binding{.type = element + "*"};
        binding.argument = pass(value, binding.type);
        for (auto first = row.end(); first != row.begin();) {
            const std::string stride = pass(long_value(product(exprs, {--first, row.end()})), "long");
            binding.type = fmt::format("cgc_generated::cgc_rows<{}, {} >", element, binding.type);
            binding.argument = fmt::format("{{{}, {}}}", binding.argument, stride);
        }
        return binding;
    }
};

Elaborator::Pointwise Elaborator::pointwise(const Node& indices, const Node& code) {
    std::vector<Expr> bounds;
    std::set<std::string_view> named;
    for (const Node& node : indices.children) {
        const auto [name, bound] = syntax::Index(node);
        for (const std::string_view earlier : named) {
            if (mentions(bound, earlier))
                reject(range(bound),
                       fmt::format("a bound can't depend on the index '{}'; test it in the body instead", earlier));
        }
        if (!named.insert(name.text).second) reject(range(name), fmt::format("'{}' is declared twice", name.text));
        bounds.push_back(exprs_.binary(Op::max, index(bound, "a bound"), exprs_.integer(0)));
    }
    builder_.stabilise(bounds);
    ir::Interval most = ir::Interval::point(1);
    for (const Expr bound : bounds) most = most * exprs_.range(bound);
    if (most.low > INT64_MAX) reject(range(indices), "overflow: the number of indices doesn't fit in 64 bits");

    Pointwise kernel{code, product(exprs_, bounds)};
    kernel.bindings.resize(bounds.size());
    std::string rest = "cgc_e";
    for (size_t i = bounds.size(); i-- > 0;) {
        const std::string extent = i > 0 ? kernel.pass(long_value(bounds[i]), "long") : "";
        kernel.bindings[i] = {syntax::Index(indices.children[i]).name.text, "const long",
                              i > 0 ? fmt::format("{} % {}", rest, extent) : rest};
        rest += " / " + extent;
    }

    auto words = module().mentioned_names.find(&code);
    if (words == module().mentioned_names.end()) {
        // A macro may mention variables too.
        std::string text(code.text);
        const auto is_macro = [&](const syntax::Token& word) {
            return module().macro(word.text(text)) != kernels::Unit::Macro::none;
        };
        if (std::ranges::any_of(syntax::free_words(text), is_macro) && text.find('#') == std::string::npos)
            text += "\n" + module().unit->expand({text, range(code)});
        std::vector<std::string> names;
        for (const syntax::Token& word : syntax::free_words(text)) names.emplace_back(word.text(text));
        words = module().mentioned_names.emplace(&code, std::move(names)).first;
    }
    for (const std::string& word : words->second) {
        const Variable* variable = variables().find(word);
        if (variable && named.insert(variable->name->text).second) capture(*variable, kernel, range(code));
    }
    return kernel;
}

void Elaborator::capture(const Variable& variable, Pointwise& kernel, SourceRange use) {
    const Place place = variables().place(variable);
    const bool is_reference = variable.is_element;
    const bool is_in_memory = variables().is_in_memory(place);
    // The body may only be declaring a variable of its own with this name.
    if (!is_in_memory && variable.leaves > 0 && variables().cells[variable.cell + 1] == unset) return;
    Value value = is_reference || (is_in_memory && is_array(*place.type)) ? variables().address(place, use)
                                                                          : variables().contents(place, use);

    value = for_device(std::move(value));
    Pointwise::Binding binding{variable.name->text};
    if (!variable.members.empty()) {
        // The analysis sees which member is meant only if its index is a constant in the code.
        module().needs_constants.insert(&kernel.code);
        const TypeRef& pointer = value.type->element;
        const std::string element = pointer->element->spelling + (variable.members.front().read_only ? " const" : "");
        std::vector<std::string> members;
        for (size_t i = 0; i < value.leaves.size(); ++i) {
            const Pointwise::Binding member =
                kernel.pass_array(exprs_, {pointer, {value.leaves[i]}, variable.members[i]}, element);
            binding.type = fmt::format("cgc_generated::cgc_list<{}, {}> const&", member.type, value.leaves.size());
            members.push_back(member.argument);
        }
        binding.argument = fmt::format("{{{}}}", fmt::join(members, ", "));
    } else if (is_array(*value.type)) {
        binding.type = value.type->spelling + " const&";
        binding.argument = kernel.pass(value, "cgc_generated::cgc_whole<" + value.type->spelling + " >") + ".cgc_value";
    } else if (!is_pointer(*value.type) || value.type == nullptr_type()) {
        binding.type = value.type->spelling + " const";
        binding.argument = kernel.pass(value, value.type->spelling);
        binding.constant = spell(exprs_, value);
    } else {
        const std::string element =
            value.type->element->spelling + (value.type->points_to_const || value.shape.read_only ? " const" : "");
        const Pointwise::Binding array = kernel.pass_array(exprs_, value, element);
        binding = {binding.name, array.type + " const", array.argument};
        if (is_reference && value.shape.row.empty() && !value.shape.length)
            binding = {binding.name, element + "&", "*" + binding.argument};
    }
    kernel.bindings.push_back(std::move(binding));
}

void Elaborator::add_generated_prelude() {
    if (module().generated_kernels > 0) return;
    ++module().generated_kernels;
    module().unit->add({{prelude}, {module().unit->declares("ceil_div") ? "" : ceil_div_definition}});
}

const kernels::Kernel& Elaborator::generate(const Pointwise& kernel, bool is_reduction) {
    add_generated_prelude();
    kernels::Unit& unit = *module().unit;
    const SourceRange where = range(kernel.code);
    const bool strides = !is_reduction && exprs_.known(kernel.count) == Known::device;

    const auto attempt = [&](bool with_constants) -> const kernels::Kernel& {
        std::vector<std::string> declared, passed, probes;
        std::string constants, hide_macros, restore_macros;
        const auto hide = [&](std::string_view macro) {
            hide_macros += fmt::format("#pragma push_macro(\"{0}\")\n#undef {0}\n", macro);
            restore_macros += fmt::format("#pragma pop_macro(\"{}\")\n", macro);
        };
        for (const syntax::Token& token : syntax::tokenize(kernel.is_library ? kernel.code.text : "")) {
            const std::string_view word = token.text(kernel.code.text);
            if (module().macro(word) != kernels::Unit::Macro::none) hide(word);
        }
        for (const Pointwise::Binding& binding : kernel.bindings) {
            if (module().macro(binding.name) == kernels::Unit::Macro::object) hide(binding.name);
            if (with_constants && binding.constant) {
                constants += fmt::format("constexpr {} {} = {}; ", binding.type, binding.name, *binding.constant);
                continue;
            }
            declared.push_back(fmt::format("{} {}", binding.type, binding.name));
            passed.push_back(binding.argument);
            probes.push_back(
                fmt::format("*({}*)0", binding.type.substr(0, binding.type.size() - binding.type.ends_with('&'))));
        }
        const std::string head = fmt::format("({}) {{ {}", fmt::join(declared, ", "), constants);
        const kernels::Kernel*& result =
            module().kernels[fmt::format("{} {} {}", fmt::ptr(&kernel.code), strides, head)];
        if (result) return *result;

        // In a function of its own and a loop of one trip, `return` and `continue` end one index.
        const std::string name = fmt::format("{}_{}", is_reduction ? "reduce" : "forall", module().generated_kernels++);
        const kernels::Snippet function{
            fmt::format("{}namespace cgc_generated {{ __device__ __forceinline__ {} {}_body{}{}", hide_macros,
                        is_reduction ? "auto" : "void", name, head, is_reduction ? "return (" : "do { "),
            where};
        const kernels::Snippet end{
            fmt::format("{} }} }}\n{}", is_reduction ? ");" : "; } while (false);", restore_macros), where};
        std::vector<kernels::Snippet> code{function, {std::string(kernel.code.text), where}, end};

        std::vector<std::string> parameters;
        std::vector<kernels::Snippet> placeholders;
        const auto add_parameter = [&](const std::string& type, const std::string& suffix) {
            parameters.push_back(fmt::format("{} cgc_{}", type, suffix));
            placeholders.push_back({fmt::format("*({}*)0", type), where});
        };
        for (size_t i = 0; i < kernel.parameters.size(); ++i) add_parameter(kernel.parameters[i], std::to_string(i));
        add_parameter("long", "count");
        std::string work = fmt::format("{}_body({});", name, fmt::join(passed, ", "));
        if (is_reduction) {
            unit.add(std::exchange(code, {}));
            const TypeRef term =
                unit.find_type(fmt::format("decltype(cgc_generated::{}_body({}))", name, fmt::join(probes, ", ")));
            if (!term || !is_arithmetic(*term))
                reject(where, "'reduce' needs a number" + (term ? fmt::format(", not '{}'", term->spelling) : ""));
            add_parameter(promoted(term)->spelling + "*", "term");
            work = "*cgc_term = " + work;
        }
        code.push_back({fmt::format("namespace cgc_generated {{ __global__ void {}({}) {{ {} {} }} }}\n", name,
                                    fmt::join(parameters, ", "), for_each_element(strides), work),
                        where});
        unit.add(code);
        result = &unit.resolve({{"cgc_generated::" + name, where}}, placeholders);
        return *result;
    };

    // Constants are parameters, so that one kernel serves every trip of a loop, unless the code needs them as
    // constants.
    while (true) {
        const bool with_constants = module().needs_constants.contains(&kernel.code);
        try {
            return attempt(with_constants);
        } catch (Rejection& rejection) {
            const auto is_constant = [](const Pointwise::Binding& binding) { return binding.constant.has_value(); };
            if (!with_constants && std::ranges::any_of(kernel.bindings, is_constant)) {
                module().needs_constants.insert(&kernel.code);
                continue;
            }
            for (const Value& argument : kernel.arguments) {
                if (is_scalar(*argument.type))
                    builder_.try_unrolling_for(argument.expr(),
                                               {where, "a loop is unrolled because this needs a constant"});
            }
            reject_nesting(kernel.code, where, unit);
            for (const Pointwise::Binding& binding : kernel.bindings) {
                if (binding.type.ends_with(" const") && !binding.type.ends_with("* const"))
                    explain_write(rejection, binding.name, kernel.code.text);
            }
            throw;
        }
    }
}

ir::Launch Elaborator::pointwise_launch(const kernels::Kernel& kernel, std::vector<Value> arguments, Expr count,
                                        SourceRange where) {
    const Expr blocks = blocks_for_elements(builder_, count, where);
    arguments.push_back(long_value(count));
    const std::vector<SourceRange> ranges(arguments.size(), where);
    return {.kernel = builder_.kernel_id(module().index, kernel),
            .grid = checked_grid({blocks, exprs_.integer(1), exprs_.integer(1)}, where),
            .block = {element_threads, 1, 1},
            .arguments = pack(std::move(arguments), ranges)};
}

void Elaborator::launch_transfer(const std::string& name, std::vector<Value> arguments, Expr count, SourceRange where) {
    kernels::Unit& unit = *module().unit;
    if (!unit.declares("cgc_generated::cgc_copy")) {
        const std::string_view text = transfer_kernels;
        unit.add({{transfer_kernels,
                   {program_.sources.add("<cgc>", transfer_kernels), 0, static_cast<uint32_t>(text.size())}}});
    }
    const Type& element = *arguments[0].type->element;
    const bool is_number =
        is_pointer(element) || element.is_vector || (is_scalar(element) && element.scalar != ScalarType::boolean);
    const std::string type =
        is_number ? element.spelling : fmt::format("cgc_generated::cgc_bytes<{}, {}>", element.size, element.alignment);
    const std::string callee = fmt::format("cgc_generated::cgc_{}<{} >", name, type);
    const kernels::Kernel*& kernel = module().kernels[callee];
    if (!kernel) kernel = &unit.resolve({{callee, where}}, {{"nullptr"}, {"{}"}, {"0L"}});
    builder_.emit(pointwise_launch(*kernel, std::move(arguments), count, where), name);
}

void Elaborator::forall(const syntax::Forall& statement) {
    Pointwise work = pointwise(statement.indices, statement.code);
    const Pointwise::AtCaller home(*this, "forall");
    work.is_library = home.is_library;
    const kernels::Kernel& kernel = generate(work, false);
    if (exprs_.as_integer(work.count) == 0) return;
    builder_.emit(pointwise_launch(kernel, std::move(work.arguments), work.count, range(statement.indices)), home.name);
}

Value Elaborator::reduce(const Node& node) {
    static const std::map<std::string_view, Op> operations{
        {"+", Op::add}, {"*", Op::multiply}, {"min", Op::min}, {"max", Op::max}};
    const syntax::Reduce written(node);
    const auto operation = operations.find(written.op.text);
    if (operation == operations.end()) reject(range(written.op), "'reduce' takes '+', '*', 'min' or 'max'");

    Pointwise work = pointwise(written.indices, written.code);
    const Pointwise::AtCaller home(*this, "reduce");
    work.is_library = home.is_library;
    const kernels::Kernel& kernel = generate(work, true);
    const TypeRef& type = kernel.parameters.back().type->element;
    builder_.stabilise({&work.count, 1});
    const Expr result =
        builder_.add_slot(type->scalar, {{range(node), "it depends on this reduction, which runs on the device"}});
    builder_.graph.buffers.back().name = "reduce";

    ir::Launch launch = pointwise_launch(kernel, std::move(work.arguments), work.count, range(written.indices));
    launch.reduction = {operation->second, type->scalar, work.count, exprs_[result].index};
    builder_.emit(std::move(launch), home.name);
    return {type, {exprs_.load(result, type->scalar)}};
}

}  // namespace cgc::elaborate
