// What a file's host functions take, and which of them launch kernels.
#pragma once

#include "compiler/kernels/host_code/host_unit.hpp"

namespace cgc::kernels {

struct HostParameter {
    std::string name;          ///< Empty if it has none.
    std::string written_type;  ///< For people.
    SourceRange declaration;
    TypeRef type;  ///< Of a reference, what it refers to. Null if it has an error.
    bool is_mutable_reference = false;
    bool is_library_handle = false;  ///< A stream, an event or the like.
    bool is_texture = false;
    bool has_default = false;
    std::optional<Constant> default_value;
};

struct HostFunction {
    std::string name;       ///< Qualified, and with its template arguments.
    std::string own_name;   ///< Only the identifier.
    std::string prototype;  ///< For people.
    SourceRange declaration;
    std::vector<HostParameter> parameters;
    TypeRef result;
    bool is_template = false;  ///< And so its parameters have no types yet.
    bool is_overloaded = false;
    bool is_outermost = false;  ///< No other function calls it, except `main`.

    /// Of a method: its class, and the parameters of each way to make one other than by copying.
    std::string class_name;
    std::vector<std::vector<HostParameter>> constructors;
};

/// The user's functions that launch kernels, themselves or through others, in the order of their definitions.
std::vector<HostFunction> launching_functions(HostUnit& unit);

/// The one function that a name such as `ns::step<float>` stands for, whether or not it is seen to launch kernels.
std::optional<HostFunction> find_function(HostUnit& unit, const std::string& name);

}  // namespace cgc::kernels
