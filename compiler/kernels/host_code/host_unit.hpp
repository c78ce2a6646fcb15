// The CUDA C++ of one .cg file as the host's compiler sees it. A function becomes LLVM IR only once it is reached, so
// the rest of the code needn't compile.
#pragma once

#include <functional>

#include "compiler/kernels/unit.hpp"

namespace llvm {
class Function;
class GlobalValue;
class Instruction;
}  // namespace llvm

namespace cgc::kernels {

class HostUnit;
class Session;

/// A function or a variable with a fixed address. Each has one of these, however many modules of IR name it.
struct Symbol {
    enum class Kind { function, kernel, variable, static_local, device_variable };

    Kind kind = Kind::function;
    std::string name;         ///< For people, and qualified.
    std::string linker_name;  ///< "cudaMalloc", "_Znwm"
    SourceRange declaration;  ///< Nowhere if it is a library's or the compiler's.
    HostUnit* unit = nullptr;
};

struct Definition {
    /// Null if no imported file has one. A function has no exceptions, and its loops are rotated and in LCSSA form.
    const llvm::GlobalValue* value = nullptr;
    const llvm::Function* initialiser = nullptr;  ///< What runs for a variable before `main`.
    bool is_const = false;
};

/// A function that stands for some of a graph's text.
struct HostEntry {
    const llvm::Function* function = nullptr;  ///< It takes a pointer for each parameter, and one for the result.
    std::string type;                          ///< Of the result, if there is one.
    uint64_t size = 0;
};

/// How device code names a kernel that host code launches.
struct KernelSpelling {
    std::string declarations;  ///< To add first: a struct in place of each lambda among its template arguments.
    SourceRange lambda;        ///< Where their errors belong.
    std::string callee;
    std::vector<std::string> parameter_types;
    std::vector<SourceRange> places;  ///< Of its declarations.
};

/// What the source says of the array that a call takes first, which its IR knows only as bytes.
struct ArrayHint {
    std::string name;
    std::optional<format::ScalarType> word;  ///< The elements' type, or else an integer as wide as their alignment.
    uint32_t alignment = 1;                  ///< That the types of all its pointers vouch for.
};

class HostUnit {
public:
    HostUnit(Sources& sources, const UnitOptions& options);
    ~HostUnit();

    void include(const std::string& path, SourceRange where);
    void add(const std::vector<Snippet>& code);

    /// `code` with every macro expanded.
    const std::string& expand(const Snippet& code);
    /// Compiles `body`, which may construct a result with `::new (cgc_result)`. Each parameter is a reference.
    const HostEntry& compile(const std::vector<std::string>& parameters, const Snippet& body);

    const Symbol& symbol(const llvm::GlobalValue& global);
    /// Throws Rejection if the code has errors. A function of CUDA's or of the C library gives its model: see
    /// models/.
    const Definition& define(const Symbol& symbol);
    const llvm::Function& model(const std::string& name);
    /// The globals whose initialisers may use other mutable memory, and the constructor functions, in order. Asking for
    /// one may throw Rejection.
    std::vector<std::function<const Symbol&()>> ordered_initialisers();
    bool is_used_by_initialisers(const Symbol& variable);
    KernelSpelling spell(const Symbol& kernel);

    /// Nowhere in a library's code, and in an entry.
    SourceRange range_of(const llvm::Instruction& instruction);
    const ArrayHint& hint(const llvm::Instruction& call);

    /// Every file read so far, except the toolkit's and the system's.
    const std::vector<std::string>& included_files() const;
    Session& session();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cgc::kernels
