#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/format/scalar.hpp"

namespace cgc::kernels {

struct Type;
using TypeRef = std::shared_ptr<const Type>;

struct Field {
    std::string name;
    uint32_t offset = 0;
    TypeRef type;
};

/// A C++ type as the device lays it out, without top-level qualifiers. It outlives the unit that made it.
struct Type {
    enum class Kind { void_type, scalar, pointer, array, record };

    Kind kind = Kind::void_type;
    /// Canonical and fully qualified, so equal types have equal spellings. Pointers to arrays and the like are
    /// spelled so that a name may follow.
    std::string spelling;
    uint64_t size = 0;  ///< 0 for void and incomplete types.
    uint32_t alignment = 1;

    /// scalar: arithmetic types, `half`, `__nv_bfloat16` and enums. pointer: u64.
    format::ScalarType scalar = format::ScalarType::u64;
    bool is_enum = false;
    bool is_scoped_enum = false;

    TypeRef element;  ///< pointer, array. A record reached again through its own pointers has no fields.
    bool points_to_const = false;
    uint64_t count = 0;  ///< array

    /// record: bases' fields first. Empty where `is_opaque`.
    std::vector<Field> fields;
    bool is_opaque = false;     ///< A union, or a record with bit-fields: its bytes can only be passed along.
    bool is_aggregate = false;  ///< Braces initialise its fields in order.
    bool is_vector = false;     ///< float4, uchar3…
    bool is_trivially_copyable = true;
};

/// One scalar within a value.
struct Leaf {
    uint32_t offset = 0;
    format::ScalarType type = format::ScalarType::u8;
    bool is_pointer = false;
};

TypeRef void_type();
TypeRef scalar_type(format::ScalarType scalar);
TypeRef pointer_to(TypeRef element, bool is_const = false);
TypeRef array_of(const TypeRef& element, uint64_t count);

/// Every scalar of a type, in address order. Opaque records are cut into unsigned words of their alignment.
std::vector<Leaf> leaves(const Type& type);

}  // namespace cgc::kernels
