// Each node that takes a scalar as an argument must be updated when it changes, for about a microsecond of the host's
// time. Where there are many, only a first node takes it. That one writes a table in constant memory, which the others
// read as they would their arguments.
#pragma once

#include "compiler/emit/wrapper.hpp"

namespace cgc::emit {

class SharedScalars {
public:
    /// The table's name in each module that has one.
    static constexpr std::string_view symbol = "cgc_scalars";
    static constexpr const char* statistic = "nodes that read shared scalars";

    static bool is_writer(const ir::Graph& graph, const ir::Node& node);

    /// Adds the tables and their node to a scheduled graph, if it gains from them.
    explicit SharedScalars(ir::Graph& graph);

    /// A node's kernel, which reads the table instead of its arguments where it can.
    Wrapper wrapper_of(const ir::Pointers& pointers, const ir::Node& node) const;

private:
    struct Table {
        ir::BufferId buffer = 0;
        std::map<Hole, uint64_t> offsets;
    };

    bool place(uint32_t unit, const Hole& hole);
    void add_writer();

    ir::Graph& graph_;
    std::map<uint32_t, Table> tables_;  ///< By unit.
    ir::Assign writer_;
};

}  // namespace cgc::emit
