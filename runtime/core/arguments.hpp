// What the caller has given a graph, and every check of it.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/core/device.hpp"
#include "runtime/core/evaluator.hpp"

namespace cgc::core {

/// A call that throws changes nothing.
class Arguments {
public:
    Arguments(const Program& program, Backend& backend);

    void bind(std::string_view name, const void* data, size_t count, DataType type, bool read_only);
    void bind_bytes(std::string_view name, const void* data, size_t bytes);
    void bind_pointer(std::string_view name, const void* data);
    void unset(std::string_view name);
    void set(std::string_view name, const void* value, DataType type);
    void set_bytes(std::string_view name, const void* value, size_t bytes);
    void check_extern(std::string_view name, std::span<const DataType> types) const;
    void provide(std::string_view name, ProvidedExtern provided);

    /// New values for scalars that had one need none of the checks, whose time grows with the number of arrays.
    enum class Change { nothing, scalars, anything };
    /// Since `check_arrays` last passed.
    Change change() const { return change_; }
    /// `used` marks the externs that some node calls.
    void check_complete(const std::vector<bool>& used) const;
    /// Sizes and overlaps, which can't be judged until all the arguments are in.
    void check_arrays();
    /// Refuses an array that is bound where the device can't start a texture.
    void check_texture(uint64_t address) const;

    /// The bits of an `Op::parameter`.
    uint64_t read(const format::Expression& leaf) const;
    std::span<const BoundArray> arrays() const { return arrays_; }
    std::span<const ProvidedExtern> externs() const { return externs_; }
    std::vector<int64_t> shape(std::string_view name);

private:
    struct Given {
        bool present = false;
        std::vector<std::byte> value;
        uint64_t room = 0;  ///< The bytes that were bound.
    };

    [[noreturn]] void refuse(const std::string& reason) const;
    size_t position(const Parameter& parameter) const { return &parameter - program_.parameters().data(); }
    const Parameter& array(std::string_view name) const;
    const Parameter& scalar(std::string_view name) const;
    size_t find_extern(std::string_view name) const;
    void bind(const Parameter& array, const void* data, uint64_t bytes);
    void store(const Parameter& scalar, const void* value);
    void update_extents();
    uint64_t needed_bytes(size_t index) const;
    [[noreturn]] void refuse_size(size_t index, uint64_t bytes) const;
    void check_overlaps();

    const Program& program_;
    const format::Image& image_;
    Backend& backend_;
    std::vector<Given> given_;
    std::vector<BoundArray> arrays_;
    std::vector<ProvidedExtern> externs_;
    Evaluator extents_;
    std::vector<bool> extent_varies_;
    std::vector<size_t> by_address_;
    Change change_ = Change::anything;
};

}  // namespace cgc::core
