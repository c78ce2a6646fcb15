#include "runtime/core/arguments.hpp"

#include <cstring>
#include <limits>

#include "runtime/core/calls.hpp"
#include "runtime/core/libraries.hpp"
#include "runtime/core/types.hpp"

namespace cgc::core {
namespace {

using Kind = Parameter::Kind;

std::string in_quotes(std::string_view name) { return "'" + std::string(name) + "'"; }

uint64_t saturating_product(uint64_t a, uint64_t b) {
    uint64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<uint64_t>::max() : product;
}

}  // namespace

Arguments::Arguments(const Program& program, Backend& backend)
    : program_(program),
      image_(program.image()),
      backend_(backend),
      arrays_(image_.parameters.size()),
      externs_(image_.externs.size()),
      extents_(image_.extents) {
    for (const auto& parameter : program.parameters()) {
        Given& given = given_.emplace_back();
        if (parameter.is_array()) {
            by_address_.push_back(position(parameter));
            continue;
        }
        given.present = parameter.has_default;
        given.value = image_.parameters[position(parameter)].value;
        given.value.resize(parameter.type.size);
    }
    for (const auto& e : image_.extents) {
        bool varies = e.op == format::Op::parameter && program.parameters()[e.index].kind == Kind::bounded_size;
        for (int k = 0; k < format::operand_count(e.op, e.index); ++k) varies |= extent_varies_[e.operands[k]];
        extent_varies_.push_back(varies);
    }
    update_extents();
}

void Arguments::refuse(const std::string& reason) const {
    throw Error(Error::Kind::program, "graph " + in_quotes(image_.name) + ": " + reason);
}

const Parameter& Arguments::array(std::string_view name) const {
    const Parameter& parameter = program_.parameter(name);
    if (!parameter.is_array()) refuse(in_quotes(name) + " is not an array; give it a value with set");
    return parameter;
}

const Parameter& Arguments::scalar(std::string_view name) const {
    const Parameter& parameter = program_.parameter(name);
    if (parameter.is_array()) refuse(in_quotes(name) + " is an array; give it memory with bind");
    return parameter;
}

void Arguments::bind(std::string_view name, const void* data, size_t count, DataType type, bool read_only) {
    const Parameter& parameter = array(name);
    if (!compatible(parameter.type, type)) {
        refuse(in_quotes(name) + " is an array of " + parameter.type_name + ", but was bound to one of " +
               describe(type));
    }
    if (read_only && parameter.kind != Kind::in) refuse(in_quotes(name) + " is written, but was bound to const memory");
    bind(parameter, data, saturating_product(count, type.size));
}

void Arguments::bind_bytes(std::string_view name, const void* data, size_t bytes) { bind(array(name), data, bytes); }

void Arguments::bind_pointer(std::string_view name, const void* data) {
    const Parameter& parameter = array(name);
    if (change_ == Change::anything) update_extents();
    bind(parameter, data, needed_bytes(position(parameter)));
}

void Arguments::bind(const Parameter& array, const void* data, uint64_t bytes) {
    const size_t index = position(array);
    const auto address = reinterpret_cast<uint64_t>(data);
    Given& given = given_[index];
    if (given.present && arrays_[index].address == address && given.room == bytes) return;

    const auto& declared = image_.parameters[index];
    const bool fixed = std::none_of(declared.extents.begin(), declared.extents.end(),
                                    [&](format::ExprIndex extent) { return extent_varies_[extent]; });
    if (fixed && bytes != needed_bytes(index)) refuse_size(index, bytes);
    if (bytes != 0) {
        if (!data) refuse(in_quotes(array.name) + " was bound to a null pointer");
        const uint32_t alignment = std::max(declared.type.alignment, declared.extents.empty() ? 1 : image_.alignment);
        if (address % alignment != 0) {
            refuse(in_quotes(array.name) + " must be aligned to " + std::to_string(alignment) + " bytes" +
                   (address % declared.type.alignment == 0
                        ? "; compile with --align " + std::to_string(address & -address) + " to allow this address"
                        : ""));
        }
        const auto place = array.host ? Memory::Place::pinned_host : Memory::Place::device;
        if (const char* reason = backend_.refuse_memory(data, bytes, place)) {
            refuse("the memory bound to " + in_quotes(array.name) + " " + reason);
        }
    }
    given.present = true;
    given.room = bytes;
    arrays_[index].address = address;
    change_ = Change::anything;
}

void Arguments::set(std::string_view name, const void* value, DataType type) {
    const Parameter& parameter = scalar(name);
    const auto from = scalar_type(type), to = scalar_type(parameter.type);
    if (from && to) {
        const auto converted = convert_safely(format::Scalar::from_bytes(*from, value), *to);
        if (!converted) refuse("the value for " + in_quotes(name) + " doesn't fit its type, " + parameter.type_name);
        store(parameter, &converted->bits);
    } else if (compatible(parameter.type, type)) {
        store(parameter, value);
    } else {
        refuse(in_quotes(name) + " has type " + parameter.type_name + ", but was given " + describe(type));
    }
}

void Arguments::set_bytes(std::string_view name, const void* value, size_t bytes) {
    const auto size = static_cast<uint32_t>(std::min<size_t>(bytes, std::numeric_limits<uint32_t>::max()));
    set(name, value, {DataType::Kind::opaque, size});
}

void Arguments::unset(std::string_view name) {
    const Parameter& parameter = scalar(name);
    if (parameter.has_default) return store(parameter, image_.parameters[position(parameter)].value.data());
    given_[position(parameter)].present = false;
    change_ = Change::anything;
}

void Arguments::store(const Parameter& scalar, const void* value) {
    if (scalar.kind != Kind::scalar) {
        const int64_t size = format::Scalar::from_bytes(format::ScalarType::i64, value).as_integer();
        if (scalar.kind == Kind::fixed_size && size != scalar.size) {
            refuse("the size " + in_quotes(scalar.name) + " was fixed at " + std::to_string(scalar.size) +
                   " when the graph was compiled, and can't become " + std::to_string(size));
        }
        if (scalar.kind == Kind::bounded_size && (size < 0 || size > scalar.size)) {
            refuse("the size " + in_quotes(scalar.name) + " must be from 0 to " + std::to_string(scalar.size) +
                   ", not " + std::to_string(size));
        }
    }
    Given& given = given_[position(scalar)];
    if (given.present && std::memcmp(given.value.data(), value, given.value.size()) == 0) return;
    std::memcpy(given.value.data(), value, given.value.size());
    change_ = std::max(change_, given.present && scalar.kind == Kind::scalar ? Change::scalars : Change::anything);
    given.present = true;
}

size_t Arguments::find_extern(std::string_view name) const {
    for (size_t i = 0; i < image_.externs.size(); ++i) {
        if (image_.externs[i].name == name) return i;
    }
    refuse("there is no extern " + in_quotes(name));
}

void Arguments::check_extern(std::string_view name, std::span<const DataType> types) const {
    const auto& parameters = image_.externs[find_extern(name)].parameters;
    if (types.size() != parameters.size()) {
        refuse("extern " + in_quotes(name) + " has " + std::to_string(parameters.size()) +
               " parameters after the stream and the user pointer, but the function has " +
               std::to_string(types.size()));
    }
    for (size_t i = 0; i < types.size(); ++i) {
        const auto& parameter = parameters[i];
        const bool is_array = parameter.kind >= format::ParameterKind::in;
        if (is_array ? types[i].kind == DataType::Kind::opaque && types[i].size == sizeof(void*)
                     : compatible(data_type(parameter.type), types[i])) {
            continue;
        }
        refuse("extern " + in_quotes(name) + " passes " + in_quotes(parameter.name) + " as " +
               (is_array ? "a pointer" : describe(data_type(parameter.type))) + ", but the function takes " +
               describe(types[i]));
    }
}

void Arguments::provide(std::string_view name, ProvidedExtern provided) {
    // Files that a graph imports may each declare the same extern.
    for (size_t i = find_extern(name); i < externs_.size(); ++i) {
        if (image_.externs[i].name != name) continue;
        check_callable(image_.externs[i]);
        externs_[i] = provided;
    }
    change_ = Change::anything;
}

void Arguments::check_complete(const std::vector<bool>& used) const {
    std::string missing;
    const auto add = [&](const char* what, const std::string& name) {
        missing += (missing.empty() ? "" : ", ") + (what + in_quotes(name));
    };
    for (const auto& parameter : program_.parameters()) {
        if (given_[position(parameter)].present) continue;
        add(parameter.is_array() ? "bind the array " : "set the value of ", parameter.name);
    }
    const size_t before_externs = missing.size();
    for (size_t i = 0; i < externs_.size(); ++i) {
        if (used[i] && !externs_[i].function) add("provide the extern ", image_.externs[i].name);
    }
    if (missing.size() > before_externs && !cgc_open_libraries)
        missing += " (for those of cgc/*.cg, link cgc::libraries)";
    if (!missing.empty()) refuse("arguments are missing: " + missing);
}

uint64_t Arguments::read(const format::Expression& leaf) const {
    return format::Scalar::from_bytes(leaf.type, given_[leaf.index].value.data() + leaf.immediate).bits;
}

void Arguments::update_extents() {
    extents_.update([&](const format::Expression& leaf) { return read(leaf); });
    extents_.settle();
}

std::vector<int64_t> Arguments::shape(std::string_view name) {
    update_extents();
    std::vector<int64_t> shape;
    for (const auto extent : image_.parameters[position(array(name))].extents) {
        shape.push_back(std::max<int64_t>(0, static_cast<int64_t>(extents_.values()[extent])));
    }
    return shape;
}

uint64_t Arguments::needed_bytes(size_t index) const {
    uint64_t bytes = image_.parameters[index].type.size;
    for (const auto extent : image_.parameters[index].extents) {
        bytes = saturating_product(bytes, std::max<int64_t>(0, static_cast<int64_t>(extents_.values()[extent])));
    }
    return bytes;
}

void Arguments::refuse_size(size_t index, uint64_t bytes) const {
    const auto& array = image_.parameters[index];
    const uint64_t size = array.type.size;
    refuse(in_quotes(array.name) + " has " + std::to_string(needed_bytes(index) / size) +
           " elements, but was bound to " +
           (bytes % size == 0 ? std::to_string(bytes / size) : std::to_string(bytes) + " bytes"));
}

void Arguments::check_arrays() {
    if (change_ == Change::anything) {
        update_extents();
        for (const size_t index : by_address_) {
            arrays_[index].bytes = needed_bytes(index);
            if (given_[index].room < arrays_[index].bytes) refuse_size(index, given_[index].room);
        }
        check_overlaps();
    }
    change_ = Change::nothing;
}

void Arguments::check_texture(uint64_t address) const {
    const uint32_t alignment = backend_.texture_alignment();
    if (address % alignment == 0) return;
    for (const size_t index : by_address_) {
        if (address - arrays_[index].address >= given_[index].room) continue;
        refuse(in_quotes(image_.parameters[index].name) + " is read through a texture, so it must be aligned to " +
               std::to_string(alignment) + " bytes, as the start of an allocation is");
    }
}

void Arguments::check_overlaps() {
    std::sort(by_address_.begin(), by_address_.end(),
              [&](size_t a, size_t b) { return arrays_[a].address < arrays_[b].address; });
    const auto& parameters = program_.parameters();
    for (auto low = by_address_.begin(); low != by_address_.end(); ++low) {
        const BoundArray& first = arrays_[*low];
        for (auto high = low + 1; high != by_address_.end(); ++high) {
            if (arrays_[*high].address - first.address >= first.bytes) break;
            const bool low_written = parameters[*low].kind != Kind::in;
            if (arrays_[*high].bytes == 0 || (!low_written && parameters[*high].kind == Kind::in)) continue;
            refuse(in_quotes(parameters[low_written ? *low : *high].name) + " is written, so it may not overlap " +
                   in_quotes(parameters[low_written ? *high : *low].name));
        }
    }
}

}  // namespace cgc::core
