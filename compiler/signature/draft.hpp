// A graph that only calls a host function, before and after its signature is known.
//
//     void step(const float* x, float* y, int n, float dt, cudaStream_t stream);
//
//     graph step(in float x[n], out float y[n], size n, float dt) { ::step(x, y, n, dt, nullptr); }
#pragma once

#include "compiler/kernels/host_code/functions.hpp"

namespace cgc::signature {

struct Parameter {
    /// A `size` may yet turn out to be a `scalar`. An `element` has no brackets.
    enum class Kind { size, scalar, array, element };

    Kind kind = Kind::scalar;
    std::string name;
    kernels::TypeRef type;  ///< Of memory, what the pointer points to.
    SourceRange declaration;
    std::string default_value;
    bool is_const = false;

    std::string direction = "inout";
    /// In terms of the sizes. If it is empty, the graph has one more size for it, called `count_name`.
    std::string extent;
    std::string count_name;
    std::string default_count;

    bool is_memory() const { return kind >= Kind::array; }
};

struct Draft {
    std::string name;
    SourceRange declaration;
    std::vector<Parameter> parameters;
    std::vector<std::string> preparations;  ///< Statements before the call.
    std::string call;
    std::string result;  ///< The last parameter's name, if that takes what the function returns.
    /// What the user must write by hand. The call has a placeholder for each.
    std::vector<Diagnostic> obstacles;

    std::string statement() const { return result.empty() ? call + ";" : result + " = " + call + ";"; }
};

Draft draft_of(const kernels::HostFunction& function);

/// "float x[n][4]", for an `extent` of "n" and a pointer to rows of four.
std::string array_declaration(const Parameter& array, std::string_view extent);

/// The graph, without its import.
std::string text_of(const Draft& draft);

}  // namespace cgc::signature
