// How host code keeps its buffers, reaches them, and gives the device work.
#pragma once

#include <utility>

#include "tests/random/code_printer.hpp"

namespace cgc::test::random::host_code {

/// Reads a spelling as a series of choices. Spelling 0 makes each the first.
class Forms {
public:
    explicit Forms(int spelling = 0) : left_(spelling) {}

    int next(int count) { return std::exchange(left_, left_ / count) % count; }

private:
    int left_;
};

/// The host's name for a buffer. `start` and `end` are whole lines.
struct Variable {
    std::string type;
    std::string start;
    std::string end;
    bool can_be_copied = false;
};

struct HostSource : Source {
    explicit HostSource(const Program& written) : Source(written), style(written.host.value_or(HostStyle())) {}

    HostStyle style;
    /// Of the statement in hand.
    Forms forms;
    /// While it has a value, the copies of what `load` reads are made here, to stand before the statement.
    std::optional<std::string> copies_back;

    const char* stream() const { return style.has_stream ? "stream" : "nullptr"; }
    std::string new_name(const char* stem) { return fmt::format("{}_{}", stem, graph_locals++); }

    // host_source.cpp
    Variable variable(int id);
    std::string address(int id) override;
    std::string scalar(int id) override;
    std::string assign(int id, int index, const std::string& value);
    std::string declare_cell(const char* type, const std::string& cell) override;
    std::string load(const std::string& array, int index) override;
    std::string store(const std::string& array, int index, const std::string& value) override;
    std::string launch(const std::string& kernel, const std::string& shape, const std::string& arguments) override;

    // transfers.cpp
    void fill(const Statement& statement, CodePrinter& code);
    void copy(const Statement& statement, CodePrinter& code);

private:
    Holder holder_of(int id) const;
    bool is_on_host(int id) const;
    std::string element(int id, int index);
    /// Of the whole buffer's elements.
    std::string length(const Buffer& buffer) const;
    std::string transferred(const Statement& statement) const;

    std::set<std::string> cells_;  ///< A statement makes these itself, so they can't be read before it.
};

}  // namespace cgc::test::random::host_code
