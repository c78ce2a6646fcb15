#include "runtime/format/validate.hpp"

#include <algorithm>
#include <bit>
#include <cgc/error.hpp>

#include "runtime/format/texture.hpp"

namespace cgc::format {
namespace {

constexpr uint64_t most_argument_bytes = 32764;  // CUDA's limit for a kernel
constexpr uint32_t most_conditions = 1 << 20;

bool is_array(const Parameter& parameter) { return parameter.kind >= ParameterKind::in; }
bool fits(uint64_t offset, uint64_t bytes, uint64_t room) { return offset <= room && bytes <= room - offset; }

class Validator {
public:
    Validator(const Image& image, const std::string& origin) : image_(image), origin_(origin) {}

    void run() {
        expect(std::has_single_bit(image_.alignment), "the alignment is not a power of two");
        for (const auto& parameter : image_.parameters) check(parameter);
        for (const auto& declared : image_.externs) {
            for (const auto& parameter : declared.parameters) check(parameter.kind, parameter.type);
        }
        check(image_.extents);
        for (const auto& variant : image_.variants) check(variant);
        expect(!image_.variants.empty(), "it has no variant");
    }

private:
    void expect(bool holds, const char* otherwise) const {
        if (!holds) throw Error(Error::Kind::program, origin_ + " is not a valid graph: " + otherwise);
    }

    void check(ParameterKind kind, const ElementType& type) const {
        expect(kind <= ParameterKind::inout, "a parameter has an unknown kind");
        expect(type.size != 0 && std::has_single_bit(type.alignment), "a type has a bad size or alignment");
        expect(!type.scalar || (*type.scalar <= ScalarType::f64 && type.lanes != 0 &&
                                uint64_t{type.lanes} * size_of(*type.scalar) <= type.size),
               "a type's lanes don't fit its size");
        expect(kind >= ParameterKind::scalar || (type.scalar == ScalarType::i64 && type.size == 8),
               "a size is not a 64-bit integer");
        expect(kind != ParameterKind::scalar || type.size <= most_argument_bytes, "a scalar is too large");
    }

    void check(const Parameter& parameter) const {
        check(parameter.kind, parameter.type);
        expect(parameter.value.size() == parameter.type.size ||
                   (parameter.value.empty() && parameter.kind != ParameterKind::fixed_size),
               "a parameter's value has the wrong size");
        if (parameter.kind == ParameterKind::bounded_size) {
            const int64_t value =
                parameter.value.empty() ? 0 : Scalar::from_bytes(ScalarType::i64, parameter.value.data()).as_integer();
            expect(value >= 0 && value <= parameter.bound, "a size is outside its bound");
        }
        for (const ExprIndex extent : parameter.extents) {
            expect(extent < image_.extents.size() && image_.extents[extent].type == ScalarType::i64,
                   "an extent is not a 64-bit expression");
        }
    }

    void check_leaf(const Expression& e) const {
        if (e.op == Op::parameter) {
            expect(e.index < image_.parameters.size(), "an expression reads a parameter that doesn't exist");
            const Parameter& parameter = image_.parameters[e.index];
            expect((variant_ ? !is_array(parameter) : parameter.kind < ParameterKind::scalar) &&
                       fits(e.immediate, size_of(e.type), parameter.type.size),
                   "an expression reads outside a scalar");
        } else if (e.op != Op::constant) {
            expect(variant_ && e.type == ScalarType::u64 &&
                       e.index < (e.op == Op::address ? variant_->buffers.size() : variant_->condition_count + 1),
                   "an expression names a buffer or a condition that doesn't exist");
        }
    }

    static bool well_typed(const Expression& e, const std::array<ScalarType, 3>& types, int count) {
        const auto [a, b, c] = types;
        switch (e.op) {
            case Op::convert: return true;
            case Op::bitcast: return size_of(a) == size_of(e.type);
            case Op::shift_left:
            case Op::shift_right: return a == e.type && !is_floating(a) && !is_floating(b);
            case Op::equal:
            case Op::not_equal:
            case Op::less:
            case Op::less_equal: return a == b && e.type == ScalarType::boolean;
            case Op::select: return a == ScalarType::boolean && b == e.type && c == e.type;
            case Op::texture:
                return e.type == ScalarType::u64 && a == e.type && b == ScalarType::i64 && c == ScalarType::i64;
            default: return std::count(types.begin(), types.begin() + count, e.type) == count;
        }
    }

    void check(const std::vector<Expression>& expressions) const {
        for (size_t position = 0; position < expressions.size(); ++position) {
            const Expression& e = expressions[position];
            expect(e.op <= Op::texture && e.op != Op::load && e.type <= ScalarType::f64 &&
                       (e.op != Op::math || math_function(e.index)),
                   "an expression has an unknown operation or type");
            const Sampling sampling = Sampling::unpacked(e.index);
            expect(e.op != Op::texture || (variant_ && !sampling.fault() && sampling.packed() == e.index),
                   "a texture has an unknown format");
            const int count = operand_count(e.op, e.index);
            if (count == 0) {
                check_leaf(e);
                continue;
            }
            std::array<ScalarType, 3> types{};
            for (int i = 0; i < count; ++i) {
                expect(e.operands[i] < position, "an expression comes before its operand");
                expect(expressions[e.operands[i]].op != Op::condition, "an expression computes with a condition");
                types[i] = expressions[e.operands[i]].type;
            }
            expect(well_typed(e, types, count), "an expression's operands have the wrong types");
        }
    }

    void check(const Buffer& buffer) const {
        const auto within = [&](uint64_t arena) { return fits(buffer.offset, buffer.bytes, arena); };
        bool exists = false;
        switch (buffer.kind) {
            case BufferKind::argument:
                exists = buffer.index < image_.parameters.size() && is_array(image_.parameters[buffer.index]);
                break;
            case BufferKind::temporary: exists = within(variant_->temporary_bytes); break;
            case BufferKind::state: exists = within(variant_->state_bytes); break;
            case BufferKind::host_temporary: exists = within(variant_->host_bytes); break;
            case BufferKind::variable: exists = buffer.index < variant_->variables.size(); break;
        }
        expect(exists, "a buffer lies outside the graph's memory");
        expect(buffer.element_size != 0, "a buffer's elements have no size");
    }

    void check(const Variant& variant) {
        variant_ = &variant;
        expect(variant.condition_count <= most_conditions, "it has too many conditions");
        for (const auto* symbols : {&variant.kernels, &variant.variables}) {
            for (const auto& symbol : *symbols) {
                expect(symbol.module < variant.modules.size(), "a symbol's module doesn't exist");
            }
        }
        for (const auto& buffer : variant.buffers) check(buffer);
        check(variant.expressions);
        for (const auto& requirement : variant.requirements) {
            expect(type_of(requirement.condition) == ScalarType::boolean, "a requirement is not a boolean");
        }
        condition_taken_.assign(variant.condition_count, false);
        check(variant.nodes, 0);
    }

    ScalarType type_of(ExprIndex index) const {
        expect(index < variant_->expressions.size(), "an expression is used that doesn't exist");
        return variant_->expressions[index].type;
    }

    void check(const std::vector<Node>& nodes, uint32_t depth) {
        expect(depth <= deepest_nesting, "its conditional nodes nest too deeply");
        for (size_t position = 0; position < nodes.size(); ++position) {
            const Node& node = nodes[position];
            for (const auto& edge : node.dependencies) {
                expect(edge.node < position, "a node comes before one that it depends on");
                expect(!edge.programmatic || (node.kind == NodeKind::kernel && nodes[edge.node].kind == node.kind),
                       "a programmatic edge doesn't join two kernels");
            }
            for (const auto& effect : node.effects) {
                expect(effect.buffer < variant_->buffers.size(), "an effect's buffer doesn't exist");
            }
            check_arguments(node);
            check_work(node, depth);
            for (const auto& body : node.bodies) check(body, depth + 1);
        }
    }

    void check_arguments(const Node& node) const {
        uint64_t total = 0;
        for (const auto& argument : node.arguments) {
            total += argument.size;
            for (const auto& field : argument.fields) {
                expect(fits(field.offset, size_of(type_of(field.value)), argument.size),
                       "a field lies outside its argument");
            }
        }
        expect(total <= most_argument_bytes, "a node's arguments are too large");
    }

    void check_call(const Node& node) const {
        expect(node.index < image_.externs.size() && image_.externs[node.index].host == (node.kind == NodeKind::host),
               "a node's extern doesn't exist");
        const auto matches = [](const Argument& argument, const Parameter& parameter) {
            return argument.size == (is_array(parameter) ? sizeof(uint64_t) : parameter.type.size);
        };
        const auto& parameters = image_.externs[node.index].parameters;
        expect(std::equal(node.arguments.begin(), node.arguments.end(), parameters.begin(), parameters.end(), matches),
               "a node's arguments don't match its extern");
    }

    void check_work(const Node& node, uint32_t depth) {
        expect(node.kind <= NodeKind::while_loop, "a node has an unknown kind");
        const size_t bodies = node.kind == NodeKind::if_else ? 2 : node.kind == NodeKind::while_loop;
        expect(node.bodies.size() == bodies, "a node has the wrong number of bodies");
        switch (node.kind) {
            case NodeKind::kernel:
                expect(node.index < variant_->kernels.size(), "a node's kernel doesn't exist");
                for (const ExprIndex extent : node.grid)
                    expect(type_of(extent) == ScalarType::i64, "a grid is not i64");
                for (const uint32_t extent : node.block)
                    expect(extent >= 1 && extent <= 1024, "a block is out of range");
                break;
            case NodeKind::memcpy:
            case NodeKind::memset:
                expect(type_of(node.destination) == ScalarType::u64 && type_of(node.count) == ScalarType::i64 &&
                           (size_of(type_of(node.source)) == 8) == (node.kind == NodeKind::memcpy),
                       "a copy or a fill has operands of the wrong types");
                break;
            case NodeKind::host: expect(depth == 0, "a host node is under device control flow"); [[fallthrough]];
            case NodeKind::extern_graph: check_call(node); break;
            case NodeKind::if_else:
            case NodeKind::while_loop:
                expect(node.index < condition_taken_.size() && !condition_taken_[node.index],
                       "a conditional node has no condition of its own");
                condition_taken_[node.index] = true;
                break;
        }
    }

    const Image& image_;
    const std::string& origin_;
    const Variant* variant_ = nullptr;  ///< Null while the extents are checked.
    std::vector<bool> condition_taken_;
};

}  // namespace

void validate(const Image& image, const std::string& origin) { Validator(image, origin).run(); }

}  // namespace cgc::format
