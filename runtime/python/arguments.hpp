// What one call from Python gives each parameter, and the sizes that follow from it.
#pragma once

#include "runtime/python/parameter.hpp"

namespace cgc::python {

/// Becomes cgc.ArgumentError.
class ArgumentError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

constexpr int64_t unknown_size = -1;

struct Given {
    nb::object value;
    Array array;
    bool is_allocated = false;  ///< An output that the caller left out.
};

struct Argument : Given {
    struct Member : Given {
        std::string name;
    };

    void make_members(const Parameter& list, size_t count);

    std::vector<Member> members;  ///< Of a list.
};

/// Its steps, and whatever visits it, throw BadArgument about `subject`.
class Arguments {
public:
    Arguments(const std::string& graph, const std::vector<Parameter>& parameters, Integers fixed_sizes);

    /// `keywords` may be null.
    void match(nb::handle positional, nb::handle keywords);
    /// Reads the arrays, which have been located, for use on a stream. Then finds the sizes.
    void read(Stream used_on);

    /// Calls `visit(position, parameter, argument)` for each parameter.
    template <class Visit>
    void for_each(const Visit& visit) {
        for (size_t i = 0; i < parameters.size(); ++i) {
            subject = parameters[i].name;
            visit(i, parameters[i], given_[i]);
        }
    }

    /// The same for each array, and each member that a list has so far.
    template <class Visit>
    void for_each_array(const Visit& visit) {
        for_each([&](size_t i, const Parameter& parameter, Argument& argument) {
            if (parameter.is_array() && !parameter.list_length) visit(i, parameter, argument);
            for (Argument::Member& member : argument.members) {
                subject = member.name;
                visit(i, parameter, member);
            }
        });
    }

    bool is_given(size_t position) const { return given_[position].value.is_valid(); }
    /// A caller who names a bounded size may pass arrays that have room for more.
    bool may_be_longer(const Parameter& array) const;
    /// The most, up to `usual`, that every array's address is a multiple of.
    int64_t alignment(uint32_t usual) const;

    /// These throw ArgumentError.
    [[noreturn]] void refuse(const std::string& reason) const;
    [[noreturn]] void refuse(const BadArgument& fault) const;

    const std::vector<Parameter>& parameters;
    std::string_view subject;
    nb::object stream;
    nb::object like;
    Integers sizes;  ///< By parameter.
    bool has_complex = false;

private:
    nb::object& place_of(nb::handle keyword);
    void read_lists();
    void read_named_sizes();
    void read_array(const Parameter& parameter, Array& array, Stream used_on);

    const std::string& graph_;
    boost::container::small_vector<Argument, 8> given_;
    uintptr_t address_bits_ = 0;
};

}  // namespace cgc::python
