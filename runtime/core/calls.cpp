#include "runtime/core/calls.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace cgc::core {
namespace {

// Both calling conventions fill integer registers and floating-point registers separately, put what is left in
// eight-byte stack slots, and leave it to the caller to remove those. So one call that fills every register and
// enough slots reaches any function of scalars.
#if defined(__x86_64__)
constexpr size_t integer_registers = 6;
#elif defined(__aarch64__)
constexpr size_t integer_registers = 8;
#else
#error "externs are called by the conventions of x86-64 and AArch64 only"
#endif
constexpr size_t floating_registers = 8;
constexpr size_t most_parameters = 64;

struct Frame {
    std::array<uint64_t, integer_registers + most_parameters> words{};  ///< The registers, then the stack.
    std::array<double, floating_registers> floats{};
    size_t integers_used = 0;
    size_t floats_used = 0;
    size_t slots_used = 0;

    void add(uint64_t bits, bool floating) {
        if (floating && floats_used < floating_registers) {
            floats[floats_used++] = std::bit_cast<double>(bits);
        } else if (!floating && integers_used < integer_registers) {
            words[integers_used++] = bits;
        } else {
            words[integer_registers + slots_used++] = bits;
        }
    }
};

template <class T, size_t>
using Repeat = T;

template <size_t... Floats, size_t... Words>
#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
int call(void (*function)(), const Frame& frame, std::index_sequence<Floats...>, std::index_sequence<Words...>) {
    using Widest = int (*)(Repeat<double, Floats>..., Repeat<uint64_t, Words>...);
    return reinterpret_cast<Widest>(function)(frame.floats[Floats]..., frame.words[Words]...);
}

size_t units(const format::Argument& argument) {
    return (size_t{argument.size} + sizeof(std::max_align_t) - 1) / sizeof(std::max_align_t);
}

}  // namespace

PackedArguments::PackedArguments(const std::vector<format::Argument>& arguments) : arguments_(&arguments) {
    size_t total = 0;
    for (const auto& argument : arguments) total += units(argument);
    storage_.resize(total + 1);
    // Value-initialising leaves the padding of max_align_t undefined.
    std::memset(static_cast<void*>(storage_.data()), 0, storage_.size() * sizeof(std::max_align_t));
    std::max_align_t* next = storage_.data();
    for (const auto& argument : arguments) {
        pointers_.push_back(next);
        next += units(argument);
    }
}

void PackedArguments::fill(const format::Variant& variant, std::span<const uint64_t> values) {
    for (size_t i = 0; i < pointers_.size(); ++i) {
        for (const auto& field : (*arguments_)[i].fields) {
            std::memcpy(static_cast<std::byte*>(pointers_[i]) + field.offset, &values[field.value],
                        format::size_of(variant.expressions[field.value].type));
        }
    }
}

void check_callable(const format::Extern& declared) {
    if (declared.parameters.size() > most_parameters) {
        throw Error(Error::Kind::program,
                    "extern '" + declared.name + "' has more than " + std::to_string(most_parameters) + " parameters");
    }
    for (const auto& parameter : declared.parameters) {
        if (parameter.kind == format::ParameterKind::scalar && (!parameter.type.scalar || parameter.type.lanes != 1)) {
            throw Error(Error::Kind::program, "extern '" + declared.name + "' can't take the struct '" +
                                                  parameter.name + "' by value; pass its members, or an array");
        }
    }
}

void call_extern(const format::Extern& declared, const ProvidedExtern& provided, void* stream, void* const* arguments) {
    using format::ScalarType;
    check_callable(declared);
    Frame frame;
    frame.add(reinterpret_cast<uint64_t>(stream), false);
    frame.add(reinterpret_cast<uint64_t>(provided.user), false);
    for (const auto& parameter : declared.parameters) {
        const auto type = parameter.kind == format::ParameterKind::scalar ? *parameter.type.scalar : ScalarType::u64;
        // To the host, half and bfloat16 are structs that hold an integer.
        frame.add(format::Scalar::from_bytes(type, *arguments++).bits,
                  type == ScalarType::f32 || type == ScalarType::f64);
    }
    const int status = call(provided.function, frame, std::make_index_sequence<floating_registers>(),
                            std::make_index_sequence<integer_registers + most_parameters>());
    if (status != 0) {
        throw Error(Error::Kind::program,
                    "extern '" + declared.name + "' failed with status " + std::to_string(status));
    }
}

}  // namespace cgc::core
