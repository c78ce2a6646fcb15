#include "compiler/elaborate/textures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/elaborate/elaborator.hpp"

namespace cgc::elaborate {
namespace {

using format::AddressMode;
using format::Sampling;

// From "Technical Specifications per Compute Capability" in CUDA's programming guide. The limit of a linear texture
// differs among GPUs, and is left to the driver.
constexpr int64_t most_columns = 131'072, most_rows = 65'000;

Sampling as_cuda_takes(Sampling sampling, bool is_linear) {
    if (format::is_floating(sampling.channel)) sampling.normalises_values = false;
    if (is_linear)
        return {.channel = sampling.channel,
                .channels = sampling.channels,
                .normalises_values = sampling.normalises_values};
    for (AddressMode& mode : sampling.address) {
        if (!sampling.normalises_coordinates && mode != AddressMode::border) mode = AddressMode::clamp;
    }
    return sampling;
}

class TextureMaker {
public:
    TextureMaker(Builder& builder, const TextureDescription& description, SourceRange range)
        : builder_(builder),
          exprs_(builder.exprs),
          range_(range),
          sampling_(as_cuda_takes(description.sampling, !description.rows)),
          is_valid_(builder.always) {
        if (const char* fault = sampling_.fault()) reject(range, fault);
        const Expr width = extent(description.width, "width", description.rows ? most_columns : INT32_MAX);
        bytes_ = exprs_.binary(Op::multiply, width, exprs_.integer(sampling_.texel_bytes()));
        rows_ = exprs_.integer(0);
        if (description.rows) add_rows(width, *description.rows);
    }

    /// A choice of pointers is a choice of textures, each over one buffer.
    Expr over(Expr pointer) {
        const ir::ExprNode node = exprs_[pointer];
        const bool is_offset = exprs_.is_offset(node);
        const ir::ExprNode base = is_offset ? exprs_[node.operands[0]] : node;
        if (base.op != Op::select) return over_buffer(pointer);
        const auto side = [&](bool outcome) {
            const Expr reached = builder_.implied_at_launch(base.operands[0], outcome);
            const ScopedValue path(builder_.position.path, exprs_.logical_and(builder_.position.path, reached));
            const Expr chosen = base.operands[outcome ? 1 : 2];
            if (exprs_.as_integer(chosen) == 0) return chosen;
            return over(is_offset ? exprs_.offset(chosen, exprs_.convert(node.operands[1], ScalarType::i64)) : chosen);
        };
        const Expr if_true = side(true);
        return exprs_.select(base.operands[0], if_true, side(false));
    }

private:
    Expr at_most(Expr low, Expr high) { return exprs_.binary(Op::less_equal, low, high); }

    Expr is_multiple(Expr value, uint32_t factor) {
        return exprs_.binary(Op::equal, exprs_.binary(Op::remainder, value, exprs_.integer(factor)), exprs_.integer(0));
    }

    void demand(Expr condition, const std::function<std::string()>& message) {
        builder_.require(condition, range_, message);
        is_valid_ = exprs_.logical_and(is_valid_, condition);
    }

    std::string instead(Expr value) const {
        const std::optional<int64_t> number = exprs_.as_integer(value);
        return number ? fmt::format(", not {}", *number) : "";
    }

    Expr extent(Expr written, std::string_view name, int64_t most) {
        builder_.need(written, Known::launch, range_, fmt::format("a texture's {}", name));
        const Expr value = exprs_.convert(written, ScalarType::i64);
        demand(exprs_.logical_and(at_most(exprs_.integer(0), value), at_most(value, exprs_.integer(most))),
               [&] { return fmt::format("this texture's {} must be from 0 to {}{}", name, most, instead(value)); });
        return value;
    }

    void add_rows(Expr width, const TextureDescription::Rows& rows) {
        const Expr height = extent(rows.height, "height", most_rows), pitch = extent(rows.pitch, "pitch", INT32_MAX);
        const Expr is_empty = at_most(exprs_.binary(Op::min, width, height), exprs_.integer(0));
        demand(exprs_.logical_or(is_empty, at_most(bytes_, pitch)),
               [] { return "this texture is wider than the distance between its rows"; });
        demand(exprs_.logical_or(is_empty, is_multiple(pitch, format::texture_pitch_alignment)), [&] {
            return fmt::format("a texture's rows must be a multiple of {} bytes apart{}; pad the array's rows",
                               format::texture_pitch_alignment, instead(pitch));
        });
        const Expr last_row =
            exprs_.binary(Op::multiply, exprs_.binary(Op::subtract, height, exprs_.integer(1)), pitch);
        bytes_ = exprs_.select(is_empty, exprs_.integer(0), exprs_.binary(Op::add, last_row, bytes_));
        rows_ = exprs_.binary(Op::add, exprs_.binary(Op::multiply, pitch, exprs_.integer(int64_t{1} << 32)), width);
    }

    Expr over_buffer(Expr pointer) {
        builder_.need(pointer, Known::launch, range_, "a texture's memory");
        if (builder_.unevaluated) return exprs_.integer(0, ScalarType::u64);
        const std::optional<ir::BufferOffset> place = exprs_.split(pointer);
        if (!place) reject(range_, "a texture must be made over an array or a temporary of the graph");
        ir::Buffer& buffer = builder_.graph.buffers[place->buffer];
        if (buffer.kind == ir::BufferKind::variable || !builder_.may_be_on_device(pointer)) {
            reject(range_,
                   fmt::format(
                       "a texture can't be made over '{}', which is {}; copy it to a temporary", buffer.name,
                       buffer.kind == ir::BufferKind::variable ? "a variable of the CUDA code" : "in host memory"));
        }
        // The runtime checks the caller's arrays.
        if (buffer.kind != ir::BufferKind::argument)
            buffer.alignment = std::max(buffer.alignment, format::texture_alignment);

        const ScopedValue is_valid(is_valid_, is_valid_);
        builder_.require_room(pointer, bytes_, range_, "the texture");
        demand(is_multiple(place->offset, format::texture_alignment), [&] {
            return fmt::format("a texture must start a multiple of {} bytes into '{}'{}", format::texture_alignment,
                               buffer.name, instead(place->offset));
        });
        // The runtime makes the object before it looks at the requirements, and even in a branch that isn't taken.
        const Expr is_made = exprs_.logical_and(exprs_.logical_and(builder_.position.path, is_valid_),
                                                *builder_.has_room(pointer, bytes_));
        const Expr bytes = exprs_.select(is_made, bytes_, exprs_.integer(0));
        return exprs_.rebuild({Op::texture, ScalarType::u64, sampling_.packed(), 0, {pointer, bytes, rows_}});
    }

    Builder& builder_;
    ir::ExprPool& exprs_;
    SourceRange range_;
    Sampling sampling_;
    Expr is_valid_;
    Expr bytes_;
    Expr rows_;
};

/// The channels of a texel of this type.
Sampling sampling_for(const Type& texel, SourceRange range) {
    const std::vector<kernels::Leaf> leaves = kernels::leaves(texel);
    const auto is_alike = [&](const kernels::Leaf& leaf) { return leaf.type == leaves[0].type; };
    if (leaves.empty() || texel.is_opaque || !std::ranges::all_of(leaves, is_alike) ||
        leaves.size() * format::size_of(leaves[0].type) != texel.size)
        reject(range, fmt::format("'{}' can't be a texel; cast the pointer to a number or a vector", texel.spelling));
    return {leaves[0].type, static_cast<uint32_t>(leaves.size())};
}

void read_modes(Builder& builder, const Value& description, SourceRange range, Sampling& sampling) {
    for (const Expr leaf : description.leaves) builder.need(leaf, Known::compile_time, range, "a texture's modes");
    const Expr* leaf = description.leaves.data();
    for (const kernels::Field& field : description.type->fields) {
        const std::span<const Expr> values(leaf, leaf_count(*field.type));
        leaf += values.size();
        const auto is_set = [&](Expr value) {
            return builder.exprs.as_constant(value).value_or(format::Scalar{}).bits != 0;
        };
        for (size_t axis = 0; field.name == "addressMode" && axis < sampling.address.size(); ++axis) {
            const int64_t mode = builder.exprs.as_integer(values[axis]).value_or(0);
            if (mode < 0 || mode > static_cast<int64_t>(AddressMode::border))
                reject(range, fmt::format("{} is not an address mode", mode));
            sampling.address[axis] = static_cast<AddressMode>(mode);
        }
        if (std::ranges::none_of(values, is_set)) continue;
        sampling.filters |= field.name == "filterMode";
        sampling.normalises_values |= field.name == "readMode";
        sampling.normalises_coordinates |= field.name == "normalizedCoords";
        if (field.name == "sRGB" || field.name == "borderColor")
            reject(range, fmt::format("a graph's texture can't set '{}'; apply it in the kernel", field.name));
    }
}

}  // namespace

Expr make_texture(Builder& builder, Expr pointer, const TextureDescription& description, SourceRange range) {
    return TextureMaker(builder, description, range).over(pointer);
}

void reject_surface(SourceRange range) {
    reject(range,
           "a graph can't make a surface, since CUDA allows one only over a CUDA array, and a graph's arrays are plain "
           "memory; write through a pointer and read through a texture, or pass the application's own surface as a "
           "scalar");
}

std::optional<Value> Elaborator::texture(const syntax::Call& call) {
    const std::string name(call.callee.text);
    const bool is_linear = name == "make_texture", is_surface = name == "make_surface" || name == "make_surface_2d";
    if (!(is_linear || is_surface || name == "make_texture_2d") || module().unit->declares(name)) return std::nullopt;
    const SourceRange where = range(call.whole);
    if (is_surface) reject_surface(where);
    const auto misuse = [&] {
        reject(where, fmt::format("'{}' takes an array; then perhaps {}; then perhaps a 'cudaTextureDesc'", name,
                                  is_linear ? "a count" : "a width and a height, with or without a pitch"));
    };
    if (call.arguments.empty()) misuse();

    const Value array = transfer_pointer(call.arguments.front());
    const Type& texel = *array.type->element;
    TextureDescription description{sampling_for(texel, range(call.arguments.front()))};
    std::vector<Expr> extents;
    for (const Node& argument : call.arguments.subspan(1)) {
        const Value value = evaluate(argument);
        if (&argument == &call.arguments.back() && value.type->spelling.ends_with("cudaTextureDesc"))
            read_modes(builder_, value, range(argument), description.sampling);
        else
            extents.push_back(to_index(builder_, value, range(argument), "a texture's extent"));
    }
    if (is_linear ? extents.size() > 1 : extents.size() == 1 || extents.size() > 3) misuse();

    const Shape& shape = array.shape;
    if (is_linear) {
        if (extents.empty() && !shape.length)
            reject(where, "'make_texture' needs a count, since a pointer has no extent");
        description.width =
            extents.empty() ? exprs_.binary(Op::multiply, *shape.length, product(exprs_, shape.row)) : extents[0];
    } else {
        if (extents.size() < 3 && (shape.row.size() != 1 || (extents.empty() && !shape.length)))
            reject(where, "'make_texture_2d' needs a width, a height and a pitch, since this is not a 2-D array");
        if (extents.empty()) extents = {shape.row[0], *shape.length};
        if (extents.size() == 2) extents.push_back(shape.row[0]);
        description.width = extents[0];
        description.rows = {extents[1], exprs_.binary(Op::multiply, extents[2], exprs_.integer(texel.size))};
    }
    return Value{module().find_type("cudaTextureObject_t"), {make_texture(builder_, array.expr(), description, where)}};
}

}  // namespace cgc::elaborate
