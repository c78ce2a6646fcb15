#include "compiler/kernels/type.hpp"

#include <algorithm>
#include <utility>

namespace cgc::kernels {
namespace {

using format::ScalarType;

ScalarType word_of(uint32_t bytes) {
    switch (bytes) {
        case 1: return ScalarType::u8;
        case 2: return ScalarType::u16;
        case 4: return ScalarType::u32;
        default: return ScalarType::u64;
    }
}

void collect_leaves(const Type& type, uint32_t offset, std::vector<Leaf>& found) {
    switch (type.kind) {
        case Type::Kind::void_type: break;
        case Type::Kind::scalar: found.push_back({offset, type.scalar, false}); break;
        case Type::Kind::pointer: found.push_back({offset, ScalarType::u64, true}); break;
        case Type::Kind::array:
            for (uint64_t i = 0; i < type.count; ++i) {
                collect_leaves(*type.element, offset + i * type.element->size, found);
            }
            break;
        case Type::Kind::record:
            for (const Field& field : type.fields) collect_leaves(*field.type, offset + field.offset, found);
            if (type.is_opaque) {
                const ScalarType word = word_of(type.alignment);
                for (uint32_t at = 0; at < type.size; at += size_of(word)) found.push_back({offset + at, word, false});
            }
            break;
    }
}

}  // namespace

TypeRef void_type() {
    static const TypeRef type = std::make_shared<const Type>(Type{.spelling = "void"});
    return type;
}

TypeRef scalar_type(ScalarType scalar) {
    const auto size = static_cast<uint32_t>(size_of(scalar));
    return std::make_shared<const Type>(Type{.kind = Type::Kind::scalar,
                                             .spelling = std::string(spelling(scalar)),
                                             .size = size,
                                             .alignment = size,
                                             .scalar = scalar});
}

TypeRef pointer_to(TypeRef element, bool is_const) {
    std::string spelling = element->spelling;
    if (is_const) spelling = element->kind == Type::Kind::pointer ? spelling + " const" : "const " + spelling;
    return std::make_shared<const Type>(Type{.kind = Type::Kind::pointer,
                                             .spelling = spelling + "*",
                                             .size = 8,
                                             .alignment = 8,
                                             .element = std::move(element),
                                             .points_to_const = is_const});
}

TypeRef array_of(const TypeRef& element, uint64_t count) {
    // Units and device sources define the alias `cgc_type<T>`, which lets a name or a star follow.
    return std::make_shared<const Type>(
        Type{.kind = Type::Kind::array,
             .spelling = "cgc_type<" + element->spelling + "[" + std::to_string(count) + "]>",
             .size = element->size * count,
             .alignment = element->alignment,
             .element = element,
             .count = count,
             .is_aggregate = true,
             .is_trivially_copyable = element->is_trivially_copyable});
}

std::vector<Leaf> leaves(const Type& type) {
    std::vector<Leaf> found;
    collect_leaves(type, 0, found);
    std::ranges::sort(found, {}, &Leaf::offset);
    return found;
}

}  // namespace cgc::kernels
