// Writes the expressions and stores of one statement, with the declarations that their spellings need.
#pragma once

#include <fmt/format.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/random/library.hpp"
#include "tests/random/program.hpp"

namespace cgc::test::random {

/// What all the statements of a file share. The virtual members write as a graph does; host code has other ways.
struct Source {
    explicit Source(const Program& written) : program(written) {}
    virtual ~Source() = default;

    const Program& program;
    Library library;
    std::set<int> used;
    int graph_locals = 0;

    const std::string& name(int buffer) {
        used.insert(buffer);
        return program.buffers[buffer].name;
    }
    const Buffer& buffer_of(const View& view) const { return program.buffers[view.buffer]; }
    const char* type_of(const View& view) const { return layout_of(program.element_type(view)).name; }
    virtual std::string address(int buffer) { return (program.buffers[buffer].is_scalar ? "&" : "") + name(buffer); }
    virtual std::string scalar(int buffer) { return name(buffer); }
    /// A statement after which `cell` points to one element on the device.
    virtual std::string declare_cell(const char* type, const std::string& cell) {
        return fmt::format("{} {}[1];", type, cell);
    }
    virtual std::string load(const std::string& array, int index) { return fmt::format("{}[{}]", array, index); }
    virtual std::string store(const std::string& array, int index, const std::string& value) {
        return fmt::format("{}[{}] = {};", array, index, value);
    }
    virtual std::string launch(const std::string& kernel, const std::string& shape, const std::string& arguments) {
        return fmt::format("{}<<<{}>>>({});", kernel, shape, arguments);
    }

    std::string declarator(const Buffer& buffer, const char* suffix = "") const;
    /// Of the graph that is compiled, with the parameters that have been used.
    std::string signature() const;
    /// In the graph's own names.
    std::string pointer(const View& view);
    /// As in its declaration: {"h", "w + 3"}.
    std::vector<std::string> extents(const Buffer& array) const;
    /// The class that knows an array's shape, and its initialiser.
    std::string accessor_type(const View& view, const std::string& element) const;
    std::string accessor(const View& view, const std::string& element, const std::string& pointer) const;
};

class CodePrinter {
public:
    /// A `forall` and a `reduce` are pointwise: CUDA C++ that uses the graph's own names.
    enum class Place { graph, pointwise, kernel };

    CodePrinter(Source& source, const Kernel& kernel, Place place) : source_(source), kernel_(kernel), place_(place) {}

    std::string text(const Expr& expr);
    std::string text_as(Type type, const Expr& expr) { return converted(expr.result_type(), type, text(expr)); }
    /// An element whose fields are as `Store::all_fields` makes them.
    std::string whole_element(Type type, Type from, const std::string& value);
    /// A plain pointer to the operand.
    std::string pointer(int operand);
    void add_stores();
    /// A new name.
    std::string local(const char* stem);

    template <class... Values>
    void line(fmt::format_string<Values...> format, Values&&... values) {
        add_line(fmt::format(format, std::forward<Values>(values)...));
    }
    /// The statements that must come before the texts returned so far.
    std::string take_lines(const std::string& indent);

    std::set<int> operands_used;
    std::set<std::string> prologue;  ///< Statements for the start of the kernel.

private:
    struct Block {
        std::vector<std::string> lines;
        std::map<std::string, std::string> names;  ///< By their initialisers.
    };

    // print_values.cpp
    void add_line(std::string text) { blocks_.back().lines.push_back(std::move(text)); }
    void close_block(const std::string& head, const std::string& tail = "}");
    std::string declare(const char* type, const char* stem, const std::string& value);
    static std::string converted(Type from, Type to, const std::string& value);
    static std::vector<std::string> field_values(Type type, Type from, const std::string& value);
    std::string condition(const Expr& expr);
    std::string constant(const Expr& expr);
    std::string builtin(const Expr& expr) const;
    std::string arithmetic(const Expr& expr, char symbol, const char* functor);
    std::string function(const Expr& expr);
    std::string select(const Expr& expr);
    std::string fold(const Expr& expr);
    std::string atomic(const Store& store, const std::string& target);
    void add_store(const Store& store);
    int spelling(const Expr& expr, int forms) const { return place_ == Place::graph ? 0 : expr.spelling % forms; }

    // print_accesses.cpp
    std::string routed_pointer(const Operand& operand);
    std::string comparison(const Expr& expr);
    std::string qualifier(int operand) const;
    std::string index(const Expr& load);
    std::vector<std::string> row_and_column(const Expr& load);
    std::vector<std::string> coordinates(const Expr& load);
    std::string subscript(const Expr& load, const std::vector<std::string>& at);
    std::string through_accessor(const Expr& load, const std::vector<std::string>& at);
    std::string element(const Expr& load);
    std::string field(const Expr& load);

    Source& source_;
    const Kernel& kernel_;
    Place place_;
    std::vector<Block> blocks_{1};
    int locals_ = 0;
    bool uses_fetched_ = false;
    std::vector<std::string> walkers_;  ///< Pointers that the open fold advances.
    std::string carried_;
};

}  // namespace cgc::test::random
